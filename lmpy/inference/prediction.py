"""Predictions, with their standard errors and intervals."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import DataError, LmpyError, count, warn
from lmpy.common.options import is_number
from lmpy.covariance.covariance import Covariance
from lmpy.data.table import row_vector
from lmpy.data.values import TIMES, Factor, Numbers, as_vector
from lmpy.design.design import Design
from lmpy.design.newdata import NewRows, offset_nodes, read_new
from lmpy.fit.fit import Fit
from lmpy.fit.leverage import absorbed_variance
from lmpy.fit.residuals import linear_predictor, on_data_rows, predict_encoded, solver_matrix
from lmpy.formula.parser import parse
from lmpy.formula.syntax import Node, name_node, names_in
from lmpy.inference.estimates import Estimates
from lmpy.linalg.matrix import LazyMatrix
from lmpy.typing import Interval, NewData


def row_estimates(fit: Fit, covariance: Covariance, z: LazyMatrix, values: Array, codes: Sequence[Array]) -> Estimates:
    """Predictions, whose L is the rows of X themselves. That is large, so it is made a block at a time.

    The absorbed effects of the levels in `codes` are uncorrelated with the rest, so their variance adds to its.
    """
    if fit.design.absorbed and covariance.is_robust:
        raise LmpyError(
            "The absorbed effects have no robust or clustered standard errors, so nor do predictions. "
            'For classical ones, predict from fit.update(vcov="iid").'
        )
    error, df = np.empty((2, z.rows))
    for rows, factor in fit.solution.factors(z):
        factor[np.isnan(values[rows, 0])] = np.nan
        block = Estimates.from_factor(values[rows], factor, covariance)
        error[rows], df[rows] = block.error, block.df
    variance = absorbed_variance(fit.solution, codes, "The standard error of a prediction")
    if variance.any():
        error = np.hypot(error, fit.sigma * np.sqrt(variance))
    error[np.isnan(values[:, 0])] = np.nan
    return Estimates(values[:, 0], error, df)


def _refuse_bare_values(design: Design, newdata: object, also: Sequence[Node]) -> None:
    """Values with no names, as in predict(3), get the call that names them."""
    if design.specification.matrix_columns:
        return
    if pd.api.types.is_scalar(newdata):
        given: list[Any] = [newdata]
    elif isinstance(newdata, list | tuple | range) or (isinstance(newdata, np.ndarray) and not newdata.dtype.names):
        given = np.atleast_1d(newdata)[:6].tolist() if isinstance(newdata, np.ndarray) else list(newdata[:6])
    else:
        return
    if not all(pd.api.types.is_scalar(value) or isinstance(value, list) for value in given):
        return
    nodes = [*design.terms.predictors.values(), *offset_nodes(design), *design.terms.groupings.values(), *also]
    shown = {name: "[...]" for node in nodes for name in names_in(node) if name in design.templates}
    if len(shown) == 1 and 0 < len(given) < 6:
        (name,) = shown
        template = design.templates[name]
        is_plain = isinstance(template, Numbers) and template.kind not in TIMES
        if all(is_number(x) if is_plain else isinstance(template, Factor) and x in template.levels for x in given):
            shown[name] = f"[{', '.join(str(x) if is_plain else repr(str(x)) for x in given)}]"
    columns = [f"{name!r}: {values}" for name, values in shown.items()]
    example = "{" + ", ".join(columns if len(columns) <= 8 else [*columns[:8], "..."]) + "}" if columns else "table"
    raise DataError(f"The new rows must be a table or a dict that names each variable, as in fit.predict({example}).")


class PredictionOptions(NamedTuple):
    """What to give beside the predictions. `weights` are those of the new observations."""

    interval: Interval | None = None
    level: float = 0.95
    se_fit: bool = False
    weights: Any = None

    def needs_errors(self, fit: Fit) -> bool:
        return bool((self.interval or self.se_fit) and fit.univariate("A standard error or an interval"))

    def read(self, fit: Fit, newdata: NewData, also: Sequence[Node] = ()) -> NewRows | None:
        """The new rows, with the columns that the weights and `also` name."""
        if newdata is None:
            return None
        _refuse_bare_values(fit.design, newdata, also)
        weights = [parse(self.weights)] if isinstance(self.weights, str) else []
        if self.interval == "prediction" and self.weights is None and (own := _own_weights(fit.design)):
            # A name that was a constant in the fit stays one.
            weights = [name_node(name) for name in names_in(own) if name in fit.design.templates]
        return read_new(fit.design, newdata, [*also, *weights])


def _own_weights(design: Design) -> Node | None:
    """Return the expression that the fit was given as weights, if there was one."""
    return None if design.specification.is_array("weights") else design.specification.row_options.get("weights")


def _default_weights(fit: Fit, new: NewRows) -> Array:
    """Evaluate the fit's own weights on new rows. Where that cannot be done, warn and return a weight of 1."""
    if own := _own_weights(fit.design):
        with suppress(LmpyError):  # The rows lack a column, or the weights are such as rank(x).
            weights = as_vector(new.scope.variable(own))
            if unusable := int(np.sum(~(weights >= 0) & ~new.missing)):
                warn(
                    f"The fit's weights, {own.text}, are missing or negative in {count(unusable, 'new row')}, so the "
                    "prediction interval is NaN. Pass weights= for others."
                )
            return np.where(weights >= 0, weights, np.nan)
    if fit.is_weighted:
        cause = f"The fit's weights, {own.text}, cannot be found for these rows" if own else "The fit is weighted"
        warn(f"{cause}, and these prediction intervals are for a weight of 1. Pass weights= for others.")
    return np.ones(1)


