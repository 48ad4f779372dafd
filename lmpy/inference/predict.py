"""Predictions, with their standard errors and intervals."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from lmpy.design.newdata import NewRows, read_new
from lmpy.design.table import beside
from lmpy.errors import DataError, LmpyError, choose, count, warn
from lmpy.formula.parser import parse
from lmpy.formula.values import Numbers, as_vector
from lmpy.inference.distributions import t_multiplier
from lmpy.inference.fit import Fit
from lmpy.inference.rows import fitted_and_residuals, on_data_rows, shifted_x
from lmpy.linalg.blas import Array, norms
from lmpy.linalg.matrix import LazyMatrix

INTERVALS = ("confidence", "prediction")


def unscaled_errors(fit: Fit, x: LazyMatrix) -> Array:
    """The standard error of each row's prediction, over σ: the length of x·R⁻¹."""
    lengths = np.empty(x.rows)
    for rows, block in x.products(fit.solution.padded(fit.solution.inverse)):
        lengths[rows] = norms(block, axis=1)
    return lengths


def predict_encoded(fit: Fit, encoded: Mapping[str, Array], size: int) -> tuple[Array, LazyMatrix, Array]:
    """Predictions without any offset; the rows of Z that gave them; and which of those are estimable."""
    solution = fit.solution
    x = LazyMatrix(fit.design.products(encoded), size, shift=solution.shift)
    values = x.times(solution.padded(solution.shifted_coef)) + solution.triangle.shift[solution.predictors :]
    estimable = np.ones(size, bool)
    if solution.rank < solution.predictors:
        # A fitted row may miss by as much as the rank decision ignored, and any row by rounding error.
        aliased = solution.aliased
        typical = norms(solution.pivoted.rows[:, aliased]) / np.sqrt(fit.nobs)
        root_weight = np.exp(fit.tally.log_weights / fit.nobs / 2)
        slack = (4 * solution.pivoted.leftover[aliased] + 1e-10 * typical) / root_weight
        for rows in x.slices(x.columns):
            estimable[rows] = solution.estimable(x.dense(rows), slack)
    return values, x, estimable


def with_intervals(
    values: Array, errors: Array, noise: Array | float, df: float, interval: str | None, level: float, se_fit: bool
) -> dict[str, Array]:
    """R's columns. `noise` is the standard deviation of a new observation."""
    columns = {"fit": values}
    if interval is not None:
        margin = t_multiplier(level, df) * (np.hypot(errors, noise) if interval == "prediction" else errors)
        columns |= {"lwr": values - margin, "upr": values + margin}
    return columns | ({"se_fit": errors} if se_fit else {})


def new_weights(new: NewRows, weights: Any) -> Array:
    if isinstance(weights, str):
        value = new.scope.evaluate(parse(weights)).value
    else:
        value = Numbers(np.array([weights], float)) if np.isscalar(weights) else beside(new.columns, weights, "weights")
    vector = as_vector(value)
    if np.any(vector < 0) or len(vector) not in (1, new.columns.size):
        raise DataError("The weights must be zero or more, with one for each row or one for all.")
    return vector


def check_interval(interval: str | None, level: float) -> None:
    if interval is not None:
        choose("interval", interval, INTERVALS)
    t_multiplier(level, 1)


def warn_of_unit_weights() -> None:
    warn("The fit is weighted, and these prediction intervals are for a weight of 1. Pass weights= to say otherwise.")


def predict(fit: Fit, newdata: Any, interval: str | None, level: float, se_fit: bool, weights: Any) -> Any:
    check_interval(interval, level)
    if interval or se_fit:
        fit.univariate("A standard error or an interval")
    row_weights: Array | float = 1.0
    if newdata is None:
        frame = fit.frame("predict() without newdata")
        values, x = fitted_and_residuals(fit, "")[0], shifted_x(fit, "", weighted=False)
        unknown = np.zeros(frame.size, bool)
        if isinstance(weights, str) or np.ndim(weights):
            raise LmpyError("To give each row a weight of its own, pass the rows as newdata.")
        if weights is not None and not weights >= 0:
            raise DataError("The weights must be zero or more.")
        row_weights = weights if weights is not None else 1.0 if frame.weights is None else frame.weights
    else:
        new = read_new(fit.design, newdata, [parse(weights)] if isinstance(weights, str) else [])
        values, x, estimable = predict_encoded(fit, new.encoded, new.columns.size)
        if new.offset is not None:
            values += new.offset[:, None]
        if inestimable := int(np.sum(~estimable & ~new.missing)):
            warn(f"The fit is rank-deficient, and cannot estimate {count(inestimable, 'row')}, which get NaN.")
        unknown = new.missing | ~estimable
        values[unknown] = np.nan
        if weights is not None:
            row_weights = new_weights(new, weights)
        elif interval == "prediction" and fit.is_weighted:
            warn_of_unit_weights()

    names = None
    if interval or se_fit:
        errors = np.where(unknown, np.nan, fit.sigma * unscaled_errors(fit, x))
        with np.errstate(divide="ignore", invalid="ignore"):
            noise = fit.sigma / np.sqrt(row_weights)
        columns = with_intervals(values[:, 0], errors, noise, fit.df_residual, interval, level, se_fit)
        names, values = list(columns), np.column_stack(list(columns.values()))
    values, index = on_data_rows(fit, values) if newdata is None else (values, new.index)
    return fit.by_response(values, index) if names is None else pd.DataFrame(values, index, names)
