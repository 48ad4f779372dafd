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

import numpy as np

from lmpy.common.blas import EPSILON, Array, invert_triangle, matmul, norms, solve_triangle, triangulate
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.rank import Pivoted
from lmpy.linalg.reduce import TRUSTED_GROWTH, triangulate_blocks
from lmpy.linalg.separate import batches, is_joint
from lmpy.linalg.solution import Solution

# Refinement costs several passes. Past this many cells it waits until half the digits are at stake.
CHEAP_TO_REFINE = 1e6
SEVERE_GROWTH = 1e8


def growth_by_column(r: Array, inverse: Array, coef: Array, residual: Array) -> list[float]:
    """Return how much rounding errors are magnified in each kept column and each response.

    It is much if the columns are nearly dependent, or fit the response almost exactly.
    """
    with np.errstate(all="ignore"):
        unit = np.concatenate([inverse, coef / norms(residual)], axis=1) * norms(r)[:, None]
        growth: list[float] = np.add.reduce(unit * unit).tolist()
    return growth


def refine_if_needed(solution: Solution, matrix: LazyMatrix, r: Array, growth: list[float]) -> None:
    """Refine a solution in place from its rows, if rounding errors grow enough in it to be worth the cost.

    `r` is the triangle of the kept columns, and `growth` is from `growth_by_column`.
    """
    pivoted = solution.pivoted
    limit = _refining_limit(matrix, pivoted, max(growth))
    if not max(growth) > limit:
        return
    in_columns, in_responses = np.split(np.array(growth), [solution.rank])
    # Reduced separately, a response that needs no refinement can be left as it is.
    joint = is_joint(solution.triangle.r)
    chosen = np.flatnonzero((in_responses > limit) | (joint or in_columns.max() > limit))
    places = solution.predictors + chosen
    residual = pivoted.residual.copy()
    refined = refine(matrix, pivoted.kept, places, r, solution.z_coef[:, chosen], solution.triangle.shift, joint)
    solution.z_coef[:, chosen], solution.coef[:, chosen], residual[:, chosen] = refined
    solution.pivoted = pivoted._replace(residual=residual)
    solution.r_inverse = refine_inverse(matrix, pivoted.kept, solution.r_inverse)


def _refining_limit(matrix: LazyMatrix, pivoted: Pivoted, growth: float) -> float:
    """Return the growth of errors past which refinement is worth its cost."""
    if growth <= TRUSTED_GROWTH or np.abs(pivoted.r).max() >= 1e280:  # Splitting a larger number overflows.
        return np.inf
    if matrix.rows * matrix.columns <= CHEAP_TO_REFINE:
        return TRUSTED_GROWTH
    return np.inf if matrix.tabulated and is_joint(pivoted.residual) else SEVERE_GROWTH


def refine(
    matrix: LazyMatrix, kept: Array, responses: Array, r: Array, coef: Array, shift: Array, joint: bool
) -> tuple[Array, Array, Array]:
    """Improve the regression of the columns `responses` of a shifted [X, Y] on the `kept`, whose triangle is `r`.

    Returns
    -------
    The coefficients; the same for the unshifted columns; and the residuals' triangle if `joint`, or else their lengths.
    """
    # β is high + low, which holds it to twice the precision.
    high = coef.copy()
    low = np.zeros(coef.shape)
    unit = _powers_of_two(r)
    previous = np.full(len(responses), np.inf)
    for _ in range(4):
        residual, gradient = _residuals(matrix, kept, responses, high, low, unit, joint)
        along = solve_triangle(r / unit, gradient, transpose=True)
        size = norms(along)
        improves = size < previous
        previous = np.where(improves, size, 0.0)
        high, low = _two_sum(high, low + np.where(improves, solve_triangle(r, along), 0.0))
        # The step takes its square from the sum of squares, so a small one leaves `residual` right.
        if np.all(~improves | (size <= math.sqrt(EPSILON) * norms(residual))):
            break
    unshifted = high.copy()
    if shift.any():
        row = np.append(-1.0, shift[kept[1:]])
        unshifted[0] = _less_product(shift[None, responses], _Split(row[None]), high, low)[0]
    return high, unshifted, residual


def _residuals(
    matrix: LazyMatrix, kept: Array, responses: Array, high: Array, low: Array, unit: Array, joint: bool
) -> tuple[Array, Array]:
    """Return the triangle of the residuals e, or their lengths; and X'e with the columns of X in units of `unit`."""
    total, lost = np.zeros((2, *high.shape))
    triangle = np.zeros((len(responses) if joint else 1, len(responses)))
    for rows in matrix.slices(matrix.columns):
        block = matrix.dense(rows)
        x = _Split(block[:, kept])
        for batch in [slice(None)] if joint else batches(len(responses), 4 * len(block)):
            residual = _less_product(block[:, responses[batch]], x, high[:, batch], low[:, batch])
            part, part_low = (g * (x.scale / unit)[:, None] for g in x.transpose_times(*residual))
            total[:, batch], carry = _two_sum(total[:, batch], part)
            lost[:, batch] += carry + part_low
            if joint:
                triangle = triangulate(residual[0], onto=triangle)
            else:
                triangle[0, batch] = np.hypot(triangle[0, batch], norms(residual[0]))
    return triangle, total + lost


def refine_inverse(matrix: LazyMatrix, kept: Array, inverse: Array) -> Array:
    """Improve R⁻¹, and so the standard errors. X·R⁻¹ should be orthonormal, and its triangle is the error."""
    splits = (_Split(matrix.dense(rows)[:, kept]) for rows in matrix.slices(matrix.columns))
    blocks = (split.times(inverse, 0 * inverse)[0] for split in splits)
    return matmul(inverse, invert_triangle(triangulate_blocks(blocks, len(kept))))


# Arithmetic in twice the precision.


def _powers_of_two(a: Array) -> Array:
    """Return a power of two just above each column's largest value. Dividing by it is exact."""
    return np.ldexp(1.0, np.frexp(np.abs(a).max(axis=0, initial=0.0))[1])


def _leading(a: Array, bound: Array | float, terms: int) -> Array:
    """Round `a` to so few bits that a sum of `terms` products of such values is exact."""
    bits = (52 - math.ceil(math.log2(terms))) // 2
    large = bound * 2.0 ** (53 - bits)
    return (a + large) - large


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """Return the rounded sum, and exactly what the rounding lost (Knuth)."""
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
        """Return (high + low)·(b + b_low), as a high part and a low."""
        leading = _leading(b, _powers_of_two(b), self.terms)
        return _two_sum(matmul(high, leading), matmul(high, (b - leading) + b_low) + matmul(low, b))

    def times(self, b: Array, b_low: Array) -> tuple[Array, Array]:
        """Return the block times (b + b_low), as a high part and a low."""
        return self._product(self.high, self.low, b * self.scale[:, None], b_low * self.scale[:, None])

    def transpose_times(self, e: Array, e_low: Array) -> tuple[Array, Array]:
        """Return the block's transpose times (e + e_low), in units of `scale` so that nothing overflows."""
        return self._product(self.high.T, self.low.T, e, e_low)


def _less_product(y: Array, x: _Split, high: Array, low: Array) -> tuple[Array, Array]:
    """Return y − x·(high + low), as a high part and a low."""
    product, product_low = x.times(high, low)
    difference, lost = _two_sum(y, -product)
    return _two_sum(difference, lost - product_low)
