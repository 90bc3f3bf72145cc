"""The chance of each measure being as extreme as the data's, if the model is right.

Residuals are correlated, and more so the more columns there are. With few rows, or many columns
for the rows, replicates of them are simulated. Otherwise formulas for many rows hold.
"""

from dataclasses import astuple, dataclass, replace

import numpy as np
from scipy import special

from linzoo.analytic.numerics import Array, blocks, student
from linzoo.assess.residuals.measures import Measures, strongest
from linzoo.assess.residuals.passes import total
from linzoo.assess.residuals.record import Residuals
from linzoo.assess.residuals.trends import Trends

# The formulas need this many rows, and lose power if the mean leverage is higher than this.
FORMULA_ROWS, FORMULA_LEVERAGE = 100, 0.05
# With more rows than this, a little power is not worth the time of a simulation.
MAX_SIMULATED_ROWS = 1000
BATCH_NUMBERS = 500_000
# The skewness of the size of a normal value.
SIZE_SKEWNESS = 2**0.5 * (4 - np.pi) / (np.pi - 2) ** 1.5
# Less skewness than this moves no p-value.
MIN_SKEWNESS = 1e-3
# Measures that differ by less than this share of their size are equal but for rounding.
TIE = 1e-9


@dataclass(frozen=True)
class PValues:
    """Those of `curvature` and `spread` allow for how many trends were tried."""

    skewness: float
    kurtosis: float
    autocorrelation: float
    curvature: float
    spread: float


def p_values(
    residuals: Residuals, trends: Trends, seen: Measures, count: int, rng: np.random.Generator
) -> PValues:
    """`count` is the number of replicates, if they are needed."""
    n = len(residuals)
    crowded = n <= MAX_SIMULATED_ROWS and residuals.freedom < (1 - FORMULA_LEVERAGE) * n
    if not residuals.least_squares:
        # The correlations are only a guess here, so a misfit must stand out without them too.
        plain = residuals.uncorrelated()
        plain_trends = Trends.of(replace(trends.directions, residuals=plain))
        guessed = _by_simulation(residuals, trends, seen, count, rng)
        without = _by_simulation(plain, plain_trends, Measures.of(plain, plain_trends), count, rng)
        return PValues(*np.maximum(astuple(guessed), astuple(without)))
    if n < FORMULA_ROWS or crowded:
        return _by_simulation(residuals, trends, seen, count, rng)
    return _by_formula(residuals, trends, seen)


def of_furthest(residuals: Residuals, size: float) -> float:
    """Each studentised residual has an exact t distribution, so Bonferroni's bound holds."""
    tried = len(residuals) + len(residuals.far)
    return min(1.0, 2 * tried * float(student.cdf(np.array([-size]), residuals.df)[0]))


def outlier_limit(residuals: Residuals, level: float) -> float:
    """The size at which `of_furthest` gives that level."""
    tried = len(residuals) + len(residuals.far)
    return -float(student.quantile(np.array([level / 2 / tried]), residuals.df)[0])


def share_above(replicates: Array, value: Array | float, tie: float = TIE) -> float:
    """The data count as one more replicate, which keeps the p-value valid. So do near ties."""
    above = (replicates >= value) | np.isclose(replicates, value, rtol=tie, atol=0)
    return float(1 + np.count_nonzero(above)) / (1 + len(replicates))


def share_beyond(replicates: Array, value: Array | float, tie: float = TIE) -> float:
    """The two-sided p-value."""
    above, below = share_above(replicates, value, tie), share_above(-replicates, -value, tie)
    return min(1.0, 2 * above, 2 * below)


