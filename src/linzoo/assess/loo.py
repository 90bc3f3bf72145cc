"""Leave-one-out results, in ArviZ's own type."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.utils import ELPDDataLOO

from linzoo.analytic.numerics import MAX_PARETO_K, Array
from linzoo.assess.held_out import held_out
from linzoo.data import Rows
from linzoo.estimates.rows import repeats
from linzoo.estimates.solved import Solved


@dataclass(kw_only=True, repr=False)
class LeaveOneOutResult(ELPDDataLOO):
    """ArviZ's result, and more. `pareto_k` is zero where nothing was importance-sampled.

    Attributes:
        mcse: the Monte Carlo error of `elpd`. `se` is its sampling error over the rows.
        pointwise: for each row of the data, `elpd`, `pit`, its normal `score`, `influence`,
            `pareto_k`, and whether the model was `refitted` without the row.
    """

    mcse: float
    pointwise: pd.DataFrame

    def _header(self) -> str:
        how = f"by importance sampling, to ±{self.mcse:.2g}" if self.mcse else "exactly"
        return f"Leave-one-out on {self.n_data_points:,} rows, computed {how}."

    @property
    def pit(self) -> Array:
        """The chance of a response below each row's, given the others: uniform if all is well."""
        return self.pointwise["pit"].to_numpy()

    def influential(self, n: int = 5) -> pd.DataFrame:
        """The rows whose removal moves their own fitted value most, in its posterior sds."""
        return self.pointwise.nlargest(n, "influence")


def loo(solved: Solved, rows: Rows) -> LeaveOneOutResult:
    each, result = repeats(rows), held_out(solved, rows)
    columns = {
        "elpd": result.log_density,
        "pit": result.pit,
        "score": result.score,
        "influence": result.influence,
        "pareto_k": result.pareto_k,
        "refitted": result.refitted,
    }
    pointwise = pd.DataFrame(columns, index=rows.labels).iloc[each]
    elpd, position = result.log_density[each], {"row": np.arange(len(pointwise))}
    return LeaveOneOutResult(
        elpd=float(elpd.sum()),
        se=float(np.sqrt(len(elpd) * elpd.var())),
        p=float((result.fitted_log_density[each] - elpd).sum()),
        n_samples=result.components,
        n_data_points=len(elpd),
        scale="log",
        warning=bool(result.pareto_k.max() > MAX_PARETO_K),
        good_k=MAX_PARETO_K,
        elpd_i=xr.DataArray(elpd, coords=position, dims="row"),
        pareto_k=xr.DataArray(result.pareto_k[each], coords=position, dims="row"),
        mcse=result.error,
        pointwise=pointwise,
    )
