"""Each plot draws the fit's own numbers."""

import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import date2num
from matplotlib.text import Text
from numpy.testing import assert_allclose

from lmpy import LmpyError, LmpyWarning, biglm, lm, local_lm

from .support import simulated

DATA = simulated()


def points(ax):
    return np.asarray(ax.collections[0].get_offsets()).T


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


def test_fitted_lines_are_the_predictions_of_each_group(whiteside):
    fit = lm("Gas ~ Insul * Temp", whiteside)
    ax = fit.plot_fit().axes[0]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["Before", "After"]
    for line, band, level in zip(ax.lines, ax.collections[1::2], ["Before", "After"], strict=True):
        want = fit.predict({"Temp": line.get_xdata(), "Insul": [level] * 100}, "confidence")
        assert_allclose(line.get_ydata(), want["fit"])
        assert_allclose(band.get_paths()[0].vertices[:, 1].max(), want["upr"].max())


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


def test_local_plots():
    fit = local_lm("y ~ x + l", DATA, bandwidth=0.7)
    x, y = fit.plot().axes[0].lines[1].get_data()
    assert_allclose(y, fit.predict({"x": x, "l": [True] * len(x)}))
    fit = local_lm("y ~ x + u", DATA, bandwidth=0.7)
    assert_allclose([ax.collections[0].get_array() for ax in fit.plot().axes[:2]], [fit.fitted, fit.resid])


def test_plots_draw_on_the_axes_that_they_are_given():
    fit = lm("y ~ x", DATA)
    figure, axes = plt.subplots(2, 3)
    assert fit.plot([1, 2], ax=axes[0, :2]) is fit.plot_fit(ax=axes[0, 2]) is fit.plot_coef(ax=axes[1, 0]) is figure
    assert fit.plot_terms(ax=axes[1, 1]) is local_lm("y ~ x", DATA, bandwidth=1).plot(ax=axes[1, 2]) is figure
    assert all(ax.has_data() for ax in axes.flat)
    assert plt.get_fignums() == [figure.number]
    with pytest.raises(LmpyError, match="needs 4 axes"):
        fit.plot(ax=axes[0, 0])


def test_names_are_never_read_as_mathematics():
    nasty = r"_$\nosuchcommand$"
    data = DATA.rename(columns={"x": nasty}, index=lambda row: f"{nasty}{row}")
    data["a"] = data["a"].cat.rename_categories({"v": nasty})
    formula = "y ~ a + `" + nasty.replace("\\", "\\\\") + "`"
    fit = lm(formula, data)
    for draw in (fit.plot, fit.plot_fit, fit.plot_coef, fit.plot_terms, local_lm(formula, data, bandwidth=1).plot):
        figure = draw()
        figure.canvas.draw()
        assert any(nasty in text.get_text() for text in figure.findobj(Text))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ a * s", {}),
        ("y ~ x + a + offset(z)", {"weights": "k - 1", "na_action": "exclude"}),
        ("y ~ day + l", {}),
        ("y ~ cut(u, 3) + poly(z, 2) + I(2 * z)", {"subset": "1:9"}),
        ("y ~ x + I(z == max(z))", {}),
    ],
)
@pytest.mark.filterwarnings("ignore:A main effect")
def test_awkward_fits_draw(formula, options):
    fit = lm(formula, DATA.assign(day=np.arange(80).astype("M8[D]"), x=DATA["x"].shift()), **options)
    for figure in (fit.plot(range(1, 7)), fit.plot_fit(), fit.plot_coef(), fit.plot_terms()):
        figure.canvas.draw()
        assert all(ax.has_data() for ax in figure.axes)


def test_many_rows_are_drawn_as_a_density_with_the_outlier_kept():
    data = simulated(rows=100_000)
    data.loc[123, "y"] = 50
    ax = lm("y ~ x", data).plot(1).axes[0]
    assert points(ax).shape[1] < 20_000
    assert points(ax)[1].max() > 40
    assert "123" in [text.get_text() for text in ax.texts]


