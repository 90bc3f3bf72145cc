"""The levels' summaries as plain arrays. This is part of the saved-fit format."""

import json
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from linzoo.analytic.numerics import Array, Grouping, GroupSummary, LevelSummary

NUMBERS = ("counts", "triangles", "between", "within")
# The arrays of a matrix in compressed sparse rows.
SPARSE = ("data", "indices", "indptr")


def groups_to_arrays(groups: GroupSummary | None) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    if groups is None:
        return arrays
    for f, own in enumerate(groups.factors):
        # As JSON, one long label does not pad all the others, as it would in an array of text.
        text = json.dumps(own.levels.tolist()).encode()
        arrays[f"factor_{f}_levels"] = np.frombuffer(text, dtype=np.uint8)
        arrays |= {f"factor_{f}_{name}": getattr(own, name) for name in NUMBERS}
    for (f, g), overlap in groups.overlaps.items():
        arrays |= {f"overlap_{f}_{g}_{name}": getattr(overlap, name) for name in SPARSE}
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
    numbers = [arrays[f"factor_{position}_{name}"] for name in NUMBERS]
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

    data, indices, starts = (arrays[f"{key}_{name}"] for name in SPARSE)
    if not (data.dtype == float and indices.dtype.kind == starts.dtype.kind == "i"):
        raise ValueError(f"{key} holds the wrong type of numbers")
    overlap = sparse.csr_array((data, indices, starts), shape=shape)
    # SciPy's products trust the indices, and would read past the end of an array.
    overlap.check_format(full_check=True)
    return overlap
