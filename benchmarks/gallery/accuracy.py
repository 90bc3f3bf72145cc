"""Whether the twin answers, and how far its answer lies from the reference."""

import time
import traceback

import numpy as np
import pandas as pd
from scipy import stats
from tabulation import table

import linzoo as lz
from gallery.references import IMPROPER, compared, reference

# The chance that a right answer is called wrong, over all of one model's means and sds.
FALSE_ALARM = 0.001
HEADER = [
    "Model",
    "Outcome",
    "Values: exact + other",
    "CPU s",
    "Largest gap: sds, z",
    "Reference ESS",
]
METHODS = {"closed form": "closed form", "quadrature": "grid", "importance sampling": "sampled"}


def report(models, cache):
    reasons = {}
    table(HEADER, (row(name, build, cache, reasons) for name, build in models.items()))
    table(["Model", "Reason given"], ([f"`{name}`", why] for name, why in reasons.items()))


def row(name, build, cache, reasons):
    """A model that gets no answer is entered in `reasons`."""
    model, title = build(), f"`{name}`: {cell(build.__doc__)}"
    began = time.process_time()
    try:
        twin = lz.twin(model, progress=False)
        ours = twin.summary(names=compared(name, model))
    except lz.NoTwinError as refusal:
        reasons[name] = cell(str(refusal))
        return [title, "refused", "", seconds_since(began), "", ""]
    except Exception as error:
        traceback.print_exc()
        reasons[name] = cell(repr(error))
        return [title, "**crashed**", "", seconds_since(began), "", ""]
    work = ["{:,} + {:,}".format(*sizes(model, twin.gaussian)), seconds_since(began)]
    if name in IMPROPER:
        return [title, "**wrong**: improper", *work, "", ""]

    theirs = reference(name, build(), cache)
    in_sds, in_errors = gaps(ours, theirs, twin.solution.tolerance)
    limit = stats.norm.isf(FALSE_ALARM / (2 * len(in_errors)))
    outcome = "agrees" if in_errors.max() < limit else f"**wrong**: {in_errors.idxmax()}"
    outcome += f", {METHODS[twin.method]}"
    if withheld := in_errors.isna().sum():
        outcome += f", {withheld} withheld"
    quality = f"{theirs.ess_bulk.min():,.0f}"
    if divergent := theirs.divergent.iloc[0]:
        quality += f", {100 * divergent:.1g}% divergent"
    return [title, outcome, *work, f"{in_sds.max():.3f}, {in_errors.max():.1f}", quality]


def sizes(model, gaussian):
    """How many unconstrained values the twin integrated exactly, and how many it did not."""
    point = model.initial_point()
    size = {free.name: point[model.rvs_to_values[free].name].size for free in model.free_RVs}
    exact = sum(size[name] for name in gaussian)
    return exact, sum(size.values()) - exact


def gaps(ours, theirs, tolerance):
    """Of every mean and sd: in posterior sds, and in the two sides' standard errors together."""
    ours = ours.loc[theirs.index]
    # The twin states no error for an sd, and under sampling it can be far above the mean's. It is
    # taken as that of normal draws whose mean meets the tolerance.
    our_sd_error = np.maximum(ours.mcse, tolerance * ours.sd) / np.sqrt(2)
    gap = pd.concat({moment: (ours[moment] - theirs[moment]).abs() for moment in ["mean", "sd"]})
    error = pd.concat(
        {
            "mean": np.hypot(theirs.mcse_mean, ours.mcse),
            "sd": np.hypot(theirs.mcse_sd, our_sd_error),
        }
    )
    return gap.div(theirs.sd, level=1), gap / error


def seconds_since(began):
    return f"{time.process_time() - began:.1f}"


def cell(text):
    return " ".join(text.split()).replace("|", r"\|")
