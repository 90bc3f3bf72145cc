"""Execute the notebooks and their checks. Fail on an error, an oversized file or a leaked path.

Usage: ./run python scripts/run_notebooks.py [--write] [NOTEBOOK ...]

Each runs in an empty temporary directory, so it can rely only on what is installed. After its
last cell, the file of the same name in checks/ runs in the same kernel and sees its variables.
"""

import argparse
import os
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError
from traitlets.config import Config

ROOT = Path(__file__).resolve().parent.parent
MAX_BYTES = 1_000_000
CELL_SECONDS = 600
WORKERS = 2
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}
# A cell that is run and not stored. The path lets a file of checks import its neighbours.
CHECKING = """
import runpy, sys
sys.path.append({folder!r})
runpy.run_path({file!r}, init_globals=globals());
"""


def execute(notebook: nbformat.NotebookNode, checks: Path, directory: str) -> None:
    # The notebooks' matrices are small, so BLAS threads would only compete with the other kernel.
    # Without an MPLBACKEND of the caller's, the kernel stores figures in the notebook.
    environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    environment |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    # Socket files need no free ports, so two kernels that start together cannot collide.
    sockets = {"transport": "ipc", "ip": f"{directory}/kernel"} if os.name == "posix" else {}
    checking = CHECKING.format(folder=str(checks.parent), file=str(checks))
    notebook.cells.append(nbformat.v4.new_code_cell(checking))
    NotebookClient(
        notebook,
        config=Config(KernelManager=sockets),
        timeout=CELL_SECONDS,
        record_timing=False,
        store_widget_state=False,
        coalesce_streams=True,
    ).execute(cwd=directory, env=environment)
    notebook.cells.pop()


def tidy(notebook: nbformat.NotebookNode) -> None:
    """Drop what describes the run. Warnings and logs quote paths, so they go to our stderr."""
    notebook.metadata = nbformat.from_dict(METADATA)
    for cell in notebook.cells:
        cell.metadata.pop("execution", None)
        for output in list(cell.get("outputs", [])):
            if output.get("name") == "stderr":
                print(output.text, end="", file=sys.stderr)
                cell.outputs.remove(output)


def run(path: Path, write: bool) -> tuple[bool, str]:
    """Whether the notebook passed, and a line about it."""
    began, notebook = time.perf_counter(), nbformat.read(path, as_version=4)
    checks = path.resolve().parent / "checks" / f"{path.stem}.py"
    if not checks.is_file():
        return False, f"it has no checks; write them in {checks}"
    with tempfile.TemporaryDirectory() as directory:
        try:
            execute(notebook, checks, directory)
        except (CellExecutionError, CellTimeoutError, DeadKernelError) as error:
            return False, str(error)
    tidy(notebook)
    text = nbformat.writes(notebook) + "\n"
    # An encoded image can spell a short path by chance.
    words = re.sub(r'"image/png": "[^"]*"', "", text)
    for place in map(Path, (directory, ROOT, sys.prefix, sys.base_prefix, Path.home())):
        if place.name and f"{place.as_posix()}/" in words:
            return False, f"an output holds the path {place}"
    size = max(len(text.encode()), 0 if write else path.stat().st_size)
    if size >= MAX_BYTES:
        return False, f"{size:,} bytes, and it must stay under {MAX_BYTES:,}"
    if write:
        path.write_text(text, encoding="utf-8", newline="\n")
    return True, f"{time.perf_counter() - began:.0f} s, {size / 1000:.0f} kB"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("notebooks", nargs="*", type=Path, help="all of notebooks/ by default")
    parser.add_argument("--write", action="store_true", help="store the outputs in the files")
    options = parser.parse_args()
    # The later notebooks take longest, and starting with them keeps both workers busy.
    paths = options.notebooks or sorted((ROOT / "notebooks").glob("*.ipynb"), reverse=True)
    if not paths:
        parser.error("there are no notebooks to run")
    for path in paths:
        if not path.is_file():
            parser.error(f"there is no file {path}")

    failures = 0
    with ProcessPoolExecutor(WORKERS) as pool:
        results = pool.map(partial(run, write=options.write), paths)
        for path, (passed, message) in zip(paths, results, strict=True):
            print(f"{'ok' if passed else 'FAILED'} {path.name}: {message}", flush=True)
            failures += not passed
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
