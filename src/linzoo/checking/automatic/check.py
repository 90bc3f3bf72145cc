"""From a model's draws to a verdict on its sampler, or on the twin itself."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from linzoo.checking.automatic.blame import twins_fault
from linzoo.checking.automatic.funnels import funnel_cause
from linzoo.checking.automatic.matching import Matched, from_draws, from_run
from linzoo.checking.automatic.model_case import ModelCase
from linzoo.checking.draws.judging import Judgement, judge
from linzoo.checking.sampling import Sampler, with_evidence
from linzoo.checking.verdict import Layer, Verdict
from linzoo.mcmc.evidence import evidence_at
from linzoo.mcmc.twin.solution import Solution

AT_FAULT = "the twin is at fault"


def crosscheck(solution: Solution, idata: Any, given: Mapping[str, Any]) -> Verdict:
    """With no draws, NUTS makes them, under the `given` settings."""
    sampler = Sampler.of(solution.density, given, solution.simulation.seed)
    if idata is None:
        return check_sampler(solution, sampler)
    if hasattr(idata, "free_RVs"):
        raise ValueError("An automatic twin already has its model, so give only the draws.")
    if unused := [name for name, value in given.items() if name != "seed" and value is not None]:
        raise ValueError(f"{unused[0]}= is a setting of NUTS, which is not run on given draws.")
    matched = from_draws(solution, idata)
    return _verdict(solution, matched, _judge(solution, matched, sampler.seed), sampler.seed)


def check_sampler(solution: Solution, sampler: Sampler) -> Verdict:
    sampled, judgement = sampler.judged(lambda run: _judge(solution, from_run(run), sampler.seed))
    return _verdict(solution, from_run(sampled), judgement, sampler.seed)


@np.errstate(all="ignore")
def _judge(solution: Solution, matched: Matched, seed: int) -> Judgement:
    case = ModelCase(solution, matched, seed)
    judgement = judge(case)
    draws = judgement.verdict.layers["draws"]
    if fault := twins_fault(case, draws.status == "pass", seed):
        verdict = replace(judgement.verdict, table=judgement.verdict.table.assign(failed=False))
        blamed = verdict.with_layers(draws=Layer("inconclusive", AT_FAULT, (fault,)))
        # Longer chains would not mend the twin.
        return replace(judgement, verdict=blamed, healthy=True)
    funnel = funnel_cause(case, draws.status == "pass", seed)
    if funnel is None:
        return judgement
    if draws.status == "pass":
        draws, judgement = replace(draws, status="inconclusive"), replace(judgement, healthy=False)
    draws = replace(draws, findings=(funnel, *draws.findings))
    return replace(judgement, verdict=judgement.verdict.with_layers(draws=draws))


def _verdict(solution: Solution, matched: Matched, judgement: Judgement, seed: int) -> Verdict:
    verdict = judgement.verdict
    if verdict.layers["draws"].detail == AT_FAULT:
        verdict = verdict.with_layers(evidence=Layer("skipped", "it needs a trustworthy twin"))
    elif matched.nudged:
        rounded = Layer("skipped", "some draws have rounded onto a bound")
        verdict = verdict.with_layers(evidence=rounded)
    else:
        chains = matched.points.reshape(*matched.trace.shape, -1)
        bridged = partial(evidence_at, solution.density, chains, seed)
        verdict = with_evidence(judgement, solution, bridged)
    return verdict.with_layers(identity=Layer("skipped", "it needs a twin from the zoo"))
