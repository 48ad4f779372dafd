"""Predictions, with their standard errors and intervals."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmpy.columns.table import row_vector
from lmpy.columns.values import as_vector
from lmpy.design.newdata import NewRows, read_new
from lmpy.errors import DataError, LmpyError, count, warn
from lmpy.fit.fit import Fit
from lmpy.fit.leverage import absorbed_variance
from lmpy.fit.residuals import fitted_and_residuals, on_data_rows, predict_encoded, solver_matrix
from lmpy.formula.parser import parse
from lmpy.formula.syntax import Node
from lmpy.inference.covariance import Covariance, Sandwich
from lmpy.inference.estimates import Estimates
from lmpy.linalg.absorb.solution import AbsorbedSolution
from lmpy.linalg.blas import Array
from lmpy.linalg.matrix import LazyMatrix
from lmpy.options import is_number
from lmpy.typing import Interval, NewData


def row_estimates(fit: Fit, covariance: Covariance, z: LazyMatrix, values: Array, codes: Sequence[Array]) -> Estimates:
    """Predictions, whose L is the rows of X themselves. That is large, so it is made a block at a time.

    The absorbed effects of the levels in `codes` are uncorrelated with the rest, so their variance adds to its.
    """
    if fit.design.absorbed and isinstance(covariance, Sandwich):
        raise LmpyError(
            "The absorbed effects have no robust or clustered standard errors, so nor do predictions. "
            'For classical ones, predict from fit.update(vcov="iid").'
        )
    error, df = np.empty((2, z.rows))
    for rows, factor in fit.solution.factors(z):
        factor[np.isnan(values[rows, 0])] = np.nan
        block = Estimates.from_factor(values[rows], factor, covariance)
        error[rows], df[rows] = block.error, block.df
    if isinstance(fit.solution, AbsorbedSolution):
        variance = absorbed_variance(fit.solution, codes, "The standard error of a prediction")
        error = np.where(np.isnan(values[:, 0]), np.nan, np.hypot(error, fit.sigma * np.sqrt(variance)))
    return Estimates(values[:, 0], error, df)


class Request(NamedTuple):
    """What to give beside the predictions. `weights` are those of the new observations."""

    interval: Interval | None = None
    level: float = 0.95
    se_fit: bool = False
    weights: Any = None

    def needs_errors(self, fit: Fit) -> bool:
        return bool((self.interval or self.se_fit) and fit.univariate("A standard error or an interval"))

    def read(self, fit: Fit, newdata: NewData, also: Iterable[Node] = ()) -> NewRows | None:
        """The new rows, with the columns that the weights and `also` name."""
        weights = [parse(self.weights)] if isinstance(self.weights, str) else []
        return None if newdata is None else read_new(fit.design, newdata, [*also, *weights])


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
    elif is_number(weights):
        vector = np.array([weights], float)
    elif new is None:
        vector = as_vector(fit.frame().column(row_vector(fit.frame().columns, weights, "weights")))
    else:
        vector = as_vector(row_vector(new.columns, weights, "weights"))
    if np.any(vector < 0) or (new is not None and len(vector) not in (1, new.columns.size)):
        raise DataError("The weights must be zero or more, with one for each row or one for all.")
    return vector


def as_result(fit: Fit, new: NewRows | None, values: Array, names: list[str] | None = None) -> Any:
    values, index = on_data_rows(fit, values) if new is None else (values, new.index)
    return fit.by_response(values, index) if names is None else pd.DataFrame(values, index, names)


def with_errors(fit: Fit, new: NewRows | None, means: Estimates, sigma: float, request: Request) -> pd.DataFrame:
    """A new observation of weight w has the variance σ²/w about its mean."""
    interval, level, se_fit, weights = request
    columns, target = {"fit": means.value}, means
    if interval == "prediction":
        with np.errstate(divide="ignore", invalid="ignore"):
            target = means.with_noise(sigma / np.sqrt(_observation_weights(fit, new, weights)))
    if interval is not None:
        columns["lwr"], columns["upr"] = target.interval(level)
    if se_fit:
        columns["se_fit"] = means.error
    return as_result(fit, new, np.column_stack(list(columns.values())), list(columns))


def _unseen_rows(fit: Fit, new: NewRows) -> Array:
    """Which complete rows have a level of an absorbed factor that was not fitted, after warning of them."""
    unseen = np.zeros(new.columns.size, bool)
    for factor, codes in zip(fit.design.absorbed, new.absorbed_codes):
        own = (codes < 0) & ~new.missing
        if own.any():
            rows = count(int(own.sum()), "row")
            warn(f"{factor.name} has a level that the fit did not see in {rows}, so the prediction is NaN.")
        unseen |= own
    return unseen


def _warn_of_inestimable(fit: Fit, codes: Sequence[Array], inestimable: Array) -> None:
    if isinstance(fit.solution, AbsorbedSolution):
        connected = fit.solution.connected(codes)
        if apart := int(np.sum(inestimable & ~connected)):
            warn(
                f"The absorbed levels of {count(apart, 'row')} are not connected by any fitted rows, so the sum of "
                "their effects is unknown and the prediction is NaN."
            )
        inestimable = inestimable & connected
    if rows := int(np.sum(inestimable)):
        warn(f"The fit is rank-deficient and cannot estimate {count(rows, 'row')}, so the prediction is NaN.")


def predict(fit: Fit, covariance: Callable[[], Covariance], newdata: NewData, request: Request) -> Any:
    """x·β for each row x. A robust `covariance` takes a pass over the rows, so it is asked for only if needed."""
    wanted, new = request.needs_errors(fit), request.read(fit, newdata)
    if new is None:
        purpose = "predict() without newdata"
        values, x = fitted_and_residuals(fit, purpose)[0], solver_matrix(fit, purpose, weighted=False)
        codes = fit.absorbed_codes
    else:
        unknown, codes = new.missing | _unseen_rows(fit, new), tuple(np.maximum(own, 0) for own in new.absorbed_codes)
        values, x, estimable = predict_encoded(fit, new.encoded, new.columns.size, codes)
        if new.offset is not None:
            values += new.offset[:, None]
        _warn_of_inestimable(fit, codes, ~estimable & ~unknown)
        values[unknown | ~estimable] = np.nan
    if not wanted:
        return as_result(fit, new, values)
    return with_errors(fit, new, row_estimates(fit, covariance(), x, values, codes), fit.sigma, request)
