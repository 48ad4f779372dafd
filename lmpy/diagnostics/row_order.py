"""The order in which a test of serial correlation takes the rows, and what it must say about that order."""

import numpy as np
import pandas as pd

from lmpy.columns.convert import to_value
from lmpy.columns.table import row_vector
from lmpy.columns.values import TIMES, Factor, Numbers, Value, describe
from lmpy.design.frame import ModelFrame
from lmpy.design.snapshot import FittedTable, Snapshot
from lmpy.errors import DataError, count, warn
from lmpy.formula.syntax import name_node
from lmpy.linalg.blas import Array
from lmpy.typing import RowOption


def row_order(frame: ModelFrame, used: Array, snapshot: Snapshot, order_by: RowOption) -> tuple[Array, tuple[str, ...]]:
    """What sorts the `used` rows of the frame, and a note if rows of the data are left out between them."""
    places = (np.arange(frame.size) if frame.kept is None else frame.kept)[used]
    if order_by is None:
        _warn_if_unsorted(frame, places)
        order, times = np.arange(len(places)), np.arange(frame.columns.size, dtype=float)
    else:
        times = _ranks(_read(frame, snapshot, order_by))
        _refuse_unordered(times[places])
        order = np.argsort(times[places])
    left_out = times if frame.chosen is None else times[frame.chosen]
    left_out = left_out[~np.isin(left_out, times[places])]
    if gaps := int(np.sum((times[places].min() < left_out) & (left_out < times[places].max()))):
        return order, (f"The series lacks {count(gaps, 'row')}. Rows on either side of a gap count as neighbours.",)
    return order, ()


def _read(frame: ModelFrame, snapshot: Snapshot, order_by: RowOption) -> Value:
    """A value for each row of the data."""
    if isinstance(order_by, str):
        table = FittedTable(frame.columns, snapshot, "Pass the times themselves as order_by=.")
        if order_by not in table:
            raise name_node(order_by).span.error(f"There is no column named {order_by!r}.{table.hint(order_by)}")
        return table.read([order_by]).values[order_by]
    if isinstance(order_by, pd.Series) and frame.kept is not None and order_by.index.equals(frame.index):
        places = np.full(frame.columns.size, -1)  # Such as the fitted values, which lack the dropped rows.
        places[frame.kept] = np.arange(frame.size)
        return Numbers(np.append(_ranks(to_value(order_by)), np.nan)[places])
    return row_vector(frame.columns, order_by, "order_by")


def _ranks(value: Value) -> Array:
    """Numbers in the order of the values, with NaN where one is missing."""
    if isinstance(value, Factor):
        if value.text or not (value.ordered or value.order in ("declared", "numeric")):
            raise DataError("order_by is text, whose order is not that of time. Convert it to dates or numbers.")
        codes = value.codes
    elif value.width == 1:
        codes = pd.factorize(np.ravel(value.values if value.exact is None else value.exact), sort=True)[0]
    else:
        raise DataError(f"order_by must be one column, not {describe(value)}.")
    return np.where(value.missing(), np.nan, codes)


def _refuse_unordered(times: Array) -> None:
    if missing := int(np.isnan(times).sum()):
        raise DataError(f"order_by is missing in {count(missing, 'fitted row')}. Fit without those rows.")
    if repeats := len(times) - len(np.unique(times)):
        raise DataError(
            f"order_by repeats an earlier value in {count(repeats, 'row')}, so it does not say which row follows "
            "which. Test each series by itself, or sort the table as you want it and leave order_by out."
        )


def _warn_if_unsorted(frame: ModelFrame, places: Array) -> None:
    """Dates in the model or the index that do not rise suggest a shuffled table, or several series in one."""
    times: dict[str, pd.Index] = {
        name: pd.Index(value.values[places])
        for name, value in frame.columns.values.items()
        if isinstance(value, Numbers) and value.kind in TIMES and value.values.ndim == 1
    }
    if isinstance(index := frame.columns.labels(places), pd.DatetimeIndex | pd.PeriodIndex):
        times["the index"] = index
    if times and not any(each.is_monotonic_increasing and each.is_unique for each in times.values()):
        warn(
            f"The rows are tested in the table's order, but the times in {' and '.join(times)} do not rise from row "
            "to row. Pass the times as order_by=, or order_by=range(len(data)) to keep the table's order."
        )
