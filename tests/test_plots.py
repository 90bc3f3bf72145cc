import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
import zoo
from matplotlib.text import Text
from numpy.testing import assert_allclose

import linzoo as lz
from linzoo.datasets import penguins


def words(figure):
    """Everything written on a figure, once it has been drawn."""
    figure.savefig(io.BytesIO(), dpi=30)
    found = " ".join(each.get_text() for each in figure.findobj(Text))
    plt.close(figure)
    return found


def test_every_plot_is_labelled_in_the_datas_names():
    awkward = r"$\bad{$"
    data = penguins().rename(columns={"bill_length_mm": awkward})
    formula = f"body_mass_g ~ `{awkward}` + species"
    fit = lz.fit(formula, data, lz.Ridge())
    assert "species[T.Gentoo]" in words(fit.plot_coefficients())
    assert "bad{" in words(fit.plot_predictive())
    assert "Fitted body_mass_g" in words(fit.plot_ppc())
    assert "Leave-one-out" in words(fit.plot_penalty_curve())
    assert "log penalty" in words(fit.crosscheck(fit.draws(seed=1)).plot())
    assert "species" in words(lz.select(formula, data).plot_inclusion())
    with pytest.raises(ValueError, match="numeric column"):
        fit.plot_predictive("species")


def test_the_band_follows_a_transform_along_the_raw_column():
    fit = lz.fit("body_mass_g ~ poly(flipper_length_mm, 2)", penguins())
    (ax,) = fit.plot_predictive().axes
    x, line = ax.lines[0].get_data()
    assert (x.min(), x.max()) == (172, 231)
    assert_allclose(line, fit.predict({"flipper_length_mm": x})["mean"])
    assert_allclose(np.sort(ax.collections[-1].get_offsets()[:, 1]), np.sort(fit.rows().y))
    plt.close(ax.figure)


@pytest.mark.parametrize("shape", [(20, 1), (20, 100), (30_000, 2)])
def test_plots_at_any_size(shape):
    fit = zoo.fit(lz.Ridge, *shape)
    assert ("30 largest of 100" in words(fit.plot_coefficients())) == (shape[1] == 100)
    assert "x0" in words(fit.plot_predictive()) and "Skew" in words(fit.plot_ppc())
