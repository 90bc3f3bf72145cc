"""Ridge regression's evidence and leave-one-out score along a grid of penalties."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from linzoo import validation
from linzoo.analytic import ridge
from linzoo.data import Rows
from linzoo.priors.zoo import Ridge

if TYPE_CHECKING:
    from linzoo.result import Fit


def curve(fit: Fit, rows: Rows, penalties: Any) -> pd.DataFrame:
    """The scaling and the priors on the intercept and the noise are the fit's, if it has them."""
    shared = Ridge().hyperparameters.keys() - {"penalty", "scale"}
    given = {name: value for name, value in fit.prior.hyperparameters.items() if name in shared}
    if penalties is not None:
        penalties = np.atleast_1d(validation.numbers("penalties", penalties, "positive"))
    columns = ridge.penalty_curve(
        fit.posterior.problem.summary,
        (rows.X, rows.y, rows.weights, rows.counts),
        penalties,
        intercept=fit.design.intercept,
        **given,
    )
    return pd.DataFrame(columns).set_index("penalty")
