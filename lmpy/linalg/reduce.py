"""Reducing the rows of a matrix to the triangle R of its QR factorisation, quickly and without losing digits.

Householder QR is always safe. The Cholesky factor of X'X is the same triangle for a fraction of the work,
but a column that the earlier ones nearly explain comes out of it with few correct digits. So the automatic
route takes cross-products for the columns that stand apart, and goes back to the rows for any that do not.

The first kind are called *strong* columns here, and the second *weak*. Both routes give the same R:

>>> import numpy as np
>>> from lmpy.linalg.matrix import LazyMatrix
>>> from lmpy.linalg.reduce import householder
>>> x = LazyMatrix([(), (np.array([[2.0], [3.0], [5.0]]),)], rows=3)
>>> np.allclose(householder(x), np.linalg.cholesky(x.cross_product()).T)
True
"""

from collections.abc import Iterable

import numpy as np
from scipy.linalg import lapack

from lmpy.common.blas import Array, invert_triangle, matmul, norms, solve_triangle, triangulate
from lmpy.common.limits import MAX_JOINT_RESPONSES
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.separate import reduce_separately

# Rounding errors may grow this much before a route is not trusted, which leaves 12 digits.
TRUSTED_GROWTH = 1e4

# Below this many rows × columns², QR is as quick as anything.
SMALL_WORK = 5e6

# Below this many, QR is quicker than going back for weak columns.
MODERATE_WORK = 5e7

# Until the responses outnumber the predictors by this many, their cross-products add little to the work.
FEW_RESPONSES = 32


def reduce_rows(matrix: LazyMatrix, responses: int, method: str, rows_kept: bool) -> Array:
    """Return the triangle R of [X, Y], by the route that suits the method and the number of responses.

    The cross-products of many responses are left out if the rows are kept, since those can give them later.
    """
    predictors = matrix.columns - responses
    if responses > MAX_JOINT_RESPONSES or (rows_kept and responses > predictors + FEW_RESPONSES):
        return reduce_separately(matrix, responses)
    return householder(matrix) if method in ("qr", "svd") else automatic(matrix)


def triangulate_blocks(blocks: Iterable[Array], columns: int) -> Array:
    """Return the triangle R of the blocks stacked, holding one at a time."""
    r = np.zeros((columns, columns), order="F")
    for block in blocks:
        r = triangulate(block, onto=r)
    return r


def householder(matrix: LazyMatrix) -> Array:
    """Return R by Householder reflections, a block of rows at a time."""
    blocks = (matrix.dense(rows) for rows in matrix.slices(matrix.columns))
    return triangulate_blocks(blocks, matrix.columns)


def error_growth(unit_inverse: Array) -> float:
    """Return how much cross-products magnify rounding errors, given R⁻¹ for columns of unit length.

    It estimates the squared condition number: for column j it is (1 + |b|²) / (1 − R²), from the regression
    of that column on the earlier ones.
    """
    return max(np.add.reduce(unit_inverse * unit_inverse).tolist())


def automatic(matrix: LazyMatrix) -> Array:
    """Return R by Cholesky where that is quicker and can be trusted, and otherwise by Householder reflections."""
    work = matrix.rows * matrix.columns**2
    if work < SMALL_WORK or matrix.rows < matrix.columns:
        return householder(matrix)

    gram = matrix.cross_product()
    lengths = np.sqrt(gram.diagonal())
    empty = lengths == 0
    if not _in_range(matrix, lengths, empty):
        return householder(matrix)
    lengths[empty] = 1.0
    gram /= lengths
    gram /= lengths[:, None]

    r, failed = lapack.dpotrf(gram)
    if not failed and error_growth(invert_triangle(r)) <= TRUSTED_GROWTH:
        return r * lengths
    if work < MODERATE_WORK:
        return householder(matrix)
    return _with_weak_columns(matrix, gram, lengths, empty)


def _in_range(matrix: LazyMatrix, lengths: Array, empty: Array) -> bool:
    """Return whether no square overflowed or underflowed."""
    if not np.all(empty | ((lengths > 1e-120) & (lengths < 1e120))):
        return False
    # A zero length is an empty cell, or tiny values. Irrational multiples of those do not cancel.
    probe = empty * np.sqrt(np.arange(len(empty)) + np.pi)
    return not (empty.any() and matrix.times(probe[:, None]).any())


def _with_weak_columns(matrix: LazyMatrix, unit_gram: Array, lengths: Array, empty: Array) -> Array:
    """Return R by Cholesky for the strong columns S, and by QR for what they leave of the weak ones W.

    If W = S·B + E with E orthogonal to S, the triangle of [S, W] is [[Rₛ, Rₛ·B], [0, Rₑ]]. E is computed
    from the rows, so nothing cancels in it, and S is never expanded.
    """
    packed, pivot, rank, _ = lapack.dpstrf(unit_gram, tol=10 / TRUSTED_GROWTH)
    strong, weak = pivot[:rank] - 1, pivot[rank:] - 1
    weak = weak[~empty[weak]]
    r_strong = np.triu(packed[:rank, :rank]) * lengths[strong]
    crossed = unit_gram[np.ix_(strong, weak)] * np.outer(lengths[strong], lengths[weak])

    to_remainder = np.zeros((matrix.columns, len(weak)))
    to_remainder[weak, np.arange(len(weak))] = 1.0
    along = solve_triangle(r_strong, crossed, transpose=True)
    r_weak = np.zeros((len(weak), len(weak)))
    for _ in range(2 if len(weak) else 0):
        to_remainder[strong] -= solve_triangle(r_strong, along)
        r_weak, crossed = _remainder(matrix, to_remainder)
        along = solve_triangle(r_strong, crossed[strong], transpose=True)
        # What E still has along S enters Rₑ squared, so this is below rounding error.
        if np.all(norms(along) <= 1e-8 * r_weak.diagonal()):
            break

    r = np.zeros((rank + len(weak), matrix.columns))
    r[:rank, strong] = r_strong
    r[:rank, weak] = along - matmul(r_strong, to_remainder[strong])
    r[rank:, weak] = r_weak
    return triangulate(r)


def _remainder(matrix: LazyMatrix, combination: Array) -> tuple[Array, Array]:
    """Return the triangle of E = X·combination, and X'E, in one pass."""
    crossed = np.zeros(combination.shape)

    def blocks() -> Iterable[Array]:
        for rows, remainder in matrix.times_in_blocks(combination):
            crossed[:] += matrix.transpose_times(rows, remainder)
            yield remainder

    return triangulate_blocks(blocks(), combination.shape[1]), crossed
