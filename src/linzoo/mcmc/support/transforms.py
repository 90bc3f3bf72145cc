"""How each free variable of a PyMC model is mapped to the real line, and whether that is sound.

A sampler needs the density only up to a constant, so PyMC accepts maps and distributions that
spoil its integral. The evidence is that integral.
"""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pymc.distributions.censored import CensoredRV
from pymc.distributions.mixture import _HurdleRV
from pymc.distributions.multivariate import CARRV, ICARRV
from pymc.distributions.transforms import Chain, _default_transform
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RNGConsumerOp
from pytensor.tensor.random.type import RandomType

from linzoo.analytic.numerics import Array, EvidenceRefusedError
from linzoo.mcmc.density import Density
from linzoo.mcmc.evaluation.batches import has_dims, substitute
from linzoo.mcmc.evaluation.degree import AFFINE, degrees

# PyMC's transforms onto a surface, which has fewer dimensions than the variable has values.
SURFACES = {
    "simplex": "a simplex",
    "sumto1": "a simplex",
    "zerosum": "values that sum to zero",
    "cholesky_corr": "correlation matrices",
    "cholesky-cov": "covariance matrices",
}
# Those that are one to one, with the right Jacobian. Any other is put to the test.
SOUND = {*SURFACES, "log", "logodds", "interval", "log_exp_m1", "ordered", "cholesky-cov-packed"}

# The differences that test a Jacobian span this many posterior sds, at this many draws.
STEP, TESTED_DRAWS = 1e-3, 5
# Above the error of those differences, and below that of bridge sampling.
TOLERANCE = 5e-3


@dataclass(frozen=True, eq=False)
class Free:
    """A free variable, its transforms from first to last, and its columns in a point.

    `value` is its unconstrained value, `prior` the node that draws it, and `default` the transform
    onto that prior's support.
    """

    variable: Any
    value: Any
    links: list[Any]
    columns: slice
    prior: Any
    default: Any

    @property
    def kinds(self) -> list[str | None]:
        return [kind(link) for link in self.links]

    @property
    def untested(self) -> bool:
        return not (_only_wraps(self.links) or SOUND.issuperset(self.kinds))

    @property
    def added(self) -> list[Any]:
        """The transforms beyond the default one. Only these can cut the prior short."""
        if self.links and self._is_default(self.links[0]):
            return self.links[1:]
        return self.links

    @cached_property
    def only_rescaled(self) -> bool:
        """Whether the added transforms only shift, stretch and rotate, as the templates' do.

        With a finite Jacobian, such a map reaches every value exactly once.
        """
        moved = self.value
        for link in reversed(self.added):
            moved = link.backward(moved, *self.variable.owner.inputs)
        return degrees([moved], [self.value]) == [AFFINE]

    @property
    def may_fold(self) -> bool:
        """Whether two points might give one value."""
        return self.untested and ("circular" in self.kinds or not self.only_rescaled)

    def _is_default(self, link: Any) -> bool:
        if kind(link) is None or kind(link) != kind(self.default):
            return False
        if has_dims(self.variable):
            # Bounds with named axes cannot be compared with the default's.
            return kind(link) != "interval"
        if kind(link) not in ("interval", "zerosum"):
            return True
        given, usual = (x.forward(self.variable, *self.prior.inputs) for x in (link, self.default))
        return equal_computations([given], [usual])


def kind(transform: Any) -> str | None:
    """PyMC's name for one of its own transforms. A user's has none, even if it is a subclass."""
    return str(transform.name) if type(transform).__module__.startswith("pymc.") else None


def _only_wraps(links: list[Any]) -> bool:
    return [kind(link) for link in links] == ["circular"]


def angles(density: Density) -> NDArray[np.bool_]:
    """Whether each of a point's values is one."""
    model = density.model
    circular = [_only_wraps(_links(model.rvs_to_transforms[each])) for each in model.free_RVs]
    return np.repeat(circular, [math.prod(shape) for shape in density.shapes])


def default_transform(node: Any) -> Any:
    drawn = next(each for each in node.outputs if not isinstance(each.type, RandomType))
    # PyMC has already said so, if a mixture has no safe one.
    with warnings.catch_warnings(action="ignore"):
        return _default_transform(node.op, drawn)


