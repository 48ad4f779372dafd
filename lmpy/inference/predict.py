"""Predictions, with their standard errors and intervals."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmpy.design.newdata import NewRows, read_new
from lmpy.design.table import beside
from lmpy.errors import DataError, LmpyError, choose, count, warn
from lmpy.formula.parser import parse
from lmpy.formula.syntax import Node
from lmpy.formula.values import as_vector
from lmpy.inference.distributions import check_level, t_multiplier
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


class Errors(NamedTuple):
    """What intervals are made of. `unscaled` has each prediction's standard error over σ."""

    sigma: float
    unscaled: Array
    df: float


def check_request(fit: Fit, interval: str | None, level: float, se_fit: bool) -> bool:
    """Whether standard errors are needed."""
    check_level(level)
    if interval is not None:
        choose("interval", interval, INTERVALS)
    if interval or se_fit:
        fit.univariate("A standard error or an interval")
    return bool(interval or se_fit)


def weight_nodes(weights: Any) -> list[Node]:
    return [parse(weights)] if isinstance(weights, str) else []


def _observation_weights(fit: Fit, new: NewRows | None, weights: Any) -> Array:
    """Those of the observations that a prediction interval is for."""
    if weights is None:
        own = fit.frame().weights if new is None else None
        if new is not None and fit.is_weighted:
            warn("The fit is weighted, and these prediction intervals are for a weight of 1. Pass weights= for others.")
        return np.ones(1) if own is None else own
    if isinstance(weights, str):
        if new is None:
            raise LmpyError("To give the weights as an expression, pass the rows as newdata.")
        vector = as_vector(new.scope.evaluate(parse(weights)).value)
    elif np.isscalar(weights):
        vector = np.array([weights], float)
    elif new is None:
        vector = as_vector(fit.frame().column(beside(fit.frame().columns, weights, "weights")))
    else:
        vector = as_vector(beside(new.columns, weights, "weights"))
    if np.any(vector < 0) or (new is not None and len(vector) not in (1, new.columns.size)):
        raise DataError("The weights must be zero or more, with one for each row or one for all.")
    return vector


def as_result(fit: Fit, new: NewRows | None, values: Array, names: list[str] | None = None) -> Any:
    values, index = on_data_rows(fit, values) if new is None else (values, new.index)
    return fit.by_response(values, index) if names is None else pd.DataFrame(values, index, names)


def with_errors(
    fit: Fit,
    new: NewRows | None,
    values: Array,
    errors: Errors,
    interval: str | None,
    level: float,
    se_fit: bool,
    weights: Any,
) -> pd.DataFrame:
    centre = values[:, 0]
    spread = standard_errors = np.where(np.isnan(centre), np.nan, errors.sigma * errors.unscaled)
    columns = {"fit": centre}
    if interval == "prediction":
        with np.errstate(divide="ignore", invalid="ignore"):
            spread = np.hypot(spread, errors.sigma / np.sqrt(_observation_weights(fit, new, weights)))
    if interval is not None:
        margin = t_multiplier(level, errors.df) * spread
        columns |= {"lwr": centre - margin, "upr": centre + margin}
    if se_fit:
        columns["se_fit"] = standard_errors
    return as_result(fit, new, np.column_stack(list(columns.values())), list(columns))


def predict(fit: Fit, newdata: Any, interval: str | None, level: float, se_fit: bool, weights: Any) -> Any:
    needs_errors = check_request(fit, interval, level, se_fit)
    new = None if newdata is None else read_new(fit.design, newdata, weight_nodes(weights))
    if new is None:
        purpose = "predict() without newdata"
        values, x = fitted_and_residuals(fit, purpose)[0], shifted_x(fit, purpose, weighted=False)
    else:
        values, x, estimable = predict_encoded(fit, new.encoded, new.columns.size)
        if new.offset is not None:
            values += new.offset[:, None]
        if inestimable := int(np.sum(~estimable & ~new.missing)):
            warn(
                f"The fit is rank-deficient and cannot estimate {count(inestimable, 'row')}, so the prediction is NaN."
            )
        values[new.missing | ~estimable] = np.nan
    if not needs_errors:
        return as_result(fit, new, values)
    errors = Errors(fit.sigma, unscaled_errors(fit, x), fit.df_residual)
    return with_errors(fit, new, values, errors, interval, level, se_fit, weights)
