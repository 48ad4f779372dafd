"""Predictions of generalised models. The numbers are R's, or identities."""

import numpy as np
import pandas as pd
import pytest

import lmpy

cars = lmpy.datasets.load("mtcars")
rates = pd.DataFrame({"g": list("aaabbb"), "t": [10, 20, 40, 100, 200, 400], "y": [2, 5, 7, 9, 22, 39]})


def test_a_prediction_is_a_probability_and_so_are_its_limits():
    got = lmpy.glm("am ~ wt", cars, "binomial").predict({"wt": [4]}, interval="confidence")
    assert list(got.iloc[0]) == pytest.approx([0.01703, 0.00111, 0.21257], abs=1e-4)


@pytest.mark.parametrize(("formula", "options"), [("y ~ g + offset(log(t))", {}), ("y ~ g", {"offset": "log(t)"})])
def test_a_rate_of_70_counts_has_the_relative_error_of_a_count(formula, options):
    fit = lmpy.glm(formula, rates, "poisson", **options)
    new = {"g": ["b"], "t": [50]}
    assert list(fit.predict(new, se_fit=True).iloc[0]) == pytest.approx([5, 5 / np.sqrt(70)])
    assert list(fit.predict(new, se_fit=True, type="link").iloc[0]) == pytest.approx([np.log(5), 1 / np.sqrt(70)])
    assert fit.predict(se_fit=True).to_numpy() == pytest.approx(fit.predict(rates, se_fit=True).to_numpy())


def test_a_falling_link_keeps_the_limits_in_order():
    got = lmpy.glm("y ~ g", rates, "Gamma").predict({"g": ["a"]}, interval="confidence", level=0.999).iloc[0]
    assert 0 < got["lwr"] < got["fit"] < got["upr"] == np.inf


def test_a_prediction_interval_is_refused():
    with pytest.raises(lmpy.LmpyError, match="confidence"):
        lmpy.glm("am ~ wt", cars, "binomial").predict(interval="prediction")
