"""What sets the vertical limits of a panel."""

import numpy as np
import pytest

from lmpy import datasets, lm, local_lm

pytest.importorskip("matplotlib").use("Agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pytest.importorskip("matplotlib.pyplot").close("all")


@pytest.mark.parametrize("residuals", [True, False])
def test_the_terms_of_a_fit_share_one_scale(mtcars, residuals):
    fit = lm("I(mpg + 50 * wt) ~ wt + qsec + factor(cyl)", mtcars)
    limits = {ax.get_ylim() for ax in fit.plot_terms(residuals=residuals).axes}
    assert limits == {fit.plot_terms("wt", residuals=residuals).axes[0].get_ylim()}


def test_an_empty_panel_has_no_say_in_the_scale(mtcars):
    fit = lm("I(mpg / 1000) ~ wt + double", mtcars.assign(double=2 * mtcars["wt"]))
    assert np.ptp(fit.plot_terms().axes[0].get_ylim()) < 0.1


def assert_the_points_set_the_limits(ax):
    points = ax.collections[0].get_offsets()[:, 1]
    margin = 0.05 * np.ptp(points)
    assert ax.get_ylim() == pytest.approx((points.min() - margin, points.max() + margin))
    curve = ax.lines[0].get_ydata()
    assert curve.min() < points.min() - margin or curve.max() > points.max() + margin


@pytest.mark.parametrize(("formula", "panel"), [("WT ~ HL * SW", 1), ("AE ~ SKL * HL", 5)])
def test_lowess_does_not_stretch_a_panel(formula, panel):
    assert_the_points_set_the_limits(lm(formula, datasets.load("bumpus_covariance")).plot(panel).axes[0])


def test_a_local_regression_does_not_stretch_its_panel(mtcars):
    assert_the_points_set_the_limits(local_lm("mpg ~ wt", mtcars, bandwidth=0.2).plot().axes[0])
