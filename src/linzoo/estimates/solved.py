"""A model solved on some data: the record that every job below `Fit` works from."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from linzoo.analytic.numerics import (
    BLURRED,
    HeldRows,
    NoEvidenceError,
    Parameter,
    Posterior,
    Simulation,
    State,
    merge,
    serial_blas_for,
    warn,
)
from linzoo.data import Needs, Reading, Rows, held_rows, imprint
from linzoo.estimates.observed import Observed
from linzoo.estimates.rows import joined, occurring
from linzoo.priors.by_name import Coefficients
from linzoo.priors.contract import Prior


@dataclass(frozen=True, eq=False)
class Solved(Observed):
    """`prior` is as the user gave it, and `fixed_prior` as it was solved, all in numbers."""

    prior: Prior
    fixed_prior: Prior
    posterior: Posterior
    simulation: Simulation

    @classmethod
    def of(
        cls, reading: Reading, prior: Prior, simulation: Simulation, saved: State | None = None
    ) -> Self:
        """Solve the prior on the data. With the `saved` state of a posterior, make that again."""
        if prior.needs and reading.rows is not None:
            reading = _for_twin(reading, occurring(reading.rows))
        observed, summary = Observed.read(reading), reading.summary
        prior.require_groups(summary.groups is not None)
        chosen: Mapping[str, float] = saved.get("maximised", {}) if saved else {}
        fixed = _with(prior.for_data(_coefficients(observed), summary), chosen)
        settings = replace(simulation, saved=saved)
        with serial_blas_for(*summary.factor.shape):
            posterior = fixed.solve(
                summary, intercept=reading.design.intercept, simulation=settings
            )
        if posterior.blurred:
            if saved is None:
                raise ValueError(BLURRED)
            # A saved fit always opens.
            warn(BLURRED)
        if chosen:
            posterior.maximised = chosen
        return cls(
            **vars(observed),
            prior=prior,
            fixed_prior=_with(fixed, posterior.maximised),
            posterior=posterior,
            simulation=simulation,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickled as what it is solved from, which is far smaller than the solution."""
        arguments = self.reading, self.prior, self.simulation, self.posterior.state()
        return Solved.of, arguments, {"parts": self.parts}

    @property
    def needs(self) -> Needs | None:
        return self.prior.needs

    @property
    def seed(self) -> int:
        return self.simulation.seed

    @cached_property
    def parameters(self) -> list[Parameter]:
        """The posterior's parameters. A scalar's label gives way to a data column of that name."""
        return [
            each if each.dims else replace(each, labels=(self.unused(each.labels[0]),))
            for each in self.posterior.parameters
        ]

    def evidence(self) -> tuple[float, float]:
        """The log evidence and its standard error."""
        if self.posterior.improper.slopes:
            cure = "Use GPrior() to compare models."
            if self.prior.takes_groups or self.prior.needs:
                cure = "Give the slopes a finite sd, or use compare on fits with the same slopes."
            raise NoEvidenceError(
                f"{self.prior!r} is flat on a slope, so its evidence is arbitrary. {cure}"
            )
        return self.posterior.log_normaliser

    def update(self, *data: Any, **options: Any) -> Self:
        later = self._read_next(*data, progress=self.simulation.progress, **options)
        more = self._merged(later)
        if self.needs and self.parts is None:
            return self._update_state(self.needs, later, more)
        if self.needs:
            reading = replace(more.reading, rows=joined(more.parts or ()))
            return self.of(reading, self.prior, self.simulation)
        return replace(self.of(more.reading, self.prior, self.simulation), parts=more.parts)

    def _update_state(self, needs: Needs, later: Reading, whole: Observed) -> Self:
        """A twin that reads the rows may have kept all that it needs of the earlier ones."""
        assert later.rows is not None
        rows = HeldRows(**vars(later.rows.covariates), y=later.rows.y, counts=later.rows.counts)
        state = self.posterior.state_after(rows)
        if state is None:
            raise ValueError(
                f"{needs.model} needs the earlier rows to update, and this fit holds none, "
                f"since {self.why_no_rows}. Use fit.with_data(earlier).update(later)."
            )
        imprints = [each for each in (self.imprint, imprint(later.rows)) if each is not None]
        reading = replace(whole.reading, imprint=merge(*imprints) if imprints else None)
        return self.of(reading, self.prior, self.simulation, state)

    def with_data(self, *data: Any, **options: Any) -> Self:
        """A twin that reads the rows gets them back too, and is restored from its state."""
        held = super().with_data(*data, **{"progress": self.simulation.progress, **options})
        if not self.needs:
            return held
        reading = replace(self.reading, rows=joined(held.parts or ()))
        return self.of(reading, self.prior, self.simulation, self.posterior.state())


def _for_twin(reading: Reading, rows: Rows) -> Reading:
    summary = replace(reading.summary, rows=held_rows(reading.design, rows, reading.end))
    return replace(reading, summary=summary, imprint=imprint(rows))


def _coefficients(observed: Observed) -> Coefficients:
    def positions() -> dict[str, list[int]]:
        first, terms = int(observed.design.intercept), observed.design.terms
        return {term.name: [first + column for column in term.columns] for term in terms}

    return Coefficients(observed.names, positions)


def _with(prior: Prior, values: Mapping[str, float]) -> Prior:
    return replace(prior, **values) if values else prior
