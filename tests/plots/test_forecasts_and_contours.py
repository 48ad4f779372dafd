"""Forecasts, held values and contours are the predictions, and the words around them say what they are."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import date2num
from numpy.testing import assert_allclose

from lmpy import LmpyError, lm

from ..support import simulated

DATA = simulated()
DATES = pd.date_range("2020-03-01", periods=48, freq="MS")
SHOP = pd.DataFrame({"date": DATES, "period": DATES.to_period("M"), "month": DATES.strftime("%b"), "t": range(48)})
SHOP = SHOP.assign(sales=DATA["y"].to_numpy()[:48], price=DATA["z"].to_numpy()[:48])


def caption(ax):
    return ax.get_title().replace("\n", " ")


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize(
    "terms", ["date + month(date)", "month(date)", "period + quarter(period)", "date + month + offset(price)"]
)
def test_a_seasonal_fit_is_one_line_that_runs_into_its_forecast(terms):
    fit = lm(f"sales ~ {terms}", SHOP[:36])
    ax = fit.plot_fit(newdata=SHOP[36:][::-1], interval="prediction").axes[0]
    (line, divider), want = ax.lines, fit.predict(SHOP, "prediction")
    assert_allclose(line.get_xydata().T, [date2num(DATES), want["fit"]])
    assert np.isclose(ax.collections[1].get_paths()[0].vertices[:, 1, None], want["upr"]).any(axis=0).all()
    assert divider.get_xdata()[0] == date2num(DATES[35])
    assert "95% prediction interval" in caption(ax)


def test_each_series_of_a_panel_has_a_line():
    stores = [SHOP.assign(store="A"), SHOP.assign(store="B", price=SHOP["price"] ** 2, sales=SHOP["sales"] + 9)]
    both = pd.concat(stores)
    fit = lm("sales ~ t + month + price + store", both[both["t"] < 36])
    ax = fit.plot_fit(newdata=both[both["t"] >= 36]).axes[0]
    assert legend(ax) == ["A", "B"]
    assert_allclose([line.get_ydata() for line in ax.lines[:2]], [fit.predict(store) for store in stores])
    ax = fit.plot_fit(by="store", at={"store": "B"}, newdata=both[both["t"] >= 36]).axes[0]
    assert_allclose(ax.lines[0].get_ydata(), fit.predict(stores[1]))


def test_a_season_is_a_factor_where_its_time_is_not_plotted():
    fit, same = (lm(f"sales ~ price + t + {season}", SHOP) for season in ("month(date)", "month"))
    own, theirs = (each.plot_fit("price").axes[0] for each in (fit, same))
    lines = [dict(zip(legend(ax), ax.lines)) for ax in (own, theirs)]
    assert_allclose(lines[0]["Jul"].get_xydata(), lines[1]["Jul"].get_xydata())


def test_new_rows_that_are_no_series_are_points(mtcars):
    fit, new = lm("mpg ~ wt + hp", mtcars), {"wt": [4.5, 6], "hp": [100, 300]}
    line, diamonds, _ = fit.plot_fit(newdata=new).axes[0].lines
    assert line.get_xdata()[-1] == 6
    assert_allclose(diamonds.get_ydata(), fit.predict(new))


def test_a_numeric_by_and_held_values(mtcars):
    fit = lm("mpg ~ wt * hp + factor(cyl) + qsec", mtcars)
    assert "Held at qsec = 17.85. Averaged over cyl." in caption(fit.plot_fit("wt", "hp").axes[0])
    for at, values in (({}, [66, 123, 245]), ({"hp": [90, 200]}, [90, 200])):
        ax = fit.plot_fit("wt", "hp", at=at | {"cyl": 6, "qsec": 20}).axes[0]
        assert legend(ax) == list(map(str, values))
        for line, hp in zip(ax.lines, values, strict=True):
            new = pd.DataFrame({"wt": line.get_xdata(), "hp": hp, "cyl": 6, "qsec": 20})
            assert_allclose(line.get_ydata(), fit.predict(new))


def test_contours_join_equal_predictions(mtcars):
    fit = lm("mpg ~ wt * hp + qsec", mtcars)
    contours = fit.plot_fit(["wt", "hp"], at={"qsec": 20}).axes[0].collections[1]
    points = np.vstack([path.vertices for path in contours.get_paths()])
    want = np.repeat(contours.levels, [len(path.vertices) for path in contours.get_paths()])
    assert len(want) > 100
    assert_allclose(fit.predict(pd.DataFrame(points, columns=["wt", "hp"]).assign(qsec=20)), want)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": ["t", "month"]}, "has levels"),
        ({"x": ["t", "price"], "by": "month"}, "contour"),
        ({"x": "t", "at": {"t": 3}}, "two ends"),
        ({"x": "month", "newdata": SHOP}, "has levels"),
        ({"newdata": {"price": [1]}}, "needs the column 't'"),
        ({"newdata": {"t": [50, np.nan]}}, "missing"),
        ({"newdata": {"t": [50], "month": ["Smarch"]}}, "did not see"),
    ],
)
def test_what_cannot_be_drawn_is_refused(options, message):
    with pytest.raises(LmpyError, match=message):
        lm("sales ~ t + price + month", SHOP).plot_fit(**options)
    assert not plt.get_fignums()


def test_terms_in_one_column_are_one_curve():
    fit, same = lm("y ~ x + a + I(x^2)", DATA), lm("y ~ poly(x, 2) + a", DATA)
    assert len(fit.plot_terms().axes) == 2
    own, theirs = (each.plot_terms("x", residuals=False).axes[0] for each in (fit, same))
    assert_allclose(own.lines[0].get_xydata(), theirs.lines[0].get_xydata())
    assert_allclose(*(band.get_paths()[0].vertices for ax in (own, theirs) for band in ax.collections))


@pytest.mark.parametrize(("count", "own_axes"), [(15, False), (30, True)])
def test_many_groups_have_their_own_colours_and_a_legend_beside_them(count, own_axes):
    fit = lm("y ~ x + factor(g)", DATA.assign(g=np.arange(80) % count))
    figure = fit.plot_fit(by="g", ax=plt.subplots()[1] if own_axes else None)
    figure.canvas.draw()
    ax, box = figure.axes[0], figure.axes[0].get_legend().get_window_extent()
    assert len({line.get_color() for line in ax.lines}) == count
    assert ax.bbox.x1 <= box.x0 < box.x1 <= figure.bbox.x1
    assert box.y0 >= 0


def test_an_empty_panel_says_why():
    aliased = lm("y ~ x + twice", DATA.assign(twice=2 * DATA["x"]))
    for figure, reason in (
        (lm("y ~ x", DATA[:2]).plot(2), "no residual degrees of freedom"),
        (aliased.plot_terms("twice"), "aliased"),
        (aliased.plot_fit(), "aliased"),
        (aliased.plot_fit(["x", "twice"]), "aliased"),
    ):
        assert reason in figure.axes[0].texts[0].get_text().replace("\n", " ")
