"""linzoo beside each peer, in one run. `./run python benchmarks/speed.py [GROUP...]`.

Times are medians of finished work: every timed call reads the results that its row names.
Bambi comes with the `benchmark` extra. R's BMS is run if Rscript can load it.
"""

import logging
import os
import platform
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import arviz as az
import numpy as np
import nutpie
import pandas as pd
import planted
import pymc as pm
import statsmodels.api as sm
import statsmodels.formula.api as smf
from metering import metered
from scipy import stats
from sklearn.datasets import load_diabetes
from sklearn.linear_model import BayesianRidge, Ridge, RidgeCV
from sklearn.preprocessing import PolynomialFeatures
from tabulation import line, relative_speed, speed_header
from threadpoolctl import threadpool_info

import linzoo as lz

DIABETES = load_diabetes(return_X_y=True)
RIDGE_CV = RidgeCV(np.logspace(-2, 6, 30))


def seconds(call, budget=1.5, least=3, timer=time.perf_counter):
    """The median time of a call that has run once already."""
    call()
    # BLAS threads spin for a while after their last job, which would slow the next contender.
    time.sleep(0.3)
    times = []
    while len(times) < least or sum(times) < budget:
        began = timer()
        call()
        times.append(timer() - began)
    return float(np.median(times))


def clock(value):
    return f"{value:.3g} s" if value >= 1 else f"{1000 * value:.3g} ms"


def row(work, peer, ours, theirs, goal=0, show=clock):
    """`goal` is the least ratio of their cost to ours. A miss is noted apart from the table."""
    line([work, peer, show(ours), show(theirs), relative_speed(ours, theirs)])
    if theirs / ours < goal:
        print(f"Below its goal of {goal:.3g}×: {work}, beside {peer}", file=sys.stderr)


def per_second(cost):
    return f"{1 / cost:,.0f}/s"


def problem(n, d):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    return X, X @ (rng.normal(size=d) / np.sqrt(d)) + rng.normal(size=n)


def framed(X, y):
    names = [f"x{k}" for k in range(X.shape[1])]
    return f"y ~ {' + '.join(names)}", pd.DataFrame(X, columns=names).assign(y=y)


def ridge():
    def ours(X, y):
        def call():
            fit = lz.fit_arrays(X, y, lz.Ridge())
            return fit.posterior.mean, fit.posterior.sd, fit.log_evidence

        return call

    cases = [
        (442, 10, BayesianRidge(), 2),
        (10**4, 50, BayesianRidge(), 10),
        (10**6, 10, Ridge(), 2),
        (10**6, 100, Ridge(), 2),
        (20_000, 1000, BayesianRidge(), 5),
    ]
    for n, d, peer, goal in cases:
        X, y = DIABETES if n == 442 else problem(n, d)
        work, own = f"`Ridge()` means, sds and evidence, {n:,} × {d:,}", seconds(ours(X, y))
        row(
            work,
            f"scikit-learn `{type(peer).__name__}`",
            own,
            seconds(lambda p=peer, X=X, y=y: p.fit(X, y)),
            goal,
        )
        if n == 10**6:
            row(
                work,
                "`X.T @ X` and `X.T @ y`",
                own,
                seconds(lambda X=X, y=y: (X.T @ X, X.T @ y)),
                1 / 1.2,
            )


def wide_cases():
    X, y = problem(200, 5000)
    common = np.random.default_rng(1).normal(size=(200, 1))
    yield "200 × 5,000", X, y
    yield "200 × 5,000, correlated at 0.999", 0.03 * X + common, y
    yield "200 × 5,000, ten rows repeated", X[np.arange(200) % 190], y
    yield "200 × 5,000, single precision", X.astype(np.float32), y
    yield "200 × 5,000, Fortran order", np.asfortranarray(X), y
    yield "200 × 5,000, a DataFrame", pd.DataFrame(X).add_prefix("x"), y
    for n, d in (50, 500), (500, 20_000), (1000, 1500):
        yield f"{n:,} × {d:,}", *problem(n, d)


def means_and_evidence(X, y):
    fit = lz.fit_arrays(X, y, lz.Ridge())
    return fit.posterior.mean, fit.log_evidence


