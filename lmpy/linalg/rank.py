"""Which columns count, and which only repeat the earlier ones.

R keeps the columns in their order and sets aside one that adds nothing new, so in `y ~ a + b + I(a + b)` it
is the last that gets NA. LAPACK's pivoting would choose by length instead, so the walk is done here, on the
triangle.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from lmpy.linalg.blas import Array, matmul, norms, triangulate
from lmpy.linalg.triangle import Triangle


class Pivoted(NamedTuple):
    """A triangle with its aliased columns set aside.

    Attributes
    ----------
    kept : the columns of X that count.
    rows : a row for each of those, and every column of [X, Y]. `rows[:, kept]` is triangular.
    residual : a triangle whose cross-product is that of the residuals.
    leftover : for each column of X, the length that was ignored in calling it aliased.
    """

    kept: Array
    rows: Array
    residual: Array
    leftover: Array


def needed_length(length: Array, about_mean: Array | None, tol: float) -> Array:
    """The length that a column must add to the earlier ones to count.

    R's rule is `tol` × the column's own length. That drops a timestamp, which is nearly a multiple of the
    intercept, so with an intercept it is enough to add a fair part of the length about the mean.
    """
    if about_mean is None:
        return tol * length
    return np.minimum(tol * length, np.maximum(1e-4 * about_mean, 1e-13 * length))


def thresholds(triangle: Triangle, tol: float) -> Array:
    """The needed length of each column of X."""
    r, p = triangle.r, triangle.predictors
    if not triangle.intercept:
        return needed_length(norms(r[:p, :p]), None, tol)
    about_mean = norms(r[1:p, :p])
    return needed_length(np.hypot(about_mean, r[0, :p] + r[0, 0] * triangle.shift[:p]), about_mean, tol)


def set_aside_aliased(r: Array, needed: Array, most: int) -> Pivoted:
    """Walk the first `len(needed)` columns of the triangle `r`, keeping at most `most`."""
    p = len(needed)
    passes = r.diagonal()[:p] > needed
    if np.count_nonzero(passes) == p <= most:
        return Pivoted(np.arange(p), r[:p], r[p:, p:], np.zeros(p))

    first = min(most, int(np.argmin(np.append(passes, False))))
    r, kept, leftover = r.copy(), list(range(first)), np.zeros(p)
    for j in range(first, p):
        # Each column set aside leaves a spare row, so column j has values from row k down to row j.
        k = len(kept)
        new = r[k : j + 1, j]
        length = blas.dnrm2(new)
        if length > needed[j] and k < most:
            _reflect(r[k : j + 1, j:])
            kept.append(j)
        else:
            leftover[j], new[:] = length, 0.0
    rank = len(kept)
    return Pivoted(np.array(kept, int), r[:rank], triangulate(r[rank:, p:]), leftover)


def _reflect(block: Array) -> None:
    """Apply the Householder reflection that leaves the first column with one value, positive, at its top."""
    top, tail, tau = lapack.dlarfg(len(block), block[0, 0], block[1:, 0].copy())
    direction = np.append(1.0, tail)[:, None]
    block -= tau * direction * matmul(direction.T, block)
    block[0, 0], block[1:, 0] = top, 0.0
    block[0] *= math.copysign(1.0, top)
