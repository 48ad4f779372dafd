"""Figures from published course material, to the digits that it shows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lmpy import anova, datasets, lm

from .support import assert_published, assert_same_fit

INVERSE_ROW = "0.17682481 -0.05977137 -0.10157980 -0.07938958 0.1440015 -0.11052836 0.06914392 -0.14535562 -0.04129415"


def test_whiteside_before_insulation(whiteside):
    summary = lm("Gas ~ Temp", whiteside, subset='Insul == "Before"').summary()
    assert_published(summary.coefficients.iloc[:, :2], "6.85383 0.11842 -0.39324 0.01959")
    assert_published([summary.sigma, summary.r_squared, summary.adj_r_squared], "0.2813 0.9438 0.9415")
    assert_published(summary.fstatistic, "403.1 1 24")
    assert_published(np.quantile(summary.residuals, np.linspace(0, 1, 5)), "-0.62020 -0.19947 0.06068 0.16770 0.59778")


def test_whiteside_has_the_components_of_an_r_fit(whiteside):
    fit = lm("Gas ~ Insul * Temp", whiteside)
    assert (fit.rank, fit.df_residual, fit.assign.tolist()) == (4, 52, [0, 1, 2, 3])
    assert fit.xlevels == {"Insul": ["Before", "After"]}
    assert (fit.call, fit.term_labels) == ("lm(formula = Gas ~ Insul * Temp)", ["Insul", "Temp", "Insul:Temp"])
    assert_allclose(fit.fitted + fit.resid, fit.model_frame()["Gas"])
    assert_allclose(fit.qr.r @ fit.coef, fit.effects[:4])
    assert_allclose(np.sum(fit.effects**2), np.sum(whiteside["Gas"] ** 2))


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("y ~ x1 * x2", "x1 x2 x1:x2"),
        ("y ~ a + c", "asfu avic cgr cbl"),
        ("y ~ .", "x1 x2 asfu avic bmd blg cgr cbl"),
        ("y ~ x1 + x2 + a * b", "x1 x2 asfu avic bmd blg asfu:bmd avic:bmd asfu:blg avic:blg"),
        ("y ~ x1 + b/x2", "x1 bmd blg bsm:x2 bmd:x2 blg:x2"),
    ],
)
def test_fake_data_names(fake, formula, names):
    assert list(lm(formula, fake, contrasts=("treatment", "treatment")).coef.index) == ["(Intercept)", *names.split()]


def test_fake_data_without_an_intercept_and_with_every_interaction(fake):
    assert list(lm("y ~ -1 + x1 + x2", fake).coef.index) == ["x1", "x2"]
    assert list(lm("y ~ b", fake).coef.index[1:]) == ["b.L", "b.Q"]
    names = list(lm("y ~ a * b * c", fake, contrasts=("treatment", "treatment")).coef.index)
    assert (len(names), names[-2:]) == (27, ["asfu:blg:cbl", "avic:blg:cbl"])
    assert_allclose(lm("y ~ x1 * x2", fake).coef, lm("y ~ x1 + x2 + I(x1 * x2)", fake).coef)


def test_fake_data_dummy_coefficients(fake):
    treated = lm("y ~ a + c", fake).dummy_coef()
    assert treated["a"]["ubc"] == treated["c"]["rd"] == 0
    summed = lm("y ~ a + c", fake, contrasts="sum")
    assert list(summed.coef.index[1:]) == ["a1", "a2", "c1", "c2"]
    assert_allclose([summed.dummy_coef()[term].sum() for term in "ac"], 0, atol=1e-15)


def _check_sparrows(rows, rtol):
    fit = lm("TL ~ .", rows)
    first, *rest = map(float, INVERSE_ROW.split())
    assert_allclose(fit.coef[1:], -np.array(rest) / first, rtol=rtol)
    assert_allclose(fit.deviance, 135 / first, rtol=rtol)
    assert_published(np.sqrt(lm("TL ~ AE", rows).summary().r_squared), "0.6909709")
    assert lm("TL ~ AE + WT + I(AE + WT)", rows).coef.isna().tolist() == [False, False, False, True]


def test_any_rows_with_the_covariance_of_bumpus():
    covariance = datasets.load("bumpus_covariance")  # Its nine columns are rounded to seven decimals.
    assert_allclose(np.linalg.eigvalsh(covariance)[[-1, 0]], [39.81095374, 0.05664207], atol=9 * 5e-8)
    noise = np.random.default_rng(0).normal(size=(136, 9))
    orthonormal = np.linalg.qr(noise - noise.mean(axis=0))[0]
    rows = pd.DataFrame(135**0.5 * orthonormal @ np.linalg.cholesky(covariance).T, columns=covariance.columns)
    _check_sparrows(rows, rtol=9 * 5e-8 / 0.05664207)


@pytest.mark.usefixtures("external")
def test_the_sparrows_themselves():
    bumpus = datasets.load("bumpus")
    assert bumpus["survived"].sum() == 72
    assert_allclose(bumpus.loc[:, "TL":"SKL"].cov(), datasets.load("bumpus_covariance"), rtol=1e-6)
    assert_published(np.linalg.eigvalsh(bumpus.loc[:, "TL":"SKL"].cov())[[-1, 0]], "39.81095374 0.05664207")
    _check_sparrows(bumpus.loc[:, "TL":"SKL"], rtol=4e-7)


@pytest.mark.parametrize(
    ("y", "x", "coef", "r_squared", "table"),
    [
        ([5, 4, 4, 4, 3, 7, 5, 6, 6, 6], [1] * 5 + [0] * 5, "6.000 -2.000", "0.7143", "10.00 4.000 20.00 0.002077"),
        (
            [1, 3, 4, 6, 8, 7, 9, 11, 10, 13],
            range(1, 11),
            "0.5333333 1.2121212",
            "0.9499",
            "121.212 6.388 151.8 1.753e-06",
        ),
    ],
)
def test_anova_is_the_reduced_model_less_the_full(y, x, coef, r_squared, table):
    data = {"y": y, "x": x}
    fit = lm("y ~ x", data)
    assert_published(fit.coef, coef)
    assert_published(fit.summary().r_squared, r_squared)
    terms, models = fit.anova().table, anova(lm("y ~ 1", data), fit).table
    assert_published([*terms["Sum Sq"], *terms.loc["x", ["F value", "Pr(>F)"]]], table)
    assert_published(models.loc["2", ["Sum of Sq", "RSS", "F", "Pr(>F)"]], table)


def test_standard_errors_of_two_groups():
    fit = lm("y ~ x2", {"y": [5, 4, 4, 4, 3, 7, 5, 6, 6, 6], "x2": [1] * 5 + [0] * 5})
    assert_published(fit.summary().coefficients["Std. Error"], "0.3162 0.4472")


def test_longley():
    fit = lm("Employed ~ .", datasets.load("longley"))
    assert_published(fit.coef, "-3482.2586346 0.0150619 -0.0358192 -0.0202023 -0.0103323 -0.0511041 1.8291515")
    assert_published([fit.sigma, fit.df_residual], "0.3048541 9")


def test_solar_quadratic(external):
    solar = pd.read_csv(external / "solarAU.csv")
    fit = lm("logprod ~ tod + I(tod^2) + toy + I(toy^2)", solar)
    assert_published(fit.coef, "-6.26275685 0.86440391 -0.01757599 -5.91806924 6.14298863")
    assert_same_fit(fit, fit.update(method="qr"))
