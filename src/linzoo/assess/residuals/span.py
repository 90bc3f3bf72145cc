"""An orthonormal basis for a constant and the columns, built from the summary alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from linzoo.analytic.numerics import Array, Indices, Summary

# A column is redundant if the others leave less than this share of its length.
REDUNDANT = 1e-9
# A column is constant if its spread is less than this share of its mean.
CONSTANT = 1e-14
# A row breaks a relation among the columns if it misses by more than this share of its terms.
BROKEN = 1e-6


@dataclass(frozen=True, eq=False)
class Span:
    """`root` makes the centred columns orthonormal. Its rows for `redundant` ones are zero."""

    summary: Summary
    root: Array
    redundant: Indices

    @classmethod
    def of(cls, summary: Summary) -> Self:
        varies = summary.spreads[:-1] > CONSTANT * np.abs(summary.mean[:-1])
        lengths = np.where(varies, summary.lengths[:-1], np.inf)
        scaled = np.divide(summary.factor[:, :-1], lengths, order="F")
        triangle, order = linalg.qr(scaled, overwrite_a=True, mode="r", pivoting=True)
        rank = np.count_nonzero(np.abs(triangle.diagonal()) > REDUNDANT)
        root = np.zeros((summary.columns, rank))
        root[order[:rank]] = linalg.solve_triangular(
            triangle[:rank, :rank], np.eye(rank, order="F"), overwrite_b=True
        )
        root /= lengths[:, None]
        return cls(summary, root, order[rank:].astype(np.intp))

    @property
    def rank(self) -> int:
        return 1 + int(self.root.shape[1])

    def basis(self, X: Array, roots: Array) -> Array:
        """The basis at some rows, whose weights have these roots: one row per vector."""
        basis = np.empty((self.rank, len(X)))
        basis[0] = self.summary.weight**-0.5
        np.matmul(self.root.T, (X - self.summary.mean[:-1]).T, out=basis[1:])
        basis *= roots
        return basis

    def predicts(self, X: Array) -> Array:
        """Whether each new row keeps every linear relation that the summarised rows keep."""
        factor, mean = self.summary.factor, self.summary.mean[:-1]
        products = factor[:, :-1].T @ factor[:, self.redundant]
        relations = self.root @ (self.root.T @ products)
        relations[self.redundant, np.arange(len(self.redundant))] = -1.0
        terms = (np.abs(X - mean) + self.summary.spreads[:-1]) @ np.abs(relations)
        allowed = BROKEN * terms + CONSTANT * np.abs(mean[self.redundant])
        return np.asarray(np.all(np.abs((X - mean) @ relations) <= allowed, axis=1))
