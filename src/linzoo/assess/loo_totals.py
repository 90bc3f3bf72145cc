"""Leave-one-out's totals and table. They do not need ArviZ, which takes a second to import."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from linzoo.assess.held_out import Folds, held_out
from linzoo.data import Rows
from linzoo.estimates.rows import repeats
from linzoo.estimates.solved import Solved


@dataclass(frozen=True, eq=False)
class Totals:
    """The fields are those of `LeaveOneOutResult`."""

    elpd: float
    se: float
    p: float
    mcse: float
    n_samples: int
    pointwise: pd.DataFrame

    @classmethod
    def of(cls, solved: Solved, rows: Rows, folds: Folds | None = None) -> Self:
        result = held_out(solved, rows, folds)
        if folds is None:
            each, labels = repeats(rows), rows.labels
            own = {"pit": result.pit, "score": result.score, "influence": result.influence}
        else:
            each, labels = slice(None), folds.levels
            own = {"rows": np.bincount(folds.codes, rows.counts).astype(np.intp)}
        checks = {"pareto_k": result.pareto_k, "refitted": result.refitted}
        pointwise = pd.DataFrame({"elpd": result.log_density, **own, **checks}, labels).iloc[each]
        elpd = result.log_density[each]
        return cls(
            elpd=float(elpd.sum()),
            se=float(np.sqrt(len(elpd) * elpd.var())),
            p=float((result.fitted_log_density[each] - elpd).sum()),
            mcse=result.error,
            n_samples=result.components,
            pointwise=pointwise,
        )
