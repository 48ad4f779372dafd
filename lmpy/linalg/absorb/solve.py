"""Least squares with absorbed factors: find each column's effects, and solve for what they leave.

Two groups lie on parallel lines of slope 2, at heights 1 and 11:

>>> import numpy as np
>>> from lmpy.linalg.absorb.solve import absorbed_least_squares
>>> from lmpy.linalg.matrix import LazyMatrix
>>> x, y = np.array([[0.0], [1.0], [0.0], [1.0]]), np.array([[1.0], [3.0], [11.0], [13.0]])
>>> solution = absorbed_least_squares(LazyMatrix([(x,), (y,)], 4), 1, [np.array([0, 0, 1, 1])], [2], "auto", 1e-7)
>>> solution.coef.round(9).tolist(), solution.factor_effects[0].round(9).tolist()
([[2.0]], [[1.0], [11.0]])
"""

from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np

from lmpy.common.blas import EPSILON, Array, matmul, norms, solve_triangle
from lmpy.linalg.absorb.equations import Equations
from lmpy.linalg.absorb.links import Links, find_links
from lmpy.linalg.absorb.reduce import between, reduce_within
from lmpy.linalg.absorb.solution import AbsorbedSolution
from lmpy.linalg.absorb.tables import Tables, cross_tabulate
from lmpy.linalg.centring import FAR, choose_origins, choose_shift, measured_from
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.origin import Derivative, Origins
from lmpy.linalg.products import Coded, Names, RowSelection
from lmpy.linalg.rank import find_rank, keep_only, needed_length
from lmpy.linalg.solution import Solution
from lmpy.linalg.solve import require_rows, solve, zero_residuals
from lmpy.linalg.triangle import Triangle


def absorbed_least_squares(
    matrix: LazyMatrix,
    responses: int,
    codes: Sequence[Array],
    sizes: Sequence[int],
    method: str,
    tol: float,
    like: Solution | None = None,
) -> AbsorbedSolution:
    """Find the β that makes Σ w·(y − Xβ − Dα)² least, given √w·[X, Y] with no intercept, and D's factors.

    With `like`, a solution for the same rows under other weights, the links and the aliased columns are its own.
    """
    codes = [np.asarray(factor, np.intp) for factor in codes]
    if isinstance(like, AbsorbedSolution):
        used: RowSelection = slice(None)
        tables = cross_tabulate(codes, sizes, None if matrix.sqrt_weights is None else matrix.sqrt_weights**2)
        links = like.links
    else:
        used, used_codes, tables = count_levels(matrix, codes, sizes)
        require_rows(len(used_codes[0]))
        links = find_links(tables, used_codes)
        del used_codes
    z, origins, effects, triangle = absorb(matrix, responses, codes, tables, links, method)
    with np.errstate(over="ignore", invalid="ignore"):
        variation = relative_ranges(z, used)[: triangle.predictors]
    assert z.shift is not None
    kept = None if like is None else like.kept
    return absorbed_solution(
        triangle, tables, links, effects, z.shift, method, tol, origins, matrix.names, variation, kept
    )


def count_levels(
    matrix: LazyMatrix, codes: Sequence[Array], sizes: Sequence[int]
) -> tuple[RowSelection, list[Array], Tables]:
    """Return the rows that have any weight, each factor's codes in those rows, and their tables D'WD."""
    roots = matrix.sqrt_weights
    used = slice(None) if roots is None or roots.all() else np.flatnonzero(roots)
    used_codes = [factor[used] for factor in codes]
    return used, used_codes, cross_tabulate(used_codes, sizes, None if roots is None else roots[used] ** 2)


def absorb(
    matrix: LazyMatrix, responses: int, codes: Sequence[Array], tables: Tables, links: Links, method: str
) -> tuple[LazyMatrix, Origins, Array, Triangle]:
    """Return the centred [Z, Y], its origins, the effects of its columns, and the triangle of what those leave."""
    with np.errstate(over="ignore", invalid="ignore"):
        z, origins = centred(matrix)
    equations = Equations(tables, links.redundant, links.is_exact)
    effects, triangle = reduce_within(z, matrix.sqrt_weights, responses, codes, equations, method)
    return z, origins, effects, triangle


def absorbed_solution(
    triangle: Triangle,
    tables: Tables,
    links: Links,
    effects: Array,
    shift: Array,
    method: str,
    tol: float,
    origins: Origins | None = None,
    names: Names = (),
    variation: Array | float = 1.0,
    kept: Array | None = None,
) -> AbsorbedSolution:
    """Solve for the slopes from the triangle of the within parts, without the rows.

    Parameters
    ----------
    triangle : that of the within parts of [Z, Y], with no intercept and no shift.
    tables, links : D'WD, and `find_links` of it.
    effects : any solution A of D'WD·A = D'W([Z, Y] − shift), with a row for every level.
    shift : what was taken from each column.
    origins : those that make Z from X, with the columns numbered as if an intercept came first.
    variation : the most of each predictor's length that counts as its spread, in deciding whether it is aliased.
    kept : the columns that are not aliased, if that has been decided already.
    """
    p = triangle.predictors
    origins = origins or {}
    length, spread, constant = _sizes_before_absorbing(triangle, tables, effects, shift, origins, variation)
    without_intercept = {
        key: origin._replace(derivative=Derivative(origin.derivative.columns - 1, origin.derivative.margins[1:]))
        for key, origin in origins.items()
    }
    most = triangle.nobs - links.rank if links.is_exact else triangle.nobs
    r, ignored_length = with_exact_aliases(triangle.r, length, spread[:p], tol, most, kept)
    solution = solve(replace(triangle, r=r, origins=without_intercept), method, tol, names=names, kept=kept)
    solution.pivoted = solution.pivoted._replace(ignored_length=ignored_length)
    if solution.rank == most:
        zero_residuals(solution)
    return AbsorbedSolution(
        **{field.name: getattr(solution, field.name) for field in fields(solution)},
        tables=tables,
        links=links,
        shift=shift,
        column_effects=effects,
        constant=constant,
        x_lengths=np.array([length, spread[:p]]),
        total_lengths=spread[p:],
        is_minimum_norm=method == "svd" and solution.rank < p,
    )


