"""Estimates that rest on one cluster or row have no test, and those that rest on few are warned of."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lmpy
from lmpy import LmpyWarning, lm

pytestmark = pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")

ABSORBED = "y ~ law + x | state + quarter"
DUMMIES = "y ~ law + x + factor(state) + factor(quarter)"


def panel(treated, seed=0, states=30):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"state": np.repeat(np.arange(states), 6), "quarter": np.tile(np.arange(6), states)})
    data[["x", "y", "other"]] = rng.normal(size=(len(data), 3))
    return data.assign(law=1 * ((data.state < treated) & (data.quarter >= 3)), w=rng.uniform(1, 3, len(data)))


def heard(call):
    """Return the result of a call, and the text of its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", LmpyWarning)
        result = call()
    return result, " ".join(str(each.message) for each in caught)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("cluster", ["state", ["quarter", "state"]])
@pytest.mark.parametrize("vcov", ["HC0", "HC1", "HC2", "HC3"])
@pytest.mark.parametrize("formula", [ABSORBED, DUMMIES, "y ~ law + x", "y ~ law + x | state", "y ~ law + x | quarter"])
def test_an_effect_that_rests_on_one_cluster_has_no_test(formula, vcov, cluster, weights):
    fit = lm(formula, panel(1), cluster=cluster, vcov=vcov, weights=weights)
    summary, said = heard(fit.summary)
    assert summary.coefficients.loc["law"].isna().tolist() == [False, True, True, True]
    assert summary.coefficients.loc["x"].notna().all()
    assert "for 'law'. An estimate that cannot be made without one particular cluster" in said
    assert "No test of what rests on one cluster: 'law'" in str(summary)
    assert np.isnan(summary.f_p_value)
    assert fit.confint().loc["law"].isna().all()
    assert np.isnan(fit.linear_hypothesis(["law = 0", "x = 0"]).table["F"].iloc[1])
    assert np.isfinite(fit.linear_hypothesis("x = 0").table["F"].iloc[1])


@pytest.mark.parametrize("vcov", ["HC1", "HC2"])
@pytest.mark.parametrize("absorbed", ["", "state", "quarter", "state + quarter"])
def test_a_test_is_withheld_just_where_leaving_out_a_cluster_loses_the_estimate(absorbed, vcov):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        data = panel(0, seed, states=8).sample(40, random_state=seed)
        data["w"] *= np.where(data.state == 0, 10.0 ** (seed % 3), 1)
        for name in "abcd":
            data[name] = data.state.isin(rng.choice(8, rng.integers(1, 3))) * rng.normal(size=40)
        data["a"] += seed % 2 * (data.quarter if "quarter" in absorbed else data.x)
        fit = lm("y ~ x + a + b + c + d " + (f"| {absorbed}" if absorbed else "- 1"), data, weights="w")
        factors = [pd.get_dummies(data[name]) for name in absorbed.split(" + ") if name]
        names = list(fit.coef.dropna().index)
        x = np.hstack([data[names], *factors]).astype(float)
        rank = np.linalg.matrix_rank
        parts = [x[data.state != state] for state in set(data.state)]
        lost = [any(rank(np.delete(part, j, 1)) == rank(part) for part in parts) for j in range(len(names))]
        assert fit.summary(vcov, cluster="state").coefficients.loc[names, "Std. Error"].isna().tolist() == lost


def test_a_trend_for_each_cluster_leaves_the_other_tests():
    table = lm("y ~ law + x + factor(state):quarter | state + quarter", panel(15), cluster="state").tidy()
    assert table["term"][table["std.error"].notna()].tolist() == ["law", "x"]


def test_the_matrix_is_still_the_sandwich():
    data = panel(1)
    fit = lm("y ~ law + x", data)
    x = np.column_stack([np.ones(180), data.law, data.x])
    changes = (x * fit.resid.to_numpy()[:, None]).reshape(30, 6, 3).sum(axis=1) @ np.linalg.inv(x.T @ x)
    assert_allclose(fit.vcov("HC0", cluster="state"), changes.T @ changes * 30 / 29)


def test_means_contrasts_and_predictions():
    data = panel(0).assign(arm=lambda d: np.where(d.state == 0, "c", np.where(d.state % 2, "a", "b")))
    fit = lm("y ~ arm + x", data, cluster="state")
    means, said = heard(lambda: fit.emmeans("arm"))
    assert "one particular cluster" in said
    assert means.table["SE"].isna().tolist() == [False, False, True]
    assert means.pairs().table["p.value"].isna().tolist() == [False, True, True]
    new = {"arm": ["a", "c"], "x": [0.0, 0.0]}
    assert fit.predict(new, interval="confidence").isna().sum(axis=1).tolist() == [0, 2]


