"""The posterior as a mixture of conjugate components, and all that follows from it."""
