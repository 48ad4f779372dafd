"""New rows, made to mean what the fitted rows meant."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import DataError, first_few
from lmpy.data.convert import is_instance
from lmpy.data.table import Columns, Table, is_list_of_dicts, to_pandas
from lmpy.data.values import Factor, Numbers, Value, as_factor, as_vector, describe, parse_number
from lmpy.design.absorbed import absorbed_variables
from lmpy.design.bare import bare_rows
from lmpy.design.design import Design
from lmpy.design.frame import refuse_infinite
from lmpy.design.specification import absent_names
from lmpy.formula.evaluate import Scope
from lmpy.formula.learned import Stage
from lmpy.formula.syntax import Call, Name, Node, label, names_in

LABELLING = frozenset({"factor", "as.factor", "ordered", "as.ordered", "C"})


def refuse_other_kind(name: str, value: Value, before: Value) -> None:
    """Refuse a column that holds another kind of value than it did before."""
    if describe(value) != describe(before):
        shown = [level for column in (value, before) if isinstance(column, Factor) for level in column.levels]
        odd = [level for level in shown if np.isnan(parse_number(level))] or shown
        raise DataError(
            f"The column {name!r} held {describe(before)}, but now holds {describe(value)}. "
            + (f"The text has values such as {first_few(odd)}. " if odd else "")
            + "Give it one type throughout, with .astype or with dtype= when it is read."
        )


def conform(name: str, value: Value, template: Value) -> Value:
    """Give a column the kind that it had in the fit, or say how it differs."""
    if describe(value) != describe(template) and value.missing().all():  # A column of NA has no kind.
        if isinstance(template, Factor):
            return replace(template, codes=np.full(len(value), -1))
        return replace(template, values=np.full((len(value), *template.values.shape[1:]), np.nan))
    if isinstance(template, Factor) and isinstance(value, Numbers) and template.levels and value.values.ndim == 1:
        value = as_factor(value).conformed(template.levels, name)  # Categories such as 4, 6, 8 given as numbers.
    refuse_other_kind(name, value, template)
    if isinstance(value, Factor) and isinstance(template, Factor):
        known = set(template.levels)
        levels = (*template.levels, *(level for level in value.levels if level not in known))
        return replace(template, codes=value.with_levels(levels).codes, levels=levels)
    if isinstance(value, Numbers) and isinstance(template, Numbers):
        if value.names and template.names and value.names != template.names:
            raise DataError(
                f"The matrix {name!r} had the columns {first_few(template.names)}, "
                f"but now has {first_few(value.names)}."
            )
        kind = value.kind
        if {kind, template.kind} == {"integer", "number"}:  # As labels, 100000 and 1e+05 would be two levels.
            whole = not np.any((np.floor(value.values) < value.values) | np.isinf(value.values))
            kind = template.kind if whole else "number"
        return replace(value, kind=kind, zone=template.zone, names=template.names)
    return value


def _is_only_absorbed(design: Design, name: str) -> bool:
    """Say whether a column's only use is to stand by itself after the bar."""
    if not any(isinstance(node, Name) and node.name == name for node in design.terms.groupings.values()):
        return False
    return sum(name in names_in(node) for node in (*design.terms.nodes, *offset_nodes(design))) == 1


def _must_conform(design: Design, name: str, value: Value) -> bool:
    """Say whether a new column must have the kind that it had in the fit."""
    if _is_only_absorbed(design, name):
        return False  # Its levels are matched by label, and one that was not seen is no error.
    if not (isinstance(value, Factor) and isinstance(design.templates.get(name), Numbers)):
        return name in design.templates
    # Text may stand for numbers that are used only as in factor(name), where 4 and "4" are one level.
    users = [node for node in nodes_to_predict(design) if name in names_in(node)]
    return not users or not all(
        isinstance(node, Call) and node.function in LABELLING and label(node.children[0]) == name for node in users
    )


def scope_for(design: Design, columns: Columns, known: Iterable[str]) -> Scope:
    """Return a scope in which these columns are evaluated with what the fit learned."""
    values = {
        name: conform(name, value, design.templates[name]) if _must_conform(design, name, value) else value
        for name, value in columns.values.items()
    }
    absent = frozenset(design.templates).difference(values)
    return Scope(values, columns.size, design.specification.env, design.learned, Stage.NEW, known, absent)


