"""From a row's held-out distribution in each component to that in the mixture.

Leaving out a row divides each component's weight by the row's held-out density there.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from linzoo.analytic.numerics.arrays import Array, Indices
from linzoo.analytic.numerics.loo.placing import placer
from linzoo.analytic.numerics.loo.scores import normal_scores
from linzoo.analytic.numerics.loo.shortcut import HeldOut, hold_out
from linzoo.analytic.numerics.maths import student
from linzoo.analytic.numerics.parallel import blocks
from linzoo.analytic.numerics.posterior.components import Components
from linzoo.analytic.numerics.summary.observations import Observations

# A row with this much leverage, or this share of the misfit, decides where the components are.
DOMINANT = 0.9
TINY = 1e-300

# Takes some rows and their held-out log densities in each component. Gives the components'
# weights without each row, and each row's held-out log density in the mixture.
type Reweigh = Callable[[Indices, Array], tuple[Array, Array]]


@dataclass(eq=False)
class LeaveOneOut:
    """One entry per row, but for the last two. Each step fills in the rows that it can.

    Attributes:
        log_density: log p(y_i | the other rows).
        fitted_log_density: log p(y_i | all the rows).
        score: the standard normal quantile of `pit`, accurate far into both tails.
        held_out_error, residual: √w (y_i − its fitted value), without the row and with it.
        fitted_sd: √w times the posterior sd of that fitted value.
        pareto_k: the tail shape of the importance weights; zero where there are none.
        doubtful: whether the row needs a refit, whatever its weights look like.
        refitted: whether it had one.
        error: the Monte Carlo error of the total log density.
        components: the most that any row used.
    """

    log_density: Array
    fitted_log_density: Array
    score: Array
    held_out_error: Array
    residual: Array
    fitted_sd: Array
    pareto_k: Array
    doubtful: Array
    refitted: Array
    error: float = 0.0
    components: int = 0

    @classmethod
    def blank(cls, rows: int) -> Self:
        numbers, flags = np.zeros((7, rows)), np.zeros((2, rows), dtype=bool)
        return cls(*numbers, *flags)

    @property
    def pit(self) -> Array:
        """The probability of a response below y_i, given the other rows."""
        return np.asarray(special.ndtr(self.score))

    @property
    def influence(self) -> Array:
        """How far leaving the row out moves its fitted value, in that value's sds."""
        return np.asarray(np.abs(self.held_out_error - self.residual) / self.fitted_sd)


def reweighted(weights: Array, log_density: Array) -> tuple[Array, Array]:
    """What a `Reweigh` gives, from the components' weights and the held-out log densities."""
    with np.errstate(divide="ignore"):
        terms = np.log(weights) - log_density
    peak = terms.max(axis=1)
    new_weights = np.exp(terms - peak[:, None])
    total = new_weights.sum(axis=1)
    new_weights /= total[:, None]
    return new_weights, -peak - np.log(total)


def fill_rows(
    result: LeaveOneOut,
    data: Observations,
    rows: Indices,
    components: Components,
    weights: Array,
    reweigh: Reweigh,
    block_size: int,
    hold: Callable[[slice], HeldOut] | None = None,
) -> None:
    """Enter some rows in `result`, by the shortcut. `hold` may supply it for a block of them."""
    hold = hold or _holder(components, data, rows)
    tabulate = len(rows) * len(weights) > student.TABLE_WORK

    def fill(block: slice) -> None:
        which = rows[block]
        held = hold(block)
        result.doubtful[which] |= held.cancelled
        if len(weights) > 1:
            result.doubtful[which] |= _dominant(held, components, weights, data, which)
        new_weights, log_density = reweigh(which, held.log_density)
        log_root = np.log(data.weights[which]) / 2
        result.log_density[which] = log_density + log_root
        result.fitted_log_density[which] = _fitted_log_density(held, components, weights) + log_root
        result.score[which] = normal_scores(
            held.error, held.scale, new_weights, components.df - 1, tabulate
        )
        result.held_out_error[which] = np.vecdot(held.error, new_weights)
        result.residual[which] = held.residual @ weights
        result.fitted_sd[which] = _fitted_sd(held, components, weights)

    block_count = math.ceil(len(rows) / block_size)
    components.map_blocks(fill, blocks(len(rows), math.ceil(len(rows) / block_count)))
    result.components = len(weights)


def _holder(
    components: Components, data: Observations, rows: Indices
) -> Callable[[slice], HeldOut]:
    place = placer(components.problem, data, rows)
    return lambda block: hold_out(components, place(block))


def _fitted_log_density(held: HeldOut, components: Components, weights: Array) -> Array:
    variance = components.scale_squared * (1 + held.leverage) * held.noise
    terms = student.log_density(held.residual**2 / variance, components.df)
    peak = terms.max(axis=1)
    terms -= peak[:, None]
    densities = np.exp(terms, out=terms) / np.sqrt(variance, out=variance)
    return np.asarray(peak + np.log(densities @ np.maximum(weights, TINY)))


def _fitted_sd(held: HeldOut, components: Components, weights: Array) -> Array:
    within = (held.leverage * held.noise) @ (components.scale_squared * weights)
    gaps = held.residual - (held.residual @ weights)[:, None]
    between = np.square(gaps, out=gaps) @ weights
    return np.asarray(np.sqrt(np.maximum(within + between, TINY)))


def _dominant(
    held: HeldOut, components: Components, weights: Array, data: Observations, rows: Indices
) -> Array:
    """The rows without which the posterior may have a mode that is far from every component.

    No reweighting could show such a mode. One cause is a row that holds most of the misfit.
    The other is an extreme value, which hides what the rest of its column has to say.
    """
    share = (held.error * held.residual / held.noise) @ (
        weights / np.maximum(components.misfit, TINY)
    )
    dominant: Array = share > DOMINANT
    high_leverage = held.least_squares_leverage > DOMINANT
    dominant[high_leverage] |= data.extreme(rows[high_leverage])
    return dominant
