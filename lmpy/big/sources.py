"""A source of chunks, which can `fold`: do some work on every chunk, and merge the results.

A plain `Source` takes its chunks one after another, and `Dask` works on its partitions in parallel.

The chunks that were read from an iterator cannot be put back. A second try after a fit that did not finish would fit
only the rest, so `from_the_start` refuses it.
"""

import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain
from typing import Any, Protocol, Self, TypeVar
from weakref import WeakValueDictionary

from lmpy.common.errors import DataError
from lmpy.common.progress import bar_options, progress_bar
from lmpy.data.convert import is_instance

# Of the chunks that lmpy cuts itself: 32 MB of numbers.
CHUNK_CELLS = 4_000_000


class Mergeable(Protocol):
    """The result of some work on chunks, which can be merged with the result for the chunks that follow."""

    @property
    def size(self) -> int:
        """The rows that were read."""

    def merge(self, other: Self) -> Self: ...


T = TypeVar("T", bound=Mergeable)


def _chunk_rows(columns: list[str]) -> int:
    return max(4096, CHUNK_CELLS // max(len(columns), 8))


@dataclass
class Source:
    """Tables that can be read one after another.

    Attributes
    ----------
    names, index_names : those of the columns, and of the levels of a pandas index.
    read : starts a pass, given the columns that are needed and a good number of rows for a chunk.
    rereadable : whether there can be more than one pass.
    progress : whether a long pass shows a bar.
    begun : the chunks of a pass that was started, and that the next reader carries on with.
    cleanup : closes the passes that were broken off, each of which may hold a file or a database's connection.
    """

    names: list[str]
    read: Callable[[list[str], int], Iterable[Any]]
    index_names: Sequence[str] = ()
    rereadable: bool = True
    progress: bool = False
    begun: Iterator[Any] | None = None
    cleanup: ExitStack = field(default_factory=ExitStack)

    def chunks(self, columns: list[str]) -> Iterator[Any]:
        """Start a pass, or carry on with one that was begun. Its tables have at least these columns."""
        begun, self.begun = self.begun, None
        return begun or self.closed_later(iter(self.read(columns, _chunk_rows(columns))))

    def closed_later(self, chunks: Iterator[Any]) -> Iterator[Any]:
        """Have `cleanup` close these chunks. Otherwise an error's traceback would keep them open."""
        if isinstance(chunks, Generator):
            self.cleanup.callback(chunks.close)
        return chunks

    def put_back(self, chunk: Any, rest: Iterator[Any]) -> None:
        """Have the next pass, over the same columns, read this chunk and then the rest."""
        self.begun = chain(iter([chunk]), rest)  # Unlike the list, its iterator lets go of the chunk after use.

    def first(self, columns: list[str], work: Callable[[Any], T]) -> T | None:
        """Do the work on the first chunk alone, and put that chunk back."""
        chunks = self.chunks(columns)
        for chunk in chunks:
            self.put_back(chunk, chunks)
            return work(chunk)
        return None

    def fold(self, columns: list[str], work: Callable[[Any], T], purpose: str) -> T | None:
        """Do the work on every chunk and merge the results, or return None if there is no chunk."""
        total = None
        with progress_bar(purpose, "rows", self.progress) as bar:
            for result in map(work, self.chunks(columns)):
                total = result if total is None else total.merge(result)
                bar.update(result.size)
        return total


# The results that one Dask task merges.
FAN_IN = 8


def _merge_all(*results: T) -> T:
    return reduce(lambda a, b: a.merge(b), results)


class Dask(Source):
    """A Dask DataFrame. The work goes to its partitions, wherever they are, and the results merge as a tree."""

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
        """Compute the total on a cluster. That calls no callbacks, so the bar follows each partition's future."""
        *futures, result = client.compute([*partitions, total])
        completed = sys.modules["distributed"].as_completed(futures, loop=client.loop)
        del futures  # A worker keeps a result for as long as its future lives.
        with progress_bar(purpose, "partitions", self.progress, len(partitions)) as bar:
            for future in completed:
                if future.status == "error":
                    future.result()
                bar.update()
        return result.result()


# The iterators that a fit began to read and did not finish.
_UNFINISHED: WeakValueDictionary[int, Iterator[object]] = WeakValueDictionary()

# Python's own iterators, such as map(), allow no weak reference, so the latest few are kept alive.
_KEPT_ALIVE: deque[Iterator[object]] = deque(maxlen=8)


def from_the_start(iterator: Iterator[T]) -> Iterator[T]:
    """Yield an iterator's chunks, unless an earlier fit took some of them."""
    if id(iterator) in _UNFINISHED or iterator in _KEPT_ALIVE:
        raise DataError(
            "An earlier call read part of this iterator, and those rows would be left out. Make a new iterator, "
            "or pass a function that makes one, as in lambda: pd.read_csv(path, chunksize=100_000)."
        )
    try:
        _UNFINISHED[id(iterator)] = iterator
    except TypeError:
        _KEPT_ALIVE.append(iterator)
    # `yield from` would close the user's iterator when a fit is broken off.
    for chunk in iterator:  # noqa: UP028
        yield chunk
    if _UNFINISHED.pop(id(iterator), None) is None and iterator in _KEPT_ALIVE:
        _KEPT_ALIVE.remove(iterator)
