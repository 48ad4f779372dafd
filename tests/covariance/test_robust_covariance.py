"""Robust covariances: which rows count, and where they apply."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from lmpy import DataError, LmpyWarning, lm

from ..support import simulated

DATA = simulated(rows=120)
GAPPY = DATA.assign(x=DATA["x"].mask(DATA.index % 10 == 0), firm=DATA.index // 8)


@pytest.mark.parametrize(
    ("asked", "note"), [({"vcov": "HC2"}, "(HC2)"), ({"cluster": "firm"}, "firm (15 clusters), HC1")]
)
@pytest.mark.filterwarnings("ignore:Few of the clusters")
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


def test_clustered_hc3_is_the_jackknife_with_weights_too():
    fit = lm("y ~ z + u", GAPPY, weights="w")
    changes = np.array([fit.update(subset=f"firm != {firm}").coef - fit.coef for firm in range(15)])
    assert_allclose(fit.vcov("HC3", cluster="firm"), changes.T @ changes)


def test_a_robust_variance_of_zero_is_not_a_significant_result():
    with pytest.warns(LmpyWarning, match="x:av.*one particular cluster"):
        summary = lm("y ~ x * a", DATA).summary(cluster="a")
    assert summary.coefficients["Pr(>|t|)"].isna().all()
    assert np.isnan(summary.f_p_value)
