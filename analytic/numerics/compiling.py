"""How loops are compiled. Import this only where they are needed, since numba is slow to load."""

import hashlib
import inspect
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from numba import njit

# Reassociation lets sums use vector instructions; infinities and NaN keep their meaning.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "reassoc"}}


def compiled[F: Callable[..., Any]](
    signature: Any = None, calls: Sequence[ModuleType] = ()
) -> Callable[[F], F]:
    """Compile a function that Python calls, and cache it on disk if there is anywhere to write.

    `calls` must list every other module whose functions it calls.
    """

    def decorate(function: F) -> F:
        # numba's cache misses changes to other files, and to the options. It files a function
        # by name, so a name that carries their digest never finds stale code.
        modules = [inspect.getmodule(compiled), inspect.getmodule(function), *calls]
        source = "".join(inspect.getsource(module) for module in modules if module)
        function.__qualname__ += "_" + hashlib.sha256(source.encode()).hexdigest()[:12]
        result: F = njit(signature, cache=_can_cache(function), nogil=True, **OPTIONS)(function)
        return result

    return decorate


def subroutine[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that only compiled code may call. An entry from Python is slow to make."""
    options: dict[str, Any] = OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    result: F = njit(**options)(function)
    return result


def _can_cache(function: Callable[..., Any]) -> bool:
    try:
        # With no signature this compiles nothing. It only looks for a writable folder.
        njit(cache=True)(function)
    except RuntimeError:
        return False
    return True
