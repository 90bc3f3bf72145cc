"""The outcome of a cross-check, and how it reads."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from linzoo.analytic.numerics import Draws, Role
from linzoo.checking.variables import Layout
from linzoo.display import as_html, number

if TYPE_CHECKING:
    from matplotlib.figure import Figure


type Status = Literal["pass", "fail", "inconclusive"]
SHOWN_QUANTITIES, SHOWN_FAILURES, SHOWN_PANELS = 24, 6, 12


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
        title: what the draws were checked against.
        simulated: whether that twin has Monte Carlo error of its own.
        layers: "identity", "draws" and "evidence".
        table: every comparison, with its exact and sampled values, the gap in standard errors,
            its p-value, and whether that fails after correcting for their number.
        divergences: None when the sampler reported none of that kind.
        seconds: the time that NUTS took to sample and to compile, if it was run here.
    """

    title: str
    simulated: bool
    layers: Mapping[str, Layer]
    table: pd.DataFrame
    layout: Layout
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
        """Each parameter's mean and sd, as exact, sampled and gap. Group effects are left out."""
        listed = self.layout.without(Role.GROUP_EFFECT).quantities
        table, parts = self.table[self.table["quantity"].isin(listed)], {}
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
        count = len(next(iter(self.draws.values())))
        health = f"{self.effective_draws:,.0f} effective of {count:,}, R-hat {self.r_hat:.3f}"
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
        headline = f"Verdict: {self.status}"
        if self.layers["identity"].status == "inconclusive":
            headline += "; the model's density could not be compared"
        elif self.passed and self.layers["evidence"].status != self.layers["identity"].status:
            headline += "; the evidence was not compared"
        return [*lines, headline]

    def _key(self) -> str:
        key = "Gaps are in Monte Carlo standard errors."
        if self.table["statistic"].str.startswith("clipped").any():
            key += " * Heavy tails, clipped at 1% and 99% on both sides."
        return key

    def __repr__(self) -> str:
        overview = self.overview()
        text = overview.to_string(float_format=number, max_rows=SHOWN_QUANTITIES)
        lines = [textwrap.fill(line, 100, subsequent_indent="  ") for line in self.lines()]
        return "\n".join([text, self._key(), *lines] if len(overview) else lines)

    def _repr_html_(self) -> str:
        *lines, verdict = self.lines()
        return as_html([verdict, *lines, self._key()], self.overview(), SHOWN_QUANTITIES)

    def plot(self, names: list[str] | None = None) -> Figure:
        """Exact densities over the draws, for the named parameters or those furthest off."""
        from linzoo.plots import densities

        layout, table = self.layout, self.table
        quantities, values = layout.quantities, layout.values(self.draws)
        if names is None:
            gaps = table["gap"].abs().groupby(table["quantity"]).max()
            furthest = np.argsort(-gaps.reindex(quantities, fill_value=0.0).to_numpy())
            names = [layout.labels[k] for k in sorted(furthest[:SHOWN_PANELS])]
        unknown = [name for name in names if name not in layout.labels]
        if unknown:
            choices = ", ".join(layout.labels[:20])
            raise ValueError(f"There are no draws of {unknown[0]!r}. Choose from {choices}.")

        failed, panels = set(table.loc[table["failed"], "quantity"]), []
        for name in names:
            k = layout.labels.index(name)
            owner, title = layout.owners[k], quantities[k]
            marginal, logged = owner.marginal(owner.labels.index(name)), bool(layout.logged[k])
            off = title in failed or name in failed
            panels.append(densities.Panel(title, marginal, values[:, k], logged, off))
        twin = "Simulated twin" if self.simulated else "Exact"
        return densities.over_draws(panels, f"{self.title}: {self.status}", twin)
