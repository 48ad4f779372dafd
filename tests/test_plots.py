"""Each plot draws the fit's own numbers."""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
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
