"""Converting a column of numpy, pandas, polars or Arrow to `Numbers` or a `Factor`.

Numbers are not copied if they can be shared.

>>> from lmpy.data.convert import to_value
>>> to_value([1, None, 3]).values
array([ 1., nan,  3.])
>>> to_value(["b", " a", "b"]).sorted_levels
('a', 'b')
"""

import datetime
import json
import numbers
import sys
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import DataError, first_few
from lmpy.data.labels import is_long
from lmpy.data.times import SEVERAL_ZONES
from lmpy.data.values import Factor, Numbers, Value, as_factor, concatenate, from_text

FLOAT = np.dtype(float)
PERIODS_IN_MATRIX = "A matrix would lose the frequency of its periods. Name them as a column in a formula, with lm."
NUMBER_TYPES = (numbers.Real, Decimal)
# How Arrow lays out an interval of SQL.
INTERVAL = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])


def is_instance(data: Any, module: str, *classes: str) -> bool:
    """Test for a class of an optional library, without importing it. If this is one of its objects, it is loaded."""
    library = sys.modules.get(module)
    return library is not None and isinstance(data, tuple([getattr(library, name, ()) for name in classes]))


def to_value(column: Any) -> Value:
    """Convert an array, a list, a scalar, or a column or a table of numbers from pandas, polars or Arrow."""
    if type(column) is np.ndarray:
        return Numbers(column) if column.dtype is FLOAT and column.ndim == 1 else _from_numpy(column)
    if isinstance(column, pd.api.extensions.ExtensionArray):
        return _from_pandas(column)
    if _is_plain_numbers(column):
        return _from_numpy(column.to_numpy())
    if isinstance(column, pd.Series | pd.Index):
        return _from_numpy(column.to_numpy()) if isinstance(column.dtype, np.dtype) else _from_pandas(column.array)
    if isinstance(column, Value):
        return column
    if isinstance(column, pd.DataFrame):
        return _from_table(column.items())
    if isinstance(column, np.ma.MaskedArray):
        gap: Any = np.array("NaT", column.dtype) if column.dtype.kind in "mM" else None
        return _from_numpy(np.where(np.ma.getmaskarray(column), gap, column.data))
    if isinstance(column, list | tuple | range):
        return _from_numpy(np.array(column, dtype=object))
    return _from_other_library(column)


def _from_other_library(column: Any) -> Value:
    """Convert a column or a table that is not of numpy or pandas, or a scalar."""
    if is_instance(column, "pyarrow", "Array"):
        column = sys.modules["pyarrow"].chunked_array([column])
    if is_instance(column, "pyarrow", "ChunkedArray") and getattr(column.type, "extension_name", "") == "pandas.period":
        return to_value(column.to_pandas())
    if is_instance(column, "pyarrow", "ChunkedArray") and str(column.type) == "month_day_nano_interval":
        return _intervals(column)
    if is_instance(column, "polars", "Series") and getattr(column.dtype, "ext_name", str)() == "pandas.period":
        frequency = json.loads(column.dtype.ext_metadata())["freq"]
        return _periods(column.ext.storage().cast(float).to_numpy(), frequency)
    if is_instance(column, "pyarrow", "Table", "RecordBatch"):
        return _from_table(zip(column.column_names, column.columns))
    wrapped = nw.from_native(column, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.Series):
        return _from_narwhals(wrapped)
    if isinstance(wrapped, nw.DataFrame):
        return _from_table((series.name, series.to_native()) for series in wrapped.iter_columns())
    return _from_numpy(np.asarray(column, dtype=object if isinstance(column, str) else None))


def _is_plain_numbers(column: Any) -> bool:
    """Say whether polars or Arrow gives this column to numpy exactly, which is far quicker than narwhals."""
    if is_instance(column, "polars", "Series"):
        name = type(column.dtype).__name__
        return name in ("Float64", "Float32") or (name in ("Int64", "Int32") and not column.null_count())
    if is_instance(column, "pyarrow", "ChunkedArray"):
        name = str(column.type)
        return name in ("double", "float") or (name in ("int64", "int32") and not column.null_count)
    return False


