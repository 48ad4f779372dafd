"""The parts of a date: year() is a number, and quarter(), month() and weekday() are factors in calendar order.

>>> import pandas as pd
>>> from lmpy import model_matrix
>>> days = pd.to_datetime(["2023-12-31", "2024-02-29", "2024-04-01"])
>>> model_matrix("~ 0 + year(day) + month(day)", {"day": days})
   year(day)  month(day)Feb  month(day)Apr  month(day)Dec
0     2023.0            0.0            0.0            1.0
1     2024.0            1.0            0.0            0.0
2     2024.0            0.0            1.0            0.0
"""

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import DataError, count
from lmpy.data.times import PERIOD_UNITS, time_index, time_unit, wall_clock
from lmpy.data.values import TIMES, Factor, Numbers, Value, as_vector, describe
from lmpy.formula.functions.registry import register

# Written out, since the names that strftime gives depend on the machine's locale.
SEASONS = {
    "quarter": ("Q1", "Q2", "Q3", "Q4"),
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
}
CALENDAR = ("year", *SEASONS)
LONGEST_FIRST = list(PERIOD_UNITS.values())


def refuse_beyond_calendar(x: Numbers, times: pd.Index) -> None:
    """Refuse values of x that pandas made NaT in `times`, since they would pass for missing."""
    if rows := int(np.count_nonzero(times.isna()) - np.count_nonzero(np.isnan(x.values))):
        raise DataError(
            f"The time is infinite, or too far off for a calendar, in {count(rows, 'row')}. "
            "Replace those times with NaN, or leave those rows out of the data."
        )


def on_calendar(x: Numbers) -> pd.DatetimeIndex:
    """Return what a clock and a calendar in the zone of x would show. A period gives its start."""
    times = wall_clock(as_vector(x), x.kind, x.zone)
    refuse_beyond_calendar(x, times)
    return times


def _part(x: Value, part: str, longest: str) -> Array:
    """Return one part of each time, such as its month. A period has it only if its unit is no longer than `longest`."""
    if x.missing().all():  # A chunk of nothing but NA has no kind.
        return np.full(len(x), np.nan)
    if isinstance(x, Factor) or x.kind not in TIMES:
        mend = "as.Date() around year-month-day text" if isinstance(x, Factor) else "factor() for numbered seasons"
        raise DataError(
            f"This needs dates, datetimes or periods, but has {describe(x)}. "
            f"Convert the column with pd.to_datetime(..., format=), or write {mend}."
        )
    field = "day_of_week" if part == "weekday" else part
    if x.kind != "period":
        return np.asarray(getattr(on_calendar(x), field), float)
    unit = time_unit(x.kind, x.zone)
    if unit in LONGEST_FIRST[: LONGEST_FIRST.index(longest)]:
        raise DataError(f"Each of these periods is a {unit}, so it has no one {part}.")
    # The year of 2024Q1 is 2024, even where that is a fiscal year that began in 2023.
    field = "qyear" if (part, unit) == ("year", "quarter") else field
    periods = time_index(as_vector(x), x.kind, x.zone)
    refuse_beyond_calendar(x, periods)
    return np.where(x.missing(), np.nan, getattr(periods, field))


def _season(name: str, places: Array) -> Factor:
    """Return a factor of seasons with all its levels declared, so that every chunk and new row numbers them alike."""
    return Factor(np.nan_to_num(places, nan=-1).astype(np.intp), SEASONS[name])


@register("year")
def year(x: Value) -> Numbers:
    return Numbers(_part(x, "year", "year"), "integer")


@register("quarter")
def quarter(x: Value) -> Factor:
    return _season("quarter", _part(x, "quarter", "quarter") - 1)


@register("month")
def month(x: Value) -> Factor:
    return _season("month", _part(x, "month", "month") - 1)


@register("weekday")
def weekday(x: Value) -> Factor:
    return _season("weekday", _part(x, "weekday", "business day"))
