"""Posterior predictive checks for what breaks regressions.

Given the parameters, replicated standardised residuals are independent standard normals. So the
chance that a replicate is more extreme than the data is known for each posterior draw, and the
p-value is its average: no replicate need be simulated.
"""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
from scipy.special import ndtr

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.parallel import blocks
from linzoo.analytic.numerics.streams import Stream
from linzoo.assess import nulls
from linzoo.assess.residual_scores import Scores, residual_scores
from linzoo.data import Rows
from linzoo.estimates.observations import labels, repeated
from linzoo.estimates.solved import Solved

# The chance of any flag on a correct model, shared equally among the checks. It is under the
# promised 5% because the null distributions are approximate.
FAMILY_RATE = 0.04
# With many rows the parameters barely vary, so few draws are needed.
DRAW_WORK, MIN_DRAWS, MAX_DRAWS = 4_000_000, 16, 400
REPLICATES = 1000
FITTED = "the fitted value"

# The statistic, its p-value, and what to say if it is flagged and if it is not.
type Check = tuple[float, float, str, str]


def ppc(
    solved: Solved, rows: Rows, statistics: Mapping[str, Callable[[Array], float]]
) -> pd.DataFrame:
    solved.posterior.require_noise("residual to check")
    if not (isinstance(statistics, Mapping) and all(map(callable, statistics.values()))):
        raise ValueError('statistics must be a dict of functions, such as {"minimum": np.min}.')
    if solved.n_rows < nulls.MIN_ROWS:
        raise ValueError(
            f"Predictive checks need {nulls.MIN_ROWS} rows; the fit has {solved.n_rows}."
        )
    ordered, rows = rows.counts is None or rows.counts.max() <= 1, repeated(rows)
    rng = Stream.PREDICTIVE_CHECKS.generator(solved.seed)
    draws = solved.posterior.draw(int(np.clip(DRAW_WORK // len(rows.y), MIN_DRAWS, MAX_DRAWS)), rng)
    checks, along = _built_in(solved, rows, residual_scores(solved.posterior, rows, draws))
    if not ordered:
        checks["dependence"] = (np.nan, np.nan, "", "Rows with counts have no order to check.")
    for name in statistics.keys() & checks.keys():
        raise ValueError(f"{name!r} is a built-in check. Give your statistic another name.")
    checks |= _replicated(solved, rows, statistics, len(checks) + len(statistics), rng)

    table = pd.DataFrame(
        list(checks.values()), list(checks), ["statistic", "p_value", "bad", "good"]
    )
    table["flagged"] = table["p_value"] < FAMILY_RATE / len(table)
    table["meaning"] = table.pop("bad").where(table["flagged"], table.pop("good"))
    table.attrs["along"] = along
    return table


def _two_sided(normal: Array) -> Array:
    below = ndtr(normal).mean(axis=-1)
    p_value: Array = 2 * np.minimum(below, ndtr(-normal).mean(axis=-1))
    return p_value


def _strongest(solved: Solved, scores: Array) -> tuple[float, float, str | None]:
    """The largest score, its p-value allowing for how many were tried, and its column if any."""
    sizes = np.abs(scores.mean(axis=-1))
    tried = int(np.count_nonzero(scores.any(axis=-1)))
    # With one column, the fitted value is that column again.
    if len(scores) == 2:
        sizes[0], tried = 0.0, tried // 2
    direction, degree = np.unravel_index(sizes.argmax(), sizes.shape)
    where = solved.design.names[direction - 1] if direction else None
    p_value = min(1.0, max(tried, 1) * float(_two_sided(scores[direction, degree])))
    return float(sizes.max()), p_value, where


def _built_in(
    solved: Solved, rows: Rows, scores: Scores
) -> tuple[dict[str, Check], dict[str, str | None]]:
    """The checks, and the column along which the spread and the curvature are worst."""
    n = scores.rows
    skew, kurtosis = float(scores.skewness.mean()), float(scores.kurtosis.mean()) - 3
    largest, lag = float(scores.largest.mean()), float(scores.autocorrelation.mean())
    beyond = -np.expm1(n * np.log1p(-2 * ndtr(-scores.largest)))
    spread, spread_p, spread_along = _strongest(solved, scores.spread)
    bend, bend_p, bend_along = _strongest(solved, scores.curvature)
    checks = {
        "skew": (
            skew,
            float(_two_sided(nulls.skewness(scores.skewness, n))),
            f"The residuals lean to the {'right' if skew > 0 else 'left'}. Try transforming "
            "the response.",
            "The residuals are as symmetric as the model expects.",
        ),
        "heavy tails": (
            kurtosis,
            float(ndtr(-nulls.kurtosis(scores.kurtosis, n)).mean()),
            "Large residuals are too common for normal noise. Try Student-t noise.",
            "Large residuals are no more common than the model expects.",
        ),
        "outliers": (
            largest,
            float(beyond.mean()),
            f"Row {labels(rows)[scores.largest_row]} is {largest:.1f} sds from its fitted "
            "value. Check it.",
            "No row is further out than the model expects.",
        ),
        "changing spread": (
            spread,
            spread_p,
            f"The noise changes with {spread_along or FITTED}. Try weights, or transforming "
            "the response.",
            "The noise is as even as the model expects.",
        ),
        "curvature": (
            bend,
            bend_p,
            f"The residuals curve with {bend_along or FITTED}. Try a polynomial, a spline or an "
            "interaction.",
            "The residuals show no curve that the model misses.",
        ),
        "dependence": (
            lag,
            float(_two_sided(nulls.autocorrelation(scores.autocorrelation, n))),
            f"Neighbouring rows' residuals have correlation {lag:.2f}. Look for a trend or a "
            "grouping in the row order.",
            "Neighbouring rows look independent.",
        ),
    }
    return checks, {"changing spread": spread_along, "curvature": bend_along}


def _replicated(
    solved: Solved,
    rows: Rows,
    statistics: Mapping[str, Callable[[Array], float]],
    family: int,
    rng: np.random.Generator,
) -> dict[str, Check]:
    """The user's statistics, on replicated responses made a few at a time."""
    if not statistics:
        return {}

    def measure(y: Array) -> list[float]:
        values = [np.asarray(function(y.copy()), dtype=float) for function in statistics.values()]
        for name, value in zip(statistics, values, strict=True):
            if value.ndim or np.isnan(value):
                raise ValueError(f"The statistic {name!r} must give one number; got {value!r}.")
        return [float(value) for value in values]

    # Enough replicates that the smallest possible p-value can be flagged.
    count, first = max(REPLICATES, int(4 * family / FAMILY_RATE)), int(solved.design.intercept)
    observed, draws = np.array(measure(rows.y)), solved.posterior.draw(count, rng)
    sd, replicates = 1.0 if rows.weights is None else rows.weights**-0.5, []
    for block in blocks(count, 16):
        theta = solved.posterior.coefficients(draws)[block]
        for mean, sigma in zip(
            theta[:, first:] @ rows.X.T + first * theta[:, :1], draws["sigma"][block], strict=True
        ):
            replicates.append(measure(mean + sigma * sd * rng.standard_normal(len(mean))))
    checks = {}
    for name, value, others in zip(statistics, observed, np.array(replicates).T, strict=True):
        tail = min(int((others >= value).sum()), int((others <= value).sum()))
        low, high = np.quantile(others, [0.025, 0.975])
        facts = f"It is {value:.4g} in the data, and {low:.4g} to {high:.4g} in 95% of replicates"
        checks[name] = (
            value,
            min(1.0, 2 * (tail + 1) / (count + 1)),
            f"{facts}: the model misses it.",
            f"{facts}.",
        )
    return checks
