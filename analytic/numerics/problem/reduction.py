"""From a summary and a prior's shape to the standard form of `problem`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack, solve_triangular

from linzoo.analytic.numerics.arrays import EPSILON, LOG_2PI, Array, row_squares
from linzoo.analytic.numerics.errors import NoPosteriorError, warn
from linzoo.analytic.numerics.problem.precision import per_coefficient, split_precision, staircase
from linzoo.analytic.numerics.problem.standard_form import ARITHMETIC_ERROR, Lift, Problem
from linzoo.analytic.numerics.summary import Summary, merge
from linzoo.analytic.numerics.summary.swamping import require_digits

NO_INDICES = np.zeros(0, dtype=np.intp)


def gaussian_problem(
    summary: Summary, intercept: bool, mean: ArrayLike, precision: ArrayLike, penalty: float = 0.0
) -> Problem:
    """For a prior on the columns as given: γ is θ − mean, whitened by the precision.

    `penalty` is the least that σ² over the prior variance of γ can be.
    """
    size = summary.columns + intercept
    mean = per_coefficient("mean", mean, size)
    precision = per_coefficient("precision", precision, size, matrix=True)
    rows = _rows(summary, intercept)
    rows[:, -1] -= rows[:, :-1] @ mean
    on = partial(
        gaussian_problem, intercept=intercept, mean=mean, precision=precision, penalty=penalty
    )
    if precision.ndim == 2 and np.any(precision != np.diag(np.diag(precision))):
        require_digits(summary.factor, summary.code)
        flat, whitened = split_precision(precision)
        basis = np.hstack([flat, staircase(whitened, np.sqrt(row_squares(rows[:, :-1].T)))])
        rows[:, :-1] = rows[:, :-1] @ basis
        problem = _eliminate(summary, intercept, on, rows, flat.shape[1], basis=basis)
    else:
        diagonal = precision if precision.ndim == 1 else np.diag(precision)
        if (of_slopes := diagonal[int(intercept) :]).all():
            require_digits(summary.factor, summary.code, of_slopes**-0.5, penalty)
        else:
            require_digits(summary.factor, summary.code)
        order = np.argsort(diagonal > 0, kind="stable")
        scale = diagonal[diagonal > 0] ** -0.5
        rows[:, :-1] = rows[:, order]
        problem = _eliminate(summary, intercept, on, rows, size - len(scale), order, scale)
    return replace(problem, base=problem.base + mean)


def shrinkage_problem(
    summary: Summary,
    intercept: bool,
    standardize: bool,
    intercept_mean: float,
    intercept_precision: float,
    penalty: float | None = None,
) -> Problem:
    """For a prior on the slopes: γ is the slopes of the standardised, or the given, columns.

    If all of γ shares one prior variance, `penalty` is the least that σ² over it can be.
    """
    lengths = summary.lengths[:-1]
    if not intercept:
        lengths = np.hypot(lengths, summary.weight**0.5 * summary.mean[:-1])
    spread = lengths / summary.count**0.5
    if not spread.all():
        names = ", ".join(repr(summary.name(int(j))) for j in np.flatnonzero(spread == 0)[:10])
        warn(f"Constant, so the data say nothing and the prior stands: {names}.")
    scale = 1 / np.where(standardize & (spread > 0), spread, 1.0)
    if penalty is None:
        require_digits(summary.factor, summary.code)
    else:
        require_digits(summary.factor, summary.code, scale, penalty)
    on = _SlopePrior(summary, intercept, intercept_mean, intercept_precision, scale).on
    problem = _scaled_slopes(summary, intercept, on, scale)
    return _with_intercept_prior(problem, intercept_mean, intercept_precision)


def g_prior_problem(
    summary: Summary, intercept: bool, intercept_mean: float, intercept_precision: float
) -> Problem:
    """For a prior shaped like the data: γ = Rβ with RᵀR = XᵀX, so the design is the identity."""
    require_digits(summary.factor, summary.code)
    first, size = int(intercept), summary.columns + intercept
    rows = _triangular_in(_rows(summary, intercept), size)
    basis = np.eye(size)
    root = _invert(summary, intercept, rows[:size, :size], basis)
    basis[first:, first:] = root[first:, first:]
    rows[:first, :-1] = rows[:first, :-1] @ basis
    rows[first:size, first:size] = np.eye(summary.columns)
    on = _SlopePrior(summary, intercept, intercept_mean, intercept_precision, None).on
    problem = _eliminate(summary, intercept, on, rows, first, basis=basis)
    return _with_intercept_prior(problem, intercept_mean, intercept_precision)


@dataclass(frozen=True, eq=False)
class _SlopePrior:
    """A prior that took its shape from the rows of `source`. With no `scale`, it is the g-prior."""

    source: Summary
    intercept: bool
    intercept_mean: float
    intercept_precision: float
    scale: Array | None

    def on(self, summary: Summary) -> Problem:
        """The problem of other rows."""
        intercept, first = self.intercept, int(self.intercept)
        proper_intercept = intercept and self.intercept_precision > 0
        if proper_intercept:
            summary = merge(summary, self._intercept_row())
        if self.scale is None:
            rows = _rows(summary, intercept)
            basis = np.eye(summary.columns + first)
            basis[first:, first:] = self._whitening(rows[first:, first:-1])
            rows[:, :-1] = rows[:, :-1] @ basis
            problem = _eliminate(summary, intercept, self.on, rows, first, basis=basis)
        else:
            problem = _scaled_slopes(summary, intercept, self.on, self.scale)
        return replace(problem, flat_intercept=intercept and not proper_intercept)

    def _intercept_row(self) -> Summary:
        """The prior on the intercept says what one more row would, at the source's column means."""
        row, weight = (
            np.append(self.source.mean[:-1], self.intercept_mean),
            self.intercept_precision,
        )
        return Summary(1.0, weight, float(np.log(weight)), row, np.zeros((0, len(row))))

    def _whitening(self, columns: Array) -> Array:
        """R⁻¹ for the source's RᵀR = XᵀX, to be applied to other rows' `columns`.

        A column that is far shorter in those rows goes first. It then gets a coordinate of γ to
        itself, where rounding in the longer columns cannot swamp it.
        """
        first = int(self.intercept)
        source = _rows(self.source, self.intercept)[first:, first:-1]
        order = np.argsort(row_squares(columns.T) / row_squares(source.T))
        triangle = np.linalg.qr(source[:, order], mode="r")
        return np.asarray(solve_triangular(triangle, np.eye(len(order)))[np.argsort(order)])


