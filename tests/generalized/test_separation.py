"""Separation, against linear programmes solved row by row, identities, and R's likelihood-ratio test."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import lmpy

pytestmark = pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")

LEVEL = {"g": ["a"] * 10 + ["b"] * 10, "y": [0] * 6 + [1] * 14}
COUNTS = pd.DataFrame({"g": np.repeat(list("abc"), 4), "y": [2, 3, 1, 4, 5, 7, 4, 6, 0, 0, 0, 0]})


def message(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call()
    return " ".join(str(warning.message) for warning in caught)


def limit_by_brute_force(x, sides, target):
    """Return ±inf or NaN for a function of the coefficients that diverges, and 0 for one that does not."""
    constraints = {"A_ub": -x * sides[:, None], "b_ub": 0 * sides, "A_eq": x * (sides == 0)[:, None], "b_eq": 0 * sides}
    rises, falls = (linprog(-sign * target, bounds=(-1, 1), **constraints).fun < -1e-7 for sign in (1, -1))
    return [[0, -np.inf], [np.inf, np.nan]][int(rises)][int(falls)]


def diverging_part(values):
    return np.where(np.isfinite(values), 0, values)


def random_model(seed):
    generator = np.random.default_rng(seed)
    n = generator.integers(7, 15)
    d = pd.DataFrame(
        {"a": generator.integers(-2, 3, n), "b": generator.integers(0, 2, n), "c": generator.normal(size=n)}
    )
    d["g"] = generator.permutation(np.arange(n) % 3).astype(str)
    d["h"] = generator.permutation(np.arange(n) % 2).astype(str)
    kinds = [("binomial", link) for link in ["logit", "probit", "cloglog", "cauchit"]] + [("poisson", "log")] * 2
    family, link = kinds[seed % 6]
    d["w"] = generator.integers(1, 3, n)
    if family == "poisson":
        d["y"] = generator.poisson(0.4 * np.exp(d.a / 2))
        return d, family, link, -1.0 * (d.y == 0).to_numpy()
    d["y"] = generator.binomial(d.w, 1 / (1 + np.exp(-1.5 * d.a))) / d.w
    return d, family, link, (1.0 * (d.y == 1) - (d.y == 0)).to_numpy()


@pytest.mark.parametrize("seed", range(24))
def test_limits_are_those_of_linear_programmes(seed):
    d, family, link, sides = random_model(seed)
    x = np.column_stack([np.ones(len(d)), d.a, d.b, d.g == "1", d.g == "2"]).astype(float)
    fit = lmpy.glm("y ~ a + b + g", d, family, link=link, weights="w")
    assert fit.df_residual == len(d) - np.linalg.matrix_rank(x)
    if np.linalg.matrix_rank(x) == 5:
        np.testing.assert_equal(diverging_part(fit.coef), [limit_by_brute_force(x, sides, row) for row in np.eye(5)])
    np.testing.assert_equal(
        diverging_part(fit.predict(type="link")), [limit_by_brute_force(x, sides, row) for row in x]
    )
    x_new = x[:5] + np.eye(5)[1]
    np.testing.assert_equal(
        diverging_part(fit.predict(d[:5].assign(a=d.a + 1), type="link")),
        [limit_by_brute_force(x, sides, row) for row in x_new],
    )


@pytest.mark.parametrize("factors", ["g", "g + h"])
@pytest.mark.parametrize("seed", range(24))
def test_absorbing_equals_dummies(seed, factors):
    d, family, link, _ = random_model(seed)
    absorbed = lmpy.glm(f"y ~ a + b | {factors}", d, family, link=link, weights="w")
    dummies = lmpy.glm(f"y ~ {factors} + a + b", d, family, link=link, weights="w")
    assert list(absorbed.coef) == pytest.approx(list(dummies.coef[-2:]), nan_ok=True, abs=1e-6)
    assert absorbed.deviance == pytest.approx(dummies.deviance, abs=1e-8)
    assert absorbed.df_residual == dummies.df_residual
    assert list(absorbed.predict()) == pytest.approx(list(dummies.predict()), abs=1e-6)
    assert list(absorbed.predict(d)) == pytest.approx(list(dummies.predict(d)), abs=1e-6)


@pytest.mark.parametrize("x", ["x", "x * 1e-9", "x * 1e9", "x + 1e9"])
def test_complete_separation_in_any_units(x):
    d = {"x": range(1, 9), "y": [0] * 4 + [1] * 4}
    assert "separation" in message(lambda: lmpy.glm(f"y ~ I({x})", d, "binomial"))
    fit = lmpy.glm(f"y ~ I({x})", d, "binomial")
    assert list(fit.coef) == [-np.inf, np.inf]
    assert (fit.deviance, fit.loglik, fit.nobs, fit.df_residual) == (0, 0, 8, 6)
    np.testing.assert_equal(fit.predict({"x": [0, 4, 4.5, 5, 20]}).to_numpy(), [0, 0, np.nan, 1, 1])
    assert fit.summary().coefficients["Std. Error"].isna().all()


def test_a_level_with_one_outcome_still_has_a_likelihood_ratio_test():
    fit = lmpy.glm("y ~ g", LEVEL, "binomial")
    assert "gb" in message(lambda: lmpy.glm("y ~ g", LEVEL, "binomial"))
    assert list(fit.coef) == pytest.approx([np.log(4 / 6), np.inf])
    assert np.isnan(fit.summary().coefficients.loc["gb", "Pr(>|z|)"])
    assert fit.drop1().table.loc["g", "LRT"] == pytest.approx(10.974, abs=1e-3)
    assert not message(fit.drop1)
    assert list(fit.predict({"g": ["a", "b"]})) == pytest.approx([0.4, 1])
    assert list(fit.emmeans("g", type="response").table["prob"]) == pytest.approx([0.4, 1])


@pytest.mark.parametrize(("family", "vcov"), [("poisson", None), ("quasipoisson", None), ("poisson", "HC3")])
def test_the_other_rows_give_the_errors(family, vcov):
    fit = lmpy.glm("y ~ g", COUNTS, family, vcov=vcov)
    rest = lmpy.glm("y ~ g", COUNTS[:8], family, vcov=vcov)
    assert fit.summary().coefficients[:2].to_numpy() == pytest.approx(rest.summary().coefficients.to_numpy())
    assert (fit.coef["gc"], fit.nobs, fit.df_residual) == (-np.inf, 12, 9)


def test_an_aliased_column_is_not_said_to_diverge():
    d = COUNTS.assign(twice=2 * (COUNTS.g == "c"))
    assert "twice" not in message(lambda: lmpy.glm("y ~ g + twice", d, "poisson"))
    np.testing.assert_equal(lmpy.glm("y ~ g + twice", d, "poisson").coef[2:].to_numpy(), [-np.inf, np.nan])


def test_a_row_of_no_weight_does_not_prevent_separation():
    d = {"x": [1, 2, 3, 4, 5], "y": [0, 0, 1, 1, 0], "w": [1, 1, 1, 1, 0]}
    assert list(lmpy.glm("y ~ x", d, "binomial", weights="w").predict()) == [0, 0, 1, 1, 1]


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_a_strong_effect_is_not_taken_for_separation(link):
    d = pd.DataFrame({"x": [-400, -2, -1, 0, 1, 2, 400], "y": [0, 0, 1, 0, 1, 1, 1]})
    assert not message(lambda: lmpy.glm("y ~ x", d, "binomial", link=link))
    inner = lmpy.glm("y ~ x", d[1:-1], "binomial", link=link)
    assert list(lmpy.glm("y ~ x", d, "binomial", link=link).coef) == pytest.approx(list(inner.coef))


def test_a_slight_overlap_is_not_separation():
    d = {"x": [1, 2, 3, 4 + 1e-6, 4, 5, 6, 7], "y": [0] * 4 + [1] * 4}
    assert np.isfinite(lmpy.glm("y ~ x", d, "binomial").coef).all()


def test_an_absorbed_level_of_zeros_is_counted_with_no_warning():
    d = COUNTS.assign(x=[1, 2, 1, 3] * 3)
    assert not message(lambda: lmpy.glm("y ~ x | g", d, "poisson"))
    assert "1 level with only zeros" in str(lmpy.glm("y ~ x | g", d, "poisson").summary())


@pytest.mark.parametrize("seed", range(12, 24))
def test_an_origin_changes_no_limit_of_a_slope(seed):
    d, family, link, _ = random_model(seed)
    near, far = (lmpy.glm("y ~ g * a + c", d.assign(a=d.a + k), family, link=link, weights="w") for k in (0, 1e8))
    assert list(far.coef[3:]) == pytest.approx(list(near.coef[3:]), nan_ok=True, rel=1e-4, abs=1e-5)
