"""What a model says of V, the covariance of its errors in units of σ²."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.posterior.parameters import Draws, Role, Support
from linzoo.analytic.numerics.posterior.simulation import State
from linzoo.analytic.numerics.summary import Summary


@dataclass(frozen=True)
class Learned:
    """A parameter of V, as users see it. With `times_sigma` it is an sd in the data's units."""

    name: str
    role: Role
    labels: tuple[str, ...]
    dims: tuple[str, ...]
    support: Support
    times_sigma: bool = False

    def bounded(self, values: Array) -> Array:
        """Values on their own scale, from the unbounded one."""
        if self.support == "positive":
            return np.exp(values)
        return np.tanh(values) if self.support == "correlation" else values


@dataclass(frozen=True)
class Coordinate:
    """One unbounded coordinate t of a node.

    Attributes:
        start: a rough guess at its mode. Other modes may lie between `low` and `high`.
        growth: variances grow no faster than exp(growth · t).
        heavy: whether its upper tail may be so heavy that some moments do not exist.
    """

    start: float
    low: float
    high: float
    growth: float = 0.0
    heavy: bool = False


class Covariance(ABC):
    """V as a function of the node. `points` has a row for each node.

    Attributes:
        work: roughly the multiplications that `whiten` takes for one node.
        reads_rows: whether `whiten` does, and so is of no use in a saved fit.
        tilts: directions u (rows) along which some variances grow as exp(u · point). The nodes
            cover those variances if they can.
    """

    coordinates: list[Coordinate]
    learned: list[Learned]
    work: float
    reads_rows = False
    tilts: Array | None = None

    @abstractmethod
    def whiten(self, points: Array) -> tuple[Array, Array]:
        """For each node, a triangle with the cross-products DᵀV⁻¹D of D = [1 X y], and log |V|.

        log |V| leaves out the rows' weights. It is infinite where V cannot be factorised.
        """

    @abstractmethod
    def log_prior(self, points: Array) -> Array:
        """Per unit of the coordinates."""

    @abstractmethod
    def values(self, points: Array) -> dict[str, Array]:
        """Each learned parameter at σ = 1, on its unbounded scale: nodes by labels."""

    @abstractmethod
    def locate(self, draws: Draws) -> tuple[Array, Array]:
        """The node of each draw, and the log prior per unit of the learned parameters, given σ."""

    @abstractmethod
    def on(self, summary: Summary) -> Self:
        """For other rows. What the prior took from these rows stays as it is."""

    def state(self) -> State:
        """What a saved fit must hold to make this again without the rows, but for `whiten`."""
        return {}
