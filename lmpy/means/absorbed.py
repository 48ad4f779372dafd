"""Marginal means beside absorbed factors, which are averaged over their levels as their dummies would be.

Let d hold each level's share, and a = d'A be the average effect of each column of [X, y]. A mean is then
a_y + (l − a_X)·β. Its two parts are uncorrelated, so its classical variance is σ²·d'(D'WD)⁺d plus the usual term.

So L gets one more column, with a 1 for the average effect. It cancels in a contrast, which can therefore be estimated
even where the means cannot. With equal shares, the means are those of the model with dummies:

>>> from lmpy import datasets, lm
>>> cars = datasets.load("mtcars")
>>> [lm(f, cars).emmeans("am").table["SE"].round(4).tolist() for f in ("mpg ~ am | cyl", "mpg ~ factor(cyl) + am")]
[[0.7974, 0.9283], [0.7974, 0.9283]]
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lmpy.common.blas import Array
from lmpy.common.errors import LmpyError, first_few
from lmpy.covariance.covariance import Covariance
from lmpy.design.recode import absorbed_columns
from lmpy.fit.fit import Fit
from lmpy.inference.estimates import Coefficients, Estimates
from lmpy.linalg.absorb.effects import proportional_effect
from lmpy.linalg.absorb.solution import AbsorbedSolution
from lmpy.linalg.solution import Solution
from lmpy.means.averaging import MeanWeights, needed_for, spread
from lmpy.means.grid import ReferenceGrid
from lmpy.means.marginal_rows import check_size
from lmpy.means.results import NOT_ESTIMABLE

ALIASED = "they depend on a column that is aliased, such as one that the absorbed factors determine"


@dataclass(frozen=True)
class WithAverageEffect:
    """β followed by averages of the absorbed effects.

    Attributes
    ----------
    average : a and d'(D'WD)⁺d, if there is one average. If None, only an L in which they cancel is estimable.
    why_unknown : the reason to give for a mean that is not estimable.
    """

    solution: AbsorbedSolution
    average: tuple[Array, float] | None
    why_unknown: str = ALIASED

    @classmethod
    def of(
        cls, fit: Fit, grid: ReferenceGrid, solution: AbsorbedSolution, covariance: Covariance, weights: MeanWeights
    ) -> "WithAverageEffect":
        """Average the absorbed effects with these weights, or record the reason that they have no one average."""
        if shared := shared_axes(grid):
            reason = f"{first_few(shared)} is both absorbed and in the other terms"
        elif covariance.is_robust:
            reason = (
                'the absorbed effects have no robust or clustered standard errors (vcov="iid" gives classical ones)'
            )
        elif weights == "equal":
            if average := solution.mean_effect():
                return cls(solution, average)
            reason = 'the absorbed levels are nested, unused or not connected (weights="proportional" allows for that)'
            if not fit.deviance_is_rss:
                reason = "the absorbed levels are nested, unused or not connected, or some have an infinite effect"
        elif not fit.deviance_is_rss:  # The solution's shares are those of the working weights.
            reason = "this kind of fit can average its absorbed effects only with equal weights"
        elif grid.nesting or grid.omits_levels:
            reason = "the shares of the absorbed levels are known only for all the rows together"
        else:
            return cls(solution, proportional_effect(solution))
        return cls(solution, None, reason)

    def evaluate(self, combinations: Array) -> tuple[Array, Array]:
        """Return Lβ and its covariance factor, which has a column for the average effect if that is known."""
        solution = self.solution
        rows, shares = np.hsplit(combinations, [solution.predictors])
        if self.average is None:
            value, factor = solution.evaluate(rows)
            unknown = ~(np.abs(shares) < 1e-12).all(axis=1)
            value[unknown] = np.nan
            factor[unknown] = np.nan
            return value, factor
        effects, variance = self.average
        within = rows - shares * effects[:-1]
        # The subtraction leaves rounding error as large as the columns' own. An aliased column that misses its
        # combination of the kept ones by no more than that is set to it, or it would pass for not estimable.
        kept = solution.kept
        aliased = solution.aliased
        rounding = 1e-12 * solution.x_lengths[0] / math.sqrt(solution.tables.total_weight)
        slack = np.abs(shares) * (rounding[aliased] + rounding[kept] @ np.abs(solution.aliases))
        exact = within[:, kept] @ solution.aliases
        within[:, aliased] = np.where(np.abs(within[:, aliased] - exact) < slack, exact, within[:, aliased])
        value, factor = solution.evaluate(within)
        effect_factor = np.where(np.isnan(value), np.nan, shares * math.sqrt(variance))
        return value + shares * effects[-1], np.hstack([factor, effect_factor])


def shared_axes(grid: ReferenceGrid) -> list[str]:
    """Return the axes that are absorbed too, as year is in y ~ x:year | year."""
    return [name for name in absorbed_columns(grid.design) if name in grid.axes]


def _shares(grid: ReferenceGrid, kept: Sequence[str], weights: MeanWeights) -> Array:
    """Return each mean's share of each combination of the shared axes, which has its own average effect."""
    shared = shared_axes(grid)
    cells = grid.cells(kept)
    points, owners, shares = spread(cells, needed_for(grid.shares(kept, weights), shared))
    distinct, places = points.only(name for name in shared if name in points.codes).distinct()
    check_size(cells.size, distinct.size)
    table = np.zeros((cells.size, distinct.size))
    np.add.at(table, (owners, places), shares)
    return table


