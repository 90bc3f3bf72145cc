"""The command line's grammar."""

import argparse
from typing import Any

from linzoo import __version__
from linzoo.cli import check, commands, template

FILE = "a CSV, Parquet or xlsx file, or a quoted glob"
FORMULA = 'such as "y ~ x + group"'
PRIOR = 'a prior as in Python, such as "ridge(penalty=2)"'


def parser() -> argparse.ArgumentParser:
    main = argparse.ArgumentParser(
        prog="linzoo", description="Bayesian linear regression, exact beside sampled."
    )
    main.add_argument("--version", action="version", version=f"linzoo {__version__}")
    subparsers = main.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Any, description: str) -> argparse.ArgumentParser:
        made = subparsers.add_parser(name, help=description, description=description)
        made.set_defaults(run=run)
        return made

    sub = command("check", check.run, "test each PyMC template against its exact twin")
    sub.add_argument(
        "file", nargs="?", metavar="FILE", help=f"{FILE}; the bundled penguins by default"
    )
    sub.add_argument("formula", nargs="?", metavar="FORMULA", help=FORMULA)
    sub.add_argument("--prior", action="append", help=f"{PRIOR}; repeatable; every pair by default")
    sub.add_argument(
        "--model",
        metavar="FILE.py",
        help="run this file, and check its build(X, y, ...) against --prior, or else its own twin",
    )
    sub.add_argument(
        "--names",
        action="append",
        default=[],
        metavar="ROLE=NAME",
        help="what --model calls a parameter, such as beta=slopes; repeatable",
    )
    _fitting_options(sub)

    sub = command("fit", commands.fit, "fit a formula to a file")
    sub.add_argument("file", metavar="FILE", help=FILE)
    sub.add_argument("formula", metavar="FORMULA", help=FORMULA)
    sub.add_argument("--prior", help=f"{PRIOR}; by default reference, or multilevel for (1|g)")
    sub.add_argument("--check", action="store_true", help="cross-check the fit against NUTS")
    sub.add_argument("--prob", type=float, default=0.95, help="the intervals' probability")
    sub.add_argument(
        "--effects",
        action="append",
        nargs="?",
        metavar="COLUMN",
        help="add this column's average effect; repeatable; with no name, every column's",
    )
    sub.add_argument("--group-effects", action="store_true", help="add each group's effects")
    sub.add_argument("--json", action="store_true", help="print JSON")
    sub.add_argument("--save", metavar="FIT", help="save the fit, for linzoo predict")
    sub.add_argument("--report", metavar="PAGE.html", help="write a page with plots and checks")
    _fitting_options(sub)

    sub = command("predict", commands.predict, "predict a file's rows from a saved fit, as CSV")
    sub.add_argument("fit", metavar="FIT", help="a file written by linzoo fit --save")
    sub.add_argument("file", metavar="FILE", help=FILE)
    sub.add_argument("--prob", type=float, default=0.95, help="the interval's probability")
    sub.add_argument(
        "--scale",
        choices=["model", "response"],
        default="model",
        help="response: for log(y) and the like, give the median and interval of y",
    )
    sub.add_argument("--no-noise", action="store_true", help="give the regression line's interval")
    groups = sub.add_mutually_exclusive_group()
    groups.add_argument(
        "--new-levels", action="store_true", help="draw unseen groups' effects from the population"
    )
    groups.add_argument("--no-groups", action="store_true", help="leave out all group effects")
    sub.add_argument(
        "--keep",
        action="append",
        default=[],
        metavar="COLUMN",
        help="copy this column to the output; repeatable",
    )
    _reading_options(sub)

    sub = command("compare", commands.compare, "compare formulas on the rows that all can use")
    sub.add_argument("file", metavar="FILE", help=FILE)
    sub.add_argument("formulas", nargs="+", metavar="FORMULA", help=FORMULA)
    sub.add_argument(
        "--prior",
        action="append",
        help=f"{PRIOR}; repeatable; by default g_prior, or with (1|g), multilevel and reference",
    )
    _fitting_options(sub)

    sub = command("template", template.run, "print a PyMC template, ready to redirect into a file")
    sub.add_argument("name", nargs="?", metavar="NAME", help="with none, list the templates")
    return main


def _reading_options(sub: argparse.ArgumentParser) -> None:
    sub.add_argument(
        "--weights", metavar="COLUMN", help="a row's variance is sigma squared over this"
    )
    sub.add_argument("--encoding", help="of a text file; UTF-8 by default")
    sub.add_argument("--delimiter", type=_delimiter, help="of a text file: one character, or tab")
    sub.add_argument("--decimal", metavar="MARK", help="the decimal mark, a point or a comma")
    sub.add_argument("--sheet", metavar="NAME", help="of a workbook")


def _delimiter(text: str) -> str:
    """A tab is hard to type in a shell."""
    return "\t" if text in ("tab", "\\t") else text


def _fitting_options(sub: argparse.ArgumentParser) -> None:
    _reading_options(sub)
    sub.add_argument("--counts", metavar="COLUMN", help="a row occurs this many times")
    sub.add_argument(
        "--missing",
        choices=["drop", "raise"],
        default="drop",
        help="what to do with incomplete rows",
    )
    sub.add_argument("--seed", type=int, default=0, help="fixes everything random")
