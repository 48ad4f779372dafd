"""Clustered covariances and their degrees of freedom. The figures are fixest's and estimatr's."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from lmpy import DataError, LmpyWarning, lm

from ..support import peak_mb, simulated

PANEL = pd.read_csv(Path(__file__).parents[1] / "data/panel.csv")
DATA = simulated(rows=90).assign(firm=np.repeat(np.arange(9), [1, 2, 2, 5, 10, 10, 10, 20, 30]), day=np.arange(90) % 5)
COLUMNS = ["Std. Error", "Pr(>|t|)"]


def test_tests_and_intervals_have_one_df_fewer_than_the_clusters():
    fit = lm("y ~ x + z", PANEL)
    want = [[0.337569929948, 0.08233116261191], [0.1258353885021, 1.310880261002e-05]]
    assert_allclose(fit.summary(cluster="state").coefficients[COLUMNS][:2], want, rtol=1e-6)
    assert_allclose(fit.confint("x", cluster="state"), [[1.320390124323, 1.936206331162]], rtol=1e-6)


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3"])
def test_several_ways_have_the_least_number_of_clusters(kind):
    summary = lm("y ~ x", DATA).summary(kind, cluster=["firm", "day"])
    assert list(summary.df) == [4, 4]
    assert summary.fstatistic.dendf == 4
    assert "tests on 4 df" in str(summary)


def test_cr2_against_estimatr():
    got = lm("y ~ x + z", PANEL).summary("HC2", cluster="state").coefficients[COLUMNS][:2]
    assert_allclose(got, [[0.3393334790757, 0.09189991850073], [0.1267203275375, 5.897585368733e-05]], rtol=1e-6)
    got = lm("y ~ x + z + w + factor(state) - 1", PANEL).summary("HC2", cluster="state").coefficients[COLUMNS][:2]
    assert_allclose(got, [[0.13463381989, 0.00011210130548], [0.08108492353525, 0.005532656926005]], rtol=1e-6)


def cr2_by_definition(x, y, groups, contrast):
    bread = np.linalg.inv(x.T @ x)
    rest = np.eye(len(x)) - x @ bread @ x.T
    columns = []
    for group in np.unique(groups):
        rows = groups == group
        values, axes = np.linalg.eigh(rest[np.ix_(rows, rows)])
        adjustment = axes * np.where(values > 1e-9, values, np.inf) ** -0.5 @ axes.T
        columns.append(rest[:, rows] @ adjustment @ x[rows] @ bread @ contrast)
    scores = np.array(columns)
    between = scores @ scores.T
    return np.linalg.norm(scores @ y), np.trace(between) ** 2 / np.sum(between**2)


@pytest.mark.parametrize("formula", ["y ~ x + a", "y ~ x + a + factor(firm)"])
@pytest.mark.filterwarnings("ignore:There is no robust standard error")  # The means include the firms' dummies.
def test_cr2_of_a_contrast_on_weighted_rows(formula):
    fit = lm(formula, DATA, weights="w", vcov="HC2", cluster="firm")
    roots = np.sqrt(DATA["w"].to_numpy())
    x, contrast = fit.model_matrix().to_numpy() * roots[:, None], np.eye(fit.rank)[2] - np.eye(fit.rank)[3]
    want = cr2_by_definition(x, DATA["y"].to_numpy() * roots, DATA["firm"].to_numpy(), contrast)
    assert_allclose(fit.emmeans("a").pairs().table[["SE", "df"]].iloc[2], want)


def test_cr2_with_many_small_clusters_and_an_outlying_row():
    data = DATA.assign(x=DATA["x"].where(DATA.index != 3, 3000), pair=DATA.index // 2)
    fit = lm("y ~ x", data)
    summary = fit.summary("HC2", cluster="pair")
    want = cr2_by_definition(fit.model_matrix().to_numpy(), data["y"], data["pair"].to_numpy(), [0, 1])
    assert_allclose([summary.coefficients.loc["x", "Std. Error"], summary.df["x"]], want, rtol=1e-6)


def test_few_clusters_point_to_cr2():
    fit = lm("y ~ x", DATA)
    assert 'vcov="HC2"' in str(fit.summary(cluster="firm"))
    assert 'vcov="HC2"' not in str(fit.summary(cluster=np.arange(90) // 4))
    assert "Bell-McCaffrey" in str(fit.summary("HC2", cluster="firm"))


def test_a_joint_test_that_the_clusters_cannot_support():
    fit = lm("y ~ x + z + u", DATA, cluster="l")
    with pytest.warns(LmpyWarning, match="2 clusters cannot support a joint test of 2"):
        assert fit.linear_hypothesis(["z = 0", "u = 0"]).table["F"].isna().all()
    assert "2 clusters cannot support" in str(fit.summary())


def test_a_joint_test_is_the_wald_statistic_on_the_clusters_df():
    fit = lm("y ~ x + z", DATA, cluster="firm")
    slopes = fit.coef[1:]
    f = slopes @ np.linalg.solve(fit.vcov().iloc[1:, 1:], slopes) / 2
    assert_allclose(fit.linear_hypothesis(["x", "z"]).table.iloc[1][["F", "Pr(>F)"]], [f, stats.f.sf(f, 2, 8)])
    assert_allclose(fit.glance()[["statistic", "p.value"]], [[f, stats.f.sf(f, 2, 8)]])


def test_one_cluster_is_refused():
    with pytest.raises(DataError, match="two clusters"):
        lm("y ~ x", DATA).vcov(cluster=np.zeros(90))


@pytest.mark.parametrize("formula", ["y ~ 0 + g", "y ~ g"])
def test_a_robust_error_beside_a_group_on_a_much_larger_scale(formula):
    y = np.random.default_rng(0).normal(size=100) * np.repeat([1, 1e8], 50)
    fit = lm(formula, {"g": np.repeat(["a", "b"], 50), "y": y})
    assert_allclose(fit.summary("HC0").coefficients["Std. Error"].iloc[0], y[:50].std() / 50**0.5, rtol=1e-6)


def test_two_ways_do_not_hold_rows_times_columns():
    data = simulated(rows=60_000).assign(firm=np.repeat(np.arange(200), 300), day=np.tile(np.arange(300), 200))
    fit = lm("y ~ x + factor(firm)", data)
    assert peak_mb(lambda: fit.vcov(cluster=["firm", "day"])) < 60_000 * 200 * 8 / 5e6


def test_the_robust_f_does_not_depend_on_the_origins_of_the_predictors():
    near = DATA.assign(x=DATA["x"].round(2) * 100, z=DATA["z"].round(2) * 100).round({"x": 0, "z": 0})
    far = near.assign(x=near["x"] + 1e9, z=near["z"] + 1e9)
    assert_allclose(*(lm("y ~ l * x * z", each).summary("HC1").fstatistic for each in (far, near)), rtol=1e-7)
