"""A density of which nothing is known in advance: not its scales, its modes, or if it is proper."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Terrain:
    """An unnormalised density over unbounded coordinates. There may be none.

    Attributes:
        evaluate: as an `Integrand`'s, but the log density is −inf only where the model forbids a
            point, and NaN where it cannot be computed.
        watched, work: as an `Integrand`'s.
        labels: the name of each coordinate, for messages.
        variables: the coordinates that make up each of the model's variables.
        start: the model's own initial point, which may be far from any mass.
        scatter: so many points from the prior. A coordinate with no proper prior is NaN.
        images: the points to which one point goes when like components swap their labels.
        factors: those of the `variables` that are Cholesky factors of a covariance, packed row by
            row, with the log of each diagonal entry.
    """

    evaluate: Callable[[Array], tuple[Array, Array]]
    watched: Callable[[Array, Array], tuple[Array, Array]]
    work: float
    labels: list[str]
    variables: list[slice]
    start: Array
    scatter: Callable[[int, np.random.Generator], Array]
    images: Callable[[Array], Array]
    factors: tuple[slice, ...] = ()
