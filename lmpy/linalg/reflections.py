"""R's `effects` and the signs of its triangle, without repeating its factorisation.

R reduces the whole of X by Householder reflections. Their product H has Q as its first columns, up to
signs, and those reflections can be read back from the top square Q₁ of Q alone: they are the LU
factorisation of Q₁ − S, where each sign in the diagonal S is chosen against its pivot.
"""

import numpy as np
import scipy.linalg

from lmpy.common.blas import Array, solve_triangle
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.solution import Solution


def top_of_q(solution: Solution, z: LazyMatrix, used: Array) -> Array:
    """Return the top square Q₁ of Q, given the fit's weighted rows and which of them have any weight."""
    top = z.dense(np.flatnonzero(used)[: solution.rank])[:, solution.kept]
    return solve_triangle(solution.pivoted.r_kept, top.T, transpose=True).T


def reflection_signs(top: Array, rows: int) -> Array:
    """Return the signs that turn a triangle with a positive diagonal into R's, from the top square of Q."""
    reduced = top.copy()
    signs = np.ones(len(top))
    for j in range(len(top)):
        signs[j] = 1.0 if reduced[j, j] < -1e-14 else -1.0
        if j == rows - 1:
            signs[j] *= -1.0  # A last row has nothing below it, and is not reflected.
            break
        multipliers = reduced[j + 1 :, j] / (reduced[j, j] - signs[j])
        reduced[j + 1 :, j + 1 :] -= np.outer(multipliers, reduced[j, j + 1 :])
    return signs


def reflected_response(solution: Solution, z: LazyMatrix, used: Array, residuals: Array) -> Array:
    """Return H'y from the weighted residuals e: S·Q'y, and then the rest of e − Q·v, where (Q₁ − S)·v = e₁."""
    top = top_of_q(solution, z, used)
    rank = solution.rank
    values = residuals[used]
    signs = reflection_signs(top, solution.nobs)
    if 0 < rank < solution.nobs:
        v = scipy.linalg.solve(top - np.diag(signs), values[:rank])
        values -= z.times(solution.padded(solve_triangle(solution.pivoted.r_kept, v)))[used]
    values[:rank] = signs[:, None] * solution.effects
    return values
