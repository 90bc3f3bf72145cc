"""Milliseconds for every method and prior, on awkward inputs, to find the outliers.

`./run python benchmarks/sweep.py [CASE...]`. Each time is of one call. A dash is a refusal.
"""

import contextlib
import io
import sys
import tempfile
import time
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import planted
from tabulation import table

import linzoo as lz
from linzoo.cli import main
from linzoo.data import read_formula


def plain(n, d):
    X, y = planted.regression(n, d, np.random.default_rng(0))
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def awkward(n):
    """Single precision, with a nearly collinear column at a large offset, and weights."""
    rows = plain(n, 12).eval("near = x0 + 0.001 * x1**2 + 10000").astype(np.float32)
    return rows.assign(weight=np.linspace(0.5, 2, n))


CASES = {
    "small": lambda: plain(30, 3),
    "tall": lambda: plain(100_000, 20),
    "taller": lambda: plain(1_000_000, 20),
    "square": lambda: plain(2000, 150),
    "wide": lambda: plain(50, 300),
    "awkward": lambda: awkward(20_000),
    "levels": lambda: plain(50_000, 3).assign(group=[f"g{k % 200}" for k in range(50_000)]),
}


def milliseconds(call):
    began = time.perf_counter()
    try:
        call()
    except ValueError:
        return "–"
    plt.close("all")
    return f"{1000 * (time.perf_counter() - began):,.0f}"


def methods(rows, kind, folder):
    options = {"weights": "weight" if "weight" in rows else None, "progress": False}
    prior, made = kind.suited_to(read_formula("y ~ .", rows, **options).summary, True), {}
    times = {"fit": milliseconds(lambda: made.update(fit=lz.fit("y ~ .", rows, prior, **options)))}
    if not made:
        return times
    fit, some = made["fit"], rows[:20]
    calls = {
        "summary": fit.summary,
        "evidence": lambda: fit.log_evidence,
        "cov": lambda: fit.posterior.cov,
        "predict": lambda: fit.predict(rows),
        "line": lambda: fit.predict(rows[:1000], noise=False),
        "joint": lambda: fit.predictive(some).logpdf(some["y"]),
        "draws": lambda: made.update(draws=fit.draws(seed=1)),
        "judge": lambda: fit.crosscheck(made["draws"]),
        "loo": fit.loo,
        "ppc": fit.ppc,
        "curve": fit.penalty_curve,
        "update": lambda: fit.update(some),
        "save": lambda: fit.save(folder / "fit"),
        "load": lambda: lz.load(folder / "fit"),
        "to_pymc": fit.to_pymc,
        "plots": lambda: (fit.plot_coefficients(), fit.plot_predictive(), fit.plot_ppc()),
    }
    return times | {name: milliseconds(call) for name, call in calls.items()}


def others(rows, folder):
    path, saved, made = str(folder / "rows.csv"), str(folder / "fit"), {}
    rows.to_csv(path, index=False, float_format="%.6g")
    formula = f"y ~ {' + '.join(rows.columns.drop('y')[:16])}"
    commands = [
        ["fit", path, "y ~ .", "--prior", "ridge", "--save", saved],
        ["fit", path, "y ~ .", "--prior", "ridge", "--report", str(folder / "page.html")],
        ["predict", saved, path],
        ["compare", path, formula, "y ~ x0"],
    ]
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        times = [milliseconds(lambda command=command: main(command)) for command in commands]
    times.append(milliseconds(lambda: made.update(found=lz.select(formula, rows))))
    for call in (lambda: made["found"].summary(), lambda: made["found"].predict(rows[:1000])):
        times.append(milliseconds(call) if made else "–")
    header = ["linzoo fit", "--report", "linzoo predict", "linzoo compare", "select", "its summary"]
    table([*header, "its predict, 1,000 rows"], [times])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    plt.switch_backend("Agg")
    with tempfile.TemporaryDirectory() as name:
        kinds = [kind for kind in lz.ZOO if not kind.takes_groups]
        # Imports and compiling are not what this measures.
        for kind in kinds:
            methods(CASES["small"](), kind, Path(name))
        for case in sys.argv[1:] or CASES:
            rows = CASES[case]()
            results = {kind.__name__: methods(rows, kind, Path(name)) for kind in kinds}
            header = max(map(list, results.values()), key=len)
            table([case, *header], [[kind, *times.values()] for kind, times in results.items()])
            others(rows, Path(name))
