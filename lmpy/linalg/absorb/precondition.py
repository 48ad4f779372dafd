"""Preconditioners: functions that nearly apply S⁻¹, so that conjugate gradients need few steps.

A sparse factorisation suits levels that form chains, but fills in where many are well linked. Multigrid suits any
mixture. It shrinks S to P'SP, again and again, until that is quick to factorise. Levels with few links are
eliminated, which is exact. The others are merged with their neighbours, and Jacobi steps find what that misses.

A chain is eliminated whole, so its equations are solved at once:

>>> import numpy as np
>>> from scipy import sparse
>>> from lmpy.linalg.absorb.precondition import multigrid
>>> s = sparse.csr_array(sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (1000, 1000)))
>>> np.allclose(multigrid(s, factor=np.zeros(1000, int))(s @ np.ones((1000, 1))), 1)
True
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from lmpy.common.blas import Array
from lmpy.linalg.absorb.tables import diagonal_matrix

# A factorisation of fewer operations than this is quicker than iterating.
QUICK_WORK = 2e8

# Eliminating a level links all its neighbours. With no more than this many, S gains few entries.
FEW_LINKS = 4

# A step of multigrid is not worth its cost unless it removes this share of the levels.
LEAST_SHARE = 0.05

Operator = Callable[[Array], Array]


def banded_order(s: Any) -> tuple[Array, float]:
    """Return an order of the levels that brings S near its diagonal, and the work of factorising it then."""
    if s.shape[0] <= 200:
        return np.arange(s.shape[0]), s.shape[0] ** 3 / 3
    is_wide = wide_levels(s)  # These would hide the band, and are left to the end.
    narrow, wide = np.flatnonzero(~is_wide), np.flatnonzero(is_wide)
    if not len(narrow):
        return wide, len(wide) ** 3 / 3
    s = s[narrow][:, narrow] if len(wide) else s
    order = reverse_cuthill_mckee(sparse.csr_matrix(s), symmetric_mode=True)
    place = np.argsort(order)
    band = place - np.minimum.reduceat(place[s.indices], s.indptr[:-1])
    return np.append(narrow[order], wide), float(np.sum((band + float(len(wide))) ** 2)) + len(wide) ** 3 / 3


def factorise(s: Any, order: Array, is_banded: bool) -> Operator:
    """Return a function that nearly applies S⁻¹. Unless S is banded in this order, a better one is sought."""
    raised = sparse.csc_matrix(_raised(s)[order][:, order])
    raised.indices, raised.indptr = raised.indices.astype(np.int32), raised.indptr.astype(np.int32)
    factors = splu(raised, "NATURAL" if is_banded else "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    place = np.argsort(order)
    return lambda right: factors.solve(right[order])[place]


def wide_levels(s: Any) -> Array:
    """Return a mask of the levels that meet many others, as a year does."""
    return np.diff(s.indptr) > s.shape[0] / 10


def _raised(s: Any) -> Any:
    """Return S with a slightly larger diagonal, which keeps rounding errors from making a pivot zero."""
    return s + diagonal_matrix(1e-14 * s.diagonal())


def multigrid(s: Any, factor: Array) -> Operator:
    """Return a function that roughly applies S⁻¹ in about linear time, given the factor that each level is of."""
    generator = np.random.default_rng(0)

    def shrink(s: Any, factor: Array) -> Operator:
        size = s.shape[0]
        is_thin = _thin_levels(s, generator)
        if is_thin.mean() >= LEAST_SHARE and not is_thin.all():
            # The equation of a thin level gives its effect from those of its neighbours.
            reciprocals = is_thin / s.diagonal()
            p = sparse.csr_array(diagonal_matrix(np.ones(size)) - diagonal_matrix(reciprocals) @ s)[:, ~is_thin]
            of_kept = shrink(sparse.csr_array(s[~is_thin] @ p), factor[~is_thin])
            return lambda right: reciprocals[:, None] * right + p @ of_kept(p.T @ right)
        order, work = banded_order(s)
        if work <= QUICK_WORK:
            return factorise(s, order, is_banded=True)
        groups, group = _aggregates(s, factor, generator)
        if groups > (1 - LEAST_SHARE) * size:
            diagonal = s.diagonal()[:, None]
            return lambda right: right / diagonal
        p = sparse.csr_array((np.ones(size), group, np.arange(size + 1)), (size, groups))
        of_groups = np.zeros(groups, int)
        of_groups[group] = factor
        return _two_grid(s, p, shrink(sparse.csr_array(p.T @ (s @ p)), of_groups))

    return shrink(_raised(s), factor)


def _thin_levels(s: Any, generator: np.random.Generator) -> Array:
    """Return a mask of levels that have few links, and none to each other."""
    is_narrow = ~wide_levels(s)
    links = np.add.reduceat(is_narrow[s.indices], s.indptr[:-1], dtype=int) - 1
    # Of two neighbours, the one with fewer links goes first. Ties are broken at random, so that many can go at once.
    turn = np.where(is_narrow & (links <= FEW_LINKS), links + generator.permutation(len(links)) / len(links), np.inf)
    return np.isfinite(turn) & (turn == np.minimum.reduceat(turn[s.indices], s.indptr[:-1]))


def _aggregates(s: Any, factor: Array, generator: np.random.Generator) -> tuple[int, Array]:
    """Merge each level with the one of its factor that it is most strongly linked to, and number the groups."""
    row = np.repeat(np.arange(s.shape[0]), np.diff(s.indptr))
    # Without the jitter, links that are equal or grow steadily would merge a whole band into one group.
    strength = -s.data * (factor[row] == factor[s.indices]) * generator.uniform(1, 2, len(row))
    is_best = (strength > 0) & (strength == np.maximum.reduceat(strength, s.indptr[:-1])[row])
    ends = (row[is_best].astype(np.int32), s.indices[is_best].astype(np.int32))
    return connected_components(sparse.csr_array((strength[is_best], ends), s.shape), directed=False)


def _two_grid(s: Any, p: Any, coarse: Operator) -> Operator:
    """Return a function that takes a Jacobi step, corrects it by the `coarse` inverse of P'SP, and takes another."""
    # A step of less than twice the reciprocal of these sums cannot diverge.
    damping = 1.5 / (abs(s) @ np.ones((s.shape[0], 1)))

    def cycle(right: Array) -> Array:
        solution = damping * right
        # Effects that jump from group to group fall short of the smooth ones that they stand for.
        solution += 1.5 * (p @ coarse(p.T @ (right - s @ solution)))
        return solution + damping * (right - s @ solution)

    return cycle
