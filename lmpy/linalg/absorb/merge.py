"""Absorbing factors from rows that come in parts, in memory that grows with the levels and not with the rows.

A part keeps its tables D'WD, the effects A of its columns, and the triangle of what those leave. With one factor
that is each level's weight and means, and parts merge as variances do: the sum of squares about the common means
is that about each part's own, plus Σ weight × (own mean − common mean)². So those differences go into the triangle
as further rows, and no large square is ever taken from another. One level with 1, 3 and then 5, 7 has 2 + 2 + 16:

>>> import numpy as np
>>> from lmpy.linalg.absorb.merge import merge_parts, reduce_part
>>> from lmpy.linalg.matrix import LazyMatrix
>>> first, second = (
...     reduce_part(LazyMatrix([(np.array(y),)], 2), 1, [np.array([0, 0])], [1], "auto")
...     for y in ([[1.0], [3.0]], [[5.0], [7.0]])
... )
>>> both = merge_parts([first, second], [np.array([0]), np.array([0])], [1])
>>> (both.effects + both.shift).tolist(), (both.triangle.r**2).round(9).tolist()
([[4.0]], [[20.0]])

With several factors the common effects solve Σ D'WD·(own A − A) = 0, and the further rows are √(D'WD)·(own A − A).
That root is a dense triangle for all the factors but the largest, so those must be small.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import cast

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from lmpy.common.blas import Array, matmul, triangulate
from lmpy.linalg.absorb.equations import Equations, not_converged
from lmpy.linalg.absorb.links import Links, find_links
from lmpy.linalg.absorb.solution import AbsorbedSolution
from lmpy.linalg.absorb.solve import absorb, absorbed_solution, count_levels, relative_ranges
from lmpy.linalg.absorb.tables import Tables, cross_tabulate, diagonal_matrix, times
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.origin import Layout, Origin, Origins, derivatives, layout_of
from lmpy.linalg.products import Coded
from lmpy.linalg.separate import is_joint, triangulate_separately
from lmpy.linalg.solve import require_rows
from lmpy.linalg.triangle import Recoding, Triangle


@dataclass(frozen=True)
class AbsorbedRows:
    """All that least squares needs of some rows of [Z, Y] and their dummies.

    Attributes
    ----------
    tables, links : D'WD and its null space.
    unweighted : D'D, where the null space must be found from it. Weights far apart would blur that.
    effects, shift : A, with a row for every level, and what was taken from each column before A was found.
    triangle : that of the within parts.
    layout, origins : the terms of X after an intercept, and the origins that make Z from X.
    ranges : the least and the greatest values of each numeric variable that is in a product.
    """

    tables: Tables
    links: Links
    unweighted: Tables | None
    effects: Array
    shift: Array
    triangle: Triangle
    layout: Layout
    origins: Origins
    ranges: Mapping[str, Array]

    @property
    def size(self) -> int:
        """The approximate count of the numbers that the part holds."""
        return int(self.effects.size + self.tables.cross.size + self.triangle.r.size)

    def _times(self, m: Array) -> "AbsorbedRows":
        """Return the part for the predictors [1, Z]·M. Multiples of the ones go into the shift, and round nothing."""
        p = self.triangle.predictors

        def changed(rows: Array) -> Array:
            return np.hstack([matmul(rows[:, :p], m[1:]), rows[:, p:]])

        shift = changed(self.shift[None])[0]
        shift[: m.shape[1]] += m[0]
        triangle = replace(
            self.triangle, r=self.triangle.triangulate(changed(self.triangle.r)), shift=np.zeros(len(shift))
        )
        return replace(self, effects=changed(self.effects), shift=shift, triangle=triangle)

    def measured_from(self, origins: Origins) -> "AbsorbedRows":
        """Return the part for other origins. Moving one down by c multiplies [1, Z] by I + c·D."""
        if not origins and not self.origins:
            return self
        m = np.eye(self.triangle.predictors + 1)
        for key, (_, (columns, margins), _) in {**self.origins, **origins}.items():
            before, after = (side[key].value if key in side else 0.0 for side in (self.origins, origins))
            m[:, columns] += (before - after) * matmul(m, margins)
        return replace(self._times(m[:, 1:]), origins=origins)

    def recoded(self, change: Recoding) -> "AbsorbedRows":
        """Return the part for another coding of [1, X]. An origin stays if the new terms have its margins first."""
        in_products = {name for term in change.new if len(term) > 1 for name in term}
        ranges = {name: ends for name, ends in self.ranges.items() if name in in_products}
        origins = {}
        for (name, j), origin in self.origins.items():
            new = derivatives(change.new, name) if name in ranges else []
            if new and new[j].has_margins_first:
                origins[name, j] = Origin(origin.value, new[j])
        part = self.measured_from({key: self.origins[key] for key in origins})._times(change.matrix[:, 1:])
        return replace(part, layout=change.new, origins=origins, ranges=ranges)

    def solve(self, method: str, tol: float) -> "MergedSolution":
        """Solve least squares for the rows that this part stands for."""
        require_rows(self.triangle.nobs)
        names = [tuple(term) for term in self.layout[1:]]
        variation = relative_ranges(self._extremes(), slice(None))
        solution = absorbed_solution(
            self.triangle,
            self.tables,
            self.links,
            self.effects,
            self.shift,
            method,
            tol,
            self.origins,
            names,
            variation,
        )
        return MergedSolution(**{field.name: getattr(solution, field.name) for field in fields(solution)}, part=self)

    def _extremes(self) -> LazyMatrix:
        """Return two rows of Z, in which the variables of its products have their least and their greatest values."""
        ranges = {name: values.copy() for name, values in self.ranges.items()}
        for (name, j), origin in self.origins.items():
            ranges[name][:, j] -= origin.value
        terms = [
            [
                ranges.get(name, np.zeros((2, part))) if isinstance(part, int) else Coded(np.zeros(2, int), part)
                for name, part in term.items()
            ]
            for term in self.layout[1:]
        ]
        return LazyMatrix(terms, 2)


@dataclass(kw_only=True)
class MergedSolution(AbsorbedSolution):
    """A solution that keeps its `part`, so that it can take in more rows, or be solved for fewer terms."""

    part: AbsorbedRows

    def response(self, j: int) -> "MergedSolution":
        """Return the solution for response j alone, with a part of its own."""
        part = self.part
        columns = np.append(np.arange(self.predictors), self.predictors + j)
        r = triangulate(part.triangle.r[:, columns])
        effects = part.effects[:, columns]
        shift = part.shift[columns]
        triangle = Triangle(r, np.zeros(len(columns)), self.nobs, 1, False)
        alone = replace(part, effects=effects, shift=shift, triangle=triangle)
        return replace(cast(MergedSolution, super().response(j)), part=alone)


def reduce_part(
    matrix: LazyMatrix, responses: int, codes: Sequence[Array], sizes: Sequence[int], method: str
) -> AbsorbedRows:
    """Reduce some rows of √w·[X, Y], which has no intercept, given each factor's levels in them."""
    used, used_codes, tables = count_levels(matrix, codes, sizes)
    needs_unweighted = matrix.sqrt_weights is not None and len(sizes) > 2
    unweighted = cross_tabulate(used_codes, sizes, None) if needs_unweighted else None
    links = find_links(unweighted or tables)
    layout = [{}, *layout_of(matrix.terms, matrix.names)]
    if not len(used_codes[0]):
        shift = np.zeros(matrix.columns)
        nothing = Triangle(np.zeros((0, len(shift))), shift, 0, responses, False)
        return AbsorbedRows(
            tables, links, unweighted, np.zeros((sum(sizes), len(shift))), shift, nothing, layout, {}, {}
        )
    z, origins, effects, triangle = absorb(matrix, responses, codes, tables, links, method)
    ranges = {
        name: np.array([values[used].min(axis=0), values[used].max(axis=0)])
        for names, product in zip(matrix.names, matrix.terms)
        for name, values in zip(names, product)
        if len(names) > 1 and not isinstance(values, Coded)
    }
    assert z.shift is not None
    return AbsorbedRows(tables, links, unweighted, effects, z.shift, triangle, layout, origins, ranges)


