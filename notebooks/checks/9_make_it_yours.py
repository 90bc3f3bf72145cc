"""What lesson 9 claims, in its order."""

from numpy.testing import assert_allclose

from margins import LEAST_P_VALUE, STANDARD_ERRORS, assert_agrees, assert_near

# The two priors.
assert impossible["Vague"] > 0.6 and impossible["Considered"] < 0.005

# The flags, the bird and the cure.
assert list(before.index[before.flagged]) == ["skew", "heavy tails", "outliers"]
assert len(before) == 6
assert longest.sex.iloc[0] == "female"
assert longest.index[0] == 293 and "5.7 sds" in before.meaning["outliers"]
assert normal.loo().influential(1).index[0] == longest.index[0]
assert not after.flagged.any()

# The copy, the edit and its twin.
assert_agrees(of_copy)
assert of_copy.layers["identity"].status == "pass"
assert source.count(likelihood) == 1 and slipped != edited
assert (twin.draws(4000, seed=SEED).posterior["gamma"] < 0).mean() > 0.85
assert_allclose(np.exp(2 * estimates["mean"]["gamma"]), 0.6, atol=0.05)
assert_agrees(of_mine)

# The limit.
(zoo, ours, slip), error = in_the_limit.to_numpy()[:, 0], in_the_limit["standard error"]
# A ν of a million is not quite infinite.
standard_error = np.linalg.norm(error) + 1e-4
assert_near(ours, zoo, standard_error)
assert abs(slip - zoo) > 2 * STANDARD_ERRORS * standard_error

# Calibration.
assert_allclose(np.diff(stats.binom(REPEATS, 0.1).cdf([band[0] - 1, band[1]])), 0.95, atol=0.02)
assert blue.min() > LEAST_P_VALUE, blue
assert (ranks["Normal noise: sigma"] < 10).mean() > 0.5

# The answers.
for _, row in answers.iloc[1:].iterrows():
    assert abs(row["mean"] - 4.7) < 0.15 and 0.8 < (row.upper - row.lower) / 2 < 1.15
widths = answers.upper - answers.lower
assert widths["Student-t noise"] < 0.85 * widths["Normal noise"]
assert_allclose(robust.log_evidence - normal.log_evidence, 8, atol=0.5)
assert abs(twin.log_evidence - robust.log_evidence) < 1
