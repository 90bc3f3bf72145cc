"""The outcome of a cross-check, and how it reads."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from linzoo.checking.variables import Draws
from linzoo.display import as_html, number
from linzoo.estimates.solved import Solved

if TYPE_CHECKING:
    from matplotlib.figure import Figure


type Status = Literal["pass", "fail", "inconclusive"]
SHOWN_QUANTITIES, SHOWN_FAILURES = 24, 6


@dataclass(frozen=True)
class Layer:
    """`findings` say in plain words what is off, or why nothing can be said."""

    status: Status | Literal["skipped"]
    detail: str
    findings: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """Whether a model or its draws agree with the twin.

    Attributes:
        layers: "identity", "draws" and "evidence".
        table: every comparison, with its exact and sampled values, the gap in standard errors,
            its p-value, and whether that fails after correcting for their number.
        divergences: None when the sampler reported none of that kind.
        seconds: the time that NUTS took to sample and to compile, if it was run here.
    """

    solved: Solved
    layers: Mapping[str, Layer]
    table: pd.DataFrame
    draws: Draws
    effective_draws: float
    r_hat: float
    divergences: int | None
    seconds: tuple[float, float] | None

    @property
    def status(self) -> Status:
        statuses = {layer.status for layer in self.layers.values()}
        if "fail" in statuses:
            return "fail"
        return "inconclusive" if "inconclusive" in statuses else "pass"

    @property
    def passed(self) -> bool:
        return self.status == "pass"

    def __bool__(self) -> bool:
        """So that `assert fit.crosscheck()` means what it says."""
        return self.passed

    @property
    def findings(self) -> list[str]:
        return [finding for layer in self.layers.values() for finding in layer.findings]

    def overview(self) -> pd.DataFrame:
        """Each parameter's mean and sd, as exact, sampled and gap."""
        table, parts = self.table, {}
        for statistic in ("mean", "sd"):
            rows = table[table["statistic"].isin([statistic, f"clipped {statistic}"])]
            labels = rows["quantity"] + np.where(rows["statistic"] == statistic, "", " *")
            columns = {
                "exact": rows["exact"],
                "sampled": rows["sampled"],
                "gap": rows["gap"].map("{:+.1f}".format),
            }
            parts[statistic] = pd.DataFrame(columns).set_axis(labels.to_list())
        return pd.concat(parts, axis=1)

    def lines(self) -> list[str]:
        """Everything but the overview."""
        health = (
            f"{self.effective_draws:,.0f} effective of {len(self.draws.sigma):,}, R-hat "
            f"{self.r_hat:.3f}"
        )
        if self.divergences is not None:
            health += f", {self.divergences:,} divergences"
        lines = [
            f"{name.capitalize()}: {layer.status}; {layer.detail}"
            for name, layer in self.layers.items()
        ]
        lines.append(f"Sampler: {health}")
        failed = self.table[self.table["failed"]].sort_values("p_value").head(SHOWN_FAILURES)
        for _, row in failed.iterrows():
            values = f"exact {number(row['exact'])}, sampled {number(row['sampled'])}"
            lines.append(
                f"Off: {row['quantity']}, {row['statistic']}: {values} ({row['gap']:+.1f})"
            )
        lines += [f"Why: {finding}." for finding in self.findings]
        return [*lines, f"Verdict: {self.status}"]

    def _key(self) -> str:
        key = "Gaps are in Monte Carlo standard errors."
        if self.table["statistic"].str.startswith("clipped").any():
            key += " * Heavy tails, clipped at 1% and 99% on both sides."
        return key

    def __repr__(self) -> str:
        overview = self.overview()
        text = overview.to_string(float_format=number, max_rows=SHOWN_QUANTITIES)
        lines = [textwrap.fill(line, 100, subsequent_indent="  ") for line in self.lines()]
        return "\n".join([*[text, self._key()] * (len(overview) > 0), *lines])

    def _repr_html_(self) -> str:
        *lines, verdict = self.lines()
        return as_html([verdict, *lines, self._key()], self.overview(), SHOWN_QUANTITIES)

    def plot(self, names: list[str] | None = None) -> Figure:
        """Exact densities over the draws, for the named parameters or those furthest off."""
        from linzoo.plots import densities

        return densities.over_draws(self, names)
