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


def on_arrays(kind, X, y):
    return outcome(lz.fit_arrays(X, y, planted.weak(kind, X, y)))


def outcome(fit):
    """The verdict, the divergences, and the least effective sample size of what users read."""
    rows, keywords, printed = fit.rows(), fit.prior.hyperparameters, {}
    if rows.groups:
        keywords["groups"] = [{"codes": each.codes, "Z": each.values} for each in rows.groups]
    exec(standalone(fit.prior.name), printed)
    with printed["build"](rows.X, rows.y, **keywords) as model:
        idata = pm.sample(random_seed=0, progressbar=False)
    verdict = fit.crosscheck(idata, model)
    if not verdict.passed:
        print(verdict, file=sys.stderr)
    shown = ["intercept", "beta", "sigma", "group_sd", "group_cor"]
    sizes = az.ess(
        idata,
        var_names=[
            name for name in shown if name in idata.posterior and idata.posterior[name].size
        ],
    )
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
            [f"`{kind.name}`", *on_arrays(kind, birds.X, birds.y), *on_arrays(kind, *diabetes)]
            for kind in kinds
            if not kind.takes_groups
        ),
    )
    if lz.Multilevel in kinds:
        table(
            ["Data", "Terms", "Verdict", "Divergences", "ESS"],
            (
                [name, f"`{terms}`", *outcome(planted.grouped(name, line, terms))]
                for name, line, terms in [planted.SLEEP_SLOPES, planted.PENICILLIN]
            ),
        )