@dataclass
class _Differences:
    """A part's effects less the common ones, δ, in which `places` has the common number of each of its levels.

    D'WD·δ and its root are both made from the means of D·δ in the largest factor's levels, and from S·δ₂. δ may
    be large along the null space of the part's own dummies, so δ₂ loses that first, and its redundant levels are zero.
    """

    part: AbsorbedRows
    places: Array

    def _split(self, common: Array) -> tuple[Array, Array]:
        """Return the mean of D·δ in each level of the largest factor, and δ₂ for the other factors."""
        tables = self.part.tables
        differences = self.part.effects - common.take(self.places, axis=0)
        means = differences[tables.eliminated]
        rest = differences[tables.rest]
        if len(rest):
            means += tables.reciprocals * times(tables.cross, rest)
            links = self.part.links  # Each null vector is 1 at its own redundant level, and 0 at the others.
            rest -= sparse.csr_array(links.null)[tables.rest] @ differences[links.redundant]
        return means, rest

    @cached_property
    def _weights(self) -> Array:
        """The total weight of each level of the largest factor, as a column."""
        return self.part.tables.counts[self.part.tables.eliminated, None]

    def add_totals(self, common: Array, totals: Array) -> None:
        """Add D'WD·δ to `totals`, where δ is measured from the `common` effects."""
        tables = self.part.tables
        means, rest = self._split(common)
        totals[self.places[tables.eliminated]] += self._weights * means
        if len(rest):
            totals[self.places[tables.rest]] += times(tables.cross.T, means) + tables.schur_complement @ rest

    def rows(self, common: Array) -> Array:
        """Return √(D'WD)·δ. The root of S is the Cholesky factor for the levels that are not redundant."""
        tables = self.part.tables
        means, rest = self._split(common)
        means *= np.sqrt(self._weights)
        is_free = Equations(tables, self.part.links.redundant).is_free
        if not is_free.any():
            return means
        free = np.flatnonzero(is_free)
        r, failed = lapack.dpotrf(tables.schur_complement[free][:, free].toarray())
        if failed:
            raise not_converged()
        return np.vstack([means, matmul(r, rest[free])])