def test_without_matplotlib(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        lm("y ~ x", DATA).plot()


@pytest.mark.parametrize("kind", ["dates", "datetimes", "zoned"])
def test_times_are_drawn_where_matplotlib_puts_them(kind):
    times = pd.Series(pd.date_range("2020-01-01", periods=80, tz="Asia/Tokyo" if kind == "zoned" else None))
    data = DATA.assign(t=times.dt.date if kind == "dates" else times)
    fit = lm("y ~ t", data)
    for draw in (fit.plot_fit, fit.plot_terms, local_lm("y ~ t", data, bandwidth=0.5 * 80 * 86400).plot):
        own, shared = draw().axes[0], plt.subplots()[1]
        shared.plot(data["t"], data["y"])
        before = shared.get_xlim()
        draw(ax=shared)
        assert shared.get_xlim() == pytest.approx(before, abs=1e-6)
        assert_allclose(points(own)[0], date2num(data["t"]), rtol=1e-12)
        own.figure.canvas.draw()
        assert "Feb" in [label.get_text() for label in own.get_xticklabels()]


@pytest.mark.parametrize(("step", "zone"), [("MS", None), ("10min", "Asia/Tokyo")])
def test_a_fit_can_be_drawn_on_a_time_series_that_pandas_drew(step, zone):
    data = DATA.assign(t=pd.date_range("2020-01-01", periods=80, freq=step, tz=zone))
    ax = data.plot(x="t", y="y")
    lm("y ~ t", data).plot_fit(ax=ax)
    assert_allclose(points(ax)[0], ax.lines[0].get_xydata()[:, 0], rtol=1e-12)


@pytest.mark.parametrize(("formula", "side"), [("y ~ t + u", "xaxis"), ("y ~ u + t", "yaxis")])
def test_a_map_over_time_is_labelled_with_dates(formula, side):
    figure = local_lm(formula, DATA.assign(t=pd.date_range("2020-01-01", periods=80))).plot()
    figure.canvas.draw()
    assert "2020" in getattr(figure.axes[0], side).get_offset_text().get_text()


def test_a_notebook_shows_each_plot_once():
    pytest.importorskip("matplotlib_inline")
    code = """
from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

shown = []

class Result(DisplayHook):
    def write_format_data(self, data, metadata=None):
        shown.append(data)

class Display(DisplayPublisher):
    def publish(self, data, *args, **options):
        shown.append(data)

class Notebook(InteractiveShell):
    def enable_gui(self, gui=None):
        pass

no_history = Config({"HistoryManager": {"enabled": False}})
shell = Notebook.instance(displayhook_class=Result, display_pub_class=Display, config=no_history)
shell.run_cell("%matplotlib inline")
shell.run_cell("import lmpy, matplotlib.pyplot as plt; fit = lmpy.lm('Gas ~ Temp', lmpy.datasets.load('whiteside'))")
for cell in ["fit.plot_fit()", "figure = fit.plot_coef()", "figure", "fit.plot_fit(ax=plt.subplots()[1])"]:
    shown.clear()
    shell.run_cell(cell)
    print("images:", sum("image/png" in data for data in shown))
"""
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert run.stdout.count("images: 1") == 4, run.stdout + run.stderr


def prediction_band(fit, x, by=None, weights=None):
    return fit.plot_fit(x, by, interval="prediction", weights=weights).axes[0]


@pytest.mark.filterwarnings("error::lmpy.LmpyWarning")
@pytest.mark.parametrize(
    ("fitted", "given", "new"),
    [
        ("1000 / z", None, "1000 / z"),
        ("z / mean(z)", None, f"z / {DATA['z'].mean()}"),
        (np.where(DATA["l"], 9.0, 2.0), None, "ifelse(l, 9, 2)"),
        ("k", 3, 3),
        ("k", "z^2 + l", "z^2 + l"),
    ],
)
def test_a_prediction_band_allows_for_the_weights(fitted, given, new):
    fit = lm("y ~ z + l", DATA, weights=fitted)
    ax = prediction_band(fit, "z", "l", given)
    for line, band, group in zip(ax.lines, ax.collections[1::2], [False, True], strict=True):
        want = fit.predict({"z": line.get_xdata(), "l": [group] * 100}, "prediction", weights=new)
        assert_allclose(np.unique(band.get_paths()[0].vertices[:, 1]), np.unique(want[["lwr", "upr"]]))


def test_the_whiskers_of_a_level_use_its_weight():
    fit = lm("y ~ l", DATA, weights=np.where(DATA["l"], 9.0, 2.0))
    want = fit.predict({"l": [False, True]}, "prediction", weights=[2, 9])
    assert_allclose(np.array(prediction_band(fit, "l").collections[1].get_segments())[:, :, 1], want[["lwr", "upr"]])


def test_a_band_whose_weights_are_unknown_says_so():
    for weights in ("k", DATA["z"].to_numpy(), "1:80"):
        with pytest.warns(LmpyWarning, match="weight of 1"):
            prediction_band(lm("y ~ x", DATA, weights=weights), "x")
    for weights in ("k", -1, [1, 2], "x - 100"):
        with pytest.raises(LmpyError, match="weights"):
            prediction_band(lm("y ~ x", DATA, weights="k"), "x", weights=weights)