def _scaled_slopes(
    summary: Summary, intercept: bool, on: Callable[[Summary], Problem], scale: Array
) -> Problem:
    """The problem in which the slopes are scale · γ, and any intercept is flat."""
    order = np.arange(summary.columns + intercept)
    if not intercept:
        return _eliminate(summary, intercept, on, _rows(summary, intercept), 0, order, scale)
    # The intercept takes only the row of means. The centred factor is the rest, and needs no copy.
    means = _rows(replace(summary, factor=summary.factor[:0]), intercept)
    problem = _eliminate(summary, intercept, on, means, 1, order, scale)
    return replace(problem, unscaled=summary.factor[:, :-1], target=summary.factor[:, -1].copy())


def _rows(summary: Summary, intercept: bool) -> Array:
    """A few rows with the same cross-product as [1 X y], or as [X y]."""
    rows = np.empty((len(summary.factor) + 1, summary.columns + 2))
    rows[0, 0] = np.sqrt(summary.weight)
    rows[0, 1:] = rows[0, 0] * summary.mean
    rows[1:, 0] = 0.0
    rows[1:, 1:] = summary.factor
    return rows[:, int(not intercept) :]


def _rounding(summary: Summary, intercept: bool) -> Array:
    """How far each column of [1 X y] may be from the truth: storage error plus arithmetic."""
    rounding, root = np.empty(summary.columns + 2), summary.weight**0.5
    rounding[0] = 2 * EPSILON * root
    rounding[1:] = rounding[0] * np.abs(summary.mean) + ARITHMETIC_ERROR * summary.lengths
    return rounding[int(not intercept) :]


def _triangular_in(rows: Array, columns: int) -> Array:
    """Rotate the rows, if need be, so that the leading columns are upper triangular."""
    done = not (np.tril(rows[:, :columns], -1) if columns > 1 else rows[1:, :columns]).any()
    return rows if done else np.linalg.qr(rows, mode="r")


