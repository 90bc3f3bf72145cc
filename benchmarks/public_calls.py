"""Every public method and command, as `sweep.py` meters them.

Each list gives the name and the call of one method at a time. A later call may use what an earlier
one made, and such an earlier one is in `PREREQUISITES`.
"""

import contextlib
import io
import pickle
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import linzoo as lz
from linzoo.cli import main
from linzoo.data import read_formula
from linzoo.sklearn import BayesianRegressor
from linzoo.testing import assert_matches

PREREQUISITES = {
    *("fit", "save", "fit_arrays", "select", "fit, proper", "crosscheck(draws)", "twin"),
    *("twin's draws", "compiling", "sample_nuts"),
}
# A Gibbs twin gets the same number of sweeps at both sizes, and NUTS the same number of draws.
GIBBS, SWEEPS = ("laplace", "hierarchical_scale", "horseshoe"), 1000
NUTS = {"draws": 250, "tune": 200, "chains": 2}
PROPER = {"a0": 2, "b0": 1, "intercept_precision": 0.01, "sd": 10, "sigma": None}


@dataclass
class Job:
    """One pair on one table. `made` has the result of each call so far that is a prerequisite."""

    rows: pd.DataFrame
    kind: type
    groups: str
    folder: Path

    def __post_init__(self):
        self.made, self.file = {}, self.folder / "rows.csv"
        self.rows.to_csv(self.file, index=False)
        self.terms = f" + {self.groups}" if self.kind.takes_groups else ""
        self.formula = self.columns() + self.terms
        self.prior = self.kind.suited_to(read_formula(self.columns(), self.rows).summary, True)
        self.options = {"progress": False, "max_sweeps": SWEEPS if self.gibbs else None}

    @property
    def gibbs(self):
        return self.kind.name in GIBBS

    @property
    def stands_for_all(self):
        """Some calls add the same work under every prior, and commands have no cap on sweeps."""
        return self.kind is lz.Ridge or self.terms == " + (1|g)"

    def columns(self, most=None):
        return " + ".join(["y ~ kind", *self.rows.filter(regex=r"^x").columns[:most]])

    def fit(self, formula=None, prior=None):
        return lz.fit(formula or self.formula, self.rows, prior or self.prior, **self.options)

    def command(self, name, *more):
        return partial(command, name, self.file, self.formula, *more, "--prior", self.kind.name)


def command(*arguments):
    """What the command prints."""
    with (
        contextlib.redirect_stdout(io.StringIO()) as out,
        contextlib.redirect_stderr(io.StringIO()),
    ):
        # A status of 1 is a check that ran, and did not pass.
        if main([str(each) for each in arguments]) == 2:
            raise ValueError("The command was refused.")
    return out.getvalue()


def exact(job):
    """All that needs no PyMC."""
    yield "fit", job.fit
    if fit := job.made.get("fit"):
        for calls in (estimates, predictions, checks, files, from_arrays):
            yield from calls(job, fit)
    if job.kind is lz.GPrior:
        yield from selection(job)


def estimates(job, fit):
    yield "summary", fit.summary
    yield "repr", partial(repr, fit)
    yield "html", fit._repr_html_
    yield "scales", fit.scales
    yield "marginal", lambda: fit.marginal("x0").interval(0.9)
    yield "marginal draws", lambda: fit.marginal("sigma").rvs(1000)
    yield "mode", lambda: (fit.mode, fit.classical_penalty)
    yield "evidence", lambda: (fit.log_evidence, fit.log_evidence_error)
    yield "cov", lambda: fit.posterior.cov
    yield "logpdf", lambda: fit.posterior.logpdf(fit.posterior.mean)
    yield "draws", partial(fit.draws, 1000)
    yield "contrast", partial(fit.contrast, "x0 - x1")
    yield "means", partial(fit.means, "kind")
    yield "effects", partial(fit.effects, "x0", by="kind")
    yield "r2", fit.r2
    yield "plot_coefficients", fit.plot_coefficients
    if job.terms:
        yield "group_effects", fit.group_effects
        yield "plot_group_effects", fit.plot_group_effects


def predictions(job, fit):
    rows, some = job.rows, job.rows[:20]
    yield "predict", partial(fit.predict, rows)
    yield "predict, no noise", partial(fit.predict, rows, noise=False)
    yield "predict, 99.9%", partial(fit.predict, rows[:2000], 0.999)
    yield "joint draws", lambda: fit.predictive(rows).rvs(40, 0)
    yield "joint cov", lambda: fit.predictive(some).cov
    yield "joint density", lambda: fit.predictive(some).logpdf(some["y"] + 1)
    yield "joint marginal", lambda: fit.predictive(rows).marginal(0).median()
    yield "parameter_variance", lambda: fit.predictive(rows).parameter_variance
    yield "draws, predictive", partial(fit.draws, 40, predictive=True)
    yield "plot_predictive", partial(fit.plot_predictive, "x0")
    if job.terms:
        yield "predict, new levels", partial(fit.predict, rows.eval("g = -g"), new_levels=True)
    if job.stands_for_all:
        logged = job.formula.replace("y", "log(y + 100)", 1)
        yield "predict, response", lambda: job.fit(logged).predict(rows, scale="response")


def checks(job, fit):
    labels, simpler = job.rows["g"].to_numpy(), job.columns(1) + job.terms
    yield "loo", fit.loo
    yield "ppc", fit.ppc
    yield "penalty_curve", fit.penalty_curve
    if job.terms or job.kind is lz.Ridge:
        yield "loo(by=)", partial(fit.loo, by=labels)
    if job.stands_for_all:
        yield "ppc(statistics)", partial(fit.ppc, {"least": np.min})
        yield "plot_ppc", fit.plot_ppc
        yield "plot_penalty_curve", fit.plot_penalty_curve
        yield "compare", lambda: lz.compare({"all": fit, "one": job.fit(simpler)})
        yield "compare(by=)", lambda: lz.compare({"all": fit, "one": job.fit(simpler)}, by=labels)
        yield "linzoo compare", job.command("compare", simpler)


