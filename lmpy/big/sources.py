"""A source of chunks, which can `fold`: do some work on every chunk, and merge the results."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Protocol, Self, TypeVar

from lmpy.common.progress import progress_bar

# Of the chunks that lmpy cuts itself: 32 MB of numbers.
CHUNK_CELLS = 4_000_000


class Mergeable(Protocol):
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
        """Tables that have at least these columns."""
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
        """The work on the first chunk alone, which is put back."""
        for chunk in (chunks := self.chunks(columns)):
            self.put_back(chunk, chunks)
            return work(chunk)
        return None

    def fold(self, columns: list[str], work: Callable[[Any], T], purpose: str) -> T | None:
        """The work on every chunk, merged; or None if there is no chunk."""
        total = None
        with progress_bar(purpose, "rows", self.progress) as bar:
            for result in map(work, self.chunks(columns)):
                total = result if total is None else total.merge(result)
                bar.update(result.size)
        return total
