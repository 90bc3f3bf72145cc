"""The posterior over all subsets of terms, in memory that does not grow with their number."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics.arrays import Array, log_sum_exp, row_squares
from linzoo.analytic.numerics.parallel import thread_map
from linzoo.analytic.numerics.posterior.components import collapsed_log_likelihood
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.subsets.g_family import GFamily
from linzoo.analytic.numerics.subsets.residuals import residual_squares

CHUNK_BITS = 16
BEST = 100


@dataclass(frozen=True, eq=False)
class Enumeration:
    """Subsets are bit masks over the terms.

    Attributes:
        best, best_log_evidence, best_probability: the most probable subsets, in order.
        kept, kept_weight: subsets that stand for the whole posterior in averages.
    """

    count: int
    log_evidence: float
    inclusion: Array
    best: Array
    best_log_evidence: Array
    best_probability: Array
    kept: Array
    kept_weight: Array


def thin(weights: Array, budget: int, offset: float) -> tuple[Array, Array]:
    """At most about `budget` positions with new weights, whose sums are unbiased.

    Heavy items are kept as they are, and light ones sampled systematically (Fearnhead and
    Clifford 2003). `offset` lies in (0, 1).
    """
    if np.count_nonzero(weights) <= budget:
        return np.flatnonzero(weights), weights[weights > 0]
    top = np.sort(np.partition(weights, -budget)[-budget:])
    # With all above top[k] kept whole, the rest share k + 1 places.
    levels = (weights[weights < top[0]].sum() + np.cumsum(top)) / np.arange(1, budget + 1)
    level = max(levels[np.flatnonzero(top <= levels)[-1]], 1e-300)
    light = np.cumsum(np.where(weights > level, 0.0, weights / level))
    chosen = np.flatnonzero(
        (weights > level) | (np.diff(np.floor(light + offset), prepend=0.0) > 0)
    )
    return chosen, np.maximum(weights[chosen], level)


def enumerate_subsets(
    problem: Problem,
    noise: NoisePrior,
    family: GFamily,
    terms: Sequence[Sequence[int]],
    parents: Sequence[int],
    log_prior_of_size: Array,
    budget: int,
) -> Enumeration:
    """`terms` lists each term's columns, and `parents` the mask of the terms that it needs."""
    size, widths = len(terms), np.array([len(term) for term in terms], dtype=np.intp)
    design = problem.design[:, [column for term in terms for column in term]]
    columns = np.ascontiguousarray(np.vstack([problem.target, design.T]))
    edges, total = 1 + np.append(0, np.cumsum(widths)), float(row_squares(problem.target))
    bits = min(size, CHUNK_BITS)
    low = np.arange(2**bits)
    low_widths = sum(((low >> t & 1) * widths[t] for t in range(bits)), 0 * low)

    def chunk(first: int) -> tuple[Array, ...]:
        masks = first + low
        share = (2 * noise.b0 + residual_squares(columns, edges, first, len(low))) / (
            2 * noise.b0 + total
        )
        high = first >> np.arange(size) & 1
        log_factor = family.log_bayes_factor(share, low_widths + high @ widths)
        log_prior = log_prior_of_size[np.bitwise_count(masks)]
        for term in (term for term in range(size) if parents[term]):
            log_prior[(masks >> term & 1 == 1) & (masks & parents[term] != parents[term])] = -np.inf
        score = log_factor + log_prior
        peak = max(score.max(), -1e300)
        weights = np.exp(score - peak)
        kept, kept_weights = thin(weights, budget, (0.5 + first / len(low) * 0.618034) % 1)
        best = np.argpartition(score, max(len(score) - BEST, 0))[-BEST:]
        totals = [peak, weights.sum(), np.exp(log_prior).sum(), np.isfinite(log_prior).sum()]
        included = high * weights.sum()
        for term in range(bits):
            included[term] = weights[1::2].sum()
            weights = weights[::2] + weights[1::2]
        return (
            np.array(totals),
            included,
            masks[best],
            score[best],
            log_factor[best],
            masks[kept],
            kept_weights,
        )

    firsts = range(0, 2**size, len(low))
    # The first chunk runs alone, so that the others find the tables of g already built.
    results = [chunk(0), *thread_map(chunk, firsts[1:])]
    totals, included, best, score, log_factor, kept, kept_weights = zip(*results, strict=True)
    peaks, masses, priors, counts = np.array(totals).T
    with np.errstate(divide="ignore"):
        log_total = float(log_sum_exp(peaks + np.log(masses)))
    units = np.exp(peaks - log_total)
    pooled = np.concatenate([unit * each for unit, each in zip(units, kept_weights, strict=True)])
    chosen, weights = thin(pooled, budget, 0.5)
    scores = np.concatenate(score)
    order = np.argsort(-scores, kind="stable")[: min(BEST, int(counts.sum()))]
    null = float(collapsed_log_likelihood(problem, noise, np.zeros(1), np.array([total]))[0])
    return Enumeration(
        count=int(counts.sum()),
        log_evidence=null + log_total - float(np.log(priors.sum())),
        inclusion=np.minimum(units @ np.array(included), 1.0),
        best=np.concatenate(best)[order],
        best_log_evidence=null + np.concatenate(log_factor)[order],
        best_probability=np.exp(scores[order] - log_total),
        kept=np.concatenate(kept)[chosen],
        kept_weight=weights / weights.sum(),
    )
