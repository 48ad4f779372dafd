"""New rows mean what the fitted rows meant."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lmpy import DataError, FormulaError, LmpyError, LmpyWarning, biglm, lm, load

from ..support import simulated

DATA = simulated()


@pytest.mark.parametrize(
    "term",
    [
        *["I(x - mean(x))", "cut(x, 3)", "cut(x, quantile(x), include.lowest = TRUE)", "scale(x)", "poly(x, 3)"],
        *["ns(x, 3)", "bs(x, 5)", "I(x > median(x))", "I(x - x[1])", "as.numeric(a)", "factor(k, labels = 'L')"],
        *["relevel(factor(s), 2)", "interaction(a, l)", "C(a, base = 3)", "I(b > 'lo')", "a * b", "s:x", "offset(z)"],
    ],
)
def test_a_single_row_of_plain_values_predicts_as_it_was_fitted(term):
    fit = lm(f"y ~ u + {term}", DATA)
    rows = [{name: [value] for name, value in row.items()} for row in DATA[:8].to_dict("records")]
    assert_allclose([fit.predict(row).item() for row in rows], fit.fitted[:8])


def test_reordered_categories():
    fit = lm("y ~ a * x + b + as.numeric(a):z", DATA)
    reordered = DATA.assign(
        a=DATA["a"].cat.set_categories(["v", "unused", "s", "u"]),
        b=DATA["b"].cat.reorder_categories(["hi", "lo", "mid"]),
    )
    assert_allclose(fit.predict(reordered), fit.fitted)


def test_numbers_made_into_a_factor_may_come_as_text_or_categories():
    fit = lm("y ~ x * factor(k)", DATA)
    for dtype in (str, "category", float):
        assert_allclose(fit.predict(DATA.astype({"k": dtype})), fit.fitted)


def test_one_row_comes_back_for_each_row():
    fit = lm("y ~ x + a + offset(z)", DATA)
    new = pd.DataFrame({"x": [np.nan, 1, 1, 1], "a": ["u", None, "u", "u"], "z": [1, 1, None, 1]}, index=list("pqqr"))
    predicted = fit.predict(new, "confidence", se_fit=True)
    assert list(predicted) == ["fit", "lwr", "upr", "se_fit"]
    assert list(predicted.index) == list("pqqr")
    assert predicted.isna().sum(axis=1).tolist() == [4, 4, 4, 0]
    assert fit.predict(new[:0], "prediction").shape == (0, 3)
    assert fit.predict({"x": [None], "a": [None], "z": [None]}).isna().tolist() == [True]


@pytest.mark.parametrize(
    ("new", "error", "message"),
    [
        ({"x": [1.0], "a": ["w"], "T": [1]}, DataError, "a has a level that the fit did not see: 'w'"),
        ({"a": ["u"], "T": [1]}, FormulaError, "no column named 'x'"),
        ({"x": [1.0], "a": ["u"]}, FormulaError, "no column named 'T'"),
        ({"x": ["1.5"], "a": ["u"], "T": [1]}, DataError, "'x' held numbers, but now holds text"),
        ({"x": [1.0], "a": [1], "T": [1]}, DataError, "a has a level that the fit did not see: '1'"),
        ({"x": [np.inf], "a": ["u"], "T": [1]}, DataError, "x is infinite"),
    ],
)
def test_bad_new_rows(new, error, message):
    with pytest.raises(error, match=message):
        lm("y ~ x + a + T", DATA.assign(T=DATA["z"])).predict(new)


def test_what_cannot_be_estimated_is_nan():
    data = DATA[(DATA["a"] != "v") | DATA["l"]]
    with pytest.warns(LmpyWarning, match="cannot estimate 1 row"):
        predicted = lm("y ~ a * l", data).predict({"a": ["v", "v"], "l": [True, False]})
    assert_allclose(predicted, [data["y"][data["a"] == "v"].mean(), np.nan])


def test_a_prediction_interval_from_a_weighted_fit_asks_for_weights_that_it_cannot_find():
    fit = lm("y ~ x", DATA, weights="w")
    assert_allclose(fit.predict(DATA, "prediction", weights="w"), fit.predict(interval="prediction"))
    for unknown in (fit, fit.update(weights=DATA["w"]), fit.update(weights="rank(x)")):
        with pytest.warns(LmpyWarning, match="weight of 1"):
            limits = unknown.predict(DATA[["x"]], "prediction")
        assert_allclose(limits, unknown.predict(DATA, "prediction", weights=1))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("weights", ["1/w^2", "w / mean(w)", "ifelse(a == 'v', c, 1)", "scale(w)^2 + 1"])
def test_a_prediction_interval_uses_the_weights_of_the_fit(weights, tmp_path):
    fit = lm("y ~ x", DATA, weights=weights, env={"c": 3})
    fit.save(tmp_path / "fit.json")
    new, expected = DATA[:9].assign(c=100), fit.predict(interval="prediction")[:9]
    for each in (fit, load(tmp_path / "fit.json"), biglm("y ~ x", [DATA], weights=weights, env={"c": 3})):
        assert_allclose(each.predict(new, "prediction"), expected)
    assert_allclose(fit.predict(new, "prediction", type="terms"), fit.predict(None, "prediction", type="terms")[:9])


def test_a_new_row_with_no_usable_weight_has_no_prediction_interval():
    fit, new = lm("y ~ x", DATA, weights="1/w"), {"x": [0, 0, 0], "w": [2, -1, np.nan]}
    with pytest.warns(LmpyWarning, match="missing or negative in 2 new rows"):
        limits = fit.predict(new, "prediction")
    assert_allclose(limits, fit.predict(new, "prediction", weights=[0.5, np.nan, np.nan]))


def test_an_offset_given_as_an_array_has_no_new_values():
    with pytest.raises(DataError, match=r"offset\(name\)"):
        lm("y ~ x", DATA, offset=DATA["z"]).predict(DATA)


def test_a_level_in_per_cent():
    with pytest.raises(LmpyError, match=r"such as 0\.95"):
        lm("y ~ x", DATA).predict(interval="confidence", level=95)
