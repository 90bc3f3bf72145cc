"""The posterior as a weighted mixture of conjugate components.

`Mixture` gives its moments, intervals and draws. This adds what a whole model has: named
parameters, an evidence and a joint density. A subclass says which components there are, and what
they weigh.
"""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.parallel import thread_map
from linzoo.analytic.numerics.posterior.combinations import Combinations
from linzoo.analytic.numerics.posterior.components import Components
from linzoo.analytic.numerics.posterior.marginals import Distribution, Point
from linzoo.analytic.numerics.posterior.noise import Noise
from linzoo.analytic.numerics.posterior.parameters import Draws, Parameter, Role, positive_scalar
from linzoo.analytic.numerics.posterior.predictive import Predictive
from linzoo.analytic.numerics.posterior.simulation import Simulation, State
from linzoo.analytic.numerics.posterior.weighted import Mixture
from linzoo.analytic.numerics.problem.standard_form import Problem
from linzoo.analytic.numerics.summary.rows import Covariates, HeldRows


@dataclass(frozen=True)
class Improper:
    """The improper parts of a prior. `noise` is the (a0, b0) of an improper factor on σ²."""

    intercept: bool
    slopes: bool
    noise: tuple[float, float] | None

    def __bool__(self) -> bool:
        return self.intercept or self.slopes or self.noise is not None


@dataclass(frozen=True, eq=False)
class Mode:
    """The joint mode in (θ, σ²), and the classical penalty with the same minimiser, if any."""

    coefficients: Array
    penalty: Array | float | None


