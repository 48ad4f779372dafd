"""The terms of a model matrix, each held as a row-wise product of numeric columns and coded factors.

With x = (2, 3, 5) and a factor g coded by treatment contrasts, the term `x:g` is

>>> import numpy as np
>>> from lmpy.linalg.products import Coded, expand
>>> x = np.array([[2.0], [3.0], [5.0]])
>>> g = Coded(np.array([1, 0, 2]), np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]]))
>>> expand((x, g), slice(None))
array([[2., 0.],
       [0., 0.],
       [0., 5.]])
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lmpy.common.blas import Array


class Coded(NamedTuple):
    """A factor: row i is `coding[codes[i]]`. The coding is an array, or sparse for many levels."""

    codes: Array
    coding: Any

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.codes), self.coding.shape[1]


Product = Sequence[Array | Coded]
RowSelection = slice | Array

# For each product, the name of each of its parts.
Names = Sequence[Sequence[str]]


def _part_rows(part: Array | Coded, rows: RowSelection) -> Array:
    if not isinstance(part, Coded):
        return part[rows]
    if isinstance(part.coding, np.ndarray):
        return part.coding.take(part.codes[rows], axis=0)
    return part.coding[part.codes[rows]].toarray()


def expand(product: Product, rows: RowSelection) -> Array | float:
    """Every product of one column from each part. As in R, the first part varies fastest."""
    if not product:
        return 1.0
    block = _part_rows(product[0], rows)
    for part in product[1:]:
        pairs = _part_rows(part, rows)[:, :, None] * block[:, None, :]
        block = pairs.reshape(len(block), pairs.shape[1] * pairs.shape[2])
    return block
