"""What lesson 6 claims, in its order."""

from numpy.testing import assert_allclose

from margins import assert_agrees, assert_near

# Quadrature and Gibbs.
assert data.s1.corr(data.s2) > 0.85
assert errors[80] < 1e-9
assert_allclose(independent.summary()[["mean", "sd"]].T, by_hand, atol=1e-7)
assert_agrees(of_gibbs)

# Metropolis is right, and slow.
walk = walk.T[:, None]
assert_near(walk.mean(axis=(1, 2)), exact["mean"], [az.mcse(each, method="mean") for each in walk])
assert_near(walk.std(axis=(1, 2)), exact["sd"], [az.mcse(each, method="sd") for each in walk])
assert all(each.size / az.ess(each) > 100 for each in walk[3:5])

# The race. Each method's twelve runs are pooled, as multiples of independent draws' error.
multiple = np.sqrt((runs.square * runs.draws / 0.75).groupby(runs.method).mean())
assert multiple[["Block Gibbs", "NUTS", "SMC"]].between(0.4, 2.5).all(), multiple
assert multiple["Metropolis"] > 3, multiple
assert race.error["Metropolis", 6400] < race.error["Metropolis", 100]
assert race.error["ADVI"].between(0.18, 0.4).all()

# ADVI's widths are those of each slope given all the others.
assert of_advi.status == "fail"
given_the_rest = np.diag(np.linalg.inv(fit.posterior.cov)) ** -0.5
assert_allclose(as_array(mean_field).std(axis=0)[3:5], given_the_rest[3:5], rtol=0.2)

# Healthy, and wrong.
assert health.r_hat.max() < 1.01 and divergences == 0
assert health[["ess_bulk", "ess_tail"]].min(axis=None) > 400
assert health.ess_bulk["beta[s1]"] < 12_000 / 2 and health.ess_bulk.max() > 12_000
assert {layer.status for layer in of_mine.layers.values()} == {"fail"}
assert_allclose([exact["mean"]["sigma"], idata.posterior["sigma"].mean()], [0.71, 0.84], atol=0.01)
off = (as_array(idata).mean(axis=0) - exact["mean"]) / exact["sd"]
assert off.drop("sigma").abs().max() < 0.25 and off["sigma"] > 5
assert_agrees(of_template)
assert of_template.layers["identity"].status == "pass"
assert of_template.layers["evidence"].status != "skipped"
