"""Several fits of the same rows, side by side."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from linzoo.result import Fit


def compare(fits: Mapping[str, Fit], *, data: Any = None) -> pd.DataFrame:
    """Each fit's evidence and leave-one-out score, best first.

    Differences are from the best fit, and `probability` gives each fit the same prior weight.
    Columns that do not exist are left empty; a warning and `attrs["notes"]` say why.
    """
    from linzoo.assess import ranking

    if not (isinstance(fits, Mapping) and fits and all(isinstance(f, Fit) for f in fits.values())):
        raise ValueError('Give a dict of fits by name, such as {"small": fit_1, "large": fit_2}.')
    return ranking.rank({name: fit.solved for name, fit in fits.items()}, data)