def _from_numpy(array: Array) -> Value:
    kind = array.dtype.kind
    if array.ndim == 0:
        array = array[None]
    if array.ndim > 2 or (array.ndim == 2 and not array.shape[1]):
        raise DataError(f"It has the shape {array.shape}. Pass a vector, or a matrix with some columns.")
    if kind == "f":
        return Numbers(array.astype(float, copy=False), _float_kind(array.dtype))
    if kind in "iu":
        return _integers(array.astype(float), array)
    if kind == "b":
        return Numbers(array.astype(float), "logical" if array.ndim == 1 else "number")
    if kind in "mM":
        return _times(array)
    if kind not in "OUT":
        raise DataError(f"It holds {array.dtype} values. Convert them to real numbers, text or dates.")
    value = _from_objects(array.astype(object, copy=False).ravel())
    if array.ndim == 1:
        return value
    if isinstance(value, Factor):
        raise DataError("It is a matrix of text. Pass each of its columns under a name of its own.")
    return Numbers(value.values.reshape(array.shape))


def _float_kind(dtype: Any) -> str:
    return "float32" if dtype.itemsize == 4 else "number"


def _integers(values: Array, exact: Array) -> Numbers:
    """Return integers as floats, keeping their `exact` values too if a float would round any."""
    too_long = values.ndim == 1 and np.fmax.reduce(np.abs(values), initial=0.0) >= 2.0**53
    return Numbers(values, "integer", exact=np.array(exact) if too_long else None)


def _times(array: Array, zone: Any = None) -> Numbers:
    """Convert numpy's dates to days, and its datetimes and durations to seconds."""
    unit = np.datetime_data(array.dtype)[0]
    second = np.timedelta64(1, "s")
    if array.dtype.kind == "m":
        if unit in ("Y", "M"):
            raise DataError("It holds months or years, which have no length in seconds. Convert it with .astype(int).")
        return Numbers(array / second, "duration", exact=_nanoseconds(array))
    # Databases write 'infinity' as the largest date or datetime that their type can hold.
    if unit in ("Y", "M", "W", "D"):
        days = (array.astype("M8[D]") - np.datetime64(0, "D")) / np.timedelta64(1, "D")
        return Numbers(np.where(np.abs(days) == np.iinfo(np.int32).max, np.copysign(np.inf, days), days), "date")
    counts = array.astype(np.int64)
    infinite = np.abs(counts) == np.iinfo(np.int64).max
    finite = np.where(infinite, np.zeros((), array.dtype), array)
    # Whole seconds and the fraction go separately, so that every unit gives the same float.
    whole = finite.astype("M8[s]")
    seconds = (whole - np.datetime64(0, "s")) / second + (finite - whole) / second
    seconds[infinite] = np.copysign(np.inf, counts[infinite])
    return Numbers(seconds, "datetime", zone=zone, exact=_nanoseconds(array))


def _nanoseconds(times: Array) -> Array | None:
    """Count the nanoseconds of times that are finer than the microseconds which a float tells apart."""
    if times.ndim > 1 or np.datetime_data(times.dtype)[0] != "ns":
        return None
    counts = np.where(np.isnat(times), 0, times.astype(np.int64))
    return counts if np.any(counts % 1000) else None


def _intervals(column: Any) -> Numbers:
    """Convert SQL's intervals to durations, with 24 hours in a day."""
    array = column.combine_chunks()
    missing = array.is_null().to_numpy(zero_copy_only=False)
    parts = np.frombuffer(array.buffers()[1], INTERVAL, len(array), array.offset * INTERVAL.itemsize)
    if parts["months"][~missing].any():
        raise DataError(
            "Its intervals have months or years, which have no length in seconds. Convert it in the query, "
            "as with DuckDB's epoch(), or count the months with date_diff('month', start, end)."
        )
    within_day = parts["nanoseconds"].astype("m8[ns]")
    if _nanoseconds(within_day) is None:  # Nanoseconds reach only 292 years.
        within_day = within_day.astype("m8[us]")
    return _times(np.where(missing, np.timedelta64("NaT", "D"), parts["days"].astype("m8[D]")) + within_day)


def as_list(labels: pd.Index) -> list[Any]:
    """Return an index as a list. For Arrow's strings this is quicker than `tolist`, which shows in a small fit."""
    in_arrow = getattr(labels.dtype, "storage", None) == "pyarrow"
    return labels.array.__arrow_array__().to_pylist() if in_arrow else labels.tolist()


def _periods(counts: Array, frequency: str) -> Numbers:
    if np.any(np.abs(counts) >= 2.0**53):
        raise DataError("Its periods are too short to be counted exactly. Convert it with .dt.to_timestamp().")
    return Numbers(counts, "period", zone=frequency)


