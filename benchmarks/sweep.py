"""How the CPU time and peak memory of every method grow, under every prior. For Linux.

`./run python benchmarks/sweep.py [CASE...] [PAIR...]` takes about eight minutes in all. Each case
has a small and a large input. Its table lists the calls that are slow or hungry on the large one,
with the growth from the small one, in bold where that is over 1.5 times what the job needs.
"""

import contextlib
import gc
import io
import signal
import sys
import tempfile
import time
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from metering import metered
from tabulation import table

import linzoo as lz
from linzoo.cli import main
from linzoo.data import read_formula

# Calls that stay under both are not listed, and growth in less than that is mostly noise.
SLOW_SECONDS, HUNGRY_MB = 0.25, 40
TOO_STEEP = 1.5
# A call is stopped after so many seconds of CPU.
PATIENCE = 15
# A Gibbs twin gets the same number of sweeps at both sizes.
GIBBS, SWEEPS = ("laplace", "hierarchical_scale", "horseshoe"), 1000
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


def measured(call):
    """CPU seconds and peak MB. None for a refusal."""
    signal.setitimer(signal.ITIMER_PROF, PATIENCE)
    try:
        return metered(partial(until_stopped, call))
    except ValueError:
        return None
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        plt.close("all")


def until_stopped(call):
    with contextlib.suppress(TimeoutError):
        call()


def give_up(*_):
    raise TimeoutError


def command(*arguments):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        if main([str(each) for each in arguments]):
            raise ValueError("The command was refused.")


def formula_of(rows, most=None):
    return " + ".join(["y ~ kind", *rows.filter(regex=r"^x").columns[:most]])


def calls(rows, kind, groups, folder):
    """The name and call of each method. The later ones use what the first makes."""
    terms = f" + {groups}" if kind.takes_groups else ""
    formula, fits = formula_of(rows) + terms, []
    prior = kind.suited_to(read_formula(formula_of(rows), rows).summary, True)
    options = {"progress": False, "max_sweeps": SWEEPS if kind.name in GIBBS else None}
    yield "fit", lambda: fits.append(lz.fit(formula, rows, prior, **options))
    if not fits:
        return
    fit, some, saved, data = fits[0], rows[:20], folder / "fit", folder / "rows.csv"
    yield "summary", fit.summary
    yield "repr", partial(repr, fit)
    yield "scales", fit.scales
    yield "marginal", lambda: fit.marginal("x0").interval(0.9)
    yield "mode", lambda: fit.mode
    yield "evidence", lambda: fit.log_evidence
    yield "cov", lambda: fit.posterior.cov
    yield "predict", partial(fit.predict, rows)
    yield "predict, no noise", partial(fit.predict, rows, noise=False)
    yield "predict, 99.9%", partial(fit.predict, rows[:2000], 0.999)
    yield "joint draws", lambda: fit.predictive(rows).rvs(40, 0)
    yield "joint cov", lambda: fit.predictive(some).cov
    yield "joint density", lambda: fit.predictive(some).logpdf(some["y"] + 1)
    yield "draws", partial(fit.draws, 1000)
    yield "draws, predictive", partial(fit.draws, 40, predictive=True)
    yield "contrast", partial(fit.contrast, "x0 - x1")
    yield "means", partial(fit.means, "kind")
    yield "effects", partial(fit.effects, "x0", by="kind")
    yield "r2", fit.r2
    yield "loo", fit.loo
    yield "ppc", fit.ppc
    yield "with_data", lambda: fit.with_data(rows).rows()
    yield "penalty_curve", fit.penalty_curve
    yield "update", partial(fit.update, some)
    yield "save", partial(fit.save, saved)
    yield "load", partial(lz.load, saved)
    yield "plot_coefficients", fit.plot_coefficients
    yield "plot_predictive", partial(fit.plot_predictive, "x0")
    yield "linzoo predict", partial(command, "predict", saved, data)
    if kind.takes_groups:
        yield "group_effects", fit.group_effects
        yield "plot_group_effects", fit.plot_group_effects
    if kind.takes_groups or kind is lz.Ridge:
        yield "loo(by=)", partial(fit.loo, by=rows["g"].to_numpy())
    # What follows adds the same work under every prior, and the command has no cap on sweeps.
    if kind is lz.Ridge or terms == " + (1|g)":
        page, named = folder / "page.html", ("--prior", kind.name)
        simpler = formula_of(rows, 1) + terms
        yield "plot_ppc", fit.plot_ppc
        yield "compare", lambda: lz.compare({"all": fit, "one": lz.fit(simpler, rows, prior)})
        yield "linzoo fit", partial(command, "fit", data, formula, *named, "--effects", "--json")
        yield "--report", partial(command, "fit", data, formula, *named, "--report", page)
        yield "linzoo compare", partial(command, "compare", data, formula, simpler, *named)
    if kind is lz.GPrior:
        found = []
        # Its work doubles with each term, so it grows faster than any case allows for.
        yield "select", lambda: found.append(lz.select(formula_of(rows, 15), rows))
        yield "its summary", lambda: found[0].summary()
        yield "its predict", lambda: found[0].predict(rows)
        yield "its effects", lambda: found[0].effects("x0")
        yield "its r2", lambda: found[0].r2()


def costs(case, size, kind, folder):
    rows = case.make(size)
    rows.to_csv(folder / "rows.csv", index=False)
    gc.collect()
    return {name: measured(call) for name, call in calls(rows, kind, case.groups, folder)}


def grown(small, large, floor, needed):
    ratio = large / max(small, floor / needed / TOO_STEEP)
    return f"**{ratio:.1f}×**" if ratio > TOO_STEEP * needed else f"{ratio:.1f}×"


def listed(case, kinds, folder):
    for kind in kinds:
        small, large = (costs(case, size, kind, folder) for size in case.sizes)
        if not large["fit"]:
            yield [kind.__name__, "fit", "**refused**", "", "", ""]
        for name, cost in large.items():
            if not (cost and small.get(name)):
                continue
            (seconds, peak), (first_seconds, first_peak) = cost, small[name]
            if seconds > SLOW_SECONDS or peak > HUNGRY_MB:
                yield [
                    kind.__name__,
                    name,
                    f"{seconds:.2f} s" if seconds < PATIENCE else "**stopped**",
                    grown(first_seconds, seconds, SLOW_SECONDS, case.growth),
                    f"{peak:,.0f} MB",
                    grown(first_peak, peak, HUNGRY_MB, case.growth),
                ]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    plt.switch_backend("Agg")
    signal.signal(signal.SIGPROF, give_up)
    cases = [name for name in sys.argv[1:] if name in CASES] or CASES
    pairs = [name for name in sys.argv[1:] if name not in CASES] or EVERY_PAIR
    if unknown := set(pairs) - set(EVERY_PAIR):
        sys.exit(f"Neither a case nor a pair: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as folder:
        # Imports and compiling are not what this measures.
        for kind in lz.ZOO:
            if kind.name in pairs:
                for _, call in calls(simulated(40), kind, "(1|g)", Path(folder)):
                    with contextlib.suppress(ValueError):
                        call()
        gc.freeze()
        for name in cases:
            case = CASES[name]
            kinds = [kind for kind in lz.ZOO if kind.name in case.pairs and kind.name in pairs]
            title = "{}: {:,} to {:,}".format(name, *case.sizes)
            header = [title, "Call", "CPU time", "Growth", "Peak memory", "Growth"]
            table(header, listed(case, kinds, Path(folder)))
    print(f"The sweep took {time.process_time():.0f} s of CPU.")
