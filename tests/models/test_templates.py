import ast
import inspect
import subprocess
import sys
from dataclasses import replace

import numpy as np
import planted
import pymc as pm
import pytest
import scipy.stats
import zoo
from numpy.testing import assert_allclose
from pymc.model.transform.conditioning import remove_value_transforms

import linzoo as lz
from linzoo.analytic.numerics.summary import summarise
from linzoo.checking.density.identity import Identity
from linzoo.checking.variables import Layout, find_sources
from linzoo.mcmc import templates
from linzoo.mcmc.density import Density


def identity_gap(fit, rng):
    density = Density(templates.build(fit.solved, fit.rows()))
    sources = find_sources(fit.solved.parameters, density.names, {}, "It has")
    layout = Layout(fit.solved.parameters, sources)
    identity = Identity(fit.posterior, layout, density, sources, rng)
    # Well away from the posterior too, where the densities are huge and only relatively precise.
    steps, scales = 2 * (identity.targets - identity.targets[::-1]), identity.layout.bounded
    # A factor of 20 at most: prior variances of 1e9 on wide data cost the twin digits.
    steps[:, scales] = np.clip(steps[:, scales], -3, 3)
    far = identity.at((identity.targets + steps)[:4])
    assert far.zero(far.allowed)
    return np.abs(identity.result.values).max()


def jittered(prior, rng):
    """The same branch of the prior, with random hyperparameters."""
    numbers = {k: v for k, v in prior.hyperparameters.items() if isinstance(v, float | np.ndarray)}
    return replace(prior, **{name: value * rng.uniform(0.5, 2) for name, value in numbers.items()})


@zoo.every_variant
def test_template_minus_twin_is_the_evidence(kind):
    rng = np.random.default_rng(0)
    for seed in range(2):
        X, y = zoo.data(seed=seed)
        prior = jittered(zoo.prior_for(kind, X, y), rng)
        rows = {"weights": rng.uniform(0.2, 3, 20), "counts": rng.integers(0, 4, 20)}
        fit = lz.fit_arrays(X, y, prior, tolerance=0.1, **zoo.unless_series(prior, **rows))
        assert identity_gap(fit, rng) < 1e-8


@zoo.every_pair
@pytest.mark.parametrize("case", ["no intercept", "no columns", "wide"])
def test_the_identity_at_the_edges(kind, case):
    if (kind, case) == (lz.Heteroskedastic, "no columns"):
        pytest.skip("It needs a column for its spread.")
    X, y = zoo.data(*{"no intercept": (20, 3), "no columns": (20, 0), "wide": (5, 8)}[case])
    intercept = case != "no intercept"
    prior = kind.suited_to(summarise(X, y), intercept)
    try:
        fit = lz.fit_arrays(X, y, prior, intercept=intercept, tolerance=0.1)
    except lz.NoPosteriorError as error:
        assert case == "wide" and "shrinkage prior" in str(error)
        return
    assert identity_gap(fit, np.random.default_rng(0)) < 1e-8


def test_the_identity_through_pymcs_own_compiler():
    """The same fact without linzoo's flattening, so that the two do not vouch for each other."""
    fit = lz.fit_arrays(zoo.D_X, zoo.D_Y, zoo.N0)
    unit = planted.variance_unit(fit.to_pymc())
    log_density = remove_value_transforms(fit.to_pymc()).compile_logp(mode="FAST_COMPILE")
    point = {"coefficients": np.array([0.3, 0.8]), "relative": 0.49 / unit}
    twin = fit.posterior.logpdf([0.3, 0.8], sigma=0.7) - np.log(2 * 0.7 / unit)
    assert log_density(point) - twin == pytest.approx(-7.505154, abs=1e-6)


@zoo.every_pair
def test_a_template_predicts_any_number_of_new_rows(kind):
    fit = zoo.fit(kind, tolerance=0.1)
    model = fit.to_pymc()
    density = Density(model)
    values = density.values(density.start[None] + 0.1, density.names)
    given = {model[name]: values[name][0] for name in (v.name for v in model.free_RVs)}
    for count in (1, 4, 9):
        new = zoo.data(count, seed=count)[0]
        pm.set_data({"X": new}, model=model)
        *_, mean, _ = model["y"].owner.op.dist_params(model["y"].owner)
        expected = values["intercept"] + new @ values["beta"][0]
        assert_allclose(mean.eval(given, mode="FAST_COMPILE", on_unused_input="ignore"), expected)
        assert model["y"].eval(given, mode="FAST_COMPILE", on_unused_input="ignore").shape == (
            count,
        )


@zoo.whole_zoo
def test_the_docstrings_call_draws_from_the_prior(kind):
    template = zoo.prior_for(kind, *zoo.data()).template
    calls = [
        line.strip()
        for line in template.__doc__.splitlines()
        if line.strip().startswith("model = ")
    ]
    if not calls:
        assert "improper" in template.__doc__ and "nig" in template.__doc__
        return
    X, y = zoo.data()
    names = {"X": X, "y": y, "build": template.build, "scipy": scipy, "np": np}
    exec(calls[0], names)
    drawn = pm.sample_prior_predictive(5, names["model"], compile_kwargs={"mode": "FAST_COMPILE"})
    assert drawn.prior_predictive["y"].shape == (1, 5, 20)


@zoo.whole_zoo
def test_build_has_at_most_twenty_statements(kind):
    build = ast.parse(inspect.getsource(zoo.prior_for(kind, *zoo.data()).template.build)).body[0]
    statements = [node for node in ast.walk(build) if isinstance(node, ast.stmt)]
    assert len(statements[1:]) <= 20


@zoo.whole_zoo
def test_a_pair_shares_its_keywords(kind):
    prior = zoo.prior_for(kind, *zoo.data())
    template, twin = (
        inspect.signature(f).parameters for f in (prior.template.build, prior.twin.posterior)
    )
    for name in prior.hyperparameters:
        assert template[name].default == twin[name].default
        assert template[name].default in (
            kind.__dataclass_fields__[name].default,
            inspect.Parameter.empty,
        )


def test_exact_fitting_imports_neither_pymc_nor_arviz():
    script = """
import sys, linzoo as lz
from linzoo.datasets import penguins
assert not {"numba", "scipy.fft", "scipy.optimize", "scipy.stats"} & set(sys.modules)
for prior in (lz.Reference(), lz.Ridge(), lz.Horseshoe(), lz.GPrior()):
    fit = lz.fit("body_mass_g ~ flipper_length_mm + species", penguins(), prior)
    str(fit), fit.predict(penguins()), fit.ppc(), lz.compare({"only": fit})
heavy = ("pymc", "pytensor", "arviz", "matplotlib")
print([name for name in sys.modules if name.startswith(heavy)])
"""
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
        == "[]\n"
    )


def test_counted_rows_each_have_a_log_likelihood():
    fit = lz.fit_arrays(zoo.D_X, zoo.D_Y, zoo.N0, counts=[1, 2, 3, 1, 0, 2])
    model = fit.to_pymc()
    assert model["y_data"].get_value().shape == (9,) and not model.potentials
