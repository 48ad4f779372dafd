"""The few BLAS and LAPACK calls that a fit is made of.

numpy and scipy each bundle an OpenBLAS, and alternating threaded calls between the two can stall for
milliseconds. So the products on a fit's path come from here, and all go to scipy's.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack

Array = NDArray[Any]

EPSILON = float(np.finfo(float).eps)


def matmul(a: Array, b: Array) -> Array:
    """Return a @ b for matrices in either memory order, without a copy."""
    if a.size == 0 or b.size == 0:
        return np.zeros((a.shape[0], b.shape[1]))
    flip_a, flip_b = not a.flags.f_contiguous, not b.flags.f_contiguous
    return blas.dgemm(1.0, a.T if flip_a else a, b.T if flip_b else b, trans_a=flip_a, trans_b=flip_b)


def dot(a: Array, b: Array) -> float:
    """Return Σ a·b for two vectors. numpy's `@` would start threads that then compete with scipy's."""
    return float(np.einsum("i,i", a, b))


def upper_cross_product(a: Array) -> Array:
    """Return the upper triangle of a'a, which is half the work of the whole."""
    return blas.dsyrk(1.0, a, trans=1)


def triangulate(a: Array, onto: Array | None = None) -> Array:
    """Return the square R of a = QR, by Householder reflections, with no negative on its diagonal.

    With `onto`, it is the R of that triangle and these rows together.
    """
    columns = a.shape[1]
    r = np.zeros((columns, columns), order="F") if onto is None else onto
    if not a.size:
        return r
    # On more rows of a narrow matrix OpenBLAS would wake its threads, which costs more than they give.
    step = 8192 // min(columns, 8) if columns <= 40 else len(a)
    for start in range(0, len(a), step):
        r = lapack.dtpqrt(0, min(columns, 8 if columns < 200 else 32), r, a[start : start + step])[0]
    r *= np.copysign(1.0, r.diagonal())[:, None]
    return r


def invert_triangle(r: Array) -> Array:
    """Return R⁻¹ for an upper triangle R."""
    return lapack.dtrtri(r)[0] if r.size else r


def solve_triangle(r: Array, b: Array, transpose: bool = False) -> Array:
    """Return R⁻¹b, or with `transpose` R⁻ᵀb, by substitution."""
    if b.size >= 1024 and len(r) <= 32:  # OpenBLAS would wake its threads, which costs more than they give.
        step = 1023 // len(r)
        return np.hstack([solve_triangle(r, b[:, j : j + step], transpose) for j in range(0, b.shape[1], step)])
    return blas.dtrsm(1.0, r, b, trans_a=transpose) if b.size else np.zeros(b.shape)


def norms(a: Array, axis: int = 0) -> Array:
    """Return the Euclidean lengths of the columns, or rows, even where their squares overflow or underflow."""
    if a.size < 400:
        return np.hypot.reduce(a, axis, initial=0.0)
    vectors = a.T if axis == 0 else a
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    extreme = (lengths < 1e-140) | (lengths > 1e140)
    if extreme.any():
        lengths[extreme] = np.hypot.reduce(vectors[extreme], axis=1, initial=0.0)
    return lengths


def all_finite(a: Array) -> bool:
    """Say whether an array has no NaN and no infinity, at the cost of one sum where it has none."""
    if a.size > 65_536 and a.ndim == 2 and np.isfinite(np.einsum("ij->", a)):  # As quick as BLAS, with no threads.
        return True
    # BLAS counts in 32 bits, and would sum only some of a longer array.
    if a.size == 0 or (a.size < 2**31 and blas.dasum(a.ravel("K")) < np.inf):
        return True
    return bool(np.isfinite(a.min()) and np.isfinite(a.max()))
