"""Whether it is the twin, and not the sampler, that is wrong.

No search can promise to find every mode, and a sampler may have been started in one that the twin
missed. So the draws are read as hints of where to look, and the model's density decides.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from linzoo.analytic.numerics import Array, Indices, Stream, row_squares, serial_blas, student
from linzoo.checking import thresholds
from linzoo.checking.automatic.model_case import SECONDS, ModelCase
from linzoo.checking.draws.wild import Ellipsoid
from linzoo.mcmc.support.transforms import angles

# However costly the twin, so many draws are searched for mass that it lacks.
MIN_SEARCHED = 200
# A region is weighed at up to so many points, from a t with this many degrees of freedom.
WEIGHED_POINTS, TAIL = 2000, 5.0
# Fewer distinct draws do not show how wide their region is.
MIN_HINTS = 10


@serial_blas()
@np.errstate(all="ignore")
def twins_fault(case: ModelCase, passed: bool, seed: int) -> str | None:
    """Chains linger in a mode, so evenly spaced draws will do where each is costly."""
    solution, points = case.solution, case.matched.points
    most = max(solution.affordable(SECONDS), MIN_SEARCHED)
    searched = np.arange(0, len(points), -(-len(points) // most))
    unseen = searched[solution.unseen(points[searched])]
    if not len(unseen) and not passed and solution.split.others:
        unseen = searched[_in_missed_mass(case, points[searched], most, seed)]
    if not len(unseen):
        return None
    chain, draw = divmod(int(unseen[0]), case.trace.shape[1])
    return (
        f"the twin is at fault: {len(unseen):,} of {len(searched):,} draws lie where the model's "
        f"density is high and the twin has practically no mass (the first at chain {chain}, draw "
        f"{draw}). It has missed a mode or a tail, so trust neither its summary nor its evidence"
    )


def _in_missed_mass(case: ModelCase, points: Array, most: int, seed: int) -> Indices:
    """The points that are higher, or further out, than all the twin's draws, if mass lies there.

    That finds a spike within the twin's bulk, and a mode that is low but wide.
    """
    solution, rng = case.solution, Stream.MISSED_MASS.generator(seed)
    columns, own = solution.split.columns(solution.split.others), case.reference_points[:most]
    bulk = Ellipsoid.around(case.pilot[:, columns])

    def distance(at: Array) -> Array:
        return bulk.squared_distance(at[:, columns])

    for score in (solution.log_marginal, distance):
        record = np.nanmax(score(own))
        beyond = np.flatnonzero(score(points) > record)
        hints = np.unique(points[beyond][:, columns], axis=0)
        if len(hints) < MIN_HINTS:
            continue
        trials = np.tile(points[0], (min(most, WEIGHED_POINTS), 1))
        trials[:, columns], log_proposal = _around(hints, len(trials), rng)
        mass = _mass(case, trials, log_proposal, score(trials) > record)
        # Beyond the record of n draws lies about 1/n of the mass.
        if mass * len(own) > thresholds.MISSED_MASS:
            return beyond
    return np.zeros(0, dtype=np.intp)


def _around(hints: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draws from a t in the shape of the hints, and its log density at them."""
    shape, size = Ellipsoid.around(hints), hints.shape[1]
    z = rng.standard_normal((count, size)) / np.sqrt(rng.chisquare(TAIL, (count, 1)) / TAIL)
    log_density = student.log_density(row_squares(z), TAIL, size) - shape.log_volume
    return shape.points(z), np.asarray(log_density)


def _mass(case: ModelCase, trials: Array, log_proposal: Array, inside: NDArray[np.bool_]) -> float:
    """A region's mass beside the twin's total. It is unbiased even if the hints are wrong."""
    # An angle's density repeats every turn, and only one may be counted.
    inside = inside & (np.abs(trials[:, angles(case.solution.density)]) <= np.pi).all(axis=1)
    log_ratios = case.solution.log_marginal(trials) - log_proposal
    counted = np.where(inside & np.isfinite(log_ratios), log_ratios, -np.inf)
    return float(np.exp(special.logsumexp(counted)) / len(trials))
