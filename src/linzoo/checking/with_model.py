"""The cross-check of a PyMC model: the identity and the evidence, around the test of its draws."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from scipy import special

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.maths.bridge import UNRELIABLE
from linzoo.analytic.numerics.streams import Stream
from linzoo.checking.crosscheck import check_draws
from linzoo.checking.identity import Identity, NotApplicableError
from linzoo.checking.variables import Names, Roles, find_roles
from linzoo.checking.verdict import Layer, Verdict
from linzoo.display import with_error
from linzoo.estimates.solved import Solved
from linzoo.mcmc import nuts, templates
from linzoo.mcmc.density import Density
from linzoo.mcmc.evidence import evidence_at, points_of
from linzoo.mcmc.settings import Settings
from linzoo.mcmc.traces import Trace


def check_model(
    solved: Solved, idata: Any, model: Any, names: Names, data: Any, settings: Settings
) -> Verdict:
    run = None
    if model is None:
        sampled = templates.sample(solved, solved.rows(data), settings)
        run, density, real = sampled.run, sampled.density, sampled.real
    else:
        density = real = Density(model)
    roles = find_roles(solved, real.names, names, "The model has")
    identity, constant = _identity(solved, real, roles, settings.seed, own=model is None)

    if idata is None:
        run = run or nuts.sample(density, settings)
        points: Array | None = run.points
        values = density.values(
            run.flat, list(dict.fromkeys(x for role in roles.values() for x in role))
        )
        trace = Trace(
            {k: x.reshape(*run.points.shape[:2], *x.shape[1:]) for k, x in values.items()}
        )
        trace.divergences = int(run.statistics["diverging"].sum())
    else:
        trace = Trace(idata)
        complete = all(variable.name in trace for variable in density.model.free_RVs)
        points = points_of(density, trace) if complete else None
    verdict, limit = check_draws(solved, trace, names, settings.seed)

    table = verdict.table
    if points is None:
        evidence = Layer("skipped", "the draws lack some of the model's free variables")
    elif verdict.layers["draws"].status == "inconclusive":
        evidence = Layer("skipped", "it needs trustworthy draws")
    elif constant is None:
        evidence = Layer("skipped", "the constant of the model's improper prior is unknown")
    else:
        estimate, error = evidence_at(density, points, settings.seed)
        evidence, row = _evidence(solved, estimate - constant, error, limit)
        table = pd.concat([table, row], ignore_index=True) if row is not None else table
    return replace(
        verdict,
        layers={"identity": identity, "draws": verdict.layers["draws"], "evidence": evidence},
        table=table,
        seconds=(run.seconds, run.compile_seconds) if run else None,
    )


def _identity(
    solved: Solved, density: Density, roles: Roles, seed: int, own: bool
) -> tuple[Layer, float | None]:
    """The layer, and the arbitrary constant that a user's improper prior carries, if known."""
    improper = not own and any(
        isinstance(v.owner.op, FlatRV | HalfFlatRV) for v in density.model.free_RVs
    )
    improper &= bool(solved.posterior.improper)
    try:
        identity = Identity(solved, density, roles, Stream.IDENTITY.generator(seed))
    except NotApplicableError as reason:
        return Layer("skipped", str(reason)), None if improper else 0.0
    result = identity.result
    largest, where = np.abs(result.values).max(), f"at {len(result.values)} points"
    if result.zero:
        return Layer("pass", f"the log densities agree to {largest:.0e} {where}"), 0.0
    if improper and np.isfinite(largest) and result.constant:
        constant = float(result.values.mean())
        detail = (
            f"the log densities agree {where}, but for {constant:.4g} from the improper prior's "
            "arbitrary height"
        )
        return Layer("pass", detail), constant
    detail = f"the log densities differ by up to {largest:.3g} {where}"
    return Layer("fail", detail, tuple(identity.diagnose())), 0.0


def _evidence(
    solved: Solved, estimate: float, error: float, limit: float
) -> tuple[Layer, pd.DataFrame | None]:
    exact, own_error = solved.posterior.log_normaliser
    what = "log evidence" if solved.posterior.has_evidence else "log normalising constant"
    detail = f"{what} exact {with_error(exact, own_error)}, sampled {with_error(estimate, error)}"
    if max(error, own_error) > UNRELIABLE:
        return Layer("skipped", f"bridge sampling is too rough to judge: {detail}"), None
    gap = (estimate - exact) / np.hypot(error, own_error)
    # The error is itself an estimate, from a few hundred effective draws at worst.
    p_value = 2 * special.stdtr(50, -abs(gap))
    row = {"quantity": what, "statistic": "value", "exact": exact, "sampled": estimate}
    table = pd.DataFrame([{**row, "gap": gap, "p_value": p_value, "failed": p_value < limit}])
    if p_value < limit:
        finding = (
            "the evidence differs: another prior, a dropped constant, or a region that the "
            "chains missed"
        )
        return Layer("fail", f"{detail} ({gap:+.1f})", (finding,)), table
    return Layer("pass", f"{detail} ({gap:+.1f})"), table
