"""What the plots of a generalised model draw."""

import numpy as np
import pandas as pd
import pytest

import lmpy
from lmpy import datasets, glm

pyplot = pytest.importorskip("matplotlib.pyplot")
pytestmark = pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")

cars = datasets.load("mtcars")
doses = pd.DataFrame({"x": range(4), "s": [1, 3, 14, 9], "f": [9, 7, 26, 1]})
separated = {"g": ["a"] * 10 + ["b"] * 10, "y": [0] * 6 + [1] * 14}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def scatters(ax):
    return [drawn for drawn in ax.collections if type(drawn).__name__ == "PathCollection"]


def points(ax, which=0):
    return np.array(scatters(ax)[which].get_offsets()).T


def test_a_binary_response_has_its_curve_its_points_and_proportions():
    fit = glm("am ~ wt", cars, "binomial")
    (ax,) = fit.plot_fit().axes
    x, y = ax.lines[0].get_data()
    assert y == pytest.approx(fit.predict({"wt": x}).to_numpy())
    assert points(ax)[1] == pytest.approx(cars.am.to_numpy(), abs=0.05)
    assert len(set(points(ax)[1])) == 32
    lightest = cars.nsmallest(11, "wt")
    assert points(ax, 1)[:, 0] == pytest.approx([lightest.wt.mean(), lightest.am.mean()])
    assert "am = 1" in ax.get_ylabel()


def test_the_scale_of_the_link_has_no_points():
    fit = glm("am ~ wt", cars, "binomial")
    (ax,) = fit.plot_fit(type="link").axes
    x, y = ax.lines[0].get_data()
    assert y == pytest.approx(fit.coef.iloc[0] + fit.coef["wt"] * x)
    assert not points(ax).size


def test_grouped_proportions_are_sized_by_their_trials():
    (ax,) = glm("cbind(s, f) ~ x", doses, "binomial").plot_fit().axes
    assert points(ax)[1] == pytest.approx([0.1, 0.3, 0.35, 0.9])
    sizes = scatters(ax)[0].get_sizes()
    assert sizes / sizes[0] == pytest.approx([1, 1, 4, 1])


@pytest.mark.parametrize(("offset", "options"), [(" + offset(log(wt))", {}), ("", {"offset": "log(wt)"})])
def test_counts_and_their_line_are_per_unit_of_exposure(offset, options):
    fit = glm("carb ~ hp" + offset, cars, "poisson", **options)
    (ax,) = fit.plot_fit().axes
    x, y = ax.lines[0].get_data()
    assert y == pytest.approx(fit.predict({"hp": x, "wt": np.ones(len(x))}).to_numpy())
    assert points(ax)[1] == pytest.approx((cars.carb / cars.wt).to_numpy())
    assert ax.get_ylabel() == "carb per unit of exposure"


def test_binned_residuals():
    fit = glm("am ~ wt", cars, "binomial")
    binned, _, observed, _ = fit.plot().axes
    lowest = fit.fitted.nsmallest(6).index
    assert points(binned)[:, 0] == pytest.approx([fit.fitted[lowest].mean(), (cars.am - fit.fitted)[lowest].mean()])
    assert points(observed)[1] == pytest.approx(points(binned).sum(axis=0))


def test_the_panels_of_counts_are_r_s():
    fit = glm("carb ~ hp", cars, "quasipoisson")
    first, second, _, cooks, leverage, _ = fit.plot([1, 2, 3, 4, 5, 6]).axes
    pearson = fit.residuals("pearson")
    assert points(first) == pytest.approx(np.array([np.log(fit.fitted), pearson]))
    assert points(second)[1] == pytest.approx(fit.rstandard().abs().to_numpy())
    assert points(cooks)[1] == pytest.approx(fit.cooks_distance().to_numpy())
    h = fit.hatvalues()
    assert points(leverage) == pytest.approx(np.array([h, pearson / np.sqrt(fit.dispersion * (1 - h))]))


def test_odds_ratios_have_a_log_axis_and_a_line_at_one():
    fit = glm("am ~ wt + hp", cars, "binomial")
    (ax,) = fit.plot_coef(exponentiate=True).axes
    assert ax.get_xscale() == "log"
    assert ax.get_xlabel().startswith("Odds ratio")
    assert ax.lines[0].get_xdata() == pytest.approx(np.exp(fit.coef[1:]).to_numpy())
    assert list(ax.lines[1].get_xdata()) == [1, 1]
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert ends == pytest.approx(np.exp(fit.confint(method="wald")[1:]).to_numpy())


def test_contrasts_and_average_effects():
    fit = glm("vs ~ am + mpg", cars, "binomial")
    (ax,) = fit.emmeans("am", type="response").pairs().plot().axes
    assert list(ax.lines[1].get_xdata()) == [1, 1]
    (ax,) = lmpy.average_effects(fit).plot().axes
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["am: 1 - 0", "mpg: slope"]


def test_a_separated_fit_is_drawn_at_its_limit():
    fit = glm("y ~ g", separated, "binomial")
    assert fit.plot_fit().axes[0].lines[0].get_ydata() == pytest.approx([0.4, 1])
    assert "no finite estimate" in fit.plot_coef().axes[0].get_yticklabels()[0].get_text()
    assert points(fit.plot().axes[2])[1] == pytest.approx([0.4, 1])
