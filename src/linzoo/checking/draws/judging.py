"""Any twin against any draws: from the comparisons to a verdict."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base.array import array_stats

from linzoo.analytic.numerics import (
    MAX_R_HAT,
    MIN_EFFECTIVE_DRAWS,
    Array,
    blocks,
    effective_size,
    serial_blas,
    split_chains,
)
from linzoo.checking import thresholds
from linzoo.checking.draws import causes, comparisons
from linzoo.checking.draws.case import Case
from linzoo.checking.draws.wild import find_wild
from linzoo.checking.verdict import Layer, Verdict

COLUMNS = dict.fromkeys(["quantity", "statistic"], "str")
COLUMNS |= dict.fromkeys(["exact", "sampled", "gap", "p_value"], "float64")
MIN_CHAIN_LENGTH = 8


@dataclass(frozen=True, eq=False)
class Judgement:
    """`limit` is the p-value below which one comparison fails. One more shares it: the evidence."""

    verdict: Verdict
    limit: float
    healthy: bool


@serial_blas()
@np.errstate(all="ignore")
def judge(case: Case) -> Judgement:
    known, chains = case.known, case.trace.shape[0]
    effective, r_hat = _health(known.sampled, chains)
    doubts = _defects(known, chains) or _doubts(effective, r_hat)

    # Chains too short for R-hat are too short for any standard error.
    rows = [] if np.isnan(r_hat) else case.compare()
    limit = thresholds.FALSE_ALARM_RATE / (len(rows) + 1)
    table = pd.DataFrame(rows, columns=list(COLUMNS))
    if not rows:
        table = table.astype(COLUMNS)
    table["failed"] = False if doubts else ~(table["p_value"] >= limit)
    failed, largest = table[table["failed"]], table["gap"].abs().max()
    detail = f"{len(table)} comparisons, the largest gap {largest:.1f} standard errors"
    if doubts:
        detail = "the Monte Carlo errors cannot be trusted"

    # Wild draws need no standard error, so they fail even in chains that are not trusted.
    wild = find_wild(case.views())
    if wild:
        label, median, value, gap = wild.furthest
        table.loc[len(table)] = label, "wildest draw", median, value, gap, wild.p_value, True
    if swap := case.swap(failed):
        layer = Layer("fail", detail, (swap,))
    elif wild or len(failed):
        layer = Layer("fail", detail, (causes.cause(failed, wild, case), *doubts))
    else:
        layer = Layer("inconclusive" if doubts else "pass", detail, doubts)

    skipped = Layer("skipped", "it needs the model as well as its draws")
    layers = {"identity": skipped, "draws": layer, "evidence": skipped}
    verdict = Verdict(
        case.title,
        case.tested,
        case.tolerance > 0,
        layers,
        table,
        case.shown,
        case.draws,
        effective,
        r_hat,
        case.trace.divergences,
    )
    return Judgement(verdict, limit, not doubts)


def _health(values: Array, chains: int) -> tuple[float, float]:
    """The smallest effective number of draws and the largest R-hat, in the bulk and the tails."""
    count = values.shape[1]
    if count < MIN_CHAIN_LENGTH * chains:
        return float(count), np.nan
    arviz: Any = array_stats
    effective, r_hat = [], [1.0]
    for block in blocks(len(values), comparisons.BLOCK_NUMBERS // count):
        low, middle, high = np.quantile(values[block], [0.1, 0.5, 0.9], axis=1, keepdims=True)
        if np.any(high == low):
            effective.append(0.0)
            continue
        # Squashing tames heavy tails as ranking does, and ranking takes five times as long.
        bulk = np.tanh((values[block] - middle) / (high - low))
        series = np.vstack([bulk, bulk * bulk]).reshape(2 * len(bulk), chains, -1)
        # This is the estimator behind the standard errors. ArviZ's takes eight times as long.
        effective.append(effective_size(series).min())
        # The halves of each chain must agree too, so one chain is enough.
        r_hat.append(arviz.rhat(split_chains(series), method="identity").max())
    return float(min(effective)), float(max(r_hat))


def _defects(known: comparisons.Quantities, chains: int) -> tuple[str, ...]:
    """What no number of further draws would mend."""
    if known.sampled.shape[1] < MIN_CHAIN_LENGTH * chains:
        return ()
    still = np.flatnonzero(np.ptp(known.sampled, axis=1) == 0)
    if len(still):
        return (f"{known.names[still[0]]} never moves: a plugged-in value, or a stuck sampler",)
    if len({chain.tobytes() for chain in np.split(known.sampled[0], chains)}) < chains:
        return ("some chains are copies of each other, so give each its own seed",)
    return ()


def _doubts(effective: float, r_hat: float) -> tuple[str, ...]:
    doubts = []
    if r_hat > MAX_R_HAT:
        doubts.append(
            f"the chains disagree with each other (R-hat {r_hat:.3f}), so tune for longer or "
            "reparameterise"
        )
    if effective < MIN_EFFECTIVE_DRAWS or np.isnan(r_hat):
        doubts.append(
            f"there are {effective:,.0f} effective draws and a verdict needs "
            f"{MIN_EFFECTIVE_DRAWS}, so draw more"
        )
    return tuple(doubts)