def _observation_weights(fit: Fit, new: NewRows | None, weights: Any) -> Array:
    """Those of the observations that a prediction interval is for."""
    if weights is None:
        own = fit.frame().weights if new is None else _default_weights(fit, new)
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


def requested_columns(
    fit: Fit, new: NewRows | None, means: Sequence[Estimates], sigma: float, request: PredictionOptions
) -> dict[str, Array]:
    """`fit`, `lwr`, `upr` and `se_fit` as asked, each with a column for each of `means`.

    A new observation of weight w has the variance σ²/w about its mean.
    """
    interval, level, se_fit, weights = request
    columns, targets = {"fit": [each.value for each in means]}, means
    if interval == "prediction":
        with np.errstate(divide="ignore", invalid="ignore"):
            noise = sigma / np.sqrt(_observation_weights(fit, new, weights))
            targets = [each.with_noise(noise) for each in means]
    if interval is not None:
        limits = [each.interval(level) for each in targets]
        columns["lwr"], columns["upr"] = [each[0] for each in limits], [each[1] for each in limits]
    if se_fit:
        columns["se_fit"] = [each.error for each in means]
    return {name: np.column_stack(values) for name, values in columns.items()}


def with_errors(
    fit: Fit, new: NewRows | None, means: Estimates, sigma: float, request: PredictionOptions
) -> pd.DataFrame:
    columns = requested_columns(fit, new, [means], sigma, request)
    return as_result(fit, new, np.hstack(list(columns.values())), list(columns))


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
    if not inestimable.any():
        return
    connected = fit.solution.connected(codes)
    if apart := int(np.sum(inestimable & ~connected)):
        warn(
            f"The absorbed levels of {count(apart, 'row')} are not connected by any fitted rows, so the sum of "
            "their effects is unknown and the prediction is NaN."
        )
    if rows := int(np.sum(inestimable & connected)):
        warn(f"The fit is rank-deficient and cannot estimate {count(rows, 'row')}, so the prediction is NaN.")


def predict_new(fit: Fit, new: NewRows) -> tuple[Array, LazyMatrix, tuple[Array, ...]]:
    """The predictions, with NaN for those that are unknown; the rows of Z that gave them; and the absorbed levels."""
    unknown, codes = new.missing | _unseen_rows(fit, new), tuple(np.maximum(own, 0) for own in new.absorbed_codes)
    values, x, estimable = predict_encoded(fit, new.encoded, new.columns.size, codes)
    if new.offset is not None:
        values += new.offset[:, None]
    _warn_of_inestimable(fit, codes, ~estimable & ~unknown)
    values[unknown | ~estimable] = np.nan
    return values, x, codes


def predict(fit: Fit, covariance: Callable[[], Covariance], newdata: NewData, request: PredictionOptions) -> Any:
    """x·β for each row x. A robust `covariance` takes a pass over the rows, so it is asked for only if needed."""
    wanted, new = request.needs_errors(fit), request.read(fit, newdata)
    if new is None:
        x = solver_matrix(fit, "predict() without newdata", weighted=False)
        values = linear_predictor(fit, x)
        codes = fit.absorbed_codes
    else:
        values, x, codes = predict_new(fit, new)
    if not wanted:
        return as_result(fit, new, values)
    return with_errors(fit, new, row_estimates(fit, covariance(), x, values, codes), fit.sigma, request)
