"""What a check can do with a model, whichever the twin: run NUTS, and bridge the evidence."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
from scipy import special

from linzoo.analytic.numerics import UNRELIABLE, EvidenceRefusedError
from linzoo.checking.draws.judging import Judgement
from linzoo.checking.verdict import Layer, Verdict
from linzoo.display import with_error
from linzoo.mcmc import nuts
from linzoo.mcmc.compression import Sampled
from linzoo.mcmc.density import Density
from linzoo.mcmc.settings import Settings
from linzoo.mcmc.traces import Trace

# A second run is this many times as long as the first.
LONGER = 4
# The evidence's error is itself an estimate, from a few hundred effective draws at worst.
EVIDENCE_DF = 50


class Sampler:
    """NUTS on one model. It keeps its runs, so that two twins can judge the same draws.

    `density` is a user's model. The zoo's own templates have none until they are run.
    """

    def __init__(
        self,
        run: Callable[[Settings], Sampled],
        given: Mapping[str, Any],
        seed: int,
        density: Density | None = None,
    ) -> None:
        self._run, self._settings, self.density = run, Settings.of(given, seed), density
        self._may_retry = given.get("draws") is None and given.get("tune") is None
        self._runs: list[Sampled] = []
        self.seed = self._settings.seed

    @classmethod
    def of(cls, density: Density, given: Mapping[str, Any], seed: int) -> Self:
        def run(settings: Settings) -> Sampled:
            return Sampled(nuts.sample(density, settings), density, density)

        return cls(run, given, seed, density)

    def first(self) -> Sampled:
        if not self._runs:
            self._runs.append(self._run(self._settings))
        return self._runs[0]

    def judged(
        self, judge: Callable[[Sampled], Judgement], worth_retrying: bool = True
    ) -> tuple[Sampled, Judgement]:
        """Only the chains' health calls for a second run, so that cannot add false alarms."""
        judgement = judge(self.first())
        if self._may_retry and worth_retrying and not judgement.healthy:
            draws, tune = LONGER * self._settings.draws, LONGER * self._settings.tune
            self._runs.append(self._run(replace(self._settings, draws=draws, tune=tune)))
            judgement = judge(self._runs[-1])
        runs = [each.run for each in self._runs]
        seconds = sum(run.seconds for run in runs), sum(run.compile_seconds for run in runs)
        timed = replace(judgement, verdict=replace(judgement.verdict, seconds=seconds))
        return self._runs[-1], timed


def trace_of(sampled: Sampled, names: Sequence[str]) -> Trace:
    run = sampled.run
    values = sampled.density.values(run.flat, names)
    chains = {k: x.reshape(*run.points.shape[:2], *x.shape[1:]) for k, x in values.items()}
    trace = Trace(chains, sampled.density.labels)
    trace.divergences = int(run.statistics["diverging"].sum())
    return trace


class Normalised(Protocol):
    @property
    def log_normaliser(self) -> tuple[float, float]: ...

    @property
    def has_evidence(self) -> bool: ...


@np.errstate(all="ignore")
def with_evidence(
    judgement: Judgement,
    twin: Normalised,
    bridged: Callable[[], tuple[float, float]],
    constant: float = 0.0,
) -> Verdict:
    """`constant` is what the arbitrary height of the model's improper prior adds to `bridged`."""
    verdict = judgement.verdict
    if not judgement.healthy:
        return verdict.with_layers(evidence=Layer("skipped", "it needs trustworthy draws"))
    try:
        exact, own_error = twin.log_normaliser
        estimate, error = bridged()
    except EvidenceRefusedError as reason:
        return verdict.with_layers(evidence=Layer("skipped", str(reason)))
    estimate -= constant
    what = "log evidence" if twin.has_evidence else "log normalising constant"
    values = with_error(exact, round(own_error, 3)), with_error(estimate, error)
    detail = f"{what} exact {values[0]}, sampled {values[1]}"
    if max(error, own_error) > UNRELIABLE:
        rough = Layer("skipped", f"bridge sampling is too rough to judge: {detail}")
        return verdict.with_layers(evidence=rough)

    gap = (estimate - exact) / np.hypot(error, own_error)
    p_value = 2 * special.stdtr(EVIDENCE_DF, -abs(gap))
    failed, layer = p_value < judgement.limit, Layer("pass", f"{detail} ({gap:+.1f})")
    if failed:
        reasons = "another prior, a dropped constant, or a region that the chains missed"
        if verdict.tested == "sampler":
            reasons = "a region that the chains missed, or draws from another model"
        layer = Layer("fail", layer.detail, (f"the evidence differs: {reasons}",))
    row = {"quantity": what, "statistic": "value", "exact": exact, "sampled": estimate}
    last = pd.DataFrame([{**row, "gap": gap, "p_value": p_value, "failed": failed}])
    table = pd.concat([verdict.table, last], ignore_index=True)
    return replace(verdict, table=table).with_layers(evidence=layer)
