"""How to run NUTS."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from linzoo import validation


@dataclass(frozen=True)
class Settings:
    draws: int = 1000
    tune: int = 400
    chains: int = 4
    # Above the usual 0.8, which lets the hierarchical priors diverge now and then.
    target_accept: float = 0.9
    seed: int = 0
    progress: bool = False

    def __post_init__(self) -> None:
        for name, least in (("draws", 1), ("tune", 1), ("chains", 1), ("seed", 0)):
            validation.whole(name, getattr(self, name), least)
        if validation.number("target_accept", self.target_accept, "positive") >= 1:
            raise ValueError(f"target_accept must be below 1; got {self.target_accept!r}.")

    @classmethod
    def of(cls, given: Mapping[str, Any], seed: int) -> Self:
        """A setting that is not given, or is None, takes its default; the seed takes the fit's."""
        known = [each.name for each in fields(cls)]
        unknown = [name for name in given if name not in known]
        if unknown:
            raise ValueError(f"There is no setting {unknown[0]!r}. Choose from {', '.join(known)}.")
        chosen = {name: value for name, value in given.items() if value is not None}
        return cls(**{"seed": seed, **chosen})
