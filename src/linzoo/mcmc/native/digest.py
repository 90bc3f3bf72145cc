"""A name for a graph's structure that is the same in every process."""

import hashlib
from collections.abc import Mapping
from dataclasses import astuple
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.op import HasInnerGraph
from pytensor.scalar.basic import ScalarOp
from pytensor.scan.op import Scan

from linzoo.mcmc.graph import structure

# The versions of these fix what their classes do. A user's own can change under the same name.
KNOWN_PACKAGES = {"builtins", "pymc", "pytensor"}


class _UnknownError(Exception):
    """Something whose meaning does not follow from its name and its declared properties."""


def digest(value: Any) -> str | None:
    """The digest of a `structure`, or None if some part of it cannot be vouched for."""
    try:
        return hashlib.sha256(repr(_plain(value)).encode()).hexdigest()
    except _UnknownError:
        return None


def _plain(value: Any) -> Any:
    """The value as nested lists of things that print in full."""
    match value:
        case np.ndarray() | np.generic() if not value.dtype.hasobject:
            return [value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
        case None | bool() | int() | float() | str() | bytes():
            return value
        case tuple() | list():
            return [_plain(each) for each in value]
        case Mapping():
            return _plain(sorted(value.items()))
        case slice():
            return ["slice", _plain([value.start, value.stop, value.step])]
        case type():
            if value.__module__.partition(".")[0] not in KNOWN_PACKAGES:
                raise _UnknownError(value)
            return f"{value.__module__}.{value.__qualname__}"
    return _plain([type(value), _properties(value)])


def _properties(value: Any) -> list[Any]:
    """What tells an operation or a type from others of its class."""
    declared = [getattr(value, name) for name in getattr(value, "__props__", ())]
    if isinstance(value, OpFromGraph | Scan):
        loop = astuple(value.info) if isinstance(value, Scan) else None
        return [declared, loop, structure(value.inner_inputs, value.inner_outputs)]
    stateless = isinstance(value, ScalarOp) or not getattr(value, "__dict__", True)
    if isinstance(value, HasInnerGraph) or not (stateless or hasattr(value, "__props__")):
        raise _UnknownError(value)
    return declared
