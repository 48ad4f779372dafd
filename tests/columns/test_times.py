"""Dates, moments and durations as numbers and as levels."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from lmpy import DataError, lm, model_matrix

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


def test_distant_dates_can_be_levels():
    days = [datetime.date(1600, 1, 1), datetime.date(2024, 2, 29), datetime.date(9999, 12, 31)]
    assert list(model_matrix("~ 0 + factor(t)", {"t": days})) == [f"factor(t){day}" for day in days]