class Posterior(Mixture):
    """The posterior of the coefficients (intercept first), σ and any learned hyperparameters."""

    # How the components were found, in words.
    method: str
    # The improper factor on σ², as (a0, b0), if there is one.
    improper_noise: tuple[float, float] | None
    noise = Noise()
    # Whether the evidence is cheap enough to compute unasked.
    evidence_is_quick = True
    # Hyperparameters that were set by maximising the evidence.
    maximised: Mapping[str, float] = {}

    @property
    def blurred(self) -> bool:
        """Whether rounding in the columns could move a result by a hundredth of its sd."""
        return False

    @property
    def parameters(self) -> list[Parameter]:
        """Every parameter, in the order of their roles."""
        summary, first = self.problem.summary, int(self.problem.intercept)
        listed = []
        if self.problem.intercept:
            listed.append(Parameter("intercept", Role.COEFFICIENT, ("Intercept",), self.marginal))
        listed.append(
            Parameter(
                "beta",
                Role.COEFFICIENT,
                summary.column_names,
                lambda column: self.marginal(first + column),
                dims=("predictor",),
            )
        )
        listed.append(
            positive_scalar("sigma", Role.NOISE, self.sigma, isinstance(self.sigma, Point))
        )
        return listed + self.own_parameters

    @property
    def own_parameters(self) -> list[Parameter]:
        """Those that the summary has after σ."""
        learned = self.hyperparameters.items()
        return [positive_scalar(name, Role.HYPERPARAMETER, each) for name, each in learned]

    def combinations(self, matrix: ArrayLike, levels: ArrayLike = ()) -> Combinations:
        """matrix @ θ: a row for each combination, and a column for each coefficient.

        Every component is to hand, so the `levels` of the quantiles wanted make no difference.
        """
        return Combinations.of(self, matrix)

    def predictive(self, rows: Covariates, noise: bool, levels: ArrayLike = ()) -> Predictive:
        """The distribution of new rows' responses; of their means, without `noise`."""
        return Predictive(self, rows.X, rows.variances(noise))

    def mean_response(self, draws: Draws, rows: Covariates) -> Array:
        """Of each row (last axis) in each draw: the line, and the effects of any groups."""
        return self.line(self.coefficients(draws), rows.X)

    def state(self) -> State:
        """What a saved fit must hold of this posterior. It comes back as `Simulation.saved`."""
        return {"maximised": dict(self.maximised)}

    def state_after(self, rows: HeldRows) -> State | None:
        """What `solve` needs for its rows and these, if it can do without the earlier ones."""
        return None

    def wider(self) -> tuple[Components, Array]:
        """Components and weights that reach further out, for reweightings that are `uncovered`."""
        return self.components, self.weights

    @abstractmethod
    def solve_again(self, problem: Problem, simulation: Simulation | None = None) -> "Posterior":
        """The posterior of other rows, from `self.problem.on`, under the very same prior.

        Leave-one-out calls it for the rows that reweighting cannot be trusted with. It raises
        `NoPosteriorError` if those rows have none. Only a twin that simulates reads `simulation`.
        """

    @property
    @abstractmethod
    def log_normaliser(self) -> tuple[float, float]:
        """The log of the integral of likelihood times prior, and its standard error."""

    @property
    @abstractmethod
    def hyperparameters(self) -> Mapping[str, Distribution]:
        """The marginal of each learned hyperparameter."""

    @property
    @abstractmethod
    def mode(self) -> Mode: ...

    @abstractmethod
    def _condition(
        self, coefficients: Array, sigma: Array, given: Mapping[str, Array]
    ) -> tuple[Components, Array]:
        """The component that each point lies in, and the log prior density of that component."""

    @property
    def improper(self) -> Improper:
        return Improper(self.problem.flat_intercept, self.problem.flat_slopes, self.improper_noise)

    @property
    def flat_columns(self) -> list[int] | None:
        """The columns of X with a flat coefficient. None if it is a combination that is flat."""
        return self.problem.flat_columns

    @property
    def has_evidence(self) -> bool:
        return not self.problem.flat_slopes and bool(self.components.scale_squared.all())

    @property
    def summary_mcse(self) -> Array:
        """The Monte Carlo error of the mean of each coefficient, σ and each hyperparameter."""
        return np.zeros(self.problem.size + 1 + len(self.hyperparameters))

    def log_joint(self, draws: Draws) -> Array:
        """log posterior + log normaliser at each draw, per unit of every parameter given.

        Latent parameters that are not given are integrated out. The density is built from the
        solved posterior, not from prior times likelihood, so its agreement with a template tests
        the solution.
        """
        missing = [each.name for each in self.own_parameters if each.name not in draws]
        if missing:
            raise ValueError(f"The joint density needs a value for {missing[0]}.")
        coefficients, sigma = self.coefficients(draws), draws["sigma"]
        components, log_prior = self._condition(coefficients, sigma, draws)
        return np.asarray(
            components.log_density(coefficients, sigma) + components.log_likelihood() + log_prior
        )

    def log_joint_rounding(self, draws: Draws) -> Array:
        """How far the rounding of the data alone can move the log density at each draw."""
        residual = self.problem.rounding_at(self.coefficients(draws)) / draws["sigma"]
        return np.asarray(10 * residual * np.sqrt(self.problem.summary.count + self.size))

    def logpdf(
        self, coefficients: ArrayLike, sigma: ArrayLike | None = None, **given: ArrayLike
    ) -> Array:
        """The log density of the coefficients; or jointly with σ and learned hyperparameters."""
        points = np.asarray(coefficients, dtype=float)
        if points.shape[-1:] != (self.problem.size,):
            raise ValueError(f"Each point needs {self.problem.size} coefficients, intercept first.")
        self.require_noise("density")
        shape, points = points.shape[:-1], points.reshape(-1, self.problem.size)
        if sigma is not None:
            values = {name: np.atleast_1d(value) * 1.0 for name, value in given.items()}
            sigmas = np.broadcast_to(np.asarray(sigma, dtype=float), shape).ravel()
            draws = {**values, **self.name_coefficients(points), "sigma": sigmas}
            densities = self.log_joint(draws) - self.log_normaliser[0]
        elif len(self.weights) == 1:
            densities = self.components.log_density(points, None)
        else:

            def at(point: Array) -> float:
                return self.log_average(lambda each: each.log_density(point[None], None))

            densities = np.array(thread_map(at, list(points)))
        return densities.reshape(shape)[()]
