"""What prediction and questions need of a posterior, which an average over subsets has too."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from linzoo.analytic.numerics import Array, Combinations, Draws, Membership, Noise, Predictive


class Source(Protocol):
    """`levels` are the probabilities whose quantiles will be asked for."""

    noise: Noise

    def combinations(self, matrix: ArrayLike, levels: ArrayLike = ...) -> Combinations: ...

    def predictive(
        self, X: Array, noise: Array, levels: ArrayLike = ..., groups: Sequence[Membership] = ...
    ) -> Predictive: ...

    def draw(self, n: int, rng: np.random.Generator) -> Draws: ...

    def coefficients(self, draws: Draws) -> Array: ...
