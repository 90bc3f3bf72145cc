"""Compiled C callbacks on disk, beside PyTensor's own cache.

numba's cache runs whatever it finds, and its index is not safe from two processes at once. Here
each callback is one file, which appears whole or not at all, and is run only if its checksum holds.
"""

import hashlib
import os
import pickle
import sys
import tempfile
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor
import scipy
from numba.core import serialize
from numba.core.ccallback import CFunc
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from pytensor.configdefaults import config

MAX_FILES = 200
CHECKSUM_BYTES = 32


class Callback:
    """A C function. `result` is numba's record of it, and keeps its code in memory."""

    def __init__(self, result: Any) -> None:
        name = result.fndesc.llvm_cfunc_wrapper_name
        self.result, self.address = result, result.library.get_pointer_to_function(name)


def compile_callback(function: Callable[..., Any], signature: Any) -> Callback:
    """`numba.cfunc`, which shows its result only to a cache."""
    # Code from many processes is loaded into one, where it is found by its name.
    function.__qualname__ += f"_{uuid.uuid4().hex}"
    cfunc: Any = CFunc(function, (signature.args, signature.return_type), locals={}, options={})
    with global_compiler_lock:
        return Callback(cfunc._compile_uncached())


def folder() -> Path:
    return Path(config.base_compiledir) / "linzoo"


def load(name: str) -> Callback | None:
    """What the same libraries saved under this name for the same processor, if it is whole."""
    path = _path(name)
    try:
        contents = path.read_bytes()
    except OSError:
        return None
    checksum, payload = contents[:CHECKSUM_BYTES], contents[CHECKSUM_BYTES:]
    if checksum != _checksum(path, payload):
        return None
    with suppress(OSError):
        # The files that have gone unused for longest are the first to be deleted.
        os.utime(path)
    # Code that calls back into Python holds pickled objects, which may not open in this process.
    with suppress(Exception), global_compiler_lock:
        cpu_target.target_context.refresh()
        return Callback(CompileResult._rebuild(cpu_target.target_context, *pickle.loads(payload)))
    return None


def save(name: str, callback: Callback) -> None:
    """Only time is lost if it cannot be saved, as on a full or read-only disk: no error."""
    result, path = callback.result, _path(name)
    # Such code holds addresses, as of large arrays, that mean nothing to another process.
    if result.library.has_dynamic_globals:
        return
    with suppress(Exception):
        with global_compiler_lock:
            payload = serialize.dumps(result._reduce())
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(_checksum(path, payload) + payload)
        os.replace(file.name, path)
    with suppress(OSError):
        for old in sorted(path.parent.iterdir(), key=os.path.getmtime)[:-MAX_FILES]:
            old.unlink()


def _path(name: str) -> Path:
    return folder() / hashlib.sha256(repr([name, _toolchain()]).encode()).hexdigest()


def _checksum(path: Path, payload: bytes) -> bytes:
    """It covers the name too, so that one file cannot pass for another."""
    return hashlib.sha256(path.name.encode() + payload).digest()


@cache
def _toolchain() -> list[Any]:
    """All that the code depends on, apart from its graph."""
    versions = [each.__version__ for each in (numba, np, pm, pytensor, scipy)]
    processor = cpu_target.target_context.codegen().magic_tuple()
    sources = [each.read_bytes() for each in sorted(Path(__file__).parent.glob("*.py"))]
    own = hashlib.sha256(b"".join(sources)).hexdigest()
    return [sys.version, versions, processor, own, config.numba__fastmath]
