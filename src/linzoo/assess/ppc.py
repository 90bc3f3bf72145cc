"""Predictive checks for what breaks regressions, as a table with a sentence for each."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from linzoo.analytic.numerics import Array, NoPosteriorError, Stream, blocks
from linzoo.assess.advice import Advice
from linzoo.assess.residuals import nulls
from linzoo.assess.residuals.holding_out import held_out_residuals
from linzoo.assess.residuals.measures import Measures, furthest, strongest
from linzoo.assess.residuals.neighbours import within_groups
from linzoo.assess.residuals.record import MAX_SDS, Residuals, rows_named
from linzoo.assess.residuals.trends import CURVE_POWERS, SPREAD_POWERS, Directions, Trends
from linzoo.data import Rows
from linzoo.estimates.rows import repeated
from linzoo.estimates.solved import Solved

BUILT_IN = ("skew", "heavy tails", "outliers", "changing spread", "curvature", "dependence")
# The chance of any flag on a correct model, shared equally among the checks. It is under the
# promised 5% because some null distributions are approximate.
FAMILY_RATE = 0.04
MIN_ROWS = 8
RESIDUAL_REPLICATES, RESPONSE_REPLICATES = 2000, 1000
RESPONSES_AT_ONCE = 8
# Draws are made in batches that hold about so many group effects.
EFFECTS_AT_ONCE = 5_000_000
FITTED = "the fitted value"
# A user's statistic may hold the response's origin, so only its last digits are rounding.
USERS_TIE = 1e-14

type Statistics = Mapping[str, Callable[[Array], float]]


@dataclass(frozen=True)
class Check:
    """`along` is the column along which a trend is strongest; None is the fitted value.

    For dependence it is the grouping factor within which rows are neighbours; None is their order.
    `cure` gives what to try, and is called only if the check is flagged.
    """

    statistic: float
    p_value: float
    if_flagged: str
    otherwise: str
    along: str | None = None
    cure: Callable[[], str] | None = None


def ppc(solved: Solved, rows: Rows, statistics: Statistics) -> pd.DataFrame:
    return checked(solved, rows, statistics)[0]


def checked(
    solved: Solved, rows: Rows, statistics: Statistics
) -> tuple[pd.DataFrame, Residuals | None]:
    """The table, and the residuals that were tested, if the rows leave any."""
    solved.posterior.require_noise("residual to check")
    if not (isinstance(statistics, Mapping) and all(map(callable, statistics.values()))):
        raise ValueError('statistics must be a dict of functions, such as {"minimum": np.min}.')
    if taken := [name for name in statistics if name in BUILT_IN]:
        raise ValueError(f"{taken[0]!r} is a built-in check. Give your statistic another name.")
    if solved.n_rows < MIN_ROWS:
        raise ValueError(f"Predictive checks need {MIN_ROWS} rows; the fit has {solved.n_rows}.")
    advice = Advice(solved, rows)
    ordered, rows = rows.counts is None or rows.counts.max() <= 1, repeated(rows)
    rng = Stream.PREDICTIVE_CHECKS.generator(solved.seed)
    level = flagging_level(statistics)
    # Enough replicates that the smallest two-sided p-value is half of the level.
    fewest = int(4 / level)

    residuals = None
    try:
        residuals = held_out_residuals(solved, rows)
    except NoPosteriorError as error:
        checks = dict.fromkeys(BUILT_IN, _not_checked(str(error)))
    if residuals is not None:
        checks = _built_in(advice, residuals, level, max(RESIDUAL_REPLICATES, fewest), rng)
    if not ordered:
        checks["dependence"] = _not_checked("Rows with counts have no order.")
    if statistics:
        checks |= _users_own(solved, rows, statistics, max(RESPONSE_REPLICATES, fewest), rng)

    def row(check: Check) -> tuple[float, float, bool, str]:
        flagged = check.p_value < level
        meaning = check.if_flagged if flagged else check.otherwise
        if flagged and check.cure:
            meaning = f"{meaning} {check.cure()}".strip()
        return check.statistic, check.p_value, flagged, meaning

    columns = ["statistic", "p_value", "flagged", "meaning"]
    table = pd.DataFrame([row(check) for check in checks.values()], list(checks), columns)
    table.attrs["along"] = {name: checks[name].along for name in BUILT_IN[-3:]}
    return table, residuals


def flagging_level(statistics: Statistics) -> float:
    return FAMILY_RATE / (len(BUILT_IN) + len(statistics))


def _not_checked(reason: str) -> Check:
    return Check(np.nan, np.nan, "", f"Not checked. {reason}")


def _built_in(
    advice: Advice, residuals: Residuals, level: float, count: int, rng: np.random.Generator
) -> dict[str, Check]:
    solved = advice.solved
    slopes = residuals.coefficients[int(solved.design.intercept) :]
    trends = Trends.of(Directions.of(residuals, slopes))
    seen = Measures.of(residuals, trends)
    p = nulls.p_values(residuals, trends, seen, count, rng)
    skew = seen.skewness[0]
    spread_along, curve_along = _along(solved, seen.spread), _along(solved, seen.curvature)
    checks = {
        "skew": Check(
            skew,
            p.skewness,
            f"The residuals lean to the {'right' if skew > 0 else 'left'}.",
            "Skew was not detected.",
            cure=partial(advice.skew, skew > 0),
        ),
        "heavy tails": Check(
            seen.kurtosis[0] - 3,
            p.kurtosis,
            "Large residuals are too common for normal noise.",
            "Heavy tails were not detected.",
            cure=advice.heavy_tails,
        ),
        "outliers": replace(_outliers(residuals, level), cure=advice.outliers),
        "changing spread": Check(
            strongest(seen.spread)[0],
            p.spread,
            f"The noise changes with {spread_along or FITTED}.",
            "Changing spread was not detected.",
            spread_along,
            partial(advice.spread, spread_along, _degree(seen.spread, SPREAD_POWERS[1:])),
        ),
        "curvature": Check(
            strongest(seen.curvature)[0],
            p.curvature,
            f"The residuals curve with {curve_along or FITTED}.",
            "Curvature was not detected.",
            curve_along,
            partial(advice.curvature, curve_along, _degree(seen.curvature, CURVE_POWERS)),
        ),
        "dependence": replace(
            _dependence(residuals, seen.autocorrelation[0], p.autocorrelation),
            cure=advice.dependence,
        ),
    }
    if not trends.spreads.any():
        checks["changing spread"] = _not_checked("No column varies.")
    if not trends.curves.any():
        checks["curvature"] = _not_checked("The columns take too few values to show a curve.")
    return checks


def _dependence(residuals: Residuals, lag: float, p_value: float) -> Check:
    """In the rows' order, or within a factor's levels: whichever is the more surprising."""
    usual, along, grouped = residuals.usual_autocorrelation, None, within_groups(residuals)
    for name, each in grouped.items():
        if each.p_value < p_value:
            lag, usual, p_value, along = each.correlation, each.usual, each.p_value, name
    where = f" within each level of {along}" if along else ""
    return Check(
        lag,
        min(1.0, (1 + len(grouped)) * p_value),
        f"Neighbouring rows' residuals{where} have correlation {lag:.2f}, where the model expects "
        f"{usual:z.2f}.",
        "Dependence between neighbouring rows was not detected.",
        along,
    )


def _outliers(residuals: Residuals, level: float) -> Check:
    sizes = furthest(residuals, nulls.outlier_limit(residuals, level))
    largest = max(sizes.values())
    first, *others = dict.fromkeys(residuals.rows.labels[position] for position in sizes)
    size = f"{largest:,.1f}" if largest < MAX_SDS else f"over {MAX_SDS:,.0f}"
    also = f", and {rows_named(others)}" if others else ""
    return Check(
        largest,
        nulls.of_furthest(residuals, largest),
        f"Row {first} is {size} sds from what the other rows predict. Check it{also}.",
        "Outliers were not detected.",
    )


def _along(solved: Solved, scores: Array) -> str | None:
    if not scores.any():
        return None
    sizes = np.abs(scores).max(axis=(1, 2))
    # The fitted value may be one column in other units. Rounding must not choose between them.
    return [*solved.design.names, None][int(np.isclose(sizes, sizes.max()).argmax())]


def _degree(scores: Array, degrees: Array) -> int:
    """Of the polynomial with the strongest trend."""
    return int(degrees[np.abs(scores).max(axis=(0, 2), initial=0).argmax()])


def _users_own(
    solved: Solved, rows: Rows, statistics: Statistics, count: int, rng: np.random.Generator
) -> dict[str, Check]:
    """The user's statistics, on responses drawn from the posterior predictive."""

    def measure(y: Array, of: str) -> list[float]:
        return [_one_number(name, each(y.copy()), of) for name, each in statistics.items()]

    observed = measure(rows.response, "the data")
    replicates = [measure(y, "a simulated response") for y in _responses(solved, rows, count, rng)]
    checks = {}
    for name, value, others in zip(statistics, observed, np.array(replicates).T, strict=True):
        # Interpolation would fail on a statistic that can be infinite.
        low, high = np.quantile(others, [0.025, 0.975], method="nearest")
        facts = "It is {} in the data, and {} to {} in 95% of replicates".format(
            *_told_apart(value, low, high)
        )
        checks[name] = Check(
            value,
            nulls.share_beyond(others, value, USERS_TIE),
            f"{facts}: the model misses it.",
            f"{facts}: a misfit was not detected.",
        )
    return checks


