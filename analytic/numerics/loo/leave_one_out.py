"""Each row's predictive distribution given the others, with the prior held fixed."""

from collections.abc import Sequence

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.errors import NoPosteriorError
from linzoo.analytic.numerics.generalised.posterior import OverNodes
from linzoo.analytic.numerics.loo.exact import exact
from linzoo.analytic.numerics.loo.nodes.points import over_points
from linzoo.analytic.numerics.loo.nodes.rows import over_nodes
from linzoo.analytic.numerics.loo.reweighting import LeaveOneOut
from linzoo.analytic.numerics.points.posterior import OverPoints
from linzoo.analytic.numerics.posterior.mixture import Posterior
from linzoo.analytic.numerics.posterior.simulation import Simulation
from linzoo.analytic.numerics.summary.membership import Membership
from linzoo.analytic.numerics.summary.observations import Observations


def leave_one_out(
    posterior: Posterior,
    X: Array,
    y: Array,
    weights: Array | None,
    counts: Array | None,
    simulation: Simulation | None = None,
    groups: Sequence[Membership] = (),
    spread: Array | None = None,
    times: Array | None = None,
) -> LeaveOneOut:
    """Leave out each row in turn: one of its copies, if it has a count.

    `simulation` is the fit's own, and sets how a twin that simulates is refitted.
    """
    components = posterior.components
    data = Observations.of(X, y, weights, counts, groups, spread, times)
    data = data.like(posterior.problem.summary)
    if components.df <= 1 or not components.scale_squared.all():
        raise NoPosteriorError("Leaving out a row leaves no posterior: too few rows, or no noise.")
    settings = simulation or Simulation(tolerance=posterior.tolerance or Simulation.tolerance)
    if isinstance(posterior, OverNodes):
        return over_nodes(posterior, data, settings)
    if isinstance(posterior, OverPoints):
        return over_points(posterior, data, settings)
    if not posterior.tolerance:
        return exact(posterior, data)

    # Imported here, since the Gibbs sampler loads numba.
    from linzoo.analytic.numerics.loo.simulated import simulated
    from linzoo.analytic.numerics.solvers.gibbs.posterior import Gibbs

    if not isinstance(posterior, Gibbs):
        raise ValueError("Leave-one-out needs an exact twin, or the chains of a Gibbs twin.")
    return simulated(posterior, data, settings)
