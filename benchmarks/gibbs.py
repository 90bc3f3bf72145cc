"""The Gibbs twins' effective draws for each second of CPU time, beside those of another version.

Run `./run python benchmarks/gibbs.py [--beside CHECKOUT] [CASE...]`. The checkout needs its own
`.venv`, which its `./run` makes. Each fit has a new process, with its loops already compiled.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
import warnings
from pathlib import Path

import arviz as az
import numpy as np
from sklearn.datasets import load_diabetes
from tabulation import relative_speed, table

import linzoo as lz


def sparse(rows, columns, effects=8):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    return X, X[:, :effects] @ np.resize([2, -1, 1.5, -0.5], effects) + rng.normal(size=rows)


def idle_factor(rows=2000, levels=200):
    """One column with an effect, and the indicators of a factor with none."""
    rng = np.random.default_rng(0)
    x, level = rng.normal(size=rows), rng.integers(levels, size=rows)
    return np.column_stack([x, np.eye(levels)[level, 1:]]), x + rng.normal(size=rows)


CASES = {
    "tall": ("1,500 × 400", lz.Horseshoe(), lambda: sparse(1500, 400)),
    "wide": ("150 × 1,500", lz.Horseshoe(), lambda: sparse(150, 1500)),
    "factor": ("a factor of 200 levels", lz.Horseshoe(), idle_factor),
    "factor-t": ("a factor of 200 levels", lz.HierarchicalScale(), idle_factor),
    "diabetes": ("diabetes", lz.Laplace(), lambda: load_diabetes(return_X_y=True)),
    "large": ("4,000 × 2,000", lz.Horseshoe(), lambda: sparse(4000, 2000)),
    "large-t": ("4,000 × 2,000", lz.HierarchicalScale(), lambda: sparse(4000, 2000)),
    "large-laplace": ("4,000 × 2,000", lz.Laplace(), lambda: sparse(4000, 2000)),
}
# A fit that takes a moment is repeated with so many seeds.
QUICK, REPEATS = 1.0, 15


def effective_draws(posterior):
    """For the worst coefficient's mean, and for the shared scale, both as ArviZ counts them.

    A mean with an error of a hundredth of its sd is worth 10,000 independent draws.
    """
    components, size = posterior.components, len(posterior.mean)
    means, _ = posterior.location_and_scale(components, np.arange(1, size))
    errors = np.array([az.mcse(series) for series in posterior.by_chain(means)])
    shared = posterior.by_chain(components.log_shared[None])[0]
    return float(np.min(posterior.sd[1:] / errors) ** 2), float(az.ess(shared))


def one_fit(X, y, prior, seed):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        began = time.process_time()
        fit = lz.fit_arrays(X, y, prior, seed=seed, progress=False)
        seconds = time.process_time() - began
    capped = any(issubclass(each.category, lz.ConvergenceWarning) for each in caught)
    return [seconds, *effective_draws(fit.posterior), fit.posterior.chains.sweeps, capped]


def measure(case, limit, seeds):
    _, prior, make = CASES[case]
    X, y = make()
    lz.fit_arrays(*sparse(50, 2, 1), prior, progress=False)
    stop = int(time.process_time() + limit * seeds)
    resource.setrlimit(resource.RLIMIT_CPU, (stop, stop))
    results = [one_fit(X, y, prior, seed) for seed in range(seeds)]
    if results[0][0] < QUICK:
        results = [one_fit(X, y, prior, seed) for seed in range(REPEATS)]
    return np.median(results, axis=0).tolist()


def in_new_process(python, case, limit, seeds):
    """What `measure` gives, or None if the limit stopped it."""
    command = [python, __file__, "--measure", "--limit", str(limit), "--seeds", str(seeds), case]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode < 0:
        return None
    done.check_returncode()
    return json.loads(done.stdout)


def cells(result, limit):
    if result is None:
        return [f"Stopped after {limit} s", "", "", "", ""]
    seconds, means, _, sweeps, capped = result
    return [
        f"{seconds:.3g} s",
        f"{sweeps:,.0f}" + (", its cap" if capped else ""),
        f"{means**-0.5:.2%}",
        *(
            f"{rate:,.0f}" if rate > 10 else f"{rate:.2g}"
            for rate in np.divide(result[1:3], seconds)
        ),
    ]


def rows(case, beside, limit, seeds):
    data, prior, _ = CASES[case]
    name, ours = f"`{prior!r}`, {data}", in_new_process(sys.executable, case, limit, seeds)
    yield [name, *cells(ours, limit), ""]
    if beside:
        theirs = in_new_process(beside / ".venv/bin/python", case, limit, seeds)
        ratio = relative_speed(ours[0] / ours[1], theirs[0] / theirs[1]) if ours and theirs else ""
        yield ["The other version", *cells(theirs, limit), ratio]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=CASES)
    parser.add_argument("--beside", type=Path, help="a checkout of another version")
    parser.add_argument("--limit", type=int, default=300, help="CPU seconds allowed to a fit")
    parser.add_argument("--seeds", type=int, default=1, help="take the median of so many fits")
    parser.add_argument("--measure", action="store_true", help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if asked.measure:
        print(json.dumps(measure(asked.cases[0], asked.limit, asked.seeds)))
    else:
        table(
            [
                "Fit",
                "CPU time",
                "Sweeps",
                "Worst error",
                "Means, draws/s",
                "τ or λ, draws/s",
                "Ours is",
            ],
            (
                row
                for case in asked.cases or CASES
                for row in rows(case, asked.beside, asked.limit, asked.seeds)
            ),
        )
