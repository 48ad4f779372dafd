"""What every plot shares: its axes, its text and how it is shown."""

import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy import stats

from lmpy import LmpyError, lm, local_lm

from ..support import simulated
from .test_panels import all_points, points

DATA = simulated()


def test_plots_draw_on_the_axes_that_they_are_given():
    fit = lm("y ~ x", DATA)
    figure, axes = plt.subplots(2, 3)
    assert fit.plot([1, 2], ax=axes[0, :2]) is fit.plot_fit(ax=axes[0, 2]) is fit.plot_coef(ax=axes[1, 0]) is figure
    assert fit.plot_terms(ax=axes[1, 1]) is local_lm("y ~ x", DATA, bandwidth=1).plot(ax=axes[1, 2]) is figure
    slope, intercept = np.polyfit(DATA["x"], DATA["y"], 1)
    fitted = intercept + slope * DATA["x"]
    residuals, quantiles, lines, coefficients, terms, local = axes.flat
    assert_allclose(points(residuals), [fitted, DATA["y"] - fitted])
    assert_allclose(np.sort(points(quantiles)[0]), stats.norm.ppf((np.arange(80) + 0.5) / 80), atol=1e-12)
    x, y = lines.lines[0].get_data()
    assert_allclose(y, intercept + slope * x)
    assert_allclose(coefficients.lines[0].get_xdata(), [slope])
    assert_allclose(points(terms), [DATA["x"], DATA["y"] - DATA["y"].mean()])
    assert_allclose([points(lines), points(local)], [DATA[["x", "y"]].T] * 2)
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
    figures = fit.plot(range(1, 7)), fit.plot_fit(), fit.plot_coef(), fit.plot_terms()
    for figure in figures:
        figure.canvas.draw()
    panels, (lines,), (coefficients,), terms = (figure.axes for figure in figures)

    # The rows are those with a weight, and a row of leverage 1 has no standardized residual.
    rows = fit.resid.dropna().index
    root_weights = np.sqrt(DATA["k"][rows] - 1) if "weights" in options else 1.0
    residuals = (fit.resid[rows] * root_weights)[fit.hatvalues().reindex(rows) > 0]
    standardized = fit.rstandard().dropna()
    cooks = fit.cooks_distance().dropna()
    assert_allclose(points(panels[0]), [fit.fitted[residuals.index], residuals], atol=1e-12)
    heights = standardized, np.sqrt(standardized.abs()), cooks, standardized, cooks
    for ax, expected in zip(panels[1:], heights, strict=True):
        assert_allclose(points(ax)[1], expected)

    assert_allclose(np.sort(all_points(lines)[1]), np.sort(DATA["y"][rows]))
    assert_allclose(coefficients.lines[0].get_xdata(), fit.coef.dropna()[1:])
    assert_allclose(np.array(coefficients.collections[0].get_segments())[:, :, 0], fit.confint().dropna()[1:])
    for ax in terms:  # A partial residual is the height of the line plus the row's residual.
        x, partial = points(ax)
        along, line = ax.lines[0].get_data()
        x = x.round() if ax.lines[0].get_marker() == "D" else x  # Levels are jittered.
        assert_allclose(partial - np.interp(x, along, line), fit.resid[rows], atol=1e-9)


def test_without_matplotlib(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        lm("y ~ x", DATA).plot()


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
