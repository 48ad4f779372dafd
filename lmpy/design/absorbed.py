"""The factors after the bar: a number for each row's level, and the values that those numbers stand for.

There may be a level for every few rows, so levels are kept as arrays, and are named and sorted only on request.

>>> from lmpy.data.values import number, strings
>>> state, year = strings(["NY", "CA", "NY"]), number([2020, 2020, 2021], "integer")
>>> factor, codes = AbsorbedFactor.of("state:year", [state, year])
>>> factor.levels[codes].tolist()
[('NY', 2020), ('CA', 2020), ('NY', 2021)]
>>> factor.codes_of([strings(["NY", "CA"]), number([2021, 2021])]).tolist()
[1, -1]
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import DataError, warn
from lmpy.data.labels import labels
from lmpy.data.values import PLAIN_NUMBERS, Factor, Numbers, Value, as_factor, as_vector, describe
from lmpy.formula.syntax import label
from lmpy.formula.terms import Terms, grouping


@dataclass(frozen=True, eq=False)
class AbsorbedFactor:
    """One term after the bar, with the levels that occur in the fitted rows.

    Attributes
    ----------
    name : the term, such as "id" or "state:year".
    values : for each of the term's variables, its value at each level.
    """

    name: str
    values: tuple[Value, ...]

    @classmethod
    def of(cls, name: str, variables: Sequence[Value]) -> tuple["AbsorbedFactor", Array]:
        """Return the factor of some variables that have no gaps, and each row's level from 0."""
        for variable in variables:
            if isinstance(variable, Numbers) and variable.width != 1:
                raise DataError(f"{name} is {describe(variable)}, so it cannot be absorbed. Put it before the |.")
        codes, first = _distinct(variables[0])
        values = [first]
        for more, distinct in map(_distinct, variables[1:]):
            codes, pairs = _renumbered(codes * len(distinct) + more, len(values[0]) * len(distinct))
            values = [*(value.take(pairs // len(distinct)) for value in values), distinct.take(pairs % len(distinct))]
        return cls(name, tuple(values)), codes

    @property
    def size(self) -> int:
        """The number of levels."""
        return len(self.values[0])

    @property
    def levels(self) -> pd.Index:
        """The levels in the order of their codes, in the column's own type. A combination gives a MultiIndex."""
        parts = list(map(_as_index, self.values))
        return parts[0].rename(self.name) if len(parts) == 1 else pd.MultiIndex.from_arrays(parts)

    @property
    def order(self) -> Array:
        """The codes in the order in which the levels would have dummies."""
        keys = [value.sorted().codes if isinstance(value, Factor) else _numbers(value) for value in self.values]
        return np.lexsort(keys[::-1])

    def codes_of(self, variables: Sequence[Value]) -> Array:
        """Return the level of each of some other rows, or -1 where it is missing or was not seen."""
        lookups, combinations = self._lookups
        places = [lookup.places(new) for lookup, new in zip(lookups, variables)]
        return places[0] if combinations is None else combinations.get_indexer(pd.MultiIndex.from_arrays(places))

    @cached_property
    def _lookups(self) -> tuple[list["_Lookup"], pd.MultiIndex | None]:
        """A lookup for each variable; and if there are several, the combination of places that each level is."""
        if len(self.values) == 1:
            return [_Lookup(self.name, self.values[0])], None
        codes, distinct = zip(*map(_distinct, self.values))
        return [_Lookup(self.name, value) for value in distinct], pd.MultiIndex.from_arrays(codes)


def absorbed_variables(terms: Terms, values: Mapping[str, Value]) -> dict[str, list[Value]]:
    """Return each absorbed term's name, with its variables from among the evaluated `values`."""
    return {":".join(map(label, term)): [values[grouping(node).text] for node in term] for term in terms.absorbed}


def absorbed_factors(terms: Terms, values: Mapping[str, Value]) -> tuple[tuple[AbsorbedFactor, ...], tuple[Array, ...]]:
    """Return the factors after the bar, which may be none, and for each of them the level of every row."""
    coded = [AbsorbedFactor.of(name, variables) for name, variables in absorbed_variables(terms, values).items()]
    return tuple(factor for factor, _ in coded), tuple(codes for _, codes in coded)


def warn_of_instruments(terms: Terms, factors: Sequence[AbsorbedFactor], covariates: Collection[str]) -> None:
    """Warn of what looks like y ~ x + w | z + w, in which R's ivreg would take z as an instrument for x."""
    for term, factor in zip(terms.absorbed, factors):
        for node, value in zip(term, factor.values):
            if grouping(node) is not node or not isinstance(value, Numbers):
                continue
            if len(term) == 1 and node.text in covariates and (node.text,) in terms.terms:
                sign = "is a term on both sides of the |"
            elif value.kind in PLAIN_NUMBERS and np.any(np.floor(value.values) < value.values):
                sign = "has fractional values"
            else:
                continue
            warn(
                f"{node.text} {sign}, as in a formula with instruments, which are not supported. What follows the | is "
                f"absorbed, with an effect for each distinct value. If you mean that, write factor({node.text}) there."
            )
            return


def _renumbered(keys: Array, span: int) -> tuple[Array, Array]:
    """Turn whole numbers below `span` into codes with no gaps. Also return the number that each code stands for."""
    if span > 4 * len(keys):  # Hashing is slower than a table of all the numbers, unless that is mostly empty.
        return pd.factorize(keys)
    seen = np.zeros(span, bool)
    seen[keys] = True
    distinct = np.flatnonzero(seen)
    return keys if len(distinct) == span else (np.cumsum(seen) - 1).take(keys), distinct


def _numbers(value: Numbers) -> Array:
    """Return a column's exact values if it has them, or else its floats."""
    return value.matrix[:, 0] if value.exact is None else value.exact


def _is_whole(value: Numbers) -> bool:
    """Say whether every value is a whole number that a float holds exactly."""
    x = value.values
    is_short = max(np.fmax.reduce(x, None, initial=0.0), -np.fmin.reduce(x, None, initial=0.0)) < 2.0**53
    return is_short and (value.kind == "integer" or not np.any(np.floor(x) < x))


def _distinct(value: Value) -> tuple[Array, Value]:
    """Return a code for each row, and the value that each code stands for."""
    if isinstance(value, Factor):
        codes, used = _renumbered(value.codes.astype(np.intp, copy=False), len(value.levels))
        return codes, replace(value, codes=used, contrast=None)
    if value.exact is None and len(value) and _is_whole(value):
        keys = _numbers(value).astype(np.intp)
        low = int(keys.min())
        keys -= low
        codes, distinct = _renumbered(keys, int(keys.max()) + 1)
        return codes, Numbers((distinct + low).astype(float), value.kind, zone=value.zone)
    # As with dummies, fractions that have one label are one level, such as 0.3 and 0.1 + 0.2.
    codes = as_factor(value).codes if value.exact is None else pd.factorize(value.exact)[0]
    rows = np.empty(codes.max(initial=-1) + 1, np.intp)
    rows[codes] = np.arange(len(codes))
    return codes, value.take(rows)


@dataclass(eq=False)
class _Lookup:
    """The `distinct` values of a variable, with hash tables that are kept, so that a few new rows cost little."""

    name: str
    distinct: Value

    @cached_property
    def _by_number(self) -> pd.Index | None:
        """The values as an index, or None unless they are whole numbers."""
        known = self.distinct
        is_whole = isinstance(known, Numbers) and known.exact is None and _is_whole(known)
        return pd.Index(as_vector(known)) if is_whole else None

    @cached_property
    def _by_label(self) -> dict[str, int]:
        """The place of each value's label."""
        known = as_factor(self.distinct)
        return {known.levels[code]: i for i, code in enumerate(known.codes.tolist())}

    def places(self, new: Value) -> Array:
        """Return where each of the `new` values is among the distinct ones, or -1."""
        if new.missing().all():
            return np.full(len(new), -1)
        known = self.distinct
        if isinstance(known, Numbers) and isinstance(new, Numbers):
            if describe(known) != describe(new):
                raise DataError(f"{self.name} held {describe(known)}, but now holds {describe(new)}. Give it one type.")
            if self._by_number is not None and new.exact is None and _is_whole(new):
                return self._by_number.get_indexer(pd.Index(_numbers(new)))
            new = replace(new, zone=known.zone)
        given = as_factor(new)
        return given.spread(given.look_up(self._by_label), -1)


def _as_index(value: Value) -> pd.Index:
    """Return values as a pandas index of the type that their column had."""
    if isinstance(value, Factor):
        return labels(value.levels)[value.codes]
    x = _numbers(value)
    if value.kind in PLAIN_NUMBERS or value.kind == "logical":
        kinds: dict[str, type] = {"integer": np.int64, "logical": bool, "float32": np.float32}
        return pd.Index(x if value.exact is not None else x.astype(kinds.get(value.kind, float)))
    return value.times()
