"""The likely cause of draws that fail."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from linzoo.analytic.numerics import Array, Indices
from linzoo.checking.draws.case import Case
from linzoo.checking.draws.gaps import LEVEL_NAMES, LEVELS
from linzoo.checking.draws.wild import MAX_SUSPECTS, Wild
from linzoo.display import number

# A draw with no value further out than this many sds is wild only as a whole.
ORDINARY_GAP = 5.0
# The twin pins some finer statistics so tightly that their gaps dwarf the plain fault behind them.
MAX_FINE_GAP = 20.0
SHOWN_SWAPS = 6
# A larger ratio reads badly as a percentage.
MAX_PERCENT_RATIO = 10.0
# A twin that reads the model's own density shares its slips, so none of those can be the reason.
SAMPLER_REASONS = (
    "a mode or tail that the chains missed, an approximate sampler, or draws from another model "
    "or other data"
)


def cause(failed: pd.DataFrame, wild: Wild | None, case: Case) -> str:
    """`failed` is the failed comparisons."""
    # A few far-out draws upset the moments, but cannot move a quantile.
    moved = failed["statistic"].isin(LEVEL_NAMES).any()
    if wild and (failed.empty or (abs(wild.furthest.gap) > ORDINARY_GAP and not moved)):
        return _wild_cause(wild, case.trace.shape[1])
    sign, reasons = _worst_gap(failed, case.scales)
    return f"{sign}: {SAMPLER_REASONS if case.tested == 'sampler' else reasons}"


def _wild_cause(wild: Wild, chain_length: int) -> str:
    count, (chain, draw) = len(wild.positions), divmod(int(wild.positions[0]), chain_length)
    many = "one draw lies" if count == 1 else f"{count} draws lie"
    if count == MAX_SUSPECTS:
        many = f"at least {many}"
    what = "the values are impossible together"
    if abs(wild.furthest.gap) > ORDINARY_GAP:
        what = f"{wild.furthest.label} is {number(wild.furthest.value)}"
    return (
        f"{many} where the twin has practically no mass (at chain {chain}, draw {draw}, {what}): "
        "warm-up left in, a numerical failure in the sampler, or another model"
    )


def best_order(sampled: Array, quantiles: Array, movable: Indices) -> Indices:
    """For each of the twin's quantities, the row of `sampled` with the closest quantiles."""
    order = np.arange(len(sampled))
    exact, observed = quantiles[movable], np.quantile(sampled[movable], LEVELS, axis=1).T
    misfit = np.abs(exact[:, None] - observed).sum(axis=2) / np.ptp(exact, axis=1, keepdims=True)
    order[movable] = movable[linear_sum_assignment(np.log1p(misfit))[1]]
    return order


def swap_cause(labels: list[str], order: Indices) -> str:
    """`order[k]` is where the user has the value that belongs at k."""
    moved = np.flatnonzero(order != np.arange(len(order)))
    places = [f"{labels[k]} is in the place of {labels[order[k]]}" for k in moved]
    if len(moved) == 2:
        places = [f"{labels[moved[0]]} and {labels[moved[1]]}"]
    more = f", and {len(places) - SHOWN_SWAPS} more" if len(places) > SHOWN_SWAPS else ""
    return f"columns are swapped ({', '.join(places[:SHOWN_SWAPS])}{more}): use the fit's order"


def _worst_gap(failed: pd.DataFrame, scales: Sequence[str]) -> tuple[str, str]:
    """Its plainest account, and likely reasons. A shift or stretch also upsets finer statistics."""
    statistic = failed["statistic"].str.removeprefix("clipped ")
    sizes = failed["gap"].abs()
    moments = statistic.isin(["mean", "sd"])
    strong = sizes >= sizes.where(moments, np.minimum(sizes, MAX_FINE_GAP)).max() / 2

    def worst(*statistics: str) -> pd.Series | None:
        chosen = failed[statistic.isin(statistics) & strong]
        return chosen.iloc[int(np.argmax(chosen["gap"].abs()))] if len(chosen) else None

    if (row := worst("mean")) is not None:
        sign = f"{row['quantity']} is too {'high' if row['gap'] > 0 else 'low'}"
        if row["quantity"] in scales:
            return sign, "a missing Jacobian, the wrong degrees of freedom, or another prior on it"
        return sign, "another prior, other rows, or other units or centring for the columns"
    if (row := worst("sd")) is not None:
        ratio = row["sampled"] / row["exact"]
        much = f"{number(ratio)} times" if ratio > MAX_PERCENT_RATIO else f"{abs(ratio - 1):.0%}"
        return (
            f"{row['quantity']} is {much} too {'wide' if ratio > 1 else 'narrow'}",
            "a variance taken for an sd, a plugged-in scale, or an approximate sampler",
        )
    if (row := worst("correlation", "spread", "distance")) is not None:
        return (
            f"the dependence is wrong ({row['quantity']})",
            "variables were drawn or shuffled separately, or come from a factorised or Gaussian "
            "approximation",
        )
    row = failed.iloc[int(np.argmax(sizes))]
    return (
        f"the shape of {row['quantity']} is wrong",
        "a Gaussian approximation, the wrong degrees of freedom, or a tail that was not explored",
    )
