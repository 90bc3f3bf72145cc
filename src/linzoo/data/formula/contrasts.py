"""How the levels of a categorical factor become columns."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from linzoo.analytic.numerics import Array
from linzoo.data.cleaning.labels import by_value, label
from linzoo.data.cleaning.table import suggest
from linzoo.data.expressions.syntax import call_with_literals
from linzoo.data.limits import MAX_CONTRAST_LEVELS, MAX_DEGREE

_SCHEMES = ("treatment", "sum", "helmert", "diff", "poly")


@dataclass(frozen=True, eq=False)
class Coding:
    """The columns that stand for a factor in one block of a term.

    Indicators are given by `positions`, each level's column or −1, so that many levels never
    need a square matrix. Other contrasts are given by `matrix`, a row per level. A numeric factor
    has neither, and may leave out its first `skipped` columns.
    """

    names: tuple[str, ...]
    positions: Array | None = None
    matrix: Array | None = None
    skipped: int = 0

    def expand(self, values: Array) -> Array:
        """A row of columns for each level code, or for each row of a numeric factor."""
        if self.positions is not None:
            return np.equal.outer(self.positions[values], np.arange(len(self.names)))
        if self.matrix is not None:
            return np.asarray(self.matrix[values])
        return values[:, self.skipped :] if values.ndim == 2 else values[:, None]


@dataclass(frozen=True)
class Contrast:
    """The second argument of C(): a scheme, and for treatment coding the baseline level."""

    scheme: str = "treatment"
    base: str | None = None

    def coding(self, factor: str, levels: Sequence[str]) -> Coding:
        """One column fewer than there are levels, named as formulaic names them."""
        if len(levels) < 2:
            raise ValueError(
                f"{factor!r} has only the level {levels[0]!r} in the rows used. Remove it from "
                "the formula, or list its other levels as in C(g, levels=['a', 'b'])."
            )
        if self.scheme != "treatment":
            from formulaic.transforms import ContrastsRegistry

            limit = MAX_DEGREE + 1 if self.scheme == "poly" else MAX_CONTRAST_LEVELS
            if len(levels) > limit:
                raise ValueError(
                    f"{factor} has {len(levels):,} levels, past the limit of {limit:,} for that "
                    "contrast. Use the default coding."
                )
            scheme = getattr(ContrastsRegistry, self.scheme)()
            matrix = scheme.get_coding_matrix(list(levels), reduced_rank=True)
            pattern = scheme.get_factor_format(levels, reduced_rank=True)
            names = tuple(pattern.format(name=factor, field=field) for field in matrix.columns)
            return Coding(names, matrix=matrix.to_numpy(float))
        (first,) = levels[:1] if self.base is None else by_value([self.base], levels)
        if first not in levels:
            raise ValueError(f"{factor} has no level {first!r}. {suggest(first, levels)}")
        base = levels.index(first)
        names = tuple(f"{factor}[T.{level}]" for level in levels if level != levels[base])
        return Coding(names, positions=np.insert(np.arange(len(names)), base, -1))


def indicators(factor: str, levels: Sequence[str]) -> Coding:
    return Coding(tuple(f"{factor}[{level}]" for level in levels), np.arange(len(levels)))


def translate_contrast(node: ast.expr) -> Contrast:
    """Sum, contr.sum, Treatment('b'), contr.treatment(base='b') and the like."""
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    match call.func:
        case ast.Name(name) | ast.Attribute(ast.Name("contr"), name) if name.lower() in _SCHEMES:
            scheme = name.lower()
        case _:
            raise ValueError(f"the contrast must be one of {', '.join(_SCHEMES).title()}")
    if scheme == "treatment":
        return call_with_literals(name, _treatment, call.args, call.keywords)
    return call_with_literals(name, lambda: Contrast(scheme), call.args, call.keywords)


def _treatment(base: Any = None, *, reference: Any = None) -> Contrast:
    base = reference if base is None else base
    return Contrast(base=None if base is None else label(base))
