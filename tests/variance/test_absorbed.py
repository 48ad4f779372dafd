"""Tables of terms and of fits, with absorbed factors."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lmpy import LmpyError, LmpyWarning, anova, biglm, effect_sizes, lm, model_table

PANEL = pd.read_csv(Path(__file__).parents[1] / "data/panel.csv").dropna()


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ("x | state", "x | id"),
        ("x + fixed + year", "x | id + year"),
        ("x | id + year", "x | id + state:year"),
        ("x | year", "x + z + factor(year)"),
        ("offset(fixed)", "x | id"),
        ("1 | firm", "factor(firm) | id"),
    ],
)
def test_nested_fits_are_tested(small, large):
    a, b = lm(f"y ~ {small}", PANEL), lm(f"y ~ {large}", PANEL[::-1])
    f = (a.deviance - b.deviance) / (a.df_residual - b.df_residual) / b.sigma**2
    assert anova(a, b).table["F"].iloc[1] == pytest.approx(f)


@pytest.mark.parametrize(
    ("small", "large"),
    [("x | firm", "x | id"), ("x + z", "x | id"), ("x | year", "x + factor(id)"), ("x | state", "z | id")],
)
def test_other_fits_are_not(small, large):
    with pytest.warns(LmpyWarning, match="not nested"):
        assert anova(lm(f"y ~ {small}", PANEL), lm(f"y ~ {large}", PANEL)).table["F"].isna().all()


def test_type_3_where_a_margin_is_absorbed():
    got, want = (lm(f"y ~ g + g:factor(year) {sign} factor(year)", PANEL) for sign in "|+")
    assert_allclose(got.anova(3).table, want.anova(3).table.drop(["(Intercept)", "factor(year)"]))
    assert "after the absorbed factors" in str(got.anova(3))
    with pytest.warns(LmpyWarning, match="eta2 is NaN"):
        assert effect_sizes(got, 3)["eta2"].isna().all()


def test_a_search_cannot_change_the_absorbed_factors():
    fit = lm("y ~ x | id", PANEL)
    for call in (lambda: fit.drop1("id"), lambda: fit.add1("~ . + z | . + year"), lambda: fit.step("~ . | year")):
        with pytest.raises(LmpyError, match="absorbed"):
            call()


def test_a_table_of_fits_has_a_row_for_each_factor():
    fits = [lm(f"y ~ x {bar}", PANEL) for bar in ("", "| id + state:year", "| factor(id) + year:state + firm")]
    table = model_table(*fits)
    assert table.absorbed.T.to_dict("list") == {
        "id": [False, True, True],
        "state:year": [False, True, True],
        "firm": [False, False, True],
    }
    assert "firm fixed effects No No Yes" in " ".join(str(table).split())
    within = 1 - fits[1].deviance / fits[1].update(". ~ 1").deviance
    assert_allclose(table.statistics.loc["Within R-squared"][:2], [np.nan, within])


def test_a_fit_to_chunks_gives_the_same_tables():
    formula = "y ~ x * g + z | id + year"
    fits = biglm(formula, [PANEL[:90], PANEL[90:]], weights="w"), lm(formula, PANEL, weights="w")
    for table in (
        lambda fit: fit.anova(3).table,
        lambda fit: fit.step(k=8).path.drop(columns="Step"),
        lambda fit: anova(fit.step(k=8), fit).table,
        lambda fit: fit.emmeans("g", weights="proportional").table.drop(columns="g"),
        effect_sizes,
    ):
        assert_allclose(*map(table, fits), rtol=1e-8)
