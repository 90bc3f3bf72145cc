"""The cross-check of a PyMC model: the identity and the evidence, around the test of its draws."""

from dataclasses import replace
from functools import partial
from typing import Any

from linzoo.analytic.numerics import Array
from linzoo.checking.density.layer import Outcome, identity_layer
from linzoo.checking.draws.judging import Judgement, judge
from linzoo.checking.regression import Regression
from linzoo.checking.sampling import Sampler, trace_of, with_evidence
from linzoo.checking.variables import OPTIONAL, Names, Sources, find_sources
from linzoo.checking.verdict import Layer, Verdict
from linzoo.estimates.solved import Solved
from linzoo.mcmc.compression import Sampled
from linzoo.mcmc.density import Density
from linzoo.mcmc.evidence import evidence_at, points_of
from linzoo.mcmc.traces import Trace


def check_model(solved: Solved, idata: Any, sampler: Sampler, names: Names) -> Verdict:
    """The sampler holds a user's model, or else runs the fit's own template."""
    seed, own = sampler.seed, sampler.density is None
    # The template is built as it is sampled. A user's model is examined before that wait.
    density = sampler.density or sampler.first().real
    identity = check_identity(solved, density, names, seed, own)

    if idata is not None:
        trace = Trace(idata, density.labels)
        # What a name means in the model, it means in the model's draws.
        named = find_sources(solved.parameters, trace, names, "The draws have")
        namesakes = _namesakes(solved, density, names)
        sources = {k: x for k, x in named.items() if k not in namesakes}
        sources |= {k: x for k, x in identity.sources.items() if x.variables[0] in trace}
        judgement = judge(Regression(solved, trace, sources, seed))
        complete = all(variable.name in trace for variable in density.model.free_RVs)
        points = points_of(density, trace) if complete else None
        return _verdict(solved, identity, judgement, density, points, seed)

    def judge_run(sampled: Sampled) -> Judgement:
        shown = (name for source in identity.sources.values() for name in source.variables)
        trace = trace_of(sampled, list(dict.fromkeys(shown)))
        return judge(Regression(solved, trace, identity.sources, seed))

    # A second run is not worth the wait when the identity has ruled out a pass.
    sampled, judgement = sampler.judged(judge_run, identity.layer.status == "pass")
    return _verdict(solved, identity, judgement, sampled.density, sampled.run.points, seed)


def check_identity(
    solved: Solved, density: Density, names: Names, seed: int, own: bool = False
) -> Outcome:
    """Whether the model is the twin's. This layer needs no draws."""
    sources, namesakes = _sources(solved, density, names), _namesakes(solved, density, names)
    identity = identity_layer(solved, density, sources, seed, own)
    if not own and namesakes and identity.layer.status == "fail":
        # A user's `tau` need not be the twin's, and the model may be right all the same.
        others = {name: each for name, each in sources.items() if name not in namesakes}
        second = identity_layer(solved, density, others, seed, own=False)
        if second.layer.status == "pass":
            return second
    return identity


def _sources(solved: Solved, density: Density, names: Names) -> Sources:
    return find_sources(solved.parameters, density.names, names, "The model has")


def _namesakes(solved: Solved, density: Density, names: Names) -> set[str]:
    """The free variables that were taken for optional parameters by their names alone."""
    optional = {each.name for each in solved.parameters if each.role in OPTIONAL}
    free = {variable.name for variable in density.model.free_RVs}
    return (optional & free & _sources(solved, density, names).keys()) - names.keys()


def _verdict(
    solved: Solved,
    identity: Outcome,
    judgement: Judgement,
    density: Density,
    points: Array | None,
    seed: int,
) -> Verdict:
    def skipped(reason: str) -> Verdict:
        return judgement.verdict.with_layers(evidence=Layer("skipped", reason))

    if points is None:
        verdict = skipped("the draws lack some of the model's free variables")
    elif judgement.healthy and identity.constant is None:
        verdict = skipped("the constant of the model's improper prior is unknown")
    else:
        posterior = solved.posterior
        # A wrong Jacobian would have broken the identity.
        bridged = partial(evidence_at, density, points, seed, identity.layer.status == "pass")
        verdict = with_evidence(judgement, posterior, bridged, identity.constant or 0.0)
    if identity.explains_all:
        silent = {name: replace(layer, findings=()) for name, layer in verdict.layers.items()}
        verdict = verdict.with_layers(**silent)
    return verdict.with_layers(identity=identity.layer)
