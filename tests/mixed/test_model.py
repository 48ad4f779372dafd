"""`lmer`'s reports, tests and refusals. The numbers are from lmerTest and car, converged tightly, or identities."""

import numpy as np
import pandas as pd
import pytest

import lmpy
from lmpy import LmpyError, LmpyWarning, anova, lm, lmer

SLEEP = lmpy.datasets.load("sleepstudy")
OATS = lmpy.datasets.load("oats").iloc[np.delete(np.arange(72), [1, 29])]


@pytest.fixture(scope="module")
def slopes():
    return lmer("Reaction ~ Days + (Days | Subject)", SLEEP)


@pytest.fixture(scope="module")
def intercepts():
    return lmer("Reaction ~ Days + (1 | Subject)", SLEEP)


@pytest.fixture(scope="module")
def oats():
    return lmer("Y ~ V * N + (1 | B/V)", OATS)


@pytest.fixture(scope="module")
def panel():
    """Ten groups of unequal sizes."""
    rng = np.random.default_rng(1)
    g = np.sort(rng.integers(10, size=60))
    d = pd.DataFrame({"g": g, "a": rng.choice(list("pqr"), 60), "x": rng.integers(20, size=60).astype(float)})
    return d.assign(y=d.x / 5 + 2 * rng.normal(size=10)[g] + rng.normal(size=60), w=rng.uniform(1, 3, 60))


def lines(result):
    return [line.rstrip() for line in result.replace("‘", "'").replace("’", "'").splitlines()]


# The fit


@pytest.mark.parametrize("fixed", ["a * x", "0 + a + a:x", "x + I(2 * x) + a", "a:x + x + a + I(x + 1)", "1"])
def test_the_fit_is_least_squares_on_the_whitened_rows(panel, fixed):
    fit = lmer(f"y ~ {fixed} + (1 | g)", panel, weights="w")
    between, within = fit.variances().vcov
    v = np.diag(within / panel.w) + between * np.equal.outer(panel.g.to_numpy(), panel.g.to_numpy())
    kept = lm(f"y ~ {fixed}", panel).coef.notna()
    x = fit.model_matrix().loc[:, kept].to_numpy()
    precision = x.T @ np.linalg.solve(v, x)
    coef = np.linalg.solve(precision, x.T @ np.linalg.solve(v, panel.y))
    e = panel.y.to_numpy() - x @ coef
    criterion = np.linalg.slogdet(v)[1] + np.linalg.slogdet(precision)[1] + e @ np.linalg.solve(v, e)
    assert fit.coef.notna().equals(kept)
    assert fit.coef[kept].to_numpy() == pytest.approx(coef)
    assert fit.vcov().loc[kept, kept].to_numpy() == pytest.approx(np.linalg.inv(precision))
    assert fit.deviance == pytest.approx(criterion + (60 - kept.sum()) * np.log(2 * np.pi))


@pytest.mark.parametrize("fixed", ["a * x", "0 + a + a:x", "x + I(2 * x) + a * x", "a * x + I(x^2)"])
def test_origins_change_no_type_2_test_or_prediction(panel, fixed):
    moved = panel.assign(x=panel.x + 2**20, y=panel.y + 2**20)
    near, far = (lmer(f"y ~ {fixed} + (1 | g)", d) for d in (panel, moved))
    assert far.loglik == pytest.approx(near.loglik, abs=1e-6)
    assert far.fitted.to_numpy() - 2**20 == pytest.approx(near.fitted.to_numpy(), abs=1e-6)
    tests = [fit.anova(2).table[["NumDF", "DenDF", "F value"]].iloc[-1].tolist() for fit in (near, far)]
    assert tests[1] == pytest.approx(tests[0], rel=1e-5)


def test_no_fixed_effects():
    fit = lmer("Reaction ~ 0 + (1 | Subject)", SLEEP)
    assert fit.loglik == pytest.approx(-992.8398455)
    assert "No fixed effect coefficients" in str(fit)
    assert fit.summary().coefficients.empty
    assert fit.anova().table.empty


@pytest.mark.parametrize("response", ["I(Days / 7 + 0.1)", "I(0 * Days + 3)"])
def test_a_perfect_fit_is_refused(response):
    with pytest.raises(LmpyError, match="no variance is left"):
        lmer(f"{response} ~ Days + (1 | Subject)", SLEEP)


# Reports


