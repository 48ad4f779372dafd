"""A model matrix that is never built whole.

`LazyMatrix` keeps each term's ingredients (see `products.py`), and makes rows from them in blocks that fit the
cache. A term with many cells is not expanded even then, but tabulated. For an intercept and one x:

>>> import numpy as np
>>> from lmpy.linalg.matrix import LazyMatrix
>>> x = LazyMatrix([(), (np.array([[2.0], [3.0], [5.0]]),)], rows=3)
>>> x.dense(slice(2))
array([[1., 2.],
       [1., 3.]])
>>> x.cross_product()
array([[ 3., 10.],
       [10., 38.]])
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import blas

from lmpy.common.blas import Array, matmul, upper_cross_product
from lmpy.linalg.products import Indicators, Names, Product, RowSelection, cell_coding, count_cells, expand, indicators

BLOCK_CELLS = 65_536

# A term with fewer cells of X than this is as quick to expand, and BLAS sums it more accurately.
TABULATE_FROM = 250_000

# From this many rows, a product with one vector is quicker a column at a time, with no block to fill.
BY_COLUMN_FROM = 50_000

# A term, its first column and its number of columns.
Placed = tuple[Product, int, int]


class LazyMatrix:
    """The matrix √w·(columns − shift)·transform, made a block of rows at a time.

    Parameters
    ----------
    terms : in order. The empty product is a column of ones.
    rows : the number of rows.
    sqrt_weights : √w, or None for equal weights.
    shift : what to subtract from each column, or None.
    names : of the variables in the terms of X, if they may have origins.

    Attributes
    ----------
    transform : a square change of basis, or None. A solver sets it after the rows are reduced. In [X, Y] it is
        for the columns of X, and only `dense` may then be used.
    expanded, tabulated : the terms whose columns are made, and those that are held as S·K.
    """

    def __init__(
        self,
        terms: Sequence[Product],
        rows: int,
        sqrt_weights: Array | None = None,
        shift: Array | None = None,
        names: Names = (),
    ) -> None:
        self.rows = rows
        self.sqrt_weights = sqrt_weights
        self.shift = shift
        self.names = names
        self.transform: Array | None = None
        self.set_terms(terms)

    def set_terms(self, terms: Sequence[Product]) -> None:
        """Give each term its columns, and decide whether to expand it or to tabulate it."""
        self.terms = terms
        start = 0
        self._placed: list[Placed] = []
        self.expanded: list[Placed] = []
        self.tabulated: list[Placed] = []
        for product in terms:
            width = 1
            for part in product:
                width *= part.shape[1]
            # Tabulating pays where the factors, rather than the numbers, are what makes a term wide.
            large = width >= 6 and self.rows * width >= TABULATE_FROM and 4 <= count_cells(product) <= 4 * width
            tabulate = large and (self.shift is None or not self.shift[start : start + width].any())
            self._placed.append((product, start, width))
            (self.tabulated if tabulate else self.expanded).append(self._placed[-1])
            start += width
        self.columns = start
        self.expanded_columns: Array | slice = slice(None)
        if self.tabulated:
            self.expanded_columns = np.array([j for _, first, n in self.expanded for j in range(first, first + n)], int)

    @property
    def nobs(self) -> int:
        """The number of rows that have any weight."""
        return self.rows if self.sqrt_weights is None else int(np.count_nonzero(self.sqrt_weights))

    @cached_property
    def _coding(self) -> Any:
        """The sparse coding K of all the tabulated terms."""
        return sparse.vstack([cell_coding(product, start, self.columns) for product, start, _ in self.tabulated], "csr")

    def slices(self, width: int = 0) -> Iterator[slice]:
        """Cut the rows into blocks, small enough for a result `width` columns wide too."""
        width = max(width, sum(term[2] for term in self.expanded), 1)
        # Adding up a block's tables should cost less than making them.
        cells = BLOCK_CELLS if not self.tabulated else min(max(2 * BLOCK_CELLS, self.columns**2), 4_000_000)
        step = max(cells // width, 1024)
        return (slice(start, min(start + step, self.rows)) for start in range(0, self.rows, step))

    def fill(self, terms: list[Placed], rows: RowSelection) -> Array:
        """Return these rows of some terms, without the shift or the weights."""
        height = len(range(*rows.indices(self.rows))) if isinstance(rows, slice) else len(rows)
        block = np.empty((height, sum(term[2] for term in terms)), order="F")
        start = 0
        for product, _, width in terms:
            is_plain = len(product) == 1 and type(product[0]) is np.ndarray
            block[:, start : start + width] = product[0][rows] if is_plain else expand(product, rows)
            start += width
        return block

    def _scaled(self, block: Array, rows: RowSelection, places: Array | slice) -> Array:
        """Shift and weight a block in place, given its rows and the `places` of its columns."""
        if self.shift is not None:
            block -= self.shift[places]
        if self.sqrt_weights is not None:
            block *= self.sqrt_weights[rows, None]
        return block

    def dense(self, rows: RowSelection = slice(None)) -> Array:
        """Return these rows, with every column."""
        block = self._scaled(self.fill(self._placed, rows), rows, slice(None))
        if self.transform is not None:
            block[:, : len(self.transform)] = matmul(block[:, : len(self.transform)], self.transform)
        return block

    def _expanded_part(self, rows: slice) -> Array:
        """Return these rows of the expanded terms, shifted and weighted."""
        return self._scaled(self.fill(self.expanded, rows), rows, self.expanded_columns)

    def _indicators(self, rows: slice) -> list[Indicators]:
        """Return these rows of √w·S for the tabulated terms."""
        return indicators([term[0] for term in self.tabulated], rows, self.sqrt_weights)

    def cross_product(self) -> Array:
        """Return X'X, without the transform."""
        cells = self._coding.shape[0] if self.tabulated else 0
        width = sum(term[2] for term in self.expanded)
        dense = np.zeros((width, width))
        totals = np.zeros((cells, width))
        table = np.zeros((cells, cells))
        diagonal = np.zeros(cells)
        for rows in self.slices():
            block = self._expanded_part(rows)
            parts = self._indicators(rows)
            dense += upper_cross_product(block)
            for i, part in enumerate(parts):
                totals[part.columns] += part.totals(block)
                diagonal[part.columns] += part.squares()
                for other in parts[i + 1 :]:
                    table[part.columns, other.columns] += part.table(other)
        dense += np.triu(dense, 1).T
        if not self.tabulated:
            return dense

        table += table.T
        np.fill_diagonal(table, diagonal)
        places = self.expanded_columns
        coding = self._coding
        if coding.nnz > 8 * cells:  # Helmert and polynomial codings are full, and BLAS is quicker at those.
            full = coding.toarray()
            gram = matmul(full.T, matmul(table, full))
        else:
            gram = coding.T @ (coding.T @ table).T
        gram[:, places] = coding.T @ totals
        gram[places] = gram[:, places].T
        gram[np.ix_(np.r_[places], np.r_[places])] = dense
        return gram

    def times_in_blocks(self, b: Array) -> Iterator[tuple[slice, Array]]:
        """Yield X·b, a block of rows at a time."""
        b = b if self.transform is None else matmul(self.transform, b)
        for_dense = np.asfortranarray(b[self.expanded_columns])
        for_cells = self._coding @ b if self.tabulated else b
        by_column = self._goes_by_column(b)
        for rows in self._tall_slices() if by_column else self.slices(b.shape[1]):
            if by_column:
                total = np.zeros(rows.stop - rows.start)
                for j, column in self._each_column(rows):
                    total = blas.daxpy(column, total, a=b[j, 0])
                block = total[:, None]
            else:
                block = matmul(self._expanded_part(rows), for_dense)
            for part in self._indicators(rows):
                block += part.times(for_cells)
            yield rows, block

    def times(self, b: Array) -> Array:
        """Return X·b."""
        result = np.empty((self.rows, b.shape[1]))
        for rows, block in self.times_in_blocks(b):
            result[rows] = block
        return result

    def transpose_times(self, rows: slice, e: Array) -> Array:
        """Return X[rows]'·e."""
        result = np.zeros((self.columns, e.shape[1]))
        if rows == slice(None) and self._goes_by_column(e):
            return self._transpose_times_by_column(e)
        if rows == slice(None):
            return sum((self.transpose_times(part, e[part]) for part in self.slices()), result)
        if self.tabulated:
            result += self._coding.T @ np.vstack([part.totals(e) for part in self._indicators(rows)])
        result[self.expanded_columns] = matmul(self._expanded_part(rows).T, e)
        return result if self.transform is None else matmul(self.transform.T, result)

    # Products with one long vector.

    def _goes_by_column(self, other: Array) -> bool:
        """Say whether a product with `other` is quicker a column at a time."""
        return other.shape[1] == 1 and self.rows >= BY_COLUMN_FROM and self.sqrt_weights is None

    def _tall_slices(self) -> Iterator[slice]:
        """Cut the rows into blocks that are small enough for one term at a time."""
        step = max(BLOCK_CELLS // max([1, *(term[2] for term in self.expanded)]), 1024)
        step = min(step, 10_000)  # On a longer vector OpenBLAS would wake its threads, which costs more than they give.
        return (slice(start, min(start + step, self.rows)) for start in range(0, self.rows, step))

    def _each_column(self, rows: slice) -> Iterator[tuple[int, Array]]:
        """Yield the place of each expanded column and these rows of it, shifted. A plain column is not copied."""
        for product, start, _ in self.expanded:
            block = np.asarray(expand(product, rows)) if product else np.ones((rows.stop - rows.start, 1))
            for j, column in enumerate(block.T, start):
                yield j, column if self.shift is None or not self.shift[j] else column - self.shift[j]

    def _transpose_times_by_column(self, e: Array) -> Array:
        """Return X'·e for one column e."""
        result = np.zeros((self.columns, 1))
        for rows in self._tall_slices():
            for j, column in self._each_column(rows):
                result[j, 0] += blas.ddot(column, e[rows, 0])
            if self.tabulated:
                result += self._coding.T @ np.vstack([part.totals(e[rows]) for part in self._indicators(rows)])
        return result if self.transform is None else matmul(self.transform.T, result)
