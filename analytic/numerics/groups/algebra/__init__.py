"""The linear algebra of group effects, given their covariance: one factor first, then the rest."""
