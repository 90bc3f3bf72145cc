"""A fit in one file: a NumPy .npz archive of plain arrays and a JSON manifest.

The file holds what the posterior is computed from, and loading solves it again. The posterior adds
its own state, so that nothing is simulated twice.
"""

import json
import os
import uuid
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from operator import index
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np

from linzoo.analytic.numerics import (
    Array,
    Grouping,
    GroupSummary,
    LevelSummary,
    Simulation,
    Summary,
    require_room,
)
from linzoo.data import Omitted, Reading, design_from_json, design_to_json
from linzoo.estimates.solved import Solved
from linzoo.priors.contract import saved_prior

# Format 1 is this without the summaries of groups, and without spread columns or times.
FORMAT = 2
# For a file that does not give its summary's drift: about that of a thousand merges.
UNKNOWN_DRIFT = 500.0
LEVEL_ARRAYS = ("counts", "triangles", "between", "within")
# Those of a matrix in compressed sparse rows.
SPARSE_ARRAYS = ("data", "indices", "indptr")


def write_atomically(path: str | PathLike[str], write: Callable[[IO[bytes]], object]) -> None:
    """Whatever happens, the path holds either its old content or all of the new."""
    target = Path(path).expanduser().resolve()
    scratch = target.with_name(f".{target.name}.{uuid.uuid4().hex}.partial")
    try:
        with scratch.open("xb") as stream:
            if target.exists():
                scratch.chmod(target.stat().st_mode & 0o777)
            write(stream)
            stream.flush()
            os.fsync(stream.fileno())
        scratch.replace(target)
    except OSError as error:
        raise ValueError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        if scratch.exists():
            scratch.unlink()


def save(solved: Solved, path: str | PathLike[str]) -> None:
    summary, simulation = solved.summary, solved.simulation
    record = {
        **solved.posterior.state(),
        "linzoo_format": FORMAT,
        "design": design_to_json(solved.design),
        "prior": {"name": solved.prior.saved_name(), "arguments": solved.prior.arguments()},
        "totals": [summary.count, summary.weight, summary.log_weight],
        "mean": summary.mean,
        "factor": summary.factor,
        "drift": summary.drift,
        "code": summary.code,
        **groups_to_arrays(summary.groups),
        "omitted": {"rows": solved.omitted.rows, "by_column": dict(solved.omitted.by_column)},
        "simulation": {
            "seed": int(simulation.seed),
            "tolerance": float(simulation.tolerance),
            "max_sweeps": simulation.max_sweeps and int(simulation.max_sweeps),
            "progress": None if simulation.progress is None else bool(simulation.progress),
        },
    }
    if summary.unweighted is not None:
        record["unweighted"] = [summary.unweighted.mean[0], summary.unweighted.lengths[0]]
    if solved.imprint is not None:
        imprint = {"imprint_mean": solved.imprint.mean, "imprint_factor": solved.imprint.factor}
        record |= {**imprint, "end_of_rows": solved.end}
    arrays: dict[str, Any] = {k: x for k, x in record.items() if isinstance(x, np.ndarray)}
    manifest = {key: value for key, value in record.items() if key not in arrays}
    arrays["manifest"] = np.frombuffer(json.dumps(manifest).encode(), dtype=np.uint8)
    write_atomically(path, lambda stream: np.savez(stream, allow_pickle=False, **arrays))


def load(path: str | PathLike[str]) -> Solved:
    """Read what `save` wrote. Nothing in the file is run as code."""
    damaged = ValueError(f"{path} is not a saved linzoo fit, or is damaged or cut short.")
    try:
        with zipfile.ZipFile(Path(path).expanduser()) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            arrays = _arrays(archive) if unpacked < 2**32 else {}
        manifest = json.loads(arrays["manifest"].tobytes()) if arrays else {"linzoo_format": FORMAT}
        version = int(manifest["linzoo_format"])
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise ValueError(f"Cannot read {path}: {error.strerror}.") from error
    except (
        OSError,
        ValueError,
        KeyError,
        TypeError,
        EOFError,
        MemoryError,
        zipfile.BadZipFile,
    ) as error:
        raise damaged from error
    require_room(f"Loading {path}", unpacked / 8, "It cannot be a fit that linzoo saved.")
    if version > FORMAT:
        raise ValueError(
            f"{path} has format {version}, and this linzoo reads up to {FORMAT}. Upgrade linzoo."
        )
    try:
        return _rebuild(manifest | arrays)
    except (KeyError, TypeError, IndexError, AttributeError) as error:
        raise damaged from error


def _arrays(archive: zipfile.ZipFile) -> dict[str, Any]:
    return {
        name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name), allow_pickle=False)
        for name in archive.namelist()
    }


