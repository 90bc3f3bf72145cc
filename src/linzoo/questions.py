"""What can be asked of a fit and of a model average alike."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal

import pandas as pd

from linzoo.analytic.numerics import Predictive
from linzoo.data import FileOptions
from linzoo.estimates import contrasts, effects, explained, prediction
from linzoo.estimates.observed import Observed
from linzoo.estimates.source import Source


class Questions(ABC):
    """Methods that read single rows take `data=`, needed only if the result holds no rows."""

    @property
    @abstractmethod
    def _observed(self) -> Observed: ...

    @property
    @abstractmethod
    def _source(self) -> Source: ...

    @property
    def seed(self) -> int:
        return 0

    def predict(
        self,
        new: Any,
        prob: float = 0.95,
        noise: bool = True,
        *,
        scale: Literal["model", "response"] = "model",
        weights: Any = None,
        groups: bool = True,
        new_levels: bool = False,
        **file_options: Any,
    ) -> pd.DataFrame:
        """The mean, sd and interval of each new row; of the regression line if not `noise`.

        For a response such as log(y), `scale="response"` gives the median and interval of y.
        `weights` defaults to the column that the fit named. Files take `fit`'s options.

        With group terms, a row gets the effects of its levels. An unseen level is an error unless
        `new_levels` draws its effects from the population. `groups=False` leaves them all out.
        """
        observed, options = self._observed, FileOptions(**file_options)
        rows = prediction.new_rows(observed, new, noise, weights, options, groups, new_levels)
        return prediction.predict(self._source, observed.design, rows, prob, noise, scale)

    def predictive(
        self,
        new: Any,
        noise: bool = True,
        *,
        weights: Any = None,
        groups: bool = True,
        new_levels: bool = False,
        **file_options: Any,
    ) -> Predictive:
        """The joint distribution of the new rows' responses; of their means if not `noise`."""
        observed, options = self._observed, FileOptions(**file_options)
        rows = prediction.new_rows(observed, new, noise, weights, options, groups, new_levels)
        return prediction.predictive(self._source, rows, noise)

    def contrast(self, what: Any, prob: float = 0.95) -> pd.DataFrame:
        """A row for each linear combination of the coefficients.

        `what` is text such as "g[T.b] - g[T.c]", a dict of weights, or a list of either.
        """
        return contrasts.contrast(self._source, self._observed.names, what, prob)

    def means(
        self,
        name: str,
        by: str | Sequence[str] | None = None,
        prob: float = 0.95,
        *,
        at: Any = None,
        data: Any = None,
    ) -> pd.DataFrame:
        """The prediction averaged over the rows, with `name` set to each of its levels in turn.

        `at` chooses the values, and `by` averages within each group of rows.
        """
        return effects.means(self._source, self._observed.inputs(data), name, by, at, prob)

    def effects(
        self,
        name: str,
        by: str | Sequence[str] | None = None,
        prob: float = 0.95,
        *,
        at: Any = None,
        data: Any = None,
    ) -> pd.DataFrame:
        """The average slope along a numeric column, or each difference of a factor's `means`.

        With `at`, it is the differences between those values, for a numeric column too.
        """
        return effects.effects(self._source, self._observed.inputs(data), name, by, at, prob)

    def r2(self, prob: float = 0.95, *, groups: bool = True) -> "pd.Series[float]":
        """The posterior of the share of the variance that the columns, and any groups, explain."""
        variances = explained.Variances.drawn(self._source, self._observed.summary, self.seed)
        return variances.r2(prob, groups)
