"""The cross-check of a PyMC model: the identity and the evidence, around the test of its draws."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from linzoo.analytic.numerics import UNRELIABLE, Array, EvidenceRefusedError
from linzoo.checking.density.layer import Outcome, identity_layer
from linzoo.checking.draws.judging import Judgement, judge
from linzoo.checking.regression import twin_of
from linzoo.checking.variables import OPTIONAL, Names, Sources, find_sources
from linzoo.checking.verdict import Layer, Verdict
from linzoo.display import with_error
from linzoo.estimates.solved import Solved
from linzoo.mcmc import nuts, templates
from linzoo.mcmc.compression import Sampled
from linzoo.mcmc.density import Density
from linzoo.mcmc.evidence import evidence_at, points_of
from linzoo.mcmc.settings import Settings
from linzoo.mcmc.traces import Trace

# A second run is this many times as long as the first.
LONGER = 4
# The evidence's error is itself an estimate, from a few hundred effective draws at worst.
EVIDENCE_DF = 50


def check_model(
    solved: Solved,
    idata: Any,
    model: Any,
    names: Names,
    data: Any,
    settings: Settings,
    may_retry: bool,
) -> Verdict:
    """With no model, the fit's own template is checked. With no draws, NUTS makes them."""
    seed, twin = settings.seed, twin_of(solved)

    def sample(settings: Settings) -> Sampled:
        if model is None:
            return templates.sample(solved, solved.rows(data), settings)
        return Sampled(nuts.sample(density, settings), density, density)

    # The template is built as it is sampled. A user's model is examined before that wait.
    sampled = sample(settings) if model is None else None
    density = sampled.real if sampled else Density(model)
    sources = find_sources(solved.parameters, density.names, names, "The model has")
    identity = identity_layer(solved, density, sources, seed, own=model is None)
    namesakes = _namesakes(solved, density, sources, names)
    if model is not None and namesakes and identity.layer.status == "fail":
        # A user's `tau` need not be the twin's, and the model may be right all the same.
        others = {name: each for name, each in sources.items() if name not in namesakes}
        second = identity_layer(solved, density, others, seed, own=False)
        if second.layer.status == "pass":
            identity = second

    if idata is not None:
        trace = Trace(idata, density.labels)
        # What a name means in the model, it means in the model's draws.
        named = find_sources(solved.parameters, trace, names, "The draws have")
        sources = {k: x for k, x in named.items() if k not in namesakes}
        sources |= {k: x for k, x in identity.sources.items() if x.variables[0] in trace}
        judgement = judge(twin, trace, sources, seed)
        complete = all(variable.name in trace for variable in density.model.free_RVs)
        points = points_of(density, trace) if complete else None
        return _verdict(solved, identity, judgement, density, points, seed)

    sampled = sampled or sample(settings)
    runs = [sampled.run]
    judgement = judge(twin, _trace(sampled, identity.sources), identity.sources, seed)
    # Only the chains' health decides this, so a second run cannot add false alarms. It is not
    # worth the wait when the identity has ruled out a pass.
    if may_retry and not judgement.healthy and identity.layer.status == "pass":
        sampled = sample(
            replace(settings, draws=LONGER * settings.draws, tune=LONGER * settings.tune)
        )
        runs.append(sampled.run)
        judgement = judge(twin, _trace(sampled, identity.sources), identity.sources, seed)
    verdict = _verdict(solved, identity, judgement, sampled.density, sampled.run.points, seed)
    seconds = sum(run.seconds for run in runs), sum(run.compile_seconds for run in runs)
    return replace(verdict, seconds=seconds)


def _namesakes(solved: Solved, density: Density, sources: Sources, names: Names) -> set[str]:
    """The free variables that were taken for optional parameters by their names alone."""
    optional = {each.name for each in solved.parameters if each.role in OPTIONAL}
    free = {variable.name for variable in density.model.free_RVs}
    return (optional & free & sources.keys()) - names.keys()


def _trace(sampled: Sampled, sources: Sources) -> Trace:
    run = sampled.run
    names = dict.fromkeys(name for source in sources.values() for name in source.variables)
    values = sampled.density.values(run.flat, list(names))
    chains = {k: x.reshape(*run.points.shape[:2], *x.shape[1:]) for k, x in values.items()}
    trace = Trace(chains, sampled.density.labels)
    trace.divergences = int(run.statistics["diverging"].sum())
    return trace


def _verdict(
    solved: Solved,
    identity: Outcome,
    judgement: Judgement,
    density: Density,
    points: Array | None,
    seed: int,
) -> Verdict:
    draws, table = judgement.verdict.layers["draws"], judgement.verdict.table
    if points is None:
        evidence = Layer("skipped", "the draws lack some of the model's free variables")
    elif not judgement.healthy:
        evidence = Layer("skipped", "it needs trustworthy draws")
    elif identity.constant is None:
        evidence = Layer("skipped", "the constant of the model's improper prior is unknown")
    else:
        try:
            # A wrong Jacobian would have broken the identity.
            estimate, error = evidence_at(density, points, seed, identity.layer.status == "pass")
            evidence, row = _evidence(solved, estimate - identity.constant, error, judgement.limit)
            table = pd.concat([table, row], ignore_index=True) if row is not None else table
        except EvidenceRefusedError as reason:
            evidence = Layer("skipped", str(reason))
    if identity.explains_all:
        draws, evidence = replace(draws, findings=()), replace(evidence, findings=())
    layers = {"identity": identity.layer, "draws": draws, "evidence": evidence}
    return replace(judgement.verdict, layers=layers, table=table)


def _evidence(
    solved: Solved, estimate: float, error: float, limit: float
) -> tuple[Layer, pd.DataFrame | None]:
    exact, own_error = solved.posterior.log_normaliser
    what = "log evidence" if solved.posterior.has_evidence else "log normalising constant"
    detail = f"{what} exact {with_error(exact, own_error)}, sampled {with_error(estimate, error)}"
    if max(error, own_error) > UNRELIABLE:
        return Layer("skipped", f"bridge sampling is too rough to judge: {detail}"), None
    gap = (estimate - exact) / np.hypot(error, own_error)
    p_value = 2 * special.stdtr(EVIDENCE_DF, -abs(gap))
    row = {"quantity": what, "statistic": "value", "exact": exact, "sampled": estimate}
    table = pd.DataFrame([{**row, "gap": gap, "p_value": p_value, "failed": p_value < limit}])
    if p_value < limit:
        finding = (
            "the evidence differs: another prior, a dropped constant, or a region that the "
            "chains missed"
        )
        return Layer("fail", f"{detail} ({gap:+.1f})", (finding,)), table
    return Layer("pass", f"{detail} ({gap:+.1f})"), table
