"""One component for each sweep of a Gibbs sampler over the prior's scales."""
