"""The change of variables between a model's unconstrained values and the twin's coordinates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pytensor.gradient import grad
from scipy import linalg

from linzoo.analytic.numerics import Array, blocks
from linzoo.checking import thresholds
from linzoo.checking.variables import SCALES, Layout, OtherVariablesError, Sources
from linzoo.mcmc.density import Density, batch_size
from linzoo.mcmc.evaluation.batches import Batched
from linzoo.mcmc.traces import label_order

NEWTON_STEPS = 40
# Newton's method stops within this many sds of its target, or within so many roundings.
CLOSE, ROUNDINGS = 1e-10, 50
# A step may not take the scales further from their targets, unless they stay this close.
HARMLESS = 0.1
BLOCK_NUMBERS = 1_000_000


class NotComparableError(Exception):
    """The model's density cannot be compared with the twin's."""


@dataclass(frozen=True, eq=False)
class Places:
    """Some of the model's points, their coordinates, and log |Jacobian| of the map to those."""

    points: Array
    coordinates: Array
    log_jacobian: Array


class Chart:
    """The `solved` values of a point set its coordinates, and the `spare` ones are left over.

    `sd` is each coordinate's rough posterior sd.
    """

    def __init__(self, density: Density, layout: Layout, sources: Sources, sd: Array) -> None:
        self.density, self.layout, self.sd = density, layout, sd
        self.epsilon = max(float(np.finfo(each.dtype).eps) for each in density.model.value_vars)
        self._powers = np.array([sources[each.name].power for each in layout.owners])
        self._order = [
            layout.columns(each).start + k
            for each in layout.listed
            for k in label_order(density.labels, sources[each.name].variables, each.labels)
        ]
        variables = tuple(
            (name, each.support) for each in layout.listed for name in sources[each.name].variables
        )
        names, size, free = [name for name, _ in variables], len(sd), len(density.start)
        values = density.values(density.start[None], list(dict.fromkeys(names)))
        self._parts = [values[name][0] for name in names]
        found = sum(each.size for each in self._parts)
        if found != size:
            raise OtherVariablesError(
                f"The model's {', '.join(names)} hold {found} values, but the fit has {size} "
                "parameters."
            )
        if free < size:
            raise NotComparableError(f"the model has {free} free values and the twin {size}")
        if free > thresholds.MAX_IDENTITY_SIZE:
            raise NotComparableError(
                f"it is limited to {thresholds.MAX_IDENTITY_SIZE:,} free values"
            )

        self._pullback, self._batch = density.graph.once(
            ("/pullback", variables), lambda: _compile(density, variables)
        )
        # A non-centred value starts at zero, so its scale moves nothing there and is left over.
        slopes = self.jacobian(density.start[None])[1][0]
        with np.errstate(all="ignore"):
            slopes = np.nan_to_num(slopes / np.abs(slopes).max(axis=1, keepdims=True))
        order = linalg.qr(slopes, mode="r", pivoting=True)[1]
        self.solved, self.spare = np.sort(order[:size]), np.sort(order[size:])
        if not np.isfinite(self._evaluate(density.start[None])[2]).all():
            raise NotComparableError(
                "the model's free variables do not map one to one onto the twin's"
            )

    def jacobian(self, points: Array) -> tuple[Array, Array]:
        """Each point's coordinates, and their derivatives: (point, coordinate, value)."""
        count, size = len(points), len(self.sd)
        repeated = np.repeat(points, size, axis=0)
        axes = np.tile(np.eye(size)[self._order], (count, 1))
        pieces = np.hsplit(axes, np.cumsum([each.size for each in self._parts])[:-1])
        directions = [
            piece.reshape(-1, *part.shape) for piece, part in zip(pieces, self._parts, strict=True)
        ]
        # In batches, since a transform may read every row of the data.
        results = [
            self._pullback(repeated[some], *(x[some] for x in directions), *self.density.numbers)
            for some in blocks(len(repeated), self._batch)
        ]
        slopes, *parts = (np.concatenate(each) for each in zip(*results, strict=True))
        joined = np.hstack([part[::size].reshape(count, -1) for part in parts])[:, self._order]
        return joined * self._powers, slopes.reshape(count, size, -1) * self._powers[:, None]

    def reach(self, targets: Array, starts: Array | None = None) -> Places:
        """The points with these coordinates, or as near as the model's support allows.

        They keep the spare values of `starts`.
        """
        if starts is None:
            starts = np.tile(self.density.start, (len(targets), 1))
        parts = blocks(len(targets), BLOCK_NUMBERS // (targets.shape[1] * starts.shape[1]))
        results = [self._newton(targets[block], starts[block].copy()) for block in parts]
        return Places(*(np.concatenate(each) for each in zip(*results, strict=True)))

    @np.errstate(all="ignore")
    def _evaluate(self, points: Array) -> tuple[Array, Array, Array]:
        coordinates, slopes = self.jacobian(points)
        slopes = slopes[:, :, self.solved]
        finite = np.isfinite(coordinates).all(axis=1)
        return coordinates, slopes, np.where(finite, np.linalg.slogdet(slopes)[1], np.nan)

    def _newton(self, targets: Array, points: Array) -> tuple[Array, Array, Array]:
        coordinates, slopes, log_jacobian = self._evaluate(points)
        close = CLOSE * self.sd + ROUNDINGS * self.epsilon * (np.abs(targets) + self.sd)
        bounded, pace = self.layout.bounded, np.ones((len(targets), 1))
        for step in range(1, NEWTON_STEPS + 1):
            far = np.any(np.abs(targets - coordinates) > close, axis=1)
            moving = np.flatnonzero(far & np.isfinite(log_jacobian))
            if not len(moving):
                break
            gap = targets[moving] - coordinates[moving]
            # Scales move a few log units at a time, since other values' units depend on them.
            gap[:, bounded] = np.clip(gap[:, bounded], -step, step)
            trial = points[moving]
            move = np.linalg.solve(slopes[moving], gap[..., None])[..., 0]
            trial[:, self.solved] += pace[moving] * move
            new_coordinates, new_slopes, new_log_jacobian = self._evaluate(trial)
            # An sd in the data's units may nearly cancel, and a full step from there overshoots.
            before, after = (
                np.linalg.norm((targets[moving] - each)[:, bounded], axis=1)
                for each in (coordinates[moving], new_coordinates)
            )
            good = np.isfinite(new_log_jacobian) & (after <= np.maximum(before, HARMLESS))
            moved, stuck = moving[good], moving[~good]
            points[moved], coordinates[moved] = trial[good], new_coordinates[good]
            slopes[moved], log_jacobian[moved] = new_slopes[good], new_log_jacobian[good]
            pace[moved] = np.minimum(2 * pace[moved], 1.0)
            pace[stuck] /= 4
        return points, coordinates, log_jacobian


def _compile(density: Density, variables: tuple[tuple[str, str], ...]) -> tuple[Batched, int]:
    """The gradient of a combination of the variables' coordinates, and then each of those.

    They stay apart, since PyTensor would split and reshape them one point at a time. With the
    function comes the number of points that it should take at once.
    """
    graph, parts = density.graph, list[Any]()
    for name, support in variables:
        # NumPy's functions take PyTensor's variables too.
        parts.append(SCALES[support].coordinate(graph.values[name].astype("float64")))
    directions = [part.type() for part in parts]
    combination: Any = sum((x * d).sum() for x, d in zip(parts, directions, strict=True))
    slope = grad(combination, graph.point, disconnected_inputs="ignore")
    function = Batched([graph.point, *directions], [slope, *parts], graph.numbers)
    return function, batch_size(graph, [slope, *parts])
