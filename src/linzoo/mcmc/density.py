"""Any continuous PyMC model, evaluated at many unconstrained points at once."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
from pymc.initial_point import make_initial_point_expression
from pymc.pytensorf import replace_rng_nodes
from pytensor.configdefaults import config
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors, graph_inputs, toposort
from pytensor.tensor.math import variadic_add
from pytensor.tensor.random.type import RandomType

from linzoo.analytic.numerics import Array, EvidenceRefusedError, blocks
from linzoo.mcmc.evaluation.batches import Batched, function_of, tensor
from linzoo.mcmc.graph import Graph, flatten

# Names that no PyMC variable can have.
LOG_DENSITY, LOG_LIKELIHOOD = "/density", "/likelihood"

# Points are taken in batches that keep each intermediate array to about this many numbers.
BATCH_NUMBERS = 2_000_000

# The symbolic log density of each of a model's random variables and potentials.
type Terms = dict[Any, Any]


class Density:
    """Points are rows of unconstrained values. `offset` is added to the log density.

    `expressions` has that density and each named variable, in the model's value variables.
    `rewrite` may swap some of its terms for equal ones that are quicker to compute.
    """

    def __init__(
        self, model: pm.Model, offset: float = 0.0, rewrite: Callable[[Terms], Terms] | None = None
    ) -> None:
        _require_continuous(model)
        self.model, self.offset = model, offset
        named = [*model.free_RVs, *model.deterministics]
        self.names = [variable.name for variable in named]
        values = dict(zip(self.names, model.replace_rvs_by_values(named), strict=True))
        with _explaining_shapes():
            values[LOG_DENSITY], values[LOG_LIKELIHOOD] = _log_densities(model, rewrite)
        _require_deterministic(values[LOG_DENSITY])
        self.expressions = values

        starts = _initial_values(model)
        self.start = np.concatenate([value.ravel() for value in starts], dtype=float)
        self.shapes = [value.shape for value in starts]
        with _explaining_shapes():
            self.graph, self.numbers = flatten(model, values, self.shapes)

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        """The coordinates of each vector that has them."""
        coords = self.model.coords
        return {
            name: [str(label) for label in coords[dims[0]]]
            for name, dims in self.model.named_vars_to_dims.items()
            if len(dims) == 1 and coords.get(dims[0]) is not None
        }

    def values(self, points: Array, names: Sequence[str]) -> dict[str, Array]:
        return _evaluate(self.graph, self.numbers, points, names)

    def log_density(self, points: Array) -> Array:
        """Per unit of the unconstrained values."""
        return self.values(points, [LOG_DENSITY])[LOG_DENSITY] + self.offset

    def evaluate(self, points: Array, expression: Any) -> Array:
        """Any expression in the model's value variables, such as one term of its density."""
        graph, numbers = flatten(self.model, {"/expression": expression}, self.shapes)
        return _evaluate(graph, numbers, points, ["/expression"])["/expression"]

    def unconstrain(self, draws: Mapping[str, Array]) -> Array:
        """The points at which the free variables take the given values."""
        parts = self._forward(*(draws[variable.name] for variable in self.model.free_RVs))
        return np.hstack([part.reshape(len(part), -1) for part in parts], dtype=float)

    @cached_property
    def _forward(self) -> Callable[..., list[Array]]:
        model, outputs = self.model, []
        for variable in model.free_RVs:
            transform = model.rvs_to_transforms[variable]
            inputs = variable.owner.inputs
            outputs.append(transform.forward(variable, *inputs) if transform else variable)
        # A bound may be an observed variable, which stands for its data.
        free = {variable: variable.type() for variable in model.free_RVs}
        observed = {variable: model.rvs_to_values[variable] for variable in model.observed_RVs}
        return function_of(
            list(free.values()), graph_replace(outputs, free | observed, strict=False)
        )


def _log_densities(model: pm.Model, rewrite: Callable[[Terms], Terms] | None) -> tuple[Any, Any]:
    """`model.logp()` and `model.observedlogp`, without deriving the likelihood twice."""
    variables = [*model.basic_RVs, *model.potentials]
    terms = dict(zip(variables, model.logp(variables, jacobian=True, sum=False), strict=True))
    if rewrite:
        terms = rewrite(terms)
    sums = {variable: tensor(term).sum() for variable, term in terms.items()}
    return variadic_add(*sums.values()), variadic_add(*(sums[each] for each in model.observed_RVs))


def _evaluate(
    graph: Graph, numbers: Sequence[Array], points: Array, names: Sequence[str]
) -> dict[str, Array]:
    outputs = [graph.values[name] for name in names]
    function = graph.once(tuple(names), lambda: Batched([graph.point], outputs, graph.numbers))
    every = list(graph.values.values())
    batch = graph.once("/batch", lambda: batch_size(graph, [graph.point], every))
    with _explaining_shapes():
        parts = [function(points[block], *numbers) for block in blocks(len(points), batch)]
    return {name: np.concatenate([part[k] for part in parts]) for k, name in enumerate(names)}


def batch_size(graph: Graph, inputs: Sequence[Any], outputs: Sequence[Any]) -> int:
    """How many values of the inputs to take at once, by the largest known array that one needs."""
    varying, used = set(inputs), set(graph_inputs(outputs))
    for node in toposort(outputs):
        if not varying.isdisjoint(node.inputs):
            varying.update(node.outputs)
    shapes = [getattr(variable.type, "shape", ()) for variable in varying]
    shapes += [number.type.shape[:1] for number in graph.numbers if number in used]
    return BATCH_NUMBERS // max(math.prod(length or 1 for length in shape) for shape in shapes)


def _require_continuous(model: pm.Model) -> None:
    if not isinstance(model, pm.Model):
        if type(model).__module__.startswith("bambi"):
            raise ValueError("For a Bambi model, call its build() and give its backend.model.")
        raise ValueError(f"model must be a PyMC model; got {type(model).__name__}.")
    outside = set(model.root.free_RVs) - set(model.free_RVs)
    if not outside.isdisjoint(ancestors([*model.basic_RVs, *model.potentials])):
        raise ValueError(
            "The model is nested in another, and uses its variables. Give the outermost."
        )
    if model.discrete_value_vars:
        names = ", ".join(variable.name for variable in model.discrete_value_vars)
        raise ValueError(f"The model has discrete variables ({names}). Marginalise them first.")
    if not model.free_RVs:
        raise ValueError("The model has no free variables.")


def is_random(expression: Any) -> bool:
    return any(isinstance(leaf.type, RandomType) for leaf in graph_inputs([expression]))


def _require_deterministic(log_density: Any) -> None:
    if is_random(log_density):
        raise EvidenceRefusedError(
            "The model's log density is random, as with pm.Minibatch or pm.Simulator, so it has "
            "no one value to check or integrate. Give a model with the full likelihood."
        )


@contextmanager
def _explaining_shapes() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(
            f"The model cannot be evaluated: {str(error).splitlines()[0]}. Check that the "
            "response and its mean have the same shape, (n,) and not (n, 1)."
        ) from error


def _initial_values(model: pm.Model) -> list[Array]:
    """`model.initial_point()`, without the seconds that compiling it for numba or C would take."""
    expressions = make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies=model.rvs_to_initial_values,
        return_transformed=True,
    )
    with config.change_flags(cxx=""):
        function = pm.compile([], replace_rng_nodes(expressions), 0, mode="FAST_COMPILE")
    return [np.asarray(value) for value in function()]
