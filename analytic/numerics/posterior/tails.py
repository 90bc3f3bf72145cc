"""Which moments exist. No finite set of components can show that, so it is worked out apart."""

from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics.arrays import Array, row_squares
from linzoo.analytic.numerics.posterior.components import Components

# A direction that makes up less than this share of a squared length is rounding error.
TOUCHES = 1e-16


@dataclass(frozen=True)
class Tails:
    """Tail indices: a moment exists if its order is below the index.

    Attributes:
        noise: of σ.
        unseen: of a direction of γ that the rows do not see, through the learned shared scale.
        unused: of the coefficient of a constant column, through its own scale.
    """

    noise: float
    unseen: float = np.inf
    unused: float = np.inf

    def of_coefficients(self, components: Components) -> Array:
        problem, lift = components.problem, components.problem.lift
        indices = np.full(problem.size, self.noise)
        if self.all_alike(components):
            return indices
        flat_variance = row_squares(problem.flat_root[lift.mixed])
        indices[lift.mixed] = self.of_rows(components, lift.mixing, flat_variance)
        if len(lift.direct):
            unseen, unused = problem.spectrum.unseen_axes > TOUCHES, ~problem.design.any(axis=0)
            indices[lift.direct] = self._lowest(components, False, unseen, unused)
        return indices

    def of_rows(self, components: Components, pulled: Array, flat_variance: Array) -> Array:
        """Of pulled @ γ, plus σ times Gaussian noise of the given variance."""
        problem, spectrum = components.problem, components.problem.spectrum
        if self.all_alike(components):
            return np.broadcast_to(self.noise, len(pulled))
        if spectrum.rank == problem.shrunk:
            return self._lowest(components, flat_variance > 0, False, False)
        size = row_squares(pulled) + flat_variance * spectrum.values.max(initial=0) ** 2
        unseen = spectrum.unseen_squares(pulled, pulled @ spectrum.vectors.T) > TOUCHES * size
        unused = row_squares(pulled[:, ~problem.design.any(axis=0)]) > TOUCHES * size
        return self._lowest(components, flat_variance > 0, unseen, unused)

    def all_alike(self, components: Components) -> bool:
        """Whether everything has the tail of σ, as is usual."""
        problem, df = components.problem, components.df
        all_seen = problem.spectrum.rank == problem.shrunk
        return df < np.inf and (all_seen or min(self.unseen, self.unused) >= df)

    def _lowest(
        self, components: Components, flat: Array | bool, unseen: Array | bool, unused: Array | bool
    ) -> Array:
        # With σ known in each component, γ's prior does not widen with σ and keeps it in check.
        index = np.where(flat | (components.df < np.inf), self.noise, np.inf)
        index = np.minimum(index, np.where(unseen, self.unseen, np.inf))
        return np.asarray(np.minimum(index, np.where(unused, self.unused, np.inf)))
