"""The evidence and the leave-one-out score along a grid of penalties."""

from typing import Any

import numpy as np
import pandas as pd

from linzoo import validation
from linzoo.analytic import ridge
from linzoo.assess.held_out import held_out
from linzoo.data import Reading, Rows
from linzoo.estimates.solved import Solved
from linzoo.priors.contract import Prior


def curve(solved: Solved, rows: Rows, penalties: Any) -> pd.DataFrame:
    """Along the prior's own penalty if it has one, and otherwise along ridge's."""
    if solved.design.groupings:
        raise ValueError(
            "A penalty curve is for a formula without group terms. To weigh priors on the "
            "coefficients, fit each with Multilevel(sd=...), and compare them."
        )
    if penalties is not None:
        penalties = np.atleast_1d(validation.numbers("penalties", penalties, "positive"))
    if priors := solved.fixed_prior.along_penalty(solved.posterior, penalties):
        scores = [_scores(solved, rows, prior) for prior in priors.values()]
        table = pd.DataFrame(scores, pd.Index(priors, name="penalty"))
        table.attrs["prior"] = type(solved.prior).__name__
        return table
    if solved.prior.needs:
        name = type(solved.prior).__name__
        raise ValueError(
            f"A penalty curve is ridge's, whose noise is not that of {name}. To weigh priors on "
            f"the coefficients, fit each with {name}(sd=...), and compare them."
        )
    columns = ridge.penalty_curve(
        solved.summary,
        (rows.X, rows.y, rows.weights, rows.counts),
        penalties,
        intercept=solved.design.intercept,
        **solved.prior.shared_with_ridge(),
    )
    table = pd.DataFrame(columns).set_index("penalty")
    table.attrs["prior"] = "Ridge"
    return table


def _scores(solved: Solved, rows: Rows, prior: Prior) -> dict[str, float]:
    reading = Reading(solved.design, solved.summary, rows, solved.omitted)
    refit = Solved.of(reading, prior, solved.simulation)
    (evidence, error), held = refit.evidence(), held_out(refit, rows)
    counts = np.ones(len(rows.y)) if rows.counts is None else rows.counts
    return {
        "log_evidence": evidence,
        "log_evidence_error": error,
        "elpd_loo": float(counts @ held.log_density),
        "elpd_loo_mcse": held.error,
    }
