"""Real NUTS draws. Compiling dominates, so tests that share a compiled template share a worker."""

from dataclasses import replace

import arviz as az
import numpy as np
import planted
import pytest
import xarray as xr
import zoo
from numpy.testing import assert_allclose

import linzoo as lz
from linzoo.cli import main
from linzoo.mcmc import compression, nuts, templates
from linzoo.mcmc.density import Density
from linzoo.models.parts import Whitening

four_columns = pytest.mark.xdist_group("first")


@four_columns
@zoo.every_pair
def test_nuts_matches_the_twin_where_the_tails_are_heavy(kind):
    verdict = zoo.fit(kind, n=12, d=4).crosscheck(draws=3000)
    assert [layer.status for layer in verdict.layers.values()] == ["pass"] * 3, verdict
    assert {"2.5%", "50%", "97.5%", "correlation"} <= set(verdict.table["statistic"])
    assert verdict.table["quantity"].str.startswith("prediction").any()


@four_columns
def test_check_passes_every_pair_on_the_penguins(capsys):
    assert main(["check"]) == 0
    out, err = capsys.readouterr()
    assert (
        out.count("Verdict: pass")
        == out.count("Time: exact")
        == out.count("Evidence: pass")
        == len(lz.ZOO)
    )
    assert "Palmer penguins" in out and f"[{len(lz.ZOO)}/{len(lz.ZOO)}]" in err


@pytest.mark.xdist_group("second")
@pytest.mark.parametrize("kind", zoo.SIMULATED)
def test_the_scale_mixtures_pass_on_diabetes(kind, diabetes):
    verdict = lz.fit_arrays(*diabetes, kind()).crosscheck()
    assert verdict.passed, verdict
    assert verdict.divergences <= 4


@four_columns
@pytest.mark.parametrize("kind", [lz.Reference, lz.Ridge, lz.Horseshoe])
def test_awkward_units_still_pass(kind):
    X, y = zoo.data(50, 4)
    verdict = lz.fit_arrays(
        X * [1e-5, 1, 1e6, 1] + [0, 2000, 0, 0],
        1e6 * y + 1e9,
        kind(),
        weights=np.linspace(1, 9, 50),
    ).crosscheck()
    assert [layer.status for layer in verdict.layers.values()] == ["pass"] * 3, verdict


@four_columns
def test_arviz_reads_the_draws_and_new_rows_reuse_the_compiled_model(monkeypatch):
    first = zoo.fit(lz.Ridge, n=40, d=4).sample_nuts(200)
    monkeypatch.setattr("linzoo.mcmc.native.compiled._load_or_compile", None)
    fit = zoo.fit(lz.Ridge(scale=0.3), n=70, d=4, seed=1)
    idata = fit.sample_nuts()
    assert idata.posterior.attrs["compressed"] and first.posterior.sizes["draw"] == 200
    assert idata.posterior["beta"].equals(fit.sample_nuts().posterior["beta"])
    assert fit.crosscheck(idata).passed
    assert az.summary(idata, round_to="none").loc["beta[x0]", "r_hat"] < 1.02
    assert az.loo(idata).elpd == pytest.approx(fit.loo().elpd, abs=0.5)
    assert "figure" in az.plot_ppc_dist(idata).viz and "figure" in az.plot_loo_pit(idata).viz


@four_columns
def test_a_wrong_summary_cannot_reach_both_sides(monkeypatch):
    """With the pseudo-rows corrupted, sampling falls back on the real rows."""
    honest = compression.pseudo_rows
    monkeypatch.setattr(compression, "pseudo_rows", lambda summary: (honest(summary)[0], 1e-3))
    fit = zoo.fit(lz.Reference, n=6, d=4, weights=np.full(6, 2.0), counts=np.full(6, 3))
    assert not fit.sample_nuts(100).posterior.attrs["compressed"]


@four_columns
def test_on_many_columns_tuning_the_scales_is_enough(monkeypatch):
    monkeypatch.setattr(compression, "MAX_LOW_RANK_COLUMNS", 3)
    fit = zoo.fit(lz.Ridge, n=40, d=4)
    idata = fit.sample_nuts()
    assert "eigval_cutoff" not in idata.sample_stats.attrs["inference_library_settings"]
    assert fit.crosscheck(idata).passed


@pytest.mark.parametrize(("shared", "rotated"), [(0, False), (0.5, True)])
def test_many_columns_are_rotated_only_if_they_are_correlated(shared, rotated):
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(2000, 201)) + shared * rng.normal(size=(2000, 1))
    assert (Whitening(columns).axes is not None) == rotated


def test_a_chain_of_the_wrong_width_is_reported(monkeypatch):
    def uneven(density, *_):
        steps = np.random.default_rng(0).normal(size=(4, 500, len(density.start))) / 100
        steps[0] *= 3
        return nuts.Run(density.start + steps, xr.Dataset(), 0.0, 0.0)

    monkeypatch.setattr(nuts, "sample", uneven)
    with pytest.warns(lz.ConvergenceWarning, match="chains disagree"):
        zoo.fit(lz.Reference).sample_nuts(500)


@zoo.every_normal_pair
def test_compression_is_exact(kind):
    rng = np.random.default_rng(0)
    X, y = planted.regression(500, 3, rng)
    fit = lz.fit_arrays(
        X,
        y,
        zoo.prior_for(kind, X, y),
        weights=rng.uniform(0.5, 2, 500),
        counts=rng.integers(3, size=500),
        tolerance=0.1,
    )
    few, offset = compression.pseudo_rows(fit.posterior.problem.summary)
    real, template = Density(fit.to_pymc()), templates.build(fit.solved, few)
    points = real.start + rng.normal(size=(5, len(real.start)))
    assert len(few.y) == 5
    plain = Density(template, offset)
    counted = compression.counted_density(template, offset, few.counts)
    assert counted.graph is not plain.graph
    for small in plain, counted:
        assert_allclose(small.log_density(points), real.log_density(points), rtol=1e-11)


@zoo.every_pair
def test_new_rows_give_the_same_graph(kind):
    fits = [zoo.fit(kind, n=20 + 7 * seed, seed=seed, tolerance=0.1) for seed in range(6)]
    few = [compression.pseudo_rows(fit.posterior.problem.summary)[0] for fit in fits]
    if kind.in_time_order:
        few = [replace(rows, weights=None, counts=None) for rows in few]
    assert len({Density(templates.build(*each)).graph for each in zip(fits, few, strict=True)}) == 1
