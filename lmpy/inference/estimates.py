"""Estimates of linear functions Lβ of the coefficients, with their t tests, intervals and Wald tests.

Coefficients, predictions, hypotheses, marginal means and contrasts differ only in their L. Here is the slope on
Temp after insulation, which is the sum of the last two coefficients:

>>> from lmpy import datasets, lm
>>> from lmpy.covariance.covariance import classical
>>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))._fit
>>> slope = Estimates.of(fit.solution, classical(fit), np.array([[0.0, 0, 1, 1]]))
>>> np.round([slope.value, slope.error, slope.df, *slope.interval(0.95)], 3).ravel().tolist()
[-0.278, 0.023, 52.0, -0.324, -0.232]
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from lmpy.common.blas import Array, matmul, norms
from lmpy.covariance.covariance import Covariance
from lmpy.fit.fit import Fit
from lmpy.inference.distributions import f_p_value, t_multiplier, t_p_value
from lmpy.linalg.matrix import BLOCK_CELLS


class FStatistic(NamedTuple):
    """An F statistic with the degrees of freedom of its numerator and denominator, under R's names."""

    value: float
    numdf: int
    dendf: float

    @property
    def p_value(self) -> float:
        """The chance of a larger F if the hypothesis is true."""
        return float(f_p_value(*self))


class Coefficients(Protocol):
    """Anything that knows β and the null space of X, such as a `Solution`."""

    def evaluate(self, combinations: Array) -> tuple[Array, Array]:
        """Return Lβ and its covariance factor, with NaN in the rows that are not estimable."""


class LinearFunctions(NamedTuple):
    """The functions Lβ + offset, with the solution that gives β."""

    matrix: Array
    offset: Array
    solution: Coefficients


