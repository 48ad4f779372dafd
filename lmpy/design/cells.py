"""Cells, which are combinations of the levels of some columns, and the weight of the fitted rows in each.

Only the cells that occur are listed, so twenty factors need not mean millions of cells.

>>> rows = Cells({"a": np.array([0, 1, 0]), "b": np.array([0, 1, 0])}, 3)
>>> counts = CellCounts.of({"a": ("no", "yes"), "b": ("low", "high")}, rows, np.ones(3))
>>> counts.cells.codes["a"].tolist(), counts.weights.tolist()
([0, 1], [2.0, 1.0])
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lmpy.common.blas import Array


@dataclass(frozen=True, eq=False)
class Cells:
    """A list of cells. For each column, `codes` has the position of each cell's level, or -1 if it is missing."""

    codes: dict[str, Array]
    size: int

    def take(self, rows: Array) -> "Cells":
        return Cells({name: codes[rows] for name, codes in self.codes.items()}, len(rows))

    def only(self, names: Iterable[str]) -> "Cells":
        return Cells({name: self.codes[name] for name in names}, self.size)

    def groups(self) -> Array:
        """Number the cells from 0 in order of appearance, so that equal cells share a number."""
        key = np.zeros(self.size, np.int64)
        span = 1
        if self.size <= 1 or not self.codes:
            return key
        for codes in self.codes.values():
            levels = int(codes.max(initial=0)) + 2
            if span * levels >= 2**62:
                key = pd.factorize(key)[0].astype(np.int64)
                span = self.size
            key *= levels
            key += codes
            span *= levels
        return pd.factorize(key)[0]

    def distinct(self) -> tuple["Cells", Array]:
        """Return each cell once, and where each of the original cells is among those."""
        groups = self.groups()
        if self.size <= 1:
            return self, groups
        return self.take(first_rows(groups)), groups

    def stacked(self, other: "Cells") -> "Cells":
        """Return these cells and then the others, in the columns that both have."""
        shared = (name for name in self.codes if name in other.codes)
        return Cells({name: np.append(self.codes[name], other.codes[name]) for name in shared}, self.size + other.size)

    def matches(self, other: "Cells") -> tuple[Array, Array]:
        """Return the positions, here and in `other`, of every pair of cells that agree in the columns of both."""
        if self.codes.keys().isdisjoint(other.codes):
            return np.divmod(np.arange(self.size * other.size), other.size)
        these, others = np.split(self.stacked(other).groups(), [self.size])
        order = np.argsort(others, kind="stable")
        start, stop = (np.searchsorted(others[order], these, side) for side in ("left", "right"))
        left = np.repeat(np.arange(self.size), stop - start)
        return left, order[start[left] + np.arange(len(left)) - np.searchsorted(left, left)]

    def join(self, other: "Cells") -> tuple["Cells", Array, Array]:
        """Return a cell for each pair that `matches` finds, with the columns of both, and the pairs' positions."""
        left, right = self.matches(other)
        return Cells(self.take(left).codes | other.take(right).codes, len(left)), left, right


def first_rows(groups: Array) -> Array:
    """Return where each group first occurs, for groups that are numbered in order of appearance."""
    return np.searchsorted(np.maximum.accumulate(groups), np.arange(groups.max(initial=-1) + 1))


@dataclass(frozen=True, eq=False)
class CellCounts:
    """The cells that have some weight, with the names of their levels. Without prior weights, each row counts 1."""

    levels: dict[str, tuple[str, ...]]
    cells: Cells
    weights: Array

    @classmethod
    def of(cls, levels: dict[str, tuple[str, ...]], rows: Cells, weights: Array | None) -> "CellCounts":
        """Add up the weights of the rows in each cell."""
        if not rows.codes:  # All the rows are in one cell.
            return cls(levels, Cells({}, 1), np.array([rows.size if weights is None else weights.sum()], float))
        groups = rows.groups()
        totals = np.bincount(groups, weights).astype(float)
        return cls(levels, rows.take(first_rows(groups)[totals > 0]), totals[totals > 0])

    def merge(self, other: "CellCounts", names: Sequence[str]) -> "CellCounts":
        """Return the counts of both sets of rows, by the named columns alone."""
        levels = {name: tuple(dict.fromkeys(self.levels[name] + other.levels[name])) for name in names}
        codes = {name: other.codes_in(name, levels[name]) for name in names}
        both = self.cells.stacked(Cells(codes, other.cells.size))
        return CellCounts.of(levels, both, np.append(self.weights, other.weights))

    def codes_in(self, name: str, levels: Sequence[str]) -> Array:
        """Return the position among `levels` of each cell's level in the named column, or -1."""
        place = {level: i for i, level in enumerate(levels)}
        return np.array([*(place.get(level, -1) for level in self.levels[name]), -1], np.int32)[self.cells.codes[name]]
