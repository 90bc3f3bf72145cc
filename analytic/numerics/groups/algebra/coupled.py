"""The posterior of the effects w in Henderson's equations, and what it adds to a row's.

Given w, the leading factor gives a row in its level j the mean gᵀQ_jᵀ(Da − Zw), where g is the
row's gain. The other factors give it zᵀw. So w reaches the row through h = z − ZᵀQ_j g, and adds
hᵀE[w] to its mean and σ² hᵀH⁻¹h to its variance.

Rows come as `effects` and `values`, the positions and entries of their z. Those listed in `which`
are also in the leading levels `codes`, with the `gains`, q by len(which) by K.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from linzoo.analytic.numerics.arrays import Array, Indices
from linzoo.analytic.numerics.groups.algebra.henderson import Henderson, Solution
from linzoo.analytic.numerics.maths import stacks
from linzoo.analytic.numerics.parallel import blocks, thread_map

BLOCK_NUMBERS = 300_000


class CoupledEffects:
    """At K nodes, for the standardised effects and the columns D̃."""

    def __init__(self, equations: Henderson, solution: Solution) -> None:
        self._equations, self._layout = equations, equations.layout
        self._lowers = solution.lowers
        size, self._nodes = solution.gram.sizes.shape
        self._means = np.empty((equations.count, size, self._nodes))
        for batch, means in zip(self._layout.batches, solution.means, strict=True):
            batch.scatter(means, self._means)

    @cached_property
    def _inverse(self) -> Array:
        """H⁻¹, in the layout of H."""
        stored = np.empty((self._layout.length, self._nodes))
        for batch, lower in zip(self._layout.batches, self._lowers, strict=True):
            batch.matrices(stored)[:] = stacks.invert_product(lower)
        return stored

    def _reach(self, levels: Indices, width: int) -> Any:
        """Q_jᵀZ for these leading levels, one below another."""
        return self._equations.reach[(width * levels[:, None] + np.arange(width)).ravel()]

    def project(
        self, effects: Indices, values: Array, which: Indices, codes: Indices, gains: Array
    ) -> tuple[Array, Array]:
        """hᵀE[w], n by p by K, and hᵀH⁻¹h, n by K."""
        width, size = len(gains), self._means.shape[1]
        means = np.zeros((len(values), size, self._nodes))
        variances = np.zeros((len(values), self._nodes))
        used = np.flatnonzero(values.any(axis=0))
        for k in used:
            means += values[:, k, None, None] * self._means[effects[:, k]]
            for other in used[used <= k]:
                entries = self._layout.look_up(self._inverse, effects[:, k], effects[:, other])
                products = (1 if other == k else 2) * values[:, k] * values[:, other]
                variances += products[:, None] * entries

        levels, position = np.unique(codes, return_inverse=True)
        reached = self._reach(levels, width) @ self._means.reshape(len(self._means), -1)
        reached = reached.reshape(len(levels), width, size, self._nodes)
        means[which] -= np.einsum("ank,naik->nik", gains, reached[position])

        # All the effects that a leading level reaches are in one block of H.
        batches = self._layout.batch[self._equations.level_block[codes]]
        for number in np.unique(batches[batches >= 0]):
            rows = np.flatnonzero(batches == number)
            variances[which[rows]] += self._through_levels(
                number, effects[which[rows]], values[which[rows]], codes[rows], gains[:, rows]
            )
        return means, np.maximum(variances, 0.0)

    def _through_levels(
        self, number: int, effects: Indices, values: Array, codes: Indices, gains: Array
    ) -> Array:
        """gᵀO H⁻¹ (Oᵀg − 2z), with O = Q_jᵀZ, for rows whose levels reach one batch of H."""
        layout, batch, width = self._layout, self._layout.batches[number], len(gains)
        inverse = self._inverse[batch.entries].reshape(batch.members.size, -1)
        inside = layout.block[effects] == self._equations.level_block[codes, None]
        places, values = np.where(inside, layout.place[effects], 0), np.where(inside, values, 0.0)
        levels, position = np.unique(codes, return_inverse=True)
        found = np.empty((len(codes), self._nodes))

        def fill(part: slice) -> None:
            reach = self._reach(levels[part], width)
            entries = reach.data, layout.row_in_batch[reach.indices], reach.indptr
            solved = sparse.csr_array(entries, shape=(reach.shape[0], len(inverse))) @ inverse
            solved = solved.reshape(-1, width, batch.size, self._nodes)
            entries = reach.data, layout.place[reach.indices], reach.indptr
            dense = sparse.csr_array(entries, shape=(reach.shape[0], batch.size)).toarray()
            by_level = dense.reshape(-1, 1, width, batch.size) @ solved

            rows = np.flatnonzero((part.start <= position) & (position < part.stop))
            own, gain = position[rows] - part.start, gains[:, rows]
            by_row = np.einsum("ne,neak->ank", values[rows], solved[own[:, None], :, places[rows]])
            by_row = np.einsum("nabk,bnk->ank", by_level[own], gain) - 2 * by_row
            found[rows] = (gain * by_row).sum(axis=0)

        thread_map(fill, blocks(len(levels), BLOCK_NUMBERS // (width * inverse.shape[1])))
        return found

    def add_covariances(
        self,
        found: Array,
        effects: Indices,
        values: Array,
        which: Indices,
        codes: Indices,
        gains: Array,
    ) -> None:
        """Add hᵀH⁻¹h for each pair in a run of rows to `found`, K by runs by size by size."""
        _, runs, size, _ = found.shape
        reach, (row, column) = self._reach(codes, len(gains)).tocoo(), np.nonzero(values)
        position, along = np.divmod(reach.row, len(gains))
        # The terms that add up to h. A run keeps only the effects that it touches.
        rows = np.append(row, which[position])
        touched, places = _by_run(rows // size, np.append(effects[row, column], reach.col), runs)
        width = touched.shape[1]
        cells, own = rows * width + places, values[row, column]
        step = max(BLOCK_NUMBERS // max(runs * width * max(size, width), 1), 1)
        for nodes in blocks(self._nodes, step):
            h = np.empty((nodes.stop - nodes.start, runs * size * width))
            for of_node, gain in zip(h, gains[:, :, nodes].T, strict=True):
                terms = np.append(own, -reach.data * gain[position, along])
                of_node[:] = np.bincount(cells, terms, len(of_node))
            h = h.reshape(len(h), runs, size, width)
            for part in blocks(runs, BLOCK_NUMBERS // max(width**2, 1)):
                pairs = touched[part, :, None], touched[part, None]
                inverse = self._layout.look_up(self._inverse[:, nodes], *pairs)
                inverse = np.ascontiguousarray(np.moveaxis(inverse, -1, 0))
                found[nodes, part] += h[:, part] @ inverse @ h[:, part].mT

    def draw(self, a: Array, sigma: Array, which: Indices, rng: np.random.Generator) -> Array:
        """Effects by draws. The noise is L⁻ᵀ times standard normals, where LLᵀ = H."""
        noise = rng.standard_normal((len(self._means), 1, len(which)))
        for batch, lower in zip(self._layout.batches, self._lowers, strict=True):
            if batch.size <= stacks.SMALL:
                solved = stacks.solve(lower[..., which], batch.gather(noise), transposed=True)
                batch.scatter(solved, noise)
                continue
            # A large factor is not copied for each draw: a node's draws are solved for together.
            for node in np.unique(which):
                where = batch.members.T[:, None], 0, np.flatnonzero(which == node)[:, None]
                noise[where] = stacks.solve(lower[..., node], noise[where], transposed=True)
        return np.asarray(np.einsum("eik,ik->ek", self._means[..., which], a) + sigma * noise[:, 0])

    def distance(self, effects: Array, a: Array) -> tuple[Array, Array]:
        """(w − E[w])ᵀH(w − E[w]) and log|H|, for one w and one a at each node."""
        errors = effects - np.einsum("eik,ik->ek", self._means, a)
        squares, log_det = np.zeros((2, self._nodes))
        for batch, lower in zip(self._layout.batches, self._lowers, strict=True):
            whitened = stacks.combine(stacks.transpose(lower), errors[batch.members.T])
            squares += (whitened**2).sum(axis=(0, 1))
            log_det += 2 * np.log(stacks.diagonal(lower)).sum(axis=(0, 1))
        return squares, log_det

    def reached(self, effects: Array) -> Array:
        """QᵀZw."""
        return np.asarray(self._equations.reach @ effects)

    def by_factor(self, effects: Array) -> list[Array]:
        return [effects[span] for span in self._equations.spans.values()]


def _by_run(runs: Indices, effects: Indices, count: int) -> tuple[Indices, Indices]:
    """A row of the distinct effects in each run, padded with zeros, and each one's place in it."""
    stride = effects.max(initial=0) + 1
    keys, position = np.unique(runs * stride + effects, return_inverse=True)
    run, effect = np.divmod(keys, stride)
    place = np.arange(len(keys)) - np.searchsorted(run, run)
    touched = np.zeros((count, place.max(initial=-1) + 1), dtype=np.intp)
    touched[run, place] = effect
    return touched, place[position]
