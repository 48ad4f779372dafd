"""Leverage h, the diagonal of the hat matrix H = QQ', and 1 − h with all its digits.

Among fifty values of x near 0, one of 999999 has 1 − h = 4e-11, and subtracting h from 1 would leave five digits
of that. But I − H is a projection, so 1 − h is also the squared length of the row's column of I − H, and nothing
cancels in a sum of squares. That column costs passes over the rows, so it is found only where h is near 1. The
leverages add up to the rank, so there are few such rows.

With absorbed factors, h is the leverage of the dummies alone plus that of what they leave of X.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from lmpy.common.blas import Array, matmul, norms
from lmpy.common.errors import LmpyError
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.fit.residuals import positive, solver_matrix
from lmpy.linalg.absorb.links import EXACT_LEVELS
from lmpy.linalg.solution import Solution

# A difference that is less than this part of its terms has lost four digits, and is found another way.
CANCELLED = 1e-4

# Columns of I − H are made about this many cells at a time.
CELLS = 4_000_000


def absorbed_variance(solution: Solution, codes: Sequence[Array], purpose: str) -> Array:
    """Return d(D'WD)⁺d' for each row's dummies d: the variance of its absorbed effects, over σ²."""
    variance = solution.absorbed_variance(codes)
    if variance is None:
        raise LmpyError(
            f"{purpose} needs leverages, which are exact only where the absorbed factors other than the largest have "
            f"at most {EXACT_LEVELS:,} levels in all. Absorb fewer factors, or fit a part of the data."
        )
    return variance


def leverages(fit: LeastSquaresFit, purpose: str) -> tuple[Array, Array]:
    """Return h = w·x(X'WX)⁻¹x' for each fitted row x, and 1 − h.

    1 − h is exactly 0 for a row that the fit passes through whatever its response, such as the only row of a
    level, and for no other. Test that rather than h, which rounds to 1 sooner.
    """
    z = solver_matrix(fit, purpose, weighted=True)
    solution = fit.solution
    frame = fit.frame()
    if not fit.df_residual and fit.df_is_exact:
        h = positive(frame).astype(float)
        return h, 1 - h
    weights = np.ones(z.rows) if frame.weights is None else frame.weights
    h = absorbed_variance(solution, frame.absorbed_codes, purpose) * weights
    alone = np.zeros(z.rows, bool)
    for codes in frame.absorbed_codes:  # There may be very many singletons, and each is known to be fitted exactly.
        alone |= positive(frame) & (np.bincount(codes, positive(frame)) == 1)[codes]
    for rows, q in solution.factors(z):
        h[rows] += np.einsum("ij,ij->i", q, q)
    h[alone] = 1.0
    one_minus_h = 1 - h
    if len(high := np.flatnonzero((one_minus_h < CANCELLED) & ~alone)):
        lengths = np.concatenate([norms(columns) for _, _, columns in regress_indicators(fit, high)])
        one_minus_h[high] = np.where(lengths > fit.solution.indicator_rounding_error(z, high), lengths**2, 0.0)
        h[high] = 1 - one_minus_h[high]
    return h, one_minus_h


def regress_indicators(fit: LeastSquaresFit, chosen: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Regress the indicator of each `chosen` row on √w·X and any absorbed factors, a few at a time.

    Yields
    ------
    The rows; a column of coefficients (X'X)⁻¹x' for each; and its residuals, which are the row's column of I − H.
    """
    solution = fit.solution
    z = solver_matrix(fit, "Leverage", weighted=True)
    step = max(CELLS // z.rows, 1)
    for start in range(0, len(chosen), step):
        batch = chosen[start : start + step]
        effects = solution.factor_rows(z, batch).T
        coef = matmul(solution.covariance_factor, effects)
        residuals = solution.q_times(z, -effects)
        residuals[batch, np.arange(len(batch))] += 1.0
        for _ in range(2):  # Each regression takes out the rounding error of the one before.
            residuals -= solution.absorbed_projection(z, residuals)
            effects = solution.q_transpose_times(z, residuals)
            coef += matmul(solution.covariance_factor, effects)
            residuals -= solution.q_times(z, effects)
        yield batch, coef, residuals
