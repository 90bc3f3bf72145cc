"""Linear regression with effects that vary by group, crossed or nested.

Model:
     σ² ~ InvGamma(a0, b0)
    τ_k ~ HalfCauchy(scale)
    LLᵀ ~ LKJ(eta)
    θ_j ~ N(mean_j, sd_j²)
      z ~ N(0, I)
      u = σ diag(τ) L z, for each level of each factor
      y ~ N(Xθ + Σ Zu, σ²)

θ, `sigma`, a0 and b0 are as in the independent_normal template. τ and L apply to standardised
columns of Z, and `group_sd`, `group_cor` and `group_effect` are in the data's units.

`groups` has a dict for each factor, with the keys that `Factor` describes. For (1|g) and (x|g):

    groups=[{"codes": g}]
    groups=[{"codes": g, "Z": np.column_stack([np.ones(len(x)), x])}]

With proper priors, for a prior predictive check:

    model = build(X, y, groups=[{"codes": np.arange(len(y)) % 4}], sd=10, a0=2, b0=1)
    pm.sample_prior_predictive(model=model)

Reference: Gelman and Hill, Data Analysis Using Regression and Multilevel/Hierarchical Models,
chapter 13.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.distributions.transforms import Transform

from linzoo.models.parts import (
    Data,
    Scales,
    given_sigma,
    noise_prior,
    repeat_rows,
    split_coefficients,
)


def build(
    X: ArrayLike,
    y: ArrayLike,
    *,
    groups: Sequence[Mapping[str, Any]],
    intercept: bool = True,
    weights: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    coords: dict[str, list[str]] | None = None,
    scale: float = 1.0,
    eta: float = 1.0,
    mean: ArrayLike = 0.0,
    sd: ArrayLike = np.inf,
    sigma: Any = None,
    a0: float = 0.0,
    b0: float = 0.0,
) -> pm.Model:
    """Row i has variance σ²/weights[i] and occurs counts[i] times."""
    with pm.Model(coords=coords) as model:
        data = Data(X, y, weights, counts, intercept)
        terms = Terms(data, groups)
        scales = Scales(data, standardize=False, b0=b0)

        sigma = noise_prior(a0, b0, guess=scales.variance) if sigma is None else given_sigma(sigma)
        tau = pm.HalfCauchy("tau", scale, dims="sd_term")
        L = pt.eye(terms.size)
        for k, block in enumerate(terms.correlated):
            L = L[np.ix_(block, block)].set(pm.LKJCorr(f"L_{k}", n=len(block), eta=eta))
        root = tau[:, None] * L
        coefficients, z = joint_normals(mean, sd, data, scales, terms, sigma, root)
        level, beta = split_coefficients(data, coefficients)
        effects = terms.in_data_units(sigma * root, z)

        mu = level + data.X @ beta + terms.on_rows(effects)
        pm.Normal("y", mu, sigma / data.root_weights, observed=data.y, shape=mu.shape, dims="row")
        repeat_rows(model["y"], counts)
    return model


# "Data" and "Scales" are in quotes because a printed template has its parts at the end.
class Factor:
    """One grouping factor. Only `codes` is needed.

    Args:
        codes: each row's level, counted from 0.
        name: the factor's name in labels.
        levels: a label for each level.
        Z: the columns that have an effect in each level. By default, a column of ones.
        columns: their names.
        blocks: the positions of each set of correlated columns. By default, all are one set.
        intercept: whether Z's first column is the constant. By default, whether it is all ones.
    """

    def __init__(
        self,
        data: "Data",
        codes: ArrayLike,
        name: str,
        levels: Any = None,
        Z: ArrayLike | None = None,
        columns: Sequence[str] | None = None,
        blocks: Sequence[Sequence[int]] | None = None,
        intercept: bool | None = None,
    ) -> None:
        self.name, self.codes, n = name, np.asarray(codes), len(data.mass)
        if self.codes.shape != (n,) or self.codes.dtype.kind not in "iu" or self.codes.min() < 0:
            raise ValueError(f"The codes of {name} must be {n} integers from 0, one for each row.")
        self.levels = range(int(self.codes.max()) + 1) if levels is None else levels
        if self.codes.max() >= len(self.levels):
            raise ValueError(f"The codes of {name} go beyond its {len(self.levels)} levels.")
        self.Z = np.ones((n, 1)) if Z is None else np.asarray(Z, dtype=float)
        if self.Z.ndim != 2 or len(self.Z) != n or not np.isfinite(self.Z).all():
            raise ValueError(f"The Z of {name} must be finite and ({n}, q); got {self.Z.shape}.")
        q = self.Z.shape[1]
        self.shape, self.size = (q, len(self.levels)), len(self.levels) * q
        self.blocks = [range(q)] if blocks is None else blocks
        if sorted(k for block in self.blocks for k in block) != list(range(q)):
            raise ValueError(f"The blocks of {name} must hold each of its {q} columns once.")
        self.intercept = bool(np.all(self.Z[:, 0] == 1)) if intercept is None else intercept
        numbered = ["Intercept" if self.intercept else "z0", *(f"z{k}" for k in range(1, q))]
        self.columns = numbered if columns is None else columns
        if len(self.columns) != q:
            raise ValueError(f"The columns of {name} must be {q} names, one for each of Z's.")
        self.standardizer = self._standardizer(data)
        self.standardized = self.Z @ self.standardizer

    def _standardizer(self, data: "Data") -> Any:
        """Z @ this is standardised. A column is centred if it is correlated with the intercept."""
        center, matrix = np.zeros(self.shape[0]), np.eye(self.shape[0])
        if self.intercept:
            beside = [k for block in self.blocks if 0 in block for k in block if k > 0]
            # Measuring from the first row makes a constant column's mean exact.
            means = self.Z[0] + np.average(self.Z - self.Z[0], axis=0, weights=data.mass)
            center[beside] = means[beside]
        squares = data.mass @ (self.Z - center) ** 2
        spread = np.where(squares > 0, np.sqrt(squares / data.n_rows), 1.0)
        if self.intercept:
            spread[0] = 1.0
        matrix[0] -= center
        return matrix / spread

    def products(self, columns: Any, codes: Any = 0, levels: int = 1) -> Any:
        """Each effect's column times `columns`, summed apart in each level of another factor."""
        cells, size = self.codes.astype(int) * levels + np.int64(codes), len(self.levels) * levels
        sums = [[np.bincount(cells, z * x, size) for x in columns.T] for z in self.standardized.T]
        return np.block([[each.reshape(-1, levels) for each in row] for row in sums])


