"""A fit's own template: built, sampled by NUTS, or drawn from its prior."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import xarray as xr

from linzoo import validation
from linzoo.analytic.numerics.errors import ConvergenceWarning, warn
from linzoo.analytic.numerics.maths.diagnostics import r_hat
from linzoo.analytic.numerics.thresholds import MAX_R_HAT
from linzoo.data import Rows
from linzoo.estimates.drawing import generator
from linzoo.estimates.inference_data import group, require_room_for_rows, row_groups
from linzoo.estimates.observations import repeated
from linzoo.mcmc.compression import Sampled, sample_template
from linzoo.mcmc.settings import Settings

if TYPE_CHECKING:
    from linzoo.result import Fit

# Row-by-draw groups of up to this many numbers are cheap enough to add unasked.
SMALL_GROUP = 5_000_000


def arguments(fit: Fit, rows: Rows) -> dict[str, Any]:
    """A template's keyword arguments."""
    return {
        "intercept": fit.design.intercept,
        "weights": rows.weights,
        "counts": rows.counts,
        "coords": {"predictor": list(fit.design.names)},
        **fit.fixed_prior.hyperparameters,
    }


def build(fit: Fit, rows: Rows) -> pm.Model:
    model: pm.Model = fit.prior.template.build(rows.X, rows.y, **arguments(fit, rows))
    return model


def on_real_rows(fit: Fit, rows: Rows) -> pm.Model:
    """Counted rows are written out, or PyMC's pointwise log likelihood would miss repeats."""
    return build(fit, repeated(rows))


def sample(fit: Fit, rows: Rows, settings: Settings) -> Sampled:
    fit.posterior.require_noise("posterior to sample")
    return sample_template(partial(build, fit), rows, fit.posterior.problem.summary, settings)


def nuts_draws(
    fit: Fit, given: Mapping[str, Any], predictive: bool | None, data: Any
) -> xr.DataTree:
    settings = Settings.of(given, fit.seed)
    total = settings.chains * settings.draws
    if predictive:
        require_room_for_rows(total, fit.n_rows)
    rows = fit.rows(data)
    sampled = sample(fit, rows, settings)
    run, density = sampled.run, sampled.density
    values = density.values(run.flat, density.names)
    chained = {name: x.reshape(*run.points.shape[:2], *x.shape[1:]) for name, x in values.items()}
    posterior = group(chained, fit.design, density.model.named_vars_to_dims)
    posterior.attrs |= {
        "sampling_time": run.seconds,
        "compile_time": run.compile_seconds,
        "compressed": int(density is not sampled.real),
    }
    groups = {"posterior": posterior, "sample_stats": run.statistics}
    if predictive or (predictive is None and total * fit.n_rows <= SMALL_GROUP):
        groups |= row_groups(posterior, fit.design, rows, generator(fit, settings.seed))
    if settings.draws >= 4 and (worst := r_hat(run.points.transpose(2, 0, 1)).max()) > MAX_R_HAT:
        message = f"The NUTS chains disagree (R-hat {worst:.2f}). Raise tune and draws."
        warn(message, ConvergenceWarning)
    return xr.DataTree.from_dict(groups)


def prior_draws(fit: Fit, n: int, seed: int | None, data: Any) -> xr.DataTree:
    if not fit.posterior.proper:
        raise ValueError(
            f"{fit.prior!r} is improper, so nothing can be drawn from it. {_cure(fit)}"
        )
    require_room_for_rows(validation.whole("n", n), fit.n_rows)
    rows, rng = fit.rows(data), generator(fit, seed)
    model = on_real_rows(fit, rows)
    wanted = [
        *["intercept"] * fit.design.intercept,
        "beta",
        "sigma",
        *fit.posterior.hyperparameters,
    ]
    with np.errstate(all="ignore"):
        drawn = pm.draw([model[name] for name in wanted], n, random_seed=rng, mode="FAST_COMPILE")
    shaped = {
        name: x[None] if n > 1 else x[None, None] for name, x in zip(wanted, drawn, strict=True)
    }
    prior = group(shaped, fit.design, {"beta": ["predictor"]})
    groups = row_groups(prior, fit.design, rows, rng)
    return xr.DataTree.from_dict(
        {
            "prior": prior,
            "prior_predictive": groups["posterior_predictive"],
            "observed_data": groups["observed_data"],
        }
    )


def _cure(fit: Fit) -> str:
    settable = fit.prior.hyperparameters
    if not settable:
        return "Use a proper prior, such as NIG(mean=0, precision=0.01, a0=3, b0=2) in your units."
    problem, steps = fit.posterior.problem, []
    if "intercept_precision" in settable and problem.flat_intercept:
        steps.append("set intercept_mean and an intercept_precision above zero")
    elif problem.flat_intercept or problem.flat_slopes:
        steps.append("give every coefficient a finite sd, or a precision above zero")
    if fit.posterior.improper_noise:
        steps.append("set a0 and b0 above zero")
    return f"To make it proper, {', and '.join(steps)}."
