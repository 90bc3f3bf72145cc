"""Run whichever of the three layers apply."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from linzoo.analytic.numerics.parallel import serial_blas
from linzoo.analytic.numerics.streams import Stream
from linzoo.checking.judging import judge
from linzoo.checking.variables import Names, find_roles, gather
from linzoo.checking.verdict import Layer, Verdict
from linzoo.estimates.solved import Solved
from linzoo.mcmc.settings import Settings
from linzoo.mcmc.traces import Trace


def crosscheck(
    solved: Solved, idata: Any, model: Any, names: Names, data: Any, given: Mapping[str, Any]
) -> Verdict:
    settings = Settings.of(given, solved.seed)
    solved.posterior.require_noise("posterior to check")
    if idata is None or model is not None:
        # Draws alone are judged without loading PyMC.
        from linzoo.checking.with_model import check_model

        verdict = check_model(solved, idata, model, names, data, settings)
        # Only the chains' health decides this, so a second run cannot add false alarms.
        if (
            verdict.status == "inconclusive"
            and idata is None
            and not {"draws", "tune"} & set(given)
        ):
            longer = replace(settings, draws=4 * settings.draws, tune=4 * settings.tune)
            first, verdict = verdict.seconds, check_model(solved, None, model, names, data, longer)
            if first and verdict.seconds:
                sampling, compiling = (a + b for a, b in zip(first, verdict.seconds, strict=True))
                verdict = replace(verdict, seconds=(sampling, compiling))
        return verdict
    return check_draws(solved, Trace(idata), names, settings.seed)[0]


def check_draws(solved: Solved, trace: Trace, names: Names, seed: int) -> tuple[Verdict, float]:
    """The verdict on the draws alone, and the p-value below which one comparison fails."""
    draws = gather(solved, trace, find_roles(solved, trace, names, "The draws have"))
    with serial_blas(), np.errstate(all="ignore"):
        judgement = judge(solved, draws, trace.shape[0], Stream.REFERENCE_DRAWS.generator(seed))
    skipped = Layer("skipped", "it needs the model as well as its draws")
    layers = {"identity": skipped, "draws": judgement.layer, "evidence": skipped}
    health = judgement.effective_draws, judgement.r_hat, trace.divergences
    return Verdict(solved, layers, judgement.table, draws, *health, None), judgement.limit
