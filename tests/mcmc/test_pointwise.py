"""A PyMC model's leave-one-out densities, beside ArviZ's."""

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from arviz_stats.base.array import array_stats
from scipy import signal, stats

import linzoo as lz
from linzoo.mcmc import pointwise
from linzoo.mcmc.health import bulk_size


def sampled(y, length):
    """Sticky chains, so that the tail's length depends on their efficiency."""
    steps = np.random.default_rng(0).normal(size=(2, length))
    means = 0.3 * signal.lfilter([0.8], [1, -0.6], steps)
    terms = stats.norm.logpdf(y, means[..., None])
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mean"), observed=y)
    group = xr.Dataset({"y": (("chain", "draw", "row"), terms)})
    return model, xr.DataTree.from_dict({"log_likelihood": group}), terms


def test_scores_and_poor_rows_are_those_of_arviz():
    y = np.append(np.linspace(1, 4, 149), 15)
    model, idata, terms = sampled(y, 1000)
    efficiency = np.median(bulk_size(terms[..., : pointwise.EFFICIENCY_ROWS])) / 2000
    expected, shapes, _ = array_stats.loo(terms, chain_axis=0, draw_axis=1, r_eff=efficiency)
    with pytest.warns(lz.ConvergenceWarning, match=f"has {np.sum(shapes > 0.7)} rows"):
        assert pointwise.held_out(model, idata, "It") == pytest.approx(expected, abs=1e-8)


def test_too_few_draws_are_refused():
    model, idata, _ = sampled(np.arange(3.0), 10)
    with pytest.raises(ValueError, match="at least 25"):
        pointwise.held_out(model, idata, "It")
