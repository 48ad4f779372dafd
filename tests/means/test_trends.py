"""Slopes of marginal means, against calculus and against differences of predictions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lmpy import LmpyError, biglm, datasets, lm

RNG = np.random.default_rng(0)
X = 1 + RNG.integers(1024, size=120) / 128  # Few binary digits, so that a new origin rounds nothing.
DATA = pd.DataFrame({"x": X, "g": RNG.choice(["a", "b"], 120), "h": RNG.choice(["u", "v"], 120, p=[0.2, 0.8])})
DATA["y"] = np.sin(X) + X * (DATA["g"] == "a") + RNG.normal(size=120)
BASES = ["x", "poly(x, 3)", "bs(x, df = 6)", "ns(x, 4)", "scale(x)", "pmax(x - median(x), 0)"]
OTHERS = [
    "log(x)",
    "log(x, 2):x",
    "(x + I(x^2 - 1/x + 2^x))",
    "poly(sqrt(x), 2)",
    "x + offset(x^2)",
    "I(x * (g == 'a'))",
]


def slopes(fit, x, var="x"):
    return fit.emtrends("g", var, at={"x": x}).table[f"{var}.trend"].to_numpy()


@pytest.mark.parametrize("term", BASES + OTHERS)
def test_slopes_are_the_derivatives_of_predictions(term):
    fit = lm(f"y ~ g + {term}" if "==" in term else f"y ~ g * {term}", DATA)
    at = [fit.predict({"x": [6.25 + step / 1024] * 2, "g": ["a", "b"]}).to_numpy() for step in (-2, -1, 1, 2)]
    assert_allclose(slopes(fit, 6.25), np.array([1, -8, 8, -1]) @ at * 1024 / 12, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("term", BASES)
@pytest.mark.parametrize(("origin", "unit"), [(1.7e9, 16), (0, 2.0**-50), (0, 2.0**50), (-6.25, 1)])
def test_origin_and_units_cost_no_digits(term, origin, unit):
    moved = lm(f"y ~ g * {term}", DATA.assign(x=origin + unit * X))
    assert_allclose(slopes(moved, origin + unit * 6.25) * unit, slopes(lm(f"y ~ g * {term}", DATA), 6.25), rtol=1e-8)


def test_slopes_in_time_are_per_second():
    times = DATA.assign(x=pd.Timestamp("2024-01-01") + pd.to_timedelta(X * 128, "s"))
    trends = lm("y ~ g * poly(x, 2)", times).emtrends("g", "x")
    assert_allclose(trends.table["x.trend"] * 128, slopes(lm("y ~ g * poly(x, 2)", DATA), X.mean()), rtol=1e-8)
    assert "per second" in str(trends)


@pytest.mark.parametrize(
    ("function", "x", "at", "slope"),
    [
        (np.log, 1.7e9 + X, 1.7e9 + 5, 1 / (1.7e9 + 5)),
        (np.tanh, X - 5, 0, 1),
        (lambda x: np.sin(2 * np.pi * x), X * 123.4, 400, 2 * np.pi),
        (np.abs, X - 5, 0, 1),
        (np.floor, X, 3.5, 0),
    ],
)
def test_a_users_function_is_differentiated(function, x, at, slope):
    fit = lm("y ~ g + f(x)", DATA.assign(x=x), env={"f": function})
    assert_allclose(slopes(fit, at), fit.coef["f(x)"] * slope, rtol=1e-8)


def test_slopes_are_tested_as_coefficients_are():
    fit = lm("y ~ g * log(x)", DATA)
    difference = fit.emtrends("g", "log(x)", vcov="HC3").pairs().table
    assert_allclose(difference["estimate"], -fit.coef.iloc[-1])
    assert_allclose(difference["SE"], np.sqrt(fit.vcov("HC3").iloc[-1, -1]))


def test_slopes_are_weighted_without_the_rows():
    fit = biglm("y ~ g * h * poly(x, 2)", [DATA[:50], DATA[50:]])
    each = lm("y ~ g * h * poly(x, 2)", DATA).emtrends("g", "x", by="h").table["x.trend"].to_numpy().reshape(2, 2)
    shares = DATA["h"].value_counts(normalize=True).sort_index()
    assert_allclose(fit.emtrends("g", "x", weights="proportional").table["x.trend"], shares @ each)


@pytest.mark.parametrize(
    ("term", "var", "message"),
    [
        ("x", "g", "as a factor"),
        ("cut(x, 3)", "x", "as a factor"),
        ("x", "xx", "Did you mean 'x'"),
        ("x + log(x)", "log(x)", "cannot stay fixed"),
        ("ceiling(x)", "x", "jumps"),
        ("sqrt(x - 1)", "x", "no finite slope"),
    ],
)
def test_what_has_no_slope_is_refused(term, var, message):
    with pytest.raises(LmpyError, match=message):
        slopes(lm(f"y ~ g + {term}", DATA), 1, var)


def test_means_and_slopes_say_where_the_covariates_are_held():
    fit = lm("mpg ~ poly(wt, 2) + hp + factor(cyl)", datasets.load("mtcars"))
    assert "Held at: wt = 3.21725, hp = 146.688" in str(fit.emtrends("~ 1", var="wt"))
    assert "Held at: wt = 2.5, hp = 146.688" in str(fit.emmeans("cyl", at={"wt": 2.5}).pairs())
    assert "Held at: hp = 146.688 " in str(fit.emmeans("cyl", by="wt"))
