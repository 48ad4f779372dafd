"""Columns mean what they show, and text that is probably something else is noticed."""

import datetime
import unicodedata
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from numpy.testing import assert_allclose

from lmpy import DataError, LmpyWarning, biglm, lm, lm_fit, model_matrix

pytestmark = pytest.mark.filterwarnings("error::lmpy.LmpyWarning")

Y = np.sin(np.arange(48.0))
TEXT = {
    "list": list,
    "pandas": pd.Series,
    "categorical": pd.Categorical,
    "polars": pl.Series,
    "Arrow": pa.array,
    "Arrow dictionary": lambda values: pa.array(values).dictionary_encode(),
    "string_view": lambda values: pa.array(values, pa.string_view()),
}


@pytest.mark.parametrize("holder", TEXT)
def test_outer_spaces_and_unicode_form_make_no_level_and_blank_is_missing(holder):
    town = "Málaga"
    values = ["Bern", " Bern\xa0", town, unicodedata.normalize("NFD", town), "", " "] * 8
    data = {"y": Y, "town": TEXT[holder](values)}
    means = Y.reshape(8, 3, 2).mean(axis=(0, 2))
    for fit in (lm("y ~ 0 + town", data), biglm("y ~ 0 + town", [data])):
        assert fit.coef.to_dict() == pytest.approx({"townBern": means[0], f"town{town}": means[1]})
        assert fit.nobs == 32
        assert_allclose(fit.predict({"town": [f"{town} ", ""]}), [means[1], np.nan])


def test_text_in_a_formula_names_the_trimmed_level():
    data = {"y": Y, "g": ["a ", "b ", "c ", ""] * 12}
    assert lm("y ~ 1", data, subset="g == 'b '").nobs == lm("y ~ 1", data, subset="g %in% c('b')").nobs == 12
    assert lm("y ~ 1", data, subset="g != ''").nobs == 36
    for term in ("relevel(g, 'b ')", "C(g, base = 'b ')", "factor(g, levels = c('b ', 'a '))"):
        assert_allclose(lm(f"y ~ {term}", data).coef.iloc[0], Y[1::4].mean())
    assert list(model_matrix("~ paste(g, g, sep = gap)", data, env={"gap": " "}))[1].endswith("b b")


DAYS = pd.date_range("2024-01-01", periods=24)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        *(
            (DAYS.strftime(form), r"dates.*as\.Date")
            for form in ("%Y-%m-%d", "%d/%m/%Y", "%d.%m.%y", "%d-%b-%y", "%B %d, %Y", "%Y-%m-%dT%H:%M:%SZ", "%d:%M")
        ),
        (["North", "north", "South"], "'North' and 'north'"),
        (["Inc", "Inc.", "Ltd"], "'Inc' and 'Inc.'"),
        (["a", "\0a", "\x1b[31ma\x1b[0m"], "almost the same"),
        (["A", "Ａ", "B"], "'A' and 'Ａ'"),
        *((["a", "b", mark], "missing") for mark in ("NA", "n/a", "NULL", "#N/A", "-", ".", "?")),
        (["0", "1", "2", "n.a."], r"'n\.a\.'"),
        (["0", "1", "2", "two"], "numbers.*'two'"),
        ([str(age) for age in range(20, 44)], "numbers"),
        (["1.5 kg", "2.25 kg", "3.1 kg"], "unit"),
    ],
)
def test_text_that_may_not_be_meant_as_levels(values, message):
    data = pd.DataFrame({"y": Y, "v": np.resize(values, 48)})
    with pytest.warns(LmpyWarning, match=message):
        lm("y ~ v", data)
    with pytest.warns(LmpyWarning, match=message):
        biglm("y ~ v", [data[:1], data[1:]])
    assert lm("y ~ factor(v)", data).rank == len(values)