def wide_ridge():
    for (name, X, y), goal in zip(wide_cases(), (1, 0), strict=False):
        own, theirs = (seconds(partial(call, X, y)) for call in (means_and_evidence, RIDGE_CV.fit))
        row(f"`Ridge()` means and evidence, {name}", "scikit-learn `RidgeCV`", own, theirs, goal)


def wide_shapes():
    """In CPU time, so run it on one core."""

    def with_summary(X, y):
        return lz.fit_arrays(X, y, lz.Ridge()).summary()

    print()
    line(["Data", "Means and evidence", "`RidgeCV`", "linzoo is", "With `summary()`"])
    line(["---"] * 5)
    for name, X, y in wide_cases():
        own, theirs, whole = (
            seconds(partial(call, X, y), 0.5, timer=time.process_time)
            for call in (means_and_evidence, RIDGE_CV.fit, with_summary)
        )
        line([name, clock(own), clock(theirs), relative_speed(own, theirs), clock(whole)])


def formula():
    for data, goal in ((DIABETES, 2), (problem(10**6, 20), 10)):
        text, table = framed(*data)
        own = seconds(lambda text=text, table=table: lz.fit(text, table).summary())
        theirs = seconds(lambda text=text, table=table: smf.ols(text, table).fit().conf_int())
        row(
            "`Reference()`, formula to summary, {:,} × {}".format(*data[0].shape),
            "statsmodels OLS",
            own,
            theirs,
            goal,
        )


def bambi():
    if not find_spec("bambi"):
        return print("Bambi is not installed: pip install -e '.[benchmark]'", file=sys.stderr)
    import bambi as bmb

    text, table = framed(*DIABETES)
    own = seconds(
        lambda: lz.fit(
            text, table, lz.IndependentNormal(0, 1000, stats.halfnorm(scale=100))
        ).summary()
    )

    def theirs(**options):
        normal = bmb.Prior("Normal", mu=0, sigma=1000)
        priors = {
            "Intercept": normal,
            "common": normal,
            "sigma": bmb.Prior("HalfNormal", sigma=100),
        }
        model = bmb.Model(text, table, priors=priors, center_predictors=False)
        return az.summary(model.fit(random_seed=1, progressbar=False, **options))

    work = "`IndependentNormal`, formula to summary, diabetes"
    row(work, "Bambi at its defaults", own, seconds(theirs), 500)
    row(work, "Bambi with nutpie", own, seconds(lambda: theirs(inference_method="nutpie")), 100)


def predict():
    (X, y), new = DIABETES, 0.05 * problem(10**6, 10)[0]
    results, design = sm.OLS(y, sm.add_constant(X)).fit(), sm.add_constant(new)
    theirs = seconds(lambda: results.get_prediction(design).conf_int(obs=True))
    times = {}
    for kind in (lz.Reference, lz.Ridge, lz.IndependentNormal, lz.Horseshoe):
        fit = lz.fit_arrays(X, y, planted.weak(kind, X, y))
        # The new rows resemble the old, correlations included.
        rows = (new / 0.05) @ np.linalg.cholesky(np.cov(X.T)).T
        times[kind] = seconds(lambda fit=fit, rows=rows: fit.predict(rows))
    conjugate = times.pop(lz.Reference)
    row("`predict` on 10⁶ rows, `Reference`", "statsmodels `get_prediction`", conjugate, theirs, 2)
    for kind, own in times.items():
        row(f"`predict` on 10⁶ rows, `{kind.__name__}`", "our `Reference`", own, conjugate, 1 / 20)


def least_ess(idata):
    ess = az.ess(idata, var_names=["intercept", "beta", "sigma"])
    return min(float(values.min()) for values in ess.data_vars.values())


def plain_cost(fit):
    """Seconds of sampling per effective draw, for the template under nutpie's defaults."""
    compiled, costs = nutpie.compile_pymc_model(fit.to_pymc()), []
    for seed in (1, 2, 3):
        began = time.perf_counter()
        idata = nutpie.sample(compiled, seed=seed, progress_bar=False)
        costs.append((time.perf_counter() - began) / least_ess(idata))
    return np.median(costs)


