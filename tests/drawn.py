"""Reading back what a figure shows."""

import io

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.text import Text


def words(figure):
    """Everything written on a figure, once it has been drawn."""
    figure.savefig(io.BytesIO(), dpi=30)
    found = " ".join(each.get_text() for each in figure.findobj(Text))
    plt.close(figure)
    return found


def points(ax):
    return np.asarray(ax.collections[-1].get_offsets())
