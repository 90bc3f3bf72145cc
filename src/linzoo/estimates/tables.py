"""A posterior's parameters as tables, labelled in the data's names."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from linzoo.analytic.numerics import Parameter, Role, StudentMixture
from linzoo.data import suggest
from linzoo.estimates import contrasts
from linzoo.estimates.contrasts import SUMMARY_COLUMNS
from linzoo.estimates.solved import Solved
from linzoo.validation import interval_levels


def summary(solved: Solved, prob: float) -> pd.DataFrame:
    posterior, levels = solved.posterior, [0.5, *interval_levels(prob)]
    # There may be thousands of coefficients, so the posterior describes them all at once.
    coefficients = np.column_stack([posterior.mean, posterior.sd, posterior.quantiles(levels)])
    others = [p for p in solved.parameters if p.role in (Role.NOISE, Role.HYPERPARAMETER)]
    values = np.vstack([coefficients, *_described(others, levels)])
    table = pd.DataFrame(values, [*solved.names, *_labels(others)], SUMMARY_COLUMNS)
    if posterior.tolerance > 0:
        table["mcse"] = posterior.summary_mcse
    return table


def scales(solved: Solved, prob: float) -> pd.DataFrame:
    levels = [0.5, *interval_levels(prob)]
    latent = [each for each in solved.parameters if each.role is Role.LATENT]
    if not latent:
        raise ValueError(f"{solved.prior!r} has no scale for each slope.")
    return pd.DataFrame(_described(latent, levels), _labels(latent), SUMMARY_COLUMNS)


def marginal(solved: Solved, what: Any) -> Any:
    """The distribution of one row, or of a contrast: SciPy's own, if it is a plain t or normal."""
    is_text = isinstance(what, str)
    parameter = next((each for each in solved.parameters if is_text and what in each.labels), None)
    if parameter is not None:
        found = parameter.marginal(parameter.labels.index(what))
    elif is_text and re.fullmatch(r"\w+(\[[^][]*\])?", what):
        hint = suggest(what, _labels(solved.parameters))
        raise ValueError(f"The fit has no parameter {what!r}. {hint}")
    else:
        vector = contrasts.combination(what, solved.names)
        found = contrasts.solve(solved.posterior, vector[None], ()).marginal(0)
    if not (isinstance(found, StudentMixture) and len(found.weights) == 1):
        return found
    from scipy import stats

    loc, scale = found.loc[0], found.scale[0]
    return stats.norm(loc, scale) if np.isinf(found.df) else stats.t(found.df, loc, scale)


def _labels(parameters: Sequence[Parameter]) -> list[str]:
    return [label for each in parameters for label in each.labels]


def _described(parameters: Sequence[Parameter], levels: list[float]) -> list[list[float]]:
    marginals = [each.marginal(k) for each in parameters for k in range(len(each.labels))]
    return [[each.mean(), each.std(), *each.ppf(levels)] for each in marginals]