def _by_simulation(
    residuals: Residuals, trends: Trends, seen: Measures, count: int, rng: np.random.Generator
) -> PValues:
    def numbers(each: Measures) -> Array:
        shape = [each.skewness, each.kurtosis, each.autocorrelation]
        return np.array([*shape, strongest(each.curvature), strongest(each.spread)])

    batches = blocks(count, BATCH_NUMBERS // max(len(residuals), len(trends.directions)))
    replicates = (residuals.replicate(batch.stop - batch.start, rng) for batch in batches)
    simulated = np.hstack([numbers(Measures.of(each, trends)) for each in replicates])
    skew, tails, lag, curve, spread = zip(simulated, numbers(seen), strict=True)
    return PValues(
        skewness=share_beyond(*skew),
        kurtosis=share_above(*tails),
        autocorrelation=share_beyond(*lag),
        curvature=share_above(*curve),
        spread=share_above(*spread),
    )


def _by_formula(residuals: Residuals, trends: Trends, seen: Measures) -> PValues:
    n, freedom = len(residuals), residuals.freedom
    # A residual's squared correlations with all the residuals add up to about 1/spare. That
    # bounds the rise in the variance of any sum of their second or higher powers.
    (inflation,) = total(lambda block: [np.sum(1 / residuals.spare[block], keepdims=True)], n, 1)
    widening = np.sqrt(inflation[0] / n)
    lag = (seen.autocorrelation[0] - residuals.usual_autocorrelation) * np.sqrt(freedom)
    # A curve's squared score is the share of the residuals' squares that it takes, times freedom.
    taken = min(strongest(seen.curvature)[0] ** 2 / freedom, 1.0)
    curve_tail = float(special.betaincc(0.5, (freedom - 1) / 2, taken))
    curves = int(trends.curves.any(axis=-1).sum())
    tried = trends.spreads.any(axis=-1)
    spread = seen.spread[tried, 0] / np.sqrt(trends.inflations[tried])
    spread_tails = _skewed_tails(spread, SIZE_SKEWNESS * trends.skews[tried])
    return PValues(
        skewness=2 * special.ndtr(-abs(skewness(seen.skewness, n)[0]) / widening),
        kurtosis=special.ndtr(-kurtosis(seen.kurtosis, n)[0] / widening),
        autocorrelation=2 * special.ndtr(-abs(lag)),
        curvature=min(1.0, max(curves, 1) * curve_tail),
        spread=(2 * len(spread) * spread_tails).min(initial=1.0),
    )


def _skewed_tails(values: Array, skews: Array) -> Array:
    """The smaller tail beyond each value, of a gamma with mean 0, variance 1 and that skewness."""
    shape = 4 / np.maximum(np.abs(skews), MIN_SKEWNESS) ** 2
    at = np.maximum(shape + np.where(skews < 0, -values, values) * np.sqrt(shape), 0.0)
    return np.asarray(np.minimum(special.gammainc(shape, at), special.gammaincc(shape, at)))


def skewness(value: Array, n: float) -> Array:
    """D'Agostino (1970), Biometrika 57: a normal score, by a Johnson curve."""
    standard = value * np.sqrt((n + 1) * (n + 3) / (6 * (n - 2)))
    fourth = 3 * (n * n + 27 * n - 70) * (n + 1) * (n + 3) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    excess = np.sqrt(2 * (fourth - 1)) - 2
    normal: Array = np.arcsinh(standard * np.sqrt(excess / 2)) / np.sqrt(np.log1p(excess) / 2)
    return normal


def kurtosis(value: Array, n: float) -> Array:
    """Anscombe and Glynn (1983), Biometrika 70: a normal score, by a cube root."""
    variance = 24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    standard = (value - 3 * (n - 1) / (n + 1)) / np.sqrt(variance)
    skew = (
        6
        * (n * n - 5 * n + 2)
        / ((n + 7) * (n + 9))
        * np.sqrt(6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3)))
    )
    df = 6 + 8 / skew * (2 / skew + np.sqrt(1 + 4 / skew**2))
    ratio = (1 - 2 / df) / np.maximum(1 + standard * np.sqrt(2 / (df - 4)), 1e-9)
    normal: Array = (1 - 2 / (9 * df) - np.cbrt(ratio)) * np.sqrt(4.5 * df)
    return normal
