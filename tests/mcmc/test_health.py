import subprocess
import sys

import arviz as az
import numpy as np
import xarray as xr
from numpy.testing import assert_allclose

from linzoo.analytic.numerics.thresholds import MAX_R_HAT, TARGET_R_HAT
from linzoo.mcmc import health


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def test_the_diagnostics_are_those_that_arviz_reports():
    chains = normal(4, 500, 3).cumsum(axis=1) / 20 + normal(4, 500, 3)
    posterior = xr.Dataset({"x": (("chain", "draw", "value"), chains)})
    table = az.summary(xr.DataTree.from_dict({"posterior": posterior}), round_to="none")
    assert_allclose(health.r_hat(chains), table["r_hat"])
    assert_allclose(health.bulk_size(chains), table["ess_bulk"])


def test_a_wider_chain_disagrees():
    chains = normal(4, 1000, 2)
    chains[0, :, 1] *= 3
    same, wider = health.r_hat(chains)
    assert same < TARGET_R_HAT and wider > 1.1


def test_one_chain_is_compared_with_itself():
    chain = normal(1, 2001, 2)
    chain[0, 1000:, 1] *= 3
    steady, widening = health.r_hat(chain)
    assert steady < TARGET_R_HAT and widening > MAX_R_HAT
    assert health.bulk_size(chain)[0] > 1500


def test_constant_stuck_and_short_chains():
    assert health.r_hat(np.ones((4, 100, 1))) == 1
    assert health.r_hat(np.repeat(normal(4, 1, 1), 100, axis=1)) > MAX_R_HAT
    assert health.r_hat(np.repeat(np.array([[[0.0]], [[1.0]]]), 100, axis=1)) > MAX_R_HAT
    assert np.isnan(health.r_hat(normal(1, 7, 2))).all()


def test_importing_it_loads_neither_pymc_nor_arviz():
    code = "import sys, linzoo.mcmc.health; assert not {'pymc', 'arviz_stats'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
