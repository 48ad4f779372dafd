"""Results with a value for each fitted row. They are worked out when asked for, from the fit's own copy."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmpy.design.design import Design
from lmpy.design.frame import ModelFrame
from lmpy.formula.syntax import label
from lmpy.formula.values import Factor, Numbers
from lmpy.inference.fit import Fit, labels
from lmpy.linalg.blas import Array, solve_triangle
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.reflections import reflected_part, reflection_signs


def shifted_x(fit: Fit, purpose: str, weighted: bool) -> LazyMatrix:
    """The Z of the fit's solution, with or without √w."""
    frame, design = fit.frame(purpose), fit.design
    roots = np.sqrt(frame.weights) if weighted and frame.weights is not None else None
    return fit.solution.matrix(design.products(design.encode(frame.variables)), frame.size, roots)


def predict_encoded(fit: Fit, encoded: Mapping[str, Array], size: int) -> tuple[Array, LazyMatrix, Array]:
    """Predictions without any offset; the rows of Z that gave them; and which of those are estimable."""
    solution = fit.solution
    z = solution.matrix(fit.design.products(encoded), size)
    root_weight = np.exp(fit.tally.log_weights / fit.nobs / 2) if solution.rank < solution.predictors else 1.0
    return solution.predict(z), z, solution.estimable_rows(z, root_weight)


def fitted_and_residuals(fit: Fit, purpose: str) -> tuple[Array, Array]:
    frame, solution = fit.frame(purpose), fit.solution
    offset = 0.0 if frame.offset is None else frame.offset[:, None]
    centre = solution.triangle.shift[solution.predictors :]
    explained = shifted_x(fit, purpose, weighted=False).times(solution.padded(solution.shifted_coef))
    residuals = frame.target - centre - explained
    if not fit.df_residual:
        residuals[positive(frame)] = 0.0
    return explained + centre + offset, residuals


def weighted_residuals(fit: Fit, purpose: str) -> Array:
    """√w·e, whose variance is the same on every row."""
    residuals, weights = fitted_and_residuals(fit, purpose)[1], fit.frame().weights
    return residuals if weights is None else residuals * np.sqrt(weights)[:, None]


def positive(frame: ModelFrame) -> Array:
    """Which rows have any weight."""
    return np.ones(frame.size, bool) if frame.weights is None else frame.weights > 0


def on_data_rows(fit: Fit, values: Array, shown: Array | None = None, fill: float = np.nan) -> tuple[Array, pd.Index]:
    """Values for the fitted rows with their labels; under na_action="exclude", among gaps for the dropped."""
    frame = fit.frame()
    index = frame.index
    if fit.design.specification.na_action == "exclude" and frame.complete is not None:
        padded = np.full((len(frame.complete), *values.shape[1:]), fill)
        padded[frame.complete] = values
        values, index = padded, frame.columns.labels(frame.chosen)
        if shown is not None:
            shown, among_fitted = ~frame.complete, shown
            shown[frame.complete] = among_fitted
    return (values, index) if shown is None or shown.all() else (values[shown], index[shown])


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
    >>> fit.qr.r.diagonal().round(3)
    array([ -7.483,  3.732, 20.121, -10.059])
    """

    r: Array
    pivot: Array
    rank: int


def _top_of_q(fit: Fit, x: LazyMatrix) -> Array:
    solution = fit.solution
    top = x.dense(np.flatnonzero(positive(fit.frame()))[: solution.rank])[:, solution.kept]
    return solve_triangle(solution.pivoted.rows[:, solution.kept], top.T, transpose=True).T


def qr(fit: Fit) -> QR:
    solution = fit.solution
    pivot = np.concatenate([solution.kept, solution.aliased])
    r = solution.r[:, pivot]
    if fit.has_rows:
        r *= reflection_signs(_top_of_q(fit, shifted_x(fit, "qr", weighted=True)), fit.nobs)[:, None]
    return QR(r + 0.0, pivot, solution.rank)


def effects(fit: Fit) -> Any:
    """√w·y after the reflections that make X triangular: a value for each kept column, then the rest."""
    solution, used = fit.solution, positive(fit.frame("effects"))
    x = shifted_x(fit, "effects", weighted=True)
    top = _top_of_q(fit, x)
    signs = reflection_signs(top, fit.nobs)
    values = weighted_residuals(fit, "effects")[used]
    if fit.df_residual and solution.rank:
        along = solve_triangle(solution.pivoted.rows[:, solution.kept], reflected_part(top, signs, values))
        values -= x.times(solution.padded(along))[used]
    values[: solution.rank] = signs[:, None] * solution.effects
    return fit.by_response(values, labels([*fit.names[solution.kept], *[""] * fit.df_residual]))


def model_matrix(design: Design, frame: ModelFrame) -> pd.DataFrame:
    x = LazyMatrix(design.products(design.encode(frame.variables)), frame.size).dense()
    return pd.DataFrame(x, frame.index, labels(design.names), copy=False)


def model_frame(fit: Fit) -> pd.DataFrame:
    frame, terms = fit.frame("model_frame()"), fit.design.terms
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
            endings = [""] if width == 1 else [(value.names or [""] * width)[j] or str(j + 1) for j in range(width)]
            columns |= {name + ending: column.copy() for ending, column in zip(endings, value.values.T)}
    return pd.DataFrame(columns, frame.index)
