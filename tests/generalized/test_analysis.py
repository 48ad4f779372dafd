"""The analysis of deviance, and the choice among generalised models. The numbers are R's, car's and MASS's."""

import numpy as np
import pytest

import lmpy
from lmpy import LmpyError, datasets, glm

pytestmark = pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")

cars = datasets.load("mtcars")
looms = datasets.load("warpbreaks")
uneven = looms.drop(looms.index[[0, 1, 2, 3, 29]])
zeros = {"g": np.repeat(list("abc"), 4), "x": [1, 2, 3, 5] * 3, "y": [2, 3, 1, 4, 5, 7, 4, 6, 0, 0, 0, 0]}


def test_the_sequential_table_prints_as_in_r():
    assert [line.rstrip() for line in str(glm("am ~ wt + hp", cars, "binomial").anova()).splitlines()[:13]] == [
        "Analysis of Deviance Table",
        "",
        "Model: binomial, link: logit",
        "",
        "Response: am",
        "",
        "Terms added sequentially (first to last)",
        "",
        "",
        "     Df Deviance Resid. Df Resid. Dev  Pr(>Chi)",
        "NULL                    31     43.230",
        "wt    1   24.054        30     19.176 9.369e-07 ***",
        "hp    1    9.117        29     10.059  0.002532 **",
    ]


@pytest.mark.parametrize("contrasts", ["treatment", "sum", "helmert"])
@pytest.mark.parametrize(
    ("family", "options", "column", "expected"),
    [
        ("poisson", {"type": 2}, "LR Chisq", [19.97064, 76.30631, 40.44904]),
        ("poisson", {"type": 3}, "LR Chisq", [19.35891, 77.19561, 40.44904]),
        ("poisson", {"type": 2, "vcov": "HC3"}, "Chisq", [3.021224, 18.53073, 9.110482]),
        ("poisson", {"type": 3, "vcov": "HC3"}, "Chisq", [3730.752, 4.899286, 17.98973, 9.110482]),
        ("quasipoisson", {"type": 1}, "F", [3.879234, 11.32695, 6.004278]),
        ("quasipoisson", {"type": 2}, "F value", [5.928905, 11.32695, 6.004278]),
        ("quasipoisson", {"type": 3}, "F value", [5.747295, 11.45896, 6.004278]),
    ],
)
def test_each_type_whatever_the_contrasts(contrasts, family, options, column, expected):
    table = glm("breaks ~ wool * tension", uneven, family, contrasts=contrasts).anova(**options).table
    assert list(table[column].dropna()) == pytest.approx(expected, rel=1e-6)


def test_every_negative_binomial_refit_has_its_own_theta():
    twice = np.array([-378.5189, -376.0707, -360.7048, -350.0445])  # From glm.nb of each model.
    fit = glm("breaks ~ wool * tension", uneven, "negative.binomial")
    smaller = fit.update(". ~ wool + tension")
    assert list(fit.anova().table["2 x log-lik."]) == pytest.approx(twice, abs=1e-4)
    assert list(fit.anova().table["LR stat."][1:]) == pytest.approx(np.diff(twice), abs=2e-4)
    statistics = [
        fit.anova(type=2).table["LR Chisq"],
        fit.anova(type=3).table["LR Chisq"],
        fit.drop1().table["LRT"],
        smaller.add1("~ .^2").table["LRT"],
        lmpy.anova(smaller, fit).table["LR stat."],
    ]
    assert [column.iloc[-1] for column in statistics] == pytest.approx([twice[3] - twice[2]] * 5, abs=2e-4)
    assert list(fit.drop1().table["AIC"]) == pytest.approx([fit.aic, smaller.aic])


def test_every_f_test_of_a_term_has_the_pearson_dispersion():
    """R's anova and car's Anova give this F. R's drop1 and add1 divide by the mean deviance."""
    fit = glm("breaks ~ wool * tension", uneven, "quasipoisson")
    smaller = fit.update(". ~ wool + tension")
    tables = fit.drop1().table, smaller.add1("~ .^2").table, lmpy.anova(smaller, fit).table
    assert [table.iloc[-1, -2] for table in tables] == pytest.approx([6.004278] * 3, rel=1e-6)
    assert [table.iloc[-1, -1] for table in tables] == pytest.approx([fit.anova().table.iloc[-1, -1]] * 3)
    assert "AIC" not in tables[0]


@pytest.mark.parametrize("kind", [1, 2, 3])
def test_gaussian_tests_are_those_of_lm(kind):
    formula = "breaks ~ wool * tension"
    p_values = glm(formula, uneven, "gaussian").anova(type=kind).table["Pr(>F)"].dropna()
    assert list(p_values) == pytest.approx(
        list(lmpy.lm(formula, uneven).anova(type=kind).table["Pr(>F)"][p_values.index])
    )


