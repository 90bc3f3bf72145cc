"""The density of a model's other parameters, once its Gaussian block, if any, is integrated out."""

import numpy as np

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.automatic.block import (
    BATCH_NUMBERS,
    WORK_PER_NUMBER,
    Block,
    Function,
)
from linzoo.analytic.numerics.parallel import blocks

# The errors of this many evenly spaced values of the block are held to the tolerance.
MOST_WATCHED = 60


class Marginal:
    """`gradient` is along the block's values, and None if there are none."""

    def __init__(
        self,
        log_density: Function,
        gradient: Function | None,
        start: Array,
        others: Array,
        rng: np.random.Generator,
    ) -> None:
        self._log_density = log_density
        self.block = Block(log_density, gradient, start, others, rng) if gradient else None
        self.work = self.block.work if self.block else WORK_PER_NUMBER * log_density.numbers
        self._watched = np.linspace(0, len(start) - 1, min(len(start), MOST_WATCHED)).astype(int)

    @np.errstate(all="ignore")
    def evaluate(self, others: Array) -> tuple[Array, Array]:
        """The log density at each node, and the means and log variances of the watched values."""
        values, kept = np.empty(len(others)), np.empty((len(others), 2 * len(self._watched)))
        if self.block is None:
            nothing = np.empty((1, 1, 0))
            for some in blocks(len(others), BATCH_NUMBERS // self._log_density.widest):
                values[some] = self._log_density.at(others[some], nothing)[:, 0]
            return np.where(values < np.inf, values, np.nan), kept
        for some, normal in self.block.given(others):
            means, variances = normal.mean, normal.root.variances
            values[some] = normal.log_integral
            kept[some] = np.hstack([means[:, self._watched], np.log(variances[:, self._watched])])
        return values, np.where(np.isfinite(kept), kept, 0.0)

    def watched(self, others: Array, kept: Array) -> tuple[Array, Array]:
        means, log_variances = np.split(kept.T, 2)
        variances = np.vstack([np.zeros(others.T.shape), np.exp(log_variances)])
        return np.vstack([others.T, means]), variances

    def means(self, others: Array) -> Array:
        if self.block is None:
            return np.empty((len(others), 0))
        return np.vstack([normal.mean for _, normal in self.block.given(others)])

    def draw(self, others: Array, rng: np.random.Generator) -> Array:
        return self.block.draw(others, rng) if self.block else np.empty((len(others), 0))

    def error(self, others: Array) -> float:
        """The root mean square of the nats that rounding has cost at some nodes."""
        if self.block is None:
            return 0.0
        errors = np.concatenate([normal.error for _, normal in self.block.given(others)])
        return float(np.sqrt(np.mean(errors**2)))
