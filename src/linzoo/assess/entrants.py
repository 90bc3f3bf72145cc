"""What a comparison needs from each model: a fit, a twin, or a PyMC model with its draws."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from linzoo.analytic.numerics import Array, NoEvidenceError, NoPosteriorError, Stream, Summary
from linzoo.assess.flat_columns import FlatColumn
from linzoo.assess.held_out import Folds, held_out
from linzoo.data import Rows
from linzoo.estimates.rows import repeated, repeats
from linzoo.estimates.solved import Solved

if TYPE_CHECKING:
    from linzoo.mcmc.twin.solution import Solution

# A twin's leave-one-out score comes from as many draws as a sampler's usually does.
CHAINS, LENGTH = 4, 1000
# Two evaluations of one density may differ by this share.
ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Entrant:
    """Arrays have one entry for each observation, with counted rows written out.

    Attributes:
        response, values: what it models. `values` is None if it holds no rows.
        count: zero if its likelihood is a Potential, which does not show its rows.
        evidence: gives the log evidence and its error, or raises NoEvidenceError.
        scores: gives the held-out log density of each observation or each fold, or
            raises NoPosteriorError.
        improper: the improper parts of its prior, by name.
        sources: the columns that the response is made from.
        log_jacobian: gives log |d response / d column| for one of those.
        summary: stands in for the values when there are none.
        flat: the columns whose coefficients have a flat prior.
        discrete: how many observations have a probability, and not a density.
        unchecked: the terms of a PyMC model that nothing shows to be normalised.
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
    discrete: int = 0
    unchecked: list[str] = field(default_factory=list)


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
    from linzoo.mcmc.evidence import bridge_evidence

    if not hasattr(model, "observed_RVs"):
        raise ValueError(
            f"The model {name!r} must be a PyMC model, before its draws: (model, idata)."
        )
    if len(model.observed_RVs) != 1:
        raise ValueError(
            f"The model {name!r} has {len(model.observed_RVs)} observed variables, and a "
            "comparison needs one. A likelihood written as a Potential does not show which rows it "
            "is for."
        )
    return _of_pymc(name, model, lambda: bridge_evidence(model, idata), lambda: idata)


def of_twin(name: str, solution: "Solution") -> Entrant:
    from linzoo.mcmc.density import Density

    density, rng = solution.density, Stream.LEAVE_ONE_OUT.generator(solution.simulation.seed)
    model, probe = density.model, solution.draw(1, rng)
    # The twin keeps a copy of the data, but the rows and their scores are read from the model.
    now = Density(model)
    if now.shapes != density.shapes or not np.allclose(
        now.log_density(probe), density.log_density(probe), rtol=ROUNDING, atol=0
    ):
        raise ValueError(
            f"The model of {name!r} has changed since its twin was made, as by pm.set_data. Put "
            "its data back, or make the twin again."
        )

    def draws() -> dict[str, Array]:
        points = solution.draw(CHAINS * LENGTH, rng)
        values = density.values(points, [each.name for each in model.free_RVs])
        return {key: x.reshape(CHAINS, LENGTH, *x.shape[1:]) for key, x in values.items()}

    return _of_pymc(name, model, lambda: solution.log_normaliser, draws)


def _of_pymc(
    name: str, model: Any, normaliser: Callable[[], tuple[float, float]], draws: Callable[[], Any]
) -> Entrant:
    from pymc.distributions.custom import CustomDistRV

    from linzoo.mcmc import pointwise
    from linzoo.mcmc.evidence import flat_variables

    def evidence() -> tuple[float, float]:
        if flat := flat_variables(model):
            raise NoEvidenceError(
                f"Its prior on {flat[0]} is improper, so its evidence has an arbitrary height. "
                "Give that a proper prior."
            )
        try:
            return normaliser()
        except ValueError as refusal:
            raise NoEvidenceError(str(refusal)) from None

    def scores(folds: Folds | None) -> Array:
        if folds:
            raise NoPosteriorError("A PyMC model cannot be solved again without each level.")
        if len(model.observed_RVs) != 1:
            raise NoPosteriorError("That needs one observed variable, with a term for each row.")
        return pointwise.held_out(model, draws(), f"The model {name!r}")

    values, discrete = pointwise.observations(model)
    response = " and ".join(each.name for each in model.observed_RVs)
    by_logp = [each for each in model.free_RVs if isinstance(each.owner.op, CustomDistRV)]
    unchecked = [each.name for each in (*model.potentials, *by_logp)]
    return Entrant(
        response, len(values), values, evidence, scores, discrete=discrete, unchecked=unchecked
    )
