"""Draws beside a twin from the zoo, which has formulas and predictions to add to the test."""

from collections.abc import Iterator
from copy import copy

import numpy as np
import pandas as pd

from linzoo.analytic.numerics import (
    Array,
    Covariates,
    Distribution,
    Draws,
    Indices,
    Parameter,
    Posterior,
    Role,
    Stream,
    Summary,
    WithGroups,
    invert_cdf,
    serial_blas,
)
from linzoo.checking import thresholds
from linzoo.checking.draws import causes
from linzoo.checking.draws.case import Case, reference_sizes
from linzoo.checking.draws.comparisons import Cloud, Quantities
from linzoo.checking.draws.gaps import LEVEL_NAMES, LEVELS, Batch
from linzoo.checking.draws.wild import Ellipsoid, Furthest, View
from linzoo.checking.integrals import can_integrate, twin_log_density, with_medians
from linzoo.checking.variables import Layout, Sources, gather, on_log_scale
from linzoo.checking.verdict import Shown
from linzoo.estimates.solved import Solved
from linzoo.mcmc.traces import Trace

# Each row's distance from the column means, in sds of every column.
PLACES = {"at the centre": 0, "far out": 2}


class Regression(Case):
    tested = "model and sampler"

    @serial_blas()
    @np.errstate(all="ignore")
    def __init__(self, solved: Solved, trace: Trace, sources: Sources, seed: int) -> None:
        self.solved, self.posterior, self.trace = solved, solved.posterior, trace
        self.title, self.tolerance = type(solved.prior).__name__, solved.posterior.tolerance
        self.drawn = Layout(solved.parameters, sources)
        values = gather(self.drawn, trace, sources)
        self.draws = self.drawn.draws(values)
        self.scales = self.drawn.without(Role.COEFFICIENT, Role.GROUP_EFFECT).quantities
        self.layout = self.drawn.without(Role.LATENT)

        count, pilot = reference_sizes(len(self.layout.labels))
        rng = Stream.REFERENCE_DRAWS.generator(seed)
        self.reference = self.layout.draw_from(self.posterior, count, rng)
        self.pilot = self.drawn.draw_from(self.posterior, pilot, rng)
        self.known = self._quantities()
        # Latent parameters come last, so the others' values need no copy.
        self.shown = _shown(self.layout, values[:, : len(self.layout.labels)])

    def _quantities(self) -> Quantities:
        posterior, layout, size = self.posterior, self.layout, self.posterior.size
        # There may be thousands of coefficients, so the posterior describes them all at once.
        moments = [posterior.mean, posterior.sd, posterior.tail_indices]
        facts = [np.column_stack([*moments, posterior.quantiles(LEVELS)])]
        columns = list(range(size))
        for each in layout.listed:
            if each.role is not Role.COEFFICIENT:
                count, first = len(each.labels), layout.columns(each).start
                chosen = np.linspace(0, count - 1, min(count, thresholds.MAX_COMPARED)).round()
                facts += [_facts(each, x) for x in _marginals(posterior, each, chosen.astype(int))]
                columns += [first + int(k) for k in chosen]
        known, logged = np.vstack(facts), layout.logged[columns]
        sampled, exact = (layout.values(side).T[columns] for side in (self.draws, self.reference))
        sampled[logged], exact[logged] = np.log(sampled[logged]), np.log(exact[logged])
        ellipsoid = Ellipsoid.around(posterior.coefficients(self.pilot))
        near, typical = (ellipsoid.squared_distance(side[:size].T) for side in (sampled, exact))
        cloud = Cloud("all coefficients", near, typical, size)
        mean, sd, tail_index = known[:, :3].T
        names = [layout.quantities[k] for k in columns]
        return Quantities(names, sampled, exact, mean, sd, tail_index, known[:, 3:], cloud)

    def batches(self) -> Iterator[Batch]:
        yield from super().batches()
        yield _predictions(self.solved, self.draws, self.reference)

    def views(self) -> list[View]:
        if not can_integrate(self.drawn):
            return []
        fewest = self.drawn.without(Role.GROUP_EFFECT, Role.LATENT)
        layouts = [self.drawn] if fewest.listed == self.drawn.listed else [fewest, self.drawn]
        return [_Coordinates(self.posterior, each, self.draws, self.pilot) for each in layouts]

    def swap(self, failed: pd.DataFrame) -> str | None:
        known, posterior = self.known, self.posterior
        names = known.names[: posterior.size]
        off = np.flatnonzero(np.isin(names, failed["quantity"].tolist()))
        if len(off) < 2:
            return None
        order = causes.best_order(known.sampled, known.quantiles, off)
        if np.array_equal(order[off], off):
            return None
        coefficients = posterior.coefficients(self.draws)[:, order[: len(names)]]
        mended = copy(self)
        mended.draws = {**self.draws, **posterior.name_coefficients(coefficients)}
        mended.known = mended._quantities()
        p_values = [row[-1] for row in mended.compare()]
        if min(p_values) < thresholds.FALSE_ALARM_RATE / len(p_values):
            return None
        return causes.swap_cause(names, order)


