"""A PyMC model's posterior: a Gaussian block, integrated out at nodes over the other values."""

from functools import cached_property
from itertools import product

import numpy as np
import pymc as pm

from linzoo.analytic.numerics import (
    WORK_PER_SECOND,
    Array,
    Marginal,
    NoTwinError,
    Simulation,
    Stream,
    Terrain,
    serial_blas,
    survey,
)
from linzoo.mcmc.density import Density
from linzoo.mcmc.evidence import flat_variables
from linzoo.mcmc.support.restriction import log_share
from linzoo.mcmc.support.transforms import (
    angles,
    free_variables,
    kind,
    require_jacobian,
    require_one_to_one,
)
from linzoo.mcmc.twin import refusals
from linzoo.mcmc.twin.split import Split
from linzoo.mcmc.twin.starts import Starts

# Rounding is measured at so many draws. It may be this share of the tolerance, and is not worth
# stating below the last.
TESTED_DRAWS, MAX_ROUNDING, NEGLIGIBLE = 16, 0.1, 1e-9
# The least error that is claimed for a grid, whatever it measures of its own.
GRID_ERROR = 1e-6


class Solution:
    """A point is a row of the model's unconstrained values, as for its `density`.

    Attributes:
        nodes: over the values that are not Gaussian.
        bias: the share of an sd by which rounding, or a grid's limits, may move a result.
    """

    def __init__(self, density: Density, simulation: Simulation) -> None:
        self.density, self.simulation, self.split = density, simulation, Split(density)
        split, rng = self.split, Stream.STRUCTURE.generator(simulation.seed)
        refusals.require_few(split)
        self._starts = Starts(split)
        self._others, gaussian = split.columns(split.others), split.columns(split.gaussian)
        gradient = split.gradient if split.gaussian else None
        start = density.start[self._others]
        self.marginal = Marginal(split.log_density, gradient, density.start[gaussian], start, rng)
        try:
            self._survey = survey(self._terrain(), simulation)
        except NoTwinError:
            self._require_no_plainer_cause(rng)
            raise
        self.nodes = self._survey.nodes
        self.method, self.tolerance = self.nodes.method, self.nodes.tolerance
        self.gaussian = tuple(split.gaussian)
        self.has_evidence = not flat_variables(density.model)

        rounding = self.marginal.error(self.nodes.draw(TESTED_DRAWS, rng)[0])
        if not rounding < max(MAX_ROUNDING * simulation.tolerance, NEGLIGIBLE):
            raise refusals.no_peak(split)
        self.bias = rounding if rounding > NEGLIGIBLE else 0.0
        if self.method == "quadrature":
            self.bias += GRID_ERROR

    @staticmethod
    def of(model: pm.Model, simulation: Simulation) -> "Solution":
        try:
            density = Density(_as_it_stands(model))
        except ValueError as error:
            raise NoTwinError(str(error)) from None
        with serial_blas():
            return Solution(density, simulation)

    def _terrain(self) -> Terrain:
        split, starts, model = self.split, self._starts, self.density.model
        transforms = model.rvs_to_transforms
        turns = angles(self.density)[self._others]

        def evaluate(others: Array) -> tuple[Array, Array]:
            values, kept = self.marginal.evaluate(others)
            # An angle's density repeats every turn, and only one may be counted.
            return np.where((np.abs(others[:, turns]) > np.pi).any(axis=1), -np.inf, values), kept

        def images(others: Array) -> Array:
            point = split.points(others[None], self.marginal.means(others[None]))[0]
            return starts.images(point)[:, self._others]

        ends = np.cumsum([split.size([name]) for name in split.others], dtype=int).tolist()
        variables = [slice(*pair) for pair in zip([0, *ends], ends, strict=False)]
        factors = [
            place
            for name, place in zip(split.others, variables, strict=True)
            if kind(transforms[model[name]]) == "cholesky-cov-packed" and model[name].ndim == 1
        ]
        return Terrain(
            evaluate,
            self.marginal.watched,
            self.marginal.work,
            labels=[label for name in split.others for label in self._coordinates(name)],
            variables=variables,
            factors=tuple(factors),
            start=self.density.start[self._others],
            scatter=lambda count, rng: starts.scatter(count, rng)[:, self._others],
            images=images,
        )

    def _coordinates(self, name: str) -> list[str]:
        """A transform may leave a variable fewer values than it has labels."""
        labels, size = self.labels(name), self.split.size([name])
        return labels if len(labels) == size else [name] * size

    def _require_no_plainer_cause(self, rng: np.random.Generator) -> None:
        start, drawn = self.density.start, self._starts.scatter(TESTED_DRAWS, rng)
        points = np.vstack([start, np.where(np.isnan(drawn), start, drawn)])
        refusals.require_finite_terms(self.density, points)
        if (
            self.split.gaussian
            and np.isnan(self.marginal.evaluate(points[:, self._others])[0]).all()
        ):
            raise refusals.no_peak(self.split) from None

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of each free variable and deterministic, as the user sees it."""
        values = self.density.values(self.density.start[None], self.density.names)
        return {name: each.shape[1:] for name, each in values.items()}

    def axes(self, name: str) -> dict[str, list[object]]:
        """A variable's dims with their coordinates, named as PyMC would name them."""
        model, shape = self.density.model, self.shapes[name]
        dims = model.named_vars_to_dims.get(name) or [None] * len(shape)
        axes: dict[str, list[object]] = {}
        for k, (dim, length) in enumerate(zip(dims, shape, strict=True)):
            coords = model.coords.get(dim)
            known = coords is not None and len(coords) == length
            own = dim if dim is not None and dim not in axes else f"{name}_dim_{k}"
            axes[own] = list(coords if known else range(length))
        return axes

    def labels(self, name: str) -> list[str]:
        if not self.shapes[name]:
            return [name]
        places = product(*self.axes(name).values())
        return [f"{name}[{', '.join(map(str, place))}]" for place in places]

    @serial_blas()
    def draw(self, n: int, rng: np.random.Generator) -> Array:
        others = self.nodes.draw(n, rng)[0]
        return self.split.points(others, self.marginal.draw(others, rng))

    def affordable(self, seconds: float) -> int:
        """Roughly how many draws take so long. Sampled nodes recur, and are each solved once."""
        nodes = int(seconds * WORK_PER_SECOND / self.marginal.work)
        recur = self.method != "quadrature" and nodes >= len(self.nodes.weights)
        return max(nodes, 10**6) if recur else nodes

    def unseen(self, points: Array) -> Array:
        """Whether the density is high at each point, yet the twin has practically no mass there."""
        return self._survey.unseen(points[:, self._others])

    def log_marginal(self, points: Array) -> Array:
        """The normalised log density of the values that are not Gaussian."""
        return self.marginal.evaluate(points[:, self._others])[0] - self.nodes.log_integral

    @cached_property
    def log_normaliser(self) -> tuple[float, float]:
        """The log evidence and its standard error, or an `EvidenceRefusedError` with the reason.

        A sampler needs the density only up to a constant, so a model may have that wrong.
        """
        density, rng = self.density, Stream.BRIDGE.generator(self.simulation.seed)
        variables = free_variables(density)
        for free in variables:
            if free.untested:
                points = self.draw(TESTED_DRAWS, rng)
                require_jacobian(density, free, points)
                if free.may_fold:
                    require_one_to_one(density, free, points)
        share, share_error = log_share(density, variables, rng)
        errors = [self.nodes.log_integral_error, self.bias, share_error]
        return self.nodes.log_integral - share, float(np.linalg.norm(errors))


def _as_it_stands(model: pm.Model) -> pm.Model:
    """The same variables in lists of their own, since a user may go on adding to the model.

    `model.copy()` would not do: it refuses initial values and nested models.
    """
    if not isinstance(model, pm.Model):
        return model
    frozen = object.__new__(type(model))
    for name, value in vars(model).items():
        vars(frozen)[name] = value.copy() if isinstance(value, list | dict) else value
    return frozen
