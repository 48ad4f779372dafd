"""Opening whatever `biglm` was given as a `Source`: a function for each library, which reads it in chunks."""

import inspect
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from lmpy.big.sources import Dask, Source, from_the_start
from lmpy.common.errors import DataError, LmpyError
from lmpy.data.convert import is_instance
from lmpy.data.table import Table


@contextmanager
def open_source(data: Any, progress: bool) -> Iterator[Source]:
    """Open some data as a source. An error while reading an iterator also says that the iterator is used up."""
    source = _source_for(nw.to_native(data, pass_through=True))
    source.progress = progress
    try:
        with source.cleanup:
            yield source
    except LmpyError as error:
        if not source.rereadable:
            error.args = (f"{error.args[0]}\nPart of the iterator has been read, so try again with a new iterator.",)
        raise


def _source_for(data: Any) -> Source:
    """Choose the reader for this kind of data."""
    if is_instance(data, "dask.dataframe", "DataFrame"):
        return Dask(list(map(str, data.columns)), partial(_read_dask, data), list(Table(data._meta).levels))
    if is_instance(data, "pyarrow.dataset", "Dataset"):
        return Source(data.schema.names, partial(_read_arrow, data))
    if is_instance(data, "polars", "LazyFrame"):
        return _query(data, data.collect_schema().names(), _read_polars)
    if is_instance(data, "duckdb", "DuckDBPyRelation"):
        return _query(data, data.columns, _read_duckdb)
    if is_instance(data, "ibis.expr.types", "Table"):
        return _query(data, list(data.columns), _read_ibis)
    if _is_table(data):
        return Source(Table(data).names, partial(_read_table, data), list(Table(data).levels))
    if callable(data) and _needs_no_arguments(data):
        return _cut_by_user(data, rereadable=True)
    if isinstance(data, Iterable) and not isinstance(data, str | bytes | np.ndarray):
        return _cut_by_user(lambda: data, rereadable=isinstance(data, Sequence))
    raise DataError(
        "The source must be tables in a list or an iterator, a function that returns those, an Arrow dataset, "
        f"a polars LazyFrame, a DuckDB relation, an Ibis table or a Dask DataFrame, not {type(data).__name__}. "
        "For Parquet, pass pyarrow.dataset.dataset(path). For CSV, pass lambda: pd.read_csv(path, chunksize=100_000)."
    )


def _is_table(data: Any) -> bool:
    if isinstance(data, Mapping | pd.DataFrame) or is_instance(data, "pyarrow", "Table", "RecordBatch"):
        return True
    return isinstance(nw.from_native(data, pass_through=True), nw.DataFrame)


def _needs_no_arguments(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return False
    except ValueError:  # Some compiled functions do not say.
        pass
    return True


def _cut_by_user(start: Callable[[], Any], rereadable: bool) -> Source:
    """Open the user's own chunks. The first is read at once, for its names, and is kept until a pass uses it."""
    chunks = _iterate(start())
    first = next((chunk for chunk in chunks if Table(chunk).names), None)
    if first is None:
        raise DataError("The source has no chunks. An iterator can be read only once.")
    source = Source(Table(first).names, lambda *_: _iterate(start()), list(Table(first).levels), rereadable)
    source.put_back(first, source.closed_later(chunks))
    return source


def _iterate(chunks: Any) -> Iterator[Any]:
    """Start a pass over the user's chunks, which may be a single table."""
    if _is_table(chunks):
        return iter([chunks])
    if not isinstance(chunks, Iterable):
        raise DataError(f"The function must return an iterator of tables, not {type(chunks).__name__}.")
    return from_the_start(chunks) if isinstance(chunks, Iterator) else iter(chunks)


def _read_table(table: Any, columns: list[str], rows: int) -> Iterable[Any]:
    if isinstance(table, Mapping):
        return [table]
    return (getattr(table, "iloc", table)[start : start + rows] for start in range(0, len(table), rows))


def _read_dask(frame: Any, columns: list[str], rows: int) -> Iterable[Any]:
    return frame[[key for key in frame.columns if str(key) in columns]].to_delayed()


def _read_arrow(dataset: Any, columns: list[str], rows: int) -> Iterator[Any]:
    # By default Arrow reads gigabytes ahead, and holds on to each Parquet file until its end.
    options = {"columns": columns, "batch_size": rows, "batch_readahead": 0, "fragment_readahead": 1}
    is_parquet = is_instance(getattr(dataset, "format", None), "pyarrow.dataset", "ParquetFileFormat")
    try:
        yield from _read_parquet(dataset, options) if is_parquet else dataset.to_batches(**options)
    except (sys.modules["pyarrow"].ArrowInvalid, NotImplementedError) as error:
        raise DataError(
            f"Arrow could not read the dataset: {error}. It takes the types from the start of the first file. "
            "If later rows differ, open the dataset with a schema= that can hold them all."
        ) from error


def _read_parquet(dataset: Any, options: dict[str, Any]) -> Iterator[Any]:
    """Read a Parquet dataset one row group at a time, so that memory does not grow with the size of a file."""
    # The dataset's scan options may check or decrypt its pages. A copy would lose the keys, so they are changed
    # in place and restored.
    scan = dataset.format.default_fragment_scan_options
    pre_buffer, scan.pre_buffer = scan.pre_buffer, False
    try:
        try:
            files = dataset.get_fragments()
        except ValueError:  # A filtered dataset does not give its files.
            yield from dataset.to_batches(**options)
            return
        for group in chain.from_iterable(file.split_by_row_group() for file in files):
            yield from group.to_batches(dataset.schema, **options)
    finally:
        scan.pre_buffer = pre_buffer


def _query(query: Any, names: list[str], run: Callable[[Any, list[str], int], Iterable[Any]]) -> Source:
    """Open a query, which is run again for each pass. It selects at least one column, since none would give no rows."""
    return Source(names, lambda columns, rows: run(query, columns or names[:1], rows))


def _read_polars(query: Any, columns: list[str], rows: int) -> Iterable[Any]:
    polars = sys.modules["polars"]
    if tuple(map(int, re.findall(r"\d+", polars.__version__)[:2])) < (1, 37):
        raise DataError(
            f"polars {polars.__version__} can end a LazyFrame early after an error, without saying so. "
            "Install polars 1.37 or later, or pass frame.collect()."
        )
    names = query.collect_schema().names()  # Columns are chosen by position, because a name can be a pattern.
    return query.select(polars.nth([names.index(name) for name in columns])).collect_batches(chunk_size=rows)


def _read_duckdb(query: Any, columns: list[str], rows: int) -> Iterable[Any]:
    quoted = ", ".join('"' + name.replace('"', '""') + '"' for name in columns)
    with query.project(quoted).arrow(rows) as batches:
        yield from batches


def _read_ibis(query: Any, columns: list[str], rows: int) -> Iterable[Any]:
    selected = query.select(*columns)
    schema = selected.schema().to_pyarrow()
    with selected.to_pyarrow_batches(chunk_size=rows) as batches:
        for batch in batches:
            # The batches have the database's zone, and only the schema has the column's own.
            yield {
                field.name: column.cast(field.type) if getattr(field.type, "tz", None) else column
                for field, column in zip(schema, batch.columns)
            }
