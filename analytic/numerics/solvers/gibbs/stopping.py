"""Whether the chains have run long enough. Series are (series, chain, draw)."""

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.maths import diagnostics
from linzoo.analytic.numerics.solvers.gibbs.chains import Shortfall
from linzoo.analytic.numerics.solvers.gibbs.modes import SD_ALLOWANCE
from linzoo.analytic.numerics.thresholds import MIN_EFFECTIVE_DRAWS, TARGET_R_HAT

# An sd's relative error is held to this multiple of the tolerance, unless it rests on visits.
TAIL_ALLOWANCE = 3.0


def mixing_shortfall(log_scales: Array, error: float, r_hat: float, tolerance: float) -> Shortfall:
    """From the series of log shared and log σ², and the means' worst error in sds and R-hat."""
    log_scales = log_scales - log_scales[:, :1, :1]
    r_hat = max(r_hat, diagnostics.r_hat(log_scales).max())
    effective = diagnostics.effective_size(log_scales).min()
    reached = f"the largest Monte Carlo error is {error:.2%} of an sd"
    if r_hat > TARGET_R_HAT:
        factor = max((r_hat - 1) / (TARGET_R_HAT - 1), (error / tolerance) ** 2)
        return Shortfall(factor, f"the chains have not mixed (R-hat {r_hat:.3f}), and {reached}")
    if effective < MIN_EFFECTIVE_DRAWS and error <= tolerance:
        reason = f"the scales have only {effective:.0f} effective draws"
        return Shortfall(MIN_EFFECTIVE_DRAWS / effective, reason)
    return Shortfall((error / tolerance) ** 2, f"{reached}, not {tolerance:.2%}")


def tail_shortfall(sd_error: float, kept: int, by_visits: bool, tolerance: float) -> Shortfall:
    """A few sweeps far out in a tail can hold most of a variance, and barely move the mean.

    `by_visits` says that there are several modes, known only through the chains' visits.
    """
    allowance = SD_ALLOWANCE if by_visits else TAIL_ALLOWANCE
    factor = (sd_error / (allowance * tolerance)) ** 2
    reason = (
        f"an sd rests on a few sweeps in a heavy tail, and may be off by {sd_error:.0%} or more"
    )
    return Shortfall(factor, reason, 2 * factor * kept)
