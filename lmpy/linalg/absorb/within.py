"""Columns less their effects, made a block of rows at a time.

>>> import numpy as np
>>> from lmpy.linalg.absorb.within import WithinColumns
>>> from lmpy.linalg.matrix import LazyMatrix
>>> x = LazyMatrix([(np.array([[1.0], [3.0], [7.0]]),)], rows=3)
>>> WithinColumns(x, [np.array([0, 0, 1])], [np.array([[2.0], [7.0]])])[:].tolist()
[[-1.0], [1.0], [0.0]]
"""

from collections.abc import Iterator, Sequence
from typing import cast

from lmpy.common.blas import Array, matmul
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.products import RowSelection


class WithinColumns:
    """Z − D·A for an unweighted Z, given each factor's codes and its rows of A. It is indexed like an array."""

    def __init__(self, z: LazyMatrix, codes: Sequence[Array], effects: Sequence[Array]) -> None:
        self.z = z
        self.codes = codes
        self.effects = effects
        self.shape = (z.rows, z.columns)

    def __getitem__(self, rows: RowSelection) -> Array:
        block = self.z.dense(rows)
        for codes, effects in zip(self.codes, self.effects):
            levels = codes[rows]
            if len(levels) < 16 * self.shape[1]:
                block -= effects[levels]
                continue
            for column, of_column in zip(block.T, effects.T):  # A tall block is quicker a column at a time.
                column -= of_column[levels]
        return block


class WithinMatrix(LazyMatrix):
    """√w·(Z − D·A). It remembers the `codes` of its rows, since their predictions need them."""

    def __init__(self, columns: WithinColumns, sqrt_weights: Array | None) -> None:
        super().__init__([(cast(Array, columns),)] if columns.shape[1] else [], columns.shape[0], sqrt_weights)
        self.within = columns
        self.codes = columns.codes

    def times_in_blocks(self, b: Array) -> Iterator[tuple[slice, Array]]:
        """Yield √w·(Z − D·A)·b, a block of rows at a time."""
        if 2 * b.shape[1] > self.columns:
            yield from super().times_in_blocks(b)
            return
        # For a narrow b, Z·b − D·(A·b) has less to look up, and leaves the terms of many cells unexpanded.
        effects = [matmul(of_factor, b) for of_factor in self.within.effects]
        for rows, block in self.within.z.times_in_blocks(b):
            for codes, of_factor in zip(self.codes, effects):
                block -= of_factor.take(codes[rows], axis=0)
            yield rows, block if self.sqrt_weights is None else block * self.sqrt_weights[rows, None]
