"""The records that Python hands to the compiled sweep, and numba's types for them."""

from typing import NamedTuple

from numba import types

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.solvers.gibbs.knee import Knee
from linzoo.analytic.numerics.solvers.gibbs.scale_mixture import REAL, VECTOR, Density, Draw, Update


class Noise(NamedTuple):
    """Given the scales, σ² ~ InvGamma(shape, floor + misfit/2).

    Under a prior that does not scale with σ, it is unscaled_variance/shared instead.
    """

    shape: float
    floor: float
    unscaled_variance: float


class Model(NamedTuple):
    """The compiled part of a `ScaleMixture`, the noise, and the knee."""

    update_local: Update
    draw_local: Draw
    local_density: Density
    shared_density: Density
    parameters: Array
    learned: bool
    noise: Noise
    knee: Knee


class Rates(NamedTuple):
    """How often each move is tried: `rescale` in each pass, the rest in each factorising sweep."""

    swap: float
    leap: float
    walk: float
    long_step: float
    crossing: float
    rescale: float


class Plan(NamedTuple):
    """Which moves a sweep makes. `budget.Budget` explains the three counts.

    Attributes:
        lean: on tall data, minus the correlation of one γ's deviation from its mean with the next.
        near_copies: the pairs of columns whose scales may swap.
        centres, spreads: the `modes.Modes` to leap between.
    """

    rates: Rates
    knee: Knee
    learned: bool
    lean: float
    period: int
    passes: int
    visits: int
    near_copies: Array
    centres: Array
    spreads: Array


class Chain(NamedTuple):
    """A chain's scales, γ and σ², the step of its shared scale, and its age in sweeps."""

    local: Array
    log_shared: float
    shrunk: Array
    variance: float
    step: float
    age: int


COUNT, MATRIX, PAIRS = types.int64, types.float64[:, ::1], types.int64[:, ::1]
NOISE, RATES, KNEE = (
    types.NamedUniTuple(REAL, len(record._fields), record) for record in (Noise, Rates, Knee)
)
PLAN = types.NamedTuple(
    [RATES, KNEE, types.boolean, REAL, COUNT, COUNT, COUNT, PAIRS, MATRIX, MATRIX], Plan
)
CHAIN = types.NamedTuple([VECTOR, REAL, VECTOR, REAL, REAL, COUNT], Chain)
