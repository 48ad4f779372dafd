"""D'WD for the dummies D of some factors, as cross-tabulations, with the largest factor eliminated.

Let D₁ be the dummies of the largest factor and D₂ those of the rest. D₁'WD₁ is a diagonal N of counts, so with the
table C = D₁'WD₂, the normal equations for the rest have the matrix S = D₂'WD₂ − C'N⁻¹C, a Schur complement.
Of three workers in two firms, only the first has worked in both, and S holds that one link:

>>> import numpy as np
>>> from lmpy.linalg.absorb.tables import cross_tabulate
>>> worker, firm = np.array([0, 0, 1, 2]), np.array([0, 1, 0, 1])
>>> cross_tabulate([worker, firm], [3, 2], None).schur_complement.toarray()
array([[ 0.5, -0.5],
       [-0.5,  0.5]])
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from lmpy.common.blas import Array, matmul


@dataclass
class Tables:
    """The blocks of D'WD. The levels of all the factors are numbered in one sequence, in the factors' order.

    Attributes
    ----------
    sizes : each factor's number of levels. The first of the largest is eliminated.
    counts : the total weight of every level.
    cross : C, with a row for each level of the largest factor and a column for each other level. It may be sparse.
    among_rest : D₂'WD₂, which is sparse.
    """

    sizes: tuple[int, ...]
    counts: Array
    cross: Any
    among_rest: Any

    @property
    def largest(self) -> int:
        """The position of the largest factor, which is the one that is eliminated."""
        return self.sizes.index(max(self.sizes))

    @property
    def places(self) -> list[slice]:
        """The slice of each factor's levels in the sequence."""
        return [slice(end - size, end) for size, end in zip(self.sizes, np.cumsum(self.sizes).tolist())]

    @property
    def eliminated(self) -> slice:
        """The levels of the largest factor."""
        return self.places[self.largest]

    @property
    def rest(self) -> Array:
        """The levels of the other factors."""
        return np.r_[: self.eliminated.start, self.eliminated.stop : len(self.counts)]

    @property
    def total_weight(self) -> float:
        """The sum of the rows' weights."""
        return float(self.counts[self.eliminated].sum())

    @cached_property
    def reciprocals(self) -> Array:
        """N⁻¹ as a column, with zero for a level of no weight."""
        counts = self.counts[self.eliminated]
        return np.divide(1.0, counts, out=np.zeros(len(counts)), where=counts > 0)[:, None]

    def __post_init__(self) -> None:
        self.cross = self.cross if isinstance(self.cross, np.ndarray) else sparse.csr_array(self.cross)

    @cached_property
    def _is_full(self) -> Array:
        """A mask of the columns of a sparse C with so few zeros, as for years, that they are quicker as an array."""
        return np.bincount(self.cross.indices, minlength=self.cross.shape[1]) > self.cross.shape[0] / 4

    @property
    def schur_size(self) -> int:
        """A rough bound on the entries of S. Each level of the largest factor links all those that it meets."""
        if isinstance(self.cross, np.ndarray):
            return self.cross.shape[1] ** 2
        met = np.maximum(np.diff(self.cross.indptr) - np.count_nonzero(self._is_full), 0.0)
        return int(min(np.sum(met**2), self.cross.shape[1] ** 2))

    def schur_times(self, v: Array) -> Array:
        """Return S·v, without S."""
        return self.among_rest @ v - times(self.cross.T, times(self.cross, v) * self.reciprocals)

    def _through_largest(self) -> Any:
        """Return C'N⁻¹C."""
        if isinstance(self.cross, np.ndarray):
            return sparse.csr_array(times(self.cross.T, self.cross * self.reciprocals))
        full, thin = np.flatnonzero(self._is_full), np.flatnonzero(~self._is_full)
        c = self.cross[:, thin] if len(full) else self.cross
        shares = sparse.csr_array(
            (c.data * np.repeat(self.reciprocals, np.diff(c.indptr)), c.indices, c.indptr), c.shape
        )
        product = sparse.csr_array(c.T) @ shares
        if not len(full):
            return product
        dense = self.cross[:, full].toarray()
        side = sparse.csr_array(shares.T @ dense)
        corner = sparse.csr_array(times(dense.T, dense * self.reciprocals))
        order = np.argsort(np.append(thin, full))
        return sparse.csr_array(sparse.bmat([[product, side], [side.T.tocsr(), corner]], "csr"))[order][:, order]

    @cached_property
    def schur_complement(self) -> Any:
        """The sparse S."""
        s = sparse.csr_array(self.among_rest - self._through_largest())
        # The diagonal has cancelled. But each factor's part of a row adds up to zero, which gives it exactly.
        sizes = np.delete(self.sizes, self.largest)
        factor = np.repeat(np.arange(len(sizes)), sizes)
        row = np.repeat(np.arange(s.shape[0]), np.diff(s.indptr))
        s.data[row == s.indices] = 0.0
        diagonal = -np.bincount(row, s.data * (factor[row] == factor[s.indices]), s.shape[0]).astype(float)
        return s + diagonal_matrix(diagonal)

    def batches(self, columns: int) -> list[slice]:
        """Cut the columns of some effects into runs, so that working on one takes little memory."""
        step = max(250_000 // len(self.counts), 6)
        return [slice(start, start + step) for start in range(0, columns, step)]

    def times(self, effects: Array) -> Array:
        """Return D'WD·effects."""
        first = self.eliminated
        rest = self.rest
        totals = self.counts[:, None] * effects
        totals[first] += times(self.cross, effects[rest])
        totals[rest] = times(self.cross.T, effects[first]) + self.among_rest @ effects[rest]
        return totals


def diagonal_matrix(values: Array) -> Any:
    """Return the sparse matrix that has these values on its diagonal."""
    return sparse.csr_array((values, np.arange(len(values)), np.arange(len(values) + 1)), (len(values), len(values)))


def times(a: Any, b: Array) -> Array:
    """Return a·b for a table that may be sparse.

    A long, thin product goes in pieces too small to wake the threads of BLAS, which would cost more than they give.
    """
    if not isinstance(a, np.ndarray):
        return a @ b
    long = max(a.shape)
    step = 200_000 // max(min(a.shape) * b.shape[1], 1)
    if not 256 <= step < long:
        return matmul(a, b)
    product = np.zeros((len(a), b.shape[1]), order="F")
    for piece in (slice(start, start + step) for start in range(0, long, step)):
        if len(a) == long:
            product[piece] = a[piece] @ b
        else:
            product += a[:, piece] @ b[piece]
    return product


def table(a: Array, b: Array, shape: tuple[int, int], weights: Array | None) -> Any:
    """Return the total weight of each pair of levels. It is sparse unless there are about as many rows as pairs."""
    if shape[0] * shape[1] <= 2 * len(a):
        pairs = a * shape[1]
        pairs += b
        return np.bincount(pairs, weights, shape[0] * shape[1]).reshape(shape).astype(float, copy=False)
    values = np.ones(len(a)) if weights is None else weights
    return sparse.csr_array((values, (a.astype(np.int32), b.astype(np.int32))), shape)


def _as_sparse(values: Any) -> Any:
    """Return a table as a sparse one. For an array with few zeros, this is several times quicker than scipy."""
    if not isinstance(values, np.ndarray):
        return values
    rows, width = values.shape
    columns = np.tile(np.arange(width, dtype=np.int32), rows)
    starts = np.arange(0, values.size + 1, width, dtype=np.int32)
    every = sparse.csr_array((values.ravel(), columns, starts), values.shape)
    every.eliminate_zeros()
    return every


def cross_tabulate(codes: Sequence[Array], sizes: Sequence[int], weights: Array | None) -> Tables:
    """Return the tables of these rows, whose weights must all be positive if links are to be found."""
    sizes = tuple(map(int, sizes))
    first = sizes.index(max(sizes))
    rest = [i for i in range(len(sizes)) if i != first]
    counts = [np.bincount(factor, weights, size).astype(float) for factor, size in zip(codes, sizes)]
    if not rest:
        return Tables(sizes, counts[0], np.zeros((sizes[0], 0)), sparse.csr_array((0, 0)))

    def pair(i: int, j: int) -> Any:
        return table(codes[i], codes[j], (sizes[i], sizes[j]), weights)

    parts = [pair(first, j) for j in rest]
    if len(parts) == 1:
        cross = parts[0]
    elif all(isinstance(part, np.ndarray) for part in parts):
        cross = np.hstack(parts)
    else:
        cross = sparse.csr_array(sparse.hstack([_as_sparse(part) for part in parts], "csr"))
    blocks = {(i, j): sparse.csr_array(pair(i, j)) for i in rest for j in rest if i < j}
    blocks |= {(j, i): block.T for (i, j), block in blocks.items()} | {(i, i): diagonal_matrix(counts[i]) for i in rest}
    among_rest = sparse.csr_array(sparse.bmat([[blocks[i, j] for j in rest] for i in rest], "csr"))
    return Tables(sizes, np.concatenate(counts), cross, among_rest)
