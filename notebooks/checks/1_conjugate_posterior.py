"""What lesson 1 claims, in its order."""

from numpy.testing import assert_allclose

# Completing the square, at a point that is nothing special.
point = np.array([3.0, -2.0])
q = np.sum((y - X @ point) ** 2) + (point - beta_0) @ precision_0 @ (point - beta_0)
assert_allclose(q, (point - beta_n) @ precision_n @ (point - beta_n) + 2 * (b_n - b_0))
assert round(np.sqrt(b_0 / a_0), 1) == 0.3
assert_allclose(fit.posterior.location, beta_n)
assert_allclose(fit.posterior.precision, precision_n)
assert_allclose([fit.posterior.noise_shape, fit.posterior.noise_scale], [a_n, b_n])
row = fit.summary().loc["flipper"]
assert_allclose(row[["mean", "lower", "upper"]], [0.55, 0.19, 0.92], atol=0.0051)

# Phantom rows.
assert_allclose(coefficients, beta_n)
assert_allclose(b_0 + np.sum((y_all - X_all @ coefficients) ** 2) / 2, b_n)

# The example by hand.
assert_allclose([x5 @ x5, x5 @ y5, slope, b, b_twice], [10, 20, 4 / 3, 6.847, 11.291], atol=5e-4)
small = {
    value: lz.fit_arrays(x5[:, None], y5, lz.Ridge(value, standardize=False), intercept=False)
    for value in (0.01, 5, 1000)
}
assert_allclose([*small[5].posterior.location, small[5].posterior.noise_scale], [slope, b])
assert_allclose(on_grid, 2.5 / b, rtol=1e-6)
assert_allclose(shifted.posterior.noise_scale, b_n, rtol=1e-6)
# Near 1e17 a double is a multiple of 16, so no rounding can make the expanded form right.
assert abs(b_0 + expanded / 2 - b_n) > 0.3

# The t, and updating.
assert_allclose(row[["lower", "upper"]], by_hand)
for rows in orders.values():
    assert_allclose(one_at_a_time(rows).iloc[-1], at_once.loc["flipper"])
assert_allclose(relay, at_once)

# The reference prior.
assert_allclose(reference.marginal("flipper").interval(0.95), confidence)
assert_allclose([reference.posterior.df, vague.posterior.df], [6, 8])
assert np.ptp(vague.marginal("flipper").interval(0.95)) < np.ptp(confidence)

# Exercises 2 and 3.
for same in (lz.NIG(precision=1e-10, a0=-1), lz.NIG(precision=0)):
    assert_allclose(lz.fit("mass ~ flipper", few, same).summary(), reference.summary(), rtol=1e-6)
assert small[0.01].posterior.scale < small[5].posterior.scale > small[1000].posterior.scale
