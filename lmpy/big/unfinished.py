"""Iterators that a fit began to read and did not finish.

The chunks that were read cannot be put back. A second try on the same iterator would fit only the rest, so it is
refused.
"""

from collections import deque
from collections.abc import Iterator
from typing import TypeVar
from weakref import WeakValueDictionary

from lmpy.common.errors import DataError

T = TypeVar("T")

_UNFINISHED: WeakValueDictionary[int, Iterator[object]] = WeakValueDictionary()

# Python's own iterators, such as map(), allow no weak reference, so the latest few are kept alive.
_KEPT_ALIVE: deque[Iterator[object]] = deque(maxlen=8)


def from_the_start(iterator: Iterator[T]) -> Iterator[T]:
    """The iterator's chunks, unless an earlier fit took some of them."""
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
