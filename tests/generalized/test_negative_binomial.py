"""The estimate of theta. The numbers are those of MASS's glm.nb, with a tight tolerance."""

import numpy as np
import pytest

import lmpy
from lmpy.generalized.negative_binomial import best_theta

looms = lmpy.datasets.load("warpbreaks")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [9.9443854359, 2.56132647934, 53.7225707023, 75.4639791052, 408.763807778]),
        ({"link": "sqrt"}, [9.83457305228, 2.52257157081, 53.6830457226, 74.8495721573, 409.161056149]),
        ({"link": "identity"}, [9.74171128469, 2.48992756703, 53.6486111801, 74.3272269336, 409.500928785]),
        ({"weights": [1, 2, 3] * 18}, [10.6198211483, 1.96609759607, 108.148416203, 162.982755114, 810.150869018]),
    ],
)
def test_fits_are_those_of_mass(options, expected):
    fit = lmpy.glm("breaks ~ wool + tension", looms, "negative.binomial", **options)
    assert [fit.theta, fit._fit.family.theta_error, fit.deviance, fit.null_deviance, fit.aic] == pytest.approx(expected)


def test_a_refit_estimates_theta_again():
    fit = lmpy.glm("breaks ~ wool + tension", looms, "negative.binomial")
    assert fit.update(". ~ wool").theta == pytest.approx(6.96079727932)


@pytest.mark.parametrize("y", [[4, 5, 6, 5], [0, 2, 0, 2], [0, 1, 1, 0]], ids=["less", "just as much", "0 and 1"])
def test_counts_with_no_extra_variation_are_poisson(y):
    fit = lmpy.glm("y ~ 1", {"y": y}, "negative.binomial")
    assert fit.theta == np.inf
    assert fit.loglik == pytest.approx(lmpy.glm("y ~ 1", {"y": y}, "poisson").loglik)


def test_the_higher_of_two_peaks_is_found():
    """The two large counts agree so well that the likelihood also peaks at an infinite theta, at −102."""
    d = {"g": ["a"] * 2 + ["b"] * 12, "y": [1000, 1000, *[0] * 8, 1, 9, 20, 30]}
    fit = lmpy.glm("y ~ g", d, "negative.binomial")
    assert [fit.theta, fit.loglik] == pytest.approx([0.177399788287, -41.1251688153])


def test_a_large_theta_keeps_its_digits():
    """Large counts are nearly normal, so theta is where μ + μ² / θ equals their variance."""
    y = 1e10 + np.array([-2e5, 2e5])
    assert best_theta(y, np.full(2, 1e10), np.ones(2), 1)[0] == pytest.approx(1e20 / 3e10, rel=1e-6)


@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
def test_a_level_of_zeros_leaves_theta_alone():
    d = looms.assign(breaks=looms.breaks * (looms.tension != "H"))
    fit = lmpy.glm("breaks ~ tension", d, "negative.binomial")
    assert fit.theta == pytest.approx(lmpy.glm("breaks ~ tension", d[d.tension != "H"], "negative.binomial").theta)
