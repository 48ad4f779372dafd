"""Whether a table's rows can be taken to be in order of time, when no time was named.

`newey_west`, `dwtest` and `bgtest` pair each row with its neighbours. The table may show when its rows were observed:
by dates in a column or the index, or by a predictor that is a run of whole numbers, as years are. If none of those
is in the order of the rows, the table is probably shuffled or holds several series. But they could be birthdays or
ranks, which say nothing of the order, so they are never sorted by unasked. The user has to choose.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import DataError
from lmpy.data.table import Columns, Table
from lmpy.data.values import PLAIN_NUMBERS, TIMES, Factor, Numbers, Value
from lmpy.design.frame import ModelFrame
from lmpy.design.snapshot import Snapshot
from lmpy.formula.syntax import names_in
from lmpy.formula.terms import Terms

INDEXES_OF_TIMES = ("date", "datetime", "datetime64", "period", "timedelta64")


class Time(NamedTuple):
    """A column that may be the time: its name, how to pass it as an option, and its values on all the rows."""

    name: str
    spelt: str
    values: pd.Index


def _dates(columns: dict[str, Value]) -> Iterator[Time]:
    """Yield the columns that hold dates, also as text such as 2020-01-31."""
    for name, value in columns.items():
        if not isinstance(value, Factor):
            if value.kind in TIMES and value.values.ndim == 1:
                yield Time(name, f'"{name}"', pd.Index(value.values))
        elif value.levels and all(re.match(r"\d{4}-\d\d-\d\d", level) for level in value.levels):
            dates = pd.to_datetime(list(value.levels), format="ISO8601", errors="coerce", utc=True)
            yield Time(name, f'pd.to_datetime(data["{name}"])', dates[value.codes].where(~value.missing()))


def _index_dates(index: pd.Index) -> Iterator[Time]:
    """Yield the levels of the index that hold dates."""
    for place in range(index.nlevels):
        level = index.get_level_values(place)
        if level.inferred_type in INDEXES_OF_TIMES:
            spelt = "data.index" + (f".get_level_values({place})" if index.nlevels > 1 else "")
            yield Time("the index", spelt, level)


def _unused_dates(fitted: Columns, snapshot: Snapshot) -> Iterator[Time]:
    """Yield the dates among the columns that the fit did not use. They are read one at a time, and none is kept."""
    table = Table({} if snapshot.data is None else snapshot.data)
    for name in table.names:
        if name not in fitted.values:
            with suppress(DataError):  # A column that no model could use, such as one of lists.
                column = table.read([name])
                if column.size == fitted.size:
                    yield from _dates(column.values)


def _runs(terms: Terms, frame: ModelFrame, units: Array) -> Iterator[Time]:
    """Yield the predictors that are whole numbers with no repeat in a unit, and fill nine tenths of their range."""
    chosen = slice(None) if frame.chosen is None else frame.chosen
    for name in dict.fromkeys(name for node in terms.predictors.values() for name in names_in(node)):
        value = frame.columns.values.get(name)
        if not (isinstance(value, Numbers) and value.kind in PLAIN_NUMBERS and value.values.ndim == 1):
            continue
        if np.any(np.floor(value.values) < value.values):
            continue
        series = pd.DataFrame({"unit": units[chosen], "time": value.values[chosen]}).dropna()
        span = series["time"].max() - series["time"].min() + 1
        if 2 < span <= series["time"].nunique() / 0.9 and not series.duplicated().any():
            yield Time(name, f'"{name}"', pd.Index(value.values))


def require_time_order(
    terms: Terms,
    frame: ModelFrame,
    snapshot: Snapshot,
    rows: Array,
    option: Literal["time", "order_by"],
    reversible: bool,
    units: Array | None = None,
) -> None:
    """Raise an error if there are times, and none rises along these `rows` of the table, within each of its `units`.

    Times may fall instead if the statistic is `reversible`: the same with the rows read backwards.
    """
    columns = frame.columns
    codes = np.zeros(columns.size, int) if units is None else units
    # A trend may have been numbered after a shuffle, so it cannot vouch for the model's own dates.
    in_model = [*_dates(columns.values), *_index_dates(columns.labels())] or _runs(terms, frame, codes)
    disordered = []
    for name, spelt, times in chain(in_model, _unused_dates(columns, snapshot)):
        ranks = pd.factorize(times[rows], sort=True)[0]
        series = pd.DataFrame({"unit": codes[rows], "time": ranks})[ranks >= 0]
        steps = series.groupby("unit")["time"].diff().dropna()
        if not steps.any() or len(series) < len(rows) / 2:
            continue  # One date for all a unit's rows, or one that most rows lack, says nothing of their order.
        if (steps > 0).all() or (reversible and (steps < 0).all()):
            return
        disordered.append((bool(series.duplicated().any()), name, spelt))
    if not disordered:
        return
    repeats, name, spelt = min(disordered, key=lambda time: time[0])  # The likeliest time is one that never repeats.
    raise _disorder_error(name, spelt, option, repeats, has_units=units is not None)


def _disorder_error(name: str, spelt: str, option: str, repeats: bool, has_units: bool) -> DataError:
    """Return the error for a time that is out of order or `repeats`, which shows both ways to mend it."""
    mend = f"pass {option}={spelt}"
    row_order = "range(len(data))"
    if has_units:
        row_order = "data.groupby(unit).cumcount()"
    elif repeats and option == "time":
        mend += ", and as unit= the column that tells the series apart"
    elif repeats:
        mend = f"test one series at a time, with {option}={spelt}"
    return DataError(
        f"The rows would be taken to be in order of time, but {name} "
        f"{'repeats' if repeats else 'does not rise from row to row'}{' within a unit' if has_units else ''}. "
        f"If that is when each row was observed, {mend}. If it is something else, such as a birthday or a rank, and "
        f"the rows are in order as they stand, pass {option}={row_order}."
    )
