"""One suite for every method, then what is particular to each."""

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

from lmpy import DataError, biglm, datasets, kappa, lm, lm_fit, model_matrix

from ..support import LONGLEY, assert_published, assert_same_fit, correct_digits, simulated

every_method = pytest.mark.parametrize("method", ["auto", "qr", "cholesky", "svd", "inverse"])
STEEL, LONGLEY_DATA = datasets.load("steel_torrie"), datasets.load("longley")


@every_method
def test_steel_and_torrie(method):
    for fit in (lm("y ~ x", STEEL, method=method), lm_fit(model_matrix("~ x", STEEL), STEEL["y"], method=method)):
        assert_allclose([*fit.coef, fit.sigma], [2.5, 1.5, 0.5], rtol=1e-13)
        assert_allclose(fit.summary().r_squared, np.corrcoef(STEEL["x"], STEEL["y"])[0, 1] ** 2)


@every_method
def test_longley(method):
    fit = lm("Employed ~ .", LONGLEY_DATA, method=method)
    assert correct_digits(fit.coef, LONGLEY) >= 10
    assert_published(fit.sigma, "0.3048541")


@every_method
@pytest.mark.parametrize("responses", [1, 3])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_textbook_formulas(method, responses, weighted):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(40, 5)), rng.normal(size=(40, responses))
    weights = rng.integers(0, 4, 40) if weighted else np.ones(40)
    fit = lm_fit(x, y, weights if weighted else None, method)
    inverse = np.linalg.inv(x.T * weights @ x)
    coef = inverse @ x.T * weights @ y
    residuals = y - x @ coef
    assert_allclose(fit.coef.to_numpy().reshape(5, -1), coef)
    assert_allclose(fit.resid.to_numpy().reshape(40, -1), residuals)
    assert_allclose(fit.vcov(), np.kron(residuals.T * weights @ residuals / (np.count_nonzero(weights) - 5), inverse))
    assert_allclose(fit.predict(x[:3]).to_numpy().reshape(3, -1), x[:3] @ coef)


@every_method
@pytest.mark.parametrize("formula", ["y ~ x * a + b + offset(z)", "y ~ 0 + s + I(1e150 * x)", "y ~ 1", "y ~ 0"])
def test_the_inference_is_shared(method, formula):
    data = simulated()
    fit, want = lm(formula, data, weights="w", method=method), lm(formula, data, weights="w")
    assert_same_fit(fit, want)
    assert_same_fit(biglm(formula, [data[:30], data[30:]], weights="w", method=method), want)
    for ask in [
        lambda fit: fit.anova(type=2).table,
        lambda fit: fit.effects,
        lambda fit: fit.predict(data, "confidence"),
        lambda fit: fit.rstudent(),
        lambda fit: fit.dfbetas(),
        lambda fit: fit.confint(vcov="HC3"),
    ]:
        assert_allclose(ask(fit), ask(want), rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize(
    ("method", "module", "routine"),
    [
        ("qr", scipy.linalg.lapack, "dtpqrt"),
        ("cholesky", scipy.linalg.lapack, "dpotrf"),
        ("svd", scipy.linalg, "svd"),
        ("inverse", scipy.linalg, "inv"),
    ],
)
def test_each_method_rests_on_its_own_factorisation(method, module, routine, monkeypatch):
    """If the routine is given other numbers, the coefficients are wrong."""
    real = getattr(module, routine)

    def skewed(*arguments):
        return real(*arguments[:-1], arguments[-1] + 0.1 * np.eye(*arguments[-1].shape))

    monkeypatch.setattr(module, routine, skewed)
    assert correct_digits(lm("y ~ x", STEEL, method=method).coef, [2.5, 1.5]) < 3


def test_the_svd_gives_the_minimum_norm_coefficients():
    fit = lm("y ~ x + x2", STEEL, method="svd")
    assert_published(fit.coef, "1.166667 0.1666667 1.333333")
    assert (fit.rank, fit.df_residual) == (2, 4)
    assert_allclose(fit.fitted, 2.5 + 1.5 * STEEL["x"])
    assert "3 not estimable" in str(fit.summary())


@pytest.mark.parametrize("rows", [4, 30])
def test_the_minimum_norm_coefficients_are_the_pseudoinverse(rows):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(rows, 5)) @ rng.normal(size=(5, 8)), rng.normal(size=(rows, 2))
    assert_allclose(lm_fit(x, y, method="svd").coef, np.linalg.pinv(x, 1e-10) @ y)


