"""Least squares in four steps: centre the columns, reduce them to a triangle, decide the rank, and back-substitute.

If √w·X = QR, then the β that makes Σ w·(y − Xβ)² least solves R·β = Q'·√w·y. The right side is called the *effects*.
Reducing √w·[X, y] to its triangle gives R and the effects side by side, so Q is never made.
The line through (0, 1), (1, 3) and (2, 5) is

>>> import numpy as np
>>> from lmpy.linalg.matrix import LazyMatrix
>>> from lmpy.linalg.solve import least_squares
>>> x, y = np.array([[0.0], [1.0], [2.0]]), np.array([[1.0], [3.0], [5.0]])
>>> least_squares(LazyMatrix([(), (x,), (y,)], rows=3), 1, intercept=True, method="qr", tol=1e-7).coef.round(9)
array([[1.],
       [2.]])
"""

import numpy as np
import scipy.linalg

from lmpy.common.blas import Array, all_finite, invert_triangle, matmul, solve_triangle
from lmpy.common.errors import DataError
from lmpy.linalg.centring import centre, centre_like
from lmpy.linalg.dummies import dummy_origins
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.methods import by_other_method
from lmpy.linalg.origin import Origins
from lmpy.linalg.products import Names
from lmpy.linalg.rank import decide_rank, refuse_hidden_dependence
from lmpy.linalg.reduce import reduce_rows
from lmpy.linalg.refine import growth_by_column, refine_if_needed
from lmpy.linalg.solution import Solution
from lmpy.linalg.triangle import Triangle


def least_squares(
    matrix: LazyMatrix, responses: int, intercept: bool, method: str, tol: float, like: Solution | None = None
) -> Solution:
    """Find the β that makes Σ w·(y − Xβ)² least, given √w·[X, Y]. It keeps the same columns as `like`, if given."""
    if like is not None:
        triangle = to_triangle(matrix, responses, intercept, method, rows_kept=True, like=like.triangle)
        return solve(triangle, method, tol, matrix, matrix.names, like.kept)
    triangle = to_triangle(matrix, responses, intercept, method, rows_kept=True)
    solution = solve(triangle, method, tol, matrix, matrix.names)
    if solution.rank < solution.predictors:
        return _retry_centred_on_dummies(matrix, solution, method)
    return solution


def to_triangle(
    matrix: LazyMatrix,
    responses: int,
    intercept: bool,
    method: str = "auto",
    origins: Origins | None = None,
    rows_kept: bool = False,
    like: Triangle | None = None,
) -> Triangle:
    """Centre √w·[X, Y] in place where that helps, or as X was in `like`, and reduce it to its triangle."""
    with np.errstate(over="ignore", invalid="ignore"):
        shift, origins = centre(matrix, intercept, origins) if like is None else centre_like(matrix, like)
        r = reduce_rows(matrix, responses, method, rows_kept)
    if not all_finite(r):
        raise DataError("A product of variables or weights overflows. Rescale the largest of them.")
    return Triangle(r, shift, matrix.nobs, responses, intercept, origins)


def solve(
    triangle: Triangle,
    method: str,
    tol: float,
    matrix: LazyMatrix | None = None,
    names: Names = (),
    kept: Array | None = None,
) -> Solution:
    """Decide the rank of a triangle and back-substitute. If its rows are at hand in `matrix`, they refine the answer.

    The solution needs the `names` of the variables in each term only to work on other rows. If the columns to be
    `kept` are given, the rank has been decided already.
    """
    require_rows(triangle.nobs)
    pivoted, basis, in_basis = decide_rank(triangle, tol, kept)
    if matrix is not None and basis is not None:
        matrix.transform = basis.transform

    r = pivoted.r_kept
    effects = pivoted.r[:, triangle.predictors :]
    if method in ("auto", "qr"):
        z_coef = solve_triangle(r, effects)
        r_inverse = invert_triangle(r)
    else:
        z_coef, r_inverse = by_other_method(method, in_basis, pivoted, matrix)

    growth = growth_by_column(r, r_inverse, z_coef, pivoted.residual)
    refuse_hidden_dependence(r, r_inverse, growth, tol)
    coef = _undo_shift(z_coef, triangle, pivoted.kept)
    solution = Solution(triangle, tol, pivoted, r_inverse, z_coef, coef, basis, names)
    if method == "auto" and matrix is not None:
        refine_if_needed(solution, matrix, r, growth)
    if solution.rank == triangle.nobs:
        zero_residuals(solution)
    if basis is not None:
        solution.coef = _undo_origins(solution)
    return solution


def require_rows(nobs: int) -> None:
    """Refuse a problem in which no row has any weight."""
    if not nobs:
        raise DataError("No rows are left to fit: the weights are all zero.")


def _undo_shift(z_coef: Array, triangle: Triangle, kept: Array) -> Array:
    """Return the coefficients of the unshifted columns. Only the intercept changes."""
    coef = z_coef.copy()
    if len(kept) and np.count_nonzero(triangle.shift):
        coef[0] += triangle.y_shift - matmul(triangle.shift[None, kept], z_coef)[0]
    return coef


# Rare cases.


def _undo_origins(solution: Solution) -> Array:
    """Return the coefficients of X, for a problem in which some variables were measured from their middles."""
    level = np.eye(solution.rank, 1) * solution.triangle.y_shift  # The intercept has the responses' shift.
    return solution.for_x(solution.z_coef + level)


def zero_residuals(solution: Solution) -> None:
    """Clear the residuals of a fit that has a parameter for every row, since they are only rounding error."""
    solution.pivoted = solution.pivoted._replace(residual=np.zeros_like(solution.pivoted.residual))


def _retry_centred_on_dummies(matrix: LazyMatrix, solution: Solution, method: str) -> Solution:
    """Fit again if a column of a hand-coded X was dropped only for being far from zero, or else return `solution`."""
    origins = dummy_origins(matrix, solution)
    if not origins:
        return solution
    matrix = LazyMatrix(matrix.terms, matrix.rows, matrix.sqrt_weights, names=matrix.names)
    triangle = to_triangle(matrix, solution.triangle.responses, solution.intercept, method, origins, rows_kept=True)
    return solve(triangle, method, solution.tol, matrix, matrix.names)


def minimum_norm(solution: Solution) -> Array:
    """Return the shortest of the coefficient vectors that fit equally well.

    X = Xₖ·[I A], with Xₖ its kept columns and A their aliases, so X⁺y = [I A]⁺·β for the β of Xₖ.
    """
    if not solution.rank:
        return solution.padded(solution.coef)
    return matmul(scipy.linalg.pinv(solution.beside_identity(solution.aliases), rtol=0.0), solution.coef)
