"""The held-out residuals that the checks are made on.

Least squares removes from the response whatever the coefficients put there. So its residuals have
one known distribution under every prior, and a poor prior cannot pass for a flaw in the noise.
Where the columns leave too few rows for that, the prior must help to predict each row.

A model with group effects, or other noise, first makes its rows an ordinary regression, given one
draw from its posterior. Each check then judges that model's own noise.
"""

import warnings
import zlib
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from linzoo.analytic.numerics import (
    EPSILON,
    Array,
    ConvergenceWarning,
    Draws,
    Indices,
    Noise,
    NoPosteriorError,
    OverNodes,
    Role,
    Stream,
    row_squares,
    student,
    summarise,
)
from linzoo.assess.held_out import held_out, observations
from linzoo.assess.residuals.passes import total
from linzoo.assess.residuals.record import MAX_SDS, Residuals, roots, rows_named
from linzoo.assess.residuals.remote import remote_rows
from linzoo.assess.residuals.span import Span
from linzoo.data import Rows
from linzoo.estimates.solved import Solved

# The share of the rows that the columns must leave over, for least squares to be used.
MIN_FREE_SHARE = 1 / 3
# Holding out a row takes one degree of freedom, and the others need one to estimate the noise.
MIN_FREEDOM = 2
# A row whose leverage is this near to one is predicted by a fit to the others, not by division.
MIN_SPARE = 1e-6
# Remote rows are set apart unless they would take more than this share of the degrees of freedom.
MAX_REMOTE_SHARE = 1 / 3
# Residuals no larger than this share of the terms that they come from are rounding error.
ROUNDING = 100 * EPSILON
# SciPy's t quantile is good down to this tail.
SMALLEST_TAIL = 1e-100
# The order of this many responses is enough to tell one data set from another.
FINGERPRINT_ROWS = 64


@dataclass(frozen=True, eq=False)
class _Line:
    """What the rows' residuals are measured from, and the noise that they should have."""

    solved: Solved
    coefficients: Array
    noise: Noise


def held_out_residuals(solved: Solved, rows: Rows) -> Residuals:
    """`rows` has no counts. Raises NoPosteriorError if the rows leave nothing to check."""
    posterior = solved.posterior
    if isinstance(posterior, OverNodes):
        return _given_a_draw(solved, posterior, rows)
    span = Span.of(solved.summary)
    freedom = len(rows.y) - span.rank
    if freedom < MIN_FREEDOM:
        return _by_the_model(solved, rows)
    if freedom < MIN_FREE_SHARE * len(rows.y) and not posterior.improper.slopes:
        return _by_the_model(solved, rows)
    return _of_regression(_Line(solved, posterior.centre, posterior.noise), rows, span)


def _of_regression(line: _Line, rows: Rows, span: Span) -> Residuals:
    apart = remote_rows(rows.X)
    if not 0 < apart.sum() <= MAX_REMOTE_SHARE * (len(rows.y) - span.rank):
        residuals, _ = _by_least_squares(line, rows, span, None)
        apart = residuals.spare < MIN_SPARE
        if not apart.any():
            return residuals
        del residuals
    return _with_some_apart(line, rows, apart)


def _given_a_draw(solved: Solved, posterior: OverNodes, rows: Rows) -> Residuals:
    """What the draw takes from each response, such as its group's effect, joins the offset."""
    # With the seed alone, an unlucky draw would be shared by every data set of the same design.
    fingerprint = zlib.crc32(np.argsort(rows.y[:FINGERPRINT_ROWS], kind="stable").astype("u1"))
    rng = Stream.PREDICTIVE_CHECKS.generator(solved.seed + 1 + fingerprint)
    data, coefficients = posterior.made_independent(observations(rows), rng)
    span = Span.of(data.summary(data.counts))
    if len(data) - span.rank < MIN_FREEDOM:
        raise NoPosteriorError("The columns leave too few rows over.")
    plain = replace(rows, X=data.X, y=data.y, weights=data.weights, offset=rows.response - data.y)
    residuals = _of_regression(_Line(solved, coefficients, Noise()), plain, span)
    # A wild row pulls the draw towards itself, so outliers are judged by the other rows alone.
    try:
        predicted = _as_studentised(_scores(solved, rows), residuals.df)
    except NoPosteriorError:
        return residuals
    unused = np.delete(np.arange(len(data)), residuals.at(slice(None)))
    far = dict(zip(unused.tolist(), predicted[unused].tolist(), strict=True))
    return replace(residuals, predicted=predicted, far=far)


