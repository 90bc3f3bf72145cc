"""Margins for checks on simulated output, wide enough that chance does not cross them.

Rounding differs among processors and sends a sampler down another path, so a seed is not enough.
"""

import numpy as np

from linzoo.checking.verdict import Verdict

# A normal error is this many standard errors out twice in a billion tries.
STANDARD_ERRORS, LEAST_P_VALUE = 6, 2e-9


def assert_near(simulated: object, exact: object, standard_error: object) -> None:
    gaps = (np.asarray(simulated) - np.asarray(exact)) / np.asarray(standard_error)
    assert np.all(np.abs(gaps) < STANDARD_ERRORS), f"the gaps are {gaps} standard errors"


def assert_rate(rate: object, expected: object, trials: int) -> None:
    share = np.asarray(expected)
    assert_near(rate, share, np.sqrt(share * (1 - share) / trials))


def assert_agrees(verdict: Verdict) -> None:
    """A pass, but for the cross-check's own false alarms, which strike one run in a thousand."""
    assert verdict.layers["identity"].status in ("pass", "skipped"), verdict
    assert verdict.status != "inconclusive", verdict
    assert verdict.table["p_value"].min() > LEAST_P_VALUE, verdict
