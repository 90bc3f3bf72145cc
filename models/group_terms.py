"""The multilevel template's parts that hold its grouping factors, and report their effects."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from linzoo.models.parts import Data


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
        data: Data,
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

    def _standardizer(self, data: Data) -> Any:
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

    def __init__(self, data: Data, groups: Sequence[Mapping[str, Any]]) -> None:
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
