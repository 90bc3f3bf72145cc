"""The posterior of the group effects, given a node, θ and σ.

With a = (−intercept, −slopes, 1), the residuals are Da. The posterior is Gaussian, with a mean
that is linear in a, and it is taken in two steps. For the effects w of all but the leading factor,

    w ~ N(H⁻¹ZᵀV₁⁻¹D a, σ²H⁻¹).

Given those, the leading factor's levels are independent:

    u_j ~ N(G_j Q_jᵀ(Da − Zw), σ² F_j F_jᵀ),    G = ΛΛᵀTᵀM⁻¹,    FFᵀ = ((ΛΛᵀ)⁻¹ + TᵀT)⁻¹.

Effects are standardised inside, and in the data's units in all that is taken or given.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from linzoo.analytic.numerics.arrays import LOG_2PI, Array, Indices, require_room
from linzoo.analytic.numerics.groups.algebra.leading import LeadingFactor
from linzoo.analytic.numerics.maths import stacks
from linzoo.analytic.numerics.parallel import blocks
from linzoo.analytic.numerics.summary.membership import Membership

if TYPE_CHECKING:
    from linzoo.analytic.numerics.groups.algebra.coupled import CoupledEffects

BLOCK_NUMBERS = 500_000


@dataclass(frozen=True, eq=False)
class _Rows:
    """The rows that have something from one factor: their levels, and standardised values."""

    which: Indices
    codes: Indices
    values: Array


class Effects:
    """At K nodes. Made by `Elimination.effects`.

    The methods take one Membership for each factor, numbered by the summary's levels. A higher
    code is a new level, whose effects come from the population and are shared by its rows.
    """

    def __init__(
        self,
        levels: Sequence[int],
        bases: Sequence[Array],
        roots: Sequence[Array],
        first: int,
        leading: LeadingFactor,
        others: "CoupledEffects | None",
    ) -> None:
        self._levels, self._bases, self._roots = levels, bases, roots
        self._first, self._leading, self._others = first, leading, others
        self._root = roots[first]
        self._width, _, self._nodes = self._root.shape
        self._upper = leading.columns.upper
        sizes = [count * len(basis) for count, basis in zip(levels, bases, strict=True)]
        self._ends = np.cumsum(sizes)

    def project(self, groups: Sequence[Membership]) -> tuple[Array, Array]:
        """Each row's Σ z·u has the mean `smoothed @ a` and the variance σ² times `variance`.

        Returns `smoothed`, K by n by p, and `variance`, K by n.
        """
        count, size = len(groups[0]), len(self._upper)
        smoothed, variance = np.empty((self._nodes, count, size)), np.empty((self._nodes, count))
        # Rows are taken in order of level, so that the work for a level is seldom done twice.
        step = max(BLOCK_NUMBERS // (self._nodes * max(size, self._width**2)), 1)
        order = np.argsort(groups[self._first].codes) if count > step else np.arange(count)
        for part in blocks(count, step):
            rows = order[part]
            means, variances = self._project([each.take(rows) for each in groups])
            smoothed[:, rows], variance[:, rows] = (
                means.transpose(2, 0, 1) @ self._upper,
                variances.T,
            )
        return smoothed, variance

    def _project(self, groups: Sequence[Membership]) -> tuple[Array, Array]:
        """The means for D̃, n by p by K, and the variances, n by K."""
        count = len(groups[0])
        means = np.zeros((count, len(self._upper), self._nodes))
        variances = np.zeros((count, self._nodes))
        seen, new = self._split(groups)
        for rows, root in zip(new, self._roots, strict=True):
            variances[rows.which] += (_loaded(rows, root) ** 2).sum(axis=0)

        own = seen[self._first]
        gains, spreads = self._conditional(own)
        variances[own.which] += (spreads**2).sum(axis=0)
        between = self._leading.columns.between[own.codes]
        means[own.which] = np.einsum("ank,nai->nik", gains, between)
        if self._others is not None:
            more = self._others.project(*self._entries(seen, count), own.which, own.codes, gains)
            means += more[0]
            variances += more[1]
        return means, variances

    def covariance(self, groups: Sequence[Membership]) -> Array:
        """The covariance of the rows' Σ z·u over σ², K by n by n."""
        return self.covariances(groups, len(groups[0]))[:, 0]

    def covariances(self, groups: Sequence[Membership], size: int) -> Array:
        """The same within each run of so many rows: K by runs by size by size."""
        count = len(groups[0])
        require_room(
            "The rows' covariance", self._nodes * count * size, "Take fewer rows at a time."
        )
        runs = count // size if size else 1
        found = np.zeros((self._nodes, runs, size, size))
        seen, new = self._split(groups)
        own = seen[self._first]
        gains, spreads = self._conditional(own)
        independent = [(r, _loaded(r, root)) for r, root in zip(new, self._roots, strict=True)]
        for rows, loadings in [(own, spreads), *independent]:
            if len(rows.which):
                padded, codes = np.zeros((self._nodes, count, len(loadings))), np.full(count, -1)
                padded[:, rows.which], codes[rows.which] = loadings.T, rows.codes
                by_run = padded.reshape(self._nodes, runs, size, -1)
                same_level = codes.reshape(runs, size, 1) == codes.reshape(runs, 1, size)
                np.add(found, by_run @ by_run.mT, out=found, where=same_level)
        if self._others is not None and count:
            entries = self._entries(seen, count)
            self._others.add_covariances(found, *entries, own.which, own.codes, gains)
        return found

    def _split(self, groups: Sequence[Membership]) -> tuple[list[_Rows], list[_Rows]]:
        """For each factor, the rows in the summary's levels, and the rows in new ones."""
        seen: list[_Rows] = []
        new: list[_Rows] = []
        for each, levels, basis in zip(groups, self._levels, self._bases, strict=True):
            used, known = each.values.any(axis=1), each.codes < levels
            for found, kept in (seen, used & known), (new, used & ~known):
                which = np.flatnonzero(kept)
                found.append(_Rows(which, each.codes[which], each.values[which] @ basis))
        return seen, new

    def _entries(self, seen: Sequence[_Rows], count: int) -> tuple[Indices, Array]:
        """The rows of Z, for all but the leading factor: their effects and values, n by Σ q."""
        effects, values, start = [], [], 0
        for f, rows in enumerate(seen):
            if f != self._first:
                width = len(self._bases[f])
                effects.append(np.zeros((count, width), dtype=np.intp))
                values.append(np.zeros((count, width)))
                effects[-1][rows.which] = start + width * rows.codes[:, None] + np.arange(width)
                values[-1][rows.which] = rows.values
                start += width * self._levels[f]
        return np.hstack(effects), np.hstack(values)

    def _conditional(self, rows: _Rows) -> tuple[Array, Array]:
        """Gᵀz and Fᵀz for rows of the leading factor, each q by n by K."""
        classes, position = np.unique(self._leading.classes[rows.codes], return_inverse=True)
        gain, spread = self._leading.conditional(self._root, classes)
        return (
            np.einsum("na,abnk->bnk", rows.values, gain.take(position, 2)),
            np.einsum("na,abnk->bnk", rows.values, spread.take(position, 2)),
        )

    def draw(self, a: Array, sigma: Array, which: Indices, rng: np.random.Generator) -> Array:
        """Draw i is at the node which[i], given a[i] and sigma[i]. Draws by effects."""
        total = int(self._ends[-1])
        require_room("The draws of the group effects", len(which) * total, "Ask for fewer draws.")
        draws = np.empty((len(which), total))
        # Draws are taken in order of node, so that the work for a node is seldom done twice.
        order = np.argsort(which, kind="stable")
        for part in blocks(len(which), BLOCK_NUMBERS // total):
            some = order[part]
            found = self._draw(self._upper @ a[some].T, sigma[some], which[some], rng)
            scaled = [
                np.einsum("ab,jbk->kja", basis, each.reshape(-1, len(basis), len(some)))
                for basis, each in zip(self._bases, found, strict=True)
            ]
            draws[some] = np.hstack([each.reshape(len(some), -1) for each in scaled])
        return draws

    def _draw(
        self, a: Array, sigma: Array, which: Indices, rng: np.random.Generator
    ) -> list[Array]:
        """Each factor's standardised effects by draws, given the p by draws `a` for D̃."""
        found, residuals = [], self._leading.columns.between @ a
        if self._others is not None:
            others = self._others.draw(a, sigma, which, rng)
            residuals -= self._others.reached(others).reshape(residuals.shape)
            found = self._others.by_factor(others)
        nodes, position = np.unique(which, return_inverse=True)
        gain, spread = self._leading.conditional(self._root.take(nodes, 2), slice(None))
        # Unlike indexing, `take` keeps the draws adjacent in memory, which einsum needs for speed.
        gain, spread = (x.take(position, 3).take(self._leading.classes, 2) for x in (gain, spread))
        noise = sigma * rng.standard_normal(residuals.shape)
        effects = np.einsum("abjk,jbk->jak", gain, residuals)
        found.insert(self._first, effects + np.einsum("abjk,jbk->jak", spread, noise))
        return found

    def log_density(self, effects: Array, a: Array, sigma: Array) -> Array:
        """Of effects[k] at node k, given a[k] and sigma[k]."""
        found, log_det = [], np.zeros(self._nodes)
        for each, basis in zip(np.hsplit(effects, self._ends[:-1]), self._bases, strict=True):
            standard = stacks.solve(basis.T, each.reshape(-1, len(basis)).T, transposed=True)
            found.append(standard.reshape(len(basis), self._nodes, -1).transpose(2, 0, 1))
            log_det -= len(found[-1]) * np.log(basis.diagonal() ** 2).sum()

        a, own, squares = self._upper @ a.T, found.pop(self._first), np.zeros(self._nodes)
        residuals = self._leading.columns.between @ a
        if self._others is not None:
            others = np.concatenate([each.reshape(-1, self._nodes) for each in found])
            residuals -= self._others.reached(others).reshape(residuals.shape)
            squares, log_precision = self._others.distance(others, a)
            log_det += log_precision

        # The precision of a leading level is (ΛΛᵀ)⁻¹ + TᵀT, whose determinant is |M| / |ΛΛᵀ|.
        classes = self._leading.classes
        gain, _ = self._leading.conditional(self._root, slice(None))
        errors = own.swapaxes(0, 1) - np.einsum("abjk,jbk->ajk", gain[:, :, classes], residuals)
        by_data = stacks.combine(self._leading.triangles[:, :, classes, None], errors)
        squares += (by_data**2 + stacks.solve(self._root, errors) ** 2).sum(axis=(0, 1))
        log_det += self._leading.weights(self._root)[1]
        log_det -= len(classes) * np.log(stacks.diagonal(self._root) ** 2).sum(axis=0)
        total = self._ends[-1]
        return np.asarray((log_det - squares / sigma**2 - total * (LOG_2PI + np.log(sigma**2))) / 2)


def _loaded(rows: _Rows, root: Array) -> Array:
    """Λᵀz, q by n by K."""
    return np.asarray(np.einsum("na,abk->bnk", rows.values, root))
