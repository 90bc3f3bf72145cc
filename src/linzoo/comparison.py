"""Several models of the same rows, side by side."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from linzoo.automatic import Twin
from linzoo.result import Fit


def compare(
    fits: Mapping[str, Fit | Twin | tuple[Any, Any]],
    *,
    by: Any = None,
    data: Any = None,
    common_rows: bool = False,
) -> pd.DataFrame:
    """The evidence and leave-one-out score of each fit, twin or `(model, idata)`, best first.

    Differences are from the best, and `probability` gives each the same prior weight. Where the
    responses differ by a transform, such as y and log(y), all scores are in y's units. What does
    not exist is left empty; a warning and `attrs["notes"]` say why.

    Args:
        by: leave out whole groups, as in `Fit.loo`. One fit's formula is enough to name them.
        data: the rows, for fits that hold none.
        common_rows: solve each fit again on the rows that all of them used.
    """
    from linzoo.assess import entrants, ranking
    from linzoo.assess.common_rows import on_common_rows
    from linzoo.assess.held_out import shared_folds

    if not (isinstance(fits, Mapping) and fits and all(map(_is_entry, fits.values()))):
        raise ValueError(
            'Give a dict of fits by name, such as {"small": fit_1, "large": fit_2}. A PyMC model '
            "goes as lz.twin(model), or with its draws as (model, idata)."
        )
    if isinstance(data, Iterator):
        # Each fit reads the rows for itself.
        data = list(data)
    solved = {name: each.solved for name, each in fits.items() if isinstance(each, Fit)}
    solved = {name: fit.holding(None if fit.parts else data) for name, fit in solved.items()}
    if common_rows and solved:
        solved = on_common_rows(solved)
    rows = {name: each.rows() for name, each in solved.items() if each.parts is not None}
    folds = None if by is None else shared_folds(list(rows.values()), by)
    entered = {}
    for name, each in fits.items():
        if isinstance(each, Fit):
            entered[name] = entrants.of_fit(solved[name], rows.get(name))
        elif isinstance(each, Twin):
            entered[name] = entrants.of_twin(name, each.solution)
        else:
            entered[name] = entrants.of_model(name, *each)
    return ranking.rank(entered, folds)


def _is_entry(value: Any) -> bool:
    return isinstance(value, Fit | Twin) or (isinstance(value, tuple) and len(value) == 2)
