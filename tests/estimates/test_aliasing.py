"""Nothing that a fit hands out, or is handed, lets a caller change its results."""

import contextlib

import numpy as np
import pandas as pd
import zoo

import linzoo as lz

POSTERIOR = [
    "mean",
    "sd",
    "cov",
    "centre",
    "location",
    "precision",
    "scale",
    "scale_matrix",
    "mcse",
]
PREDICTIVE = [
    "mean",
    "sd",
    "cov",
    "variance",
    "noise_variance",
    "parameter_variance",
    "matrix",
    "noise",
]


def results(fit, predictive):
    found = [getattr(fit.posterior, name, None) for name in POSTERIOR]
    found += [getattr(predictive, name) for name in PREDICTIVE]
    found += [fit.rows().X, fit.rows().y, fit.rows().weights]
    found.append(fit.draws(4, predictive=True)["observed_data"]["y"].to_numpy())
    with contextlib.suppress(ValueError):
        found += [fit.mode, fit.classical_penalty]
    return [each for each in found if isinstance(each, np.ndarray)]


@zoo.every_variant
def test_writing_to_results_changes_nothing(kind):
    new = zoo.data(3)[0]
    fit = zoo.fit(kind, tolerance=0.1, **zoo.unless_series(kind, weights=np.linspace(1, 2, 20)))
    predictive, summary = fit.predictive(new), fit.summary()
    before = [each.copy() for each in results(fit, predictive)]
    for array in [new, *results(fit, predictive)]:
        if array.flags.writeable:
            array += 1
    pd.testing.assert_frame_equal(fit.summary(), summary)
    for old, current in zip(before, results(fit, predictive), strict=True):
        np.testing.assert_array_equal(current, old)


def test_a_prior_keeps_its_own_copy():
    sd, named = np.ones(3), {"x": 1.0}
    priors = lz.IndependentNormal(0, sd), lz.IndependentNormal(0, named)
    sd[0] = named["x"] = 2.0
    assert priors == (lz.IndependentNormal(0, [1, 1, 1]), lz.IndependentNormal(0, {"x": 1}))
