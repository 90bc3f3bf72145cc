"""The evidences and leave-one-out scores of several fits of the same rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.errors import NoPosteriorError, warn
from linzoo.analytic.numerics.summary import Summary
from linzoo.assess.held_out import held_out
from linzoo.data import Rows
from linzoo.estimates.observations import repeats, same_rows
from linzoo.estimates.solved import Solved

EVIDENCE_COLUMNS = ["log_evidence", "log_evidence_error", "log_evidence_diff", "probability"]
LOO_COLUMNS = ["elpd_loo", "elpd_loo_diff", "elpd_loo_diff_se"]


def rank(fits: Mapping[str, Solved], data: Any) -> pd.DataFrame:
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
                raise NoPosteriorError(f"It holds no rows, since {fit.why_no_rows}. Pass data=.")
            scores[name] = held_out(fit, rows[name]).log_density[repeats(rows[name])]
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


def _require_same_rows(fits: Mapping[str, Solved], rows: Mapping[str, Rows]) -> None:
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
            same = _same_responses(reference.summary, fit.summary)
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


def _same_responses(first: Summary, second: Summary) -> bool:
    """Without the rows, by their means and spreads. The weights are part of a model, not of y."""
    if same_rows(first.select([]), second.select([])):
        return True
    ours, theirs = first.response(), second.response()
    if ours is None or theirs is None:
        raise ValueError(
            "Only the rows can show that these weighted fits have the same responses. Pass data=."
        )
    return same_rows(ours, theirs)


def _no_bayes_factors(fits: Mapping[str, Solved]) -> str | None:
    """Why the evidences cannot be compared, if they cannot."""
    for name, fit in fits.items():
        if not fit.posterior.has_evidence:
            return f"{name!r} is flat on a slope, or fits exactly. Use GPrior() to compare columns."
        if fit.posterior.maximised:
            return f"the penalty of {name!r} was chosen to maximise its evidence. Use penalty=None."
    (first, reference), *others = ((name, fit.posterior) for name, fit in fits.items())
    for name, posterior in others:
        if posterior.improper.intercept != reference.improper.intercept:
            return (
                f"only one of {first!r} and {name!r} has a flat intercept, whose height "
                "is arbitrary."
            )
        if posterior.improper.noise != reference.improper.noise:
            return f"{first!r} and {name!r} do not share their improper prior on σ."
    return None
