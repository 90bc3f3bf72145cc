"""Several fits of the same rows, side by side."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.errors import NoPosteriorError, warn
from linzoo.data import Rows
from linzoo.estimates.observations import held_out, repeats, same_rows
from linzoo.result import Fit

EVIDENCE_COLUMNS = ["log_evidence", "log_evidence_error", "log_evidence_diff", "probability"]
LOO_COLUMNS = ["elpd_loo", "elpd_loo_diff", "elpd_loo_diff_se"]


def compare(fits: Mapping[str, Fit], *, data: Any = None) -> pd.DataFrame:
    """Each fit's evidence and leave-one-out score, best first.

    Differences are from the best fit, and `probability` gives each fit the same prior weight.
    Columns that do not exist are left empty; a warning and `attrs["notes"]` say why.
    """
    if not (isinstance(fits, Mapping) and fits and all(isinstance(f, Fit) for f in fits.values())):
        raise ValueError('Give a dict of fits by name, such as {"small": fit_1, "large": fit_2}.')
    rows = {
        name: fit.rows(data if fit.parts is None else None)
        for name, fit in fits.items()
        if fit.parts or data is not None
    }
    _require_same_rows(fits, rows)
    table = pd.DataFrame(np.nan, index=list(fits), columns=[*EVIDENCE_COLUMNS, *LOO_COLUMNS])
    notes = []

    if reason := _no_bayes_factors(fits):
        notes.append(f"There are no Bayes factors: {reason}")
    else:
        evidence, error = np.array([fit.posterior.log_normaliser for fit in fits.values()]).T
        columns = [evidence, error, evidence - evidence.max(), softmax(evidence)]
        table[EVIDENCE_COLUMNS] = np.column_stack(columns)

    scores: dict[str, Array] = {}
    for name, fit in fits.items():
        try:
            if name not in rows:
                raise NoPosteriorError(
                    "It was streamed or loaded, so it holds no rows. Pass data=."
                )
            scores[name] = held_out(fit.posterior, rows[name]).log_density[repeats(rows[name])]
        except NoPosteriorError as error:
            notes.append(f"There is no leave-one-out score for {name!r}. {error}")
    for name, score in scores.items():
        gaps = score - max(scores.values(), key=np.sum)
        table.loc[name, LOO_COLUMNS] = [score.sum(), gaps.sum(), np.sqrt(len(gaps) * gaps.var())]

    for note in notes:
        warn(note)
    table = table.sort_values(["log_evidence", "elpd_loo"], ascending=False)
    table.attrs["notes"] = notes
    return table


def _require_same_rows(fits: Mapping[str, Fit], rows: Mapping[str, Rows]) -> None:
    (first, reference), *others = fits.items()
    for name, fit in others:
        if fit.n_rows != reference.n_rows:
            raise ValueError(
                f"{first!r} was fitted to {reference.n_rows:,} rows and {name!r} to "
                f"{fit.n_rows:,}, "
                "so their scores are for different data. Leave out rows that either cannot use."
            )
        if first in rows and name in rows:
            same = np.array_equal(*(rows[key].y[repeats(rows[key])] for key in (first, name)))
        else:
            same = same_rows(*(f.posterior.problem.summary.select([]) for f in (reference, fit)))
        if same:
            continue
        if fit.design.response != reference.design.response:
            raise ValueError(
                f"{first!r} models {reference.design.response} and {name!r} models "
                f"{fit.design.response}. Densities of different responses cannot be compared."
            )
        raise ValueError(
            f"{first!r} and {name!r} have different response values: other rows, another order, "
            "or a transformed response. Their scores are for different data."
        )


def _no_bayes_factors(fits: Mapping[str, Fit]) -> str | None:
    """Why the evidences cannot be compared, if they cannot."""
    for name, fit in fits.items():
        if not fit.posterior.has_evidence:
            return f"{name!r} is flat on a slope, or fits exactly. Use GPrior() to compare columns."
        if fit.posterior.maximised:
            return f"the penalty of {name!r} was chosen to maximise its evidence. Use penalty=None."
    (first, reference), *others = ((name, fit.posterior) for name, fit in fits.items())
    for name, posterior in others:
        if posterior.problem.flat_intercept != reference.problem.flat_intercept:
            return (
                f"only one of {first!r} and {name!r} has a flat intercept, whose height "
                "is arbitrary."
            )
        if posterior.improper_noise != reference.improper_noise:
            return f"{first!r} and {name!r} do not share their improper prior on σ."
    return None
