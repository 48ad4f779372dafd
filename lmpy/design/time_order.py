"""Whether a table's rows can be taken to be in order of time, when no time was named.

`newey_west`, `dwtest` and `bgtest` pair each row with its neighbours. If the model or the index has dates, and none
of them runs in the order of the rows, the table is probably shuffled or holds several series. But the dates could be
birthdays, which say nothing of the order, so they are never sorted by unasked. The user has to choose.
"""

import re
from collections.abc import Iterator
from typing import Literal

import pandas as pd

from lmpy.columns.table import Columns
from lmpy.columns.values import TIMES, Factor
from lmpy.errors import DataError
from lmpy.linalg.blas import Array

INDEXES_OF_TIMES = ("date", "datetime", "datetime64", "period", "timedelta64")


def _times(columns: Columns) -> Iterator[tuple[str, str, pd.Index]]:
    """Each column of times: its name, how to pass it as an option, and its values on all the table's rows."""
    for name, value in columns.values.items():
        if not isinstance(value, Factor):
            if value.kind in TIMES and value.values.ndim == 1:
                yield name, f'"{name}"', pd.Index(value.values)
        elif value.levels and all(re.match(r"\d{4}-\d\d-\d\d", level) for level in value.levels):
            dates = pd.to_datetime(list(value.levels), format="ISO8601", errors="coerce", utc=True)
            yield name, f'pd.to_datetime(data["{name}"])', dates[value.codes].where(~value.missing())
    index = columns.labels()
    for place in range(index.nlevels):
        if (level := index.get_level_values(place)).inferred_type in INDEXES_OF_TIMES:
            yield "the index", "data.index" + (f".get_level_values({place})" if index.nlevels > 1 else ""), level


def require_time_order(
    columns: Columns, rows: Array, option: Literal["time", "order_by"], reversible: bool, units: Array | None = None
) -> None:
    """Raise an error if there are times, and none rises along these `rows` of the table, within each of their `units`.

    Times may fall instead if the statistic is `reversible`: the same with the rows read backwards.
    """
    disordered = []
    for name, spelt, times in _times(columns):
        ranks = pd.factorize(times[rows], sort=True)[0]
        if ranks.max() < 1:
            continue  # One date for all the rows says nothing of their order.
        series = pd.DataFrame({"unit": 0 if units is None else units, "time": ranks})[ranks >= 0]
        steps = series.groupby("unit")["time"].diff().dropna()
        if (steps > 0).all() or (reversible and (steps < 0).all()):
            return
        disordered.append((bool(series.duplicated().any()), name, spelt))
    if not disordered:
        return
    repeats, name, spelt = min(disordered, key=lambda each: each[0])  # The likeliest time is one that never repeats.
    mend, own_order = f"pass {option}={spelt}", "range(len(data))"
    if units is not None:
        own_order = "data.groupby(unit).cumcount()"
    elif repeats and option == "time":
        mend += ", and as unit= the column that tells the series apart"
    elif repeats:
        mend = f"test one series at a time, with {option}={spelt}"
    raise DataError(
        f"The rows would be taken to be in order of time, but {name} "
        f"{'repeats' if repeats else 'does not rise from row to row'}{'' if units is None else ' within a unit'}. "
        f"If that is when each row was observed, {mend}. If it is some other date, such as a birthday, and the rows "
        f"are in order as they stand, pass {option}={own_order}."
    )