def files(job, fit):
    saved = job.folder / "fit"
    yield "with_data", lambda: fit.with_data(job.rows).rows()
    yield "update", partial(fit.update, job.rows[:20])
    yield "save", partial(fit.save, saved)
    yield "load", partial(lz.load, saved)
    yield "pickle", lambda: pickle.loads(pickle.dumps(fit))
    yield "linzoo predict", partial(command, "predict", saved, job.file)
    if job.stands_for_all:
        yield "linzoo fit", job.command("fit", "--effects", "--json", "--save", job.folder / "own")
        yield "linzoo fit --report", job.command("fit", "--report", job.folder / "page.html")
        yield "linzoo template", partial(command, "template", job.kind.name)
    if job.terms == " + (1|g)":
        yield "linzoo fit --group-effects", job.command("fit", "--group-effects")


def from_arrays(job, fit):
    """The columns are made orthogonal, if there are rows enough, as `sampling_free` needs."""
    if job.terms:
        return
    X, y = fit.rows().X.astype(float), fit.rows().y
    if len(X) > X.shape[1]:
        X = np.linalg.qr(X - X.mean(axis=0)).Q * np.sqrt(len(X))
    yield "fit_arrays", partial(lz.fit_arrays, X, y, job.prior, **job.options)
    if job.gibbs and "fit_arrays" in job.made:
        yield "sampling_free", lambda: job.made["fit_arrays"].sampling_free().mean
    if job.stands_for_all:
        estimator = BayesianRegressor(job.prior)
        yield "BayesianRegressor", lambda: estimator.fit(X, y).predict(X, return_std=True)


def selection(job):
    # Its work doubles with each term, so it grows faster than any case allows for.
    yield "select", partial(lz.select, job.columns(15), job.rows)
    if found := job.made.get("select"):
        yield "its repr", partial(repr, found)
        yield "its summary", found.summary
        yield "its predict", partial(found.predict, job.rows)
        yield "its joint draws", lambda: found.predictive(job.rows).rvs(40, 0)
        yield "its contrast", partial(found.contrast, "x0 - x1")
        yield "its means", partial(found.means, "kind")
        yield "its effects", partial(found.effects, "x0")
        yield "its r2", found.r2
        yield "plot_inclusion", found.plot_inclusion


def with_pymc(job):
    """What builds or reads a template, and compiles nothing."""
    yield "fit", job.fit
    if not (fit := job.made.get("fit")):
        return
    yield "to_pymc", fit.to_pymc
    draws, model = fit.draws(2000), fit.to_pymc()
    yield "crosscheck(draws)", partial(fit.crosscheck, draws)
    yield "crosscheck(draws, model)", partial(fit.crosscheck, draws, model)
    if job.stands_for_all and (verdict := job.made.get("crosscheck(draws)")) is not None:
        yield "assert_matches", partial(passes, fit, draws)
        yield "verdict's text", lambda: (str(verdict), verdict.overview())
        yield "verdict's plot", verdict.plot

    proper = {each.name: PROPER[each.name] for each in fields(job.prior) if each.name in PROPER}
    yield "fit, proper", partial(job.fit, prior=replace(job.prior, **proper))
    if proper_fit := job.made.get("fit, proper"):
        yield "prior_predictive", partial(proper_fit.prior_predictive, 100)
        if job.stands_for_all:
            yield "plot_prior_predictive", proper_fit.plot_prior_predictive


def automatic(job):
    """The automatic twin of the pair's template."""
    yield "fit", job.fit
    if fit := job.made.get("fit"):
        yield "twin", partial(lz.twin, fit.to_pymc(), progress=False)
    if twin := job.made.get("twin"):
        yield "twin's summary", twin.summary
        yield "twin's draws", partial(twin.draws, 1000)
    if (draws := job.made.get("twin's draws")) is not None:
        yield "twin's crosscheck", partial(twin.crosscheck, draws)


def passes(fit, draws):
    with contextlib.suppress(AssertionError):
        assert_matches(fit, draws)


def with_nuts(job):
    yield "fit", job.fit
    if not (fit := job.made.get("fit")):
        return
    yield "compiling", partial(fit.sample_nuts, 4, tune=1, chains=1)
    yield "sample_nuts", partial(fit.sample_nuts, **NUTS)
    yield "crosscheck", partial(fit.crosscheck, **NUTS)
    if (draws := job.made.get("sample_nuts")) is not None:
        model = fit.to_pymc()
        yield "bridge_evidence", partial(lz.bridge_evidence, model, draws)
        if job.kind is lz.Ridge:
            yield "compare(models)", partial(lz.compare, {"exact": fit, "NUTS": (model, draws)})
    if job.kind is lz.Ridge:
        yield "linzoo check", job.command("check")
        yield "linzoo fit --check", job.command("fit", "--check")
    if job.stands_for_all:
        yield from model_files(job)


def model_files(job):
    """A printed template, and then the same as a stranger, which only its own twin can check."""
    printed, stranger = job.folder / "printed.py", job.folder / "stranger.py"
    text = command("template", job.kind.name)
    printed.write_text(text)
    stranger.write_text(text.replace('"""', '"""My own. ', 1))
    check = partial(command, "check", job.file, job.formula, "--model")
    yield "compiling a file", partial(check, printed)
    yield "linzoo check --model", partial(check, printed)
    yield "linzoo check --model, no pair's", partial(check, stranger)


STUDIES = {each.__name__: each for each in (exact, with_pymc, with_nuts, automatic)}
