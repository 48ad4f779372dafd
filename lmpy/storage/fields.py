"""How a field of a file is declared, once, for both writing and reading.

A `Field` has a name, a `Kind`, and the attribute that it is taken from. A kind writes a value as strict JSON, and
checks it as it reads it back. A size or a check may depend on other fields, which it asks of the `Reading`, always
called `r`. JSON has no NaN or infinity, so those are text. Any other number has the shortest digits that give its bits.

>>> from types import SimpleNamespace
>>> sample = record(
...     Field("size", integer(1), "n"),
...     Field("ends", vector(lambda r: r.size, finite=False)),
...     build=instance(SimpleNamespace),
... )
>>> sample.write(SimpleNamespace(n=2, ends=[0.1, float("inf")]))
{'size': 2, 'ends': [0.1, 'Infinity']}
>>> sample.read(Entry({"size": 3, "ends": [0.1, 0.2]}, "fit"), None)
Traceback (most recent call last):
lmpy.common.errors.LmpyError: fit.ends must be a list of length 3.
"""

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from operator import attrgetter
from typing import Any

import numpy as np
from scipy import sparse

from lmpy.common.blas import Array
from lmpy.common.errors import LmpyError, first_few
from lmpy.common.limits import MAX_FILE_VALUES

VERSION = 2  # The format that is written.
NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}

# A number, or a function that finds it from the other fields. None allows any.
Size = int | Callable[["Reading"], int | None] | None


class TooLarge(LmpyError):
    """A fit or a file that is past a limit. The message says which."""


def refuse_too_many(values: int) -> None:
    if values > MAX_FILE_VALUES:
        raise TooLarge(f"it has more than {MAX_FILE_VALUES:,} values")


@dataclass(slots=True)
class Entry:
    """A value from a file, not yet checked, with its place there for the error, and the file's format."""

    value: Any
    place: str
    version: int = VERSION

    def require(self, condition: object, expected: str) -> None:
        if not condition:
            raise LmpyError(f"{self.place} must be {expected}.")

    def __getitem__(self, key: str) -> "Entry":
        if type(self.value) is not dict or key not in self.value:
            raise LmpyError(f"{self.place} must be an object with the field {key!r}.")
        return Entry(self.value[key], f"{self.place}.{key}", self.version)

    def as_list(self, size: int | None, item_type: type | None = None, plural: str = "") -> list[Any]:
        """Return the value, which must be a list of this size. `plural` names its items for the error."""
        self.require(type(self.value) is list, "a list")
        self.require(size in (None, len(self.value)), f"a list of length {size}")
        self.require(item_type is None or set(map(type, self.value)) <= {item_type}, f"a list of {plural}")
        return list(self.value)

    def items(self, size: int | None = None) -> list["Entry"]:
        """Return an entry for each item of a list of this size."""
        return [Entry(item, f"{self.place}[{i}]", self.version) for i, item in enumerate(self.as_list(size))]


