"""A solution in a file: the triangle, the decision on its rank, the coefficients and any absorbed effects.

Nothing is solved again at loading. Another machine could round differently, and even set aside another column. So
this is the one file outside linalg that reads the solver's working.
"""

import math
from dataclasses import fields, replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lmpy.common.blas import Array
from lmpy.design.design import Covariate, Design
from lmpy.design.recode import variable_names
from lmpy.fit.fit import Fit
from lmpy.fit.residuals import positive
from lmpy.linalg.absorb.links import Links, find_links
from lmpy.linalg.absorb.merge import AbsorbedRows, MergedSolution
from lmpy.linalg.absorb.solution import AbsorbedSolution
from lmpy.linalg.absorb.tables import Tables, cross_tabulate, diagonal_matrix
from lmpy.linalg.origin import Basis, Derivative, Layout, Origin, derivatives
from lmpy.linalg.rank import Pivoted
from lmpy.linalg.solution import Solution
from lmpy.linalg.triangle import Triangle
from lmpy.storage.designs import m, p
from lmpy.storage.fields import (
    FLAG,
    NUMBER,
    Field,
    Reading,
    either,
    instance,
    integer,
    lengths,
    list_of,
    matrix,
    optional,
    positions,
    present_if,
    record,
    sparse_matrix,
    vector,
)


def size_of(solution: Solution) -> int:
    """Count the numbers in a solution's main arrays."""
    arrays = [solution.triangle.r, *solution.pivoted, solution.r_inverse, solution.z_coef, solution.coef]
    return sum(a.size for a in arrays)


def _p_and_m(r: Reading) -> int:
    return p(r) + m(r)


def _rank(r: Reading) -> int:
    return len(r.kept)


def _is_invertible_triangle(a: Array) -> bool:
    return bool(a.diagonal().all() and not np.tril(a, -1).any())


def _listed_origins(fit: Fit) -> list[SimpleNamespace]:
    variables = list(fit.design.terms.predictors)
    origins = fit.solution.triangle.origins
    return [SimpleNamespace(variable=variables.index(text), column=j, origin=x) for (text, j), x in origins.items()]


def _last_column(r: Reading) -> int:
    """Return the last column of an origin's variable that may be measured from it. A factor has none."""
    variable = list(r.design.variables.values())[r.variable]
    return len(variable.suffixes) - 1 if isinstance(variable, Covariate) else -1


def _origin(r: Reading) -> tuple[tuple[str, int], Origin]:
    text = list(r.design.variables)[r.variable]
    return (text, r.column), Origin(r.value, Derivative(r.columns_of_x, r.margins), r.on_dummies)


def _solution(r: Reading) -> Solution:
    intercept = r.design.terms.intercept
    r.require("kept", not intercept or 0 in r.kept, "in order, with any intercept")
    r.require("shift", not r.shift[: 1 if intercept else None].any(), "zero for the intercept, or all zero with none")
    r.require(
        "triangle", _rank(r) < p(r) or r.triangle.diagonal()[: p(r)].all(), "invertible where no column is aliased"
    )
    r.require(
        "kept_rows", _is_invertible_triangle(r.kept_rows[:, r.kept]), "an invertible triangle in the kept columns"
    )
    return Solution(
        Triangle(r.triangle, r.shift, r.observations, m(r), intercept, r.origins),
        r.solver.tol,
        Pivoted(r.kept, r.kept_rows, r.residual_triangle, r.ignored_lengths),
        r.covariance_factor,
        r.centred_coefficients,
        r.coefficients,
        r.basis,
        variable_names(r.design),
    )


def _has_finite_lengths(solution: Solution, r: Reading) -> bool:
    triangle = solution.triangle
    origins = [origin.value for origin in triangle.origins.values()]
    sizes = [*triangle.shift.tolist(), *origins, float(np.abs(triangle.r).max(initial=0.0))]
    return math.isfinite(max(map(abs, sizes)) * math.sqrt(triangle.nobs))


