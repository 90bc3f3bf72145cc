"""Simulated multilevel data, for the studies and the tests."""

import numpy as np
import pandas as pd
from scipy import stats

import linzoo as lz

# Proper, so that a truth can be drawn from it. LKJ(2) on one correlation is a Beta(2, 2).
PRIOR = lz.Multilevel(scale=0.7, eta=2, sd=2, a0=3, b0=2)


def ranks(terms, seed, tolerance=0.05):
    """Where a truth drawn from the prior falls in each of the twin's marginals."""
    rng, n = np.random.default_rng(seed), 24
    g, h = np.arange(n) ** 2 * 5 // n**2, np.arange(n) % 3
    x = stats.zscore(np.cos(np.arange(n) * 2.4))
    sigma, (intercept, slope) = np.sqrt(2 / rng.gamma(3)), 2 * rng.normal(size=2)
    sds, rho = 0.7 * sigma * np.abs(rng.standard_cauchy(2)), 2 * rng.beta(2, 2) - 1
    first, second = rng.normal(size=(2, 5))
    truth = {"Intercept": intercept, "x": slope, "sigma": sigma, "sd(Intercept|g)": sds[0]}
    truth["Intercept|g[1]"] = sds[0] * first[1]
    y = intercept + slope * x + sds[0] * first[g] + sigma * rng.normal(size=n)
    if terms == "(1|g) + (1|h)":
        truth["sd(Intercept|h)"] = sds[1]
        y += sds[1] * second[h]
    elif terms == "(x|g)":
        truth |= {"sd(x|g)": sds[1], "cor(Intercept,x|g)": rho}
        y += sds[1] * (rho * first + np.sqrt(1 - rho**2) * second)[g] * x
    data = pd.DataFrame({"y": y, "x": x, "g": g, "h": h})
    fit = lz.fit(f"y ~ x + {terms}", data, PRIOR, seed=seed, tolerance=tolerance)
    return [float(fit.marginal(name).cdf(value)) for name, value in truth.items()]


def between_groups(groups, ratio, rng):
    """Groups of 2 to 10 rows, with a column that is constant in each. Every coefficient is 0."""
    g = np.repeat(np.arange(groups), rng.integers(2, 11, groups))
    y = ratio * rng.normal(size=groups)[g] + rng.normal(size=len(g))
    return pd.DataFrame({"y": y, "between": rng.normal(size=groups)[g], "g": g})


def tall(rows, levels):
    rng = np.random.default_rng(0)
    X, g = rng.normal(size=(rows, 5)), rng.integers(0, levels, rows)
    y = X.sum(axis=1) + rng.normal(size=levels)[g] + rng.normal(size=rows)
    return pd.DataFrame(X, columns=list("abcde")).assign(g=g, y=y)
