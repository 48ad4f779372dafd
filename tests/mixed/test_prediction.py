"""Predictions of mixed models. The numbers are from lme4 and emmeans, or identities."""

import numpy as np
import pandas as pd
import pytest

import lmpy


@pytest.fixture(scope="module")
def sleep():
    data = lmpy.datasets.load("sleepstudy")
    return data.assign(Subject=data.Subject.astype(int))


@pytest.fixture(scope="module")
def fit(sleep):
    return lmpy.lmer("Reaction ~ Days + (Days | Subject)", sleep)


def test_fitted_values_have_each_level_s_effects(fit, sleep):
    assert list(fit.fitted[:2]) == pytest.approx([253.663670, 273.329928], rel=1e-6)
    assert list(fit.fitted + fit.resid) == pytest.approx(list(sleep.Reaction))
    assert list(fit.predict()) == pytest.approx(list(fit.fitted))
    assert list(fit.predict(sleep[::-1]).sort_index()) == pytest.approx(list(fit.fitted))


@pytest.mark.parametrize("level", [308, 308.0, "308"])
def test_a_level_is_matched_by_its_value(fit, level):
    assert fit.predict({"Days": [1], "Subject": [level]}).item() == pytest.approx(273.329928, rel=1e-6)


def test_an_unseen_level_adds_zero_and_is_named(fit):
    with pytest.warns(lmpy.LmpyWarning, match=r"Subject.*99") as caught:
        values = fit.predict({"Days": [0, 0, 0, None], "Subject": [99, 308, None, 308]})
    assert len(caught) == 1
    assert list(values) == pytest.approx([251.405105, 253.663670, np.nan, np.nan], rel=1e-6, nan_ok=True)


def test_an_unseen_level_keeps_the_effects_of_the_other_terms():
    oats = lmpy.datasets.load("oats")
    fit = lmpy.lmer("Y ~ N + (1 | B/V)", oats)
    with pytest.warns(lmpy.LmpyWarning, match=r"V:B.*Other:I"):
        values = fit.predict({"N": ["0.0cwt"] * 2, "B": ["I", "I"], "V": ["Victory", "Other"]})
    population = fit.coef["(Intercept)"]
    assert list(values) == pytest.approx([114.893569, population + fit.ranef()["B"].loc["I"].item()], rel=1e-6)


def test_the_population_needs_no_groups_and_has_satterthwaite_s_intervals():
    fit = lmpy.lmer("weight ~ Time * Diet + (Time | Chick)", lmpy.datasets.load("chickweight"))
    new = pd.DataFrame({"Time": [0, 21], "Diet": "2"})
    table = fit.predict(new, "confidence", se_fit=True, random=False)
    expected = [[28.6336, 20.43322, 36.83397, 4.072628], [209.4255, 171.67381, 247.17711, 18.744886]]
    assert table.to_numpy() == pytest.approx(np.array(expected), rel=1e-4)
    with pytest.raises(lmpy.LmpyError, match=r"Chick.*random=False"):
        fit.predict(new)


@pytest.mark.parametrize(
    "options", [{"interval": "confidence"}, {"se_fit": True}, {"interval": "prediction", "random": False}]
)
def test_intervals_that_would_mislead_are_refused(fit, options):
    with pytest.raises(lmpy.LmpyError, match=r"because.*random=False"):
        fit.predict(**options)


def test_offsets_weightless_rows_and_excluded_rows(sleep):
    data = sleep.assign(w=1.0 * (sleep.Subject != 309), base=sleep.Days**2, y=sleep.Reaction.mask(sleep.index == 3))
    fit = lmpy.lmer("y ~ Days + offset(base) + (1 | Subject)", data, weights="w", na_action="exclude")
    plain = lmpy.lmer("I(y - base) ~ Days + (1 | Subject)", data[data.w > 0])
    with pytest.warns(lmpy.LmpyWarning, match="309"):
        expected = (plain.predict(data) + data.base).mask(data.y.isna())
    assert list(fit.fitted) == pytest.approx(list(expected), nan_ok=True)
