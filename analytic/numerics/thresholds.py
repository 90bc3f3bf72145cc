"""When Monte Carlo output can be trusted. Both sides of a pair are held to these."""

# Below this the Monte Carlo errors are themselves too uncertain (Vehtari and others 2021).
MIN_EFFECTIVE_DRAWS = 400

# The usual advice. A sampler that decides its own length runs until its chains meet it.
TARGET_R_HAT = 1.01

# Finished chains are doubted above this. At the minimum above, correct ones pass the target by
# chance once there are dozens of parameters, and rarely this.
MAX_R_HAT = 1.025

# Above this Pareto k, importance sampling converges too slowly (Vehtari and others 2024).
MAX_PARETO_K = 0.7
