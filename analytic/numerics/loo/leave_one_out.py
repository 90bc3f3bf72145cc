"""Each row's predictive distribution given the others, with the prior held fixed."""

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.errors import NoPosteriorError
from linzoo.analytic.numerics.loo.exact import exact
from linzoo.analytic.numerics.loo.observations import Observations
from linzoo.analytic.numerics.loo.reweighting import LeaveOneOut
from linzoo.analytic.numerics.posterior.mixture import Posterior
from linzoo.analytic.numerics.posterior.simulation import Simulation


def leave_one_out(
    posterior: Posterior,
    X: Array,
    y: Array,
    weights: Array | None,
    counts: Array | None,
    simulation: Simulation | None = None,
) -> LeaveOneOut:
    """Leave out each row in turn: one of its copies, if it has a count.

    `simulation` is the fit's own, and sets how a Gibbs twin is refitted.
    """
    components, data = posterior.components, Observations.of(X, y, weights, counts)
    if components.df <= 1 or not components.scale_squared.all():
        raise NoPosteriorError("Leaving out a row leaves no posterior: too few rows, or no noise.")
    if not posterior.tolerance:
        return exact(posterior, data)

    # Imported here, since the Gibbs sampler loads numba.
    from linzoo.analytic.numerics.loo.simulated import simulated
    from linzoo.analytic.numerics.solvers.gibbs.posterior import Gibbs

    if not isinstance(posterior, Gibbs):
        raise ValueError("Leave-one-out needs an exact twin, or the chains of a Gibbs twin.")
    settings = simulation or Simulation(tolerance=posterior.tolerance)
    return simulated(posterior, data, settings)
