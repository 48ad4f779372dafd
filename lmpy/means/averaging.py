"""The weights with which a marginal mean averages the reference grid.

They are a product of small tables, each giving the shares of some axes' levels given those of other axes. A nested
factor has a table given the factors that it is nested in. Weights from the counts are one table. An axis that is in
no table has equal shares, whatever the other axes are.

>>> classes = Cells({"school": np.array([0, 0, 1]), "class": np.array([0, 1, 2])}, 3)
>>> Shares.of(classes, np.ones(3), given=["school"], over=["class"]).shares.tolist()
[0.5, 0.5, 1.0]
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from lmpy.common.blas import Array
from lmpy.design.cells import Cells

MeanWeights: TypeAlias = Literal["equal", "proportional", "cells"]


@dataclass(frozen=True)
class Shares:
    """The share of each combination of the axes `over`. They add up to 1 for each combination of those `given`."""

    given: list[str]
    over: list[str]
    cells: Cells
    shares: Array

    @classmethod
    def of(cls, cells: Cells, weights: Array, given: list[str], over: list[str]) -> "Shares":
        """Give each combination a share in proportion to the total weight of the cells that have it."""
        distinct, positions = cells.only([*given, *over]).distinct()
        totals = np.bincount(positions, weights)
        groups = distinct.only(given).groups()
        return cls(given, over, distinct, totals / np.bincount(groups, totals)[groups])


def needed_for(tables: Sequence[Shares], axes: Iterable[str]) -> list[Shares]:
    """Return the tables that bear on these axes, each summed over the axes that do not matter."""
    wanted = set(axes)
    needed = []
    for table in reversed(tables):
        if over := [name for name in table.over if name in wanted]:
            needed.append(table if over == table.over else Shares.of(table.cells, table.shares, table.given, over))
            wanted.update(table.given)
    return needed[::-1]


def spread(start: Cells, tables: Sequence[Shares]) -> tuple[Cells, Array, Array]:
    """Return the points of the grid that the cells in `start` average, with each point's cell and its weight."""
    points = start
    owners = np.arange(start.size)
    weights = np.ones(start.size)
    for table in tables:
        points, left, right = points.join(table.cells)
        owners = owners[left]
        weights = weights[left] * table.shares[right]
    return points, owners, weights
