"""year(), quarter(), month() and weekday(), and times in the user's own functions."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from lmpy import LmpyError, biglm, lm, model_matrix
from lmpy.inference.coefficients import slope_units

TIMES = pd.date_range("2021-03-31 23:30", periods=120, freq="10D", tz="America/Lima")
DATA = pd.DataFrame({"t": TIMES, "y": np.sin(np.arange(120.0)) + np.arange(120) / 30, "g": list("abb") * 40})
BY_HAND = DATA.assign(yr=TIMES.year, m=TIMES.month, q=TIMES.quarter, w=TIMES.day_of_week)
SEASONAL = "y ~ year(t) + month(t) + weekday(t)"
EXPECTED = lm("y ~ yr + factor(m) + factor(w)", BY_HAND)


@pytest.mark.parametrize(
    "column",
    [
        TIMES,
        TIMES.as_unit("s").tz_localize(None),
        list(TIMES.to_pydatetime()),
        list(TIMES.date),
        TIMES.tz_localize(None).to_period("D"),
        pl.Series(list(TIMES.date)),
        pl.Series(TIMES.tz_localize(None).to_numpy()).dt.replace_time_zone("Asia/Tokyo"),
        pa.array(TIMES),
        pa.array(list(TIMES.date)),
    ],
)
def test_every_kind_of_time_is_read_on_its_own_calendar(column):
    fit = lm(SEASONAL, {"t": column, "y": DATA["y"].to_numpy()})
    assert_allclose(fit.coef, EXPECTED.coef, rtol=1e-9)
    assert list(fit.coef.index[[1, 2, 12, 13, 18]]) == [
        *("year(t)", "month(t)Feb", "month(t)Dec", "weekday(t)Tue", "weekday(t)Sun")
    ]


def test_new_rows_are_read_in_the_zone_of_the_fit():
    new = {"t": TIMES.tz_convert("Asia/Tokyo").as_unit("ms")[:9].insert(9, pd.NaT)}
    assert_allclose(lm(SEASONAL, DATA).predict(new), [*EXPECTED.fitted[:9], np.nan])


def test_chunks_that_are_read_once_need_not_have_every_season():
    fit = biglm(SEASONAL, (DATA[i : i + 7] for i in range(0, 120, 7)))
    assert_allclose(fit.coef, EXPECTED.coef, rtol=1e-8)


def test_chunks_must_share_a_clock_only_where_it_is_read():
    chunks = [DATA[:60], DATA[60:].assign(t=TIMES[60:].tz_convert("UTC"))]
    assert_allclose(biglm("y ~ t", chunks).coef, lm("y ~ t", DATA).coef)
    with pytest.raises(LmpyError, match="one zone"):
        biglm(SEASONAL, chunks)


def test_a_season_is_numbered_by_the_calendar_whichever_occur():
    columns = model_matrix("~ 0 + as.numeric(month(t)) + as.numeric(quarter(pmax(t, min(t))))", DATA[:9])
    assert_allclose(columns, BY_HAND[["m", "q"]][:9])


def test_datetimes_on_several_clocks_have_no_calendar():
    mixed = [datetime.datetime.fromisoformat(t) for t in ("2024-01-01T00:00+01:00", "2024-07-01T00:00+02:00")]
    assert np.ptp(model_matrix("~ t", {"t": mixed})["t"].to_numpy()) == 182 * 86400 - 3600
    with pytest.raises(LmpyError, match="several zones"):
        model_matrix("~ month(t)", {"t": mixed})


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("month(y)", "needs dates"),
        ("month(g)", "as.Date"),
        ("I(month(t) == 12)", "never '12'"),
        ('I(weekday(t) %in% c("Sat", "Sunday"))', "never 'Sunday'"),
    ],
)
def test_mistakes(term, message):
    with pytest.raises(LmpyError, match=message):
        model_matrix(f"~ {term}", DATA)


@pytest.mark.parametrize("column", [TIMES, list(TIMES.date), TIMES.tz_localize(None).to_period("D")])
def test_a_function_gets_times(column):
    env = {"day": lambda t: t.day, "after": lambda t, start: t.year > start.year}
    fit = lm("y ~ day(t) + after(t, min(t))", {"t": column, "y": DATA["y"].to_numpy()}, env=env)
    expected = lm("y ~ d + I(yr > 2021)", BY_HAND.assign(d=TIMES.day))
    assert_allclose(fit.predict({"t": column[50:55]}), expected.fitted[50:55])


@pytest.mark.parametrize(
    ("right", "sentences"),
    [
        ("t * g", ["Slopes are per second of t. A day is 86,400 seconds."]),
        ("as.Date(t) + month(t)", ["Slopes are per day of as.Date(t)."]),
        ("I(p - min(p))", ["Slopes are per month of I(p - min(p))."]),
        ("year(t) + scale(t) + factor(p) + I(as.numeric(t) / 86400)", []),
    ],
)
def test_the_unit_of_a_slope(right, sentences):
    fit = lm(f"y ~ {right}", DATA.assign(p=TIMES.tz_localize(None).to_period("M")))
    assert slope_units(fit._fit.design) == sentences


@pytest.mark.parametrize(
    "column", [TIMES, TIMES.tz_localize(None), list(TIMES.date), TIMES.tz_localize(None).to_period("D")]
)
@pytest.mark.parametrize("function", ["year", "quarter", "month", "weekday", "as.Date", "as.POSIXct", "day"])
@pytest.mark.parametrize("infinity", [np.inf, -np.inf])
def test_an_infinite_time_is_refused_and_a_missing_one_is_dropped(column, function, infinity):
    formula = f"y ~ {function}(t + shift)"
    env = {"day": lambda t: t.day.where(t.notna())}  # pandas gives -1 for the day of a missing period.
    good = DATA.assign(t=column, shift=[np.nan] + [0.0] * 119)
    bad = good.assign(shift=[np.nan, infinity] + [0.0] * 118)
    fit = lm(formula, good, env=env)
    assert fit.nobs == 119
    for door in (lambda: lm(formula, bad, env=env), lambda: biglm(formula, [bad], env=env), lambda: fit.predict(bad)):
        with pytest.raises(LmpyError, match=r"infinite.* in 1 row"):
            door()


def test_a_time_beyond_the_calendar_is_refused():
    with pytest.raises(LmpyError, match="too far off for a calendar, in 2 rows"):
        lm("y ~ month(t + shift)", DATA.assign(shift=[1e18] * 2 + [0.0] * 118))
