"""Run the code samples of the README and the manual, each page in an empty folder.

A `python` block is executed, and a `text` block straight after it must be what it prints. In an
`sh` block, the lines that begin with `linzoo` are run, with penguins.csv to hand.
"""

import contextlib
import io
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib

from linzoo.datasets import PENGUINS

ROOT = Path(__file__).resolve().parent.parent
BLOCK = re.compile(
    r"^```(python|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE
)


def run(page):
    names = {}
    for language, code, expected in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "sh":
            for line in code.splitlines():
                if line.startswith("linzoo "):
                    subprocess.run(line, shell=True, check=True, stdout=subprocess.DEVNULL)
            continue
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(code, page.name, "exec"), names)
        if expected and printed.getvalue().split() != expected.split():
            sys.exit(f"{page.name} shows:\n{expected}\nbut its code prints:\n{printed.getvalue()}")


if __name__ == "__main__":
    matplotlib.use("Agg")
    chosen = [Path(name).resolve() for name in sys.argv[1:]]
    for page in chosen or [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            shutil.copy(PENGUINS, "penguins.csv")
            run(page)
        print("ran", page.relative_to(ROOT), flush=True)
