"""Absorbed effects in a file, with the tables that give their errors and let a fit take in more rows."""

from dataclasses import fields, replace

import numpy as np
from scipy import sparse

from lmpy.common.blas import Array
from lmpy.design.design import Covariate, Design
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.fit.residuals import positive
from lmpy.linalg.absorb.links import Links, find_links
from lmpy.linalg.absorb.merge import AbsorbedRows, MergedSolution
from lmpy.linalg.absorb.solution import AbsorbedSolution
from lmpy.linalg.absorb.tables import Tables, cross_tabulate, diagonal_matrix
from lmpy.linalg.origin import Layout, Origin, derivatives
from lmpy.linalg.solution import Solution
from lmpy.linalg.state import absorbed_state_of, state_of
from lmpy.storage.fields import Field, Record, unless_none, write_matrix, write_sparse, write_vector


def _write_tables(tables: Tables) -> Record:
    is_dense = isinstance(tables.cross, np.ndarray)
    return {
        "totals": write_vector(tables.counts),
        "sparse": not is_dense,
        "largest_by_rest": write_matrix(tables.cross) if is_dense else write_sparse(tables.cross),
        "rest_by_rest": write_sparse(tables.among_rest),
    }


def _read_tables(field: Field, sizes: tuple[int, ...]) -> Tables:
    largest, rest = max(sizes), sum(sizes) - max(sizes)
    cross = (Field.sparse if field["sparse"].flag() else Field.matrix)(field["largest_by_rest"], largest, rest)
    tables = Tables(sizes, field["totals"].lengths(sum(sizes)), cross, field["rest_by_rest"].sparse(rest, rest))
    field["totals"].require(all(tables.counts[place].any() for place in tables.places), "positive for some level")
    return tables


def _in_products(design: Design) -> list[str]:
    """The numeric variables that are in an interaction."""
    crossed = {text for term in design.terms.terms if len(term) > 1 for text in term}
    return [text for text in design.terms.predictors if text in crossed and text not in design.factors]


def _for_more_rows(fit: LeastSquaresFit) -> tuple[Tables | None, list[Array]]:
    """The unweighted tables and the ranges that a `AbsorbedRows` has, and a solution from `lm` has not."""
    design = fit.design
    if isinstance(fit.solution, MergedSolution):
        return fit.solution.part.unweighted, [fit.solution.part.ranges[text] for text in _in_products(design)]
    used, tables = positive(fit.frame()), None
    if fit.is_weighted and len(design.absorbed) > 2:
        tables = cross_tabulate([own[used] for own in fit.absorbed_codes], [f.size for f in design.absorbed], None)
    columns = (values[used] for values in design.encode(fit.frame().variables, _in_products(design)).values())
    return tables, [np.array([values.min(axis=0), values.max(axis=0)]) for values in columns]


def levels_with_weight(fit: LeastSquaresFit) -> list[Array]:
    """Return, for each absorbed factor, which levels have any weight. The others have no effect, and are not saved."""
    if not isinstance(fit.solution, AbsorbedSolution):
        return []
    tables = fit.solution.tables
    return [tables.counts[place] > 0 for place in tables.places]


def _tables_of(tables: Tables, used: Array) -> Tables:
    """Return the tables of the used levels alone. Another factor may then be the largest."""
    cross = sparse.csr_array(tables.cross)
    whole = sparse.bmat([[diagonal_matrix(tables.counts[tables.eliminated]), cross], [cross.T, tables.among_rest]])
    place_in_whole = np.argsort(np.r_[tables.eliminated, tables.rest])[used]
    new = Tables(tuple(int(used[place].sum()) for place in tables.places), tables.counts[used], cross, None)
    first, rest = place_in_whole[new.eliminated], place_in_whole[new.rest]
    by_rest = sparse.csr_array(whole)[:, rest]
    return replace(new, cross=by_rest[first], among_rest=by_rest[rest])


