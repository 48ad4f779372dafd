"""Estimates that draw on several error strata, for marginal means and their contrasts.

In an orthogonal design, unequal groups included, each contrast lies in one stratum, and this is ordinary least squares.
A covariate may have a slope in several strata. Its own is that of the last, where the error is least.

The strata are independent, so an estimate's variance is a sum Σ aₖ·MSₖ over their residual mean squares. It has
Satterthwaite's degrees of freedom, (Σ aₖ·MSₖ)² / Σ (aₖ·MSₖ)²/dfₖ. In the oats, a variety's mean has the variance
(MS of blocks + 2·MS of main plots) / 72, and a difference between two has the main plots' alone:

>>> import lmpy
>>> means = lmpy.aov("Y ~ V * N + Error(B/V)", lmpy.datasets.load("oats")).emmeans("V")
>>> means.table["df"].round(2).tolist(), means.pairs().table["df"].round(2).tolist()
([8.87, 8.87, 8.87], [10.0, 10.0, 10.0])
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy.linalg

from lmpy.common.blas import Array, matmul, norms, solve_triangle, triangulate
from lmpy.common.errors import first_few, warn
from lmpy.covariance.covariance import Sandwich
from lmpy.experiments.strata import INTERCEPT, WITHIN, Strata, Stratum, grouped, positive_rows
from lmpy.linalg.projection import Grouped
from lmpy.linalg.rank import set_aside_aliased
from lmpy.linalg.solution import Solution

# A contrast of length 1 has no part in a stratum where it is shorter than this.
NEGLIGIBLE = 1e-7


@dataclass(frozen=True, kw_only=True)
class StrataCovariance(Sandwich):
    """A sandwich whose parts are the strata. Each weight is a multiple of a residual mean square, in units of σ².

    Attributes
    ----------
    sources : for each part, the stratum whose mean square it uses, as a position in `residual_df`.
    residual_df : that of each stratum, by name. Where it is 0, the mean square is unknown and the weight is 0.
    """

    sources: tuple[int, ...]
    residual_df: dict[str, int]
    df_varies: ClassVar[bool] = True

    def shares(self, factor: Array) -> tuple[Array, Array]:
        """Return aₖ·MSₖ over the classical variance, and whether aₖ is not zero, for each stratum and estimate."""
        lengths = norms(factor, axis=1)
        units = factor / np.where(lengths > 0, lengths, 1.0)[:, None]
        shares = np.zeros((len(self.residual_df), len(factor)))
        needs = np.zeros(shares.shape, bool)
        for source, (weight, root) in zip(self.sources, self.parts):
            sizes = norms(matmul(root, units.T))
            shares[source] += weight * np.where(sizes <= NEGLIGIBLE, 0.0, sizes) ** 2
            needs[source] |= sizes > NEGLIGIBLE
        return shares, needs

    def standard_errors(self, factor: Array) -> Array:
        """Return each estimate's √Σ aₖ·MSₖ, or NaN with a warning where that is unknown or negative."""
        shares, needs = self.shares(factor)
        unknown = needs & np.array([df == 0 for df in self.residual_df.values()])[:, None]
        if unknown.any():
            names = first_few(name for name, rows in zip(self.residual_df, unknown) if rows.any())
            warn(f"Some standard errors are NaN: they need the stratum {names}, which has no residual df.")
        variances = shares.sum(axis=0)
        if np.any(variances < 0):
            warn("Some standard errors are NaN: the mean squares of the crossed strata give a negative variance.")
        known = ~unknown.any(axis=0) & (variances >= 0)
        return self.sigma * norms(factor, axis=1) * np.sqrt(np.where(known, variances, np.nan))

    def degrees_of_freedom(self, factor: Array) -> Array:
        """Return Satterthwaite's degrees of freedom for each estimate."""
        shares, needs = self.shares(factor)
        df = np.array(list(self.residual_df.values()), float)[:, None]
        with np.errstate(all="ignore"):
            satterthwaite = shares.sum(axis=0) ** 2 / np.sum(shares**2 / df, axis=0, where=needs)
        # An estimate from one stratum has exactly that stratum's df.
        result = np.where(needs.sum(axis=0) == 1, np.sum(df * needs, axis=0), satterthwaite)
        return np.where(result > 0, result, np.nan)


