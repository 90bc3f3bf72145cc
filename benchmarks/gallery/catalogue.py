"""Every model's builder, by name."""

from importlib.util import find_spec

from gallery import hierarchies, regressions, smooths, traps

ORDINARY = [
    regressions.linear,
    regressions.flat_priors,
    regressions.potential,
    regressions.logistic,
    regressions.poisson,
    regressions.negative_binomial,
    regressions.student_t,
    regressions.ordered_logistic,
    regressions.censored,
    regressions.growth_curve,
    hierarchies.eight_schools,
    hierarchies.radon_centred,
    hierarchies.radon_noncentred,
    hierarchies.correlated_slopes,
    hierarchies.crossed,
    hierarchies.zero_sum_anova,
    hierarchies.many_levels,
    hierarchies.binomial_hierarchy,
    smooths.penalised_spline,
    smooths.local_level,
    smooths.marginal_gp,
    smooths.hsgp,
    smooths.arma,
]
if find_spec("bambi"):
    ORDINARY += [regressions.bambi_logistic, hierarchies.bambi_slopes]

TRAPS = [
    traps.label_switching,
    traps.tied_mixture,
    traps.horseshoe,
    traps.latent_poisson_gp,
    traps.truncated_prior,
    traps.far_bound,
    traps.far_kink,
    traps.improper_scale,
    traps.separation,
    traps.logistic_funnel,
    traps.unknown_frequency,
]

MODELS = {build.__name__: build for build in ORDINARY + TRAPS}