def nuts():
    cases = [
        ("diabetes", DIABETES, 10),
        ("20,000 × 20, independent columns", problem(20_000, 20), 50),
        (
            "20,000 × 20, correlated at 0.5",
            planted.regression(20_000, 20, np.random.default_rng(0)),
            50,
        ),
    ]
    for name, data, goal in cases:
        for kind in (lz.NIG, lz.Ridge):
            fit = lz.fit_arrays(*data, planted.weak(kind, *data))
            runs = [fit.sample_nuts(seed=seed) for seed in (1, 2, 3)]
            own = np.median([run.posterior.attrs["sampling_time"] / least_ess(run) for run in runs])
            row(
                f"`sample_nuts` effective draws, `{kind.__name__}`, {name}",
                "the plain template",
                own,
                plain_cost(fit),
                goal,
                per_second,
            )
    sizes = iter(range(400, 442))

    def new_fit():
        n = next(sizes)
        return lz.fit_arrays(DIABETES[0][:n], DIABETES[1][:n], lz.Ridge())

    own = seconds(lambda: new_fit().sample_nuts())
    theirs = seconds(
        lambda: pm.sample(model=new_fit().to_pymc(), chains=4, progressbar=False, random_seed=1)
    )
    row("A second `sample_nuts`, on new rows", "a second `pm.sample`", own, theirs, 5)


def gibbs():
    X, y = DIABETES
    # Every product and square but that of the indicator, as in Efron and others (2004).
    quadratic = np.delete(PolynomialFeatures(include_bias=False).fit_transform(X), 20, axis=1)

    def cost(columns, prior):
        def draws(seed):
            fit = lz.fit_arrays(columns, y, prior, seed=seed, progress=False)
            return fit.draws(len(fit.posterior.weights))

        return np.median(
            [seconds(lambda s=s: draws(s), 0.3) / least_ess(draws(s)) for s in (1, 2, 3)]
        )

    for columns in (X, quadratic):
        laplace, size = cost(columns, lz.Laplace()), f"diabetes, {columns.shape[1]} columns"
        plain = plain_cost(lz.fit_arrays(columns, y, lz.Laplace()))
        row(
            f"`Laplace` twin's effective draws, {size}",
            "the plain template",
            laplace,
            plain,
            20,
            per_second,
        )
        row(
            f"`Horseshoe` twin's effective draws, {size}",
            "our `Laplace`",
            cost(columns, lz.Horseshoe()),
            laplace,
            1 / 6,
            per_second,
        )


def judging():
    fit = lz.fit_arrays(DIABETES[0][:, :9], DIABETES[1])
    idata = fit.draws(seed=1)
    row(
        "Judging 4,000 draws of 10 coefficients",
        "`az.summary`",
        seconds(lambda: fit.crosscheck(idata)),
        seconds(lambda: az.summary(idata)),
        1,
    )


