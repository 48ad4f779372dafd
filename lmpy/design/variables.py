"""Variables from outside a table: the caller's own, where there is no `data`, and the column `d$y` of a table d.

One that has a value for each row is a column, so `predict` asks for its new values. Any other is a constant.

>>> from lmpy.design.variables import Variables
>>> from lmpy.formula.terms import expand
>>> d, x, k = {"y": [1, 3, 2, 5]}, [1, 2, 3, 4], 2
>>> table = Variables()
>>> constants = table.gather(expand("d$y ~ poly(x, k)").nodes, {})
>>> table.names, constants
(['d$y', 'x'], {'k': 2})

Only values of the kinds in `is_data` are taken. So no function is called, and no attribute of an object is read.
"""

import datetime
import inspect
import sys
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from numbers import Number
from os.path import dirname, sep
from types import FrameType
from typing import Any

import numpy as np
import pandas as pd

from lmpy.common.errors import DataError, FormulaError, did_you_mean, first_few
from lmpy.data.convert import is_instance, to_value
from lmpy.data.table import Columns, Table
from lmpy.data.values import Numbers
from lmpy.formula.parser import parse
from lmpy.formula.syntax import Call, Literal, Name, Node, TableColumn, names_in, spell_name, walk

OR_PASS_DATA = " If it is a column of a table, pass the table as data=."
SCALARS = (Number, str, np.generic, datetime.date, datetime.timedelta)
VECTORS = (np.ndarray, list, tuple, range, pd.Series, pd.Index, pd.api.extensions.ExtensionArray)
PACKAGE = dirname(dirname(__file__)) + sep
# A key that takes the place of the globals, where those are not searched.
OUTER_HAS_RETURNED = "<outer function>"
# Calls that pass positions on, still counted as they were. So does the first argument of an index.
KEEP_POSITIONS = ("(", "-", "c", "sort", "rev", "unique", "as.integer", "as.numeric")


def callers_variables() -> Mapping[str, object]:
    """Return the locals of the nearest code outside lmpy, then those of the functions around it, then the globals.

    A nested function lacks any outer variable that only a string names. So the code around it is found on the stack,
    as the frame whose code holds it among its constants. If that has returned, any name may have been one of its
    variables, so no global is taken.
    """
    frame: FrameType = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE):
        frame = frame.f_back
    scopes = [frame.f_locals]
    inner = frame.f_code
    outer = frame.f_back
    while outer is not None:
        if any(constant is inner for constant in outer.f_code.co_consts):
            scopes.append(outer.f_locals)
            inner = outer.f_code
        outer = outer.f_back
    return ChainMap(*scopes, {OUTER_HAS_RETURNED: None} if inner.co_flags & inspect.CO_NESTED else frame.f_globals)


def with_callers(env: Mapping[str, Any]) -> Mapping[str, object]:
    """Return the variables of `env`, and behind them those of the caller."""
    return ChainMap(dict(env), callers_variables())  # type: ignore[arg-type]


def is_table(value: object) -> bool:
    """Say whether this is a table of pandas, polars or Arrow, or a mapping."""
    return (
        isinstance(value, pd.DataFrame | Mapping)
        or is_instance(value, "polars", "DataFrame")
        or is_instance(value, "pyarrow", "Table", "RecordBatch")
    )


def is_data(value: object) -> bool:
    """Say whether this is a number, a text, a vector or a matrix."""
    return (
        isinstance(value, SCALARS + VECTORS)
        or (is_table(value) and not isinstance(value, Mapping))
        or is_instance(value, "polars", "Series")
        or is_instance(value, "pyarrow", "Array", "ChunkedArray")
    )


def table_column(name: str) -> TableColumn | None:
    """Parse a name such as d$y, which may have come as plain text, as in cluster="d$firm". Any other gives None."""
    try:
        node = parse(name) if "$" in name or "[[" in name else None
    except FormulaError:
        return None
    return node if isinstance(node, TableColumn) else None


def read_variable(name: str, variables: Mapping[str, object]) -> Columns | None:
    """Read a vector or a matrix as a table of one column, or return None if `name` gives neither."""
    value = variables.get(name)
    if is_data(value):
        is_scalar = isinstance(value, SCALARS) or (isinstance(value, np.ndarray) and not value.ndim)
        return None if is_scalar else Table({name: value}).read([name])
    node = table_column(name)
    if node is None or not is_table(variables.get(node.table)):
        return None
    table = Table(variables[node.table])
    if node.column not in table:
        hint = did_you_mean(node.column, table.names) or f" Its columns are {first_few(table.names, 12) or 'none'}."
        raise node.span.error(f"{node.table} has no column named {node.column!r}.{hint}")
    read = table.read([node.column])
    return Columns({name: read.values[node.column]}, read.size, read.index)


def side_by_side(parts: Mapping[str, Columns]) -> Columns:
    """Join columns, which must have one length and, where they have an index, one index."""
    if len({part.size for part in parts.values()}) > 1:
        found = ", ".join(f"{name} has {part.size:,}" for name, part in list(parts.items())[:10])
        raise DataError(f"The variables must all have one length, but {found}.")
    indexes = [(name, part.index) for name, part in parts.items() if part.index is not None]
    for name, index in indexes[1:]:
        if not index.equals(indexes[0][1]):
            raise DataError(
                f"{indexes[0][0]} and {name} have different indexes. Match them by label with .reindex(), "
                "or by position with .to_numpy()."
            )
    values = {name: value for part in parts.values() for name, value in part.values.items()}
    return Columns(values, next((part.size for part in parts.values()), 0), indexes[0][1] if indexes else None)


