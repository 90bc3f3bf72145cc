"""The cross-check against an automatic twin, over a model's own free variables."""

from linzoo.checking.automatic.check import check_sampler, crosscheck

__all__ = ["check_sampler", "crosscheck"]
