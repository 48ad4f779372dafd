"""Projecting on terms that have a column for each of very many groups, without building those columns.

A term such as `subject` or `subject:days` is a `Grouped`: each row's group, and its values there. Terms with many
groups usually fall into small sets of rows that share no group, such as the rows of one subject. Each set gets its
own orthonormal basis, so the basis Q of them all is sparse. A term that would join the sets, such as `item` in
`subject + item`, is kept out of Q and is regressed on afterwards. For one factor the projection is the group means:

>>> import numpy as np
>>> from lmpy.linalg.projection import Grouped, Projection
>>> subject = Grouped(np.array([0, 0, 1, 1]))
>>> Projection([subject], np.ones(4)).of(np.array([[1.0], [3.0], [10.0], [20.0]])).ravel().round(9).tolist()
[2.0, 2.0, 15.0, 15.0]
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.linalg
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lmpy.common.blas import Array, matmul, triangulate
from lmpy.common.errors import DataError
from lmpy.linalg.separate import triangulate_separately

# The most numbers that a projection may hold, beyond a few for each row.
MAX_CELLS = 100_000_000


@dataclass(eq=False)
class Grouped:
    """The columns of `values`, or a column of ones, for each group. `codes` run from 0 and skip none."""

    codes: Array
    values: Array | None = None

    @cached_property
    def groups(self) -> int:
        """The number of groups."""
        return int(self.codes.max()) + 1

    @property
    def width(self) -> int:
        """The number of columns, over all the groups."""
        return self.groups * (1 if self.values is None else self.values.shape[1])

    def spans_groups_of(self, other: "Grouped") -> bool:
        """Return whether each of the other's groups is a union of these, so that these columns span its indicator."""
        if self.values is not None or self.groups < other.groups:
            return False
        within = np.empty(self.groups, np.intp)
        within[self.codes] = other.codes
        return np.array_equal(within[self.codes], other.codes)

    def centred(self) -> "Grouped":
        """Return the term with its values measured from each group's first, so a distant origin costs no digits."""
        assert self.values is not None
        first = np.unique(self.codes, return_index=True)[1]
        return Grouped(self.codes, self.values - self.values[first][self.codes])

    def entries(self, root_weights: Array) -> tuple[Array, Array]:
        """Return the columns in which each row has a value, and those values. Each column has length 1 or 0."""
        values = np.ones((len(self.codes), 1)) if self.values is None else self.values
        values = values / np.maximum(np.abs(values).max(axis=0), 1e-300) * root_weights[:, None]
        columns = self.codes[:, None] * values.shape[1] + np.arange(values.shape[1])
        lengths = np.sqrt(np.bincount(columns.ravel(), values.ravel() ** 2))
        return columns, values / np.where(lengths, lengths, 1.0)[columns]


def cross_codes(factors: Sequence[Array], rows: int) -> Array:
    """Return a code from 0 for each combination of the factors' codes that occurs."""
    codes = np.zeros(rows, np.intp)
    for factor in factors:
        codes = codes * (int(factor.max()) + 1) + factor
        if codes.max() < 8 * rows:  # Counting is quicker than sorting.
            codes = (np.cumsum(np.bincount(codes) > 0) - 1)[codes]
        else:
            codes = np.unique(codes, return_inverse=True)[1]
    return codes


class Projection:
    """The orthogonal projection on √w times the columns of some terms.

    With Q the sparse basis, and N the other terms' columns, it is QQᵀ + M(MᵀM)⁺Mᵀ, where M = N − QQᵀN.
    """

    def __init__(self, terms: Sequence[Grouped], root_weights: Array) -> None:
        terms = sorted(_maximal(terms), key=lambda term: -term.width)
        count, sets = _cheapest_split(terms)
        self._q = _basis(terms[:count], sets, root_weights)
        self._others = _as_sparse(terms[count:], root_weights) if terms[count:] else None
        self.rank: int = self._q.shape[1]
        if self._others is not None:
            shared = self._q.T @ self._others
            values, vectors = scipy.linalg.eigh((self._others.T @ self._others - shared.T @ shared).toarray())
            kept = values > 1e-10
            self._inverse_root = vectors[:, kept] / np.sqrt(values[kept])
            self.rank += int(kept.sum())

    def of(self, z: Array) -> Array:
        """Return the projection of each column of z."""
        projected = self._q @ (self._q.T @ z)
        if self._others is not None:
            for _ in range(2):  # The second pass restores the digits that the cross-product lost.
                totals = self._others.T @ (z - projected)
                step = self._others @ matmul(self._inverse_root, matmul(self._inverse_root.T, totals))
                projected += step - self._q @ (self._q.T @ step)
        return projected


def successive_triangles(
    z: Array, terms: Sequence[Grouped], root_weights: Array, responses: int = 1
) -> Iterator[tuple[int, Array]]:
    """Yield the dimension that each term adds, and the triangle of z there; and last, those of what is left.

    With Pₛ the projection on the first s terms, that is the triangle of (Pₛ − Pₛ₋₁)·z. It overwrites z. Several
    responses, which are the last columns of z, are reduced separately.
    """
    reduced = triangulate if responses == 1 else partial(triangulate_separately, responses=responses)
    rank = 0
    for count in range(1, len(terms) + 1):
        projection = Projection(terms[:count], root_weights)
        part = projection.of(z)
        z -= part
        z -= projection.of(z)  # A large mean leaves a rounding error that would pass for a part of the next term's.
        yield projection.rank - rank, reduced(part)
        rank = projection.rank
    yield len(z) - rank, reduced(z)


