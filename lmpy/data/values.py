"""What an expression evaluates to: numbers, or a factor.

Numbers, logicals and times are all float64 with NaN for NA, which gives R's missing-value rules almost for
free. Text is held as a factor from the start, so the work on a text column is done once for each distinct
string.

>>> from lmpy.data.values import as_factor, number
>>> cylinders = as_factor(number([6, 4, float("nan"), 6]))
>>> cylinders.levels, cylinders.codes.tolist()
(('4', '6'), [1, 0, -1, 1])
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import DataError, UnseenLevel, first_few
from lmpy.data.contrasts import Contrast
from lmpy.data.labels import exact_labels, is_long, number_labels, sorted_labels, trimmed, without_utc_offset
from lmpy.data.times import time_index, time_unit

PLAIN_NUMBERS = ("number", "integer", "float32")
TIMES = ("date", "datetime", "period")
IN_SECONDS = ("datetime", "duration")


@dataclass(slots=True)
class Numbers:
    """A vector, or a matrix with a row for each observation.

    Attributes
    ----------
    kind : "number", "integer", "logical", "date" (days since 1970), "datetime" or "duration" (seconds),
        or "period" (periods since 1970, as pandas numbers them).
        "float32" is a number that came in single precision, and is compared and labelled in it.
    names : those of a matrix's columns.
    zone : the calendar that a time is read on: a datetime's zone, or a period's frequency, such as "M" or "Q-DEC".
    exact : integers or Decimals too long for a float, or the nanoseconds of a datetime or a duration. They are kept
        so that two identifiers never become one level, and must be dropped if the values change.
    """

    values: Array
    kind: str = "number"
    names: tuple[str, ...] | None = None
    zone: Any = None
    exact: Array | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def matrix(self) -> Array:
        return self.values if self.values.ndim == 2 else self.values[:, None]

    @property
    def width(self) -> int:
        return self.values.shape[1] if self.values.ndim == 2 else 1

    def missing(self) -> Array:
        """Return a mask of the rows that have any NA."""
        return np.isnan(self.values) if self.values.ndim == 1 else np.asarray(np.isnan(self.values).any(axis=1))

    def take(self, rows: Array | slice) -> "Numbers":
        exact = None if self.exact is None else self.exact[rows]
        return Numbers(self.values[rows], self.kind, self.names, self.zone, exact)

    def exact_values(self) -> Array:
        """Return `exact` as Python's numbers, even where the floats have lost nothing."""
        if self.exact is not None:
            return self.exact.astype(object)
        values = np.where(self.missing(), 0, self.values)
        if self.kind in IN_SECONDS:
            return np.round(np.nan_to_num(values * 1e6, posinf=0, neginf=0)).astype(np.int64).astype(object) * 1000
        if self.kind == "integer":
            return np.array(list(map(int, values.tolist())), object)
        return np.array([Decimal(repr(value)) for value in values.tolist()], object)

    def to_list(self) -> list[float | Decimal]:
        """Return the values as floats, but as a Decimal wherever a float would lose digits."""
        rounded = self.values.tolist()
        if self.exact is None:
            return rounded
        pairs = zip(rounded, self.exact.tolist())
        if self.kind in IN_SECONDS:
            return [Decimal(f"{exact}e-9") if exact % 1000 else short for short, exact in pairs]
        return [Decimal(str(exact)) if is_long(Decimal(str(exact))) else short for short, exact in pairs]

    def with_values(self, values: Array | Sequence[float | Decimal]) -> "Numbers":
        """Return a column of this kind with other values, which may come from `to_list`."""
        column = replace(self, values=np.asarray(values, float), exact=None)
        if not isinstance(values, np.ndarray) and any(isinstance(value, Decimal) for value in values):
            column.exact = column.exact_values()
            for i, value in enumerate(values):
                if isinstance(value, Decimal):
                    column.exact[i] = int(value.scaleb(9)) if self.kind in IN_SECONDS else value
        return column

    def times(self) -> pd.Index:
        """Return times as pandas holds them, with any nanoseconds."""
        return time_index(self.values.ravel(), self.kind, self.zone, self.exact)

    def to_pandas(self) -> Any:
        """Return the values in the form that a column of a pandas table takes."""
        if self.kind == "logical":
            return pd.array(self.values, "boolean") if self.missing().any() else self.values.astype(bool)
        if self.values.ndim == 1 and time_unit(self.kind, self.zone):
            times = self.times()
            # pandas has no type for dates, and as datetimes they would be fitted in seconds.
            return pd.DatetimeIndex(times).date if self.kind == "date" else times
        return self.values.copy()


