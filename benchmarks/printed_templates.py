"""Does each printed template pass the cross-check under a plain `pm.sample()`?

Run `./run python benchmarks/printed_templates.py [NAME...]`, which prints a Markdown table.
"""

import logging
import sys

import arviz as az
import planted
import pymc as pm
from sklearn.datasets import load_diabetes
from tabulation import table

import linzoo as lz
from linzoo.cli.template import standalone
from linzoo.datasets import penguins


def outcome(kind, X, y):
    """The verdict, the divergences, and the least effective sample size of what users read."""
    prior, printed = planted.weak(kind, X, y), {}
    exec(standalone(kind.name), printed)
    with printed["build"](X, y, **prior.hyperparameters) as model:
        idata = pm.sample(random_seed=0, progressbar=False)
    verdict = lz.fit_arrays(X, y, prior).crosscheck(idata, model)
    if not verdict.passed:
        print(verdict, file=sys.stderr)
    sizes = az.ess(idata, var_names=["intercept", "beta", "sigma"])
    least = min(float(size.min()) for size in sizes.data_vars.values())
    return verdict.status, verdict.divergences, f"{least:,.0f}"


if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    birds = lz.fit("body_mass_g ~ flipper_length_mm + bill_length_mm + species", penguins()).rows()
    diabetes = load_diabetes(return_X_y=True)
    kinds = [kind for kind in lz.ZOO if kind.name in sys.argv[1:]] or lz.ZOO
    table(
        ["Template", "Penguins", "Divergences", "ESS", "Diabetes", "Divergences", "ESS"],
        (
            [f"`{kind.name}`", *outcome(kind, birds.X, birds.y), *outcome(kind, *diabetes)]
            for kind in kinds
        ),
    )
