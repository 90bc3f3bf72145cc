"""Why a regression model's log density differs from its twin's.

The likelihood is compared first. Then moving one parameter at a time shows whose prior differs.
"""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytensor.tensor as pt

from linzoo.analytic.numerics import Array, Draws, Indices, Parameter, Posterior, Role
from linzoo.checking.density.identity import Differences, Identity
from linzoo.checking.draws.causes import swap_cause
from linzoo.checking.variables import OPTIONAL, Layout
from linzoo.data import Rows
from linzoo.estimates.solved import Solved
from linzoo.mcmc.compression import compressible, pseudo_rows
from linzoo.mcmc.density import LOG_LIKELIHOOD, Density
from linzoo.mcmc.evaluation.batches import tensor

STEPS = np.array([-0.4, 0.0, 0.4])
# What a power of the noise's sd is taken for.
SLIPS = {2: "σ²", 0.5: "√σ", -1: "1/σ", -2: "1/σ²"}


@dataclass(frozen=True)
class Diagnosis:
    """A `complete` one also explains whatever is off in the draws and the evidence."""

    findings: tuple[str, ...]
    complete: bool = False


def larger_model(identity: Identity, differs: bool) -> Diagnosis | None:
    """Spare values may only stand for what the twin hides: its optional parameters.

    Several may stand for one, so mere number counts only once the densities are known to differ.
    """
    if not identity.spare:
        return None
    hidden = [each for role in OPTIONAL for each in identity.layout.hidden(role)]
    too_many = len(identity.chart.spare) > sum(len(each.labels) for each in hidden)
    if hidden and not identity.spare.in_likelihood and not (differs and too_many):
        return None
    names = " and ".join(map(repr, identity.spare.variables))
    finding = (
        f"this is a larger model: it has {names} beside the twin's parameters, so its posterior "
        "need not be the twin's"
    )
    return Diagnosis((finding,), complete=True)


def diagnose(solved: Solved, identity: Identity) -> Diagnosis:
    """Where the log densities part, and the likely cause of each difference."""
    result = identity.result
    if not np.isfinite(result.values).all():
        finding = "the model gives no density to values that the posterior holds: check its bounds"
        return Diagnosis((finding,))
    if result.constant(result.tolerance):
        finding = (
            f"the log densities differ by a constant, {np.median(result.values):.4g}: the "
            "posterior is right, but a normalising constant is not, so the evidence is wrong"
        )
        return Diagnosis((finding,))
    return (
        larger_model(identity, differs=True)
        or _likelihood(solved, identity)
        or Diagnosis(tuple(_priors(solved, identity)))
    )


def _likelihood(solved: Solved, identity: Identity) -> Diagnosis | None:
    result, count = identity.result, solved.summary.count
    values = identity.density.values(result.places.points, [LOG_LIKELIHOOD])
    terms = _largest_term(identity.density)
    if terms == count**2:
        finding = (
            f"the likelihood has {terms:,} terms for {count:,.0f} rows: the response was "
            "broadcast against the mean, so one of them has shape (n, 1)"
        )
        return Diagnosis((finding,))
    log_likelihood = identity.log_likelihood
    if terms < count or not identity.density.model.observed_RVs or log_likelihood is None:
        return None

    def matches(draws: Draws) -> bool:
        expected, tolerance = log_likelihood(draws), result.tolerance.max()
        return np.allclose(values[LOG_LIKELIHOOD], expected, rtol=1e-9, atol=tolerance)

    posterior, draws = solved.posterior, identity.layout.draws_at(result.places.coordinates)
    if matches(draws):
        return None
    noise = next(each.name for each in solved.parameters if each.role is Role.NOISE)
    for power, slip in SLIPS.items():
        if matches({**draws, noise: draws[noise] ** power}):
            finding = f"the likelihood's sd is {slip}, not σ: a variance, sd or precision mixed up"
            return Diagnosis((finding,))
    order = _order(identity, log_likelihood)
    if matches(draws | posterior.name_coefficients(posterior.coefficients(draws)[:, order])):
        return Diagnosis((swap_cause(solved.names, order),), complete=True)
    named = " and ".join(p.name for p in identity.layout.listed if p.role is Role.COEFFICIENT)
    finding = (
        "the likelihood differs: check the noise distribution, the weights, the rows, and that "
        f"{named} are in the data's own units"
    )
    for each in identity.layout.listed:
        if each.role is Role.GROUP_EFFECT:
            finding += f"; so must {each.name} be, and in the order {', '.join(each.labels[:3])}, …"
    return Diagnosis((finding,))


def likelihood_of(solved: Solved, layout: Layout) -> Callable[[Draws], Array] | None:
    """The twin's log likelihood, on pseudo-rows if those will do: a fit may hold no others."""
    if compressible(solved):
        return partial(_log_likelihood, solved.posterior, *pseudo_rows(solved.summary))
    if solved.parts is None or layout.hidden(Role.GROUP_EFFECT):
        return None
    return lambda draws: _log_likelihood(solved.posterior, solved.rows(), 0.0, draws)


