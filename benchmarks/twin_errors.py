"""Whether `lz.twin` states honest errors: on zoo templates, whose answers are known exactly.

Run `./run python benchmarks/twin_errors.py [--seeds 50] [NAME...]`. The tests share its cases.
"""

import argparse
from functools import cache

import numpy as np
import pandas as pd
import planted
import pymc as pm
from scipy import stats
from tabulation import table

import linzoo as lz

ROWS = 40
# Both sides round, and the zoo's grids are good to about this share of an sd.
ROUNDING = 1e-8


def example():
    rng = np.random.default_rng(0)
    X, y = planted.regression(ROWS, 3, rng)
    g, h = np.arange(ROWS) % 8, np.arange(ROWS) // 8
    y = y + rng.normal(size=8)[g] + rng.normal(size=5)[h]
    sizes = {"w": rng.uniform(0.5, 2, ROWS), "n": rng.integers(1, 4, ROWS)}
    return pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=y, g=g, h=h, **sizes)


LINE = "y ~ a + b + c"
HALF_CAUCHY = stats.halfcauchy(scale=2.5)
# Each has a formula, a prior, and any options of the fit.
CASES = {
    "reference": (LINE, lz.Reference(), {}),
    "nig_weights": (LINE, lz.NIG(0.3, [0.1, 2, 0.5, 1], a0=2, b0=3), {"weights": "w"}),
    "nig_matrix_counts": (LINE, lz.NIG([1, 0, 0, 2], np.eye(4) + 0.4, a0=3, b0=2), {"counts": "n"}),
    "ridge": (LINE, lz.Ridge(), {}),
    "ridge_fixed_no_intercept": (f"{LINE} - 1", lz.Ridge(2.0, a0=2, b0=3), {}),
    "normal_known_sigma": (LINE, lz.IndependentNormal(0, 3, sigma=1.3), {"weights": "w"}),
    "normal_half_cauchy": (
        LINE,
        lz.IndependentNormal(0.2, [np.inf, 1, 2, np.inf], sigma=HALF_CAUCHY),
        {},
    ),
    "g_prior": (LINE, lz.GPrior(), {}),
    "hyper_g": (LINE, lz.GPrior("hyper-g"), {"weights": "w"}),
    "multilevel": ("y ~ a + (1|g)", lz.Multilevel(sd=10, a0=2, b0=2), {}),
    "multilevel_known_sigma": ("y ~ a + (1|g)", lz.Multilevel(sigma=1.3), {"weights": "w"}),
    "multilevel_crossed": ("y ~ a + (1|g) + (1|h)", lz.Multilevel(), {}),
    "multilevel_slopes": ("y ~ a + (a||g)", lz.Multilevel(), {}),
    "heteroskedastic": (LINE, lz.Heteroskedastic(spread="a", sd=10, a0=2, b0=2), {}),
    "heteroskedastic_two": (LINE, lz.Heteroskedastic(spread="a + b"), {"weights": "w"}),
    "autoregressive": (LINE, lz.Autoregressive(sd=10, a0=2, b0=2), {}),
    "autoregressive_known_sigma": (LINE, lz.Autoregressive(sigma=1.3), {}),
}
# Without their Gaussian block, these test the sampling that a logistic regression relies on.
WITHOUT_BLOCK = {f"{name}_sampled": CASES[name] for name in ["nig_weights", "ridge", "hyper_g"]}
CASES |= WITHOUT_BLOCK
FAR = 1e9


def fit_and_template(name):
    formula, prior, options = CASES[name]
    fit = lz.fit(formula, example(), prior, progress=False, **options)
    with fit.to_pymc() as model:
        if name in WITHOUT_BLOCK:
            # A bound so far out moves no mass, but the density is no longer quadratic.
            inside = abs(model["intercept"]) + abs(model["beta"]).sum() < FAR
            pm.Potential("bound", pm.math.switch(inside, 0.0, -np.inf))
    return fit, model


