"""The ways to solve least squares.

| method   | factors           | error grows with | on a rank-deficient X  |
|----------|-------------------|------------------|------------------------|
| qr       | X = QR            | κ                | sets columns aside     |
| svd      | X = UDV'          | κ                | the minimum-norm β     |
| cholesky | X'X = R'R         | κ²               | refuses                |
| inverse  | none: (X'X)⁻¹X'y  | κ²               | refuses                |

`auto` takes QR or Cholesky as the condition allows, and then refines. Every method returns a `Solution`.
The line through (0, 1), (1, 3) and (2, 5) is

>>> import numpy as np
>>> from lmpy.linalg.matrix import LazyMatrix
>>> from lmpy.linalg.solve import least_squares
>>> x, y = np.array([[0.0], [1.0], [2.0]]), np.array([[1.0], [3.0], [5.0]])
>>> least_squares(LazyMatrix([(), (x,), (y,)], rows=3), 1, intercept=True, method="qr", tol=1e-7).coef.round(9)
array([[1.],
       [2.]])
"""

from dataclasses import replace

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from lmpy.common.blas import Array, all_finite, invert_triangle, matmul, norms, solve_triangle
from lmpy.common.errors import DataError
from lmpy.common.limits import MAX_JOINT_RESPONSES
from lmpy.linalg import reduce
from lmpy.linalg.centring import choose_origins, choose_shift, measured_from
from lmpy.linalg.dummies import dummy_origins
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.origin import Origins, ordered_basis
from lmpy.linalg.products import Names
from lmpy.linalg.rank import Pivoted, column_sizes, condition_number, find_rank, rank_in_order
from lmpy.linalg.refine import refine, refine_inverse
from lmpy.linalg.separate import is_joint, reduce_separately
from lmpy.linalg.solution import Solution
from lmpy.linalg.triangle import Triangle

# X'X squares the condition number. Past this one, fewer than six digits would be right.
NORMAL_EQUATIONS_LIMIT = 1e5

# Past this one even QR has no digit to spare. Only a tol that is as extreme may go there.
HOPELESS_CONDITION = 1e13

# Refinement costs several passes. Past this many cells it waits until half the digits are at stake.
CHEAP_TO_REFINE, SEVERE_GROWTH = 1e6, 1e8

# Until the responses outnumber the predictors by this many, their cross-products add little to the work.
FEW_RESPONSES = 32


def to_triangle(
    matrix: LazyMatrix,
    responses: int,
    intercept: bool,
    method: str = "auto",
    origins: Origins | None = None,
    rows_kept: bool = False,
) -> Triangle:
    """Centre √w·[X, Y] in place where that helps, and reduce it to its triangle.

    The cross-products of many responses are left out if the rows are kept, since those can give them later.
    """
    is_many = rows_kept and responses > FEW_RESPONSES + matrix.columns - responses
    weights = matrix.sqrt_weights
    rows = matrix.rows if weights is None else int(np.count_nonzero(weights))
    with np.errstate(over="ignore", invalid="ignore"):
        origins = origins or choose_origins(matrix, intercept)
        if origins:
            matrix.set_terms(measured_from(origins, matrix.terms, matrix.names))
        shift = choose_shift(matrix) if intercept else np.zeros(matrix.columns)
        matrix.shift = shift if np.count_nonzero(shift) else None
        if is_many or responses > MAX_JOINT_RESPONSES:
            r = reduce_separately(matrix, responses)
        else:
            r = reduce.householder(matrix) if method in ("qr", "svd") else reduce.automatic(matrix)
    if not all_finite(r):
        raise DataError("A product of variables or weights overflows. Rescale the largest of them.")
    return Triangle(r, shift, rows, responses, intercept, origins)


def least_squares(matrix: LazyMatrix, responses: int, intercept: bool, method: str, tol: float) -> Solution:
    """The β that minimises Σ w·(y − Xβ)², given √w·[X, Y].

    If a column of a hand-coded X is dropped only because it is far from zero, it is centred and the fit is repeated.
    """
    triangle = to_triangle(matrix, responses, intercept, method, rows_kept=True)
    solution = solve(triangle, method, tol, matrix, matrix.names)
    if solution.rank < solution.predictors and (origins := dummy_origins(matrix, solution)):
        matrix = LazyMatrix(matrix.terms, matrix.rows, matrix.sqrt_weights, names=matrix.names)
        triangle = to_triangle(matrix, responses, intercept, method, origins, rows_kept=True)
        return solve(triangle, method, tol, matrix, matrix.names)
    return solution


