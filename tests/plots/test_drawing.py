"""What every plot shares: its axes, its text and how it is shown."""

import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.text import Text

from lmpy import LmpyError, lm, local_lm

from ..support import simulated

DATA = simulated()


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
