"""The one pass over the rows of a mixed model, which splits the columns at the grouping with most levels.

Each level of that grouping has columns Z₁ = UR, with U orthonormal. Every other column has a part between the levels,
U'x, and a part within them, x − UU'x. The grouping's variances leave the second part alone, and whiten the first by
I + RΣR'. So no large number is taken from another, however large they are.

Arrays with a small matrix or vector for each level have the levels last, so that numpy's loops are long.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from lmpy.common.blas import Array, matmul, triangulate
from lmpy.mixed.elimination import Pattern, level_blocks, product
from lmpy.mixed.terms import Block


class Largest:
    """The weighted grouping with most levels, and [Q, e] split by it.

    Attributes
    ----------
    u, r : U, as sparse rows × (q · levels), and R, as q × q × levels.
    between, within, gram : U'[Q, e] as columns × q × levels; the rows of what is left; and their cross-products.
    """

    def __init__(self, grouping: Block, qe: Array) -> None:
        codes, levels, columns = grouping
        width = columns.shape[1]
        qe = np.ascontiguousarray(qe)
        u = columns.T.copy()
        self.r = np.zeros((width, width, levels))
        for j in range(width):
            for i in range(j):
                self.r[i, j] = np.bincount(codes, u[i] * u[j], levels)
                u[j] -= u[i] * self.r[i, j][codes]
            squares = np.bincount(codes, u[j] ** 2, levels)
            # A level with too few distinct rows leaves only rounding error of this column.
            is_kept = squares > 1e-18 * np.sum(self.r[:j, j] ** 2, axis=0)
            self.r[j, j] = np.sqrt(squares) * is_kept
            u[j] *= np.divide(1, self.r[j, j], out=np.zeros(levels), where=is_kept)[codes]
        self.u = _sparse_rows(u.T, (codes + levels * np.arange(width)[:, None]).T, width * levels)
        between = self.u.T @ qe
        self.between = np.ascontiguousarray(between.T).reshape(-1, width, levels)
        self.within = self.u @ between
        np.subtract(qe, self.within, out=self.within)
        self.gram = matmul(self.within.T, self.within)

    @cached_property
    def triangle(self) -> Array:
        """A few rows with the same cross-products as `within`, to all their digits."""
        return triangulate(self.within)


class Rest:
    """The columns Z₂ of the other weighted groupings, split by the largest.

    Attributes
    ----------
    between, stacks : U'Z₂ as a sparse matrix, and on each stack of fronts, as clusters × levels × q × border.
    values, times_within : the flat array of Z₂'s cross-products within the levels, and what multiplies by them.
    with_qe : their cross-products with [Q, e] there.
    negligible : for each grouping, a variance that cannot be told from zero.
    """

    def __init__(self, groupings: Sequence[Block], largest: Largest) -> None:
        self.largest = largest
        self.pattern = pattern = Pattern(groupings)
        self.z = _sparse_rows(np.hstack([each.columns for each in groupings[1:]]), pattern.effects, pattern.size)
        transposed = self.z.T.tocsr()
        self.between = (transposed @ largest.u).T.tocsr()
        self.stacks = [self._on_fronts(fronts.levels, fronts.border) for fronts in pattern.fronts[0]]
        gram = (transposed @ self.z).tocoo()
        self.values = -self._products(self.stacks)
        self.values[pattern.place(gram.row.astype(np.int64) * pattern.size + gram.col)] += gram.data
        # A column that is constant in each level, as where the factors are nested, leaves only rounding error.
        squares = gram.diagonal()
        self.varies = self.values[pattern.diagonal] > 1e-12 * squares
        for fronts, places in zip(pattern.fronts[0], pattern.places[0]):
            if not (varies := self.varies[fronts.border]).all():
                self.values[places[~(varies[:, :, None] & varies[:, None, :])]] = 0
        self.times_within = pattern.multiplier(self.values)
        self.with_qe = self.varies[:, None] * (transposed @ largest.within)
        self.negligible = [1e-30 / (each.max() or 1) for each in np.split(squares, pattern.starts[1:-1])]

    def gram(self, whitener: Array) -> Array:
        """Return the flat array of Z₂'V₁⁻¹Z₂, where V₁ has only the largest grouping, whose `whitener` is given."""
        by_level = whitener.transpose(2, 0, 1)
        stacks = zip(self.pattern.fronts[0], self.stacks)
        return self.values + self._products([np.einsum("clab,clbi->clai", by_level[f.levels], b) for f, b in stacks])

    def spread(self, covariance: Array) -> Array:
        """Return each level's block of the covariance of U'Z₂b, given the flat array of the covariance of b."""
        blocks = np.empty(self.largest.r.shape[::-1])
        for fronts, places, stack in zip(self.pattern.fronts[0], self.pattern.places[0], self.stacks):
            rows = _rows(stack)
            blocks[fronts.levels] = level_blocks(product(rows, covariance.take(places)), rows, stack.shape[2])
        return blocks.transpose(1, 2, 0)

    def residuals(self, effects: Array) -> Array:
        """Return rows with the cross-products of [Q, e] − Z₂b within the levels, to all their digits."""
        if not self.varies.any():
            return self.largest.triangle
        return self.largest.within - (self.z @ effects - self.largest.u @ (self.between @ effects))

    def _on_fronts(self, levels: Array, border: Array) -> Array:
        width, _, count = self.largest.r.shape
        rows, columns = np.broadcast_arrays(
            levels[:, :, None, None] + count * np.arange(width)[:, None], border[:, None, None]
        )
        if border.shape == (1, self.pattern.size):
            return self.between[rows[..., 0].ravel()].toarray().reshape(rows.shape)
        return np.asarray(self.between[rows.flatten(), columns.flatten()] if rows.size else []).reshape(rows.shape)

    def _products(self, stacks: Sequence[Array]) -> Array:
        values = np.zeros(self.pattern.length)
        for places, stack in zip(self.pattern.places[0], stacks):
            rows = _rows(stack)
            np.add.at(values, places.ravel(), product(rows.swapaxes(1, 2), rows).ravel())
        return values


def _rows(stack: Array) -> Array:
    clusters, levels, width, border = stack.shape
    return stack.reshape(clusters, levels * width, border)


def _sparse_rows(values: Array, places: Array, size: int) -> sparse.csr_array:
    """Return the sparse matrix with `size` columns that has each row's values in that row's places."""
    starts = np.arange(0, values.size + 1, values.shape[1])
    return sparse.csr_array((values.ravel(), places.ravel(), starts), shape=(len(values), size))
