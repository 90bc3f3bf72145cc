"""What lesson 2 claims, in its order."""

from numpy.testing import assert_allclose

from margins import assert_rate

# The predictive t.
joint = stats.multivariate_t(X_new @ posterior.location, shape, df=posterior.df)
masses = predictive.rvs(5, random_state=rng)
assert_allclose(predictive.logpdf(masses), joint.logpdf(masses))
assert_allclose(table[["lower", "upper"]], table[["lower, by hand", "upper, by hand"]])
assert posterior.df == 10
assert_allclose(predictive.cov, 1.25 * shape)

# The parabola is lowest at the mean, and more birds flatten it.
lengths = pd.DataFrame({"flipper_length_mm": few.flipper_length_mm.mean() + np.arange(-20, 21)})
of_few = fit.predictive(lengths).parameter_variance
of_all = lz.fit("body_mass_g ~ flipper_length_mm", gentoo).predictive(lengths).parameter_variance
assert of_few.argmin() == 20 and np.all(of_all < of_few)
assert correlation[2, 3] > 0 > correlation[2, 0]

# Extrapolation and coverage.
assert_allclose(factor, [1.27, 7.27])
assert round(np.sqrt(factor[1]), 1) == 2.7
assert_rate(rates[0], 0.95, REPEATS)
assert_rate(rates[1], plug_in_coverage(x_new), REPEATS)
assert_allclose(plug_in_coverage(np.array([2, 10])), [0.91, 0.53], atol=0.005)

# Real birds.
assert_rate(real[0, 1], 2 / 3, splits)
assert_rate(real[:, 0], 0.95, splits)
assert by_depth.posterior.mean[1] > 0 and adelie.bill_depth_mm.mean() > gentoo.bill_depth_mm.max()
assert (adelie.body_mass_g < by_depth.predict(adelie).lower).all()
