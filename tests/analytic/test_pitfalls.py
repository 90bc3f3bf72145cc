"""Worked examples, and slips that are common in write-ups. The manual shows each."""

import numpy as np
import pytest
import zoo
from numpy.testing import assert_allclose

import linzoo as lz

X = np.array([-2.0, -1, 0, 1, 2])
Y = np.array([-3.9, -2.3, 0.4, 1.7, 4.1])


def example(penalty):
    return lz.fit_arrays(X, Y, lz.Ridge(penalty, standardize=False), intercept=False).posterior


def test_the_penalty_is_counted_once():
    posterior = example(5)
    assert_allclose(
        [*posterior.mean, posterior.noise_shape, posterior.noise_scale],
        [4 / 3, 2.5, 6.846667],
        rtol=1e-7,
    )
    beta, log_variance = np.linspace(-40, 40, 4001)[:, None], np.linspace(-4, 12, 400)
    squares = ((Y - beta * X) ** 2).sum(axis=1, keepdims=True) + 5 * beta**2
    joint = np.exp(-3 * log_variance - squares / (2 * np.exp(log_variance))).sum(axis=0)
    assert joint @ np.exp(-log_variance) / joint.sum() == pytest.approx(0.365141, abs=1e-6)
    assert posterior.noise_shape / posterior.noise_scale == pytest.approx(0.365141, abs=1e-6)


def test_the_vague_limit_is_not_the_reference_prior():
    degrees = [
        lz.fit_arrays(zoo.D_X, zoo.D_Y, prior).posterior.df
        for prior in (lz.NIG(0, 1e-12), lz.NIG(0, 1e-12, a0=-1), lz.Reference())
    ]
    assert degrees == [6, 4, 4]


def test_a_large_offset_does_not_cancel():
    prior = lz.NIG(0, [0, 1], 2, 1e-6)
    near, far = (lz.fit_arrays(zoo.D_X, zoo.D_Y + offset, prior).posterior for offset in (0, 1e9))
    assert far.noise_scale == pytest.approx(near.noise_scale, rel=1e-6)


def test_the_scale_is_not_the_sd():
    row = lz.fit_arrays(zoo.D_X, zoo.D_Y).predict([7.0]).iloc[0]
    assert_allclose(
        [row["mean"], row["sd"], (row["upper"] - row["mean"]) / 2.7764451],
        [6.893333, 0.583933, 0.412903],
        atol=1e-6,
    )


def test_centring_costs_a_degree_of_freedom():
    centred = lz.fit_arrays(zoo.D_X - 3.5, zoo.D_Y - zoo.D_Y.mean(), intercept=False)
    assert (centred.posterior.df, lz.fit_arrays(zoo.D_X, zoo.D_Y).posterior.df) == (5, 4)


def test_a_larger_penalty_can_widen_the_interval():
    assert_allclose(
        [example(penalty).scale[0] for penalty in (1e-12, 1, 5, 50)],
        [0.085, 0.270, 0.427, 0.335],
        atol=5e-4,
    )


def test_extrapolation_factors():
    x = np.linspace(-1, 1, 50)
    x *= 4 / np.linalg.norm(x)
    predictive = lz.fit_arrays(x, np.cos(9 * x)).predictive([2.0, 10.0])
    assert_allclose(predictive.variance / predictive.noise_variance, [1.27, 7.27])
