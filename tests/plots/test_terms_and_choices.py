"""A term as the axis of plot_fit, the coefficients that plot_coef keeps, and the words on a plot of means."""

import numpy as np
import pytest

from lmpy import LmpyError, datasets, glm, lm

pyplot = pytest.importorskip("matplotlib.pyplot")
CARS = datasets.load("mtcars")


@pytest.fixture
def ax():
    figure, axes = pyplot.subplots()
    yield axes
    pyplot.close(figure)


def test_a_term_as_the_axis_makes_its_line_straight(ax):
    lm("mpg ~ log(wt)", CARS).plot_fit("log(wt)", ax=ax)
    x, y = ax.lines[0].get_data()
    assert ax.get_xlabel() == "log(wt)"
    np.testing.assert_allclose(ax.collections[0].get_offsets()[:, 0], np.log(CARS["wt"]))
    np.testing.assert_allclose(y, np.polyval(np.polyfit(np.log(CARS["wt"]), CARS["mpg"], 1), x))


@pytest.mark.parametrize("term", ["poly(hp, 2)", "I(disp/hp)", "I((qsec - 18)^2)"])
def test_terms_that_cannot_be_an_axis(term, ax):
    with pytest.raises(LmpyError, match=r"one column|rises and falls"):
        lm(f"mpg ~ {term}", CARS).plot_fit(term, ax=ax)


def test_keep_sets_the_order_of_coefficients(ax):
    fit = lm("mpg ~ wt + hp + factor(cyl)", CARS)
    fit.plot_coef(keep=["factor(cyl)", "wt", "(Intercept)"], drop="factor(cyl)6", ax=ax)
    names = ["factor(cyl)8", "wt", "(Intercept)"]
    assert [label.get_text() for label in ax.get_yticklabels()] == names
    np.testing.assert_allclose(ax.lines[0].get_xdata(), fit.coef[names])


def test_the_axis_of_means_names_the_response_and_its_scale(ax):
    logged = lm("log(mpg) ~ factor(vs) * wt", CARS)
    for means, label in [
        (logged.emmeans("vs"), "log(mpg)"),
        (logged.emmeans("vs", type="response"), "mpg"),
        (logged.emtrends("vs", var="wt"), "Slope of log(mpg) in wt"),
        (glm("am ~ factor(vs)", CARS, family="binomial").emmeans("vs"), "logit(P(am = 1))"),
    ]:
        means.plot(ax=ax)
        assert ax.get_ylabel() == f"{label}, with 95% interval"


def test_crowded_letters_do_not_collide(ax):
    group = np.repeat(np.arange(20), 4)
    data = {"g": [f"g{i:02}" for i in group], "y": 0.25 * group + np.tile([-1, -0.5, 0.5, 1], 20)}
    lm("y ~ g", data).emmeans("g").letters("none").plot(ax=ax)
    boxes = [text.get_window_extent() for text in ax.texts]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 20
