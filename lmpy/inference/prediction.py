"""Predictions x·β, with their standard errors and intervals. They are on the scale of X·β, for any kind of fit.

`predict`, at the end, reads the new rows, multiplies, and adds the errors and intervals that were asked for.
"""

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
    """Return predictions as estimates. Their L is the rows of X, which is large, so it is made a block at a time.

    The absorbed effects of the levels in `codes` are uncorrelated with the rest, so their variance adds to its.
    """
    if fit.design.absorbed and covariance.is_robust:
        raise LmpyError(
            "The absorbed effects have no robust or clustered standard errors, so nor do predictions. "
            'For classical ones, predict from fit.update(vcov="iid").'
        )
    error, df = np.empty((2, z.rows))
    for rows, factor in fit.solution.factors(z):
        factor[~np.isfinite(values[rows, 0])] = np.nan
        block = Estimates.from_factor(values[rows], factor, covariance)
        error[rows] = block.error
        df[rows] = block.df
    variance = absorbed_variance(fit.solution, codes, "The standard error of a prediction")
    if variance.any():
        error = np.hypot(error, fit.sigma * np.sqrt(variance))
    error[~np.isfinite(values[:, 0])] = np.nan
    return Estimates(values[:, 0], error, df)


def _refuse_bare_values(design: Design, newdata: object, also: Sequence[Node]) -> None:
    """Raise an error for values with no names, as in predict(3), and show the call that names them."""
    if design.specification.matrix_columns:
        return
    if pd.api.types.is_scalar(newdata):
        given: list[Any] = [newdata]
    elif isinstance(newdata, list | tuple | range):
        given = list(newdata[:6])
    elif isinstance(newdata, np.ndarray) and not newdata.dtype.names:
        given = np.atleast_1d(newdata)[:6].tolist()
    else:
        return
    if all(pd.api.types.is_scalar(value) or isinstance(value, list) for value in given):
        example = _example_rows(design, given, also)
        raise DataError(
            f"The new rows must be a table or a dict that names each variable, as in fit.predict({example})."
        )


def _example_rows(design: Design, given: list[Any], also: Sequence[Node]) -> str:
    """Return the text of a dict of the columns that a prediction needs, with the `given` values if they suit it."""
    nodes = [*design.terms.predictors.values(), *offset_nodes(design), *design.terms.groupings.values(), *also]
    shown = {name: "[...]" for node in nodes for name in names_in(node) if name in design.templates}
    if len(shown) == 1 and 0 < len(given) < 6:
        (name,) = shown
        template = design.templates[name]
        is_plain = isinstance(template, Numbers) and template.kind not in TIMES
        if all(is_number(x) if is_plain else isinstance(template, Factor) and x in template.levels for x in given):
            shown[name] = f"[{', '.join(str(x) if is_plain else repr(str(x)) for x in given)}]"
    columns = [f"{name!r}: {values}" for name, values in shown.items()]
    return "{" + ", ".join(columns if len(columns) <= 8 else [*columns[:8], "..."]) + "}" if columns else "table"


class PredictionOptions(NamedTuple):
    """The options that say what to give beside the predictions. `weights` are those of the new observations."""

    interval: Interval | None = None
    level: float = 0.95
    se_fit: bool = False
    weights: Any = None

    def needs_errors(self, fit: Fit) -> bool:
        """Return whether standard errors are needed, after refusing a fit that cannot give what was asked for."""
        if not (self.interval or self.se_fit):
            return False
        fit.univariate("A standard error or an interval")
        if self.interval == "prediction" and not fit.deviance_is_rss:
            raise LmpyError(
                "A prediction interval needs independent normal errors about the prediction, as least squares has. "
                'For the mean, use interval="confidence".'
            )
        return True

    def read(self, fit: Fit, newdata: NewData, also: Sequence[Node] = ()) -> NewRows | None:
        """Return the new rows, with the columns that the weights and `also` name; or None for the fitted rows."""
        if newdata is None:
            return None
        _refuse_bare_values(fit.design, newdata, also)
        weights = [parse(self.weights)] if isinstance(self.weights, str) else []
        expression = _weights_expression(fit.design)
        if self.interval == "prediction" and self.weights is None and expression:
            # A name that was a constant in the fit stays one.
            weights = [name_node(name) for name in names_in(expression) if name in fit.design.templates]
        return read_new(fit.design, newdata, [*also, *weights])


def _weights_expression(design: Design) -> Node | None:
    """Return the expression that the fit was given as weights, if there was one."""
    return None if design.specification.is_array("weights") else design.specification.row_options.get("weights")


