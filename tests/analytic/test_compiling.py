"""The disk cache of compiled code is optional, and is never stale."""

import os
import subprocess
import sys

CALLEE = """
from linzoo.analytic.numerics.compiling import subroutine

@subroutine
def number():
    return {}
"""
CALLER = """
import callee
from linzoo.analytic.numerics.compiling import compiled

@compiled(calls=[callee])
def answer():
    return callee.number()

print(answer(), len(answer.stats.cache_hits))
"""


def run_caller(folder, number, **environment):
    (folder / "callee.py").write_text(CALLEE.format(number))
    caller = folder / "caller.py"
    # Some versions of numba drop the cache of a file that is rewritten, even with the same text.
    if not caller.exists():
        caller.write_text(CALLER)
    command = [sys.executable, "-B", caller]
    settings = {"env": os.environ | environment, "text": True, "capture_output": True}
    done = subprocess.run(command, check=True, **settings)
    return [*done.stdout.split(), done.stderr.count("is compiling")]


def test_a_change_to_a_called_file_is_seen_and_compiling_is_announced(tmp_path):
    results = [run_caller(tmp_path, number) for number in (1, 1, 2)]
    assert results == [["1", "0", 1], ["1", "1", 0], ["2", "0", 1]]


def test_code_compiles_with_nowhere_to_cache_it(tmp_path):
    # No user, not even root, can make a folder where a file stands.
    blocked = tmp_path / "__pycache__"
    blocked.touch()
    folders = dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"), str(blocked))
    assert run_caller(tmp_path, 7, **folders) == ["7", "0", 1]
