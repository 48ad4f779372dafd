"""Influence measures keep their digits where one row dwarfs the others."""

import numpy as np
import pandas as pd
import pytest

from lmpy import lm
from lmpy.fit.leverage import leverages


def line(n=50):
    rng = np.random.default_rng(1)
    x = rng.normal(size=n)
    return pd.DataFrame({"x": x, "y": 1 + 2 * x + rng.normal(size=n), "z": rng.normal(size=n), "w": 1 + x * x})


def test_a_missing_value_code_in_x_is_the_most_influential_row():
    data = line()
    data.loc[0, "x"] = 999999
    fit = lm("y ~ x", data)
    assert fit.cooks_distance().idxmax() == 0
    # From R 4.5.
    assert fit.cooks_distance()[0] == pytest.approx(5.061889e11, rel=1e-3)
    assert fit.rstudent()[0] == pytest.approx(-14.41886, rel=1e-3)
    assert fit.dfbetas().loc[0, "x"] == pytest.approx(-2.295362e6, rel=1e-3)


@pytest.mark.parametrize("code", [999, 999999, -9999999999, 1e14, 1e20])
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ z + x", "y ~ 0 + x + z"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_an_extreme_x_agrees_with_the_fit_without_its_row(code, formula, weights):
    data = line()
    data.loc[7, "x"] = code
    fit, without = lm(formula, data, weights=weights), lm(formula, data.drop(7), weights=weights)
    row = np.array([{"(Intercept)": 1, **data.loc[7]}[name] for name in fit.coef.index])
    w = data.w[7] if weights else 1
    odds = w * row @ without.vcov().to_numpy() @ row / without.sigma**2
    t = np.sqrt(w) * (data.y[7] - row @ without.coef) / (without.sigma * np.sqrt(1 + odds))
    assert leverages(fit._fit, "")[1][7] == pytest.approx(1 / (1 + odds), rel=1e-6, abs=0)
    assert fit.rstudent()[7] == pytest.approx(t, rel=1e-6)
    assert fit.dffits()[7] == pytest.approx(t * np.sqrt(odds), rel=1e-6)
    change = (fit.coef - without.coef) / np.sqrt(np.diag(fit.vcov())) * fit.sigma / without.sigma
    assert fit.dfbetas().loc[7].tolist() == pytest.approx(change.tolist(), rel=1e-5)


@pytest.mark.parametrize("code", [1e6, 1e11])
def test_an_extreme_y_agrees_with_the_fit_without_its_row(code):
    data = line()
    data.loc[7, "y"] = code
    assert lm("y ~ x", data).augment()[".sigma"][7] == pytest.approx(lm("y ~ x", data.drop(7)).sigma, rel=1e-4)


@pytest.mark.parametrize("n", [60, 30_000])
@pytest.mark.parametrize("contrasts", ["treatment", "sum", "helmert", "poly"])
@pytest.mark.parametrize("formula", ["y ~ g + x", "y ~ 0 + x + g", "y ~ I(z + 2000) + g + x + I(2 * x)"])
def test_only_the_single_row_of_a_level_has_full_leverage(n, contrasts, formula):
    data = line(n).assign(g=["a", "m", *np.resize(list("bcdefghijk"), n - 2)])
    data.loc[5, "x"] = 1e9
    fit = lm(formula, data, contrasts=contrasts, weights="w")
    assert np.flatnonzero(leverages(fit._fit, "")[1] == 0).tolist() == [0, 1]
    assert np.flatnonzero(fit.cooks_distance().isna()).tolist() == [0, 1]