def test_the_summary_is_lmertests(slopes):
    assert lines(str(slopes.summary()))[3:] == [
        "REML criterion at convergence: 1743.6",
        "",
        "Scaled residuals:",
        "    Min      1Q  Median      3Q     Max",
        "-3.9536 -0.4634  0.0231  0.4634  5.1793",
        "",
        "Random effects:",
        " Groups   Name        Variance Std.Dev. Corr",
        " Subject  (Intercept) 612.09   24.740",
        "          Days         35.07    5.922   0.07",
        " Residual             654.94   25.592",
        "Number of obs: 180, groups:  Subject, 18",
        "",
        "Fixed effects:",
        "            Estimate Std. Error      df t value Pr(>|t|)",
        "(Intercept)  251.405      6.825  17.000  36.838  < 2e-16 ***",
        "Days          10.467      1.546  17.000   6.771 3.26e-06 ***",
        "---",
        "Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1",
    ]


def test_the_summary_by_maximum_likelihood_with_weights_and_an_offset(intercepts):
    fit = intercepts.update(reml=False, weights="Days + 1", offset="Days")
    assert lines(fit.summary().to_text(6))[1:11] == [
        "Formula: Reaction ~ Days + (1 | Subject)",
        "Weights: Days + 1",
        " Offset: Days",
        "",
        "      AIC       BIC    logLik -2*log(L)  df.resid",
        "   1841.5    1854.3    -916.8    1833.5       176",
        "",
        "Scaled residuals:",
        "      Min        1Q    Median        3Q       Max",
        "-4.406725 -0.461568  0.031413  0.525538  4.876918",
    ]
    assert fit.residuals("pearson").max() / fit.sigma == pytest.approx(4.876918)
    assert fit.summary().coefficients["df"].tolist() == pytest.approx([29.653235, 162], rel=1e-5)
    assert fit.glance()["deviance"].item() == pytest.approx(1833.5, abs=0.05)


def test_every_table_of_tests_says_that_a_fit_is_on_the_boundary(slopes):
    fit = lmer("Reaction ~ Days + (1 | Days)", SLEEP)
    assert fit.is_singular
    assert fit.variances().vcov[0] == 0
    results = fit.summary(), fit.anova(), fit.emmeans("Days"), fit.linear_hypothesis("Days = 5"), lmpy.model_table(fit)
    assert all("singular" in str(result) for result in (fit, *results))
    assert "singular" not in str(slopes.summary())


def test_variances_and_effects_have_lme4s_names_and_order(oats):
    variances = oats.variances()
    assert variances.grp.tolist() == ["V:B", "B", "Residual"]
    assert variances.vcov.tolist() == pytest.approx([126.056080, 217.438809, 168.634009], rel=1e-5)
    assert oats.ranef()["V:B"].index[0] == "Golden.rain:I"
    assert oats.ranef()["B"]["(Intercept)"][["I", "VI"]].tolist() == pytest.approx([25.23780765, -5.83266254], rel=1e-5)


def test_uncorrelated_terms_share_one_table_of_effects():
    fit = lmer("Reaction ~ Days + (Days || Subject)", SLEEP)
    assert fit.variances().grp.tolist() == ["Subject", "Subject.1", "Residual"]
    assert fit.ranef()["Subject"].columns.tolist() == ["(Intercept)", "Days"]


def test_augment_keeps_excluded_rows(panel):
    d = panel.assign(y=panel.y.where(panel.index != 3))
    fit = lmer("y ~ x + (1 | g)", d, na_action="exclude")
    table = fit.augment()
    assert table.index.equals(d.index)
    assert (table[".fitted"] + table[".resid"]).to_numpy() == pytest.approx(d.y.to_numpy(), nan_ok=True)
    effects = fit.ranef()["g"]["(Intercept)"][d.g].to_numpy()
    new = fit.augment(d)
    assert (new[".fitted"] - new[".fixed"]).to_numpy() == pytest.approx(effects)
    assert new[".resid"].to_numpy() == pytest.approx(table[".resid"].to_numpy(), nan_ok=True)


def test_model_table_has_the_random_terms_at_its_foot(slopes):
    table = lmpy.model_table(lm("Reaction ~ Days", SLEEP), slopes)
    assert table.cells.loc["Levels of Subject"].tolist() == ["", "18"]
    assert table.statistics.loc["SD of Days by Subject", "(2)"] == pytest.approx(5.922133, rel=1e-5)
    assert "AIC" not in table.statistics.index


# Tests


def test_type_3_is_lmertests_whatever_the_contrasts(oats):
    for fit in (oats, oats.update(contrasts={"V": "helmert"})):
        table = fit.anova().table
        assert table["Sum Sq"].tolist() == pytest.approx([442.40951, 20230.86572, 418.05645], rel=1e-5)
        assert table["F value"].tolist() == pytest.approx([1.31174, 39.98969, 0.41318], rel=1e-4)
        assert table["DenDF"].tolist() == pytest.approx([9.7629292, 42.6675068, 42.6453180], rel=1e-3)