@pytest.mark.parametrize("vcov", ["HC0", "HC1", "HC2", "HC3", "HC4", lmpy.newey_west(1)])
@pytest.mark.parametrize("tail", ["", "| state + quarter"])
def test_an_effect_that_rests_on_one_row_has_no_robust_test(vcov, tail):
    data = panel(0).assign(alone=lambda d: 1 * (d.index == 5))
    summary, said = heard(lm(f"y ~ x + alone {tail}", data, vcov=vcov).summary)
    assert np.isnan(summary.coefficients.loc["alone", "Pr(>|t|)"])
    assert "'alone'" in said
    assert "one particular row" in said
    if vcov in ("HC0", "HC2", "HC3"):
        without = lm(f"y ~ x {tail}", data.drop(5), vcov=vcov).summary()
        assert_allclose(summary.coefficients.loc["x"], without.coefficients.loc["x"])


@pytest.mark.parametrize("vcov", ["HC1", "HC2"])
def test_the_dummies_of_the_clusters_get_one_line_and_no_warning(vcov):
    summary, said = heard(lm(DUMMIES, panel(15), cluster="state", vcov=vcov).summary)
    untested = summary.coefficients["Std. Error"].isna()
    assert list(untested) == ["state" in name or name == "(Intercept)" for name in untested.index]
    assert not said
    assert str(summary).count("clusters' own dummies") == 1


@pytest.mark.parametrize("formula", [ABSORBED, DUMMIES, "y ~ law + x"])
@pytest.mark.parametrize("vcov", ["HC1", "HC3"])
def test_the_warning_follows_the_count_of_informing_clusters(formula, vcov):
    for states, treated in [
        (30, 2),
        (30, 3),
        (30, 4),
        (30, 5),
        (30, 15),
        (30, 28),
        (10, 2),
        (12, 2),
        (16, 3),
        (120, 4),
    ]:
        data = panel(treated, states=states)
        factors = [] if formula == "y ~ law + x" else [pd.get_dummies(data.state), pd.get_dummies(data.quarter)]
        x = np.column_stack([data.law, data.x, np.ones(len(data)), *factors]).astype(float)
        squares = np.linalg.lstsq(x.T, np.eye(x.shape[1])[0], rcond=1e-10)[0] ** 2
        informing = 1 / np.sum((np.bincount(data.state, squares) / squares.sum()) ** 2)
        fit = lm(formula, data, cluster="state", vcov=vcov)
        assert ("inform 'law'" in heard(fit.summary)[1]) == (informing < min(5, states / 4))
    assert 'vcov="HC2"' in heard(fit.confint)[1]
    assert not heard(lambda: fit.summary("HC2"))[1]


def test_a_difference_of_means_that_few_clusters_inform():
    means = lm("y ~ factor(law) + x", panel(2), cluster="state").emmeans("law")
    assert "HC2" in heard(lambda: means.pairs().table)[1]


@pytest.mark.parametrize("treated", [1, 2])
@pytest.mark.parametrize("vcov", ["HC1", "HC2"])
@pytest.mark.parametrize("formula", [ABSORBED, DUMMIES, "cbind(other, y) ~ law + x | state + quarter"])
def test_a_loaded_fit_withholds_and_warns_alike(formula, vcov, treated, tmp_path):
    fit = lm(formula, panel(treated), cluster="state", vcov=vcov)
    fit.save(tmp_path / "fit.json")
    (table, said), (loaded, repeated) = heard(fit.tidy), heard(lmpy.load(tmp_path / "fit.json").tidy)
    pd.testing.assert_frame_equal(loaded, table)
    assert repeated == said
    assert ("'law'" in said) == (treated == 1 or vcov == "HC1")
    assert (table["p.value"][table["term"] == "law"].isna() == (treated == 1)).all()


def test_a_loaded_fit_withholds_new_estimates(tmp_path):
    lm("y ~ law + x", panel(1), cluster="state").save(tmp_path / "fit.json")
    errors = lmpy.load(tmp_path / "fit.json").predict({"law": [0, 1], "x": [1.0, 1.0]}, se_fit=True)["se_fit"]
    assert errors.isna().tolist() == [False, True]