@dataclass(frozen=True)
class Estimates:
    """Values, each with its standard error and degrees of freedom. What is not estimable is NaN.

    With several responses the arrays have a column for each. A joint test or a combination needs L, the covariance
    and its factor L·R⁻¹. Those are left out where they would be large, as for a million predictions.
    """

    value: Array
    error: Array
    df: Array
    covariance: Covariance | None = None
    factor: Array | None = None
    functions: LinearFunctions | None = None

    @classmethod
    def of(
        cls,
        solution: Coefficients,
        covariance: Covariance,
        matrix: Array,
        offset: Array | None = None,
        names: Sequence[str] | None = None,
    ) -> "Estimates":
        """Estimate Lβ + offset. The `names` are for a warning of those that too few clusters support."""
        offset = np.zeros(len(matrix)) if offset is None else offset
        value, factor = solution.evaluate(matrix)
        functions = LinearFunctions(matrix, offset, solution)
        return replace(cls.from_factor(value + offset[:, None], factor, covariance, names), functions=functions)

    @classmethod
    def from_factor(
        cls, value: Array, factor: Array, covariance: Covariance, names: Sequence[str] | None = None
    ) -> "Estimates":
        """Make estimates from Lβ, with a column for each response, and L·R⁻¹. Warn if few clusters support them."""
        covariance.support.check(factor, names)
        return cls._unchecked(value, factor, covariance)

    @classmethod
    def _unchecked(cls, value: Array, factor: Array, covariance: Covariance) -> "Estimates":
        """Make estimates from Lβ and L·R⁻¹, with no warning of too few clusters."""
        error = covariance.standard_errors(factor)
        df = covariance.degrees_of_freedom(factor)
        if value.shape[1] == 1:
            value = value[:, 0]
        return cls(value, error, np.where(np.isnan(value.T), np.nan, df).T, covariance, factor)

    @property
    def t(self) -> Array:
        """Each value over its standard error, which is a z if the df are infinite."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.value / self.error

    @property
    def p_value(self) -> Array:
        """The p-value P(|T| > |t|) of the two-sided test that each value is zero."""
        return t_p_value(self.t, self.df)

    def interval(self, level: float) -> tuple[Array, Array]:
        """Return the limits value ± error × the quantile of t."""
        return self.within(t_multiplier(level, self.df))

    def within(self, multiplier: Array) -> tuple[Array, Array]:
        """Return the limits value ± error × multiplier, for intervals that allow for many comparisons."""
        return self.value - multiplier * self.error, self.value + multiplier * self.error

    def with_noise(self, sigma: Array | float) -> "Estimates":
        """Return the estimates of new observations, whose own variance σ² adds to that of their means."""
        return Estimates(self.value, np.hypot(self.error, sigma), self.df)

    @staticmethod
    def wald_test(value: Array, factor: Array, covariance: Covariance) -> FStatistic:
        """Test that all m values v = Lβ are zero, by F = v'·Var(v)⁻¹·v / m.

        It is NaN if their covariance is singular, or if any of them rests on one cluster.
        """
        f = covariance.quadratic_form(value.ravel(), factor) / len(value)
        return FStatistic(f, len(value), covariance.joint_df(factor))

    def take(self, rows: Array | slice) -> "Estimates":
        """Return the estimates in these rows."""
        factor = None if self.factor is None else self.factor[rows]
        functions = self.functions
        if functions is not None:
            functions = functions._replace(matrix=functions.matrix[rows], offset=functions.offset[rows])
        return Estimates(self.value[rows], self.error[rows], self.df[rows], self.covariance, factor, functions)

    def _parts(self) -> tuple[LinearFunctions, Covariance, Array]:
        """Return L, the covariance and L·R⁻¹, which these estimates must have been made with."""
        if self.functions is None or self.covariance is None or self.factor is None:
            raise TypeError("These estimates were made without their L.")
        return self.functions, self.covariance, self.factor

    def unit_factor(self) -> Array:
        """Return L·R⁻¹ with rows of length 1, so that the estimates' units do not matter. A zero row stays zero."""
        factor = self._parts()[2]
        lengths = norms(factor, axis=1)
        return factor / np.where(lengths > 0, lengths, 1.0)[:, None]

    def correlation(self) -> Array:
        """Return the correlation of each two estimates. One with no error counts as independent of the rest."""
        _, covariance, factor = self._parts()
        matrix = covariance.matrix(factor / np.where(self.error > 0, self.error, np.inf)[:, None])
        np.fill_diagonal(matrix, 1.0)
        return matrix

    def combine(self, weights: Array, names: Sequence[str] | None = None) -> "Estimates":
        """Return weighted sums of the estimates. Each is a new row of L, with its own df and estimability."""
        (matrix, offset, solution), covariance, _ = self._parts()
        unknown = np.isnan(matrix).any(axis=1)
        combined = matmul(weights, np.nan_to_num(matrix))
        # What should cancel must be exactly zero, or it would pass for a part that cannot be estimated.
        combined[np.abs(combined) < 1e-14 * matmul(np.abs(weights), np.abs(np.nan_to_num(matrix)))] = 0.0
        combined[weights[:, unknown].any(axis=1)] = np.nan
        return Estimates.of(solution, covariance, combined, weights @ offset, names)

    def differences(self, first: Array, second: Array, names: Sequence[str] | None = None) -> "Estimates":
        """Return many differences without a row of L for each, by Var(a − b) = Var(a) + Var(b) − 2·Cov(a, b)."""
        (matrix, offset, solution), covariance, factor = self._parts()
        with np.errstate(all="ignore"):
            between = covariance.matrix(factor)
            total = between[first, first] + between[second, second]
            variance = total - 2 * between[first, second]
            error = np.sqrt(variance)
            value = self.value[first] - self.value[second]
        result = Estimates(value, error, np.full(len(first), float(covariance.df)))
        # Where that cancels or is undefined, or each pair has its own df or count of clusters, go back to L.
        reliable = (variance > 1e-4 * total + 1e-280) & np.isfinite(self.error[first] + self.error[second])
        again = np.flatnonzero(~reliable | covariance.df_varies | bool(covariance.support.shares))
        step = max(1, BLOCK_CELLS // max(1, matrix.shape[1]))
        for start in range(0, len(again), step):
            rows = again[start : start + step]
            i = first[rows]
            j = second[rows]
            named = names and [names[row] for row in rows]
            exact = Estimates.of(solution, covariance, matrix[i] - matrix[j], offset[i] - offset[j], named)
            result.value[rows] = exact.value
            result.error[rows] = exact.error
            result.df[rows] = exact.df
        return result


def coefficient_factor(fit: Fit) -> Array:
    """Return R⁻¹, with a row for every coefficient as shown, and NaN in those that have no standard error."""
    solution = fit.solution
    factor = fit.solution.covariance_factor
    if not fit.determined.all():
        padded = solution.padded(factor if solution.rank else np.zeros((0, 1)))
        factor = np.where(fit.determined[:, None], padded, np.nan)
    return factor[fit.design.order]


def coefficient_estimates(fit: Fit, covariance: Covariance) -> Estimates:
    """Return the coefficients as estimates. As in R, a kept one is tested as if the aliased ones were zero."""
    factor = coefficient_factor(fit)
    covariance.support.check_coefficients(factor, np.array(fit.design.names, object)[fit.design.order].tolist())
    return Estimates._unchecked(fit.coef[fit.design.order], factor, covariance.of_coefficients())
