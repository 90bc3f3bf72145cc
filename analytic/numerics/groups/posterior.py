"""The posterior of a multilevel model: that of a generalised regression, and its group effects."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from linzoo.analytic.numerics.arrays import Array, require_room
from linzoo.analytic.numerics.generalised.components import Triangles
from linzoo.analytic.numerics.generalised.posterior import OverNodes
from linzoo.analytic.numerics.groups.prediction import WithEffects, effects_at, residual_weights
from linzoo.analytic.numerics.groups.variances import GroupVariances
from linzoo.analytic.numerics.parallel import blocks
from linzoo.analytic.numerics.posterior.marginals import Distribution
from linzoo.analytic.numerics.posterior.parameters import Draws, Parameter, Role
from linzoo.analytic.numerics.posterior.predictive import Predictive
from linzoo.analytic.numerics.summary.levels import LevelSummary
from linzoo.analytic.numerics.summary.membership import Membership
from linzoo.analytic.numerics.summary.observations import Observations
from linzoo.analytic.numerics.summary.rows import Covariates

# Effects are drawn so many at a time, since drawing makes several arrays of their size.
DRAWN_NUMBERS = 2_000_000


class WithGroups(OverNodes):
    """Effects are in one flat vector: factor by factor, then level by level, then by column."""

    @property
    def variances_of_groups(self) -> GroupVariances:
        covariance = self.regression.covariance
        if not isinstance(covariance, GroupVariances):
            raise TypeError("A multilevel posterior needs GroupVariances.")
        return covariance

    @property
    def factors(self) -> Sequence[LevelSummary]:
        return self.variances_of_groups.factors

    @cached_property
    def _labels(self) -> "EffectLabels":
        return EffectLabels(self.factors)

    def positions(self, name: str) -> Array:
        """Of one factor's effects."""
        number = [each.grouping.name for each in self.factors].index(name)
        return np.arange(*self._labels.starts[number : number + 2])

    @property
    def parameters(self) -> list[Parameter]:
        effects = Parameter(
            "group_effect", Role.GROUP_EFFECT, self._labels, self._effect, dims=("effect",)
        )
        return [*super().parameters, effects]

    def _effect(self, position: int) -> Distribution:
        return self.group_effects(np.array([position])).marginal(0)

    def group_effects(self, positions: Array, added: Array | None = None) -> WithEffects:
        """The effects at some positions. Each may have a combination of the coefficients added."""
        groups, (factors, levels, columns) = [], self._labels.locate(positions)
        for number, each in enumerate(self.factors):
            own = factors == number
            values = np.zeros((len(positions), len(each.grouping.columns)))
            values[own, columns[own]] = 1.0
            groups.append(Membership(each.grouping, each.levels, np.where(own, levels, 0), values))
        zeros = np.broadcast_to(0.0, (len(positions), self.size))
        return self.with_effects(zeros if added is None else added, zeros[:, 0], groups)

    def predictive(self, rows: Covariates, noise: bool, levels: ArrayLike = ()) -> Predictive:
        """With no `groups`, it is the population's line. A level that is not known is a new one."""
        if not rows.groups:
            return super().predictive(rows, noise)
        pairs = zip(rows.groups, self.factors, strict=True)
        numbered = [members.among(factor.levels) for members, factor in pairs]
        return self.with_effects(self.problem.rows(rows.X), rows.variances(noise), numbered)

    def with_effects(self, rows: Array, noise: Array, groups: Sequence[Membership]) -> WithEffects:
        variances = self.variances_of_groups
        return WithEffects(self, rows, noise, posterior=self, variances=variances, groups=groups)

    def mean_response(self, draws: Draws, rows: Covariates) -> Array:
        mean = super().mean_response(draws, rows)
        starts = self._labels.starts
        for members, factor, start in zip(rows.groups, self.factors, starts, strict=False):
            first = start + members.among(factor.levels).codes * members.values.shape[1]
            for column, values in enumerate(members.values.T):
                mean += draws["group_effect"][..., first + column] * values
        return mean

    def leverages(self, components: Triangles, data: Observations) -> tuple[Array, Array, Array]:
        means = self.with_effects(self.problem.rows(data.X), np.zeros(len(data)), data.groups)
        residual, leverage = means.location_and_variance(components, slice(None))
        np.subtract(data.y[:, None], residual, out=residual)
        residual *= np.sqrt(data.weights)[:, None]
        leverage *= data.weights[:, None]
        return residual, leverage, np.ones((len(data), 1))

    def made_independent(
        self, data: Observations, rng: np.random.Generator
    ) -> tuple[Observations, Array]:
        draw = self.draw(1, rng, effects=True)
        (theta,), (means,) = self.coefficients(draw), self.mean_response(draw, data)
        return replace(data, y=data.y - (means - self.line(theta, data.X)), groups=()), theta

    def group_variance(self, draws: Draws) -> Array:
        """The variance that new groups would add to an average row, in each draw."""
        variances, summary = self.variances_of_groups, self.problem.summary
        total = np.zeros(len(draws["sigma"]))
        for each in variances.blocks:
            rows = variances.factors[each.factor].triangles[:, :, each.columns]
            products = np.einsum("jai,jak->ik", rows, rows) / summary.count
            sds, (first, second) = draws["group_sd"][:, each.scales], each.below
            total += sds**2 @ products.diagonal()
            if len(each.pairs):
                covariances = sds[:, first] * sds[:, second] * draws["group_cor"][:, each.pairs]
                total += 2 * covariances @ products[first, second]
        return np.maximum(total, 0.0)

    def draw(
        self, n: int, rng: np.random.Generator, latent: bool = False, effects: bool = False
    ) -> Draws:
        if not effects:
            return super().draw(n, rng)
        count = len(self._labels)
        require_room(f"{n:,} draws of {count:,} group effects", n * count, "Ask for fewer.")
        draws, points = self.draw_with_nodes(n, rng)
        weights, sigma = residual_weights(self.problem, self.coefficients(draws)), draws["sigma"]
        # Importance sampling repeats its nodes, and each need be factorised only once.
        distinct, node = np.unique(points, axis=0, return_inverse=True)
        draws["group_effect"] = drawn = np.empty((n, count))
        for batch, given in effects_at(self.variances_of_groups, distinct):
            in_batch = np.flatnonzero((node >= batch.start) & (node < batch.stop))
            for block in blocks(len(in_batch), DRAWN_NUMBERS // count):
                own = in_batch[block]
                drawn[own] = given.draw(weights[own], sigma[own], node[own] - batch.start, rng)
        return draws

    def log_joint(self, draws: Draws) -> Array:
        density = super().log_joint(draws)
        if "group_effect" in draws:
            points, _ = self.variances_of_groups.locate(draws)
            weights = residual_weights(self.problem, self.coefficients(draws))
            effects = np.reshape(draws["group_effect"], (len(points), -1))
            for own, given in effects_at(self.variances_of_groups, points):
                density[own] += given.log_density(effects[own], weights[own], draws["sigma"][own])
        return density


class EffectLabels(Sequence[str]):
    """Such as "Days|Subject[308]". There may be millions, so each is made when it is asked for."""

    def __init__(self, factors: Sequence[LevelSummary]) -> None:
        self.factors = factors
        self.widths = np.array([len(each.grouping.columns) for each in factors])
        self.starts = np.cumsum([0, *(self.widths * [len(each.levels) for each in factors])])

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __iter__(self) -> Iterator[str]:
        for each in self.factors:
            for level in each.levels:
                for column in each.grouping.columns:
                    yield f"{column}|{each.grouping.name}[{level}]"

    @overload
    def __getitem__(self, position: int) -> str: ...
    @overload
    def __getitem__(self, position: slice) -> list[str]: ...
    def __getitem__(self, position: Any) -> Any:
        chosen = range(len(self))[position]
        if isinstance(chosen, range):
            return [self[each] for each in chosen]
        factor, level, column = self.locate(chosen)
        each = self.factors[int(factor)]
        return f"{each.grouping.columns[column]}|{each.grouping.name}[{each.levels[level]}]"

    def locate(self, positions: Array) -> tuple[Array, Array, Array]:
        """The factor, level and column of each position."""
        factors = np.searchsorted(self.starts, positions, side="right") - 1
        levels, columns = np.divmod(positions - self.starts[factors], self.widths[factors])
        return factors, levels, columns
