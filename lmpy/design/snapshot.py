"""Access to the columns that the fit did not use, for `update(". ~ . + z")` and `cluster="firm"`.

A fit copies the columns that it uses. For the others it keeps a snapshot of the table, which shares their memory
and is left out of pickles. pandas 3 and polars copy a column before they write to it, and Arrow never writes, so
a later edit of the table does not reach the snapshot.

pandas 2 and the arrays in a dict are edited in place. A small table of those kinds is copied at the fit. From a
large one, each column is copied at its first use, after checking that the fitted columns have not changed.

A fit with no table keeps nothing more. A later call looks for a new name among the variables of its own caller.
"""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from operator import length_hint
from typing import Any

import numpy as np
import pandas as pd

from lmpy.common.errors import DataError, LmpyError, did_you_mean, first_few
from lmpy.data.convert import is_instance
from lmpy.data.table import Columns, Table
from lmpy.data.values import Factor, Numbers, Value
from lmpy.design.specification import ARRAY_OPTIONS, ROW_OPTIONS
from lmpy.design.variables import (
    OR_PASS_DATA,
    Variables,
    find,
    is_data,
    read_variable,
    side_by_side,
    why_not_found,
    with_callers,
)
from lmpy.formula.evaluate import capture
from lmpy.formula.parser import parse
from lmpy.formula.syntax import Node, name_node, names_in
from lmpy.formula.terms import Terms
from lmpy.typing import Env

COPIES_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3

# Up to this many cells, a copy takes about a millisecond.
CHEAP_TO_COPY = 1_000_000


@dataclass
class Snapshot:
    """The table and `env` of a fit, for as long as the fit stays in this process.

    Attributes
    ----------
    data : the snapshot, or None.
    shared : whether the snapshot shares its memory with the user's table.
    copies : the columns that have been copied so far, starting with those `fitted`.
    from_caller : whether the fit had no table, and took the caller's variables.
    """

    data: Any = None
    shared: bool = True
    copies: dict[str, Value] = field(default_factory=dict)
    env: dict[str, object] = field(default_factory=dict)
    from_caller: bool = False

    @classmethod
    def of(cls, data: Any, env: Env, fitted: Columns) -> "Snapshot":
        """Take the snapshot of a fit's table, given the fit's own copy of the columns that it used."""
        if isinstance(data, Variables):
            return cls(copies=dict(fitted.values), env=dict(env or {}), from_caller=True)
        return cls(*_snapshot(data, fitted.values), dict(fitted.values), dict(env or {}))

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Snapshot, ()


def _snapshot(data: Any, copied: Mapping[str, Value]) -> tuple[Any, bool]:
    """Return the table as it stands, and whether that shares memory with the user's."""
    if isinstance(data, pd.DataFrame):
        if len(data.columns) == len(copied.keys() - ARRAY_OPTIONS) and not any(data.index.names):
            return None, False  # There is nothing else to reach.
        deep = not COPIES_ON_WRITE and data.size <= CHEAP_TO_COPY
        return data.copy(deep=deep), not deep
    if isinstance(data, dict):
        others = {name: column for name, column in data.items() if name not in copied}
        if (
            sum(column.size if hasattr(column, "ndim") else length_hint(column) for column in others.values())
            > CHEAP_TO_COPY
        ):
            return dict(data), True
        return {**data, **{name: _copy_of(column) for name, column in others.items()}}, False
    return data.clone() if is_instance(data, "polars", "DataFrame") else data, True


def _copy_of(column: Any) -> Any:
    if isinstance(column, list | np.ndarray | pd.Series | pd.DataFrame | pd.api.extensions.ExtensionArray):
        return column.copy()
    return copy(column) if is_instance(column, "polars", "Series", "DataFrame") else column


def is_same(a: Value, b: Value | None) -> bool:
    """Say whether two columns hold the same values."""
    if isinstance(a, Factor) and isinstance(b, Factor):
        return np.array_equal(a.codes, b.with_levels(a.levels).codes)
    return isinstance(a, Numbers) and isinstance(b, Numbers) and np.array_equal(a.values, b.values, equal_nan=True)


def _is_replaced(name: str, kept: Value, variables: Mapping[str, object]) -> bool:
    """Say whether the name holds other values that could take the place of those `kept`."""
    try:
        read = read_variable(name, variables)
    except LmpyError:
        return False
    return read is not None and read.size == len(kept) and not is_same(kept, read.values[name])