def test_the_svd_tests_only_what_is_estimable():
    data = simulated()
    table = lm("y ~ x + z + I(2 * z)", data, method="svd").summary().coefficients
    assert_allclose(table[:2], lm("y ~ x + z", data).summary().coefficients[:2])
    assert table[2:].isna().to_numpy().tolist() == [[False, True, True, True]] * 2


@pytest.mark.parametrize("method", ["cholesky", "inverse"])
@pytest.mark.parametrize(
    ("formula", "size"), [("y ~ x + I(2 * x)", "inf"), ("y ~ x + I(x + 1e-6 * u)", r"[\d.]+e\+06")]
)
def test_the_normal_equations_refuse_what_they_would_ruin(method, formula, size):
    with pytest.raises(DataError, match=f"condition number of X, which is {size}.*method='qr'"):
        lm(formula, simulated(), method=method)


def test_published_condition_numbers():
    assert_published(kappa(model_matrix("~ x", STEEL)), "9.359386")
    assert kappa(model_matrix("~ x + x2", STEEL)) == lm("y ~ x + x2", STEEL).kappa() == np.inf
    fit = lm("Employed ~ .", LONGLEY_DATA)
    assert_published([fit.kappa(), kappa(fit.model_matrix()), kappa(fit)], "23845862 23845862 23845862")


@pytest.mark.parametrize("shape", [(30, 6), (6, 30), (5, 5), (9, 1)])
def test_kappa_is_the_ratio_of_singular_values(shape):
    x = np.random.default_rng(0).normal(size=shape) * np.logspace(0, 4, shape[1])
    assert_allclose(kappa(x), np.linalg.cond(x))
    assert kappa(x) / (3 * min(shape)) <= kappa(x, exact=False) <= kappa(x) * min(shape)


@pytest.mark.parametrize(("formula", "data", "median"), [("y ~ x", STEEL, 4.6), ("Employed ~ .", LONGLEY_DATA, 70)])
def test_noise_is_magnified_by_no_more_than_the_condition_number(formula, data, median):
    fit = lm(formula, data)
    noise = np.random.default_rng(0).normal(size=(len(data), 2000))
    noisy = lm_fit(fit.model_matrix(), (fit.fitted + fit.resid).to_numpy()[:, None] + noise)

    def change(new, old):
        return np.linalg.norm(new.to_numpy().T - old.to_numpy(), axis=1) / np.linalg.norm(old)

    ratios = change(noisy.coef, fit.coef) / change(noisy.fitted, fit.fitted)
    assert ratios.max() <= fit.kappa()
    assert np.median(ratios) == pytest.approx(median, rel=0.25)  # The published median is of only 100 draws.


def test_lm_fit_refuses_gaps_text_and_misaligned_rows():
    x = pd.DataFrame({"p": [1.0, 2, 4], "q": [1.0, 0, 1]})
    assert list(lm_fit(x, [1, 2, 3]).coef.index) == ["p", "q"]
    for arguments, message in [
        ((x, [1, np.nan, 3]), "missing"),
        ((["a", "b", "a"], [1, 2, 3]), "X must be numbers"),
        ((x, [1, 2]), "one length"),
        ((x, x["p"][::-1]), "different indexes"),
    ]:
        with pytest.raises(DataError, match=message):
            lm_fit(*arguments)


def test_lm_fit_has_a_term_for_each_column():
    data = simulated().rename(columns={"y": "response", "z": "y"})
    want = lm("response ~ x + y + u", data)
    x = want.model_matrix()
    fit = lm_fit(x, data["response"])
    assert_same_fit(fit, want)
    assert_allclose(fit.anova().table, want.anova().table)
    assert_allclose(fit.vif(), want.vif())
    assert_allclose(fit.step().coef, want.step().coef)
    assert_allclose(fit.update(method="qr").summary().r_squared, want.summary().r_squared)
    pd.testing.assert_series_equal(fit.predict(x[5:9]), want.fitted[5:9])
    for new in (x.iloc[:, 1:], x.iloc[:, [0, 2, 1, 3]], 2 * x):
        with pytest.raises(DataError, match="with the 4 columns"):
            fit.predict(new)


def test_a_rank_that_rounding_hides_is_refused():
    subject = np.arange(500) // 10
    data = {"y": np.sin(np.arange(500)), "group": np.clip(subject // 10, 1, 4), "subject": subject}
    with pytest.raises(DataError, match="rank cannot be told from rounding error"):
        lm("y ~ factor(group)/ordered(subject)", data)
    assert lm("y ~ factor(group)/ordered(subject)", data, contrasts=("treatment", "treatment")).rank == 50
