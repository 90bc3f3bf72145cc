"""The Jacobian of the twin's coordinates in a model's values, one diagonal block at a time.

A model's scales seldom depend on its coefficients or effects. Then the Jacobian is block
triangular, so its determinant needs no derivative of a coefficient or an effect in a scale. Those
are the costly ones: in a template they pass through a factorisation that reads every row or level.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import grad
from pytensor.graph.traversal import ancestors
from scipy import linalg

from linzoo.analytic.numerics import Array, Indices, Parameter, Role, blocks
from linzoo.checking.variables import SCALES, Layout, Sources
from linzoo.mcmc.density import Density, batch_size
from linzoo.mcmc.evaluation.batches import Batched
from linzoo.mcmc.graph import Graph
from linzoo.mcmc.traces import label_order

# The name of each variable that holds some of the twin's parameters, and their support.
type Variables = tuple[tuple[str, str], ...]


class Stage:
    """Some parameters' coordinates, as a function of the model's free variables numbered `free`.

    Attributes:
        rows: where those coordinates are in the layout.
        columns: where those variables' values are in a point.
        solved: the columns that set the coordinates. Any others are spare.
    """

    def __init__(
        self,
        density: Density,
        layout: Layout,
        sources: Sources,
        parameters: Sequence[Parameter],
        free: tuple[int, ...],
    ) -> None:
        self.density, own = density, Layout(layout.parameters, [each.name for each in parameters])
        self.rows = np.flatnonzero([each.name in own.shown for each in layout.owners])
        owners = np.repeat(range(len(density.shapes)), [math.prod(x) for x in density.shapes])
        self.columns = np.flatnonzero(np.isin(owners, free))
        self._powers = np.array([sources[each.name].power for each in own.owners])
        self._order = [
            own.columns(each).start + k
            for each in parameters
            for k in label_order(density.labels, sources[each.name].variables, each.labels)
        ]
        variables = _variables(parameters, sources)
        names = [name for name, _ in variables]
        values = density.values(density.start[None], list(dict.fromkeys(names)))
        # For each coordinate, a one at its place in the variables, and zeros elsewhere.
        ends = np.cumsum([values[name].size for name in names])
        pieces = np.hsplit(np.eye(len(self.rows))[self._order], ends[:-1])
        self._axes = [
            piece.reshape(len(self.rows), *values[name].shape[1:])
            for piece, name in zip(pieces, names, strict=True)
        ]
        self._pullback, self._most_points, self._most_rows = density.graph.once(
            ("/pullback", variables, free), lambda: _compile(density.graph, variables, free)
        )
        self.solved = self._solved()

    def _solved(self) -> Indices:
        if len(self.columns) == len(self.rows):
            return self.columns
        # A non-centred value starts at zero, so its scale moves nothing there and is left over.
        slopes = self.jacobian(self.density.start[None], self.columns)[1][0]
        with np.errstate(all="ignore"):
            slopes = np.nan_to_num(slopes / np.abs(slopes).max(axis=1, keepdims=True))
        order = linalg.qr(slopes, mode="r", pivoting=True)[1]
        return np.asarray(self.columns[np.sort(order[: len(self.rows)])])

    def jacobian(self, points: Array, columns: Indices) -> tuple[Array, Array]:
        """Each point's coordinates, and their derivatives: (point, coordinate, column)."""
        count, size, wanted = len(points), len(self.rows), np.isin(self.columns, columns)
        coordinates, slopes = np.empty((count, size)), np.empty((count, size, wanted.sum()))
        numbers = [each[None, None] for each in self.density.numbers]
        # Points are crossed with coordinates, so that what those share is computed once.
        for some in blocks(count, min(self._most_points, self._most_rows // size)):
            for rows in blocks(size, self._most_rows):
                axes = [each[None, rows] for each in self._axes]
                slope, joined = self._pullback.crossed(points[some, None], *axes, *numbers)
                slopes[some, rows], coordinates[some] = slope.compress(wanted, 2), joined[:, 0]
        slopes *= self._powers[:, None]
        return coordinates[:, self._order] * self._powers, slopes


def stages_of(density: Density, layout: Layout, sources: Sources) -> list[Stage]:
    """The scales and then the rest, if the scales read just one free value each. Or else all."""
    graph, every = density.graph, tuple(range(len(density.shapes)))
    rest = [each for each in layout.listed if each.role in (Role.COEFFICIENT, Role.GROUP_EFFECT)]
    scales = [each for each in layout.listed if each not in rest]
    read = set(ancestors([graph.values[name] for name, _ in _variables(scales, sources)]))
    first = tuple(k for k in every if graph.pieces[k] in read)
    size = sum(math.prod(density.shapes[k]) for k in first)
    if not scales or not rest or size != sum(len(each.labels) for each in scales):
        return [Stage(density, layout, sources, layout.listed, every)]
    second = tuple(k for k in every if k not in first)
    return [
        Stage(density, layout, sources, scales, first),
        Stage(density, layout, sources, rest, second),
    ]


def _variables(parameters: Sequence[Parameter], sources: Sources) -> Variables:
    return tuple(
        (name, each.support) for each in parameters for name in sources[each.name].variables
    )


def _compile(graph: Graph, variables: Variables, free: tuple[int, ...]) -> tuple[Batched, int, int]:
    """The gradient of a combination of the variables' coordinates, and then those coordinates.

    With the function come the numbers of points, and of combinations, to take at once.
    """
    parts = list[Any]()
    for name, support in variables:
        # NumPy's functions take PyTensor's variables too.
        parts.append(SCALES[support].coordinate(graph.values[name].astype("float64")))
    directions = [part.type() for part in parts]
    combination: Any = sum((x * d).sum() for x, d in zip(parts, directions, strict=True))
    slopes: Any = grad(combination, [graph.pieces[k] for k in free], disconnected_inputs="ignore")
    outputs = [pt.concatenate([x.ravel() for x in each]) for each in (slopes, parts)]
    function = Batched([graph.point, *directions], outputs, graph.numbers)
    return (
        function,
        batch_size(graph, [graph.point], outputs),
        batch_size(graph, directions, outputs),
    )
