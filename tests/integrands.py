"""Densities with known integrals and marginals, for the node solvers."""

from dataclasses import replace

import numpy as np
from scipy import special, stats

from linzoo.analytic.numerics.solvers.nodes.rule import Integrand


def integrand(log_density, size, power=0.0, work=100.0, wall=25.0):
    """The kept row is twice the point, and the coordinates are watched."""

    def evaluate(points):
        with np.errstate(all="ignore"):
            values = log_density(points)
        return np.where((np.abs(points) < wall).all(axis=1), values, -np.inf), 2 * points

    def watched(_, kept):
        return kept.T / 2, np.zeros(kept.T.shape)

    ones = np.ones(size)
    return Integrand(evaluate, watched, 0 * ones, -5 * ones, 4 * ones, power * ones, work)


def counting(inner):
    """The same integrand, and a list that takes the number of points in each call."""
    calls = []

    def evaluate(points):
        calls.append(len(points))
        return inner.evaluate(points)

    return replace(inner, evaluate=evaluate), calls


def log_gammas(*shapes, centre=0.7):
    """exp(2(t − centre)) is a gamma of mean one. A shape of ½ gives a left tail like exp(t)."""
    shapes = np.array(shapes, dtype=float)

    def log_density(points):
        logs = 2 * (points - centre) + np.log(shapes)
        return (np.log(2) + shapes * logs - np.exp(logs) - special.gammaln(shapes)).sum(axis=1)

    return log_density


def log_gamma_quantile(q, shape, centre=0.7):
    return centre + np.log(special.gammaincinv(shape, q) / shape) / 2


def log_gamma_moments(shapes, centre=0.7):
    means = centre + (special.digamma(shapes) - np.log(shapes)) / 2
    return means, np.sqrt(special.polygamma(1, shapes)) / 2


def two_peaks(share, narrow):
    """`share` is a t₁₀ of scale `narrow`, at 3 along the first axis. The rest is a normal at −2."""

    def log_density(points):
        unit = np.eye(points.shape[1])
        wide = stats.norm.logpdf(points, -2 * unit[0], 0.4).sum(axis=1) + np.log1p(-share)
        sharp = stats.multivariate_t.logpdf(points, 3 * unit[0], narrow**2 * unit, df=10)
        return np.logaddexp(wide, sharp + np.log(share))

    return log_density


def funnel(points):
    """The first coordinate is N(0, 0.6²), and is the log sd of the others."""
    sds = np.exp(points[:, :1])
    others = stats.norm.logpdf(points[:, 1:] / sds) - points[:, :1]
    return stats.norm.logpdf(points[:, 0], 0, 0.6) + others.sum(axis=1)


def banana(points):
    """The second coordinate is half the square of the first, give or take a half."""
    means = np.zeros(points.shape)
    means[:, 1] = points[:, 0] ** 2 / 2
    sds = np.where(np.arange(points.shape[1]) == 1, 0.5, 1.0)
    return stats.norm.logpdf(points, means, sds).sum(axis=1)
