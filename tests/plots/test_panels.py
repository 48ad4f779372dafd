"""The diagnostic, coefficient and term plots draw the fit's own numbers."""

from itertools import combinations

import numpy as np
import pytest
from matplotlib.collections import PathCollection
from numpy.testing import assert_allclose

from lmpy import LmpyWarning, biglm, lm

from ..support import simulated

DATA = simulated()


def scatters(ax):
    return [np.asarray(marks.get_offsets()).T for marks in ax.collections if isinstance(marks, PathCollection)]


def points(ax):
    return scatters(ax)[0]


def all_points(ax):
    return np.hstack(scatters(ax))


def test_diagnostic_panels(mtcars):
    fit = lm("mpg ~ wt + hp", mtcars)
    residuals, quantiles, scale, cooks, leverage, odds = fit.plot(range(1, 7)).axes
    assert_allclose(points(residuals), [fit.fitted, fit.resid])
    assert_allclose(points(quantiles)[1], fit.rstandard())
    assert_allclose(points(scale)[1] ** 2, fit.rstandard().abs())
    assert_allclose(points(leverage), [fit.hatvalues(), fit.rstandard()])
    assert_allclose(points(odds)[1], fit.cooks_distance())
    assert {text.get_text() for text in cooks.texts} == set(fit.cooks_distance().nlargest(3).index)
    h, standardized = leverage.lines[-1].get_data()
    assert_allclose(standardized**2 * h / (1 - h) / fit.rank, 1)


@pytest.mark.parametrize("far", [5, 20, 100, 10_000])
@pytest.mark.parametrize("miss", [0, 30])
def test_the_names_of_contours_do_not_overlap_beside_a_leverage_near_one(far, miss):
    data = DATA[:30].copy()
    data.loc[0, ["x", "y"]] = far, far + miss
    figure = lm("y ~ x", data).plot([5, 6], labelled=0)
    figure.canvas.draw()
    for ax in figure.axes:
        boxes = [text.get_window_extent() for text in ax.texts]
        assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    names = figure.axes[0].texts
    assert {text.get_text() for text in names} == {"Cook's 0.5", "Cook's 1"}
    for text in names:  # Each is on its own contour, D = r²h / ((1 − h)·rank).
        h, r = text.xy
        assert_allclose(r**2 * h / (1 - h) / 2, float(text.get_text().split()[1]))


def test_the_coefficient_plot():
    fit = lm("y ~ x + a + I(2 * x)", DATA)
    ax = fit.plot_coef(0.9, vcov="HC1").axes[0]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["x", "as", "av"]
    assert_allclose(np.array(ax.collections[0].get_segments())[:, :, 0], fit.confint(0.9, vcov="HC1").dropna()[1:])
    assert_allclose(biglm("y ~ x + a", [DATA]).plot_coef().axes[0].lines[0].get_xdata(), fit.coef.dropna()[1:])


def test_term_plots_show_partial_residuals():
    fit = lm("y ~ log(z) + a", DATA)
    part = fit.coef["log(z)"] * (np.log(DATA["z"]) - np.log(DATA["z"]).mean())
    assert_allclose(points(fit.plot_terms().axes[0]), [DATA["z"], part + fit.resid])
    with pytest.warns(LmpyWarning, match="under an interaction"):
        lm("y ~ x * a", DATA).plot_terms("x")


def test_many_rows_are_drawn_as_a_density_with_the_outlier_kept():
    data = simulated(rows=100_000)
    data.loc[123, "y"] = 50
    ax = lm("y ~ x", data).plot(1).axes[0]
    assert points(ax).shape[1] < 20_000
    assert points(ax)[1].max() > 40
    assert "123" in [text.get_text() for text in ax.texts]