def _scores(solved: Solved, rows: Rows) -> Array:
    with warnings.catch_warnings():
        # Rough importance weights spoil a total of log densities long before they move a score.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return held_out(solved, rows).score


def _as_studentised(scores: Array, df: float) -> Array:
    """The t values that have the same tails as some normal scores."""
    if np.isinf(df):
        return scores
    tails = special.ndtr(-np.abs(scores))
    sizes, far = -student.quantile(np.maximum(tails, SMALLEST_TAIL), df), tails < SMALLEST_TAIL
    # Far out, with u = log(1 + t²/df), the tail is exp(−u df/2)/√(2π df (1 − e⁻ᵘ)), and u ≈ z²/df.
    log_divisor = np.log(-2 * np.pi * df * np.expm1(-(scores[far] ** 2) / df)) / 2
    u = -2 * (special.log_ndtr(-np.abs(scores[far])) + log_divisor) / df
    with np.errstate(over="ignore"):
        sizes[far] = np.sqrt(df * np.expm1(u))
    return np.asarray(np.copysign(np.minimum(sizes, MAX_SDS), scores))


def _typical_noise(solved: Solved) -> Draws:
    """The posterior median of each parameter of the noise."""
    typical = {}
    for each in solved.parameters:
        if each.role is Role.NOISE:
            medians = np.array([each.marginal(k).median() for k in range(len(each.labels))])
            typical[each.name] = medians if each.dims else medians.reshape(())
    return typical


def _as_normal(line: _Line, noise: Draws, rows: Rows, which: slice | Indices) -> Array:
    """Residuals from the line, on the scale where the noise is standard normal."""
    posterior, some = line.solved.posterior, rows.covariates.take(which)
    residuals = rows.y[which] - posterior.line(line.coefficients, some.X)
    # The lower tail keeps its digits. Where even that underflows, the scale alone is used.
    tail = line.noise.cdf(-np.abs(residuals), noise, some)
    plain = residuals / line.noise.scale(noise, some)
    normal = np.copysign(special.ndtri(tail), plain)
    return np.asarray(np.where(tail > np.finfo(float).tiny, normal, plain))


def _by_least_squares(
    line: _Line, rows: Rows, span: Span, used: Indices | None
) -> tuple[Residuals, Array]:
    """The residuals, and the coefficients on the basis of what was removed from them."""
    solved = line.solved
    n, noise = len(rows.y if used is None else used), _typical_noise(solved)
    raw, spare, summary = np.empty(n), np.empty(n), span.summary

    def at(block: slice | Indices) -> slice | Indices:
        return block if used is None else used[block]

    def basis(block: slice | Indices) -> Array:
        return span.basis(rows.X[at(block)], roots(rows, at(block)))

    def project(block: slice) -> list[Array]:
        # One row of overlap gives the pair of neighbours that straddles two blocks.
        vectors = basis(slice(block.start, block.stop + 1))
        shared = np.vecdot(vectors[:, 1:], vectors[:, :-1])
        vectors = vectors[:, : block.stop - block.start]
        raw[block] = _as_normal(line, noise, rows, at(block))
        spare[block] = 1 - np.einsum("ij,ij->j", vectors, vectors)
        return [vectors @ raw[block], shared]

    explained, shared = total(project, n, summary.columns)
    slopes, level = span.root @ explained[1:], explained[0] / np.sqrt(summary.weight)

    def remove(block: slice) -> list[Array]:
        fitted = level + (rows.X[at(block)] - summary.mean[:-1]) @ slopes
        raw[block] -= roots(rows, at(block)) * fitted
        return []

    total(remove, n, summary.columns)
    sigma = line.noise.scale(noise, replace(rows.covariates.take(slice(1)), weights=None))[0]
    # Both lines that were subtracted leave rounding error, however their terms cancel.
    # The responses of an exact fit are no larger than those terms, and a wild one must not count.
    first = int(solved.design.intercept)
    subtracted = np.abs(line.coefficients[first:]) + sigma * np.abs(slopes)
    terms = subtracted @ (np.abs(summary.mean) + summary.spreads)[:-1]
    terms = 2 * (terms + np.abs(line.coefficients[:first]).sum() + sigma * abs(level))
    if rows.offset is not None:
        terms += np.abs(rows.offset[at(slice(None))]).mean()
    if sigma * np.sqrt(row_squares(raw) / summary.weight) <= ROUNDING * terms:
        others = "" if used is None else f" without {rows_named(np.delete(rows.labels, used))}"
        raise NoPosteriorError(f"The columns fit the response exactly{others}.")
    known = all(each.known for each in solved.parameters if each.role is Role.NOISE)
    df = np.inf if known else n - span.rank - 1
    usual = float(-shared.sum() / (n - span.rank))
    residuals = Residuals(
        rows,
        summary,
        line.coefficients,
        raw,
        basis,
        spare,
        usual,
        df,
        least_squares=True,
        used=used,
    )
    return residuals, explained


