"""Several fits in one table."""

import pandas as pd
from numpy.testing import assert_allclose

from lmpy import datasets, lm, model_table

from ..support import errors_of, simulated

DATA = simulated(rows=120)


def test_fits_side_by_side():
    moore = datasets.load("moore")
    small, large = lm("conformity ~ partner.status", moore), lm("conformity ~ partner.status * fscore", moore)
    table = model_table(small, large, names=["A", "B"], vcov=[None, "HC3"])
    assert_allclose(table.estimates, pd.DataFrame({"A": small.coef, "B": large.coef}).loc[large.coef.index])
    assert_allclose(table.std_errors["A"][:2], errors_of(small))
    assert_allclose(table.p_values["B"], large.summary("HC3").coefficients["Pr(>|t|)"])
    assert f"{small.coef.iloc[1]:.3f}**" in str(table)
    assert "B Standard errors: heteroskedasticity-consistent (HC3)" in str(table)


def test_an_interaction_is_one_row_of_a_table_in_either_order():
    assert len(model_table(lm("y ~ x * z", DATA), lm("y ~ z * x", DATA)).estimates) == 4
    estimates = model_table(lm("y ~ a * s", DATA), lm("y ~ s * a", DATA)).estimates
    assert_allclose(estimates["(1)"], estimates["(2)"])


def test_colons_in_levels_do_not_merge_rows_of_a_table():
    fit = lm("y ~ factor(t)", DATA.assign(t=["08:00:00", "09:15:30", "09:30:15"] * 40))
    assert list(model_table(fit).estimates.index) == list(fit.coef.index)
