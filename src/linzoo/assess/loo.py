"""Leave-one-out results, in ArviZ's own type."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.utils import ELPDDataLOO

from linzoo.analytic.numerics import MAX_PARETO_K, Array
from linzoo.assess.held_out import Folds
from linzoo.assess.loo_totals import Totals
from linzoo.data import Rows
from linzoo.estimates.solved import Solved


@dataclass(kw_only=True, repr=False)
class LeaveOneOutResult(ELPDDataLOO):
    """ArviZ's result, and more. `pareto_k` is zero where nothing was importance-sampled.

    Attributes:
        mcse: the Monte Carlo error of `elpd`. `se` is its sampling error over the rows.
        pointwise: for each row of the data, `elpd`, `pit`, its normal `score`, `influence`,
            `pareto_k`, and whether the model was `refitted` without the row. With `by`, it has
            for each level its `elpd`, `rows`, `pareto_k` and `refitted`.
    """

    mcse: float
    pointwise: pd.DataFrame

    def _header(self) -> str:
        how = f"by importance sampling, to ±{self.mcse:.2g}" if self.mcse else "exactly"
        units = "levels" if self._by_level else "rows"
        return f"Leave-one-out on {self.n_data_points:,} {units}, computed {how}."

    @property
    def _by_level(self) -> bool:
        return "level" in self.elpd_i.dims

    def _of_rows(self) -> pd.DataFrame:
        if self._by_level:
            raise ValueError("Only single rows have a PIT and an influence. Use loo() without by=.")
        return self.pointwise

    @property
    def pit(self) -> Array:
        """The chance of a response below each row's, given the others: uniform if all is well."""
        return self._of_rows()["pit"].to_numpy()

    def influential(self, n: int = 5) -> pd.DataFrame:
        """The rows whose removal moves their own fitted value most, in its posterior sds."""
        return self._of_rows().nlargest(n, "influence")


def loo(solved: Solved, rows: Rows, by: Any = None) -> LeaveOneOutResult:
    folds = None if by is None else Folds.of(rows, by)
    totals = Totals.of(solved, rows, folds)
    elpd, pareto_k = (totals.pointwise[name].to_numpy(copy=True) for name in ("elpd", "pareto_k"))
    position = (
        {"row": np.arange(len(elpd))} if folds is None else {"level": folds.levels.to_numpy()}
    )
    return LeaveOneOutResult(
        **vars(totals),
        n_data_points=len(elpd),
        scale="log",
        warning=bool(pareto_k.max() > MAX_PARETO_K),
        good_k=MAX_PARETO_K,
        elpd_i=xr.DataArray(elpd, coords=position, dims=list(position)),
        pareto_k=xr.DataArray(pareto_k, coords=position, dims=list(position)),
    )
