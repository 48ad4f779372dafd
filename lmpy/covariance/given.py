"""A covariance matrix of the coefficients that the user gives, such as one from a bootstrap.

It is checked, put in the order of the columns of X, and rewritten as a `Sandwich`: if V = C·Cᵀ and F = R⁻¹, then
V = F·M·Fᵀ for M = (F⁻¹C)·(F⁻¹C)ᵀ.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from lmpy.common.blas import EPSILON, Array, matmul, norms, solve_triangle, triangulate
from lmpy.common.errors import DataError, first_few
from lmpy.covariance.covariance import Sandwich
from lmpy.fit.fit import Fit
from lmpy.typing import GivenMatrix

# How far a correlation may be off, as when the matrix was saved with eight digits.
ROUNDING = 1e-6

# A variance is lost if its rounding error is more than the square of this, as a share of it.
LOST = 0.01


@dataclass(frozen=True, kw_only=True)
class GivenCovariance(Sandwich):
    """A given matrix V. Its entries were rounded, so a small variance that is a difference of large ones may be lost.

    Attributes
    ----------
    rounding : takes a covariance factor to a vector whose squared length is the rounding error in its variance.
    """

    rounding: Array

    def standard_errors(self, factor: Array) -> Array:
        errors = super().standard_errors(factor)
        if np.any(norms(matmul(factor, self.rounding), axis=1) > LOST * errors):
            raise DataError(
                "This standard error is lost in the rounding of the matrix given as vcov, because the coefficients "
                "are so highly correlated. Centre the predictors, or use poly(), and compute the matrix again."
            )
        return errors

    def quadratic_form(self, values: Array, factor: Array) -> float:
        form = super().quadratic_form(values, factor)
        if np.isnan(form):
            return form
        r = triangulate(matmul(self.parts[0][1], self.sigma * factor.T))
        errors = solve_triangle(r, matmul(factor, self.rounding), transpose=True)
        return form if norms(errors, axis=1).max() <= LOST else np.nan

    def why_untestable(self, restrictions: int) -> str:
        return "the given covariance matrix is singular, or too nearly so"


def _places(labels: tuple[str, ...] | None, size: int, names: list[str], kept: Array) -> Array:
    """Return, for each row or column of the matrix, the place of its coefficient among the `names`."""
    for places in (np.arange(len(names)), np.flatnonzero(kept)):
        if size == len(places) and labels in (None, tuple(names[j] for j in places)):
            return places
    if labels is None:
        aliased = "" if kept.all() else f", or {kept.sum()} without the aliased ones"
        raise DataError(f"vcov is {size} by {size}, but the fit has {len(names)} coefficients{aliased}.")
    problems = {
        "has labels that are not coefficients": [label for label in labels if label not in names],
        "repeats": [label for label in dict.fromkeys(labels) if labels.count(label) > 1],
        "lacks": [name for name, is_kept in zip(names, kept) if is_kept and name not in labels],
    }
    for problem, found in problems.items():
        if found:
            raise DataError(f"vcov {problem}: {first_few(found)}. Label it as fit.vcov() is, or pass a bare array.")
    return np.array([names.index(label) for label in labels], int)


def _aligned(fit: Fit, given: GivenMatrix) -> Array:
    """Return V for the kept columns of X, in their order."""
    names = list(fit.shown_names)
    height, width = given.values.shape
    if height != width:
        raise DataError(f"vcov is {height} by {width}, but must have a row and a column for each coefficient.")
    shown = np.arange(len(names))[fit.design.order]
    kept = np.isin(shown, fit.solution.kept)
    rows = shown[_places(given.rows or given.columns, height, names, kept)]
    columns = shown[_places(given.columns or given.rows, width, names, kept)]
    full = np.zeros((len(names), len(names)))
    full[np.ix_(rows, columns)] = given.values
    if np.any(np.nan_to_num(full.diagonal()[shown[~kept]])):
        raise DataError(
            f"vcov gives a variance to an aliased coefficient ({first_few(fit.shown_names[~kept])}), so it is for "
            "other estimates than this fit's. Compute it for the model without those columns."
        )
    return full[np.ix_(fit.solution.kept, fit.solution.kept)]


def _square_root(matrix: Array) -> Array:
    """Return C with C·Cᵀ = V. It comes from the correlations, so the units of the coefficients do not matter."""
    if not np.isfinite(matrix).all():
        raise DataError("vcov has missing or infinite entries. Only those of an aliased coefficient may be NaN.")
    errors = np.sqrt(np.abs(matrix.diagonal()))
    scales = np.where(errors > 0, errors, 1.0)
    correlations = matrix / scales / scales[:, None]
    if np.abs(correlations - correlations.T).max() > ROUNDING:
        raise DataError("vcov is not symmetric, so it is not a covariance matrix. Check the order of its rows.")
    variances, axes = scipy.linalg.eigh((correlations + correlations.T) / 2)
    if variances[0] < -ROUNDING or matrix[errors == 0].any():
        raise DataError(
            "vcov is not positive semi-definite: it gives some combination of the coefficients a negative variance. "
            "If it was rounded, pass it with all its digits."
        )
    variances[variances < len(matrix) * EPSILON * variances[-1]] = 0.0
    return errors[:, None] * axes * np.sqrt(variances)


def given_covariance(fit: Fit, given: GivenMatrix) -> Sandwich:
    """Return the given matrix as a `Sandwich`, whose tests have the df of the fit's classical ones."""
    matrix = _aligned(fit.univariate("A matrix as vcov="), given)
    sigma = fit.sigma if fit.sigma > 0 else 1.0
    triangle = rounding = matrix
    if len(matrix):
        lengths = norms(fit.solution.covariance_factor, axis=1)[:, None]
        units = fit.solution.covariance_factor / lengths
        triangle = np.linalg.solve(units, _square_root(matrix) / lengths).T / sigma
        rounding = np.linalg.solve(units, np.diag(np.sqrt(len(matrix) * EPSILON * matrix.diagonal())) / lengths)
    notes = ("Standard errors: from the given covariance matrix",)
    noise = 1e-10 * np.abs(triangle).max(initial=0.0)
    return GivenCovariance(sigma, fit.test_df, notes, parts=((1.0, triangle),), noise=noise, rounding=rounding)
