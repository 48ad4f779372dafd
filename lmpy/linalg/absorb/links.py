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

No decision depends on the weights, or on how well the equations are solved.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import breadth_first_order, connected_components

from lmpy.common.blas import Array, solve_triangle
from lmpy.linalg.absorb.tables import Tables, table, times

# The rank is exact if the factors after the two largest have at most this many levels in all.
EXACT_LEVELS = 2000

# How many conditions to take in at a time. A few rows usually say all that the others do.
BATCH = 8000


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
        """The rank of D if `is_exact`, and otherwise an upper bound on it."""
        return int(self.null.shape[0] - self.null.shape[1])


def find_links(tables: Tables, codes: Sequence[Array] | None = None) -> Links:
    """Find the null space of the dummies D, given the codes of the rows that have weight.

    Without them it comes from the tables alone, which suits one large factor beside small ones.
    """
    sizes = tables.sizes
    places = tables.places
    levels = len(tables.counts)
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
    """Join sets of null vectors, each with its redundant levels, into one `Links`."""
    null = sparse.csc_array(sparse.hstack([null for null, _ in parts], "csc"))
    return Links(null, np.concatenate([redundant for _, redundant in parts]), is_exact)


def _beside_largest(tables: Tables, factor: int) -> Any:
    """Return the part of C that belongs to one factor."""
    start = int(np.searchsorted(tables.rest, tables.places[factor].start))
    return tables.cross if len(tables.sizes) == 2 else tables.cross[:, start : start + tables.sizes[factor]]


def _connected_sets(tables: Tables, i: int, j: int, pairs: Any) -> tuple[Any, Array]:
    """Return a null vector and a level of factor j for each connected set, given the table of factors i and j."""
    # Link each level of j to the first that shares a level of i with it. That graph is small, and has the same sets.
    used = np.flatnonzero(tables.counts[tables.places[i]])
    if isinstance(pairs, np.ndarray) and pairs[:1000].all(axis=1).any():  # One level meets all, as with years.
        sets = 1
        of_j = np.zeros(pairs.shape[1], int)
        of_i = np.zeros(len(used), int)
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
    """Extend null vectors v from the smaller factors to every level: the largest factor has −N⁻¹C·v."""
    of_rest = sparse.csr_array(of_rest)
    if of_rest.shape[1] <= 8:
        of_largest = sparse.csr_array(times(tables.cross, of_rest.toarray()))
    else:
        of_largest = sparse.csr_array(sparse.csr_array(tables.cross) @ of_rest)
    of_largest.data *= -np.repeat(tables.reciprocals, np.diff(of_largest.indptr))
    start = tables.eliminated.start
    return tidied(sparse.csc_array(sparse.vstack([of_rest[:start], of_largest, of_rest[start:]], "csr")))


def tidied(null: Any) -> Any:
    """Return null vectors without the rounding error on their whole numbers and zeros."""
    whole = np.round(null.data)
    null.data = np.where(np.abs(null.data - whole) < 1e-9, whole, null.data)
    null.eliminate_zeros()
    return null


# A third factor, and any later ones.


def gram_null_space(gram: Array, scale: Array) -> tuple[Array, Array]:
    """Return the null space of M'M, and a redundant column for each vector. `scale` sizes the diagonal's terms."""
    lengths = np.sqrt(np.where(scale > 0, scale, 1.0))
    unit = gram / lengths / lengths[:, None]
    r, pivot, rank, _ = lapack.dpstrf(unit, tol=1e-11)
    rank = rank if unit.diagonal().max() > 1e-11 else 0  # LAPACK always takes the first pivot.
    kept, redundant = pivot[:rank] - 1, pivot[rank:] - 1
    null = np.zeros((len(gram), len(redundant)))
    null[kept] = -solve_triangle(r[:rank, :rank], r[:rank, rank:]) * lengths[redundant] / lengths[kept, None]
    null[redundant, np.arange(len(redundant))] = 1.0
    whole = np.round(null)
    return np.where(np.abs(null - whole) < 1e-7, whole, null), redundant