class _Coordinates(View):
    """A layout's parameters, with the twin's others integrated out."""

    def __init__(self, posterior: Posterior, layout: Layout, draws: Draws, pilot: Draws) -> None:
        self.posterior, self.layout, self.draws, self.pilot = posterior, layout, draws, pilot
        self.points, self.typical = layout.coordinates(draws), layout.coordinates(pilot)

    def rough_log_density(self, points: Array) -> Array:
        joint = self.posterior.log_joint(with_medians(self.layout, points))
        return joint + self.layout.log_jacobian(points)

    def log_density(self, which: Indices) -> tuple[Array, float]:
        points = self.points[which]
        twin, error = twin_log_density(self.posterior, self.layout, points)
        normaliser, standard_error = self.posterior.log_normaliser
        # Far out the rounding grows with the density itself, and must not excuse it.
        rounding = self.posterior.log_joint_rounding(self.layout.draws_at(points))
        error = error + np.minimum(rounding, np.abs(twin) / 2)
        return twin + error - normaliser, standard_error

    def furthest(self, which: int, z: Array) -> Furthest:
        k, layout = int(np.argmax(np.abs(z))), self.layout
        median = float(np.median(layout.values(self.pilot)[:, k]))
        return Furthest(layout.labels[k], median, layout.values(self.draws)[which, k], z[k])


def _shown(layout: Layout, values: Array) -> Shown:
    def marginal(k: int) -> Distribution:
        owner = layout.owners[k]
        return owner.marginal(k - layout.columns(owner).start)

    listed = layout.without(Role.GROUP_EFFECT).quantities
    return Shown(layout.labels, layout.quantities, layout.logged, values, marginal, listed)


def _marginals(
    posterior: Posterior, parameter: Parameter, positions: Indices
) -> Iterator[Distribution]:
    """Group effects come together, since each pass over the nodes factorises them all again."""
    if parameter.role is Role.GROUP_EFFECT and isinstance(posterior, WithGroups):
        return posterior.group_effects(positions).marginals(np.arange(len(positions)))
    return (parameter.marginal(int(k)) for k in positions)


def _facts(parameter: Parameter, marginal: Distribution) -> Array:
    if on_log_scale(parameter):
        return np.array([np.nan, np.nan, np.inf, *np.log(marginal.ppf(LEVELS))])
    return np.array([marginal.mean(), marginal.std(), marginal.tail_index, *marginal.ppf(LEVELS)])


def _new_rows(summary: Summary) -> Covariates:
    distances, spread = list(PLACES.values()), None
    X = summary.mean[:-1] + np.outer(distances, summary.spreads[:-1])
    if summary.rows is not None and (fitted := summary.rows.spread) is not None:
        spread = fitted.mean(axis=0) + np.outer(distances, fitted.std(axis=0))
    return Covariates(X, np.full(len(X), summary.weight / summary.count), spread=spread)


def _predictions(solved: Solved, draws: Draws, reference: Draws) -> Batch:
    posterior, rows = solved.posterior, _new_rows(solved.summary)
    quantiles = posterior.predictive(rows, True, LEVELS).quantiles(LEVELS)
    exact, levels = quantiles.ravel(), np.tile(LEVELS, len(rows))
    each = rows.take(np.repeat(np.arange(len(rows)), len(LEVELS)))
    lines = [posterior.line(posterior.coefficients(side), each.X) for side in (draws, reference)]
    below = [
        np.ascontiguousarray(posterior.noise.cdf(exact - line, side, each).T)
        for line, side in zip(lines, (draws, reference), strict=True)
    ]

    def cdf_and_pdf(y: Array, which: Indices) -> tuple[Array, Array]:
        arguments = y - lines[0][:, which], draws, each.take(which)
        density = np.exp(posterior.noise.log_density(*arguments))
        return posterior.noise.cdf(*arguments).mean(axis=0), density.mean(axis=0)

    widths = np.repeat(np.ptp(quantiles, axis=1), len(LEVELS))
    sampled = invert_cdf(cdf_and_pdf, levels, exact, widths)
    names = [f"prediction {place}" for place in PLACES for _ in LEVELS]
    return Batch(names, LEVEL_NAMES * len(rows), exact, sampled, below, levels)
