"""The intercept and the names of a bare matrix."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from lmpy import DataError, kappa, lm_fit, model_table

from .tables import doses

D = doses().assign(one=1.0)


def test_a_column_of_ones_is_the_intercept_wherever_it_stands():
    summary = lm_fit(np.column_stack([D.x, D.z, np.ones(48)]), D.e.to_numpy() + 50).summary()
    assert (summary.r_squared, *summary.fstatistic) == pytest.approx((0.003027788, 0.06833213, 2, 45), 1e-6)


@pytest.mark.parametrize("names", [["x", "z", "one"], ["x", "one", "z"]])
def test_results_keep_the_order_of_the_columns(names):
    X = D[names]
    fit, first = lm_fit(X, D.y), lm_fit(D[["one", "x", "z"]], D.y)
    for each in (fit, fit.update(method="qr"), fit.step(k=0), pickle.loads(pickle.dumps(fit))):
        assert_allclose(each.coef, np.linalg.lstsq(X, D.y, rcond=None)[0])
    assert_allclose(fit.vcov(), fit.sigma**2 * np.linalg.inv(X.T @ X))
    assert_allclose(fit.confint(), first.confint().loc[names])
    assert_allclose(fit.summary("HC1").coefficients, first.summary("HC1").coefficients.loc[names])
    assert_allclose(fit.dfbetas(), first.dfbetas()[names])
    assert_allclose(fit.model_matrix(), X)
    assert_allclose(fit.anova().table, first.anova().table)
    assert_allclose(fit.predict(X.to_numpy()), first.fitted)
    assert_allclose(fit.predict(X.iloc[3]), first.fitted[3:4])
    assert_allclose(fit.linear_hypothesis([1, 0, 0]).table, first.linear_hypothesis("x = 0").table)
    assert_allclose(fit.linear_hypothesis(pd.Series({"x": 1})).table, fit.linear_hypothesis("x = 0").table)
    pivoted = X.to_numpy()[:, fit.qr.pivot]
    assert_allclose(fit.qr.r.T @ fit.qr.r, pivoted.T @ pivoted)
    assert fit.tidy()["term"].tolist() == model_table(fit).estimates.index.tolist() == names
    assert fit.assign[names.index("one")] == 0


def test_aliased_columns_and_several_responses_keep_the_order():
    X = D[["x"]].assign(twice=2 * D.x, one=1.0)
    printed = str(lm_fit(X, D.y).summary()).splitlines()
    assert [line.split()[0] for line in printed if " NA" in line] == ["twice"]
    both = lm_fit(D[["x", "one"]], D[["y", "e"]])
    assert both.vcov().index.tolist() == ["y:x", "y:one", "e:x", "e:one"]
    assert_allclose(both.summary()["e"].coefficients["Estimate"], np.polyfit(D.x, D.e, 1))


def test_names_survive_a_refit():
    X = np.column_stack([np.ones(48), D.z, D.x])
    fit = lm_fit(X, D.y.to_numpy())
    for smaller in (fit.step(k=np.log(48)), fit.update(". ~ . - x2")):
        assert list(smaller.coef.index) == ["x1", "x3"]
        for new in (X, X[:, [0, 2]], {"x3": D.x}, pd.DataFrame({"x3": D.x})):
            assert_allclose(smaller.predict(new), smaller.fitted)
        assert_allclose(smaller.update(". ~ . + x2").coef[fit.coef.index], fit.coef)
    squared = fit.update(". ~ . + I(x2^2)")
    assert list(squared.coef.index) == ["x1", "x2", "x3", "I(x2^2)"]
    assert_allclose(squared.predict(X), squared.fitted)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_names_come_from_any_table(table):
    x = np.arange(100.0)
    fit = lm_fit(table({"a": x, "b c": np.cos(x)}), 2 * x + 10 * np.cos(x))
    assert fit.coef.to_dict() == pytest.approx({"a": 2, "b c": 10})
    assert list(fit.update(". ~ . - a").coef.index) == ["b c"]
    with pytest.raises(DataError, match="'a', 'b c'"):
        fit.predict(table({"b c": [1.0], "a": [0.0]}))


@pytest.mark.parametrize("X", [[[1.0, np.nan], [2.0, 3.0]], [[np.inf]], np.empty((0, 2)), ["a", "b"]])
def test_kappa_refuses_what_is_not_a_matrix_of_finite_numbers(X):
    with pytest.raises(DataError, match="X must"):
        kappa(X)
