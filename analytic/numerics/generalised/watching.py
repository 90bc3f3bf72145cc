"""What the nodes watch: the summary's moments given each node, and the tails they must cover."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.generalised.components import Triangles
from linzoo.analytic.numerics.generalised.regression import Regression
from linzoo.analytic.numerics.generalised.tails import MeasuredTails
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.solvers.nodes.rule import Integrand

# Moments of a lower order than the tail index exist. This allows for the error in measuring that.
MARGIN = 0.05
TINY = np.finfo(float).tiny


def learned_values(regression: Regression, components: Triangles) -> dict[str, Array]:
    """Labels by nodes, on the unbounded scale, with each node's scale in the place of σ."""
    values = regression.covariance.values(regression.split(components.points)[0])
    log_scale = np.log(components.scale_squared) / 2
    return {
        each.name: values[each.name].T + (log_scale if each.times_sigma else 0.0)
        for each in regression.covariance.learned
    }


def learned_tails(regression: Regression, tails: MeasuredTails) -> dict[str, Array]:
    values, indices = learned_values(regression, tails.far), {}
    for each in regression.covariance.learned:
        indices[each.name] = np.full(len(each.labels), np.inf)
        if each.times_sigma:
            indices[each.name] = np.minimum(tails.of_sds(values[each.name]), tails.far.df)
    return indices


def conditional_moments(
    regression: Regression, tails: MeasuredTails, components: Triangles
) -> tuple[Array, Array, Array]:
    """For each row of the summary: its mean and variance given each node, and its tail index."""
    loc, variance = components.axes(np.arange(regression.problem.size))
    parts = [(loc, variance * components.noise_variance, tails.of_coefficients(components))]
    scale = np.sqrt(components.scale_squared)[None]
    parts.append((*_times_chi(scale, components.df), np.array([tails.noise])))
    values, indices = learned_values(regression, components), learned_tails(regression, tails)
    for learned in regression.covariance.learned:
        df = components.df if learned.times_sigma else np.inf
        parts.append(
            (*_times_chi(learned.bounded(values[learned.name]), df), indices[learned.name])
        )
    means, variances, tail_indices = (np.concatenate(each) for each in zip(*parts, strict=True))
    return means, variances, tail_indices


def _times_chi(values: Array, df: float) -> tuple[Array, Array]:
    """The mean and variance of values · √(df/χ²). Where there are none, the values stand in."""
    if not 2 < df < np.inf:
        return values, np.zeros(values.shape)
    mean = np.sqrt(df / 2) / special.poch((df - 1) / 2, 0.5)
    return values * mean, values**2 * (df / (df - 2) - mean**2)


@dataclass(eq=False)
class Watcher:
    """Sampling ends on the nodes that it last watched, so their components are kept."""

    regression: Regression
    tails: MeasuredTails
    _last: tuple[Array, Triangles] | None = None

    def components(self, points: Array, kept: Array) -> Triangles:
        if not (self._last and self._last[0] is kept and self._last[1].points is points):
            self._last = kept, self.regression.components(points, kept)
        return self._last[1]

    def watched(self, points: Array, kept: Array) -> tuple[Array, Array]:
        """The summary's rows that have a variance. The coordinates stand in for the others."""
        components = self.components(points, kept)
        means, variances, indices = conditional_moments(self.regression, self.tails, components)
        means, variances = means[indices > 2], variances[indices > 2]
        return np.vstack([means, points.T]), np.vstack([variances, np.zeros(points.T.shape)])

    def integrand(self, work: float) -> Integrand:
        regression, coordinates = self.regression, self.regression.coordinates
        return Integrand(
            regression.evaluate,
            self.watched,
            sizes=partial(_sizes, regression),
            start=np.array([each.start for each in coordinates]),
            low=np.array([each.low for each in coordinates]),
            high=np.array([each.high for each in coordinates]),
            powers=_powers(regression, self.tails),
            reads_rows=regression.covariance.reads_rows,
            work=work,
        )


def _powers(regression: Regression, tails: MeasuredTails) -> Array:
    """The nodes must cover each variance, or else each mean, that exists."""
    powers = np.array([each.growth for each in regression.coordinates])
    for k, rate in zip(tails.along, tails.rates, strict=True):
        powers[k] = next((p for p in (powers[k], powers[k] / 2) if p < rate - MARGIN), 0.0)
    return powers


def _sizes(regression: Regression, points: Array, kept: Array) -> Array:
    """A variance that grows with a coordinate is in units of σ², which may shrink as fast.

    So it does where the effects can fit every row. There the coordinates alone have no moments.
    """
    own, noise = regression.split(points)
    if isinstance(noise, NoisePrior):
        shift = np.log(2 * noise.b0 + regression.misfit(kept) + TINY) / 2
    elif regression.sigma_is_coordinate:
        # Whether moments exist as σ grows is its own coordinate's concern.
        shift = -np.logaddexp(0, regression.coordinates[-1].high - points[:, -1])
    else:
        return points
    return np.column_stack([own + shift[:, None], points[:, own.shape[1] :]])