def test_absorbed_factors_come_before_every_term():
    absorbed = glm("carb ~ wt + hp | cyl", cars, "poisson")
    dummies = glm("carb ~ factor(cyl) + wt + hp", cars, "poisson")
    assert absorbed.anova().table.to_numpy()[1:] == pytest.approx(dummies.anova().table.to_numpy()[2:])
    assert absorbed.anova(type=3).table.to_numpy() == pytest.approx(dummies.anova(type=3).table.to_numpy()[1:])
    assert absorbed.vif().to_numpy() == pytest.approx(dummies.vif().to_numpy()[1:])


def test_a_null_model_with_no_valid_mean_leaves_the_other_rows():
    fit = glm("carb ~ 0 + factor(am) + wt", cars, "poisson", link="sqrt")
    expected = [np.inf, fit.update(". ~ . - wt").deviance, fit.deviance]
    assert list(fit.anova().table["Resid. Dev"]) == pytest.approx(expected)
    assert "Inf" in str(fit.anova())


def test_an_aliased_term_has_no_test():
    table = glm("carb ~ wt + I(2 * wt)", cars, "poisson").anova().table
    assert list(table.iloc[-1]) == pytest.approx([0, 0, 30, table["Resid. Dev"].iloc[1], np.nan], nan_ok=True)


@pytest.mark.parametrize("kind", [2, 3])
def test_a_separated_term_has_a_likelihood_ratio_test_but_no_wald_test(kind):
    fit = glm("y ~ g + x", zeros, "poisson")
    row = fit.anova(type=kind).table.loc["g"]
    assert list(row[:2]) == pytest.approx([fit.update(". ~ x").deviance - fit.deviance, 2])
    wald = fit.anova(type=kind, vcov="HC1").table
    assert np.isnan(wald.loc["g", "Chisq"])
    assert wald.loc["g", "Df"] == 2
    assert wald.loc["x", "Chisq"] == pytest.approx(fit.tidy(vcov="HC1")["statistic"].iloc[-1] ** 2)


def test_every_wald_test_under_separation():
    fit = glm("y ~ g + x", zeros, "poisson", vcov="HC1")
    without_g = fit.update(". ~ x")
    without_x = fit.update(". ~ g")
    square = fit.tidy()["statistic"].iloc[-1] ** 2
    assert list(fit.drop1().table["Chisq"][1:]) == pytest.approx([np.nan, square], nan_ok=True)
    assert np.isnan(without_g.add1("~ . + g").table.loc["g", "Chisq"])
    assert np.isnan(lmpy.anova(without_g, fit).table["Chisq"].iloc[1])
    assert without_x.add1("~ . + x").table.loc["x", "Chisq"] == pytest.approx(square)
    assert lmpy.anova(without_x, fit).table["Chisq"].iloc[1] == pytest.approx(square)
    with pytest.raises(LmpyError, match="separat"):
        fit.linear_hypothesis("gc = 0")


@pytest.mark.parametrize("change", [{"family": "quasipoisson"}, {"family": "negative.binomial"}, {"link": "sqrt"}])
def test_other_families_and_links_are_not_compared(change):
    fit = glm("breaks ~ wool", looms, "poisson")
    with pytest.raises(LmpyError, match="one family and link"):
        lmpy.anova(fit, fit.update(". ~ . + tension", **change))


def test_other_responses_and_tests_are_refused():
    fit = glm("am ~ wt", cars, "binomial")
    with pytest.raises(LmpyError, match="different responses"):
        lmpy.anova(fit, fit.update("vs ~ . + hp"))
    with pytest.raises(LmpyError, match="chi-squared"):
        lmpy.anova(fit, fit.update(". ~ . + hp"), test="F")
    with pytest.raises(LmpyError, match="type=2"):
        fit.anova(vcov="HC1")


def test_a_quasi_family_has_no_aic_to_search_by():
    with pytest.raises(LmpyError, match="drop1"):
        glm("breaks ~ wool + tension", looms, "quasipoisson").step()


def test_a_linear_hypothesis_is_cars():
    table = glm("am ~ wt + hp", cars, "binomial").linear_hypothesis("hp = 0").table
    assert list(table.columns) == ["Res.Df", "Df", "Chisq", "Pr(>Chisq)"]
    assert list(table.iloc[1]) == pytest.approx([29, 1, 4.1795, 0.04091], rel=2e-4)