def _eliminate(
    summary: Summary,
    intercept: bool,
    on: Callable[[Summary], Problem],
    rows: Array,
    flat: int,
    order: Array = NO_INDICES,
    scale: Array = NO_INDICES,
    basis: Array | None = None,
) -> Problem:
    """Integrate out the first `flat` columns of `rows`.

    The columns stand for θ[order], whose shrunk part is scale · γ; or else for those of `basis`.
    """
    size = rows.shape[1] - 1
    if size == 0:
        raise ValueError("The model has no coefficients. Add a column or an intercept.")
    if basis is None:
        directions = np.equal.outer(np.arange(size), order[:flat]).astype(float)
    else:
        directions = basis[:, :flat]
    if flat > len(rows):
        raise _too_few_rows(summary, flat)
    rows = _triangular_in(rows, flat)
    triangle = rows[:flat, :flat]
    root = _invert(summary, intercept, triangle, directions)
    solved = (
        rows[:flat, flat:] * root if flat == 1 else solve_triangular(triangle, rows[:flat, flat:])
    )
    if basis is None:
        lift = Lift(order[flat:], scale, order[:flat], -solved[:, :-1] * scale)
    else:
        mixing = basis[:, flat:] - directions @ solved[:, :-1]
        lift = Lift(NO_INDICES, np.zeros(0), np.arange(size), mixing)
    dof = summary.count - flat
    flat_slopes = bool((np.abs(directions[int(intercept) :]) > EPSILON).any())
    return Problem(
        summary=summary,
        intercept=intercept,
        unscaled=rows[flat:, flat:-1],
        target=rows[flat:, -1],
        base=directions @ solved[:, -1],
        lift=lift,
        flat_root=directions @ root,
        dof=dof,
        log_constant=float(
            (summary.log_weight - dof * LOG_2PI) / 2 - np.log(np.abs(triangle.diagonal())).sum()
        ),
        rounding=_rounding(summary, intercept),
        flat_intercept=intercept and bool(directions[0].any()),
        flat_slopes=flat_slopes,
        on=on,
    )


def _invert(summary: Summary, intercept: bool, triangle: Array, directions: Array) -> Array:
    """R⁻¹, the root of the covariance, or an error that names the columns R cannot tell apart."""
    if len(triangle) < triangle.shape[1]:
        raise _too_few_rows(summary, triangle.shape[1])
    if len(triangle) == 0:
        return triangle
    if len(triangle) == 1 and intercept and directions[0, 0] == 1:
        return 1 / triangle
    rounding = _rounding(summary, intercept)[:-1]
    # Only a column that is refused below has its pivot raised, to keep the arithmetic finite.
    pivots = triangle.diagonal()
    floor = np.maximum(1e-3 * rounding @ np.abs(directions), 1e-150)
    padded = triangle + np.diag(np.where(np.abs(pivots) < floor, floor - pivots, 0.0))
    root: Array = lapack.dtrtri(padded)[0]
    with np.errstate(all="ignore"):
        error = rounding[:, None] * np.abs(directions @ root)
    lost = np.flatnonzero(~(error.sum(axis=0) < 1) | (np.abs(pivots) < floor))
    if len(lost) == 0:
        return root
    share = error[:, lost[0]]
    involved = (share > 1e-6 * share.max()) | ((rounding == 0) & (directions[:, lost[0]] != 0))
    names = ("Intercept", *summary.column_names) if intercept else summary.column_names
    listed = [repr(name) for name, chosen in zip(names, involved, strict=True) if chosen]
    cause = "is zero in every row" if len(listed) == 1 else "are collinear"
    raise NoPosteriorError(
        f"{' and '.join(listed)} {cause}, so this prior cannot identify the coefficients. "
        "Drop a column, or use a shrinkage prior such as Ridge() or Horseshoe()."
    )


def _too_few_rows(summary: Summary, coefficients: int) -> NoPosteriorError:
    return NoPosteriorError(
        f"{summary.count:g} rows are too few for this prior to identify {coefficients} "
        "coefficients. Add rows, or use a shrinkage prior such as Ridge() or Horseshoe()."
    )


def _with_intercept_prior(problem: Problem, mean: float, precision: float) -> Problem:
    """Replace the flat intercept by N(mean, σ²/precision) at the column means.

    Centred columns are orthogonal to the intercept, so only the level and the residual move.
    """
    if precision == 0 or not problem.intercept:
        return problem
    weight, gap = problem.summary.weight, mean - problem.summary.mean[-1]
    share = precision / (weight + precision)
    base = problem.base.copy()
    base[0] += share * gap
    return replace(
        problem,
        unscaled=np.vstack([problem.unscaled, np.zeros(problem.shrunk)]),
        target=np.append(problem.target, np.sqrt(weight * share) * gap),
        base=base,
        flat_root=problem.flat_root * np.sqrt(weight / (weight + precision)),
        dof=problem.dof + 1,
        log_constant=problem.log_constant + float(np.log(weight * share) - LOG_2PI) / 2,
        flat_intercept=False,
    )
