"""Iterative refinement, which wins back the digits that an ill-conditioned solve loses.

At the true coefficients X'(y − Xβ) is zero. What it comes to at the computed ones says how to correct them,
provided that it is worked out in more than double precision. `np.longdouble` is a plain double on some
machines, so the extra digits come from splitting: the leading 20 bits of two matrices multiply and add with
no rounding at all, and the rest is a million times smaller, as is its rounding error. Sums keep what they lose:

>>> import numpy as np
>>> from lmpy.linalg.refine import _two_sum
>>> _two_sum(np.array([1e16]), np.array([1.0]))
(array([1.e+16]), array([1.]))
"""

import math
from collections.abc import Iterator

import numpy as np

from lmpy.linalg.blas import EPSILON, Array, invert_triangle, matmul, norms, solve_triangle, triangulate
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.reduce import triangulate_blocks


def _powers_of_two(a: Array) -> Array:
    """For each column, a power of two just above its largest value. Dividing by it is exact."""
    return np.ldexp(1.0, np.frexp(np.abs(a).max(axis=0, initial=0.0))[1])


def _leading(a: Array, bound: Array | float, terms: int) -> Array:
    """`a` rounded to so few bits that a sum of `terms` products of such values is exact."""
    bits = (52 - math.ceil(math.log2(terms))) // 2
    large = bound * 2.0 ** (53 - bits)
    return (a + large) - large


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum, and exactly what the rounding lost (Knuth)."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


class _Split:
    """A block, ready to multiply in extra precision. Each product comes as a high part and a low."""

    def __init__(self, block: Array) -> None:
        self.terms = max(*block.shape, 2)
        self.scale = _powers_of_two(block)
        scaled = block / self.scale
        self.high = _leading(scaled, 1.0, self.terms)
        self.low = scaled - self.high

    def _product(self, high: Array, low: Array, b: Array, b_low: Array) -> tuple[Array, Array]:
        leading = _leading(b, _powers_of_two(b), self.terms)
        return _two_sum(matmul(high, leading), matmul(high, (b - leading) + b_low) + matmul(low, b))

    def times(self, b: Array, b_low: Array) -> tuple[Array, Array]:
        return self._product(self.high, self.low, b * self.scale[:, None], b_low * self.scale[:, None])

    def transpose_times(self, e: Array, e_low: Array) -> tuple[Array, Array]:
        """In units of `scale`, so that a huge column times a huge residual does not overflow."""
        return self._product(self.high.T, self.low.T, e, e_low)


def refine(matrix: LazyMatrix, kept: Array, r: Array, coef: Array, shift: Array) -> tuple[Array, Array, Array]:
    """Improve the coefficients of the `kept` columns of a shifted [X, Y], whose triangle is `r`.

    Returns
    -------
    The coefficients; the same for the unshifted columns; and the triangle of the residuals.
    """
    rank, responses = coef.shape
    columns = np.append(kept, np.arange(matrix.columns - responses, matrix.columns))
    # The residuals are [X, Y] times this, which is held to twice the precision.
    high = np.vstack([-coef, np.eye(responses)])
    low = np.zeros_like(high)
    unit = _powers_of_two(r)
    previous = np.inf
    for _ in range(4):
        residual, gradient = _residuals(matrix, columns, high, low, unit)
        along = solve_triangle(r / unit, gradient, transpose=True)
        size = norms(along)
        if not size.max() < previous:
            break
        previous = size.max()
        high[:rank], low[:rank] = _two_sum(high[:rank], low[:rank] - solve_triangle(r, along))
        # The step takes its square from the sum of squares, so a small one leaves `residual` right.
        if np.all(size <= math.sqrt(EPSILON) * norms(residual)):
            break
    unshifted = -high[:rank]
    if shift.any():
        row = np.append(-1.0, shift[columns[1:]])
        unshifted[0] = _Split(row[None]).times(high, low)[0]
    return -high[:rank], unshifted, residual


def _blocks(matrix: LazyMatrix, columns: Array) -> Iterator[_Split]:
    return (_Split(matrix.dense(rows)[:, columns]) for rows in matrix.slices(matrix.columns))


def _residuals(matrix: LazyMatrix, columns: Array, high: Array, low: Array, unit: Array) -> tuple[Array, Array]:
    """The triangle of the residuals e, and X'e with the columns of X in units of `unit`."""
    rank, responses = len(unit), high.shape[1]
    total, lost = np.zeros((2, rank, responses))
    triangle = np.zeros((responses, responses))
    for block in _blocks(matrix, columns):
        residual = block.times(high, low)
        part, part_low = (g[:rank] * (block.scale[:rank] / unit)[:, None] for g in block.transpose_times(*residual))
        total, carry = _two_sum(total, part)
        lost += carry + part_low
        triangle = triangulate(residual[0], onto=triangle)
    return triangle, total + lost


def refine_inverse(matrix: LazyMatrix, kept: Array, inverse: Array) -> Array:
    """Improve R⁻¹, and so the standard errors. X·R⁻¹ should be orthonormal, and its triangle is the error."""
    blocks = (block.times(inverse, 0 * inverse)[0] for block in _blocks(matrix, kept))
    return matmul(inverse, invert_triangle(triangulate_blocks(blocks, len(kept))))
