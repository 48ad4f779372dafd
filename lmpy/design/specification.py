"""What the user asked for, checked and parsed, before any row is looked at."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import DataError, FormulaError, LmpyError, first_few, warn
from lmpy.common.options import choose
from lmpy.data.contrasts import NAMES, Contrast, named_contrast
from lmpy.data.convert import to_value
from lmpy.data.table import Columns, Table, row_vector
from lmpy.data.untidy import UNNAMED
from lmpy.data.values import Numbers, Value, as_vector
from lmpy.design.variables import (
    Variables,
    read_variable,
    refuse_named_positions,
    side_by_side,
    stray_variable,
    table_column,
    why_not_found,
    with_callers,
)
from lmpy.design.vcov import WAYS, is_classical, read_vcov, refuse_clusters
from lmpy.formula.evaluate import CONSTANTS, built_in, capture, no_such_column
from lmpy.formula.parser import parse
from lmpy.formula.syntax import Call, Name, Node, backticks_hint, name_node, names_in, spell_name, walk
from lmpy.formula.terms import Terms, expand, has_dot, refuse_strata
from lmpy.typing import NeweyWest, VcovChoice, VcovOption

NA_ACTIONS = ("omit", "exclude", "fail")
ROW_OPTIONS = ("subset", "weights", "offset", *WAYS)
ARRAY_OPTIONS = [f"({option})" for option in ROW_OPTIONS]

# Arrow and Parquet hold a pandas index under such a name, and it is no more a predictor there.
STORED_INDEX = ("__index_level_", "__null_dask_index__")


@dataclass(frozen=True)
class Contrasts:
    """The contrasts for unordered factors, for ordered ones, and for some by name."""

    unordered: Contrast
    ordered: Contrast
    by_name: dict[str, Contrast]

    @property
    def text(self) -> str:
        """The option as the printed call shows it, which is empty for the default."""
        given = {
            name: f'"contr.{contrast.name}"' if contrast.custom is None else "<matrix>"
            for name, contrast in self.by_name.items()
        }
        if given:
            return f"list({', '.join(f'{name} = {text}' for name, text in given.items())})"
        pair = self.unordered.name, self.ordered.name
        return "" if pair == ("treatment", "poly") else f'c("contr.{pair[0]}", "contr.{pair[1]}")'

    @classmethod
    def of(cls, option: Any) -> "Contrasts":
        """Read the option contrasts=: one name, a pair for unordered and ordered factors, or a dict by factor."""
        if option is None or isinstance(option, Contrasts):
            return option or DEFAULT_CONTRASTS
        unordered = "treatment"
        ordered = "poly"
        by_name = {}
        if isinstance(option, Mapping):
            by_name = {str(name): _contrast(given) for name, given in option.items()}
        elif isinstance(option, tuple | list) and len(option) == 2:
            unordered, ordered = option
        else:
            unordered = option
        return cls(named_contrast(unordered), named_contrast(ordered), by_name)


DEFAULT_CONTRASTS = Contrasts(named_contrast("treatment"), named_contrast("poly"), {})


def _contrast(given: Any) -> Contrast:
    """Read one factor's contrast, which is a name or a matrix."""
    if isinstance(given, str):
        return named_contrast(given)
    value = to_value(given)
    if not isinstance(value, Numbers) or not np.isfinite(value.values).all():
        raise LmpyError("A contrast is a name, or a matrix of finite numbers with a row for each level.")
    labelled = isinstance(given, pd.DataFrame | pd.Series) and not isinstance(given.index, pd.RangeIndex)
    rows = tuple(map(str, given.index)) if labelled else None
    named = isinstance(given, pd.DataFrame) and not isinstance(given.columns, pd.RangeIndex)
    return Contrast("custom", custom=value.matrix.copy(), columns=value.names if named else None, rows=rows)


class MatrixColumn(NamedTuple):
    """A column of X: the user's name for it, and the variable that holds it, which is None for the intercept."""

    name: str
    variable: str | None

    @property
    def spelt(self) -> str:
        """The column's name as the design spells it."""
        return spell_name(self.variable) if self.variable else "(Intercept)"


# For a kind of model whose response may be other than numbers: from its name, its value and the weights, to one
# column of numbers and the weights that go with it.
ResponseReader = Callable[[str, Value, Array | None], tuple[Numbers, Array | None]]