def free_variables(density: Density) -> list[Free]:
    """The model's free variables. It refuses those that can have no evidence."""
    model, found, start = density.model, [], 0
    for variable, shape in zip(model.free_RVs, density.shapes, strict=True):
        columns = slice(start, start + math.prod(shape))
        links, prior = _links(model.rvs_to_transforms[variable]), _prior(variable)
        value = model.rvs_to_values[variable]
        found.append(Free(variable, value, links, columns, prior, default_transform(prior)))
        _require_density(found[-1])
        start = columns.stop
    for variable in model.observed_RVs:
        if model.rvs_to_transforms[variable] is not None:
            raise EvidenceRefusedError(
                f"{variable.name!r} is observed and has a transform, so PyMC reads its data on "
                "another scale. Remove the transform."
            )
    for variable in model.basic_RVs:
        if isinstance(_prior(variable).op, CARRV | ICARRV):
            raise EvidenceRefusedError(
                f"PyMC leaves the normalising constant out of the density of {variable.name!r}. "
                "Write it as an MvNormal."
            )
    return found


def _links(transform: Any) -> list[Any]:
    if transform is None:
        return []
    if type(transform) is Chain:
        return [link for part in transform.transform_list for link in _links(part)]
    return [transform]


def _prior(variable: Any) -> Any:
    if not has_dims(variable):
        return variable.owner
    nodes = (each.owner for each in ancestors(substitute([variable], {})) if each.owner)
    return next(node for node in nodes if isinstance(node.op, RNGConsumerOp))


def _require_density(free: Free) -> None:
    """Refuse a prior that has no density over the values that the transform reaches."""
    name = free.variable.name
    if isinstance(free.prior.op, CensoredRV | _HurdleRV):
        raise EvidenceRefusedError(
            f"The prior of {name!r} puts mass on single points, which an integral would miss."
        )
    needed, reached = _region([free.default]), _region(free.links)
    if needed != reached:
        raise EvidenceRefusedError(
            f"The prior of {name!r} is over {needed}, but its transform is over {reached}. "
            "Use the default transform."
        )


def _region(links: list[Any]) -> str:
    surfaces = [SURFACES[name] for name in map(kind, links) if name in SURFACES]
    return " within ".join(surfaces) or "separate values"


def require_jacobian(density: Density, free: Free, points: Array) -> None:
    """Refuse a transform whose stated Jacobian is not the one that differences give."""
    name, model = free.variable.name, density.model
    tested = points[np.linspace(0, len(points) - 1, TESTED_DRAWS).astype(int)]
    term = model.logp([free.variable]) - model.logp([free.variable], jacobian=False)
    sizes = STEP * points[:, free.columns].std(axis=0)
    steps = np.zeros((len(sizes), points.shape[1]))
    steps[:, free.columns] = np.diag(sizes)
    for point, stated in zip(tested, density.evaluate(tested, term), strict=True):
        above, below = (density.values(point + x, [name])[name] for x in (steps, -steps))
        slopes = (above - below).reshape(len(sizes), -1) / (2 * sizes[:, None])
        if slopes.shape[1] != len(sizes):
            raise EvidenceRefusedError(
                f"The transform of {name!r} changes the number of values, so the constant in its "
                "Jacobian cannot be checked. Use one of PyMC's."
            )
        found = np.linalg.slogdet(slopes).logabsdet
        if not abs(stated - found) < TOLERANCE:
            raise EvidenceRefusedError(
                f"The transform of {name!r} has a wrong Jacobian: log_jac_det gives {stated:.4g} "
                f"at a draw where it is {found:.4g}."
            )


def require_one_to_one(density: Density, free: Free, points: Array) -> None:
    """Refuse a transform that reaches a value from two points, and so counts it twice."""
    names = [variable.name for variable in density.model.free_RVs]
    returned = density.unconstrain(density.values(points, names))[:, free.columns]
    given = points[:, free.columns]
    if not np.all(np.abs(returned - given) <= TOLERANCE * np.ptp(given, axis=0)):
        raise EvidenceRefusedError(
            f"The transform of {free.variable.name!r} is not one to one: forward does not undo "
            "backward near the draws."
        )
