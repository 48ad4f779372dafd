"""The way back from a fit to the user's table, for `update(". ~ . + z")` and `cluster="firm"`.

A fit keeps only the columns that it used. For any other it has a weak reference to the table, which costs
nothing, keeps nothing alive and is not pickled. Before a column is taken from there, the table is checked
to be still the one that was fitted.
"""

import weakref
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from lmpy.design.specification import ROW_OPTIONS
from lmpy.design.table import Columns, Table
from lmpy.errors import DataError, some
from lmpy.formula.evaluate import CONSTANTS
from lmpy.formula.values import Factor, Numbers, Value

ARRAY_OPTIONS = [f"({option})" for option in ROW_OPTIONS]


class Origin:
    """The table and `env` of a fit, for as long as the fit stays in this process."""

    def __init__(self, data: Any = None, env: Mapping[str, Any] | None = None) -> None:
        self._data = weakref.ref(data) if type(data).__weakrefoffset__ else None
        self.env = dict(env or {})

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Origin, ()

    @property
    def data(self) -> Any:
        return self._data and self._data()


def _same(a: Value, b: Value | None) -> bool:
    if isinstance(a, Factor) and isinstance(b, Factor):
        return np.array_equal(a.codes, b.with_levels(a.levels).codes)
    return isinstance(a, Numbers) and isinstance(b, Numbers) and np.array_equal(a.values, b.values, equal_nan=True)


class FittedTable(Table):
    """A fit's own copy of its columns, and beside them the others of the table that it came from."""

    def __init__(self, columns: Columns, data: Any, constants: Collection[str]) -> None:
        self._columns, self._constants = columns, constants
        self._rest = None if data is None else Table(data)
        own = [name for name in columns.values if name not in ARRAY_OPTIONS]
        super().__init__(dict.fromkeys([*(self._rest.names if self._rest else ()), *own]))
        self._own = own

    def read(self, names: Iterable[str], gaps_only: Collection[str] = ()) -> Columns:
        columns = self._columns
        names = [name for name in names if name not in ARRAY_OPTIONS]
        result = Columns({n: columns.values[n] for n in names if n in self._own}, columns.size, columns.index)
        others = [n for n in names if n not in self._own and (n in self or n not in (*CONSTANTS, *self._constants))]
        if others and self._rest is None:
            raise DataError(
                f"The fit keeps only the columns that it used, and can no longer reach {some(others)}. "
                "Pass the table as data=, or fit a table that stays in a variable."
            )
        if self._rest is not None and any(name in self._rest for name in others):
            now = self._rest.read(self._own)
            changed = [name for name in self._own if not _same(columns.values[name], now.values.get(name))]
            if changed or not now.labels().equals(columns.labels()):
                raise DataError(
                    f"The table has changed since the fit ({some(changed) or 'its index'}), so its {some(others)} may "
                    "not line up with the fitted rows. Fit again, or pass the table as it was."
                )
            result.values |= self._rest.read(others).copied().values
        return result
