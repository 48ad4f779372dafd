"""A bare matrix X as a table and a formula, so that `lm_fit` has a term for each column."""

from typing import Any

import numpy as np
import pandas as pd

from lmpy.design.design import Design
from lmpy.design.table import Columns, Table
from lmpy.errors import DataError, some
from lmpy.formula.convert import to_value
from lmpy.formula.syntax import label, spell_name
from lmpy.formula.terms import Terms, expand
from lmpy.formula.values import Numbers, Value


def _matrix(x: Value) -> Numbers:
    if not isinstance(x, Numbers):
        raise DataError("X must be numbers. To code factors, use lm or model_matrix.")
    return x


def bare_problem(X: Any, y: Any) -> tuple[Terms, Columns, tuple[str, ...]]:
    """The terms, their columns, and the name of each column of X."""
    given = Table({"X": X, "y": y}).read(["X", "y"])
    x = _matrix(given.values["X"])
    names = x.names or tuple(f"x{j}" for j in range(1, x.width + 1))
    first = int(np.all(x.matrix[:, 0] == 1))
    columns: dict[str, Value] = {"y": given.values["y"]}
    for name, column in zip(names[first:], x.matrix.T[first:]):
        while name in columns or name in ("", ".", "(weights)"):
            name += "_"
        columns[name] = Numbers(column)
    terms = expand("y ~ " + " + ".join([str(first), *map(spell_name, list(columns)[1:])]))
    return terms, Columns(columns, given.size, given.index), names


def bare_rows(design: Design, X: Any) -> pd.DataFrame:
    """New rows of X, as the columns of the table that was fitted."""
    x, names, first = _matrix(to_value(X)), design.names, int(design.terms.intercept)
    if x.width != len(names) or (x.names and x.names != names) or np.any(x.matrix[:, :first] != 1):
        ones = ", of which the first is all ones" if first else ""
        raise DataError(f"The new rows must be a matrix with the {len(names)} columns {some(names)}{ones}.")
    index = X.index if isinstance(X, pd.DataFrame) else None
    variables = (label(node) for node in design.terms.predictors.values())
    return pd.DataFrame(x.matrix[:, first:], index, list(variables))