@dataclass(slots=True)
class Factor:
    """Codes into `levels`, with -1 for NA.

    Attributes
    ----------
    order : where the order of the levels comes from. "declared" is the user's, "numeric" that of the
        numbers that they name, "observed" follows from the rows at hand in some other way, and
        "dictionary" is applied only by `sorted`, since it is slow.
    text : whether these are plain strings, and were not declared to be categories.
    contrast : the coding that C() asked for.
    derived : whether other rows of the same column could have numbered these levels differently.
    """

    codes: Array
    levels: tuple[str, ...]
    order: str = "declared"
    ordered: bool = False
    text: bool = False
    contrast: Contrast | None = None
    derived: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    def missing(self) -> Array:
        return self.codes < 0

    def take(self, rows: Array | slice) -> "Factor":
        return Factor(self.codes[rows], self.levels, self.order, self.ordered, self.text, self.contrast, self.derived)

    def spread(self, by_level: Sequence[Any] | Array, missing: Any) -> Array:
        """Give each row the entry for its level."""
        return np.append(by_level, missing)[self.codes]

    def places_in(self, levels: Sequence[str]) -> Array:
        """Return where each of this factor's levels stands in `levels`, or -1."""
        return self.look_up({level: i for i, level in enumerate(levels)})

    def look_up(self, place: dict[str, int]) -> Array:
        """Return the `place` of each of this factor's levels, or -1."""
        places = [place.get(level, -1) for level in self.levels]
        if self.order == "numeric" and -1 in places:  # R spells the integer 100000 and the number 1e+05.
            by_value = {parse_exactly(level): i for level, i in place.items()}
            for i, level in enumerate(self.levels):
                if places[i] < 0 and np.isfinite(parse_number(level)):
                    places[i] = by_value.get(parse_exactly(level), -1)
        elif -1 in places and "(UTC" in "".join(self.levels):
            # A repeated time with no offset, as in a file of format 1, stands for both of its instants.
            places = [place.get(level, place.get(without_utc_offset(level), -1)) for level in self.levels]
        return np.array(places, np.intp)

    def with_levels(self, levels: Sequence[str]) -> "Factor":
        """Return the same values under other levels. A value that is not among them becomes NA."""
        if tuple(levels) == self.levels:
            return self
        return replace(self, codes=self.spread(self.places_in(levels), -1), levels=tuple(levels))

    def present(self) -> Array:
        """Return a mask of the levels that occur."""
        seen = np.zeros(len(self.levels) + 1, bool)
        seen[self.codes] = True
        return seen[:-1]

    def without_unused(self) -> "Factor":
        return self.with_levels(tuple(compress(self.levels, self.present().tolist())))

    @property
    def sorted_levels(self) -> tuple[str, ...]:
        return sorted_labels(self.levels) if self.order == "dictionary" else self.levels

    def sorted(self) -> "Factor":
        return self.with_levels(self.sorted_levels)

    def conformed(self, levels: Sequence[str], name: str) -> "Factor":
        """Return the same values under other levels, and refuse a value that is not among them."""
        if tuple(levels) == self.levels:
            return self
        unseen = np.flatnonzero((self.places_in(levels) < 0) & self.present())
        if len(unseen):
            raise UnseenLevel(
                f"{name} has a level that the fit did not see: {first_few(self.levels[i] for i in unseen)}. "
                f"Its levels are {first_few(levels, 10)}."
            )
        return self.with_levels(levels)

    def to_pandas(self) -> Any:
        factor = self.sorted()
        return pd.Categorical.from_codes(factor.codes.copy(), pd.Index(list(factor.levels)), ordered=self.ordered)


Value = Numbers | Factor


def number(value: float | Iterable[float] | Array, kind: str = "number") -> Numbers:
    return Numbers(np.atleast_1d(np.asarray(value, float)), kind)


def logical(values: Array, missing: Array | None = None) -> Numbers:
    return Numbers(values.astype(float) if missing is None else np.where(missing, np.nan, values), "logical")


def from_labels(codes: Array, labels: Iterable[str], order: str, **traits: bool) -> Factor:
    """Make a factor from codes into labels. Labels that repeat become one level."""
    labels = tuple(labels)
    factor = Factor(codes, labels, order, **traits)  # type: ignore[arg-type]
    return factor if len(set(labels)) == len(labels) else factor.with_levels(tuple(dict.fromkeys(labels)))


def from_text(codes: Array, texts: Iterable[str], order: str, **traits: bool) -> Factor:
    """Make a factor from a column's distinct strings. Those that look the same are one level, and a blank is NA."""
    texts = tuple(texts)
    trim = str.strip if "".join(texts).isascii() else trimmed  # The same, and quicker for many identifiers.
    factor = from_labels(codes, map(trim, texts), order, **traits)
    return factor.with_levels([level for level in factor.levels if level]) if "" in factor.levels else factor


def as_labels(value: Value) -> Factor:
    """Return values that name a column's levels as a factor, with any text trimmed as the column's was."""
    factor = as_factor(value)
    return from_labels(factor.codes, map(trimmed, factor.levels), "dictionary", text=True) if factor.text else factor


def strings(texts: Sequence[str]) -> Factor:
    """Return some strings as a column of text."""
    return from_labels(np.arange(len(texts)), texts, "dictionary", text=True)


def parse_number(text: str) -> float:
    """Read text as a number, or return NaN if it is not one."""
    try:
        return np.nan if "_" in text else float(text)
    except ValueError:
        return np.nan


