"""Means and plots follow from a fit's answers: a z from infinite df, and a link from its scale.

The values are from R's emmeans with df = Inf, and for Dunnett's test from mvtnorm's pmvnorm.
"""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lmpy import LmpyError, datasets, lm
from lmpy.covariance.covariance import Covariance
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.fit.scale import Scale, Step
from lmpy.means.marginal import emmeans

YARN = datasets.load("warpbreaks")


def with_known_sigma(formula, specs, data=YARN, **options):
    fit = lm(formula, data)._fit
    return emmeans(fit, fit.solution, Covariance(fit.sigma, math.inf), specs, **options)


def test_infinite_df_print_as_in_r():
    means = with_known_sigma("breaks ~ wool + tension", "tension")
    assert str(means).splitlines()[:2] == [
        " tension emmean   SE  df asymp.LCL asymp.UCL",
        " L         36.4 2.74 Inf      31.0      41.8",
    ]
    assert str(means.pairs()).splitlines()[:3] == [
        " contrast estimate   SE  df asymp.LCL asymp.UCL z.ratio p.value",
        " L - M       10.00 3.87 Inf     0.924      19.1   2.582  0.0265",
        " L - H       14.72 3.87 Inf     5.647      23.8   3.802  0.0004",
    ]
    assert means.letters().table[".group"].tolist() == ["a", "a", "b"]
    ratio = with_known_sigma("log(breaks) ~ wool + tension", "wool", type="response").pairs()
    assert str(ratio).splitlines()[:2] == [
        " contrast ratio    SE  df asymp.LCL asymp.UCL null z.ratio p.value",
        " A / B     1.16 0.124 Inf     0.945      1.43    1   1.431  0.1523",
    ]


@pytest.mark.parametrize(
    ("adjust", "p_values", "lower"),
    [
        ("tukey", [0.0265346404544, 0.0004219419706, 0.4416015029614], 0.9243062318474),
        ("mvt", [0.0265346404544, 0.0004219419706, 0.4416015029614], 0.9243062318474),  # Balance makes it Tukey's.
        ("scheffe", [0.0356368101091, 0.0007266580476, 0.4754253954553], 0.5213998870436),
        ("sidak", [0.0291474864093, 0.0004307866948, 0.5303017517513], 0.7537771789067),
        ("holm", [0.0196235701308, 0.0004308485687, 0.2226684169415], 0.7296061355072),
        ("bonferroni", [0.0294353551962, 0.0004308485687, 0.6680052508244], 0.7296061355072),
        ("fdr", [0.0147176775981, 0.0004308485687, 0.2226684169415], 0.7296061355072),
        ("none", [0.0098117850654, 0.0001436161896, 0.2226684169415], 2.4102792770915),
    ],
)
def test_each_adjustment_with_infinite_df(adjust, p_values, lower):
    table = with_known_sigma("breaks ~ wool + tension", "tension").pairs(adjust).table
    rtol = 2e-3 if adjust == "mvt" else 1e-6  # Its tails are sampled.
    assert_allclose(table["p.value"], p_values, rtol=rtol)
    assert_allclose(10 - table["asymp.LCL"][0], 10 - lower, rtol=rtol)


def test_dunnetts_test_with_infinite_df():
    table = with_known_sigma("breaks ~ wool + tension", "tension").contrast("trt.vs.ctrl").table
    assert_allclose(table["p.value"], [0.0186566453144, 0.0002842635131], rtol=1e-6)


def test_a_group_that_cannot_be_estimated_has_the_same_headings():
    data = YARN[(YARN["wool"] == "A") | (YARN["tension"] != "H")]
    table = with_known_sigma("breaks ~ wool * tension", "wool", data, by="tension").pairs().table
    assert list(table)[4:] == ["df", "asymp.LCL", "asymp.UCL", "z.ratio", "p.value"]
    assert table["z.ratio"].isna().tolist() == [False, False, True]


def test_asymptotic_intervals_are_plotted():
    means = with_known_sigma("breaks ~ wool + tension", "tension")
    bars = np.array(means.plot().axes[0].collections[0].get_segments())[:, :, 1]
    centres = YARN.groupby("tension", observed=True)["breaks"].mean().to_numpy()
    assert_allclose(bars, centres[:, None] + np.outer(means.table["SE"], [-1.959963985, 1.959963985]))
    bars = np.array(means.pairs().plot().axes[0].collections[0].get_segments())[:, :, 0]
    assert_allclose(bars[0], [0.9243062318474, 20 - 0.9243062318474], rtol=1e-5)


def test_a_scale_that_is_not_in_the_formula(monkeypatch):
    monkeypatch.setattr(LeastSquaresFit, "scale", Scale("log", (Step("log"),)))
    monkeypatch.setattr(LeastSquaresFit, "link", Scale("log", (Step("log"),)))
    monkeypatch.setattr(LeastSquaresFit, "scale_name", "log")
    fit = lm("y ~ x", {"x": [0, 1, 2, 3], "y": [2, 2, 4, 8]})  # X·β is 1 + 2x.
    assert_allclose(fit.emmeans("x", type="response").table["response"], math.exp(4))
    assert "on the log (not the response) scale" in str(fit.emmeans("x"))

    (ax,) = fit.plot_fit(type="response").axes
    x, y = ax.lines[0].get_data()
    assert_allclose(y, np.exp(1 + 2 * x))
    assert_allclose(ax.collections[0].get_offsets()[:, 1], [2, 2, 4, 8])
    assert "median" not in ax.get_title()

    (ax,) = fit.plot_fit(type="link").axes
    assert_allclose(ax.lines[0].get_ydata(), 1 + 2 * x)
    assert (ax.get_ylabel(), len(ax.collections[0].get_offsets())) == ("log(y)", 0)


def test_a_prediction_band_needs_least_squares(monkeypatch):
    monkeypatch.setattr(LeastSquaresFit, "deviance_is_rss", False)
    with pytest.raises(LmpyError, match="independent normal errors"):
        lm("breaks ~ wool", YARN).plot_fit(interval="prediction")