def _shared_zone(datetimes: Array) -> Any:
    """Return the first datetime's zone if it shows each one's own time of day, or else one marked as several."""
    zones = [getattr(time, "tzinfo", None) for time in datetimes]
    if any(zones) and not all(zones):
        raise DataError("Some of its datetimes have a zone and some have none. Give them all one.")
    first = zones[0]
    if any(zone is not first and t.astimezone(first).utcoffset() != t.utcoffset() for t, zone in zip(datetimes, zones)):
        return datetime.timezone(datetimes[0].utcoffset(), SEVERAL_ZONES)
    return first


def _text(column: Any) -> Factor:
    codes, distinct = pd.factorize(column)
    return from_text(codes, map(str, distinct.tolist()), "dictionary", text=True)


def _from_objects(array: Array) -> Value:
    """Convert an array of Python objects, by the type that they all share."""
    if pd.api.types.infer_dtype(array, skipna=True) == "string":
        return _text(array)
    missing = pd.isna(array)
    present = array[~missing]
    not_a_time = np.array(pd.NaT, object)
    types = set(map(type, present))

    def all_are(*kinds: Any) -> bool:
        return all(issubclass(found, kinds) for found in types)

    if types and all_are(bool, np.bool_):
        return Numbers(np.where(missing, np.nan, array).astype(float), "logical")
    if all_are(*NUMBER_TYPES) and np.timedelta64 not in types:
        values = np.where(missing, np.nan, array).astype(float)
        if types and all_are(numbers.Integral):
            return _integers(values, np.where(missing, 0, array))
        if all_are(Decimal, int) and any(map(is_long, present)):
            return Numbers(values, exact=np.where(missing, 0, array))
        return Numbers(values, "float32" if types == {np.float32} else "number")
    if all_are(str):
        return _text(array)
    if all_are(datetime.timedelta, np.timedelta64):
        return to_value(pd.to_timedelta(np.where(missing, not_a_time, array)))
    if types == {datetime.date}:
        return _times(np.where(missing, None, array).astype("M8[D]"))  # type: ignore[call-overload]
    if types == {pd.Period}:
        frequencies = dict.fromkeys(period.freqstr for period in present)
        if len(frequencies) > 1:
            raise DataError(f"Its periods have the frequencies {first_few(frequencies)}. Give them one, with .asfreq.")
        return to_value(pd.PeriodIndex(np.where(missing, not_a_time, array)))
    if all_are(datetime.datetime, np.datetime64):
        zone = _shared_zone(present)
        times = pd.to_datetime(np.where(missing, not_a_time, array), utc=True)
        return _times(np.asarray(times.tz_localize(None)), zone)
    raise _unusable_objects(present, types)


def _unusable_objects(present: Array, types: set[type]) -> DataError:
    """Return the error for objects that are of mixed types, or of a type that no model can use."""
    odd = [value for value in present if not isinstance(value, NUMBER_TYPES)]
    if len(odd) < len(present):
        return DataError(
            f"It mixes numbers with other values, such as {first_few(dict.fromkeys(map(str, odd)))}. "
            "Convert it with pd.to_numeric(..., errors='coerce'), or with .astype(str) if these are categories."
        )
    names = ", ".join(sorted(found.__name__ for found in types))
    return DataError(f"It holds values of type {names}. Convert them to numbers, text or dates.")


def _from_categorical(column: "pd.Categorical[Any]") -> Factor:
    categories = column.categories
    labels = as_list(categories)
    if not all(type(label) is str for label in labels):
        plain = categories.dtype.kind in "iufbM" or categories.inferred_type in ("boolean", "date")
        named = as_factor(to_value(categories)) if plain else None
        labels = list(map(str, labels)) if named is None else [named.levels[code] for code in named.codes]
    # pd.cut marks its bins as ordered, which would give them polynomial contrasts. R's cut does not.
    ordered = bool(column.ordered) and not isinstance(categories, pd.IntervalIndex)
    return from_text(column.codes.copy(), labels, "declared", ordered=ordered)


