"""What to try when a check is flagged: a call that these data can take, and have not had yet."""

import json
from dataclasses import dataclass
from functools import cached_property

from linzoo.analytic.numerics import MAX_SPREAD_COLUMNS, NoPosteriorError, Simulation
from linzoo.data import FormulaDesign, Rows, Term, quoted
from linzoo.estimates.solved import Solved
from linzoo.priors.zoo import Autoregressive, Heteroskedastic, Reference, StudentT

# With fewer rows than this for each coefficient, flat priors leave the noise too little to go on.
ROWS_PER_FLAT_COEFFICIENT = 2


@dataclass(frozen=True, eq=False)
class Advice:
    """Sentences for a fit's flagged checks.

    A trend runs along a `column` of X, or with None the fitted value, and has a `degree`.
    """

    solved: Solved
    rows: Rows

    def skew(self, to_the_right: bool) -> str:
        design = self.solved.design
        is_column = isinstance(design, FormulaDesign) and design.parsed.response.is_column
        if is_column and to_the_right and self.rows.response.min() > 0:
            return f"Try transforming the response, as in log({quoted(design.response)})."
        return "Try transforming the response."

    def heavy_tails(self) -> str:
        if isinstance(self.solved.prior, StudentT) and self.solved.prior.nu is not None:
            return "Try a smaller nu, or nu=None to learn it."
        if self._may_try_student:
            return f"Try {self._call('StudentT')}."
        return "Check the furthest rows, or try transforming the response."

    def outliers(self) -> str:
        if self._may_try_student:
            return f"If the data are right, try {self._call('StudentT')}."
        return ""

    def spread(self, column: str | None, degree: int) -> str:
        design = self.solved.design
        terms = None if column is None else self._terms(column, degree)
        width = len(design.names if column is None else self._term(column).columns)
        if design.groupings or not 0 < width <= MAX_SPREAD_COLUMNS:
            cure = "weights"
        elif not isinstance(self.solved.prior, Heteroskedastic):
            given = [] if terms is None else [f"spread={json.dumps(terms, ensure_ascii=False)}"]
            cure = self._call("Heteroskedastic", *given)
        elif column is None or self._is_in_spread(column, degree):
            cure = "other terms in spread="
        else:
            cure = f"{terms} in spread="
        return f"Try {cure}, or transforming the response."

    def curvature(self, column: str | None, degree: int) -> str:
        if column is None or not self._takes_powers(column):
            return "Try a polynomial, a spline or an interaction."
        return (
            f"Try a polynomial such as {self._terms(column, degree)}, a spline or an interaction."
        )

    def dependence(self) -> str:
        if self.solved.design.groupings:
            return "Look for a trend within the groups, such as a slope (x|g), or another grouping."
        prior = self.solved.prior
        if isinstance(prior, Autoregressive) and prior.rho is not None:
            in_time = "Try rho=None, to learn it."
        elif prior.in_time_order or self.rows.weights is not None or self.rows.counts is not None:
            in_time = "Look for a trend or a cycle in the row order."
        else:
            in_time = f"For a time series, try {self._call('Autoregressive')}."
        term = "add a term" if self.solved.design.formula else "use a formula with a term"
        return f"{in_time} If the rows come in groups, {term} like (1|g), under lz.Multilevel()."

    @property
    def _may_try_student(self) -> bool:
        if self.solved.design.groupings or isinstance(self.solved.prior, StudentT):
            return False
        return bool(self.solved.summary.columns <= StudentT().twin.MOST_COLUMNS)

    def _call(self, prior: str, *arguments: str) -> str:
        """The cures are flat on the coefficients unless told, which some data cannot bear."""
        if not self._bears_flat_priors:
            arguments = (*arguments, 'sd="auto"')
        return f"lz.{prior}({', '.join(arguments)})"

    @cached_property
    def _bears_flat_priors(self) -> bool:
        summary = self.solved.summary
        if summary.count < ROWS_PER_FLAT_COEFFICIENT * len(self.solved.names):
            return False
        try:
            Reference().solve(
                summary, intercept=self.solved.design.intercept, simulation=Simulation()
            )
        except NoPosteriorError:
            return False
        return True

    def _is_in_spread(self, column: str, degree: int) -> bool:
        fitted = self.solved.design.spread_names or self.solved.design.names
        if self._takes_powers(column):
            power = f"{self._terms(column, 2)}[2]"
            return power in fitted or (degree == 1 and column in fitted)
        return column in fitted

    def _term(self, column: str) -> Term:
        position = self.solved.design.names.index(column)
        return next(each for each in self.solved.design.terms if position in each.columns)

    def _terms(self, column: str, degree: int) -> str:
        """The term that made the column, as a formula spells it; its polynomial, if it has one."""
        design = self.solved.design
        if not isinstance(design, FormulaDesign):
            return quoted(column)
        factors = [design.parsed.factors[name] for name in sorted(self._term(column).factors)]
        text = ":".join(quoted(each.name) if each.is_column else each.name for each in factors)
        return f"poly({text}, {degree})" if degree > 1 and self._takes_powers(column) else text

    def _takes_powers(self, column: str) -> bool:
        """Whether it is a numeric factor by itself, in a formula."""
        design = self.solved.design
        return isinstance(design, FormulaDesign) and column in design.parsed.fixed
