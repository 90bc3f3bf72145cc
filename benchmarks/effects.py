"""Average effects beside their peers. Run `./run python benchmarks/effects.py`.

It needs the `benchmark` extra. The first table is agreement with marginaleffects on a statsmodels
fit, and the second is time beside `bambi.interpret`, with both models fitted beforehand.
"""

import logging
import warnings

import bambi as bmb
import marginaleffects as me
import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from speed import clock, row, seconds
from tabulation import speed_header, table

import linzoo as lz

# marginaleffects finds a column only where it stands outside a spline, hence x:z. It learns a
# spline's knots again from the rows that it has shifted, so here they are given.
FORMULAS = [
    "y ~ x * g + z",
    "y ~ np.log(x) * z + I(x**2):g",
    "y ~ bs(x, knots=[2, 3], lower_bound=0, upper_bound=5) * g + x:z",
    "y ~ 0 + cr(x, knots=[2, 3], lower_bound=1, upper_bound=4) + g:z + x:z",
    "np.log(y) ~ np.sqrt(x) * g",
]


def simulated(n):
    rng = np.random.default_rng(0)
    x, z, g = rng.uniform(1, 4, n), rng.normal(size=n), rng.choice(list("abc"), n)
    y = 10 + x**2 * (1 + (g == "b")) + z + rng.normal(size=n)
    return pd.DataFrame({"x": x, "z": z, "g": pd.Categorical(g), "y": y})


def agreement():
    """marginaleffects takes slopes by differences, which limits how well they can agree."""
    data, rows = simulated(300), []
    for formula in FORMULAS:
        fit, model = lz.fit(formula, data), smf.ols(formula, data).fit()
        pairs = [
            (fit.effects("x"), me.avg_slopes(model, variables="x")),
            (fit.effects("x", by="g"), me.avg_slopes(model, variables="x", by="g")),
            (fit.effects("g"), me.avg_comparisons(model, variables={"g": "pairwise"})),
            (fit.means("g"), me.avg_predictions(model, variables="g", by="g")),
        ]
        gaps = [np.abs(ours["mean"] / theirs["estimate"].to_numpy() - 1) for ours, theirs in pairs]
        rows.append([f"`{formula}`", *(f"{gap.max():.0e}" for gap in gaps)])
    table(["Largest relative gap", "Slope", "Slope by group", "Differences", "Means"], rows)


def speed():
    formula = "y ~ np.log(x) * g + z"
    speed_header()
    for n in (300, 5000):
        data = simulated(n)
        fit, model = lz.fit(formula, data), bmb.Model(formula, data)
        idata = model.fit(inference_method="nutpie", chains=4, random_seed=1, progressbar=False)
        for name, peer in (("x", bmb.interpret.slopes), ("g", bmb.interpret.comparisons)):
            ours = seconds(lambda fit=fit, name=name: fit.effects(name))
            call = (peer, model, idata, name)
            theirs = seconds(lambda call=call: call[0](*call[1:], average_by="all").summary)
            row(
                f"`effects({name!r})`, {n:,} rows", f"`interpret.{peer.__name__}`", ours, theirs, 20
            )
    print()
    rows = []
    for n in (10**4, 10**5, 10**6):
        fit = lz.fit(formula, simulated(n))
        times = [seconds(lambda fit=fit, name=name: fit.effects(name)) for name in "xg"]
        rows.append([f"{n:,}", *map(clock, times)])
    table(["Rows", "A slope", "Differences"], rows)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    agreement()
    speed()
