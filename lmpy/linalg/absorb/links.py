"""Which dummies repeat the others: the null space of D, found from how the rows link the levels.

Adding 1 to every worker and taking 1 from every firm changes no prediction. That can be done apart in each set of
workers and firms that no row links to another, so the rank of two factors is their levels less their connected sets.
Here two workers never leave their firms, and the four dummies have rank 2:

>>> import numpy as np
>>> from lmpy.linalg.absorb.links import find_links
>>> from lmpy.linalg.absorb.tables import cross_tabulate
>>> codes = [np.array([0, 0, 1]), np.array([0, 0, 1])]
>>> find_links(cross_tabulate(codes, [2, 2], None), codes).rank
2

Further factors are left to `cycles.py`. No decision depends on the weights, or on how well the equations are solved.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lmpy.common.blas import Array
from lmpy.linalg.absorb.cycles import further_null_space, gram_null_space
from lmpy.linalg.absorb.tables import Tables, table, times

# The rank is exact if the factors after the two largest have at most this many levels in all.
EXACT_LEVELS = 2000


@dataclass
class Links:
    """What is known of the null space of D.

    Attributes
    ----------
    null : sparse, with a row for each level, and independent columns v that have D·v = 0.
    redundant : a level for each of those columns. The other dummies span what all do.
    is_exact : whether that is the whole null space.
    """

    null: Any
    redundant: Array
    is_exact: bool

    @property
    def rank(self) -> int:
        """The rank of D if `is_exact`, and otherwise no less than it."""
        return int(self.null.shape[0] - self.null.shape[1])


def find_links(tables: Tables, codes: Sequence[Array] | None = None) -> Links:
    """The null space, given the codes of the rows that have weight.

    Without them it comes from the tables alone, which suits one large factor beside small ones.
    """
    sizes, places, levels = tables.sizes, tables.places, len(tables.counts)
    first, *others = np.argsort([-size for size in sizes], kind="stable").tolist()
    empty = places[first].start + np.flatnonzero(tables.counts[places[first]] == 0)
    parts = [(sparse.csc_array((np.ones(len(empty)), (empty, np.arange(len(empty)))), (levels, len(empty))), empty)]
    is_exact = sum(sizes[i] for i in others[1:]) <= EXACT_LEVELS
    if len(others) > 1 and codes is None:
        counts = tables.counts[tables.rest]
        of_rest, redundant = gram_null_space(tables.schur_complement.toarray(), counts)
        return _joined([*parts, (_completed(tables, of_rest), tables.rest[redundant])], True)
    if others:
        parts.append(_connected_sets(tables, first, others[0], _beside_largest(tables, others[0])))
    if len(others) > 1 and codes is not None and is_exact:
        of_rest, redundant = further_null_space(codes, sizes, first, others[0])
        parts.append((_completed(tables, of_rest), tables.rest[redundant]))
    elif len(others) > 1 and codes is not None:
        # Each further factor repeats at least as much as it does of any one larger factor.
        for k, j in enumerate(others[1:], 1):
            pairs = [(i, table(codes[i], codes[j], (sizes[i], sizes[j]), None)) for i in [first, *others[:k]]]
            parts.append(max((_connected_sets(tables, i, j, pair) for i, pair in pairs), key=lambda part: len(part[1])))
    return _joined(parts, is_exact)


def _joined(parts: list[tuple[Any, Array]], is_exact: bool) -> Links:
    null = sparse.csc_array(sparse.hstack([null for null, _ in parts], "csc"))
    return Links(null, np.concatenate([redundant for _, redundant in parts]), is_exact)


def _beside_largest(tables: Tables, factor: int) -> Any:
    """The part of C that belongs to one factor."""
    start = int(np.searchsorted(tables.rest, tables.places[factor].start))
    return tables.cross if len(tables.sizes) == 2 else tables.cross[:, start : start + tables.sizes[factor]]


def _connected_sets(tables: Tables, i: int, j: int, pairs: Any) -> tuple[Any, Array]:
    """A null vector and a level of factor j for each connected set, given the table of factors i and j."""
    # Link each level of j to the first that shares a level of i with it. That graph is small, and has the same sets.
    used = np.flatnonzero(tables.counts[tables.places[i]])
    if isinstance(pairs, np.ndarray) and pairs[:1000].all(axis=1).any():  # One level meets all, as with years.
        sets, of_j, of_i = 1, np.zeros(pairs.shape[1], int), np.zeros(len(used), int)
    else:
        pairs = sparse.csr_array(pairs)
        anchors = pairs.indices[pairs.indptr[used]]
        starts = np.repeat(anchors, np.diff(pairs.indptr)[used])
        moves = np.flatnonzero(starts != pairs.indices)
        graph = sparse.csr_array((np.ones(len(moves)), (starts[moves], pairs.indices[moves])), (pairs.shape[1],) * 2)
        sets, of_j = connected_components(graph, directed=False)
        of_i = of_j[anchors]
    levels = np.append(tables.places[i].start + used, tables.places[j].start + np.arange(len(of_j)))
    signs = np.repeat([-1.0, 1.0], [len(used), len(of_j)])
    null = sparse.csc_array((signs, (levels, np.append(of_i, of_j))), (len(tables.counts), sets))
    # The heaviest level of each set is the steadiest to measure the others from.
    by_weight = np.argsort(-tables.counts[tables.places[j]], kind="stable")
    return null, tables.places[j].start + by_weight[np.unique(of_j[by_weight], return_index=True)[1]]


def _completed(tables: Tables, of_rest: Any) -> Any:
    """Null vectors for every level, from their values v for the smaller factors: the largest has −N⁻¹C·v."""
    of_rest = sparse.csr_array(of_rest)
    if of_rest.shape[1] <= 8:
        of_largest = sparse.csr_array(times(tables.cross, of_rest.toarray()))
    else:
        of_largest = sparse.csr_array(sparse.csr_array(tables.cross) @ of_rest)
    of_largest.data *= -np.repeat(tables.reciprocals, np.diff(of_largest.indptr))
    start = tables.eliminated.start
    return tidied(sparse.csc_array(sparse.vstack([of_rest[:start], of_largest, of_rest[start:]], "csr")))


def tidied(null: Any) -> Any:
    """Null vectors without the rounding error on their whole numbers and zeros."""
    whole = np.round(null.data)
    null.data = np.where(np.abs(null.data - whole) < 1e-9, whole, null.data)
    null.eliminate_zeros()
    return null
