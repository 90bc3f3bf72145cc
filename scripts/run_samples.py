"""Run the samples of the README and the manual as written, each page in an empty folder.

A page's `python` and `sh` blocks run in order, and a `text` block straight after one must be what
it prints. Lines that need a checkout, which install linzoo or begin with `./run`, are left out. So
is a bare `linzoo check`, which `check_install` runs in an empty folder.
"""

import contextlib
import io
import re
import subprocess
import sys
import tempfile
import time
from decimal import Decimal
from pathlib import Path
from unittest import mock

import matplotlib.pyplot as plt

import linzoo as lz

ROOT = Path(__file__).resolve().parent.parent
BLOCK = re.compile(
    r"^```(python|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE
)
LEFT_OUT = re.compile(r"\./run |pip install |linzoo check *(#|$)")
DECIMAL = re.compile(r"-?\d+\.\d+")
WRITTEN_SEED = re.compile(r"(?<=seed=)\d+")
CHECK_COMMAND = re.compile(r"^linzoo check(?= +[^ #])", re.MULTILINE)
# Everything random about a fit or a twin, its cross-check included, follows from these seeds.
SEEDED = (lz.fit, lz.fit_arrays, lz.twin)


def run_shell(code):
    lines = [line for line in code.splitlines() if not LEFT_OUT.match(line)]
    done = subprocess.run(["sh", "-ec", "\n".join(lines)], stdout=subprocess.PIPE, encoding="utf-8")
    assert done.returncode == 0, f"Exit status {done.returncode} from:\n{code}\n{done.stdout}"
    return done.stdout


def run_python(code, names):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, names)
    plt.close("all")
    return printed.getvalue()


def same_word(shown, printed):
    """A number near a rounding boundary may fall on its other side on another processor."""
    if DECIMAL.fullmatch(shown) and DECIMAL.fullmatch(printed):
        last_place = Decimal(10) ** Decimal(shown).as_tuple().exponent
        return abs(Decimal(shown) - Decimal(printed)) <= last_place
    return shown == printed


def same_output(shown, printed):
    shown, printed = shown.split(), printed.split()
    return len(shown) == len(printed) and all(map(same_word, shown, printed))


def run_once(text):
    names = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for language, code, shown in BLOCK.findall(text):
            printed = run_shell(code) if language == "sh" else run_python(code, names)
            if shown:
                assert same_output(shown, printed), f"Shown:\n{shown}\nPrinted:\n{printed}"


def run_on_other_seeds(text):
    text = WRITTEN_SEED.sub(lambda seed: str(int(seed[0]) + 1), text)
    text = CHECK_COMMAND.sub("linzoo check --seed 1", text)
    with contextlib.ExitStack() as stack:
        for function in SEEDED:
            stack.enter_context(mock.patch.dict(function.__kwdefaults__, seed=1))
        run_once(text)


def run(text):
    """A seed gives other draws on another processor, and a statistical test has false alarms.

    So a page that fails is judged again on fresh draws. A real fault fails both times. A correct
    page that fails one run in 1,000 fails both about once in a million.
    """
    try:
        run_once(text)
    except AssertionError as failure:
        print(f"{failure}\nThat may be a false alarm, so the page runs again.", file=sys.stderr)
        run_on_other_seeds(text)


if __name__ == "__main__":
    plt.switch_backend("Agg")
    chosen = [Path(name).resolve() for name in sys.argv[1:]]
    for page in chosen or [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]:
        print(page.relative_to(ROOT), end=" ", flush=True)
        began = time.perf_counter()
        run(page.read_text(encoding="utf-8"))
        print(f"ran in {time.perf_counter() - began:.0f} s", flush=True)
