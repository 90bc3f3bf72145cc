"""The waits around NUTS, each in a new process with warm caches, beside those of a release.

    git worktree add ../released 5d2e891 && ../released/run true
    ./run python benchmarks/waits.py ../released [crosscheck] [check] [wide] [correlated]

Both sides run each piece of work once, untimed, to fill the caches. If those are cold, that takes
some minutes more.
"""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from tabulation import line, relative_speed

CROSSCHECK = """
import time, linzoo as lz
from linzoo.datasets import penguins
birds = penguins()
began = time.perf_counter()
verdict = lz.fit("body_mass_g ~ flipper_length_mm + species", birds, lz.Ridge()).crosscheck()
print(time.perf_counter() - began)
assert verdict.passed, verdict
"""

WIDE = """
import time, numpy as np, linzoo as lz
rng = np.random.default_rng(0)
X = rng.normal(size=(5000, 500)) + {shared} * rng.normal(size=(5000, 1))
fit = lz.fit_arrays(X, X @ rng.normal(0, 0.1, 500) + rng.normal(size=5000), lz.Ridge())
began = time.perf_counter()
idata = fit.sample_nuts({settings})
seconds = time.perf_counter() - began
import arviz as az
sizes = az.ess(idata, var_names=["intercept", "beta", "sigma", "penalty"])
print(seconds, min(float(each.min()) for each in sizes.data_vars.values()))
"""


def output(python, *arguments):
    done = subprocess.run([python, *arguments], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{python} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def row(work, now, before):
    line([work, f"{now:.3g} s", f"{before:.3g} s", relative_speed(now, before)])


def crosscheck(pythons):
    rounds = [[float(output(each, "-c", CROSSCHECK)) for each in pythons] for _ in range(3)]
    row("A cross-check of `Ridge()`", *map(statistics.median, zip(*rounds[1:], strict=True)))


def check(pythons):
    def per_pair(python):
        began = time.perf_counter()
        pairs = output(python, "-m", "linzoo", "check").count("Verdict: pass")
        return (time.perf_counter() - began) / pairs

    _, timed = ([per_pair(each) for each in pythons] for _ in range(2))
    row("`linzoo check`, the whole process, per pair", *timed)


def wide(pythons, shared=0, columns="independent"):
    def run(python, settings=""):
        script = WIDE.format(shared=shared, settings=settings)
        return map(float, output(python, "-W", "ignore", "-c", script).split())

    for python in pythons:
        run(python, "draws=10, tune=10, chains=2")
    seconds, sizes = zip(*map(run, pythons), strict=True)
    row(f"`sample_nuts`, `Ridge()`, 5,000 × 500, {columns} columns", *seconds)
    costs = [1000 * each / size for each, size in zip(seconds, sizes, strict=True)]
    row("The same, per 1,000 effective draws of the worst parameter", *costs)


def correlated(pythons):
    wide(pythons, shared=1, columns="correlated")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    release, *chosen = sys.argv[1:]
    line(["Work", "Now", "The release", "linzoo is"])
    line(["---"] * 4)
    for work in (crosscheck, check, wide, correlated):
        if not chosen or work.__name__ in chosen:
            work([sys.executable, str(Path(release) / ".venv/bin/python")])
