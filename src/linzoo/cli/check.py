"""`linzoo check`: every pair, exact beside sampled."""

import sys
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from functools import cache

from linzoo import display
from linzoo.analytic.numerics import NoPosteriorError, Simulation
from linzoo.checking.variables import Names
from linzoo.checking.verdict import Verdict
from linzoo.cli.commands import read
from linzoo.cli.model_file import ModelFile
from linzoo.cli.prior_text import parse_prior
from linzoo.data import Needs, Reading
from linzoo.datasets import PENGUINS
from linzoo.estimates.observed import Observed
from linzoo.estimates.solved import Solved
from linzoo.priors.families import InZoo
from linzoo.priors.zoo import ZOO, Autoregressive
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
    file = ModelFile(options.model) if options.model else None
    pairs: Sequence[InZoo | type[InZoo]] = chosen or ZOO
    if file and not chosen:
        namesake = file.namesake()
        if namesake is None:
            return _check_alone(options, file)
        pairs = [namesake]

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
            status, text = _check_pair(fit, seconds, file, names)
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


def _check_alone(options: Namespace, file: ModelFile) -> int:
    """Nothing says that the model is a pair's, so its sampler alone decides the status."""
    if options.names:
        raise ValueError("--names says what your model calls a pair's parameter, so give --prior.")
    formula = options.formula or (
        PENGUINS_IN_GROUPS if "groups" in file.keywords else PENGUIN_FORMULA
    )
    needs = Autoregressive().needs if "times" in file.keywords else None
    reading = read(options, options.file or PENGUINS, formula, True, needs)
    _announce(options, reading, first=True)
    status, text = file.alone(Observed.read(reading), options.seed)
    print(text)
    return int(status != "pass")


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


def _check_pair(fit: Fit, exact: float, file: ModelFile | None, names: Names) -> tuple[str, str]:
    """A file that differs from its pair never passes, however well it is sampled."""
    verdict, sequel = file.against(fit.solved, names) if file else (fit.crosscheck(), "")
    if verdict is None:
        return "fail", sequel.lstrip()
    return verdict.status, f"{_timed(verdict, fit, exact)}\n{sequel}".rstrip()


def _timed(verdict: Verdict, fit: Fit, exact: float) -> str:
    sampling, compiling = verdict.seconds or (0.0, 0.0)
    *body, last = str(verdict).splitlines()
    times = (
        f"Time: exact {exact:.3f} s ({fit.posterior.method}), NUTS {sampling:.2f} s after "
        f"{compiling:.0f} s compiling"
    )
    return "\n".join([*body, times, last])
