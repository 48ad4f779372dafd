"""Rows go by position, and are never misaligned."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lmpy import DataError, lm

from ..support import assert_same_fit, simulated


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
