"""Numbers keep their values, whatever their type and units."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from lmpy import DataError, lm, model_matrix

from ..support import assert_same_fit, simulated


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
