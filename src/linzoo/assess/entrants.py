"""What a comparison needs from each model, whether it is a fit or a PyMC model with its draws."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from linzoo.analytic.numerics import Array, NoEvidenceError, NoPosteriorError, Summary
from linzoo.assess.flat_columns import FlatColumn
from linzoo.assess.held_out import Folds, held_out
from linzoo.data import Rows
from linzoo.estimates.rows import repeated, repeats
from linzoo.estimates.solved import Solved


@dataclass(frozen=True, eq=False)
class Entrant:
    """Arrays have one entry for each observation, with counted rows written out.

    Attributes:
        response, values: what it models. `values` is None if it holds no rows.
        evidence: gives the log evidence and its error, or raises NoEvidenceError.
        scores: gives the held-out log density of each observation or each fold, or
            raises NoPosteriorError.
        improper: the improper parts of its prior, by name.
        sources: the columns that the response is made from.
        log_jacobian: gives log |d response / d column| for one of those.
        summary: stands in for the values when there are none.
        flat: the columns whose coefficients have a flat prior.
    """

    response: str
    count: int
    values: Array | None
    evidence: Callable[[], tuple[float, float]]
    scores: Callable[[Folds | None], Array]
    improper: Mapping[str, Hashable] = field(default_factory=dict)
    sources: Mapping[str, Array] = field(default_factory=dict)
    log_jacobian: Callable[[str], Array] | None = None
    summary: Summary | None = None
    flat: list[FlatColumn] = field(default_factory=list)


def of_fit(fit: Solved, rows: Rows | None) -> Entrant:
    posterior, design = fit.posterior, fit.design

    def evidence() -> tuple[float, float]:
        if not posterior.components.scale_squared.all():
            raise NoEvidenceError("It fits exactly. Use GPrior() to compare columns.")
        if posterior.flat_columns is None:
            raise NoEvidenceError("It is flat on a combination of slopes. Give it a proper prior.")
        if posterior.maximised:
            name = next(iter(posterior.maximised))
            raise NoEvidenceError(f"Its {name} was chosen to maximise it. Use {name}=None.")
        return posterior.log_normaliser

    def scores(folds: Folds | None) -> Array:
        if rows is None:
            raise NoPosteriorError(f"It holds no rows, since {fit.why_no_rows}. Pass data=.")
        if folds:
            return held_out(fit, repeated(rows), folds).log_density
        return np.asarray(held_out(fit, rows).log_density[repeats(rows)])

    improper: dict[str, Hashable] = {}
    if posterior.improper.intercept:
        improper["flat intercept"] = True
    if posterior.improper.noise:
        improper["improper prior on σ"] = posterior.improper.noise
    summary = fit.summary
    each: Any = slice(None) if rows is None else repeats(rows)
    flat = [
        FlatColumn(design.names[j], summary.select([j]), None if rows is None else rows.X[each, j])
        for j in posterior.flat_columns or ()
    ]
    if rows is None:
        return Entrant(
            design.response,
            fit.n_rows,
            None,
            evidence,
            scores,
            improper,
            summary=summary,
            flat=flat,
        )
    return Entrant(
        design.response,
        fit.n_rows,
        rows.response[each],
        evidence,
        scores,
        improper,
        {name: rows.inputs[name][each] for name in design.response_inputs},
        lambda column: design.log_jacobian(rows, column)[each],
        summary,
        flat,
    )


def of_model(name: str, model: Any, idata: Any) -> Entrant:
    from linzoo.mcmc import evidence, pointwise

    observed, values = pointwise.observations(model, f"The model {name!r}")

    def bridged() -> tuple[float, float]:
        if flat := evidence.flat_variables(model):
            raise NoEvidenceError(
                f"Its prior on {flat[0]} is improper, so its evidence has an arbitrary height. "
                "Give that a proper prior."
            )
        try:
            return evidence.bridge_evidence(model, idata)
        except ValueError as refusal:
            raise NoEvidenceError(str(refusal)) from None

    def scores(folds: Folds | None) -> Array:
        if folds:
            raise NoPosteriorError("A PyMC model cannot be solved again without each level.")
        return pointwise.held_out(model, idata, f"The model {name!r}")

    return Entrant(observed, len(values), values, bridged, scores)
