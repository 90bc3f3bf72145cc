"""Why a model has no automatic twin, in the model's own names."""

import numpy as np

from linzoo.analytic.numerics import Array, NoTwinError
from linzoo.mcmc.density import Density
from linzoo.mcmc.twin.split import Split

# Importance sampling seldom succeeds past the first. Past the second, finding the block's
# sparsity takes longer than NUTS would.
MAX_OTHERS, MAX_GAUSSIAN = 30, 5000
SHOWN_NAMES = 4


def require_few(split: Split) -> None:
    others, gaussian = split.size(split.others), split.size(split.gaussian)
    if others > MAX_OTHERS:
        largest = sorted(split.others, key=lambda name: -split.size([name]))[:SHOWN_NAMES]
        listed = ", ".join(f"{name} has {split.size([name]):,}" for name in largest)
        raise NoTwinError(
            f"The model has {others:,} values that are not Gaussian given the rest ({listed}), and "
            f"the limit is {MAX_OTHERS}. Sample it with NUTS."
        )
    if gaussian > MAX_GAUSSIAN:
        raise NoTwinError(
            f"The model's Gaussian block has {gaussian:,} values, and the limit is "
            f"{MAX_GAUSSIAN:,}. Sample it with NUTS, or for a regression use lz.fit."
        )


def require_finite_terms(density: Density, points: Array) -> None:
    """A term that is finite at none of some scattered points is the likely cause of a failure."""
    model = density.model
    for variable in [*model.basic_RVs, *model.potentials]:
        values = density.evaluate(points, model.logp(variable))
        if not np.isfinite(values).any():
            raise NoTwinError(
                f"The log density of {variable.name!r} is {values[0]} at the initial point, and is "
                "not finite at any draw of the prior. Look for a missing or infinite number in the "
                "data, a scale of zero, or an observation that its distribution forbids. If all "
                "those are right, give the model an initial point that it allows."
            ) from None


def no_peak(split: Split) -> NoTwinError:
    return NoTwinError(
        f"The density is quadratic in {', '.join(split.gaussian)}, but has no peak there that can "
        "be computed. The posterior is improper, or so nearly that rounding hides the difference. "
        "Look for a flat or very wide prior on collinear or uncentred columns."
    )
