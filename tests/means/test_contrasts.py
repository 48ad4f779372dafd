"""Contrasts and their adjustments. The figures are from R's emmeans and mvtnorm."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from lmpy import LmpyError, datasets, lm

WARPBREAKS = datasets.load("warpbreaks").reset_index(drop=True)
MEANS = lm("breaks ~ wool + tension", WARPBREAKS).emmeans("tension")
UNEVEN = WARPBREAKS.drop([0, 1, 2, 3, 11, 29, 30, 49])
UNEVEN["x"] = np.arange(1, 47) % 7 + 2 * (UNEVEN["tension"].cat.codes + 1)
CELLS = lm("breaks ~ wool * tension + x", UNEVEN).emmeans(["tension", "wool"])
DOSES = pd.DataFrame({"dose": [0, 1, 2, 10] * 2}).assign(y=lambda d: 3 * d["dose"] + np.repeat([-1, 1], 4))


@pytest.mark.parametrize(
    ("method", "names", "estimates", "p", "lower"),
    [
        ("revpairwise", "M - L,H - L,H - M", [-10, -14.72, -4.72], [0.0336, 0.0011, 0.4474], -19.4),
        ("consec", "M - L,H - M", [-10, -4.72], [0.0240, 0.3747], -18.8),
        ("poly", "linear,quadratic", [-14.72, 5.28], [0.0004, 0.4351], -22.5),
        ("eff", "L effect,M effect,H effect", [8.24, -1.76, -6.48], [0.0017, 0.4351, 0.0083], 2.7),
    ],
)
def test_each_method_with_its_default_adjustment(method, names, estimates, p, lower):
    table = MEANS.contrast(method).table
    assert table["contrast"].tolist() == names.split(",")
    assert_allclose(table["estimate"], estimates, atol=5e-3)
    assert_allclose(table["p.value"], p, atol=5e-5)
    assert_allclose(table["lower.CL"][0], lower, atol=0.05)


@pytest.mark.parametrize(
    ("adjust", "p", "upper"),
    [
        ("sidak", [2.8893968e-05, 0.99999995, 0.62163554, 0.99559665, 0.17472672], -15.508092),
        ("scheffe", [0.00063274331, 0.99999999, 0.86026092, 0.99910583, 0.47469991], -10.605776),
        ("fdr", [2.8894302e-05, 0.96561859, 0.29442432, 0.82765566, 0.094199752], -15.458831),
    ],
)
def test_adjustments(adjust, p, upper):
    table = CELLS.contrast("consec", adjust).table
    assert_allclose([*table["p.value"], table["upper.CL"][0]], [*p, upper], rtol=1e-7)


def test_the_multivariate_t_with_unequal_correlations():
    control, consecutive = (CELLS.contrast(method).table for method in ("trt.vs.ctrl", "consec"))
    assert_allclose(control["p.value"], [2.55e-5, 4.82e-5, 0.0012097, 0.0003034, 3.2e-6], atol=1e-5)
    assert_allclose(consecutive["p.value"], [2.2e-5, 1, 0.557177, 0.990897, 0.155193], atol=3e-4)
    assert control.equals(CELLS.contrast("trt.vs.ctrl").table)


def test_scheffe_counts_the_dimensions_that_the_model_has():
    pairs = lm("breaks ~ wool + tension", WARPBREAKS).emmeans(["tension", "wool"]).pairs("scheffe")
    assert_allclose(pairs.table["p.value"], stats.f.sf(pairs.table["t.ratio"] ** 2 / 3, 3, 50))
    assert pairs.notes[-1] == "P value adjustment: scheffe method with rank 3 "


@pytest.mark.parametrize("adjust", ["tukey", "dunnett", "sidak", "scheffe", "bonferroni"])
def test_an_interval_reaches_zero_at_its_p_value_when_each_contrast_has_its_own_df(adjust):
    fit = lm("breaks ~ tension + x", UNEVEN.assign(g=np.arange(46) ** 2 % 13))
    means = fit.emmeans("tension", vcov="HC2", cluster="g")
    table = means.pairs(adjust).table
    assert table["df"].nunique() == 3
    row = table["p.value"].idxmax()
    limits = means.pairs(adjust, level=1 - table["p.value"][row]).table.loc[row, ["lower.CL", "upper.CL"]]
    assert limits.abs().min() < 1e-7


def test_an_empty_cell_is_left_out_of_the_family():
    means = lm("breaks ~ wool * tension", WARPBREAKS[9:]).emmeans("tension", by="wool")
    table = means.contrast("trt.vs.ctrl", ref="H").table
    assert table["p.value"].isna().tolist() == [True, False, False, False]
    assert_allclose(table["p.value"][1], 2 * stats.t.sf(abs(table["t.ratio"][1]), 40))


def test_weights_and_controls_are_matched_by_level():
    given = {"list": [1, 0, -1], "dict": {"H": -1, "L": 1}, "series": pd.Series({"H": -1, "M": 0, "L": 1})}
    assert_allclose(MEANS.contrast(given).table["estimate"], 14.7222, rtol=1e-5)
    doses = lm("y ~ factor(dose)", DOSES).emmeans("dose")
    assert_allclose(doses.contrast("trt.vs.ctrl", ref="2").table["estimate"], [-6, -3, 24])
    assert str(doses.contrast("trt.vs.ctrl", ref=10)) == str(doses.contrast("trt.vs.ctrl", ref="10"))
    assert str(MEANS.contrast("trt.vs.ctrl", ref=3)) == str(MEANS.contrast("trt.vs.ctrl", ref="H"))
    with pytest.raises(LmpyError, match="could be the level"):
        doses.contrast("trt.vs.ctrl", ref=2)
    assert_allclose(doses.contrast({"a": {10: 1, "dose1": -1}}).table["estimate"], 27)


def test_polynomials_use_uneven_values():
    trends = lm("y ~ factor(dose)", DOSES).emmeans("dose").contrast("poly")
    assert_allclose(trends.table["estimate"], [3 * 2 * np.std([0, 1, 2, 10]), 0, 0], atol=1e-12)
    assert "values of dose" in str(trends)


def test_nested_groups_have_their_own_levels():
    data = pd.DataFrame({"site": list("aaabbc") * 2, "plot": list("pqrstu") * 2, "y": np.arange(12.0) ** 2})
    means = lm("y ~ site / plot", data).emmeans("plot", by="site")
    assert means.pairs().table["contrast"].tolist() == ["p - q", "p - r", "q - r", "s - t"]
    assert means.letters().table[".group"].tolist() == ["a"] * 6


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("consec", {"adjust": "tukey"}, "only for all the pairs"),
        ("consec", {"ref": "L"}, "ref= names the control"),
        ("trt.vs.ctrl", {"ref": 7}, "one of the levels"),
        ("pairwize", {}, "Did you mean 'pairwise'"),
        ({}, {}, "a dict such as"),
        ({"a": [1, -1]}, {}, "2 weights for 3 means"),
        ({"a": {"low": 1}}, {}, "not a level"),
        ({"a": [1, np.nan, 0]}, {}, "finite number"),
        ({"L": 1, "M": -1}, {}, "must be a list"),
        ({"a": [0, 0, 0]}, {}, "all zero"),
    ],
)
def test_refusals(method, options, message):
    with pytest.raises(LmpyError, match=message):
        MEANS.contrast(method, **options)
