"""A fit as a twin for the test of draws, which it extends with predictions at two new rows."""

from functools import partial

import numpy as np

from linzoo.analytic.numerics import Array, Covariates, Draws, Indices, Summary, invert_cdf
from linzoo.checking.draws.gaps import LEVEL_NAMES, LEVELS, Batch
from linzoo.checking.draws.judging import Twin
from linzoo.estimates.solved import Solved

# Each row's distance from the column means, in sds of every column.
PLACES = {"at the centre": 0, "far out": 2}


def twin_of(solved: Solved) -> Twin:
    title = type(solved.prior).__name__
    return Twin(title, solved.posterior, solved.parameters, partial(_predictions, solved))


def _new_rows(summary: Summary) -> Covariates:
    distances, spread = list(PLACES.values()), None
    X = summary.mean[:-1] + np.outer(distances, summary.spreads[:-1])
    if summary.rows is not None and (fitted := summary.rows.spread) is not None:
        spread = fitted.mean(axis=0) + np.outer(distances, fitted.std(axis=0))
    return Covariates(X, np.full(len(X), summary.weight / summary.count), spread=spread)


def _predictions(solved: Solved, draws: Draws, reference: Draws) -> Batch:
    posterior, rows = solved.posterior, _new_rows(solved.summary)
    quantiles = posterior.predictive(rows, True, LEVELS).quantiles(LEVELS)
    exact, levels = quantiles.ravel(), np.tile(LEVELS, len(rows))
    each = rows.take(np.repeat(np.arange(len(rows)), len(LEVELS)))
    lines = [posterior.line(posterior.coefficients(side), each.X) for side in (draws, reference)]
    below = [
        np.ascontiguousarray(posterior.noise.cdf(exact - line, side, each).T)
        for line, side in zip(lines, (draws, reference), strict=True)
    ]

    def cdf_and_pdf(y: Array, which: Indices) -> tuple[Array, Array]:
        arguments = y - lines[0][:, which], draws, each.take(which)
        density = np.exp(posterior.noise.log_density(*arguments))
        return posterior.noise.cdf(*arguments).mean(axis=0), density.mean(axis=0)

    widths = np.repeat(np.ptp(quantiles, axis=1), len(LEVELS))
    sampled = invert_cdf(cdf_and_pdf, levels, exact, widths)
    names = [f"prediction {place}" for place in PLACES for _ in LEVELS]
    return Batch(names, LEVEL_NAMES * len(rows), exact, sampled, below, levels)