def coefficients_of(fit: Fit, solution: Solution) -> Coefficients:
    """Return what evaluates Lβ: the solution, or the fit if some coefficients diverge, since it knows their limit."""
    return fit if fit.diverging.any() else solution


def means_of(
    fit: Fit,
    grid: ReferenceGrid,
    solution: Solution,
    covariance: Covariance,
    kept: Sequence[str],
    weights: MeanWeights,
    rows: tuple[Array, Array],
) -> tuple[Estimates, list[str]]:
    """Estimate the means for these `marginal_rows`, with a note of the reason if absorbing leaves some unknown."""
    matrix, offset = rows
    if not isinstance(solution, AbsorbedSolution):
        return Estimates.of(coefficients_of(fit, solution), covariance, matrix, offset, grid.names(kept)), []
    if weights == "cells":
        raise LmpyError(
            "weights='cells' would give each mean its own mix of the absorbed levels, which is not supported. "
            "Use weights='proportional', or write the factors before the | with factor()."
        )
    coefficients = WithAverageEffect.of(fit, grid, solution, covariance, weights)
    matrix = np.hstack([matrix, _shares(grid, kept, weights)])
    means = Estimates.of(coefficients, covariance, matrix, offset, grid.names(kept))
    if not np.isnan(means.value).any():
        return means, []
    return means, [f"{NOT_ESTIMABLE} {coefficients.why_unknown}"]


def means_for_plot(fit: Fit, grid: ReferenceGrid, covariance: Covariance, rows: tuple[Array, Array]) -> Estimates:
    """Estimate the means at the equal average of any absorbed effects, or failing that at the proportional one."""
    matrix, offset = rows
    solution = fit.solution
    if not isinstance(solution, AbsorbedSolution):
        return Estimates.of(fit, covariance, matrix, offset)
    matrix = np.column_stack([matrix, np.ones(len(matrix))])  # Each row has the whole of the average effect.
    choices: tuple[MeanWeights, ...] = ("equal", "proportional") if fit.deviance_is_rss else ("equal",)
    for weights in choices:
        coefficients = WithAverageEffect.of(fit, grid, solution, covariance, weights)
        if np.isfinite(coefficients.evaluate(matrix)[0]).any():
            return Estimates.of(coefficients, covariance, matrix, offset)
    instead = "plot_terms() or plot_coef()" if fit.deviance_is_rss else "plot_coef()"
    raise LmpyError(f"The lines cannot be estimated, because {coefficients.why_unknown}. Use {instead} instead.")
