"""Predictions whose mean or noise depends on the node by more than the coefficients do."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from linzoo.analytic.numerics.arrays import Array, Indices, log_sum_exp, row_squares
from linzoo.analytic.numerics.generalised.components import Triangles
from linzoo.analytic.numerics.generalised.posterior import OverNodes
from linzoo.analytic.numerics.maths import student
from linzoo.analytic.numerics.parallel import blocks, thread_map
from linzoo.analytic.numerics.posterior.combinations import Which
from linzoo.analytic.numerics.posterior.components import BLOCK_NUMBERS, Components
from linzoo.analytic.numerics.posterior.predictive import Predictive
from linzoo.analytic.numerics.solvers.nodes.rule import Nodes
from linzoo.analytic.numerics.solvers.nodes.sketch import Sketch, sketches

# Each block of rows may factorise every node again, so the blocks are as large as memory allows.
TABLE_NUMBERS = 10_000_000
# A row at a node takes as long as so many multiplications. A grid that takes more in all than the
# second number, about half a second's worth, is sketched first.
ROW_WORK, SKETCH_WORK = 2000, 5e9


@dataclass(frozen=True, eq=False, kw_only=True)
class NodeByNode(Predictive, ABC):
    """`matrix` has a column for each coefficient. A subclass also gives the joint distribution."""

    posterior: OverNodes

    @abstractmethod
    def location_and_variance(self, components: Triangles, which: Which) -> tuple[Array, Array]:
        """Rows by nodes. The variance is in units of σ², and includes the noise."""

    @property
    def inputs(self) -> list[Array]:
        """The matrices that describe the rows. A row with a NaN in any is not predicted."""
        return [self.matrix]

    @property
    def node_work(self) -> float:
        """Roughly the multiplications that a node takes here, however few the rows."""
        return 0.0

    def rows(self, which: Which) -> Array:
        return self.matrix[which]

    def location_and_scale(self, components: Components, which: Which) -> tuple[Array, Array]:
        if not isinstance(components, Triangles):
            raise TypeError("This prediction needs the components of a posterior over nodes.")
        loc, variance = self.location_and_variance(components, which)
        variance *= components.scale_squared
        return loc, np.sqrt(variance, out=variance)

    @cached_property
    def tail_indices(self) -> Array:
        tails = self.posterior.tails
        parts = blocks(len(self), TABLE_NUMBERS // max(len(tails.far), self.posterior.size))
        variances = (self.location_and_variance(tails.far, block)[1] for block in parts)
        return np.concatenate([np.zeros(0), *map(tails.of_variances, variances)])

    def table(self, probabilities: ArrayLike) -> Array:
        """Each row takes more nodes until its errors meet the tolerance, and at last all."""
        levels = np.asarray(probabilities, dtype=float)
        table = np.full((2 + len(levels), len(self)), np.nan)
        complete = [np.isfinite(each).all(axis=1) for each in self.inputs]
        waiting = np.flatnonzero(np.all(complete, axis=0))
        for nodes in self._stages():
            if not len(waiting):
                break
            components = self.posterior.components_at(nodes)
            parts = blocks(len(waiting), TABLE_NUMBERS // len(components))
            waiting = np.concatenate(
                [self._fill(table, levels, waiting[part], nodes, components) for part in parts]
            )
        return self._without_missing_moments(table)

    def _stages(self) -> Iterator[Nodes | Sketch]:
        nodes = self.posterior.nodes
        work = len(nodes.weights) * (self.node_work + len(self) * ROW_WORK)
        if not nodes.tolerance and len(nodes.weights) > 1 and work > SKETCH_WORK:
            yield from sketches(nodes, self.node_work)
        yield from nodes.growing()

    def _fill(
        self,
        table: Array,
        levels: Array,
        rows: Indices,
        nodes: Nodes | Sketch,
        components: Triangles,
    ) -> Indices:
        """Enter some rows in the table, and return those whose errors are too large."""
        loc, scale = self.location_and_scale(components, rows)
        describe = partial(_describe, levels, nodes, components.df)
        parts = blocks(len(rows), BLOCK_NUMBERS // len(components))
        described = thread_map(lambda part: describe(loc[part], scale[part]), parts)
        table[:, rows] = np.hstack([values for values, _ in described])
        return np.compress(np.concatenate([rough for _, rough in described]), rows)


class Decorrelated(NodeByNode):
    """Rows whose noise can be made independent at each node, which gives their joint density."""

    @abstractmethod
    def decorrelate(self, components: Triangles, responses: Array) -> tuple[Array, Array, Array]:
        """The matrix and the responses (columns) so transformed, and each row's noise over σ².

        Each has a first axis for the nodes, if it depends on them. The Jacobian must be one.
        """

    def _log_densities(self, responses: Array) -> Array:
        """Given a node, the rows are one more regression, with the posterior as its prior."""
        components, size, count = self.posterior.components, self.posterior.size, len(self)
        gaps, terms = responses - self._shift(slice(None)), []
        numbers = (count + size) * (size + len(gaps))
        for batch in blocks(len(components), BLOCK_NUMBERS // numbers):
            some = components.take(batch)
            matrix, targets, noise = self.decorrelate(some, gaps.T)
            sds = np.sqrt(noise)[:, :, None]
            prior = np.broadcast_to(np.eye(size), (len(some), size, size))
            basis, triangle = np.linalg.qr(np.hstack([matrix @ some.roots / sds, prior]))
            errors = (targets - matrix @ some.means()[:, :, None]) / sds
            errors = np.pad(errors, [(0, 0), (0, size), (0, 0)])
            errors -= basis @ (basis.mT @ errors)
            pivots = np.abs(triangle.diagonal(axis1=1, axis2=2))
            log_det = np.log(pivots).sum(axis=1) + np.log(sds).sum(axis=(1, 2))
            log_det += count / 2 * np.log(some.scale_squared)
            squares = row_squares(errors.mT).T / some.scale_squared
            terms.append(student.log_density(squares, some.df, count) - log_det)
        with np.errstate(divide="ignore"):
            return log_sum_exp(np.hstack(terms) + np.log(self.posterior.weights))


def _describe(
    levels: Array, nodes: Nodes | Sketch, df: float, loc: Array, scale: Array
) -> tuple[Array, Array]:
    """Means, sds and quantiles, and which are rougher than 1/tolerance² draws would make them."""
    described = student.describe_mixtures(levels, loc, scale, nodes.weights, df)
    if not nodes.tolerance:
        return described, np.zeros(len(loc), dtype=bool)
    mean, sd, *quantiles = described
    squares = (loc - mean[:, None]) ** 2 + (scale / student.scale_per_sd(df)) ** 2
    rough = nodes.errors(loc) > nodes.tolerance * sd
    rough |= nodes.errors(squares) > nodes.tolerance * np.sqrt(2) * sd**2
    for level, quantile in zip(levels, quantiles, strict=True):
        # The normal's distribution function is far quicker than the t's, and varies as much.
        below = student.cdf(student.standardised(quantile[:, None], loc, scale), np.inf)
        # Draws would blur a far tail, but a sketch stands in for a grid, which does not.
        tail = min(level, 1 - level)
        unit = tail if isinstance(nodes, Sketch) else np.sqrt(tail * (1 - tail))
        rough |= nodes.errors(below) > nodes.tolerance * unit
    return described, rough
