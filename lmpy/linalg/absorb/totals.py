"""D'W·Z: the weighted total of each column in each level.

>>> import numpy as np
>>> from lmpy.linalg.absorb.totals import level_totals
>>> from lmpy.linalg.matrix import LazyMatrix
>>> x = LazyMatrix([(np.array([[1.0], [3.0], [7.0]]),)], rows=3)
>>> level_totals(x, [np.array([0, 0, 1])], [2], None).tolist()
[[4.0], [7.0]]
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from lmpy.linalg.blas import Array
from lmpy.linalg.matrix import LazyMatrix


def _transposed_dummies(codes: Array, size: int, weights: Array | None) -> Any:
    """D'W for one factor."""
    values = np.ones(len(codes)) if weights is None else weights
    return sparse.csc_array((values, codes, np.arange(len(codes) + 1)), (size, len(codes)))


def level_totals(z: LazyMatrix, codes: Sequence[Array], sizes: Sequence[int], weights: Array | None) -> Array:
    """The totals of an unweighted `z`, with the levels of one factor after those of another."""
    totals = np.zeros((sum(sizes), z.columns))
    step = max(max(sizes), 1024)
    for start in range(0, z.rows, step):
        rows = slice(start, start + step)
        block = z.dense(rows)
        for own, size, end in zip(codes, sizes, np.cumsum(sizes)):
            totals[end - size : end] += (
                _transposed_dummies(own[rows], size, None if weights is None else weights[rows]) @ block
            )
    return totals
