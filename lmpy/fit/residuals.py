"""Fitted values and residuals. They are worked out when asked for, from the fit's own copy of its columns."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from lmpy.design.frame import ModelFrame
from lmpy.fit.fit import Fit
from lmpy.linalg.blas import Array
from lmpy.linalg.matrix import LazyMatrix


def solver_matrix(fit: Fit, purpose: str, weighted: bool) -> LazyMatrix:
    """The fitted rows of X, with or without √w, in the form that the methods of `Solution` take."""
    frame, design = fit.frame(purpose), fit.design
    root_weights = np.sqrt(frame.weights) if weighted and frame.weights is not None else None
    return fit.solution.matrix(design.products(design.encode(frame.variables)), frame.size, root_weights)


def predict_encoded(fit: Fit, encoded: Mapping[str, Array], size: int) -> tuple[Array, LazyMatrix, Array]:
    """Predictions without any offset; the rows of Z that gave them; and which of those are estimable."""
    solution = fit.solution
    z = solution.matrix(fit.design.products(encoded), size)
    root_weight = np.exp(fit.totals.log_weights / fit.nobs / 2) if solution.rank < solution.predictors else 1.0
    return solution.predict(z), z, solution.estimable_rows(z, root_weight)


def fitted_and_residuals(fit: Fit, purpose: str) -> tuple[Array, Array]:
    """ŷ = X·β + offset, and e = y − ŷ."""
    frame, solution = fit.frame(purpose), fit.solution
    offset = 0.0 if frame.offset is None else frame.offset[:, None]
    fitted, residuals = solution.fitted_and_residuals(solver_matrix(fit, purpose, weighted=False), frame.target)
    if not fit.df_residual:
        residuals[positive(frame)] = 0.0
    return fitted + offset, residuals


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