def _without_empty_levels(
    fit: LeastSquaresFit, solution: AbsorbedSolution
) -> tuple[AbsorbedSolution, Tables | None, list[Array]]:
    """Return the solution for the levels that have weight, with its unweighted tables and its ranges."""
    unweighted, ranges = _for_more_rows(fit)
    used = solution.tables.counts > 0
    if used.all():
        return solution, unweighted, ranges
    tables = _tables_of(solution.tables, used)
    unweighted = unweighted and _tables_of(unweighted, used)
    codes = None
    if fit.has_rows:
        rows = positive(fit.frame())
        codes = [(np.cumsum(has) - 1)[own[rows]] for has, own in zip(levels_with_weight(fit), fit.absorbed_codes)]
    links = find_links(unweighted or tables, codes)
    effects = solution.column_effects[used]
    return replace(solution, tables=tables, links=links, column_effects=effects), unweighted, ranges


def write_effects(fit: LeastSquaresFit) -> Record | None:
    solution = fit.solution
    if not isinstance(solution, AbsorbedSolution):
        return None
    solution, unweighted, ranges = _without_empty_levels(fit, solution)
    return {
        **{name: (write_vector if a.ndim == 1 else write_matrix)(a) for name, a in absorbed_state_of(solution).items()},
        "weights": _write_tables(solution.tables),
        "counts": unless_none(_write_tables, unweighted),
        "redundant_levels": solution.links.redundant.tolist(),
        "null_vectors": write_sparse(solution.links.null.T),
        "rank_is_exact": bool(solution.links.is_exact),
        "ranges": list(map(write_matrix, ranges)),
    }


def _layout(design: Design) -> Layout:
    """The terms after an intercept."""

    def part(text: str, term: int) -> object:
        each = design.variables[text]
        return len(each.suffixes) if isinstance(each, Covariate) else design.codings[term][text].matrix(each.levels)

    return [{}, *({text: part(text, i) for text in term} for i, term in enumerate(design.terms.terms))]


def read_effects(field: Field, design: Design, within: Solution, method: str) -> MergedSolution:
    sizes, p, m = tuple(factor.size for factor in design.absorbed), within.predictors, len(design.responses)
    redundant = field["redundant_levels"].indices(sum(sizes))
    null = sparse.csc_array(field["null_vectors"].sparse(len(redundant), sum(sizes)).T)
    field["null_vectors"].require(null.data.all() and np.diff(null.indptr).all(), "vectors that are not zero")
    tables, links = _read_tables(field["weights"], sizes), Links(null, redundant, field["rank_is_exact"].flag())
    effects, shift = field["effects"].matrix(sum(sizes), p + m), field["shift"].vector(p + m)

    layout, crossed, origins = _layout(design), _in_products(design), {}
    ends = zip(crossed, field["ranges"].items(len(crossed)))
    ranges = {text: each.matrix(2, next(term[text] for term in layout if text in term)) for text, each in ends}
    for (text, j), origin in state_of(within)["origins"].items():
        field.require(text in ranges and (found := derivatives(layout, text)), "for terms that allow their origins")
        origins[text, j] = Origin(origin.value, found[j])
    unweighted, triangle = field["counts"].optional(_read_tables, sizes), replace(within.triangle, origins={})
    has_counts = "weights" in design.specification.row_options and len(sizes) > 2
    field["counts"].require((unweighted is not None) == has_counts, "given just for weights with three or more factors")
    return MergedSolution(
        **{each.name: getattr(within, each.name) for each in fields(within)},
        tables=tables,
        links=links,
        shift=shift,
        column_effects=effects,
        constant=field["constant"].vector(p),
        x_lengths=field["column_lengths"].matrix(2, p),
        total_lengths=field["response_lengths"].lengths(m),
        is_minimum_norm=method == "svd" and within.rank < p,
        part=AbsorbedRows(tables, links, unweighted, effects, shift, triangle, layout, origins, ranges),
    )
