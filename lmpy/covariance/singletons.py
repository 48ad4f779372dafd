"""What the small-sample factor of a robust covariance counts, when factors are absorbed. The rule is fixest's.

A singleton is the only row of some level. Its own effect fits it exactly, so it says nothing of the other
coefficients, and counting it would make the errors look smaller. Removing one can leave another. Here the last row is
the only one of its firm, and without it the row before is the only one of its worker:

>>> worker, firm = np.array([0, 0, 1, 1]), np.array([0, 0, 0, 1])
>>> without_singletons([worker, firm], np.ones(4, bool)).tolist()
[True, True, False, False]
"""

from collections.abc import Sequence

import numpy as np

from lmpy.common.blas import Array


def without_singletons(factors: Sequence[Array], used: Array) -> Array:
    """Return which of the `used` rows are left when singletons are removed, again and again until there are none."""
    rows = np.flatnonzero(used)
    left = used.copy()
    # When a level is down to one row, the sum of its rows' numbers names that row. So no round searches all the rows.
    counts = [np.bincount(codes[rows]) for codes in factors]
    sums = [np.bincount(codes[rows], rows) for codes in factors]
    lone = [total[count == 1] for count, total in zip(counts, sums)]
    while any(map(len, lone)):
        rows = np.unique(np.concatenate(lone)).astype(int)
        left[rows] = False
        lone = []
        for codes, count, total in zip(factors, counts, sums):
            levels = codes[rows]
            np.subtract.at(count, levels, 1)
            np.subtract.at(total, levels, rows)
            lone.append(total[levels[count[levels] == 1]])
    return left


def count_levels(codes: Array) -> int:
    """Return the number of levels that occur."""
    return int(np.count_nonzero(np.bincount(codes)))


def lies_within(inner: Array, outer: Array) -> bool:
    """Return whether the first factor is nested in the second: each of its levels occurs with only one of those."""
    example = np.zeros(inner.max(initial=0) + 1, outer.dtype)
    example[inner] = outer
    return np.array_equal(example[inner], outer)


def counted_effects(factors: Sequence[Array], clusters: Sequence[Array]) -> int:
    """Return 1 + Σ (levels − 1), over the factors that are not nested in any way of clustering.

    The effect of a level within one cluster costs no degree of freedom that G / (G − 1) has not allowed for.
    """
    crossing = (codes for codes in factors if not any(lies_within(codes, groups) for groups in clusters))
    return 1 + sum(count_levels(codes) - 1 for codes in crossing)
