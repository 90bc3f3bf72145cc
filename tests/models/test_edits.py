"""The manual's edits, applied to the printed templates and compared with SciPy."""

import re
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
import zoo
from numpy.testing import assert_allclose
from scipy import stats

import linzoo as lz
from linzoo.cli.template import standalone
from linzoo.mcmc.density import Density

PAGE = (Path(__file__).parents[2] / "docs/templates.md").read_text(encoding="utf-8")
STUDENT, VARYING, OWN_PRIOR = re.findall(r"^```diff\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)

RNG, (X, Y) = np.random.default_rng(0), zoo.data()
WEIGHTS, COUNTS = RNG.uniform(0.2, 3, 20), RNG.integers(0, 4, 20)
GROUP, DOSE = np.arange(20) % 4, RNG.uniform(size=20)


def edited(kind, diffs, **keywords):
    source = standalone(kind.name)
    for hunk in [hunk for diff in diffs for hunk in diff.split("@@\n")]:
        lines = hunk.splitlines(keepends=True)
        before = "".join(line[1:] for line in lines if line[0] != "+")
        after = "".join(line[1:] for line in lines if line[0] != "-")
        assert source.count(before) == 1
        source = source.replace(before, after)
    namespace = {}
    exec(source, namespace)
    return namespace["build"](X, Y, **zoo.prior_for(kind, X, Y).hyperparameters, **keywords)


def student(at, line, noise):
    prior = stats.gamma.logpdf(at["nu"], 2, scale=10) + np.log(at["nu"])
    return prior, stats.t.logpdf(Y, at["nu"], line, noise)


def varying(at, line, noise):
    prior = stats.halfcauchy.logpdf(at["group_sd"], scale=at["sigma"]) + np.log(at["group_sd"])
    prior += stats.norm.logpdf(at["group_z"]).sum()
    return prior, stats.norm.logpdf(Y, line + at["group_sd"] * at["group_z"][GROUP], noise)


def own_prior(at, line, noise):
    prior = stats.halfnorm.logpdf(at["dose_effect"], scale=10) + np.log(at["dose_effect"])
    return prior, stats.norm.logpdf(Y, line + at["dose_effect"] * DOSE, noise)


@pytest.mark.parametrize("kind", [lz.NIG, lz.Horseshoe])
@pytest.mark.parametrize(
    ("diff", "columns", "expected"),
    [
        (STUDENT, {}, student),
        (VARYING, {"group": GROUP}, varying),
        (OWN_PRIOR, {"dose": DOSE}, own_prior),
    ],
    ids=["Student-t noise", "a varying intercept", "one coefficient's prior"],
)
def test_an_edit_changes_the_density_by_what_it_says(kind, diff, columns, expected):
    """`expected` is the new variables' prior, on the sampler's scale, and each row's likelihood."""
    before = Density(edited(kind, [], weights=WEIGHTS, counts=COUNTS))
    after = Density(edited(kind, [diff], weights=WEIGHTS, counts=COUNTS, **columns))
    point = after.start + np.random.default_rng(1).normal(size=(1, len(after.start))) / 2
    at = {name: value[0] for name, value in after.values(point, after.names).items()}

    line, noise = at["intercept"] + X @ at["beta"], at["sigma"] / np.sqrt(WEIGHTS)
    prior, likelihood = expected(at, line, noise)
    change = prior + COUNTS @ (likelihood - stats.norm.logpdf(Y, line, noise))
    # Each edit's variables come last.
    unedited = before.log_density(point[:, : len(before.start)])
    assert_allclose(after.log_density(point), unedited + change, rtol=1e-9)


@zoo.every_normal_pair
def test_the_edits_fit_any_template_together_and_predict(kind):
    columns = {"group": GROUP, "dose": DOSE, "weights": WEIGHTS}
    model = edited(kind, [VARYING, OWN_PRIOR, STUDENT], **columns)
    pm.set_data({name: value[:3] for name, value in {"X": X, **columns}.items()}, model=model)
    shapes = model.eval_rv_shapes()
    ones = {variable: np.ones(shapes[variable.name]) for variable in model.free_RVs}
    assert model["y"].eval(ones, mode="FAST_COMPILE", on_unused_input="ignore").shape == (3,)
