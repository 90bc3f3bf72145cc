"""From gaps to a verdict on the draws, with the likely cause of a failure."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from linzoo.analytic.numerics.thresholds import MAX_R_HAT, MIN_EFFECTIVE_DRAWS
from linzoo.checking import comparisons, thresholds
from linzoo.checking.variables import Draws, twin_draws
from linzoo.checking.verdict import Layer
from linzoo.estimates.solved import Solved

COLUMNS = dict.fromkeys(["quantity", "statistic"], "str")
COLUMNS |= dict.fromkeys(["exact", "sampled", "gap", "p_value"], "float64")


@dataclass(frozen=True, eq=False)
class Judgement:
    """`limit` is the p-value below which one comparison fails. One more shares it: the evidence."""

    layer: Layer
    table: pd.DataFrame
    limit: float
    effective_draws: float
    r_hat: float


def judge(solved: Solved, draws: Draws, chains: int, rng: np.random.Generator) -> Judgement:
    posterior, step = solved.posterior, thresholds.REFERENCE_BATCHES
    count = np.clip(
        thresholds.REFERENCE_NUMBERS // posterior.size, 2000, thresholds.REFERENCE_DRAWS
    )
    reference, pilot = (twin_draws(solved, int(n), rng) for n in (count // step * step, count // 8))
    known = comparisons.quantities(solved, draws, reference)
    effective, r_hat = comparisons.health(known.sampled, chains)

    # Chains too short for R-hat are too short for any standard error.
    batches = () if np.isnan(r_hat) else comparisons.batches(solved, known, draws, reference, pilot)
    rows: list[tuple[Any, ...]] = []
    for batch in (batch for batch in batches if batch.quantity):
        gaps = comparisons.gaps(batch, chains, posterior.tolerance > 0)
        rows += zip(batch.quantity, batch.statistic, batch.exact, batch.sampled, *gaps, strict=True)
    table = pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS)
    limit = thresholds.FALSE_ALARM_RATE / (len(table) + 1)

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
    table["failed"] = ~(table["p_value"] >= limit) & (not doubts)
    detail = (
        f"{len(table)} comparisons, the largest gap {table['gap'].abs().max():.1f} standard errors"
    )
    if doubts:
        layer = Layer("inconclusive", "the Monte Carlo errors cannot be trusted", tuple(doubts))
    elif table["failed"].any():
        scales = known.names[posterior.size :]
        layer = Layer("fail", detail, (_cause(table[table["failed"]], scales),))
    else:
        layer = Layer("pass", detail)
    return Judgement(layer, table, limit, effective, r_hat)


def _cause(failed: pd.DataFrame, scales: list[str]) -> str:
    """The plainest account of the worst gap. A shift or stretch also upsets finer statistics."""
    statistic = failed["statistic"].str.removeprefix("clipped ")
    sizes = failed["gap"].abs()
    strong = sizes >= sizes.max() / 2

    def worst(*statistics: str) -> pd.Series | None:
        chosen = failed[
            statistic.isin(statistics) & strong & ~failed["quantity"].str.startswith("prediction ")
        ]
        return chosen.iloc[int(np.argmax(chosen["gap"].abs()))] if len(chosen) else None

    if (row := worst("mean")) is not None:
        side = "high" if row["gap"] > 0 else "low"
        if row["quantity"] in scales:
            return (
                f"{row['quantity']} is too {side}: a missing Jacobian, the wrong degrees of "
                "freedom, or another prior on it"
            )
        return (
            f"{row['quantity']} is too {side}: another prior, other rows, or other units or "
            "centring for the columns"
        )
    if (row := worst("sd")) is not None:
        ratio = row["sampled"] / row["exact"]
        return (
            f"{row['quantity']} is {abs(ratio - 1):.0%} too {'wide' if ratio > 1 else 'narrow'}: a "
            "variance taken for an sd, a plugged-in scale, or an approximate sampler"
        )
    if (row := worst("correlation", "spread", "distance")) is not None:
        return (
            f"the dependence is wrong ({row['quantity']}): variables were drawn or shuffled "
            "separately, or come from a factorised or Gaussian approximation"
        )
    row = failed.iloc[int(np.argmax(sizes))]
    return (
        f"the shape of {row['quantity']} is wrong: a Gaussian approximation, the wrong degrees of "
        "freedom, or a tail that was not explored"
    )
