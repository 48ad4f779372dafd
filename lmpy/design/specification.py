"""What the user asked for, checked and parsed, before any row is looked at."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lmpy.design.table import Columns, Table, beside
from lmpy.errors import DataError, FormulaError, LmpyError, choose
from lmpy.formula.contrasts import Contrast, named_contrast
from lmpy.formula.convert import to_value
from lmpy.formula.evaluate import capture
from lmpy.formula.parser import parse
from lmpy.formula.syntax import Call, Name, Node, name_node, names_in, walk
from lmpy.formula.terms import Terms, expand, has_dot
from lmpy.formula.values import Numbers, Value, as_vector

NA_ACTIONS = ("omit", "exclude", "fail")
ROW_OPTIONS = ("subset", "weights", "offset")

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
        """For the printed call. It is empty for the default."""
        if self.by_name:
            named = (
                f'{name} = "contr.{c.name}"' if c.custom is None else f"{name} = <matrix>"
                for name, c in self.by_name.items()
            )
            return f"list({', '.join(named)})"
        pair = self.unordered.name, self.ordered.name
        return "" if pair == ("treatment", "poly") else f'c("contr.{pair[0]}", "contr.{pair[1]}")'

    @classmethod
    def of(cls, option: Any) -> "Contrasts":
        if option is None or isinstance(option, Contrasts):
            return option or DEFAULT_CONTRASTS
        unordered, ordered, by_name = "treatment", "poly", {}
        if isinstance(option, Mapping):
            by_name = {str(name): _contrast(given) for name, given in option.items()}
        elif isinstance(option, tuple | list) and len(option) == 2:
            unordered, ordered = option
        else:
            unordered = option
        return cls(named_contrast(unordered), named_contrast(ordered), by_name)


DEFAULT_CONTRASTS = Contrasts(named_contrast("treatment"), named_contrast("poly"), {})


def _contrast(given: Any) -> Contrast:
    if isinstance(given, str):
        return named_contrast(given)
    value = to_value(given)
    if not isinstance(value, Numbers) or not np.isfinite(value.values).all():
        raise LmpyError("A contrast is a name, or a matrix of finite numbers with a row for each level.")
    labelled = isinstance(given, pd.DataFrame | pd.Series) and not isinstance(given.index, pd.RangeIndex)
    rows = tuple(map(str, given.index)) if labelled else None
    named = isinstance(given, pd.DataFrame) and not isinstance(given.columns, pd.RangeIndex)
    return Contrast("custom", custom=value.matrix.copy(), columns=value.names if named else None, rows=rows)


@dataclass
class Specification:
    """A formula with its options.

    `row_options` has the expressions for subset, weights and offset. One that was given as an array is
    stored beside the columns, under a name such as "(weights)", and its expression is that name.
    """

    terms: Terms
    row_options: dict[str, Node]
    na_action: str
    contrasts: Contrasts
    env: dict[str, Any]

    @property
    def names(self) -> tuple[str, ...]:
        extra = (name for node in self.row_options.values() for name in names_in(node))
        return tuple(dict.fromkeys((*self.terms.names, *extra))) if self.row_options else self.terms.names

    @cached_property
    def gaps_only(self) -> frozenset[str]:
        """Columns that are only subtracted, as `id` is in `y ~ . - id`."""
        terms = self.terms
        if len(terms.predictors) == len(terms.variables):
            return frozenset()
        idle = [n for text, n in terms.variables.items() if text not in terms.predictors and isinstance(n, Name)]
        others = (node for node in (*terms.nodes, *self.row_options.values()) if node not in idle)
        return frozenset(node.name for node in idle) - {name for node in others for name in names_in(node)}

    def is_array(self, option: str) -> bool:
        node = self.row_options.get(option)
        return isinstance(node, Name) and node.name == f"({option})"


def terms_for(formula: Any, data: Any) -> tuple[Terms, Table]:
    if not isinstance(formula, str):
        raise FormulaError(f"The formula must be text such as 'y ~ x', not {type(formula).__name__}. It comes first.")
    table = Table(data)
    if not has_dot(formula):
        return expand(formula), table
    columns = (name for name in dict.fromkeys(table.names) if not name.startswith(STORED_INDEX))
    return expand(formula, tuple(columns)), table


def specify(
    terms: Terms,
    table: Table,
    row_options: Mapping[str, Any],
    contrasts: Any,
    na_action: str,
    env: Mapping[str, Any] | None,
) -> Specification:
    nodes = {
        option: parse(given) if isinstance(given, str) else name_node(f"({option})")
        for option, given in row_options.items()
        if given is not None
    }
    captured = {}
    if env is not None:
        if not isinstance(env, Mapping):
            raise LmpyError("env must be a dict of the constants and functions that the formula names.")
        parts = [part for node in (*terms.nodes, *nodes.values()) for part in walk(node)]
        called = [part.function for part in parts if isinstance(part, Call) and callable(env.get(part.function))]
        named = [part.name for part in parts if isinstance(part, Name) and part.name not in table]
        captured = capture(env, called + named)
    action = choose("na_action", na_action.removeprefix("na.") if isinstance(na_action, str) else na_action, NA_ACTIONS)
    return Specification(terms, nodes, action, Contrasts.of(contrasts), captured)


def read(specification: Specification, table: Table, row_options: Mapping[str, Any]) -> Columns:
    """The columns that the specification names, with any options that were given as arrays."""
    return with_arrays(table.read(specification.names, specification.gaps_only), row_options)


def with_arrays(columns: Columns, row_options: Mapping[str, Any]) -> Columns:
    for option, given in row_options.items():
        if given is not None and not isinstance(given, str):
            value = _subset(columns, given) if option == "subset" else beside(columns, given, option)
            columns.values[f"({option})"] = value
    return columns


def _subset(columns: Columns, given: Any) -> Value:
    """A mask; or positions from 0, which become R's places from 1."""
    value = to_value(given)
    if value is given:  # Kept from an earlier fit.
        return value
    if not isinstance(value, Numbers) or value.kind == "logical" or value.missing().any():
        return beside(columns, given, "subset")
    rows = as_vector(value)
    looks_like_mask = len(rows) == columns.size > 2 and np.isin(rows, (0, 1)).all()
    could_be_labels = isinstance(given, pd.Index | pd.Series) and not columns.labels().equals(
        pd.RangeIndex(columns.size)
    )
    if looks_like_mask or could_be_labels or np.any((rows < 0) | (rows >= columns.size) | (rows % 1 != 0)):
        raise DataError(
            f"subset must be True or False for each row, or an array of positions from 0 to {columns.size - 1}. "
            "For zeros and ones use .astype(bool), and for labels use data.index.isin(labels)."
        )
    return Numbers(rows + 1, "integer")