ORIGIN = record(
    Field("variable", integer(0, lambda r: len(r.design.variables) - 1)),
    Field("column", integer(0, _last_column)),
    Field("value", NUMBER, "origin.value"),
    Field("columns_of_x", positions(p), "origin.derivative.columns"),
    Field("margins", matrix(p, lambda r: len(r.columns_of_x)), "origin.derivative.margins"),
    Field("on_dummies", FLAG, "origin.on_dummies"),
    build=_origin,
)
BASIS = record(
    Field("transform", optional(matrix(p, p).where(lambda a, r: np.linalg.slogdet(a)[0], "invertible"))),
    Field("to_x", matrix(p, p).where(lambda a, r: _is_invertible_triangle(a), "an invertible triangle")),
    build=instance(Basis),
)
TRIANGLE = matrix(None, _p_and_m).where(
    lambda a, r: len(a) in (p(r) + m(r), p(r) + 1) and not np.tril(a, -1).any(), "a triangle"
)
SOLUTION = record(
    Field("observations", integer(lambda r: max(_rank(r), 1)), "solution.triangle.nobs"),
    Field("coefficients", matrix(_rank, m), "solution.coef"),
    Field("kept", positions(p).where(lambda kept, r: np.all(np.diff(kept) > 0), "in order"), "solution.pivoted.kept"),
    Field("shift", vector(_p_and_m), "solution.triangle.shift"),
    Field("origins", list_of(ORIGIN).converted(lambda pairs, r: dict(pairs)), _listed_origins),
    Field("basis", present_if(lambda r: r.origins, BASIS, "where there are no origins"), "solution.basis"),
    Field("triangle", TRIANGLE, "solution.triangle.r"),
    Field("kept_rows", matrix(_rank, _p_and_m), "solution.pivoted.r"),
    Field("residual_triangle", matrix(lambda r: len(r.triangle) - p(r), m), "solution.pivoted.residual"),
    Field("ignored_lengths", lengths(p), "solution.pivoted.ignored_length"),
    Field("centred_coefficients", matrix(_rank, m), "solution.z_coef"),
    Field("covariance_factor", matrix(_rank, _rank), "solution.r_inverse"),
    build=_solution,
).where(_has_finite_lengths, "of columns whose lengths do not overflow")


# Absorbed effects, with the tables that give their errors and let a fit take in more rows.


class Effects(NamedTuple):
    """What is written of absorbed factors. The unweighted tables and the ranges serve only to take in more rows."""

    solution: AbsorbedSolution
    unweighted: Tables | None
    ranges: list[Array]


def _in_products(design: Design) -> list[str]:
    """Return the numeric variables that are in an interaction."""
    crossed = {text for term in design.terms.terms if len(term) > 1 for text in term}
    return [text for text in design.terms.predictors if text in crossed and text not in design.factors]


def _solved_rows(fit: Fit) -> Array:
    """Return which rows have weight in the solution."""
    return positive(fit.weighted_step("save()").frame())


def _for_more_rows(fit: Fit) -> tuple[Tables | None, list[Array]]:
    """Return the unweighted tables and the ranges that taking in more rows needs."""
    design = fit.design
    if isinstance(fit.solution, MergedSolution):
        return fit.solution.part.unweighted, [fit.solution.part.ranges[text] for text in _in_products(design)]
    used = _solved_rows(fit)
    tables = None
    if fit.is_weighted and len(design.absorbed) > 2:
        tables = cross_tabulate([codes[used] for codes in fit.absorbed_codes], [f.size for f in design.absorbed], None)
    columns = (values[used] for values in design.encode(fit.frame().variables, _in_products(design)).values())
    return tables, [np.array([values.min(axis=0), values.max(axis=0)]) for values in columns]


def levels_with_weight(fit: Fit) -> list[Array]:
    """Return, for each absorbed factor, which levels have any weight. The others have no effect, and are not saved."""
    if not isinstance(fit.solution, AbsorbedSolution):
        return []
    tables = fit.solution.tables
    if fit.solution.nobs == fit.nobs:
        return [tables.counts[place] > 0 for place in tables.places]
    # Rows that are fitted exactly have no weight in the solution, and yet their levels have predictions.
    if not fit.has_rows:
        return [np.ones(size, bool) for size in tables.sizes]
    used = positive(fit.frame())
    return [np.bincount(codes[used], minlength=size) > 0 for codes, size in zip(fit.absorbed_codes, tables.sizes)]


def _tables_of(tables: Tables, used: Array) -> Tables:
    """Return the tables of the used levels alone. Another factor may then be the largest."""
    cross = sparse.csr_array(tables.cross)
    whole = sparse.bmat([[diagonal_matrix(tables.counts[tables.eliminated]), cross], [cross.T, tables.among_rest]])
    place_in_whole = np.argsort(np.r_[tables.eliminated, tables.rest])[used]
    new = Tables(tuple(int(used[place].sum()) for place in tables.places), tables.counts[used], cross, None)
    first = place_in_whole[new.eliminated]
    rest = place_in_whole[new.rest]
    by_rest = sparse.csr_array(whole)[:, rest]
    return replace(new, cross=by_rest[first], among_rest=by_rest[rest])


def effects_of(fit: Fit) -> Effects | None:
    """Return what is written of any absorbed factors, which is for the levels that have weight."""
    solution = fit.solution
    if not isinstance(solution, AbsorbedSolution):
        return None
    unweighted, ranges = _for_more_rows(fit)
    used = np.concatenate(levels_with_weight(fit))
    if used.all():
        return Effects(solution, unweighted, ranges)
    tables = _tables_of(solution.tables, used)
    unweighted = unweighted and _tables_of(unweighted, used)
    codes = None
    if fit.has_rows:
        rows = _solved_rows(fit)
        codes = [(np.cumsum(has) - 1)[old[rows]] for has, old in zip(levels_with_weight(fit), fit.absorbed_codes)]
    links = find_links(unweighted or tables, codes)
    effects = solution.column_effects[used]
    return Effects(replace(solution, tables=tables, links=links, column_effects=effects), unweighted, ranges)


