"""How the CPU time and peak memory of every method grow, under every prior. For Linux.

`./run python benchmarks/sweep.py [CASE...] [PAIR...]` takes about ten minutes in all. Each case
has a small and a large input. Its table lists the calls that are slow or hungry on the large one,
with the growth from the small one, in bold where that is over 1.5 times what the job needs.

`--study` picks other calls: `with_pymc`, `with_nuts`, or `automatic` for `lz.twin`. The last two
take up to a minute for each input, so name a few cases and pairs, or `--shrink` the inputs.
"""

import argparse
import gc
import signal
import tempfile
import time
import warnings
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from metering import metered
from public_calls import GIBBS, PREREQUISITES, STUDIES, Job
from tabulation import table

import linzoo as lz

# Calls that stay under both are not listed, and growth in less than that is mostly noise.
SLOW_SECONDS, HUNGRY_MB = 0.25, 40
TOO_STEEP = 1.5
# A call is stopped after so many seconds of CPU. Compiling cannot safely be.
PATIENCE = 15
EVERY_PAIR = tuple(kind.name for kind in lz.ZOO)
SHRINKING = ("nig", "ridge", "independent_normal", *GIBBS)


def simulated(n, columns=3, levels=12, kinds=3):
    """Correlated columns in mixed units, a factor, two groupings, and noise with heavy tails."""
    rng = np.random.default_rng(n + columns + levels)
    X = rng.normal(size=(n, columns)) + rng.normal(size=(n, 1))
    g, h, kind = (rng.permutation(n) % count for count in (levels, levels // 10 + 4, kinds))
    y = 3 + X[:, :8] @ rng.normal(size=min(columns, 8)) + rng.normal(size=kinds)[kind]
    y += rng.normal(0, 0.5, levels)[g] + rng.normal(0, 0.3, levels)[g] * X[:, 0] + 0.2 * np.sin(h)
    y += rng.standard_t(6, n)
    rows = pd.DataFrame(X * np.geomspace(0.5, 20, columns) + np.arange(columns)).add_prefix("x")
    return rows.assign(y=y, g=g, h=h, kind=[f"k{each}" for each in kind])


def awkward(n):
    """Single precision, with a nearly collinear column at a large offset."""
    rows = simulated(n).eval("x3 = x0 + 0.001 * x1**2 + 10000")
    return rows.astype(dict.fromkeys(rows.select_dtypes(float), np.float32))


@dataclass(frozen=True)
class Case:
    """`growth` is by how much the work grows from the first size to the second."""

    make: object
    sizes: tuple
    growth: float
    pairs: tuple = EVERY_PAIR
    groups: str = "(1|g)"


def by_kinds(kinds):
    return simulated(3000, kinds=kinds)


def by_levels(levels):
    return simulated(6 * levels, levels=levels)


CASES = {
    "rows": Case(simulated, (4000, 40_000), 10),
    "awkward": Case(awkward, (40, 400), 10),
    # Reading costs n d², and a node d³.
    "columns": Case(partial(simulated, 800), (6, 24), 16),
    "wide": Case(partial(simulated, 40), (100, 400), 4, SHRINKING),
    "factor": Case(by_kinds, (40, 160), 16, (*EVERY_PAIR[:3], "multilevel", "autoregressive")),
    "levels": Case(by_levels, (2000, 20_000), 10, ("multilevel",)),
    "slopes": Case(by_levels, (500, 5000), 10, ("multilevel",), "(x0|g)"),
    # The smaller factor's effects need a dense factorisation.
    "crossed": Case(by_levels, (500, 2000), 16, ("multilevel",), "(1|g) + (1|h)"),
}


class OutOfPatience(BaseException):
    """Not an `Exception`, which a library might catch."""


def give_up(*_):
    raise OutOfPatience


@dataclass
class Sweep:
    """`only` picks calls by name. Each call that is tried ends up in `answered` or `refused`."""

    study: object
    only: list | None
    folder: Path
    answered: set = field(default_factory=set)
    refused: set = field(default_factory=set)

    def measured(self, job, name, call):
        """CPU seconds, which are infinite if it was stopped, and peak MB. None for a refusal."""
        results = []

        def until_stopped():
            with suppress(OutOfPatience):
                results.append(call())

        signal.setitimer(signal.ITIMER_PROF, 0 if name.startswith("compiling") else PATIENCE)
        try:
            seconds, peak = metered(until_stopped)
        except ValueError:
            self.refused.add(name)
            return None
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
            plt.close("all")
        self.answered.add(name)
        if results and name in PREREQUISITES:
            job.made[name] = results[0]
        return seconds if results else np.inf, peak

    def costs(self, rows, kind, groups):
        job = Job(rows, kind, groups, self.folder)
        gc.collect()
        return {
            name: self.measured(job, name, call)
            for name, call in self.study(job)
            if self.only is None or name in {*self.only, *PREREQUISITES}
        }

    def listed(self, case, kinds):
        for kind in kinds:
            small, large = (self.costs(case.make(size), kind, case.groups) for size in case.sizes)
            for name, cost in large.items():
                if not cost and (name == "fit" or small.get(name)):
                    yield [kind.__name__, name, "**refused**", "", "", ""]
                elif cost and (cost[0] > SLOW_SECONDS or cost[1] > HUNGRY_MB):
                    yield [kind.__name__, name, *shown(small.get(name), cost, case.growth)]


def shown(small, large, needed):
    (first_seconds, first_peak), (seconds, peak) = small or (np.nan, np.nan), large
    return [
        f"{seconds:.2f} s" if np.isfinite(seconds) else "**stopped**",
        grown(first_seconds, seconds, SLOW_SECONDS, needed),
        f"{peak:,.0f} MB",
        grown(first_peak, peak, HUNGRY_MB, needed),
    ]


def grown(small, large, floor, needed):
    if not np.isfinite([small, large]).all():
        return ""
    ratio = large / max(small, floor / needed / TOO_STEEP)
    return f"**{ratio:.1f}×**" if ratio > TOO_STEEP * needed else f"{ratio:.1f}×"


def run(sweep, cases, kinds, shrink):
    # Imports and numba's compiling are not what this measures.
    for kind in kinds:
        sweep.costs(simulated(40), kind, "(1|g)")
    gc.freeze()
    for name in cases:
        case = replace(CASES[name], sizes=tuple(size // shrink for size in CASES[name].sizes))
        title = "{}: {:,} to {:,}".format(name, *case.sizes)
        header = [title, "Call", "CPU time", "Growth", "Peak memory", "Growth"]
        table(header, sweep.listed(case, [kind for kind in kinds if kind.name in case.pairs]))
    if never := sweep.refused - sweep.answered:
        print(f"Always refused, and so not metered: {'; '.join(sorted(never))}.")
    print(f"The sweep took {time.process_time():.0f} s of CPU.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", choices=[*CASES, *EVERY_PAIR], metavar="CASE or PAIR")
    parser.add_argument("--study", choices=STUDIES, default="exact")
    parser.add_argument("--only", nargs="+", metavar="CALL", help="these, and what they need")
    parser.add_argument("--shrink", type=int, default=1, metavar="N", help="divide both sizes by N")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    plt.switch_backend("Agg")
    signal.signal(signal.SIGPROF, give_up)
    cases = [name for name in CASES if name in options.names] or CASES
    kinds = [kind for kind in lz.ZOO if kind.name in options.names] or lz.ZOO
    with tempfile.TemporaryDirectory() as folder:
        sweep = Sweep(STUDIES[options.study], options.only, Path(folder))
        run(sweep, cases, kinds, options.shrink)
