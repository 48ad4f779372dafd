"""The parts of a fit that R exposes: its model frame, model matrix, triangular factor and effects."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.data.labels import labels
from lmpy.data.values import Factor, Numbers
from lmpy.design.design import Design
from lmpy.design.frame import ModelFrame
from lmpy.design.newdata import NewRows
from lmpy.fit.fit import Fit
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.fit.residuals import positive, solver_matrix, weighted_residuals
from lmpy.formula.syntax import label
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.reflections import reflected_response, reflection_signs, top_of_q


class QR(NamedTuple):
    """The triangular factor of √w·X, with R's signs.

    Attributes
    ----------
    r : ndarray
        A row for each column that was kept, and the columns in the order of `pivot`.
    pivot : ndarray
        The columns of X from 0, with the aliased ones moved to the end.
    rank : int

    Examples
    --------
    >>> from lmpy import datasets, lm
    >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
    >>> fit.qr.r.diagonal().round(3)
    array([ -7.483,  3.732, 20.121, -10.059])
    """

    r: Array
    pivot: Array
    rank: int


def qr(fit: LeastSquaresFit) -> QR:
    """Return the triangular factor of √w·X, with the signs that R's reflections would give it."""
    solution = fit.without_absorbed("qr", "it would have a column for each of their dummies").solution
    pivot = np.concatenate([solution.kept, solution.aliased])
    r = solution.r[:, pivot]
    if fit.has_rows:
        top = top_of_q(solution, solver_matrix(fit, "qr", weighted=True), positive(fit.frame()))
        r *= reflection_signs(top, fit.nobs)[:, None]
    return QR(r + 0.0, np.argsort(np.arange(len(pivot))[fit.design.order])[pivot], solution.rank)


def effects(fit: LeastSquaresFit) -> Any:
    """Return √w·y after the reflections that make X triangular: a value for each kept column, then the rest."""
    fit.without_absorbed("effects", "it would need a reflection for each of their dummies")
    solution = fit.solution
    used = positive(fit.frame("effects"))
    z = solver_matrix(fit, "effects", weighted=True)
    values = reflected_response(solution, z, used, weighted_residuals(fit, "effects"))
    return fit.by_response(values, labels([*fit.names[solution.kept], *[""] * fit.df_residual]))


def model_matrix(design: Design, frame: ModelFrame) -> pd.DataFrame:
    """Return X on the rows of a model frame, with its labels."""
    x = LazyMatrix(design.products(design.encode(frame.variables)), frame.size).dense()
    return pd.DataFrame(x[:, design.order], frame.index, labels(design.names)[design.order], copy=False)


def new_model_matrix(design: Design, new: NewRows) -> pd.DataFrame:
    """Return X on new rows, with its labels. An incomplete row is all NaN."""
    x = LazyMatrix(design.products(new.encoded), new.columns.size).dense()
    x[new.missing] = np.nan
    return pd.DataFrame(x[:, design.order], new.index, labels(design.names)[design.order], copy=False)


def model_frame(fit: Fit) -> pd.DataFrame:
    """Return the variables on the fitted rows as a table, with a column for each column of a matrix."""
    frame = fit.frame("model_frame()")
    terms = fit.design.terms
    names = {node.text: label(node) for node in terms.nodes} | {key: key for key in ("(weights)", "(offset)")}
    columns: dict[str, Any] = {}
    for text, name in names.items():
        value = frame.variables.get(text)
        if isinstance(value, Factor):
            columns[name] = value.without_unused().to_pandas()
        elif isinstance(value, Numbers) and value.values.ndim == 1:
            columns[name] = value.to_pandas()
        elif isinstance(value, Numbers):
            width = value.values.shape[1]
            given_names = value.names or [""] * width
            endings = [""] if width == 1 else [given or str(j) for j, given in enumerate(given_names, 1)]
            columns |= {name + ending: column.copy() for ending, column in zip(endings, value.values.T)}
    return pd.DataFrame(columns, frame.index)