@dataclass
class NewRows:
    """Rows to predict at. Where `missing`, the `encoded` predictors hold placeholders.

    `absorbed_codes` has each row's level of each absorbed factor, or -1 where that is missing or was not fitted.
    """

    columns: Columns
    scope: Scope
    encoded: dict[str, Array]
    offset: Array | None
    missing: Array
    absorbed_codes: list[Array] = field(default_factory=list)

    @property
    def index(self) -> pd.Index:
        return self.columns.labels()


def read_new(design: Design, data: Any, extra: Iterable[Node] = ()) -> NewRows:
    """Read the predictors and offsets, and whatever the `extra` expressions name."""
    specification = design.specification
    if specification.is_array("offset"):
        raise DataError(
            "The offset was given as an array, so it has no values for new rows. "
            "Make it a column, and write offset(name) in the formula."
        )
    table = _new_table(design, data)
    names = [name for node in nodes_to_predict(design) for name in names_in(node)]
    # A name that was a constant in the fit stays one, and a column never falls back to a constant.
    wanted = [name for name in names if name in design.templates] + [n for node in extra for n in names_in(node)]
    columns = table.read(dict.fromkeys(wanted))
    if not all(name in columns.values for name in wanted):
        for node in absent_names(nodes_to_predict(design), table, specification.env):
            if hint := table.hint(node.name):
                raise node.span.error(f"There is no column named {node.name!r}.{hint}")
    return evaluate_new(design, columns, scope_for(design, columns, table.names))


def _new_table(design: Design, data: Any) -> Table:
    """Return new rows as a table, though they may have come as a bare matrix, a Series or a list of dicts."""
    if is_list_of_dicts(data):
        return Table(to_pandas(data))
    if design.specification.matrix_columns:
        return Table(bare_rows(design, data))
    if isinstance(data, pd.Series) or is_instance(data, "polars", "Series"):
        data = to_pandas(data, design.templates)
        if not any(str(name) in design.templates for name in data.columns):
            raise DataError(
                "A Series must be named for a variable, as table['x'] is, or be one row, as table.iloc[0] is. "
                f"The fit's variables are {first_few(design.templates)}."
            )
    return Table(data)


def new_response(design: Design, data: Any) -> Array | None:
    """Return the response on new rows, or None unless they hold all that it is made from."""
    node = design.terms.response
    table = Table(to_pandas(data, design.templates))
    names = [name for name in names_in(node) if name in design.templates] if node else []
    if node is None or not names or not all(name in table for name in names):
        return None
    return as_vector(scope_for(design, table.read(names), table.names).variable(node))


def offset_nodes(design: Design) -> list[Node]:
    """Return the expressions of the formula's offsets, and of the option offset=."""
    option = design.specification.row_options.get("offset")
    return [*design.terms.offsets, *([option] if option else [])]


def nodes_to_predict(design: Design) -> list[Node]:
    """Return every expression that a prediction needs: the predictors, the offsets and the absorbed variables."""
    return [*design.terms.predictors.values(), *offset_nodes(design), *design.terms.groupings.values()]


def evaluate_new(design: Design, columns: Columns, scope: Scope) -> NewRows:
    """Evaluate and encode the predictors, offsets and absorbed factors on new columns."""
    values = {text: scope.variable(node) for text, node in design.terms.predictors.items()}
    offsets = [scope.variable(node) for node in offset_nodes(design)]
    missing = np.zeros(columns.size, bool)
    for text, value in (*values.items(), *(("The offset", offset) for offset in offsets)):
        refuse_infinite(value, text)
        missing |= value.missing()
    groupings = {text: scope.variable(node) for text, node in design.terms.groupings.items()}
    for value in groupings.values():
        missing |= value.missing()
    variables = absorbed_variables(design.terms, groupings)
    codes = [factor.codes_of(variables[factor.name]) for factor in design.absorbed]
    encoded = design.encode(values)
    if missing.any():
        encoded = {
            text: np.where(missing.reshape(-1, *[1] * (array.ndim - 1)), 0, array) for text, array in encoded.items()
        }
    offset = np.sum([as_vector(value) for value in offsets], axis=0) if offsets else None
    return NewRows(columns, scope, encoded, offset, missing, codes)
