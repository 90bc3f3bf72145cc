"""Any twin against any draws: from the comparisons to a verdict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base.array import array_stats

from linzoo.analytic.numerics import (
    MAX_R_HAT,
    MIN_EFFECTIVE_DRAWS,
    Array,
    Draws,
    Parameter,
    Posterior,
    Role,
    Stream,
    blocks,
    effective_size,
    serial_blas,
    split_chains,
)
from linzoo.checking import thresholds
from linzoo.checking.draws import causes, comparisons
from linzoo.checking.draws.gaps import Batch, gaps
from linzoo.checking.draws.wild import find_wild
from linzoo.checking.variables import Layout, Sources, gather
from linzoo.checking.verdict import Layer, Verdict
from linzoo.mcmc.traces import Trace

COLUMNS = dict.fromkeys(["quantity", "statistic"], "str")
COLUMNS |= dict.fromkeys(["exact", "sampled", "gap", "p_value"], "float64")
MIN_CHAIN_LENGTH = 8
MIN_REFERENCE_DRAWS, REFERENCE_PER_PILOT = 2000, 8


@dataclass(frozen=True, eq=False)
class Twin:
    """What draws are judged against.

    `further` makes the model's own comparisons, from the draws and the twin's reference draws.
    """

    title: str
    posterior: Posterior
    parameters: Sequence[Parameter]
    further: Callable[[Draws, Draws], Batch] | None = None


@dataclass(frozen=True, eq=False)
class Judgement:
    """`limit` is the p-value below which one comparison fails. One more shares it: the evidence."""

    verdict: Verdict
    limit: float
    healthy: bool


@serial_blas()
@np.errstate(all="ignore")
def judge(twin: Twin, trace: Trace, sources: Sources, seed: int) -> Judgement:
    posterior, (chains, length) = twin.posterior, trace.shape
    drawn = Layout(twin.parameters, sources)
    draws, bench = gather(drawn, trace, sources), _Bench(twin, drawn, chains, seed)
    known = bench.quantities(draws)
    effective, r_hat = _health(known.sampled, chains)
    doubts = _defects(known, chains) or _doubts(effective, r_hat)

    # Chains too short for R-hat are too short for any standard error.
    rows = [] if np.isnan(r_hat) else bench.compare(known, draws)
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
    wild = find_wild(posterior, drawn, draws, bench.pilot)
    if wild:
        row = wild.label, "wildest draw", wild.median, wild.value, wild.gap, wild.p_value, True
        table.loc[len(table)] = row
    if swap := bench.swap(known, draws, failed):
        layer = Layer("fail", detail, (swap,))
    elif wild or len(failed):
        scales = drawn.without(Role.COEFFICIENT, Role.GROUP_EFFECT).quantities
        cause = causes.cause(failed, wild, scales, length)
        layer = Layer("fail", detail, (cause, *doubts))
    else:
        layer = Layer("inconclusive" if doubts else "pass", detail, doubts)

    skipped = Layer("skipped", "it needs the model as well as its draws")
    layers = {"identity": skipped, "draws": layer, "evidence": skipped}
    simulated, health = posterior.tolerance > 0, (effective, r_hat, trace.divergences)
    verdict = Verdict(twin.title, simulated, layers, table, bench.layout, draws, *health, None)
    return Judgement(verdict, limit, not doubts)


class _Bench:
    """The twin's reference draws, and a pilot set that only chooses how distance is measured."""

    def __init__(self, twin: Twin, drawn: Layout, chains: int, seed: int) -> None:
        self.twin, self.posterior, self.chains = twin, twin.posterior, chains
        self.layout = drawn.without(Role.LATENT)
        affordable = thresholds.REFERENCE_NUMBERS // len(self.layout.labels)
        count = int(np.clip(affordable, MIN_REFERENCE_DRAWS, thresholds.REFERENCE_DRAWS))
        count -= count % thresholds.REFERENCE_BATCHES
        rng = Stream.REFERENCE_DRAWS.generator(seed)
        self.reference = self.layout.draw_from(self.posterior, count, rng)
        self.pilot = drawn.draw_from(self.posterior, count // REFERENCE_PER_PILOT, rng)

    def quantities(self, draws: Draws) -> comparisons.Quantities:
        return comparisons.quantities(self.posterior, self.layout, draws, self.reference)

    def compare(self, known: comparisons.Quantities, draws: Draws) -> list[tuple[Any, ...]]:
        """The rows of the table."""
        rows: list[tuple[Any, ...]] = []
        general = comparisons.batches(known, self.posterior.coefficients(self.pilot))
        further = [self.twin.further(draws, self.reference)] if self.twin.further else []
        for batch in chain(general, further):
            if batch.quantity:
                scores = gaps(batch, self.chains, self.posterior.tolerance)
                columns = batch.quantity, batch.statistic, batch.exact, batch.sampled, *scores
                rows += zip(*columns, strict=True)
        return rows

    def swap(self, known: comparisons.Quantities, draws: Draws, failed: pd.DataFrame) -> str | None:
        """Which coefficients are in each other's places, if putting them back mends everything."""
        names = known.names[: self.posterior.size]
        off = np.flatnonzero(np.isin(names, failed["quantity"].tolist()))
        if len(off) < 2:
            return None
        order = causes.best_order(known.sampled, known.quantiles, off)
        if np.array_equal(order[off], off):
            return None
        coefficients = self.posterior.coefficients(draws)[:, order[: len(names)]]
        mended = {**draws, **self.posterior.name_coefficients(coefficients)}
        p_values = [row[-1] for row in self.compare(self.quantities(mended), mended)]
        if min(p_values) < thresholds.FALSE_ALARM_RATE / len(p_values):
            return None
        return causes.swap_cause(names, order)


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
