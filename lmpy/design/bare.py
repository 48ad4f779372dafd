"""A bare matrix X as columns and terms, so that `lm_fit` has a term for each column.

A column of ones is the intercept, wherever it stands. As in any design it is fitted first, and `Design.order`
is the way back to the user's order: for X = [a, b, 1] the design's columns are [1, a, b], and the order is [1, 2, 0].
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import DataError, first_few
from lmpy.data.convert import PERIODS_IN_MATRIX, to_value
from lmpy.data.table import Columns, Table, is_row, to_pandas
from lmpy.data.values import Numbers, Value
from lmpy.design.design import Design
from lmpy.design.specification import ARRAY_OPTIONS, MatrixColumn
from lmpy.formula.syntax import Node, name_node, names_in
from lmpy.formula.terms import Terms


def as_matrix(x: Value) -> Numbers:
    """Return X itself, after refusing one that is not numbers."""
    if not isinstance(x, Numbers):
        raise DataError("X must be numbers. To code factors, use lm or model_matrix.")
    if x.kind == "period":
        raise DataError(PERIODS_IN_MATRIX)
    return x


def column_of_ones(x: Array) -> int | None:
    """Return the place of the first column of ones, if there is any."""
    return next((int(j) for j in np.flatnonzero(x[:1] == 1) if np.all(x[:, j] == 1)), None)


def bare_problem(X: Any, y: Any) -> tuple[Terms, Columns, tuple[MatrixColumn, ...]]:
    """Return the terms for X and y, their variables, and what became of each column of X."""
    given = Table({"X": X, "y": y}).read(["X", "y"])
    x = as_matrix(given.values["X"])
    ones = column_of_ones(x.matrix)
    values: dict[str, Value] = {"y": given.values["y"]}
    matrix_columns = []
    for j, name in enumerate(x.names or (f"x{j}" for j in range(1, x.width + 1))):
        variable = name
        while variable in values or variable in ("", ".") or variable in ARRAY_OPTIONS:
            variable += "_"
        matrix_columns.append(MatrixColumn(name, None if j == ones else variable))
        if j != ones:
            values[variable] = Numbers(x.matrix[:, j])
    response, *predictors = map(name_node, values)
    variables: dict[str, Node] = {node.text: node for node in predictors}
    text = "y ~ " + " + ".join(["0" if ones is None else "1", *variables])
    terms = Terms(text, response, variables, tuple((variable,) for variable in variables), (), ones is not None)
    return terms, Columns(values, given.size, given.index), tuple(matrix_columns)


def bare_rows(design: Design, X: Any) -> Any:
    """Return new rows of X as a table of variables. For a refit they may leave out the columns that it does not use."""
    if isinstance(X, Mapping):
        return X
    if is_row(X, design.templates):
        X = to_pandas(X, design.templates)
    x = as_matrix(to_value(X))
    original = design.specification.matrix_columns
    needed = {name for node in design.terms.predictors.values() for name in names_in(node)}
    used = tuple(
        column for column in original if (column.variable in needed if column.variable else design.terms.intercept)
    )
    if used != original and x.names and needed <= {column.variable for column in used if column.name in x.names}:
        columns = Table(X).read(column.name for column in used)
        named = {column.variable: columns.values[column.name] for column in used if column.variable}
        return pd.DataFrame({name: as_matrix(value).values for name, value in named.items()}, columns.labels())
    return _by_position(X, x, used if x.width == len(used) else original)


def _by_position(X: Any, x: Numbers, layout: tuple[MatrixColumn, ...]) -> pd.DataFrame:
    """Return the variables of a matrix that must have exactly these columns, in this order."""
    names = tuple(column.name for column in layout)
    ones = [j for j, column in enumerate(layout) if column.variable is None]
    if x.width != len(names) or (x.names and x.names != names) or np.any(x.matrix[:, ones] != 1):
        intercept = f", of which {names[ones[0]]!r} is all ones" if ones else ""
        raise DataError(f"The new rows must be a matrix with the {len(names)} columns {first_few(names)}{intercept}.")
    index = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
    return pd.DataFrame(
        np.delete(x.matrix, ones, axis=1), index, [column.variable for column in layout if column.variable]
    )
