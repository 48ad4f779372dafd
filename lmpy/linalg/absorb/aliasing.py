"""Which regressors the absorbed factors and the earlier regressors determine.

What the factors leave of such a column is rounding error, which the triangle alone cannot tell from a small column.
So the rank is decided by the columns' sizes before absorbing, as it would be after their dummies. Here two columns
have within parts of the same length, but the second was 10¹² times as long:

>>> import numpy as np
>>> from lmpy.linalg.absorb.aliasing import with_exact_aliases
>>> sizes = np.array([1.0, 1e12])
>>> with_exact_aliases(np.eye(2), length=sizes, spread=sizes, tol=1e-7, most=2)[0].tolist()
[[1.0, 0.0], [0.0, 0.0]]
"""

import numpy as np

from lmpy.common.blas import EPSILON, Array, matmul, norms, solve_triangle
from lmpy.linalg.rank import find_rank, needed_length


def with_exact_aliases(r: Array, length: Array, spread: Array, tol: float, most: int) -> tuple[Array, Array]:
    """The triangle with each aliased column made exactly of the kept ones, and the length that this ignores."""
    p = len(length)
    pivoted = find_rank(r[:p, :p], length, spread, tol, most)
    if len(pivoted.kept) == p:
        return r, pivoted.ignored_length
    kept, aliased, r = pivoted.kept, np.setdiff1d(np.arange(p), pivoted.kept), r.copy()
    parts = solve_triangle(pivoted.r_kept, pivoted.r[:, aliased])
    is_determined = norms(r[:p, aliased]) <= needed_length(length, spread, tol)[aliased]
    parts[:, is_determined] = 0.0
    parts[np.abs(parts) * norms(r[:p, kept])[:, None] < 16 * EPSILON * length[aliased]] = 0.0
    exact, ignored_length = matmul(r[:p, kept], parts), np.zeros(p)
    ignored_length[aliased] = norms(r[:p, aliased] - exact)
    r[:p, aliased] = exact
    return r, ignored_length
