"""How often an automatic twin's verdict is right.

Run `./run python benchmarks/twin_checks.py [STUDY...]`. Each study prints a Markdown table, and all
of them take about eight minutes. An oracle draws from a posterior with NumPy alone.
"""

import sys
from collections import Counter

import numpy as np
import nutpie
import pymc as pm
from scipy.linalg import helmert
from tabulation import table

import linzoo as lz

CHAINS, LENGTH = 4, 1000
N = CHAINS * LENGTH
# Eight schools (Rubin 1981), under the priors that posteriordb gives it.
EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
MEANS, COUNTS = np.array([1.5, -0.5, 0.2, 3.0]), np.array([7, 0, 2])
# Each twin serves so many trials. Its reference draws are new in every one.
TRIALS_PER_TWIN = 25


def schools(centred=True):
    with pm.Model(coords={"school": list("ABCDEFGH")}) as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        if centred:
            theta = pm.Normal("theta", mu, tau, dims="school")
        else:
            theta = mu + tau * pm.Normal("z", dims="school")
        pm.Normal("y", theta, ERRORS, observed=EFFECTS)
    return model


def schools_oracle(rng, least_tau=1e-6):
    """Log τ by its inverse distribution function, then μ given τ, then θ given both."""

    def given(tau):
        weights = 1 / (ERRORS**2 + tau[:, None] ** 2)
        precision = weights.sum(axis=1) + 1 / 25
        return weights, precision, weights @ EFFECTS / precision

    grid = np.geomspace(least_tau, 1e3, 5000)
    weights, precision, mean = given(grid)
    fit = np.log(weights).sum(axis=1) - np.log(precision) - weights @ EFFECTS**2
    density = np.exp((fit + precision * mean**2) / 2) * grid / (25 + grid**2)
    cumulative = np.append(0, np.cumsum(density[1:] + density[:-1]))
    tau = np.exp(np.interp(rng.random(N), cumulative / cumulative[-1], np.log(grid)))
    _, precision, mean = given(tau)
    mu = rng.normal(mean, precision**-0.5)
    pull = tau[:, None] ** 2 / (tau[:, None] ** 2 + ERRORS**2)
    theta = rng.normal(mu[:, None] + pull * (EFFECTS - mu[:, None]), np.sqrt(pull) * ERRORS)
    return {"mu": mu, "tau": tau, "theta": theta}


def zero_sum():
    with pm.Model() as model:
        level, gaps = pm.Normal("level"), pm.ZeroSumNormal("gaps", shape=len(MEANS))
        pm.Normal("y", level + gaps, 1, observed=MEANS)
    return model


def zero_sum_oracle(rng):
    size, basis = len(MEANS), helmert(len(MEANS))
    contrasts = rng.normal(basis @ MEANS / 2, np.sqrt(1 / 2), (N, size - 1))
    level = rng.normal(MEANS.sum() / (size + 1), (size + 1) ** -0.5, N)
    return {"level": level, "gaps": contrasts @ basis}


def two_modes():
    with pm.Model() as model:
        x = pm.NormalMixture("x", w=[0.7, 0.3], mu=[-3, 3], sigma=[1, 0.5])
        pm.Normal("follower", x, 1)
    return model


def two_modes_oracle(rng, share=0.3):
    x = np.where(rng.random(N) < share, rng.normal(3, 0.5, N), rng.normal(-3, 1, N))
    return {"x": x, "follower": rng.normal(x)}


def bounded():
    with pm.Model() as model:
        pm.Multinomial("counts", COUNTS.sum(), pm.Dirichlet("shares", np.ones(3)), observed=COUNTS)
        pm.Binomial("heads", 12, pm.Beta("chance", 1, 1), observed=11)
        pm.Poisson("events", pm.Gamma("rate", 2, 1), observed=[0, 3])
        pm.StudentT("heavy", nu=3)
    return model


def bounded_oracle(rng):
    return {
        "shares": rng.dirichlet(1 + COUNTS, N),
        "chance": rng.beta(12, 2, N),
        "rate": rng.gamma(5, 1 / 3, N),
        "heavy": rng.standard_t(3, N),
    }


ORACLES = {
    "Effects that sum to zero": (zero_sum, zero_sum_oracle),
    "Centred eight schools": (schools, schools_oracle),
    "Two modes": (two_modes, two_modes_oracle),
    "A simplex, a chance, a rate and a t(3)": (bounded, bounded_oracle),
}


