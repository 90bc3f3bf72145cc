"""How a model lists its parameters. Tables, draws, plots and the cross-check follow that list."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

from linzoo.analytic.numerics.arrays import Array
from linzoo.analytic.numerics.posterior.marginals import Distribution

# Values by parameter name. The leading axes count the draws, and the parameter's dims follow.
type Draws = Mapping[str, Array]
# A correlation lies between −1 and 1.
type Support = Literal["real", "positive", "correlation"]


class Role(Enum):
    """What a parameter does. A model lists its parameters in this order."""

    # Multiplies a column of [1 X] in the mean.
    COEFFICIENT = auto()
    # Describes the noise around the mean.
    NOISE = auto()
    # Is shared by the priors of other parameters.
    HYPERPARAMETER = auto()
    # Is one level's departure from a coefficient. Draws have these, and summaries do not.
    GROUP_EFFECT = auto()
    # Can be integrated out, so it is left out of summaries and draws unless asked for.
    LATENT = auto()


@dataclass(frozen=True, eq=False)
class Parameter:
    """One variable of a model: a scalar, or a vector along one dim.

    Attributes:
        name: the variable's name in the template and in draws.
        labels: the row of each value in a table.
        marginal: gives the posterior of the value at a position; of a scalar, at 0.
        known: whether the prior fixes it, so that a sampler need not draw it.
    """

    name: str
    role: Role
    labels: Sequence[str]
    marginal: Callable[[int], Distribution]
    dims: tuple[str, ...] = ()
    support: Support = "real"
    known: bool = False


def positive_scalar(
    name: str, role: Role, marginal: Distribution, known: bool = False
) -> Parameter:
    return Parameter(name, role, (name,), lambda _: marginal, support="positive", known=known)
