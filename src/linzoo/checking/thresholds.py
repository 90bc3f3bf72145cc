"""Every statistical threshold of the cross-check, with its reason."""

# The chance that correct draws fail, over all comparisons together (Bonferroni). The promise is
# three in a thousand; the rest is room for the errors being estimates themselves.
FALSE_ALARM_RATE = 0.001

# The chance that correct draws hold a wild one is below this. It is a bound, and a loose one.
WILD_ALARM_RATE = 0.0005

# A draw counts in an average as if it were at most this many times as far out as the twin's own
# furthest. The twin's expectation beyond that is far below any Monte Carlo error.
MAX_REACH = 2.0

# Autocorrelation is measured on values clipped at this many of the twin's sds, or a run of
# far-out draws would pass for a slow chain.
AUTOCORRELATION_CLIP = 4.0

# A sample sd has a standard error only with four moments, and an estimable one only with eight.
# Heavier tails are clipped to the twin's outer percentiles before any moment is taken.
MIN_TAIL_INDEX = 8.0
MAX_KURTOSIS = 6.0
CLIP = 0.01

QUANTILES = (0.025, 0.5, 0.975)

# cos(k·z) is bounded, and near this k it best tells a t from a normal of the same variance.
SHAPE_FREQUENCY = 2.0

# The most correlated pairs are tested. More would cost time and, through the correction, power.
MAX_PAIRS = 80
# Of a longer vector, such as the effects of many groups, this many evenly spaced values are
# compared, for the same reasons. Coefficients are all compared.
MAX_COMPARED = 100

# Draws from the twin, for expectations with no formula. They add a tenth to the errors of 4,000.
REFERENCE_DRAWS = 16_000
REFERENCE_NUMBERS = 20_000_000
REFERENCE_BATCHES = 40

# A funnel's neck is the tail of a scale beyond the outer quantile, if the posterior is at least
# this many times as steep there as usual. Leapfrog steps as long as the narrowest sd, which is
# about what NUTS tunes them to, are unstable once that sd has halved.
NECK, MIN_NARROWING = QUANTILES[0], 2.0
# Naming a likely cause changes no verdict, so its signs need only be this rare by chance.
CAUSE_RATE = 0.01

# An automatic twin is blamed if a region holds this many times the mass that its draws allow. By
# Markov's inequality a sound twin is blamed for at most one failure in as many, for each region.
MISSED_MASS = 100

# Log densities are equal to this, plus the rounding that the data's own precision allows.
IDENTITY_TOLERANCE = 1e-8
IDENTITY_POINTS = 12
# Differences that single precision explains pass up to this size, which moves no probability by
# more than a percent.
MAX_SINGLE_ROUNDING = 0.01
# The identity inverts a Jacobian with this many rows, at several points.
MAX_IDENTITY_SIZE = 1500
# Integrating out a model's other variables may compute this many numbers a point: a few seconds.
MAX_INTEGRAL_WORK = 1e9
