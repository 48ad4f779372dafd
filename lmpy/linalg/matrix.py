"""A model matrix that is never built whole.

Each term of a model is a row-wise product of numeric columns and coded factors. `x:g`, with x = (2, 3, 5)
and a factor g coded by treatment contrasts, is

>>> x = np.array([[2.0], [3.0], [5.0]])
>>> g = Coded(np.array([1, 0, 2]), np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]]))
>>> LazyMatrix([(x, g)], rows=3).dense()
array([[2., 0.],
       [0., 0.],
       [0., 5.]])

`LazyMatrix` keeps those ingredients, and makes rows from them in blocks that fit the cache. A term with
many cells is not expanded even then. It is S·K, where S has one entry a row, in the column of
the row's cell, and the small K holds each cell's coding. S'S is a cross-tabulation, and K is applied last.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lmpy.linalg.blas import Array, matmul, upper_cross_product
from lmpy.linalg.origin import Layout, Origin, Origins, derivatives

BLOCK_CELLS = 65_536

# A term with fewer cells of X than this is as quick to expand, and BLAS sums it more accurately.
TABULATE_FROM = 250_000

# A variable in a product is measured from its middle once that is this many times its range from zero.
FAR = 8


class Coded(NamedTuple):
    """A factor: row i is `coding[codes[i]]`. The coding is an array, or sparse for many levels."""

    codes: Array
    coding: Any


Product = Sequence[Array | Coded]
RowSelection = slice | Array

# For each product, the name of each of its parts.
Names = Sequence[Sequence[str]]


def layout_of(products: Sequence[Product], names: Names) -> Layout:
    """The products without their rows."""
    return [
        {name: part.coding if isinstance(part, Coded) else part.shape[1] for name, part in zip(own, product)}
        for own, product in zip(names, products)
    ]


def measured_from(origins: Origins, products: Sequence[Product], names: Names) -> list[Product]:
    """The products with each variable less its origin. Any after the named ones are left as they are."""
    parts: dict[str, Any] = {name: part for own, product in zip(names, products) for name, part in zip(own, product)}
    moved = {name: parts[name].astype(float) for name in {name for name, _ in origins}}
    for (name, column), origin in origins.items():
        x = LazyMatrix(products[: len(names)], len(moved[name])) if origin.on_dummies else None
        moved[name][:, column] -= origin.value * (1.0 if x is None else x.times(origin.derivative.margins)[:, 0])
    named = [[moved.get(name, part) for name, part in zip(own, product)] for own, product in zip(names, products)]
    return [*named, *products[len(names) :]]


def _far_middles(values: Array) -> dict[int, float]:
    """The middle of each column that lies far from zero."""
    middles = {}
    for j in range(values.shape[1] if len(values) else 0):
        first, last = values.item(0, j), values.item(-1, j)
        if FAR * abs(first - last) < abs(first):  # Two values are enough to rule out most columns.
            low, high = float(values[:, j].min()), float(values[:, j].max())
            if FAR * (high - low) < min(abs(low), abs(high)):
                middles[j] = 0.5 * low + 0.5 * high
    return middles


def _widths(product: Product) -> list[int]:
    return [(part.coding if isinstance(part, Coded) else part).shape[1] for part in product]


def _part_rows(part: Array | Coded, rows: RowSelection) -> Array:
    if not isinstance(part, Coded):
        return part[rows]
    if isinstance(part.coding, np.ndarray):
        return part.coding.take(part.codes[rows], axis=0)
    return part.coding[part.codes[rows]].toarray()


def _expand(product: Product, rows: RowSelection) -> Array | float:
    """Every product of one column from each part. As in R, the first part varies fastest."""
    if not product:
        return 1.0
    block = _part_rows(product[0], rows)
    for part in product[1:]:
        pairs = _part_rows(part, rows)[:, :, None] * block[:, None, :]
        block = pairs.reshape(len(block), pairs.shape[1] * pairs.shape[2])
    return block


class _Tabulated:
    """A term held as S·K."""

    def __init__(self, product: Product, start: int, columns: int) -> None:
        is_factor = [isinstance(part, Coded) for part in product]
        self.factors = [part for part in product if isinstance(part, Coded)]
        self.numbers = tuple(part for part in product if not isinstance(part, Coded))
        self.cells = prod(factor.coding.shape[0] for factor in self.factors)
        self.copies = prod(_widths(self.numbers))

        codings = [sparse.csr_array(factor.coding) for factor in self.factors]
        coding = reduce(lambda fast, slow: sparse.kron(slow, fast, "csr"), [*codings, sparse.eye(self.copies)])
        coding = coding.tocoo()
        # That order has the factors before the numbers: find each column's place in the term's own.
        widths = _widths(product)
        places = np.arange(start, start + prod(widths)).reshape(widths, order="F")
        places = places.transpose(np.argsort(np.logical_not(is_factor), kind="stable")).ravel("F")
        self.coding = sparse.csr_array((coding.data, (coding.row, places[coding.col])), (coding.shape[0], columns))

    def entries(self, rows: slice, root_weights: Array | None) -> Iterator[tuple[Array, Array | None]]:
        """For each numeric column in the term, every row's cell and its value there. None stands for ones."""
        cell = self.factors[-1].codes[rows].astype(np.intp)
        for factor in self.factors[-2::-1]:
            cell *= factor.coding.shape[0]
            cell += factor.codes[rows]
        weights = None if root_weights is None else root_weights[rows]
        if not self.numbers:
            yield cell, weights
        else:
            yield from ((cell, _product(column, weights)) for column in np.transpose(_expand(self.numbers, rows)))


