"""Bayesian linear regression: PyMC templates beside their exact twins.

Exact fitting never imports PyMC, ArviZ or matplotlib. They load when a method needs them.
"""

from typing import Any

from linzoo.analytic.numerics import (
    ConvergenceWarning,
    LinzooWarning,
    NoEvidenceError,
    NoPosteriorError,
    NoTwinError,
)
from linzoo.automatic import Twin, twin
from linzoo.comparison import compare
from linzoo.fitting import fit, fit_arrays, load
from linzoo.priors.contract import Prior
from linzoo.priors.zoo import (
    NIG,
    ZOO,
    Autoregressive,
    GPrior,
    Heteroskedastic,
    HierarchicalScale,
    Horseshoe,
    IndependentNormal,
    Laplace,
    Multilevel,
    Reference,
    Ridge,
    StudentT,
)
from linzoo.result import Fit
from linzoo.selection import Selection, select

__version__ = "0.1.0"
__all__ = [
    "NIG",
    "ZOO",
    "Autoregressive",
    "ConvergenceWarning",
    "Fit",
    "GPrior",
    "Heteroskedastic",
    "HierarchicalScale",
    "Horseshoe",
    "IndependentNormal",
    "Laplace",
    "LinzooWarning",
    "Multilevel",
    "NoEvidenceError",
    "NoPosteriorError",
    "NoTwinError",
    "Prior",
    "Reference",
    "Ridge",
    "Selection",
    "StudentT",
    "Twin",
    "bridge_evidence",
    "compare",
    "fit",
    "fit_arrays",
    "load",
    "select",
    "twin",
]


def bridge_evidence(model: Any, idata: Any, *, seed: int = 0) -> tuple[float, float]:
    """The log evidence of a continuous PyMC model and its standard error, by bridge sampling.

    `idata` is the output of an ordinary `pm.sample()`. The error allows for autocorrelation.
    """
    from linzoo.mcmc import evidence

    return evidence.bridge_evidence(model, idata, seed)
