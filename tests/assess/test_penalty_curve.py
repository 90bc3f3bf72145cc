import numpy as np
import pytest
import zoo

import linzoo as lz


@pytest.mark.parametrize("scale_by_noise", [True, False])
def test_a_laplace_fit_has_its_own_curve(scale_by_noise):
    X, y = zoo.data(30, 1)
    fit = lz.fit_arrays(X, y, lz.Laplace(1.0, scale_by_noise=scale_by_noise))
    curve = fit.penalty_curve([0.1, 8.0])
    for penalty, row in curve.iterrows():
        fixed = lz.fit_arrays(X, y, lz.Laplace(penalty, scale_by_noise=scale_by_noise))
        exact = fixed.sampling_free().log_evidence
        assert abs(row["log_evidence"] - exact) < zoo.Z * row["log_evidence_error"]
        assert row["elpd_loo"] == pytest.approx(fixed.loo().elpd)
    assert fit.plot_penalty_curve([0.1, 8.0]).axes[0].get_xlabel() == "Laplace penalty λ"


def test_the_default_penalties_surround_a_learned_one():
    fit = zoo.fit(lz.Laplace(), tolerance=0.05)
    assert np.median(fit.penalty_curve().index) == pytest.approx(fit.marginal("penalty").median())
