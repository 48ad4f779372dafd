"""The triangle: all that a least-squares fit needs to remember of its rows.

If √w·[X, Y] = QR, then R has the same column lengths and angles as the data, in a square whose side is
the number of columns. Any regression of those columns on one another can be done on R in their place. Two
sets of rows merge by stacking their triangles and triangulating again, so a fit in memory, in chunks and on
a cluster are the same computation.

>>> import numpy as np
>>> from lmpy.linalg.matrix import LazyMatrix
>>> from lmpy.linalg.solve import to_triangle
>>> xy = np.array([[1.0, 2.0], [2.0, 3.0], [3.0, 7.0], [4.0, 8.0]])
>>> first, second = (to_triangle(LazyMatrix([(half,)], 2), 1, False) for half in (xy[:2], xy[2:]))
>>> r = first.merge(second).r
>>> np.allclose(r.T @ r, xy.T @ xy)
True
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from lmpy.common.blas import Array, matmul, triangulate
from lmpy.linalg.origin import Layout, Origin, Origins, derivatives, places
from lmpy.linalg.separate import is_joint, triangulate_separately


class Recoding(NamedTuple):
    """The `matrix` M in X_new = X_old·M, with the terms of the two models."""

    matrix: Array
    old: Layout
    new: Layout


@dataclass(frozen=True)
class Triangle:
    """R of √w·([X, Y] − shift), with some variables in X measured from other origins than zero.

    Attributes
    ----------
    r : upper triangular, with the columns of X and then those of Y. For many responses it is in the separate
        form of `separate.py`, with one row below those of X.
    shift : what was taken from each column. Only a model with an intercept has any.
    nobs : how many rows of positive weight went in.
    responses : how many of the columns are Y.
    intercept : whether the first column of X is all ones.
    origins : those of the variables that have one.
    """

    r: Array
    shift: Array
    nobs: int
    responses: int
    intercept: bool
    origins: Origins = field(default_factory=dict)

    @property
    def predictors(self) -> int:
        """The number of columns of X."""
        return self.r.shape[1] - self.responses

    @property
    def x_shift(self) -> Array:
        """The shift of each column of X."""
        return self.shift[: self.predictors]

    @property
    def y_shift(self) -> Array:
        """The shift of each response."""
        return self.shift[self.predictors :]

    def triangulate(self, rows: Array) -> Array:
        """Return the triangle of `rows`, which end in these responses, in this triangle's form: joint or separate."""
        return triangulate(rows) if is_joint(self.r) else triangulate_separately(rows, self.responses)

    def shifted_by(self, shift: Array | float) -> Array:
        """Return R for another shift. A multiple of the intercept changes only the first row."""
        r = self.r.copy()
        r[0] += r[0, 0] * (self.shift - shift)
        return r

    def measured_from(self, origins: Origins) -> "Triangle":
        """Return the triangle for other origins. Moving one down by c multiplies X by I + c·D."""
        if not origins and not self.origins:
            return self
        r = self.r.copy()
        shift = self.shift.copy()
        p = self.predictors
        first = int(self.intercept)
        for key, (_, (columns, margins), _) in {**self.origins, **origins}.items():
            before, after = (side[key].value if key in side else 0.0 for side in (self.origins, origins))
            # Multiples of the intercept go into the shift, where they round nothing else.
            r[:, columns] += (before - after) * matmul(r[:, first:p], margins[first:])
            shift[columns] += (before - after) * (matmul(shift[None, :p], margins)[0] + first * margins[0])
        return replace(self, r=self.triangulate(r) if np.tril(r, -1).any() else r, shift=shift, origins=origins)

    def to_x(self) -> Array:
        """Return U such that X = Z·U, where Z is the predictors as they were reduced."""
        u = np.eye(self.predictors)
        u[0] += self.x_shift
        for value, (columns, margins), _ in self.origins.values():
            u[:, columns] += value * matmul(u, margins)
        return u

    def merge(self, other: "Triangle") -> "Triangle":
        """Return the triangle of both sets of rows."""
        # The set with more weight has the better estimate of the middle of each column.
        is_heavier = self.r[0, 0] >= other.r[0, 0] if self.intercept else self.nobs >= other.nobs
        heavy, light = (self, other) if is_heavier else (other, self)
        light = light.measured_from(heavy.origins)
        rows = light.shifted_by(heavy.shift)
        if is_joint(rows) and is_joint(heavy.r):
            r = triangulate(rows, onto=heavy.r)
        else:
            r = triangulate_separately(rows, self.responses, onto=heavy.r)
        return replace(heavy, r=r, nobs=self.nobs + other.nobs)

    def recoded(self, change: Recoding, intercept: bool) -> "Triangle":
        """Return the triangle that X·M would have given in place of X.

        X_new = X_old·M holds whatever the variables are measured from, so an origin stays if both models allow it.
        """
        old_origins, new_origins = self._shared_origins(change, intercept)
        old = self.measured_from(old_origins)
        m = change.matrix
        p = self.predictors
        if intercept and self.intercept:
            r = old.r
            shift = np.append(old.x_shift @ m, old.y_shift)
        else:
            r = old.shifted_by(0.0)
            shift = np.zeros(m.shape[1] + self.responses)
        r = self.triangulate(np.hstack([matmul(r[:, :p], m), r[:, p:]]))
        return replace(self, r=r, shift=shift, intercept=intercept, origins=new_origins)

    def _shared_origins(self, change: Recoding, intercept: bool) -> tuple[Origins, Origins]:
        """Return the origins that both models allow, as the old model has them and as the new one does."""
        if not change.matrix.size or any(origin.on_dummies for origin in self.origins.values()):
            return {}, {}
        values = {key: origin.value for key, origin in self.origins.items()}
        if not intercept:  # The shift goes with the intercept, but that of a variable's own term can be its origin.
            for term, place in zip(change.old, places(change.old)):
                for name in term if len(term) == 1 else ():
                    values = {(name, j): by for j, by in enumerate(self.shift[place]) if by} | values
        in_old, in_new = {}, {}
        for (name, j), value in values.items():
            new = derivatives(change.new, name)
            old = derivatives(change.old, name) if new else []
            if old:
                in_old[name, j] = Origin(value, old[j])
                in_new[name, j] = Origin(value, new[j])
        return in_old, in_new