def parse_exactly(text: str) -> tuple[float, Decimal]:
    """Read a number as a key that sorts by value, and tells apart the numbers that share a float."""
    rounded = parse_number(text)
    return rounded, Decimal(text if 0 < abs(rounded) < np.inf else 0)


def describe(value: Value) -> str:
    """Name the kind of a value, in words for an error. Two values with the same description are interchangeable."""
    if isinstance(value, Factor):
        return "text or categories"
    if value.width != 1:
        return f"a matrix of {value.width} columns"
    if value.kind == "datetime":
        return "datetimes with no zone" if value.zone is None else "datetimes with a zone"
    if value.kind == "period":
        return f"periods of frequency {value.zone!r}"
    return {"logical": "TRUE and FALSE", "date": "dates", "duration": "durations"}.get(value.kind, "numbers")


def as_numbers(value: Value | None) -> Numbers:
    """Return the value itself, after refusing text, categories and NULL."""
    if isinstance(value, Numbers):
        return value
    if value is None:
        raise DataError("This needs numbers, not NULL.")
    raise DataError(
        f"This needs numbers, but has text or categories: {first_few(value.levels)}. "
        "If they are numbers, convert the column with pd.to_numeric."
    )


def as_vector(value: Value | None) -> Array:
    """Return the one column of numbers in a value, and refuse any other value."""
    matrix = as_numbers(value).matrix
    if matrix.shape[1] != 1:
        raise DataError("This needs one column, not a matrix. Choose one, as in X[, 1].")
    return matrix[:, 0]


def as_factor(value: Value) -> Factor:
    """Return any vector as categories, with numbers in their own order."""
    if isinstance(value, Factor):
        return value
    values = as_vector(value)
    present = ~np.isnan(values)
    codes = np.full(len(values), -1)
    codes[present], distinct = pd.factorize((values if value.exact is None else value.exact)[present], sort=True)
    order = "dictionary" if value.kind in ("logical", *TIMES) else "numeric"
    if value.exact is None:
        return from_labels(codes, number_labels(distinct, value.kind, value.zone), order)
    rounded = np.empty(len(distinct))
    rounded[codes[present]] = values[present]
    return from_labels(codes, exact_labels(distinct, rounded, value.kind, value.zone), order)


def _merged_levels(factors: Sequence[Factor]) -> tuple[tuple[str, ...], str]:
    """Return levels for factors that came from different rows of one column, and the kind of their order."""
    longest = max(factors, key=lambda factor: len(factor.levels))
    levels = tuple(dict.fromkeys(level for factor in factors for level in factor.levels))
    if longest.order == "dictionary" or all(np.all(np.diff([-1, *f.places_in(longest.levels)]) > 0) for f in factors):
        return (levels if longest.order == "dictionary" else longest.levels), longest.order
    if any(factor.ordered and factor.order == "declared" for factor in factors):
        raise DataError("Its ordered categories differ from one chunk to another. Give every chunk the same ones.")
    if longest.order == "numeric" or not np.isnan([parse_number(level) for level in levels]).any():
        return tuple(sorted(levels, key=parse_exactly)), "numeric"
    return levels, "dictionary"


def concatenate(values: Sequence[Value]) -> Value:
    """Join values end to end: the chunks of a column, or the arguments of c(). Numbers among text become text."""
    numbers = [value for value in values if isinstance(value, Numbers)]
    return _joined_numbers(numbers) if len(numbers) == len(values) else _joined_factors(values)


def _joined_numbers(numbers: Sequence[Numbers]) -> Numbers:
    """Join numbers, which keep their kind if all have the same. A part that is all NA has no say."""
    known = [value for value in numbers if not value.missing().all()] or numbers
    kinds = {value.kind for value in known}
    if "period" in kinds and len(found := dict.fromkeys(map(describe, known))) > 1:
        raise DataError(f"This mixes {' with '.join(found)}. Give them one type.")
    joined = np.concatenate([value.values for value in numbers]) if numbers else np.empty(0)
    exact = None
    if any(value.exact is not None for value in known) and (len(kinds) == 1 or kinds <= set(PLAIN_NUMBERS)):
        exact = np.concatenate([value.exact_values() for value in numbers])
    return replace(known[0], values=joined, exact=exact) if len(kinds) == 1 else Numbers(joined, exact=exact)


def _joined_factors(values: Sequence[Value]) -> Factor:
    """Join values of which some are factors, under levels that cover them all."""
    factors = [as_factor(value) for value in values]
    known = [value for value in values if isinstance(value, Factor)]
    if any(factor.text for factor in known):
        factors = [replace(factor, order="dictionary", ordered=False) for factor in factors]
    levels, order = _merged_levels([factor for factor in factors if factor.levels] or factors)
    codes = np.concatenate([factor.with_levels(levels).codes for factor in factors])
    return Factor(codes, levels, order, all(factor.ordered for factor in known), all(factor.text for factor in known))