def _layout(design: Design) -> Layout:
    """Return the columns that each variable gives each term, after a place for an intercept."""

    def part(text: str, term: int) -> object:
        variable = design.variables[text]
        return (
            len(variable.suffixes)
            if isinstance(variable, Covariate)
            else design.codings[term][text].matrix(variable.levels)
        )

    return [{}, *({text: part(text, i) for text in term} for i, term in enumerate(design.terms.terms))]


def _sizes(r: Reading) -> tuple[int, ...]:
    return tuple(factor.size for factor in r.design.absorbed)


def _levels(r: Reading) -> int:
    return sum(_sizes(r))


def _largest(r: Reading) -> int:
    return max(_sizes(r))


def _rest(r: Reading) -> int:
    return _levels(r) - _largest(r)


def _tables(r: Reading) -> Tables:
    tables = Tables(_sizes(r), r.totals, r.largest_by_rest, r.rest_by_rest)
    r.require("totals", all(tables.counts[place].any() for place in tables.places), "positive for some level")
    return tables


def _needs_counts(r: Reading) -> bool:
    return "weights" in r.design.specification.row_options and len(r.design.absorbed) > 2


def _absorbed_rows(r: Reading, links: Links) -> AbsorbedRows:
    """Return what a loaded fit merges further rows with."""
    layout = _layout(r.design)
    ranges = dict(zip(_in_products(r.design), r.ranges))
    for text, ends in ranges.items():
        width = next(term[text] for term in layout if text in term)
        r.require("ranges", ends.shape[1] == width, "matrices as wide as their variables")
    origins = {}
    for (text, j), origin in r.solution.triangle.origins.items():
        found: Any = text in ranges and derivatives(layout, text)
        r.require("ranges", found, "for terms that allow their origins")
        origins[text, j] = Origin(origin.value, found[j])
    triangle = replace(r.solution.triangle, origins={})
    return AbsorbedRows(r.weights, links, r.counts, r.effects, r.shift, triangle, layout, origins, ranges)


def _absorbed_solution(r: Reading) -> MergedSolution:
    """Join the effects to the solution for what they leave of each column."""
    within = r.solution
    null = sparse.csc_array(r.null_vectors.T)
    r.require("null_vectors", null.data.all() and np.diff(null.indptr).all(), "vectors that are not zero")
    links = Links(null, r.redundant_levels, r.rank_is_exact)
    return MergedSolution(
        **{field.name: getattr(within, field.name) for field in fields(within)},
        tables=r.weights,
        links=links,
        shift=r.shift,
        column_effects=r.effects,
        constant=r.constant,
        x_lengths=r.column_lengths,
        total_lengths=r.response_lengths,
        is_minimum_norm=r.solver.method == "svd" and within.rank < p(r),
        part=_absorbed_rows(r, links),
    )


CROSS = either(sparse_matrix(_largest, _rest), matrix(_largest, _rest), sparse.issparse, lambda json, r: r.sparse)
TABLES = record(
    Field("totals", lengths(_levels), "counts"),
    Field("sparse", FLAG, lambda tables: sparse.issparse(tables.cross)),
    Field("largest_by_rest", CROSS, "cross"),
    Field("rest_by_rest", sparse_matrix(_rest, _rest), "among_rest"),
    build=_tables,
)
EFFECTS = record(
    Field("effects", matrix(_levels, _p_and_m), "solution.column_effects"),
    Field("shift", vector(_p_and_m), "solution.shift"),
    Field("constant", vector(p), "solution.constant"),
    Field("column_lengths", matrix(2, p), "solution.x_lengths"),
    Field("response_lengths", lengths(m), "solution.total_lengths"),
    Field("weights", TABLES, "solution.tables"),
    Field("counts", present_if(_needs_counts, TABLES, "but for weights with three or more factors"), "unweighted"),
    Field("redundant_levels", positions(_levels), "solution.links.redundant"),
    Field("null_vectors", sparse_matrix(lambda r: len(r.redundant_levels), _levels), "solution.links.null.T"),
    Field("rank_is_exact", FLAG, "solution.links.is_exact"),
    Field("ranges", list_of(matrix(2), lambda r: len(_in_products(r.design)))),
    build=_absorbed_solution,
).where(
    lambda solution, r: solution.nobs >= solution.rank + solution.absorbed_rank or not solution.rank_is_exact,
    "of a rank that the observations allow",
)
