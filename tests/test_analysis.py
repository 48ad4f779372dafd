"""What follows a summary, where the check is an identity rather than R's recorded answer."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from lmpy import DataError, LmpyError, LmpyWarning, biglm, datasets, lm, model_table
from lmpy.inference.distributions import range_p_value, range_quantile

from .support import assert_same_fit, errors_of, simulated

DATA = simulated(rows=120)
GAPPY = DATA.assign(x=DATA["x"].mask(DATA.index % 10 == 0), firm=DATA.index // 8)
NO_CELL = DATA[(DATA["a"] != "v") | (DATA["s"] != "pear")]


@pytest.mark.parametrize("contrasts", ["treatment", "helmert", "SAS", "poly"])
def test_type_3_is_dropping_each_term_under_sum_contrasts(contrasts):
    formula = "y ~ a * s * l + a * x + offset(z)"
    table = lm(formula, DATA, weights="w", contrasts=contrasts).anova(type=3).table
    summed = lm(formula, DATA, weights="w", contrasts="sum")
    assert_allclose(table["Sum Sq"][1:-1], summed.drop1("~ .").table["Sum of Sq"][1:])


@pytest.mark.parametrize("fit", [lm("y ~ a * s", NO_CELL), biglm("y ~ a * s", [NO_CELL])], ids=["lm", "biglm"])
def test_type_3_names_the_empty_cells(fit):
    with pytest.raises(DataError, match="cells of a:s are empty: 'v:pear'"):
        fit.anova(type=3)
    assert fit.anova(type=2).table["Df"].tolist()[:3] == [2, 2, 3]


def test_aliases_rebuild_their_columns():
    fit = lm("y ~ a * s + x + I(3 - 2 * x + (a == 'v'))", NO_CELL, weights="w")
    x, aliases = fit.model_matrix(), fit.alias()
    assert list(aliases.index) == list(fit.coef.index[fit.coef.isna()])
    assert_allclose(x[aliases.columns] @ aliases.T, x[aliases.index], atol=1e-12)
    with pytest.raises(DataError, match="alias"):
        fit.vif()


def test_vif_is_one_over_what_the_others_leave():
    table = lm("y ~ x + z + a", DATA, weights="w").vif()
    assert_allclose(table.loc["x", "GVIF"], 1 / (1 - lm("x ~ z + a", DATA, weights="w").summary().r_squared))
    assert_allclose(table.loc["a"], [table.loc["a", "GVIF"], 2, table.loc["a", "GVIF"] ** 0.25])


def test_a_hypothesis_is_the_comparison_with_its_restricted_model():
    fit, restricted = lm("y ~ x + z + u", DATA), lm("y ~ I(2 * x + z) + offset(u)", DATA)
    for arguments in [(["x = 2 * z", "u = 1"],), (["x/2 - z", "2 u = 2"],), ([[0, 1, -2, 0], [0, 0, 0, 1]], [0, 1])]:
        assert_allclose(fit.linear_hypothesis(*arguments).table["RSS"], [restricted.deviance, fit.deviance])


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("xx = 0", "Did you mean 'x'"),
        ("x * u = 1", "must be linear"),
        (["x = 0", "x = 1"], "repeats or contradicts"),
        ("z = 0", "cannot test"),
        ([1, 0], "a column for each"),
    ],
)
def test_bad_hypotheses(hypothesis, message):
    with pytest.raises(LmpyError, match=message):
        lm("y ~ x + u + z + I(2 * z)", DATA).linear_hypothesis(hypothesis)


@pytest.mark.parametrize(
    ("asked", "note"), [({"vcov": "HC2"}, "(HC2)"), ({"cluster": "firm"}, "firm (15 clusters), HC1")]
)
def test_every_method_takes_a_robust_covariance_alike(asked, note):
    fit = lm("y ~ x + z + I(2 * z)", GAPPY, weights="w")
    error, summary = fit.vcov(**asked).loc["x", "x"] ** 0.5, fit.summary(**asked)
    assert_allclose(summary.coefficients.loc["x", "Std. Error"], error)
    assert_allclose(fit.tidy(**asked)["std.error"][1], error)
    assert_allclose(np.ptp(fit.confint(**asked).loc["x"]), 2 * stats.t.ppf(0.975, summary.df["x"]) * error)
    assert_allclose(fit.linear_hypothesis("x", **asked).table["F"].iloc[1], (fit.coef["x"] / error) ** 2)
    assert_allclose(fit.emmeans("x", at={"x": [0, 1]}, **asked).pairs().table["SE"], error)
    assert note in str(summary)


def test_cluster_labels_follow_the_dropped_rows():
    fit = lm("y ~ x", GAPPY, subset="k > 1")
    used = GAPPY.loc[fit.resid.index]
    want = lm("y ~ x", used).vcov(cluster="firm")
    for labels in ("firm", GAPPY["firm"], GAPPY["firm"].to_numpy(), used["firm"], list(GAPPY["firm"].astype(str))):
        assert_allclose(fit.vcov(cluster=labels), want)
    for labels, message in [(GAPPY["firm"][::-1], "different index"), (GAPPY["firm"].mask(GAPPY["l"]), "missing")]:
        with pytest.raises(DataError, match=message):
            fit.vcov(cluster=labels)


@pytest.mark.parametrize(
    "asked", [{"vcov": "HC1"}, {"vcov": "HC3"}, {"cluster": "firm"}, {"vcov": "HC2", "cluster": "firm"}]
)
def test_rows_of_zero_weight_do_not_count_in_a_robust_covariance(asked):
    kept = GAPPY[(GAPPY["firm"] > 1) & (GAPPY["k"] > 1)]
    zeroed = lm("y ~ x", GAPPY, weights="w * (firm > 1 & k > 1)")
    assert_allclose(zeroed.vcov(**asked), lm("y ~ x", kept, weights="w").vcov(**asked))


def test_hc3_refuses_a_row_that_the_fit_passes_through():
    with pytest.raises(DataError, match="passes exactly through the rows 7"):
        lm("y ~ x + only", DATA.assign(only=DATA.index == 7)).vcov("HC3")


def test_update_keeps_every_option():
    options = {"subset": "k > 1", "weights": GAPPY["w"], "offset": "u / c", "contrasts": {"a": "sum", "s": "SAS"}}
    options |= {"na_action": "exclude", "method": "qr", "env": {"c": 3, "twice": lambda x: 2 * x}}
    fit = lm("y ~ x + a + s", GAPPY, **options).update("log(. + 99) ~ . - s + twice(z)")
    want = lm("log(y + 99) ~ x + a + twice(z)", GAPPY, **options)
    assert_same_fit(fit, want)
    assert (fit.call, list(fit.resid.index)) == (want.call, list(want.resid.index))


def test_update_brings_back_the_rows_of_a_dropped_variable():
    assert_same_fit(lm("y ~ x + z", GAPPY).update(". ~ . - x"), lm("y ~ z", GAPPY))


def test_selection_compares_on_the_same_rows():
    complete = GAPPY.dropna()
    assert lm("y ~ x + u", GAPPY).step(k=1e3).nobs == len(complete)
    with pytest.warns(LmpyWarning, match="108 of 120 rows"):
        table = lm("y ~ z", GAPPY).add1(["x", "u"]).table
    assert_allclose(table["RSS"], [lm(f"y ~ z{more}", complete).deviance for more in ("", " + x", " + u")])


def test_selection_respects_marginality():
    assert list(lm("y ~ x * a + z", DATA).drop1().table.index) == ["<none>", "z", "x:a"]
    assert list(lm("y ~ x", DATA).add1("~ x * a * z").table.index) == ["<none>", "a", "z"]
    chosen = lm("y ~ 1", DATA).step("~ (x + z + a + u)^2", k=np.log(120))
    assert (sorted(chosen.term_labels), len(chosen.path)) == (["a", "x", "z"], 4)
    assert_allclose(np.diff(chosen.path["AIC"].iloc[[0, -1]]), chosen.bic - lm("y ~ 1", DATA).bic)


@pytest.mark.parametrize("contrasts", ["treatment", "sum"])
def test_marginal_means_average_the_cell_means_equally(contrasts):
    means = lm("y ~ a * s", NO_CELL, contrasts=contrasts).emmeans("a")
    cells = NO_CELL.pivot_table("y", "a", "s", observed=True)
    assert_allclose(means.table["emmean"], cells.mean(axis=1, skipna=False))
    assert means.pairs().table["p.value"].isna().tolist() == [False, True, True]


@pytest.mark.parametrize(("means", "df"), [(3, 2), (3, 48), (10, 7), (40, 1000)])
def test_the_studentized_range_against_scipy(means, df):
    q = np.array([0.5, 3, 6])
    assert_allclose(range_p_value(q, means, df), stats.studentized_range.sf(q, means, df), rtol=1e-6)
    assert_allclose(stats.studentized_range.cdf(range_quantile(0.9, means, df), means, df), 0.9, rtol=1e-7)


def test_fits_side_by_side():
    moore = datasets.load("moore")
    small, large = lm("conformity ~ partner.status", moore), lm("conformity ~ partner.status * fscore", moore)
    table = model_table(small, large, names=["A", "B"], vcov=[None, "HC3"])
    assert_allclose(table.estimates, pd.DataFrame({"A": small.coef, "B": large.coef}).loc[large.coef.index])
    assert_allclose(table.std_errors["A"][:2], errors_of(small))
    assert_allclose(table.p_values["B"], large.summary("HC3").coefficients["Pr(>|t|)"])
    assert f"{small.coef.iloc[1]:.3f}**" in str(table)
    assert "B Standard errors: heteroskedasticity-consistent (HC3)" in str(table)


def test_clustered_hc3_is_the_jackknife_with_weights_too():
    fit = lm("y ~ z + u", GAPPY, weights="w")
    changes = np.array([fit.update(subset=f"firm != {firm}").coef - fit.coef for firm in range(15)])
    assert_allclose(fit.vcov("HC3", cluster="firm"), changes.T @ changes)


def test_a_robust_variance_of_zero_is_not_a_significant_result():
    with pytest.warns(LmpyWarning, match="variance of 6 estimates is zero"):
        summary = lm("y ~ x * a", DATA).summary(cluster="a")
    assert summary.coefficients["Pr(>|t|)"].isna().all()
    assert np.isnan(summary.f_p_value)


def test_update_takes_new_weights_when_the_table_is_gone():
    fit = lm("y ~ x", DATA.to_dict("list"))
    assert_same_fit(fit.update(weights=DATA["w"]), lm("y ~ x", DATA, weights="w"))


def test_marginal_means_over_an_interaction_factor():
    data = DATA[(DATA["k"] != 4) | DATA["l"]]
    cells = data.pivot_table("y", "k", "l")
    assert_allclose(lm("y ~ interaction(k, l)", data).emmeans("k").table["emmean"], cells.mean(axis=1, skipna=False))


def test_an_interaction_is_one_row_of_a_table_in_either_order():
    assert len(model_table(lm("y ~ x * z", DATA), lm("y ~ z * x", DATA)).estimates) == 4
    estimates = model_table(lm("y ~ a * s", DATA), lm("y ~ s * a", DATA)).estimates
    assert_allclose(estimates["(1)"], estimates["(2)"])


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.step(fit), r"\.formula"),
        (lambda fit: fit.step({"lower": "~ 1"}), "lower="),
        (lambda fit: fit.update(DATA), "data="),
        (lambda fit: fit.anova(fit), r"not LinearModel\. To compare"),
        (lambda fit: fit.linear_hypothesis("x = 0, as = 1"), "as a list"),
        (lambda fit: fit.emmeans("pairwise ~ a"), r"\.pairs\(\)"),
    ],
)
def test_habits_from_r_get_the_mend(ask, message):
    with pytest.raises(LmpyError, match=message):
        ask(lm("y ~ x + a", DATA))


@pytest.mark.parametrize("holder", [pd.DataFrame, dict, pl.DataFrame])
def test_augment_on_new_rows(holder):
    fit = lm("y ~ x", DATA)
    table = fit.augment(holder({"x": [0.0, 1.0], "note": ["p", "q"]}))
    assert list(table) == ["x", "note", ".fitted"]
    assert_allclose(table[".fitted"], fit.coef.cumsum())


def test_colons_in_levels_do_not_merge_rows_of_a_table():
    fit = lm("y ~ factor(t)", DATA.assign(t=["08:00:00", "09:15:30", "09:30:15"] * 40))
    assert list(model_table(fit).estimates.index) == list(fit.coef.index)
