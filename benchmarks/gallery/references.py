"""Each model's posterior by another route, mostly a long NUTS run on a form that suits NUTS."""

import time

import arviz as az
import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy.special import softmax

CHAINS, PILOT_DRAWS = 4, 1000
# A pilot is run again at the length that gives this effective size, if that is affordable.
EFFECTIVE_DRAWS, WORTH_REPEATING = 8000, 1.5
CPU_SECONDS = 10

# Any answer for these is wrong.
IMPROPER = {"improper_scale", "separation", "tied_mixture"}
# Half-Cauchy tails outlast the data, so these have no sd and their means no standard error.
NO_VARIANCE = {"horseshoe": {"local"}}


def compared(name, model):
    return [free.name for free in model.free_RVs if free.name not in NO_VARIANCE.get(name, ())]


def reference(name, model, cache):
    """ArviZ's summary of the free variables, with the run's share of divergent draws."""
    path = cache / f"{name}.csv"
    if not path.exists():
        names = compared(name, model)
        draws = ROUTES.get(name, nuts)(model, names)
        # ArviZ 1.3 mislabels a matrix's rows if an earlier variable shares its second dim.
        summary = pd.concat([az.summary(draws[[each]], round_to="none") for each in names])
        cache.mkdir(parents=True, exist_ok=True)
        summary.assign(divergent=draws.attrs["divergent"]).to_csv(path)
    return pd.read_csv(path, index_col=0)


def nuts(model, names):
    compiled = nutpie.compile_pymc_model(model, var_names=names)

    def run(draws):
        return nutpie.sample(
            compiled,
            draws=draws,
            tune=1000,
            chains=CHAINS,
            cores=1,
            seed=0,
            target_accept=0.95,
            save_warmup=False,
            progress_bar=False,
        )

    began = time.process_time()
    idata = run(PILOT_DRAWS)
    affordable = CPU_SECONDS / (time.process_time() - began)
    growth = min(EFFECTIVE_DRAWS / least_effective_size(idata, names), affordable)
    if growth > WORTH_REPEATING:
        idata = run(round(growth * PILOT_DRAWS))
    divergent = float(idata.sample_stats["diverging"].mean())
    return idata.posterior.to_dataset()[names].assign_attrs(divergent=divergent)


def least_effective_size(idata, names):
    sizes = az.ess(idata, var_names=names, method="bulk")
    return min(float(sizes[name].min()) for name in names)


def noncentred(model, names):
    with model.copy() as model:
        z = pm.Normal("z", dims=model.named_vars_to_dims["theta"])
    return nuts(pm.do(model, {"theta": model["mu"] + model["tau"] * z}), names)


def transformed_bound(model, names):
    """PyMC's default transform keeps NUTS from running into the bound."""
    with model.copy() as model:
        bounded = pm.TruncatedNormal("bounded", 0, 1000, upper=950)
    return nuts(pm.do(model, {"level": bounded}), names)


def swapped_labels(model, names):
    """A chain keeps one order of the labels. By symmetry, each order holds half the posterior."""
    draws = nuts(model, names)
    swapped = draws.roll(component=1)
    coins = np.random.default_rng(0).random((CHAINS, draws.sizes["draw"])) < 0.5
    return draws.where(xr.DataArray(coins, dims=("chain", "draw")), swapped)


def whitened_horseshoe(model, names):
    """Given the scales z is Gaussian. Measured from that Gaussian, it leaves no funnel."""
    with model.copy() as model:
        A = model["X"] * model["tau"] * model["local"] / model["sigma"]
        y = model.rvs_to_values[model["mpg"]] / model["sigma"]
        root = pt.linalg.cholesky(pt.eye(A.shape[1]) + A.T @ A)
        white = pm.Flat("white", dims="predictor")
        centre = pt.linalg.solve_triangular(root, A.T @ y, lower=True)
        z = pt.linalg.solve_triangular(root.T, centre + white, lower=False)
        pm.Potential("prior_and_jacobian", -0.5 * z @ z - pt.log(pt.diag(root)).sum())
    return nuts(pm.do(model, {"z": z}), names)


def whitened_steps(model, names):
    """The same for a random walk's steps, which are independent along its singular vectors."""
    y = model.rvs_to_values[model["flow"]].eval()
    U, singular, Vt = np.linalg.svd(np.tri(len(y)))
    with model.copy() as model:
        gain = singular * model["drift"] / model["sigma"]
        precision = 1 + gain**2
        centre = gain * (U.T @ (y - model["start"])) / model["sigma"] / precision
        rotated = centre + pm.Flat("white", dims="year") / pt.sqrt(precision)
        pm.Potential("prior_and_jacobian", -0.5 * (rotated**2 + pt.log(precision)).sum())
    return nuts(pm.do(model, {"steps": Vt.T @ rotated}), names)


def frequency_grid(model, names, count=40_000):
    """Independent draws from a grid of frequency and sigma, with the amplitudes integrated out."""
    days, y = model["days"].eval(), model.rvs_to_values[model["brightness"]].eval()
    frequency, sigma = np.linspace(0, 2, 20_001), np.linspace(0.3, 1.8, 151)
    angle = 2 * np.pi * np.outer(frequency, days)
    waves = np.stack([np.sin(angle), np.cos(angle)], axis=1)
    # Along the eigenvectors of the waves' Gram matrix the two amplitudes are independent.
    strength, axes = np.linalg.eigh(waves @ waves.mT)
    pull = np.einsum("fij,fi->fj", axes, waves @ y)[:, None] / sigma[:, None] ** 2
    precision = 1 + strength[:, None] / sigma[:, None] ** 2
    log_mass = 0.5 * (pull**2 / precision - np.log(precision)).sum(axis=-1)
    log_mass -= len(y) * np.log(sigma) + 0.5 * (y @ y) / sigma**2 + 0.5 * sigma**2

    rng = np.random.default_rng(0)
    cells = rng.choice(log_mass.size, count, p=softmax(log_mass).ravel())
    f, s = np.unravel_index(cells, log_mass.shape)
    rotated = rng.normal(pull[f, s] / precision[f, s], precision[f, s] ** -0.5)
    a, b = np.einsum("nij,nj->in", axes[f], rotated)
    draws = {"frequency": frequency[f], "a": a, "b": b, "sigma": sigma[s]}
    chains = {name: (("chain", "draw"), draws[name].reshape(CHAINS, -1)) for name in names}
    return xr.Dataset(chains, attrs={"divergent": 0.0})


ROUTES = {
    "eight_schools": noncentred,
    "logistic_funnel": noncentred,
    "far_bound": transformed_bound,
    "label_switching": swapped_labels,
    "horseshoe": whitened_horseshoe,
    "local_level": whitened_steps,
    "unknown_frequency": frequency_grid,
}
