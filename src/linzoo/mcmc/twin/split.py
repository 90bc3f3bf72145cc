"""Split a model's free variables into a Gaussian block and the rest, by reading its graph."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.configdefaults import config
from pytensor.gradient import grad
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.tensor.random.type import RandomType

from linzoo.analytic.numerics import Array, Function, Indices
from linzoo.mcmc.density import LOG_DENSITY, Density, is_random
from linzoo.mcmc.evaluation.batches import Batched, substitute
from linzoo.mcmc.evaluation.degree import QUADRATIC, degrees
from linzoo.mcmc.support.transforms import kind

# How PyMC's check of a zero sum begins. Under that transform it holds, but for rounding.
ZERO_SUM_CHECK = "mean(value, axis=n_zerosum_axes)"


class Split:
    """`gaussian` and `others` list free variables by name. Each list's values make one vector."""

    def __init__(self, density: Density) -> None:
        model, self.density = density.model, density
        names = [each.name for each in model.free_RVs]
        self.shapes = dict(zip(names, density.shapes, strict=True))
        self._inputs = {
            name: pt.tensor(shape=self.shapes[name], dtype=value.dtype)
            for name, value in zip(names, model.value_vars, strict=True)
        }
        swaps = dict(zip(model.value_vars, self._inputs.values(), strict=True))
        # The data are copied, so that the twin stays that of the model as it was.
        for leaf in graph_inputs(density.expressions.values()):
            if isinstance(leaf, SharedVariable) and not isinstance(leaf.type, RandomType):
                swaps[leaf] = _constant(leaf)
        expressions = substitute(density.expressions.values(), swaps)
        self._expressions = dict(zip(density.expressions, expressions, strict=True))

        transforms = (kind(model.rvs_to_transforms[each]) for each in model.free_RVs)
        pairs = zip(self._inputs.values(), transforms, strict=True)
        zero_sums = {each for each, transform in pairs if transform == "zerosum"}
        checked = _without_zero_sum_checks(self._expressions[LOG_DENSITY], zero_sums)
        (self._log_density,) = _stabilised([checked])
        self.gaussian = self._largest_quadratic_set()
        self.others = [name for name in names if name not in self.gaussian]

    def size(self, names: Sequence[str]) -> int:
        return sum(math.prod(self.shapes[name]) for name in names)

    def columns(self, names: Sequence[str]) -> Indices:
        """Where some variables' values are in a point."""
        owners = np.repeat(list(self.shapes), [self.size([name]) for name in self.shapes])
        return np.flatnonzero(np.isin(owners, names))

    def points(self, others: Array, gaussian: Array) -> Array:
        points = np.empty((len(others), len(self.density.start)))
        points[:, self.columns(self.others)] = others
        points[:, self.columns(self.gaussian)] = gaussian
        return points

    def _largest_quadratic_set(self) -> list[str]:
        """Of a·b, either factor may be Gaussian but not both, so each in turn is put first."""

        def quadratic(names: list[str]) -> bool:
            inputs = [self._inputs[name] for name in names]
            return degrees([self._log_density], inputs)[0] <= QUADRATIC

        alone = [name for name in self.shapes if self.size([name]) and quadratic([name])]
        if quadratic(alone):
            return alone
        alone.sort(key=lambda name: -self.size([name]))
        sets: list[list[str]] = []
        for first in alone:
            if any(first in each for each in sets):
                continue
            sets.append([first])
            for name in alone:
                if name != first and quadratic([*sets[-1], name]):
                    sets[-1].append(name)
        largest = max(sets, key=self.size)
        return [name for name in self.shapes if name in largest]

    @cached_property
    def log_density(self) -> Function:
        joined = self._function([self._log_density])
        return replace(joined, at=lambda *both: joined.at(*both)[..., 0])

    @cached_property
    def gradient(self) -> Function:
        """Of the log density, along the Gaussian values."""
        inputs = [self._inputs[name] for name in self.gaussian]
        slopes: Any = grad(self._log_density, inputs, disconnected_inputs="ignore")
        return self._function(slopes)

    def values(self, names: Sequence[str]) -> tuple[Function, list[float]]:
        """Named variables side by side, and the degree of each in the Gaussian values."""
        expressions = _stabilised([self._expressions[name] for name in names])
        inputs = [self._inputs[name] for name in self.gaussian]
        pairs = zip(expressions, degrees(expressions, inputs), strict=True)
        found = [math.inf if is_random(expression) else degree for expression, degree in pairs]
        return self._function(expressions), found

    def _function(self, outputs: Sequence[Any]) -> Function:
        """The outputs, flattened and side by side, as a function of the two vectors."""
        inputs = [self._inputs[name] for name in (*self.others, *self.gaussian)]
        batched = Batched(inputs, outputs, many=True)

        def at(others: Array, gaussian: Array, watch: Any = None) -> Array:
            arguments = [
                *self._unpack(others[:, None], self.others),
                *self._unpack(gaussian, self.gaussian),
            ]
            batch = np.broadcast_shapes((len(others), 1), gaussian.shape[:2])
            results = [
                x.reshape(*x.shape[:2], -1) for x in batched.crossed(*arguments, watch=watch)
            ]
            joined = np.concatenate(results, axis=2, dtype=float)
            return np.broadcast_to(joined, (*batch, joined.shape[2]))

        twice, numbers = np.tile(self.density.start, (2, 1)), [1]
        gaussian = twice[:, None, self.columns(self.gaussian)]
        at(twice[:, self.columns(self.others)], gaussian, numbers.append)
        return Function(at, self.size(self.gaussian), sum(numbers), max(numbers))

    def _unpack(self, vectors: Array, names: Sequence[str]) -> list[Array]:
        ends = np.cumsum([self.size([name]) for name in names], dtype=int)
        pieces = zip(names, np.split(vectors, ends, axis=2), strict=False)
        return [x.reshape(*x.shape[:2], *self.shapes[name]) for name, x in pieces]


def _constant(shared: Any) -> Any:
    value = shared.get_value()
    if isinstance(value, np.ndarray):
        return pt.constant(value)
    return shared.type.constant_type(shared.type, value)


def _without_zero_sum_checks(log_density: Any, zero_sums: set[Any]) -> Any:
    swaps = {
        node.outputs[0]: node.inputs[0]
        for node in toposort([log_density])
        if isinstance(node.op, CheckParameterValue)
        and node.op.msg.startswith(ZERO_SUM_CHECK)
        and not zero_sums.isdisjoint(graph_inputs(node.inputs[1:]))
    }
    return graph_replace(log_density, swaps) if swaps else log_density


def _stabilised(expressions: list[Any]) -> list[Any]:
    """As a sampler has them: log(sigmoid(x)), for one, is rewritten so that it cannot underflow."""
    rewrites = ["canonicalize", "stabilize", "local_check_parameter_to_ninf_switch"]
    # Given a C++ compiler, PyTensor would spend seconds on it to fold a few constants.
    with config.change_flags(cxx=""):
        rewritten: Any = rewrite_graph(expressions, include=rewrites, clone=True)
    return list(rewritten)
