"""The log-density identity.

A model's log density, carried to the twin's parameters by its Jacobian, must equal the twin's
log posterior plus the log evidence at every point. What only one side has is integrated out.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linzoo.analytic.numerics import EPSILON, Array, Draws, Posterior, Role
from linzoo.checking import thresholds
from linzoo.checking.density.chart import ROUNDINGS, Chart, NotComparableError, Places
from linzoo.checking.density.spare import Spare
from linzoo.checking.integrals import can_integrate, twin_log_density
from linzoo.checking.variables import Layout, Sources
from linzoo.mcmc.density import LOG_LIKELIHOOD, Density

# Fewer points are used where each is costly, down to the fewest that can show a curve.
MIN_POINTS, JACOBIAN_NUMBERS, INTEGRAL_NUMBERS = 3, 4e6, 5e7
# An integral that is known no better than this would hide a slip.
MAX_INTEGRAL_ERROR = 0.05
SINGLE_EPSILON = float(np.finfo(np.float32).eps)
# The twin's bound on rounding allows for factorising the data. A model only rounds it once.
FACTORISING = 100
# Roughly how many roundings a term of a log density goes through.
STEPS_ROUNDED = 10
# A point has reached its target if it is within this many sds.
NEAR = 0.1


@dataclass(frozen=True, eq=False)
class Differences:
    """Model minus twin at some places, and the error allowed in double and in single precision.

    `reached` is whether the model could be brought to every target.
    """

    places: Places
    values: Array
    allowed: Array
    single: Array
    reached: bool

    @property
    def tolerance(self) -> Array:
        return self.allowed + np.minimum(self.single, thresholds.MAX_SINGLE_ROUNDING)

    def zero(self, tolerance: Array) -> bool:
        return bool(np.all(np.abs(self.values) <= tolerance))

    def constant(self, tolerance: Array) -> bool:
        """Whether one number is within each place's own tolerance."""
        if not np.isfinite(self.values).all():
            return False
        return bool(np.max(self.values - tolerance) <= np.min(self.values + tolerance))


class Identity:
    """`targets` are draws from the twin, in the coordinates of `layout`.

    `log_likelihood` is the twin's, where it has one apart from its prior.
    """

    def __init__(
        self,
        posterior: Posterior,
        layout: Layout,
        density: Density,
        sources: Sources,
        rng: np.random.Generator,
        log_likelihood: Callable[[Draws], Array] | None = None,
    ) -> None:
        if len(density.start) < len(layout.labels):
            # The model may name latent parameters that are not free in it.
            layout = layout.without(Role.LATENT)
        self.posterior, self.layout, self.density = posterior, layout, density
        self.sources, self.log_likelihood = sources, log_likelihood
        if not can_integrate(layout):
            raise NotComparableError("the twin has too many hyperparameters to integrate out")
        draws = layout.draw_from(posterior, thresholds.IDENTITY_POINTS, rng)
        self.targets = layout.coordinates(draws)
        self.chart = Chart(density, layout, sources, self.targets.std(axis=0))
        self.spare = None
        if len(self.chart.spare):
            self.spare = Spare(self.chart, self.chart.reach(self.targets[:1]), rng)

    @cached_property
    def result(self) -> Differences:
        affordable = JACOBIAN_NUMBERS / len(self.density.start) ** 2
        if self.spare:
            if self.spare.work > thresholds.MAX_INTEGRAL_WORK:
                names = " and ".join(map(repr, self.spare.variables))
                raise NotComparableError(f"integrating out {names} would take too long")
            affordable = min(affordable, INTEGRAL_NUMBERS / self.spare.work)
        result = self.at(self.targets[: max(int(affordable), MIN_POINTS)])
        if self.spare and not np.isfinite(result.values).all():
            raise NotComparableError("the model's other variables could not be integrated out")
        return result

    @np.errstate(all="ignore")
    def at(self, targets: Array) -> Differences:
        """A point that falls short of its target is still one at which the identity must hold."""
        places = self.chart.reach(targets)
        twin, error = twin_log_density(self.posterior, self.layout, places.coordinates)
        if self.spare:
            model, model_error = self.spare.log_density(places)
            error = error + model_error
            if model_error.max() > MAX_INTEGRAL_ERROR:
                raise NotComparableError("the model's other variables have no finite integral")
        else:
            model = self.density.log_density(places.points) - places.log_jacobian
        rounding = self.posterior.log_joint_rounding(self.layout.draws_at(places.coordinates))
        allowed = thresholds.IDENTITY_TOLERANCE + 1e-12 * np.abs(twin) + rounding + error
        allowed += self._correlation_rounding(places)
        values = np.where(np.isnan(model - twin), -np.inf, model - twin)
        single = np.zeros(len(values))
        if not np.all(np.abs(values) <= allowed):
            single = self._single_rounding(places, twin, rounding)
        gaps = np.abs(places.coordinates - targets) - ROUNDINGS * self.chart.epsilon * abs(targets)
        reached = bool(np.all(gaps <= NEAR * self.chart.sd))
        return Differences(places, values, allowed, single, reached)

    def _correlation_rounding(self, places: Places) -> Array:
        """Next to ±1, a correlation holds few digits of 1 − ρ², on which every value may depend."""
        columns = [each.support == "correlation" for each in self.layout.owners]
        lost = (np.cosh(places.coordinates[:, columns]) ** 2).sum(axis=1)
        rounding = STEPS_ROUNDED * EPSILON * len(columns) * lost
        return np.asarray(np.minimum(rounding, thresholds.MAX_SINGLE_ROUNDING))

    def _single_rounding(self, places: Places, twin: Array, rounding: Array) -> Array:
        """How far single precision could move the model's log density.

        Rounded data leave no trace in a model's types, but they show in its likelihood. If that
        is exact, only the prior's constants can have been rounded.
        """
        if self.log_likelihood and self.chart.epsilon < SINGLE_EPSILON:
            exact = self.log_likelihood(self.layout.draws_at(places.coordinates))
            own = self.density.values(places.points, [LOG_LIKELIHOOD])[LOG_LIKELIHOOD]
            if np.all(np.abs(own - exact) <= rounding + 1e-12 * np.abs(exact)):
                prior = np.abs(twin - exact) + len(self.layout.labels)
                return np.asarray(STEPS_ROUNDED * SINGLE_EPSILON * prior)
        roundings = rounding / (FACTORISING * EPSILON) + STEPS_ROUNDED * np.abs(twin)
        return np.asarray(SINGLE_EPSILON * roundings)
