"""A fitted model. Its methods hand over to the module that does each job."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Any

import pandas as pd

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.errors import NoEvidenceError
from linzoo.analytic.numerics.posterior.mixture import Posterior
from linzoo.analytic.numerics.posterior.predictive import Predictive
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.summary import merge, summarise
from linzoo.data import Design, Omitted, Reading, Rows, read_more
from linzoo.estimates import observations, tables
from linzoo.priors.contract import Prior
from linzoo.validation import interval_levels

if TYPE_CHECKING:
    import pymc as pm
    from matplotlib.figure import Figure
    from xarray import DataTree

    from linzoo.assess.loo import LeaveOneOutResult
    from linzoo.checking.verdict import Verdict


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A prior, the data's design and summary, and the posterior they give.

    Methods that read single rows take `data=`, needed only if the fit was streamed or loaded:
    the table, or for arrays `(X, y)`.
    """

    prior: Prior
    design: Design
    posterior: Posterior
    omitted: Omitted
    simulation: Simulation
    # The rows of the first fit and of each update, or None if any were streamed.
    parts: tuple[Rows, ...] | None = None

    @classmethod
    def of(cls, reading: Reading, prior: Prior, simulation: Simulation) -> Fit:
        posterior = prior.posterior(reading.summary, reading.design.intercept, simulation)
        parts = None if reading.rows is None else (reading.rows,)
        return cls(prior, reading.design, posterior, reading.omitted, simulation, parts)

    def __repr__(self) -> str:
        return tables.fit_text(self)

    def _repr_html_(self) -> str:
        return tables.fit_html(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """For joblib and multiprocessing. A posterior holds functions, so it is solved again."""
        from linzoo import storage

        return storage.rebuild, (*storage.state(self), self.parts)

    @property
    def names(self) -> list[str]:
        """The coefficients, in the order of `posterior.mean`."""
        return tables.coefficient_names(self.design)

    @property
    def n_rows(self) -> int:
        """The number of observations used, counting repeats."""
        return round(self.posterior.problem.summary.count)

    @property
    def seed(self) -> int:
        return self.simulation.seed

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """The mean, sd, median and equal-tailed interval of every parameter."""
        return tables.summary(self, prob)

    def marginal(self, name: str) -> Any:
        """The distribution of one row of `summary` or `scales`, with pdf, cdf and ppf."""
        return tables.marginal(self, name)

    def scales(self, prob: float = 0.95) -> pd.DataFrame:
        """Each slope's own prior sd, for the priors that learn one."""
        return tables.scales(self, prob)

    @property
    def log_evidence(self) -> float:
        return self._evidence()[0]

    @property
    def log_evidence_error(self) -> float:
        """The standard error of `log_evidence`: zero when nothing was simulated."""
        return self._evidence()[1]

    def _evidence(self) -> tuple[float, float]:
        if self.posterior.problem.flat_slopes:
            raise NoEvidenceError(
                f"{self.prior!r} is flat on a slope, so its evidence is arbitrary. Use GPrior() "
                "to compare models."
            )
        return self.posterior.log_normaliser

    @property
    def mode(self) -> Array:
        """The coefficients at the joint mode in (β, σ²): least squares, ridge or the lasso."""
        return self.posterior.mode.coefficients

    @property
    def classical_penalty(self) -> Array | float | None:
        """The α for which `mode` minimises RSS + α Σβ², or + α Σ|β|, on the prior's scale."""
        return self.posterior.mode.penalty

    def sampling_free(self) -> Any:
        """For a Gibbs twin on orthogonal columns, the slopes' exact marginals and the evidence."""
        if not self.prior.simulated:
            raise ValueError(f"{self.prior!r} is solved without sampling already.")
        summary, intercept = self.posterior.problem.summary, self.design.intercept
        given = self.fixed_prior.hyperparameters
        return self.prior.twin.posterior(summary, intercept=intercept, sampling_free=True, **given)

    @property
    def fixed_prior(self) -> Prior:
        """The prior, with a penalty that was chosen by the evidence written as its number."""
        return replace(self.prior, **self.posterior.maximised)

    def predict(
        self,
        new: Any,
        prob: float = 0.95,
        noise: bool = True,
        *,
        weights: Any = None,
        encoding: str | None = None,
    ) -> pd.DataFrame:
        """The mean, sd and interval of each new row; of the regression line if not `noise`."""
        X, variances, index = tables.new_rows(self.design, new, noise, weights, encoding)
        table = Predictive(self.posterior, X, variances).table(interval_levels(prob))
        return pd.DataFrame(table.T, index, tables.PREDICTION_COLUMNS, copy=False)

    def predictive(
        self, new: Any, *, weights: Any = None, encoding: str | None = None
    ) -> Predictive:
        """The joint distribution of the new rows' responses."""
        X, variances, _ = tables.new_rows(self.design, new, True, weights, encoding)
        return Predictive(self.posterior, X, variances)

    def update(
        self,
        *data: Any,
        weights: Any = None,
        counts: Any = None,
        missing: str = "drop",
        encoding: str | None = None,
    ) -> Fit:
        """A new Fit on these rows too: `update(data)`, or `update(X, y)`."""
        given = {"weights": weights, "counts": counts, "missing": missing, "encoding": encoding}
        more = read_more(self.design, *data, progress=self.simulation.progress, **given)
        summary = merge(self.posterior.problem.summary, more.summary)
        reading = Reading(self.design, summary, None, self.omitted + more.omitted)
        parts = None if self.parts is None or more.rows is None else (*self.parts, more.rows)
        return replace(Fit.of(reading, self.prior, self.simulation), parts=parts)

    def with_data(self, *data: Any, **options: Any) -> Fit:
        """This fit, holding its rows again. They must be the rows it was fitted to."""
        reading = read_more(self.design, *data, keep_rows=True, **options)
        if reading.rows is None or not observations.same_rows(
            self.posterior.problem.summary, reading.summary
        ):
            raise ValueError(
                f"These {reading.summary.count:,.0f} rows are not the {self.n_rows:,} that were "
                "fitted. Weights or counts given as arrays go in with_data(..., weights=)."
            )
        return replace(self, parts=(reading.rows,))

    def rows(self, data: Any = None) -> Rows:
        """The design matrix and response that were fitted."""
        if data is not None:
            arrays = self.design.formula is None and isinstance(data, tuple)
            return observations.joined(self.with_data(*(data if arrays else [data])).parts or ())
        if self.parts is None:
            raise ValueError("This fit was streamed or loaded, so it holds no rows. Pass data=.")
        rows = observations.joined(self.parts)
        current = summarise(rows.X, rows.y, rows.weights, rows.counts)
        if not observations.same_rows(self.posterior.problem.summary, current):
            raise ValueError("The arrays have changed since the fit. Pass the originals as data=.")
        return rows

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file that `linzoo.load` reads. It holds no rows, unless the fit is wide."""
        from linzoo import storage

        storage.save(self, path)

    def draws(
        self, n: int = 4000, seed: int | None = None, predictive: bool = False, *, data: Any = None
    ) -> DataTree:
        """Draws from the twin, for ArviZ. `predictive` adds the groups that its checks need."""
        from linzoo.estimates import drawing

        return drawing.twin_draws(self, n, seed, predictive, data)

    def prior_predictive(
        self, n: int = 1000, seed: int | None = None, *, data: Any = None
    ) -> DataTree:
        """Parameters and responses drawn from the prior, which must be proper."""
        from linzoo.mcmc import templates

        return templates.prior_draws(self, n, seed, data)

    def to_pymc(self, *, data: Any = None) -> pm.Model:
        """The template, built on the real rows."""
        from linzoo.mcmc import templates

        return templates.on_real_rows(self, self.rows(data))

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

        return templates.nuts_draws(self, {"draws": draws, **settings}, predictive, data)

    def crosscheck(
        self,
        idata: Any = None,
        model: pm.Model | None = None,
        *,
        names: Mapping[str, str | Sequence[str]] | None = None,
        data: Any = None,
        **settings: Any,
    ) -> Verdict:
        """Test the template, your own `model`, or any sampler's `idata` against the twin.

        `names` maps "intercept", "beta", "sigma" and hyperparameters to your variables. The
        settings are those of `sample_nuts`.
        """
        from linzoo.checking.crosscheck import crosscheck

        return crosscheck(self, idata, model, names or {}, data, settings)

    def loo(self, *, data: Any = None) -> LeaveOneOutResult:
        """Leave-one-out prediction without refits, as ArviZ's own result type."""
        from linzoo.assess import loo

        return loo.loo(self, self.rows(data))

    def ppc(
        self, statistics: Mapping[str, Callable[[Array], float]] | None = None, *, data: Any = None
    ) -> pd.DataFrame:
        """Posterior predictive checks. `statistics` adds your own functions of the response."""
        from linzoo.assess import ppc

        return ppc.ppc(self, self.rows(data), statistics or {})

    def penalty_curve(self, penalties: Any = None, *, data: Any = None) -> pd.DataFrame:
        """The evidence and leave-one-out score of ridge regression at each penalty."""
        from linzoo.assess import penalty_curve

        return penalty_curve.curve(self, self.rows(data), penalties)

    def plot_coefficients(self, prob: float = 0.95) -> Figure:
        from linzoo.plots import estimates

        return estimates.coefficients(self, prob)

    def plot_predictive(
        self, x: str | None = None, prob: float = 0.95, *, data: Any = None
    ) -> Figure:
        """The predictive band along one numeric column, with the others at typical values."""
        from linzoo.plots import band

        return band.predictive(self, self.rows(data), x, prob)

    def plot_ppc(self, *, data: Any = None) -> Figure:
        from linzoo.plots import residuals

        return residuals.panel(self, self.rows(data))

    def plot_penalty_curve(self, penalties: Any = None, *, data: Any = None) -> Figure:
        from linzoo.plots import estimates

        return estimates.penalty_curve(self.penalty_curve(penalties, data=data))
