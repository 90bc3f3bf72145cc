"""A fit in one file: a NumPy .npz archive of plain arrays and a JSON manifest.

The file holds what the posterior is computed from, and loading solves it again. A Gibbs twin's
chains are kept, so nothing is sampled twice.
"""

import json
import os
import uuid
import zipfile
from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np

from linzoo.analytic.numerics.arrays import require_room
from linzoo.analytic.numerics.posterior.simulation import Chains, Simulation
from linzoo.analytic.numerics.summary import Summary
from linzoo.data import Omitted, Reading, Rows, design_from_json, design_to_json
from linzoo.priors.zoo import prior_named
from linzoo.result import Fit

FORMAT = 1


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


def save(fit: Fit, path: str | PathLike[str]) -> None:
    manifest, arrays = state(fit)
    arrays["manifest"] = np.frombuffer(json.dumps(manifest).encode(), dtype=np.uint8)
    write_atomically(path, lambda stream: np.savez(stream, allow_pickle=False, **arrays))


def state(fit: Fit) -> tuple[dict[str, Any], dict[str, Any]]:
    """The manifest and the arrays from which `rebuild` makes the fit again."""
    summary, chains, simulation = (
        fit.posterior.problem.summary,
        fit.posterior.chains,
        fit.simulation,
    )
    manifest = {
        "linzoo_format": FORMAT,
        "design": design_to_json(fit.design),
        "prior": {"name": fit.prior.pair(), "arguments": fit.prior.arguments()},
        "maximised": dict(fit.posterior.maximised),
        "totals": [summary.count, summary.weight, summary.log_weight],
        "omitted": {"rows": fit.omitted.rows, "by_column": dict(fit.omitted.by_column)},
        "simulation": {
            "seed": int(simulation.seed),
            "tolerance": float(simulation.tolerance),
            "max_sweeps": simulation.max_sweeps and int(simulation.max_sweeps),
        },
        "sweeps": chains and chains.sweeps,
    }
    arrays: dict[str, Any] = {"mean": summary.mean, "factor": summary.factor}
    if chains:
        arrays |= {"log_local": chains.log_local, "log_shared": chains.log_shared}
    return manifest, arrays


def load(path: str | PathLike[str]) -> Fit:
    """Read a fit written by `Fit.save`. Nothing in the file is run as code."""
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
        return rebuild(manifest, arrays)
    except (KeyError, TypeError, IndexError, AttributeError) as error:
        raise damaged from error


def _arrays(archive: zipfile.ZipFile) -> dict[str, Any]:
    return {
        name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name), allow_pickle=False)
        for name in archive.namelist()
    }


def rebuild(
    manifest: dict[str, Any], arrays: dict[str, Any], parts: tuple[Rows, ...] | None = None
) -> Fit:
    design = design_from_json(manifest["design"])
    prior = prior_named(manifest["prior"]["name"])(**manifest["prior"]["arguments"])
    count, weight, log_weight = map(float, manifest["totals"])
    summary = Summary(count, weight, log_weight, arrays["mean"], arrays["factor"], design.names)
    simulation, chains = Simulation(**manifest["simulation"]), None
    width = len(design.names)
    sound = summary.mean.shape == summary.factor.shape[1:] == (width + 1,)
    if prior.simulated:
        chains = Chains(arrays["log_local"], arrays["log_shared"], int(manifest["sweeps"]))
        sound &= (
            chains.log_local.shape == (*chains.log_shared.shape, width)
            and chains.log_shared.ndim == 2
        )
    if not (sound and all(np.isfinite(array).all() for array in arrays.values())):
        raise IndexError("the arrays do not fit the design")
    reading = Reading(design, summary, None, Omitted(**manifest["omitted"]))
    fit = Fit.of(
        reading, replace(prior, **manifest["maximised"]), replace(simulation, chains=chains)
    )
    fit.posterior.maximised = manifest["maximised"]
    return replace(fit, prior=prior, simulation=simulation, parts=parts)
