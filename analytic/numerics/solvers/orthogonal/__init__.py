"""The Gibbs twins' models solved without sampling, on orthogonal columns."""
