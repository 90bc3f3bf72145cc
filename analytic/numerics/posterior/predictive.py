"""The posterior predictive distribution of new rows."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from linzoo.analytic.numerics.arrays import Array, Indices, log_sum_exp, require_room, row_squares
from linzoo.analytic.numerics.maths import student
from linzoo.analytic.numerics.parallel import blocks, serial_blas, thread_map
from linzoo.analytic.numerics.posterior.components import Components
from linzoo.analytic.numerics.posterior.mixture import Posterior

# A simulated mixture has thousands of components, but they only set a row's skew and tails: its
# mean and variance are known from them all. The smaller the parameters' share of the variance,
# the fewer it takes to keep a quantile within about 0.01 sd: (largest share, components).
SHAPE_TIERS = ((0.04, 16), (0.08, 48), (0.2, 256), (np.inf, 2048))
DENSITY_COMPONENTS = 4000
BLOCK_NUMBERS = 300_000


@dataclass(frozen=True, eq=False)
class Predictive:
    """The joint distribution of y* = X*θ + noise. Row i's noise has variance σ² · noise[i].

    Under a conjugate prior it is multivariate t, with scale (bₙ/aₙ)(diag(noise) + X*Λₙ⁻¹X*ᵀ).
    """

    posterior: Posterior
    X: Array
    noise: Array

    def table(self, probabilities: ArrayLike) -> Array:
        """Rows of means, sds and then each quantile. A row of X with a NaN gives NaN."""
        levels = np.asarray(probabilities, dtype=float)
        table = np.empty((2 + len(levels), len(self.X)))

        def fill(block: slice) -> None:
            self._fill(table[:, block], self.X[block], self.noise[block], levels)

        size = self.posterior.problem.size
        width = size if self.posterior.tolerance else max(size, len(self.posterior.weighty[1]))
        thread_map(fill, blocks(len(self.X), max(BLOCK_NUMBERS // width, 1024)))
        return table

    def _moments(self, rows: Array, noise: Array) -> tuple[Array, Array, Array, Array]:
        """The rows in γ's terms, their Gaussian variance, parameter variance and tail index."""
        posterior, problem = self.posterior, self.posterior.problem
        flat = row_squares((problem.flat_root.T @ rows.T).T)
        parameter, pulled = posterior.noise_variance * flat, rows[:, :0]
        if problem.shrunk:
            pulled = problem.lift.pull(rows)
            parameter += posterior.components.variances(pulled, posterior.weights)
        flat += noise
        return pulled, flat, parameter, posterior.tails.of_rows(posterior.components, pulled, flat)

    def _fill(self, table: Array, X: Array, noise: Array, levels: Array) -> None:
        posterior, df = self.posterior, self.posterior.components.df
        rows = posterior.problem.rows(X)
        centre = rows @ posterior.centre
        missing = np.isnan(centre + noise)
        if incomplete := missing.any():
            rows[missing] = 0.0
        pulled, gaussian, parameter, tail = self._moments(rows, noise)
        variance = parameter + posterior.noise_variance * noise
        table[0] = centre
        spread = np.sqrt(variance, out=table[1]) * (1 - 2 / df if df > 2 else 1.0) ** 0.5
        if tail.min() <= 2:
            table[0, tail <= 1], table[1, tail <= 2] = np.nan, np.inf

        def solve(which: Indices, components: Components, weights: Array) -> tuple[Array, ...]:
            loc, unit = components.project(pulled[which])
            unit += gaussian[which, None]
            unit *= components.scale_squared
            return student.mixture_quantiles(levels, loc, np.sqrt(unit, out=unit), weights, df)

        if len(posterior.weights) == 1:
            np.add(centre, student.quantile(levels, df)[:, None] * spread, out=table[2:])
        elif len(levels) and not posterior.tolerance:
            which = np.flatnonzero(~missing)
            offset = rows[which] @ posterior.problem.base
            table[2:, which] = solve(which, *posterior.weighty)[0].T + offset
        elif len(levels):
            share = np.where(tail > 4, parameter / np.maximum(variance, 1e-300), 1.0)
            tiers = np.searchsorted([limit for limit, _ in SHAPE_TIERS], share)
            for tier in np.unique(tiers[~missing]):
                some = self._some_components(SHAPE_TIERS[tier][1])
                which = np.flatnonzero((tiers == tier) & ~missing)
                quantiles, middle, width = solve(which, some, np.full(len(some), 1 / len(some)))
                # A variance without a standard error is no guide to the quantiles.
                stretch = np.ones(len(which))
                np.divide(spread[which], width, stretch, where=(tail[which] > 4) & (width > 0))
                matched = centre[which] + stretch * (quantiles.T - middle)
                plain = quantiles.T + rows[which] @ posterior.problem.base
                table[2:, which] = np.where(tail[which] > 4, matched, plain)
        if incomplete:
            table[:, missing] = np.nan

    @cached_property
    def _subsets(self) -> dict[int, Components]:
        return {}

    def _some_components(self, count: int) -> Components:
        components = self.posterior.components
        if count not in self._subsets:
            self._subsets[count] = components.spaced(min(count, components.affordable(200)))
        return self._subsets[count]

    @property
    def mean(self) -> Array:
        mean: Array = self.table([])[0]
        return mean

    @property
    def noise_variance(self) -> Array:
        """The part of each row's variance that more data would not remove."""
        mean = self.posterior.noise_variance if self.posterior.tails.noise > 2 else np.inf
        return np.multiply(mean, self.noise, out=np.zeros(len(self.X)), where=self.noise != 0)

    @property
    def parameter_variance(self) -> Array:
        """The part that comes from the coefficients. It grows away from the data."""
        line = Predictive(self.posterior, self.X, np.zeros(len(self.X)))
        return np.asarray(np.square(line.table([])[1]))

    @property
    def variance(self) -> Array:
        return self.noise_variance + self.parameter_variance

    @property
    def sd(self) -> Array:
        return np.sqrt(self.variance)

    @property
    def cov(self) -> Array:
        require_room("The predictive covariance", len(self.X) ** 2, "Use variance, or fewer rows.")
        covariance = self.posterior.covariance(self.posterior.problem.rows(self.X))
        variance = self.variance
        covariance[np.isinf(variance)] = covariance[:, np.isinf(variance)] = np.nan
        np.fill_diagonal(covariance, variance)
        return covariance

    def rvs(
        self, size: int | None = None, random_state: int | np.random.Generator | None = None
    ) -> Array:
        """Joint draws, one per row of the result; a single draw when `size` is None."""
        n, rng = 1 if size is None else size, np.random.default_rng(random_state)
        require_room(f"{n:,} draws of {len(self.X):,} rows", n * len(self.X), "Ask for fewer.")
        draws = self.posterior.draw(n, rng)
        order = rng.permutation(n)
        values = rng.standard_normal((n, len(self.X)))
        values *= np.sqrt(self.noise)
        values *= draws["sigma"][order, None]
        values += self.posterior.line(self.posterior.coefficients(draws)[order], self.X)
        return values[0] if size is None else values

    def logpdf(self, y: ArrayLike) -> Array:
        """The joint log density of a response vector, or of each one along the last axis."""
        values, count = np.asarray(y, dtype=float), len(self.X)
        if values.shape[-1:] != (count,) and not (values.ndim == 0 and count == 1):
            raise ValueError(f"y must have one value for each of the {count} rows.")
        if not (np.all(self.noise > 0) and np.isfinite(self.X).all()):
            raise ValueError("The joint density needs complete rows, with their noise.")
        self.posterior.require_noise("density")
        problem, root = self.posterior.problem, np.sqrt(self.noise)
        rows = problem.rows(self.X)
        gaps = (values.reshape(-1, count) - rows @ problem.base) / root
        rows /= root[:, None]
        # Only as many directions as there are coefficients carry parameter uncertainty.
        basis, rows = np.linalg.qr(rows)
        outside = row_squares(gaps - gaps @ basis @ basis.T)
        flat, pulled = rows @ problem.flat_root, problem.lift.pull(rows)
        gaps, posterior = gaps @ basis, self.posterior

        def given(components: Components, which: slice) -> Array:
            """The log densities of some responses (rows) under each component (columns)."""
            centres, terms = components.means() @ pulled.T, []
            for c, variance in enumerate(components.scale_squared):
                spread = flat @ flat.T + components.take(np.array([c])).within(pulled, np.ones(1))
                # At a tiny penalty, rounding can make this indefinite, which it is not.
                sizes, axes = np.linalg.eigh(spread)
                sizes = 1 + np.maximum(sizes, 0.0)
                inside = ((gaps[which] - centres[c]) @ axes) ** 2 @ (1 / sizes)
                squares = (outside[which] + inside) / variance
                log_scale = (np.log(sizes).sum() + count * np.log(variance)) / 2
                terms.append(student.log_density(squares, components.df, count) - log_scale)
            return np.column_stack(terms)

        def of_one(k: int, components: Components) -> Array:
            return given(components, slice(k, k + 1)).ravel()

        components, weights = posterior.components, posterior.weights
        if posterior.tolerance:
            components = components.spaced(
                min(components.affordable(len(rows)), DENSITY_COMPONENTS)
            )
            weights = np.full(len(components), 1 / len(components))
        with serial_blas(), np.errstate(divide="ignore"):
            terms = given(components, slice(None)) + np.log(weights)
            densities = log_sum_exp(terms)
            for k in posterior.uncovered(np.exp(terms - densities[:, None])):
                densities[k] = posterior.log_average(partial(of_one, int(k)))
        return np.asarray((densities - np.log(root).sum()).reshape(values.shape[:-1])[()])
