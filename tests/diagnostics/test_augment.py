"""The table of rows with their fitted values."""

import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from lmpy import lm

from ..support import simulated

DATA = simulated(rows=120)


@pytest.mark.parametrize("holder", [pd.DataFrame, dict, pl.DataFrame])
def test_augment_on_new_rows(holder):
    fit = lm("y ~ x", DATA)
    table = fit.augment(holder({"x": [0.0, 1.0], "note": ["p", "q"]}))
    assert list(table) == ["x", "note", ".fitted"]
    assert_allclose(table[".fitted"], fit.coef.cumsum())
