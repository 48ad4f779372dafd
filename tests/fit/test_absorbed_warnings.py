"""An absorbed fit warns of coefficients that the data do not determine, and of what looks like instruments."""

import numpy as np
import pandas as pd
import pytest

from lmpy import LmpyWarning, biglm, lm

pytestmark = pytest.mark.filterwarnings("error")

RANDOM = np.random.default_rng(1)
PANEL = pd.MultiIndex.from_product([range(30), range(10)], names=["id", "year"]).to_frame(index=False)
PANEL = PANEL.assign(x=RANDOM.normal(size=300), y=RANDOM.normal(size=300), z=RANDOM.uniform(1, 3, 300).round(1))
PANEL = PANEL.assign(treat=1 * (PANEL["id"] < 15), size=np.sqrt(PANEL["id"]) + 1e6, age=PANEL["year"] + PANEL["id"] / 7)
PANEL["since"] = pd.Categorical(PANEL["year"] - (3 + PANEL["id"] % 3), [-1, -5, -4, -3, -2, *range(7)])
PANEL["when"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(PANEL["x"], "h")

each_door = pytest.mark.parametrize(
    "fit",
    [
        lambda formula: lm(formula, PANEL),
        lambda formula: lm(formula, PANEL, weights="1 + id %% 4"),
        lambda formula: lm(formula.replace("y ~", "cbind(y, y^2) ~"), PANEL),
        lambda formula: lm("y ~ 1", PANEL).update(formula),
        lambda formula: biglm(formula, [PANEL[:125], PANEL[125:]]),
    ],
    ids=["lm", "weights", "responses", "update", "biglm"],
)


@each_door
def test_an_event_study_with_no_untreated_units(fit):
    with pytest.warns(LmpyWarning, match="of 'since-5', .*'since5'.*'since6'") as caught:
        fit("y ~ x + treat + since | id + year")
    (warning,) = caught
    assert "'x'" not in str(warning.message)
    assert "'treat'" not in str(warning.message)


@each_door
def test_an_interaction_that_loses_its_baseline(fit):
    with pytest.warns(LmpyWarning, match="do not determine .*treat"):
        fit("y ~ treat:relevel(factor(year), '2') | id + year")


@each_door
@pytest.mark.parametrize("right", ["x + treat + size + age", "treat * when", "size * x", "treat * factor(year)"])
def test_a_column_that_the_factors_alone_determine_is_silent(fit, right):
    assert fit(f"y ~ {right} | id + year").coef.isna().to_numpy().any()


def test_the_candidates_of_a_search_are_silent():
    fit = lm("y ~ x | id + year", PANEL)
    assert fit.add1("~ . + since").table.loc["since", "Df"] == 10


@each_door
@pytest.mark.parametrize("right", ["x | z", "x | treat:z", "x | log(year + 1)", "x + id | year + id"])
def test_the_spelling_of_instruments_is_not_silently_absorbed(fit, right):
    with pytest.warns(LmpyWarning, match="instruments") as caught:
        fit(f"y ~ {right}")
    assert len(caught) == 1


@each_door
@pytest.mark.parametrize(
    "right", ["x | factor(z)", "x + id | factor(id)", "x | I(id / 1)", "x + x:year | year", "x + year | treat:year"]
)
def test_what_is_plainly_a_factor_is_silent(fit, right):
    assert np.isfinite(fit(f"y ~ {right}").coef.loc["x"]).all()