@pytest.mark.parametrize("options", [{"cluster": "i"}, {"cluster": "i", "vcov": "HC2"}, {"vcov": "HC1"}])
def test_the_summary_counts_the_singletons_that_the_errors_leave_out(options):
    """The last row is alone in its period, and each of the three before it is alone once the next has gone."""
    data = pd.DataFrame({"i": [*np.repeat(range(6), 4), 6, 6, 7, 7], "t": [*range(4)] * 6 + [3, 4, 4, 5]})
    data[["x", "y"]] = np.random.default_rng(0).normal(size=(28, 2))
    assert "4 singletons" in str(lm("y ~ x | i + t", data, **options).summary())
    assert "singleton" not in str(lm("y ~ x | i + t", data[:24], **options).summary())


@pytest.mark.parametrize("treated", [1, 2, 3, 5])
def test_a_true_null_is_seldom_rejected_without_a_warning(treated):
    """Each of the 1,000 responses is a trial, with errors that are correlated within states."""
    data, rng = panel(treated), np.random.default_rng(treated)
    y = rng.normal(size=(30, 6, 1000)) + 0.5 * rng.normal(size=(30, 6, 1000)).cumsum(axis=1)
    fit = lm("y ~ law | state + quarter", {**data, "y": y.reshape(180, -1)}, cluster="state")
    table, said = heard(fit.tidy)
    if treated == 1:
        assert table["p.value"].isna().all()
    elif treated < 5:
        assert "HC2" in said
    else:
        assert not said
        assert 0.03 < np.mean(table["p.value"] < 0.05) <= 0.15


def test_one_equation_under_cr2_is_the_t_test():
    fit = lm(ABSORBED, panel(2), cluster="state", vcov="HC2")
    assert_allclose(fit.linear_hypothesis("law").table["Pr(>F)"].iloc[1], fit.tidy()["p.value"][0])


def long_panel(treated):
    """Return 24 states with enough rows each that their roots are kept from the first pass."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"state": np.arange(48_000) % 24, "quarter": rng.integers(0, 6, 48_000)})
    data[["x", "y"]] = rng.normal(size=(len(data), 2))
    return data.assign(law=1 * ((data.state < treated) & (data.quarter >= 3)))


@pytest.mark.parametrize(("treated", "is_few"), [(2, True), (12, False)])
def test_few_are_found_among_large_clusters(treated, is_few):
    _, said = heard(lm(ABSORBED, long_panel(treated), cluster="state").summary)
    assert ("Few of the clusters inform 'law'" in said) == is_few


@pytest.mark.parametrize("terms", ["law + I(shared + second) + shared", "law + second + shared"])
def test_a_cluster_may_have_a_lone_axis_besides_its_own_column(terms):
    data = panel(1).assign(second=lambda d: 1 * ((d.state == 0) & (d.quarter == 1)), shared=lambda d: d.other)
    absorbed = lm(f"y ~ x + {terms} | state + quarter", data, cluster="state").tidy()
    dummies = lm(f"y ~ x + {terms} + factor(state) + quarter", data.astype({"quarter": str}), cluster="state").tidy()
    assert absorbed["std.error"].isna().tolist() == dummies["std.error"][1:5].isna().tolist()
    assert absorbed["std.error"].isna().tolist()[:3] == [False, True, True]


def test_the_overall_test_warns_of_few_clusters_only_if_the_coefficients_did_not():
    fit = lm(ABSORBED, panel(2), cluster="state")
    assert heard(fit.summary)[1].count("Few of the clusters") == 1
    assert "Few of the clusters inform the overall F test" in heard(fit.glance)[1]
    assert not heard(lm(ABSORBED, panel(15), cluster="state").glance)[1]


@pytest.mark.parametrize("formula", ["y ~ law", "y ~ law | state + quarter", "y ~ law + I(2 * law)"])
def test_under_cr2_the_overall_test_of_one_slope_is_its_t_test(formula, tmp_path):
    fit = lm(formula, panel(3), cluster="state", vcov="HC2")
    fit.save(tmp_path / "fit.lmpy")
    p_value = fit.summary().coefficients.loc["law", "Pr(>|t|)"]
    for model in (fit, lmpy.load(tmp_path / "fit.lmpy")):
        summary = model.summary()
        assert summary.fstatistic.dendf == pytest.approx(summary.df["law"])
        assert [summary.f_p_value, model.glance()["p.value"].item()] == pytest.approx([p_value, p_value])
        assert f"on 1 and {round(summary.df['law'], 2)} DF" in str(summary)
    both = lm(formula.replace("y", "cbind(y, x)", 1), panel(3), cluster="state", vcov="HC2")
    assert both.glance()["p.value"][0] == pytest.approx(p_value)
