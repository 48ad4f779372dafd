"""A solved least-squares problem, and the questions that the rest of lmpy may ask of it.

The solver works on a centred copy Z of X (see `centring.py`). `Solution` translates, so its answers are for X.
For the years 2019 to 2021, the solver sees −1, 0 and 1, and yet the intercept is that at the year 0:

>>> import numpy as np
>>> from lmpy.linalg.matrix import LazyMatrix
>>> from lmpy.linalg.solve import least_squares
>>> year, y = np.array([[2019.0], [2020.0], [2021.0]]), np.array([[1.0], [3.0], [5.0]])
>>> solution = least_squares(LazyMatrix([(), (year,), (y,)], rows=3), 1, True, "auto", 1e-7)
>>> solution.coef.round(6).tolist()
[[-4037.0], [2.0]]
>>> estimate, factor = solution.evaluate(np.array([[1.0, 2022.0]]))
>>> estimate.round(6).tolist()
[[7.0]]
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from lmpy.common.blas import EPSILON, Array, invert_triangle, matmul, norms, solve_triangle, triangulate
from lmpy.common.errors import DataError
from lmpy.linalg.centring import measured_from
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.origin import Basis, ordered_basis
from lmpy.linalg.products import Names, Product
from lmpy.linalg.rank import Pivoted, column_sizes, find_rank, rank_in_order
from lmpy.linalg.separate import is_joint
from lmpy.linalg.triangle import Triangle


@dataclass
class Solution:
    """Coefficients for the kept columns of X, with a column for each response.

    The work is done on Z = X − shift, where less cancels. Z has the slopes of X and another intercept.
    Where variables have origins of their own, X = Z·V for a triangle V, and their margins' coefficients differ too.
    Code outside `linalg` reads `coef` and the methods, and passes on `triangle` or a Z without looking inside.

    Attributes
    ----------
    triangle, tol : the problem, and the tolerance that decided its rank.
    pivoted : the triangle with the aliased columns set aside.
    r_inverse : a square root of (Z'Z)⁻¹, such as R⁻¹.
    z_coef, coef : the coefficients of Z, and those of X.
    basis : how Z is made and what V is, if any variable has an origin.
    names : of the variables in each term.
    """

    triangle: Triangle
    tol: float
    pivoted: Pivoted
    r_inverse: Array
    z_coef: Array
    coef: Array
    basis: Basis | None = None
    names: Names = ()

    # The problem and its rank.

    @property
    def kept(self) -> Array:
        """The positions of the columns of X that have coefficients."""
        return self.pivoted.kept

    @property
    def rank(self) -> int:
        """The number of kept columns."""
        return len(self.pivoted.kept)

    @property
    def predictors(self) -> int:
        """The number of columns of X, kept or aliased."""
        return self.triangle.predictors

    @property
    def nobs(self) -> int:
        """The number of rows that have any weight."""
        return self.triangle.nobs

    @property
    def intercept(self) -> bool:
        """Whether the first column of X is all ones."""
        return self.triangle.intercept

    @property
    def has_residual_factor(self) -> bool:
        """Whether the cross-products of the residuals were kept. For many responses, only their lengths are."""
        return is_joint(self.pivoted.residual)

    @property
    def residual_factor(self) -> Array:
        """The triangle T with T'T = E'E, for the weighted residuals E. With one response it is [[√RSS]]."""
        assert self.has_residual_factor
        return self.pivoted.residual

    @property
    def residual_lengths(self) -> Array:
        """√RSS for each response."""
        return norms(self.pivoted.residual)

    @property
    def is_centred_on_dummies(self) -> bool:
        """Whether a column was centred by hand-coded dummies, which more rows might not agree with."""
        return any(origin.on_dummies for origin in self.triangle.origins.values())

    @property
    def has_exact_aliases(self) -> bool:
        """Whether each aliased column is a combination of the kept ones, to within rounding error."""
        return bool(np.all(self.pivoted.ignored_length <= 1e-13 * norms(self.pivoted.r[:, : self.predictors])))

    @property
    def aliased(self) -> Array:
        """The positions of the columns of X that only repeat earlier ones."""
        return np.setdiff1d(np.arange(self.predictors), self.kept)

    # The triangle, and the sums of squares that it holds.

    @property
    def effects(self) -> Array:
        """Q'y. The square of each is the fall in the residual sum of squares when its column is added."""
        effects = self.pivoted.r[:, self.predictors :].copy()
        if self.intercept:
            effects[0] += self.pivoted.r[0, 0] * self.triangle.y_shift
        return effects

    @property
    def r(self) -> Array:
        """R of the unshifted X, with a row for each kept column and every column in its place."""
        r = self.pivoted.r[:, : self.predictors].copy()
        if self.basis is not None:
            return matmul(r, self.basis.to_x)
        if self.intercept:
            r[0] += r[0, 0] * self.triangle.x_shift
        return r

    @cached_property
    def covariance_factor(self) -> Array:
        """F with F·F' = (X'X)⁻¹. The standard error of a coefficient is σ times the length of its row of F."""
        return self.for_x(self.r_inverse)

    @property
    def overall(self) -> tuple[Array, Array]:
        """Lβ and its covariance factor L·R⁻¹, for the hypothesis that every coefficient but the intercept is zero."""
        first = int(self.intercept)
        return self.z_coef[first:], self.r_inverse[first:]

    @property
    def explained_lengths(self) -> Array:
        """The size of each response's fitted values, which their rounding error is in proportion to."""
        return norms(self.effects)

    @property
    def response_lengths(self) -> Array:
        """The size of each response, which the rounding error of its residuals is in proportion to."""
        return np.hypot(self.explained_lengths, self.residual_lengths)

    @property
    def model_lengths(self) -> Array:
        """√(TSS − RSS) for each response, found without the subtraction."""
        return norms(self.effects[int(self.intercept) :])

    @property
    def null_lengths(self) -> Array:
        """√TSS for each response: about its mean if the model `has_constant`, and otherwise about zero."""
        return np.hypot(self.model_lengths, self.residual_lengths)

    @property
    def collinearity(self) -> Array:
        """Each kept column's length over that of what the others leave of it."""
        return norms(self.r[:, self.kept]) * norms(self.covariance_factor, axis=1)

    # From the coefficients of Z to those of X.

    def whitened(self, t: Array) -> "Solution":
        """Return the generalised least-squares solution for one response whose weighted rows have the covariance σ²V.

        `t` is the triangle T with T'T = [Q, e]'V⁻¹[Q, e], where e is the residuals scaled to length 1. As [X, y] is
        [Q, e] times this solution's triangle, the triangle of the whitened rows is T times it.
        """
        p = self.predictors
        length = self.residual_lengths[0]
        of_q = t[:-1, :-1]
        r = matmul(of_q, self.pivoted.r)
        r[:, -1] += t[:-1, -1] * length
        pivoted = self.pivoted._replace(r=r, residual=t[-1:, -1:] * length)
        whole = np.vstack([r, np.append(np.zeros(p), pivoted.residual)])
        if self.basis is not None and self.basis.transform is not None:  # The triangle is kept as it was reduced.
            whole[:, :p] = np.linalg.solve(self.basis.transform.T, whole[:, :p].T).T
        return replace(
            self.moved_by(solve_triangle(of_q, t[:-1, -1:]) * length),
            triangle=replace(self.triangle, r=triangulate(whole)),
            pivoted=pivoted,
            r_inverse=matmul(self.r_inverse, invert_triangle(of_q)),
        )

    def moved_by(self, effects: Array) -> "Solution":
        """Return the solution with R⁻¹·effects added to its coefficients."""
        z_coef = self.z_coef + matmul(self.r_inverse, effects)
        return replace(self, z_coef=z_coef, coef=self.coef + matmul(self.covariance_factor, effects))

    def beside_identity(self, aliases: Array) -> Array:
        """Return [I A] in the order of X's columns: the matrix that makes all the columns from the kept ones."""
        a = self.padded(np.eye(self.rank)).T
        a[:, self.aliased] = aliases
        return a

    @cached_property
    def _from_kept(self) -> Array:
        """The matrix that makes all the columns of Z from the kept ones."""
        return self.beside_identity(-self.null_space[self.kept])

    @property
    def has_origins(self) -> bool:
        """Whether some variable is measured from an origin of its own, so that Z is made from the terms of X."""
        return self.basis is not None

    @property
    def z_to_x(self) -> Array:
        """The matrix that takes coefficients of all the columns of Z to those of X."""
        if self.basis is not None:
            return invert_triangle(self.basis.to_x)
        matrix = np.eye(self.predictors)
        matrix[:1] -= self.triangle.x_shift
        return matrix

    def for_x(self, coef: Array) -> Array:
        """Rewrite coefficients of the kept columns of Z for those of X."""
        if self.basis is not None:
            v = self.basis.to_x
            return solve_triangle(v if self.rank == len(v) else matmul(self._from_kept, v[:, self.kept]), coef)
        coef = coef.copy()
        if np.count_nonzero(self.triangle.x_shift):
            coef[0] -= matmul(self.triangle.x_shift[None, self.kept], coef)[0]
        return coef

    def padded(self, values: Array, fill: float = 0.0) -> Array:
        """Return `values`, which has a row for each kept column, with a row of `fill` for each aliased one."""
        if self.rank == self.predictors:
            return values.copy()
        full = np.full((self.predictors, *values.shape[1:]), fill)
        full[self.kept] = values
        return full

    def response(self, j: int) -> "Solution":
        """Return the solution for response j alone."""
        p = self.predictors
        columns = np.append(np.arange(p), p + j)
        r = triangulate(self.triangle.r[:, columns])
        shift = self.triangle.shift[columns]
        residual = norms(self.pivoted.residual[:, [j]])[None]
        return replace(
            self,
            triangle=replace(self.triangle, r=r, shift=shift, responses=1),
            pivoted=self.pivoted._replace(r=self.pivoted.r[:, columns], residual=residual),
            z_coef=self.z_coef[:, [j]],
            coef=self.coef[:, [j]],
        )

    # Aliased columns, and which combinations of the coefficients are estimable.

    @cached_property
    def null_space(self) -> Array:
        """The combination of the columns of Z that comes to zero, for each aliased column."""
        r = self.pivoted.r
        aliased = self.aliased
        parts = solve_triangle(r[:, self.kept], r[:, aliased])
        lengths = norms(r)
        parts[np.abs(parts) * lengths[self.kept, None] < 1e-10 * lengths[aliased]] = 0.0
        null = self.padded(-parts)
        null[aliased, np.arange(len(aliased))] = 1.0
        return null

    @cached_property
    def aliases(self) -> Array:
        """The multiples of the kept columns of X that make up each aliased column."""
        if self.basis is not None:
            a = self._from_kept
            v = self.basis.to_x[:, self.aliased]
            aliases = self.for_x(matmul(a, v))
            size = matmul(np.abs(self.for_x(np.eye(self.rank))), matmul(np.abs(a), np.abs(v)))
            return np.where(np.abs(aliases) <= 1e-12 * size, 0.0, aliases)
        null = self.null_space.copy()
        if self.intercept:
            size = np.abs(null[0]) + np.abs(self.triangle.x_shift) @ np.abs(null)
            null[0] -= self.triangle.x_shift @ null
            null[0, np.abs(null[0]) < 1e-12 * size] = 0.0
        return 0.0 - null[self.kept]

    def estimable(self, combinations: Array, slack: Array | float = 0.0) -> Array:
        """Return which rows l, given for Z, have an l·β that is the same for every solution β."""
        miss = np.abs(matmul(combinations, self.null_space))
        size = matmul(np.abs(combinations), np.abs(self.null_space))
        return np.all(miss <= 1e-9 * size + slack, axis=1)

    def evaluate(self, combinations: Array) -> tuple[Array, Array]:
        """Return Lβ, and the factor F = L·R⁻¹ with Var(Lβ) = σ²·F·F'. Rows that are not estimable are NaN."""
        slack: Array | float = 0.0
        if self.basis is None:
            shifted = combinations - combinations[:, :1] * self.triangle.x_shift
        else:
            shifted = solve_triangle(self.basis.to_x, combinations.T, transpose=True).T
            rounding = EPSILON * matmul(np.abs(combinations), self._magnification)
            slack = 8 * matmul(rounding, np.abs(self.null_space))
        estimate = matmul(shifted[:, self.kept], self.z_coef)
        estimate += combinations[:, :1] * self.triangle.y_shift if self.predictors else 0.0
        factor = matmul(shifted[:, self.kept], self.r_inverse)
        unknown = ~self.estimable(shifted, slack)
        estimate[unknown] = np.nan
        factor[unknown] = np.nan
        if self.basis is not None:
            self._refuse_rounded(norms(matmul(rounding[:, self.kept], np.abs(self.r_inverse)), 1), norms(factor, 1))
        return estimate, factor

    @cached_property
    def _magnification(self) -> Array:
        """|V⁻¹|, which multiplies the rounding error in l."""
        assert self.basis is not None
        return np.abs(invert_triangle(self.basis.to_x))

    def _refuse_rounded(self, error: Array, length: Array) -> None:
        """Refuse a combination l that was lost as it was written down, as a product of two timestamps is."""
        if np.any(error > 1e-3 * length):
            names = ", ".join(dict.fromkeys(name for name, _ in self.triangle.origins))
            raise DataError(
                f"This combination of the coefficients is lost in rounding error, because the values of {names} are "
                "so far from zero. Subtract a typical value from each, and fit again."
            )

    # Rows, whether fitted or new.

    def matrix(self, products: Sequence[Product], rows: int, sqrt_weights: Array | None = None) -> LazyMatrix:
        """Return Z for some rows of X: those rows in the solver's own basis, as the methods that take `z` need them."""
        if self.basis is not None:
            assert len(products) == len(self.names)
            products = measured_from(self.triangle.origins, products, self.names)
        z = LazyMatrix(products, rows, sqrt_weights, self.triangle.x_shift)
        z.transform = self.basis.transform if self.basis else None
        return z

    def predict(self, z: LazyMatrix) -> Array:
        """Return X·β for the rows of an unweighted `z`, with a column for each response."""
        return z.times(self.padded(self.z_coef)) + self.triangle.y_shift

    def fitted_and_residuals(self, z: LazyMatrix, y: Array) -> tuple[Array, Array]:
        """Return X·β and y − X·β for the rows of an unweighted `z`. A large mean of y costs no digits."""
        centre = self.triangle.y_shift
        explained = z.times(self.padded(self.z_coef))
        return explained + centre, y - centre - explained

    def estimable_rows(self, z: LazyMatrix, sqrt_weight: float = 1.0) -> Array:
        """Return which rows have one prediction for every solution β. `sqrt_weight` is a typical √w of the fit."""
        estimable = np.ones(z.rows, bool)
        if self.rank < self.predictors:
            # A fitted row may miss by as much as the rank decision ignored, and any row by rounding error.
            typical = norms(self.pivoted.r[:, self.aliased]) / np.sqrt(self.triangle.nobs)
            slack = (4 * self.pivoted.ignored_length[self.aliased] + 1e-10 * typical) / sqrt_weight
            for rows in z.slices(z.columns):
                estimable[rows] = self.estimable(z.dense(rows), slack)
        return estimable

    def factors(self, z: LazyMatrix) -> Iterator[tuple[slice, Array]]:
        """Yield Z·R⁻¹, a block of rows at a time. A row's length times σ is its prediction's standard error."""
        return z.times_in_blocks(self.padded(self.r_inverse))

    def factor_rows(self, z: LazyMatrix, rows: Array) -> Array:
        """Return these rows of Z·R⁻¹."""
        return matmul(z.dense(rows)[:, self.kept], self.r_inverse)

    def q_times(self, z: LazyMatrix, effects: Array) -> Array:
        """Return Q·effects, where Q = Z·R⁻¹ has orthonormal columns if `z` is the fit's own weighted rows."""
        return z.times(matmul(self.padded(self.r_inverse), effects))

    def q_transpose_times(self, z: LazyMatrix, columns: Array) -> Array:
        """Return Q'·columns: their effects, as if they were responses. Q times those is their projection on X."""
        crossed = reduce(np.add, (z.transpose_times(rows, columns[rows]) for rows in z.slices()))
        return matmul(self.padded(self.r_inverse).T, crossed)

    def spread(self, z: LazyMatrix, scores: Array) -> Array:
        """Return X·(X'WX)⁻¹·X'u for an unweighted `z`: the fitted values of a response u / W, without the division."""
        effects = matmul(self.padded(self.r_inverse).T, z.transpose_times(slice(None), scores))
        fitted = self.q_times(z, effects)
        fitted += self.absorbed_projection(z, scores)
        return fitted

    def unexplained(self, z: LazyMatrix, columns: Array) -> Array:
        """Return (I − H)c for each column c: its residuals from the weighted rows `z` and any absorbed factors."""
        left = columns.copy()
        for _ in range(2):  # The second regression takes out the rounding error of the first.
            left -= self.absorbed_projection(z, left)
            if self.rank:
                left -= self.q_times(z, self.q_transpose_times(z, left))
        return left

    def indicator_rounding_error(self, z: LazyMatrix, chosen: Array) -> Array:
        """Return how long the residuals of each chosen row's indicator could come out, if they were truly zero.

        The indicator of row i is then Z·b. Rounding in row i itself lies along the indicator and is regressed away,
        so what counts is the size of the terms of Z·b in the other rows.
        """
        lengths = norms(self.pivoted.r_kept)
        is_other = np.ones(z.rows)
        is_other[chosen] = 0.0

        def squares(rows: slice | Array) -> Array:
            return (z.dense(rows)[:, self.kept] / lengths) ** 2

        in_rest = sum(is_other[rows] @ squares(rows) for rows in z.slices(z.columns))
        in_other_rows = np.sqrt(in_rest + matmul(1 - np.eye(len(chosen)), squares(chosen)))
        b = np.abs(matmul(self.factor_rows(z, chosen), self.r_inverse.T)) * lengths
        return 64 * EPSILON * (np.sum(b * in_other_rows, axis=1) + EPSILON * b.sum(axis=1) * self.rank)

    # Fits to some of the columns.

    def effects_after(self, first: Array, then: Array) -> Array:
        """Return the effects of the columns `then`, in a fit that has the columns `first` already."""
        pivoted = self._in_order(np.concatenate([first, then]))
        return pivoted.r[pivoted.kept >= len(first), len(first) + len(then) :]

    def submodel(self, columns: Array) -> tuple[float, int]:
        """Return the √RSS and the rank of a fit of one response on these columns of X alone."""
        pivoted = self._in_order(columns)
        return math.hypot(self.residual_factor[0, 0], pivoted.residual[0, 0]), len(pivoted.kept)

    @cached_property
    def _sizes(self) -> tuple[Array, Array]:
        """Each predictor's length about zero, and its length about its mean."""
        return column_sizes(self.triangle)

    def _in_order(self, columns: Array) -> Pivoted:
        """Fit these columns of X alone, in this order. Its `residual` is what it adds to that of the full fit."""
        p = self.predictors
        r = self.pivoted.r
        shift_matters = self.intercept and not (len(columns) and columns[0] == 0)
        if self.basis is not None:
            z = r[:, :p] if self.basis.transform is None else np.linalg.solve(self.basis.transform.T, r[:, :p].T).T
            transform = ordered_basis(self.triangle.to_x()[:, columns], norms(self.triangle.r)[:p]).transform
            r = np.hstack([z, self.effects if shift_matters else r[:, p:]])
            transform = np.eye(p) if transform is None else transform
            return rank_in_order(r, transform, self.triangle, self.tol, self.rank)[1]
        if shift_matters:
            r = np.hstack([self.r, self.effects])
        chosen = np.append(columns, np.arange(p, r.shape[1])).astype(int)
        length, spread = self._sizes
        return find_rank(self.triangle.triangulate(r[:, chosen]), length[columns], spread[columns], self.tol, self.rank)

    # Absorbed factors. These are the answers where there are none, and `AbsorbedSolution` has the others.

    @property
    def has_constant(self) -> bool:
        """Whether the model has an intercept, or absorbed factors in place of one."""
        return self.intercept

    @property
    def absorbed_rank(self) -> int:
        """The rank of the absorbed factors' dummies; or an upper bound, unless `rank_is_exact`."""
        return 0

    @property
    def rank_is_exact(self) -> bool:
        """Whether `absorbed_rank` is exact."""
        return True

    @property
    def absorbed_levels(self) -> list[int]:
        """The number of levels of each absorbed factor, without those whose rows have no weight."""
        return []

    def within(self, z: LazyMatrix, codes: Sequence[Array]) -> LazyMatrix:
        """Return rows from `matrix` less their projection on the absorbed factors, whose levels are in `codes`."""
        return z

    def connected(self, codes: Sequence[Array]) -> Array:
        """Return whether each row's combination of absorbed levels is estimable. One value stands for all the rows."""
        return np.ones(1, bool)

    def absorbed_variance(self, codes: Sequence[Array]) -> Array | None:
        """Return the variance of each row's absorbed effects over σ², or None if it is too costly to find."""
        return np.zeros(1)

    def absorbed_projection(self, z: LazyMatrix, columns: Array) -> Array | float:
        """Return the projection of weighted columns on the absorbed factors' dummies, on the fitted rows `z`."""
        return 0.0
