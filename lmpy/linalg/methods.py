"""The textbook's other ways to solve least squares, which `method=` chooses in place of back-substitution.

| method   | factors           | error grows with | on a rank-deficient X  |
|----------|-------------------|------------------|------------------------|
| qr       | X = QR            | κ                | sets columns aside     |
| svd      | X = UDV'          | κ                | the minimum-norm β     |
| cholesky | X'X = R'R         | κ²               | refuses                |
| inverse  | none: (X'X)⁻¹X'y  | κ²               | refuses                |

`auto` takes QR or Cholesky as the condition allows, and then refines.
Every method decides the rank from the triangle.
"""

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from lmpy.common.blas import Array, invert_triangle, matmul, norms, solve_triangle
from lmpy.common.errors import DataError
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.rank import Pivoted, condition_number
from lmpy.linalg.triangle import Triangle

# X'X squares the condition number. Past this one, fewer than six digits would be right.
NORMAL_EQUATIONS_LIMIT = 1e5


def by_other_method(
    method: str, triangle: Triangle, pivoted: Pivoted, matrix: LazyMatrix | None
) -> tuple[Array, Array]:
    """Return the kept columns' coefficients and a square root of (X'X)⁻¹, by "svd", "cholesky" or "inverse"."""
    if method != "svd" and triangle.predictors:
        rows = matrix or LazyMatrix([(triangle.r,)], len(triangle.r))
        return _normal_equations(rows, triangle, pivoted, method)
    if not len(pivoted.kept):
        return np.zeros((0, triangle.responses)), np.zeros((0, 0))
    return _singular_values(pivoted.r_kept, pivoted.r[:, triangle.predictors :])


def _singular_values(r: Array, effects: Array) -> tuple[Array, Array]:
    """Solve by X = QR = (QU)DV', so β = VD⁻¹U'Q'y. Columns of unit length keep their units out of the error."""
    lengths = norms(r)
    u, d, vt = scipy.linalg.svd(r / lengths)
    inverse = vt.T / d / lengths[:, None]
    return matmul(inverse, matmul(u.T, effects)), inverse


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
        coef = matmul(explicit, gram[:, p:])
        inverse = scipy.linalg.cholesky(explicit, lower=True)
    return coef * lengths[p:] / lengths[:p, None], inverse / lengths[:p, None]
