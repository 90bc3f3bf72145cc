"""`linzoo check`: every pair, exact beside sampled."""

import inspect
import runpy
import sys
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from linzoo import display
from linzoo.analytic.numerics import NoPosteriorError, Simulation
from linzoo.checking.variables import Names
from linzoo.cli.commands import read
from linzoo.cli.prior_text import parse_prior
from linzoo.data import Needs, Reading
from linzoo.datasets import PENGUINS
from linzoo.estimates.solved import Solved
from linzoo.priors.families import InZoo, as_plain_data
from linzoo.priors.zoo import ZOO, prior_named
from linzoo.result import Fit

PENGUIN_FORMULA = "body_mass_g ~ flipper_length_mm + bill_length_mm + species"
PENGUINS_IN_GROUPS = f"{PENGUIN_FORMULA} + (1|island:year)"
PENGUIN_CREDIT = "Data: Palmer penguins (Horst, Hill and Gorman 2020; CC0)"


def run(options: Namespace) -> int:
    if options.file and not options.formula:
        raise ValueError(f'Give a formula after the file: linzoo check {options.file} "y ~ x".')
    if options.names and not options.model:
        raise ValueError("--names says what your own model calls a parameter, so give --model.")
    names = parse_names(options.names)
    chosen = [parse_prior(text) for text in options.prior or []]
    build = _load_build(options.model) if options.model else None
    pairs: Sequence[InZoo | type[InZoo]] = chosen or ([_kind_of(options.model)] if build else ZOO)

    @cache
    def read_for(formula: str, needs: Needs | None) -> Reading:
        models = [(formula, prior.spread_terms) for prior in chosen]
        return read(options, options.file or PENGUINS, formula, True, needs, others=models)

    announced: set[str] = set()
    outcomes: Counter[str] = Counter()
    for number, pair in enumerate(pairs, start=1):
        formula = options.formula or (PENGUINS_IN_GROUPS if pair.takes_groups else PENGUIN_FORMULA)
        reading = read_for(formula, None)
        if formula not in announced:
            _announce(options, reading, first=not announced)
            announced.add(formula)
        if len(pairs) > 1 and pair.takes_groups != (reading.summary.groups is not None):
            why = (
                "needs a group term, such as (1|g)" if pair.takes_groups else "has no group effects"
            )
            print(f"\n== {pair.name} ==\nSkipped: it {why}.")
            outcomes["skipped"] += 1
            continue
        prior = pair
        if not isinstance(prior, InZoo):
            prior = prior.suited_to(reading.summary, reading.design.intercept)
        print(
            f"[{number}/{len(pairs)}] {pair.name}: solving, compiling and sampling", file=sys.stderr
        )
        fit = None
        try:
            fit, seconds = _solve(read_for(formula, prior.needs), prior, options.seed)
            status, text = _check_pair(fit, seconds, build, names)
        except ValueError as error:
            # A pair that reads the rows has limits of its own, as on columns or weights.
            past_limits = fit is None and prior.needs and not chosen
            if len(pairs) == 1 or not (past_limits or isinstance(error, NoPosteriorError)):
                raise
            status, text = "skipped", f"Skipped: {error}"
        outcomes[status] += 1
        print(f"\n== {prior!r} ==\n{text}", flush=True)
    if outcomes["skipped"] == len(pairs):
        raise ValueError("No prior has a posterior on these data.")
    print("\nPairs: " + ", ".join(f"{count} {status}" for status, count in outcomes.items()))
    return int(outcomes["fail"] + outcomes["inconclusive"] > 0)


def _announce(options: Namespace, reading: Reading, first: bool) -> None:
    print(reading.design.formula if first else f"\n{reading.design.formula}")
    print(f"Data: {options.file}" if options.file else PENGUIN_CREDIT)
    print(display.rows_used(round(reading.summary.count), reading.omitted), flush=True)


def parse_names(texts: Sequence[str]) -> Names:
    """ROLE=NAME, with commas between several. A name on its own adds to the role before it."""
    names: dict[str, list[str]] = {}
    for text in texts:
        role = ""
        for item in text.split(","):
            before, equals, name = (part.strip() for part in item.rpartition("="))
            role = before if equals else role
            if not role or not name:
                raise ValueError(f"--names takes ROLE=NAME, such as beta=slopes; got {text!r}.")
            names.setdefault(role, []).append(name)
    return names


def _solve(reading: Reading, prior: InZoo, seed: int) -> tuple[Fit, float]:
    # Importing the twin is start-up, and no part of its time.
    prior.twin  # noqa: B018
    began = time.perf_counter()
    fit = Fit(Solved.of(reading, prior, Simulation(seed)))
    fit.summary()
    return fit, time.perf_counter() - began


def _check_pair(fit: Fit, exact: float, build: Any, names: Names) -> tuple[str, str]:
    verdict = fit.crosscheck(model=build and _users_model(fit, build), names=names)
    sampling, compiling = verdict.seconds or (0.0, 0.0)
    *body, last = str(verdict).splitlines()
    times = (
        f"Time: exact {exact:.3f} s ({fit.posterior.method}), NUTS {sampling:.2f} s after "
        f"{compiling:.0f} s compiling"
    )
    return verdict.status, "\n".join([*body, times, last])


def _kind_of(path: str) -> type[InZoo]:
    try:
        return prior_named(Path(path).stem)
    except ValueError:
        raise ValueError(f'Say which twin {path} should match, such as --prior "ridge".') from None


def _load_build(path: str) -> Any:
    if not Path(path).is_file():
        raise ValueError(f"There is no file {path}.")
    sys.path.insert(0, str(Path(path).resolve().parent))
    try:
        build = runpy.run_path(path).get("build")
    except Exception as error:
        raise ValueError(f"Running {path} failed: {type(error).__name__}: {error}") from error
    if not callable(build):
        raise ValueError(f"{path} must define build(X, y, ...), as `linzoo template` shows.")
    return build


def _users_model(fit: Fit, build: Any) -> Any:
    """Call `build` with whichever of a template's keywords it takes."""
    from linzoo.mcmc.templates import arguments

    rows, parameters = fit.rows(), inspect.signature(build).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    offered = fit.fixed_prior.hyperparameters | arguments(fit.solved, rows)
    if rows.groups:
        offered["groups"] = [as_plain_data(each) for each in rows.groups]
    given = {name: value for name, value in offered.items() if takes_any or name in parameters}
    try:
        model = build(rows.X, rows.y, **given)
    except Exception as error:
        raise ValueError(f"Your build() failed: {type(error).__name__}: {error}") from error
    # With no model, the cross-check would test linzoo's own template instead.
    if not hasattr(model, "free_RVs"):
        raise ValueError(f"Your build() must return its pm.Model; got {type(model).__name__}.")
    return model