def _responses(solved: Solved, rows: Rows, count: int, rng: np.random.Generator) -> Iterator[Array]:
    """Replicates of the response, in the same groups as were fitted."""
    posterior = solved.posterior
    effects = sum(len(each.levels) * each.values.shape[1] for each in rows.groups)
    for batch in blocks(count, EFFECTS_AT_ONCE // max(effects, 1)):
        draws = posterior.draw(batch.stop - batch.start, rng, effects=True)
        for block in blocks(batch.stop - batch.start, RESPONSES_AT_ONCE):
            some = {name: values[block] for name, values in draws.items()}
            responses = posterior.mean_response(some, rows.covariates)
            if rows.offset is not None:
                responses += rows.offset
            responses += posterior.noise.draw(some, rows.covariates, rng)
            yield from responses


def _one_number(name: str, value: object, of: str) -> float:
    number = np.asarray(value)
    if number.ndim or number.dtype.kind not in "biuf" or np.isnan(number):
        got = f"an array of shape {number.shape}" if number.ndim else repr(number.item())
        raise ValueError(f"The statistic {name!r} must give one number; for {of} it gave {got}.")
    return float(number)


def _told_apart(*values: float) -> list[str]:
    """With the fewest digits, from four, at which different values read differently."""
    for digits in range(4, 16):
        texts = [f"{value:.{digits}g}" for value in values]
        if len(set(texts)) == len(set(values)):
            break
    return texts
