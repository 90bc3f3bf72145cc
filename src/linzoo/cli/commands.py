"""`linzoo fit`, `predict` and `compare`."""

import json
import math
import sys
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd

from linzoo import comparison, display, storage
from linzoo.analytic.numerics import Simulation
from linzoo.cli.effects_table import EFFECTS_KEY, effects_table
from linzoo.cli.prior_text import parse_prior
from linzoo.data import (
    FileOptions,
    Reading,
    parse_formula,
    read_formula,
    read_text_columns,
    write_csv,
)
from linzoo.estimates.solved import Solved
from linzoo.fitting import load
from linzoo.result import Fit
from linzoo.validation import interval_levels


def read(
    options: Namespace, file: Any, formula: str, keep_rows: bool, others: Sequence[str] = ()
) -> Reading:
    given = {
        name: getattr(options, name) for name in ("weights", "counts", "missing")
    } | _file_options(options)
    return read_formula(formula, file, keep_rows=keep_rows, also_complete=others, **given)


def _file_options(options: Namespace) -> dict[str, Any]:
    return {field.name: getattr(options, field.name) for field in fields(FileOptions)}


def fit(options: Namespace) -> int:
    prior, simulation = parse_prior(options.prior), Simulation(options.seed)
    _protect([options.file], [options.save, options.report])
    interval_levels(options.prob)
    needs_rows = bool(options.check or options.report or options.effects)
    reading = read(options, options.file, options.formula, needs_rows)
    result = Fit(Solved.of(reading, prior, simulation))
    if options.save:
        result.save(options.save)
    effects, notes = None, list[str]()
    if options.effects:
        named = [] if None in options.effects else options.effects
        effects, notes = effects_table(result, named, options.prob)
    verdict = None
    if options.check:
        print("Compiling and sampling the template.", file=sys.stderr)
        verdict = result.crosscheck()
    if options.report:
        from linzoo.cli.report import page

        content = page(result, verdict, options.prob).encode()
        storage.write_atomically(options.report, lambda stream: stream.write(content))

    if options.json:
        if result.omitted.rows:
            notes.append(display.rows_used(result.n_rows, result.omitted))
        print(json.dumps(_as_json(result, options.prob, effects, verdict), indent=2))
    else:
        print(display.fit_text(result.solved, max_rows=None, prob=options.prob))
        if effects is not None and len(effects):
            print(f"\n{effects.to_string(float_format=display.number)}\n{EFFECTS_KEY}")
        if verdict is not None:
            print(f"\n{verdict}")
    for note in notes:
        print(note, file=sys.stderr)
    return int(verdict is not None and not verdict.passed)


def _protect(inputs: list[str], outputs: list[str | None]) -> None:
    """Refuse, before any work, an output that would replace the data or another output."""
    taken = {Path(name).expanduser().resolve() for name in inputs}
    for name in filter(None, outputs):
        path = Path(name).expanduser().resolve()
        if path in taken or any(path.match(str(pattern)) and path.exists() for pattern in taken):
            raise ValueError(f"Writing to {name} would replace a file that this command uses.")
        if not path.parent.is_dir():
            raise ValueError(f"Cannot write {name}: there is no folder {path.parent}.")
        taken.add(path)


def _as_json(
    result: Fit, prob: float, effects: pd.DataFrame | None, verdict: Any
) -> dict[str, Any]:
    found: dict[str, Any] = {
        "rows": result.n_rows,
        "summary": _by_row(result.summary(prob)),
        "log_evidence": result.log_evidence if result.posterior.has_evidence else None,
    }
    if effects is not None:
        found["effects"] = _by_row(effects)
    if verdict is not None:
        found["check"] = verdict.status
    return found


def _by_row(table: pd.DataFrame) -> dict[Any, Any]:
    """JSON has no infinity or NaN, so a moment that does not exist is null."""
    return {
        name: {column: value if math.isfinite(value) else None for column, value in row.items()}
        for name, row in table.iterrows()
    }


def predict(options: Namespace) -> int:
    saved, given = load(options.fit), _file_options(options)
    noise = not options.no_noise
    table = saved.predict(
        options.file, options.prob, noise, scale=options.scale, weights=options.weights, **given
    )
    kept = read_text_columns(saved.design, options.file, options.keep, FileOptions(**given))
    for place, (name, values) in enumerate(kept.items()):
        table.insert(place, name, values, allow_duplicates=True)
    write_csv(table, sys.stdout, index=False)
    return 0


def compare(options: Namespace) -> int:
    priors = [parse_prior(text) for text in options.prior or ["g_prior"]]
    if len(set(options.formulas)) * len(set(priors)) < 2:
        raise ValueError("Give at least two different formulas, or two with --prior.")
    # Only the rows can put responses that differ by a transform or an offset in the same units.
    parsed = [parse_formula(formula) for formula in options.formulas]
    targets = {tuple(part.name for part in (each.response, *each.offsets)) for each in parsed}
    fits = {}
    for formula in options.formulas:
        reading = read(options, options.file, formula, len(targets) > 1, options.formulas)
        for prior in priors:
            name = f"{formula}, {prior!r}" if len(priors) > 1 else formula
            fits[name] = Fit(Solved.of(reading, prior, Simulation(options.seed)))
    table = comparison.compare(fits).dropna(axis=1, how="all")
    if "log_evidence_error" in table and not table["log_evidence_error"].any():
        del table["log_evidence_error"]
    print(f"Prior: {', '.join(map(repr, priors))}")
    print(display.rows_used(round(reading.summary.count), reading.omitted), end="\n\n")
    print(table.to_string(float_format="{:.3f}".format, na_rep=""))
    return 0
