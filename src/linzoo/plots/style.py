"""What the figures share."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

# From Okabe and Ito's palette, which survives colour blindness.
BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#8C8C8C"
MAX_POINTS = 2000
POINT_AREA = 12


def figure(
    width: float, height: float, rows: int = 1, columns: int = 1
) -> tuple[Figure, list[Any]]:
    made, axes = plt.subplots(
        rows, columns, figsize=(width, height), layout="constrained", squeeze=False
    )
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
    return made, list(axes.flat)


def text(name: object, limit: int = 40) -> str:
    """A user's name as a label: cut to fit, and never read as mathematics."""
    name = str(name)
    return (name if len(name) <= limit else name[: limit - 1] + "…").replace("$", r"\$")


def scatter(ax: Any, x: Any, y: Any, areas: Any = 1.0, **options: Any) -> None:
    """Up to MAX_POINTS evenly spaced points, with the two extremes of y among them."""
    shown = np.linspace(0, len(x) - 1, min(len(x), MAX_POINTS)).astype(int)
    shown = np.union1d(shown, [np.argmin(y), np.argmax(y)])
    alpha = 0.7 if len(shown) < 200 else 0.3
    sizes = POINT_AREA * np.broadcast_to(areas, len(x))[shown]
    ax.scatter(x[shown], y[shown], s=sizes, color="#444444", alpha=alpha, linewidths=0, **options)
