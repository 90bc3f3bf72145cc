"""Linear regression with effects that vary by group, crossed or nested.

Model:
     σ² ~ InvGamma(a0, b0)
    τ_k ~ HalfCauchy(scale)
    LLᵀ ~ LKJ(eta)
    θ_j ~ N(mean_j, sd_j²)
      z ~ N(0, I)
      u = σ diag(τ) L z, for each level of each factor
      y ~ N(Xθ + Σ Zu, σ²)

θ, `sigma`, a0 and b0 are as in the independent_normal template. τ and L apply to standardised
columns of Z, and `group_sd`, `group_cor` and `group_effect` are in the data's units.

`groups` has a dict for each factor, with the keys that `Factor` describes. For (1|g) and (x|g):

    groups=[{"codes": g}]
    groups=[{"codes": g, "Z": np.column_stack([np.ones(len(x)), x])}]

With proper priors, for a prior predictive check:

    model = build(X, y, groups=[{"codes": np.arange(len(y)) % 4}], sd=10, a0=2, b0=1)
    pm.sample_prior_predictive(model=model)

Reference: Gelman and Hill, Data Analysis Using Regression and Multilevel/Hierarchical Models,
chapter 13.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from linzoo.models.group_terms import Terms
from linzoo.models.joint_whitening import joint_normals
from linzoo.models.parts import (
    Data,
    Scales,
    given_sigma,
    noise_prior,
    repeat_rows,
    split_coefficients,
)


def build(
    X: ArrayLike,
    y: ArrayLike,
    *,
    groups: Sequence[Mapping[str, Any]],
    intercept: bool = True,
    weights: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    coords: dict[str, list[str]] | None = None,
    scale: float = 1.0,
    eta: float = 1.0,
    mean: ArrayLike = 0.0,
    sd: ArrayLike = np.inf,
    sigma: Any = None,
    a0: float = 0.0,
    b0: float = 0.0,
) -> pm.Model:
    """Row i has variance σ²/weights[i] and occurs counts[i] times."""
    with pm.Model(coords=coords) as model:
        data = Data(X, y, weights, counts, intercept)
        terms = Terms(data, groups)
        scales = Scales(data, standardize=False, b0=b0)

        sigma = noise_prior(a0, b0, guess=scales.variance) if sigma is None else given_sigma(sigma)
        tau = pm.HalfCauchy("tau", scale, dims="sd_term")
        L = pt.eye(terms.size)
        for k, block in enumerate(terms.correlated):
            L = L[np.ix_(block, block)].set(pm.LKJCorr(f"L_{k}", n=len(block), eta=eta))
        root = tau[:, None] * L
        coefficients, z = joint_normals(mean, sd, data, scales, terms, sigma, root)
        level, beta = split_coefficients(data, coefficients)
        effects = terms.in_data_units(sigma * root, z)

        mu = level + data.X @ beta + terms.on_rows(effects)
        pm.Normal("y", mu, sigma / data.root_weights, observed=data.y, shape=mu.shape, dims="row")
        repeat_rows(model["y"], counts)
    return model