def _rebuild(record: dict[str, Any]) -> Solved:
    design = design_from_json(record["design"])
    prior = saved_prior(record["prior"]["name"])(**record["prior"]["arguments"])
    count, weight, log_weight = map(float, record["totals"])
    saved = partial(Summary, drift=float(record.get("drift", UNKNOWN_DRIFT)))
    unweighted = None
    if "unweighted" in record:
        mean, length = record["unweighted"]
        unweighted = saved(count, count, 0.0, np.array([mean]), np.array([[length]]))
    try:
        groups = groups_from_arrays(record, design.groupings, len(design.names), count)
    except ValueError as error:
        raise IndexError("the groups do not fit the design") from error
    mean, factor = record["mean"], record["factor"]
    summary = saved(count, weight, log_weight, mean, factor, design.names, unweighted, groups)
    summary = replace(summary, code=float(record.get("code", 0.0)))
    fits_design = summary.mean.shape == summary.factor.shape[1:] == (len(design.names) + 1,)
    arrays = [value for value in record.values() if isinstance(value, np.ndarray)]
    if not (fits_design and all(np.isfinite(array).all() for array in arrays)):
        raise IndexError("the arrays do not fit the design")
    reading = Reading(design, summary, None, Omitted(**record["omitted"]))
    if design.spread_terms != prior.spread_terms:
        raise IndexError("the prior does not fit the design")
    if prior.in_time_order or design.spread_names:
        imprint = saved(count, count, 0.0, record["imprint_mean"], record["imprint_factor"])
        reading = replace(reading, end=index(record["end_of_rows"]), imprint=imprint)
    return Solved.of(reading, prior, Simulation(**record["simulation"]), saved=record)


def groups_to_arrays(groups: GroupSummary | None) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    if groups is None:
        return arrays
    for f, own in enumerate(groups.factors):
        # As JSON, one long label does not pad all the others, as it would in an array of text.
        text = json.dumps(own.levels.tolist()).encode()
        arrays[f"factor_{f}_levels"] = np.frombuffer(text, dtype=np.uint8)
        arrays |= {f"factor_{f}_{name}": getattr(own, name) for name in LEVEL_ARRAYS}
    for (f, g), overlap in groups.overlaps.items():
        arrays |= {f"overlap_{f}_{g}_{name}": getattr(overlap, name) for name in SPARSE_ARRAYS}
    return arrays


def groups_from_arrays(
    arrays: Mapping[str, Any], groupings: Sequence[Grouping], columns: int, count: float
) -> GroupSummary | None:
    """Of `count` rows with so many columns of X. Arrays that cannot be theirs raise an error."""
    if not groupings:
        return None
    factors = tuple(_factor(arrays, f, each, columns, count) for f, each in enumerate(groupings))
    sizes = [len(own.levels) * len(own.grouping.columns) for own in factors]
    overlaps = {
        (f, g): _overlap(arrays, f"overlap_{f}_{g}", (sizes[f], sizes[g]))
        for f, g in combinations(range(len(factors)), 2)
    }
    return GroupSummary(factors, overlaps)


def _factor(
    arrays: Mapping[str, Any], position: int, grouping: Grouping, columns: int, count: float
) -> LevelSummary:
    labels = json.loads(arrays[f"factor_{position}_levels"].tobytes())
    numbers = [arrays[f"factor_{position}_{name}"] for name in LEVEL_ARRAYS]
    counts, triangles, between, within = numbers
    levels, effects, width = len(labels), len(grouping.columns), columns + 2
    if not (
        isinstance(labels, list)
        and all(isinstance(text, str) for text in labels)
        and all(each.dtype == float for each in numbers)
        and counts.shape == (len(set(labels)),) == (levels,)
        and triangles.shape == (levels, effects, effects)
        and between.shape == (levels, effects, width)
        and within.shape[1:] == (width,)
        and counts.min() > 0
        and np.isclose(counts.sum(), count, rtol=1e-12)
        and not np.tril(triangles, -1).any()
    ):
        raise ValueError(f"the levels of {grouping.name} do not fit the design")
    return LevelSummary(grouping, np.array(labels, dtype=object), *numbers)


def _overlap(arrays: Mapping[str, Any], key: str, shape: tuple[int, int]) -> Any:
    from scipy import sparse

    data, indices, starts = (arrays[f"{key}_{name}"] for name in SPARSE_ARRAYS)
    if not (data.dtype == float and indices.dtype.kind == starts.dtype.kind == "i"):
        raise ValueError(f"{key} holds the wrong type of numbers")
    overlap = sparse.csr_array((data, indices, starts), shape=shape)
    # SciPy's products trust the indices, and would read past the end of an array.
    overlap.check_format(full_check=True)
    return overlap
