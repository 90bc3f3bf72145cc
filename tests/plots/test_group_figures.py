from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from drawn import points, words
from numpy.testing import assert_allclose

import linzoo as lz
from linzoo.plots.caterpillar import MAX_DRAWN


@cache
def table(levels=6, size=12):
    rng = np.random.default_rng(levels)
    g = np.repeat(np.arange(levels), size)
    x, z, noise = rng.normal(size=(3, len(g)))
    h = rng.integers(0, 4, len(g))
    y = x + rng.normal(0, 3, levels)[g] + rng.normal(0, 2, levels)[g] * z + h + noise
    return pd.DataFrame({"y": y, "x": x, "z": z, "g": g, "h": h})


@cache
def fitted(terms, levels=6, size=12):
    return lz.fit(f"y ~ {terms}", table(levels, size))


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def ends(collection):
    return np.array(collection.get_segments())[:, :, 0]


def edges(band):
    """The x, lower and upper values of a filled band."""
    outline = pd.DataFrame(band.get_paths()[0].vertices).groupby(0)[1].agg(["min", "max"])
    return outline.index.to_numpy(), outline.to_numpy()


@pytest.mark.parametrize("terms", ["x + (z||g)", "x + (1|g) + (1|h)"])
def test_each_panel_is_the_table_in_order(terms):
    fit = fitted(terms)
    panels = fit.group_effects(prob=0.8).groupby(["group", "term"], sort=False)
    for ax, ((group, term), own) in zip(fit.plot_group_effects(prob=0.8).axes, panels, strict=True):
        own = own.sort_values("median")
        assert ax.get_ylabel() == group and ax.get_xlabel().startswith(term)
        names = [each.get_text() for each in ax.get_yticklabels()]
        assert names == own.index.get_level_values("level").tolist()
        assert_allclose(ends(ax.collections[0]), own[["lower", "upper"]])


def test_many_levels_are_thinned_between_the_extremes():
    fit = fitted("x + (1|g)", 2000, 3)
    (ax,) = fit.plot_group_effects().axes
    medians, drawn = fit.group_effects()["median"], ax.lines[-1].get_xdata()
    expected = np.quantile(medians, np.linspace(0, 1, MAX_DRAWN), method="lower")
    assert_allclose(drawn, expected, atol=0.01 * medians.std())
    assert f"{MAX_DRAWN} of 2,000 levels" in ax.get_ylabel()


def test_one_panel_goes_in_a_users_axes():
    fit, (figure, ax) = fitted("x + (z||g)"), plt.subplots()
    with pytest.raises(ValueError, match="group='g', term='Intercept'"):
        fit.plot_group_effects(ax=ax)
    assert fit.plot_group_effects(term="z", ax=ax) is figure and ax.get_xlabel().startswith("z")


@pytest.mark.parametrize(
    ("terms", "call", "message"),
    [
        ("x", lambda fit: fit.plot_group_effects(), "no group terms"),
        ("x + (z||g)", lambda fit: fit.plot_group_effects("G"), "no grouping factor 'G'.*'g'"),
        ("x + (z||g)", lambda fit: fit.plot_group_effects(term="x"), "no term .* 'x'"),
        ("x + (z||g)", lambda fit: fit.plot_predictive("g"), "Give it as by="),
        ("x + (1|g:h)", lambda fit: fit.plot_predictive(by="h"), "only together"),
    ],
)
def test_a_refusal_leaves_no_figure(terms, call, message):
    plt.close("all")
    with pytest.raises(ValueError, match=message):
        call(fitted(terms))
    assert not plt.get_fignums()


def test_labels_stay_text():
    awkward = r"$\bad{$"
    data = table().assign(**{awkward: awkward + table()["g"].astype(str)})
    fit = lz.fit(f"y ~ x + (1|`{awkward}`)", data)
    assert r"\$\bad{\$3" in words(fit.plot_group_effects())
    assert "bad{" in words(fit.plot_predictive()) + words(fit.plot_predictive(by=awkward))


def test_the_bands_are_the_populations_line_and_a_row_of_a_new_group():
    fit = fitted("z + (z||g)")
    (ax,) = fit.plot_predictive().axes
    (z, line), (_, row) = map(edges, ax.collections[:2])
    assert_allclose(line, fit.predict({"z": z}, noise=False, groups=False)[["lower", "upper"]])
    assert_allclose(row, fit.predict({"z": z, "g": z * 0 - 1}, new_levels=True)[["lower", "upper"]])
    written = words(ax.figure)
    assert "population's line" in written and "a new row in a new g" in written


def test_points_move_along_their_own_groups_slopes():
    fit, data = fitted("x + (z||g)"), table()
    held = data.assign(z=np.quantile(data["z"], 0.5, method="inverted_cdf"))
    slopes = fit.group_effects().xs("z", level="term")["median"].to_numpy()
    expected = data["y"] + slopes[data["g"]] * (held["z"] - data["z"])
    assert_allclose(points(fit.plot_predictive("x").axes[0])[:, 1], expected)


@pytest.mark.parametrize("terms", ["x + (1|g)", "x + g + (1|g)"])
def test_a_few_levels_get_their_own_lines_and_bands(terms):
    fit = fitted(terms)
    (ax,) = fit.plot_predictive("x", by="g").axes
    for level in (0, 5):
        x, band = edges(ax.collections[3 * level + 1])
        new = pd.DataFrame({"x": x, "g": level})
        assert_allclose(band, fit.predict(new)[["lower", "upper"]])
        assert_allclose(
            ax.lines[level].get_ydata(), fit.predictive(new, False).quantiles([0.5]).T[0]
        )


def test_many_levels_get_a_thin_line_each():
    fit = fitted("1 + (z||g)", 12)
    (ax,) = fit.plot_predictive(by="g").axes
    assert len(ax.lines) == 1 + 12
    z, line = ax.lines[-1].get_data()
    new = pd.DataFrame({"z": z, "g": 11})
    assert_allclose(line, fit.predictive(new, False).quantiles([0.5])[:, 0])


@pytest.mark.parametrize("terms", ["1", "1 + (1|g)"])
def test_a_lone_intercept_is_not_drawn_as_a_slope(terms):
    (ax,) = fitted(terms).plot_coefficients().axes
    assert ax.get_xlabel() == "y"
    assert_allclose(ends(ax.collections[0]), fitted(terms).summary()[["lower", "upper"]][:1])
