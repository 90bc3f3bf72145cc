"""Arguments in a standard form, or an error that names them."""

from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

type Kind = Literal["finite", "positive", "zero or more", "positive or inf"]

SIGMA_PRIORS = ("halfnorm", "halfcauchy", "expon", "gamma", "invgamma", "lognorm")
# Squares and reciprocals of anything in this range stay within floating point.
SMALLEST, LARGEST = 1e-100, 1e100
SHOWN_VALUES = 6


def _holds(values: Any, kind: Kind) -> Any:
    """Elementwise, for a float or an array."""
    if kind == "finite":
        return abs(values) <= LARGEST
    also = {"positive": SMALLEST, "zero or more": 0.0, "positive or inf": np.inf}[kind]
    return (values >= SMALLEST) & (values <= LARGEST) | (values == also)


def _range(value: Any) -> str:
    extreme = isinstance(value, float) and (0 < value < SMALLEST or LARGEST < abs(value) < np.inf)
    return f", and between {SMALLEST:g} and {LARGEST:g} in size" if extreme else ""


def number(name: str, value: Any, kind: Kind) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, float | Real)
        or not _holds(float(value), kind)
    ):
        raise ValueError(f"{name} must be a number that is {kind}{_range(value)}; got {value!r}.")
    return float(value)


def number_or(name: str, value: Any, *words: str | None) -> Any:
    """A positive number, or one of the given words."""
    if isinstance(value, str | None):
        if value not in words:
            choices = " or ".join(map(repr, words))
            raise ValueError(f"{name} must be a positive number, or {choices}; got {value!r}.")
        return value
    return number(name, value, "positive")


def numbers(name: str, value: Any, kind: Kind, matrix: bool = False) -> Any:
    """A float, or a read-only copy of a vector or square matrix."""
    shapes = "a number, a vector or a square matrix" if matrix else "a number or a vector"
    if value is None:
        raise ValueError(f"{name} is needed, as {shapes}: no default would suit every unit.")
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be {shapes}; got {value!r}.") from None
    if not array.size or array.ndim > 1 + matrix or len(set(array.shape)) > 1:
        raise ValueError(f"{name} must be {shapes}; got shape {array.shape}.")
    if not np.all(_holds(array, kind)):
        raise ValueError(f"Every value of {name} must be {kind}; got {show(array)}.")
    array.flags.writeable = False
    return array if array.ndim else float(array)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def whole(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, at least {least}; got {value!r}.")
    return int(value)


def interval_levels(prob: Any) -> tuple[float, float]:
    """The two ends of an equal-tailed interval."""
    if not (isinstance(prob, Real) and 0 < float(prob) < 1):
        raise ValueError(f"prob must lie between 0 and 1, such as 0.95; got {prob!r}.")
    return (1 - float(prob)) / 2, (1 + float(prob)) / 2


def on_response_scale(scale: Any) -> bool:
    if scale not in ("model", "response"):
        raise ValueError(f'scale must be "model" or "response"; got {scale!r}.')
    return bool(scale == "response")


def sigma(value: Any) -> Any:
    """None, a known σ, or a frozen distribution. A dict is a distribution as `plain` wrote it."""
    if value is None or isinstance(value, Real):
        return value if value is None else number("sigma", value, "positive")
    described = value if isinstance(value, dict) else plain(value)
    if not isinstance(described, dict) or described.get("name") not in SIGMA_PRIORS:
        raise ValueError(
            f"sigma must be a number, or a frozen scipy.stats {', '.join(SIGMA_PRIORS)}, such as "
            "halfnorm(scale=5)."
        )
    arguments = dict(described)
    name = arguments.pop("name")
    if arguments.pop("loc", 0) != 0:
        raise ValueError(
            f"The prior on sigma must start at zero, but {name} was given a loc. SciPy reads "
            "its first plain argument that way: write scale= instead."
        )
    from scipy import stats

    return getattr(stats, name)(
        **{key: number(f"{key} of {name}", each, "positive") for key, each in arguments.items()}
    )


def _is_distribution(value: Any) -> bool:
    return hasattr(value, "dist") and hasattr(value, "kwds")


def plain(value: Any) -> Any:
    """A hyperparameter as numbers, lists and dicts."""
    if _is_distribution(value):
        names = [*(value.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
        return {"name": value.dist.name, **dict(zip(names, value.args, strict=False)), **value.kwds}
    return value.tolist() if isinstance(value, np.ndarray) else value


def show(value: Any) -> str:
    """A hyperparameter as it would be typed, with long arrays cut short."""
    simple = plain(value)
    if _is_distribution(value):
        name = simple.pop("name")
        return f"{name}({', '.join(f'{key}={show(each)}' for key, each in simple.items())})"
    if isinstance(simple, dict):
        return f"{{{_cut_short([f'{key!r}: {show(each)}' for key, each in simple.items()])}}}"
    if isinstance(simple, list):
        return f"[{_cut_short([show(each) for each in simple[: SHOWN_VALUES + 1]])}]"
    return f"{simple:.6g}" if isinstance(simple, float) else repr(simple)


def _cut_short(items: list[str]) -> str:
    return ", ".join(items if len(items) <= SHOWN_VALUES else [*items[:SHOWN_VALUES], "..."])
