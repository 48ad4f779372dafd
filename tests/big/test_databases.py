"""What DuckDB and Ibis hand over means what it meant in the database."""

import duckdb
import numpy as np
import pandas as pd
import pytest

from lmpy import DataError, LmpyError, biglm, lm

from ..support import assert_same_fit


@pytest.fixture
def sql():
    with duckdb.connect() as connection:
        yield connection.sql


@pytest.mark.parametrize(
    "wait",
    ["to_hours(i * 5)", "to_days((i * 4000)::int) - to_microseconds(i)", "if(i % 9 = 0, null, to_minutes(-i))"],
)
def test_an_interval_is_one_duration(sql, wait):
    rows = sql(f"select {wait} wait, i * 5 / 24 + sin(i) y from range(100) t(i)")
    seconds = rows.project("epoch(wait) wait, y").df()
    assert_same_fit(biglm("y ~ wait", rows), lm("y ~ wait", seconds))
    assert_same_fit(lm("y ~ wait", rows.arrow(30).read_all()[7:]), lm("y ~ wait", seconds[7:]))


def test_an_interval_of_months_is_refused_and_the_advice_works(sql):
    rows = sql("select to_months(i::int) wait, i + sin(i) y from range(100) t(i)")
    with pytest.raises(DataError, match=r"'wait'.*months.*epoch\(\)"):
        biglm("y ~ wait", rows)
    assert biglm("y ~ wait", rows.project("epoch(wait) wait, y")).rank == 2


@pytest.mark.parametrize("end", ["infinity", "-infinity"])
@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamptz", "timestamp_s", "timestamp_ms", "timestamp_ns"])
def test_an_infinite_time_is_infinite(sql, kind, end):
    day = f"if(i = 7, '{end}'::{kind}, (date '2024-01-01' + i::int)::timestamp::{kind})"
    rows = sql(f"select {day} t, i, i + sin(i) y from range(100) r(i)")
    table = rows.arrow().read_all()
    for fit, data in ((biglm, rows), (lm, table)):
        with pytest.raises(DataError, match="infinite"):
            fit("y ~ t", data)
        assert_same_fit(fit("y ~ t", data, subset="is.finite(t)"), biglm("y ~ t", rows.filter("i != 7")))
    assert lm("y ~ i", table, subset="t > '2024-02-20'").nobs == 49 + (end == "infinity")


@pytest.mark.parametrize("formula", ["y ~ log(x)", "y ~ factor(x)", "y ~ median(x)", "y ~ log(abs(x - 700000))"])
@pytest.mark.parametrize("opened", [False, True])
def test_a_failed_fit_frees_the_connection(sql, formula, opened):
    """It shows in DuckDB 2, while something holds the traceback, as a notebook does."""
    rows = sql("select i::double x, sin(i) y from range(1500000) t(i)")
    with pytest.raises(LmpyError) as held:
        biglm(formula, (lambda: rows.arrow(100_000)) if opened else rows)
    assert biglm("y ~ log(x + 1)", rows).nobs == 1_500_000
    assert held.tb


def test_an_ibis_timestamp_keeps_its_zone():
    """The schema has the zone, but the batches are in UTC."""
    t = pd.date_range("2024-01-01 03:00", periods=70, freq="D", tz="Asia/Tokyo")
    data = pd.DataFrame({"t": t, "y": 10.0 * (t.day_of_week == 0) + np.sin(np.arange(70))})
    fit = biglm("y ~ 0 + weekday(t)", pytest.importorskip("ibis").memtable(data))
    assert fit.coef.idxmax() == "weekday(t)Mon"
    assert_same_fit(fit, lm("y ~ 0 + weekday(t)", data))
    assert fit.predict(data[:1]).item() == pytest.approx(data.y[::7].mean())


def test_an_ibis_interval_is_one_duration():
    data = pd.DataFrame({"wait": pd.to_timedelta(np.arange(70) * 5, "h"), "y": np.sin(np.arange(70))})
    assert_same_fit(biglm("y ~ wait", pytest.importorskip("ibis").memtable(data)), lm("y ~ wait", data))


def test_a_failed_fit_frees_the_connection_of_ibis():
    connection = pytest.importorskip("ibis").duckdb.connect()
    rows = connection.sql("select i::double x, sin(i) y from range(1500000) t(i)")
    with pytest.raises(DataError) as held:
        biglm("y ~ log(x)", rows)
    assert biglm("y ~ log(x + 1)", rows).nobs == 1_500_000
    assert held.tb
