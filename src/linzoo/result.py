"""A fitted model. Its methods hand over to the module that does each job."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from linzoo import display, storage
from linzoo.analytic.numerics import Array, Posterior
from linzoo.data import Design, Omitted, Rows
from linzoo.estimates import group_effects, tables
from linzoo.estimates.rows import handed_out
from linzoo.estimates.solved import Solved
from linzoo.priors.contract import Prior
from linzoo.questions import Questions

if TYPE_CHECKING:
    import pymc as pm
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from xarray import DataTree

    from linzoo.assess.loo import LeaveOneOutResult
    from linzoo.checking.verdict import Verdict


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Questions):
    """A model solved on some data.

    Methods that read single rows take `data=`, needed only if the fit holds no rows: the table,
    or for arrays `(X, y)`.
    """

    solved: Solved

    def __repr__(self) -> str:
        return display.fit_text(self.solved)

    def _repr_html_(self) -> str:
        return display.fit_html(self.solved)

    @property
    def _observed(self) -> Solved:
        return self.solved

    @property
    def _source(self) -> Posterior:
        return self.solved.posterior

    @property
    def prior(self) -> Prior:
        return self.solved.prior

    @property
    def fixed_prior(self) -> Prior:
        """The prior as it was solved: all in numbers, with any chosen penalty filled in."""
        return self.solved.fixed_prior

    @property
    def posterior(self) -> Posterior:
        return self.solved.posterior

    @property
    def design(self) -> Design:
        return self.solved.design

    @property
    def omitted(self) -> Omitted:
        return self.solved.omitted

    @property
    def names(self) -> list[str]:
        """The coefficients, in the order of `posterior.mean`."""
        return self.solved.names

    @property
    def n_rows(self) -> int:
        """The number of observations used, counting repeats."""
        return self.solved.n_rows

    @property
    def seed(self) -> int:
        return self.solved.seed

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """The mean, sd, median and equal-tailed interval of every parameter."""
        return tables.summary(self.solved, prob)

    def marginal(self, name: Any) -> Any:
        """The distribution of a row of `summary` or `scales`, or of a contrast, as in SciPy."""
        return tables.marginal(self.solved, name)

    def scales(self, prob: float = 0.95) -> pd.DataFrame:
        """Each slope's own prior sd, for the priors that learn one."""
        return tables.scales(self.solved, prob)

    def group_effects(
        self, group: str | None = None, prob: float = 0.95, *, total: bool = False
    ) -> pd.DataFrame:
        """Each level's departure from the coefficients; with `total`, the two added together."""
        return group_effects.group_effects(self.solved, group, prob, total)

    @property
    def log_evidence(self) -> float:
        return self.solved.evidence()[0]

    @property
    def log_evidence_error(self) -> float:
        """The standard error of `log_evidence`: zero when nothing was simulated."""
        return self.solved.evidence()[1]

    @property
    def mode(self) -> Array:
        """The coefficients at the joint mode in (β, σ²): least squares, ridge or the lasso."""
        return self.posterior.mode.coefficients.copy()

    @property
    def classical_penalty(self) -> Array | float | None:
        """The α for which `mode` minimises RSS + α Σβ², or + α Σ|β|, on the prior's scale."""
        return copy(self.posterior.mode.penalty)

    def sampling_free(self) -> Any:
        """For a Gibbs twin on orthogonal columns, the slopes' exact marginals and the evidence."""
        return self.fixed_prior.sampling_free(self.solved.summary, intercept=self.design.intercept)

    def update(
        self,
        *data: Any,
        weights: Any = None,
        counts: Any = None,
        missing: str = "drop",
        **file_options: Any,
    ) -> Fit:
        """A new Fit on these rows too: `update(data)`, or `update(X, y)`."""
        given = {"weights": weights, "counts": counts, "missing": missing}
        return Fit(self.solved.update(*data, **given, **file_options))

    def with_data(self, *data: Any, **options: Any) -> Fit:
        """This fit, holding its rows again. They must be the rows it was fitted to."""
        return Fit(self.solved.with_data(*data, **options))

    def rows(self, data: Any = None) -> Rows:
        """The design matrix and response that were fitted."""
        return handed_out(self.solved.rows(data))

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file that `linzoo.load` reads. It holds no rows, unless the fit is wide."""
        storage.save(self.solved, path)

    def draws(
        self, n: int = 4000, seed: int | None = None, predictive: bool = False, *, data: Any = None
    ) -> DataTree:
        """Draws from the twin, for ArviZ. `predictive` adds the groups that its checks need."""
        from linzoo.estimates import draws

        return draws.twin_draws(self.solved, n, seed, predictive, data)

    def prior_predictive(
        self, n: int = 1000, seed: int | None = None, *, data: Any = None
    ) -> DataTree:
        """Parameters and responses drawn from the prior, which must be proper."""
        from linzoo.mcmc import templates

        return templates.prior_draws(self.solved, n, seed, data)

    def to_pymc(self, *, data: Any = None) -> pm.Model:
        """The template, built on the real rows."""
        from linzoo.mcmc import templates

        return templates.on_real_rows(self.solved, self.solved.rows(data))

    def sample_nuts(
        self,
        draws: int = 1000,
        *,
        predictive: bool | None = None,
        data: Any = None,
        **settings: Any,
    ) -> DataTree:
        """NUTS draws from the template, so many per chain.

        The settings are `tune`, `chains`, `target_accept`, `seed` and `progress`. `predictive`
        adds the groups that ArviZ's checks need; None adds them when they are small.
        """
        from linzoo.mcmc import templates

        return templates.nuts_draws(self.solved, {"draws": draws, **settings}, predictive, data)

    def crosscheck(
        self,
        idata: Any = None,
        model: Any = None,
        *,
        names: Mapping[str, str | Sequence[str]] | None = None,
        data: Any = None,
        **settings: Any,
    ) -> Verdict:
        """Test the template, your own `model`, or any sampler's `idata` against the twin.

        The model may come first. `names` maps "intercept", "beta", "sigma" and hyperparameters to
        your variables. The settings are those of `sample_nuts`.
        """
        from linzoo.checking.crosscheck import crosscheck

        return crosscheck(self.solved, idata, model, names or {}, data, settings)

    def loo(self, *, by: Any = None, data: Any = None) -> LeaveOneOutResult:
        """Each row's prediction from the others, as ArviZ's own result type.

        `by` leaves out whole groups: it names a column of the formula, or has each row's label.
        """
        from linzoo.assess import loo

        solved = self.solved.holding(data)
        return loo.loo(solved, solved.rows(), by)

    def ppc(
        self, statistics: Mapping[str, Callable[[Array], float]] | None = None, *, data: Any = None
    ) -> pd.DataFrame:
        """Posterior predictive checks. `statistics` adds your own functions of the response."""
        from linzoo.assess import ppc

        solved = self.solved.holding(data)
        return ppc.ppc(solved, solved.rows(), statistics or {})

    def penalty_curve(self, penalties: Any = None, *, data: Any = None) -> pd.DataFrame:
        """The evidence and leave-one-out score at each penalty: Laplace's own, or else ridge's."""
        from linzoo.assess import penalty_curve

        return penalty_curve.curve(self.solved, self.solved.rows(data), penalties)

    def plot_coefficients(self, prob: float = 0.95, *, ax: Axes | None = None) -> Figure:
        from linzoo.plots import estimates

        return estimates.coefficients(self.solved, prob, ax)

    def plot_group_effects(
        self,
        group: str | None = None,
        prob: float = 0.95,
        *,
        term: str | None = None,
        ax: Axes | None = None,
    ) -> Figure:
        """The levels' effects in order, in a panel for each factor and term, or for those named."""
        from linzoo.plots import caterpillar

        return caterpillar.group_effects(self.solved, group, term, prob, ax)

    def plot_predictive(
        self,
        x: str | None = None,
        prob: float = 0.95,
        *,
        by: str | None = None,
        scale: Literal["model", "response"] = "model",
        ax: Axes | None = None,
        data: Any = None,
    ) -> Figure:
        """Predictions along `x`, for each value of `by`, with other columns at typical values.

        With group terms it shows the population's line, and a band for a row of a new group. If
        `by` is a grouping column, it shows each level's own line.
        """
        from linzoo.plots import band, view

        along = view.View.of(self.solved, self.solved.inputs(data), x, by)
        return band.predictive(along, prob, scale, ax)

    def plot_prior_predictive(
        self, x: str | None = None, n: int = 50, *, ax: Axes | None = None, data: Any = None
    ) -> Figure:
        """Data sets from the prior beside the data; or with `x`, its lines along that column."""
        from linzoo.plots import prior

        fit = Fit(self.solved.holding(data))
        return prior.predictive(fit.solved, fit.prior_predictive(n), x, ax)

    def plot_ppc(self, *, data: Any = None) -> Figure:
        from linzoo.assess import ppc
        from linzoo.plots import residuals

        solved = self.solved.holding(data)
        return residuals.panel(solved, *ppc.checked(solved, solved.rows(), {}))

    def plot_penalty_curve(
        self, penalties: Any = None, *, ax: Axes | None = None, data: Any = None
    ) -> Figure:
        from linzoo.plots import estimates

        return estimates.penalty_curve(self.penalty_curve(penalties, data=data), ax)
