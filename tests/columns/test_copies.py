"""Numbers that are read from polars and Arrow, and the copies that a fit makes of them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import lmpy
from lmpy.data.convert import to_value

TABLES = [pl.DataFrame, pa.table, pd.DataFrame, dict]


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
@pytest.mark.parametrize("rows", [50, 70_000])
def test_a_fit_is_independent_of_an_array_that_the_table_wraps(make, rows):
    x, y = np.random.default_rng(0).normal(size=(2, rows))
    fit = lmpy.lm("y ~ x", make({"x": x, "y": y}))
    observed = y.copy()
    x[:], y[:] = 0.0, 0.0
    np.testing.assert_allclose(fit.fitted + fit.resid, observed, atol=1e-12)


@pytest.mark.parametrize("make", TABLES)
@pytest.mark.parametrize("row", [0, 65_535, 65_536, 69_999])
def test_gaps_are_found_in_any_block_of_a_long_column(make, row):
    x, y = np.random.default_rng(0).normal(size=(2, 70_000))
    x[row] = np.nan
    assert lmpy.lm("y ~ x", make({"x": x, "y": y})).nobs == 69_999
    x[row] = np.inf
    with pytest.raises(lmpy.DataError, match="x is infinite in 1 row"):
        lmpy.lm("y ~ x", make({"x": x, "y": y}))


@pytest.mark.parametrize("gap", [None, 3])
@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "int32"])
def test_plain_numbers_keep_their_kind_and_their_gaps(dtype, gap):
    arrow = pa.chunked_array([[1, gap], [2]], dtype)
    for column in arrow, pl.from_arrow(arrow, rechunk=False):
        value = to_value(column)
        assert value.kind == {"float64": "number", "float32": "float32"}.get(dtype, "integer")
        np.testing.assert_array_equal(value.values, [1, gap or np.nan, 2])


@pytest.mark.parametrize("repeats", [0, 1, 2000])
@pytest.mark.parametrize("texts", [["b", None, " a", "", "a", "b"], [None] * 6])
def test_text_has_the_same_levels_in_every_library(texts, repeats):
    expected = [(text or "").strip() or None for text in texts] * repeats
    arrow = pa.chunked_array([texts] * min(repeats, 1) + [texts * max(repeats - 1, 0)], pa.string())
    polars = pl.Series(texts * repeats, dtype=pl.String)
    for column in arrow, arrow.cast(pa.large_string()), polars, polars.cast(pl.Categorical):
        factor = to_value(column)
        assert [factor.levels[code] if code >= 0 else None for code in factor.codes] == expected
