"""Reading the columns that a model needs from a table of pandas, polars or Arrow, or from a mapping."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from lmpy.errors import DataError
from lmpy.formula.convert import as_list, is_instance, to_value
from lmpy.formula.values import Numbers, Value
from lmpy.linalg.blas import Array


@dataclass(slots=True)
class Columns:
    """Some columns of a table.

    Attributes
    ----------
    index : pandas' labels for the rows, if the table had any.
    incomplete : the rows with a gap in a column that was read only to find its gaps.
    """

    values: dict[str, Value]
    size: int
    index: pd.Index | None = None
    incomplete: Array | None = None

    def labels(self, rows: Array | None = None) -> pd.Index:
        if self.index is None:
            return pd.RangeIndex(self.size) if rows is None else pd.Index(rows)
        return self.index.view() if rows is None else self.index.take(rows)

    def take(self, rows: Array) -> "Columns":
        values = {name: value.take(rows) for name, value in self.values.items()}
        return Columns(values, len(rows), None, None if self.incomplete is None else self.incomplete[rows])

    def copied(self) -> "Columns":
        """With numbers of its own, which no later edit of the table can reach. Factors have theirs already."""
        numbers = {name: value for name, value in self.values.items() if isinstance(value, Numbers)}
        sources = [value.values for value in numbers.values()]
        copies = [source.copy("K") for source in sources] if self.size < 50_000 else _copy_long(sources)
        own = {
            name: Numbers(copy, v.kind, v.names, v.zone, v.exact) for (name, v), copy in zip(numbers.items(), copies)
        }
        return Columns(self.values | own, self.size, self.index, self.incomplete)


def _copy_long(sources: list[Array]) -> list[Array]:
    """One allocation gets large pages, and copying by blocks reads a row-major table only once."""
    widths = [source[0].size for source in sources]
    store = np.empty((len(sources[0]) if sources else 0, sum(widths)), order="F")
    starts = np.cumsum([0, *widths])
    copies = [
        store[:, start] if source.ndim == 1 else store[:, start : start + width]
        for source, start, width in zip(sources, starts, widths)
    ]
    step = len(store) if all(source.flags.f_contiguous for source in sources) else 4096
    for start in range(0, len(store), step or 1):
        for source, copy in zip(sources, copies):
            copy[start : start + step] = source[start : start + step]
    return copies


class Table:
    """A table of any supported kind, with its column names as text."""

    def __init__(self, data: Any) -> None:
        if isinstance(data, pd.DataFrame):
            keys = as_list(data.columns)
        elif isinstance(data, Mapping):
            keys = list(data)
        elif is_instance(data, "pyarrow", "Table", "RecordBatch"):
            keys = data.column_names
        else:
            data = _eager_frame(data)
            keys = data.columns
        self._data, self._keys = data, keys
        self.names = [key if type(key) is str else str(key) for key in keys]
        self._place = {name: i for i, name in enumerate(self.names)}

    def __contains__(self, name: str) -> bool:
        return name in self._place

    def read(self, names: Iterable[str], gaps_only: Collection[str] = ()) -> Columns:
        """Those of `names` that are here. The ones in `gaps_only` may hold anything."""
        wanted = [name for name in names if name in self._place]
        if len(self._place) < len(self.names):
            repeats = Counter(self.names)
            for name in wanted:
                if repeats[name] > 1:
                    raise DataError(f"{repeats[name]} columns are named {name!r}. Rename or drop all but one.")
        raw = self._raw(wanted)
        values, incomplete = {}, []
        for name, column in raw.items():
            if name in gaps_only:
                incomplete.append(_gaps(column))
                continue
            try:
                values[name] = to_value(column)
            except DataError as error:
                raise DataError(f"The column {name!r} cannot be used. {error}") from None
        if isinstance(self._data, pd.DataFrame):
            size, index = len(self._data.index), self._data.index
        else:
            size, index = self._shape_of_mapping(raw) if isinstance(self._data, Mapping) else (len(self._data), None)
        return Columns(values, size, index, np.any(incomplete, axis=0) if incomplete else None)

    def _raw(self, names: list[str]) -> dict[str, Any]:
        data, places = self._data, [self._place[name] for name in names]
        if isinstance(data, pd.DataFrame):
            return {name: _pandas_column(data, place) for name, place in zip(names, places)}
        if isinstance(data, Mapping):
            return {name: data[self._keys[place]] for name, place in zip(names, places)}
        if isinstance(data, nw.DataFrame):
            return {name: data.get_column(name).to_native() for name in names}
        return {name: data.column(place) for name, place in zip(names, places)}

    def _shape_of_mapping(self, raw: dict[str, Any]) -> tuple[int, pd.Index | None]:
        raw = raw or {name: self._data[key] for name, key in zip(self.names[:1], self._keys)}
        sizes = {name: 1 if np.isscalar(c) or not hasattr(c, "__len__") else len(c) for name, c in raw.items()}
        if len(set(sizes.values())) > 1:
            found = ", ".join(f"{name!r} has {size:,}" for name, size in list(sizes.items())[:10])
            raise DataError(f"The columns must all have one length, but {found}.")
        indexed = [(name, c.index) for name, c in raw.items() if isinstance(c, pd.Series | pd.DataFrame)]
        for name, index in indexed[1:]:
            if not index.equals(indexed[0][1]):
                raise DataError(
                    f"{indexed[0][0]!r} and {name!r} have different indexes. Align them with pd.DataFrame(data), "
                    "or pair them by position with .to_numpy()."
                )
        return next(iter(sizes.values()), 0), indexed[0][1] if indexed else None


def _eager_frame(data: Any) -> nw.DataFrame[Any]:
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return frame
    mend = (
        "Collect it first, or pass it whole to biglm."
        if isinstance(frame, nw.LazyFrame)
        else "pandas can read or build one."
    )
    raise DataError(
        f"The data must be a pandas, polars or Arrow table, or a dict of columns, not {type(data).__name__}. {mend}"
    )


def _pandas_column(frame: pd.DataFrame, place: int) -> Any:
    """Wrapping each column in a Series would be most of the time of a small fit, so ask for the bare array."""
    return frame._get_column_array(place) if hasattr(frame, "_get_column_array") else frame.iloc[:, place]


def _gaps(column: Any) -> Array:
    if isinstance(column, list | tuple):
        column = pd.Series(column, dtype=object)
    gaps = np.asarray(pd.isna(column if isinstance(column, pd.Series) else np.asarray(column)))
    return gaps if gaps.ndim == 1 else np.asarray(gaps.any(axis=1))


def beside(columns: Columns, vector: Any, name: str) -> Value:
    """A vector that the user passed beside the table, checked to line up with its rows."""
    try:
        value = to_value(vector)
    except DataError as error:
        raise DataError(f"{name} cannot be used. {error}") from None
    if len(value) != columns.size:
        raise DataError(f"{name} has {len(value):,} values, but the data have {columns.size:,} rows.")
    if isinstance(vector, pd.Series | pd.DataFrame) and not vector.index.equals(columns.labels()):
        raise DataError(
            f"{name} has a different index from the data. Match it by label with .reindex(data.index), "
            "or by position with .to_numpy()."
        )
    return value
