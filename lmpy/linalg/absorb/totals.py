"""D'W·Z: the weighted total of each column in each level.

>>> import numpy as np
>>> from lmpy.linalg.absorb.totals import level_totals
>>> from lmpy.linalg.matrix import LazyMatrix
>>> x = LazyMatrix([(np.array([[1.0], [3.0], [7.0]]),)], rows=3)
>>> level_totals(x, [np.array([0, 0, 1])], [2], None).tolist()
[[4.0], [7.0]]
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from lmpy.common.blas import Array
from lmpy.linalg.absorb.tables import table
from lmpy.linalg.matrix import BLOCK_CELLS, LazyMatrix
from lmpy.linalg.products import Product, expand
from lmpy.linalg.tabulate import cell_coding, indicators


def level_totals(z: LazyMatrix, codes: Sequence[Array], sizes: Sequence[int], weights: Array | None) -> Array:
    """The totals of an unweighted `z`, with the levels of one factor after those of another."""
    totals = np.zeros((sum(sizes), z.columns), order="F")
    factors = list(zip(codes, np.split(totals, np.cumsum(sizes)[:-1])))
    for product, start, width in z.tabulated:
        for own, out in factors:
            _add_tabulated(out[:, start : start + width], product, own, weights)
    for product, start, width in z.expanded:
        columns = slice(start, start + width)
        step = z.rows if width == 1 else max(16 * BLOCK_CELLS // max(width, 1), 64)
        for rows in (slice(first, first + step) for first in range(0, z.rows, step)):
            block = np.asarray(expand(product, rows), float)
            if z.shift is not None and z.shift[columns].any():
                block = block - z.shift[columns]
            if weights is not None:
                block = block * weights[rows, None]
            for own, out in factors:
                (_add_column if width == 1 else _add_block)(out[:, columns], block, own[rows])
    return totals


def _add_column(out: Array, column: Array, codes: Array) -> None:
    step = max(64 * len(out), 16_384)  # Short sums gather less rounding error.
    for start in range(0, len(codes), step):
        part = np.zeros(len(out))
        np.add.at(part, codes[start : start + step], column[start : start + step, 0])
        out[:, 0] += part


def _add_block(out: Array, block: Array, codes: Array) -> None:
    levels, which = np.unique(codes, return_inverse=True) if len(out) > len(codes) else (slice(None), codes)
    shape = (len(out) if isinstance(levels, slice) else len(levels), len(codes))
    out[levels] += sparse.csc_array((np.ones(len(codes)), which, np.arange(len(codes) + 1)), shape) @ block


def _add_tabulated(out: Array, product: Product, codes: Array, weights: Array | None) -> None:
    """The term is S·K (see `tabulate.py`), and D'W·S is a cross-tabulation."""
    coding = cell_coding(product, 0, out.shape[1])
    for part in indicators([product], slice(None), weights):
        totals = table(codes, part.cell, (len(out), part.size), part.value)
        step = max(16 * BLOCK_CELLS // out.shape[1], 1)
        for levels in (slice(start, start + step) for start in range(0, len(out), step)):
            coded = totals[levels] @ coding[part.columns]
            out[levels] += coded.toarray() if sparse.issparse(coded) else coded
