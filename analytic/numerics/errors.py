"""Errors and warnings that callers may want to tell apart."""

import os
import sys
import warnings
from pathlib import Path


class NonFiniteError(ValueError):
    """The rows hold a NaN or an infinity, or their squares overflow."""


class NoPosteriorError(ValueError):
    """The prior and the data do not give a proper posterior."""


class NoEvidenceError(ValueError):
    """The prior is flat on a slope, so the evidence is arbitrary."""


class NoTwinError(ValueError):
    """The automatic twin cannot vouch for an answer to this model."""


class LinzooWarning(UserWarning):
    """A result that is correct but needs the reader's attention."""


class ConvergenceWarning(LinzooWarning):
    """A simulation stopped short of the accuracy asked for."""


def no_best_penalty(where: str) -> ValueError:
    return ValueError(
        f"The evidence is highest at a penalty of {where}, which would give intervals of zero "
        "width. Use penalty=None to average over the penalty instead."
    )


def warn(message: str, category: type[Warning] = LinzooWarning) -> None:
    """Warn, pointing at the first line of the caller's that is outside linzoo."""
    package = [*sys.modules["linzoo"].__path__, str(Path(__file__).parents[1])]
    warnings.warn(
        message, category, stacklevel=2, skip_file_prefixes=tuple(f + os.sep for f in package)
    )
