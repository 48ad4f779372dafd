"""The covariance of the coefficients: classical, robust to unequal variances, or clustered.

With √w·X = QR, each is R⁻¹·M·R⁻ᵀ for some middle M. Classically M = σ²I. The sandwich estimators put in its
place the sum of squares of the scores qᵢeᵢ, taken a row or a cluster at a time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
import scipy.linalg
from scipy import sparse

from lmpy.errors import DataError, choose, count, some, warn
from lmpy.formula.values import Factor
from lmpy.inference.distributions import t_multiplier
from lmpy.inference.fit import Fit
from lmpy.inference.rows import positive, shifted_x, weighted_residuals
from lmpy.linalg.blas import Array, matmul, norms, solve_triangle, triangulate

# The power of 1 / (1 − leverage) by which each kind inflates a residual.
INFLATION = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}

# Nearer than this to 1, a leverage is 1 but for rounding.
FULL_LEVERAGE = 1 - 1e-10

Clusters = Sequence[tuple[str, Factor]]


@dataclass(frozen=True)
class Covariance:
    """σ²·`middle`, or σ²I where there is none. A "root" is a row of R⁻¹, or a combination of its rows."""

    sigma: float
    middle: Array | None = None
    note: str | None = None

    def standard_errors(self, roots: Array) -> Array:
        lengths = norms(roots, axis=1)
        if self.middle is None:
            return self.sigma * lengths
        units = roots / np.where(lengths > 0, lengths, 1.0)[:, None]
        variances = np.sum(matmul(units, self.middle) * units, axis=1)
        lost = (variances <= 1e-14 * max(1.0, self.middle.diagonal().max(initial=0.0))) & (lengths > 0)
        if lost.any():
            warn(
                f"The robust variance of {count(int(lost.sum()), 'estimate')} is zero or negative, so the standard "
                "error is NaN. Too few rows or clusters inform it."
            )
        return self.sigma * lengths * np.sqrt(np.where(lost, np.nan, variances))

    def wald(self, estimates: Array, roots: Array) -> float:
        """The F statistic for these estimates all being zero; NaN if their covariance is singular."""
        r = triangulate(roots.T)
        with np.errstate(all="ignore"):
            z = solve_triangle(r, estimates, transpose=True) / self.sigma
            if self.middle is None:
                return float(np.sum(z * z)) / len(z)
        basis = solve_triangle(r, roots, transpose=True)
        inner = matmul(basis, matmul(self.middle, basis.T))
        if not np.isfinite(inner).all():
            return np.nan
        variances, axes = scipy.linalg.eigh(inner)
        singular = variances[0] <= max(1e-12 * variances[-1], 1e-14)
        return np.nan if singular else float(np.sum(matmul(axes.T, z)[:, 0] ** 2 / variances)) / len(z)


def covariance(fit: Fit, kind: str | None = None, clusters: Clusters = ()) -> Covariance:
    if kind is None and not clusters:
        return Covariance(fit.sigma)
    kind = choose("vcov", "HC1" if kind is None else kind, INFLATION)
    fit.univariate("A robust covariance").frame("A robust covariance")
    residuals = weighted_residuals(fit, "A robust covariance") / (fit.sigma or 1.0)
    df = fit.df_residual or np.nan
    if not clusters:
        middle = _by_row(fit, residuals, kind) * (fit.nobs / df if kind == "HC1" else 1.0)
        return Covariance(fit.sigma, middle, f"Standard errors: heteroskedasticity-consistent ({kind})")

    used = positive(fit.frame())
    middle = np.zeros((fit.solution.rank,) * 2)
    for ways in range(1, len(clusters) + 1):  # Several ways combine by inclusion and exclusion.
        for chosen in combinations(clusters, ways):
            groups = np.zeros(len(used), int)
            for _, factor in chosen:
                groups = pd.factorize(groups * (len(factor.levels) + 1) + factor.codes)[0]
            middle += (-1) ** (ways + 1) * _by_cluster(fit, residuals, groups, used, kind)
    middle *= (fit.nobs - 1) / df if kind == "HC1" else 1.0
    by = " and ".join(f"{name} ({count(len(np.unique(f.codes[used])), 'cluster')})" for name, f in clusters)
    return Covariance(fit.sigma, middle, f"Standard errors: clustered by {by}, {kind}")


def q_blocks(fit: Fit, purpose: str) -> Iterator[tuple[slice, Array]]:
    """The rows of Q = √w·X·R⁻¹, a block at a time."""
    return shifted_x(fit, purpose, weighted=True).products(fit.solution.padded(fit.solution.inverse))


def _by_row(fit: Fit, residuals: Array, kind: str) -> Array:
    middle = np.zeros((fit.solution.rank,) * 2)
    for rows, q in q_blocks(fit, kind):
        scores = q * residuals[rows]
        if INFLATION[kind]:
            leverage = np.sum(q * q, axis=1)
            if np.any(exact := leverage > FULL_LEVERAGE):
                raise DataError(
                    f"{kind} divides by 1 − leverage, and the fit passes exactly through the rows "
                    f"{some(fit.frame().index[rows][exact])}. Use 'HC1', or leave those rows out."
                )
            scores /= (1 - leverage[:, None]) ** INFLATION[kind]
        middle += matmul(scores.T, scores)
    return middle


def _by_cluster(fit: Fit, residuals: Array, groups: Array, used: Array, kind: str) -> Array:
    number = len(np.unique(groups[used]))
    if number < 2:
        raise DataError("Clustered standard errors need at least two clusters.")
    scores = np.zeros((groups.max() + 1, fit.solution.rank))
    for rows, q in q_blocks(fit, kind):
        here, local = np.unique(groups[rows], return_inverse=True)
        scores[here] += sparse.csr_array((residuals[rows, 0], (local, np.arange(len(q))))) @ q
    if not INFLATION[kind]:
        return matmul(scores.T, scores) * number / (number - 1)

    x, solution = shifted_x(fit, kind, weighted=True), fit.solution
    for score, members in zip(scores, np.split(np.argsort(groups), np.cumsum(np.bincount(groups))[:-1])):
        q = matmul(x.dense(members)[:, solution.kept], solution.inverse)
        _, singular_values, axes = scipy.linalg.svd(q, full_matrices=False)
        if np.any(singular_values**2 > FULL_LEVERAGE):
            raise DataError(f"{kind} is undefined here, because some coefficient rests on one cluster. Use 'HC1'.")
        score[:] = ((axes @ score) / (1 - singular_values**2) ** INFLATION[kind]) @ axes
    return matmul(scores.T, scores)


def coefficient_roots(fit: Fit) -> Array:
    """A root for every coefficient, with NaN for those that have no standard error."""
    solution = fit.solution
    if solution.rank == solution.predictors:
        return solution.root
    return np.where(
        fit.determined[:, None], solution.padded(solution.root if solution.rank else np.zeros((0, 1))), np.nan
    )


def vcov(fit: Fit, cov: Covariance) -> pd.DataFrame:
    roots = coefficient_roots(fit)
    with np.errstate(over="ignore", invalid="ignore"):
        if fit.is_multivariate:
            residual = fit.solution.pivoted.residual
            values = np.kron(matmul(residual.T, residual) / (fit.df_residual or np.nan), matmul(roots, roots.T))
        else:
            roots = cov.sigma * roots
            values = matmul(roots if cov.middle is None else matmul(roots, cov.middle), roots.T)
    names = fit.stacked_names
    return pd.DataFrame(values, names.view(), names.view(), copy=False)


def confint(fit: Fit, cov: Covariance, level: float) -> pd.DataFrame:
    roots = coefficient_roots(fit)
    errors = np.outer(norms(roots, axis=1), fit.sigmas) if fit.is_multivariate else cov.standard_errors(roots)
    margin, coef = t_multiplier(level, fit.df_residual) * errors.ravel("F"), fit.coef.ravel("F")
    return pd.DataFrame(np.column_stack([coef - margin, coef + margin]), fit.stacked_names.view(), _percents(level))


def _percents(level: float) -> list[str]:
    """Both with the decimals that either needs for three digits."""
    tails = 50 * (1 - level), 50 * (1 + level)
    decimals = max(len(f"{float(f'{tail:.3g}'):.12f}".rstrip("0").partition(".")[2]) for tail in tails)
    return [f"{tail:.{decimals}f} %" for tail in tails]
