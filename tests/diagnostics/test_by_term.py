"""Predictions and residuals by term, the measures that leave a row out, and added-variable plots."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lmpy
from lmpy import LmpyError, biglm, lm

# From R's predict(type = "terms"), residuals, dfbeta, covratio and sum(rstandard(type = "predictive")^2).
ANSWERS = [json.loads(line) for line in (Path(__file__).parents[1] / "data/by_term.jsonl").read_text().splitlines()]
CARS = lmpy.datasets.load("mtcars").assign(w=np.arange(32) % 4)
NEW = {"wt": [2, 6], "hp": [100, 50], "qsec": [17, 20], "cyl": [4, 8]}


def close(actual, expected, rtol=1e-8):
    assert_allclose(np.asarray(actual), np.asarray(expected), rtol=rtol, atol=1e-9)


def chunks(table):
    return [table[:10], table[10:21], table[21:]]


@pytest.fixture
def pyplot():
    module = pytest.importorskip("matplotlib.pyplot")
    yield module
    module.close("all")


def points(ax):
    return np.asarray(ax.collections[0].get_offsets())


@pytest.mark.parametrize("r", ANSWERS, ids=lambda r: r["formula"])
def test_as_in_r(r):
    fit = lm(r["formula"], CARS, weights="w" if r["weighted"] else None)
    terms = fit.predict(NEW, "confidence", 0.9, True, type="terms")
    for part in ("fit", "se_fit", "lwr", "upr"):
        close(terms[part], r[part])
    close(terms.attrs["constant"], r["constant"])
    close(fit.predict(NEW, "prediction", weights=[1, 3], type="terms")["upr"], r["prediction_upr"])
    for kind in ("pearson", "partial"):
        close(fit.residuals(kind)[:3], r[kind])
    close(fit.dfbeta()[:3], r["dfbeta"])
    close(fit.covratio()[:3], r["covratio"])
    close(fit.press, r["press"])
    assert fit.residuals().equals(fit.resid)
    assert fit.residuals("deviance").equals(fit.residuals("pearson"))


@pytest.mark.parametrize("method", ["auto", "qr", "cholesky", "svd", "inverse"])
def test_terms_are_centred_columns_times_coefficients(method):
    aliased = " + I(wt + hp)" if method in ("auto", "svd") else ""
    fit = lm(f"mpg ~ wt * hp + offset(qsec){aliased}", CARS, method=method)
    terms, x = fit.predict(type="terms"), fit.model_matrix()
    close(terms, ((x - x.mean()) * fit.coef.fillna(0)).iloc[:, 1:])
    close(terms.sum(axis=1) + terms.attrs["constant"] + CARS["qsec"], fit.fitted)


def test_a_large_factor_is_centred():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"g": rng.integers(30, size=10_000), "y": rng.normal(size=10_000), "w": rng.random(10_000)})
    fit = lm("y ~ factor(g)", data, weights="w")
    close(fit.predict(type="terms").iloc[:, 0], fit.fitted - fit.fitted.mean())


def test_terms_from_the_triangle():
    r = ANSWERS[0]
    big = biglm(r["formula"], chunks(CARS))
    terms = big.predict(NEW, se_fit=True, type="terms")
    close(terms["fit"], r["fit"])
    close(terms["se_fit"], r["se_fit"])
    close(terms.attrs["constant"], r["constant"])
    for needs_rows in (big.dfbeta, big.covratio, big.residuals, big.plot_added_variables, lambda: big.press):
        with pytest.raises(LmpyError, match="rows were not kept"):
            needs_rows()
    with pytest.raises(LmpyError, match="plain means"):
        biglm(r["formula"], chunks(CARS), weights="w").predict(NEW, type="terms")


@pytest.mark.parametrize("covariance", [{"vcov": "HC3"}, {"vcov": "HC2", "cluster": "carb"}])
def test_terms_use_the_fits_covariance(covariance):
    fit = lm("mpg ~ wt + hp + I(2 * hp)", CARS, **covariance)
    terms = fit.predict({"wt": [CARS["wt"].mean() + 1], "hp": [100]}, "confidence", type="terms")
    close([terms["lwr", "wt"][0], terms["upr", "wt"][0]], fit.confint().loc["wt"])
    assert terms["upr", "I(2 * hp)"][0] == 0


@pytest.mark.parametrize("weights", [None, "w"])
def test_a_far_origin_changes_nothing(weights):
    near, far = (lm("mpg ~ hp + wt", CARS.assign(hp=CARS["hp"] + origin), weights=weights) for origin in (0, 1e9))
    assert_allclose(far.predict(se_fit=True, type="terms"), near.predict(se_fit=True, type="terms"), atol=1e-7)
    close(far.predict(type="terms").attrs["constant"], near.predict(type="terms").attrs["constant"])
    close(far.dfbeta()[["hp", "wt"]], near.dfbeta()[["hp", "wt"]])
    close(far.press, near.press)


def test_rows_without_a_prediction_have_no_terms():
    fit = lm("mpg ~ wt + heavy", CARS.assign(heavy=2 * CARS["wt"]))
    with pytest.warns(UserWarning, match="cannot estimate 1 row"):
        terms = fit.predict({"wt": [1, 1, np.nan], "heavy": [2, 3, 2]}, "confidence", se_fit=True, type="terms")
    assert terms.isna().sum(axis=1).tolist() == [0, 8, 8]


def test_excluded_rows_keep_their_places():
    data = CARS.assign(wt=CARS["wt"].mask(CARS["hp"] == 93))
    omit, exclude = (lm("mpg ~ wt + hp", data, weights="w", na_action=action) for action in ("omit", "exclude"))
    for ask in (
        lambda fit: fit.residuals("pearson"),
        lambda fit: fit.residuals("partial"),
        lambda fit: fit.predict(se_fit=True, type="terms"),
        lambda fit: fit.covratio(),
    ):
        assert ask(exclude).drop("Datsun 710").equals(ask(omit))
        assert np.isnan(ask(exclude).loc["Datsun 710"]).all()
    assert (exclude.dfbeta().loc["Datsun 710"] == 0).all()


def test_leverage_one():
    fit = lm("mpg ~ wt + factor(carb)", CARS)
    assert (fit.dfbeta().loc["Ferrari Dino"] == 0).all()
    assert fit.covratio().isna().sum() == 2
    with pytest.warns(UserWarning, match="2 rows of leverage 1"):
        assert np.isnan(fit.press)


def test_leverage_near_one_against_refits():
    data = CARS.assign(wt=CARS["wt"].mask(CARS["hp"] == 335, 1e7))
    fit, refits = lm("mpg ~ wt", data), {name: lm("mpg ~ wt", data.drop(name)) for name in data.index}
    close(fit.dfbeta(), [fit.coef - refit.coef for refit in refits.values()], 1e-6)
    close(fit.covratio(), [np.linalg.det(each.vcov()) / np.linalg.det(fit.vcov()) for each in refits.values()], 1e-6)
    close(fit.press, sum((data["mpg"] - each.predict(data))[name] ** 2 for name, each in refits.items()), 1e-6)


def test_a_bare_matrix_keeps_its_order():
    x = CARS[["wt", "hp"]].assign(one=1.0)
    fit = lmpy.lm_fit(x, CARS["mpg"])
    close(fit.dfbeta().iloc[0], fit.coef - lmpy.lm_fit(x[1:], CARS["mpg"][1:]).coef)
    close(fit.predict(x, type="terms"), lm("mpg ~ wt + hp", CARS).predict(type="terms"))


def test_absorbed_factors_act_as_their_dummies(pyplot):
    absorbed, dummies = (lm(f"mpg ~ wt + hp {end}", CARS, weights="w") for end in ("| cyl", "+ factor(cyl)"))
    slopes = ["wt", "hp"]
    close(absorbed.dfbeta(), dummies.dfbeta()[slopes])
    close(absorbed.covratio(), dummies.covratio())
    close(absorbed.press, dummies.press)
    close(absorbed.residuals("partial"), dummies.residuals("partial")[slopes])
    ours, theirs = (fit.predict(NEW, "confidence", type="terms") for fit in (absorbed, dummies))
    close(ours["lwr"], theirs["lwr"][slopes])
    close(ours.attrs["constant"], theirs.attrs["constant"])
    close(*(points(fit.plot_added_variables("hp").axes[0]) for fit in (absorbed, dummies)))


def test_several_responses():
    both, each = lm("cbind(mpg, qsec) ~ wt", CARS, weights="w"), lm("qsec ~ wt", CARS, weights="w")
    close(both.press["qsec"], each.press)
    close(both.residuals("pearson")["qsec"], each.residuals("pearson"))
    by_term = (lambda: both.residuals("partial"), lambda: both.predict(type="terms"))
    for refused in (both.dfbeta, both.covratio, both.plot_added_variables, *by_term):
        with pytest.raises(LmpyError, match="for one response"):
            refused()


def test_added_variables_are_residuals_from_the_other_columns(pyplot):
    fit = lm("mpg ~ wt + hp + I(2 * hp) + offset(qsec)", CARS, weights="w")
    wt, _ = fit.plot_added_variables().axes
    x, y = (lm(formula, CARS, weights="w").resid[CARS["w"] > 0] for formula in ("wt ~ hp", "I(mpg - qsec) ~ hp"))
    close(points(wt), np.column_stack([x, y]))
    close(wt.lines[0].get_ydata(), fit.coef["wt"] * wt.lines[0].get_xdata())
    assert x.abs().idxmax() in [text.get_text() for text in wt.texts]
    assert not fit.plot_added_variables("wt", labelled=0).axes[0].texts
    with pytest.raises(LmpyError, match="is aliased"):
        fit.plot_added_variables("I(2 * hp)")
    with pytest.raises(LmpyError, match="Did you mean 'wt'"):
        fit.plot_added_variables("wtt")


def test_local_fits_have_no_terms():
    with pytest.raises(LmpyError, match="one set of coefficients"):
        lmpy.local_lm("mpg ~ wt", CARS, bandwidth=1.0).predict(type="terms")


@pytest.mark.parametrize(
    ("formula", "values", "spelling"),
    [
        ("mpg ~ log(wt)", 3, "{'wt': [3]}"),
        ("mpg ~ poly(wt, 2)", np.array([2.5, 3]), "{'wt': [2.5, 3.0]}"),
        ("mpg ~ wt", [[3]], "{'wt': [...]}"),
        ("mpg ~ wt + offset(hp) | cyl", [3, 100, 4], "{'wt': [...], 'hp': [...], 'cyl': [...]}"),
    ],
)
def test_bare_values_are_shown_their_names(formula, values, spelling):
    with pytest.raises(lmpy.DataError) as error:
        lm(formula, CARS).predict(values)
    assert f"fit.predict({spelling})" in str(error.value)


def test_a_bare_matrix_takes_bare_values():
    close(lmpy.lm_fit([1.0, 2.0], [2.0, 4.0]).predict(3), [6])