def in_chains(draws, rng=None, stay=0.6):
    """With a generator, each draw is the one before with this chance."""
    order = np.arange(N)
    if rng is not None:
        order = np.maximum.accumulate(np.where(rng.random(N) < stay, 0, order))
    return {name: x[order].reshape(CHAINS, LENGTH, *x.shape[1:]) for name, x in draws.items()}


def names_funnel(verdict):
    return any("funnel" in finding for finding in verdict.findings)


def eight_schools(runs=20):
    """`pm.sample()` hands nutpie its draws, chains and seed, and no other setting."""
    rows = []
    for centred in (True, False):
        model = schools(centred)
        twin, compiled = lz.twin(model, progress=False), nutpie.compile_pymc_model(model)
        for chains in (2, 4):
            verdicts = [
                twin.crosscheck(nutpie.sample(compiled, chains=chains, seed=k, progress_bar=False))
                for k in range(1, runs + 1)
            ]
            counts = Counter(verdict.status for verdict in verdicts)
            statuses = [counts[status] for status in ("pass", "inconclusive", "fail")]
            form = "Centred" if centred else "Non-centred"
            rows.append([form, chains, *statuses, sum(map(names_funnel, verdicts))])
    table(["Eight schools", "Chains", "Pass", "Inconclusive", "Fail", "Funnel named"], rows)


def false_alarms(trials=500):
    """Every other trial is sticky."""

    def row(name, build, oracle):
        counts, model = Counter(), build()
        for trial in range(trials):
            if trial % TRIALS_PER_TWIN == 0:
                try:
                    twin = lz.twin(model, seed=trial, progress=False)
                except lz.NoTwinError as refusal:
                    # A refusal is no verdict, so the twin before serves on.
                    print(name, trial, refusal, sep="\n", file=sys.stderr)
            rng = np.random.default_rng(trial)
            draws = in_chains(oracle(rng), rng if trial % 2 else None)
            verdict = twin.crosscheck(draws, seed=trial)
            counts[verdict.status] += 1
            if not verdict.passed:
                print(name, trial, *verdict.lines(), sep="\n", file=sys.stderr)
        return name, twin.method.capitalize(), trials, counts["fail"], counts["inconclusive"]

    rows = (row(name, *pair) for name, pair in ORACLES.items())
    table(["Correct draws", "Twin", "Trials", "Fail", "Inconclusive"], rows)


def changed(oracle, name, change):
    def draw(rng):
        draws = oracle(rng)
        return {**draws, name: change(draws[name], rng)}

    return draw


def one_far_out(values, rng):
    values[rng.integers(N)] = values.mean() + 10 * values.std()
    return values


FAULTS = {
    "A mean off by 0.12 sd": (
        zero_sum,
        changed(zero_sum_oracle, "level", lambda x, _: x + 0.12 * x.std()),
    ),
    "A spread 10% too narrow": (
        zero_sum,
        changed(zero_sum_oracle, "level", lambda x, _: x - 0.1 * (x - x.mean())),
    ),
    "One draw 10 sds out": (zero_sum, changed(zero_sum_oracle, "level", one_far_out)),
    "No τ below 0.25, where 5% of the mass is": (schools, lambda rng: schools_oracle(rng, 0.25)),
    "τ shuffled apart from the effects": (
        schools,
        changed(schools_oracle, "tau", lambda x, rng: rng.permutation(x)),
    ),
    "A mode's share 25%, not 30%": (two_modes, lambda rng: two_modes_oracle(rng, 0.25)),
    "A normal with the t(3)'s quartiles": (
        bounded,
        changed(bounded_oracle, "heavy", lambda _, rng: rng.normal(0, 1.134, N)),
    ),
}


def power(trials=25):
    def row(name, build, draw):
        twin = lz.twin(build(), progress=False)
        verdicts = [
            twin.crosscheck(in_chains(draw(np.random.default_rng(k))), seed=k)
            for k in range(trials)
        ]
        return name, sum(v.status == "fail" for v in verdicts), sum(map(names_funnel, verdicts))

    rows = (row(name, *fault) for name, fault in FAULTS.items())
    table(["Fault in 4,000 draws", f"Caught, of {trials}", "Funnel named"], rows)


if __name__ == "__main__":
    named = {study.__name__: study for study in (eight_schools, false_alarms, power)}
    for name in sys.argv[1:] or named:
        named[name]()
