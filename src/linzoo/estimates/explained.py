"""Bayesian R²: var(Xθ)/(var(Xθ) + noise variance), as in Gelman and others (2019).

With group terms, their variance over the population of groups is in the denominator, and may be in
the numerator too (Nakagawa and Schielzeth 2013; Johnson 2014).

It is not linear in the parameters, so it comes from independent draws.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from linzoo.analytic.numerics import Array, Stream, Summary, WithGroups, blocks, row_squares
from linzoo.estimates.contrasts import SUMMARY_COLUMNS
from linzoo.estimates.source import Source
from linzoo.validation import interval_levels

# The mean's error is the sd over the root of the number of draws: here 1% of it at worst.
FEWEST_DRAWS, MOST_DRAWS = 10_000, 100_000
BLOCK_NUMBERS = 2_000_000


@dataclass(frozen=True, eq=False)
class Variances:
    """What the columns, the groups and the noise each add to the response's, in each draw."""

    of_columns: Array
    of_groups: Array
    of_noise: Array

    @classmethod
    def drawn(cls, source: Source, summary: Summary, seed: int) -> Self:
        if not source.noise.has_variance:
            raise ValueError("This noise has tails too heavy for a variance, so there is no R².")
        rng, size = Stream.R_SQUARED.generator(seed), summary.columns + 1
        count = int(np.clip(BLOCK_NUMBERS // size**2, FEWEST_DRAWS, MOST_DRAWS))
        of_columns, of_groups, of_noise = np.zeros((3, count))
        for block in blocks(count, BLOCK_NUMBERS // size):
            draws = source.draw(block.stop - block.start, rng)
            coefficients = source.coefficients(draws)
            slopes = coefficients[:, coefficients.shape[1] - summary.columns :]
            # The summary's factor holds the centred columns' cross-products, so no rows are needed.
            squares = row_squares(slopes @ summary.factor[:, :-1].T)
            of_columns[block] = squares / max(summary.count - 1, 1)
            of_noise[block] = source.noise.variance(draws)
            if isinstance(source, WithGroups):
                of_groups[block] = source.group_variance(draws)
        return cls(of_columns, of_groups, of_noise)

    def r2(self, prob: float, groups: bool) -> "pd.Series[float]":
        explained = self.of_columns + self.of_groups if groups else self.of_columns
        total = self.of_columns + self.of_groups + self.of_noise
        shares = np.divide(explained, total, out=np.zeros(len(total)), where=total > 0)
        values = [shares.mean(), shares.std(), *np.quantile(shares, [0.5, *interval_levels(prob)])]
        return pd.Series(values, SUMMARY_COLUMNS, name="r2")
