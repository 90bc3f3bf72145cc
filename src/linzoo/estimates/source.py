"""What prediction and questions need of a posterior, which an average over subsets has too."""

from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from linzoo.analytic.numerics import Array, Combinations, Covariates, Draws, Noise, Predictive


class Source(Protocol):
    """`levels` are the probabilities whose quantiles will be asked for."""

    noise: Noise

    def combinations(self, matrix: ArrayLike, levels: ArrayLike = ...) -> Combinations: ...

    def predictive(self, rows: Covariates, noise: bool, levels: ArrayLike = ...) -> Predictive: ...

    def draw(self, n: int, rng: np.random.Generator) -> Draws: ...

    def coefficients(self, draws: Draws) -> Array: ...
