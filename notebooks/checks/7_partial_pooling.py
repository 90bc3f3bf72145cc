"""What lesson 7 claims, in its order."""

from numpy.testing import assert_allclose

from margins import assert_rate

# The ends of the dial.
assert_allclose(thetas[0], 7.7, atol=0.05)
assert_allclose(given_tau(y, np.array([1e6]))[2][0], y)

# The posterior of tau, by hand and by linzoo.
assert probability.argmax() == 0 and (probability / prior_density).argmax() == 0
assert_allclose(probability[taus > 5].sum(), 0.25, atol=0.02)
assert_allclose(probability @ taus, tau_posterior.mean(), rtol=1e-4)
assert_allclose(pooled, gains["mean"], rtol=1e-4)
assert round(pooled[0]) == 9 and np.all(gains.upper - gains.lower < 2 * 1.96 * se)

# Does it help?
better_extreme = errors[["No pooling", "Complete pooling"]].min(axis=1)
assert np.all(errors["Partial pooling"] < 1.3 * better_extreme)
assert errors.loc[12, "Partial pooling"] < better_extreme[12]
assert errors.loc[0, "No pooling"] > 2 * better_extreme[0]
assert errors.loc[30, "Complete pooling"] > 2 * better_extreme[30]

# The centred form. Any one run may do anything, so we count the runs that show each sign. Beside it
# is its count in 75 runs, at which rate nine fall short less than once in a million tries.
assert round(tau_posterior.ppf(0.025), 2) == 0.12
assert (centred_report["cross-check"] != "pass").sum() >= 5  # 75
assert (centred_report["effective draws"] < 600).sum() >= 5  # 75
assert (centred_report["2.5% of τ"] > 2 * 0.12).sum() >= 3  # 71
assert (centred_report["R-hat"] > 1.01).sum() >= 2  # 69
assert (centred_report["divergences"] > 0).sum() >= 2  # 67
assert (centred_report["% in neck"] < 0.5).sum() >= 1  # 64

# The non-centred form, with room for false alarms.
assert (non_centred_report["cross-check"] == "pass").mean() > 0.5
# The median of nine runs has 1.25 times the error of their mean.
trials = non_centred_report["effective draws"].sum() / 1.25**2
assert_rate(non_centred_report["% in neck"].median() / 100, 0.05, trials)
assert non_centred_report["divergences"].median() < 10