def _unchanged(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class Kind:
    """How a value is written as JSON, and how it is read from an entry, given the reading of the record around it."""

    write: Callable[[Any], Any]
    read: Callable[[Entry, Any], Any]

    def where(self, holds: Callable[[Any, "Reading"], object], expected: str) -> "Kind":
        """Return this kind with one more check, of `holds(value, r)`. The error says that it must be `expected`."""

        def read(entry: Entry, r: Reading) -> Any:
            value = self.read(entry, r)
            entry.require(holds(value, r), expected)
            return value

        return Kind(self.write, read)

    def converted(self, after_reading: Callable[[Any, "Reading"], Any], before_writing: Any = _unchanged) -> "Kind":
        """Return the kind of a value that has another form in memory than in the file."""
        return Kind(
            lambda value: self.write(before_writing(value)), lambda entry, r: after_reading(self.read(entry, r), r)
        )


@dataclass(frozen=True)
class Field:
    """One field of a record.

    Attributes
    ----------
    source : the attribute that is written, if it has another name than the field; or a function of the object.
    only_for : if given, the field is there only when the record's field `type` is one of these.
    since : the format that added the field. In an earlier file it reads as None.
    """

    name: str
    kind: Kind
    source: str | Callable[[Any], Any] = ""
    only_for: Collection[str] = ()
    since: int = 1

    def take(self, whole: object) -> Any:
        """Return this field's value from the object that the record describes."""
        return self.source(whole) if callable(self.source) else attrgetter(self.source or self.name)(whole)


class Reading:
    """A record as it is read. Its attributes are its fields, and then those of the records around it.

    A field is read and checked when it is first asked for, so one may depend on another that is written later.
    """

    def __init__(self, fields: Sequence[Field], entry: Entry, outer: Any) -> None:
        self._entry = entry
        self._outer = outer
        self._fields = {field.name: field for field in fields if not field.only_for}
        self._fields |= {field.name: field for field in fields if field.only_for and self.type in field.only_for}

    def __getattr__(self, name: str) -> Any:
        value = self._read(self._fields[name]) if name in self._fields else getattr(self._outer, name)
        setattr(self, name, value)
        return value

    def _read(self, field: Field) -> Any:
        return field.kind.read(self._entry[field.name], self) if self._entry.version >= field.since else None

    def read_all(self) -> None:
        """Read and check each field that nothing has asked for yet."""
        for name, field in self._fields.items():
            if name not in vars(self):
                setattr(self, name, self._read(field))

    def attributes(self) -> dict[str, Any]:
        """Return the fields that were taken from an attribute, by that attribute's name."""
        values = [(field.source or name, getattr(self, name)) for name, field in self._fields.items()]
        return {source: value for source, value in values if isinstance(source, str)}

    def require(self, name: str, condition: object, expected: str) -> None:
        """Refuse the field `name` unless the condition holds. This is for checks that need an object built first."""
        self._entry[name].require(condition, expected)


# Kinds that are made of other kinds.


def record(*fields: Field, build: Callable[[Reading], Any] = _unchanged) -> Kind:
    """Return the kind of a JSON object. `build` makes the value from the reading, once every field is checked."""

    def write(whole: object) -> dict[str, Any]:
        written: dict[str, Any] = {}
        for field in fields:
            if not field.only_for or written["type"] in field.only_for:
                written[field.name] = field.kind.write(field.take(whole))
        return written

    def read(entry: Entry, outer: Any) -> Any:
        r = Reading(fields, entry, outer)
        r.read_all()
        return build(r)

    return Kind(write, read)


def instance(cls: Callable[..., Any]) -> Callable[[Reading], Any]:
    """Return a `build` that passes each field back to `cls`, by the name of the attribute that it came from."""
    return lambda r: cls(**r.attributes())


def optional(kind: Kind) -> Kind:
    """Return the kind that may also be null."""
    return Kind(
        lambda value: None if value is None else kind.write(value),
        lambda entry, r: None if entry.value is None else kind.read(entry, r),
    )


def present_if(is_needed: Callable[[Reading], object], kind: Kind, otherwise: str) -> Kind:
    """Return the kind that is given just where it is needed. `otherwise` tells where it must be null."""
    null = Kind(_unchanged, lambda entry, r: entry.require(entry.value is None, f"null {otherwise}"))
    return Kind(optional(kind).write, lambda entry, r: (kind if is_needed(r) else null).read(entry, r))


def either(
    first: Kind, second: Kind, writes_first: Callable[[Any], bool], reads_first: Callable[[Any, Reading], bool]
) -> Kind:
    """Return a kind with two forms. `writes_first` is asked of the value, and `reads_first` of its JSON."""
    return Kind(
        lambda value: (first if writes_first(value) else second).write(value),
        lambda entry, r: (first if reads_first(entry.value, r) else second).read(entry, r),
    )


def _found(size: Size, r: Reading) -> Any:
    return size(r) if callable(size) else size


def list_of(kind: Kind, size: Size = None) -> Kind:
    """Return the kind of a list, which is read as a tuple."""
    return Kind(
        lambda values: [kind.write(value) for value in values],
        lambda entry, r: tuple(kind.read(item, r) for item in entry.items(_found(size, r))),
    )


def by_name(kind: Kind) -> Kind:
    """Return the kind of a dict, which is written as a list of records that each begin with a `name`."""

    def write(values: Mapping[str, object]) -> list[Any]:
        return [{"name": name, **kind.write(value)} for name, value in values.items()]

    def read(entry: Entry, r: Reading) -> dict[str, Any]:
        items = [(item, Reading([Field("name", TEXT)], item, r)) for item in entry.items()]
        entry.require(len({named.name for _, named in items}) == len(items), "a list with no name repeated")
        return {named.name: kind.read(item, named) for item, named in items}

    return Kind(write, read)


# Flags, texts and whole numbers.

FLAG = Kind(bool, lambda entry, r: entry.value).where(lambda x, r: type(x) is bool, "true or false")
TEXT = Kind(str, lambda entry, r: entry.value).where(lambda x, r: type(x) is str, "text")


def choice(choices: Collection[str]) -> Kind:
    """Return the kind of a text that is one of these."""
    return TEXT.where(lambda text, r: text in choices, f"one of {first_few(choices, 12)}")


def texts(size: Size = None) -> Kind:
    """Return the kind of a list of texts, which is read as a tuple."""
    return Kind(list, lambda entry, r: tuple(entry.as_list(_found(size, r), str, "texts")))


LEVELS = texts().where(lambda levels, r: len(set(levels)) == len(levels), "a list with no level repeated")


def integer(low: Size = 0, high: Size = 2**53) -> Kind:
    """Return the kind of a whole number from `low` to `high`."""

    def read(entry: Entry, r: Reading) -> int:
        least, most = _found(low, r), _found(high, r)
        entry.require(
            type(entry.value) is int and least <= entry.value <= most, f"a whole number from {least} to {most}"
        )
        return int(entry.value)

    return Kind(int, read)


def positions(stop: Size, size: Size = None, low: int = 0) -> Kind:
    """Return the kind of an array of whole numbers from `low` up to, but without, `stop`."""

    def read(entry: Entry, r: Reading) -> Array:
        high = _found(stop, r) - 1
        expected = f"whole numbers from {low} to {high}"
        values = entry.as_list(_found(size, r), int, expected)
        entry.require(not values or low <= min(values) <= max(values) <= high, f"a list of {expected}")
        return np.array(values, np.intp)

    return Kind(lambda values: np.asarray(values, np.intp).tolist(), read)


# These two are written as text, since many readers of JSON would round them.
LONG_INTEGER = TEXT.where(
    lambda text, r: re.fullmatch(r"-?[0-9]{1,400}", text), "a whole number, written as text"
).converted(lambda text, r: int(text))
EXACT_NUMBER = TEXT.where(
    lambda text, r: re.fullmatch(r"-?([0-9]{1,400}(\.[0-9]{1,1100})?(E[-+][0-9]{1,3})?|Infinity)", text),
    "a number, written as text",
).converted(lambda text, r: int(text) if text.lstrip("-").isdigit() else Decimal(text))


# Numbers and matrices.


def _write_number(x: float) -> float | str:
    if math.isfinite(x):
        return float(x)
    return "NaN" if math.isnan(x) else "Infinity" if x > 0 else "-Infinity"


def _write_numbers(values: Any) -> list[Any]:
    x = np.asarray(values, float)
    refuse_too_many(x.size)
    return list(x.tolist() if np.isfinite(x).all() else map(_write_number, x.tolist()))


def _read_numbers(entry: Entry, size: int | None, finite: bool) -> Array:
    if not finite:
        entry = Entry([NOT_FINITE.get(x, x) if type(x) is str else x for x in entry.as_list(size)], entry.place)
    x = np.array(entry.as_list(size, float, "finite numbers with decimal points"), float)
    entry.require(not finite or np.isfinite(x).all(), "finite")
    return x


ANY_NUMBER = Kind(_write_number, lambda entry, r: float(_read_numbers(Entry([entry.value], entry.place), 1, False)[0]))
NUMBER = ANY_NUMBER.where(lambda x, r: math.isfinite(x), "finite")


def vector(size: Size = None, finite: bool = True) -> Kind:
    """Return the kind of an array of numbers."""
    return Kind(_write_numbers, lambda entry, r: _read_numbers(entry, _found(size, r), finite))


def lengths(size: Size = None) -> Kind:
    """Return the kind of an array of numbers that cannot be negative."""
    return vector(size).where(lambda x, r: np.all(x >= 0), "zero or more")


def _order(a: Array) -> str:
    return "column" if a.flags.f_contiguous and not a.flags.c_contiguous else "row"


def matrix(height: Size = None, width: Size = None, finite: bool = True) -> Kind:
    """Return the kind of a matrix. It keeps its order in memory, because that decides how its products are rounded."""
    numpy_order: dict[str, Any] = {"row": "C", "column": "F"}

    def build(r: Reading) -> Any:
        for size, actual, unit in zip((height, width), r.shape, ("rows", "columns")):
            expected = _found(size, r._outer)
            r._entry.require(expected in (None, actual), f"a matrix of {expected} {unit}")
        return r.values.reshape(r.shape, order=numpy_order[r.by])

    return record(
        Field("shape", positions(MAX_FILE_VALUES, 2)),
        Field("by", choice(numpy_order), _order),
        Field(
            "values", vector(lambda r: math.prod(r.shape.tolist()), finite), lambda a: a.ravel(numpy_order[_order(a)])
        ),
        build=build,
    )


def sparse_matrix(height: Size, width: Size) -> Kind:
    """Return the kind of a sparse matrix. scipy trusts its indices, so each is checked here."""
    starts = positions(lambda r: len(r.values) + 1, lambda r: _found(height, r._outer) + 1).where(
        lambda x, r: x[0] == 0 and x[-1] == len(r.values) and np.all(np.diff(x) >= 0),
        "a list that rises from 0 to the number of values",
    )

    def build(r: Reading) -> Any:
        shape = _found(height, r._outer), _found(width, r._outer)
        return sparse.csr_array((r.values, r.columns.astype(np.int32), r.starts.astype(np.int32)), shape)

    return record(
        Field("starts", starts, "indptr"),
        Field("columns", positions(lambda r: _found(width, r._outer), lambda r: len(r.values)), "indices"),
        Field("values", vector(), "data"),
        build=build,
    ).converted(lambda a, r: a, sparse.csr_array)
