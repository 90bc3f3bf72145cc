"""Mixtures of Student-t distributions that share their degrees of freedom.

Infinite degrees of freedom are the normal. Arrays are one row per distribution and one column
per component.
"""

from functools import lru_cache, partial

import numpy as np
from scipy import special

from linzoo.analytic.numerics.arrays import LOG_2PI, Array, Indices
from linzoo.analytic.numerics.maths.roots import invert_cdf

# Past this many evaluations, a table of the distribution function repays loading numba.
TABLE_WORK = 20_000
# Point masses come from averages over subsets, which have loaded it already.
LOADED_WORK = 1000
# The table's error is absolute, so far tails and the heaviest tails are computed directly.
TABLE_TAIL, TABLE_DF = 1e-4, 4.0


def log_density(squares: Array, df: float, dimension: int = 1) -> Array:
    """The standard multivariate t at points with the given squared lengths."""
    if np.isinf(df):
        return -(squares + dimension * LOG_2PI) / 2
    # log Γ((df + k)/2) − log Γ(df/2), in a form that does not cancel at large df.
    ratio = special.gammaln(dimension / 2) - special.betaln(df / 2, dimension / 2)
    constant = float(ratio - dimension / 2 * np.log(df * np.pi))
    return constant - (df + dimension) / 2 * np.log1p(squares / df)


def scale_per_sd(df: float) -> float:
    """A t's scale over its sd. Where there is no sd, the scale stands in for it."""
    return float(np.sqrt(1 - 2 / df)) if df > 2 else 1.0


def standardised(x: Array, loc: Array, scale: Array) -> Array:
    """(x − loc)/scale. A scale of zero is a point mass, and x on that point counts as past it."""
    gap = x - loc
    return np.asarray(np.divide(gap, scale, np.where(gap < 0, -np.inf, np.inf), where=scale > 0))


def cdf(z: Array, df: float) -> Array:
    return special.ndtr(z) if np.isinf(df) else special.stdtr(df, z)


def quantile(probability: Array, df: float) -> Array:
    if np.isinf(df):
        return special.ndtri(probability)
    # SciPy gives +inf at zero.
    return np.where(probability == 0, -np.inf, special.stdtrit(df, probability))


@lru_cache(maxsize=16)
def _table(df: float) -> Array:
    from linzoo.analytic.numerics.maths.tabulated_cdf import tabulate

    return tabulate(lambda z: cdf(z, df), lambda z: np.exp(log_density(z * z, df)))


def mixture_cdf_and_pdf(
    x: Array, which: Indices, loc: Array, scale: Array, weights: Array, df: float, table: bool
) -> tuple[Array, Array]:
    """Rows `which` of the mixtures, each at its own x. `weights` is one row, or one for each."""
    if table and df >= TABLE_DF:
        from linzoo.analytic.numerics.maths.tabulated_cdf import tabulated_mixture

        x, loc, scale, weights = map(np.ascontiguousarray, (x, loc, scale, np.atleast_2d(weights)))
        return tabulated_mixture(x, np.ascontiguousarray(which), loc, scale, weights, _table(df))
    weights = np.broadcast_to(weights, loc.shape)
    z = (x[:, None] - loc[which]) / scale[which]
    density = np.exp(log_density(z * z, df)) / scale[which]
    return np.vecdot(cdf(z, df), weights[which]), np.vecdot(density, weights[which])


def mixture_moments(loc: Array, scale: Array, weights: Array, df: float) -> tuple[Array, Array]:
    """The centre and scale of the one t with each mixture's mean and variance."""
    centre = loc @ weights
    between = loc - centre[:, None]
    between *= between
    return centre, np.sqrt((scale * scale) @ weights + between @ weights * max(1 - 2 / df, 0.1))


def mixture_quantiles(
    probabilities: Array,
    loc: Array,
    scale: Array,
    weights: Array,
    df: float,
    table_work: int = TABLE_WORK,
) -> tuple[Array, Array, Array]:
    """The quantiles, one column per probability, and each mixture's centre and scale.

    A scale of zero is a point mass. All those in a row must be at the same place.
    """
    centre, spread = mixture_moments(loc, scale, weights, df)
    quantiles = centre[:, None] + spread[:, None] * quantile(probabilities, df)
    if loc.shape[1] == 1:
        return quantiles, centre, spread
    varies = spread > 0
    if not scale.min(initial=1.0) > 0:
        for row in np.flatnonzero(scale.any(axis=1) & ~scale.all(axis=1)):
            quantiles[row] = _beside_a_point(probabilities, loc[row], scale[row], weights, df)
        varies &= scale.all(axis=1)
    rows = np.flatnonzero(varies)
    for column, probability in enumerate(probabilities):
        tail = min(probability, 1 - probability)
        if not tail > 0:
            continue
        # A probability next to one has lost its digits, so that tail is solved in the mirror.
        side, target = (-1, tail) if probability > 1 - TABLE_TAIL else (1, probability)
        table = loc.size > table_work and tail >= TABLE_TAIL
        evaluate = partial(_of_rows, rows, loc if side > 0 else -loc, scale, weights, df, table)
        start = side * quantiles[rows, column]
        solved = invert_cdf(evaluate, np.full(len(rows), target), start, spread[rows])
        quantiles[rows, column] = side * solved
    return quantiles, centre, spread


def describe_mixtures(levels: Array, loc: Array, scale: Array, weights: Array, df: float) -> Array:
    """Rows of means, sds and then each quantile, with a column for each mixture."""
    mean = loc @ weights
    sd = np.sqrt(((loc - mean[:, None]) ** 2 + (scale / scale_per_sd(df)) ** 2) @ weights)
    quantiles = mixture_quantiles(levels, loc, scale, weights, df)[0]
    return np.vstack([np.where(np.isnan(sd), np.nan, mean), sd, quantiles.T])


def _of_rows(
    rows: Indices,
    loc: Array,
    scale: Array,
    weights: Array,
    df: float,
    table: bool,
    x: Array,
    which: Indices,
) -> tuple[Array, Array]:
    return mixture_cdf_and_pdf(x, rows[which], loc, scale, weights, df, table)


def _beside_a_point(levels: Array, loc: Array, scale: Array, weights: Array, df: float) -> Array:
    """One mixture's quantiles: each is below its point mass, on it, or above it."""
    smooth = scale > 0
    point = loc[~smooth][0]
    quantiles = np.full(len(levels), point)
    loc, scale, weights = loc[smooth] - point, scale[smooth], weights[smooth]
    table = len(loc) > LOADED_WORK and np.minimum(levels, 1 - levels).min(initial=1) >= TABLE_TAIL
    first, mass = np.zeros(1, dtype=np.intp), weights.sum()
    (below,), _ = mixture_cdf_and_pdf(
        np.zeros(1), first, loc[None], scale[None], weights, df, table
    )
    for side, tails, room in ((1, levels, below), (-1, 1 - levels, mass - below)):
        off = tails < room
        if off.any():
            rest = side * loc[None], scale[None], weights / mass, df, LOADED_WORK
            quantiles[off] += side * mixture_quantiles(tails[off] / mass, *rest)[0][0]
    return quantiles
