"""Whether some models describe the same observations, and how to put them in the same units."""

from collections.abc import Mapping

import numpy as np

from linzoo.analytic.numerics import Array
from linzoo.assess.entrants import Entrant
from linzoo.estimates.sameness import same_rows


def log_jacobians(entrants: Mapping[str, Entrant]) -> Mapping[str, Array | float]:
    """What each adds to the log density of each row, for all to be densities of one response."""
    (first, reference), *others = entrants.items()
    for name, entrant in others:
        if entrant.count != reference.count:
            raise ValueError(
                f"{first!r} was fitted to {reference.count:,} rows and {name!r} to "
                f"{entrant.count:,}, so their scores are for different data. To compare fits on "
                "the rows that all of them used, pass common_rows=True. A PyMC model or its twin "
                "must be built on those rows."
            )
    differing = [name for name, entrant in others if not same_response(reference, entrant)]
    if not differing:
        return dict.fromkeys(entrants, 0.0)

    for column in (values for each in entrants.values() for values in each.sources.values()):
        routes = {name: _route(each, column, entrants) for name, each in entrants.items()}
        found = {name: route for name, route in routes.items() if route is not None}
        if len(found) == len(routes):
            return found
    raise ValueError(_why_not(first, reference, differing[0], entrants[differing[0]]))


def same_response(first: Entrant, second: Entrant) -> bool:
    if first.values is not None and second.values is not None:
        return _equal(first.values, second.values)
    if first.summary is None or second.summary is None:
        raise ValueError("A fit needs its rows to be compared with a PyMC model. Pass data=.")
    # Without the rows, by means and spreads. The weights are part of a model, not of y.
    if same_rows(first.summary.select([]), second.summary.select([])):
        return True
    ours, theirs = first.summary.response(), second.summary.response()
    if ours is None or theirs is None:
        raise ValueError(
            "Only the rows can show that these weighted fits have the same responses. Pass data=."
        )
    return same_rows(ours, theirs)


def _route(entrant: Entrant, column: Array, entrants: Mapping[str, Entrant]) -> Array | None:
    """The log Jacobian from an entrant's response to the column, if it is made from that.

    A PyMC model has only its values, so it takes the Jacobian of a fit that has the same ones.
    """
    if entrant.values is None:
        return None
    if _equal(entrant.values, column):
        return np.zeros(len(column))
    for other in [entrant, *entrants.values()]:
        for name, values in other.sources.items():
            if other.log_jacobian and _equal(values, column) and same_response(entrant, other):
                return other.log_jacobian(name)
    return None


def _equal(first: Array, second: Array) -> bool:
    """Up to the rounding that taking out an offset, and putting it back, can leave."""
    if not all(isinstance(each, np.ndarray) for each in (first, second)):
        return False
    return np.allclose(first, second, rtol=1e-14, atol=1e-9 * np.ptp(first.astype(float)))


def _why_not(first: str, reference: Entrant, second: str, entrant: Entrant) -> str:
    if reference.values is None or entrant.values is None:
        return (
            f"{first!r} and {second!r} have different response values. If they differ only by a "
            "transform or an offset, pass data=."
        )
    if reference.sources and entrant.sources and not reference.sources.keys() & entrant.sources:
        return (
            f"{first!r} models {reference.response} and {second!r} models {entrant.response}, "
            "which cannot be compared. If one is a transform of the other, write that in the "
            "formula, as in log(y)."
        )
    return (
        f"{first!r} and {second!r} have different response values: other rows, another order, or "
        "a response that was transformed outside the formula. common_rows=True matches rows by "
        "their labels, if those agree."
    )
