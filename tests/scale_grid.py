"""Exact moments under a prior with a scale for each slope, on a dense grid of the log scales.

The columns come in blocks of up to three, orthogonal to each other. Given σ and the shared scale
the blocks are independent, so each needs a grid over only its own prior variances.
"""

import numpy as np
from scipy import special, stats

import linzoo as lz

STEP = 0.25


def log_half_cauchy(log_square, scale=1.0):
    x = np.exp(log_square / 2)
    return stats.halfcauchy.logpdf(x, scale=scale) + np.log(x / 2)


def log_local(prior, t):
    if isinstance(prior, lz.Horseshoe):
        return log_half_cauchy(t)
    if isinstance(prior, lz.HierarchicalScale):
        return stats.invgamma.logpdf(np.exp(t), prior.df / 2, scale=prior.df / 2) + t
    return stats.expon.logpdf(np.exp(t), scale=2) + t


def shared_nodes(prior, noise):
    """Values of the log shared variance, in units of σ², and their log prior."""
    t = np.arange(-20, 20, STEP)
    if not isinstance(prior, lz.Laplace):
        return t, log_half_cauchy(t, prior.scale)
    if prior.penalty is None:
        return t, stats.gamma.logpdf(np.exp(-t), prior.shape, scale=1 / prior.rate) - t
    return -np.log([prior.penalty**2 * (1 if prior.scale_by_noise else noise)]), np.zeros(1)


def conditionals(Z, z, nodes):
    """log |I + ZDZᵀ|, the squares left, and the slopes' means and variances, for each D."""
    size = Z.shape[1]
    logs = np.stack(np.meshgrid(*[nodes] * size, indexing="ij"), -1).reshape(-1, size)
    precision = Z.T @ Z + np.exp(-logs)[:, None] * np.eye(size)
    covariance = np.linalg.inv(precision)
    mean = covariance @ (Z.T @ z)
    left = (Z @ np.linalg.lstsq(Z, z)[0]) @ z - mean @ (Z.T @ z)
    log_det = np.linalg.slogdet(precision)[1] + logs.sum(axis=1)
    return log_det, left, mean.T, np.einsum("gjj->jg", covariance)


def averaged(values, weights, size):
    """Each row of `values`, averaged over the grid of D at each shared scale."""
    values = values.reshape(len(values), *[len(weights)] * size) @ weights
    for _ in range(size - 1):
        values = (values * weights).sum(axis=-2)
    return values


def moments(X, y, prior, blocks):
    """The posterior means and sds of the slopes. `blocks` holds the size of each block."""
    Z, z = (X - X.mean(axis=0)) / X.std(axis=0), y - y.mean()
    # A large effect pins a Laplace variance closely. Only a block of three needs a longer step.
    nodes = np.arange(-32, 24, STEP if max(blocks) < 3 else 2 * STEP)
    parts = [conditionals(block, z, nodes) for block in np.hsplit(Z, np.cumsum(blocks)[:-1])]
    residual, dof = np.sum((z - Z @ np.linalg.lstsq(Z, z)[0]) ** 2), len(z) - 1
    spread = np.sqrt(2 / dof)
    low, high = np.log(residual / dof) - 6 * spread, np.log(z @ z / dof) + 10 * spread
    heights, sums = [], []
    for noise in np.exp(np.arange(low, high, spread)):
        t, height = shared_nodes(prior, noise)
        height = height - dof / 2 * np.log(noise) - residual / (2 * noise)
        weights = np.exp(log_local(prior, nodes[:, None] - t))
        given = []
        for log_det, left, mean, variance in parts:
            values = np.vstack([np.ones_like(left), mean, mean**2 + noise * variance])
            likelihood = np.exp(-log_det / 2 - left / (2 * noise))
            totals = averaged(values * likelihood, weights, len(mean))
            mass = np.maximum(totals[0], 1e-300)
            height = height + np.log(mass)
            given.append((totals[1:] / mass).reshape(2, len(mean), -1))
        heights.append(height)
        sums.append(np.concatenate(given, axis=1))
    first, second = np.concatenate(sums, axis=2) @ special.softmax(np.concatenate(heights))
    return first / X.std(axis=0), np.sqrt(second - first**2) / X.std(axis=0)


def years(curve, others=0):
    """A year and its square, beside columns that are orthogonal to them and have no effect."""
    rng, year = np.random.default_rng(0), np.repeat(np.arange(2019.0, 2025), 50)
    t = year - year.mean()
    y = 0.2 * t + curve * t**2 + rng.normal(size=300)
    basis = np.linalg.qr(np.c_[np.ones(300), t, t**2, rng.normal(size=(300, others))])[0]
    return np.c_[year, year**2, basis[:, 3:]], y, [2] + [1] * others


def triple(signal):
    """The third column is nearly the sum of two unrelated ones, and y follows what is left."""
    rng = np.random.default_rng(1)
    a, b, left, noise = rng.normal(size=(4, 100))
    return np.c_[a, b, a + b + 1e-3 * left], 0.3 * a + signal * left + noise, [3]


def near_copies(signal):
    """Two near-copies, whose difference y follows, in few rows."""
    rng = np.random.default_rng(2)
    a, left, noise = rng.normal(size=(3, 40))
    return np.c_[a, a + 3e-3 * left], a + signal * left + noise, [2]


def large_effects(size, count=3):
    """Effects that an unscaled prior explains either as they are, or as noise."""
    rng = np.random.default_rng(3)
    X = np.linalg.qr(np.c_[np.ones(30), rng.normal(size=(30, count))])[0][:, 1:] * np.sqrt(30)
    return X, size * X.sum(axis=1) + 0.05 * rng.normal(size=30), [1] * count
