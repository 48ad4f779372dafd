"""Satterthwaite's df, against the strata of balanced designs and against changes that should not matter."""

import pickle

import numpy as np
import pandas as pd
import pytest

import lmpy


@pytest.fixture
def split_plot():
    rng = np.random.default_rng(1)
    d = pd.MultiIndex.from_product([range(5), list("abc"), list("pqrs")], names=["block", "v", "n"]).to_frame(
        index=False
    )
    d["y"] = 4 * rng.normal(size=5)[d.block] + 2 * np.repeat(rng.normal(size=15), 4) + rng.normal(size=60)
    return d.assign(x=rng.normal(size=60), z=np.repeat(rng.normal(size=15), 4))


@pytest.mark.parametrize(("reml", "expected"), [(True, [8, 36, 36]), (False, [10, 45, 45])])
def test_a_balanced_design_has_the_df_of_its_strata(split_plot, reml, expected):
    """Maximum likelihood takes no df from a stratum for its fixed effects."""
    fit = lmpy.lmer("y ~ v * n + (1 | block/v)", split_plot, reml=reml)
    assert list(fit.anova().table.DenDF) == pytest.approx(expected, rel=5e-8)


def test_a_contrast_across_strata_has_the_df_of_its_sum_of_mean_squares(split_plot):
    squares = lmpy.lm("y ~ factor(block) * v + v * n", split_plot).anova().table["Mean Sq"]
    whole, part = squares["factor(block):v"], 3 * squares["Residuals"]
    df = lmpy.lmer("y ~ v * n + (1 | block/v)", split_plot).summary().coefficients.loc["vb", "df"]
    assert df == pytest.approx((whole + part) ** 2 / (whole**2 / 8 + part**2 / 36), rel=5e-8)


def test_joint_df_depend_on_neither_units_nor_the_baseline(split_plot):
    def df(d):
        d = d.drop([0, 1, 2, 17, 30, 31]).assign(both=lambda d: d.x + d.z)
        return list(lmpy.lmer("y ~ v + n + poly(both, 2, raw=True) + (1 | block/v)", d).anova().table.DenDF)

    d = split_plot
    assert df(d.assign(x=1000 * d.x, z=1000 * d.z, v=d.v.replace("a", "z"))) == pytest.approx(df(d), rel=1e-6)


def test_the_df_wait_until_they_are_asked_for(split_plot):
    fit = lmpy.lmer("y ~ v + (1 | block/v)", split_plot)
    fit.vcov()
    covariance = fit._fit.covariance
    assert "slopes" not in vars(covariance)
    assert pickle.loads(pickle.dumps(covariance)).joint_df(np.eye(3)[1:]) == pytest.approx(8, rel=1e-7)


def test_a_factor_that_varies_at_random_has_the_df_of_its_groups(split_plot):
    """Each contrast is a t test of the five blocks' own, and lmerTest gives their df to the joint test."""
    d = split_plot.assign(y=split_plot.y + 5 * split_plot.z)
    fit = lmpy.lmer("y ~ v + (v | block)", d)
    assert not fit.is_singular
    assert fit.anova().table.DenDF["v"] == pytest.approx(4, rel=1e-7)


def test_two_strata_with_the_same_df_give_them_to_a_joint_test():
    rng = np.random.default_rng(2)
    d = pd.MultiIndex.from_product([range(6), range(6)], names=["r", "c"]).to_frame(index=False)
    d["y"] = 3 * rng.normal(size=6)[d.r] + 2 * rng.normal(size=6)[d.c] + rng.normal(size=36)
    fit = lmpy.lmer("y ~ a + b + (1 | r) + (1 | c)", d.assign(a=d.r + d.c, b=d.r - 2 * d.c))
    assert fit._fit.covariance.joint_df(fit._fit.evaluate(np.eye(3)[1:])[1]) == pytest.approx(4, rel=1e-7)
