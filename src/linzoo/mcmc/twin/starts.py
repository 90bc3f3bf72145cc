"""Where to look for a model's modes: at draws of its prior, and where labels have been swapped."""

from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pymc as pm
from pymc.initial_point import make_initial_point_expression
from pymc.pytensorf import find_rng_nodes, replace_rng_nodes, reseed_rngs
from pytensor.configdefaults import config

from linzoo.analytic.numerics import Array
from linzoo.mcmc.evidence import flat_variables
from linzoo.mcmc.twin.split import Split

# An axis of up to this length may list the components of a mixture.
MOST_COMPONENTS = 6


class Starts:
    def __init__(self, split: Split) -> None:
        self._split, self._density = split, split.density
        self._flat = flat_variables(split.density.model)

    def scatter(self, count: int, rng: np.random.Generator) -> Array:
        """Whole points. A value with no prior to draw from is NaN."""
        points = np.full((count, len(self._density.start)), np.nan)
        seed = int(rng.integers(2**63))
        try:
            function, generators = self._prior
            reseed_rngs(generators, seed)
            with np.errstate(all="ignore"):
                for point in points:
                    point[:] = np.concatenate([np.ravel(each) for each in function()])
        except (NotImplementedError, ValueError, np.linalg.LinAlgError):
            # Some distributions cannot be drawn from, or not at every value of their parents.
            return points
        points[:, self._split.columns(self._flat)] = np.nan
        return np.where(np.isfinite(points), points, np.nan)

    @cached_property
    def _prior(self) -> tuple[Any, list[Any]]:
        model = self._density.model
        expressions = replace_rng_nodes(
            make_initial_point_expression(
                free_rvs=model.free_RVs,
                rvs_to_transforms=model.rvs_to_transforms,
                initval_strategies={
                    each: "support_point" if each.name in self._flat else "prior"
                    for each in model.free_RVs
                },
                return_transformed=True,
            )
        )
        with pm.Model(model=None), config.change_flags(cxx=""):
            return pm.compile([], expressions, mode="FAST_COMPILE"), find_rng_nodes(expressions)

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


def _swapped(
    values: dict[str, Array], names: Any, length: int, pair: tuple[int, int]
) -> dict[str, Array]:
    order = np.arange(length)
    order[list(pair)] = pair[::-1]
    swapped = {name: values[name].take(order, values[name].shape.index(length)) for name in names}
    return values | swapped
