"""Profile limits. The numbers are from R's uniroot, on deviances of glm with the coefficient held in an offset."""

import numpy as np
import pandas as pd
import pytest

import lmpy
from lmpy import datasets

cars = datasets.load("mtcars")
looms = datasets.load("warpbreaks")
WT = [-7.698661308, -1.833282184]


def test_limits_are_solved_for():
    limits = lmpy.glm("am ~ wt", cars, "binomial").confint()
    assert limits.loc["wt"].tolist() == pytest.approx(WT, rel=1e-8)


def test_an_estimated_dispersion_takes_its_cut_off_from_f():
    fit = lmpy.glm("breaks ~ wool + tension", looms, "quasipoisson")
    assert fit.confint("woolB", 0.9).iloc[0].tolist() == pytest.approx([-0.38507043843, -0.02799633876], rel=1e-7)
    assert fit.confint(0.9).loc[["woolB"]].equals(fit.confint("woolB", 0.9))


def test_theta_is_estimated_again():
    fit = lmpy.glm("breaks ~ wool + tension", looms, "negative.binomial")
    assert fit.confint("woolB").iloc[0].tolist() == pytest.approx([-0.38833769757, 0.01655877691], rel=1e-6)


def test_gaussian_limits_are_those_of_lm():
    formula = "mpg ~ wt * factor(cyl) + I(2 * wt) + offset(qsec)"
    expected = lmpy.lm(formula, cars, weights="carb - 1").confint()
    limits = lmpy.glm(formula, cars, "gaussian", weights="carb - 1").confint()
    pd.testing.assert_frame_equal(limits, expected, rtol=1e-7)


def test_units_and_origins_do_not_matter():
    limits = lmpy.glm("am ~ x", cars.assign(x=1.7e9 + 1000 * cars.wt), "binomial").confint()
    assert (1000 * limits.loc["x"]).tolist() == pytest.approx(WT, rel=1e-7)
    assert np.isfinite(limits.iloc[0]).all()


@pytest.mark.parametrize("sign", [1, -1])
def test_a_coefficient_with_no_finite_estimate_has_one_finite_limit(sign):
    d = {"y": [0, 1, 0, 1, 1, 0, 1, 1, 1, 1], "x": [1, 2, 3, 4, 5, 6, 2, 3, 4, 5], "g": [0] * 6 + [sign] * 4}
    with pytest.warns(UserWarning, match="finite"):
        limits = lmpy.glm("y ~ x + g", d, "binomial").confint()
    assert sorted(sign * limits.loc["g"]) == pytest.approx([0.02615964946, np.inf], rel=1e-6)
    assert limits.loc["x"].tolist() == pytest.approx([-0.8722084901, 1.1908832657], rel=1e-6)


def test_absorbed_factors_give_wald_limits_unless_asked():
    fit = lmpy.glm("breaks ~ wool | tension", looms, "quasipoisson")
    assert fit.confint().equals(fit.confint(method="wald"))
    assert fit.confint(0.9, method="profile").iloc[0].tolist() == pytest.approx(
        [-0.38507043843, -0.02799633876], rel=1e-7
    )


def test_a_robust_covariance_gives_wald_limits():
    fit = lmpy.glm("am ~ wt", cars, "binomial", vcov="HC0")
    error = fit.vcov().loc["wt", "wt"] ** 0.5
    assert fit.confint().loc["wt"].tolist() == pytest.approx(fit.coef["wt"] + 1.959963985 * error * np.array([-1, 1]))
    assert fit.confint(vcov="iid").loc["wt"].tolist() == pytest.approx(WT)
    with pytest.raises(lmpy.LmpyError, match="cannot be robust"):
        fit.confint(method="profile")


def test_a_fit_without_rows_does_not_change_the_method_silently():
    with pytest.raises(lmpy.LmpyError, match='method="wald"'):
        lmpy.bigglm("am ~ wt", [cars], "binomial").confint()