def test_type_2_is_cars(oats):
    table = oats.anova(2).table
    assert (table["F value"] * table.NumDF).tolist() == pytest.approx([2.57812, 119.54948, 2.47908], rel=1e-5)


def test_a_hypothesis_has_satterthwaites_df(oats):
    test = oats.linear_hypothesis("N0.2cwt - N0.4cwt = -10").table.iloc[1]
    assert [test["Res.Df"], test["Pr(>F)"]] == pytest.approx([43.0381854, 0.181976732], rel=1e-5)


def test_reml_fits_are_refitted_to_be_compared(oats):
    result = anova(oats, oats.update(". ~ . - V:N"))
    assert "Refitted by maximum likelihood" in str(result)
    assert result.table.index.tolist() == ["2", "1"]
    assert result.table.AIC.tolist() == pytest.approx([599.298493, 608.389194])
    assert result.table["Pr(>Chisq)"].iloc[1] == pytest.approx(0.82014, rel=1e-4)


def test_lm_is_the_model_with_no_random_terms(slopes):
    result = anova(lm("Reaction ~ Days", SLEEP[::-1]), slopes)
    assert result.table.npar.tolist() == [3, 6]
    assert result.table.Chisq.iloc[1] == pytest.approx(148.35, abs=0.005)
    assert "conservative" in str(result)


@pytest.mark.parametrize(
    ("small", "large"),
    [("(x || g)", "(I(x + 2000) | g)"), ("(1 | g/a)", "(0 + a | g)"), ("(1 | code)", "(1 | g) + (1 | a)")],
)
def test_nesting_of_random_terms_is_judged_by_their_covariances(panel, small, large):
    d = panel.assign(code=100 - panel.g)
    assert anova(lmer(f"y ~ x + {small}", d[::-1]), lmer(f"y ~ x + {large}", d)).table["Pr(>Chisq)"].iloc[1] > 0


@pytest.mark.parametrize(
    ("small", "large", "part"),
    [
        ("a + (1 | g)", "poly(x, 3) + (1 | g)", "fixed"),
        ("x + (1 | a)", "x + (x | g)", "random"),
        ("x + (x || g)", "x + a + (1 | g)", "random"),
        ("x + (0 + I(x + 5) | g)", "x + (x || g)", "random"),
    ],
)
def test_fits_that_are_not_nested_have_no_test(panel, small, large, part):
    fits = [lmer(f"y ~ {right}", panel, reml=False) for right in (small, large)]
    with pytest.warns(LmpyWarning, match=f"not nested.*{part} effects"):
        assert anova(*fits).table["Pr(>Chisq)"].isna().all()


def test_update_changes_random_terms_and_keeps_the_method(slopes, intercepts):
    fit = slopes.update(". ~ . - (Days | Subject) + (1 | Subject)")
    assert fit.loglik == pytest.approx(intercepts.loglik)
    assert fit.update(reml=False).update(". ~ . + (0 + Days | Subject)").loglik == pytest.approx(-876.0016275699)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda fit: fit.summary("HC3"), "random terms already"),
        (lambda fit: fit.confint(cluster="Subject"), "random terms already"),
        (lambda fit: fit.update(vcov="HC3"), "random terms already"),
        (lambda fit: anova(fit, fit, cluster="Subject"), "random terms already"),
        (lambda fit: anova(fit, lm("Reaction ~ Days", SLEEP, vcov="HC3")), "robust"),
        (lambda fit: anova(fit, fit.update(subset="Days > 0")), "different rows"),
        (lambda fit: anova(fit, lmpy.glm("Reaction ~ Days", SLEEP, "gaussian")), "one kind"),
        (lambda fit: fit.predict(type="terms"), "mixed model"),
        (lambda fit: fit.residuals("partial"), "mixed model"),
        (lambda fit: fit.anova(1), "type=2"),
        (lambda fit: fit.drop1(), "REML"),
        (lambda fit: fit.add1("~ . + I(Days^2)"), "REML"),
        (lambda fit: fit.step(), "REML"),
        (lambda fit: fit.cooks_distance(), "least squares"),
        (lambda fit: fit.vif(), "least squares"),
        (lambda fit: lmpy.kappa(fit), "least squares"),
        (lambda fit: fit.fixef(), "fit.coef"),
        (lambda fit: fit.update("cbind(., Days) ~ . - Days"), "one response"),
        (lambda fit: fit.update(". ~ . | Days"), "absorb"),
        (lambda fit: fit.update(". ~ Days"), "no random term"),
        (lambda fit: lmer(fit.formula, SLEEP, family="poisson"), "normal"),
    ],
)
def test_the_rest_is_refused_with_the_reason(intercepts, call, reason):
    with pytest.raises(LmpyError, match=reason):
        call(intercepts)
