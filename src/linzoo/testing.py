"""For your own test suite."""

from typing import Any

from linzoo.checking.verdict import Verdict
from linzoo.result import Fit


def assert_matches(fit: Fit, idata: Any = None, model: Any = None, **options: Any) -> Verdict:
    """Raise AssertionError, with the whole report, unless the cross-check passes.

    The arguments are those of `Fit.crosscheck`, so the model may come first. An inconclusive
    check is not a pass.
    """
    __tracebackhide__ = True
    verdict = fit.crosscheck(idata, model, **options)
    if not verdict.passed:
        raise AssertionError(f"The cross-check against {fit.prior!r} did not pass.\n{verdict}")
    return verdict