@dataclass
class Specification:
    """A formula with its options.

    `row_options` has the expressions for subset, weights, offset and each way of clustering. One that was given as an
    array is stored beside the columns, under a name such as "(weights)", and its expression is that name.
    `matrix_columns` are those of the X that was given to `lm_fit`. `function` heads the printed call.
    """

    terms: Terms
    row_options: dict[str, Node]
    na_action: str
    contrasts: Contrasts
    env: dict[str, Any]
    vcov: VcovChoice = None
    matrix_columns: tuple[MatrixColumn, ...] = ()
    function: str = "lm"
    read_response: ResponseReader | None = None

    @property
    def names(self) -> tuple[str, ...]:
        """The names that the formula and the row options use."""
        extra = (name for node in self.row_options.values() for name in names_in(node))
        return tuple(dict.fromkeys((*self.terms.names, *extra))) if self.row_options else self.terms.names

    @property
    def ways(self) -> list[str]:
        """The row options that label the fit's own clusters."""
        return [way for way in WAYS if way in self.row_options]

    @property
    def is_robust(self) -> bool:
        """Whether the fit's own covariance is any but the classical one."""
        return bool(self.ways) or not is_classical(self.vcov)

    def is_array(self, option: str) -> bool:
        """Say whether a row option was given as an array, rather than as an expression."""
        node = self.row_options.get(option)
        return isinstance(node, Name) and node.name == f"({option})"


def terms_for(formula: str, data: Any) -> tuple[Terms, Table]:
    """Open the data as a table, and expand the formula into terms. A dot stands for the table's other columns."""
    table = data if isinstance(data, Variables) else Table(data)
    try:
        if not has_dot(formula):
            return expand(formula), table
    except FormulaError as error:
        if hint := backticks_hint(formula, table.names):
            raise FormulaError(f"{hint}\n{error}") from None
        raise
    if table is data:
        raise FormulaError("A dot stands for the other columns of a table. Pass one as data=, or name the variables.")
    return _expand_dot(formula, table), table


def _expand_dot(formula: str, table: Table) -> Terms:
    """Expand a formula that has a dot, and warn if the dot takes in a column that had no heading."""
    columns = tuple(name for name in dict.fromkeys(table.names) if not name.startswith(STORED_INDEX))
    terms = expand(formula, columns)
    blank = [name_node(name) for name in columns if name[:1] in "U_" and UNNAMED.fullmatch(name)]
    unnamed = [node.text for node in blank if node.text in terms.predictors and node.text not in formula]
    if unnamed and all(name in table for name in terms.names):
        warn(
            f"The dot takes in {first_few(unnamed)}, which had no heading in the file. If it is a saved index, "
            f"read the file with index_col=0 or write . - {unnamed[0]}. If the header is not the first row, "
            "read it with header=. If it is a predictor, give it a name."
        )
    return terms


def specify(
    terms: Terms,
    table: Table,
    row_options: Mapping[str, Any],
    contrasts: Any,
    na_action: str,
    env: Mapping[str, Any] | None,
    vcov: VcovOption = None,
) -> Specification:
    """Parse and check the options that go with a formula, and capture the constants that they all name."""
    refuse_strata(terms)
    options = _parse_row_options(row_options, vcov)
    _refuse_reserved(terms, options)
    refuse_named_positions(options.get("subset"), table, env)

    nodes = (*terms.nodes, *options.values())
    env = _with_callers_constants(env, (*nodes, *terms.subtracted), table)
    constants = {} if env is None else _from_env(nodes, table, env)

    specification = Specification(
        terms, options, _read_na_action(na_action), Contrasts.of(contrasts), constants, read_vcov(vcov)
    )
    if specification.ways:
        refuse_clusters(specification.vcov)
    _check_names(specification, nodes, table, env or {})
    return specification


def _parse_row_options(row_options: Mapping[str, Any], vcov: VcovOption) -> dict[str, Node]:
    """Return an expression for each option that has a value for each row. That of an array is only its name."""
    options = {
        option: parse(given) if isinstance(given, str) else name_node(f"({option})")
        for option, given in row_options.items()
        if given is not None
    }
    if isinstance(vcov, NeweyWest):
        options |= {option: name_node(given) for option, given in vcov.columns.items() if isinstance(given, str)}
    return options


def _refuse_reserved(terms: Terms, options: Mapping[str, Node]) -> None:
    """Refuse a column with a name such as "(weights)", under which an array is kept, unless it is that option."""
    others = [node for option, node in options.items() if not (isinstance(node, Name) and node.name == f"({option})")]
    for name in (*terms.names, *(name for node in others for name in names_in(node))):
        if name in ARRAY_OPTIONS:
            raise FormulaError(
                f"The name {name!r} is kept for the option {name[1:-1].split()[0]}=, as in model_frame(). "
                f"Rename that column or drop it, or write . - {spell_name(name)} to leave it out of a dot."
            )