def select():
    text, table = framed(*problem(500, 20))
    fixed, jzs = (
        seconds(lambda g=g: lz.select(text, table, lz.GPrior(g)).inclusion) for g in ("n", "jzs")
    )
    script = (
        "library(BMS); d <- read.csv(commandArgs(TRUE)); cat(system.time(bms(d, "
        'mcmc="enumerate", g="UIP", user.int=FALSE))[["elapsed"]])'
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        table[["y", *table.columns[:-1]]].to_csv(path, index=False)
        try:
            done = subprocess.run(["Rscript", "-e", script, path], capture_output=True, check=True)
            row("`select`, 2²⁰ subsets, fixed g", "R's BMS", fixed, float(done.stdout), 100)
        except (FileNotFoundError, subprocess.CalledProcessError):
            print("Rscript with the BMS package was not found.", file=sys.stderr)
    row('`select`, 2²⁰ subsets, `"jzs"`', "our fixed g", jzs, fixed, 1 / 20)


def command():
    text, table = framed(*DIABETES)
    script = (
        "import sys, pandas, statsmodels.formula.api as smf; print(smf.ols(sys.argv[2], "
        "pandas.read_csv(sys.argv[1])).fit().summary())"
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        table.to_csv(path, index=False)
        own, theirs = (
            seconds(
                lambda start=start: subprocess.run(
                    [sys.executable, *start, path, text], capture_output=True, check=True
                ),
                least=7,
            )
            for start in (["-m", "linzoo", "fit"], ["-c", script])
        )
    row("`linzoo fit` on a small CSV, whole process", "pandas and statsmodels", own, theirs, 1.5)


def in_new_process(script, cache):
    """What the script prints. Compiled code is kept in, and read from, the given folder."""
    folders = {
        "NUMBA_CACHE_DIR": f"{cache}/numba",
        "PYTENSOR_FLAGS": f"base_compiledir={cache}/pytensor",
    }
    return subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | folders,
        capture_output=True,
        text=True,
        check=True,
    ).stdout.split()


def first_calls():
    script = """
import time, linzoo as lz
from linzoo.datasets import penguins
formula, birds = "body_mass_g ~ flipper_length_mm + species", penguins()
for _ in range(2):
    began = time.perf_counter()
    {}
    print(time.perf_counter() - began)
"""
    print()
    line(["Call", "First ever", "First in a process", "Again"])
    line(["---"] * 4)
    for call in (
        "lz.fit(formula, birds, lz.Ridge()).summary()",
        "lz.fit(formula, birds, lz.Horseshoe()).summary()",
        "lz.select(formula, birds).summary()",
        "lz.fit(formula, birds, lz.Ridge()).crosscheck()",
    ):
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (in_new_process(script.format(call), cache) for _ in range(2))
        line([f"`{call}`", *(clock(float(each)) for each in (cold[0], *warm))])


def memory():
    def traced(call):
        tracemalloc.start()
        began = time.perf_counter()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return clock(time.perf_counter() - began), f"{peak / 1e6:,.0f} MB"

    print()
    line(["Work", "Time", "Memory beyond the data"])
    line(["---"] * 3)
    for n, d in ((10**6, 100), (200, 5000)):
        X, y = problem(n, d)
        line(
            [
                f"`Ridge()` fit, {n:,} × {d:,} ({X.nbytes / 1e6:,.0f} MB)",
                *traced(lambda X=X, y=y: lz.fit_arrays(X, y, lz.Ridge()).posterior.sd),
            ]
        )
    for prior in (lz.Ridge(), lz.Horseshoe()):
        fit = lz.fit_arrays(*problem(10**6, 10), prior)
        for method in (fit.loo, fit.ppc):
            line([f"`{method.__name__}`, `{prior!r}`, 10⁶ × 10", *traced(method)])
    script = """
import time, threading, numpy as np, psutil, linzoo as lz
rng, peak = np.random.default_rng(0), [0]
def watch():
    while not time.sleep(0.01):
        peak[0] = max(peak[0], psutil.Process().memory_info().rss)
threading.Thread(target=watch, daemon=True).start()
X = rng.normal(size=(200, 2000))
began = time.perf_counter()
table = lz.fit_arrays(X, 2 * X[:, :5].sum(axis=1) + rng.normal(size=200), lz.Horseshoe()).summary()
print(time.perf_counter() - began, peak[0], (table["mcse"] / table["sd"])[:-2].max())
"""
    with tempfile.TemporaryDirectory() as cache:
        took, peak, error = map(float, in_new_process(script, cache))
    line(
        [
            f"`Horseshoe()` fit and summary, 200 × 2,000, to an error of {error:.1%} sd",
            clock(took),
            f"{peak / 1e6:,.0f} MB, the whole process",
        ]
    )


def ppc_memory():
    print()
    line(["Work", "CPU time", "Memory beyond the data"])
    line(["---"] * 3)
    cases = {
        "independent columns": lambda: problem(20_000, 2000),
        "correlated at 0.5": lambda: planted.regression(20_000, 2000, np.random.default_rng(0)),
    }
    for name, make in cases.items():
        took, peak = metered(lz.fit_arrays(*make(), lz.Ridge()).ppc)
        work = f"`ppc`, 20,000 × 2,000, {name}"
        line([work, clock(took), f"{peak:,.0f} MB"])
        if peak > 300:
            print(f"Above its goal of 300 MB: {work}", file=sys.stderr)


GROUPS = [
    ridge,
    wide_ridge,
    wide_shapes,
    formula,
    bambi,
    predict,
    nuts,
    gibbs,
    judging,
    select,
    command,
    first_calls,
    memory,
    ppc_memory,
]

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    blas = next(each for each in threadpool_info() if each["user_api"] == "blas")
    print(
        f"{os.cpu_count()} cores, {platform.machine()}, {blas['internal_api']} "
        f"{blas.get('architecture')}\n"
    )
    speed_header()
    named = {group.__name__: group for group in GROUPS}
    for name in sys.argv[1:] or named:
        named[name]()
