"""`linzoo fit`, `predict` and `compare`."""

import json
import math
import sys
from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd

from linzoo import comparison, display, storage
from linzoo.analytic.numerics import Simulation
from linzoo.cli.effects_table import EFFECTS_KEY, GROUP_EFFECTS_KEY, effects_table
from linzoo.cli.prior_text import parse_prior
from linzoo.data import (
    FileOptions,
    Needs,
    Reading,
    parse_formula,
    read_formula,
    read_text_columns,
    write_csv,
)
from linzoo.estimates.solved import Solved
from linzoo.fitting import load
from linzoo.priors.contract import Prior
from linzoo.priors.zoo import GPrior, checked_prior
from linzoo.result import Fit
from linzoo.validation import interval_levels


def read(
    options: Namespace,
    file: Any,
    formula: str,
    keep_rows: bool,
    needs: Needs | None,
    others: Sequence[tuple[str, str | None]] = (),
) -> Reading:
    """`others` are formulas, each with any spread terms, that are to use the same rows."""
    given = {
        name: getattr(options, name) for name in ("weights", "counts", "missing")
    } | _file_options(options)
    return read_formula(
        formula, file, keep_rows=keep_rows, needs=needs, also_complete=others, **given
    )


def _file_options(options: Namespace) -> dict[str, Any]:
    return {field.name: getattr(options, field.name) for field in fields(FileOptions)}


def fit(options: Namespace) -> int:
    given = None if options.prior is None else parse_prior(options.prior)
    grouped = bool(parse_formula(options.formula).groups)
    prior, simulation = checked_prior(given, grouped), Simulation(options.seed)
    if options.group_effects and not grouped:
        raise ValueError("--group-effects needs a formula with a group term, such as (1|g).")
    _protect([options.file], [options.save, options.report])
    interval_levels(options.prob)
    needs_rows = bool(options.check or options.report or options.effects)
    reading = read(options, options.file, options.formula, needs_rows, prior.needs)
    result = Fit(Solved.of(reading, prior, simulation))
    if options.save:
        result.save(options.save)
    effects, notes = None, list[str]()
    if options.effects:
        named = [] if None in options.effects else options.effects
        effects, notes = effects_table(result, named, options.prob)
    of_groups = result.group_effects(prob=options.prob) if options.group_effects else None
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
        print(json.dumps(_as_json(result, options.prob, effects, of_groups, verdict), indent=2))
    else:
        print(display.fit_text(result.solved, max_rows=None, prob=options.prob))
        if effects is not None and len(effects):
            print(f"\n{effects.to_string(float_format=display.number)}\n{EFFECTS_KEY}")
        if of_groups is not None:
            print(f"\n{of_groups.to_string(float_format=display.number)}\n{GROUP_EFFECTS_KEY}")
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
    result: Fit,
    prob: float,
    effects: pd.DataFrame | None,
    of_groups: pd.DataFrame | None,
    verdict: Any,
) -> dict[str, Any]:
    found: dict[str, Any] = {
        "rows": result.n_rows,
        "summary": _by_row(display.summary_table(result.solved, prob)),
        "log_evidence": result.log_evidence if result.posterior.has_evidence else None,
    }
    if effects is not None:
        found["effects"] = _by_row(effects)
    if of_groups is not None:
        nested: dict[str, Any] = found.setdefault("group_effects", {})
        for (group, level, term), row in _by_row(of_groups).items():
            nested.setdefault(group, {}).setdefault(level, {})[term] = row
    if verdict is not None:
        found["check"] = verdict.status
    return found


def _by_row(table: pd.DataFrame) -> dict[Any, Any]:
    """JSON has no infinity or NaN, so a moment that does not exist is null."""
    return {
        name: {column: value if math.isfinite(value) else None for column, value in row.items()}
        for name, row in zip(table.index, table.to_dict("records"), strict=True)
    }


def predict(options: Namespace) -> int:
    saved, given = load(options.fit), _file_options(options)
    table = saved.predict(
        options.file,
        options.prob,
        noise=not options.no_noise,
        scale=options.scale,
        weights=options.weights,
        groups=not options.no_groups,
        new_levels=options.new_levels,
        **given,
    )
    kept = read_text_columns(saved.design, options.file, options.keep, FileOptions(**given))
    for place, (name, values) in enumerate(kept.items()):
        table.insert(place, name, values, allow_duplicates=True)
    write_csv(table, sys.stdout, index=False)
    return 0


def compare(options: Namespace) -> int:
    parsed = {formula: parse_formula(formula) for formula in options.formulas}
    grouped = {formula: bool(each.groups) for formula, each in parsed.items()}
    priors = _priors_by_formula(grouped, [parse_prior(text) for text in options.prior or []])
    if sum(map(len, priors.values())) < 2:
        raise ValueError("Give at least two different formulas, or two with --prior.")
    # Only the rows can put responses that differ by a transform or an offset in the same units.
    targets = {tuple(p.name for p in (each.response, *each.offsets)) for each in parsed.values()}
    # Flat priors on different columns have no Bayes factor, which leaves leave-one-out.
    columns = {(each.intercept, frozenset(each.terms)) for each in parsed.values()}
    needs_rows = len(targets) > 1 or (any(grouped.values()) and len(columns) > 1)
    used = dict.fromkeys(prior for own in priors.values() for prior in own)
    needs_rows = needs_rows or any(prior.needs for prior in used)
    models = [(formula, prior.spread_terms) for formula, own in priors.items() for prior in own]
    fits = {}
    for formula, own in priors.items():
        read_for = cache(partial(read, options, options.file, formula, needs_rows, others=models))
        for prior in own:
            reading = read_for(prior.needs)
            name = f"{formula}, {prior!r}" if len(used) > 1 else formula
            fits[name] = Fit(Solved.of(reading, prior, Simulation(options.seed)))
    table = comparison.compare(fits).dropna(axis=1, how="all")
    if "log_evidence_error" in table and not table["log_evidence_error"].any():
        del table["log_evidence_error"]
    print(f"Prior: {', '.join(map(repr, used))}")
    print(display.rows_used(round(reading.summary.count), reading.omitted), end="\n\n")
    print(table.to_string(float_format="{:.3f}".format, na_rep=""))
    return 0


def _priors_by_formula(
    grouped: Mapping[str, bool], given: Sequence[Prior]
) -> dict[str, list[Prior]]:
    """Each formula takes the priors that suit it, as it has group terms or has none."""
    if not given and not any(grouped.values()):
        given = [GPrior()]
    if not given:
        # The two defaults share their priors on the coefficients and σ, so only the groups differ.
        return {formula: [checked_prior(None, has)] for formula, has in grouped.items()}
    for prior in given:
        if prior.takes_groups not in grouped.values():
            prior.require_groups(not prior.takes_groups)
    priors = {}
    for formula, has_groups in grouped.items():
        priors[formula] = [each for each in dict.fromkeys(given) if each.takes_groups == has_groups]
        if not priors[formula]:
            needed = "multilevel" if has_groups else "reference"
            raise ValueError(f"No prior given suits {formula!r}. Add one, as in --prior {needed}.")
    return priors
