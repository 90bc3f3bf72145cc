"""The automatic twin of a template, against the zoo's own closed-form or quadrature twin."""

import numpy as np
import pytest
import zoo
from twin_errors import CASES, errors, fit_and_template

import linzoo as lz

# These take several seconds each, and are left to benchmarks/twin_errors.py.
SLOW = {"multilevel_crossed", "multilevel_slopes"}
QUICK = [name for name in CASES if name not in SLOW]


def test_every_pair_with_an_exact_twin_has_a_case():
    sampled = {*zoo.SIMULATED, lz.StudentT}
    assert {type(CASES[name][1]) for name in QUICK} == set(lz.ZOO) - sampled


@pytest.mark.parametrize("name", QUICK)
def test_evidence_and_moments_are_within_the_stated_errors(name):
    fit, model = fit_and_template(name)
    assert fit.posterior.tolerance == 0
    twin = lz.twin(model)
    found = errors(fit, twin)
    exists = np.isfinite(found["exact"])
    assert found["twin"][exists].notna().all(), found
    # Only a grid reaches far enough into a tail to see that a moment is infinite.
    if twin.method == "quadrature":
        assert found["twin"][~exists].isna().all(), found
    assert found["z"][exists].abs().max() < zoo.Z, found
    # An error stated far too large would pass anything.
    assert found["stated"][exists].max() < 0.05, found
