"""How often the checks are right. Run `./run python benchmarks/calibration.py [STUDY...]`.

Each study prints a Markdown table. Most take minutes of CPU, and `false_alarms` about twelve.
"""

import logging
import os
import sys
import time
import warnings
from collections import Counter
from functools import partial
from pathlib import Path

import arviz as az
import misfits
import mistakes
import numpy as np
import planted
import pymc as pm
from sklearn.datasets import load_diabetes
from tabulation import table

import linzoo as lz
from linzoo.datasets import penguins
from linzoo.priors.families import WithLocalScales

SIZES = [(12, 3), (30, 4), (200, 10)]
PRECISE = {"tolerance": 0.004, "progress": False}
CONJUGATE = [lz.Reference(), lz.NIG(0.5, 0.1, 3, 2), lz.Ridge(2.0), lz.GPrior("n")]


def new_fit(kind, trial, size):
    rng = np.random.default_rng(trial)
    X, y = planted.regression(*size, rng)
    prior = kind if isinstance(kind, lz.Prior) else planted.weak(kind, X, y)
    return lz.fit_arrays(X, y, prior, seed=trial, progress=False), rng


def tally(statuses):
    counts = Counter(statuses)
    return [counts.total(), counts["fail"], counts["inconclusive"]]


def tally_correct(kinds, draw, trials):
    """Every trial has new data, a new twin and new draws."""

    def status(trial):
        fit, rng = new_fit(kinds[trial // 3 % len(kinds)], trial, SIZES[trial % 3])
        # A Gibbs twin's draws come from a second run, so that the twin's own error counts.
        rows = fit.rows()
        source = (
            lz.fit_arrays(rows.X, rows.y, fit.prior, seed=trial + 10**6, **PRECISE)
            if fit.posterior.tolerance
            else fit
        )
        trace = draw(source, rng)
        verdict = fit.crosscheck(trace)
        if verdict.status == "fail":
            print(f"Trial {trial}, {fit.prior!r}: {verdict.findings[0]}", file=sys.stderr)
        return verdict.status

    return tally(map(status, range(trials)))


def false_alarms(trials=2000):
    exact = [kind for kind in planted.ON_ARRAYS if not issubclass(kind, WithLocalScales)]
    rows = [
        ["Independent", *tally_correct(exact, planted.independent, trials)],
        ["Sticky, repeating 60% of draws", *tally_correct(exact, planted.sticky, trials)],
        ["AR(1) at 0.7", *tally_correct(CONJUGATE, planted.autoregressive, trials)],
    ]
    table(["Correct draws", "Trials", "Fail", "Inconclusive"], rows)


def gibbs_false_alarms(trials=1000):
    kinds = [kind for kind in lz.ZOO if issubclass(kind, WithLocalScales)]
    row = ["Independent, Gibbs twins", *tally_correct(kinds, planted.independent, trials)]
    table(["Correct draws", "Trials", "Fail", "Inconclusive"], [row])


def nuts(trials=75):
    rows = []
    for kind in planted.ON_ARRAYS:
        verdicts = [
            new_fit(kind, k, ((12, 4), (30, 4), (200, 4))[k % 3])[0].crosscheck()
            for k in range(trials)
        ]
        rows.append(
            [
                kind.__name__,
                *tally(v.status for v in verdicts),
                sum(v.divergences > 0 for v in verdicts),
            ]
        )
    table(["NUTS on the template", "Runs", "Fail", "Inconclusive", "With divergences"], rows)


def real_data():
    X, y = load_diabetes(return_X_y=True)
    birds = lz.fit("body_mass_g ~ flipper_length_mm + bill_length_mm + species", penguins()).rows()
    rows = []
    for kind in planted.ON_ARRAYS:
        verdicts = [
            lz.fit_arrays(*each, planted.weak(kind, *each)).crosscheck()
            for each in ((birds.X, birds.y), (X, y))
        ]
        rows.append(
            [kind.__name__, *(f"{v.status}, {v.divergences} divergences" for v in verdicts)]
        )
    table(["Pair", "Penguins", "Diabetes"], rows)


def groups():
    def outcome(*case):
        verdict = planted.grouped(*case).crosscheck()
        if {layer.status for layer in verdict.layers.values()} != {"pass"}:
            print(case, verdict, file=sys.stderr)
        return verdict.status, verdict.divergences, f"{verdict.effective_draws:,.0f}"

    rows = (
        [case[0], f"`{case[2]}`", *outcome(*case, True), *outcome(*case, False)]
        for case in planted.GROUPED
    )
    table(["Data", "Terms", "As given", "Divergences", "ESS", "Weak", "Divergences", "ESS"], rows)


def power(trials=300):
    rows = []
    for name, (fault, *size) in planted.FAULTY_DRAWS.items():
        fits = (new_fit(lz.Reference(), k, size) for k in range(trials))
        caught = sum(fit.crosscheck(fault(fit, rng)).status == "fail" for fit, rng in fits)
        rows.append([name, f"{caught / trials:.1%}"])
    table(["Fault in 4,000 draws", f"Caught, of {trials}"], rows)


def planted_mistakes():
    X, y = planted.regression(30, 3, np.random.default_rng(0))
    rows = []
    for mistake in mistakes.MISTAKES:
        model = mistake.model(X, y)
        idata = pm.sample(
            model=model, chains=4, random_seed=1, progressbar=False, target_accept=0.9
        )
        health = az.summary(
            idata, var_names=["intercept", "beta", "sigma"], kind="diagnostics", round_to="none"
        )
        verdict = lz.fit_arrays(X, y, mistake.prior).crosscheck(idata, model)
        layers = [verdict.layers[name].status for name in ("identity", "draws")]
        diagnostics = [
            f"{health['r_hat'].max():.3f}",
            f"{health['ess_bulk'].min():,.0f}",
            verdict.divergences,
        ]
        rows.append([mistake.name, mistake.prior.name, *diagnostics, *layers, verdict.status])
    table(
        ["Mistake", "Template", "R-hat", "ESS", "Divergences", "Identity", "Draws", "Verdict"], rows
    )


def evidence(trials=50, smc_trials=5):
    X, y = planted.regression(30, 4, np.random.default_rng(0))
    rows = []
    for prior in [*CONJUGATE, lz.NIG(0, 1e-3, 1, 1), lz.NIG(0, 1e-4, 0.1, 0.1)]:
        fit = lz.fit_arrays(X, y, prior)
        model, exact, results = fit.to_pymc(), fit.posterior.log_normaliser[0], []
        for seed in range(trials):
            idata = fit.sample_nuts(seed=seed, predictive=False)
            began = time.process_time()
            estimate, error = lz.bridge_evidence(model, idata, seed=seed)
            results.append([abs(estimate - exact), error, time.process_time() - began])
        miss, error, seconds = np.array(results).T
        row = [
            f"`{prior!r}`",
            f"{miss.max():.3f}",
            f"{np.mean(miss < 1.96 * error):.0%}",
            f"{np.median(seconds):.2f} s",
        ]
        if not fit.posterior.improper:
            runs = np.array([smc(model, seed) for seed in range(smc_trials)])
            done = runs[~np.isnan(runs[:, 0])]
            worst = [f"{np.abs(done[:, 0] - exact).max():.2f}"] if len(done) else []
            crashed = [f"{len(runs) - len(done)} runs crashed"] * (len(done) < len(runs))
            row += ["; ".join(worst + crashed), f"{np.median(runs[:, 1]):.1f} s"]
        else:
            row += ["refuses", ""]
        rows.append(row)
    table(
        ["Prior", "Bridge: worst error", "95% bars cover", "Time", "SMC: worst error", "Time"], rows
    )


def smc(model, seed):
    began = time.process_time()
    options = {"chains": 2, "cores": 1, "progressbar": False, "compute_convergence_checks": False}
    try:
        idata = pm.sample_smc(model=model, random_seed=seed, **options)
    except np.linalg.LinAlgError:
        return np.nan, time.process_time() - began
    return np.mean(planted.smc_evidences(idata)), time.process_time() - began


def gibbs(seeds=50):
    X, y = load_diabetes(return_X_y=True)
    rows = []
    for prior in (
        lz.Laplace(),
        lz.Laplace(0.2, scale_by_noise=False),
        lz.HierarchicalScale(),
        lz.Horseshoe(),
    ):
        fits = [lz.fit_arrays(X, y, prior, seed=seed) for seed in range(seeds)]
        means, evidences = planted.scatter_over_error(fits)
        scores = [fit.loo() for fit in fits]
        loo = np.std([s.elpd for s in scores], ddof=1) / np.sqrt(
            np.mean([s.mcse**2 for s in scores])
        )
        error = np.mean([fit.log_evidence_error for fit in fits])
        rows.append(
            [
                f"`{prior!r}`",
                f"{means.min():.2f} to {means.max():.2f}",
                f"{evidences:.2f}",
                f"{loo:.2f}",
                f"{error:.3f}",
            ]
        )
    table(["Scatter over reported error", "Means", "Evidence", "LOO", "Evidence's error"], rows)


def gibbs_many_columns(seeds=8):
    """Where the sampler also draws one coefficient at a time. The tolerance is a loose 5%."""
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(150, 80))
    orthogonal = np.linalg.qr(noise - noise.mean(axis=0))[0] * np.sqrt(150)
    copies = np.hstack([noise[:, :70], noise[:, :10] + 0.01 * noise[:, 70:]])
    cases = [
        ("150 × 80, orthogonal", orthogonal, lz.Horseshoe()),
        ("150 × 80, orthogonal", orthogonal, lz.HierarchicalScale()),
        ("150 × 80, with ten near-copies", copies, lz.Horseshoe()),
        ("20 × 80", noise[:20], lz.Horseshoe()),
        ("20 × 80", noise[:20], lz.Laplace()),
    ]

    def misses(X, prior):
        y = X[:, :6] @ [2, -1, 0.5, -0.3, 0.2, -0.1] + np.random.default_rng(1).normal(size=len(X))
        settings = {"tolerance": 0.05, "progress": False}
        fits = [lz.fit_arrays(X, y, prior, seed=seed, **settings) for seed in range(seeds)]
        means = np.array([fit.posterior.mean[1:] for fit in fits])
        errors = np.array([fit.posterior.mcse[1:] for fit in fits])
        if X is orthogonal:
            beside, z = "The exact means", (means - fits[0].sampling_free().mean) / errors
        else:
            gaps = (means - means.mean(axis=0)) * np.sqrt(seeds / (seeds - 1))
            beside, z = "The other seeds", gaps / errors
        return beside, f"{np.sqrt(np.mean(z**2)):.2f}", f"{np.abs(z).max():.1f}"

    rows = ([f"`{type(prior).__name__}`, {name}", *misses(X, prior)] for name, X, prior in cases)
    table(["Miss over reported error", "Beside", "Root mean square", "Largest"], rows)


def ppc():
    def power(kind, n, gross, trials):
        make = partial(misfits.fit_with, kind, gross=gross)
        return f"{misfits.flags(make, n, trials, [kind]) / trials:.1%}"

    def alarms(name):
        pairs = zip((12, 30, 200), misfits.TRIALS[name], strict=True)
        make = misfits.CORRECT[name]
        return [f"{misfits.flags(make, n, k)} of {k}" if k else "" for n, k in pairs]

    columns = {
        "Gross, n = 12": (12, True, 250),
        "Gross, n = 30": (30, True, 250),
        "Mild, n = 12": (12, False, 250),
        "Mild, n = 30": (30, False, 250),
        "Mild, n = 200": (200, False, 1000),
    }
    table(
        ["Misfit", *columns],
        ([k.capitalize(), *(power(k, *each) for each in columns.values())] for k in misfits.KINDS),
    )
    table(
        ["Correct model", "n = 12", "n = 30", "n = 200"],
        ([name, *alarms(name)] for name in misfits.CORRECT),
    )


def grouped_ppc():
    def alarms(n, design, sd):
        return misfits.flags(partial(misfits.grouped, sd=sd, **design), n, 100)

    def power(kind, groups, mixed):
        make = partial(misfits.grouped, groups=groups, sd=3.0, kind=kind, mixed=mixed)
        return f"{misfits.flags(make, 200, 50, [kind]) / 50:.0%}"

    table(
        ["Correct model, flags in 100", "sd/σ = 0", "0.5", "10"],
        (
            [name, *(alarms(*each, sd) for sd in (0, 0.5, 10))]
            for name, each in misfits.GROUPED.items()
        ),
    )
    designs = {"10 groups of 20": (10, False), "40 of 5": (40, False)}
    designs |= {"40 of 5, interleaved": (40, True), "100 of 2": (100, False)}
    table(
        ["Mild misfit", *designs],
        ([k.capitalize(), *(power(k, *each) for each in designs.values())] for k in misfits.KINDS),
    )


def nist():
    folder = os.environ.get("LINZOO_REFERENCE_DATA")
    if not folder:
        return print("Set LINZOO_REFERENCE_DATA to run the NIST study.", file=sys.stderr)
    results = {}
    for name, X, y, certified in planted.nist_problems(Path(folder)):
        posterior = lz.fit_arrays(X, y, intercept=certified["intercept"]).posterior
        results[name] = f"{planted.digits(posterior.mean, certified['estimates']):.1f}"
    table(["Data set", "Digits"], results.items())


STUDIES = [
    nist,
    false_alarms,
    gibbs_false_alarms,
    nuts,
    real_data,
    groups,
    power,
    planted_mistakes,
    evidence,
    gibbs,
    gibbs_many_columns,
    ppc,
    grouped_ppc,
]

if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    named = {study.__name__: study for study in STUDIES}
    for name in sys.argv[1:] or named:
        named[name]()
