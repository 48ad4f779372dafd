"""Sources of chunks. Each can `fold`: do some work on every chunk, and merge the results."""

import inspect
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import chain, islice
from typing import Any, Protocol, Self, TypeVar

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from lmpy.big.unfinished import from_the_start
from lmpy.columns.convert import is_instance
from lmpy.columns.table import Table
from lmpy.errors import DataError, LmpyError
from lmpy.report.progress import bar_options, progress_bar

# Of the chunks that lmpy cuts itself: 32 MB of numbers.
CHUNK_CELLS = 4_000_000

# The results that one Dask task merges.
FAN_IN = 8


class Mergeable(Protocol):
    @property
    def size(self) -> int:
        """The rows that were read."""

    def merge(self, other: Self) -> Self: ...


T = TypeVar("T", bound=Mergeable)


class Source(ABC):
    names: list[str]
    rereadable = True

    def __init__(self, progress: bool) -> None:
        self.progress = progress
        self.begun: Iterator[Any] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """A second try on the rest of an iterator would lose rows, so each refusal says so."""
        if isinstance(error, LmpyError) and not self.rereadable:
            error.args = (f"{error.args[0]}\nPart of the iterator has been read, so try again with a new iterator.",)

    @abstractmethod
    def chunks(self, columns: list[str]) -> Iterator[Any]:
        """Tables that have at least these columns."""

    def first(self, columns: list[str], work: Callable[[Any], T]) -> T | None:
        """The work on the first chunk alone. The next pass, over the same columns, carries on with this reading."""
        chunks = self.chunks(columns)
        head = list(islice(chunks, 1))
        self.begun = chain(iter(head), chunks)
        return work(head[0]) if head else None

    def fold(self, columns: list[str], work: Callable[[Any], T], purpose: str) -> T | None:
        total = None
        chunks, self.begun = self.begun or self.chunks(columns), None
        with progress_bar(purpose, "rows", self.progress) as bar:
            for result in map(work, chunks):
                total = result if total is None else total.merge(result)
                bar.update(result.size)
        return total


