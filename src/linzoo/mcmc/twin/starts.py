"""Where to look for a model's modes: at draws of its prior, and where labels have been swapped."""

from contextlib import suppress
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pymc as pm
from pymc.initial_point import make_initial_point_expression
from pymc.pytensorf import find_rng_nodes, replace_rng_nodes, reseed_rngs
from pytensor.configdefaults import config

from linzoo.analytic.numerics import Array
from linzoo.mcmc.density import Density
from linzoo.mcmc.evidence import flat_variables
from linzoo.mcmc.twin.split import Split

# An axis of up to this length may list the components of a mixture.
MOST_COMPONENTS = 6
# A prior that fails so many times running cannot be drawn from.
TRIES = 5


class Starts:
    def __init__(self, split: Split) -> None:
        self._split, self._density = split, split.density

    def scatter(self, count: int, rng: np.random.Generator) -> Array:
        """Whole points. A value with no prior to draw from is NaN."""
        points = np.full((count, len(self._density.start)), np.nan)
        columns = self._split.columns(self._prior.names)
        points[:, columns] = self._prior.draw(count, rng)[:, columns]
        return points

    @cached_property
    def _prior(self) -> "_Prior":
        flat = flat_variables(self._density.model)
        proper = [name for name in self._split.shapes if name not in flat]
        whole = _Prior(self._density, proper)
        if whole.works():
            return whole
        drawable = [name for name in proper if _Prior(self._density, [name]).works()]
        return _Prior(self._density, drawable)

    def images(self, point: Array) -> Array:
        """The point with two places swapped along a short axis, in the variables that have one.

        A variable may have an axis of that length by chance, so each is also left out in turn.
        """
        values = self._density.values(point[None], list(self._split.shapes))
        values = {name: each[0] for name, each in values.items()}
        images = []
        for length in range(2, MOST_COMPONENTS + 1):
            names = [name for name, each in values.items() if length in each.shape]
            if set(names).isdisjoint(self._split.others):
                continue
            groups = [names, *combinations(names, len(names) - 1)]
            for pair in combinations(range(length), 2):
                images += [_swapped(values, group, length, pair) for group in groups if group]
        if not images:
            return np.empty((0, len(point)))
        swapped = {name: np.array([each[name] for each in images]) for name in values}
        points = self._density.unconstrain(swapped)
        return np.asarray(points[np.isfinite(points).all(axis=1)])


class _Prior:
    """Draws of the named variables, unconstrained, with the others at their support points."""

    def __init__(self, density: Density, names: list[str]) -> None:
        model, self.names, self._size = density.model, names, len(density.start)
        strategies = {
            each: "prior" if each.name in names else "support_point" for each in model.free_RVs
        }
        expressions = make_initial_point_expression(
            free_rvs=model.free_RVs,
            rvs_to_transforms=model.rvs_to_transforms,
            initval_strategies=strategies,
            return_transformed=True,
        )
        expressions = replace_rng_nodes(expressions)
        self._generators = find_rng_nodes(expressions)
        with pm.Model(model=None), config.change_flags(cxx=""):
            self._function = pm.compile([], expressions, mode="FAST_COMPILE")

    @np.errstate(all="ignore")
    def draw(self, count: int, rng: np.random.Generator) -> Array:
        reseed_rngs(self._generators, int(rng.integers(2**63)))
        points = np.full((count, self._size), np.nan)
        for point in points:
            # A distribution that cannot be drawn from, or not with these parents, says so in its
            # own way.
            with suppress(Exception):
                point[:] = np.concatenate([np.ravel(each) for each in self._function()])
        return np.where(np.isfinite(points), points, np.nan)

    def works(self) -> bool:
        return bool(np.isfinite(self.draw(TRIES, np.random.default_rng(0))).any())


def _swapped(
    values: dict[str, Array], names: Any, length: int, pair: tuple[int, int]
) -> dict[str, Array]:
    order = np.arange(length)
    order[list(pair)] = pair[::-1]
    swapped = {name: values[name].take(order, values[name].shape.index(length)) for name in names}
    return values | swapped
