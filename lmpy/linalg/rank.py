"""Rank and conditioning: which columns only repeat the earlier ones, and how nearly the others do.

R keeps the columns in their order and sets aside one that adds nothing new, so in `y ~ a + b + I(a + b)` it
is the last that gets NA. LAPACK's pivoting would choose by length instead, so the walk is done here, on the
triangle. Here the third column is the sum of the first two:

>>> import numpy as np
>>> from lmpy.common.blas import triangulate
>>> from lmpy.linalg.rank import set_aside_aliased
>>> x = np.array([[1.0, 0, 1, 2], [0, 1, 1, 3], [1, 1, 2, 0], [2, 0, 2, 1]])
>>> set_aside_aliased(triangulate(x), needed=np.full(4, 1e-7), most=4).kept
array([0, 1, 3])
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg import blas, lapack

from lmpy.common.blas import EPSILON, Array, invert_triangle, matmul, norms, triangulate
from lmpy.common.errors import DataError
from lmpy.linalg.origin import Basis, ordered_basis
from lmpy.linalg.separate import is_joint
from lmpy.linalg.triangle import Triangle

# Past this condition number even QR has no digit to spare. Only a tol that is as extreme may go there.
HOPELESS_CONDITION = 1e13


class Pivoted(NamedTuple):
    """A triangle with its aliased columns set aside.

    Attributes
    ----------
    kept : the columns of X that count.
    r : the factor R, with a row for each kept column, and every column of [X, Y].
    residual : a triangle whose cross-product is that of the residuals; or in the separate form, their lengths.
    ignored_length : for each column of X, the length that was ignored in calling it aliased.
    """

    kept: Array
    r: Array
    residual: Array
    ignored_length: Array

    @property
    def r_kept(self) -> Array:
        """The triangle of the kept columns alone."""
        return self.r.take(self.kept, axis=1)


def decide_rank(triangle: Triangle, tol: float, kept: Array | None = None) -> tuple[Pivoted, Basis | None, Triangle]:
    """Set aside the aliased columns of a triangle, in the order of X; or all but the `kept`, if those are known.

    Where variables have origins, that order may need a change of basis. So this also returns the basis, if there
    are origins, and the whole triangle in that basis.
    """
    basis = ordered_basis(triangle.to_x(), norms(triangle.r)[: triangle.predictors]) if triangle.origins else None
    if basis is None or basis.transform is None:
        if kept is not None:
            return keep_only(triangle.r, triangle.predictors, kept), basis, triangle
        return find_rank(triangle.r, *column_sizes(triangle), tol, triangle.nobs), basis, triangle
    r, pivoted = rank_in_order(triangle.r, basis.transform, triangle, tol, triangle.nobs)
    return pivoted if kept is None else keep_only(r, triangle.predictors, kept), basis, replace(triangle, r=r)


def keep_only(r: Array, predictors: int, kept: Array) -> Pivoted:
    """Set aside all the predictors but the `kept`, however little those add."""
    needed = np.full(predictors, np.inf)
    needed[kept] = 0.0
    pivoted = set_aside_aliased(r, needed, len(kept))
    if len(pivoted.kept) < len(kept):
        raise DataError("The weights are so uneven that a column is lost in rounding error. Drop or merge rare levels.")
    return pivoted


def needed_length(length: Array, about_mean: Array | None, tol: float) -> Array:
    """Return the length that a column must add to the earlier ones to count.

    R's rule is `tol` × the column's own length. That drops a timestamp, which is nearly a multiple of the
    intercept. So it is `tol` × the length about the mean, provided that this is well above rounding error.
    """
    if about_mean is None:
        return tol * length
    return np.maximum(tol * about_mean, min(tol, 1e-13) * length)


def column_sizes(triangle: Triangle) -> tuple[Array, Array]:
    """Return each predictor's length about zero, which sets its rounding error, and its length about its mean."""
    r = triangle.r
    p = triangle.predictors
    length = spread = norms(r[int(triangle.intercept) : p, :p])
    if triangle.intercept:
        length = np.hypot(spread, r[0, :p] + r[0, 0] * triangle.shift[:p])
    if triangle.origins:
        # A variable was rounded at the size of its origin, and that error is multiplied by the rest of the term.
        unshifted = triangle.shifted_by(0.0)[:p, :p]
        length = length.copy()
        for value, (columns, margins), _ in triangle.origins.values():
            length[columns] += abs(value) * norms(matmul(unshifted, margins))
    return length, spread


