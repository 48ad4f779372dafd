"""Numbers and matrices as strict JSON, and `Field`, which checks each value as it is read.

JSON has no NaN or infinity, so those are text. Any other number has the shortest digits that give back its bits.

>>> write_vector([0.1, -0.0, float("inf")])
[0.1, -0.0, 'Infinity']
>>> Field({"kept": [0, 7]}, "fit")["kept"].indices(3)
Traceback (most recent call last):
lmpy.common.errors.LmpyError: fit.kept must be a list of whole numbers from 0 to 2.
"""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from lmpy.common.blas import Array
from lmpy.common.errors import LmpyError, first_few
from lmpy.common.limits import MAX_FILE_VALUES

T = TypeVar("T")
Record = dict[str, Any]
VERSION = 2  # The format that is written.
NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}


class TooLarge(LmpyError):
    """A fit or a file that is past a limit. The message says which."""


def refuse_too_many(values: int) -> None:
    if values > MAX_FILE_VALUES:
        raise TooLarge(f"it has more than {MAX_FILE_VALUES:,} values")


def write_number(x: float) -> float | str:
    return float(x) if math.isfinite(x) else "NaN" if math.isnan(x) else "Infinity" if x > 0 else "-Infinity"


def write_vector(values: Any) -> list[Any]:
    x = np.asarray(values, float)
    refuse_too_many(x.size)
    return list(x.tolist() if np.isfinite(x).all() else map(write_number, x.tolist()))


def write_matrix(a: Array) -> Record:
    """In the order that it has in memory, because that decides how its products are rounded."""
    by_column = a.flags.f_contiguous and not a.flags.c_contiguous
    values = write_vector(a.ravel("F" if by_column else "C"))
    return {"shape": list(a.shape), "by": "column" if by_column else "row", "values": values}


def write_sparse(a: Any) -> Record:
    a = sparse.csr_array(a)
    return {"starts": a.indptr.tolist(), "columns": a.indices.tolist(), "values": write_vector(a.data)}


def unless_none(write: Callable[[Any], T], value: Any) -> T | None:
    return None if value is None else write(value)


@dataclass(frozen=True, slots=True)
class Field:
    """A value from a file, with its place there for the error, and the file's format. A size of None may be any."""

    value: Any
    place: str
    version: int = VERSION

    def require(self, condition: object, expected: str) -> None:
        if not condition:
            raise LmpyError(f"{self.place} must be {expected}.")

    def __getitem__(self, key: str) -> "Field":
        self.require(type(self.value) is dict and key in self.value, f"an object with the field {key!r}")
        return Field(self.value[key], f"{self.place}.{key}", self.version)

    def since(self, version: int, key: str, earlier: Any = None) -> "Field":
        """Return a field that this format added. For a file of an earlier format, it holds `earlier`."""
        return self[key] if self.version >= version else Field(earlier, f"{self.place}.{key}", self.version)

    def optional(self, read: Callable[..., T], *arguments: Any) -> T | None:
        return None if self.value is None else read(self, *arguments)

    def _list(self, size: int | None, types: Collection[type] = (), of: str = "") -> list[Any]:
        self.require(type(self.value) is list, "a list")
        self.require(size in (None, len(self.value)), f"a list of length {size}")
        self.require(not types or set(map(type, self.value)).issubset(types), f"a list of {of}")
        return list(self.value)

    def items(self, size: int | None = None) -> list["Field"]:
        return [Field(item, f"{self.place}[{i}]", self.version) for i, item in enumerate(self._list(size))]

    def named(self) -> dict[str, "Field"]:
        """A list of objects, by their names."""
        found = {item["name"].text(): item for item in self.items()}
        self.require(len(found) == len(self.value), "a list with no name repeated")
        return found

    def flag(self) -> bool:
        self.require(type(self.value) is bool, "true or false")
        return bool(self.value)

    def text(self) -> str:
        self.require(type(self.value) is str, "text")
        return str(self.value)

    def choice(self, choices: Collection[str]) -> Any:
        self.require(self.text() in choices, f"one of {first_few(choices, 12)}")
        return self.value

    def texts(self, size: int | None = None) -> tuple[str, ...]:
        return tuple(self._list(size, [str], "texts"))

    def levels(self) -> tuple[str, ...]:
        levels = self.texts()
        self.require(len(set(levels)) == len(levels), "a list with no level repeated")
        return levels

    def integer(self, low: int = 0, high: int = 2**53) -> int:
        self.require(type(self.value) is int and low <= self.value <= high, f"a whole number from {low} to {high}")
        return int(self.value)

    def long_integer(self) -> int:
        """One that is written as text, since many readers of JSON would round it."""
        self.require(re.fullmatch(r"-?[0-9]{1,400}", self.text()), "a whole number, written as text")
        return int(self.value)

    def exact_number(self) -> int | Decimal:
        """Read a number of any length, which is written as text so that no reader rounds it."""
        digits = r"-?([0-9]{1,400}(\.[0-9]{1,1100})?(E[-+][0-9]{1,3})?|Infinity)"
        self.require(re.fullmatch(digits, self.text()), "a number, written as text")
        return int(self.value) if self.value.lstrip("-").isdigit() else Decimal(self.value)

    def indices(self, stop: int, size: int | None = None, low: int = 0) -> Array:
        expected = f"whole numbers from {low} to {stop - 1}"
        values = self._list(size, [int], expected)
        self.require(not values or low <= min(values) <= max(values) < stop, f"a list of {expected}")
        return np.array(values, np.intp)

    def number(self, finite: bool = True) -> float:
        return float(Field([self.value], self.place).vector(1, finite)[0])

    def vector(self, size: int | None = None, finite: bool = True) -> Array:
        values = self._list(size)
        if not finite:
            values = [NOT_FINITE.get(x, x) if type(x) is str else x for x in values]
        x = np.array(Field(values, self.place)._list(size, [float], "finite numbers with decimal points"), float)
        self.require(not finite or np.isfinite(x).all(), "finite")
        return x

    def lengths(self, size: int | None = None) -> Array:
        """Numbers that cannot be negative."""
        x = self.vector(size)
        self.require(np.all(x >= 0), "zero or more")
        return x

    def matrix(self, rows: int | None = None, columns: int | None = None, finite: bool = True) -> Array:
        height, width = self["shape"].indices(MAX_FILE_VALUES, 2).tolist()
        self.require(rows in (None, height), f"a matrix of {rows} rows")
        self.require(columns in (None, width), f"a matrix of {columns} columns")
        values, by = self["values"].vector(height * width, finite), self["by"].choice(["row", "column"])
        return values.reshape((height, width), order="F" if by == "column" else "C")

    def sparse(self, rows: int, columns: int) -> Any:
        """scipy trusts its indices, so each is checked here."""
        values = self["values"].vector()
        places, starts = (
            self["columns"].indices(columns, len(values)),
            self["starts"].indices(len(values) + 1, rows + 1),
        )
        rises = starts[0] == 0 and starts[-1] == len(values) and np.all(np.diff(starts) >= 0)
        self["starts"].require(rises, "a list that rises from 0 to the number of values")
        return sparse.csr_array((values, places.astype(np.int32), starts.astype(np.int32)), (rows, columns))