def block_diagonal(*blocks: Any) -> Any:
    return np.block(
        [
            [a if i == j else np.zeros((len(a), len(b))) for j, b in enumerate(blocks)]
            for i, a in enumerate(blocks)
        ]
    )


class Terms:
    """The columns of every factor's Z, side by side. τ has a value for each, and L a row."""

    def __init__(self, data: "Data", groups: Sequence[Mapping[str, Any]]) -> None:
        if isinstance(groups, Mapping) or not groups:
            raise ValueError('groups must be a list with a dict for each factor: [{"codes": g}].')
        self.factors = [Factor(data, **{"name": f"g{k}", **each}) for k, each in enumerate(groups)]
        self.size, self.spans, self.correlated, self.pairs = 0, {}, [], {}
        sds, effects = [], []
        for factor in self.factors:
            first, name, columns = self.size, factor.name, factor.columns
            self.size += len(columns)
            self.spans[factor] = slice(first, self.size)
            sds += [f"sd({column}|{name})" for column in columns]
            effects += [f"{each}|{name}[{level}]" for level in factor.levels for each in columns]
            for block in factor.blocks:
                if len(block) > 1:
                    self.correlated.append(first + np.array(block))
                for i, j in combinations(block, 2):
                    self.pairs[first + i, first + j] = f"cor({columns[i]},{columns[j]}|{name})"
        model = pm.modelcontext(None)
        model.add_coords({"sd_term": sds, "effect": effects})
        if self.pairs:
            model.add_coord("cor_term", list(self.pairs.values()))

    def in_data_units(self, root: Any, z: dict[Factor, Any]) -> list[Any]:
        """Each factor's effects, root @ z, and the pm.Deterministic variables that report them."""
        root = pt.dot(block_diagonal(*(each.standardizer for each in self.factors)), root)
        covariance = root @ root.T
        sd = pm.Deterministic("group_sd", pt.sqrt(pt.sum(root**2, axis=1)), dims="sd_term")
        if self.pairs:
            i, j = np.transpose(list(self.pairs))
            pm.Deterministic("group_cor", covariance[i, j] / (sd[i] * sd[j]), dims="cor_term")
        effects = [root[span, span] @ z[factor] for factor, span in self.spans.items()]
        by_level = [u.T.ravel() for u in effects]
        pm.Deterministic("group_effect", pt.concatenate(by_level), dims="effect")
        return effects

    def on_rows(self, effects: list[Any]) -> Any:
        """(Z * u[codes]).sum(axis=1) over the factors, with pm.Data "codes_0", "Z_0" and so on."""
        total = 0
        for k, (factor, u) in enumerate(zip(self.factors, effects, strict=True)):
            codes = pm.Data(f"codes_{k}", factor.codes, dims="row")
            total += (pm.Data(f"Z_{k}", factor.Z) * u.T[codes]).sum(axis=1)
        return total


# What follows changes how NUTS moves, and never the model.


def joint_normals(
    mean: ArrayLike,
    sd: ArrayLike,
    data: "Data",
    scales: "Scales",
    terms: Terms,
    sigma: Any,
    root: Any,
) -> tuple[Any, dict[Factor, Any]]:
    """pm.Normal("coefficients", mean, sd), and for each factor pm.Normal("z", shape=(q, levels)).

    An infinite sd is flat. They are one vector, so that NUTS can move them together. That is a
    pm.CustomDist because a transform sees only its own variable's parameters, and this one needs
    σ and the root.
    """
    mean, sd = (np.full(data.n_coefficients, each, dtype=float) for each in (mean, sd))
    whiten = JointWhitening(data, scales, terms, mean, sd)
    n_effects = sum(factor.size for factor in terms.factors)
    means, sds = np.append(mean, np.zeros(n_effects)), np.append(sd, np.ones(n_effects))
    proper = np.flatnonzero(np.isfinite(sds))

    def logp(value: Any, *_: Any) -> Any:
        return pm.logp(pm.Normal.dist(means[proper], sds[proper]), value[proper]).sum()

    def random(*_: Any, rng: np.random.Generator, size: Any) -> Any:
        if len(proper) < len(sds):
            raise ValueError("A flat prior cannot be drawn. Give every coefficient a finite sd.")
        return rng.normal(means, sds, size=(*(size or ()), len(sds)))

    def start(_: Any, size: Any, *inputs: Any) -> Any:
        return whiten.backward(pt.zeros(len(sds)), *inputs)

    vector = pm.CustomDist(
        "coefficients_and_z",
        *(means, sigma, root),
        signature="(n),(),(q,q)->(n)",
        logp=logp,
        random=random,
        support_point=start,
        transform=whiten,
    )
    z = {factor: vector[place].reshape(factor.shape) for factor, place in whiten.places.items()}
    return vector[: len(sd)], z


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

    def __init__(self, data: "Data", scales: "Scales", terms: Terms, mean: Any, sd: Any) -> None:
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