def _from_pandas(array: Any) -> Value:
    if isinstance(array, pd.Categorical):
        return _from_categorical(array)
    if isinstance(array.dtype, pd.StringDtype):
        return _text(array)
    if isinstance(array.dtype, pd.DatetimeTZDtype):
        return _times(array.tz_convert(None).to_numpy(), array.tz)
    if isinstance(array.dtype, pd.PeriodDtype):
        return _periods(np.where(array.isna(), np.nan, array.asi8), array.freqstr)
    if isinstance(array.dtype, pd.ArrowDtype):
        return to_value(array.__arrow_array__())
    if array.dtype.kind in "fiub" and not isinstance(array.dtype, pd.SparseDtype):
        values = array.to_numpy(float, na_value=np.nan)
        if array.dtype.kind in "iu":
            return _integers(values, array.to_numpy(f"{array.dtype.kind}8", na_value=0))
        return Numbers(values, "logical" if array.dtype.kind == "b" else _float_kind(array.dtype))
    return _from_numpy(np.asarray(array))


def _from_table(named_columns: Iterable[tuple[object, Any]]) -> Numbers:
    """Convert a table of numbers to a matrix with named columns."""
    columns = [(str(name), to_value(column)) for name, column in named_columns]
    vectors = [column.values for _, column in columns if isinstance(column, Numbers)]
    if len(vectors) < len(columns) or not columns:
        raise DataError("It is a table, but not one of numbers. Pass each column under a name of its own.")
    if any(isinstance(column, Numbers) and column.kind == "period" for _, column in columns):
        raise DataError(PERIODS_IN_MATRIX)
    matrix = np.column_stack(vectors)
    return Numbers(matrix, names=tuple(name for name, _ in columns) if matrix.shape[1] == len(columns) else None)


def _from_dictionary(array: Any) -> Factor:
    """Convert Arrow's categories, which may repeat or be null."""
    entries = as_factor(to_value(array.dictionary))
    codes = np.append(entries.codes, -1)[array.indices.cast("int64").fill_null(-1).to_numpy()]
    declared = dict.fromkeys(entries.levels[code] for code in entries.codes if code >= 0)
    return Factor(codes, entries.levels, ordered=array.type.ordered).with_levels(tuple(declared))


def _coded_text(series: nw.Series[Any]) -> Factor:
    """Convert text by having its own library number the strings, so that Python makes each distinct one once."""
    column = series.to_native()
    if series.implementation.is_pyarrow():
        coded = column.dictionary_encode().combine_chunks()
        codes = coded.indices.fill_null(-1).to_numpy().astype(np.intp)
        distinct = coded.dictionary.to_pylist()
    elif series.implementation.is_polars() and len(column) > 5000:
        unique = column.drop_nulls().unique(maintain_order=True)
        places = column.cast(sys.modules["polars"].Enum(unique)).to_physical().cast(int)
        codes = places.fill_null(-1).to_numpy(writable=True)
        distinct = unique.to_list()
    else:
        return _text(series.to_numpy())
    return from_text(codes, distinct, "dictionary", text=True)


def _from_narwhals(series: nw.Series[Any]) -> Value:
    """Convert a column of polars, Arrow or another library that narwhals wraps."""
    dtype = series.dtype
    if dtype == nw.Enum:  # polars has no other way to declare levels, so it does not mean "ordered".
        return _from_categorical(pd.Categorical(series.cast(nw.String).to_numpy(), dtype.categories))  # type: ignore[attr-defined]
    if dtype == nw.Categorical and series.implementation.is_pyarrow():
        column = series.to_native()
        return concatenate([_from_dictionary(piece) for piece in column.chunks or [column.combine_chunks()]])
    if series.implementation.is_pyarrow() and series.to_native().type == "string_view":  # Not castable before 18.
        return _text(np.array(series.to_list(), dtype=object))
    if dtype in (nw.String, nw.Categorical):
        return _coded_text(series.cast(nw.String))
    if dtype == nw.Boolean:
        return Numbers(series.cast(nw.Float64).to_numpy(), "logical")
    fits_numpy = dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)
    if fits_numpy and not series.null_count():
        return _from_numpy(series.to_numpy())
    if fits_numpy:
        whole = series.fill_null(0).to_numpy()
        return _integers(np.where(series.is_null().to_numpy(), np.nan, whole.astype(float)), whole)
    if isinstance(dtype, nw.Datetime):
        naive = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None) if dtype.time_zone else series
        return _times(naive.to_numpy(), dtype.time_zone)
    if dtype.is_float() or dtype in (nw.Date, nw.Duration):
        return _from_numpy(series.to_numpy())
    return _from_numpy(np.array(series.to_list(), dtype=object))
