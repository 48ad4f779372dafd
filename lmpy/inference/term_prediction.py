"""`predict(type="terms")`: each prediction split into the contributions of the terms, with their errors."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import LmpyError
from lmpy.covariance.covariance import Covariance
from lmpy.data.labels import labels
from lmpy.fit.contributions import Contribution, constant
from lmpy.fit.fit import Fit
from lmpy.fit.residuals import on_data_rows
from lmpy.inference.estimates import Estimates
from lmpy.inference.prediction import Request, predict_new, requested_columns
from lmpy.typing import NewData


def _estimates(term: Contribution, covariance: Covariance, encoded: Mapping[str, Array], values: Array) -> Estimates:
    error, df = np.empty((2, len(values)))
    for rows, factor in term.factors(encoded, len(values)):
        block = Estimates.from_factor(values[rows, None], factor, covariance)
        error[rows], df[rows] = block.error, block.df
    # A contribution that is zero whatever the coefficients has no error, and so no df of its own.
    return Estimates(values, np.where(np.isnan(values), np.nan, error), np.where(error == 0, covariance.df, df))


def predict_terms(fit: Fit, covariance: Callable[[], Covariance], newdata: NewData, request: Request) -> pd.DataFrame:
    """(xⱼ − x̄ⱼ)·βⱼ for each row x and each term j. A row that has no prediction is NaN throughout."""
    purpose = 'predict(type="terms")'
    names = labels(fit.univariate(purpose).design.terms.labels)
    if names.empty:
        raise LmpyError(f"{purpose} needs a term with coefficients, and this model has none. Use predict().")
    new = request.read(fit, newdata)
    if new is None:
        frame = fit.frame(f"{purpose} without newdata")
        encoded, unknown = fit.design.encode(frame.variables), np.zeros(frame.size, bool)
    else:
        encoded, unknown = new.encoded, np.isnan(predict_new(fit, new)[0][:, 0])
    terms = [Contribution(fit, [term]) for term in range(len(names))]
    values = [np.where(unknown, np.nan, term.values(encoded, len(unknown))) for term in terms]
    if request.needs_errors(fit):
        chosen = covariance()
        estimates = [_estimates(term, chosen, encoded, own) for term, own in zip(terms, values)]
        parts = requested_columns(fit, new, estimates, fit.sigma, request)
        values, names = list(parts.values()), pd.MultiIndex.from_product([list(parts), names])
    table = np.column_stack(values)
    table, index = on_data_rows(fit, table) if new is None else (table, new.index)
    result = pd.DataFrame(table, index.copy(deep=True), names)
    result.attrs["constant"] = constant(fit)
    return result