def _log_likelihood(posterior: Posterior, rows: Rows, offset: float, draws: Draws) -> Array:
    residuals = rows.y - posterior.mean_response(draws, rows.covariates)
    densities = posterior.noise.log_density_in_turn(residuals, draws, rows.covariates)
    counted = densities if rows.counts is None else densities * rows.counts
    return np.asarray(counted.sum(axis=1) + offset)


def _largest_term(density: Density) -> int:
    """The number of values in the largest term of the likelihood."""
    terms = [*density.model.observed_RVs, *density.model.potentials]
    if not terms:
        return 0
    sizes = [tensor(each).size for each in density.model.logp(terms, sum=False)]
    return int(density.evaluate(density.start[None], pt.stack(sizes)).max())


def _order(identity: Identity, log_likelihood: Callable[[Draws], Array]) -> Indices:
    """Where the model keeps each coefficient, if it has the twin's columns in another order.

    With one coefficient set and the others at zero, the likelihood tells which column that is.
    """
    size, targets = identity.posterior.size, identity.targets
    probes = np.tile(targets[0], (size, 1))
    probes[:, :size] = np.median(np.abs(targets[:, :size])) * np.eye(size)
    points = identity.chart.reach(probes).points
    model = identity.density.values(points, [LOG_LIKELIHOOD])[LOG_LIKELIHOOD]
    twin = log_likelihood(identity.layout.draws_at(probes))
    order = np.empty(size, dtype=np.intp)
    order[np.argsort(twin)] = np.argsort(model)
    return order


def _priors(solved: Solved, identity: Identity) -> list[str]:
    layout = identity.layout
    # A wrong prior also shows along the parameters that it depends on, where it would mislead.
    below, above = (Role.GROUP_EFFECT, Role.LATENT), (Role.NOISE, Role.HYPERPARAMETER)
    for roles in ((Role.COEFFICIENT,), below, above):
        findings = []
        for parameter in layout.listed:
            if parameter.role in roles:
                moved = _moved(solved, identity, parameter)
                if not moved.constant(moved.tolerance):
                    findings.append(_prior_finding(identity, parameter, moved))
        if findings:
            break
    else:
        return ["the log densities differ, in how the parameters depend on each other"]
    hidden = [each.name for each in layout.hidden(Role.HYPERPARAMETER)]
    if identity.spare and layout.hidden(Role.LATENT):
        hidden.append("the slopes' own scales")
    if hidden:
        findings.append(f"or the fault is in the prior on {' or on '.join(hidden)}")
    if not identity.density.model.observed_RVs:
        findings.append(
            "or the fault is in the likelihood, which a Potential hides among the priors"
        )
    return findings


def _moved(solved: Solved, identity: Identity, parameter: Parameter) -> Differences:
    """The differences as one parameter moves. Slopes move at a fixed level at the column means."""
    first, second = identity.targets[:2]
    columns, direction = identity.layout.columns(parameter), np.zeros(len(first))
    direction[columns] = 1.0 if parameter.support == "positive" else (second - first)[columns]
    slopes = parameter.role is Role.COEFFICIENT and parameter.dims
    if slopes and solved.design.intercept and solved.prior.centres_columns:
        direction[0] = -solved.summary.mean[:-1] @ direction[columns]
    return identity.at(first + np.outer(STEPS, direction))


def _prior_finding(identity: Identity, parameter: Parameter, moved: Differences) -> str:
    if parameter.role is Role.COEFFICIENT and parameter.dims:
        return (
            "the prior on the slopes differs: check sd against variance, rate against scale, the "
            "scaling by σ, and the standardisation of the columns"
        )
    if parameter.role is Role.COEFFICIENT:
        return "the prior on the intercept differs: check its mean, its scale and the centring"
    if parameter.role is Role.GROUP_EFFECT:
        return (
            f"the prior on {parameter.name} differs: check its family, and that the sds and "
            "correlations that the model reports are its own, in the data's units"
        )
    if parameter.support == "correlation":
        return f"the prior on {parameter.name} differs: check its shape, and the columns' centring"
    if parameter.role is Role.LATENT:
        return (
            "the prior on the slopes' own scales differs: check sd against variance, and the "
            "Jacobian"
        )
    symbol = _greek(parameter.name) if parameter.role is Role.NOISE else parameter.name
    if parameter.support == "positive" and np.isfinite(moved.values).all():
        logs = moved.places.coordinates[:, identity.layout.columns(parameter).start]
        slope, level = np.polyfit(logs, moved.values, 1)
        if np.abs(moved.values - slope * logs - level).max() <= moved.tolerance.max():
            return (
                f"the log densities differ by a multiple of log {symbol} ({slope:+.3g}): a missing "
                "Jacobian, or the wrong degrees of freedom"
            )
    return (
        f"the prior on {symbol} differs: check its family, rate against scale, and whether it is "
        f"on {symbol} or on its square"
    )


def _greek(name: str) -> str:
    try:
        return unicodedata.lookup(f"greek small letter {name}")
    except KeyError:
        return name
