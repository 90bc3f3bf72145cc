"""For your own test suite."""

from typing import Any

from linzoo.automatic import Twin
from linzoo.checking.verdict import Verdict
from linzoo.result import Fit


def assert_matches(
    fit: Fit | Twin, idata: Any = None, model: Any = None, **options: Any
) -> Verdict:
    """Raise AssertionError, with the whole report, unless the cross-check passes.

    The arguments are those of `Fit.crosscheck`, so the model may come first, or those of
    `Twin.crosscheck`. An inconclusive check is not a pass.
    """
    __tracebackhide__ = True
    if isinstance(fit, Twin):
        if model is not None:
            raise ValueError("An automatic twin already has its model, so give only the draws.")
        verdict, against = fit.crosscheck(idata, **options), "the automatic twin"
    elif isinstance(fit, Fit):
        verdict, against = fit.crosscheck(idata, model, **options), repr(fit.prior)
    else:
        raise ValueError(f"Give a fit or lz.twin(model) first; got {type(fit).__name__}.")
    if not verdict.passed:
        raise AssertionError(f"The cross-check against {against} did not pass.\n{verdict}")
    return verdict
