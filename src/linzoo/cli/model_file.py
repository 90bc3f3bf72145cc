"""`linzoo check --model`: a user's file, against a pair or against its own automatic twin."""

import inspect
import runpy
import sys
import textwrap
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from linzoo.analytic.numerics import NoTwinError, Simulation
from linzoo.checking.variables import Names, OtherVariablesError
from linzoo.checking.verdict import Layer, Status, Verdict
from linzoo.cli.template import first_line
from linzoo.estimates.observed import Observed
from linzoo.estimates.solved import Solved
from linzoo.priors.families import InZoo, as_plain_data
from linzoo.priors.zoo import ZOO, prior_named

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
            module = runpy.run_path(path)
        except Exception as error:
            raise ValueError(f"Running {path} failed: {type(error).__name__}: {error}") from error
        build = module.get("build")
        if not callable(build):
            raise ValueError(f"{path} must define build(X, y, ...), as `linzoo template` shows.")
        self.path, self._build, self.keywords = path, build, inspect.signature(build).parameters
        self._docstring: str = module["__doc__"] or ""

    def namesake(self) -> type[InZoo] | None:
        """The pair that the file is named after."""
        try:
            return prior_named(Path(self.path).stem)
        except ValueError:
            return None

    def against(self, solved: Solved, names: Names) -> tuple[Verdict | None, str]:
        """The verdict of the pair that the file is to match, and what follows if they differ.

        There is no verdict if the model lacks the pair's variables.
        """
        from linzoo.checking.with_model import check_model

        solved.posterior.require_noise("posterior to check")
        sampler = self._sampler(solved, solved.fixed_prior.hyperparameters, solved.seed)
        verdict = None
        try:
            verdict = check_model(solved, None, sampler, names)
            if verdict.layers["identity"].status == "pass":
                return verdict, ""
            difference = self._difference(solved, verdict.layers["identity"])
        except OtherVariablesError as error:
            difference = self._difference(solved, error)
        news = (
            f"{difference} It was to match that pair, so this check cannot pass. If you meant the "
            "change, leave out --prior and give the file a name that is no pair's."
        )
        return verdict, self._against_itself(sampler, news)[1]

    def alone(self, observed: Observed, seed: int) -> tuple[Status, str]:
        """No pair was asked for, so the model is free to differ from the template that it was."""
        from linzoo.checking.with_model import check_identity, check_model

        self._require_use_of(observed)
        origin = next((x for x in ZOO if self._docstring.startswith(first_line(x.name))), None)
        if origin is None:
            news = (
                f"{self.path} does not open as any template does, so only its sampler is checked. "
                'If it should be a model of the zoo, say which, such as --prior "ridge".'
            )
            return self._against_itself(self._sampler(observed, {}, seed), news)

        print(f"{self.path}: comparing it with {origin.name}, its template", file=sys.stderr)
        try:
            solved = self._solve(origin, observed, seed)
            solved.posterior.require_noise("posterior to check")
        except ValueError as error:
            news = f"{self.path} cannot be compared with {origin.__name__}, its template. {error}"
            return self._against_itself(self._sampler(observed, {}, seed), news)
        sampler = self._sampler(solved, solved.fixed_prior.hyperparameters, seed)
        assert sampler.density is not None
        # The identity needs no draws, so a model with no twin is refused before any sampling.
        try:
            identity = check_identity(solved, sampler.density, {}, seed).layer
            if identity.status == "pass":
                verdict = check_model(solved, None, sampler, {})
                return verdict.status, f"\n== {self.path} is still {solved.prior!r} ==\n{verdict}"
            difference = self._difference(solved, identity)
        except OtherVariablesError as error:
            difference = self._difference(solved, error)
        news = (
            f"{difference} So only its sampler is checked. If you did not mean the change, add "
            f"--prior {origin.name} to see its effect."
        )
        return self._against_itself(sampler, news)

    def _require_use_of(self, observed: Observed) -> None:
        """A model that ignored these would agree with its own twin all the same."""
        rows = observed.rows()
        given = {"groups": rows.groups or None, "weights": rows.weights, "counts": rows.counts}
        for name, value in given.items():
            if value is not None and not self._takes(name):
                raise ValueError(f"The data have {name}, and your build() takes no `{name}`.")

    def _solve(self, pair: type[InZoo], observed: Observed, seed: int) -> Solved:
        """The file's own defaults stand, since the user may have edited them."""
        prior = pair.suited_to(observed.summary, observed.design.intercept)
        shared = [self.keywords[name] for name in prior.keywords if name in self.keywords]
        prior = replace(prior, **{x.name: x.default for x in shared if x.default is not x.empty})
        return Solved.of(replace(observed.reading, rows=observed.rows()), prior, Simulation(seed))

    def _difference(self, solved: Solved, sign: Layer | OtherVariablesError) -> str:
        """`sign` is an identity that did not pass, or the reason why it could not be tried."""
        different = f"a different model from {type(solved.prior).__name__}"
        if isinstance(sign, OtherVariablesError):
            return f"{self.path} is now {different}, with other variables. {sign}"
        is_now = "is now" if sign.status == "fail" else "may now be"
        return f"{self.path} {is_now} {different}; {(sign.findings or [sign.detail])[0]}."

    def _against_itself(self, sampler: "Sampler", news: str) -> tuple[Status, str]:
        from linzoo.checking.automatic import check_sampler
        from linzoo.mcmc.twin.solution import Solution

        assert sampler.density is not None
        print(f"{self.path}: solving its own twin, and checking its sampler", file=sys.stderr)
        heading = f"\n{_wrapped(news)}\n\n== {self.path}, against its own twin =="
        try:
            solution = Solution.of(sampler.density.model, Simulation(sampler.seed))
        except NoTwinError as reason:
            refusal = _wrapped(f"It has no twin, so its sampler is unchecked. {reason}")
            return "inconclusive", f"{heading}\n{refusal}\nVerdict: inconclusive"
        verdict = check_sampler(solution, sampler)
        return verdict.status, f"{heading}\n{verdict}"

    def _takes(self, name: str) -> bool:
        takes_any = any(each.kind is each.VAR_KEYWORD for each in self.keywords.values())
        return takes_any or name in self.keywords

    def _sampler(self, observed: Observed, settings: Mapping[str, Any], seed: int) -> "Sampler":
        """Call `build` with whichever of a template's keywords it takes."""
        from linzoo.checking.sampling import Sampler
        from linzoo.mcmc.density import Density
        from linzoo.mcmc.templates import arguments

        rows = observed.rows()
        offered = {**settings, **arguments(observed, rows)}
        if rows.groups:
            offered["groups"] = [as_plain_data(each) for each in rows.groups]
        given = {name: value for name, value in offered.items() if self._takes(name)}
        keywords = list(self.keywords.values())[2:]
        required = [x.name for x in keywords if x.default is x.empty and x.kind in NAMED]
        if lacking := [name for name in required if name not in given]:
            raise ValueError(
                f"Your build() needs {lacking[0]}, which neither the formula nor --prior supplies. "
                "Give it a default, or in Python call lz.twin(build(...)).crosscheck()."
            )
        try:
            model = self._build(rows.X, rows.y, **given)
        except Exception as error:
            raise ValueError(f"Your build() failed: {type(error).__name__}: {error}") from error
        if not hasattr(model, "free_RVs"):
            raise ValueError(f"Your build() must return its pm.Model; got {type(model).__name__}.")
        return Sampler.of(Density(model), {}, seed)


def _wrapped(text: str) -> str:
    return textwrap.fill(text, WIDTH, break_on_hyphens=False)