def strata_estimator(strata: Strata) -> tuple[Solution, StrataCovariance]:
    """Return the coefficients, with each contrast from the last stratum that has it, and their covariance."""
    solution = strata.fit.univariate("emmeans()").solution
    maps = estimating_maps(strata)
    residuals = [
        stratum.triangle[:, -1:] - matmul(stratum.triangle[:, solution.kept], solution.coef)
        for stratum in strata.strata
    ]
    change = np.sum([matmul(g, residual) for g, residual in zip(maps, residuals)], axis=0)
    moved = solution.moved_by(change)

    errors = [each for each in strata.strata if each.name != INTERCEPT]
    sigmas = np.array([each.residual_lengths[0] / np.sqrt(each.residual_df or np.inf) for each in errors])
    sigma = float(sigmas.max(initial=0.0)) or 1.0
    uses = [(k, 1.0, g.T) for k, g in enumerate(maps[len(maps) - len(errors) :])]
    if len(maps) > len(errors):
        uses += [(k, weight, maps[0].T) for k, weight in enumerate(_grand_mean_weights(strata, errors)) if weight]
    return moved, StrataCovariance(
        sigma,
        min((each.residual_df for each in errors if each.residual_df), default=0),
        parts=tuple((weight * (sigmas[k] / sigma) ** 2, root) for k, weight, root in uses),
        sources=tuple(k for k, _, _ in uses),
        residual_df={each.name: each.residual_df for each in errors},
    )


def estimating_maps(strata: Strata) -> list[Array]:
    """Return each stratum's matrix Gₖ in θ = Σ Gₖ·yₖ, where θ = Rβ and yₖ is the last column of its triangle."""
    solution = strata.fit.solution
    design = strata.fit.design
    slopes = [i + 1 for i, term in enumerate(design.terms.terms) if design.factors.keys().isdisjoint(term)]
    covariates = np.isin(design.assign, slopes) & design.terms.intercept
    unknown = np.eye(solution.rank)  # Its columns span what is still to be estimated.
    maps: list[Array] = []
    for stratum in reversed(strata.strata):
        x = matmul(stratum.triangle[:, solution.kept], solution.covariance_factor)
        g = np.zeros(x.T.shape)
        if unknown.size:
            _, sizes, axes = scipy.linalg.svd(matmul(x, unknown))
            found = int(np.sum(sizes > NEGLIGIBLE))
            new = matmul(unknown, axes[:found].T)
            unknown = matmul(unknown, axes[found:].T)
            # As in the stratum's F tests, its contrasts are adjusted by its own slope on each covariate.
            g = matmul(new, _regression(matmul(x, new), stratum.triangle[:, :-1][:, covariates]))
        # It is a regression of what the later strata's estimates leave of yₖ.
        maps = [g, *(later - matmul(g, matmul(x, later)) for later in maps)]
    return maps


def _regression(x: Array, covariates: Array) -> Array:
    """Return the matrix that takes a response to the coefficients of x, adjusted for the covariates that add to x."""
    both = np.hstack([x, covariates])
    if not x.size:
        return x.T
    kept = set_aside_aliased(triangulate(both), NEGLIGIBLE * norms(both), len(both)).kept
    q, r = scipy.linalg.qr(both[:, kept], mode="economic")
    return solve_triangle(r, q.T)[: x.shape[1]]


def _grand_mean_weights(strata: Strata, errors: list[Stratum]) -> Array:
    """Return the combination of the mean squares that estimates n times the variance of the grand mean.

    A stratum's mean square has the variance components of its own term and of those nested in it, and the grand mean
    has them all. So it is the first stratum's if the rest are nested in that. If rows and columns are crossed, it is
    MS(rows) + MS(columns) − MS(Within). Blocks that are also a fixed term have no variance component.
    """
    rows = positive_rows(strata.fit)
    size = strata.fit.nobs

    def term(stratum: Stratum) -> Grouped:
        return grouped([strata.variables[text].take(rows) for text in stratum.variables], size)

    def is_nested(inner: Stratum, outer: Stratum) -> bool:
        if inner.name == WITHIN or set(outer.variables) <= set(inner.variables):
            return True
        return Grouped(term(inner).codes).spans_groups_of(term(outer))

    weights = np.zeros(len(errors))
    fixed = [set(variables) for variables in strata.fit.design.terms.terms]
    for j, inner in enumerate(errors):
        if inner.residual_df or set(inner.variables) not in fixed:
            weights[j] = 1 - sum(weights[k] for k in range(j) if weights[k] and is_nested(inner, errors[k]))
    return weights