def find(
    nodes: Sequence[Node], variables: Mapping[str, object], names: Iterable[str], rows: int | None = None
) -> tuple[dict[str, Columns], dict[str, object]]:
    """Sort the `names` in `nodes` into columns and constants. By default the response gives the number of rows."""
    _refuse_single_brackets(nodes, variables)
    read = {name: read_variable(name, variables) for name in names}
    vectors = {name: part for name, part in read.items() if part is not None}
    if rows is None:
        sizes = ([vectors[name].size for name in names_in(node) if name in vectors] for node in nodes)
        rows = max(next(filter(None, sizes), [0]))
    # A vector that is a term by itself is meant as a column, even if its length is wrong.
    bare = {node.name for node in nodes if isinstance(node, Name)}
    columns = {name: part for name, part in vectors.items() if part.size == rows or name in bare}
    constants: dict[str, object] = {name: variables[name] for name in read if is_data(variables.get(name))}
    constants |= {name: part.values[name] for name, part in vectors.items()}
    return columns, {name: value for name, value in constants.items() if name not in columns}


def _refuse_single_brackets(nodes: Iterable[Node], variables: Mapping[str, object]) -> None:
    """Refuse d["y"] as a column of a table, and say how to write it."""
    for node in chain.from_iterable(map(walk, nodes)):
        if isinstance(node, Call) and node.function == "[" and len(node.children) == 2:
            table, key = node.children
            if isinstance(key, Literal) and isinstance(key.value, str) and is_table(variables.get(table.text)):
                raise node.span.error(f"For a column of a table, write {table.text}${spell_name(key.value)}.")


def why_not_found(name: str, variables: Mapping[str, object]) -> str:
    """Say why a name is not among the variables that can be used."""
    node = table_column(name)
    wanted = node.table if node else name
    if wanted in variables:
        kind = type(variables[wanted]).__name__
        if node:
            return f"$ and [[ take a column of a table, but {wanted} is of type {kind}. No attribute is ever read."
        return f"The variable {name!r} is of type {kind}. Make it a list, an array or a Series."
    owner, _, attribute = name.partition(".")
    if attribute and not node and owner in variables:
        mend = f"Write {owner}${spell_name(attribute)}" if is_table(variables[owner]) else "Assign it to a variable"
        return f"{name} is an attribute, and a formula reads none. {mend}."
    if OUTER_HAS_RETURNED in variables:
        return (
            f"{wanted!r} may be a variable of an outer function that has returned, or is in another thread. A formula "
            f"cannot reach those, and takes no global in their place. Pass env={{{wanted!r}: {wanted}}}.{OR_PASS_DATA}"
        )
    public = {other: value for other, value in variables.items() if isinstance(other, str) and other[:1] != "_"}
    usable = [other for other, value in public.items() if is_data(value) or is_table(value)]
    hint = did_you_mean(wanted, usable)
    return f"There is no variable named {wanted!r}.{hint}{OR_PASS_DATA}"


def stray_variable(name: str) -> str:
    """Say what to do if the caller has a variable with a name that the table lacks."""
    node = table_column(name)
    variables = callers_variables()
    if node:
        return (
            f" With data, name the column alone, as {spell_name(node.column)}. "
            f"For a column of another table, pass env={{{node.table!r}: {node.table}}}."
        )
    if not is_data(variables.get(name)):
        return ""
    return (
        f" You have a variable named {name!r}, but with data your variables are not searched. "
        f"Make it a column, or pass env={{{name!r}: {name}}}."
    )


def refuse_named_positions(subset: Node | None, table: Table, env: Mapping[str, Any] | None) -> None:
    """Refuse a quoted subset that holds Python's positions, which count from 0 where a formula's count from 1."""
    if isinstance(subset, Call) and subset.function in (*KEEP_POSITIONS, "["):
        for argument in subset.children[: 1 if subset.function == "[" else None]:
            refuse_named_positions(argument, table, env)
    if not isinstance(subset, Name) or subset.name == "(subset)":
        return
    if not (isinstance(table, Variables) and table.searches_caller) and subset.name in table:
        return
    name = subset.name
    variables = with_callers(env or {})
    vector = read_variable(name, variables)
    if vector is None and not is_data(variables.get(name)):
        return
    value = vector.values[name] if vector else to_value(variables[name])
    if isinstance(value, Numbers) and value.kind != "logical":
        given = f"{subset.table}[{subset.column!r}]" if isinstance(subset, TableColumn) else name
        raise subset.span.error(
            f"Positions in text count from 1, and Python's from 0. To fit these rows, pass subset={given}, without "
            f"quotes. To leave them out, pass subset=np.delete(np.arange(n), {given}), for n rows."
        )


class Variables(Table):
    """The table of a call with no `data`. It is empty until `gather` is told what the formula names."""

    searches_caller = True

    def __init__(self) -> None:
        super().__init__({})
        self._found: dict[str, Columns] = {}

    def gather(self, nodes: Sequence[Node], env: Mapping[str, Any]) -> dict[str, object]:
        """Find the names in `env`, or else among the caller's variables. Keep the columns, and return the constants."""
        names = dict.fromkeys(name for node in nodes for name in names_in(node))
        self._found, constants = find(nodes, with_callers(env), names)
        super().__init__(self._found)
        return constants

    def read(self, names: Iterable[str]) -> Columns:
        return side_by_side({name: self._found[name] for name in names if name in self._found})
