"""`linzoo check --model`: a user's file, against a pair or against its own automatic twin."""

import inspect
import runpy
import sys
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from linzoo.analytic.numerics import NoTwinError, Simulation
from linzoo.checking.variables import Names, OtherVariablesError
from linzoo.checking.verdict import Status, Verdict
from linzoo.estimates.observed import Observed
from linzoo.estimates.solved import Solved
from linzoo.priors.families import InZoo, as_plain_data
from linzoo.priors.zoo import prior_named

if TYPE_CHECKING:
    from linzoo.checking.sampling import Sampler

WIDTH = 100
NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


class ModelFile:
    """A Python file that defines `build(X, y, ...)`. `keywords` are that function's parameters."""

    def __init__(self, path: str) -> None:
        if not Path(path).is_file():
            raise ValueError(f"There is no file {path}.")
        sys.path.insert(0, str(Path(path).resolve().parent))
        try:
            build = runpy.run_path(path).get("build")
        except Exception as error:
            raise ValueError(f"Running {path} failed: {type(error).__name__}: {error}") from error
        if not callable(build):
            raise ValueError(f"{path} must define build(X, y, ...), as `linzoo template` shows.")
        self.path, self._build, self.keywords = path, build, inspect.signature(build).parameters

    def namesake(self) -> type[InZoo] | None:
        """The pair that the file is named after."""
        try:
            return prior_named(Path(self.path).stem)
        except ValueError:
            return None

    def against(self, solved: Solved, names: Names) -> tuple[Verdict | None, str]:
        """The pair's verdict, if the model has its variables, and what follows if they differ."""
        from linzoo.checking.with_model import check_model

        solved.posterior.require_noise("posterior to check")
        sampler = self._sampler(solved, solved.fixed_prior.hyperparameters, solved.seed)
        verdict, pair = None, type(solved.prior).__name__
        try:
            verdict = check_model(solved, None, sampler, names)
            identity = verdict.layers["identity"]
            if identity.status == "pass":
                return verdict, ""
            how = f"{identity.findings[0] if identity.findings else identity.detail}."
            is_now = "is now" if identity.status == "fail" else "may now be"
        except OtherVariablesError as error:
            how, is_now = f"its variables are not that pair's. {error}", "is now"
        news = (
            f"{self.path} {is_now} a different model from {pair}: {how} It was to match that pair, "
            "so this check cannot pass. If you meant the change, leave out --prior and give the "
            "file a name that is no pair's."
        )
        return verdict, self._against_itself(sampler, news)[1]

    def alone(self, observed: Observed, seed: int) -> tuple[Status, str]:
        news = (
            f"{self.path} is named after no pair and there is no --prior, so it is now a different "
            "model from any in the zoo, and only its sampler can be checked. If it should still be "
            'one of them, say which, such as --prior "ridge".'
        )
        return self._against_itself(self._sampler(observed, {}, seed), news)

    def _against_itself(self, sampler: "Sampler", news: str) -> tuple[Status, str]:
        from linzoo.checking.automatic import check_sampler
        from linzoo.mcmc.twin.solution import Solution

        assert sampler.density is not None
        print(f"{self.path}: solving its own twin, and checking its sampler", file=sys.stderr)
        heading = f"\n{textwrap.fill(news, WIDTH)}\n\n== {self.path}, against its own twin =="
        try:
            solution = Solution.of(sampler.density.model, Simulation(sampler.seed))
        except NoTwinError as reason:
            refusal = textwrap.fill(f"It has no twin, so its sampler is unchecked. {reason}", WIDTH)
            return "inconclusive", f"{heading}\n{refusal}"
        verdict = check_sampler(solution, sampler)
        return verdict.status, f"{heading}\n{verdict}"

    def _sampler(self, observed: Observed, settings: Mapping[str, Any], seed: int) -> "Sampler":
        """Call `build` with whichever of a template's keywords it takes."""
        from linzoo.checking.sampling import Sampler
        from linzoo.mcmc.density import Density
        from linzoo.mcmc.templates import arguments

        rows = observed.rows()
        takes_any = any(each.kind is each.VAR_KEYWORD for each in self.keywords.values())
        offered = {**settings, **arguments(observed, rows)}
        if rows.groups:
            offered["groups"] = [as_plain_data(each) for each in rows.groups]
        given = {name: x for name, x in offered.items() if takes_any or name in self.keywords}
        keywords = list(self.keywords.values())[2:]
        required = [x.name for x in keywords if x.default is x.empty and x.kind in NAMED]
        if lacking := [name for name in required if name not in given]:
            raise ValueError(
                f"Your build() needs {lacking[0]}, which neither the formula nor --prior supplies. "
                "Give it a default."
            )
        try:
            model = self._build(rows.X, rows.y, **given)
        except Exception as error:
            raise ValueError(f"Your build() failed: {type(error).__name__}: {error}") from error
        if not hasattr(model, "free_RVs"):
            raise ValueError(f"Your build() must return its pm.Model; got {type(model).__name__}.")
        return Sampler.of(Density(model), {}, seed)
