"""A model solved on some data: the record that every job below `Fit` works from."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from linzoo.analytic.numerics.errors import NoEvidenceError
from linzoo.analytic.numerics.parallel import serial_blas_for
from linzoo.analytic.numerics.posterior.mixture import Posterior
from linzoo.analytic.numerics.posterior.parameters import Parameter
from linzoo.analytic.numerics.posterior.simulation import Simulation, State
from linzoo.analytic.numerics.summary import Summary, merge, summarise
from linzoo.data import Design, Omitted, Reading, Rows, read_more
from linzoo.estimates import observations
from linzoo.priors.by_name import Coefficients
from linzoo.priors.contract import Prior


@dataclass(frozen=True, eq=False)
class Solved:
    """`prior` is as the user gave it, and `fixed_prior` as it was solved, all in numbers.

    `parts` is the rows of the first fit and of each update, or None if any were not kept.
    `why_no_rows` then says why.
    """

    prior: Prior
    fixed_prior: Prior
    design: Design
    summary: Summary
    posterior: Posterior
    omitted: Omitted
    simulation: Simulation
    parts: tuple[Rows, ...] | None
    why_no_rows: str

    @classmethod
    def of(
        cls, reading: Reading, prior: Prior, simulation: Simulation, saved: State | None = None
    ) -> Self:
        """Solve the prior on the data. With the `saved` state of a posterior, make that again."""
        design, summary = reading.design, reading.summary
        chosen: Mapping[str, float] = saved.get("maximised", {}) if saved else {}
        fixed = _with(prior.for_data(coefficients_of(design), summary), chosen)
        with serial_blas_for(*summary.factor.shape):
            posterior = fixed.solve(
                summary, intercept=design.intercept, simulation=replace(simulation, saved=saved)
            )
        if chosen:
            posterior.maximised = chosen
        fixed = _with(fixed, posterior.maximised)
        parts = None if reading.rows is None else (reading.rows,)
        return cls(
            prior,
            fixed,
            design,
            summary,
            posterior,
            reading.omitted,
            simulation,
            parts,
            reading.why_no_rows,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickled as what it is solved from, which is far smaller than the solution."""
        reading = Reading(self.design, self.summary, None, self.omitted, self.why_no_rows)
        arguments = reading, self.prior, self.simulation, self.posterior.state()
        return Solved.of, arguments, {"parts": self.parts}

    @property
    def seed(self) -> int:
        return self.simulation.seed

    @property
    def n_rows(self) -> int:
        return round(self.summary.count)

    @property
    def names(self) -> list[str]:
        """The coefficients, in the order of `posterior.mean`."""
        return coefficient_names(self.design)

    @cached_property
    def parameters(self) -> list[Parameter]:
        """The posterior's parameters. A scalar's label gives way to a data column of that name."""
        return [
            each if each.dims else replace(each, labels=(_unused(each.labels[0], self.design),))
            for each in self.posterior.parameters
        ]

    def evidence(self) -> tuple[float, float]:
        """The log evidence and its standard error."""
        if self.posterior.improper.slopes:
            raise NoEvidenceError(
                f"{self.prior!r} is flat on a slope, so its evidence is arbitrary. Use GPrior() "
                "to compare models."
            )
        return self.posterior.log_normaliser

    def update(self, *data: Any, **options: Any) -> Self:
        more = read_more(self.design, *data, progress=self.simulation.progress, **options)
        summary = merge(self.summary, more.summary)
        why_no_rows = self.why_no_rows if self.parts is None else more.why_no_rows
        reading = Reading(self.design, summary, None, self.omitted + more.omitted, why_no_rows)
        parts = None if self.parts is None or more.rows is None else (*self.parts, more.rows)
        return replace(self.of(reading, self.prior, self.simulation), parts=parts)

    def with_data(self, *data: Any, **options: Any) -> Self:
        reading = read_more(self.design, *data, keep_rows=True, **options)
        if reading.rows is None or not observations.same_rows(self.summary, reading.summary):
            raise ValueError(
                f"These {reading.summary.count:,.0f} rows are not the {self.n_rows:,} that were "
                "fitted. Weights or counts given as arrays go in with_data(..., weights=)."
            )
        return replace(self, parts=(reading.rows,))

    def rows(self, data: Any = None) -> Rows:
        """The rows that were fitted: those kept, or else read again from `data`."""
        if data is not None:
            arrays = self.design.formula is None and isinstance(data, tuple)
            return observations.joined(self.with_data(*(data if arrays else [data])).parts or ())
        if self.parts is None:
            raise ValueError(f"This fit holds no rows, since {self.why_no_rows}. Pass data=.")
        rows = observations.joined(self.parts)
        current = summarise(rows.X, rows.y, rows.weights, rows.counts)
        if not observations.same_rows(self.summary, current):
            raise ValueError("The arrays have changed since the fit. Pass the originals as data=.")
        return rows


def coefficient_names(design: Design) -> list[str]:
    if design.intercept:
        return [_unused("Intercept", design), *design.names]
    return list(design.names)


def coefficients_of(design: Design) -> Coefficients:
    first = int(design.intercept)
    terms = {term.name: [first + column for column in term.columns] for term in design.terms}
    return Coefficients(coefficient_names(design), terms)


def _unused(label: str, design: Design) -> str:
    while label in design.names:
        label += "_parameter"
    return label


def _with(prior: Prior, values: Mapping[str, float]) -> Prior:
    return replace(prior, **values) if values else prior
