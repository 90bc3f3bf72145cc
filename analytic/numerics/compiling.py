"""How loops are compiled. Import this only where they are needed, since numba is slow to load."""

import hashlib
import inspect
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from numba import njit
from numba.core import event

# Reassociation lets sums use vector instructions; infinities and NaN keep their meaning.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "reassoc"}}
# An entry from Python is slow to make.
INTERNAL: dict[str, Any] = OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


class _Notice(event.Listener):
    """Explains the wait, once. numba sends no event for code that it finds in its cache."""

    def __init__(self) -> None:
        self.functions: set[Callable[..., Any]] = set()
        self.given = False

    def on_start(self, event: Any) -> None:
        if not self.given and event.data["dispatcher"].py_func in self.functions:
            self.given = True
            print("linzoo is compiling its loops, which takes some seconds, once.", file=sys.stderr)

    def on_end(self, event: Any) -> None:
        """numba asks for both."""


_notice = _Notice()
event.register("numba:compile", _notice)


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
        _notice.functions.add(function)
        result: F = njit(signature, cache=_can_cache(function), nogil=True, **OPTIONS)(function)
        return result

    return decorate


def subroutine[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that only compiled code may call."""
    options: dict[str, Any] = INTERNAL | {"_nrt": True}
    result: F = njit(**options)(function)
    return result


def inner_loop[F: Callable[..., Any]](function: F) -> F:
    """A `subroutine` that makes no array, and so need not count references to those it is given.

    Counting them can take longer than the arithmetic, above all if two threads share an array.
    """
    options: dict[str, Any] = INTERNAL | {"_nrt": False}
    result: F = njit(**options)(function)
    return result


def _can_cache(function: Callable[..., Any]) -> bool:
    try:
        # With no signature this compiles nothing. It only looks for a writable folder.
        njit(cache=True)(function)
    except RuntimeError:
        return False
    return True
