"""A fit with absorbed factors is the fit with their dummies written first."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lmpy import DataError, LmpyError, lm

CLOSE = {"rtol": 1e-7, "atol": 1e-9}


def panel(seed=0):
    """Unbalanced, with gaps and singletons. Firms fall into two sets that no worker links, and states nest workers."""
    random = np.random.default_rng(seed)
    id = np.append(random.integers(0, 16, 90), [20, 21, 21])
    n = len(id)
    d = pd.DataFrame({"id": id, "year": random.integers(2001, 2005, n), "state": np.array(list("cab"))[id % 3]})
    d["firm"] = [f"f{k}" for k in [*(random.integers(0, 3, n - 1) + 3 * (id[:-1] % 2)), 9]]
    d["g"] = random.choice(list("uvw"), n)
    d["x"], d["z"], d["w"] = random.normal(size=n) + id / 5, random.normal(size=n), random.uniform(0.5, 2, n)
    d["y"] = d.x + id + random.normal(size=n)
    d.loc[[3, 11], "x"], d.loc[5, "firm"] = np.nan, None
    return d


MODELS = [
    ("x + z", "id", "factor(id)"),
    ("x * g", "factor(id) + year", "factor(id) + factor(year)"),
    ("x:g + offset(z)", "firm + id", "firm + factor(id)"),
    ("poly(z, 2) + x", "id + firm + year", "factor(id) + firm + factor(year)"),
    ("x", "id + state:year", "factor(id) + interaction(state, year, drop = TRUE)"),
    ("x + x:state", "state + (z > 0)", "state + I(z > 0)"),
    ("1", "id + state", "factor(id) + state"),
]


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(("terms", "absorbed", "dummies"), MODELS)
def test_absorbing_equals_dummies(terms, absorbed, dummies, weights):
    d = panel(len(terms))
    fit, full = (lm(f, d, weights=weights) for f in (f"y ~ {terms} | {absorbed}", f"y ~ {dummies} + {terms}"))
    if terms != "1":
        assert_allclose(fit.coef, full.coef.iloc[-len(fit.coef) :], **CLOSE)
        assert_allclose(fit.dfbetas(), full.dfbetas().iloc[:, -len(fit.coef) :], **CLOSE)
    for name in ("rank", "df_residual", "nobs", "sigma", "aic", "bic", "loglik", "resid", "fitted"):
        assert_allclose(getattr(fit, name), getattr(full, name), **CLOSE, err_msg=name)
    for name in ("hatvalues", "rstandard", "rstudent", "cooks_distance", "dffits"):
        assert_allclose(getattr(fit, name)(), getattr(full, name)(), **CLOSE, err_msg=name)
    for new in (None, d.assign(x=d.x + 1)):
        options = {"interval": "prediction", "se_fit": True, "weights": 2.0}
        assert_allclose(fit.predict(new, **options), full.predict(new, **options), **CLOSE)
    ours, theirs = fit.summary(), full.summary()
    assert_allclose([ours.r_squared, ours.adj_r_squared], [theirs.r_squared, theirs.adj_r_squared], **CLOSE)


def test_the_summary_tests_the_other_terms():
    d = panel().dropna()
    summary = lm("y ~ x + g | id + year", d).summary()
    small, full = (lm(f"y ~ factor(id) + factor(year){more}", d) for more in ("", " + x + g"))
    assert_allclose(summary.within_r_squared, 1 - full.deviance / small.deviance)
    assert_allclose(summary.fstatistic, [(small.deviance - full.deviance) / 3 / full.sigma**2, 3, full.df_residual])
    assert summary.absorbed == {"id": d.id.nunique(), "year": 4}
    assert f"Absorbed: id ({d.id.nunique()} levels), year (4 levels)" in str(summary)
    assert "Within R-squared" in str(summary)
    assert "lower bound" not in str(summary)


def test_a_bound_on_the_df_is_noted_and_leverages_are_refused():
    random = np.random.default_rng(0)
    d = {name: random.permutation(np.arange(12_600) % 2100) for name in "abc"}
    fit = lm("y ~ x | a + b + c", d | {name: random.normal(size=12_600) for name in "xy"})
    assert "lower bound" in str(fit.summary())
    for refused in (fit.hatvalues, lambda: fit.predict(se_fit=True)):
        with pytest.raises(LmpyError, match="needs leverages"):
            refused()


@pytest.mark.parametrize(("first", "second"), [("id", "g"), ("firm", "id"), ("id", "firm")])
def test_the_effects_are_the_coefficients_of_treatment_dummies(first, second):
    d = panel()
    effects = pickle.loads(pickle.dumps(lm(f"y ~ x | {first} + {second}", d))).fixef()
    coef = lm(f"y ~ 0 + factor({first}) + factor({second}) + x", d).coef.fillna(0)
    for name, values in effects.items():
        assert values.index.tolist() == sorted(d.dropna()[name].unique())
        assert_allclose(values, [coef.get(f"factor({name}){level}", 0) for level in values.index], **CLOSE)


KINDS = {
    "sparse": lambda k: k * 10**9 - 7,
    "long": lambda k: k + 2**60,
    "fraction": lambda k: k / 10,
    "float32": lambda k: (k / 10).astype("float32"),
    "text": lambda k: "é" + (k + 10).astype(str),
    "category": lambda k: pd.Categorical(k, range(-1, 30)),
    "date": lambda k: pd.Timestamp("2020-01-01") + pd.to_timedelta(k, "D"),
    "zoned": lambda k: pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(k * 1500, "ms"),
    "duration": lambda k: pd.to_timedelta(k, "h"),
}


@pytest.mark.filterwarnings("ignore:id has fractional values")
@pytest.mark.parametrize("kind", KINDS)
def test_any_kind_of_column_is_a_factor(kind):
    d = panel()
    other = d.assign(id=KINDS[kind](d.id))
    fit, expected = lm("y ~ x | id", other), lm("y ~ x | id", d)
    assert_allclose(fit.fixef()["id"], expected.fixef()["id"])
    assert_allclose(fit.predict(other[::-3]), expected.predict(d[::-3]))
    if kind != "category":
        assert fit.fixef()["id"].index.tolist() == sorted(set(other.id))
    with pytest.warns(UserWarning, match="id has a level that the fit did not see in 1 row"):
        assert fit.predict(pd.DataFrame({"x": 0.0, "id": KINDS[kind](pd.Series([25, 1]))})).isna().tolist() == [1, 0]


def test_levels_that_no_rows_connect_have_no_prediction():
    fit = lm("y ~ x | id + firm", panel())
    with pytest.warns(UserWarning, match="1 row are not connected"):
        table = fit.predict({"x": [0, 0, 0], "id": [0, 0, 0], "firm": ["f0", "f3", None]}, se_fit=True)
    assert table.isna().all(axis=1).tolist() == [False, True, True]


def test_a_level_with_no_weight_is_not_fitted():
    d = panel().dropna().assign(w=lambda d: d.w * (d.id != 2))
    fit, rest = lm("y ~ x | id + year", d, weights="w"), lm("y ~ x | id + year", d[d.id != 2], weights="w")
    assert (fit.df_residual, fit.summary().absorbed) == (rest.df_residual, rest.summary().absorbed)
    assert_allclose(fit.fixef()["id"], rest.fixef()["id"].reindex(fit.fixef()["id"].index))
    assert_allclose(fit.resid, rest.resid.reindex(d.index), **CLOSE)
    assert_allclose(fit.rstudent(), rest.rstudent(), **CLOSE)


def test_a_leverage_near_one_keeps_its_digits():
    d = panel().dropna()
    d.loc[0, "x"] = 999_999
    fit, full = lm("y ~ x | id + year", d), lm("y ~ factor(id) + factor(year) + x", d)
    assert_allclose(fit.cooks_distance(), full.cooks_distance(), rtol=1e-6)


def test_several_responses():
    d = panel()
    both, one = lm("cbind(z, y) ~ x | id + g", d), lm("y ~ x | id + g", d)
    assert_allclose(both.fixef()["g"]["y"], one.fixef()["g"])
    assert_allclose(both.predict(d)["y"], one.predict(d))
    assert_allclose(both.summary()["y"].r_squared, one.summary().r_squared)


def test_components_are_right_or_refused():
    d = panel().assign(born=lambda d: d.id * 1.1)
    fit, full = lm("y ~ x + g | id", d, weights="w"), lm("y ~ factor(id) + x + g", d, weights="w")
    assert_allclose(fit.vif(), full.vif()[1:])
    assert_allclose(fit.dummy_coef()["g"], full.dummy_coef()["g"])
    assert fit.model_matrix().equals(full.model_matrix()[fit.coef.index])
    assert fit.model_frame().columns.tolist() == ["y", "x", "g", "id", "(weights)"]
    aliased = fit.update(". ~ . + born")
    assert np.isnan(aliased.coef["born"])
    for refused in (lambda: fit.qr, lambda: fit.effects, fit.kappa, aliased.alias):
        with pytest.raises(LmpyError, match="not available with absorbed factors"):
            refused()
    with pytest.raises(LmpyError, match="no robust or clustered"):
        fit.update(cluster="id").predict(d, se_fit=True)
    with pytest.raises(DataError, match="absorbed factors and the earlier columns determine 'born'"):
        aliased.update(singular_ok=False)
    with pytest.raises(LmpyError, match="no absorbed factors"):
        full.fixef()
