"""What lesson 5 claims, in its order."""

from numpy.testing import assert_allclose

from margins import assert_near, assert_rate

# The problem, and the ellipses.
assert_allclose(X.T @ X, 100 * np.array([[1, rho], [rho, 1]]))
assert_allclose(exact.cov, np.linalg.inv(X.T @ X))
assert_allclose(exact.cov[0, 1] / exact.sd.prod(), -rho)
assert_allclose(exact.sd, 0.5, atol=0.005)
distances = np.sum(((independent - exact.mean) @ X.T) ** 2, axis=1)
for share in (0.5, 0.95):
    assert_rate(np.mean(distances < -2 * np.log(1 - share)), share, len(independent))

# Three sizes of step.
assert acceptance(walks[0.02]) > 0.8 and acceptance(walks[2]) < 0.1
assert np.ptp(walks[0.02][:200, 0]) < np.ptp(independent[:, 0]) / 2

# Every sampler is right, along the ridge and across it.
for chain in chains.values():
    for direction in np.array([[1, 0], [1, 1]]):
        values, sd = chain @ direction, np.sqrt(direction @ exact.cov @ direction)
        assert_near(values.mean(), exact.mean @ direction, az.mcse(values[None], method="mean"))
        assert_near(values.std(), sd, az.mcse(values[None], method="sd"))

# Autocorrelation and effective draws. The first standard error is Bartlett's, at its largest.
theory = rho ** (2 * np.arange(200))
assert_near(autocorrelation(chains["Gibbs"][:, 0], 200), theory, np.sqrt(sweeps_per_draw / 2 / N))
assert round(sweeps_per_draw) == 50
assert 1 / 2.5 < worth.loc["Gibbs", "Effective, by hand"] * sweeps_per_draw / N < 2.5
assert_allclose(worth["Effective, by hand"], worth["Effective, by ArviZ"], rtol=0.5)
found, expected, if_independent = errors.values()
assert_near(found, expected, expected / np.sqrt(2 * len(misses)))
assert round(expected / if_independent) == 7

# R-hat starts high and falls.
assert r_hats[0] > 2 and r_hats[-1] < 1.06

# Gradients.
work = race["Work per effective draw"]
assert race.loc["Hamiltonian", "Draws per effective draw"] < 3
assert work["Hamiltonian"] < work[["Metropolis", "Gibbs"]].min() / 2
assert abs(gains[0.08]) < 1 and gains[0.15] > 1000

# Exercise 2.
assert round((1 + 0.999**2) / (1 - 0.999**2), -1) == 1000
assert_allclose([1, 1] @ exact.cov @ [1, -1], 0, atol=1e-10)
