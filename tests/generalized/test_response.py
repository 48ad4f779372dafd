"""The forms that a generalised model's response may take, and those that are refused."""

import numpy as np
import pandas as pd
import pytest

import lmpy

cars = lmpy.datasets.load("mtcars")
cars = cars.assign(
    text=np.where(cars.am == 1, "yes", "no"),
    flag=cars.am == 1,
    nullable=(cars.am == 1).astype("boolean"),
    declared=pd.Categorical.from_codes(cars.am.astype(int), ["well", "ill"]),
    spare=pd.Categorical.from_codes(cars.am.astype(int) + 1, ["unknown", "well", "ill"]),
    day=pd.Timestamp("2020-01-01") + pd.to_timedelta(cars.hp, "D"),
    wait=pd.to_timedelta(cars.hp, "s"),
)


@pytest.mark.parametrize(
    ("response", "event"),
    [
        ("am", "am = 1"),
        ("am == 1", "am == 1"),
        ("flag", "flag = True"),
        ("nullable", "nullable = True"),
        ("text", "text = 'yes'"),
        ("declared", "declared = 'ill'"),
        ("spare", "spare = 'ill'"),
        ("factor(am + 9)", "factor(am + 9) = '10'"),
        ("cbind(am, 1 - am)", "am"),
    ],
)
def test_each_form_gives_one_fit_and_names_its_event(response, event):
    fit = lmpy.glm(f"{response} ~ wt", cars, "binomial")
    assert [*fit.coef, fit.loglik] == pytest.approx([12.0404, -4.0240, -9.5880], abs=1e-4)
    assert fit._fit.event == event
    assert event in str(fit)


def test_a_row_with_no_trials_is_not_an_observation():
    fit = lmpy.glm("cbind(s, f) ~ 1", {"s": [1, 0, 2], "f": [3, 0, 2]}, "binomial")
    assert [fit.nobs, fit.coef.iloc[0]] == pytest.approx([2, np.log(3 / 5)])


def test_shares_with_no_trials_are_quasibinomial():
    assert lmpy.glm("I(mpg / 40) ~ 1", cars, "quasibinomial").fitted.iloc[0] == pytest.approx(cars.mpg.mean() / 40)


def test_a_duration_is_in_seconds():
    assert lmpy.glm("wait ~ 1", cars, "Gamma").fitted.iloc[0] == pytest.approx(cars.hp.mean())


@pytest.mark.parametrize(
    ("response", "family", "words"),
    [
        ("factor(gear)", "binomial", "has 3: '3', '4', '5'"),
        ("factor(am * 0)", "binomial", "has 1: '0'"),
        ("I(am + 1)", "binomial", "has 1 and 2"),
        ("I(2 * am - 1)", "quasibinomial", "has -1 and 1"),
        ("carb", "binomial", "cbind"),
        ("I(mpg / 40)", "binomial", "quasibinomial"),
        ("cbind(carb, gear - carb)", "binomial", "negative in 7 rows"),
        ("cbind(am, vs, carb)", "binomial", "3 columns"),
        ("cbind(gear, carb)", "poisson", "2 columns"),
        ("cbind(gear, carb)", "gaussian", "fit each alone"),
        ("I(carb - 2)", "poisson", "negative in 7 rows"),
        ("I(carb - 2)", "negative.binomial", "negative in 7 rows"),
        ("am", "Gamma", "zero or negative in 19 rows"),
        ("am", "inverse.gaussian", "quasipoisson"),
        ("text", "poisson", "must be numbers"),
        ("day", "poisson", "Subtract a starting time"),
        ("day", "binomial", "datetimes"),
    ],
)
def test_a_response_that_the_family_cannot_have(response, family, words):
    with pytest.raises(lmpy.DataError, match=words):
        lmpy.glm(f"{response} ~ wt", cars, family)


def test_the_advice_for_a_third_level_does_not_pick_a_stray_one():
    with pytest.raises(lmpy.DataError, match=r"misspelt.*I\(y == 'yes'\)"):
        lmpy.glm("y ~ 1", {"y": ["no", "yes"] * 5 + ["Yes"]}, "binomial")
