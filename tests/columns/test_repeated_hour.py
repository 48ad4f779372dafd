"""When clocks go back an hour repeats, and the two instants that a clock shows alike are two labels."""

import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from lmpy import DataError, biglm, lm, load, model_matrix

# In Paris these are 01:30, 02:30, 02:30 again and 03:30.
TIMES = pd.date_range("2023-10-28 23:30", periods=4, freq="h", tz="UTC").tz_convert("Europe/Paris").repeat(6)
MEANS = np.repeat([1.0, 2, 6, 9], 6)
DATA = pd.DataFrame({"t": TIMES, "x": np.sin(np.arange(24.0)), "g": list("ab") * 12, "hour": np.repeat(range(4), 6)})
DATA["y"] = MEANS + np.tile([-1, 0, 1], 8)
WITH_CATEGORIES = DATA.assign(c=pd.Categorical(TIMES))


@pytest.mark.parametrize("holder", [pd.DataFrame, pl.from_pandas, pa.table])
def test_each_instant_has_its_own_mean(holder):
    assert_allclose(lm("y ~ factor(t)", holder(DATA)).fitted, MEANS)


@pytest.mark.parametrize("formula", ["y ~ factor(t)", "y ~ c", "y ~ 1 | t", "y ~ 1 | c"])
def test_a_label_does_not_depend_on_the_other_rows(formula, tmp_path):
    fit = lm(formula, WITH_CATEGORIES)
    fit.save(tmp_path / "fit.json")
    chunks = [WITH_CATEGORIES[start : start + 6] for start in (12, 0, 18, 6)]
    for model in (fit, load(tmp_path / "fit.json"), biglm(formula, chunks)):
        assert_allclose([model.predict(WITH_CATEGORIES[row : row + 1]).item() for row in (6, 12)], [2, 6])


def test_the_other_instant_is_a_level_that_was_not_seen():
    with pytest.raises(DataError, match="did not see"):
        lm("y ~ factor(t)", DATA[:12]).predict(DATA[12:13])


@pytest.mark.parametrize("fraction", ["0s", "250ms", "1ns"])
def test_clusters_and_absorbed_levels_are_those_of_the_instants(fraction):
    data = DATA.assign(t=DATA.t + pd.Timedelta(fraction))
    assert_allclose(lm("y ~ x", data, cluster="t").vcov(), lm("y ~ x", data, cluster="hour").vcov())
    assert_allclose(lm("y ~ x | t", data).predict(data), lm("y ~ x + factor(hour)", data).fitted)


@pytest.mark.parametrize(
    ("zone", "start"), [("Europe/Paris", "2023-10-28 23:30"), ("America/Havana", "2023-11-05 03:30")]
)
def test_levels_are_in_the_order_of_time(zone, start):
    times = pd.date_range(start, periods=7, freq="30min", tz="UTC").tz_convert(zone)
    assert_allclose(model_matrix("~ 0 + factor(t)", {"t": times[::-1]}), np.eye(7)[::-1])


def test_only_a_repeated_time_shows_its_offset():
    clocks = ["01:30:00", "02:30:00 (UTC+0200)", "02:30:00 (UTC+0100)", "03:30:00"]
    assert list(model_matrix("~ 0 + factor(t)", DATA)) == [f"factor(t)2023-10-29 {clock}" for clock in clocks]


def test_distant_times_with_a_zone_can_be_levels():
    times = [datetime.datetime(year, 1, 5, 12, tzinfo=ZoneInfo("Europe/Paris")) for year in (2000, 9000)]
    table = {"t": pa.array(times, pa.timestamp("us", "Europe/Paris"))}
    assert list(model_matrix("~ 0 + factor(t)", table)) == [f"factor(t){year}-01-05 12:00:00" for year in (2000, 9000)]


@pytest.mark.parametrize("name", ["factor", "categorical", "interaction"])
def test_a_file_of_format_1_still_pools_the_two_instants(name):
    """These files were saved by 0.2.0 from fits to these rows, with one level for 02:30."""
    fit = load(Path(__file__).parents[1] / f"data/repeated_hour/{name}.json")
    assert_allclose(fit.predict(WITH_CATEGORIES), np.repeat([1, 4, 4, 9], 6))
