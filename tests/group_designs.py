"""Small unbalanced, weighted designs, and their algebra done densely."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from linzoo.analytic.numerics import Grouping, Membership, summarise
from linzoo.analytic.numerics.groups.algebra.elimination import Elimination


def members(name, codes, *slopes, intercept=True):
    levels, codes = np.unique(codes, return_inverse=True)
    values = np.column_stack([np.ones(len(codes)), *slopes] if intercept else slopes)
    width = values.shape[1]
    grouping = Grouping(name, tuple(map(str, range(width))), (tuple(range(width)),), intercept)
    return Membership(grouping, levels.astype(str).astype(object), codes, values)


def eliminate(X, y, groups, weights=None, bases=None):
    bases = bases or [np.eye(each.values.shape[1]) for each in groups]
    return Elimination(summarise(X, y, weights, groups=groups), bases)


def indicators(groups, levels):
    """Z, with the given number of levels for each factor."""
    return np.hstack(
        [
            (np.eye(count)[each.codes, :, None] * each.values[:, None]).reshape(len(each), -1)
            for each, count in zip(groups, levels, strict=True)
        ]
    )


@dataclass
class Design:
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    groups: list
    bases: list
    roots: list

    @property
    def D(self):
        return np.c_[np.ones(len(self.y)), self.X, self.y]

    @property
    def levels(self):
        return [len(each.levels) for each in self.groups]

    def elimination(self):
        return eliminate(self.X, self.y, self.groups, self.weights, self.bases)

    def prior(self, node, levels):
        roots = [basis @ root[node] for basis, root in zip(self.bases, self.roots, strict=True)]
        return block_diag(
            *[np.kron(np.eye(J), r @ r.T) for J, r in zip(levels, roots, strict=True)]
        )

    def V(self, node):
        Z = indicators(self.groups, self.levels)
        return np.diag(1 / self.weights) + Z @ self.prior(node, self.levels) @ Z.T


NODES, ROWS = 3, 90
DESIGNS = [
    "intercepts",
    "shared classes",
    "slopes",
    "no intercept",
    "crossed",
    "widely crossed",
    "nested",
    "mixed",
    "many factors",
    "many slopes",
]


def design(name, columns=2):
    rng = np.random.default_rng(0)
    X, (u, v) = rng.normal(1, 2, size=(ROWS, columns)), rng.normal(1, 1, size=(2, ROWS))
    a, b, c, d = (rng.integers(0, count, ROWS) for count in (30, 6, 3, 40))
    x, top, weights = X[:, 0], a // 4, rng.uniform(0.5, 2, ROWS)
    groups = {
        "intercepts": [members("a", a)],
        "shared classes": [members("a", a, c == 0), members("b", b)],
        "slopes": [members("a", a, x, u)],
        "no intercept": [members("b", b, v, intercept=False), members("a", a, u, intercept=False)],
        "crossed": [members("b", b), members("a", a), members("c", c)],
        "widely crossed": [members("a", a, u), members("d", d, x)],
        "nested": [members("t", top, u), members("a", a), members("a:c", 3 * a + c, x)],
        "mixed": [members("t", top), members("a", a, x), members("b", b, u, v)],
        "many slopes": [members("b", b, *rng.normal(size=(9, ROWS))), members("c", c, u, v, x)],
        "many factors": [members(f"f{k}", rng.integers(0, 3, ROWS)) for k in range(20)],
    }[name]
    if name == "shared classes":
        weights = np.full(ROWS, 0.7)
    widths = [each.values.shape[1] for each in groups]
    bases = [np.triu(rng.normal(size=(q, q)), 1) + np.diag(rng.uniform(0.5, 2, q)) for q in widths]
    roots = [
        np.tril(rng.normal(size=(NODES, q, q)), -1) + np.eye(q) * rng.lognormal(size=(NODES, q, 1))
        for q in widths
    ]
    return Design(
        X, x + np.sin(a) + np.cos(b) + rng.normal(size=ROWS), weights, groups, bases, roots
    )
