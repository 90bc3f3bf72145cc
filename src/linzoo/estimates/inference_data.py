"""Draws as the DataTree that ArviZ reads."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from linzoo.analytic.numerics.arrays import LOG_2PI, Array, require_room
from linzoo.data import Design, Rows
from linzoo.estimates.observations import repeated

SAMPLE = ("chain", "draw")


def group(variables: Mapping[str, Array], design: Design, dims: Mapping[str, Any]) -> xr.Dataset:
    """Arrays that begin with (chain, draw). `dims` names the other axes, where they have names."""
    arrays = {}
    for name, values in variables.items():
        own = dims.get(name) or [f"{name}_dim_{k}" for k in range(values.ndim - 2)]
        arrays[name] = ((*SAMPLE, *own), values)
    dataset = xr.Dataset(arrays, attrs={"sample_dims": list(SAMPLE), "inference_library": "linzoo"})
    labels = {name: np.arange(size) for name, size in dataset.sizes.items()}
    if "predictor" in labels:
        labels["predictor"] = np.array(design.names, dtype=str)
    return dataset.assign_coords(labels)


def require_room_for_rows(draws: int, rows: float) -> None:
    what = f"Predictions and likelihoods for {draws:,} draws of {rows:,.0f} rows"
    require_room(what, 2 * draws * rows, "Ask for fewer draws, or use fit.loo() and fit.ppc().")


def row_groups(
    parameters: xr.Dataset, design: Design, rows: Rows, rng: np.random.Generator
) -> dict[str, xr.Dataset]:
    """The observed data, replicated data and pointwise log likelihood of some draws."""
    rows = repeated(rows)
    mean = parameters["beta"].to_numpy() @ rows.X.T
    if design.intercept:
        mean += parameters["intercept"].to_numpy()[..., None]
    sigma = parameters["sigma"].to_numpy()[..., None]
    roots = np.ones(1) if rows.weights is None else np.sqrt(rows.weights)
    replicated = rng.standard_normal(mean.shape)
    replicated *= sigma
    replicated /= roots
    replicated += mean
    # In place, so that the result is the only array of its size.
    likelihood = np.subtract(rows.y, mean, out=mean)
    likelihood *= roots
    likelihood /= sigma
    likelihood *= likelihood
    likelihood += LOG_2PI + 2 * np.log(sigma)
    likelihood *= -0.5
    likelihood += np.log(roots)
    dims, labels = {"y": ["row"]}, {"row": np.arange(len(rows.y))}
    return {
        "posterior_predictive": group({"y": replicated}, design, dims),
        "log_likelihood": group({"y": likelihood}, design, dims),
        "observed_data": xr.Dataset({"y": ("row", rows.y)}, coords=labels),
    }
