"""Passes over all subsets of terms, in memory that does not grow with their number.

A subset is a bit mask over the terms, and a pass takes a chunk of consecutive masks at a time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linzoo.analytic.numerics.arrays import Array, log_sum_exp, row_squares
from linzoo.analytic.numerics.parallel import blocks, thread_map
from linzoo.analytic.numerics.posterior.components import collapsed_log_likelihood
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.streams import Stream
from linzoo.analytic.numerics.subsets.g_family import GFamily

CHUNK_BITS = 16
CHUNKS_AT_A_TIME = 16
BEST = 100


@dataclass(frozen=True, eq=False)
class Models:
    """All subsets. `terms` lists each term's columns, and `parents` the mask of those it needs."""

    problem: Problem
    noise: NoisePrior
    family: GFamily
    terms: Sequence[Sequence[int]]
    parents: Sequence[int]
    log_prior_of_size: Array

    @property
    def chunk_bits(self) -> int:
        return min(len(self.terms), CHUNK_BITS)

    @property
    def firsts(self) -> range:
        """The first mask of each chunk."""
        return range(0, 2 ** len(self.terms), 2**self.chunk_bits)

    @cached_property
    def _widths(self) -> Array:
        return np.array([len(term) for term in self.terms], dtype=np.intp)

    @cached_property
    def _first_chunk_widths(self) -> Array:
        widths = np.zeros(1, dtype=np.intp)
        for width in self._widths[: self.chunk_bits]:
            widths = np.append(widths, widths + width)
        return widths

    def bits(self, mask: int) -> Array:
        return np.asarray(mask >> np.arange(len(self.terms)) & 1)

    def columns_of(self, masks: Array) -> Array:
        """One row per mask, true for its columns."""
        included = np.zeros((len(masks), self.problem.shrunk), dtype=bool)
        for k, term in enumerate(self.terms):
            included[:, term] = (masks >> k & 1)[:, None]
        return included

    def share(self, left: Array) -> Array:
        """ρ, for residual sums of squares."""
        floor = 2 * self.noise.b0
        return np.asarray((floor + left) / (floor + row_squares(self.problem.target)))

    def left(self, target: Array, first: int) -> Array:
        """The residual sum of squares of a target, under each subset of a chunk."""
        design = self.problem.design[:, [column for term in self.terms for column in term]]
        columns = np.ascontiguousarray(np.vstack([target, design.T]))
        edges = 1 + np.append(0, np.cumsum(self._widths))
        # Imported here, since it loads numba.
        from linzoo.analytic.numerics.subsets.residuals import residual_squares

        return residual_squares(columns, edges, first, 2**self.chunk_bits)

    def weigh(self, first: int) -> tuple[Array, Array, Array]:
        """A chunk's masks, their log Bayes factors against no columns, and their log priors."""
        masks = first + np.arange(2**self.chunk_bits)
        widths = self._first_chunk_widths + self.bits(first) @ self._widths
        share = self.share(self.left(self.problem.target, first))
        log_prior = self.log_prior_of_size[np.bitwise_count(masks)]
        for term, parents in enumerate(self.parents):
            if parents:
                log_prior[(masks >> term & 1 == 1) & (masks & parents != parents)] = -np.inf
        return masks, self.family.log_bayes_factor(share, widths), log_prior


@dataclass(frozen=True, eq=False)
class Enumeration:
    """What every subset counts towards.

    Attributes:
        log_total: the log of the sum of Bayes factor times prior, which normalises them.
        best, best_log_evidence, best_probability: the most probable subsets, in order.
    """

    count: int
    log_evidence: float
    log_total: float
    inclusion: Array
    best: Array
    best_log_evidence: Array
    best_probability: Array


