"""A fit's own template: built, sampled by NUTS, or drawn from its prior."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from linzoo import validation
from linzoo.analytic.numerics import MAX_R_HAT, ConvergenceWarning, Role, warn
from linzoo.data import Rows
from linzoo.estimates.draws import (
    generator,
    group,
    in_chains,
    mean_response,
    require_room_for_rows,
    row_groups,
)
from linzoo.estimates.observed import Observed
from linzoo.estimates.rows import repeated
from linzoo.estimates.solved import Solved
from linzoo.mcmc.compression import Sampled, sample_template
from linzoo.mcmc.health import r_hat
from linzoo.mcmc.settings import Settings

# Row-by-draw groups of up to this many numbers are cheap enough to add unasked.
SMALL_GROUP = 5_000_000


def arguments(solved: Observed, rows: Rows) -> dict[str, Any]:
    """What the prior's `build` takes, beside X and y."""
    coords = {"predictor": list(solved.design.names)}
    beside: dict[str, Any] = {"groups": rows.groups} if rows.groups else {}
    if rows.spread is not None:
        beside["spread"], coords["spread_column"] = rows.spread, list(solved.design.spread_names)
    if rows.times is not None:
        beside["times"] = rows.times
    return {
        "intercept": solved.design.intercept,
        "weights": rows.weights,
        "counts": rows.counts,
        "coords": coords,
        **beside,
    }


def build(solved: Solved, rows: Rows) -> pm.Model:
    model: pm.Model = solved.fixed_prior.build(rows.X, rows.y, **arguments(solved, rows))
    return model


def on_real_rows(solved: Solved, rows: Rows) -> pm.Model:
    """Counted rows are written out, or PyMC's pointwise log likelihood would miss repeats."""
    return build(solved, repeated(rows))


def sample(solved: Solved, rows: Rows, settings: Settings) -> Sampled:
    solved.posterior.require_noise("posterior to sample")
    return sample_template(partial(build, solved), rows, solved, settings)


def nuts_draws(
    solved: Solved, given: Mapping[str, Any], predictive: bool | None, data: Any
) -> xr.DataTree:
    settings = Settings.of(given, solved.seed)
    total = settings.chains * settings.draws
    if predictive:
        require_room_for_rows(total, solved.n_rows)
    solved = solved.holding(data)
    rows = solved.rows()
    sampled = sample(solved, rows, settings)
    run, density = sampled.run, sampled.density
    draws = in_chains(density.values(run.flat, density.names), settings.chains)
    posterior = group(solved, draws, density.model.named_vars_to_dims)
    posterior.attrs |= {
        "sampling_time": run.seconds,
        "compile_time": run.compile_seconds,
        "compressed": int(density is not sampled.real),
    }
    groups = {"posterior": posterior, "sample_stats": run.statistics}
    if predictive or (predictive is None and total * solved.n_rows <= SMALL_GROUP):
        groups |= row_groups(solved, draws, rows, generator(solved, settings.seed))
    if predictive:
        groups["posterior"].update(mean_response(solved, draws, rows))
    worst = r_hat(run.points).max()
    if worst > MAX_R_HAT:
        message = f"The NUTS chains disagree (R-hat {worst:.2f}). Raise tune and draws."
        warn(message, ConvergenceWarning)
    return xr.DataTree.from_dict(groups)


def prior_draws(solved: Solved, n: int, seed: int | None, data: Any) -> xr.DataTree:
    if improper := solved.posterior.improper:
        cure = solved.prior.how_to_make_proper(improper)
        raise ValueError(f"{solved.prior!r} is improper, so nothing can be drawn from it. {cure}")
    require_room_for_rows(validation.whole("n", n), solved.n_rows)
    rows, rng = solved.rows(data), generator(solved, seed)
    model = on_real_rows(solved, rows)
    wanted = [each.name for each in solved.parameters if each.role is not Role.LATENT]
    with np.errstate(all="ignore"):
        drawn = pm.draw([model[name] for name in wanted], n, random_seed=rng, mode="FAST_COMPILE")
    if n == 1:
        # PyMC gives a single draw no axis of its own.
        drawn = [x[None] for x in drawn]
    shaped = in_chains(dict(zip(wanted, drawn, strict=True)), 1)
    groups = row_groups(solved, shaped, rows, rng)
    return xr.DataTree.from_dict(
        {
            "prior": group(solved, shaped),
            "prior_predictive": groups["posterior_predictive"],
            "observed_data": groups["observed_data"],
        }
    )
