"""Reading the columns that a model needs from a table of pandas, polars or Arrow, or from a mapping."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import compress
from operator import length_hint
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from lmpy.common.blas import Array, all_finite
from lmpy.common.errors import DataError, did_you_mean
from lmpy.data.convert import as_list, is_instance, to_value
from lmpy.data.untidy import misread_hint
from lmpy.data.values import Numbers, Value

LAZY_ADVICE = "Use biglm, or load it: .collect() (polars), .compute() (Dask), .df() (DuckDB), .to_pandas() (Ibis)."


@dataclass(slots=True)
class Columns:
    """Some columns of a table.

    Attributes
    ----------
    index : pandas' labels for the rows, if the table had any.
    incomplete : the rows that an earlier fit dropped, which a model compared with it must drop too.
    finite : the arrays that were found, as they were copied, to have no NaN and no infinity.
    """

    values: dict[str, Value]
    size: int
    index: pd.Index | None = None
    incomplete: Array | None = None
    finite: tuple[Array, ...] = ()

    def labels(self, rows: Array | None = None) -> pd.Index:
        """Return the labels of the rows at these positions, or of all. Without an index they are the positions."""
        if self.index is None:
            return pd.RangeIndex(self.size) if rows is None else pd.Index(rows)
        return self.index.view() if rows is None else self.index.take(rows)

    def is_known_finite(self, value: Value) -> bool:
        return isinstance(value, Numbers) and any(value.values is array for array in self.finite)

    def take(self, rows: Array) -> "Columns":
        values = {name: value.take(rows) for name, value in self.values.items()}
        return Columns(values, len(rows))

    def copied(self) -> "Columns":
        """Return a copy that later edits of the table cannot change. Factors were copied when they were read.

        polars and Arrow never write to a column, but theirs may be a user's numpy array, and they do not say which.
        """
        numbers = {name: value for name, value in self.values.items() if isinstance(value, Numbers)}
        sources = [value.values for value in numbers.values()]
        copies, finite = ([source.copy("K") for source in sources], ()) if self.size < 50_000 else _copy_long(sources)
        copied = {
            name: Numbers(copy, v.kind, v.names, v.zone, v.exact) for (name, v), copy in zip(numbers.items(), copies)
        }
        return Columns(self.values | copied, self.size, self.index, self.incomplete, finite)


def _copy_long(sources: list[Array]) -> tuple[list[Array], tuple[Array, ...]]:
    """Copy long arrays, and return the copies and those of them that are all finite.

    One allocation gets large pages. Copying by blocks reads a row-major table only once, and each block is
    checked while it is still in the cache.
    """
    widths = [source[0].size for source in sources]
    store = np.empty((len(sources[0]) if sources else 0, sum(widths)), order="F")
    starts = np.cumsum([0, *widths])
    copies = [
        store[:, start] if source.ndim == 1 else store[:, start : start + width]
        for source, start, width in zip(sources, starts, widths)
    ]
    step = 65_536 if all(source.flags.f_contiguous for source in sources) else 4096
    finite = [copy.ndim == 1 for copy in copies]
    for start in range(0, len(store), step):
        for j, (source, copy) in enumerate(zip(sources, copies)):
            block = copy[start : start + step]
            block[:] = source[start : start + step]
            finite[j] = finite[j] and all_finite(block)
    return copies, tuple(compress(copies, finite))


class Table:
    """A table of any supported kind, with its column names as text.

    The named `levels` of a pandas index can be read as columns are, but they are not among the `names`.
    """

    def __init__(self, data: Any) -> None:
        if isinstance(data, pd.DataFrame):
            keys = as_list(data.columns)
        elif is_instance(data, "polars", "DataFrame"):
            keys = data.columns
        elif isinstance(data, Mapping):
            keys = list(data)
        elif is_instance(data, "pyarrow", "Table", "RecordBatch"):
            keys = data.column_names
        else:
            data = _eager_frame(data)
            keys = data.columns
        self._data = data
        self._keys = keys
        self.names = [key if type(key) is str else str(key) for key in keys]
        self._place = {name: i for i, name in enumerate(self.names)}

    @property
    def levels(self) -> list[str]:
        named = self._data.index.names if isinstance(self._data, pd.DataFrame) else ()
        return [name for name in named if isinstance(name, str) and name not in self._place]

    def __contains__(self, name: str) -> bool:
        return name in self._place or name in self.levels

    def hint(self, name: str) -> str:
        """Say why there may be no column of this name, if there is more to say than the nearest names."""
        hint = misread_hint(name, self.names)
        return hint and (did_you_mean(name, self.names) if len(self.names) > 1 else "") + hint

    def read(self, names: Iterable[str]) -> Columns:
        """Convert those of the named columns that the table has."""
        wanted = [name for name in names if name in self._place or name in self.levels]
        if len(self._place) < len(self.names):
            repeats = Counter(self.names)
            for name in wanted:
                if repeats[name] > 1:
                    raise DataError(f"{repeats[name]} columns are named {name!r}. Rename or drop all but one.")
        raw = self._raw(wanted)
        values = {}
        for name, column in raw.items():
            try:
                values[name] = to_value(column)
            except DataError as error:
                raise DataError(f"The column {name!r} cannot be used. {error}") from None
        if isinstance(self._data, pd.DataFrame):
            return Columns(values, len(self._data.index), self._data.index)
        size, index = self._shape_of_mapping(raw) if isinstance(self._data, Mapping) else (len(self._data), None)
        return Columns(values, size, index)

    def _raw(self, names: list[str]) -> dict[str, Any]:
        """Return the named columns as their own library holds them."""
        data = self._data
        place = self._place
        if isinstance(data, pd.DataFrame):
            return {name: _pandas_column(data, place[name]) if name in place else _level(data, name) for name in names}
        if is_instance(data, "polars", "DataFrame"):
            return {name: data.get_column(name) for name in names}
        if isinstance(data, Mapping):
            return {name: data[self._keys[place[name]]] for name in names}
        if isinstance(data, nw.DataFrame):
            return {name: data.get_column(name).to_native() for name in names}
        return {name: data.column(place[name]) for name in names}

    def _shape_of_mapping(self, raw: dict[str, Any]) -> tuple[int, pd.Index | None]:
        """Return the length and the index that the columns of a dict share, or refuse columns that differ."""
        raw = raw or {name: self._data[key] for name, key in zip(self.names[:1], self._keys)}
        sizes = {name: _length(column) for name, column in raw.items()}
        if len(set(sizes.values())) > 1:
            found = ", ".join(f"{name!r} has {size:,}" for name, size in list(sizes.items())[:10])
            raise DataError(f"The columns must all have one length, but {found}.")
        indexed = [(name, column.index) for name, column in raw.items() if isinstance(column, pd.Series | pd.DataFrame)]
        for name, index in indexed[1:]:
            if not index.equals(indexed[0][1]):
                raise DataError(
                    f"{indexed[0][0]!r} and {name!r} have different indexes. Align them with pd.DataFrame(data), "
                    "or pair them by position with .to_numpy()."
                )
        return next(iter(sizes.values()), 0), indexed[0][1] if indexed else None


def _length(column: Any) -> int:
    """Return the length of a column, where a scalar counts as one row."""
    is_scalar = np.isscalar(column) or not hasattr(column, "__len__") or getattr(column, "ndim", 1) == 0
    return 1 if is_scalar else len(column)


def _eager_frame(data: Any) -> nw.DataFrame[Any]:
    """Wrap the table of any other library, or refuse what is not a table in memory."""
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return frame
    advice = LAZY_ADVICE if isinstance(frame, nw.LazyFrame) else "pandas can read or build one."
    raise DataError(
        f"The data must be a pandas, polars or Arrow table, or a dict of columns, not {type(data).__name__}. {advice}"
    )


def _pandas_column(frame: pd.DataFrame, place: int) -> Any:
    """Return a column as a bare array, since wrapping each in a Series would be most of the time of a small fit."""
    bare_array = getattr(frame, "_get_column_array", None)
    return bare_array(place) if bare_array else frame.iloc[:, place]


def _level(frame: pd.DataFrame, name: str) -> pd.Index:
    if frame.index.names.count(name) > 1:
        raise DataError(f"Several levels of the index are named {name!r}. Rename or drop all but one.")
    return frame.index.get_level_values(name)


def is_row(data: Any, variables: Collection[str]) -> bool:
    """Say whether this is a Series labelled by variables, as `table.iloc[0]` is, rather than the values of one."""
    if not isinstance(data, pd.Series) or data.index.dtype.kind != "O":
        return False
    labelled = sum(str(label) in variables for label in data.index.unique())
    return labelled > (data.name in variables)


def is_list_of_dicts(data: Any) -> bool:
    """Say whether these are rows that each name their values, as [{"x": 1}, {"x": 2}] does."""
    return isinstance(data, list | tuple) and len(data) > 0 and all(isinstance(row, Mapping) for row in data)


def to_pandas(data: Any, variables: Collection[str] = ()) -> pd.DataFrame:
    """Convert any rows that `predict` takes. The model's `variables` tell whether a Series is a row or a column."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        if not is_row(data, variables):
            return data.to_frame()
        return pd.DataFrame(
            [data.to_numpy(object)], [0 if data.name is None else data.name], data.index
        ).infer_objects()
    if isinstance(data, np.ndarray | list | tuple):
        _refuse_uneven_rows(data)
        return pd.DataFrame(data)
    if is_instance(data, "pyarrow", "Table", "RecordBatch"):
        return data.to_pandas(ignore_metadata=True)
    if is_instance(data, "polars", "Series"):
        data = data.to_frame()
    table = Table(data)
    raw = table._raw(table.names)
    index = table._shape_of_mapping(raw)[1]
    frame = pd.concat([_as_frame(name, column) for name, column in raw.items()] or [pd.DataFrame()], axis=1)
    return frame if index is None else frame.set_axis(index)


