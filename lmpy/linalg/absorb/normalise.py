"""Choosing, of all the effects that fit equally well, those that treatment dummies would give.

Those have zero for the first level of each factor but the first. Where that is not enough, `lm` sets aside each
dummy that repeats earlier ones, and its effect is zero too. Such a dummy is the last level in some null vector.

>>> import numpy as np
>>> from scipy import sparse
>>> from lmpy.linalg.absorb.normalise import as_treatment
>>> null = sparse.csc_array([[1.0], [1.0], [-1.0], [-1.0]])
>>> as_treatment(np.array([[1.0], [2.0], [10.0], [13.0]]), null, [2, 2]).ravel().tolist()
[11.0, 12.0, 0.0, 3.0]
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from lmpy.common.blas import Array
from lmpy.linalg.absorb.links import tidied
from lmpy.linalg.absorb.tables import diagonal_matrix


def as_treatment(effects: Array, null: Any, sizes: Sequence[int]) -> Array:
    """Return the effects plus the null vector that gives zero to each level that treatment dummies leave out."""
    if not null.shape[1]:
        return effects
    # Put the levels in the order in which they are kept, so that the last go first.
    first_levels = np.cumsum([0, *sizes[:-1]])[1:]
    order = np.concatenate([np.delete(np.arange(len(effects)), first_levels), first_levels])
    null, last = _echelon(sparse.csc_array(sparse.csr_array(null)[order]))
    square = sparse.csc_matrix(sparse.csr_array(null)[last])
    square.indices, square.indptr = square.indices.astype(np.int32), square.indptr.astype(np.int32)
    effects = effects.copy()
    effects[order] -= null @ splu(square).solve(effects[order[last]])
    effects[order[last]] = 0.0
    return effects


def _echelon(null: Any) -> tuple[Any, Array]:
    """Combine the columns until no two end in the same row, and give those rows too."""
    columns = np.arange(null.shape[1])
    while True:
        null.sort_indices()
        last = null.indices[null.indptr[1:] - 1]
        value = null.data[null.indptr[1:] - 1]
        # Of the columns that end in a row, the shortest is subtracted from the others.
        order = np.argsort(np.diff(null.indptr), kind="stable")
        _, first, group = np.unique(last[order], return_index=True, return_inverse=True)
        if len(first) == len(columns):
            return null, last
        pivot = np.empty_like(columns)
        pivot[order] = order[first][group]
        multiples = sparse.csc_array((value / value[pivot] * (pivot != columns), (pivot, columns)), (len(columns),) * 2)
        null = tidied(sparse.csc_array(null @ (diagonal_matrix(np.ones(len(columns))) - multiples)))
