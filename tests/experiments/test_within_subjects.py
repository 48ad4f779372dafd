"""Means of repeated measures with their own errors. The expected values are those of R's afex, or identities."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lmpy import LmpyWarning, aov, datasets, lm, tukey_hsd
from tests.experiments.obrien_kaiser import FORMULA, SCORES

pytestmark = pytest.mark.filterwarnings("error", "ignore:These levels of id", "ignore:The groups are of unequal")
PRETEST = SCORES.query("phase == 'pre'").reset_index(drop=True)
WIDE = PRETEST.pivot(index="id", columns="hour", values="score")


def row(result, place=0):
    table = result.table
    return table.iloc[place, list(table).index("SE") - 1 :][:3].astype(float)


def one_sample(values):
    return [values.mean(), values.sem(), len(values) - 1]


def test_two_factors_within_unequal_groups():
    fit = aov(FORMULA, SCORES.sample(frac=1, random_state=0))
    means = fit.emmeans("hour")
    assert_allclose(row(means), [4.981481481, 0.3115916153, 10])
    assert_allclose(row(means.pairs()), [-0.3425925926, 0.08919699688, 10])
    assert_allclose(row(fit.emmeans("treatment", ["hour", "phase"]).pairs()), [0.125, 0.8989770421, 10])
    assert_allclose(row(fit.emmeans(["gender", "hour"]).pairs(), 2), [-1.759259259, 0.6521700612, 10])
    assert "sphericity is not assumed" in str(means.pairs())


@pytest.mark.parametrize("how", ["absent", "missing", "weightless"])
def test_a_subject_that_lacks_a_cell_is_left_out_and_named(how):
    gaps = SCORES.index.isin([20, 199])
    data = {"absent": SCORES[~gaps], "missing": SCORES.assign(score=SCORES["score"].mask(gaps))}.get(how, SCORES)
    fit = aov(FORMULA, data, weights=1.0 * ~gaps if how == "weightless" else None)
    with pytest.warns(LmpyWarning, match=r"id \('2', '14'\)"):
        means = fit.emmeans("hour")
    assert_allclose(row(means), [5.046296296, 0.3530680734, 8])
    assert_allclose(row(means.pairs()), [-1 / 3, 0.1031067475, 8])
    assert "('2', '14')" in str(means)


def test_a_covariate_between_subjects():
    data = SCORES.assign(age=SCORES["id"] * 7 % 11 - 5.0)
    fit = aov("score ~ (treatment + age) * phase * hour + Error(id/(phase * hour))", data)
    assert_allclose(row(fit.emmeans("treatment", "hour")), [5.503510013, 0.7616856965, 12])
    assert_allclose(row(fit.emmeans("hour").pairs()), [-0.3616331286, 0.08875565873, 12])
    first = data.query("hour == 'h1'").groupby(["id", "treatment", "age"], as_index=False)["score"].mean()
    assert_allclose(row(fit.emtrends("hour", "age")), row(lm("score ~ treatment + age", first).emtrends("1", "age")))


@pytest.mark.parametrize("fixed", ["hour", "0 + hour", "gender + hour", "factor(hour)"])
def test_a_difference_is_a_paired_t_test(fixed):
    pairs = aov(f"score ~ {fixed} + Error(id/hour)", PRETEST).emmeans("hour").pairs()
    assert_allclose(row(pairs), one_sample(WIDE["h1"] - WIDE["h2"]))


def test_a_weight_for_each_subject():
    pairs = aov("score ~ hour + Error(id/hour)", PRETEST, weights="id").emmeans("hour").pairs()
    assert_allclose(row(pairs), row(lm("I(h1 - h2) ~ 1", WIDE.reset_index(), weights="id").emmeans("1")))


def test_with_two_levels_a_covariate_within_subjects_gives_the_f_test():
    data = PRETEST.query("hour < 'h3'").assign(x=np.cos(np.arange(32) ** 2))
    fit = aov("score ~ x + hour + Error(id/hour)", data)
    want = fit.summary().table.loc[("id:hour", "hour"), "Pr(>F)"]
    assert_allclose(fit.emmeans("hour").pairs().table["p.value"], want)


@pytest.mark.parametrize("pupil", ["id", "number"])
def test_subjects_in_schools(pupil):
    data = PRETEST.assign(school=(PRETEST["id"] - 1) // 4, number=PRETEST["id"] % 4)
    fit = aov(f"score ~ hour + Error(school/{pupil}/hour)", data)
    assert_allclose(row(fit.emmeans("hour").pairs()), one_sample(WIDE["h1"] - WIDE["h2"]))
    assert_allclose(row(fit.emmeans("1")), one_sample(data.groupby("school")["score"].mean()))


def test_pooled_errors_remain_on_request_and_in_tukey_hsd():
    fit = aov("score ~ hour + Error(id/hour)", PRETEST)
    pooled, blocked = fit.emmeans("hour", vcov="iid").pairs(), lm("score ~ factor(id) + hour", PRETEST)
    assert_allclose(row(pooled), row(blocked.emmeans("hour").pairs()))
    assert_allclose(tukey_hsd(fit).table["p adj"], pooled.table["p.value"])
    assert "sphericity" not in str(pooled)


@pytest.mark.parametrize("fixed", ["V * N", "V"])
def test_split_plots_are_pooled(fixed):
    fit = aov(f"Y ~ {fixed} + Error(B/V)", datasets.load("oats"))
    assert str(fit.emmeans("V")) == str(fit.emmeans("V", vcov="iid"))


def test_blocks_that_are_all_incomplete_are_pooled_with_a_warning():
    data = {"block": np.repeat(range(6), 2), "t": list("abacadbcbdcd"), "y": [3, 5, 6, 9, 1, 7, 8, 9, 2, 6, 7, 7.5]}
    with pytest.warns(LmpyWarning, match="pooled"):
        means = aov("y ~ t + Error(block/t)", data).emmeans("t")
    assert_allclose(row(means.pairs()), [-1.972649259, 0.7181985564, 3.06083], rtol=1e-5)  # From lmerTest.
