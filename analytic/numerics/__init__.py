"""What the twins share. The names here are all that the rest of linzoo uses of it.

A plain fit imports this, so nothing here may load numba or a slow part of SciPy until it is used.
"""

from linzoo.analytic.numerics.arrays import (
    EPSILON,
    MAX_RESULT_BYTES,
    Array,
    Indices,
    read_only,
    require_room,
    row_squares,
)
from linzoo.analytic.numerics.automatic.block import Function
from linzoo.analytic.numerics.automatic.describing import describe
from linzoo.analytic.numerics.automatic.exploring.survey import survey
from linzoo.analytic.numerics.automatic.exploring.terrain import Terrain
from linzoo.analytic.numerics.automatic.marginal import Marginal
from linzoo.analytic.numerics.errors import (
    ConvergenceWarning,
    LinzooWarning,
    NoEvidenceError,
    NonFiniteError,
    NoPosteriorError,
    NoTwinError,
    warn,
)
from linzoo.analytic.numerics.generalised.posterior import OverNodes
from linzoo.analytic.numerics.groups.posterior import WithGroups
from linzoo.analytic.numerics.loo.leave_one_out import leave_one_out
from linzoo.analytic.numerics.loo.levels import leave_levels_out
from linzoo.analytic.numerics.loo.reweighting import LeaveOneOut
from linzoo.analytic.numerics.maths import psis, stacks, student
from linzoo.analytic.numerics.maths.bridge import UNRELIABLE, EvidenceRefusedError, bridge
from linzoo.analytic.numerics.maths.diagnostics import (
    autocorrelation_time,
    effective_size,
    split_chains,
)
from linzoo.analytic.numerics.maths.roots import invert_cdf
from linzoo.analytic.numerics.parallel import (
    blocks,
    cores,
    serial_blas,
    serial_blas_for,
    thread_map,
)
from linzoo.analytic.numerics.posterior.blurring import BLURRED
from linzoo.analytic.numerics.posterior.combinations import Combinations
from linzoo.analytic.numerics.posterior.marginals import Distribution, StudentMixture
from linzoo.analytic.numerics.posterior.mixture import Improper, Posterior
from linzoo.analytic.numerics.posterior.noise import Noise
from linzoo.analytic.numerics.posterior.parameters import Draws, Parameter, Role
from linzoo.analytic.numerics.posterior.predictive import Predictive
from linzoo.analytic.numerics.posterior.simulation import Simulation, State
from linzoo.analytic.numerics.problem.noise_prior import NoisePrior
from linzoo.analytic.numerics.problem.precision import split_precision
from linzoo.analytic.numerics.problem.reduction import shrinkage_problem
from linzoo.analytic.numerics.solvers.grid import OneScale, ScalePrior, knees
from linzoo.analytic.numerics.solvers.nodes.rule import WORK_PER_SECOND
from linzoo.analytic.numerics.spread.scaling import MAX_SPREAD_COLUMNS
from linzoo.analytic.numerics.streams import Stream
from linzoo.analytic.numerics.subsets.space import ModelSpace
from linzoo.analytic.numerics.summary import Summary, merge, summarise
from linzoo.analytic.numerics.summary.levels import ROUNDING as LEVEL_ROUNDING
from linzoo.analytic.numerics.summary.levels import (
    GroupSummary,
    LevelSummary,
    merge_levels,
    reorder_levels,
)
from linzoo.analytic.numerics.summary.membership import Grouping, Membership, join_members, united
from linzoo.analytic.numerics.summary.observations import Observations
from linzoo.analytic.numerics.summary.rows import Covariates, HeldRows
from linzoo.analytic.numerics.thresholds import MAX_PARETO_K, MAX_R_HAT, MIN_EFFECTIVE_DRAWS

__all__ = [
    "BLURRED",
    "EPSILON",
    "LEVEL_ROUNDING",
    "MAX_PARETO_K",
    "MAX_RESULT_BYTES",
    "MAX_R_HAT",
    "MAX_SPREAD_COLUMNS",
    "MIN_EFFECTIVE_DRAWS",
    "UNRELIABLE",
    "WORK_PER_SECOND",
    "Array",
    "Combinations",
    "ConvergenceWarning",
    "Covariates",
    "Distribution",
    "Draws",
    "EvidenceRefusedError",
    "Function",
    "GroupSummary",
    "Grouping",
    "HeldRows",
    "Improper",
    "Indices",
    "LeaveOneOut",
    "LevelSummary",
    "LinzooWarning",
    "Marginal",
    "Membership",
    "ModelSpace",
    "NoEvidenceError",
    "NoPosteriorError",
    "NoTwinError",
    "Noise",
    "NoisePrior",
    "NonFiniteError",
    "Observations",
    "OneScale",
    "OverNodes",
    "Parameter",
    "Posterior",
    "Predictive",
    "Role",
    "ScalePrior",
    "Simulation",
    "State",
    "Stream",
    "StudentMixture",
    "Summary",
    "Terrain",
    "WithGroups",
    "autocorrelation_time",
    "blocks",
    "bridge",
    "cores",
    "describe",
    "effective_size",
    "invert_cdf",
    "join_members",
    "knees",
    "leave_levels_out",
    "leave_one_out",
    "merge",
    "merge_levels",
    "psis",
    "read_only",
    "reorder_levels",
    "require_room",
    "row_squares",
    "serial_blas",
    "serial_blas_for",
    "shrinkage_problem",
    "split_chains",
    "split_precision",
    "stacks",
    "student",
    "summarise",
    "survey",
    "thread_map",
    "united",
    "warn",
]
