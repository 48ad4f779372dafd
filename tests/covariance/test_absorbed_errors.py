"""Robust and clustered errors with absorbed factors, against fixest 0.14.2 and against the model with dummies."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lmpy import DataError, lm
from lmpy.covariance import cr2
from lmpy.covariance.singletons import without_singletons

PANEL = pd.read_csv(Path(__file__).parents[1] / "data/panel.csv").dropna()
REPEATED = PANEL[PANEL.groupby("id")["y"].transform("size") > 1]

# feols(y ~ x + z | factors, fixef.rm = "singleton"): the clusters, other options, standard errors and df of t.
FIXEST = [
    ("id", [], {}, [0.08969771362, 0.07902234366], 164),
    ("id", ["id"], {}, [0.1018923477, 0.07753609363], 37),
    ("id", ["state"], {}, [0.133536229, 0.07668927535], 6),
    ("id", ["firm"], {}, [0.1209848862, 0.1179598849], 7),
    (
        "id + year",
        [],
        {
            "weights": "w",
        },
        [0.09297351276, 0.08607178726],
        159,
    ),
    ("id + year", ["id", "year"], {}, [0.09708499182, 0.05464404296], 5),
    (
        "id + year",
        ["state", "firm", "year"],
        {
            "weights": "w",
        },
        [0.131457145, 0.09403903007],
        5,
    ),
    ("id + island", ["id"], {}, [0.1009309028, 0.0888511932], 37),
    ("id + island", ["firm"], {}, [0.1000689843, 0.1091854047], 7),
    (
        "id + firm + year",
        ["id"],
        {
            "weights": "w",
        },
        [0.1054572957, 0.09637316959],
        37,
    ),
    ("id + state:year", ["state"], {}, [0.05952482308, 0.07928495205], 6),
    ("id + state:year", ["id"], {}, [0.09889507721, 0.08919037689], 37),
    ("id + island", ["id"], {"subset": "year < 2004"}, [0.1677750715, 0.1662648994], 36),
    ("id + island", ["state", "year"], {"weights": "w", "subset": "year > 2003"}, [0.02129962593, 0.02240761496], 2),
]


def inference(fit, *arguments, **options):
    return fit.summary(*arguments, **options).coefficients.loc[["x", "z"], ["Std. Error", "Pr(>|t|)"]]


@pytest.mark.parametrize(("factors", "cluster", "options", "errors", "df"), FIXEST)
def test_errors_are_those_of_fixest(factors, cluster, options, errors, df):
    fit = lm(f"y ~ x + z | {factors}", PANEL, vcov="HC1", cluster=cluster or None, **options)
    assert_allclose(inference(fit)["Std. Error"], errors, rtol=1e-8)
    assert fit.linear_hypothesis("x = 0").table["Res.Df"].iloc[1] == df


def test_singletons_are_removed_all_along_a_chain():
    worker, firm = np.arange(2, 202) // 2, np.arange(3, 203) // 2
    worker, firm = np.append([0, 0, 1], worker), np.append([0, 0, 0], firm)
    assert np.flatnonzero(without_singletons([worker, firm], np.ones(203, bool))).tolist() == [0, 1]


@pytest.mark.parametrize("vcov", ["HC0", "HC1", "HC2", "HC3"])
@pytest.mark.parametrize("cluster", [None, "id", ["id", "state"]])
def test_singletons_and_rows_of_no_weight_change_nothing(vcov, cluster):
    extra = PANEL[:6].assign(id=[101, 102, 102, 103, 103, 104], state=[50, 51, 51, 52, 52, 53], w=[1, 1, 0, 0, 0, 2])
    fits = [lm("y ~ x + z | id", d, weights="w") for d in (REPEATED, pd.concat([extra, PANEL], ignore_index=True))]
    a, b = (inference(fit, vcov, cluster=cluster) for fit in fits)
    assert_allclose(a["Std. Error"], b["Std. Error"], rtol=1e-9)
    assert_allclose(a["Pr(>|t|)"], b["Pr(>|t|)"], rtol=1e-7)


@pytest.mark.parametrize("factors", ["id", "id + year", "id + firm + year"])
@pytest.mark.parametrize(
    ("vcov", "cluster"),
    [("HC0", None), ("HC2", None), ("HC3", None), ("HC0", "state"), ("HC2", "id"), ("HC2", "state"), ("HC2", "firm")],
)
def test_corrections_by_leverage_are_those_of_dummies(factors, vcov, cluster):
    dummies = " + ".join(f"factor({name})" for name in factors.split(" + "))
    fits = [lm(formula, REPEATED, weights="w") for formula in (f"y ~ x + z | {factors}", f"y ~ {dummies} + x + z")]
    got, want = (fit.linear_hypothesis(["x = 1", "z = 0"], vcov=vcov, cluster=cluster).table for fit in fits)
    assert_allclose(got, want, rtol=1e-8)
    assert_allclose(*(fit.emtrends("1", "x", vcov=vcov, cluster=cluster).table.iloc[:, 1:] for fit in fits), rtol=1e-8)


@pytest.mark.parametrize("factors", ["id", "id + year"])
def test_clustered_hc3_is_the_jackknife(factors):
    fit = lm(f"y ~ x + z | {factors}", PANEL)
    changes = np.array([fit.update(data=PANEL[PANEL["state"] != s]).coef - fit.coef for s in PANEL["state"].unique()])
    assert_allclose(fit.vcov("HC3", cluster="state"), changes.T @ changes, rtol=1e-8)


def test_cr2_is_refused_where_a_large_factor_crosses_the_clusters(monkeypatch):
    monkeypatch.setattr(cr2, "MAX_CROSSING_LEVELS", 10)
    fit = lm("y ~ x + z | id + year", PANEL)
    assert np.isfinite(fit.vcov("HC2", cluster="state").to_numpy()).all()
    with pytest.raises(DataError, match=r"not nested in the clusters.*HC1"):
        fit.vcov("HC2", cluster="year")


def test_a_coefficient_that_the_factors_determine_has_no_variance():
    assert lm("y ~ fixed | id", PANEL).vcov("HC1").isna().all(axis=None)
