"""The cures for a flagged check: coverage and speed. `./run python benchmarks/cures.py [STUDY...]`.

A `coverage_` study simulates data with one misfit, and fits them with `Reference()` and with the
cure. A `speed_` study times the cure beside a peer, and needs the `benchmark` extra.
"""

import logging
import sys
import warnings

import numpy as np
import speed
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
