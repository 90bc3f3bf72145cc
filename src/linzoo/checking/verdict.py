"""The outcome of a cross-check, and how it reads."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from linzoo.analytic.numerics import Array, Draws
from linzoo.display import as_html, number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from linzoo.plots.densities import Marginal


type Status = Literal["pass", "fail", "inconclusive"]
type Tested = Literal["model and sampler", "sampler"]
TESTED: dict[Tested, str] = {
    "model and sampler": "the model and its sampler, against a twin that shares no code with them",
    "sampler": "the sampler alone; this twin reads the model, so it shares any slip in it",
}
SHOWN_QUANTITIES, SHOWN_FAILURES, SHOWN_PANELS = 24, 6, 12
# A wild draw's gap can have hundreds of digits.
LONG_GAP = 1e6


@dataclass(frozen=True)
class Layer:
    """`findings` say in plain words what is off, or why nothing can be said."""

    status: Status | Literal["skipped"]
    detail: str
    findings: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Shown:
    """The values that a verdict can plot, with a column of draws and a marginal for each.

    `quantities` is what is compared of each, which is its log if it is `logged`. `listed` is those
    of them that the overview holds.
    """

    labels: list[str]
    quantities: list[str]
    logged: NDArray[np.bool_]
    values: Array
    marginal: Callable[[int], Marginal]
    listed: list[str]


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """Whether a model or its draws agree with the twin.

    Attributes:
        title: what the draws were checked against.
        tested: "model and sampler" by a twin from the zoo, or "sampler" by an automatic one.
        simulated: whether that twin has Monte Carlo error of its own.
        layers: "identity", "draws" and "evidence".
        table: every comparison, with its exact and sampled values, the gap in standard errors,
            its p-value, and whether that fails after correcting for their number.
        divergences: None when the sampler reported none of that kind.
        seconds: the time that NUTS took to sample and to compile, if it was run here.
    """

    title: str
    tested: Tested
    simulated: bool
    layers: Mapping[str, Layer]
    table: pd.DataFrame
    shown: Shown
    draws: Draws
    effective_draws: float
    r_hat: float
    divergences: int | None
    seconds: tuple[float, float] | None = None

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

    def with_layers(self, **layers: Layer) -> Verdict:
        return replace(self, layers={**self.layers, **layers})

    def overview(self) -> pd.DataFrame:
        """Each parameter's mean and sd, as exact, sampled and gap. Group effects are left out."""
        table, parts = self.table[self.table["quantity"].isin(self.shown.listed)], {}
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
        count = len(self.shown.values)
        health = f"{self.effective_draws:,.0f} effective of {count:,}, R-hat {self.r_hat:.3f}"
        if self.divergences is not None:
            health += f", {self.divergences:,} divergences"
        lines = [f"Tested: {TESTED[self.tested]}"]
        lines += [
            f"{name.capitalize()}: {layer.status}; {layer.detail}"
            for name, layer in self.layers.items()
        ]
        lines.append(f"Sampler: {health}")
        failed = self.table[self.table["failed"]].sort_values("p_value").head(SHOWN_FAILURES)
        for _, row in failed.iterrows():
            values = f"exact {number(row['exact'])}, sampled {number(row['sampled'])}"
            gap = format(row["gap"], "+.1f" if abs(row["gap"]) < LONG_GAP else "+.1e")
            lines.append(f"Off: {row['quantity']}, {row['statistic']}: {values} ({gap})")
        lines += [f"Why: {finding}." for finding in self.findings]
        headline = f"Verdict: {self.status}"
        identity, evidence = (self.layers[name].status for name in ("identity", "evidence"))
        had_model = identity != "skipped" or self.tested == "sampler"
        if identity == "inconclusive":
            headline += "; the model's density could not be compared"
        elif self.passed and had_model and evidence == "skipped":
            headline += "; the evidence was not compared"
        return [*lines, headline]

    def _key(self) -> str:
        key = "Gaps are in Monte Carlo standard errors."
        if self.tested == "sampler":
            key += " Exact values are from the twin's draws."
        if self.table["statistic"].str.startswith("clipped").any():
            key += " * Heavy tails, clipped at 1% and 99% on both sides."
        return key

    def __repr__(self) -> str:
        overview = self.overview()
        text = overview.to_string(float_format=number, max_rows=SHOWN_QUANTITIES)
        key, *lines = (
            textwrap.fill(line, 100, subsequent_indent="  ")
            for line in [self._key(), *self.lines()]
        )
        return "\n".join([text, key, *lines] if len(overview) else lines)

    def _repr_html_(self) -> str:
        *lines, verdict = self.lines()
        return as_html([verdict, *lines, self._key()], self.overview(), SHOWN_QUANTITIES)

    def plot(self, names: list[str] | None = None) -> Figure:
        """Exact densities over the draws, for the named parameters or those furthest off."""
        from linzoo.plots import densities

        shown, table, quantities = self.shown, self.table, self.shown.quantities
        if names is None:
            gaps = table["gap"].abs().groupby(table["quantity"]).max()
            furthest = np.argsort(-gaps.reindex(quantities, fill_value=0.0).to_numpy())
            names = [shown.labels[k] for k in sorted(furthest[:SHOWN_PANELS])]
        unknown = [name for name in names if name not in shown.labels]
        if unknown:
            choices = ", ".join(shown.labels[:20])
            raise ValueError(f"There are no draws of {unknown[0]!r}. Choose from {choices}.")

        failed, panels = set(table.loc[table["failed"], "quantity"]), []
        for name in names:
            k = shown.labels.index(name)
            title, marginal, logged = quantities[k], shown.marginal(k), bool(shown.logged[k])
            off = title in failed or name in failed
            panels.append(densities.Panel(title, marginal, shown.values[:, k], logged, off))
        twin = "Simulated twin" if self.simulated or self.tested == "sampler" else "Exact"
        return densities.over_draws(panels, f"{self.title}: {self.status}", twin)
