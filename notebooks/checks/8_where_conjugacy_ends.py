"""What lesson 8 claims, in its order."""

from numpy.testing import assert_allclose
from scipy import signal

from margins import assert_agrees, assert_near, assert_rate

# Scale mixtures, and the sampler by hand.
assert_allclose(marginals["Laplace"], stats.laplace.pdf(slope))
assert_allclose(marginals["HierarchicalScale"], stats.t(3).pdf(slope))
for end in (0, -1):
    assert max(marginals, key=lambda name: marginals[name][end]) == "Horseshoe"
assert_agrees(verdict)

# Two modes, or one.
for scaled, single in singles.items():
    by_quadrature = single.sampling_free().marginals[0]
    assert len(signal.find_peaks(by_quadrature.pdf(slopes))[0]) == (1 if scaled else 2)
    assert_allclose(single.marginal("x0").cdf(slopes), by_quadrature.cdf(slopes), atol=0.04)

# Profiles, where the moving estimate is largest.
ends = pd.DataFrame({name: fits[-1].posterior.mean[[1, -1]] for name, fits in profiles.items()}).T
assert list(ends.idxmax()) == ["Horseshoe", "Ridge"]
assert list(ends.idxmin()) == ["Ridge", "Horseshoe"]
assert ends.loc["Horseshoe", 0] > 0.95 * moving[-1]
for name in ("Laplace", "HierarchicalScale", "Horseshoe"):
    last = profiles[name][-1]
    # One idle estimate is exactly zero, so by symmetry its only error is rounding.
    standard_error = last.summary().mcse.iloc[1:11] + 1e-12
    assert_near(last.posterior.mean[1:], last.sampling_free().mean, standard_error)

# Coverage. The data sets are the same on every processor, and only the horseshoe is simulated.
for setting in settings:
    results = means.loc[setting]
    assert_rate(results.loc["Reference", "covers the largest"], 0.95, REPEATS)
    standard_error = errors.loc[(setting, "Reference"), "covers the others"]
    assert_near(results.loc["Reference", "covers the others"], 0.95, standard_error)
    assert (results[["width", "squared error"]].idxmax() == "Reference").all()

sparse, dense = means.loc["sparse"], means.loc["dense"]
assert 0.35 < sparse.loc["Ridge", "covers the largest"] < 0.65
assert sparse.loc["Horseshoe", "covers the largest"] > 0.87
assert sparse.loc["Horseshoe", "width"] < 0.8 * sparse.loc["Ridge", "width"]
assert sparse.loc["Horseshoe", "squared error"] < sparse.loc["Ridge", "squared error"] / 2
assert dense.loc["Ridge", "squared error"] < dense.loc["Horseshoe", "squared error"]
assert dense.loc["Horseshoe", "covers the others"] < 0.935
assert (dense.loc[["Ridge", "Horseshoe"], "covers the largest"] < 0.91).all()