class FittedTable(Variables):
    """A fit's own copy of its columns, and beside them the others of the table that it came from, or the caller's."""

    def __init__(self, columns: Columns, snapshot: Snapshot, advice: str = "Pass the table as data=.") -> None:
        self._columns = columns
        self._snapshot = snapshot
        self._advice = advice
        self._rest = None if snapshot.data is None else Table(snapshot.data)
        known = snapshot.copies | columns.values
        self._copies = {name: value for name, value in known.items() if name not in ARRAY_OPTIONS}
        self.searches_caller = snapshot.from_caller
        self._gathered = False
        others = self._rest.names + self._rest.levels if self._rest else ()
        Table.__init__(self, dict.fromkeys([*others, *self._copies]))

    def __contains__(self, name: str) -> bool:
        if self.searches_caller and not self._gathered:  # A name by itself, as in cluster="firm".
            self.gather([name_node(name)], self._snapshot.env)
        return super().__contains__(name)

    def gather(self, nodes: Sequence[Node], env: Mapping[str, Any]) -> dict[str, object]:
        """Copy the caller's columns that the nodes name and the fit lacks, and return the constants."""
        variables = with_callers(env)
        fitted = self._columns
        names = dict.fromkeys(name for node in nodes for name in names_in(node) if name not in self._copies)
        found, constants = find(nodes, variables, names, fitted.size)
        if found:
            added = side_by_side({"the fit": Columns({}, fitted.size, fitted.index), **found})
            self._refuse_changed(variables, list(found))
            self._copies |= added.copied().values
        Table.__init__(self, dict.fromkeys(self._copies))
        self._gathered = True
        return constants

    def _refuse_changed(self, variables: Mapping[str, object], added: list[str]) -> None:
        """Refuse to add a variable if the fitted ones have been sorted or drawn again, since it belongs with those."""
        for name, value in self._columns.values.items():
            if _is_replaced(name, value, variables):
                raise DataError(
                    f"The variable {name!r} is not as it was in the fit, so {first_few(added)} may not line up with "
                    "the fitted rows. Fit again."
                )

    def refuse_redefined(self, terms: Terms, changes: Mapping[str, Any], constants: Mapping[str, Any]) -> None:
        """Refuse a name in an update that could mean either the fit's copy or the caller's new value.

        Otherwise `w = ...; fit.update(weights="w")` would use the old weights again.
        """
        if not self.searches_caller:
            return
        texts = [given for option in ROW_OPTIONS if isinstance(given := changes.get(option), str)]
        typed = [name for name in terms.retyped if name in terms.names]
        typed += [name for text in texts for name in names_in(parse(text))]
        if isinstance(changes.get("cluster"), str):
            typed.append(changes["cluster"])
        # A constant that is a `Value` is an earlier fit's copy, and not something that the user put in `env`.
        env = changes.get("env") or {
            name: value for name, value in self._snapshot.env.items() if not isinstance(value, Value)
        }
        variables = with_callers(env)
        for name in typed:
            if name in self._copies:
                redefined = _is_replaced(name, self._copies[name], variables)
            else:
                kept = None if "env" in changes or not is_data(variables.get(name)) else constants.get(name)
                redefined = isinstance(kept, Value) and not is_same(kept, capture(variables, [name])[name])
            if redefined:
                raise DataError(
                    f"The variable {name!r} has changed since the fit, which has its own copy, so the name could mean "
                    "either. Fit again. An option such as weights= can also take the new values, without quotes."
                )

    def hint(self, name: str) -> str:
        """Say why the fit cannot reach a column. Where it has no table to search, that is raised as the error."""
        if self.searches_caller:
            raise DataError(why_not_found(name, with_callers(self._snapshot.env)).removesuffix(OR_PASS_DATA))
        if self._rest is None:
            raise DataError(f"The fit has only the columns that it used, and {name!r} is not one. {self._advice}")
        return f"{did_you_mean(name, self.names)} The fit does not see columns that were added later. {self._advice}"

    def read(self, names: Iterable[str]) -> Columns:
        """Return the named columns, copying from the snapshot any that the fit has not used yet."""
        wanted = [name for name in names if name in self]
        if unread := [name for name in wanted if name not in self._copies]:
            copies = self._read_others(unread).copied().values
            self._copies |= copies
            self._snapshot.copies |= copies
        return Columns({name: self._copies[name] for name in wanted}, self._columns.size, self._columns.index)

    def check_rows(self) -> None:
        """Refuse a table whose rows are not the fitted ones."""
        self._read_others([name for name in self._columns.values if name not in ARRAY_OPTIONS])

    def _read_others(self, names: list[str]) -> Columns:
        """Read columns from the snapshot, after checking that its rows are still the fitted ones."""
        assert self._rest is not None
        columns = self._columns
        others = self._rest.read(names)
        if others.size != columns.size or not (others.index is None or others.index.equals(columns.labels())):
            raise DataError(
                f"The length or the index of {first_few(names)} is not the fitted table's. Align them and fit again."
            )
        if self._snapshot.shared:
            now = self._rest.read(columns.values).values
            if changed := [name for name, value in now.items() if not is_same(columns.values[name], value)]:
                raise DataError(
                    f"The table has changed since the fit ({first_few(changed)}), so its {first_few(names)} "
                    "may not line up with the fitted rows. Fit again, or pass the table as it was."
                )
        return others
