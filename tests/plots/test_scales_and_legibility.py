"""Plots and predictions say which scale and covariance they use, and lines, points and names stay apart."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lmpy import LmpyError, LmpyWarning, datasets, lm

CARS = datasets.load("mtcars")


def caption(ax):
    return ax.get_title().replace("-\n", "-").replace("\n", " ")


def has_heights(band, heights):
    return np.isclose(band.get_paths()[0].vertices[:, 1, None], np.asarray(heights)).any(axis=0).all()


@pytest.mark.parametrize(
    ("response", "inverse"),
    [("log(mpg)", np.exp), ("I(-sqrt(mpg))", np.square), ("log(mpg / mean(hp))", lambda y: np.exp(y) * CARS.hp.mean())],
)
def test_the_response_scale_undoes_the_line_and_band_and_shows_the_data(response, inverse):
    fit = lm(f"{response} ~ wt", CARS)
    ax = fit.plot_fit(type="response", interval="prediction").axes[0]
    x, y = ax.lines[0].get_data()
    want = inverse(fit.predict({"wt": x}, "prediction"))
    assert_allclose(y, want["fit"])
    assert has_heights(ax.collections[1], [*want["lwr"], *want["upr"]])
    assert_allclose(ax.collections[0].get_offsets(), CARS[["wt", "mpg"]])
    assert ax.get_ylabel() == "mpg"
    assert "like a median" in caption(ax)


def test_levels_and_contours_are_on_the_response_scale():
    ax = lm("log(mpg) ~ factor(cyl)", CARS).plot_fit(type="response").axes[0]
    assert_allclose(ax.lines[0].get_ydata(), np.exp(np.log(CARS["mpg"]).groupby(CARS["cyl"]).mean()))
    fit = lm("log(mpg) ~ wt + hp", CARS)
    ax, bar = fit.plot_fit(["wt", "hp"], type="response").axes
    assert_allclose(ax.collections[-1].get_array(), CARS["mpg"])
    assert bar.get_ylabel() == "mpg"
    assert bar.get_ylim()[1] >= np.exp(fit.fitted.max())


def test_only_a_curved_transformation_gives_a_median_and_an_unknown_one_is_refused():
    for response in ("mpg", "I(mpg / 10)"):
        assert "median" not in caption(lm(f"{response} ~ wt", CARS).plot_fit(type="response").axes[0])
    with pytest.raises(LmpyError, match="cannot undo"):
        lm("log(mpg / hp) ~ wt", CARS).plot_fit(type="response")


def test_predict_warns_only_if_asked_for_the_response_of_a_transformed_fit():
    fit = lm("log(mpg) ~ wt", CARS)
    with pytest.warns(LmpyWarning, match=r"gives log\(mpg\).*np\.exp.*leave out type="):
        assert_allclose(fit.predict(CARS, type="response"), fit.fitted)
    with pytest.warns(LmpyWarning, match="does not undo"):
        lm("cbind(hp, log(mpg)) ~ wt", CARS).predict(type="response")
    with warnings.catch_warnings(action="error"):
        fit.predict(CARS)
        fit.predict(CARS, type="terms")
        for response in ("mpg", "cbind(mpg, hp)"):
            lm(f"{response} ~ wt", CARS).predict(CARS, type="response")


def test_a_dense_forecast_is_thin_and_under_the_points():
    days = pd.DataFrame({"date": pd.date_range("2021-01-01", periods=760)})
    days["sales"] = np.exp(np.random.default_rng(0).normal(days["date"].dt.day_of_week / 9, 0.1))
    fit = lm("log(sales) ~ date + weekday(date)", days[:730])
    ax = fit.plot_fit(newdata=days[730:], interval="prediction", type="response").axes[0]
    (points, band), line = ax.collections, ax.lines[0]
    assert_allclose(line.get_ydata(), np.exp(fit.predict(days)))
    assert band.get_zorder() < line.get_zorder() < points.get_zorder()
    assert line.get_linewidth() < fit.update("~ date").plot_fit().axes[0].lines[0].get_linewidth() / 3


def test_the_caption_names_a_robust_covariance_only_with_a_band():
    fit = lm("mpg ~ wt", CARS, vcov="HC3")
    assert "HC3" in caption(fit.plot_fit().axes[0])
    assert "HC3" in caption(fit.plot_terms().axes[0])
    assert "HC3" not in caption(fit.plot_fit(interval=None).axes[0])


def test_a_term_is_smooth_where_the_data_are_sparse():
    fit = lm("mpg ~ poly(hp, 3)", CARS)
    x, y = fit.plot_terms().axes[0].lines[0].get_data()
    assert np.diff(x).max() < np.ptp(x) / 100
    assert_allclose(y, fit.predict({"hp": x}) - CARS["mpg"].mean())


def test_a_term_with_no_values_between_the_rows_passes_through_them():
    x = lm("mpg ~ rank(hp)", CARS).plot_terms().axes[0].lines[0].get_xdata()
    assert_allclose(x, np.unique(CARS["hp"]))


def test_the_estimate_of_a_level_is_wider_than_its_points():
    points, _, bars = lm("mpg ~ factor(cyl)", CARS).plot_terms().axes[0].collections
    ends, x = np.array(bars.get_segments()), points.get_offsets()[:, 0]
    assert_allclose(ends[:, 0, 1], CARS.groupby("cyl")["mpg"].mean() - CARS["mpg"].mean())
    assert ends[0, 0, 0] < x.min() < x.max() < ends[-1, 1, 0]


@pytest.mark.parametrize("which", [5, 6])
def test_no_contour_runs_through_its_own_name(which):
    figure = lm("mpg ~ wt + hp + qsec", CARS).plot(which, labelled=0)
    figure.canvas.draw()
    ax = figure.axes[0]
    assert ax.texts
    for text in ax.texts:
        (line,) = (line for line in ax.lines if (line.get_xydata() == text.xy).all(axis=1).any())
        path = line.get_transform().transform_path(line.get_path())
        assert not path.intersects_bbox(text.get_window_extent(), filled=False)
