"""From rows to a mergeable summary."""

from linzoo.analytic.numerics.summary.statistics import Summary, merge, summarise

__all__ = ["Summary", "merge", "summarise"]
