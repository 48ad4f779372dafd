"""Origins for a matrix whose factors were coded by hand, so that no terms say which column is whose margin.

The values show it instead. In the columns gb = (0, 1, 1) and gb:t = (0, 10⁹, 10⁹ + 2), the second is nearly 10⁹
times the first, and taking that multiple away leaves (0, 0, 2) without any rounding.
"""

import numpy as np

from lmpy.common.blas import Array, matmul, norms, solve_triangle, triangulate
from lmpy.linalg.centring import FAR
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.origin import Derivative, Origin, Origins
from lmpy.linalg.products import Coded
from lmpy.linalg.rank import set_aside_aliased
from lmpy.linalg.solution import Solution

# The largest whole number in a column that is taken for a factor's coding.
LARGEST_CODE = 1000


def dummy_origins(matrix: LazyMatrix, solution: Solution) -> Origins:
    """Return an origin for each column of X that is nearly a multiple of some dummies.

    There are none unless each term is one numeric column, and `solution` dropped more than rounding error.
    """
    p = solution.predictors
    terms = matrix.terms[: len(matrix.names)]
    is_plain = all(len(term) <= 1 and all(type(x) is not Coded and x.shape[1] == 1 for x in term) for term in terms)
    if not (terms and is_plain and np.any(solution.pivoted.ignored_length > 1e-14 * norms(solution.r))):
        return {}
    used = slice(None) if matrix.sqrt_weights is None else np.flatnonzero(matrix.sqrt_weights)
    x = LazyMatrix(matrix.terms, matrix.rows).dense(used)[:, :p]
    is_dummy = np.all((x == np.round(x)) & (np.abs(x) <= LARGEST_CODE), axis=0)
    origins = {}
    for j in np.flatnonzero(~is_dummy).tolist() if is_dummy.any() else ():
        value = float(np.abs(x[x[:, j] != 0, j]).min())
        if np.abs(x[:, j]).max() > LARGEST_CODE * value:
            continue
        pattern = np.round(x[:, [j]] / value)
        if FAR * np.abs(x[:, [j]] - value * pattern).max() < value:
            margins = np.zeros((p, 1))
            margins[is_dummy] = _combination(x[:, is_dummy], pattern)
            if np.allclose(matmul(x, margins), pattern, rtol=0, atol=1e-10):
                origins[matrix.names[j][0], 0] = Origin(value, Derivative(np.array([j]), margins), on_dummies=True)
    return origins


def _combination(dummies: Array, pattern: Array) -> Array:
    """Return the multiples of the dummies that come nearest the pattern. An aliased dummy gets zero."""
    r = triangulate(np.hstack([dummies, pattern]))
    pivoted = set_aside_aliased(r, 1e-7 * norms(dummies), len(dummies))
    multiples = np.zeros((dummies.shape[1], 1))
    multiples[pivoted.kept] = solve_triangle(pivoted.r_kept, pivoted.r[:, -1:])
    whole = np.round(multiples)
    return np.where(np.abs(multiples - whole) < 1e-10, whole, multiples)
