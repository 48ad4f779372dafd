"""Average effects. The figures are those of marginaleffects' avg_slopes with central differences, or identities."""

import numpy as np
import pandas as pd
import pytest

import lmpy
from lmpy import average_effects, datasets, glm, lm

pytestmark = pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")

cars = datasets.load("mtcars")


def numbers(fit, *args, **options):
    return average_effects(fit, *args, **options).table[["estimate", "SE"]].to_numpy().ravel()


@pytest.mark.parametrize(
    ("formula", "family", "options", "expected"),
    [
        ("vs ~ am + mpg", "binomial", {}, [-0.2618203, 0.09410933, 0.06922602, 0.009342127]),
        ("vs ~ am + mpg", "binomial", {"link": "probit"}, [-0.2694238, 0.09153995, 0.06924909, 0.007649898]),
        ("vs ~ am + mpg", "binomial", {"link": "cloglog"}, [-0.3033578, 0.0895295, 0.0641733, 0.004835644]),
        ("vs ~ am + mpg", "binomial", {"link": "cauchit"}, [-0.2035269, 0.08217093, 0.0824443, 0.02358028]),
        ("vs ~ am + mpg", "binomial", {"vcov": "HC0"}, [-0.2618203, 0.09847276, 0.06922602, 0.01178384]),
        ("mpg ~ am + wt", "inverse.gaussian", {}, [-3.367233, 5.269992, -8.027841, 1.90151]),
        ("carb ~ am + wt", "poisson", {"link": "sqrt"}, [2.086326, 0.8866995, 1.440279, 0.4267048]),
    ],
)
def test_each_link_agrees_with_marginaleffects(formula, family, options, expected):
    assert numbers(glm(formula, cars, family, **options)) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("offset", "options"), [(" + offset(log(wt))", {}), ("", {"offset": "log(wt)"})])
def test_a_factor_made_in_the_formula_and_an_exposure(offset, options):
    fit = glm("carb ~ factor(cyl) * log(hp)" + offset, cars, "poisson", **options)
    assert numbers(fit) == pytest.approx([5.00053, 4.080575, -0.3566715, 1.498507, 0.0251255, 0.01029054], rel=1e-4)
    assert average_effects(fit).table["contrast"].tolist() == ["6 - 4", "8 - 4", "slope"]


def test_least_squares_weights_do_not_weigh_the_average():
    fit = lm("mpg ~ hp * wt", cars, weights="gear", vcov="HC3")
    assert numbers(fit) == pytest.approx([-0.02935572, 0.007205601, -4.205356, 0.5694311], rel=1e-4)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("carb ~ ns(wt, 3) * am + wt:hp", {}),
        ("carb ~ poly(wt, 2) + am + offset(log(wt))", {}),
        ("carb ~ wt + am", {"offset": "log(wt)"}),
    ],
)
def test_a_slope_is_that_of_the_predictions_in_each_group(formula, options):
    fit = glm(formula, cars, "poisson", **options)
    slopes = (fit.predict(cars.assign(wt=cars.wt + 1e-6)) - fit.predict(cars.assign(wt=cars.wt - 1e-6))) / 2e-6
    table = average_effects(fit, "wt", by="am").table
    assert table["am"].tolist() == ["0", "1"]
    assert table["estimate"].tolist() == pytest.approx(slopes.groupby(cars.am).mean().tolist(), rel=1e-6)


def test_binomial_rows_count_by_their_trials():
    doses = pd.DataFrame({"x": range(5), "s": [1, 3, 14, 7, 0], "f": [19, 7, 6, 1, 0]})
    single = pd.DataFrame({"x": np.repeat([*doses.x, *doses.x], [*doses.s, *doses.f]), "y": [1] * 25 + [0] * 33})
    assert numbers(glm("cbind(s, f) ~ x", doses, "binomial")) == pytest.approx(
        numbers(glm("y ~ x", single, "binomial"))
    )


def test_rows_that_were_not_fitted_do_not_count():
    gaps = cars.assign(hp=cars.hp.where(cars.gear < 5), w=1.0 * (cars.carb > 1))
    fit = glm("carb ~ hp + wt", gaps, "poisson", weights="w", subset="mpg > 14", na_action="exclude")
    assert numbers(fit) == pytest.approx(
        numbers(glm("carb ~ hp + wt", gaps.dropna().query("w > 0 and mpg > 14"), "poisson"))
    )


@pytest.mark.parametrize(("term", "name"), [("relevel(factor(cyl), '8')", "4 - 8"), ("I(cyl > 5)", "TRUE - FALSE")])
def test_the_baseline_is_the_model_s(term, name):
    fit = lm(f"mpg ~ {term}", cars)
    table = average_effects(fit).table
    assert table["contrast"][0] == name
    assert table[["estimate", "SE", "t.ratio", "p.value"]].to_numpy() == pytest.approx(
        fit.summary().coefficients[1:].values
    )


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e6)])
def test_units_and_origins(scale, shift):
    moved = glm("vs ~ mpg + am", cars.assign(mpg=cars.mpg * scale + shift), "binomial")
    assert numbers(moved, "mpg") * scale == pytest.approx(
        numbers(glm("vs ~ mpg + am", cars, "binomial"), "mpg"), rel=1e-6
    )


def test_absorbed_factors_are_as_dummies_or_refused():
    expected = numbers(lm("mpg ~ wt * am + factor(cyl)", cars), ["wt", "am"], "cyl")
    assert numbers(lm("mpg ~ wt * am | cyl", cars), by="cyl") == pytest.approx(expected)
    with pytest.raises(lmpy.LmpyError, match="absorbed"):
        average_effects(glm("carb ~ wt | cyl", cars, "poisson"))


def test_an_empty_cell_leaves_a_difference_unknown():
    fit = glm("carb ~ factor(cyl) * factor(gear)", cars, "poisson")
    assert np.isnan(numbers(fit, "cyl")).tolist() == [False, False, True, True]


def test_separation_gives_the_limit_and_says_so():
    result = average_effects(glm("y ~ g", {"g": ["a"] * 10 + ["b"] * 10, "y": [0] * 6 + [1] * 14}, "binomial"))
    assert result.table.loc[0, ["estimate", "SE"]].tolist() == pytest.approx([0.6, np.sqrt(0.4 * 0.6 / 10)])
    assert "Separation" in str(result)
    assert np.isnan(numbers(glm("y ~ x", {"x": range(8), "y": [0] * 4 + [1] * 4}, "binomial"))).all()


@pytest.mark.parametrize(
    ("formula", "variables", "cause"),
    [
        ("mpg ~ wt", "hp", "no column"),
        ("mpg ~ 1", None, "no predictor"),
        ("mpg ~ round(qsec * 0.333)", None, "steps"),
        ("mpg ~ sqrt(carb - 1)", None, "finite slope"),
    ],
)
def test_refusals(formula, variables, cause):
    with pytest.raises(lmpy.LmpyError, match=cause):
        average_effects(lm(formula, cars), variables)
