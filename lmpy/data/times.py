"""Times are held as numbers. This turns them back into pandas' times, and names their units.

A date counts days from 1970, a datetime seconds, and a period whole periods of its own frequency:

>>> import numpy as np
>>> from lmpy.data.times import time_index, time_unit, wall_clock
>>> time_index(np.array([0.0, 5.0]), "period", "Q-DEC").astype(str).tolist(), time_unit("period", "Q-DEC")
(['1970Q1', '1971Q2'], 'quarter')
>>> wall_clock(np.array([0.0]), "datetime", "Asia/Tokyo")[0]
Timestamp('1970-01-01 09:00:00')
"""

from typing import Any

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import DataError

UNITS = {"date": "day", "datetime": "second", "duration": "second"}
# pandas' code for each frequency, from the longest to the shortest.
PERIOD_UNITS = {
    "Y": "year",
    "Q": "quarter",
    "M": "month",
    "W": "week",
    "B": "business day",
    "D": "day",
    "h": "hour",
    "min": "minute",
    "s": "second",
    "ms": "millisecond",
    "us": "microsecond",
    "ns": "nanosecond",
}
NOT_A_TIME = np.iinfo(np.int64).min
# The name of the zone of a column whose datetimes are on different clocks.
SEVERAL_ZONES = "several zones"


def time_unit(kind: str, zone: Any) -> str | None:
    """Name what adding 1 to a time adds, or return None if this is no time. Periods of "2M" count single months."""
    return PERIOD_UNITS[zone.lstrip("0123456789").partition("-")[0]] if kind == "period" else UNITS.get(kind)


def time_index(values: Array, kind: str, zone: Any, nanoseconds: Array | None = None) -> pd.Index:
    """Return times as a pandas index, with NaT for NA. A fraction of a period is in that period."""
    counts = np.floor(values) if kind == "period" else np.round(values * (86400e6 if kind == "date" else 1e6))
    known = np.abs(counts) < 2.0**63
    whole = np.full(counts.shape, NOT_A_TIME)
    whole[known] = (counts if nanoseconds is None else nanoseconds)[known]
    unit = "us" if nanoseconds is None else "ns"
    if kind == "period":
        return pd.PeriodIndex(pd.arrays.PeriodArray(whole, dtype=pd.PeriodDtype(zone)))
    if kind == "duration":
        return pd.TimedeltaIndex(whole.view(f"m8[{unit}]"))
    return pd.DatetimeIndex(whole.view(f"M8[{unit}]"), tz="UTC").tz_convert(zone)


def wall_clock(values: Array, kind: str, zone: Any) -> pd.DatetimeIndex:
    """Return what a clock and a calendar in the times' own zone would show. A period gives its start."""
    if str(zone) == SEVERAL_ZONES:
        raise DataError(
            "These datetimes are in several zones, so they have no one calendar. Put them in one, with "
            "pd.to_datetime(column, utc=True).dt.tz_convert(zone)."
        )
    times = time_index(values, kind, zone)
    return times.to_timestamp() if isinstance(times, pd.PeriodIndex) else pd.DatetimeIndex(times).tz_localize(None)