@pytest.mark.parametrize(
    "values", [["+", "-"], ["none", "low"], ["10mg", "20mg"], ["18-24", "25-34", "65+"], ["Jan", "May"], ["1st", "2nd"]]
)
def test_ordinary_labels_are_silent(values):
    assert lm("y ~ v", {"y": Y, "v": np.resize(values, 48)}).rank == len(values)


def test_a_comparison_that_misses_another_spelling():
    data = {"y": Y, "g": ["North", "north", "South"] * 16}
    with pytest.warns(LmpyWarning, match="does not match 'north'"):
        lm("y ~ 1", data, subset="g == 'North'")
    assert lm("y ~ 1", data, subset="factor(g) == 'North'").nobs == 16
    assert lm("y ~ 1", data, subset="g %in% c('North', 'north')").nobs == 32


def test_a_spreadsheets_dates_are_not_taken_for_days_since_1970():
    data = {"day": [45292, 45293]}
    with pytest.warns(LmpyWarning, match="1899-12-30"):
        model_matrix("~ as.Date(day)", data)
    assert model_matrix("~ I(as.Date('1899-12-30') + day == '2024-01-01')", data).iloc[:, 1].tolist() == [1, 0]


def test_a_gap_in_an_arrow_csv(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("y,g\n1,a\n2,a\n3,b\n5,b\n8,\n")
    assert_allclose(biglm("y ~ g", ds.dataset(path, format="csv")).coef, [1.5, 2.5])
    path.write_text("y,g\n1,a\n2,a\n3,b\n5,b\n8,NA\n")
    with pytest.warns(LmpyWarning, match="strings_can_be_null"):
        biglm("y ~ g", ds.dataset(path, format="csv"))


def test_objects_that_dask_made_text():
    dd = pytest.importorskip("dask.dataframe")
    days, amounts = zip(*((datetime.date(2020, 1, n), Decimal(f"{n}.5")) for n in (1, 2, 3, 4)))
    frame = dd.from_pandas(pd.DataFrame({"y": Y, "day": days * 12, "amount": amounts * 12}), npartitions=2)
    with pytest.warns(LmpyWarning, match="dates"):
        biglm("y ~ day", frame)
    with pytest.raises(DataError, match="numbers stored as text"):
        biglm("y ~ amount", frame)


@pytest.mark.parametrize("holder", [np.asarray, list, pd.array, pl.Series, pa.array])
def test_float32_values_are_the_numbers_that_they_print_as(holder):
    data = {"y": Y, "k": holder(np.tile([0.1, 0.2, 0.3], 16).astype("float32"))}
    for condition in ("k <= 0.2", "k %in% c(0.1, 0.3)", "k >= median(k)", "k * 10 <= 2", "abs(-k) != 0.3"):
        assert lm("y ~ 1", data, subset=condition).nobs == 32
    fit = lm("y ~ factor(k)", data)
    assert fit.xlevels == {"factor(k)": ["0.1", "0.2", "0.3"]}
    assert_allclose(fit.predict({"k": [0.2]}), Y[1::3].mean())
    assert_allclose(fit.emmeans("k").table["emmean"], Y.reshape(16, 3).mean(axis=0))
    assert_allclose(lm("y ~ cut(k, c(0, 0.1, 0.3))", data).coef.iloc[0], Y[::3].mean())


def test_bins_from_pandas_are_unordered_as_in_r():
    x = np.arange(48)
    for bins in (pd.cut(x, [-1, 15, 31, 47]), pd.qcut(x, 3)):
        assert_allclose(lm("y ~ bin", {"y": Y, "bin": bins}).coef.iloc[0], Y[:16].mean())


@pytest.mark.parametrize("table", [pl.DataFrame, pa.table, pa.record_batch])
def test_a_matrix_keeps_the_names_of_its_columns(table):
    X = table({"a": np.arange(48.0), "b": np.cos(Y)})
    assert list(lm_fit(X, Y).coef.index) == ["a", "b"]
    with pytest.raises(DataError, match="'a', 'b'"):
        lm("y ~ X", {"y": Y, "X": X}).predict({"X": table({"b": [1.0], "a": [0.0]})})
