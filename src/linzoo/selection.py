"""Bayesian model averaging over every subset of a formula's terms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from linzoo import display
from linzoo.analytic.g_prior import prior_on_g
from linzoo.analytic.numerics import Simulation
from linzoo.data import Design, FormulaDesign, Omitted, Term, parse_formula, read_formula
from linzoo.estimates.contrasts import SUMMARY_COLUMNS
from linzoo.estimates.observed import Observed
from linzoo.priors.contract import require_plain_fields
from linzoo.priors.zoo import GPrior
from linzoo.questions import Questions
from linzoo.validation import interval_levels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from linzoo.analytic.numerics import ModelSpace

MAX_TERMS, MAX_COLUMNS = 25, 200


def select(
    formula: str,
    data: Any,
    prior: GPrior | None = None,
    model_prior: Literal["beta-binomial", "uniform"] = "beta-binomial",
    **options: Any,
) -> Selection:
    """Weigh every subset of the formula's terms by its evidence under a `GPrior`.

    A factor's columns move together, and an interaction enters only with those of its lower-order
    terms that the formula has. The options are `fit`'s for reading data.
    """
    from linzoo.analytic.numerics import ModelSpace

    prior = GPrior() if prior is None else prior
    if not isinstance(prior, GPrior):
        raise ValueError(
            f"select needs a GPrior, whose evidence is quick to compute; got {prior!r}."
        )
    require_plain_fields(type(prior))
    if model_prior not in ("beta-binomial", "uniform"):
        raise ValueError(f'model_prior must be "beta-binomial" or "uniform"; got {model_prior!r}.')
    if parse_formula(formula).groups:
        raise ValueError(
            "select cannot weigh a formula with group terms. Fit the candidates, and compare them."
        )
    reading = read_formula(formula, data, review_terms=_require_few, **options)
    design, summary = reading.design, reading.summary
    _require_few(len(design.terms), len(design.names))
    _require_fixed_coding(design)
    # The largest model must have a posterior; then so has every other.
    prior.solve(summary, intercept=design.intercept, simulation=Simulation())
    # The lowest bits change most often, so they go to the narrowest terms.
    terms = sorted(design.terms, key=lambda term: len(term.columns))
    parents = [
        sum(1 << k for k, lower in enumerate(terms) if lower.factors < term.factors)
        for term in terms
    ]
    space = ModelSpace(
        summary,
        [term.columns for term in terms],
        parents,
        uniform=model_prior == "uniform",
        intercept=design.intercept,
        g=prior_on_g(prior.g, summary.count),
        intercept_mean=prior.intercept_mean,
        intercept_precision=prior.intercept_precision,
        a0=prior.a0,
        b0=prior.b0,
    )
    return Selection(prior, model_prior, Observed.read(reading), space, terms)


def _require_fixed_coding(design: Design) -> None:
    """Subsets reuse the whole formula's columns, so no coding may lean on an optional term."""
    if not (isinstance(design, FormulaDesign) and design.spanning):
        return
    for term in design.terms:
        needed = tuple(each for each in design.parsed.terms if set(each) <= term.factors)
        alone = replace(design, parsed=replace(design.parsed, terms=needed))
        columns = next((t.columns for t in alone.terms if t.factors == term.factors), ())
        if [alone.names[k] for k in columns] != [design.names[k] for k in term.columns]:
            raise ValueError(
                f"The columns of {term.name!r} depend on which other terms are present, so select "
                "cannot drop them one by one. Keep the intercept, and give each interaction its "
                "main effects."
            )


def _require_few(terms: int, columns: int = 0) -> None:
    for count, limit, noun in ((terms, MAX_TERMS, "terms"), (columns, MAX_COLUMNS, "columns")):
        if count > limit:
            raise ValueError(
                f"select enumerates up to {limit} {noun}, but the formula has {count:,}. Drop "
                "some, or fit them all under Horseshoe(), which shrinks the idle ones."
            )


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Questions):
    """The posterior over subsets of terms, and averages over it."""

    prior: GPrior
    model_prior: str
    _data: Observed
    _space: ModelSpace
    _terms: Sequence[Term]

    @property
    def _observed(self) -> Observed:
        return self._data

    @property
    def _source(self) -> ModelSpace:
        return self._space

    @property
    def design(self) -> Design:
        return self._data.design

    @property
    def omitted(self) -> Omitted:
        return self._data.omitted

    @property
    def n_models(self) -> int:
        return self._space.found.count

    @property
    def log_evidence(self) -> float:
        """The evidence of the whole family, averaged over the model prior."""
        return self._space.found.log_evidence

    @property
    def inclusion(self) -> pd.Series[float]:
        """The posterior probability of each term."""
        found = pd.Series(
            self._space.found.inclusion, [term.name for term in self._terms], name="inclusion"
        )
        return found[[term.name for term in self.design.terms]]

    def best(self, n: int = 10) -> pd.DataFrame:
        """The most probable models, up to a hundred."""
        found, bit = self._space.found, {term.name: k for k, term in enumerate(self._terms)}
        chosen = [
            [t.name for t in self.design.terms if mask >> bit[t.name] & 1] for mask in found.best
        ]
        columns = {
            "terms": [" + ".join(names) or str(int(self.design.intercept)) for names in chosen],
            "probability": found.best_probability,
            "log_evidence": found.best_log_evidence,
        }
        return pd.DataFrame(columns).head(n)

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """The model-averaged coefficients. A slope is exactly zero in a model without it."""
        names, levels = self._data.names, [0.5, *interval_levels(prob)]
        values = self._space.combinations(np.eye(len(names)), levels).table(levels)
        table = pd.DataFrame(values.T, names, SUMMARY_COLUMNS)
        return table.assign(inclusion=self._space.inclusion)

    def plot_inclusion(self, *, ax: Axes | None = None) -> Figure:
        from linzoo.plots import estimates

        return estimates.inclusion(self.inclusion, ax)

    def _heading(self) -> list[str]:
        return [
            f"{self.design.formula}: {self.n_models:,} models",
            f"Prior: {self.prior!r}, and {self.model_prior} over models",
            display.rows_used(self._data.n_rows, self.omitted),
        ]

    def __repr__(self) -> str:
        parts = self.inclusion.to_frame(), self.best(5)
        return "\n\n".join(
            [
                "\n".join(self._heading()),
                *(p.to_string(float_format="{:.3f}".format) for p in parts),
            ]
        )

    def _repr_html_(self) -> str:
        return display.as_html(self._heading(), self.inclusion.to_frame()) + display.as_html(
            [], self.best(5)
        )
