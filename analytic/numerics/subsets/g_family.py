"""The g-prior's evidence for many subsets of one design at once.

With k columns leaving the share ρ of the total sum of squares (2 b0 added to both), the Bayes
factor against no columns is (1 + g)^(−k/2) (ρ + (1 − ρ)/(1 + g))^(−aₙ).
"""

from functools import cached_property

import numpy as np

from linzoo.analytic.numerics.arrays import Array, log_sum_exp
from linzoo.analytic.numerics.maths.quadrature import DEPTH
from linzoo.analytic.numerics.solvers.grid import ScalePrior

TABLE_NODES = 768


class GFamily:
    """`least_share` is ρ for all the columns together, and `most_columns` their number."""

    def __init__(
        self, prior: ScalePrior | float, shape: float, least_share: float, most_columns: int
    ) -> None:
        self.shape, self.least_share = shape, least_share
        if isinstance(prior, ScalePrior):
            # One grid serves every subset: fine enough for the largest, and with the long tail
            # that a single column needs.
            step = min(0.4, (1 / max(most_columns, 1)) ** 0.5)
            low = min(prior.knee, np.log(least_share / (2 * shape + 1))) - DEPTH
            nodes = np.arange(low, DEPTH, step)
            self.g, self.log_prior = np.exp(-nodes), prior.log_density(nodes) + np.log(step)
        else:
            self.g, self.log_prior = np.array([prior]), np.zeros(1)

    def log_terms(self, share: Array, columns: Array) -> Array:
        """Each subset's Bayes factor times the prior mass of each node of g, as logs."""
        left = share[:, None] + (1 - share[:, None]) / (1 + self.g)
        terms: Array = self.log_prior - np.outer(columns / 2, np.log1p(self.g))
        terms -= self.shape * np.log(left)
        return terms

    def log_bayes_factor(self, share: Array, columns: Array) -> Array:
        if len(self.g) == 1:
            return self.log_terms(share, columns)[:, 0]
        if len(share) <= TABLE_NODES:
            return np.where(columns > 0, log_sum_exp(self.log_terms(share, columns)), 0.0)
        # Interpolate the smooth part, as a function of about log(1 + k F), by local quintics.
        share = np.clip(share, self.least_share, 1.0)
        position = np.log1p(2 * self.shape * (1 / share - 1)) / self._spacing
        cell = np.minimum(position.astype(np.intp), TABLE_NODES - 1)
        offset, result = position - cell, np.zeros(len(share))
        sizes = np.flatnonzero(np.bincount(columns))
        row = np.zeros(sizes[-1] + 1, dtype=np.intp)
        row[sizes] = TABLE_NODES * np.arange(len(sizes))
        cell += row[columns]
        for coefficients in np.hstack([self._polynomials(int(size)) for size in sizes]):
            result *= offset
            result += coefficients[cell]
        return np.where(columns > 0, result - self.shape * np.log(share), 0.0)

    @cached_property
    def _spacing(self) -> float:
        return max(float(np.log1p(2 * self.shape * (1 / self.least_share - 1))), 1.0) / TABLE_NODES

    @cached_property
    def _tables(self) -> dict[int, Array]:
        return {}

    @cached_property
    def _table_terms(self) -> Array:
        """The terms at the table's nodes, before the factor that depends on the column count."""
        share = 1 / (1 + np.expm1(self._spacing * np.arange(TABLE_NODES + 5)) / (2 * self.shape))
        return self.log_terms(share, np.zeros(len(share))) + self.shape * np.log(share)[:, None]

    def _polynomials(self, columns: int) -> Array:
        if columns not in self._tables:
            values = log_sum_exp(self._table_terms - columns / 2 * np.log1p(self.g))
            windows = np.lib.stride_tricks.sliding_window_view(values, 6)
            self._tables[columns] = np.linalg.solve(np.vander(np.arange(6.0)), windows.T)
        return self._tables[columns]
