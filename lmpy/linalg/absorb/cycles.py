"""The null space that a third factor and any later ones add to that of the two largest.

Suppose that D·v = 0, for workers, firms and years. Two rows of one worker then give an equation without the worker:

    v[firm] − v[other firm] + v[year] − v[other year] = 0.

Along a spanning tree of the firms, those equations write each firm's v as a sum of the years'. Every other
equation closes a cycle, and becomes a condition on the years alone, in whole numbers. What meets all the conditions
is the null space. If the firm changes with the year, then no year can be told from its firm:

>>> import numpy as np
>>> from lmpy.linalg.absorb.cycles import further_null_space
>>> worker, firm = np.array([0, 0, 1, 1, 2, 2]), np.array([0, 1, 0, 1, 0, 1])
>>> null, redundant = further_null_space([worker, firm, firm], [3, 2, 2], 0, 1)
>>> len(redundant)
2
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import breadth_first_order, connected_components

from lmpy.common.blas import Array, solve_triangle

# How many conditions to take in at a time. A few rows usually say all that the others do.
BATCH = 8000


def gram_null_space(gram: Array, scale: Array) -> tuple[Array, Array]:
    """The null space of M'M, and a redundant column for each vector. `scale` is the size of the diagonal's terms."""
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
    """Null vectors and a redundant level for each, numbered among the levels of all but the `first` factor."""
    further = [i for i in range(len(sizes)) if i not in (first, second)]
    rows, width = len(codes[first]), sum(sizes[i] for i in further)
    starts = dict(zip(further, np.cumsum([0, *(sizes[i] for i in further)]).tolist()))
    anchor = np.zeros(sizes[first], int)  # Every row is compared with one row of its level.
    anchor[codes[first]] = np.arange(rows)

    def differences(chosen: Array) -> Any:
        """The further dummies of these rows, less those of their anchors."""
        ends = (chosen, anchor[codes[first][chosen]])
        columns = np.concatenate([starts[i] + codes[i][end] for end in ends for i in further])
        signs, at = np.repeat([1.0, -1.0], len(columns) // 2), np.tile(np.arange(len(chosen)), 2 * len(further))
        return sparse.csr_array((signs, (at, columns)), (len(chosen), width))

    here = codes[second]
    there = here[anchor][codes[first]]
    parent, edge = _spanning_forest(here, there, sizes[second])
    signs = (parent != np.arange(len(parent))) * np.where(here[edge] == parent, 1.0, -1.0)
    paths = sparse.csr_array(differences(edge).multiply(signs[:, None]))
    while np.any(parent != parent[parent]):  # Each round doubles how far towards the root the sums reach.
        paths, parent = paths + paths[parent], parent[parent]

    gram, chosen = np.zeros((width, width)), np.arange(rows)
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
    own = sparse.csr_array(null)
    whole = sparse.vstack([own[:before], paths @ own, own[before:]], "csr")
    return whole, redundant + sizes[second] * (redundant >= before)


def _spanning_forest(here: Array, there: Array, size: int) -> tuple[Array, Array]:
    """Each level's parent, and a row that links the two, where row i links `here[i]` with `there[i]`.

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
