"""Any continuous PyMC model, evaluated at many unconstrained points at once."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pymc.pytensorf import replace_rng_nodes
from pytensor.gradient import jacobian
from pytensor.graph.replace import graph_replace

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.parallel import blocks
from linzoo.mcmc.graph import batched_function, flatten

# Names that no PyMC variable can have.
LOG_DENSITY, LOG_LIKELIHOOD = "/density", "/likelihood"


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
        values[LOG_DENSITY] = model.logp(jacobian=True)
        values[LOG_LIKELIHOOD] = model.observedlogp
        self.names = [variable.name for variable in named]
        self.graph, self.numbers = flatten(model, values, [value.shape for value in starts])
        self._batch = max(2_000_000 // max([len(self.start), *map(_leading, self.numbers)]), 1)

    def _run(self, key: tuple[Any, ...], outputs: Any, points: Array) -> list[Array]:
        function = self.graph.once(key, lambda: self.graph.batched(outputs()))
        parts = [function(points[block], *self.numbers) for block in blocks(len(points), self._batch)]
        return [np.concatenate(pieces) for pieces in zip(*parts, strict=True)]

    def values(self, points: Array, names: Sequence[str]) -> dict[str, Array]:
        outputs = self._run(tuple(names), lambda: [self.graph.values[n] for n in names], points)
        return dict(zip(names, outputs, strict=True))

    def log_density(self, points: Array) -> Array:
        """Per unit of the unconstrained values."""
        return self.values(points, [LOG_DENSITY])[LOG_DENSITY] + self.offset

    def with_jacobian(
        self, points: Array, plain: Sequence[str], logged: Sequence[str]
    ) -> tuple[Array, Array]:
        """Some variables and the logs of others, end to end, and their derivatives by the point."""

        def outputs() -> list[Any]:
            values = self.graph.values
            parts = [*(values[name] for name in plain), *(pt.log(values[name]) for name in logged)]
            joined = pt.concatenate([part.ravel() for part in parts])
            return [joined, jacobian(joined, self.graph.point, vectorize=True)]

        joined, derivatives = self._run(("/jacobian", *plain, "/", *logged), outputs, points)
        return joined, derivatives

    def unconstrain(self, draws: Mapping[str, Array]) -> Array:
        """The points at which the free variables take the given values."""
        model = self.model
        inputs = {variable: variable.type() for variable in model.free_RVs}
        outputs = []
        for variable, value in inputs.items():
            transform = model.rvs_to_transforms[variable]
            outputs.append(transform.forward(value, *variable.owner.inputs) if transform else value)
        function = batched_function(list(inputs.values()), graph_replace(outputs, inputs, strict=False))
        parts = function(*(draws[variable.name].astype(variable.dtype) for variable in inputs))
        return np.hstack([part.reshape(len(part), -1) for part in parts], dtype=float)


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