def _product(a: Array | None, b: Array | None) -> Any:
    return b if a is None else a if b is None else a * b


class _Entry(NamedTuple):
    """Some columns of S, in which each row has one value."""

    columns: slice
    size: int
    cell: Array
    value: Array | None

    def totals(self, block: Array) -> Array:
        """S'·block: each column's total in each cell."""
        return np.transpose([np.bincount(self.cell, _product(self.value, column), self.size) for column in block.T])

    def table(self, other: "_Entry") -> Array:
        """S'S for two entries: a cross-tabulation."""
        pair, weights = self.cell * other.size + other.cell, _product(self.value, other.value)
        return np.bincount(pair, weights, self.size * other.size).reshape(self.size, other.size)


class LazyMatrix:
    """The matrix √w·(columns − shift)·mixing, made a block of rows at a time.

    Parameters
    ----------
    products : the terms, in order. The empty product is a column of ones.
    rows : the number of rows.
    root_weights : √w, or None for equal weights.
    shift : what to take from each column, or None.
    names : of the variables in the terms of X, if they may have origins.

    Attributes
    ----------
    mixing : a square matrix, or None. It is set by a solver, after the rows are reduced.
    """

    def __init__(
        self,
        products: Sequence[Product],
        rows: int,
        root_weights: Array | None = None,
        shift: Array | None = None,
        names: Names = (),
    ) -> None:
        self.rows, self.root_weights, self.shift, self.names = rows, root_weights, shift, names
        self.mixing: Array | None = None
        self._arrange(products)

    def _arrange(self, products: Sequence[Product]) -> None:
        """Decide which terms to expand and which to tabulate."""
        self.terms, rows, shift = products, self.rows, self.shift
        self._terms: list[tuple[Product, int, int]] = []
        self._dense_terms: list[tuple[Product, int, int]] = []
        many_celled = []
        start = 0
        for product in products:
            width = 1
            for part in product:
                width *= (part.coding if isinstance(part, Coded) else part).shape[1]
            term = (product, start, width)
            self._terms.append(term)
            large = width >= 6 and rows * width >= TABULATE_FROM and self._has_cells(product, width)
            if large and (shift is None or not shift[start : start + width].any()):
                many_celled.append(term)
            else:
                self._dense_terms.append(term)
            start += width
        self.columns = start
        self._tabulated = [_Tabulated(product, first, start) for product, first, _ in many_celled]
        self._dense_places: Array | slice = slice(None)
        if many_celled:
            self._dense_places = np.array(
                [j for _, first, n in self._dense_terms for j in range(first, first + n)], int
            )

    @staticmethod
    def _has_cells(product: Product, width: int) -> bool:
        """Whether the factors, rather than the numbers, are what makes a term wide."""
        cells = prod(part.coding.shape[0] for part in product if isinstance(part, Coded))
        return 4 <= cells <= 4 * width

    @property
    def is_tabulated(self) -> bool:
        return bool(self._tabulated)

    @cached_property
    def _coding(self) -> Any:
        return sparse.vstack([term.coding for term in self._tabulated], "csr")

    def _sample(self) -> RowSelection:
        """About a hundred of the rows that have any weight."""
        if self.root_weights is None:
            return slice(None, None, 1 + self.rows // 128)
        used = np.flatnonzero(self.root_weights)
        return used[:: 1 + len(used) // 128]

    def choose_origins(self, intercept: bool) -> Origins:
        """The middles of the variables that lie far from zero, where the model does not depend on their origins.

        One that has only a term of its own, beside an intercept, is left to `centre`, which is quicker.
        """
        origins: dict[tuple[str, int], Origin] = {}
        variables: dict[str, Array | Coded] = {}
        for own, product in zip(self.names, self.terms):
            if len(own) > intercept:
                variables.update(zip(own, product))
        sample = self._sample() if variables else slice(0)
        for name, part in variables.items():
            far = {} if isinstance(part, Coded) else _far_middles(part[sample])
            if far and (found := derivatives(layout_of(self.terms, self.names), name)):
                origins |= {(name, column): Origin(middle, found[column]) for column, middle in far.items()}
        return origins

    def move_to(self, origins: Origins) -> None:
        """Measure the variables from these origins."""
        if origins:
            self._arrange(measured_from(origins, self.terms, self.names))

    def centre(self) -> Array:
        """Shift the columns that lie far from zero, such as years, and return the shift.

        Those are the ones whose values are within a factor of two of their middle. They are the columns
        that lose digits in a solve, and by Sterbenz's lemma they are the ones whose shift is exact.
        """
        values = self._fill(self._dense_terms, self._sample())
        shift = np.zeros(self.columns)
        if len(values):
            low, high = np.minimum.reduce(values), np.maximum.reduce(values)
            half_range = 0.5 * high - 0.5 * low
            middle = low + half_range
            shift[self._dense_places] = middle * (2 * half_range <= abs(middle))
        # Not the intercept, which absorbs the other shifts; nor factors, whose zeros are worth keeping.
        for product, start, width in self._dense_terms:
            if Coded in map(type, product):
                shift[start : start + width] = 0.0
        shift[0] = 0.0
        self.shift = shift if np.count_nonzero(shift) else None
        return shift

    def slices(self, width: int = 0) -> Iterator[slice]:
        """Cut the rows into blocks, small enough for a result `width` columns wide too."""
        width = max(width, sum(term[2] for term in self._dense_terms), 1)
        # Adding up a block's tables should cost less than making them.
        cells = BLOCK_CELLS if not self._tabulated else min(max(2 * BLOCK_CELLS, self.columns**2), 4_000_000)
        step = max(cells // width, 1024)
        return (slice(start, min(start + step, self.rows)) for start in range(0, self.rows, step))

    def _fill(self, terms: list[tuple[Product, int, int]], rows: RowSelection) -> Array:
        height = len(range(*rows.indices(self.rows))) if isinstance(rows, slice) else len(rows)
        block = np.empty((height, sum(term[2] for term in terms)), order="F")
        start = 0
        for product, _, width in terms:
            is_plain = len(product) == 1 and type(product[0]) is np.ndarray
            block[:, start : start + width] = product[0][rows] if is_plain else _expand(product, rows)  # type: ignore[index]
            start += width
        return block

    def _scaled(self, block: Array, rows: RowSelection, places: Array | slice) -> Array:
        if self.shift is not None:
            block -= self.shift[places]
        if self.root_weights is not None:
            block *= self.root_weights[rows, None]
        return block

    def dense(self, rows: RowSelection = slice(None)) -> Array:
        """These rows, with every column."""
        block = self._scaled(self._fill(self._terms, rows), rows, slice(None))
        return block if self.mixing is None else matmul(block, self.mixing)

    def _dense_part(self, rows: slice) -> Array:
        return self._scaled(self._fill(self._dense_terms, rows), rows, self._dense_places)

    def _entries(self, rows: slice) -> list[_Entry]:
        """S for these rows, for all the tabulated terms side by side."""
        entries, first = [], 0
        for term in self._tabulated:
            for cell, value in term.entries(rows, self.root_weights):
                entries.append(_Entry(slice(first, first + term.cells), term.cells, cell, value))
                first += term.cells
        return entries

    def cross_product(self) -> Array:
        """X'X, before any mixing."""
        cells = self._coding.shape[0] if self._tabulated else 0
        width = sum(term[2] for term in self._dense_terms)
        dense, mixed, table = np.zeros((width, width)), np.zeros((cells, width)), np.zeros((cells, cells))
        diagonal = np.zeros(cells)
        for rows in self.slices():
            block, entries = self._dense_part(rows), self._entries(rows)
            dense += upper_cross_product(block)
            for i, entry in enumerate(entries):
                mixed[entry.columns] += entry.totals(block)
                diagonal[entry.columns] += np.bincount(entry.cell, _product(entry.value, entry.value), entry.size)
                for other in entries[i + 1 :]:
                    table[entry.columns, other.columns] += entry.table(other)
        dense += np.triu(dense, 1).T
        if not self._tabulated:
            return dense

        table += table.T
        np.fill_diagonal(table, diagonal)
        places, coding = self._dense_places, self._coding
        if coding.nnz > 8 * cells:  # Helmert and polynomial codings are full, and BLAS is quicker at those.
            full = coding.toarray()
            gram = matmul(full.T, matmul(table, full))
        else:
            gram = coding.T @ (coding.T @ table).T
        gram[:, places] = coding.T @ mixed
        gram[places] = gram[:, places].T
        gram[np.ix_(np.r_[places], np.r_[places])] = dense
        return gram

    def products(self, b: Array) -> Iterator[tuple[slice, Array]]:
        """X·b, a block of rows at a time."""
        b = b if self.mixing is None else matmul(self.mixing, b)
        for_dense = np.asfortranarray(b[self._dense_places])
        for_cells = self._coding @ b if self._tabulated else b
        for rows in self.slices(b.shape[1]):
            block = matmul(self._dense_part(rows), for_dense)
            for entry in self._entries(rows):
                block += _product(entry.value, for_cells[entry.columns].take(entry.cell, axis=0).T).T
            yield rows, block

    def times(self, b: Array) -> Array:
        """X·b."""
        result = np.empty((self.rows, b.shape[1]))
        for rows, block in self.products(b):
            result[rows] = block
        return result

    def transpose_times(self, rows: slice, e: Array) -> Array:
        """X[rows]'·e."""
        result = np.zeros((self.columns, e.shape[1]))
        if self._tabulated:
            result += self._coding.T @ np.vstack([entry.totals(e) for entry in self._entries(rows)])
        result[self._dense_places] = matmul(self._dense_part(rows).T, e)
        return result if self.mixing is None else matmul(self.mixing.T, result)
