"""The same data give the same fit, however they are held."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from lmpy import DataError, lm, model_matrix

from ..support import assert_same_fit, simulated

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


def test_matrices_as_term_and_response():
    data = simulated()
    fit = lm("Y ~ X", {"Y": data[["y", "u"]].to_numpy(), "X": data[["x", "z"]].to_numpy()})
    assert list(fit.coef.index) == ["(Intercept)", "X1", "X2"]
    assert_allclose(fit.coef.T, [lm(f"{response} ~ x + z", data).coef for response in "yu"])


def test_an_arrow_dictionary_with_repeats_and_nulls():
    g = pa.DictionaryArray.from_arrays(pa.array([0, 1, 2, 3, None, 1], pa.uint8()), ["z", "a", None, "z"])
    assert model_matrix("~ g", pa.table({"g": g}))["ga"].to_dict() == {0: 0, 1: 1, 3: 0, 5: 1}


def test_a_stored_pandas_index_is_not_a_predictor():
    data = simulated()[["y", "x"]].sample(frac=1, random_state=0)
    assert_same_fit(lm("y ~ .", pa.Table.from_pandas(data)), lm("y ~ x", data))
