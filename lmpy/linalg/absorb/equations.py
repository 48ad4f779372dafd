"""Solving the normal equations of the dummies, D'WD·a = t, for the effects a of columns with totals t = D'W·z.

With the largest factor eliminated (see `tables.py`), what is left is S·a₂ = t₂ − C'N⁻¹t₁, and a₁ = N⁻¹(t₁ − C·a₂).
Where levels are well linked, conjugate gradients solve that in a few dozen products with S. Where they form
chains the iteration crawls, but S is then nearly banded, and a sparse factorisation is quick.

>>> import numpy as np
>>> from lmpy.linalg.absorb.equations import Equations
>>> from lmpy.linalg.absorb.tables import cross_tabulate
>>> tables = cross_tabulate([np.array([0, 0, 1])], [2], None)
>>> Equations(tables, redundant=np.array([], int)).solve(np.array([[6.0], [5.0]]))
array([[3.],
       [5.]])
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from lmpy.common.blas import Array, invert_triangle, matmul
from lmpy.common.errors import DataError
from lmpy.linalg.absorb.tables import Tables, diagonal_matrix, times

# The iteration stops when it has cut the residual by this much.
TOLERANCE = 1e-13

# A factorisation of fewer operations than this is quicker than iterating.
QUICK_WORK = 2e8

# The iterations to try before a factorisation that may be slow.
PATIENCE = 1000

# The most operations to spend on a factorisation.
MOST_WORK = 3e12

# An S that may have this many entries, and several times those of C, is not made unless it has to be.
LARGE_SCHUR = 2_000_000

# The share of itself that is added to the diagonal of an S that may be singular.
RAISE = 1e-12

Operator = Callable[[Array], Array]


def not_converged() -> DataError:
    """Return the error for effects that could not be found."""
    return DataError(
        "The absorbed effects did not converge, because some levels are linked to the others too weakly. "
        "Absorb fewer factors, merge rare levels, or use less extreme weights."
    )


class Equations:
    """A solver for one set of `tables`. The effects of the `redundant` levels are held at zero.

    Unless those are known to be all (`is_exact`), S may be singular. Its diagonal is then raised a little, and
    a solution needs refining.
    """

    def __init__(self, tables: Tables, redundant: Array, is_exact: bool = True) -> None:
        self.tables = tables
        self.is_exact = is_exact
        self.is_free = ~np.isin(tables.rest, redundant)
        self._avoids_s = tables.schur_size > LARGE_SCHUR + 4 * tables.cross.size
        self._factorised: Operator | None = None

    def solve(self, totals: Array) -> Array:
        """Return the effects of columns with these totals, with a row for each level."""
        tables = self.tables
        rest = self.tables.rest
        effects = np.zeros_like(totals)
        means = np.multiply(totals[tables.eliminated], tables.reciprocals, out=effects[tables.eliminated])
        if self.is_free.any():
            effects[rest] = of_rest = self._solve_rest(totals[rest] - times(tables.cross.T, means))
            correction = times(tables.cross, of_rest)
            correction *= tables.reciprocals
            means -= correction
        return effects

    def inverse(self) -> Array:
        """Return S⁻¹ as an array, with zeros for the levels that are not free."""
        s = self._s.toarray()
        inverse = np.zeros((len(self.is_free),) * 2)
        if len(s):
            r, failed = lapack.dpotrf(s)
            if failed:
                raise not_converged()
            root = invert_triangle(r)
            inverse[np.ix_(self.is_free, self.is_free)] = matmul(root, root.T)
        return inverse

    @cached_property
    def _s(self) -> Any:
        """S for the free levels."""
        free = np.flatnonzero(self.is_free)
        s = self.tables.schur_complement[free][:, free]
        if self.is_exact:
            return s
        counts = self.tables.counts[self.tables.rest[free]]
        return s + diagonal_matrix(np.where(s.diagonal() > 0, RAISE * s.diagonal(), counts))

    def _solve_rest(self, right: Array) -> Array:
        """Solve S·a = `right` for the effects of all the factors but the largest."""
        # Columns of like size cannot overflow when they are squared.
        scale = np.ldexp(1.0, np.frexp(np.abs(right).max(axis=0))[1])
        right = right / scale * self.is_free[:, None]
        if self._avoids_s:
            found = self._without_s(right)
            if found is not None:
                return found * scale
            self._avoids_s = False
        solution = np.zeros(right.shape)
        solution[self.is_free] = self._with_s(right[self.is_free]) * scale
        return solution

    def _without_s(self, right: Array) -> Array | None:
        """Iterate on C itself, or return None if that is slow. Levels that meet so many are seldom linked weakly."""
        tables = self.tables
        is_free = self.is_free[:, None]
        counts = np.where(is_free, tables.counts[tables.rest, None], 1.0)

        def times_s(v: Array) -> Array:
            return tables.schur_times(v) * is_free + (0.0 if self.is_exact else RAISE * counts * v)

        can_be_made = tables.schur_size <= 100 * LARGE_SCHUR
        found = conjugate_gradients(
            times_s, lambda r: r / counts, right, PATIENCE // 5 if can_be_made else 20 * PATIENCE
        )
        if found is None and not can_be_made:
            raise not_converged()
        return found

    def _with_s(self, right: Array) -> Array:
        """Solve for the free levels from S itself, by iteration or by factorising it, whichever is quicker."""
        s = self._s
        found = None
        if self._factorised is None:
            order, work = _banded_order(s)
            diagonal = s.diagonal()[:, None]
            if work > QUICK_WORK:
                steps = PATIENCE if work < MOST_WORK else 20 * PATIENCE
                found = conjugate_gradients(s.dot, lambda r: r / diagonal, right, steps)
            if found is None and work < MOST_WORK:
                self._factorised = _factorise(s, order, is_banded=work <= QUICK_WORK)
        if self._factorised is not None:
            found = conjugate_gradients(s.dot, self._factorised, right, 100)
        if found is None:
            raise not_converged()
        return found


def _banded_order(s: Any) -> tuple[Array, float]:
    """Return an order of the levels that brings S near its diagonal, and the work of factorising it then."""
    if s.shape[0] <= 200:
        return np.arange(s.shape[0]), s.shape[0] ** 3 / 3
    # A level that meets many others, such as a year, would hide the band. It is left to the end.
    is_wide = np.diff(s.indptr) > s.shape[0] / 10
    narrow, wide = np.flatnonzero(~is_wide), np.flatnonzero(is_wide)
    if not len(narrow):
        return wide, len(wide) ** 3 / 3
    s = s[narrow][:, narrow] if len(wide) else s
    order = reverse_cuthill_mckee(sparse.csr_matrix(s), symmetric_mode=True)
    place = np.argsort(order)
    band = place - np.minimum.reduceat(place[s.indices], s.indptr[:-1])
    return np.append(narrow[order], wide), float(np.sum((band + float(len(wide))) ** 2)) + len(wide) ** 3 / 3


def _factorise(s: Any, order: Array, is_banded: bool) -> Operator:
    """Return a function that nearly applies S⁻¹. Unless S is banded in this order, a better one is sought."""
    # A slightly larger diagonal keeps rounding errors from making a pivot zero.
    raised = sparse.csc_matrix((s + diagonal_matrix(1e-14 * s.diagonal()))[order][:, order])
    raised.indices, raised.indptr = raised.indices.astype(np.int32), raised.indptr.astype(np.int32)
    factors = splu(raised, "NATURAL" if is_banded else "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    place = np.argsort(order)
    return lambda right: factors.solve(right[order])[place]


def conjugate_gradients(times_s: Operator, precondition: Operator, right: Array, steps: int) -> Array | None:
    """Return the solution of S·a = `right` for each column, or None if it takes more than this many steps."""

    def dot(a: Array, b: Array) -> Array:
        return np.einsum("ij,ij->j", a, b)

    solution = np.zeros_like(right)
    residual = right.copy()
    direction = precondition(residual)
    size = dot(residual, direction)
    target = TOLERANCE**2 * size
    for _ in range(steps):
        is_active = size > target
        if not is_active.any():
            return solution
        image = times_s(direction)
        step = np.divide(size, dot(direction, image), out=np.zeros_like(size), where=is_active)
        solution += step * direction
        residual -= step * image
        improved = precondition(residual)
        previous = size
        size = dot(residual, improved)
        direction = improved + np.divide(size, previous, out=np.zeros_like(size), where=is_active) * direction
    return None