@cache
def exact_moments(fit):
    """The unknown parameters' names, and each value's mean, sd and interquartile range."""
    unknown = [each for each in fit.solved.parameters if not each.known]
    marginals = [each.marginal(k) for each in unknown for k in range(len(each.labels))]
    moments = [(each.mean(), each.std(), np.ptp(each.ppf([0.25, 0.75]))) for each in marginals]
    return [each.name for each in unknown], moments


def errors(fit, twin):
    """A row for the evidence and for each mean and sd: both values, the gap and the stated error.

    A moment's gap and error are in posterior sds. The twin states no error for an sd, which is
    held to its mean's error or to the tolerance of sampling, whichever is larger. Where the sd is
    infinite, the unit is the interquartile range.
    """
    names, moments = exact_moments(fit)
    summary = twin.summary(names=names)
    evidence = fit.posterior.log_normaliser[0], twin.log_evidence, twin.log_evidence_error
    rows = {("evidence", ""): (*evidence, 1.0)}
    for (mean, sd, spread), (label, ours) in zip(moments, summary.iterrows(), strict=True):
        unit = sd if np.isfinite(sd) else spread
        stated = ours["mcse"] / unit
        rows["mean", label] = mean, ours["mean"], stated, unit
        rows["sd", label] = sd, ours["sd"], max(stated, twin.solution.tolerance), unit
    found = pd.DataFrame(rows, index=["exact", "twin", "stated", "unit"]).T.sort_index()
    gap = (found["twin"] - found["exact"]) / found["unit"]
    return found.assign(gap=gap, z=gap / np.hypot(found["stated"], ROUNDING))


def study(name, seeds):
    fit, model = fit_and_template(name)
    runs, methods, refused = [], set(), 0
    for seed in range(seeds):
        try:
            twin = lz.twin(model, seed=seed, progress=False)
        except lz.NoTwinError:
            refused += 1
            continue
        methods.add(twin.method)
        runs.append(errors(fit, twin))
    return methods, refused, runs


def counts(name, refused, runs):
    """The row's start. A moment is invented if the twin gives a number and none exists."""
    every = pd.concat(runs)
    exists, given = np.isfinite(every["exact"]), every["twin"].notna()
    withheld, invented = (exists & ~given).sum(), (given & ~exists).sum()
    return [f"`{name}`", len(runs) + refused, refused, withheld, invented], every[exists & given]


def sampled_row(name, refused, runs):
    start, every = counts(name, refused, runs)
    scores = [every["z"][kind] for kind in ["evidence", "mean", "sd"]]
    return [*start, *(f"{np.sqrt(np.mean(z**2)):.2f}, {z.abs().max():.1f}" for z in scores)]


def exact_row(name, refused, runs):
    start, every = counts(name, refused, runs)
    parts = [every.loc[kind] for kind in ["evidence", "mean", "sd"]]
    worst = [part.iloc[part["gap"].abs().argmax()] for part in parts]
    pairs = [f"{abs(each['gap']):.0e}, {each['stated']:.0e}" for each in worst]
    return [*start, *pairs, f"{every['z'].abs().max():.2f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CASES))
    parser.add_argument("--seeds", type=int, default=50)
    options = parser.parse_args()
    sampled, exact = [], []
    for name in options.names or CASES:
        methods, refused, runs = study(name, options.seeds)
        if not runs:
            raise SystemExit(f"Every twin of {name} was refused.")
        if "importance sampling" in methods:
            sampled.append(sampled_row(name, refused, runs))
        else:
            exact.append(exact_row(name, refused, runs))

    start = ["Template", "Seeds", "Refused", "Moments withheld", "Moments invented"]
    kinds = ["Evidence", "Means", "Sds"]
    if sampled:
        table([*start, *(f"{kind}: rms z, largest" for kind in kinds)], sampled)
    if exact:
        table([*start, *(f"{kind}: error, stated" for kind in kinds), "Largest z"], exact)


if __name__ == "__main__":
    main()