def _with_callers_constants(
    env: Mapping[str, Any] | None, nodes: Sequence[Node], table: Table
) -> Mapping[str, Any] | None:
    """Where there is no data, fill the table from the caller's variables, and add the caller's constants to `env`."""
    if isinstance(table, Variables) and table.searches_caller:
        return {**(env or {}), **table.gather(nodes, env or {})}
    return env


def _from_env(nodes: Iterable[Node], table: Table, env: Mapping[str, Any]) -> dict[str, Any]:
    """Capture what the nodes name in `env`. A Series with a value for each row must have the table's index."""
    parts = [part for node in nodes for part in walk(node)]
    called = [part.function for part in parts if isinstance(part, Call) and callable(env.get(part.function))]
    names = [part.name for part in parts if isinstance(part, Name)]
    outside = [name for name in names if name not in table]
    captured = capture(env, called + outside)
    for name in outside:
        may_have_index = isinstance(env.get(name), pd.Series | pd.DataFrame) or name not in env
        vector = read_variable(name, env) if may_have_index else None
        if vector is not None:
            captured |= capture(vector.values, [name])
            rows = table.read(names)
            if vector.size == rows.size:
                side_by_side({"The data": rows, name: vector})  # This refuses another index.
    return captured


def _read_na_action(na_action: object) -> str:
    """Read the option na_action=, which may be spelt as in R, such as "na.omit"."""
    return choose("na_action", na_action.removeprefix("na.") if isinstance(na_action, str) else na_action, NA_ACTIONS)


def _check_names(specification: Specification, nodes: Iterable[Node], table: Table, env: Mapping[str, Any]) -> None:
    """Refuse an absent name whose cause is known, such as a misread file. Evaluation refuses any other."""
    constants = specification.env
    if all(name in table or name in constants or name in ARRAY_OPTIONS for name in specification.names):
        return
    for node in absent_names(nodes, table, [*constants, *ARRAY_OPTIONS]):
        _explain_absent(node, table, env)


def absent_names(nodes: Iterable[Node], table: Table, env: Collection[str]) -> Iterator[Name]:
    """Yield the names that are neither columns nor constants. In an unknown function, that function is the mistake."""
    for node in nodes:
        if isinstance(node, Name):
            name = node.name
            if not (name in env or name in CONSTANTS or name.removeprefix("contr.") in NAMES or name in table):
                yield node
        elif not isinstance(node, Call) or node.function in env or built_in(node.function):
            yield from absent_names(node.children, table, env)


def _explain_absent(node: Name, table: Table, env: Mapping[str, Any]) -> None:
    """Refuse a name, if there is more to say than that the table lacks it."""
    name = node.name
    column = table_column(node.name)
    if (isinstance(table, Variables) and table.searches_caller) or (column and column.table in env):
        raise node.span.error(why_not_found(name, with_callers(env)))
    if hint := table.hint(name):
        raise node.span.error(f"There is no column named {name!r}.{hint}{stray_variable(name)}")
    if advice := stray_variable(name):
        raise no_such_column(node, table.names, advice)


def read(specification: Specification, table: Table, row_options: Mapping[str, Any]) -> Columns:
    """Read the columns that the specification names, with any options that were given as arrays."""
    return with_arrays(table.read(specification.names), row_options)


def with_arrays(columns: Columns, row_options: Mapping[str, Any]) -> Columns:
    """Add to the columns each row option that was given as an array, under a name such as "(weights)"."""
    for option, given in row_options.items():
        if given is not None and not isinstance(given, str):
            value = _subset(columns, given) if option == "subset" else row_vector(columns, given, option)
            columns.values[f"({option})"] = value
    return columns


def _subset(columns: Columns, given: Any) -> Value:
    """Read a subset that is an array: a mask, or positions from 0, which become R's places from 1."""
    value = to_value(given)
    if value is given:  # Kept from an earlier fit.
        return value
    if not isinstance(value, Numbers) or value.kind == "logical" or value.missing().any():
        return row_vector(columns, given, "subset")
    rows = as_vector(value)
    looks_like_mask = len(rows) == columns.size > 2 and np.isin(rows, (0, 1)).all()
    could_be_labels = isinstance(given, pd.Index | pd.Series) and not columns.labels().equals(
        pd.RangeIndex(columns.size)
    )
    if looks_like_mask or could_be_labels or np.any((rows < 0) | (rows >= columns.size) | (np.floor(rows) != rows)):
        raise DataError(
            f"subset must be True or False for each row, or an array of positions from 0 to {columns.size - 1}. "
            "For zeros and ones use .astype(bool), and for labels use data.index.isin(labels)."
        )
    return Numbers(rows + 1, "integer")