def find_rank(r: Array, length: Array, spread: Array, tol: float, most: int) -> Pivoted:
    """Set aside the columns that add too little, given their `column_sizes`.

    A column also inherits rounding errors from the earlier ones. After two timestamps, those errors are all that
    is left of the time between them. Column j of R⁻¹ says how much of each column is in what j adds.
    """
    needed = needed_length(length, spread, tol)
    pivoted = set_aside_aliased(r, needed, most)
    is_far = np.count_nonzero(length[1:] > 1e5 * spread[1:]) > 0
    while is_far and tol > 1e-13 and len(pivoted.kept):
        kept = pivoted.kept
        with np.errstate(all="ignore"):
            noise = 10 * EPSILON * norms(invert_triangle(pivoted.r_kept) * length[kept, None])
        if not np.any(noise > 1):
            break
        needed[kept[np.argmax(noise > 1)]] = np.inf
        pivoted = set_aside_aliased(r, needed, most)
    return pivoted


def rank_in_order(z: Array, transform: Array, triangle: Triangle, tol: float, most: int) -> tuple[Array, Pivoted]:
    """Return the triangle of [Z·transform, Y] and the result of `find_rank` on it, given a factor `z` of [Z, Y]."""
    p = triangle.predictors
    r = triangle.triangulate(np.hstack([matmul(z[:, :p], transform), z[:, p:]]))
    length, spread = matmul(np.array(column_sizes(triangle)), np.abs(transform))
    return r, find_rank(r, length, spread, tol, most)


def set_aside_aliased(r: Array, needed: Array, most: int) -> Pivoted:
    """Walk the first columns of the triangle `r`, keeping at most `most` that each add their `needed` length."""
    p = len(needed)
    passes = r.diagonal()[:p] > needed
    if np.count_nonzero(passes) == p <= most:
        return Pivoted(np.arange(p), r[:p], r[p:, p:], np.zeros(p))

    first = min(most, int(np.argmin(np.append(passes, False))))
    r = r.copy()
    kept = list(range(first))
    ignored_length = np.zeros(p)
    for j in range(first, p):
        # Each column set aside leaves a spare row, so column j has values from row k down to row j.
        k = len(kept)
        new = r[k : j + 1, j]
        length = blas.dnrm2(new)
        if length > needed[j] and k < most:
            _reflect(r[k : j + 1, j:])
            kept.append(j)
        else:
            ignored_length[j] = length
            new[:] = 0.0
    rank = len(kept)
    residual = triangulate(r[rank:, p:]) if is_joint(r) else norms(r[rank:, p:])[None]
    return Pivoted(np.array(kept, int), r[:rank], residual, ignored_length)


def _reflect(block: Array) -> None:
    """Apply the Householder reflection that leaves the first column with one value, positive, at its top."""
    top, tail, tau = lapack.dlarfg(len(block), block[0, 0], block[1:, 0].copy())
    direction = np.append(1.0, tail)[:, None]
    block -= tau * direction * matmul(direction.T, block)
    block[0, 0] = top
    block[1:, 0] = 0.0
    block[0] *= math.copysign(1.0, top)


def refuse_hidden_dependence(r: Array, inverse: Array, growth: list[float], tol: float) -> None:
    """Refuse columns that each add enough to those before, and yet together leave only rounding error."""
    if max(growth) < HOPELESS_CONDITION:
        return
    if len(r) > 2 and tol * HOPELESS_CONDITION > 100:
        with np.errstate(all="ignore"):
            condition = np.abs(inverse * np.abs(r).max(axis=0)[:, None]).max()
        if HOPELESS_CONDITION < condition < np.inf:
            raise DataError(
                f"The columns are so nearly dependent, with a condition number above {condition:.0e}, that their rank "
                "cannot be told from rounding error. For an ordered factor of many levels, pass "
                "contrasts=('treatment', 'treatment'); for high powers, use poly(); or raise tol."
            )


def condition_number(r: Array, exact: bool = True) -> float:
    """Return κ = σ_max / σ_min, the ratio of the extreme singular values of the matrix whose triangle is `r`.

    With `exact=False` it is LAPACK's estimate in the 1-norm, for p² operations in place of p³.
    """
    if not r.diagonal().all():
        return np.inf
    if not exact:
        # A triangle is its own LU factorisation, with L = I.
        reciprocal = lapack.dgecon(r, np.abs(r).sum(axis=0).max())[0]
        return 1 / reciprocal if reciprocal else np.inf
    # The largest singular value of R⁻¹ keeps its digits where the smallest of R would not.
    inverse = lapack.dtrtri(r)[0]
    if not np.isfinite(inverse).all():
        return np.inf
    return float(scipy.linalg.svdvals(r)[0]) * float(scipy.linalg.svdvals(inverse)[0])
