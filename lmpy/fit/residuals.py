"""Fitted values and residuals. They are worked out when asked for, from the fit's own copy of its columns.

So are the cross-products of the residuals of several responses, where the solution lacks them.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from lmpy.common.blas import Array, triangulate
from lmpy.common.errors import DataError
from lmpy.common.limits import MAX_JOINT_RESPONSES
from lmpy.design.frame import ModelFrame
from lmpy.fit.fit import Fit
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.linalg.matrix import LazyMatrix


def _matrix(
    fit: Fit, encoded: Mapping[str, Array], size: int, codes: Sequence[Array], root_weights: Array | None = None
) -> LazyMatrix:
    """Return rows of X in the solver's own basis, less their projection on any absorbed factors."""
    solution = fit.solution
    z = solution.matrix(fit.design.products(encoded), size, root_weights)
    return solution.within(z, codes)


def solver_matrix(fit: Fit, purpose: str, weighted: bool, rows: Array | None = None) -> LazyMatrix:
    """Return the fitted rows of X, with or without √w, in the form that the methods of `Solution` take.

    Each column is less its projection on any absorbed factors. `rows` picks some of the rows, in any order.
    """
    frame = fit.frame(purpose)
    chosen = slice(None) if rows is None else rows
    root_weights = np.sqrt(frame.weights[chosen]) if weighted and frame.weights is not None else None
    encoded = {text: values[chosen] for text, values in fit.design.encode(frame.variables).items()}
    codes = [levels[chosen] for levels in frame.absorbed_codes]
    return _matrix(fit, encoded, frame.size if rows is None else len(rows), codes, root_weights)


def predict_encoded(
    fit: Fit, encoded: Mapping[str, Array], size: int, absorbed_codes: Sequence[Array] = ()
) -> tuple[Array, LazyMatrix, Array]:
    """Return predictions without any offset; the rows of Z that gave them; and which of those are estimable."""
    z = _matrix(fit, encoded, size, absorbed_codes)
    values, estimable = fit.evaluate_rows(z, absorbed_codes)
    return values, z, estimable


def linear_predictor(fit: Fit, z: LazyMatrix) -> Array:
    """Return X·β + offset on the fitted rows `z`. It is NaN where the absorbed effects are unknown."""
    frame = fit.frame()
    values = fit.solution.predict(z) + (0.0 if frame.offset is None else frame.offset[:, None])
    if fit.nobs < frame.size:
        values[~positive(frame) & ~fit.solution.connected(fit.absorbed_codes)] = np.nan
    return values


def _fitted_and_residuals(fit: LeastSquaresFit, purpose: str) -> tuple[Array, Array]:
    """Return ŷ and e on every row of the frame, even one whose absorbed effects are unknown."""
    frame = fit.frame(purpose)
    solution = fit.solution
    offset = 0.0 if frame.offset is None else frame.offset[:, None]
    fitted, residuals = solution.fitted_and_residuals(solver_matrix(fit, purpose, weighted=False), frame.target)
    if not fit.df_residual and fit.df_is_exact:
        residuals[positive(frame)] = 0.0
    return fitted + offset, residuals


def fitted_and_residuals(fit: LeastSquaresFit, purpose: str) -> tuple[Array, Array]:
    """Return ŷ = X·β + offset and e = y − ŷ, with NaN for a weightless row whose absorbed effects are unknown."""
    fitted, residuals = _fitted_and_residuals(fit, purpose)
    if fit.nobs < len(fitted):
        unknown = ~positive(fit.frame()) & ~fit.solution.connected(fit.absorbed_codes)
        fitted[unknown] = np.nan
        residuals[unknown] = np.nan
    return fitted, residuals


def weighted_residuals(fit: LeastSquaresFit, purpose: str) -> Array:
    """Return √w·e, whose variance is the same on every row."""
    residuals = _fitted_and_residuals(fit, purpose)[1]
    weights = fit.frame().weights
    return residuals if weights is None else residuals * np.sqrt(weights)[:, None]


def positive(frame: ModelFrame) -> Array:
    """Return which rows have any weight."""
    return np.ones(frame.size, bool) if frame.weights is None else frame.weights > 0


def on_data_rows(fit: Fit, values: Array, shown: Array | None = None, fill: float = np.nan) -> tuple[Array, pd.Index]:
    """Return the fitted rows' values and labels. Under na_action="exclude", the dropped rows get `fill`."""
    frame = fit.frame()
    index = frame.index
    if fit.design.specification.na_action == "exclude" and frame.complete is not None:
        padded = np.full((len(frame.complete), *values.shape[1:]), fill)
        padded[frame.complete] = values
        values = padded
        index = frame.columns.labels(frame.chosen)
        if shown is not None:
            among_fitted = shown
            shown = ~frame.complete
            shown[frame.complete] = among_fitted
    return (values, index) if shown is None or shown.all() else (values[shown], index[shown])


def refuse_too_many_responses(fit: Fit, purpose: str, instead: str) -> None:
    """Raise an error if the responses are too many for a matrix of their cross-products."""
    if (responses := len(fit.design.responses)) > MAX_JOINT_RESPONSES:
        raise DataError(
            f"{purpose} needs the cross-products of the responses, and the limit for those is "
            f"{MAX_JOINT_RESPONSES:,} responses. This fit has {responses:,}. {instead}"
        )


def residual_factor(fit: LeastSquaresFit) -> Array:
    """Return the triangle T with T'T = E'E for the weighted residuals E, from the rows if the solution lacks it."""
    if fit.solution.has_residual_factor:
        return fit.solution.residual_factor
    if fit.residual_summary.triangle is not None:
        return fit.residual_summary.triangle
    return triangulate(weighted_residuals(fit, "The cross-products of the responses"))
