"""The log-density identity, which needs no draws.

A model's log density, carried to (θ, σ, hyperparameters) by its Jacobian, must equal the twin's
log posterior plus the log evidence at every point. Where it does not, moving one block of
parameters at a time shows where the two part.
"""

from dataclasses import dataclass

import numpy as np

from linzoo.analytic.numerics.arrays import LOG_2PI, Array, row_squares
from linzoo.checking import thresholds
from linzoo.checking.variables import Roles
from linzoo.estimates.solved import Solved
from linzoo.mcmc.density import LARGEST_TERM, LOG_LIKELIHOOD, Density

NEWTON_STEPS = 40
STEPS = np.array([-0.4, -0.2, 0.0, 0.2, 0.4])


class NotApplicableError(Exception):
    """The identity cannot be evaluated for this model."""


@dataclass(frozen=True, eq=False)
class Differences:
    """Model minus twin at each point, the rounding allowed there, and where the points are."""

    values: Array
    allowed: Array
    points: Array
    parameters: Array

    @property
    def constant(self) -> bool:
        return bool(np.ptp(self.values) <= 2 * self.allowed.max())

    @property
    def zero(self) -> bool:
        return bool(np.all(np.abs(self.values) <= self.allowed))


class Identity:
    """A row of parameters is θ, then the logs of σ, the hyperparameters and any slope scales."""

    def __init__(
        self, solved: Solved, density: Density, roles: Roles, rng: np.random.Generator
    ) -> None:
        self.solved, self.density, posterior = solved, density, solved.posterior
        self.size, free = posterior.size, len(density.start)
        for name in posterior.hyperparameters.keys() - roles.keys():
            raise NotApplicableError(f"the model has no variable {name!r}; map one with names=")
        self.scalars = [name for name in ("sigma", *posterior.hyperparameters) if name in roles]
        self.scaled = "slope_scale" in roles and free > self.size + len(self.scalars)
        self.plain = [*roles.get("intercept", []), *roles.get("beta", [])]
        self.logged = [
            x for role in [*self.scalars, *["slope_scale"] * self.scaled] for x in roles[role]
        ]
        wanted = self.size + len(self.scalars) + self.scaled * len(solved.design.names)
        values = density.values(
            density.start[None], list(dict.fromkeys([*self.plain, *self.logged]))
        )
        found = sum(values[name].size for name in [*self.plain, *self.logged])
        if found != wanted:
            raise ValueError(
                f"The model's {', '.join([*self.plain, *self.logged])} hold {found} values, but "
                f"the fit has {wanted} parameters."
            )
        if free != wanted:
            raise NotApplicableError(f"the model has {free} free values and the twin {wanted}")
        if free > thresholds.MAX_IDENTITY_SIZE:
            raise NotApplicableError(
                f"it is limited to {thresholds.MAX_IDENTITY_SIZE:,} free values"
            )

        count = int(np.clip(4e6 / free**2, 3, thresholds.IDENTITY_POINTS))
        draws = posterior.draw(count, rng, latent=self.scaled)
        columns = [posterior.coefficients(draws), *(np.log(draws[name]) for name in self.scalars)]
        if self.scaled:
            columns.append(np.log(draws["slope_scale"]))
        self.targets = np.column_stack(columns)
        self.result = self.at(self.targets)

    def at(self, targets: Array) -> Differences:
        posterior = self.solved.posterior
        points, parameters, log_jacobian = self._invert(targets)
        coefficients, logs = np.hsplit(parameters, [self.size])
        given = {name: np.exp(logs[:, k]) for k, name in enumerate(self.scalars)}
        if self.scaled:
            given["slope_scale"] = np.exp(logs[:, len(self.scalars) :])
        given |= {**posterior.name_coefficients(coefficients), "sigma": self._sigma(parameters)}
        with np.errstate(all="ignore"):
            twin = posterior.log_joint(given)
            model = self.density.log_density(points) - log_jacobian - logs.sum(axis=1)
        allowed = thresholds.IDENTITY_TOLERANCE + 1e-12 * np.abs(twin)
        allowed += posterior.log_joint_rounding(given)
        return Differences(
            np.nan_to_num(model - twin, nan=-np.inf, neginf=-np.inf), allowed, points, parameters
        )

    def _sigma(self, parameters: Array) -> Array:
        if "sigma" in self.scalars:
            return np.exp(parameters[:, self.size])
        return np.full(len(parameters), self.solved.posterior.sigma.mean())

    def _invert(self, targets: Array) -> tuple[Array, Array, Array]:
        """The model's points for these parameters, by Newton's method, and log |Jacobian|.

        A point that falls short of its target is still a point at which the identity must hold.
        """
        points = np.tile(self.density.start, (len(targets), 1))
        unit = np.ones(targets.shape[1])
        unit[: self.size] = np.sqrt(self.solved.posterior.mixture_variances)

        def evaluate(points: Array) -> tuple[Array, Array, Array]:
            values, slopes = self.density.with_jacobian(points, self.plain, self.logged)
            with np.errstate(all="ignore"):
                return values, slopes, np.linalg.slogdet(slopes)[1] + 0 * values.sum(axis=1)

        values, slopes, log_jacobian = evaluate(points)
        if not np.isfinite(log_jacobian).all():
            raise NotApplicableError(
                "the model's free variables do not map one to one onto the twin's"
            )
        pace = np.ones((len(targets), 1))
        for step in range(NEWTON_STEPS):
            gap = targets - values
            if np.all(np.abs(gap) <= 1e-10 * unit + 1e-14 * np.abs(targets)):
                break
            # The scales go first, a few log units at a time: the slopes' units depend on them.
            gap[:, self.size :] = np.clip(gap[:, self.size :], -1.0 - step, 1.0 + step)
            trial = points + pace * np.linalg.solve(slopes, gap[..., None])[..., 0]
            results = evaluate(trial)
            good = np.isfinite(results[2])
            for kept, new in zip(
                (points, values, slopes, log_jacobian), (trial, *results), strict=True
            ):
                kept[good] = new[good]
            pace = np.where(good[:, None], np.minimum(2 * pace, 1.0), pace / 4)
        return points, values, log_jacobian

    def diagnose(self) -> list[str]:
        """Where the log densities part, and the likely cause of each difference."""
        if not np.isfinite(self.result.values).all():
            return [
                "the model gives no density to values that the posterior holds: check its bounds"
            ]
        if self.result.constant:
            return [
                f"the log densities differ by a constant, {self.result.values.mean():.4g}: the "
                "posterior is right, but a normalising constant is not, so the evidence is wrong"
            ]
        if finding := self._likelihood():
            return [finding]
        first, findings = int(self.solved.design.intercept), []
        if not self._moved(slice(first, self.size), with_intercept=True).constant:
            findings.append(
                "the prior on the slopes differs: check sd against variance, rate against scale, "
                "the scaling by σ, and the standardisation of the columns"
            )
        if first and not self._moved(slice(0, 1)).constant:
            findings.append(
                "the prior on the intercept differs: check its mean, its scale and the centring"
            )
        if (
            self.scaled
            and not findings
            and not self._moved(slice(self.size + len(self.scalars), None)).constant
        ):
            findings.append(
                "the prior on the slopes' own scales differs: check sd against variance, and "
                "the Jacobian"
            )
        # A wrong prior on the coefficients also shows along the scales, where it would mislead.
        for k, name in enumerate(() if findings else self.scalars):
            moved = self._moved(slice(self.size + k, self.size + k + 1))
            if not moved.constant:
                findings.append(_along_a_scale(name, moved.parameters[:, self.size + k], moved))
        if findings and not self.density.model.observed_RVs:
            findings.append(
                "or the fault is in the likelihood, which a Potential hides among the priors"
            )
        return findings or ["the log densities differ, in how the parameters depend on each other"]

    def _moved(self, block: slice, with_intercept: bool = False) -> Differences:
        """The differences as one block moves. Slopes move at a fixed level at the column means."""
        direction = np.zeros(self.targets.shape[1])
        direction[block] = (
            (self.targets[1] - self.targets[0])[block] if block.start < self.size else 1.0
        )
        if with_intercept and self.solved.design.intercept and self.solved.prior.centres_columns:
            direction[0] = -self.solved.summary.mean[:-1] @ direction[1 : self.size]
        return self.at(self.targets[0] + np.outer(STEPS, direction))

    def _likelihood(self) -> str | None:
        summary, result = self.solved.summary, self.result
        values = self.density.values(result.points, [LOG_LIKELIHOOD, LARGEST_TERM])
        observed = values[LARGEST_TERM][0]
        if observed == summary.count**2:
            return (
                f"the likelihood has {observed:,} terms for {summary.count:,.0f} rows: "
                "the response "
                "was broadcast against the mean, so one of them has shape (n, 1)"
            )
        if observed < summary.count or not self.density.model.observed_RVs:
            return None
        theta, first = result.parameters[:, : self.size], int(self.solved.design.intercept)
        weights = np.column_stack([-theta[:, first:], np.ones(len(theta))])
        level = weights @ summary.mean - first * theta[:, 0]
        squares = row_squares(weights @ summary.factor.T) + summary.weight * level**2

        def matches(sd: Array) -> bool:
            gaussian = (
                summary.log_weight - summary.count * (LOG_2PI + 2 * np.log(sd)) - squares / sd**2
            )
            return bool(
                np.allclose(
                    values[LOG_LIKELIHOOD], gaussian / 2, rtol=1e-9, atol=result.allowed.max()
                )
            )

        sigma = self._sigma(result.parameters)
        if matches(sigma):
            return None
        for power, slip in ((2, "σ²"), (0.5, "√σ"), (-1, "1/σ"), (-2, "1/σ²")):
            if matches(sigma**power):
                return f"the likelihood's sd is {slip}, not σ: a variance, sd or precision mixed up"
        return (
            "the likelihood differs: check the noise distribution, the weights, the rows, and "
            "that intercept and beta are in the data's own units"
        )


def _along_a_scale(name: str, logs: Array, moved: Differences) -> str:
    symbol = "σ" if name == "sigma" else name
    if np.isfinite(moved.values).all():
        slope, level = np.polyfit(logs, moved.values, 1)
        if np.abs(moved.values - slope * logs - level).max() <= 10 * moved.allowed.max():
            return (
                f"the log densities differ by a multiple of log {symbol} ({slope:+.3g}): a missing "
                "Jacobian, or the wrong degrees of freedom"
            )
    return (
        f"the prior on {symbol} differs: check its family, rate against scale, and whether it is "
        f"on {symbol} or on its square"
    )
