"""A fit in one file: a NumPy .npz archive of plain arrays and a JSON manifest.

The file holds what the posterior is computed from, and loading solves it again. The posterior adds
its own state, so that nothing is simulated twice.
"""

import json
import os
import uuid
import zipfile
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np

from linzoo.analytic.numerics import Simulation, Summary, require_room
from linzoo.data import Omitted, Reading, design_from_json, design_to_json
from linzoo.data.groups.stored import groups_from_arrays, groups_to_arrays
from linzoo.estimates.solved import Solved
from linzoo.priors.contract import saved_prior

# Format 1 is this without the summaries of groups.
FORMAT = 2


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
        **groups_to_arrays(summary.groups),
        "omitted": {"rows": solved.omitted.rows, "by_column": dict(solved.omitted.by_column)},
        "simulation": {
            "seed": int(simulation.seed),
            "tolerance": float(simulation.tolerance),
            "max_sweeps": simulation.max_sweeps and int(simulation.max_sweeps),
        },
    }
    if summary.unweighted is not None:
        record["unweighted"] = [summary.unweighted.mean[0], summary.unweighted.lengths[0]]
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
    unweighted = None
    if "unweighted" in record:
        mean, length = record["unweighted"]
        unweighted = Summary(count, count, 0.0, np.array([mean]), np.array([[length]]))
    try:
        groups = groups_from_arrays(record, design.groupings, len(design.names), count)
    except ValueError as error:
        raise IndexError("the groups do not fit the design") from error
    mean, factor = record["mean"], record["factor"]
    summary = Summary(count, weight, log_weight, mean, factor, design.names, unweighted, groups)
    fits_design = summary.mean.shape == summary.factor.shape[1:] == (len(design.names) + 1,)
    arrays = [value for value in record.values() if isinstance(value, np.ndarray)]
    if not (fits_design and all(np.isfinite(array).all() for array in arrays)):
        raise IndexError("the arrays do not fit the design")
    reading = Reading(design, summary, None, Omitted(**record["omitted"]))
    return Solved.of(reading, prior, Simulation(**record["simulation"]), saved=record)
