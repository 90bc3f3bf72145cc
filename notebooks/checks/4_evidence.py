"""What lesson 4 claims, in its order."""

import pytest
from numpy.testing import assert_allclose

assert_allclose([formula, density], fit.log_evidence)
assert np.all(log_factors.loc["bill_depth_mm"] > 3) and np.all(log_factors.loc["island"] < -3)

# Polynomials.
assert by_order["Maximum likelihood"].is_monotonic_increasing
assert list(by_order.idxmax()) == [3, 3, 3, 8]
assert (comparison.probability[["order 2", "order 4"]] > 0.1).all()
assert comparison.elpd_loo_diff.idxmax() == "order 4"

# Tuning ridge.
curve = tuned.penalty_curve(penalties)
assert_allclose(curve.log_evidence.idxmax(), tuned.classical_penalty, rtol=0.13)
assert_allclose(curve.loo_mse.idxmin(), tuned.classical_penalty, rtol=0.5)
relative = errors.mean() / errors["Evidence"].mean()
assert abs(relative["Leave-one-out"] - 1) < 0.01
assert 1.015 < relative["No penalty"] < 1.06

# A vague prior.
r_squared = few.body_mass_g.corr(few.flipper_length_mm) ** 2
assert_allclose(factor, (1 + g) ** (10 / 2) / (1 + g * (1 - r_squared)) ** (11 / 2))
assert factor.max() > 1 and factor[-1] < 0.01 and slope.lower.iloc[-1] > 0
assert_allclose(slope.iloc[20], slope.iloc[-1], rtol=1e-3)
with pytest.raises(lz.NoEvidenceError):
    print(lz.fit("body_mass_g ~ flipper_length_mm", few).log_evidence)
