"""A solved problem with absorbed factors: the `Solution` of the within parts, and the effects that they lost.

A row with dummies d has the prediction d'a_y + (x − d'A)·β, where A and a_y are the effects of X and y. The two
parts are uncorrelated, so its variance is σ² times d'(D'WD)⁺d plus the usual term for the within part x − d'A.

>>> import numpy as np
>>> from lmpy.linalg.absorb.solve import absorbed_least_squares
>>> from lmpy.linalg.matrix import LazyMatrix
>>> x, y = np.array([[0.0], [1.0], [0.0], [1.0]]), np.array([[1.0], [3.0], [11.0], [13.0]])
>>> solution = absorbed_least_squares(LazyMatrix([(x,), (y,)], 4), 1, [np.array([0, 0, 1, 1])], [2], "auto", 1e-7)
>>> row = solution.within(solution.matrix([(np.array([[5.0]]),)], 1), [np.array([1])])
>>> solution.predict(row).round(9).tolist(), solution.absorbed_variance([np.array([1])]).tolist()
([[21.0]], [0.5])
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import cast

import numpy as np
from scipy import sparse

from lmpy.common.blas import Array, matmul, norms
from lmpy.linalg.absorb.equations import Equations
from lmpy.linalg.absorb.links import EXACT_LEVELS, Links
from lmpy.linalg.absorb.normalise import as_treatment
from lmpy.linalg.absorb.tables import Tables, times
from lmpy.linalg.absorb.within import WithinColumns, WithinMatrix
from lmpy.linalg.matrix import BLOCK_CELLS, LazyMatrix
from lmpy.linalg.solution import Solution
from lmpy.linalg.solve import minimum_norm


@dataclass(kw_only=True)
class AbsorbedSolution(Solution):
    """Coefficients for X beside absorbed factors. `rank` and all that comes from the triangle leave the factors out.

    Attributes
    ----------
    tables, links : D'WD and its null space.
    shift : what was taken from each column of [Z, Y] before its effects were found.
    column_effects : A, with a row for every level and a column for each of [Z, Y] − shift.
    constant : k in X = Z·V + k, where variables have origins.
    x_lengths : each predictor's length about zero and its length about its mean, before absorbing.
    total_lengths : √TSS for each response, about its weighted mean.
    is_minimum_norm : whether the fit reports the shortest coefficients, in place of none for aliased columns.
    """

    tables: Tables
    links: Links
    shift: Array
    column_effects: Array
    constant: Array
    x_lengths: Array
    total_lengths: Array
    is_minimum_norm: bool

    @property
    def absorbed_rank(self) -> int:
        """The rank of the dummies, the intercept included; or an upper bound, unless `rank_is_exact`."""
        return self.links.rank

    @property
    def rank_is_exact(self) -> bool:
        """Whether the whole null space of the dummies is known."""
        return self.links.is_exact

    @property
    def has_constant(self) -> bool:
        """True, because the dummies of any factor add up to a constant."""
        return True

    @property
    def absorbed_levels(self) -> list[int]:
        """The number of levels of each absorbed factor, without those whose rows have no weight."""
        return [int(np.count_nonzero(self.tables.counts[place])) for place in self.tables.places]

    @property
    def null_lengths(self) -> Array:
        """√TSS for each response, about its weighted mean."""
        return self.total_lengths

    @property
    def model_lengths(self) -> Array:
        """√(TSS − RSS) for each response, which includes what the factors explain."""
        gap = np.maximum(self.total_lengths - self.residual_lengths, 0.0)
        return np.sqrt(gap) * np.sqrt(self.total_lengths + self.residual_lengths)

    @property
    def has_exact_aliases(self) -> bool:
        """Whether the factors and the kept columns make up each aliased column, to within rounding error."""
        return bool(np.all(self.pivoted.ignored_length <= 1e-13 * self.x_lengths[0]))

    # What the factors leave of a column has the rounding error of the whole column, so these use its whole length.

    @property
    def explained_lengths(self) -> Array:
        """The size of each response before absorbing, which sets the rounding error of its fitted values."""
        return np.hypot(self.total_lengths, self.shift[self.predictors :] * np.sqrt(self.nobs))

    @property
    def response_lengths(self) -> Array:
        """The spread of each response before absorbing, which sets the rounding error of its residuals."""
        return self.total_lengths

    @property
    def collinearity(self) -> Array:
        """Each kept column's spread before absorbing, over the length that the factors and the others leave."""
        return self.x_lengths[1, self.kept] * norms(self.r_inverse, axis=1)

    def indicator_rounding_error(self, z: LazyMatrix, chosen: Array) -> Array:
        """Return how long the residuals of each chosen row's indicator could come out, if truly zero."""
        coef = np.abs(matmul(self.factor_rows(z, chosen), self.r_inverse.T))
        return 1e-13 * (1 + coef @ self.x_lengths[1, self.kept])

    def response(self, j: int) -> "AbsorbedSolution":
        """Return the solution for response j alone."""
        columns = np.append(np.arange(self.predictors), self.predictors + j)
        return replace(
            cast(AbsorbedSolution, super().response(j)),
            shift=self.shift[columns],
            column_effects=self.column_effects[:, columns],
            total_lengths=self.total_lengths[[j]],
        )

    @cached_property
    def factor_effects(self) -> list[Array]:
        """Each factor's effects, levels × responses, as of treatment dummies with the intercept in the first factor.

        A level whose rows have no weight is NaN.
        """
        p = self.predictors
        coef = self.padded(self.z_coef)
        x_coef = minimum_norm(self) if self.is_minimum_norm else self.padded(self.coef)
        # The effects must go with the coefficients of X. Those may give an aliased column of Z one too.
        in_z = x_coef if self.basis is None else matmul(self.basis.to_x, x_coef)
        coef += matmul(self.null_space, in_z[self.aliased])
        effects = self.column_effects[:, p:] - matmul(self.column_effects[:, :p], coef)
        level = self.shift[p:] - self.shift[:p] @ coef - self.constant @ x_coef
        effects[self.tables.places[0]] += level
        effects = as_treatment(effects, self.links.null, self.tables.sizes)
        effects[self.tables.counts == 0] = np.nan
        return [effects[place] for place in self.tables.places]

    def _effects_of(self, columns: slice) -> list[Array]:
        """Return each factor's effects for these columns of [Z, Y]."""
        return [self.column_effects[place, columns] for place in self.tables.places]

    def within(self, z: LazyMatrix, codes: Sequence[Array]) -> WithinMatrix:
        """Return rows from `matrix` less their projection on the factors, as the methods that take a Z need them."""
        shifted = LazyMatrix(z.terms, z.rows, shift=self.shift[: self.predictors])
        return WithinMatrix(WithinColumns(shifted, codes, self._effects_of(slice(self.predictors))), z.sqrt_weights)

    def absorbed_projection(self, z: LazyMatrix, columns: Array) -> Array:
        """Return √w·D·(D'WD)⁺·D'·√w·c for each column c."""
        assert isinstance(z, WithinMatrix)
        roots = np.ones(z.rows) if z.sqrt_weights is None else z.sqrt_weights
        weighted = columns.T * roots
        factors = zip(z.codes, self.tables.sizes)
        totals = [np.column_stack([np.bincount(codes, c, size) for c in weighted]) for codes, size in factors]
        effects = self._equations().solve(np.vstack(totals))
        return sum(effects[place][codes] for place, codes in zip(self.tables.places, z.codes)) * roots[:, None]

    def spread(self, z: LazyMatrix, scores: Array) -> Array:
        """Return the fitted values of a response u / W, for unweighted rows from `within`, whose Z is never made."""
        assert isinstance(z, WithinMatrix)
        columns = z.within.z
        of_columns = self.column_effects[:, : self.predictors]
        totals = np.concatenate([np.bincount(c, scores[:, 0], n) for c, n in zip(z.codes, self.tables.sizes)])[:, None]
        crossed = columns.transpose_times(slice(None), scores) - matmul(of_columns.T, totals)
        root = self.padded(self.r_inverse)
        coef = matmul(root, matmul(root.T, crossed))
        return self._fitted(z, coef, self._equations().solve(totals))

    def _fitted(self, z: WithinMatrix, coef: Array, effects: Array) -> Array:
        """Return (Z − D·A)·coef + D·effects, with one look-up for each factor."""
        of_columns = self.column_effects[:, : self.predictors]
        fitted = z.within.z.times(coef)
        if z.rows * len(z.codes) < len(effects) // 4:  # A few rows should not pay for all the levels.
            for place, codes in zip(self.tables.places, z.codes):
                fitted += effects[place][codes] - matmul(of_columns[place][codes], coef)
            return fitted
        effects = effects - matmul(of_columns, coef)
        for place, codes in zip(self.tables.places, z.codes):
            fitted += effects[place].take(codes, axis=0)
        return fitted

    def _absorbed_parts(self, z: LazyMatrix) -> list[Array]:
        """Return what each factor adds to the rows' predictions."""
        assert isinstance(z, WithinMatrix)
        return [effects[codes] for effects, codes in zip(self._effects_of(slice(self.predictors, None)), z.codes)]

    def predict(self, z: LazyMatrix) -> Array:
        """Return X·β plus the absorbed effects, for unweighted rows from `within`."""
        assert isinstance(z, WithinMatrix)
        p = self.predictors
        return self._fitted(z, self.padded(self.z_coef), self.column_effects[:, p:]) + self.shift[p:]

    def fitted_and_residuals(self, z: LazyMatrix, y: Array) -> tuple[Array, Array]:
        """Return ŷ, which includes the absorbed effects, and y − ŷ, for unweighted rows from `within`."""
        fitted = z.times(self.padded(self.z_coef))
        residuals = y - self.shift[self.predictors :]
        parts = self._absorbed_parts(z)
        for part in parts:  # The large parts go first, so that they round nothing small.
            residuals -= part
        residuals -= fitted
        return sum(parts, fitted) + self.shift[self.predictors :], residuals

    def estimable_rows(self, z: LazyMatrix, sqrt_weight: float = 1.0) -> Array:
        """Return which rows have the same prediction for every solution, of the slopes and of the effects."""
        assert isinstance(z, WithinMatrix)
        estimable = self.connected(z.codes)
        if self.rank < self.predictors:
            # The rounding error of a within part is that of the column which it came from.
            length, spread = self.x_lengths / np.sqrt(self.nobs)
            rounding = (1e-14 * length + 1e-10 * spread) @ np.abs(self.null_space)
            slack = (4 * self.pivoted.ignored_length[self.aliased] + rounding) / sqrt_weight
            for rows in z.slices(z.columns):
                estimable[rows] &= self.estimable(z.dense(rows), slack)
        return estimable

    def _equations(self) -> Equations:
        return Equations(self.tables, self.links.redundant, self.rank_is_exact)

    @cached_property
    def _null_vectors(self) -> Array:
        """Two random null vectors of D. Dummies that are not estimable are all but sure to show on them."""
        generator = np.random.default_rng(0)
        tables = self.tables
        vectors = self.links.null @ generator.uniform(-1, 1, (self.links.null.shape[1], 2))
        if not self.rank_is_exact:
            # Any vector less the solution of its own equations is a null vector, even one that is not known.
            v = generator.uniform(-1, 1, vectors.shape)
            equations = self._equations()
            for _ in range(3):
                v -= equations.solve(tables.times(v))
            vectors += v
        return vectors

    def _is_zero(self, along_null: Array) -> Array:
        """Return whether each combination of dummies is zero along the null vectors, and so estimable."""
        return np.all(np.abs(along_null) < (1e-8 if self.rank_is_exact else 1e-6), axis=-1)

    def connected(self, codes: Sequence[Array]) -> Array:
        """Return whether each row's combination of levels is estimable."""
        parts = (self._null_vectors[place].take(factor, axis=0) for place, factor in zip(self.tables.places, codes))
        return self._is_zero(reduce(np.add, parts))

    @cached_property
    def _rest_inverse(self) -> Array:
        """S⁻¹, with zeros for the redundant levels."""
        return self._equations().inverse()

    def absorbed_variance(self, codes: Sequence[Array]) -> Array | None:
        """Return d'(D'WD)⁺d for each row's dummies d, or None unless there is one large factor beside small ones.

        It is 1/N + u'S⁻¹u, where u is the row's dummies for the small factors less their mean in its large level.
        """
        tables = self.tables
        width = len(tables.rest)
        if width > EXACT_LEVELS:
            return None
        level = codes[tables.largest]
        variance = tables.reciprocals[level, 0]
        if not width:
            return variance
        starts = np.searchsorted(tables.rest, [place.start for place in tables.places])
        others = [start + factor for i, (start, factor) in enumerate(zip(starts, codes)) if i != tables.largest]
        inverse = self._rest_inverse
        order = np.argsort(level, kind="stable")
        step = max(16 * BLOCK_CELLS // width, 1)
        for start in range(0, len(level), step):  # In order of level, so that rows share the work on their means.
            rows = order[start : start + step]
            levels, which = np.unique(level[rows], return_inverse=True)
            table = tables.cross[levels]
            reciprocals = tables.reciprocals[levels]
            solved = times(table, inverse) * reciprocals
            means = (table.toarray() if sparse.issparse(table) else table) * reciprocals
            part = np.einsum("ij,ij->i", solved, means)[which]
            for a in others:
                part += sum(inverse[a[rows], b[rows]] for b in others) - 2 * solved[which, a[rows]]
            variance[rows] += part
        return variance

    def mean_effect(self) -> tuple[Array, float] | None:
        """Return d'A for each column of [X, Y], and d'(D'WD)⁺d, for the d that averages each factor's levels equally.

        It is None if that average is not estimable.
        """
        sizes = np.array(self.tables.sizes)
        p = self.predictors
        d = np.repeat(1 / sizes, sizes)
        # Sums over each factor are of whole numbers, and so exact, where a product with d would gather error.
        null = sparse.csr_array(self.links.null)
        shares = np.array([null[place].sum(axis=0) for place in self.tables.places]) / sizes[:, None]
        is_estimable = np.all(np.abs(shares.sum(axis=0)) <= 1e-12 * np.abs(shares).sum(axis=0))
        if not (is_estimable and self._is_zero(d @ self._null_vectors)):
            return None
        values = d @ self.column_effects + self.shift
        if self.basis is not None:
            values[:p] = values[:p] @ self.basis.to_x + self.constant
        return values, float(d @ self._equations().solve(d[:, None])[:, 0])
