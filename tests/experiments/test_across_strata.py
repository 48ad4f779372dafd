"""Marginal means with strata. The expected values are those of R's emmeans, unless a test says otherwise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lmpy import LmpyWarning, aov, datasets, lm
from tests.experiments.obrien_kaiser import FORMULA, SCORES

pytestmark = pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
OATS = datasets.load("oats")


def first(result, name):
    return result.table.loc[0, [name, "SE", "df"]].astype(float)


def test_a_split_plot():
    means = aov("Y ~ V * N + Error(B/V)", OATS).emmeans(["V", "N"])
    assert_allclose(first(means, "emmean"), [80, 9.10697738, 16.0820511])
    assert_allclose(first(means.pairs(), "estimate"), [-6.66666667, 9.71502511, 30.2307802])


def test_each_stratum_adjusts_by_its_own_slope():
    fit = aov("Y ~ x + V * N + Error(B/V)", OATS.assign(x=np.arange(72) ** 2 % 13))
    assert_allclose(first(fit.emmeans("V").pairs(), "estimate"), [-3.431707137, 8.843279183, 9])
    assert_allclose(first(fit.emmeans("N").pairs(), "estimate"), [-19.69067827, 4.436026968, 44])
    assert_allclose(fit.emmeans("V").table["emmean"].mean(), OATS["Y"].mean())


@pytest.mark.parametrize("contrasts", ["treatment", "sum"])
def test_unequal_groups_give_the_means_of_the_cell_means(contrasts):
    means = aov(FORMULA, SCORES, contrasts=contrasts).emmeans("phase").table
    cells = SCORES.groupby(["phase", "treatment", "gender"])["score"].mean()
    assert_allclose(means["emmean"], cells.groupby("phase").mean())


def test_a_factor_between_subjects_has_the_errors_of_the_subjects_means():
    subjects = SCORES.groupby(["id", "treatment", "gender"], as_index=False)["score"].mean()
    fits = aov(FORMULA, SCORES), lm("score ~ treatment * gender", subjects)
    assert_allclose(*(fit.emmeans("treatment").table[["emmean", "SE", "df"]] for fit in fits))


def test_the_grand_mean_varies_with_both_of_two_crossed_factors():
    data = OATS.assign(t=np.array(list("abc"))[(OATS["B"].cat.codes + OATS["V"].cat.codes) % 3])
    data = data.groupby(["B", "V", "t"], as_index=False, observed=True)["Y"].mean()
    rows, columns, _, within = lm("Y ~ B + V + t", data).anova().table["Mean Sq"]
    error = aov("Y ~ t + Error(B + V)", data).emmeans("t").table["SE"]
    assert_allclose(error**2, (rows + columns - within) / 18 + 2 * within / 18)


def test_a_stratum_without_residuals_leaves_the_differences():
    fit = aov("Y ~ V * N + Error(V)", OATS)
    with pytest.warns(LmpyWarning, match="stratum 'V'"):
        assert fit.emmeans("V").table["SE"].isna().all()
    expected = lm("Y ~ V * N", OATS).emmeans("N").pairs()
    assert_allclose(first(fit.emmeans("N").pairs(), "estimate"), first(expected, "estimate"))


def test_fixed_blocks_add_nothing_to_the_variance_of_a_mean():
    plots = OATS.groupby(["B", "V"], as_index=False, observed=True)["Y"].mean()
    fits = aov("Y ~ B + V * N + Error(B/V)", OATS), lm("Y ~ B + V", plots)
    assert_allclose(*(fit.emmeans("V").table[["emmean", "SE", "df"]] for fit in fits))
