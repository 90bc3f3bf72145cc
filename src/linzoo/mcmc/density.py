"""Any continuous PyMC model, evaluated at many unconstrained points at once."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pymc.pytensorf import replace_rng_nodes
from pytensor.gradient import grad
from pytensor.graph.replace import graph_replace

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.parallel import blocks
from linzoo.mcmc.graph import batched_function, flatten

# Names that no PyMC variable can have.
LOG_DENSITY, LOG_LIKELIHOOD, LARGEST_TERM = "/density", "/likelihood", "/largest term"


class Density:
    """Points are rows of unconstrained values. `offset` is added to the log density."""

    def __init__(self, model: pm.Model, offset: float = 0.0) -> None:
        if not isinstance(model, pm.Model):
            raise ValueError(f"model must be a PyMC model; got {type(model).__name__}.")
        if model.discrete_value_vars:
            names = ", ".join(variable.name for variable in model.discrete_value_vars)
            raise ValueError(f"The model has discrete variables ({names}). Marginalise them first.")
        if not model.free_RVs:
            raise ValueError("The model has no free variables.")
        self.model, self.offset = model, offset
        starts = _initial_values(model)
        self.start = np.concatenate([value.ravel() for value in starts], dtype=float)
        named = [*model.free_RVs, *model.deterministics]
        values = dict(zip([v.name for v in named], model.replace_rvs_by_values(named), strict=True))
        with _explaining_shapes():
            values[LOG_DENSITY] = model.logp(jacobian=True)
        values[LOG_LIKELIHOOD] = model.observedlogp
        terms = [*model.observed_RVs, *model.potentials]
        sizes = [each.size for each in (model.logp(terms, sum=False) if terms else [])]
        values[LARGEST_TERM] = pt.max(pt.stack([pt.constant(0, dtype="int64"), *sizes]))
        self.names = [variable.name for variable in named]
        with _explaining_shapes():
            self.graph, self.numbers = flatten(model, values, [value.shape for value in starts])
        self._batch = max(2_000_000 // max([len(self.start), *map(_leading, self.numbers)]), 1)

    def values(self, points: Array, names: Sequence[str]) -> dict[str, Array]:
        graph = self.graph
        outputs = [graph.values[name] for name in names]
        function = graph.once(
            tuple(names), lambda: batched_function([graph.point], outputs, graph.numbers)
        )
        with _explaining_shapes():
            batches = blocks(len(points), self._batch)
            parts = [function(points[block], *self.numbers) for block in batches]
        return {name: np.concatenate([part[k] for part in parts]) for k, name in enumerate(names)}

    def log_density(self, points: Array) -> Array:
        """Per unit of the unconstrained values."""
        return self.values(points, [LOG_DENSITY])[LOG_DENSITY] + self.offset

    def with_jacobian(
        self, points: Array, plain: Sequence[str], logged: Sequence[str]
    ) -> tuple[Array, Array]:
        """Some variables and the logs of others, end to end, and their derivatives by the point.

        There must be as many of them as there are unconstrained values.
        """
        graph = self.graph

        def compile_pullback() -> Callable[..., list[Array]]:
            parts = [graph.values[name] for name in plain]
            parts += [pt.log(graph.values[name]) for name in logged]
            joined, direction = pt.concatenate([part.ravel() for part in parts]), pt.dvector()
            slope = grad((joined * direction).sum(), graph.point, disconnected_inputs="ignore")
            return batched_function([graph.point, direction], [joined, slope], graph.numbers)

        function = graph.once(("/jacobian", *plain, "/", *logged), compile_pullback)
        count, size = points.shape
        repeated, axes = np.repeat(points, size, axis=0), np.tile(np.eye(size), (count, 1))
        joined, slopes = function(repeated, axes, *self.numbers)
        return joined[::size], slopes.reshape(count, size, size)

    def unconstrain(self, draws: Mapping[str, Array]) -> Array:
        """The points at which the free variables take the given values."""
        model = self.model
        inputs = {variable: variable.type() for variable in model.free_RVs}
        outputs = []
        for variable, value in inputs.items():
            transform = model.rvs_to_transforms[variable]
            outputs.append(transform.forward(value, *variable.owner.inputs) if transform else value)
        function = batched_function(
            list(inputs.values()), graph_replace(outputs, inputs, strict=False)
        )
        parts = function(*(draws[variable.name].astype(variable.dtype) for variable in inputs))
        return np.hstack([part.reshape(len(part), -1) for part in parts], dtype=float)


@contextmanager
def _explaining_shapes() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(
            f"The model cannot be evaluated: {str(error).splitlines()[0]}. Check that the "
            "response and its mean have the same shape, (n,) and not (n, 1)."
        ) from error


def _leading(number: Array) -> int:
    return len(number) if number.ndim else 1


def _initial_values(model: pm.Model) -> list[Array]:
    """`model.initial_point()`, without the seconds that compiling it for numba would take."""
    expressions = make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies=model.rvs_to_initial_values,
        return_transformed=True,
    )
    function = pm.compile([], replace_rng_nodes(expressions), mode="FAST_COMPILE", random_seed=0)
    return [np.asarray(value) for value in function()]
