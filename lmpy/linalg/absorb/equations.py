"""Solving the normal equations of the dummies, D'WD·a = t, for the effects a of columns with totals t = D'W·z.

With the largest factor eliminated (see `tables.py`), what is left is S·a₂ = t₂ − C'N⁻¹t₁, and a₁ = N⁻¹(t₁ − C·a₂).
Where levels are well linked, conjugate gradients solve that in a few dozen products with S. Where they form
chains the iteration crawls, but S is then nearly banded, and a sparse factorisation is quick. Where they do
both, neither is quick, and the iteration is preconditioned by multigrid (see `precondition.py`).

>>> import numpy as np
>>> from lmpy.linalg.absorb.equations import Equations
>>> from lmpy.linalg.absorb.tables import cross_tabulate
>>> tables = cross_tabulate([np.array([0, 0, 1])], [2], None)
>>> Equations(tables, redundant=np.array([], int)).solve(np.array([[6.0], [5.0]]))
array([[3.],
       [5.]])
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.linalg import lapack

from lmpy.common.blas import Array, invert_triangle, matmul
from lmpy.common.errors import DataError
from lmpy.linalg.absorb.precondition import QUICK_WORK, Operator, banded_order, factorise, multigrid, wide_levels
from lmpy.linalg.absorb.tables import Tables, diagonal_matrix, times

# The iteration stops when it has cut the residual by this much.
TOLERANCE = 1e-13

# The limits on the steps of each kind of iteration are multiples of this.
PATIENCE = 1000

# The most operations to spend on a factorisation.
MOST_WORK = 3e12

# An S that may have this many entries, and several times those of C, is not made unless it has to be.
LARGE_SCHUR = 2_000_000

# The share of itself that is added to the diagonal of an S that may be singular.
RAISE = 1e-12

Solver = Callable[[Array], Array | None]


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
        self._solver: Solver | None = None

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

    @cached_property
    def _untried(self) -> Iterator[Solver]:
        """The ways to solve from S itself that have not been tried, cheapest first."""
        factor = np.repeat(np.arange(len(self.tables.sizes)), self.tables.sizes)
        return _solvers(self._s, factor[self.tables.rest[self.is_free]])

    def _with_s(self, right: Array) -> Array:
        """Solve for the free levels from S itself, in the cheapest way that has not failed."""
        while self._solver is None or (found := self._solver(right)) is None:
            self._solver = next(self._untried, None)
            if self._solver is None:
                raise not_converged()
        return found


def _solvers(s: Any, factor: Array) -> Iterator[Solver]:
    """Yield conjugate gradients on S with ever costlier preconditioners, given the factor that each level is of."""
    order, work = banded_order(s)
    iterate = partial(conjugate_gradients, s.dot)
    if work > QUICK_WORK:
        diagonal = s.diagonal()[:, None]
        # Multigrid is no help where two factors of many levels nearly repeat each other, so those get longer.
        steps = PATIENCE if len(np.unique(factor[~wide_levels(s)])) > 1 else PATIENCE // 10
        yield partial(iterate, lambda r: r / diagonal, steps=steps)
        yield partial(iterate, multigrid(s, factor), steps=PATIENCE if work < MOST_WORK else 20 * PATIENCE)
    if work < MOST_WORK:
        yield partial(iterate, factorise(s, order, is_banded=work <= QUICK_WORK), steps=100)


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