def _with_some_apart(line: _Line, rows: Rows, apart: Array) -> Residuals:
    """Set aside rows that are remote or fit themselves, and predict those that the others can.

    They can predict a row that holds a missing-value code, but not the only row of a level.
    """
    span = Span.of(summarise(rows.X, rows.y, rows.weights, np.where(apart, 0.0, 1.0)))
    used = np.flatnonzero(~apart)
    if len(used) - span.rank < MIN_FREEDOM:
        extreme = rows_named(np.asarray(rows.labels)[apart])
        raise NoPosteriorError(f"Too few rows are left to predict {extreme}, of extreme leverage.")
    residuals, explained = _by_least_squares(line, rows, span, used)
    hidden = used[residuals.spare < MIN_SPARE]
    if hidden.size:
        apart[hidden] = True
        return _with_some_apart(line, rows, apart)
    far = np.flatnonzero(apart)[span.predicts(rows.X[apart])]
    basis = span.basis(rows.X[far], roots(rows, far))
    errors = _as_normal(line, _typical_noise(line.solved), rows, far) - explained @ basis
    variance = 1.0 if np.isinf(residuals.df) else residuals.variance
    errors /= np.sqrt(variance * (1 + row_squares(basis.T)))
    return replace(residuals, far=dict(zip(far.tolist(), errors.tolist(), strict=True)))


def _by_the_model(solved: Solved, rows: Rows) -> Residuals:
    """Leave-one-out's normal scores.

    They are taken to be correlated as under a normal prior whose variance for each slope is that
    slope's posterior mean square.
    """
    if solved.summary.spreads[-1] <= ROUNDING * abs(solved.summary.mean[-1]):
        raise NoPosteriorError("The response is constant.")
    scores = _scores(solved, rows)
    posterior, first = solved.posterior, int(solved.design.intercept)
    scale = posterior.noise.scale(_typical_noise(solved), rows.covariates)
    columns = rows.X * np.sqrt(posterior.centre**2 + posterior.mixture_variances)[first:]
    columns /= scale[:, None]
    signal = columns @ columns.T
    # With an intercept, the residuals lie among the vectors that are orthogonal to the constant.
    axes = np.linalg.qr(1 / scale[:, None], mode="complete").Q
    if solved.design.intercept:
        constant, axes = axes[:, :1], axes[:, 1:]
    else:
        constant = axes[:, :0]
    strengths, turn = np.linalg.eigh(axes.T @ signal @ axes)
    # Only the correlations matter, so the largest variance can be made one.
    variances = (1 + max(strengths[0], 0.0)) / (1 + np.maximum(strengths, 0.0))
    axes = axes @ turn
    basis = np.hstack([constant, axes * np.sqrt(1 - variances)]).T
    spare = axes**2 @ variances
    return Residuals(
        rows,
        solved.summary,
        posterior.centre,
        raw=scores * np.sqrt(spare),
        basis=lambda block: basis[:, block],
        spare=spare,
        usual_autocorrelation=float(-np.vecdot(basis[:, 1:], basis[:, :-1]).sum() / spare.sum()),
        df=np.inf,
        least_squares=False,
    )
