"""Finding the effects of [Z, Y] and the triangle of what they leave, quickly and without losing digits.

With totals T = D'WZ and effects A, the within parts have the cross-products Z'WZ − T'A, and need never be made.
That difference cancels where the effects dwarf what is left. The rows then give the within parts themselves, whose
totals should be zero, and solving for what they are instead corrects the effects.

>>> import numpy as np
>>> from lmpy.linalg.absorb.equations import Equations
>>> from lmpy.linalg.absorb.reduce import reduce_within
>>> from lmpy.linalg.absorb.tables import cross_tabulate
>>> from lmpy.linalg.matrix import LazyMatrix
>>> y, codes = np.array([[1e9 - 1], [1e9 + 1], [-1.0], [1.0]]), [np.array([0, 0, 1, 1])]
>>> equations = Equations(cross_tabulate(codes, [2], None), redundant=np.array([], int))
>>> effects, triangle = reduce_within(LazyMatrix([(y,)], 4), None, 1, codes, equations, "auto")
>>> effects.tolist(), triangle.r.round(12).tolist()
([[1000000000.0], [0.0]], [[2.0]])
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from lmpy.common.blas import EPSILON, Array, all_finite, invert_triangle, norms
from lmpy.common.errors import DataError
from lmpy.linalg.absorb.equations import Equations, not_converged
from lmpy.linalg.absorb.tables import Tables, table, times
from lmpy.linalg.absorb.within import WithinColumns, WithinMatrix
from lmpy.linalg.matrix import BLOCK_CELLS, LazyMatrix
from lmpy.linalg.products import Product, cell_coding, expand, indicators
from lmpy.linalg.reduce import FEW_RESPONSES, SMALL_WORK, error_growth
from lmpy.linalg.solve import to_triangle
from lmpy.linalg.triangle import Triangle

# Rounding errors may grow this much in the difference. Totals are summed less accurately than BLAS sums products.
TRUSTED_GROWTH = 1e3

# Past this ratio of two weights, the lighter rows may be lost from a total.
EXTREME_WEIGHTS = 1e6


def reduce_within(
    z: LazyMatrix, sqrt_weights: Array | None, responses: int, codes: Sequence[Array], equations: Equations, method: str
) -> tuple[Array, Triangle]:
    """Return the effects of the unweighted `z`, and the triangle of its weighted within parts."""
    tables = equations.tables
    weights = None if sqrt_weights is None else sqrt_weights**2
    with np.errstate(over="ignore", invalid="ignore"):
        totals = level_totals(z, codes, tables.sizes, weights)
    if not all_finite(totals):
        raise DataError("A product of variables or weights overflows. Rescale the largest of them.")

    is_worth_trying = method == "auto" and z.rows * z.columns**2 >= SMALL_WORK / 10 and responses <= FEW_RESPONSES
    is_even = weights is None or weights.max() <= EXTREME_WEIGHTS * weights.min(initial=np.inf, where=weights > 0)
    crossed = np.zeros((z.columns,) * 2) if is_worth_trying and is_even and equations.is_exact else None
    effects = _solve_in_place(equations, totals, crossed)
    within = WithinColumns(z, codes, [effects[place] for place in tables.places])
    if crossed is not None:
        r = _by_difference(WithinMatrix(within, sqrt_weights), crossed, z.columns - responses)
        if r is not None:
            nobs = z.rows if weights is None else int(np.count_nonzero(weights))
            return effects, Triangle(r, np.zeros(z.columns), nobs, responses, False)
    return effects, _from_rows(within, sqrt_weights, responses, effects, equations, method)


def _from_rows(
    within: WithinColumns, sqrt_weights: Array | None, responses: int, effects: Array, equations: Equations, method: str
) -> Triangle:
    """Correct the `effects` in place until the within parts' totals vanish, and return the triangle of those parts."""
    tables = equations.tables
    weights = None if sqrt_weights is None else sqrt_weights**2
    previous = None
    for _ in range(10):
        step = _solve_in_place(equations, level_totals(WithinMatrix(within, None), within.codes, tables.sizes, weights))
        effects += step
        triangle = to_triangle(WithinMatrix(within, sqrt_weights), responses, False, method, rows_kept=True)
        length = np.hypot(_length(tables, effects), norms(triangle.r))
        change = _length(tables, step)
        # The error that is left is the last change, shrunk as that one was from the change before.
        previous = length if previous is None else previous
        rate = np.divide(change, previous, out=np.zeros_like(change), where=previous > 0)
        if np.all((change * rate <= EPSILON * length) | (change <= 100 * EPSILON * length)):
            return triangle
        previous = change
    raise not_converged()


