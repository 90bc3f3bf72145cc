"""Bayesian R²: var(Xθ)/(var(Xθ) + noise variance), as in Gelman and others (2019).

With group terms, their variance over the population of groups is in the denominator, and may be in
the numerator too (Nakagawa and Schielzeth 2013; Johnson 2014).

It is not linear in the parameters, so it comes from independent draws.
"""

import numpy as np
import pandas as pd

from linzoo.analytic.numerics import Stream, Summary, WithGroups, blocks, row_squares
from linzoo.estimates.contrasts import SUMMARY_COLUMNS
from linzoo.estimates.source import Source
from linzoo.validation import interval_levels

# The mean's error is the sd over the root of the number of draws: here 1% of it at worst.
FEWEST_DRAWS, MOST_DRAWS = 10_000, 100_000
BLOCK_NUMBERS = 2_000_000


def r2(
    source: Source, summary: Summary, prob: float, seed: int, groups: bool
) -> "pd.Series[float]":
    if not source.noise.has_variance:
        raise ValueError("This noise has tails too heavy for a variance, so there is no R².")
    levels, rng = [0.5, *interval_levels(prob)], Stream.R_SQUARED.generator(seed)
    size = summary.columns + 1
    count, parts = int(np.clip(BLOCK_NUMBERS // size**2, FEWEST_DRAWS, MOST_DRAWS)), []
    for block in blocks(count, BLOCK_NUMBERS // size):
        draws = source.draw(block.stop - block.start, rng)
        coefficients = source.coefficients(draws)
        slopes = coefficients[:, coefficients.shape[1] - summary.columns :]
        # The summary's factor holds the centred columns' cross-products, so no rows are needed.
        explained = row_squares(slopes @ summary.factor[:, :-1].T) / max(summary.count - 1, 1)
        of_groups = source.group_variance(draws) if isinstance(source, WithGroups) else 0.0
        total = explained + of_groups + source.noise.variance(draws)
        if groups:
            explained += of_groups
        parts.append(np.divide(explained, total, out=np.zeros(len(total)), where=total > 0))
    shares = np.concatenate(parts)
    values = [shares.mean(), shares.std(), *np.quantile(shares, levels)]
    return pd.Series(values, SUMMARY_COLUMNS, name="r2")
