"""Many responses, each reduced as if it were the only one, in time and memory that grow linearly with their number.

The triangle of [X, Y] has a corner with a row and a column for each response, which holds the cross-products of
the residuals. A response's own coefficients and tests need only the length of its column there. So the *separate*
form of a triangle has one row of those lengths in place of the corner:

    joint   R  c₁  c₂        separate   R  c₁  c₂
            0  t₁₁ t₁₂                  0  t₁₁ √(t₁₂² + t₂₂²)
            0  0   t₂₂

The columns of X with any one response are then that response's own triangle, and can be merged or refitted as such.

>>> import numpy as np
>>> from lmpy.common.blas import triangulate
>>> from lmpy.linalg.separate import triangulate_separately
>>> xy = np.array([[1.0, 2.0, 1.0], [2.0, 3.0, 0.0], [3.0, 7.0, 5.0], [4.0, 8.0, 2.0]])
>>> r = triangulate_separately(xy, responses=2)
>>> r.shape, np.allclose(r[:, [0, 2]], triangulate(xy[:, [0, 2]]))
((2, 3), True)
"""

import numpy as np
from scipy.linalg import lapack

from lmpy.common.blas import Array, matmul, norms
from lmpy.linalg.matrix import BLOCK_CELLS, LazyMatrix

# How many reflections are applied at once.
PANEL = 32


def is_joint(r: Array) -> bool:
    """Return whether a triangle has the cross-products of its responses. With one response, it always has."""
    return r.shape[0] == r.shape[1]


def batches(responses: int, cells_each: int) -> list[slice]:
    """Cut the responses into runs that fit the cache."""
    step = max(BLOCK_CELLS // max(cells_each, 1), 1)
    return [slice(start, start + step) for start in range(0, responses, step)]


def triangulate_separately(a: Array, responses: int, onto: Array | None = None) -> Array:
    """Return the separate triangle of a = [X, Y]; or of those rows and the triangle `onto`, in either form, together.

    The reflections that make X triangular are applied to Y. What they leave below the triangle is the residuals,
    rotated, so a length is a sum of squares in which nothing cancels.
    """
    p = a.shape[1] - responses
    r = np.zeros((p + 1, a.shape[1]), order="F")
    if onto is not None:
        r[:p] = onto[:p]
        r[p, p:] = norms(onto[p:, p:])
    if not len(a):
        return r
    reflections = []
    if p:
        r[:p, :p], vectors, factors, _ = lapack.dtpqrt(0, min(p, PANEL), r[:p, :p], a[:, :p])
        for panel in (slice(start, min(start + PANEL, p)) for start in range(0, p, PANEL)):
            reflections.append((panel, vectors[:, panel], np.triu(factors[: panel.stop - panel.start, panel])))
    # Products this small stay in the cache, and do not wake OpenBLAS's threads, which cost more than they give.
    for batch in batches(responses, min(len(a) * max(p, 4) // 4, 2048)):
        top = r[:, p:][:, batch]
        left = a[:, p:][:, batch]
        for panel, v, t in reflections:  # Together they are I − [I; V]·Tᵀ·[I; V]ᵀ.
            step = matmul(t.T, top[panel] + matmul(v.T, left))
            top[panel] -= step
            left = left - matmul(v, step)
        top[p] = np.hypot(top[p], norms(left))
    r[:p] *= np.copysign(1.0, r.diagonal()[:p])[:, None]
    return r


def reduce_separately(matrix: LazyMatrix, responses: int) -> Array:
    """Return the separate triangle of all the rows, a block at a time."""
    r = triangulate_separately(np.empty((0, matrix.columns)), responses)
    step = max(16 * BLOCK_CELLS // matrix.columns, 4 * len(r))  # Each block also goes over the whole triangle.
    for start in range(0, matrix.rows, step):
        r = triangulate_separately(matrix.dense(slice(start, start + step)), responses, onto=r)
    return r