def _maximal(terms: Sequence[Grouped]) -> list[Grouped]:
    """Return terms with the same span, without any factor that another one subdivides."""
    kept: list[Grouped] = []
    for term in sorted(terms, key=lambda term: (term.values is not None, -term.groups)):
        if not any(other.spans_groups_of(term) for other in kept):
            kept.append(term)
        elif term.values is not None:
            kept.append(term.centred())
    return kept


def _cheapest_split(terms: Sequence[Grouped]) -> tuple[int, Array]:
    """Return how many of the terms to put in Q so as to hold the fewest numbers, and each row's set for those."""
    sets = terms[0].codes
    choices = []
    for count, term in enumerate(terms, 1):
        sets = sets if count == 1 else _connected(sets, term.codes)
        rows = np.bincount(sets)
        columns = np.zeros(int(sets.max()) + 1)
        for included in terms[:count]:
            set_of_group = np.empty(included.groups, np.intp)
            set_of_group[included.codes] = sets
            columns += np.bincount(set_of_group) * (included.width // included.groups)
        left_out = sum(other.width for other in terms[count:])
        choices.append((float((rows * columns).sum()) + left_out**2, count, sets))
    cells, count, sets = min(choices, key=lambda choice: choice[:2])
    if cells > MAX_CELLS + 100 * len(sets):
        raise DataError(
            "Error() crosses factors that each have too many levels. If one lies within another, write a/b. "
            "If they are crossed, as subjects and items are, average over one of them."
        )
    return count, sets


def _connected(first: Array, second: Array) -> Array:
    """Return each row's connected set, where rows that share a group of either kind are joined."""
    start = int(first.max()) + 1
    size = start + int(second.max()) + 1
    graph = sparse.coo_matrix((np.ones(len(first), bool), (first, start + second)), (size, size))
    return connected_components(graph, directed=False)[1][first].astype(np.intp)


def _entries(terms: Sequence[Grouped], root_weights: Array) -> tuple[Array, Array]:
    """Return the columns and values of each row, as `Grouped.entries` does, for several terms side by side."""
    starts = np.cumsum([0, *(term.width for term in terms)])
    columns, values = zip(*(term.entries(root_weights) for term in terms))
    return np.hstack([of_term + start for of_term, start in zip(columns, starts)]), np.hstack(values)


def _as_sparse(terms: Sequence[Grouped], root_weights: Array) -> Any:
    """Return the terms' weighted columns, each of length 1 or 0, as a sparse matrix."""
    columns, values = _entries(terms, root_weights)
    starts = np.arange(0, columns.size + 1, columns.shape[1])
    return sparse.csr_matrix((values.ravel(), columns.ravel(), starts), (len(columns), sum(t.width for t in terms)))


def _places(sets: Array) -> tuple[Array, Array, Array]:
    """Return the order that sorts items by set, each set's start in that order, and each set's size."""
    sizes = np.bincount(sets)
    return np.argsort(sets, kind="stable"), np.cumsum(sizes) - sizes, sizes


def _basis(terms: Sequence[Grouped], sets: Array, root_weights: Array) -> Any:
    """Return a sparse orthonormal basis of the terms' columns. Sets of one shape are decomposed together."""
    if len(terms) == 1 and terms[0].values is None:
        return _as_sparse(terms, root_weights)
    columns, values = _entries(terms, root_weights)
    set_of_column = np.empty(sum(term.width for term in terms), np.intp)
    set_of_column[columns] = sets[:, None]
    row_order, row_starts, heights = _places(sets)
    order, starts, widths = _places(set_of_column)
    place_in_set = np.empty_like(order)
    place_in_set[order] = np.arange(len(order)) - starts[set_of_column[order]]

    shapes = cross_codes([heights, widths], len(heights))
    pieces = []
    for alike in np.split(np.argsort(shapes, kind="stable"), np.cumsum(np.bincount(shapes))[:-1]):
        rows = row_order[row_starts[alike, None] + np.arange(heights[alike[0]])]
        blocks = np.zeros((*rows.shape, widths[alike[0]]))
        np.put_along_axis(blocks, place_in_set[columns[rows]], values[rows], axis=2)
        # Most sets repeat a few patterns, and each pattern is decomposed once.
        as_bytes = blocks.reshape(len(blocks), -1).view(f"V{blocks[0].nbytes}")[:, 0]
        _, first, pattern = np.unique(as_bytes, return_index=True, return_inverse=True)
        vectors, singular_values, _ = np.linalg.svd(blocks[first], full_matrices=False)
        block, vector = np.nonzero(singular_values[pattern] > 1e-9)
        entries = vectors[pattern[block], :, vector].ravel(), rows[block].ravel()
        pieces.append(sparse.csc_matrix((*entries, np.arange(len(block) + 1) * rows.shape[1]), (len(sets), len(block))))
    return sparse.hstack(pieces, "csc")
