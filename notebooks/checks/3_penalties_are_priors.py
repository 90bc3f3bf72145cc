"""What lesson 3 claims, in its order."""

from numpy.testing import assert_allclose

from margins import assert_near

# Least squares is noisy, and ridge is biased and steady.
assert X.shape == (442, 10)
assert set(pd.Series(ols.posterior.sd[1:], names).nlargest(2).index) == {"s1", "s2"}
assert table.s1.corr(table.s2) > 0.85
assert_near(
    plain[:, 4:6].mean(axis=0), ols.mode[5:7], plain[:, 4:6].std(axis=0) / len(plain) ** 0.5
)
assert np.all(np.abs(shrunk[:, 4:6].mean(axis=0)) < np.abs(ols.mode[5:7]) / 2)
assert np.all(shrunk[:, 4:6].std(axis=0) < plain[:, 4:6].std(axis=0) / 4)

# A normal prior gives ridge.
assert penalty == 30.25
for estimate in routes.values():
    assert_allclose(estimate, classical)
for value in (3, penalty, 300):
    ridge = lz.fit_arrays(X, y, lz.Ridge(value)).mode[1:]
    assert_allclose(ridge @ vectors / (ols.mode[1:] @ vectors), eigenvalues / (eigenvalues + value))

# A Laplace prior gives the lasso, whose zeros belong to the mode alone.
assert_allclose(laplace.mode[1:], lasso.coef_, atol=1e-6)
zero = laplace.mode[1:] == 0
gain = 2 * np.abs(X.T @ (y - laplace.mode[0] - X @ laplace.mode[1:]))
assert zero.any() and np.all(gain[zero] < laplace.classical_penalty)
assert_allclose(gain[~zero], laplace.classical_penalty)
assert np.all(laplace.draws().posterior["beta"] != 0)
assert zero[names.index("s4")] and laplace.marginal("s4").cdf(0) < 0.5
assert np.all(fits[-1].mode[1:] == 0) and np.all(fits[-1].posterior.mean[1:] != 0)

# Units: the share of the least-squares slope that each prior keeps.
unshrunk = position @ response / (position @ position)
assert unit_fits[1].posterior.mean[0] / unshrunk < 0.6
assert_allclose(1000 * unit_fits[1000].posterior.mean[0], unshrunk, rtol=1e-4)
assert_allclose(effects["Ridge, standardised"], classical[2])
assert np.abs(classical).argmax() == 2
assert effects["Ridge, columns as given"][0] < 0.01 * classical[2]
for label in ("HierarchicalScale, columns as given", "Horseshoe, columns as given"):
    assert_allclose(effects[label], classical[2], rtol=0.15)