def _chunk_rows(columns: list[str]) -> int:
    return max(4096, CHUNK_CELLS // max(len(columns), 8))


def _is_table(data: Any) -> bool:
    if isinstance(data, Mapping | pd.DataFrame) or is_instance(data, "pyarrow", "Table", "RecordBatch"):
        return True
    return isinstance(nw.from_native(data, pass_through=True), nw.DataFrame)


class Iterated(Source):
    """Chunks that the user cut. The first is read early, for its names, and is kept until a pass uses it."""

    def __init__(self, start: Callable[[], Iterable[Any]], rereadable: bool, progress: bool) -> None:
        super().__init__(progress)
        self.start, self.rereadable = start, rereadable
        self.rest: Iterator[Any] | None = self._started()
        self.held = [next((chunk for chunk in self.rest if Table(chunk).names), None)]
        if self.held[0] is None:
            raise DataError("The source has no chunks. An iterator can be read only once.")
        self.names = Table(self.held[0]).names

    def _started(self) -> Iterator[Any]:
        chunks = self.start()
        if _is_table(chunks):
            return iter([chunks])
        if not isinstance(chunks, Iterable):
            raise DataError(f"The function must return an iterator of tables, not {type(chunks).__name__}.")
        return from_the_start(chunks) if isinstance(chunks, Iterator) else iter(chunks)

    def first(self, columns: list[str], work: Callable[[Any], T]) -> T | None:
        return work(self.held[0]) if self.held else super().first(columns, work)

    def chunks(self, columns: list[str]) -> Iterator[Any]:
        rest, self.rest = self.rest or self._started(), None
        if self.held:
            yield self.held.pop()
        yield from rest

    def resume(self, chunk: Any, rest: Iterator[Any]) -> None:
        """Put back a chunk of a pass that was broken off."""
        self.rest = chain([chunk], rest)


class InMemory(Source):
    def __init__(self, table: Any, progress: bool) -> None:
        super().__init__(progress)
        self.table, self.names = table, Table(table).names

    def chunks(self, columns: list[str]) -> Iterator[Any]:
        if isinstance(self.table, Mapping):
            yield self.table
            return
        rows, step = getattr(self.table, "iloc", self.table), _chunk_rows(columns)
        yield from (rows[start : start + step] for start in range(0, len(self.table), step))


class ArrowDataset(Source):
    def __init__(self, dataset: Any, progress: bool) -> None:
        super().__init__(progress)
        self.dataset, self.names = dataset, dataset.schema.names

    def chunks(self, columns: list[str]) -> Iterator[Any]:
        try:
            yield from self._batches(columns)
        except (sys.modules["pyarrow"].ArrowInvalid, NotImplementedError) as error:
            raise DataError(
                f"Arrow could not read the dataset: {error}. It takes the types from the start of the first file. "
                "If later rows differ, open the dataset with a schema= that can hold them all."
            ) from error

    def _batches(self, columns: list[str]) -> Iterator[Any]:
        # By default Arrow reads gigabytes ahead, and holds on to each Parquet file until its end.
        options = {
            "columns": columns,
            "batch_size": _chunk_rows(columns),
            "batch_readahead": 0,
            "fragment_readahead": 1,
        }
        if not is_instance(getattr(self.dataset, "format", None), "pyarrow.dataset", "ParquetFileFormat"):
            yield from self.dataset.to_batches(**options)
            return
        # The dataset's own scan options may check or decrypt its pages. A copy would lose the keys, so they are lent.
        scan = self.dataset.format.default_fragment_scan_options
        pre_buffer, scan.pre_buffer = scan.pre_buffer, False
        try:
            yield from self._parquet_batches(options)
        finally:
            scan.pre_buffer = pre_buffer

    def _parquet_batches(self, options: dict[str, Any]) -> Iterator[Any]:
        try:
            files = self.dataset.get_fragments()
        except ValueError:  # A filtered dataset does not give them.
            return iter(self.dataset.to_batches(**options))
        groups = (group for file in files for group in file.split_by_row_group())
        return (batch for group in groups for batch in group.to_batches(self.dataset.schema, **options))


class Query(Source):
    """A query, which is run again for each pass."""

    def __init__(self, query: Any, names: Iterable[str], progress: bool) -> None:
        super().__init__(progress)
        self.query, self.names = query, list(names)

    @abstractmethod
    def run(self, columns: list[str], rows: int) -> Iterable[Any]:
        """These columns, in tables of about this many rows."""

    def chunks(self, columns: list[str]) -> Iterator[Any]:
        return iter(self.run(columns or self.names[:1], _chunk_rows(columns)))  # No columns would give no rows.


class PolarsLazy(Query):
    def run(self, columns: list[str], rows: int) -> Iterable[Any]:
        polars = sys.modules["polars"]
        if tuple(map(int, re.findall(r"\d+", polars.__version__)[:2])) < (1, 37):
            raise DataError(
                f"polars {polars.__version__} can end a LazyFrame early after an error, without saying so. "
                "Install polars 1.37 or later, or pass frame.collect()."
            )
        chosen = polars.nth([self.names.index(name) for name in columns])  # A name can be a pattern.
        return self.query.select(chosen).collect_batches(chunk_size=rows)


class DuckDB(Query):
    def run(self, columns: list[str], rows: int) -> Iterable[Any]:
        quoted = ", ".join('"' + name.replace('"', '""') + '"' for name in columns)
        return self.query.project(quoted).arrow(rows)


class Ibis(Query):
    def run(self, columns: list[str], rows: int) -> Iterable[Any]:
        return self.query.select(*columns).to_pyarrow_batches(chunk_size=rows)


def _merge_all(*results: T) -> T:
    return reduce(lambda a, b: a.merge(b), results)


class Dask(Source):
    """The work goes to the partitions, wherever Dask's scheduler has them, and the results merge as a tree."""

    def __init__(self, frame: Any, progress: bool) -> None:
        super().__init__(progress)
        self.frame, self.names = frame, list(map(str, frame.columns))

    def chunks(self, columns: list[str]) -> Iterator[Any]:
        return iter(self.frame[[key for key in self.frame.columns if str(key) in columns]].to_delayed())

    def first(self, columns: list[str], work: Callable[[Any], T]) -> T | None:
        return sys.modules["dask"].delayed(work)(next(self.chunks(columns))).compute()

    def fold(self, columns: list[str], work: Callable[[Any], T], purpose: str) -> T | None:
        from tqdm import tqdm
        from tqdm.dask import TqdmCallback

        delayed = sys.modules["dask"].delayed
        partitions = level = list(map(delayed(work), self.chunks(columns)))
        while len(level) > 1:
            level = [delayed(_merge_all)(*level[i : i + FAN_IN]) for i in range(0, len(level), FAN_IN)]
        client = getattr(sys.modules["dask.base"].get_scheduler(), "__self__", None)
        if is_instance(client, "distributed", "Client"):
            return self._on_cluster(client, partitions, level[0], purpose)
        with TqdmCallback(tqdm_class=tqdm, **bar_options(purpose, self.progress)):
            return level[0].compute()

    def _on_cluster(self, client: Any, partitions: list[Any], total: Any, purpose: str) -> Any:
        """A cluster calls no callbacks, so the bar follows each partition's future."""
        *futures, result = client.compute([*partitions, total])
        completed = sys.modules["distributed"].as_completed(futures, loop=client.loop)
        del futures  # A worker keeps a result for as long as its future lives.
        with progress_bar(purpose, "partitions", self.progress, len(partitions)) as bar:
            for future in completed:
                if future.status == "error":
                    future.result()
                bar.update()
        return result.result()


def _needs_no_arguments(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return False
    except ValueError:  # Some compiled functions do not say.
        pass
    return True


def open_source(source: Any, progress: bool) -> Source:
    source = nw.to_native(source, pass_through=True)
    if is_instance(source, "dask.dataframe", "DataFrame"):
        return Dask(source, progress)
    if is_instance(source, "pyarrow.dataset", "Dataset"):
        return ArrowDataset(source, progress)
    if is_instance(source, "polars", "LazyFrame"):
        return PolarsLazy(source, source.collect_schema().names(), progress)
    if is_instance(source, "duckdb", "DuckDBPyRelation"):
        return DuckDB(source, source.columns, progress)
    if is_instance(source, "ibis.expr.types", "Table"):
        return Ibis(source, source.columns, progress)
    if _is_table(source):
        return InMemory(source, progress)
    if callable(source) and _needs_no_arguments(source):
        return Iterated(source, True, progress)
    if isinstance(source, Iterable) and not isinstance(source, str | bytes | np.ndarray):
        return Iterated(lambda: source, isinstance(source, Sequence), progress)
    raise DataError(
        "The source must be tables in a list or an iterator, a function that returns those, an Arrow dataset, "
        f"a polars LazyFrame, a DuckDB relation, an Ibis table or a Dask DataFrame, not {type(source).__name__}. "
        "For Parquet, pass pyarrow.dataset.dataset(path). For CSV, pass lambda: pd.read_csv(path, chunksize=100_000)."
    )
