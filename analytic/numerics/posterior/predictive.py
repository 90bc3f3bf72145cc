"""The posterior predictive distribution of new rows."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from linzoo.analytic.numerics.arrays import Array, log_sum_exp, require_room, row_squares
from linzoo.analytic.numerics.maths import student
from linzoo.analytic.numerics.parallel import blocks, serial_blas, thread_map
from linzoo.analytic.numerics.posterior.combinations import Combinations, Which
from linzoo.analytic.numerics.posterior.components import Components

# Densities are held for this many pairs of a response and a component at a time.
DENSITY_NUMBERS = 5_000_000


class Predictive(Combinations):
    """The joint distribution of y* = X*θ + noise. `matrix` is X*, with no column of ones.

    Under a conjugate prior it is multivariate t, with scale (bₙ/aₙ)(diag(noise) + X*Λₙ⁻¹X*ᵀ).
    """

    def rows(self, which: Which) -> Array:
        return self.mixture.problem.rows(self.matrix[which])

    @property
    def tolerance(self) -> float:
        # There may be millions of rows, so each takes only the components that it needs.
        return self.mixture.tolerance

    @property
    def noise_variance(self) -> Array:
        """The part of each row's variance that more data would not remove."""
        mean = self.mixture.noise_variance if self.mixture.tails.noise > 2 else np.inf
        return np.multiply(mean, self.noise, out=np.zeros(len(self)), where=self.noise != 0)

    @property
    def parameter_variance(self) -> Array:
        """The part that comes from the coefficients. It grows away from the data."""
        return replace(self, noise=np.zeros(len(self))).variance

    def rvs(
        self, size: int | None = None, random_state: int | np.random.Generator | None = None
    ) -> Array:
        """Joint draws, one per row of the result; a single draw when `size` is None."""
        n, rng = 1 if size is None else size, np.random.default_rng(random_state)
        require_room(f"{n:,} draws of {len(self):,} rows", n * len(self), "Ask for fewer.")
        means, sigma = self._draw_means(n, rng)
        order = rng.permutation(n)
        values = rng.standard_normal((n, len(self)))
        values *= np.sqrt(self.noise)
        values *= sigma[order, None] if sigma.ndim == 1 else sigma[order]
        values += means[order]
        values += self._shift(slice(None))
        return values[0] if size is None else values

    def _draw_means(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Each row's mean response in each draw, and σ: one for the draw, or one for each row."""
        draws = self.mixture.draw(n, rng)
        return self.mixture.line(self.mixture.coefficients(draws), self.matrix), draws["sigma"]

    @serial_blas()
    def logpdf(self, y: ArrayLike) -> Array:
        """The joint log density of a response vector, or of each one along the last axis."""
        values, count, mixture = np.asarray(y, dtype=float), len(self), self.mixture
        if values.shape[-1:] != (count,) and not (values.ndim == 0 and count == 1):
            raise ValueError(f"y must have one value for each of the {count} rows.")
        if not (np.all(self.noise > 0) and np.isfinite(self.matrix).all()):
            raise ValueError("The joint density needs complete rows, with their noise.")
        mixture.require_noise("density")
        return self._log_densities(values.reshape(-1, count)).reshape(values.shape[:-1])

    def _log_densities(self, responses: Array) -> Array:
        count, mixture = len(self), self.mixture
        # Give every row the same noise. Then rotate, since only as many directions as there are
        # coefficients carry the coefficients' uncertainty.
        rows, root = self.rows(slice(None)), np.sqrt(self.noise)
        gaps = (responses - self._shift(slice(None)) - rows @ mixture.problem.base) / root
        basis, triangle = np.linalg.qr(rows / root[:, None])
        inside = gaps @ basis
        outside = row_squares(gaps - inside @ basis.T)

        densities = np.empty(len(gaps))
        for block in blocks(len(gaps), DENSITY_NUMBERS // len(mixture.weights)):
            rotated = _Rotated(triangle, inside[block], outside[block], count)
            with np.errstate(divide="ignore"):
                terms = rotated.log_densities(mixture.components) + np.log(mixture.weights)
            found = log_sum_exp(terms)
            for k in mixture.uncovered(np.exp(terms - found[:, None])):
                found[k] = mixture.log_average(partial(rotated.log_densities_of, int(k)))
            densities[block] = found
        return np.asarray(densities - np.log(root).sum())


@dataclass(frozen=True, eq=False)
class _Rotated:
    """Responses of `count` rows: `inside` is rows @ θ plus noise, and the rest is noise alone.

    `outside` is the sum of squares of that rest.
    """

    rows: Array
    inside: Array
    outside: Array
    count: int

    def log_densities(self, components: Components) -> Array:
        """One row per response and one column per component."""
        problem = components.problem
        flat, pulled = self.rows @ problem.flat_root, problem.lift.pull(self.rows)

        def of_batch(block: slice) -> Array:
            some = components.take(np.arange(block.start, block.stop))
            sizes, axes = np.linalg.eigh(flat @ flat.T + some.matrices(pulled))
            # At a tiny penalty, rounding can make a size negative. The noise adds one to each.
            sizes = 1 + np.maximum(sizes, 0.0)
            gaps = (self.inside - (some.means() @ pulled.T)[:, None]) @ axes
            squares = self.outside[:, None] + row_squares(gaps / np.sqrt(sizes[:, None])).T
            log_det = np.log(sizes).sum(axis=1) + self.count * np.log(some.scale_squared)
            standard = student.log_density(squares / some.scale_squared, some.df, self.count)
            return np.asarray(standard - log_det / 2)

        widest = max(len(self.rows), int(np.sqrt(self.inside.size)))
        return np.hstack(thread_map(of_batch, components.batches(widest)))

    def log_densities_of(self, response: int, components: Components) -> Array:
        one = replace(self, inside=self.inside[[response]], outside=self.outside[[response]])
        return one.log_densities(components).ravel()