def solve(triangle: Triangle, method: str, tol: float, matrix: LazyMatrix | None = None, names: Names = ()) -> Solution:
    """Solve from the triangle, and from the rows that it came from where they are still at hand.

    The solution needs the `names` of the variables in each term only to work on other rows.
    """
    if not triangle.nobs:
        raise DataError("No rows are left to fit: the weights are all zero.")
    basis = ordered_basis(triangle.to_x(), norms(triangle.r)[: triangle.predictors]) if triangle.origins else None
    if basis is None or basis.transform is None:
        in_basis, pivoted = triangle, find_rank(triangle.r, *column_sizes(triangle), tol, triangle.nobs)
    else:
        r, pivoted = rank_in_order(triangle.r, basis.transform, triangle, tol, triangle.nobs)
        in_basis = replace(triangle, r=r)
        if matrix is not None:
            matrix.transform = basis.transform
    r, effects = pivoted.r_kept, pivoted.r[:, triangle.predictors :]
    if method in ("cholesky", "inverse") and triangle.predictors:
        rows = matrix or LazyMatrix([(in_basis.r,)], len(triangle.r))
        coef, inverse = _normal_equations(rows, in_basis, pivoted, method)
    elif method == "svd" and len(r):
        coef, inverse = _singular_values(r, effects)
    else:
        coef, inverse = solve_triangle(r, effects), invert_triangle(r)

    by_column = _error_growth(pivoted, r, inverse, coef)
    growth = max(by_column.tolist())
    if not growth < HOPELESS_CONDITION:
        _refuse_hidden_dependence(r, inverse, tol)
    unshifted = coef.copy()
    if len(r) and np.count_nonzero(triangle.shift):
        unshifted[0] += triangle.y_shift - matmul(triangle.shift[None, pivoted.kept], coef)[0]
    if method == "auto" and matrix is not None and growth > (limit := _refining_limit(matrix, pivoted, growth)):
        # Reduced separately, a response that needs no refinement can be left as it is.
        joint = is_joint(triangle.r)
        chosen = np.flatnonzero((by_column[len(r) :] > limit) | (joint or by_column[: len(r)].max() > limit))
        residual, places = pivoted.residual.copy(), triangle.predictors + chosen
        refined = refine(matrix, pivoted.kept, places, r, coef[:, chosen], triangle.shift, joint)
        coef[:, chosen], unshifted[:, chosen], residual[:, chosen] = refined
        pivoted, inverse = pivoted._replace(residual=residual), refine_inverse(matrix, pivoted.kept, inverse)
    if len(r) == triangle.nobs:
        pivoted = pivoted._replace(residual=np.zeros_like(pivoted.residual))
    solution = Solution(triangle, tol, pivoted, inverse, coef, unshifted, basis, names)
    if basis is not None:
        level = np.eye(len(r), 1) * triangle.y_shift  # The intercept has the responses' shift.
        solution.coef = solution.for_x(coef + level)
    return solution


def _refuse_hidden_dependence(r: Array, inverse: Array, tol: float) -> None:
    """Each column can add enough to those before it, and yet together they leave nothing but rounding error."""
    if len(r) > 2 and tol * HOPELESS_CONDITION > 100:
        with np.errstate(all="ignore"):
            growth = np.abs(inverse * np.abs(r).max(axis=0)[:, None]).max()
        if HOPELESS_CONDITION < growth < np.inf:
            raise DataError(
                f"The columns are so nearly dependent, with a condition number above {growth:.0e}, that their rank "
                "cannot be told from rounding error. For an ordered factor of many levels, pass "
                "contrasts=('treatment', 'treatment'); for high powers, use poly(); or raise tol."
            )


def _error_growth(pivoted: Pivoted, r: Array, inverse: Array, coef: Array) -> Array:
    """How much rounding errors are magnified in each kept column and each response.

    It is much if the columns are nearly dependent, or fit the response almost exactly.
    """
    with np.errstate(all="ignore"):
        unit = np.concatenate([inverse, coef / norms(pivoted.residual)], axis=1) * norms(r)[:, None]
        return np.add.reduce(unit * unit)


def _refining_limit(matrix: LazyMatrix, pivoted: Pivoted, growth: float) -> float:
    """The growth of errors past which refinement is worth its cost."""
    if growth <= reduce.TRUSTED_GROWTH or np.abs(pivoted.r).max() >= 1e280:  # Splitting a larger number overflows.
        return np.inf
    if matrix.rows * matrix.columns <= CHEAP_TO_REFINE:
        return reduce.TRUSTED_GROWTH
    return np.inf if matrix.tabulated and is_joint(pivoted.residual) else SEVERE_GROWTH


def _singular_values(r: Array, effects: Array) -> tuple[Array, Array]:
    """X = QR = (QU)DV', so β = VD⁻¹U'Q'y. Columns of unit length keep their units out of the error."""
    lengths = norms(r)
    u, d, vt = scipy.linalg.svd(r / lengths)
    inverse = vt.T / d / lengths[:, None]
    return matmul(inverse, matmul(u.T, effects)), inverse


def minimum_norm(solution: Solution) -> Array:
    """The shortest of the coefficient vectors that fit equally well.

    X = Xₖ·[I A], with Xₖ its kept columns and A their aliases, so X⁺y = [I A]⁺·β for the β of Xₖ.
    """
    if not solution.rank:
        return solution.padded(solution.coef)
    return matmul(scipy.linalg.pinv(solution.beside_identity(solution.aliases), rtol=0.0), solution.coef)


def _normal_equations(matrix: LazyMatrix, triangle: Triangle, pivoted: Pivoted, method: str) -> tuple[Array, Array]:
    """Solve X'Xβ = X'y, for columns of unit length."""
    p = triangle.predictors
    lengths = norms(triangle.r)
    lengths[lengths == 0] = 1.0
    kappa = condition_number(triangle.r[:p, :p] / lengths[:p]) if len(pivoted.kept) == p else np.inf
    if kappa > NORMAL_EQUATIONS_LIMIT:
        raise DataError(
            f"method={method!r} squares the condition number of X, which is {kappa:.3g} even after centring "
            "and scaling, so its answer would be mostly rounding error. Use method='qr', or method='svd' "
            "for the minimum-norm coefficients."
        )
    blocks = (matrix.dense(rows) / lengths for rows in matrix.slices(matrix.columns))
    gram = sum((matmul(block[:, :p].T, block) for block in blocks), np.zeros((p, len(lengths))))
    if method == "cholesky":
        factor = lapack.dpotrf(gram[:, :p])[0]
        coef = solve_triangle(factor, solve_triangle(factor, gram[:, p:], transpose=True))
        inverse = invert_triangle(factor)
    else:
        explicit = scipy.linalg.inv(gram[:, :p])
        coef, inverse = matmul(explicit, gram[:, p:]), scipy.linalg.cholesky(explicit, lower=True)
    return coef * lengths[p:] / lengths[:p, None], inverse / lengths[:p, None]
