"""The triangle: all that a least-squares fit needs to remember of its rows.

If √w·[X, Y] = QR, then R has the same column lengths and angles as the data, in a square whose side is
the number of columns. Any regression of those columns on one another can be done on R in their place. Two
sets of rows merge by stacking their triangles and triangulating again, so a fit in memory, in chunks and on
a cluster are the same computation.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from lmpy.linalg.blas import Array, matmul, triangulate


@dataclass(frozen=True)
class Triangle:
    """R of √w·([X, Y] − shift).

    Attributes
    ----------
    r : upper triangular, with the columns of X and then those of Y.
    shift : what was taken from each column. Only a model with an intercept has any.
    rows : how many rows of positive weight went in.
    responses : how many of the columns are Y.
    intercept : whether the first column of X is all ones.
    """

    r: Array
    shift: Array
    rows: int
    responses: int
    intercept: bool

    @property
    def predictors(self) -> int:
        return len(self.r) - self.responses

    def shifted_by(self, shift: Array | float) -> Array:
        """R for another shift. A multiple of the intercept changes only the first row."""
        r = self.r.copy()
        r[0] += r[0, 0] * (self.shift - shift)
        return r

    def merge(self, other: "Triangle") -> "Triangle":
        """The triangle of both sets of rows."""
        # The heavier set has the better idea of where the middle of a column is.
        heavy, light = (self, other) if self.r[0, 0] >= other.r[0, 0] else (other, self)
        r = triangulate(light.shifted_by(heavy.shift), onto=heavy.r)
        return replace(heavy, r=r, rows=self.rows + other.rows)

    def recoded(self, change: Array, intercept: bool) -> "Triangle":
        """The triangle that X·change would have given in place of X."""
        change = block_diag(change, np.eye(self.responses))
        if intercept and self.intercept:
            r, shift = self.r, self.shift @ change
        else:
            r, shift = self.shifted_by(0.0), np.zeros(change.shape[1])
        return replace(self, r=triangulate(matmul(r, change)), shift=shift, intercept=intercept)