def further_null_space(codes: Sequence[Array], sizes: Sequence[int], first: int, second: int) -> tuple[Any, Array]:
    """Return the null vectors that further factors add to those of the two largest, and a redundant level for each.

    The levels are numbered among those of all but the `first` factor.

    Suppose that D·v = 0, for workers, firms and years. Two rows of one worker then give an equation without the worker:

        v[firm] − v[other firm] + v[year] − v[other year] = 0.

    Along a spanning tree of the firms, those equations write each firm's v as a sum of the years'. Every other
    equation closes a cycle, and becomes a condition on the years alone, in whole numbers. What meets all the conditions
    is the null space. If the firm changes with the year, then no year can be told from its firm:

    >>> import numpy as np
    >>> from lmpy.linalg.absorb.links import further_null_space
    >>> worker, firm = np.array([0, 0, 1, 1, 2, 2]), np.array([0, 1, 0, 1, 0, 1])
    >>> null, redundant = further_null_space([worker, firm, firm], [3, 2, 2], 0, 1)
    >>> len(redundant)
    2
    """
    further = [i for i in range(len(sizes)) if i not in (first, second)]
    rows = len(codes[first])
    width = sum(sizes[i] for i in further)
    starts = dict(zip(further, np.cumsum([0, *(sizes[i] for i in further)]).tolist()))
    anchor = np.zeros(sizes[first], int)  # Every row is compared with one row of its level.
    anchor[codes[first]] = np.arange(rows)

    def differences(chosen: Array) -> Any:
        """Return the further dummies of these rows, less those of their anchors."""
        ends = (chosen, anchor[codes[first][chosen]])
        columns = np.concatenate([starts[i] + codes[i][end] for end in ends for i in further])
        signs = np.repeat([1.0, -1.0], len(columns) // 2)
        at = np.tile(np.arange(len(chosen)), 2 * len(further))
        return sparse.csr_array((signs, (at, columns)), (len(chosen), width))

    here = codes[second]
    there = here[anchor][codes[first]]
    parent, edge = _spanning_forest(here, there, sizes[second])
    paths = _sums_to_root(differences(edge), parent, here[edge] == parent)

    gram = np.zeros((width, width))
    chosen = np.arange(rows)
    generator = np.random.default_rng(0)
    while len(chosen):
        chosen = generator.choice(chosen, BATCH) if len(chosen) > BATCH else chosen
        conditions = differences(chosen) + paths[here[chosen]] - paths[there[chosen]]
        gram += (conditions.T @ conditions).toarray()
        null, redundant = gram_null_space(gram, gram.diagonal())
        if len(redundant) == len(further):  # Every factor repeats the intercept, so there can be no fewer.
            break
        # A row that any of these vectors fails is all but sure to fail a random mixture of them.
        v = null @ generator.uniform(1, 2, len(redundant))
        total = (paths @ v)[here] + sum(v[starts[i] + codes[i]] for i in further)
        failed = np.flatnonzero(np.abs(total - total[anchor][codes[first]]) > 1e-6 * max(1.0, np.abs(v).max()))
        chosen = np.setdiff1d(failed, chosen)

    before = sum(sizes[i] for i in further if i < second)
    of_further = sparse.csr_array(null)
    whole = sparse.vstack([of_further[:before], paths @ of_further, of_further[before:]], "csr")
    return whole, redundant + sizes[second] * (redundant >= before)


def _spanning_forest(here: Array, there: Array, size: int) -> tuple[Array, Array]:
    """Return each level's parent, and a row that links the two, where row i links `here[i]` with `there[i]`.

    A root is its own parent.
    """
    is_new = np.append(True, (here[1:] != here[:-1]) | (there[1:] != there[:-1]))  # Sorted rows repeat their links.
    moves = np.flatnonzero(is_new & (here != there))
    a, b = here[moves], there[moves]
    graph = sparse.csr_array((np.ones(len(a)), (a, b)), (size + 1, size + 1))
    roots = np.unique(connected_components(graph, directed=False)[1][:size], return_index=True)[1]
    # One search covers every tree, from an extra node that is joined to each root.
    graph += sparse.csr_array((np.ones(len(roots)), (np.full(len(roots), size), roots)), graph.shape)
    parent = breadth_first_order(graph, size, directed=False)[1][:size]
    parent[roots] = roots
    edge = np.zeros(size, int)
    for child, other in ((a, b), (b, a)):
        in_tree = parent[child] == other
        edge[child[in_tree]] = moves[in_tree]
    return parent, edge


def _sums_to_root(steps: Any, parent: Array, is_forward: Array) -> Any:
    """Return the sum of `steps` along each level's path to its root. A step that is not forward is subtracted."""
    signs = (parent != np.arange(len(parent))) * np.where(is_forward, 1.0, -1.0)
    paths = sparse.csr_array(steps.multiply(signs[:, None]))
    while np.any(parent != parent[parent]):  # Each round doubles how far towards the root the sums reach.
        paths, parent = paths + paths[parent], parent[parent]
    return paths
