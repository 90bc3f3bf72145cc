"""The identity as a layer of the verdict."""

from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics import Array, Role, Stream
from linzoo.checking.density.chart import NotComparableError
from linzoo.checking.density.diagnosis import Diagnosis, diagnose, larger_model, likelihood_of
from linzoo.checking.density.identity import SINGLE_EPSILON, Differences, Identity
from linzoo.checking.variables import OPTIONAL, Layout, Source, Sources
from linzoo.checking.verdict import Layer
from linzoo.estimates.solved import Solved
from linzoo.mcmc.density import Density
from linzoo.mcmc.evidence import flat_variables

# What takes a scale, a variance or a precision to any of the others.
POWERS = (1.0, -2.0, 0.5, -1.0, -0.5, 2.0)


@dataclass(frozen=True, eq=False)
class Outcome:
    """The layer, and what the other layers can use of it.

    Attributes:
        sources: with any hyperparameter that was found under another name.
        constant: what the arbitrary height of the model's improper prior adds; None if unknown.
        explains_all: whether the findings also account for the draws and the evidence.
    """

    layer: Layer
    sources: Sources
    constant: float | None
    explains_all: bool = False


def identity_layer(
    solved: Solved, density: Density, sources: Sources, seed: int, own: bool
) -> Outcome:
    """`own` says that the model is the fit's template, whose constants are the twin's."""
    improper = bool(flat_variables(density.model) and solved.posterior.improper and not own)
    identity = None
    try:
        identity = _identity(solved, density, sources, seed)
        identity = _with_hyperparameter(solved, identity, seed, improper) or identity
        return _judge(solved, identity, improper)
    except NotComparableError as reason:
        diagnosis = (identity and larger_model(identity, differs=False)) or _advice(solved, sources)
        layer = Layer("inconclusive", str(reason), diagnosis.findings)
        return Outcome(layer, sources, None if improper else 0.0, diagnosis.complete)


def _identity(solved: Solved, density: Density, sources: Sources, seed: int) -> Identity:
    layout, rng = Layout(solved.parameters, sources), Stream.IDENTITY.generator(seed)
    return Identity(solved.posterior, layout, density, sources, rng, likelihood_of(solved, layout))


def _with_hyperparameter(
    solved: Solved, identity: Identity, seed: int, improper: bool
) -> Identity | None:
    """An identity that holds once an unnamed hyperparameter is taken as a power of a variable.

    That is quicker than integrating both out, and lets the hyperparameter's draws be judged.
    """
    hidden = identity.layout.hidden(Role.HYPERPARAMETER)
    hidden = [each for each in hidden if each.support == "positive" and len(each.labels) == 1]
    if not hidden or not identity.spare or identity.spare.in_likelihood:
        return None
    scalars = [name for name, x in identity.spare.variables.items() if x.size == 1 and x > 0]
    for name in scalars:
        for power in POWERS:
            sources = {**identity.sources, hidden[0].name: Source((name,), power)}
            try:
                tried = _identity(solved, identity.density, sources, seed)
                if tried.result.reached and _agree(tried.result, tried.result.tolerance, improper):
                    return tried
            except NotComparableError:
                continue
    return None


def _agree(result: Differences, tolerance: Array, improper: bool) -> bool:
    return result.zero(tolerance) or (improper and result.constant(tolerance))


def _judge(solved: Solved, identity: Identity, improper: bool) -> Outcome:
    result, sources = identity.result, identity.sources
    constant, where = float(np.median(result.values)), f"at {len(result.values)} points"
    for name, source in sources.items():
        if source.power != 1:
            where += f", with {name} = {source.variables[0]}**{source.power:g}"
    if identity.spare:
        where += f", with {' and '.join(identity.spare.variables)} integrated out"

    if _agree(result, result.tolerance, improper):
        if not result.reached:
            raise NotComparableError(
                "the model does not reach values that the posterior holds: check its bounds"
            )
        if not _agree(result, result.allowed, improper):
            where += ", in single precision"
        if result.zero(result.tolerance):
            detail = f"the log densities agree to {np.abs(result.values).max():.0e} {where}"
            return Outcome(Layer("pass", detail), sources, 0.0)
        detail = (
            f"the log densities agree {where}, but for {constant:.4g} from the improper prior's "
            "arbitrary height"
        )
        return Outcome(Layer("pass", detail), sources, constant)

    single = identity.chart.epsilon >= SINGLE_EPSILON
    if single and _agree(result, result.allowed + result.single, improper):
        raise NotComparableError("single precision is too coarse for these data; use float64")
    diagnosis = diagnose(solved, identity)
    arbitrary = constant if improper and np.isfinite(constant) else 0.0
    largest = np.abs(result.values - arbitrary).max()
    detail = f"the log densities differ by up to {largest:.3g} {where}"
    return Outcome(Layer("fail", detail, diagnosis.findings), sources, 0.0, diagnosis.complete)


def _advice(solved: Solved, sources: Sources) -> Diagnosis:
    layout = Layout(solved.parameters, sources)
    hidden = [each.name for role in OPTIONAL for each in layout.hidden(role)]
    finding = "draws alone can miss a slip in a prior"
    if hidden:
        finding += f", so expose {' and '.join(hidden)} in the model, or map them with names="
    return Diagnosis((finding,))
