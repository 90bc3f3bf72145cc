"""NUTS at a cost that does not depend on the number of rows.

A Gaussian likelihood sees the rows only through their means and covariances. So the unchanged
template, built on d + 2 pseudo-rows that have the same ones and counted n/(d + 2) times each,
has the same posterior.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pymc as pm
from scipy.linalg import helmert

from linzoo.analytic.numerics import Array, Role, Summary
from linzoo.data import Rows
from linzoo.estimates.solved import Solved
from linzoo.mcmc import nuts
from linzoo.mcmc.density import Density, Terms
from linzoo.mcmc.settings import Settings

CHECKED_POINTS = 8
# The templates undo the correlations of tall data themselves. On more columns than this, learning
# what is left takes longer than all the rest of a run, and gives no more effective draws.
MAX_LOW_RANK_COLUMNS = 200


@dataclass(frozen=True, eq=False)
class Sampled:
    """A run, the density it was drawn from, and the template's density on the real rows."""

    run: nuts.Run
    density: Density
    real: Density


def compressible(solved: Solved) -> bool:
    """A pseudo-row is in no group, and is of no use to a model that needs the rows."""
    return not (solved.prior.takes_groups or solved.needs)


def pseudo_rows(summary: Summary) -> tuple[Rows, float]:
    """The rows, and the constant that the real weights add to the log likelihood."""
    count, weight = len(summary.factor) + 1, summary.weight / summary.count
    rows = summary.mean + np.sqrt(count / summary.weight) * helmert(count).T @ summary.factor
    weights, counts = np.full(count, weight), np.full(count, summary.count / count)
    offset = (summary.log_weight - summary.count * np.log(weight)) / 2
    return Rows(rows[:, :-1], rows[:, -1], weights, counts), float(offset)


def counted_density(template: pm.Model, offset: float, counts: Array | None) -> Density:
    """The density of a template that was built with these counts.

    Its potential for the repeats has its own copy of the likelihood, which PyTensor would compute
    again at every step. Here the two share one.
    """

    def share_likelihood(terms: Terms) -> Terms:
        repeats = template.named_vars.get("repeated_rows")
        if counts is None or repeats not in terms or len(template.observed_RVs) != 1:
            return terms
        return terms | {repeats: (counts - 1) * terms[template.observed_RVs[0]]}

    return Density(template, offset, share_likelihood)


def sample_template(
    build: Callable[[Rows], pm.Model], rows: Rows, solved: Solved, settings: Settings
) -> Sampled:
    """Sample on pseudo-rows, but keep the draws only if the real rows give the same density.

    The pseudo-rows come from the twin's own summary, so without that test an error in the
    summary would reach both sides of the pair.
    """
    real, summary = Density(build(rows)), solved.summary
    if compressible(solved) and len(summary.factor) > summary.columns:
        few, offset = pseudo_rows(summary)
        compressed = counted_density(build(few), offset, few.counts)
        run = nuts.sample(compressed, settings, summary.columns <= MAX_LOW_RANK_COLUMNS)
        points = run.flat[np.linspace(0, len(run.flat) - 1, CHECKED_POINTS).astype(int)]
        if _same_density(real, compressed, points, solved):
            return Sampled(run, compressed, real)
    return Sampled(nuts.sample(real, settings), real, real)


def _same_density(real: Density, compressed: Density, points: Array, solved: Solved) -> bool:
    names = [each.name for each in solved.parameters if each.role is not Role.LATENT]
    expected, draws = real.log_density(points), real.values(points, names)
    allowed = 1e-8 + 1e-12 * np.abs(expected) + solved.posterior.log_joint_rounding(draws)
    return bool(np.all(np.abs(compressed.log_density(points) - expected) <= allowed))
