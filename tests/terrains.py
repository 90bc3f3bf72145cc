"""Normalised densities with known moments and exact draws, for the automatic twin's survey."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from linzoo.analytic.numerics import Terrain


@dataclass
class Known:
    log_density: Callable
    draw: Callable
    mean: np.ndarray
    sd: np.ndarray


def terrain(log_density, size, prior_sd=10.0, start=0.0, work=100.0, factors=()):
    """Coordinates are named x0, x1 and so on. A `prior_sd` of NaN stands for a flat prior."""

    def evaluate(points):
        with np.errstate(all="ignore"):
            return log_density(points), np.empty((len(points), 0))

    return Terrain(
        evaluate,
        watched=lambda points, _: (points.T, np.zeros(points.T.shape)),
        work=work,
        labels=[f"x{j}" for j in range(size)],
        variables=[slice(j, j + 1) for j in range(size)],
        start=np.zeros(size) + start,
        scatter=lambda count, rng: prior_sd * rng.standard_normal((count, size)),
        images=lambda _: np.empty((0, size)),
        factors=factors,
    )


def log_normal(points, mean=0.0, sd=1.0):
    return -(((points - mean) / sd) ** 2 + np.log(2 * np.pi)) / 2 - np.log(sd)


def normal(mean, sd=1.0, correlation=0.0):
    mean, sd = np.broadcast_arrays(np.array(mean, float), np.array(sd, float))
    root = np.linalg.cholesky(correlation + (1 - correlation) * np.eye(len(mean)))
    whitener, log_volume = np.linalg.inv(root).T, np.log(sd * np.diag(root)).sum()
    return Known(
        lambda points: log_normal((points - mean) / sd @ whitener).sum(axis=1) - log_volume,
        lambda n, rng: mean + sd * (rng.standard_normal((n, len(mean))) @ root.T),
        mean,
        sd,
    )


def first_is(distribution, size):
    """The other coordinates are standard normal."""
    others = size - 1
    return Known(
        lambda points: distribution.logpdf(points[:, 0]) + log_normal(points[:, 1:]).sum(axis=1),
        lambda n, rng: np.column_stack(
            [distribution.rvs(size=n, random_state=rng), rng.standard_normal((n, others))]
        ),
        np.array([distribution.mean(), *np.zeros(others)]),
        np.array([distribution.std(), *np.ones(others)]),
    )


def mixture(shares, parts):
    shares = np.array(shares) / np.sum(shares)
    mean = shares @ [part.mean for part in parts]
    variance = shares @ [part.sd**2 + (part.mean - mean) ** 2 for part in parts]

    def log_density(points):
        terms = np.log(shares)[:, None] + [part.log_density(points) for part in parts]
        return np.logaddexp.reduce(terms, axis=0)

    def draw(n, rng):
        counts = rng.multinomial(n, shares)
        return np.vstack([part.draw(k, rng) for part, k in zip(parts, counts, strict=True)])

    return Known(log_density, draw, mean, np.sqrt(variance))


def funnel(size, spread):
    """The first coordinate is N(0, spread²), and is the log sd of the others."""

    def log_density(points):
        log_sd = points[:, :1]
        others = log_normal(points[:, 1:] * np.exp(-log_sd)) - log_sd
        return log_normal(log_sd[:, 0], 0, spread) + others.sum(axis=1)

    def draw(n, rng):
        log_sd = rng.normal(0, spread, (n, 1))
        return np.hstack([log_sd, np.exp(log_sd) * rng.standard_normal((n, size - 1))])

    sd = np.array([spread, *np.full(size - 1, np.exp(spread**2))])
    return Known(log_density, draw, np.zeros(size), sd)


def banana(size, bend):
    """The second coordinate is standard normal about `bend` times the square of the first."""
    second = np.eye(size)[1]

    def draw(n, rng):
        normals = rng.standard_normal((n, size))
        return normals + bend * normals[:, :1] ** 2 * second

    return Known(
        lambda points: log_normal(points - bend * points[:, :1] ** 2 * second).sum(axis=1),
        draw,
        bend * second,
        np.sqrt(1 + 2 * bend**2 * second),
    )


def student(size, df):
    distribution = stats.multivariate_t(np.zeros(size), df=df)
    return Known(
        lambda points: np.atleast_1d(distribution.logpdf(points)),
        lambda n, rng: distribution.rvs(n, random_state=rng).reshape(n, size),
        np.zeros(size),
        np.full(size, np.sqrt(df / (df - 2))),
    )


def poisson_regression(size, count):
    """Flat priors, and as many rows as coefficients: each row's log rate is a log-gamma."""
    design = np.eye(size) + np.random.default_rng(size).normal(0, 0.5 / size**0.5, (size, size))
    inverse, constant = np.linalg.inv(design), np.linalg.slogdet(design)[1]

    def log_density(points):
        logs = points @ design.T
        return (count * logs - np.exp(logs) - special.gammaln(count)).sum(axis=1) + constant

    return Known(
        log_density,
        lambda n, rng: np.log(rng.gamma(count, size=(n, size))) @ inverse.T,
        special.digamma(count) * inverse.sum(axis=1),
        np.sqrt(special.polygamma(1, count) * (inverse**2).sum(axis=1)),
    )


def centred_groups(effects):
    """log τ ~ N(0, 1), θ ~ N(0, τ²) and effects ~ N(θ, 1): a funnel whose neck holds some mass."""
    effects = np.array(effects, float)
    grid, step = np.linspace(-8, 8, 16001, retstep=True)
    variances = np.exp(2 * grid)[:, None]
    logs = log_normal(grid) + log_normal(effects, 0, np.sqrt(1 + variances)).sum(axis=1)
    weights, kept = special.softmax(logs), variances / (1 + variances)
    log_evidence = special.logsumexp(logs) + np.log(step)
    mean = weights @ np.column_stack([grid, kept * effects])
    squares = weights @ np.column_stack([grid**2, kept + (kept * effects) ** 2])
    prior = funnel(len(mean), 1.0).log_density

    def draw(n, rng):
        at = rng.choice(len(grid), n, p=weights)
        return np.column_stack([grid[at], rng.normal(kept[at] * effects, np.sqrt(kept[at]))])

    return Known(
        lambda points: prior(points) + log_normal(points[:, 1:], effects).sum(1) - log_evidence,
        draw,
        mean,
        np.sqrt(squares - mean**2),
    )


def wishart_factor(order, df):
    """A normal, then the packed Cholesky factor of a Wishart, whose entries are independent."""
    diagonal = np.cumsum(np.arange(1, order + 1))
    size, shapes = diagonal[-1] + 1, (df - np.arange(order)) / 2
    mean, sd = np.zeros(size), np.ones(size)
    mean[diagonal] = (special.digamma(shapes) + np.log(2)) / 2
    sd[diagonal] = np.sqrt(special.polygamma(1, shapes)) / 2

    def log_density(points):
        logs = 2 * points[:, diagonal] - np.log(2)
        of_diagonal = np.log(2) + shapes * logs - np.exp(logs) - special.gammaln(shapes)
        return of_diagonal.sum(axis=1) + log_normal(np.delete(points, diagonal, 1)).sum(axis=1)

    def draw(n, rng):
        points = rng.standard_normal((n, size))
        points[:, diagonal] = np.log(rng.chisquare(2 * shapes, (n, order))) / 2
        return points

    return Known(log_density, draw, mean, sd)


def walled(log_density, edge, value=np.nan):
    """Below `edge` in the first coordinate, the log density is `value`."""
    return lambda points: np.where(points[:, 0] < edge, value, log_density(points))