def _sizes_before_absorbing(
    triangle: Triangle, tables: Tables, effects: Array, shift: Array, origins: Origins, variation: Array | float
) -> tuple[Array, Array, Array]:
    """Return each predictor's length about zero, each column's length about its mean, and the k in X = Z·V + k."""
    p = triangle.predictors
    mean, explained = between(tables, effects)
    spread = np.hypot(explained, norms(triangle.r))
    ones = np.sqrt(tables.total_weight)
    length = np.hypot(spread, (mean + shift) * ones)[:p]
    spread[:p] = np.minimum(spread[:p], variation * length)
    to_x = np.eye(p + 1)
    unmoved = np.append(ones, length)
    for value, (columns, margins), _ in origins.values():
        to_x[:, columns] += value * matmul(to_x, margins)
        length[columns - 1] += abs(value) * (unmoved @ np.abs(margins))  # It was rounded at the size of its origin.
    return length, spread, to_x[0, 1:]


def centred(matrix: LazyMatrix) -> tuple[LazyMatrix, Origins]:
    """Return the unweighted [Z, Y], centred as beside an intercept, and the origins for X with that intercept first.

    The factors span the intercept, so what is allowed beside one is allowed here.

    >>> import numpy as np
    >>> from lmpy.linalg.absorb.solve import centred
    >>> from lmpy.linalg.matrix import LazyMatrix
    >>> z, origins = centred(LazyMatrix([(np.array([[2019.0], [2020.0], [2021.0]]),)], rows=3))
    >>> z.dense().ravel().tolist()
    [-1.0, 0.0, 1.0]
    """
    full = LazyMatrix([(), *matrix.terms], matrix.rows, matrix.sqrt_weights, names=[(), *matrix.names])
    origins = choose_origins(full, True)
    # A margin that comes after its term would need a change of basis.
    if not all(origin.derivative.has_margins_first for origin in origins.values()):
        origins = {}
    if origins:
        full.set_terms(measured_from(origins, full.terms, full.names))
    return LazyMatrix(full.terms[1:], matrix.rows, shift=choose_shift(full)[1:]), origins


def relative_ranges(z: LazyMatrix, used: RowSelection) -> Array:
    """Return range over size for each column of a product with a variable far from zero, and 1 for the others.

    In `g:t | g` the factor takes g times the timestamp's origin, so only the range is a fair measure of g:t.
    """
    variation = np.ones(z.columns)
    for product, start, width in z.expanded + z.tabulated:
        for part in product if len(product) > 1 else ():
            if not isinstance(part, Coded):
                low, high = part[used].min(axis=0), part[used].max(axis=0)
                if np.all(FAR * (high - low) < np.abs(low)):
                    variation[start : start + width] *= np.max((high - low) / np.abs(low))
    return variation


def with_exact_aliases(
    r: Array, length: Array, spread: Array, tol: float, most: int, kept: Array | None = None
) -> tuple[Array, Array]:
    """Return the triangle with each aliased column made exactly of the kept ones, and the length that this ignores.

    What the factors leave of an aliased column is rounding error, which the triangle alone cannot tell from a small
    column. So the rank is decided by the columns' sizes before absorbing, as it would be after their dummies. Here
    two columns have within parts of the same length, but the second was 10¹² times as long:

    >>> import numpy as np
    >>> from lmpy.linalg.absorb.solve import with_exact_aliases
    >>> sizes = np.array([1.0, 1e12])
    >>> with_exact_aliases(np.eye(2), length=sizes, spread=sizes, tol=1e-7, most=2)[0].tolist()
    [[1.0, 0.0], [0.0, 0.0]]
    """
    p = len(length)
    pivoted = find_rank(r[:p, :p], length, spread, tol, most) if kept is None else keep_only(r[:p, :p], p, kept)
    if len(pivoted.kept) == p:
        return r, pivoted.ignored_length
    kept = pivoted.kept
    aliased = np.setdiff1d(np.arange(p), pivoted.kept)
    r = r.copy()
    parts = solve_triangle(pivoted.r_kept, pivoted.r[:, aliased])
    is_determined = norms(r[:p, aliased]) <= needed_length(length, spread, tol)[aliased]
    parts[:, is_determined] = 0.0
    parts[np.abs(parts) * norms(r[:p, kept])[:, None] < 16 * EPSILON * length[aliased]] = 0.0
    exact = matmul(r[:p, kept], parts)
    ignored_length = np.zeros(p)
    ignored_length[aliased] = norms(r[:p, aliased] - exact)
    r[:p, aliased] = exact
    return r, ignored_length
