"""Run whichever of the three layers apply."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from linzoo.analytic.numerics.parallel import serial_blas
from linzoo.analytic.numerics.streams import Stream
from linzoo.checking.judging import judge
from linzoo.checking.variables import Names, find_roles, gather
from linzoo.checking.verdict import Layer, Verdict
from linzoo.mcmc.settings import Settings
from linzoo.mcmc.traces import Trace

if TYPE_CHECKING:
    from linzoo.result import Fit


def crosscheck(
    fit: Fit, idata: Any, model: Any, names: Names, data: Any, given: Mapping[str, Any]
) -> Verdict:
    settings = Settings.of(given, fit.seed)
    fit.posterior.require_noise("posterior to check")
    if idata is None or model is not None:
        # Draws alone are judged without loading PyMC.
        from linzoo.checking.with_model import check_model

        verdict = check_model(fit, idata, model, names, data, settings)
        # Only the chains' health decides this, so a second run cannot add false alarms.
        if (
            verdict.status == "inconclusive"
            and idata is None
            and not {"draws", "tune"} & set(given)
        ):
            longer = replace(settings, draws=4 * settings.draws, tune=4 * settings.tune)
            first, verdict = verdict.seconds, check_model(fit, None, model, names, data, longer)
            if first and verdict.seconds:
                sampling, compiling = (a + b for a, b in zip(first, verdict.seconds, strict=True))
                verdict = replace(verdict, seconds=(sampling, compiling))
        return verdict
    return check_draws(fit, Trace(idata), names, settings.seed)[0]


def check_draws(fit: Fit, trace: Trace, names: Names, seed: int) -> tuple[Verdict, float]:
    """The verdict on the draws alone, and the p-value below which one comparison fails."""
    draws = gather(fit, trace, find_roles(fit, trace, names, "The draws have"))
    with serial_blas(), np.errstate(all="ignore"):
        judgement = judge(fit, draws, trace.shape[0], Stream.REFERENCE_DRAWS.generator(seed))
    skipped = Layer("skipped", "it needs the model as well as its draws")
    layers = {"identity": skipped, "draws": judgement.layer, "evidence": skipped}
    health = judgement.effective_draws, judgement.r_hat, trace.divergences
    return Verdict(fit, layers, judgement.table, draws, *health, None), judgement.limit
