"""Types of test and several trials in a cell. The expected values are those of R's afex, or identities."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from lmpy import LmpyError, LmpyWarning, aov, datasets, effect_sizes
from tests.experiments.obrien_kaiser import FORMULA, SCORES

pytestmark = pytest.mark.filterwarnings("error")
TRIALS = pd.MultiIndex.from_product([range(8), ["a", "b"], range(20)], names=["id", "cond", "trial"]).to_frame(False)
TRIALS["y"] = np.repeat(np.sin(np.arange(9, 25) ** 2), 20) + np.sin(np.arange(41, 361) ** 2)


@pytest.mark.parametrize(
    ("kind", "f", "corrected", "generalized"),
    [
        (2, [4.6323470576, 20.8650519031, 4.8997297502], 0.01222955949, [0.406617462, 0.3520140105, 0.203275545]),
        (3, [3.9404945011, 16.1329196993, 4.8509837598], 0.01269090436, [0.3682518186, 0.2957931351, 0.2016610406]),
    ],
)
def test_types_with_unequal_groups_and_trials(kind, f, corrected, generalized):
    fit = aov("score ~ treatment * gender * phase + Error(id/phase)", SCORES)
    terms = ["treatment", "phase", "treatment:phase"]
    assert_allclose(fit.anova(kind).table.droplevel("stratum").loc[terms, "F value"], f)
    assert_allclose(fit.sphericity(kind).table.loc["treatment:phase", "Pr(>F[GG])"], corrected)
    assert_allclose(effect_sizes(fit, kind).loc[terms, "generalized_eta2"], generalized)
    assert f"Type {'I' * kind} tests" in str(fit.anova(kind))


@pytest.mark.parametrize("kind", [1, 2, 3])
def test_the_types_agree_in_a_balanced_design(kind):
    fit = aov("Y ~ V * N + Error(B/V)", datasets.load("oats"))
    assert_frame_equal(fit.anova(kind).table, fit.summary().table)


def test_types_2_and_3_take_one_response():
    with pytest.raises(LmpyError, match="one response"):
        aov("cbind(y, trial) ~ cond + Error(id/cond)", TRIALS).anova(2)


def test_type_3_warns_of_a_test_at_an_age_of_zero():
    fit = aov("score ~ age * phase + Error(id/phase)", SCORES.assign(age=30 + SCORES["id"]))
    for tests in (fit.anova, fit.sphericity, lambda kind: effect_sizes(fit, kind)):
        with pytest.warns(LmpyWarning, match="age is 0"):
            tests(3)


@pytest.mark.parametrize(("fixed", "advice"), [("cond", "cond"), ("x + cond", "cond"), ("coded", "I(coded)")])
def test_trials_are_not_silently_counted_as_subjects(fixed, advice):
    data = TRIALS.assign(coded=1.0 * (TRIALS["cond"] == "b"), x=np.cos(np.arange(320) ** 2))
    with pytest.warns(LmpyWarning) as caught:
        aov(f"y ~ {fixed} + Error(id)", data)
    assert str(caught[0].message).endswith(f"Write Error(id/{advice}).")
    followed = aov(f"y ~ {fixed.split()[-1]} + Error(id/{advice})", data).summary().table
    gaps = data.pivot_table("y", "id", "cond").diff(axis=1)["b"]
    assert_allclose(followed["F value"].dropna(), (gaps.mean() / gaps.sem()) ** 2)


def test_every_within_factor_needs_its_stratum():
    twice = pd.concat([SCORES, SCORES.assign(score=SCORES["score"] + 1)])
    for error in ("id/phase", "id/(phase + hour)"):
        with pytest.warns(LmpyWarning, match=r"Error\(id/\(phase \* hour\)\)"):
            aov(f"score ~ phase * hour + Error({error})", twice)
    aov(FORMULA, twice)


def test_a_measured_covariate_is_no_condition():
    fit = aov("y ~ x + Error(id)", TRIALS.assign(x=np.cos(np.arange(320) ** 2)))
    assert fit.summary().table.loc[("Within", "Residuals"), "Df"] == 311


@pytest.mark.parametrize("dropped", ["trial < id", "trial < 3 * (id % 2 == (cond == 'a'))"])
def test_unequal_numbers_of_trials_are_mended_by_averaging(dropped):
    uneven = TRIALS.query(f"not ({dropped})", engine="python")
    with pytest.warns(LmpyWarning, match="average of each cell, with one row for each id at each level of cond"):
        aov("y ~ cond + Error(id/cond)", uneven)
    aov("y ~ cond + Error(id/cond)", uneven.groupby(["id", "cond"], as_index=False)["y"].mean())


def test_effect_sizes_with_trials_are_those_of_the_cell_means():
    means = TRIALS.groupby(["id", "cond"], as_index=False)["y"].mean()
    assert_allclose(*(effect_sizes(aov("y ~ cond + Error(id/cond)", data)) for data in (TRIALS, means)))
