"""Periods, which count in their own frequency."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from lmpy import LmpyError, biglm, lm, lm_fit, model_matrix

MONTHS = pd.period_range("2020-01", periods=36, freq="M")
DATA = pd.DataFrame({"p": MONTHS, "k": np.arange(600.0, 636), "y": np.sin(np.arange(36.0)) + np.arange(36) / 9})
EXPECTED = lm("y ~ k + factor(k %% 12)", DATA)


@pytest.mark.parametrize(
    "data", [DATA, DATA.set_index("p"), DATA.astype({"p": object}), DATA.to_dict("list"), pa.Table.from_pandas(DATA)]
)
def test_a_forecast(data):
    fit = lm("y ~ p + month(p)", data)
    assert_allclose(fit.coef, EXPECTED.coef)
    assert_allclose(fit.predict({"p": [pd.Period("2023-02"), None]}), EXPECTED.predict({"k": [637, None]}))


def test_chunks():
    assert_allclose(biglm("y ~ p + month(p)", [DATA[:5], DATA[5:]]).coef, EXPECTED.coef)
    with pytest.raises(LmpyError, match="frequency 'D'"):
        biglm("y ~ p", [DATA[:5], DATA[5:].assign(p=MONTHS[5:].asfreq("D"))])


@pytest.mark.parametrize("new", [MONTHS.asfreq("Q"), MONTHS.to_timestamp(), [600], [MONTHS[0], pd.Period("2020Q1")]])
def test_new_rows_need_the_same_frequency(new):
    with pytest.raises(LmpyError, match="frequenc"):
        lm("y ~ p", DATA).predict({"p": new})


@pytest.mark.filterwarnings("ignore:Extension type")
def test_periods_that_passed_through_polars():
    table = pl.from_pandas(DATA)
    if table["p"].dtype == pl.Int64:
        pytest.skip("This polars loads periods as plain integers.")
    assert_allclose(lm("y ~ p + month(p)", table).coef, EXPECTED.coef)


def test_a_matrix_cannot_hold_periods():
    with pytest.raises(LmpyError, match="lose the frequency"):
        lm_fit(DATA[["p", "k"]], DATA["y"])


def test_periods_come_back_as_periods():
    assert lm("y ~ p", DATA).model_frame()["p"].equals(DATA["p"])
    assert list(model_matrix("~ factor(p)", DATA[:3])) == ["(Intercept)", "factor(p)2020-02", "factor(p)2020-03"]
    assert model_matrix("~ 0 + as.Date(p)", DATA[:2]).iloc[:, 0].tolist() == [18262, 18293]


@pytest.mark.parametrize(
    ("subset", "rows"),
    [('p >= "2022-03"', 10), ('p < "2020-06-15"', 5), ("p > max(p) - 4", 4), ("year(p) == 2021", 12)],
)
def test_comparisons(subset, rows):
    assert lm("y ~ p", DATA, subset=subset).nobs == rows


def test_a_fiscal_quarter_is_read_as_it_prints():
    fiscal = {"p": pd.period_range("2024Q1", periods=4, freq="Q-MAR")}
    columns = model_matrix('~ year(p) + as.numeric(quarter(p)) + I(p == "2024Q2")', fiscal)
    assert columns.to_numpy().T[1:].tolist() == [[2024] * 4, [1, 2, 3, 4], [0, 1, 0, 0]]


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ('I(p == "2021")', "Write one period"),
        ('I(p > "01/02/2021")', "Write one period"),
        ("I(p > 2021)", "periods with numbers"),
        ("cut(p, c(2020, 2021, 2023))", "periods with numbers"),
        ("I(p - as.Date(p))", "mixes periods"),
        ('difftime(p, min(p), units = "days")', "Subtract periods"),
        ("weekday(p)", "is a month"),
    ],
)
def test_mistakes(term, message):
    with pytest.raises(LmpyError, match=message):
        lm(f"y ~ {term}", DATA)
