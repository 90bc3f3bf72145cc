"""Draws from the twin, for ArviZ."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from linzoo import validation
from linzoo.analytic.numerics.streams import Stream
from linzoo.estimates.inference_data import group, require_room_for_rows, row_groups

if TYPE_CHECKING:
    from linzoo.result import Fit

# ArviZ's diagnostics need several chains, so draws are dealt into this many where they divide.
CHAINS = 4


def generator(fit: Fit, seed: int | None) -> np.random.Generator:
    return Stream.DRAWS.generator(fit.seed if seed is None else validation.whole("seed", seed, 0))


def twin_draws(fit: Fit, n: int, seed: int | None, predictive: bool, data: Any) -> xr.DataTree:
    n, rng = validation.whole("n", n), generator(fit, seed)
    if predictive:
        require_room_for_rows(n, fit.n_rows)
    draws, first = fit.posterior.draw(n, rng), int(fit.design.intercept)
    variables = {
        **({"intercept": draws.coefficients[:, 0]} if first else {}),
        "beta": draws.coefficients[:, first:],
        "sigma": draws.sigma,
        **draws.hyperparameters,
    }
    chains = CHAINS if n % CHAINS == 0 and n >= 4 * CHAINS else 1
    dealt = {name: x.reshape(chains, n // chains, *x.shape[1:]) for name, x in variables.items()}
    groups = {"posterior": group(dealt, fit.design, {"beta": ["predictor"]})}
    if predictive:
        groups |= row_groups(groups["posterior"], fit.design, fit.rows(data), rng)
    return xr.DataTree.from_dict(groups)