def enumerate_subsets(models: Models) -> Enumeration:
    def chunk(first: int) -> tuple[Array, ...]:
        masks, log_factor, log_prior = models.weigh(first)
        score = log_factor + log_prior
        peak = max(score.max(), -1e300)
        weights = np.exp(score - peak)
        best = np.argpartition(score, max(len(score) - BEST, 0))[-BEST:]
        totals = [peak, weights.sum(), np.exp(log_prior).sum(), np.isfinite(log_prior).sum()]
        included = models.bits(first) * weights.sum()
        for term in range(models.chunk_bits):
            included[term] = weights[1::2].sum()
            weights = weights[::2] + weights[1::2]
        return np.array(totals), included, masks[best], score[best], log_factor[best]

    # The first chunk runs alone, so that the others find the tables of g already built.
    results = [chunk(0), *thread_map(chunk, models.firsts[1:])]
    totals, included, best, score, log_factor = zip(*results, strict=True)
    peaks, masses, priors, counts = np.array(totals).T
    with np.errstate(divide="ignore"):
        log_total = float(log_sum_exp(peaks + np.log(masses)))
    scores = np.concatenate(score)
    order = np.argsort(-scores, kind="stable")[: min(BEST, int(counts.sum()))]
    problem, total = models.problem, row_squares(models.problem.target[None])
    null = float(collapsed_log_likelihood(problem, models.noise, np.zeros(1), total)[0])
    return Enumeration(
        count=int(counts.sum()),
        log_evidence=null + log_total - float(np.log(priors.sum())),
        log_total=log_total,
        inclusion=np.minimum(np.exp(peaks - log_total) @ np.array(included), 1.0),
        best=np.concatenate(best)[order],
        best_log_evidence=null + np.concatenate(log_factor)[order],
        best_probability=np.exp(scores[order] - log_total),
    )


@dataclass(frozen=True, eq=False)
class Sample:
    """Subsets, the chance that each had of being chosen, and its probability over that chance."""

    masks: Array
    chance: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class Ranking:
    """The subsets of highest priority, in order, as in Duffield, Lund and Thorup (2007).

    A priority is an importance over a uniform draw. So any number of the first are a sample, in
    which a subset's chance is its importance over the next priority, or else one.

    `explained` is the posterior mean, over every subset, of what it explains of the probes.
    """

    masks: Array
    probability: Array
    importance: Array
    priority: Array
    explained: float = 0.0

    def first(self, count: int) -> Sample:
        chance = np.ones(min(count, len(self.masks)))
        if count < len(self.masks):
            chance = np.minimum(self.importance[:count] / self.priority[count], 1.0)
        return Sample(self.masks[:count], chance, self.probability[:count] / chance)


def rank_subsets(models: Models, log_total: float, most: int, probes: Array) -> Ranking:
    """A ranking that gives samples of up to `most` subsets.

    A subset's importance is its probability, times one plus the part of the probes' sum of
    squares that it explains.
    """

    def chunk(first: int) -> tuple[Array, float]:
        masks, log_factor, log_prior = models.weigh(first)
        probability, part = np.exp(log_factor + log_prior - log_total), np.zeros(len(masks))
        for probe in probes:
            part += np.maximum(probe @ probe - models.left(probe, first), 0.0)
        uniform = 1 - Stream.SUBSETS.generator(first).random(len(masks))
        importance = probability * (1 + part)
        table = np.array([masks, probability, importance, importance / uniform])
        return table[:, table[-1] > lowest], float(probability @ part)

    kept, lowest, explained = np.empty((4, 0)), 0.0, 0.0
    for block in blocks(len(models.firsts), CHUNKS_AT_A_TIME):
        tables, parts = zip(*thread_map(chunk, models.firsts[block]), strict=True)
        kept, explained = np.hstack([kept, *tables]), explained + sum(parts)
        if kept.shape[1] > most + 1:
            kept = kept[:, np.argpartition(-kept[-1], most)[: most + 1]]
            lowest = kept[-1].min()
    masks, probability, importance, priority = kept[:, np.argsort(-kept[-1])]
    return Ranking(masks.astype(np.intp), probability, importance, priority, explained)
