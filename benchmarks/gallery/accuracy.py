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
    "Method, or reason",
    "Gaussian values",
    "Other values",
    "CPU s",
    "Largest gap, sds",
    "Largest gap, standard errors",
    "Reference: least ESS, divergent",
]


def report(models, cache):
    table(HEADER, (row(name, build, cache) for name, build in models.items()))


def row(name, build, cache):
    model = build()
    began = time.process_time()
    try:
        twin = lz.twin(model, progress=False)
        ours = twin.summary(names=compared(name, model))
    except lz.NoTwinError as refusal:
        return unanswered(name, "refused", str(refusal), began)
    except Exception as error:
        traceback.print_exc()
        return unanswered(name, "**crashed**", repr(error), began)
    work = [twin.method, *sizes(model, twin.gaussian), seconds_since(began)]
    if name in IMPROPER:
        return [name, "**wrong**: improper", *work, "", "", ""]

    theirs = reference(name, build(), cache)
    in_sds, in_errors = gaps(ours, theirs)
    limit = stats.norm.isf(FALSE_ALARM / (2 * len(in_errors)))
    outcome = "**wrong**" if in_errors.max() > limit else "agrees"
    if withheld := in_errors.isna().sum():
        outcome += f", {withheld} withheld"
    return [
        name,
        outcome,
        *work,
        f"{in_sds.max():.3f}",
        f"{in_errors.max():.1f} ({cell(' of '.join(in_errors.idxmax()))})",
        f"{theirs.ess_bulk.min():,.0f}, {theirs.divergent.iloc[0]:.2%}",
    ]


def unanswered(name, outcome, reason, began):
    return [name, outcome, cell(reason), "", "", seconds_since(began), "", "", ""]


def sizes(model, gaussian):
    """How many unconstrained values the twin integrated exactly, and how many it did not."""
    point = model.initial_point()
    size = {free.name: point[model.rvs_to_values[free].name].size for free in model.free_RVs}
    exact = sum(size[name] for name in gaussian)
    return exact, sum(size.values()) - exact


def gaps(ours, theirs):
    """Of every mean and sd: in posterior sds, and in the two sides' standard errors together."""
    ours = ours.loc[theirs.index]
    our_error = ours.get("mcse", 0.0)
    gap = pd.concat({moment: (ours[moment] - theirs[moment]).abs() for moment in ["mean", "sd"]})
    error = pd.concat(
        {
            "mean": np.hypot(theirs.mcse_mean, our_error),
            # The twin states the error of a mean. A normal's sd has half that variance.
            "sd": np.hypot(theirs.mcse_sd, our_error / np.sqrt(2)),
        }
    )
    return gap.div(theirs.sd, level=1), gap / error


def seconds_since(began):
    return f"{time.process_time() - began:.1f}"


def cell(text):
    return " ".join(text.split()).replace("|", r"\|")
