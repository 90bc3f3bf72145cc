"""The evidences and leave-one-out scores of several models of the same rows."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import softmax

from linzoo.analytic.numerics import Array, NoEvidenceError, NoPosteriorError, warn
from linzoo.assess.entrants import Entrant
from linzoo.assess.flat_columns import unshared
from linzoo.assess.held_out import Folds
from linzoo.assess.responses import log_jacobians, same_response

EVIDENCE_COLUMNS = ["log_evidence", "log_evidence_error", "log_evidence_diff", "probability"]
LOO_COLUMNS = ["elpd_loo", "elpd_loo_diff", "elpd_loo_diff_se"]


def rank(entrants: Mapping[str, Entrant], folds: Folds | None = None) -> pd.DataFrame:
    """`folds` has a code for each observation."""
    notes: list[str] = []
    jacobians = _in_common_units(entrants, notes)
    table = pd.DataFrame(np.nan, index=list(entrants), columns=[*EVIDENCE_COLUMNS, *LOO_COLUMNS])

    evidences = _comparable_evidences(entrants, notes)
    for name, (estimate, error) in evidences.items():
        table.loc[name, EVIDENCE_COLUMNS[:2]] = [estimate + np.sum(jacobians[name]), error]
        # A model with no observed variable has had a note of its own.
        if len(evidences) > 1 and entrants[name].count and entrants[name].unchecked:
            terms = ", ".join(entrants[name].unchecked)
            notes.append(
                f"The evidence of {name!r} counts {terms} as written. Unless the prior then "
                "integrates to one, its Bayes factors are off by that integral. For a bound, use "
                "pm.Truncated."
            )
    # An evidence that is alone among several models ranks nothing.
    if len(evidences) > 1 or len(evidences) == len(entrants):
        known = table["log_evidence"].dropna()
        table["log_evidence_diff"] = known - known.max()
        table["probability"] = pd.Series(softmax(known.to_numpy()), known.index)

    scores: dict[str, Array] = {}
    for name, entrant in entrants.items():
        try:
            scores[name] = _scores(entrant, jacobians[name], folds)
        except NoPosteriorError as reason:
            notes.append(f"There is no leave-one-out score for {name!r}. {reason}")
    best = max(scores.values(), key=np.sum, default=np.zeros(0))
    for name, score in scores.items():
        gaps = score - best
        table.loc[name, LOO_COLUMNS] = [score.sum(), gaps.sum(), np.sqrt(len(gaps) * gaps.var())]

    for note in notes:
        warn(note)
    criteria = ["log_evidence", "elpd_loo"]
    table = table.sort_values(
        criteria if len(evidences) >= len(scores) else criteria[::-1], ascending=False
    )
    table.attrs["notes"] = notes
    return table


def _in_common_units(
    entrants: Mapping[str, Entrant], notes: list[str]
) -> Mapping[str, Array | float]:
    """Each one's log Jacobian. `notes` gains the entrants whose response cannot be checked."""
    known = {name: each for name, each in entrants.items() if each.count}
    unknown = [name for name in entrants if name not in known]
    if len(entrants) > 1:
        notes += [
            f"{name!r} has no observed variable, so nothing shows that its evidence is for the "
            "same data, in the same units."
            for name in unknown
        ]
    jacobians = log_jacobians(known) if known else {}
    if len({each.discrete for each in known.values()}) > 1:
        names = sorted(known, key=lambda name: known[name].discrete)
        raise ValueError(
            f"The model {names[-1]!r} observes whole numbers, so its scores are not densities, as "
            f"those of {names[0]!r} are."
        )
    return {**dict.fromkeys(unknown, 0.0), **jacobians}


def _scores(entrant: Entrant, jacobian: Array | float, folds: Folds | None) -> Array:
    scores = entrant.scores(folds)
    if folds:
        return np.asarray(scores + np.bincount(folds.codes, jacobian + np.zeros(entrant.count)))
    if len(scores) != entrant.count:
        raise NoPosteriorError("Its likelihood does not have one term for each row.")
    return scores + jacobian


def _comparable_evidences(
    entrants: Mapping[str, Entrant], notes: list[str]
) -> dict[str, tuple[float, float]]:
    """Those of the largest group that has Bayes factors. `notes` gains why others are left out."""
    evidences = {}
    groups: list[list[str]] = []
    for name, entrant in entrants.items():
        try:
            evidences[name] = entrant.evidence()
        except NoEvidenceError as reason:
            notes.append(f"There is no evidence for {name!r}. {reason}")
            continue
        alike = [group for group in groups if not _mismatch(entrants[group[0]], entrant)]
        if alike:
            alike[0].append(name)
        else:
            groups.append([name])

    # With a flat slope an evidence means nothing alone, even as a number.
    for name in [group[0] for group in groups if len(group) == 1 and entrants[group[0]].flat]:
        notes.append(f"There is no evidence for {name!r}. {_why_alone(name, entrants)}")
        groups.remove([name])
        del evidences[name]

    largest = max(groups, key=len, default=[])
    for name in evidences:
        if name not in largest:
            mismatch = _mismatch(entrants[largest[0]], entrants[name])
            notes.append(f"There is no Bayes factor of {name!r} and {largest[0]!r}: {mismatch}.")
    if len(largest) == 1 and len(groups) > 1:
        return {}
    return {name: evidences[name] for name in largest}


def _why_alone(name: str, entrants: Mapping[str, Entrant]) -> str:
    reason = "It is flat on a slope"
    for other, entrant in entrants.items():
        if entrant.flat and (mismatch := _mismatch(entrants[name], entrant)):
            reason += f", and has no Bayes factor with {other!r}: {mismatch}"
            break
    return f"{reason}. Use a proper prior, such as GPrior(), to compare columns."


def _mismatch(first: Entrant, second: Entrant) -> str | None:
    """Why two evidences have no ratio. An improper factor's height cancels only if it is shared."""
    for part in [*first.improper, *second.improper]:
        if first.improper.get(part) != second.improper.get(part):
            return f"they do not share their {part}, whose height is arbitrary"
    if column := unshared(first.flat, second.flat):
        return f"they do not share a flat prior on {column}, in the same units and coding"
    if (first.improper or first.flat) and not same_response(first, second):
        return "an improper prior's height depends on the units of the response, which differ"
    return None
