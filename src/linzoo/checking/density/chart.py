"""The change of variables between a model's unconstrained values and the twin's coordinates."""

from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics import Array, blocks
from linzoo.checking import thresholds
from linzoo.checking.density.stages import Stage, stages_of
from linzoo.checking.variables import Layout, OtherVariablesError, Sources
from linzoo.mcmc.density import Density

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
    """Some values of a point set its coordinates, and the `spare` ones are left over.

    `sd` is each coordinate's rough posterior sd.
    """

    def __init__(self, density: Density, layout: Layout, sources: Sources, sd: Array) -> None:
        self.density, self.layout, self.sd = density, layout, sd
        self.epsilon = max(float(np.finfo(each.dtype).eps) for each in density.model.value_vars)
        for each in layout.listed:
            names = sources[each.name].variables
            values = density.values(density.start[None], list(dict.fromkeys(names)))
            found = sum(values[name].size for name in names)
            if found != len(each.labels):
                raise OtherVariablesError(
                    f"The model has {found} values in {' and '.join(map(repr, names))}, but the "
                    f"fit has {len(each.labels)}."
                )
        size, free = len(sd), len(density.start)
        if free < size:
            raise NotComparableError(f"the model has {free} free values and the twin {size}")
        if free > thresholds.MAX_IDENTITY_SIZE:
            raise NotComparableError(
                f"it is limited to {thresholds.MAX_IDENTITY_SIZE:,} free values"
            )

        self._stages = stages_of(density, layout, sources)
        self.spare = np.setdiff1d(range(free), np.hstack([each.solved for each in self._stages]))
        if not all(np.isfinite(_evaluate(x, density.start[None])[2]).all() for x in self._stages):
            raise NotComparableError(
                "the model's free variables do not map one to one onto the twin's"
            )

    def is_tied(self, points: Array) -> bool:
        """Whether the coordinates move with the spare values there, as under non-centring."""
        return any(stage.jacobian(points, self.spare)[1].any() for stage in self._stages)

    def reach(self, targets: Array, starts: Array | None = None) -> Places:
        """The points with these coordinates, or as near as the model's support allows.

        They keep the spare values of `starts`.
        """
        if starts is None:
            starts = np.tile(self.density.start, (len(targets), 1))
        places = Places(starts.copy(), np.empty(targets.shape), np.zeros(len(targets)))
        for stage in self._stages:
            for some in blocks(
                len(targets), BLOCK_NUMBERS // stage.rows.size // stage.columns.size
            ):
                found = self._newton(stage, targets[some, stage.rows], places.points[some])
                places.points[some], places.coordinates[some, stage.rows], log_jacobian = found
                places.log_jacobian[some] += log_jacobian
        return places

    def _newton(self, stage: Stage, targets: Array, points: Array) -> tuple[Array, Array, Array]:
        coordinates, slopes, log_jacobian = _evaluate(stage, points)
        sd, bounded = self.sd[stage.rows], self.layout.bounded[stage.rows]
        close = CLOSE * sd + ROUNDINGS * self.epsilon * (np.abs(targets) + sd)
        pace = np.ones((len(targets), 1))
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
            trial[:, stage.solved] += pace[moving] * move
            new_coordinates, new_slopes, new_log_jacobian = _evaluate(stage, trial)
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


@np.errstate(all="ignore")
def _evaluate(stage: Stage, points: Array) -> tuple[Array, Array, Array]:
    coordinates, slopes = stage.jacobian(points, stage.solved)
    finite = np.isfinite(coordinates).all(axis=1)
    return coordinates, slopes, np.where(finite, np.linalg.slogdet(slopes)[1], np.nan)