def _refuse_uneven_rows(rows: Array | list[Any] | tuple[Any, ...]) -> None:
    """Refuse rows of unequal length, since pandas would pad the short ones with NaN."""
    if isinstance(rows, np.ndarray):
        is_even = rows.ndim in (1, 2)
    else:
        unnamed = [row for row in rows if not isinstance(row, Mapping | pd.Series)]
        is_even = len({length_hint(row) if pd.api.types.is_list_like(row) else None for row in unnamed}) < 2
    if not is_even:
        raise DataError("The new rows must be a table, or a matrix whose rows all have one length.")


def _as_frame(name: str, column: Any) -> pd.DataFrame:
    """Return a vector as one column, or a matrix as several, with the rows numbered from 0."""
    if len(getattr(column, "shape", ())) == 2:
        matrix = to_pandas(column).reset_index(drop=True)
        endings = range(1, matrix.shape[1] + 1) if isinstance(matrix.columns, pd.RangeIndex) else matrix.columns
        return matrix.set_axis([f"{name}{ending}" for ending in endings], axis=1)
    if is_instance(column, "polars", "Series"):  # Its own to_pandas needs Arrow.
        column = column.to_list()
    return pd.Series(column).reset_index(drop=True).to_frame(name)


def row_vector(columns: Columns, vector: Any, name: str) -> Value:
    """Convert a vector that the user passed beside the table, and check that it lines up with the table's rows."""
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
