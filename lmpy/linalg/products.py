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

A term of many cells is *tabulated* instead, and its columns are never made. Such a term is S·K. Each row of S has
one entry, in the column of that row's cell, and the small matrix K holds each cell's coding. So S'y is a total for
each cell, S'S is a cross-tabulation, and K is applied last.

>>> from lmpy.linalg.products import indicators
>>> g = Coded(np.array([1, 0, 1]), np.eye(2))
>>> (s,) = indicators([(g,)], slice(None), None)
>>> s.totals(np.array([[10.0], [20.0], [30.0]]))
array([[20.],
       [40.]])
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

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
    """Return these rows of one part of a product, with a factor coded as its columns."""
    if not isinstance(part, Coded):
        return part[rows]
    if isinstance(part.coding, np.ndarray):
        return part.coding.take(part.codes[rows], axis=0)
    return part.coding[part.codes[rows]].toarray()


def expand(product: Product, rows: RowSelection) -> Array | float:
    """Return every product of one column from each part. As in R, the first part varies fastest."""
    if not product:
        return 1.0
    block = _part_rows(product[0], rows)
    for part in product[1:]:
        pairs = _part_rows(part, rows)[:, :, None] * block[:, None, :]
        block = pairs.reshape(len(block), pairs.shape[1] * pairs.shape[2])
    return block


# Tabulated terms.


def count_cells(product: Product) -> int:
    """Return the number of combinations of the levels of the term's factors."""
    return prod(part.coding.shape[0] for part in product if isinstance(part, Coded))


def cell_coding(product: Product, start: int, columns: int) -> Any:
    """Return the sparse K of a term that starts at column `start`, in a matrix of this many `columns`."""
    is_number = [not isinstance(part, Coded) for part in product]
    widths = [part.shape[1] for part in product]
    codings = [sparse.csr_array(part.coding) for part in product if isinstance(part, Coded)]
    if any(is_number) or not codings:
        codings.append(sparse.eye(prod(width for width, number in zip(widths, is_number) if number)))
    coding = reduce(lambda fast, slow: sparse.kron(slow, fast, "csr"), codings).tocoo()
    # That order has the factors before the numbers: find each column's place in the term's own.
    places = np.arange(start, start + prod(widths)).reshape(widths, order="F")
    places = places.transpose(np.argsort(is_number, kind="stable").tolist()).ravel("F")
    return sparse.csr_array((coding.data, (coding.row, places[coding.col])), (coding.shape[0], columns))


def _multiply(a: Array | None, b: Array | None) -> Any:
    """Return a·b, where None stands for ones."""
    return b if a is None else a if b is None else a * b


class Indicators(NamedTuple):
    """`size` adjacent `columns` of S. Row i has `value[i]` in column `cell[i]`; a `value` of None stands for ones."""

    columns: slice
    size: int
    cell: Array
    value: Array | None

    def times(self, b: Array) -> Array:
        """Return S·b, where b has a row for every column of the whole S."""
        return _multiply(self.value, b[self.columns].take(self.cell, axis=0).T).T

    def totals(self, block: Array) -> Array:
        """Return S'·block: each column's total in each cell."""
        return np.transpose([np.bincount(self.cell, _multiply(self.value, column), self.size) for column in block.T])

    def squares(self) -> Array:
        """Return the diagonal of S'S."""
        return np.bincount(self.cell, _multiply(self.value, self.value), self.size)

    def table(self, other: "Indicators") -> Array:
        """Return S₁'S₂: a cross-tabulation."""
        pair = self.cell * other.size + other.cell
        weights = _multiply(self.value, other.value)
        return np.bincount(pair, weights, self.size * other.size).reshape(self.size, other.size)


def indicators(products: Iterable[Product], rows: slice, sqrt_weights: Array | None) -> list[Indicators]:
    """Return these rows of S for the terms side by side, with a set of columns for each numeric column of each term."""
    found = []
    start = 0
    weights = None if sqrt_weights is None else sqrt_weights[rows]
    for product in products:
        slowest, *factors = (part for part in reversed(product) if isinstance(part, Coded))
        cell = slowest.codes[rows].astype(np.intp)
        size = count_cells(product)
        for factor in factors:
            cell *= factor.coding.shape[0]
            cell += factor.codes[rows]
        numbers = [part for part in product if not isinstance(part, Coded)]
        for value in np.transpose(expand(numbers, rows)) if numbers else [None]:
            found.append(Indicators(slice(start, start + size), size, cell, _multiply(value, weights)))
            start += size
    return found
