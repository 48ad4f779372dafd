"""Counting time in periods: from a column of dates or numbers to its step, and each row's number of steps.

The step is the shortest gap between two times, measured on the calendar, and every other gap must be a multiple
of it. These month ends are 29 and 61 days apart, which is one month and two:

>>> import pandas as pd
>>> from lmpy.data.convert import to_value
>>> ends = to_value(pd.to_datetime(["2024-01-31", "2024-02-29", "2024-04-30"]))
>>> periods, step = count_periods(ends, "date")
>>> periods.tolist(), step
([0, 1, 3], '1 month')
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import DataError
from lmpy.data.times import wall_clock
from lmpy.data.values import IN_SECONDS, PLAIN_NUMBERS, TIMES, Numbers, Value, describe

DAY = 86400
SECONDS = {"day": DAY, "hour": 3600, "minute": 60, "second": 1}

# The share of a step by which a gap may be off, as when months are written 1990.083 and 1990.167.
SLACK = 0.02


def count_periods(time: Value, name: str) -> tuple[Array, str]:
    """Return each time's number of steps from the first, and the step in words. No time may be missing."""
    if not isinstance(time, Numbers) or time.width != 1 or time.kind not in (*PLAIN_NUMBERS, *TIMES, "duration"):
        raise DataError(
            f"time must be dates or numbers, but {name} has {describe(time)}. "
            "Convert it with pd.to_datetime or pd.to_numeric."
        )
    distinct, places = np.unique(time.matrix[:, 0], return_inverse=True)
    if time.exact is not None and len(pd.unique(time.exact)) > len(distinct):
        # Floats merge some of these times, but not their distances from the first.
        elapsed = (time.exact - time.exact.min()).astype(float)
        return count_periods(Numbers(elapsed / 1e9, "duration") if time.kind in IN_SECONDS else Numbers(elapsed), name)
    if not np.isfinite(distinct).all():
        raise DataError(f"{name} is infinite in some rows. Leave them out.")
    if len(distinct) == 1:
        raise DataError(f"{name} is the same in every row, so it cannot put them in order. Name another time=.")
    if time.kind in PLAIN_NUMBERS and np.all(distinct == np.round(distinct)) and np.ptp(distinct) < 2**53:
        _refuse_digits_of_dates(distinct, name)
        return (distinct - distinct[0]).astype(np.int64)[places], "1"
    for clock, units in _clocks(distinct, time):
        gaps = np.diff(clock)
        step = float(gaps.min())
        if step <= 0:
            continue
        steps = np.round(gaps / step)
        if np.abs(gaps / step - steps).max() <= SLACK and steps.sum() < 1e12:
            return np.append(0, np.cumsum(steps)).astype(np.int64)[places], _in_words(step, units)
    raise DataError(
        f"{name} has no regular step, such as a day or a month, in which to count the lag. "
        "Round the times to their period, or give time= a column that numbers the periods."
    )


def _refuse_digits_of_dates(numbers: Array, name: str) -> None:
    """Raise an error for dates written as numbers: 202101 follows 202012, but they are 89 apart."""
    for form, months, days in (("%Y%m", numbers, 1), ("%Y%m%d", numbers // 100, numbers % 100)):
        is_date = (months > 150000) & (months < 250000) & (months % 100 >= 1) & (months % 100 <= 12)
        if np.all(is_date & (days >= 1) & (days <= 31)) and np.ptp(numbers // 100):
            raise DataError(
                f"{name} looks like dates written as numbers, such as {numbers[0]:.0f}, whose differences are not "
                f"lengths of time. Convert it with pd.to_datetime(..., format={form!r})."
            )


def _clocks(times: Array, column: Numbers) -> Iterator[tuple[Array, dict[str, int]]]:
    """Yield ways to measure some increasing times, the coarsest first, each with the lengths of its units."""
    if column.kind not in TIMES:
        yield times, SECONDS if column.kind == "duration" else {}
        return
    clock = wall_clock(times, column.kind, column.zone)  # On it, a day may have 23 or 25 hours.
    local = ((clock - pd.Timestamp(0).as_unit("us")) / pd.Timedelta(1, "s").as_unit("us")).to_numpy()
    days = (local // DAY).astype(np.int64)
    # One time a day, at about the same hour: where the clocks change at midnight, that day starts at 1:00.
    if np.diff(days).all() and np.ptp(local % DAY) < DAY / 2:
        dates = days.astype("M8[D]")
        months = dates.astype("M8[M]")
        next_months = months + np.timedelta64(1, "M")
        # The first or last working day of a month, or its first Friday, moves about within a week.
        if min(np.ptp((dates - edge.astype("M8[D]")).astype(np.int64)) for edge in (months, next_months)) < 7:
            yield months.astype(np.int64), {"year": 12, "quarter": 3, "month": 1}
        if np.is_busday(dates).all() and np.diff(days).min() == 1 and days[-1] - days[0] > 4:
            yield np.busday_count(dates[0], dates), {"business day": 1}
        yield days, {"week": 7, "day": 1}
    if np.diff(local).min() > np.diff(times).min() + 1:
        yield local, SECONDS  # Readings at the even hours are one hour apart just once, when the clocks go forward.
    if column.kind == "datetime":
        yield times, SECONDS
    yield local, SECONDS


def _in_words(step: float, units: dict[str, int]) -> str:
    """Return the step in words, in the longest unit that divides it."""
    for unit, length in units.items():
        if step % length == 0 or length == 1:
            return f"{step / length:.4g} {unit}{'' if step == length else 's'}"
    return f"{step:.4g}"
