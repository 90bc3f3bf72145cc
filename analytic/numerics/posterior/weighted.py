"""Components and their weights. Moments, quantiles and draws are written here once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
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
from linzoo.analytic.numerics.posterior import subsamples
from linzoo.analytic.numerics.posterior.components import Components
from linzoo.analytic.numerics.posterior.marginals import (
    Distribution,
    NoiseMixture,
    Point,
    student_mixture,
)
from linzoo.analytic.numerics.posterior.parameters import Draws
from linzoo.analytic.numerics.posterior.tails import Tails
from linzoo.analytic.numerics.problem.standard_form import Problem

# Components that together weigh less than this share of a tail do not move its quantile, though
# they can move a moment.
NEGLIGIBLE = 1e-9


def with_variances(covariance: Array, variances: Array) -> Array:
    """A covariance whose diagonal is exactly `variances`, from one that is so up to rounding.

    Scaling rows and columns alike keeps it positive semi-definite. Where a variance does not
    exist, nor do the covariances.
    """
    exists, diagonal = np.isfinite(variances), covariance.diagonal()
    ratio = np.divide(variances, diagonal, np.zeros(len(variances)), where=exists & (diagonal > 0))
    stretch = np.where(exists, np.sqrt(ratio), np.nan)
    scaled: Array = (covariance + covariance.T) * np.outer(stretch, stretch) / 2
    np.fill_diagonal(scaled, variances)
    return scaled


class Mixture(ABC):
    """The distribution of the coefficients (intercept first) and σ."""

    components: Components
    weights: Array
    tails: Tails
    # The share of an sd to which Monte Carlo error is held. Zero means that there is none.
    tolerance = 0.0

    @property
    def problem(self) -> Problem:
        return self.components.problem

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return self.problem.size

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

    @abstractmethod
    def _pick(
        self, n: int, rng: np.random.Generator
    ) -> Iterator[tuple[Components, dict[str, Array]]]:
        """n components drawn by weight, in batches, with their hyperparameters."""

    def _latents(self, components: Components) -> dict[str, Array]:
        """The latent parameters of some components."""
        return {}

    def require_noise(self, wanted: str) -> None:
        """Refuse what an exact fit, with σ = 0, cannot give."""
        if not self.components.scale_squared.all():
            raise NoPosteriorError(f"The fit is exact, so σ is zero and there is no {wanted}.")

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
        with serial_blas_for(*self.problem.unscaled.shape):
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
        with serial_blas_for(*self.problem.unscaled.shape):
            if self.problem.shrunk:
                variances[lift.mixed] += self._mixed_variances()
            if len(lift.direct):
                variances[lift.direct] += lift.scale**2 * components.axis_variances(self.weights)
        return read_only(variances)

    def _mixed_variances(self) -> Array:
        return self.components.variances(self.problem.lift.mixing, self.weights)

    def flat_variances(self, rows: Array) -> Array:
        """The variance of each row of rows @ θ given γ, in units of σ²."""
        # Transposed twice, so that the sum runs along the long axis.
        return row_squares((self.problem.flat_root.T @ rows.T).T)

    def variances(self, rows: Array) -> Array:
        """The variance of each row of rows @ θ over the components."""
        variances = self.noise_variance * self.flat_variances(rows)
        if self.problem.shrunk:
            variances += self.components.variances(self.problem.lift.pull(rows), self.weights)
        return variances

    @cached_property
    def cov(self) -> Array:
        require_room("The covariance matrix", self.size**2, "Use sd, or draws.")
        return read_only(with_variances(self.covariance(np.eye(self.size)), self.sd**2))

    def covariance(self, rows: Array) -> Array:
        """The covariance of rows @ θ over the components."""
        flat = rows @ self.problem.flat_root
        covariance: Array = self.noise_variance * (flat @ flat.T)
        if self.problem.shrunk:
            covariance += self.components.covariance(self.problem.lift.pull(rows), self.weights)
        return covariance

    @cached_property
    def tail_indices(self) -> Array:
        """The tail index of each coefficient."""
        return read_only(self.tails.of_coefficients(self.components))

    def weighty(self, levels: Array) -> tuple[Components, Array]:
        """The components that matter to the quantiles at some levels, and their weights."""
        spare = NEGLIGIBLE * np.minimum(levels, 1 - levels).min(initial=0.5)
        if self.weights.min() >= spare:
            return self.components, self.weights
        order = np.argsort(self.weights)
        kept = np.sort(order[np.cumsum(self.weights[order]) >= spare])
        return self.components.take(kept), self.weights[kept] / self.weights[kept].sum()

    @cached_property
    def _subsamples(self) -> dict[int, Components]:
        return {}

    def subsample(self, size: int) -> Components:
        """So many components of equal weight, which stand for them all."""
        if size not in self._subsamples:
            chosen = subsamples.choose(self.weights, self.components.scale_squared, size)
            self._subsamples[size] = self.components.take(chosen)
        return self._subsamples[size]

    @cached_property
    def largest_departures(self) -> tuple[float, float]:
        """Bounds on δ² + |η| over the components: for any combination of γ, and for the noise."""
        components = self.components
        of_noise = np.abs(components.noise_variance / self.noise_variance - 1).max()
        return float(components.total_squares(self.weights).max() + 1), float(of_noise)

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
        tail_index = float(self.tail_indices[coefficient])
        return student_mixture(loc[0], scale[0], self.weights, self.components.df, tail_index)

    def quantiles(self, probabilities: ArrayLike) -> Array:
        """One row per coefficient and one column per probability."""
        levels = np.asarray(probabilities, dtype=float)
        components, weights = self.weighty(levels)

        def solve(block: slice) -> Array:
            loc, scale = self.location_and_scale(components, np.arange(block.start, block.stop))
            return student.mixture_quantiles(levels, loc, scale, weights, components.df)[0]

        return np.vstack(thread_map(solve, blocks(self.problem.size, 200_000 // len(weights))))

    @serial_blas()
    def draw(
        self, n: int, rng: np.random.Generator, latent: bool = False, effects: bool = False
    ) -> Draws:
        """n independent draws. Latent parameters and group effects, if any, come when asked."""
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

    def chain_errors(self, rows: Array) -> Array | None:
        """The Monte Carlo error of the mean of rows @ θ, if the components were simulated."""
        return None

    def uncovered(self, weights: Array) -> Indices:
        """Of several reweightings of the components, those that the components do not resolve."""
        return np.zeros(0, dtype=np.intp)

    def log_average(self, log_density: Callable[[Components], Array]) -> float:
        """The log of the posterior average of a density that each component gives."""
        return float(log_sum_exp(log_density(self.components) + np.log(self.weights)))
