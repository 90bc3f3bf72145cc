"""Errors and warnings that callers may want to tell apart."""


class NonFiniteError(ValueError):
    """The rows hold a NaN or an infinity, or their squares overflow."""


class NoPosteriorError(ValueError):
    """The prior and the data do not give a proper posterior."""


class NoEvidenceError(ValueError):
    """The prior is flat on a slope, so the evidence is arbitrary."""


class LinzooWarning(UserWarning):
    """A result that is correct but needs the reader's attention."""


class ConvergenceWarning(LinzooWarning):
    """A simulation stopped short of the accuracy asked for."""
