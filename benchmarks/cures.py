"""The cures for a flagged check: coverage and speed. `./run python benchmarks/cures.py [STUDY...]`.

A `coverage_` study simulates data with one misfit, and fits them with `Reference()` and with the
cure. A `speed_` study times the cure beside a peer, and needs the `benchmark` extra.
"""

import logging
import subprocess
import sys
import tempfile
import warnings

import numpy as np
import speed
from scipy import signal
from tabulation import table

import linzoo as lz


def coverage_student_t(sets=1000, n=100, new=20):
    cases = [
        ("Normal", "`Reference()`", lz.Reference()),
        ("t, 3 df", "`Reference()`", lz.Reference()),
        ("t, 3 df", "`StudentT()`", lz.StudentT()),
    ]

    def one(noise, prior, seed):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(n + new, 2))
        errors = rng.normal(size=n + new) if noise == "Normal" else rng.standard_t(3, n + new)
        y = 1 + X @ [2, -1] + errors
        fit = lz.fit_arrays(X[:n], y[:n], prior, seed=seed)
        slope, ahead = fit.summary().loc["x0"], fit.predict(X[n:])
        return [
            slope["lower"] < 2 < slope["upper"],
            np.mean((ahead["lower"] < y[n:]) & (y[n:] < ahead["upper"])),
            fit.ppc()["flagged"].any(),
            slope["upper"] - slope["lower"],
        ]

    def cells(noise, name, prior):
        *shares, width = np.mean([one(noise, prior, seed) for seed in range(sets)], axis=0)
        return [noise, name, *(f"{share:.1%}" for share in shares), f"{width:.3f}"]

    print(f"{sets:,} sets of {n} rows, each with {new} more to predict.\n")
    header = ["Noise", "Model", "Slope covered", "Predictions covered", "Flagged", "Slope's width"]
    table(header, (cells(*case) for case in cases))


def speed_student_t():
    import arviz as az
    import bambi as bmb

    def ours(text, data):
        return speed.seconds(lambda: lz.fit(text, data, lz.StudentT(), progress=False).summary())

    def theirs():
        model = bmb.Model(text, data, family="t")
        return az.summary(model.fit(random_seed=1, progressbar=False, inference_method="nutpie"))

    text, data = speed.framed(*speed.DIABETES)
    work = "`StudentT`, formula to summary, diabetes"
    speed.row(work, "Bambi with nutpie", ours(text, data), speed.seconds(theirs), 30)
    for n in (4420, 10**5, 10**6):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(n, 10))
        took = ours(*speed.framed(X, X.sum(axis=1) + rng.standard_t(4, n)))
        print(f"{n:,} rows and 10 columns: {speed.clock(took)}", flush=True)


def coverage_heteroskedastic(sets=1000, n=100, new=20):
    cases = [
        ("Constant sd", "`Reference()`", lz.Reference()),
        ("sd = exp(x/2)", "`Reference()`", lz.Reference()),
        ("sd = exp(x/2)", "`Heteroskedastic()`", lz.Heteroskedastic()),
    ]

    def one(noise, prior, seed):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(n + new, 2))
        sds = 1.0 if noise == "Constant sd" else np.exp(X[:, 0] / 2)
        y = 1 + X @ [2, -1] + sds * rng.normal(size=n + new)
        fit = lz.fit_arrays(X[:n], y[:n], prior, seed=seed)
        slope, ahead = fit.summary().loc["x0"], fit.predict(X[n:])
        covered, noisy = (ahead["lower"] < y[n:]) & (y[n:] < ahead["upper"]), X[n:, 0] > 1
        seen = [slope["lower"] < 2 < slope["upper"], covered.mean(), fit.ppc()["flagged"].any()]
        return [*seen, slope["upper"] - slope["lower"], covered[noisy].sum(), noisy.sum()]

    def cells(noise, name, prior):
        results = [one(noise, prior, seed) for seed in range(sets)]
        slope, ahead, flagged, width, covered, noisy = np.mean(results, axis=0)
        shares = slope, ahead, covered / noisy, flagged
        return [noise, name, *(f"{share:.1%}" for share in shares), f"{width:.3f}"]

    print(f"{sets:,} sets of {n} rows, each with {new} more to predict.\n")
    covered = ["Slope covered", "Predictions covered", "Those with x > 1"]
    table(["Noise", "Model", *covered, "Flagged", "Slope's width"], (cells(*c) for c in cases))


