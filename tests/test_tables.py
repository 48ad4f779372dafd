"""The same data give the same fit, however they are held."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from lmpy import DataError, lm, model_matrix

from .support import assert_same_fit, simulated

FORMULA = "y ~ x * s + k + l + factor(g)"


def _with_gaps():
    data = simulated().assign(g=np.arange(80) % 3)
    lists = {name: data[name].tolist() for name in ("y", "x", "s", "k", "l", "g")}
    for row, column in enumerate(lists.values()):
        column[row] = None
    return lists, data.iloc[len(lists) :]


def _masked(values):
    return np.ma.array([values[-1] if v is None else v for v in values], mask=[v is None for v in values])


HOLDERS = {
    "lists": lambda lists: lists,
    "objects": lambda lists: pd.DataFrame(lists, dtype=object),
    "pandas": pd.DataFrame,
    "nullable": lambda lists: pd.DataFrame(lists).convert_dtypes(),
    "Arrow-backed": lambda lists: pa.table(lists).to_pandas(types_mapper=pd.ArrowDtype),
    "categorical": lambda lists: pd.DataFrame(lists).astype(
        {"s": pd.CategoricalDtype(["apple", "Fig", "unused", "pear"]), "g": "category"}
    ),
    "sparse": lambda lists: pd.DataFrame(lists).astype({"x": "Sparse[float]"}),
    "masked": lambda lists: {name: _masked(values) for name, values in lists.items()},
    "polars": pl.DataFrame,
    "polars categorical": lambda lists: pl.DataFrame(lists).cast({"s": pl.Categorical}),
    "polars enum": lambda lists: pl.DataFrame(lists).cast({"s": pl.Enum(["apple", "Fig", "pear"])}),
    "Arrow": pa.table,
    "Arrow batch": pa.RecordBatch.from_pydict,
    "Arrow in pieces": lambda lists: pa.concat_tables([pa.table(lists)[:30], pa.table(lists)[30:]]),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_every_holder_gives_the_same_fit(holder):
    lists, complete = _with_gaps()
    table, want = HOLDERS[holder](lists), lm(FORMULA, complete)
    fit = lm(FORMULA, table)
    assert_same_fit(fit, want)
    assert fit.summary().dropped == len(lists)
    assert_allclose(want.predict(table)[len(lists) :], want.fitted)


def test_an_arrow_dictionary_keeps_its_levels_and_order():
    data = simulated()
    assert_same_fit(lm("y ~ a + b", pa.Table.from_pandas(data)), lm("y ~ a + b", data))


def test_unused_columns_cannot_break_a_fit():
    data = simulated()
    odd = data.assign(lists=[[1, 2]] * 80, complex=1j, mixed=[1, "a"] * 40, infinite=np.inf, gone=None)
    odd = pd.concat([odd, odd[["z"]]], axis=1)
    assert_same_fit(lm("y ~ x", odd), lm("y ~ x", data))
    assert_same_fit(lm("y ~ x", {"y": data["y"], "x": data["x"], "other": object()}), lm("y ~ x", data))
    assert_same_fit(lm("y ~ . - lists", odd[["y", "x", "lists"]]), lm("y ~ x", data))


@pytest.mark.parametrize("holder", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_decimals_are_numbers(holder):
    x, y = [1.5, 2.25, 3.0, 4.75], [1.0, 3, 2, 5]
    decimals = [Decimal(f"{value:.2f}") for value in x]
    assert_same_fit(lm("y ~ x", holder({"y": y, "x": decimals})), lm("y ~ x", {"y": y, "x": x}))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "float32", "Int32", "int32[pyarrow]"])
def test_products_are_computed_in_float64(dtype):
    largest = 2**24 - 1 if dtype == "float32" else np.iinfo(dtype.lower().removesuffix("[pyarrow]")).max
    values = [largest, largest - 1, 3]
    x = model_matrix("~ a:b + I(a * b) + I(a^2) + I(0 - a) - 1", pd.DataFrame({"a": values, "b": values}, dtype=dtype))
    squares = [float(value) ** 2 for value in values]
    assert x.to_numpy().T.tolist() == [squares, squares, [-float(value) for value in values], squares]


@pytest.mark.parametrize("holder", [np.array, pa.array, lambda ids: pl.Series(ids, dtype=pl.Int128)])
def test_long_identifiers_stay_apart(holder):
    ids = holder([2**60, 2**60 + 1] * 3)
    assert model_matrix("~ factor(id)", {"id": ids}).iloc[:, 1].tolist() == [0, 1] * 3


@pytest.mark.parametrize(
    ("values", "odd"),
    [(["1,5", "2,5", "4,25"], "1,5"), (["1 234.5", "2 000.1", "17.5"], "1 234.5"), (["3.2", "n/a", "4.1"], "n/a")],
)
@pytest.mark.parametrize("holder", [dict, pd.DataFrame, pl.DataFrame])
def test_numbers_stored_as_text(values, odd, holder):
    table = holder({"y": [1.0, 2, 4, 3, 5, 7], "price": values * 2})
    with pytest.raises(DataError, match=rf"price .*'{odd}'.*pd.to_numeric.*factor\(price\)"):
        lm("y ~ price", table)
    with pytest.raises(DataError, match=rf"response price .*'{odd}'.*pd.to_numeric"):
        lm("price ~ y", table)
    assert lm("y ~ factor(price)", table).rank == 3


def test_whole_number_codes_stay_a_factor():
    assert list(model_matrix("~ g", {"g": ["1", "2", "10"]})) == ["(Intercept)", "g10", "g2"]


def test_numbers_mixed_with_text():
    with pytest.raises(DataError, match=r"'x'.*mixes numbers.*'n/a'.*to_numeric"):
        lm("y ~ x", {"y": [1, 2, 3], "x": [1.5, "n/a", 2]})


DAYS = [datetime.date(1970, 1, 3), datetime.date(2024, 2, 29), None]
MOMENTS = [datetime.datetime(1970, 1, 1, 0, 1), datetime.datetime(2024, 3, 31, 1, 30), None]
SPANS = [datetime.timedelta(minutes=1), datetime.timedelta(days=2), None]
SECONDS = [60, 1711848600]


@pytest.mark.parametrize(
    ("column", "numbers"),
    [
        *((holder(DAYS), [2, 19782]) for holder in (list, pd.Series, pl.Series, pa.array)),
        (np.array(DAYS, "M8[D]"), [2, 19782]),
        (pd.Series(DAYS, dtype="date32[pyarrow]"), [2, 19782]),
        *((holder(MOMENTS), SECONDS) for holder in (list, pl.Series, pa.array)),
        *((pd.Series(MOMENTS, dtype=f"M8[{unit}]"), SECONDS) for unit in ("s", "ms", "us", "ns")),
        (pd.Series(MOMENTS).dt.tz_localize("UTC").dt.tz_convert("Europe/Paris"), SECONDS),
        (pl.Series(MOMENTS).dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"), SECONDS),
        (pa.array(MOMENTS, pa.timestamp("ms", "America/Lima")), SECONDS),
        *((holder(SPANS), [60, 172800]) for holder in (list, pd.Series, pl.Series, pa.array)),
        (np.array(SPANS, "m8[m]"), [60, 172800]),
        (np.ma.array(np.array([60, 172800, 0], "m8[s]").astype("m8[ns]"), mask=[0, 0, 1]), [60, 172800]),
    ],
)
def test_times_are_the_numbers_of_r(column, numbers):
    assert model_matrix("~ t", {"t": column})["t"].tolist() == numbers


def test_a_slope_over_one_minute_of_timestamps():
    seconds = np.arange(60.0)
    data = pd.DataFrame({"t": pd.Timestamp("2024-05-01") + pd.to_timedelta(seconds, "s"), "y": seconds**1.1})
    fit, plain = lm("y ~ t", data), lm("y ~ s", data.assign(s=seconds))
    assert_allclose(fit.summary().coefficients.iloc[1], plain.summary().coefficients.iloc[1], rtol=1e-10)
    in_other_units = data.astype({"t": "M8[s]"})
    assert_allclose(fit.predict(in_other_units, "confidence"), plain.predict(interval="confidence"), atol=1e-10)
    with pytest.raises(DataError, match="'t' held datetimes with no zone, but now holds dates"):
        fit.predict({"t": [datetime.date(2024, 5, 1)]})


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([7] * 40 + [3] * 40),
        pd.Index(np.random.default_rng(0).permutation(80)),
        pd.MultiIndex.from_product([["b", "a"], range(40)]),
        pd.date_range("2020-01-01", periods=80)[::-1],
    ],
    ids=["duplicate", "unsorted", "multi-level", "dates"],
)
@pytest.mark.parametrize("na_action", ["omit", "exclude"])
def test_rows_go_by_position_and_results_carry_the_index(index, na_action):
    plain = simulated()
    plain.loc[5, "x"] = np.nan
    data = plain.set_axis(index)
    fit, want = (lm("y ~ x + a", each, weights=each["w"], na_action=na_action) for each in (data, plain))
    assert_same_fit(fit, want)
    shown = index if na_action == "exclude" else index.delete(5)
    for got, expected in [(fit.resid, want.resid), (fit.rstudent(), want.rstudent()), (fit.dfbetas(), want.dfbetas())]:
        assert got.index.equals(shown)
        assert_allclose(got, expected)
    assert fit.augment().index.equals(shown)
    assert fit.predict(data).index.equals(index)


def test_names_that_are_not_text_or_not_ascii():
    data = simulated()
    renamed = data.rename(columns={"y": "größe", "x": 0, "z": "温度", "u": "per cent (%)"})
    fit = lm("größe ~ `0` + 温度 + `per cent (%)`", renamed)
    assert list(fit.coef.index[1:]) == ["`0`", "温度", "`per cent (%)`"]
    assert_allclose(fit.coef, lm("y ~ x + z + u", data).coef)
    assert_same_fit(lm("größe ~ .", renamed[["größe", 0, "温度", "per cent (%)"]]), fit)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ ."])
def test_a_repeated_name_that_the_formula_uses(formula):
    with pytest.raises(DataError, match="2 columns are named 'x'"):
        lm(formula, simulated()[["y", "x", "x"]])


@pytest.mark.parametrize(("option", "column"), [("weights", "w"), ("subset", "l"), ("offset", "z")])
def test_a_series_is_never_misaligned(option, column):
    data = simulated()
    assert_same_fit(lm("y ~ x", data, **{option: data[column]}), lm("y ~ x", data, **{option: column}))
    with pytest.raises(DataError, match=f"{option} has a different index"):
        lm("y ~ x", data, **{option: data[column][::-1]})
    with pytest.raises(DataError, match=f"{option} has 79 values, but the data have 80 rows"):
        lm("y ~ x", data, **{option: data[column][1:]})


def test_series_in_a_dict_are_never_misaligned():
    data = simulated()
    with pytest.raises(DataError, match="'y' and 'x' have different indexes"):
        lm("y ~ x", {"y": data["y"], "x": data["x"][::-1]})


def test_a_subset_of_numbers_is_positions_or_refused():
    data = simulated().set_axis(range(1, 81))
    assert_same_fit(lm("y ~ x", data, subset=np.arange(20)), lm("y ~ x", data, subset="1:20"))
    for ambiguous in (data["l"].astype(int).to_numpy(), data.index[:20]):
        with pytest.raises(DataError, match=r"astype\(bool\).*index.isin"):
            lm("y ~ x", data, subset=ambiguous)


def test_matrices_as_term_and_response():
    data = simulated()
    fit = lm("Y ~ X", {"Y": data[["y", "u"]].to_numpy(), "X": data[["x", "z"]].to_numpy()})
    assert list(fit.coef.index) == ["(Intercept)", "X1", "X2"]
    assert_allclose(fit.coef.T, [lm(f"{response} ~ x + z", data).coef for response in "yu"])


@pytest.mark.parametrize("unit", [1e-160, 1e-80, 1e-8, 1e8, 1e80, 1e160])
@pytest.mark.parametrize("rows", [80, 60_000])
@pytest.mark.parametrize("column", ["x", "y"])
def test_units_do_not_change_t_values_or_rank(unit, rows, column):
    data, formula = simulated(rows=rows), "y ~ x * a + z + I(x + 2 * x) + s"
    fit, want = lm(formula, data.assign(**{column: data[column] * unit})), lm(formula, data)
    assert fit.rank == want.rank == len(want.coef) - 1
    assert_allclose(fit.summary().coefficients["t value"], want.summary().coefficients["t value"], rtol=1e-8)
    assert_allclose(fit.anova().table["F value"], want.anova().table["F value"], rtol=1e-8)
    assert_allclose(fit.summary("HC3").coefficients["t value"], want.summary("HC3").coefficients["t value"], rtol=1e-8)
    assert_allclose(fit.cooks_distance(), want.cooks_distance(), rtol=1e-6, atol=1e-15)


def test_an_arrow_dictionary_with_repeats_and_nulls():
    g = pa.DictionaryArray.from_arrays(pa.array([0, 1, 2, 3, None, 1], pa.uint8()), ["z", "a", None, "z"])
    assert model_matrix("~ g", pa.table({"g": g}))["ga"].to_dict() == {0: 0, 1: 1, 3: 0, 5: 1}


def test_a_stored_pandas_index_is_not_a_predictor():
    data = simulated()[["y", "x"]].sample(frac=1, random_state=0)
    assert_same_fit(lm("y ~ .", pa.Table.from_pandas(data)), lm("y ~ x", data))


def test_distant_dates_can_be_levels():
    days = [datetime.date(1600, 1, 1), datetime.date(2024, 2, 29), datetime.date(9999, 12, 31)]
    assert list(model_matrix("~ 0 + factor(t)", {"t": days})) == [f"factor(t){day}" for day in days]
