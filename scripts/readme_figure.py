"""Draw the README's figure: the twin's densities over NUTS draws, on fourteen penguins."""

from pathlib import Path

import linzoo as lz
from linzoo.datasets import penguins

fit = lz.fit("body_mass_g ~ flipper_length_mm", penguins()[::25], lz.Ridge())
figure = fit.crosscheck().plot()
figure.savefig(Path(__file__).parents[1] / "docs/images/exact_and_sampled.png", dpi=110)
