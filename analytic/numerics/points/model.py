"""What a model with no conjugate part says of itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.points.components import PointTails
from linzoo.analytic.numerics.posterior.noise import Noise
from linzoo.analytic.numerics.posterior.parameters import Draws
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.solvers.nodes.rule import Integrand
from linzoo.analytic.numerics.summary.observations import Observations


@dataclass(frozen=True, eq=False)
class Chart:
    """The posterior in coordinates that are easy to sample, and the way from those to points."""

    integrand: Integrand
    points: Callable[[Array], Array]


class PointModel(ABC):
    """A point is θ, σ and then each of `shapes`, all in the data's units.

    Attributes:
        problem: a standard form that integrates nothing out. Its summary holds the rows, unless
            the fit was loaded from a file.
        normal: the standard form of the same rows and prior, were the noise normal.
        flat_columns: those of X whose coefficients have a flat prior.
        work: roughly the multiplications that the density takes at one point.
        shapes: the names of the noise's further parameters, which are positive numbers.
    """

    problem: Problem
    normal: Problem
    flat_columns: list[int] | None
    noise: Noise
    work: float
    shapes: tuple[str, ...]
    improper_noise: tuple[float, float] | None

    @abstractmethod
    def chart(self, rng: np.random.Generator) -> Chart:
        """Raises NoPosteriorError if the rows leave none."""

    @abstractmethod
    def tails(self) -> PointTails: ...

    @abstractmethod
    def leverages(self, data: Observations) -> Array:
        """Roughly the share of its own fitted value that each of the fitted rows decides."""

    @abstractmethod
    def log_joint(self, coefficients: Array, draws: Draws) -> Array:
        """log p(y, parameters), per unit of each parameter that is not known."""

    @abstractmethod
    def on(self, problem: Problem) -> Self:
        """The same prior on the rows of another problem."""
