"""Each term's contribution to a prediction, as `predict(type="terms")` gives it.

A term with the columns Xⱼ contributes (Xⱼ − x̄ⱼ)·βⱼ, and the contributions add up to the fitted value less the
constant x̄·β and any offset. As in R, x̄ is the plain mean of the fitted rows, whatever their weights, and a model
with no intercept is not centred. For y = 1 + 2x:

>>> from lmpy import lm
>>> fit = lm("y ~ x", {"x": [0.0, 1, 5], "y": [1.0, 3, 11]})._fit
>>> contribution = Contribution(fit, [0])
>>> contribution.values(fit.design.encode(fit.frame().variables), 3).round(6).tolist(), round(constant(fit), 6)
([-4.0, -2.0, 6.0], 5.0)
"""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from lmpy.common.blas import Array, matmul
from lmpy.common.errors import LmpyError, RowsNotKept
from lmpy.covariance.covariance import Covariance
from lmpy.data.labels import labels
from lmpy.design.frame import ModelFrame
from lmpy.fit.fit import Fit
from lmpy.fit.residuals import linear_predictor, on_data_rows, solver_matrix
from lmpy.inference.estimates import Estimates
from lmpy.inference.prediction import PredictionOptions, predict_new, requested_columns
from lmpy.linalg.matrix import LazyMatrix
from lmpy.typing import NewData


def _fitted_rows(fit: Fit) -> ModelFrame:
    """Return the model frame, for the means that the triangle lacks; or refuse if the rows were not kept."""
    if not fit.has_rows:
        raise RowsNotKept(
            "Terms are centred at the plain means of their columns, and the rows were not kept to give those with "
            "weights or absorbed factors. Predict the whole response, or use lm."
        )
    return fit.frame()


def _triangle_has_means(fit: Fit) -> bool:
    """Return whether the first row of R holds the plain means: if it is of X itself, with no weights of any kind."""
    return fit.deviance_is_rss and not (fit.is_weighted or fit.design.absorbed)


def _is_centred(fit: Fit) -> bool:
    """Return whether the terms are centred, as they are beside an intercept or absorbed factors."""
    return bool(fit.design.terms.intercept or fit.design.absorbed)


def constant(fit: Fit) -> float:
    """Return x̄·β, the mean of the fitted values without their offset. It is 0 if the terms are not centred."""
    if not _is_centred(fit):
        return 0.0
    if _triangle_has_means(fit):
        return float(fit.solution.effects[0, 0] / fit.solution.r[0, 0])
    offset = _fitted_rows(fit).offset
    fitted = linear_predictor(fit, solver_matrix(fit, "The constant", weighted=False))[:, 0]
    return float(np.nanmean(fitted - (0.0 if offset is None else offset)))


class Contribution:
    """The contribution Lβ, with L = Xⱼ − x̄ⱼ, of one or more `terms`, which are numbered from 0.

    The methods take `size` rows as `Design.encode` gives them. As in R, an aliased column contributes nothing.
    """

    def __init__(self, fit: Fit, terms: Sequence[int]) -> None:
        self.fit = fit
        self.terms = terms
        self.columns = np.concatenate([fit.design.columns_of(term) for term in terms])
        self.means = self._means() if _is_centred(fit) else np.zeros(len(self.columns))

    def _matrix(self, encoded: Mapping[str, Array], size: int) -> LazyMatrix:
        return LazyMatrix([self.fit.design.product(term, encoded) for term in self.terms], size)

    def _means(self) -> Array:
        """Return the plain means of the terms' columns over the fitted rows."""
        fit = self.fit
        if _triangle_has_means(fit):
            first = fit.solution.r[0]  # The first column of Q is constant, so the first row of R is √n·x̄.
            return first[self.columns] / first[0]
        frame = _fitted_rows(fit)
        variables = {text for term in self.terms for text in fit.design.terms.terms[term]}
        x = self._matrix(fit.design.encode(frame.variables, variables), frame.size)
        totals = [x.transpose_times(rows, np.ones((rows.stop - rows.start, 1)))[:, 0] for rows in x.slices()]
        return np.sum(totals, axis=0) / frame.size

    def _times(self, encoded: Mapping[str, Array], size: int, b: Array) -> Iterator[tuple[slice, Array]]:
        """Yield L·b, a block of rows at a time."""
        x = self._matrix(encoded, size)
        if x.tabulated:
            centre = matmul(self.means[None], b)
            return ((rows, block - centre) for rows, block in x.times_in_blocks(b))
        # Subtracting before multiplying keeps the digits of a column that is far from zero.
        return LazyMatrix(x.terms, size, shift=self.means).times_in_blocks(b)

    def values(self, encoded: Mapping[str, Array], size: int) -> Array:
        """Return the contribution Lβ to each row."""
        values = np.empty(size)
        for rows, block in self._times(encoded, size, np.nan_to_num(self.fit.coef[self.columns])):
            values[rows] = block[:, 0]
        return values

    def factors(self, encoded: Mapping[str, Array], size: int) -> Iterator[tuple[slice, Array]]:
        """Yield the covariance factor L·R⁻¹, a block of rows at a time."""
        solution = self.fit.solution
        factor = solution.padded(solution.covariance_factor)[self.columns]
        if self.fit.is_minimum_norm:
            factor[~self.fit.determined[self.columns]] = np.nan
        return self._times(encoded, size, factor)


def _estimates(term: Contribution, covariance: Covariance, encoded: Mapping[str, Array], values: Array) -> Estimates:
    """Return a term's contributions `values` with their standard errors and df."""
    error, df = np.empty((2, len(values)))
    for rows, factor in term.factors(encoded, len(values)):
        block = Estimates.from_factor(values[rows, None], factor, covariance)
        error[rows] = block.error
        df[rows] = block.df
    # A contribution that is zero whatever the coefficients has no error, and so no df of its own.
    return Estimates(values, np.where(np.isnan(values), np.nan, error), np.where(error == 0, covariance.df, df))


def predict_terms(
    fit: Fit, covariance: Callable[[], Covariance], newdata: NewData, request: PredictionOptions
) -> pd.DataFrame:
    """Return (xⱼ − x̄ⱼ)·βⱼ for each row x and each term j. A row that has no prediction is NaN throughout."""
    purpose = 'predict(type="terms")'
    names = labels(fit.univariate(purpose).design.terms.labels)
    if names.empty:
        raise LmpyError(f"{purpose} needs a term with coefficients, and this model has none. Use predict().")
    new = request.read(fit, newdata)
    if new is None:
        frame = fit.frame(f"{purpose} without newdata")
        encoded = fit.design.encode(frame.variables)
        unknown = np.zeros(frame.size, bool)
    else:
        encoded = new.encoded
        unknown = np.isnan(predict_new(fit, new)[0][:, 0])
    terms = [Contribution(fit, [term]) for term in range(len(names))]
    values = [np.where(unknown, np.nan, term.values(encoded, len(unknown))) for term in terms]
    if request.needs_errors(fit):
        chosen = covariance()
        estimates = [_estimates(term, chosen, encoded, column) for term, column in zip(terms, values)]
        columns = requested_columns(fit, new, estimates, fit.sigma, request)
        values = list(columns.values())
        names = pd.MultiIndex.from_product([list(columns), names])
    table = np.column_stack(values)
    table, index = on_data_rows(fit, table) if new is None else (table, new.index)
    result = pd.DataFrame(table, index.copy(deep=True), names)
    result.attrs["constant"] = constant(fit)
    return result
