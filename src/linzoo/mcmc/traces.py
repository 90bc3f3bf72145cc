"""Draws from any sampler, as (chain, draw, ...) arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from linzoo.analytic.numerics import Array


class Trace:
    """An ArviZ DataTree, an xarray Dataset, a DataFrame of one chain, or a dict of arrays.

    In a dict, the variable with the fewest axes is taken to be a scalar, so it shows whether the
    arrays begin with (chain, draw) or only (draw). `labels` names the values of vectors that do
    not name their own.
    """

    def __init__(self, idata: Any, labels: Mapping[str, list[str]] | None = None) -> None:
        self.divergences: int | None = None
        if hasattr(idata, "children") and "posterior" in idata.children:
            if "sample_stats" in idata.children and "diverging" in idata["sample_stats"]:
                self.divergences = int(idata["sample_stats"]["diverging"].sum())
            idata = idata["posterior"]
        self._labels = dict(labels or {})
        if hasattr(idata, "data_vars"):
            self._arrays = {
                str(name): self._from_xarray(each) for name, each in idata.data_vars.items()
            }
        elif isinstance(idata, Mapping | pd.DataFrame):
            self._arrays = {str(name): np.asarray(each) for name, each in idata.items()}
            if min((each.ndim for each in self._arrays.values()), default=2) < 2:
                self._arrays = {name: each[None] for name, each in self._arrays.items()}
        else:
            raise ValueError(
                "idata must be an ArviZ DataTree, an xarray Dataset or a dict of arrays; got "
                f"{type(idata).__name__}."
            )
        shapes = {each.shape[:2] for each in self._arrays.values()}
        if not shapes:
            raise ValueError("idata holds no posterior draws.")
        shape, *others = shapes
        if others or len(shape) < 2 or 0 in shape:
            found = ", ".join(f"{name} {each.shape}" for name, each in self._arrays.items())
            raise ValueError(f"Every variable needs the same chains and draws; got {found}.")
        self.shape: tuple[int, int] = shape
        self.size = self.shape[0] * self.shape[1]

    def _from_xarray(self, variable: Any) -> Array:
        if "draw" not in variable.dims:
            raise ValueError(f"{variable.name!r} has no draw dimension, only {variable.dims}.")
        if "chain" not in variable.dims:
            variable = variable.expand_dims("chain")
        variable = variable.transpose("chain", "draw", ...)
        if variable.ndim == 3 and variable.dims[2] in variable.coords:
            self._labels[variable.name] = [str(x) for x in variable[variable.dims[2]].to_numpy()]
        return np.asarray(variable)

    def __contains__(self, name: object) -> bool:
        return name in self._arrays

    def take(self, name: str, shape: tuple[int, ...] | None = None) -> Array:
        """One variable's draws, which must be finite and, if it is given, of this shape."""
        if name not in self:
            raise ValueError(
                f"The draws have no variable {name!r}; they have {', '.join(self._arrays)}."
            )
        values = self._arrays[name].astype(float, copy=False)
        if shape is not None and values.shape[2:] != shape:
            raise ValueError(f"Each draw of {name!r} has shape {values.shape[2:]}, not {shape}.")
        if not np.isfinite(values).all():
            chain, draw = np.argwhere(~np.isfinite(values))[0][:2]
            raise ValueError(f"{name!r} is NaN or infinite at chain {chain}, draw {draw}.")
        return values

    def join(self, names: Sequence[str], labels: Sequence[str]) -> Array:
        """Some variables side by side, one column per label: (chain, draw, column)."""
        parts = [self.take(name).reshape(*self.shape, -1) for name in names]
        joined = np.concatenate([np.empty((*self.shape, 0)), *parts], axis=2)
        if joined.shape[2] != len(labels):
            raise ValueError(
                f"Each draw of {' and '.join(map(repr, names))} has {joined.shape[2]} values, but "
                f"the fit has {len(labels)}: {', '.join(labels[:8])}."
            )
        return joined[..., label_order(self._labels, names, labels)]


def label_order(
    known: Mapping[str, list[str]], names: Sequence[str], labels: Sequence[str]
) -> list[int]:
    """Where each label is in these variables: by name if one holds them all, or else in turn."""
    own = known.get(names[0], []) if len(names) == 1 else []
    if sorted(own) == sorted(set(labels)) and len(own) == len(labels):
        places = {label: k for k, label in enumerate(own)}
        return [places[label] for label in labels]
    return list(range(len(labels)))
