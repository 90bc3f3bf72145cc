"""The multilevel template's parts that change how NUTS moves, and never the model."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.distributions.transforms import Transform

from linzoo.models.group_terms import Factor, Terms, block_diagonal
from linzoo.models.parts import Data, Scales, whitened_normal


class JointWhitening(Transform):  # type: ignore[misc]
    """transform=None. NUTS moves θ and z from their mean given σ, τ and L, in units of their sd.

    That is the non-centred form where the groups are weak, and the centred one where they are
    strong, so neither has a funnel. It also undoes the ridges between the intercept and the
    effects, and between factors. It is one Cholesky factorisation of their precision, in which the
    largest factor is done level by level, and the others are joined with θ.
    """

    name = "whitened"
    # The cost is cubic in the effects that join θ. A factor that would pass this stays non-centred.
    MAX_JOINED = 300
    # Keeps the precision positive when τ is so large that rounding would not.
    FLOOR = 1e-12

    def __init__(self, data: Data, scales: Scales, terms: Terms, mean: Any, sd: Any) -> None:
        X, y, mass, d = data.X.get_value(), data.y.get_value(), data.mass, len(sd)
        if data.intercept:
            X = np.insert(X, 0, 1, axis=1)
        # θ is measured from a rough fit, along axes in which its columns are well conditioned.
        weight = np.sqrt(mass / scales.variance)
        Q, self.R = np.linalg.qr(np.vstack([X * weight[:, None], np.diag(1 / sd)]))
        self.axes = np.linalg.inv(self.R)
        self.rough = self.axes @ (Q.T @ np.append(y * weight, mean / sd))

        # The vector holds θ, then the factors from the smallest to the largest.
        *others, largest = sorted(terms.factors, key=lambda factor: factor.size)
        self.places, end = {}, d
        for factor in [*others, largest]:
            self.places[factor], end = slice(end, end + factor.size), end + factor.size
        joined = [each for each in others if self.places[each].stop <= d + self.MAX_JOINED]
        self.n_joined = d + sum(each.size for each in joined)
        self.first, (self.q, self.levels) = self.places[largest].start, largest.shape

        dense = np.column_stack([largest.standardized, X @ self.axes, y - X @ self.rough])
        weighted, width, crossed = mass[:, None] * dense, dense.shape[1], []
        for factor in [*joined, largest]:
            overlaps = [
                factor.products(mass[:, None] * each.standardized, each.codes, len(each.levels))
                for each in joined
            ]
            crossed.append(np.hstack([factor.products(weighted), *overlaps]))
        top = np.hstack([dense.T @ weighted, *(each[:, :width].T for each in crossed[:-1])])
        # The columns are the largest factor's Z, then θ's, the joined effects' and the residual.
        order = np.r_[: width - 1, width : top.shape[1], width - 1]
        self.squares = np.vstack([top, *crossed[:-1]])[np.ix_(order, order)]
        self.squares += self.FLOOR * np.diag(self.squares.diagonal())
        self.by_level = np.split(crossed[-1][:, order], self.q)
        prior = block_diagonal(self.axes / sd[:, None], np.eye(self.n_joined - d), np.eye(1))
        prior[:d, -1] = (mean - self.rough) / sd
        self.prior = prior.T @ prior

        # Each column's row of the root, and which pairs of columns are effects in the same level.
        own = np.arange(terms.size)[terms.spans[largest]]
        rest = [np.arange(terms.size)[terms.spans[each]].repeat(each.shape[1]) for each in joined]
        self.term = np.concatenate([own, np.zeros(d, int), *rest, [0]])
        shared = [np.tile(np.eye(each.shape[1]), (each.shape[0],) * 2) for each in joined]
        self.same_level = block_diagonal(
            np.ones((self.q,) * 2), np.zeros((d, d)), *shared, np.zeros((1, 1))
        )

    def backward(self, value: Any, *inputs: Any) -> Any:
        (rows, C), d, q = self._factorise(inputs), len(self.rough), self.q
        # The last entry makes the residual's coefficient −1, which moves the rest to their mean.
        steps = pt.concatenate([value[: self.n_joined], -C[-1, -1:]])
        joined = pt.linalg.solve_triangular(C.T, steps, lower=False)
        z: dict[int, Any] = {}
        for k in reversed(range(q)):
            first = self.first + k * self.levels
            explained = rows[k][:, q:] @ joined + sum(rows[k][:, j] * z[j] for j in z)
            z[k] = (value[first : first + self.levels] - explained) / rows[k][:, k]
        theta = self.rough + pt.dot(self.axes, joined[:d])
        untouched = value[self.n_joined : self.first]
        return pt.concatenate([theta, joined[d:-1], untouched, *(z[k] for k in range(q))])

    def forward(self, value: Any, *inputs: Any) -> Any:
        (rows, C), d, q = self._factorise(inputs), len(self.rough), self.q
        theta, z = pt.dot(self.R, value[:d] - self.rough), value[self.first :].reshape((q, -1))
        joined = pt.concatenate([theta, value[d : self.n_joined], [-1.0]])
        steps = [(row[:, :q] * z.T).sum(axis=1) + row[:, q:] @ joined for row in rows]
        return pt.concatenate([(C.T @ joined)[:-1], value[self.n_joined : self.first], *steps])

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        rows, C = self._factorise(inputs)
        pivots = [row[:, k] for k, row in enumerate(rows)]
        pivots += [pt.diagonal(C)[:-1], np.abs(self.R.diagonal())]
        return -sum(pt.log(each).sum() for each in pivots)

    def _factorise(self, inputs: Any) -> tuple[list[Any], Any]:
        """The Cholesky factor's rows for each effect of the largest factor, and C for the rest."""
        (sigma, root), q = inputs[-2:], self.q
        # The root scales the effects' columns, and 1/σ the others.
        scaling = self.same_level * root[self.term][:, self.term]
        scaling += np.diag(1 - self.same_level.diagonal()) / sigma
        squares = scaling.T @ pt.dot(self.squares, scaling)
        rows: list[Any] = []
        for k in range(q):
            row = sum(scaling[j, k] * self.by_level[j] for j in range(q)) @ scaling
            row += np.eye(len(self.term))[k] - sum(above[:, k, None] * above for above in rows)
            rows.append(row / pt.sqrt(row[:, k, None]))
            squares -= rows[k].T @ rows[k]
        return rows, pt.linalg.cholesky(self.prior + squares[q:, q:])


def joint_normals(
    mean: ArrayLike,
    sd: ArrayLike,
    data: Data,
    scales: Scales,
    terms: Terms,
    sigma: Any,
    root: Any,
) -> tuple[Any, dict[Factor, Any]]:
    """pm.Normal("coefficients", mean, sd), and for each factor pm.Normal("z", shape=(q, levels)).

    An infinite sd is flat. They are one vector, so that NUTS can move them together.
    """
    mean, sd = (np.full(data.n_coefficients, each, dtype=float) for each in (mean, sd))
    whiten = JointWhitening(data, scales, terms, mean, sd)
    n_effects = sum(factor.size for factor in terms.factors)
    means, sds = np.append(mean, np.zeros(n_effects)), np.append(sd, np.ones(n_effects))
    signature = "(n),(),(q,q)->(n)"
    vector = whitened_normal("coefficients_and_z", means, sds, whiten, (sigma, root), signature)
    z = {factor: vector[place].reshape(factor.shape) for factor, place in whiten.places.items()}
    return vector[: len(sd)], z
