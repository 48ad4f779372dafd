"""Marginal means of generalised models. The figures are those of R's emmeans, or identities."""

import numpy as np
import pandas as pd
import pytest

from lmpy import datasets, glm

pytestmark = pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")

cars = datasets.load("mtcars")
warp = datasets.load("warpbreaks")
rates = pd.DataFrame({"g": list("aaabbb"), "t": [10, 20, 40, 100, 200, 400], "y": [2, 5, 7, 9, 22, 39]})


def test_probabilities_and_odds_ratios():
    means = glm("vs ~ factor(gear) + mpg", cars, "binomial").emmeans("gear", type="response")
    assert means.table["prob"].tolist() == pytest.approx([0.564932748, 0.657042399, 0.003855084])
    pairs = means.pairs()
    assert pairs.table["odds.ratio"].tolist() == pytest.approx([0.677777885, 335.528244, 495.041594])
    assert pairs.table["SE"].tolist() == pytest.approx([0.928023994, 1149.29965, 1508.4885], rel=1e-5)
    assert "Tests are performed on the log odds ratio scale" in str(pairs)
    assert means.letters().table["gear"].tolist() == [5, 3, 4]


def test_contrasts_stay_on_the_probit_scale():
    pairs = glm("vs ~ am", cars, "binomial", link="probit").emmeans("am", type="response").pairs()
    assert pairs.table["estimate"][0] == pytest.approx(-0.433, abs=1e-3)
    assert "still on the probit scale" in str(pairs)


@pytest.mark.parametrize(
    ("family", "link", "name"),
    [("quasipoisson", None, "rate"), ("negative.binomial", None, "response"), ("poisson", "identity", "emmean")],
)
def test_headings(family, link, name):
    table = glm("breaks ~ tension", warp, family, link=link).emmeans("tension", type="response").table
    assert table[name].tolist() == pytest.approx(warp.groupby("tension", observed=True).breaks.mean().tolist())


def test_a_link_and_a_transformed_response_are_both_undone():
    means = glm("sqrt(breaks) ~ tension", warp, "Gamma", link="log").emmeans("tension", type="response")
    assert means.table.loc[0, ["response", "SE"]].tolist() == pytest.approx([34.7258319, 3.2379409])
    assert means.pairs().table["ratio"][0] == pytest.approx(34.7258319 / 25.6268997)
    assert "sqrt[log] scale" in str(means)


@pytest.mark.parametrize(("formula", "options"), [("y ~ g + offset(log(t))", {}), ("y ~ g", {"offset": "log(t)"})])
def test_rates_are_per_unit_of_exposure(formula, options):
    means = glm(formula, rates, "poisson", **options).emmeans("g", type="response")
    assert means.table["rate"].tolist() == pytest.approx([0.2, 0.1])
    assert "per unit of exposure" in str(means)
    assert "Held at" not in str(means)
    assert means.pairs().table["ratio"][0] == pytest.approx(2)


def test_an_exposure_can_be_given():
    means = glm("y ~ g + offset(log(t))", rates, "poisson").emmeans("g", at={"t": 1000}, type="response")
    assert means.table["rate"].tolist() == pytest.approx([200, 100])
    assert "per unit" not in str(means)


def test_trends_are_on_the_scale_of_the_link():
    table = glm("vs ~ factor(am) * mpg", cars, "binomial").emtrends("am", "mpg").table
    assert table[["mpg.trend", "SE"]].to_numpy().ravel() == pytest.approx([1.108, 0.577, 0.445, 0.238], abs=1e-3)


def test_a_separated_level_has_its_limit():
    fit = glm("y ~ g", {"g": ["a"] * 10 + ["b"] * 10, "y": [0] * 6 + [1] * 14}, "binomial")
    means = fit.emmeans("g", type="response")
    assert means.table["prob"].tolist() == pytest.approx([0.4, 1])
    assert np.isnan(means.table["SE"][1])
    assert np.isnan(means.pairs().table["p.value"][0])
    assert means.pairs().table["odds.ratio"][0] == 0


def test_absorbed_factors_are_as_dummies_or_not_estimable():
    absorbed = glm("breaks ~ wool | tension", warp, "poisson")
    expected = glm("breaks ~ wool + tension", warp, "poisson").emmeans("wool").table[["emmean", "SE"]].to_numpy()
    assert absorbed.emmeans("wool").table[["emmean", "SE"]].to_numpy() == pytest.approx(expected)
    assert absorbed.emmeans("wool", weights="proportional").table["emmean"].isna().all()
