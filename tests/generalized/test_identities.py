"""What must be true of any generalised model, on seeded random ones."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import lmpy

from ..oracle import generalized, generate

pytestmark = pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")

# The textbook's formulas, written apart from lmpy's: the slope of the mean in η, and the variance at a mean.
SLOPES = {
    "logit": lambda eta: special.expit(eta) * special.expit(-eta),
    "probit": stats.norm.pdf,
    "cloglog": lambda eta: np.exp(eta - np.exp(eta)),
    "cauchit": stats.cauchy.pdf,
    "log": np.exp,
    "sqrt": lambda eta: 2 * eta,
    "identity": np.ones_like,
    "inverse": lambda eta: -(eta**-2),
    "1/mu^2": lambda eta: -(eta**-1.5) / 2,
}
VARIANCES = {
    "binomial": lambda mu, _: mu * (1 - mu),
    "poisson": lambda mu, _: mu,
    "negative.binomial": lambda mu, fit: mu + mu**2 / fit.theta,
    "gaussian": lambda mu, _: 1,
    "Gamma": lambda mu, _: mu**2,
    "inverse.gaussian": lambda mu, _: mu**3,
}


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("vcov", [None, "HC1"])
def test_gaussian_is_lm(seed, vcov):
    rng = np.random.default_rng(seed)
    data = pd.concat([generate.table(seed)] * 2, ignore_index=True)
    data = pd.concat([data, data.assign(**{name: rng.permutation(data[name]) for name in ("x1", "x2", "c", "k")})])
    data = data.reset_index(drop=True).assign(y=lambda d: d["y"] * rng.lognormal(size=len(d)))
    formula = "y ~ " + rng.choice(["x1 + c", "0 + x2 + k", "x1 + I(2 * x1) + k", "x1 + offset(y/5)", "x1 + x2 | k"])
    options = [{}, {"weights": "w"}, {"na_action": "exclude", "contrasts": "sum"}][seed % 3] | {"vcov": vcov}
    fit = lmpy.glm(formula, data, "gaussian", **options)
    plain = lmpy.lm(formula, data, **options)
    for ask in (
        lambda fit: fit.summary().coefficients,
        lambda fit: [fit.deviance, fit.nobs, fit.df_residual, fit.loglik, fit.aic, fit.bic],
        lambda fit: fit.predict(data[:5], se_fit=not (vcov and "|" in formula)),
        lambda fit: fit.fitted,
        lambda fit: fit.residuals("pearson"),
        lambda fit: fit.hatvalues(),
        lambda fit: fit.rstandard(),
        lambda fit: fit.cooks_distance(),
        lambda fit: fit.confint(),
    ):
        assert_allclose(ask(fit), ask(plain), rtol=1e-6)
    assert fit.dispersion == pytest.approx(plain.sigma**2, rel=1e-9, abs=0)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("link", generalized.BINOMIAL_LINKS)
def test_grouped_trials_equal_single_ones(seed, link):
    rng = np.random.default_rng(seed)
    groups = pd.DataFrame({"x": rng.uniform(-1, 1, 18), "a": list("uvw") * 6, "n": rng.integers(1, 30, 18)})
    groups["s"] = rng.binomial(groups["n"], special.expit(groups["x"] / 2 - 0.7))
    rows = groups.loc[groups.index.repeat(groups["n"])]
    rows = rows.assign(y=rows.groupby(level=0).cumcount() < rows["s"]).reset_index(drop=True)
    tallied = rows.groupby(["x", "a", "y"], as_index=False).size()
    single = lmpy.glm("y ~ x + a", rows, "binomial", link=link)
    orders = np.log(special.comb(groups["n"], groups["s"])).sum()
    for fit, constant in (
        (lmpy.glm("cbind(s, n - s) ~ x + a", groups, "binomial", link=link), orders),
        (lmpy.glm("s/n ~ x + a", groups, "binomial", link=link, weights="n"), orders),
        (lmpy.glm("y ~ x + a", tallied, "binomial", link=link, weights="size"), 0),
    ):
        assert_allclose(fit.summary().coefficients, single.summary().coefficients, rtol=1e-7)
        assert_allclose(fit.drop1().table["LRT"], single.drop1().table["LRT"], rtol=1e-7)
        assert_allclose(fit.confint("x"), single.confint("x"), rtol=1e-6)
        assert fit.loglik == pytest.approx(single.loglik + constant)


@pytest.mark.parametrize("seed", range(10))
def test_summed_counts_and_exposures_equal_single_ones(seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"k": rng.integers(0, 4, 80), "a": list("uv") * 40, "t": rng.uniform(1, 9, 80)})
    rows["y"] = rng.poisson(rows["t"] * np.exp(rows["k"] / 4 - 1))
    totals = rows.groupby(["k", "a"], as_index=False).sum()
    single, summed = (lmpy.glm("y ~ k + a + offset(log(t))", data, "poisson") for data in (rows, totals))
    assert_allclose(summed.summary().coefficients, single.summary().coefficients, rtol=1e-7)
    assert summed.null_deviance - summed.deviance == pytest.approx(single.null_deviance - single.deviance)


@pytest.mark.parametrize("seed", range(2 * len(generalized.PAIRS)))
def test_the_score_is_zero_at_the_fit(seed):
    case = generalized.case(seed)
    fit = case.fit()
    x = fit.model_matrix()
    rows = case.data.loc[x.index]
    y = rows["outcome"] == "ill" if "outcome" in rows else rows["y"] / rows.get("n", 1)
    weights = rows["w"] if case.options.get("weights") == "w" else 1
    eta = x @ fit.coef.fillna(0) + rows.get("o", 0)
    mu = fit.fitted[x.index]
    variance = VARIANCES[case.options["family"].removeprefix("quasi")](mu, fit)
    parts = x.mul(weights * rows.get("n", 1) * (y - mu) * SLOPES[case.options["link"]](eta) / variance, axis=0)
    assert (parts.sum(skipna=False).abs() <= 1e-8 * np.sqrt((parts**2).sum())).all()


def test_a_term_with_no_df_has_no_test():
    table = generalized.case(859).fit().drop1().table
    assert table.loc[["x1", "I(2 * x1)"], "F value"].isna().all()
