"""Covariances: what gives any linear function Lβ its variance and its degrees of freedom.

With √w·X = QR, Var(Lβ) = F·M·Fᵀ, where the covariance factor F = L·R⁻¹. Classically the middle M is σ²I. Every
other covariance is a `Sandwich`, which differs only in its M and its df. `robust.py` estimates those from the rows.
"""

from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
import scipy.linalg

from lmpy.common.blas import Array, matmul, norms, solve_triangle, triangulate
from lmpy.common.errors import count, warn
from lmpy.covariance.support import Support
from lmpy.fit.fit import Fit
from lmpy.fit.least_squares import LeastSquaresFit


@dataclass(frozen=True)
class Covariance:
    """The classical covariance, M = σ²I, and the base class of the others.

    Attributes
    ----------
    sigma : the square root of the dispersion, or an array with one for each response.
    df : the degrees of freedom of a joint test; and of each t test too, unless `df_varies`. They are infinite where
        the dispersion is known.
    notes : lines that name the covariance in a print-out.
    clusters : the least number of clusters in any way, if there are clusters.
    support : which estimates rest on one cluster or row, and so have no test, or on few clusters.
    is_robust : whether M is estimated or given, in place of coming from the model's own assumptions.
    why_no_matrix : the reason that `vcov()` is undefined, though some estimates have standard errors.
    """

    sigma: float | Array
    df: float
    notes: tuple[str, ...] = ()
    clusters: int | None = None
    support: Support = field(default=Support(), kw_only=True)
    why_no_matrix: str | None = field(default=None, kw_only=True)
    df_varies: ClassVar[bool] = False
    is_robust: ClassVar[bool] = False

    def of_coefficients(self) -> "Covariance":
        """Return the covariance to ask about the coefficients themselves, of which a loaded fit may know more."""
        return self

    def of_response(self, fit: LeastSquaresFit, j: int) -> "Covariance":
        """Return the covariance of response j alone, given its `fit`."""
        return replace(self, sigma=fit.sigma)

    def standard_errors(self, factor: Array) -> Array:
        """Return the standard errors √diag(F·M·Fᵀ), for the covariance factor F."""
        return np.multiply.outer(norms(factor, axis=1), self.sigma)

    def degrees_of_freedom(self, factor: Array) -> Array:
        """Return the df of each estimate's t test."""
        return np.full(len(factor), float(self.df))

    def joint_df(self, factor: Array) -> float:
        """Return the denominator df of the test that all these estimates are zero. For one, F is t² with t's df."""
        if self.df_varies and len(factor) == 1:
            return float(self.degrees_of_freedom(factor)[0])
        return self.df

    def matrix(self, factor: Array) -> Array:
        """Return the estimates' covariance matrix F·M·Fᵀ."""
        scaled = self.sigma * factor
        return matmul(scaled, scaled.T)

    def quadratic_form(self, values: Array, factor: Array) -> float:
        """Return the Wald statistic v'(F·M·Fᵀ)⁻¹v for the values v."""
        with np.errstate(all="ignore"):
            z = solve_triangle(triangulate(factor.T), values[:, None], transpose=True) / self.sigma
            return float(np.sum(z * z))

    def quadratic_forms(self, values: Array, factor: Array) -> Array:
        """Return the Wald statistic of each response, whose values are a column of `values`."""
        with np.errstate(all="ignore"):
            return (norms(solve_triangle(triangulate(factor.T), values, transpose=True)) / self.sigma) ** 2

    def why_untestable(self, restrictions: int) -> str:
        """Return the reason that a joint test of so many restrictions is NaN."""
        if self.support.lone is not None and restrictions < (self.clusters or np.inf):
            return f"it includes an estimate that rests on one {self.support.unit}"
        cause = count(self.clusters, "cluster") if self.clusters else "these rows"
        return f"{cause} cannot support a joint test of {count(restrictions, 'restriction')}"


def classical(fit: Fit) -> Covariance:
    """Return the covariance that the model's own assumptions give."""
    return Covariance(fit.sigmas if fit.is_multivariate else fit.sigma, fit.test_df)


@dataclass(frozen=True, kw_only=True)
class Sandwich(Covariance):
    """A covariance with M = σ²·Σ cₖ·SₖᵀSₖ. The square roots Sₖ keep the digits of a small variance beside a large one.

    Attributes
    ----------
    parts : each weight cₖ with its Sₖ. Only clustering in several ways has a negative weight.
    noise : the ratio of a standard error to the classical one below which it is rounding error.
    """

    parts: tuple[tuple[float, Array], ...]
    noise: float = 0.0
    is_robust: ClassVar[bool] = True

    def standard_errors(self, factor: Array) -> Array:
        lengths = norms(factor, axis=1)
        units = factor / np.where(lengths > 0, lengths, 1.0)[:, None]
        squares = np.array([weight * norms(matmul(triangle, units.T)) ** 2 for weight, triangle in self.parts])
        lengths[self.support.rests_on_one(factor)] = np.nan
        return robust_errors(self.sigma, lengths, squares, self.noise)

    def matrix(self, factor: Array) -> Array:
        halves = ((weight, matmul(triangle, self.sigma * factor.T)) for weight, triangle in self.parts)
        unknown = np.isnan(factor.sum(axis=1))  # With no coefficient at all, the products are empty and lose the NaN.
        return np.where(
            unknown | unknown[:, None], np.nan, sum(weight * matmul(half.T, half) for weight, half in halves)
        )

    def quadratic_form(self, values: Array, factor: Array) -> float:
        if (self.clusters and len(values) >= self.clusters) or self.support.rests_on_one(factor).any():
            return np.nan
        # First make the classical covariance of the values the identity, so that `noise` is the scale of zero.
        r = triangulate(factor.T)
        basis = solve_triangle(r, factor, transpose=True).T
        with np.errstate(all="ignore"):
            z = solve_triangle(r, values[:, None], transpose=True) / self.sigma
        stacked = np.vstack([abs(weight) ** 0.5 * matmul(triangle, basis) for weight, triangle in self.parts])
        if not np.isfinite(stacked).all():
            return np.nan
        left, sizes, right = scipy.linalg.svd(stacked, full_matrices=False)
        signs = np.concatenate([np.full(len(triangle), np.sign(weight)) for weight, triangle in self.parts])
        shares, axes = scipy.linalg.eigh(matmul(left.T * signs, left))
        if len(sizes) < len(z) or sizes[-1] <= self.noise or shares[0] <= 1e-10:
            return np.nan
        return float(np.sum(matmul(axes.T, matmul(right, z) / sizes[:, None])[:, 0] ** 2 / shares))

    def quadratic_forms(self, values: Array, factor: Array) -> Array:
        return np.array([self.quadratic_form(values[:, 0], factor)])


def robust_errors(sigma: float | Array, lengths: Array, squares: Array, noise: float | Array) -> Array:
    """Return σ·length·√Σ squares, with a signed square for each part of the sandwich; or NaN where that is lost."""
    variances = squares.sum(axis=0)
    lost = (variances <= noise**2 + 1e-12 * np.abs(squares).sum(axis=0)) & (lengths > 0)
    if lost.any():
        warn(
            f"The robust variance of {count(int(lost.sum()), 'estimate')} is zero or negative, so the standard "
            "error is NaN. Too few rows or clusters inform it."
        )
    return sigma * lengths * np.sqrt(np.where(lost | np.isnan(lengths), np.nan, variances))
