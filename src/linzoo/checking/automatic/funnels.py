"""Whether a funnel is what kept the chains from the posterior.

In a funnel one variable is the scale of another's prior, and the posterior narrows with it to a
neck that a sampler with one step size cannot enter. The model's graph says which variables could
make one, the twin's draws whether they do, and the chains whether it mattered.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pytensor.graph.traversal import ancestors
from scipy import special, stats

from linzoo.analytic.numerics import Array, Stream
from linzoo.checking import thresholds
from linzoo.checking.automatic.model_case import ModelCase
from linzoo.display import number

# The density's slope is measured at so many of the twin's draws, over this share of an sd.
MEASURED_DRAWS, STEP = 4000, 1e-3


@dataclass(frozen=True)
class Funnel:
    """The scale is the case's value number `row`. Its neck is its low end, or a precision's high.

    `narrowing` is how many times steeper the density is there along `child`, than it usually is.
    """

    row: int
    child: str
    low: bool
    narrowing: float


def funnel_cause(case: ModelCase, passed: bool, seed: int) -> str | None:
    """The funnel that explains draws that did not pass, or that stands in the way of a pass.

    The comparisons reach only as far into a tail as their outer quantile. Divergences that gather
    in a neck show that the chains stop somewhere in it, and that is enough to withhold a pass.
    """
    diverging = case.matched.diverging
    if passed and not diverging.any():
        return None
    funnels = sorted(_funnels(case, seed), key=lambda funnel: -funnel.narrowing)
    level = thresholds.FALSE_ALARM_RATE if passed else thresholds.CAUSE_RATE
    for funnel in funnels:
        label, side = case.labels[funnel.row], 1 if funnel.low else -1
        scale, reference = side * case.values[funnel.row], side * case.reference[funnel.row]
        neck, mouth = np.quantile(reference, [thresholds.NECK, 1 - thresholds.NECK])
        signs = []
        if not passed and _shunned(scale <= neck, scale >= mouth, case) < level / len(funnels):
            beyond = f"{'below' if funnel.low else 'above'} {number(side * neck)}"
            signs.append(
                f"the chains seldom get {beyond}, where the twin has {thresholds.NECK:.1%} of its "
                f"mass and they have {np.mean(scale <= neck):.1%}"
            )
        if _gathered(scale, diverging) < level / len(funnels):
            signs.append("divergences gather at that end")
        if signs:
            return (
                f"a funnel is the likely cause: {funnel.child} narrows as {label} "
                f"{'falls' if funnel.low else 'rises'}, and {', and '.join(signs)}. Write "
                f"{funnel.child} non-centred, as its mean plus its scale times a standard variable"
            )
    return None


def _funnels(case: ModelCase, seed: int) -> Iterator[Funnel]:
    """A prior may depend on a scale and make no funnel: the data or a transform may undo it."""
    free, rng = case.solution.density.model.free_RVs, Stream.FUNNELS.generator(seed)
    for child in free:
        parents = {each.name for each in ancestors(child.owner.inputs, free) if each in free}
        rows = [row for row, owner in enumerate(case.owners) if owner in parents]
        if not rows or child.name not in case.owners:
            continue
        slopes = _slopes(case, child.name, rng)
        count = round(thresholds.NECK * len(slopes))
        for row in rows:
            ordered = slopes[np.argsort(case.reference[row, : len(slopes)])]
            for low, end in ((True, ordered[:count]), (False, ordered[-count:])):
                narrowing = float(np.median(end) / np.median(slopes))
                if narrowing > thresholds.MIN_NARROWING:
                    yield Funnel(row, child.name, low, narrowing)


def _slopes(case: ModelCase, name: str, rng: np.random.Generator) -> Array:
    """How fast the log density changes along a random direction of one variable's values."""
    points, columns = case.reference_points[:MEASURED_DRAWS], case.solution.split.columns([name])
    step, widths = np.zeros_like(points), stats.iqr(points[:, columns], axis=0)
    step[:, columns] = STEP * widths * rng.standard_normal((len(points), len(columns)))
    log_density = case.solution.density.log_density
    return np.nan_to_num(np.abs(log_density(points + step) - log_density(points - step)))


def _shunned(in_neck: NDArray[np.bool_], in_mouth: NDArray[np.bool_], case: ModelCase) -> float:
    """The chance of so few visits to the neck, were they as likely as those to the other tail.

    Visits are counted, and not draws, since a chain that does get in tends to stick.
    """
    chains = np.reshape([in_neck, in_mouth], (2, *case.trace.shape)).astype(int)
    to_neck, to_mouth = (np.diff(chains, prepend=0) > 0).sum(axis=(1, 2))
    return float(stats.binom.cdf(to_neck, to_neck + to_mouth, 0.5))


def _gathered(scale: Array, diverging: NDArray[np.bool_]) -> float:
    """The chance of divergences so far down, were they spread over the draws (Fisher's method)."""
    ranks = stats.rankdata(scale, method="max")[diverging] / len(scale)
    return float(special.chdtrc(2 * len(ranks), -2 * np.log(ranks).sum())) if len(ranks) else 1.0
