import matplotlib.pyplot as plt
import numpy as np
import pytest
import zoo
from drawn import points, words
from numpy.testing import assert_allclose
from scipy import stats

import linzoo as lz
from linzoo.datasets import penguins
from linzoo.plots.smoother import smooth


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


def test_moved_points_are_not_called_data():
    one, two = (words(zoo.fit(lz.Reference, d=d).plot_predictive()) for d in (1, 2))
    assert "Data" in one and "Partial residuals" not in one
    assert "Partial residuals" in two and "Data" not in two


def test_each_band_is_for_the_weight_that_it_names():
    X, y = zoo.data(n=30, d=1)
    fit = lz.fit("y ~ x", {"x": X[:, 0], "y": y, "w": np.tile([1, 4, 25], 10)}, weights="w")
    (ax,) = fit.plot_predictive().axes
    for weight, edge in ((1, ax.lines[1]), (25, ax.lines[3])):
        x, lower = edge.get_data()
        assert_allclose(lower, fit.predict({"x": x}, weights=weight)["lower"])
        (key,) = (
            k for k in ax.figure.legends[0].get_lines() if k.get_label().endswith(f"= {weight}")
        )
        assert key.get_linestyle() == edge.get_linestyle()
    outline = ax.collections[1].get_paths()[0].vertices
    assert "95% for a new row with w = 4" in words(ax.figure)
    assert_allclose(outline[:, 1].max(), fit.predict({"x": x}, weights=4)["upper"].max())
    assert_allclose(
        ax.collections[-1].get_sizes()[:3] / ax.collections[-1].get_sizes()[0], [1, 4, 25]
    )
    plt.close(ax.figure)


def test_a_band_along_the_weights_follows_them():
    w = np.linspace(1, 9, 30)
    fit = lz.fit("y ~ w", {"y": zoo.data(n=30)[1], "w": w}, weights="w")
    (ax,) = fit.plot_predictive().axes
    outline = ax.collections[1].get_paths()[0].vertices
    for end in (1, 9):
        edges = outline[outline[:, 0] == end, 1]
        assert_allclose(edges.max(), fit.predict({"w": [end]})["upper"].iloc[0])
    plt.close(ax.figure)


@pytest.mark.parametrize("shape", [(11, 1), (20, 40)])
def test_the_panel_shows_the_residuals_that_are_tested(shape):
    fit = zoo.fit(lz.Ridge, *shape)
    checks, axes = fit.ppc()["statistic"], fit.plot_ppc().axes
    assert_allclose(stats.skew(points(axes[1])[:, 1]), checks["skew"])
    assert_allclose(np.abs(points(axes[2])[:, 1]).max(), checks["outliers"])
    assert_allclose(np.sort(points(axes[4])[:, 1]), points(axes[1])[:, 1])
    assert "not detected" in words(axes[0].figure)


@pytest.mark.parametrize("n", [11, 30, 342])
def test_the_smoother_follows_a_line_and_a_parabola(n):
    x = np.linspace(-1, 1, n)
    places, heights = smooth(x, 2 * x)
    assert_allclose(heights, 2 * places, atol=1e-12)
    places, heights = smooth(x, x**2)
    assert np.abs(heights - places**2).max() < 0.2


def test_the_smoother_gives_each_cluster_its_mean():
    x, y = np.repeat([0.0, 1.0], [25, 5]), np.arange(30.0)
    assert_allclose(smooth(x, y), [[0, 1], [12, 27]])


def test_each_group_has_its_own_line_and_points():
    birds = penguins().dropna()
    fit = lz.fit("log(body_mass_g) ~ flipper_length_mm * species", birds)
    (ax,) = fit.plot_predictive(by="species", scale="response").axes
    for k, (species, own) in enumerate(birds.groupby("species")):
        x, line = ax.lines[k].get_data()
        new = {"flipper_length_mm": x, "species": [species] * len(x)}
        assert_allclose(line, fit.predict(new, scale="response")["median"])
        drawn = ax.collections[3 * k + 2].get_offsets()
        assert_allclose(drawn, own[["flipper_length_mm", "body_mass_g"]])
    assert "species = Gentoo" in words(ax.figure)


def test_a_factor_has_intervals_at_its_levels():
    fit = lz.fit("body_mass_g ~ species + offset(flipper_length_mm)", penguins())
    (ax,) = fit.plot_predictive("species", 0.8).axes
    new = {"species": ["Adelie", "Chinstrap", "Gentoo"], "flipper_length_mm": [197] * 3}
    for bars, noise in zip(ax.containers, (False, True), strict=True):
        ends = [(bar.get_y(), bar.get_y() + bar.get_height()) for bar in bars]
        assert_allclose(ends, fit.predict(new, 0.8, noise)[["lower", "upper"]])
    assert "Chinstrap" in words(ax.figure)


def test_the_prior_predictive_plot_shows_the_priors_draws():
    fit = lz.fit("body_mass_g ~ bill_length_mm", penguins(), lz.IndependentNormal(sd="auto"))
    drawn = fit.prior_predictive(7)
    (ax,) = fit.plot_prior_predictive(n=7).axes
    largest = [line.get_xdata()[-1] for line in ax.lines]
    assert_allclose(largest, [*drawn["prior_predictive"]["y"][0].max("row").to_numpy(), 6300])
    (ax,) = fit.plot_prior_predictive("bill_length_mm", 7, data=iter([penguins()])).axes
    slopes = [np.polyfit(*line.get_data(), 1)[0] for line in ax.lines]
    assert_allclose(slopes, drawn["prior"]["beta"][0, :, 0])
    plt.close("all")


def test_plots_keep_to_the_axes_that_they_are_given():
    formula = "body_mass_g ~ bill_length_mm + sex"
    fit = lz.fit(formula, penguins(), lz.IndependentNormal(sd="auto"))
    plots = [fit.plot_coefficients, fit.plot_predictive, fit.plot_prior_predictive]
    plots += [fit.plot_penalty_curve, lz.select(formula, penguins()).plot_inclusion]
    plt.close("all")
    figure, axes = plt.subplots(1, len(plots))
    for plot, ax in zip(plots, axes, strict=True):
        assert plot(ax=ax) is figure and ax.has_data()
    assert len(plt.get_fignums()) == 1 and not figure.legends and not figure.get_suptitle()
    with pytest.raises(ValueError, match="one matplotlib Axes"):
        fit.plot_predictive(ax=axes)
    plt.close(figure)


def test_a_column_inside_a_category_is_drawn_at_values_that_have_a_level():
    fit = lz.fit("body_mass_g ~ factor(year - 2000)", penguins())
    figure = fit.plot_predictive("year")
    assert_allclose(figure.axes[0].lines[0].get_xdata(), [2007, 2008, 2009])
    plt.close(figure)


def test_a_plot_that_leaves_a_transforms_domain_does_not_blame_the_data():
    x = np.arange(1.0, 11)
    fit = lz.fit("y ~ log(x - z)", {"x": x, "z": x - 1 / x, "y": np.cos(x)})
    with pytest.raises(ValueError, match=r"^Cannot draw along 'x' with the other columns held"):
        fit.plot_predictive("x")


def test_no_groups_points_lie_under_anothers_band():
    fit = lz.fit("body_mass_g ~ flipper_length_mm + species", penguins())
    figure = fit.plot_predictive("flipper_length_mm", by="species")
    layers = sorted(figure.axes[0].collections, key=lambda each: each.get_zorder())
    assert [type(each).__name__ for each in layers[-3:]] == ["PathCollection"] * 3
    plt.close(figure)