def level_totals(z: LazyMatrix, codes: Sequence[Array], sizes: Sequence[int], weights: Array | None) -> Array:
    """Return D'W·Z, the weighted total of each column of an unweighted `z` in each level, factor after factor.

    >>> import numpy as np
    >>> from lmpy.linalg.absorb.reduce import level_totals
    >>> from lmpy.linalg.matrix import LazyMatrix
    >>> x = LazyMatrix([(np.array([[1.0], [3.0], [7.0]]),)], rows=3)
    >>> level_totals(x, [np.array([0, 0, 1])], [2], None).tolist()
    [[4.0], [7.0]]
    """
    totals = np.zeros((sum(sizes), z.columns), order="F")
    factors = list(zip(codes, np.split(totals, np.cumsum(sizes)[:-1])))
    for product, start, width in z.tabulated:
        for factor, out in factors:
            _add_tabulated(out[:, start : start + width], product, factor, weights)
    for product, start, width in z.expanded:
        columns = slice(start, start + width)
        step = z.rows if width == 1 else max(16 * BLOCK_CELLS // max(width, 1), 64)
        for rows in (slice(first, first + step) for first in range(0, z.rows, step)):
            block = np.asarray(expand(product, rows), float)
            if z.shift is not None and z.shift[columns].any():
                block = block - z.shift[columns]
            if weights is not None:
                block = block * weights[rows, None]
            for factor, out in factors:
                (_add_column if width == 1 else _add_block)(out[:, columns], block, factor[rows])
    return totals


def _add_column(out: Array, column: Array, codes: Array) -> None:
    """Add each level's total of one column to `out`."""
    step = max(64 * len(out), 16_384)  # Short sums gather less rounding error.
    for start in range(0, len(codes), step):
        part = np.zeros(len(out))
        np.add.at(part, codes[start : start + step], column[start : start + step, 0])
        out[:, 0] += part


def _add_block(out: Array, block: Array, codes: Array) -> None:
    """Add each level's totals of several columns to `out`."""
    levels, which = np.unique(codes, return_inverse=True) if len(out) > len(codes) else (slice(None), codes)
    shape = (len(out) if isinstance(levels, slice) else len(levels), len(codes))
    out[levels] += sparse.csc_array((np.ones(len(codes)), which, np.arange(len(codes) + 1)), shape) @ block


def _add_tabulated(out: Array, product: Product, codes: Array, weights: Array | None) -> None:
    """Add each level's totals of a term S·K (see `products.py`) to `out`. D'W·S is a cross-tabulation."""
    coding = cell_coding(product, 0, out.shape[1])
    for part in indicators([product], slice(None), weights):
        totals = table(codes, part.cell, (len(out), part.size), part.value)
        step = max(16 * BLOCK_CELLS // out.shape[1], 1)
        for levels in (slice(start, start + step) for start in range(0, len(out), step)):
            coded = totals[levels] @ coding[part.columns]
            out[levels] += coded.toarray() if sparse.issparse(coded) else coded


def _solve_in_place(equations: Equations, totals: Array, crossed: Array | None = None) -> Array:
    """Turn the totals T into the effects A, and fill the upper triangle of `crossed` with A'T on the way."""
    for batch in equations.tables.batches(totals.shape[1]):
        effects = equations.solve(totals[:, batch])
        if crossed is not None:
            crossed[batch, batch.start :] = times(effects.T, totals[:, batch.start :])
        totals[:, batch] = effects
    return totals


def _by_difference(matrix: WithinMatrix, crossed: Array, predictors: int) -> Array | None:
    """Return the Cholesky factor of Z'WZ − A'T, or None if too many of its digits would be rounding error."""
    z = matrix.within.z
    with np.errstate(over="ignore", invalid="ignore"):
        gram = LazyMatrix(z.terms, z.rows, matrix.sqrt_weights, z.shift).cross_product()
    lengths = np.sqrt(gram.diagonal())
    if not np.all((lengths > 1e-120) & (lengths < 1e120)):
        return None
    unit = (gram - crossed) / lengths / lengths[:, None]
    # A predictor that seems to vanish, such as a worker's year of birth, is left out if the rows bear that out.
    gone = np.flatnonzero(unit.diagonal()[:predictors] < 1e-10)
    if len(gone):
        blocks = matrix.times_in_blocks(np.eye(z.columns)[:, gone] / lengths[gone])
        if np.any(sum(norms(block) ** 2 for _, block in blocks) > 1e-13**2):
            return None
        unit[gone] = 0.0
        unit[:, gone] = 0.0
        unit[gone, gone] = 1.0
        lengths[gone] = 0.0
    r, failed = lapack.dpotrf(unit)
    return r * lengths if not failed and error_growth(invert_triangle(r)) <= TRUSTED_GROWTH else None


def between(tables: Tables, effects: Array) -> tuple[Array, Array]:
    """Return the weighted mean of each column of D·A, and its weighted length about that mean.

    Its square is that between the levels of the largest factor, plus a₂'S·a₂ within them.
    """
    mean, length = np.zeros((2, effects.shape[1]))
    roots = np.sqrt(tables.counts[tables.eliminated, None])
    shares = tables.counts / tables.total_weight
    for batch in tables.batches(effects.shape[1]):
        mean[batch] = np.einsum("i,ij->j", shares, effects[:, batch])
        means = effects[tables.eliminated, batch] - mean[batch]
        rest = effects[tables.rest, batch]
        means *= roots
        if len(rest):
            of_rest = times(tables.cross, rest)
            of_rest *= roots * tables.reciprocals
            means += of_rest
            scale = np.ldexp(1.0, np.frexp(np.abs(rest).max(axis=0))[1])
            square = np.sum(rest / scale * (tables.among_rest @ (rest / scale)), axis=0) - (norms(of_rest) / scale) ** 2
            length[batch] = scale * np.sqrt(np.abs(square))
        length[batch] = np.hypot(length[batch], norms(means))
    return mean, length


def _length(tables: Tables, effects: Array) -> Array:
    """Return the weighted length of each column of D·A."""
    mean, length = between(tables, effects)
    return np.hypot(mean * np.sqrt(tables.total_weight), length)