def _default_weights(fit: Fit, new: NewRows) -> Array:
    """Evaluate the fit's own weights on new rows. Where that cannot be done, warn and return a weight of 1."""
    expression = _weights_expression(fit.design)
    if expression:
        with suppress(LmpyError):  # The rows lack a column, or the weights are such as rank(x).
            weights = as_vector(new.scope.variable(expression))
            if unusable := int(np.sum(~(weights >= 0) & ~new.missing)):
                warn(
                    f"The fit's weights, {expression.text}, are missing or negative in {count(unusable, 'new row')}, "
                    "so the prediction interval is NaN. Pass weights= for others."
                )
            return np.where(weights >= 0, weights, np.nan)
    if fit.is_weighted:
        cause = "The fit is weighted"
        if expression:
            cause = f"The fit's weights, {expression.text}, cannot be found for these rows"
        warn(f"{cause}, and these prediction intervals are for a weight of 1. Pass weights= for others.")
    return np.ones(1)


def _observation_weights(fit: Fit, new: NewRows | None, weights: Any) -> Array:
    """Return the weights of the observations that a prediction interval is for."""
    if weights is None:
        default = fit.frame().weights if new is None else _default_weights(fit, new)
        return np.ones(1) if default is None else default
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
    """Return the values labelled by their rows, with a column for each of the `names` or else for each response."""
    values, index = on_data_rows(fit, values) if new is None else (values, new.index)
    return fit.by_response(values, index) if names is None else pd.DataFrame(values, index, names)


def requested_columns(
    fit: Fit, new: NewRows | None, means: Sequence[Estimates], sigma: float, request: PredictionOptions
) -> dict[str, Array]:
    """Return `fit`, `lwr`, `upr` and `se_fit` as asked, each with a column for each of `means`.

    A new observation of weight w has the variance σ²/w about its mean.
    """
    interval, level, se_fit, weights = request
    columns = {"fit": [mean.value for mean in means]}
    targets = means
    if interval == "prediction":
        with np.errstate(divide="ignore", invalid="ignore"):
            noise = sigma / np.sqrt(_observation_weights(fit, new, weights))
            targets = [mean.with_noise(noise) for mean in means]
    if interval is not None:
        limits = [target.interval(level) for target in targets]
        columns["lwr"] = [low for low, _ in limits]
        columns["upr"] = [high for _, high in limits]
    if se_fit:
        columns["se_fit"] = [mean.error for mean in means]
    return {name: np.column_stack(values) for name, values in columns.items()}


def with_errors(
    fit: Fit, new: NewRows | None, means: Estimates, sigma: float, request: PredictionOptions
) -> pd.DataFrame:
    """Return the table of the predictions with the intervals and standard errors that were asked for."""
    columns = requested_columns(fit, new, [means], sigma, request)
    return as_result(fit, new, np.hstack(list(columns.values())), list(columns))


def _unseen_rows(fit: Fit, new: NewRows) -> Array:
    """Find the complete rows that have a level of an absorbed factor that was not fitted, and warn of them."""
    unseen = np.zeros(new.columns.size, bool)
    for factor, codes in zip(fit.design.absorbed, new.absorbed_codes):
        is_new = (codes < 0) & ~new.missing
        if is_new.any():
            rows = count(int(is_new.sum()), "row")
            warn(f"{factor.name} has a level that the fit did not see in {rows}, so the prediction is NaN.")
        unseen |= is_new
    return unseen


def _warn_of_inestimable(fit: Fit, codes: Sequence[Array], inestimable: Array) -> None:
    """Warn of the rows that the fit cannot predict, and say why."""
    if not inestimable.any():
        return
    connected = fit.solution.connected(codes)
    if apart := int(np.sum(inestimable & ~connected)):
        warn(
            f"The absorbed levels of {count(apart, 'row')} are not connected by any fitted rows, so the sum of "
            "their effects is unknown and the prediction is NaN."
        )
    if rows := int(np.sum(inestimable & connected)):
        warn(f"The fit {fit.why_inestimable} and cannot estimate {count(rows, 'row')}, so the prediction is NaN.")


def predict_new(fit: Fit, new: NewRows) -> tuple[Array, LazyMatrix, tuple[Array, ...]]:
    """Return the predictions, with NaN where unknown; the rows of Z that gave them; and the absorbed levels."""
    unknown = new.missing | _unseen_rows(fit, new)
    codes = tuple(np.maximum(levels, 0) for levels in new.absorbed_codes)
    values, x, estimable = predict_encoded(fit, new.encoded, new.columns.size, codes)
    if new.offset is not None:
        values += new.offset[:, None]
    _warn_of_inestimable(fit, codes, ~estimable & ~unknown)
    values[unknown | ~estimable] = np.nan
    return values, x, codes


def predict(fit: Fit, covariance: Callable[[], Covariance], newdata: NewData, request: PredictionOptions) -> Any:
    """Return x·β for each row x. A robust `covariance` takes a pass over the rows, so it is made only if needed."""
    needs_errors = request.needs_errors(fit)
    new = request.read(fit, newdata)
    if new is None:
        x = solver_matrix(fit, "predict() without newdata", weighted=False)
        values = linear_predictor(fit, x)
        codes = fit.absorbed_codes
    else:
        values, x, codes = predict_new(fit, new)
    if not needs_errors:
        return as_result(fit, new, values)
    return with_errors(fit, new, row_estimates(fit, covariance(), x, values, codes), fit.sigma, request)
