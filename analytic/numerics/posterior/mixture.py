"""The posterior as a weighted mixture of conjugate components.

Moments, intervals and draws are written here once. A subclass says only which components there
are and what they weigh.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from linzoo.analytic.numerics.arrays import (
    Array,
    Indices,
    log_sum_exp,
    read_only,
    require_room,
    row_squares,
)
from linzoo.analytic.numerics.errors import NoPosteriorError
from linzoo.analytic.numerics.maths import student
from linzoo.analytic.numerics.parallel import blocks, serial_blas, serial_blas_for, thread_map
from linzoo.analytic.numerics.posterior.components import Components
from linzoo.analytic.numerics.posterior.marginals import (
    Distribution,
    NoiseMixture,
    Point,
    StudentMixture,
)
from linzoo.analytic.numerics.posterior.noise import Noise
from linzoo.analytic.numerics.posterior.parameters import Draws, Parameter, Role, positive_scalar
from linzoo.analytic.numerics.posterior.simulation import State
from linzoo.analytic.numerics.posterior.tails import Tails
from linzoo.analytic.numerics.problem.standard_form import Problem

# Components lighter than this move no quantile, though they can move a moment.
NEGLIGIBLE = 1e-11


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


class Posterior(ABC):
    """The posterior of the coefficients (intercept first), σ and any learned hyperparameters."""

    components: Components
    weights: Array
    tails: Tails
    # How the components were found, in words.
    method: str
    # The improper factor on σ², as (a0, b0), if there is one.
    improper_noise: tuple[float, float] | None
    noise = Noise()
    # The share of an sd to which Monte Carlo error was held. Zero means that there is none.
    tolerance = 0.0
    # Whether the evidence is cheap enough to compute unasked.
    evidence_is_quick = True
    # Hyperparameters that were set by maximising the evidence.
    maximised: Mapping[str, float] = {}

    @property
    def problem(self) -> Problem:
        return self.components.problem

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return self.problem.size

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
        for name, marginal in self.hyperparameters.items():
            listed.append(positive_scalar(name, Role.HYPERPARAMETER, marginal))
        return listed

    def coefficients(self, draws: Draws) -> Array:
        """θ of each draw, along the last axis."""
        if not self.problem.intercept:
            return draws["beta"]
        return np.concatenate([draws["intercept"][..., None], draws["beta"]], axis=-1)

    def name_coefficients(self, coefficients: Array) -> dict[str, Array]:
        """The inverse of `coefficients`."""
        if not self.problem.intercept:
            return {"beta": coefficients}
        return {"intercept": coefficients[..., 0], "beta": coefficients[..., 1:]}

    def line(self, coefficients: Array, X: Array) -> Array:
        """The mean response of each row of X (last axis), for each θ."""
        if not self.problem.intercept:
            return np.asarray(coefficients @ X.T)
        line: Array = coefficients[..., 1:] @ X.T
        line += coefficients[..., :1]
        return line

    def state(self) -> State:
        """What a saved fit must hold of this posterior. It comes back as `Simulation.saved`."""
        return {"maximised": dict(self.maximised)}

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
    def _pick(
        self, n: int, rng: np.random.Generator
    ) -> Iterator[tuple[Components, dict[str, Array]]]:
        """n components drawn by weight, in batches, with their hyperparameters."""

    @abstractmethod
    def _condition(
        self, coefficients: Array, sigma: Array, given: Mapping[str, Array]
    ) -> tuple[Components, Array]:
        """The component that each point lies in, and the log prior density of that component."""

    def _latents(self, components: Components) -> dict[str, Array]:
        """The latent parameters of some components."""
        return {}

    @property
    def improper(self) -> Improper:
        return Improper(self.problem.flat_intercept, self.problem.flat_slopes, self.improper_noise)

    def require_noise(self, wanted: str) -> None:
        """Refuse what an exact fit, with σ = 0, cannot give."""
        if not self.components.scale_squared.all():
            raise NoPosteriorError(f"The fit is exact, so σ is zero and there is no {wanted}.")

    @property
    def has_evidence(self) -> bool:
        return not self.problem.flat_slopes and bool(self.components.scale_squared.all())

    @property
    def summary_mcse(self) -> Array:
        """The Monte Carlo error of the mean of each coefficient, σ and each hyperparameter."""
        return np.zeros(self.problem.size + 1 + len(self.hyperparameters))

    @cached_property
    def sigma(self) -> Distribution:
        components = self.components
        if np.isinf(components.df) or not components.scale_squared.any():
            return Point(float(np.sqrt(components.scale_squared[0])))
        shape = components.df / 2
        return NoiseMixture(shape, shape * components.scale_squared, self.weights, 2 * shape)

    @cached_property
    def centre(self) -> Array:
        """The components' average location: the mean, wherever that exists."""
        with serial_blas_for(*self.problem.design.shape):
            shrunk = self.components.mean(self.weights)
            return read_only(self.problem.base + self.problem.lift.push(shrunk))

    @cached_property
    def noise_variance(self) -> float:
        """E[σ²] over the components, which is finite even where the posterior's is not."""
        return float(self.weights @ self.components.noise_variance)

    @cached_property
    def mean(self) -> Array:
        return read_only(np.where(self.tail_indices > 1, self.centre, np.nan))

    @cached_property
    def sd(self) -> Array:
        return read_only(np.where(self.tail_indices > 2, np.sqrt(self.mixture_variances), np.inf))

    @cached_property
    def mixture_variances(self) -> Array:
        """The variances over the components: finite even where the posterior's are not."""
        lift, components = self.problem.lift, self.components
        variances = self.noise_variance * row_squares(self.problem.flat_root)
        with serial_blas_for(*self.problem.design.shape):
            if self.problem.shrunk:
                variances[lift.mixed] += self._mixed_variances()
            if len(lift.direct):
                variances[lift.direct] += lift.scale**2 * components.axis_variances(self.weights)
        return read_only(variances)

    def _mixed_variances(self) -> Array:
        return self.components.variances(self.problem.lift.mixing, self.weights)

    @cached_property
    def cov(self) -> Array:
        size = self.problem.size
        require_room("The covariance matrix", size**2, "Use sd, or draws.")
        covariance = self.covariance(np.eye(size))
        # A simulated twin may average matrices over fewer components than it has variances for.
        stretch = np.sqrt(self.mixture_variances / np.maximum(covariance.diagonal(), 1e-300))
        covariance *= np.outer(stretch, stretch)
        undefined = self.tail_indices <= 2
        covariance[undefined] = covariance[:, undefined] = np.nan
        np.fill_diagonal(covariance, self.sd**2)
        return read_only(covariance)

    def covariance(self, rows: Array) -> Array:
        """The covariance of rows @ θ over the components."""
        components, flat = self.components, rows @ self.problem.flat_root
        pulled = self.problem.lift.pull(rows)
        gaps = (components.means() - components.mean(self.weights)) @ pulled.T
        within = components.within(pulled, self.weights * components.noise_variance)
        between: Array = (gaps.T * self.weights) @ gaps
        return np.asarray(self.noise_variance * (flat @ flat.T) + within + between)

    @cached_property
    def tail_indices(self) -> Array:
        """The tail index of each coefficient."""
        return read_only(self.tails.of_coefficients(self.components))

    @cached_property
    def weighty(self) -> tuple[Components, Array]:
        """The components that matter to a quantile, and their weights."""
        kept = np.flatnonzero(self.weights > NEGLIGIBLE)
        if len(kept) == len(self.weights):
            return self.components, self.weights
        return self.components.take(kept), self.weights[kept] / self.weights[kept].sum()

    def location_and_scale(self, components: Components, which: Indices) -> tuple[Array, Array]:
        """The t parameters of some coefficients (rows) in each component (columns)."""
        problem, lift = self.problem, self.problem.lift
        loc, variance = np.zeros((2, len(which), len(components)))
        position = np.argsort(np.concatenate([lift.direct, lift.mixed]))[which]
        direct = position < len(lift.direct)
        if direct.any():
            scale = lift.scale[position[direct], None]
            means, variances = components.axes(position[direct])
            loc[direct], variance[direct] = scale * means, scale**2 * variances
        if problem.shrunk and not direct.all():
            mixed = position[~direct] - len(lift.direct)
            loc[~direct], variance[~direct] = components.mixed_axes(mixed)
        loc += problem.base[which, None]
        variance += row_squares(problem.flat_root[which])[:, None]
        return loc, np.sqrt(variance * components.scale_squared)

    def marginal(self, coefficient: int) -> Distribution:
        loc, scale = self.location_and_scale(self.components, np.array([coefficient]))
        if not scale.any():
            return Point(float(loc[0, 0]))
        tail_index = float(self.tail_indices[coefficient])
        return StudentMixture(loc[0], scale[0], self.weights, self.components.df, tail_index)

    def quantiles(self, probabilities: ArrayLike) -> Array:
        """One row per coefficient and one column per probability."""
        levels, (components, weights) = np.asarray(probabilities, dtype=float), self.weighty

        def solve(block: slice) -> Array:
            loc, scale = self.location_and_scale(components, np.arange(block.start, block.stop))
            return student.mixture_quantiles(levels, loc, scale, weights, components.df)[0]

        return np.vstack(thread_map(solve, blocks(self.problem.size, 200_000 // len(weights))))

    @serial_blas()
    def draw(self, n: int, rng: np.random.Generator, latent: bool = False) -> Draws:
        """n independent draws from the mixture, with the latent parameters if asked."""
        problem = self.problem
        require_room(f"{n:,} draws", n * (problem.size + 2), "Ask for fewer.")
        coefficients, sigma = np.empty((n, problem.size)), np.empty(n)
        batches, start = [], 0
        for components, hyperparameters in self._pick(n, rng):
            block = slice(start, start := start + len(components))
            sigma[block] = components.draw_sigma(rng)
            flat = rng.standard_normal((len(components), problem.flat_root.shape[1]))
            coefficients[block] = (
                problem.base
                + problem.lift.push(components.draw(sigma[block], rng))
                + (flat * sigma[block, None]) @ problem.flat_root.T
            )
            batches.append(
                hyperparameters | self._latents(components) if latent else hyperparameters
            )
        learned = {name: np.concatenate([b[name] for b in batches]) for name in batches[0]}
        return {**self.name_coefficients(coefficients), "sigma": sigma, **learned}

    def log_joint(self, draws: Draws) -> Array:
        """log posterior + log normaliser at each draw, per unit of every parameter given.

        Latent parameters that are not given are integrated out. The density is built from the
        solved posterior, not from prior times likelihood, so its agreement with a template tests
        the solution.
        """
        missing = [name for name in self.hyperparameters if name not in draws]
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

    def uncovered(self, weights: Array) -> Indices:
        """Of several reweightings of the components, those that the components do not resolve."""
        return np.zeros(0, dtype=np.intp)

    def log_average(self, log_density: Callable[[Components], Array]) -> float:
        """The log of the posterior average of a density that each component gives."""
        return float(log_sum_exp(log_density(self.components) + np.log(self.weights)))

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