def merge_parts(parts: Sequence[AbsorbedRows], places: Sequence[Array], sizes: Sequence[int]) -> AbsorbedRows:
    """Merge parts into one. `places` numbers each part's levels among all those of factors with these `sizes`."""
    heaviest = max(parts, key=lambda part: part.tables.total_weight)
    tables = _added([part.tables for part in parts], places, sizes)
    unweighted = heaviest.unweighted and _added([cast(Tables, part.unweighted) for part in parts], places, sizes)
    links = find_links(unweighted or tables)
    differences = [
        _Differences(_centred_as(heaviest, part), levels) for part, levels in zip(parts, places) if part.triangle.nobs
    ]
    effects = _common_effects(differences, Equations(tables, links.redundant), len(heaviest.shift))

    r = None
    responses = heaviest.triangle.responses
    joint = all(is_joint(difference.part.triangle.r) for difference in differences)
    for difference in differences:
        for rows in difference.part.triangle.r, difference.rows(effects):
            r = triangulate(rows, onto=r) if joint else triangulate_separately(rows, responses, onto=r)
    nobs = sum(part.triangle.nobs for part in parts)
    triangle = heaviest.triangle if r is None else replace(heaviest.triangle, r=r, nobs=nobs)
    ends = {name: np.vstack([difference.part.ranges[name] for difference in differences]) for name in heaviest.ranges}
    ranges = {name: np.array([values.min(axis=0), values.max(axis=0)]) for name, values in ends.items()}
    return AbsorbedRows(
        tables, links, unweighted, effects, heaviest.shift, triangle, heaviest.layout, heaviest.origins, ranges
    )


def _centred_as(model: AbsorbedRows, part: AbsorbedRows) -> AbsorbedRows:
    """Return the part with the origins and the shift of another. Any one factor can take up a constant."""
    part = part.measured_from(model.origins)
    effects = part.effects.copy("C")  # The merge picks out whole rows.
    effects[part.tables.eliminated] += part.shift - model.shift
    return replace(part, effects=effects, shift=model.shift)


def _common_effects(parts: Sequence[_Differences], equations: Equations, columns: int) -> Array:
    """Solve Σ D'WD·δ = 0. A second round corrects the rounding error of the first, and is usually the last."""
    effects = np.zeros((len(equations.tables.counts), columns))
    largest = [np.abs(difference.part.effects).max(axis=0) for difference in parts]
    scale = np.max(largest, axis=0, initial=1e-300)
    for _ in range(10):
        totals = np.zeros_like(effects)
        for difference in parts:
            difference.add_totals(effects, totals)
        step = equations.solve(totals)
        effects += step
        squares = np.einsum("ij,ij->j", step / scale, totals / scale)  # Σ w·(D·step)², in units of the effects.
        if np.all(np.abs(squares) <= 1e-22 * equations.tables.total_weight):
            return effects
    raise not_converged()


def _added(parts: Sequence[Tables], places: Sequence[Array], sizes: Sequence[int]) -> Tables:
    """Return the sum of some tables, which need not agree on which factor is the largest."""
    levels = sum(sizes)
    counts = np.zeros(levels)
    cells = []
    for tables, levels_of_part in zip(parts, places):
        counts[levels_of_part] += tables.counts
        large, small = levels_of_part[tables.eliminated].astype(np.int32), levels_of_part[tables.rest].astype(np.int32)
        cross = sparse.coo_array(tables.cross)
        among = sparse.coo_array(tables.among_rest)
        above = among.row < among.col
        cells += [(large[cross.row], small[cross.col], cross.data)]
        cells += [(small[among.row[above]], small[among.col[above]], among.data[above])]
    i, j, weights = map(np.concatenate, zip(*cells))
    del cells
    pairs = sparse.csr_array((weights, (i, j)), (levels, levels))
    start = sum(sizes[: sizes.index(max(sizes))])
    largest = slice(start, start + max(sizes))
    rest = np.r_[:start, start + max(sizes) : levels]
    of_rest = pairs[rest]
    cross = sparse.csr_array(pairs[largest][:, rest] + of_rest[:, largest].T)
    among_rest = sparse.csr_array(of_rest[:, rest] + of_rest[:, rest].T + diagonal_matrix(counts[rest]))
    is_full = cross.shape[0] * cross.shape[1] <= 2 * cross.nnz
    return Tables(tuple(sizes), counts, cross.toarray() if is_full else cross, among_rest)