def speed_heteroskedastic():
    import arviz as az
    import bambi as bmb

    def ours(text, data, spread):
        prior = lz.Heteroskedastic(spread)
        return speed.seconds(lambda: lz.fit(text, data, prior, progress=False).summary())

    def theirs(spread):
        model = bmb.Model(bmb.Formula(text, f"sigma ~ {spread}"), data)
        return az.summary(model.fit(random_seed=1, progressbar=False, inference_method="nutpie"))

    text, data = speed.framed(*speed.DIABETES)
    spreads = {"one": "x2", "two": "x2 + x8", "all ten": text.removeprefix("y ~ ")}
    for name, spread in spreads.items():
        work = f"`Heteroskedastic`, formula to summary, diabetes, spread on {name}"
        peer = speed.seconds(lambda spread=spread: theirs(spread))
        speed.row(work, "Bambi with nutpie", ours(text, data, spread), peer, 30)
    for n in (4420, 10**5, 10**6):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(n, 10))
        rows = speed.framed(X, X.sum(axis=1) + np.exp(X[:, 2] / 2) * rng.normal(size=n))
        times = [f"{name} {speed.clock(ours(*rows, spread))}" for name, spread in spreads.items()]
        print(f"{n:,} rows and 10 columns, spread on {', '.join(times)}", flush=True)


def ar_errors(rng, rho, n):
    innovations = rng.normal(size=n)
    innovations[0] /= np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], innovations)


def coverage_autoregressive(sets=1000, n=100, new=20):
    cases = [
        (0.0, "`Reference()`", lz.Reference()),
        (0.7, "`Reference()`", lz.Reference()),
        (0.7, "`Autoregressive()`", lz.Autoregressive()),
    ]

    def one(rho, prior, seed):
        rng = np.random.default_rng(seed)
        # Dependent errors narrow a slope's interval falsely only if its column is dependent too.
        X = np.column_stack([ar_errors(rng, 0.7, n + new), rng.normal(size=n + new)])
        y = 1 + X @ [2, -1] + ar_errors(rng, rho, n + new)
        fit = lz.fit_arrays(X[:n], y[:n], prior, seed=seed)
        slope, ahead = fit.summary().loc["x0"], fit.predict(X[n:])
        covered = ((ahead["lower"] < y[n:]) & (y[n:] < ahead["upper"])).to_numpy()
        seen = [slope["lower"] < 2 < slope["upper"], covered.mean(), covered[0]]
        widths = slope["upper"] - slope["lower"], ahead["upper"][0] - ahead["lower"][0]
        return [*seen, fit.ppc()["flagged"].any(), *widths]

    def cells(rho, name, prior):
        means = np.mean([one(rho, prior, seed) for seed in range(sets)], axis=0)
        shares, widths = [f"{x:.1%}" for x in means[:4]], [f"{x:.3f}" for x in means[4:]]
        return [f"ρ = {rho:g}", name, *shares, *widths]

    print(f"{sets:,} sets of {n} rows, each with {new} more to predict.\n")
    covered = ["Slope covered", "Predictions covered", "The next row covered"]
    header = ["Noise", "Model", *covered, "Flagged", "Slope's width", "The next row's width"]
    table(header, (cells(*case) for case in cases))


ARIMA = """
data <- read.csv(commandArgs(TRUE)[1])
once <- function() system.time({
  arima(data$y, order = c(1, 0, 0), xreg = model.matrix(y ~ ., data)[, -1])
})[["elapsed"]]
cat(median(replicate(3, once())))
"""


def speed_autoregressive():
    import statsmodels.api as sm

    def series(n, d):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(n, d))
        return speed.framed(X, X.sum(axis=1) + ar_errors(rng, 0.7, n))

    def ours(text, data):
        prior = lz.Autoregressive()
        return speed.seconds(lambda: lz.fit(text, data, prior, progress=False).summary())

    def glsar(text, data):
        return speed.seconds(lambda: sm.GLSAR.from_formula(text, data, rho=1).iterative_fit().bse)

    def arima(data):
        with tempfile.TemporaryDirectory() as folder:
            data.to_csv(path := f"{folder}/data.csv", index=False)
            command = ["Rscript", "-e", ARIMA, path]
            return float(subprocess.run(command, capture_output=True, check=True).stdout)

    for d in (2, 10):
        text, data = series(10**5, d)
        work, took = f"`Autoregressive`, formula to summary, 10⁵ × {d}", ours(text, data)
        speed.row(work, "statsmodels' `GLSAR`", took, glsar(text, data), 2)
        speed.row(work, "R's `arima`", took, arima(data), 2)
    for n in (10**4, 10**5, 10**6):
        print(f"{n:,} rows and 10 columns: {speed.clock(ours(*series(n, 10)))}", flush=True)


# Each study is a function above this line.
if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    studies = {k: f for k, f in dict(globals()).items() if k.startswith(("coverage_", "speed_"))}
    if unknown := [name for name in sys.argv[1:] if name not in studies]:
        sys.exit(f"There is no study {unknown[0]}. The choices are: {', '.join(studies)}.")
    for name in sys.argv[1:] or studies:
        print(f"\n## {name}\n")
        studies[name]()
