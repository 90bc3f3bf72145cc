"""`twin`, and the `Twin` that it gives: a thin facade, which loads PyMC only when it is called."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from linzoo import display, validation
from linzoo.analytic.numerics import EvidenceRefusedError, NoEvidenceError, Simulation

if TYPE_CHECKING:
    import xarray as xr

    from linzoo.checking.verdict import Verdict
    from linzoo.mcmc.twin.solution import Solution

LEAST_NODES = 100
# Errors below this share of every sd do not reach the digits that are printed.
SHOWN_ERROR = 1e-4


def twin(
    model: Any,
    *,
    seed: int = 0,
    tolerance: float = 0.01,
    max_nodes: int | None = None,
    progress: bool | None = None,
) -> Twin:
    """The posterior and evidence of an unmodified PyMC model, with no Markov chain.

    The variables in which the log density is quadratic, given the rest, are integrated exactly.
    The rest, of up to 30 values, are covered by a grid or by importance sampling.

    Args:
        tolerance: sampling runs until each mean's error is this share of its sd.
        max_nodes: it gives up at so many nodes. None allows about a minute.
        progress: whether to show a bar. None shows one if the run takes long.

    Raises:
        NoTwinError: with the reason, if it cannot vouch for its answer.
    """
    if max_nodes is not None:
        validation.whole("max_nodes", max_nodes, LEAST_NODES)
    simulation = Simulation(seed, tolerance, max_nodes, progress)
    from linzoo.mcmc.twin.solution import Solution

    return Twin(Solution.of(model, simulation))


class Twin:
    """A PyMC model's automatic twin. It reads the model's own density, so it tests the sampler."""

    def __init__(self, solution: Solution) -> None:
        self.solution = solution

    @property
    def gaussian(self) -> list[str]:
        """The variables that were integrated exactly."""
        return list(self.solution.gaussian)

    @property
    def method(self) -> str:
        """How the others were covered: "closed form", "quadrature" or "importance sampling"."""
        return self.solution.method

    @property
    def log_evidence(self) -> float:
        """The log of the density's integral, in which a flat prior counts as a density of one."""
        return self._evidence[0]

    @property
    def log_evidence_error(self) -> float:
        return self._evidence[1]

    @cached_property
    def _evidence(self) -> tuple[float, float]:
        try:
            return self.solution.log_normaliser
        except EvidenceRefusedError as reason:
            raise NoEvidenceError(str(reason)) from None

    def summary(self, prob: float = 0.95, names: str | Sequence[str] | None = None) -> pd.DataFrame:
        """A row for each value of the free variables and deterministics, or of those named.

        A deterministic with a value for each row of data is left out unless it is named. `mcse` is
        the error of the mean. A mean or sd is NaN if the tails are too heavy to measure it.
        """
        from linzoo.mcmc.twin import tables

        return tables.summary(self.solution, prob, names)

    def draws(self, n: int = 4000, *, seed: int | None = None) -> xr.DataTree:
        """Draws for ArviZ and PyMC, with the model's own names, dims and deterministics."""
        from linzoo.mcmc.twin import tables

        return tables.draws(self.solution, n, seed)

    def crosscheck(self, idata: Any = None, **settings: Any) -> Verdict:
        """Test any sampler's draws of the model's free variables. With none, NUTS makes them.

        The settings are those of `Fit.sample_nuts`. A slip in the model itself cannot show here.
        """
        from linzoo.checking.automatic import crosscheck

        return crosscheck(self.solution, idata, settings)

    def _heading(self) -> list[str]:
        split, nodes = self.solution.split, len(self.solution.nodes.weights)
        lines = ["Automatic twin"]
        if split.gaussian:
            lines.append(f"Integrated exactly: {', '.join(split.gaussian)}")
        over = f", {nodes:,} nodes over {', '.join(split.others)}" if nodes > 1 else ""
        lines.append(f"Method: {self.method}{over}")
        if self.solution.has_evidence:
            with suppress(NoEvidenceError):
                estimate, error = self._evidence
                lines.append(f"Log evidence: {display.with_error(estimate, round(error, 3))}")
        return lines

    def _shown(self) -> tuple[pd.DataFrame, str]:
        table, key = self.summary(), "Intervals are 95%."
        if table["sd"].isna().any():
            key += " NaN: the tails are too heavy to measure that mean or sd, and it may not exist."
        exact = ~(table["mcse"] > SHOWN_ERROR * table["sd"])
        return table.drop(columns="mcse") if exact.all() else table, key

    def __repr__(self) -> str:
        table, key = self._shown()
        text = table.to_string(float_format=display.number, max_rows=display.SHOWN_ROWS)
        return "\n".join([*self._heading(), "", text, key])

    def _repr_html_(self) -> str:
        table, key = self._shown()
        return display.as_html([*self._heading(), key], table)
