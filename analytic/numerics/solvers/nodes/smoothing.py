"""From a quantity's values at weighted nodes to its continuous distribution.

On its unbounded scale the quantity is h(node) + blur, where the blur is log √(df/χ²) or nothing.
Adding independent variables multiplies their characteristic functions, and one Fourier transform
turns the product into a table of the distribution function.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.posterior.distribution import Distribution
from linzoo.analytic.numerics.posterior.marginals import NoiseMixture, Point
from linzoo.analytic.numerics.solvers.nodes.rule import ROUNDING, Quantity
from linzoo.analytic.numerics.solvers.nodes.tabulated import Table, Tabulated, to_support

# The blur has this much mass past each end of a table, and its spectrum is ignored below this.
NEGLIGIBLE = 1e-10
# A grid's spectrum is cut where it is faintest, between these multiples of Nyquist's frequency.
EARLIEST_CUT, LATEST_CUT = 0.7, 1.5
# Straight lines between so many entries to the shortest wave are good to 1e-6.
ENTRIES_PER_WAVE, MOST_ENTRIES, MOST_WAVES = 128, 2**20, 2**16
# Sampled values are binned so finely, before they are blurred.
BINS_PER_WAVE = 16


def from_grid(quantity: Quantity, weights: Array, change: float) -> Distribution:
    """`change` is the typical difference in the quantity between neighbouring nodes.

    The nodes give its characteristic function up to about π/change. Past that, they show their own
    spacing.
    """
    if _is_constant(quantity):
        return _constant(quantity)
    nyquist = np.pi / change if change else np.inf
    low, high = _range(quantity, quantity.values)
    low, high = low - 4 * change, high + 4 * change
    frequencies = _frequencies(high - low, min(LATEST_CUT * nyquist, _bandwidth(quantity.df)))
    spectrum = _waves(frequencies[1] * (quantity.values - low), weights, len(frequencies))
    spectrum *= _blur_spectrum(frequencies, quantity.df)
    # One term can be small by chance, so three neighbours are judged together.
    strength = np.convolve(np.abs(spectrum), np.ones(3), "valid")
    earliest = min(int(np.searchsorted(frequencies, EARLIEST_CUT * nyquist)), len(strength) - 1)
    cut = earliest + int(strength[earliest:].argmin()) + 2
    return Tabulated(_table(spectrum[:cut], low, high), quantity, weights)


def from_sample(quantity: Quantity, weights: Array) -> Distribution:
    if _is_constant(quantity):
        return _constant(quantity)
    table = Table.of_sample(quantity.values, weights)
    if np.isfinite(quantity.df):
        low, high = _range(quantity, table.values)
        frequencies = _frequencies(high - low, _bandwidth(quantity.df))
        bins = _power_of_two(BINS_PER_WAVE * len(frequencies))
        edges = low + (high - low) * (np.arange(bins + 1) - 0.5) / bins
        spectrum = np.fft.rfft(np.diff(special.expit(table.logit_at(edges))))[: len(frequencies)]
        spectrum *= _blur_spectrum(frequencies, quantity.df) / spectrum[0]
        # A narrow blur leaves the density as noisy as it was.
        span = np.ptp(table.value_at(np.array([-table.window, table.window])))
        window = table.window if (2 * quantity.df) ** -0.5 < span else 0.0
        table = replace(_table(spectrum, low, high, BINS_PER_WAVE), window=window)
    return Tabulated(table, quantity, weights)


def _is_constant(quantity: Quantity) -> bool:
    return bool(np.ptp(quantity.values) <= ROUNDING * np.abs(quantity.values).max())


def _constant(quantity: Quantity) -> Distribution:
    value, shape = to_support(quantity.values[:1], quantity.support), quantity.df / 2
    if np.isinf(shape):
        return Point(float(value[0]))
    return NoiseMixture(shape, shape * value**2, np.ones(1), min(quantity.tail_index, quantity.df))


def _range(quantity: Quantity, values: Array) -> tuple[float, float]:
    """Where the blurred values lie."""
    low, high, shape = values.min(), values.max(), quantity.df / 2
    if np.isfinite(shape):
        low += np.log(shape / special.gammainccinv(shape, NEGLIGIBLE)) / 2
        high += np.log(shape / max(special.gammaincinv(shape, NEGLIGIBLE), 1e-300)) / 2
    return float(low), float(high)


def _blur_spectrum(frequencies: Array, df: float) -> Array:
    """E[exp(−iω · blur)], which is a moment of a gamma variate."""
    if np.isinf(df):
        return np.ones(len(frequencies))
    shape, order = df / 2, 0.5j * frequencies
    if shape > 1e5:
        # Stirling's series, since the log gammas would cancel each other's digits.
        ratio = special.log1p(order / shape)
        return np.asarray(np.exp((shape + order - 0.5) * ratio - order))
    log_ratio = special.loggamma(shape + order) - special.gammaln(shape)
    return np.asarray(np.exp(log_ratio - order * np.log(shape)))


def _bandwidth(df: float) -> float:
    """Past this frequency the blur leaves nothing. It falls as exp(−ω²/4df), then exp(−πω/4)."""
    nats = -np.log(NEGLIGIBLE)
    return float(2 * np.sqrt(df * nats) + 4 * nats / np.pi)


def _frequencies(period: float, highest: float) -> Array:
    lowest = 2 * np.pi / period
    return lowest * np.arange(int(min(highest / lowest, MOST_WAVES)) + 4)


def _waves(angles: Array, weights: Array, count: int) -> Array:
    """Σ weights · exp(−ik · angles), for each k below count.

    With k = a·side + b, that is a product of two small tables of powers.
    """
    side = int(np.sqrt(count)) + 1
    turn = np.exp(-1j * angles)
    fine = _powers(turn, side)
    coarse = _powers(fine[-1] * turn, side)
    return np.asarray(((coarse * weights) @ fine.T).ravel()[:count])


def _powers(base: Array, count: int) -> Array:
    powers = np.ones((count, len(base)), complex)
    for k in range(1, count):
        powers[k] = powers[k - 1] * base
    return powers


def _power_of_two(least: int) -> int:
    return min(1 << (least - 1).bit_length(), MOST_ENTRIES)


def _table(spectrum: Array, low: float, high: float, per_wave: int = ENTRIES_PER_WAVE) -> Table:
    """Sum the Fourier series of the distribution function, which is the density's, integrated."""
    entries = _power_of_two(max(per_wave * len(spectrum), 2048))
    integrated = np.append(0, spectrum[1:] / (2j * np.pi * np.arange(1, len(spectrum))))
    waves = np.fft.irfft(integrated, entries, norm="forward")
    ramp = np.arange(entries) / entries
    return Table.of_cdf(low + (high - low) * ramp, ramp + waves - waves[0])
