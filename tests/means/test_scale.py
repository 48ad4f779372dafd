"""Means and contrasts on the scale of the response."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lmpy import LmpyError, LmpyWarning, datasets, lm

DATA = datasets.load("warpbreaks").rename(columns={"breaks": "y"})
LIMITS = ["lower.CL", "upper.CL"]


def means(response, data=DATA, type="response"):
    return lm(f"{response} ~ tension", data).emmeans("tension", type=type)


@pytest.mark.parametrize(
    ("response", "forward"),
    [
        ("log(y + 1)", np.log1p),
        ("np.log1p(y)", np.log1p),
        ("log(y, base = 3)", lambda y: np.log(y) / np.log(3)),
        ("2 * sqrt(y)", lambda y: 2 * y**0.5),
        ("1 / y", lambda y: 1 / y),
        ("I(-100 / y / 2)", lambda y: -50 / y),
        ("I((y^-0.5 - 1) / -0.5)", lambda y: 2 - 2 / y**0.5),
        ("I(5 - (y - 60)^3)", lambda y: 5 - (y - 60) ** 3),
        ("asin(sqrt(y / 100))", lambda y: np.arcsin(y**0.5 / 10)),
        ("qlogis(y / 100)", lambda y: np.log(y / (100 - y))),
        ("1.01^y", lambda y: 1.01**y),
        ("scale(y)", lambda y: (y - DATA["y"].mean()) / DATA["y"].std()),
        ("log(y / max(y))", lambda y: np.log(y / 70)),
    ],
)
def test_transforming_the_result_gives_the_fitted_scale(response, forward):
    back, fitted = means(response).table, means(response, type="link").table
    value = back["response"]
    assert_allclose(forward(value), fitted["emmean"])
    assert_allclose(np.sort(forward(back[LIMITS])), fitted[LIMITS])
    assert (back["lower.CL"] < back["upper.CL"]).all()
    assert_allclose(back["SE"] * abs(forward(value + 1e-4) - forward(value - 1e-4)) / 2e-4, fitted["SE"], rtol=1e-6)


def test_ratios_print_as_in_r():
    pairs = lm("log(y) ~ wool + tension", DATA).emmeans("tension", type="response").pairs()
    assert [line.rstrip() for line in str(pairs).splitlines()] == [
        " contrast ratio    SE df lower.CL upper.CL null t.ratio p.value",
        " L / M     1.33 0.173 50    0.973     1.83    1   2.205  0.0800",
        " L / H     1.63 0.212 50    1.191     2.23    1   3.758  0.0013",
        " M / H     1.22 0.159 50    0.894     1.68    1   1.553  0.2755",
        "",
        "Results are averaged over the levels of: wool",
        "Confidence level used: 0.95",
        "Conf-level adjustment: tukey method for comparing a family of 3 estimates",
        "Intervals are back-transformed from the log scale",
        "P value adjustment: tukey method for comparing a family of 3 estimates",
        "Tests are performed on the log scale",
    ]


@pytest.mark.parametrize("response", ["log2(y)", "log(y, 0.5)", "I(3 - 10 * log10(y / 2))", "log(1 / sqrt(y))"])
def test_every_log_gives_the_same_ratios(response):
    columns = ["ratio", "SE", *LIMITS, "p.value"]
    assert_allclose(means(response).pairs().table[columns], means("log(y)").pairs().table[columns])


@pytest.mark.parametrize(("response", "weights"), [("log(y + 1)", -1), ("sqrt(y)", -1), ("log(y)", 1)])
def test_what_is_no_ratio_stays_on_the_fitted_scale(response, weights):
    got, fitted = (means(response, type=type).contrast({"a": [1, weights, 0]}) for type in ("response", "link"))
    assert got.table.equals(fitted.table)
    assert "contrasts are still on the" in str(got)


def test_limits_and_means_beyond_what_the_transformation_gives():
    data = pd.DataFrame({"tension": list("aabb"), "y": [0.1, 50, 1, 90], "x": [0, 1, 2, 4]})
    assert means("sqrt(y)", data).table["lower.CL"].tolist() == [0, 0]
    assert means("1 / y", data).table["upper.CL"].tolist() == [np.inf, np.inf]
    assert means("1 / y", data.eval("y = -y")).table["lower.CL"].tolist() == [-np.inf, -np.inf]
    with pytest.warns(LmpyWarning, match="No response gives"):
        table = lm("sqrt(y) ~ x", data).emmeans("x", at={"x": [-9, 2]}, type="response").table
    assert table["response"].isna().tolist() == [True, False]


@pytest.mark.parametrize("response", ["y^2", "abs(y)", "rank(y)", "log(y / (y + 1))", "I(y > 20)", "I(y %% 7)"])
def test_what_cannot_be_undone_is_refused(response):
    with pytest.raises(LmpyError, match="cannot undo"):
        means(response)


def test_a_users_function_is_not_taken_for_the_built_in_one():
    with pytest.raises(LmpyError, match="cannot undo"):
        lm("log(y) ~ tension", DATA, env={"log": np.sqrt}).emmeans("tension", type="response")
