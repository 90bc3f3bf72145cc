"""What the twins share."""

from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.reduction import shrinkage_problem
from linzoo.analytic.numerics.solvers.grid import OneScale, ScalePrior, knees

__all__ = ["NoisePrior", "OneScale", "ScalePrior", "knees", "shrinkage_problem"]
