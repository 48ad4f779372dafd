"""`plot_fit`: the data against one predictor, with the fitted line and its band for each group.

Each line is a series of marginal means, so the predictors that are not plotted are averaged over the reference grid.
A nested factor is drawn only within the levels that it occurs in. Absorbed factors are averaged over too.
"""

from typing import Any

import numpy as np
from scipy import sparse

from lmpy.columns.values import Numbers, as_numbers, as_vector
from lmpy.errors import LmpyError, warn
from lmpy.fit.fit import Fit
from lmpy.inference.covariance import Covariance, Sandwich, classical
from lmpy.inference.estimates import Coefficients, Estimates
from lmpy.linalg.absorb.solution import AbsorbedSolution
from lmpy.linalg.blas import Array
from lmpy.means.absorbed import ALIASED, WithAverageEffect, average_effect
from lmpy.means.averaging import MeanWeights
from lmpy.means.band_weights import band_weights, weights_on_grid
from lmpy.means.grid import ReferenceGrid
from lmpy.means.marginal_rows import marginal_rows
from lmpy.plots import drawing
from lmpy.typing import Interval

MOST_GROUPS = 20


def _is_continuous(grid: ReferenceGrid, name: str) -> bool:
    """Whether a column is plotted on a numeric axis, rather than as separate levels."""
    value = grid.axes[name]
    return isinstance(value, Numbers) and value.width == 1 and (len(value) == 1 or grid.is_binned(name))


def levels_along(grid: ReferenceGrid, fit: Fit, name: str) -> tuple[Array, list[str]]:
    """Each fitted row's position on a discrete axis of the grid (-1 if it has none), and the axis's labels."""
    frame, axis = fit.frame(), grid.shown(name, grid.axes[name])
    names = [axis.levels[code] for code in axis.codes]
    return grid.shown(name, frame.column(frame.columns.values[name])).with_levels(names).codes, names


def _places(grid: ReferenceGrid, plotted: list[str]) -> tuple[list[str], Array]:
    """These axes with any that they are nested in, and which plotted combination each cell of those has."""
    kept = list(dict.fromkeys([*plotted, *(outer for name in plotted for outer in grid.nesting.get(name, ()))]))
    return kept, grid.cells(kept).matches(grid.crossed(plotted))[1]


def _plotted_rows(grid: ReferenceGrid, plotted: list[str]) -> tuple[Array, Array]:
    """The average row of X and offset at every combination of these axes, or NaN where nesting rules it out.

    A level that occurs within several levels of a factor that is not plotted, as in a/b, is averaged over those.
    """
    (kept, places), size = _places(grid, plotted), grid.crossed(plotted).size
    (rows, offset), counts = marginal_rows(grid, kept), np.bincount(places, minlength=size)
    averaging = sparse.csr_array((1 / counts[places], (places, np.arange(len(rows)))), (size, len(rows)))
    if grid.design.absorbed:  # Each row has the whole of their average effect.
        rows = np.column_stack([rows, np.ones(len(rows))])
    return np.where(counts[:, None] > 0, averaging @ rows, np.nan), averaging @ offset


def _with_average_effect(fit: Fit, solution: AbsorbedSolution, grid: ReferenceGrid, plotted: list[str]) -> Coefficients:
    """The lines are at the equal average of the absorbed effects, or failing that at their average over the rows."""
    choices: tuple[MeanWeights, ...] = "equal", "proportional"
    for weights in choices:
        average, reason = average_effect(grid, solution, classical(fit), weights)
        if average is not None:
            coefficients = WithAverageEffect(solution, average)
            if np.isfinite(coefficients.evaluate(_plotted_rows(grid, plotted)[0])[0]).any():
                return coefficients
    raise LmpyError(
        f"The lines cannot be estimated, because {reason or ALIASED}. Use plot_terms() or plot_coef() instead."
    )


def plot_fit(
    fit: Fit,
    covariance: Covariance,
    x: str | None,
    by: str | None,
    interval: Interval | None,
    level: float,
    ax: Any,
    weights: float | str | None = None,
) -> "drawing.Figure":
    """The data and a line for each group. `weights` are those of the observations that a prediction band is for."""
    if weights is not None and interval != "prediction":
        raise LmpyError('weights are those of new observations, so they need interval="prediction".')
    frame = fit.univariate("plot_fit()").frame("plot_fit()")
    assert frame.response is not None
    grid = ReferenceGrid.of(fit)
    by = by and grid.axis(by)
    candidates = sorted((name for name in grid.axes if name != by), key=lambda name: not _is_continuous(grid, name))
    if x is None and not candidates:
        raise LmpyError("The model has no predictor to plot against.")
    x = grid.axis(x) if x else candidates[0]
    if not by:  # The factors that x is nested in come first, since they group its levels.
        candidates = [*reversed(grid.nesting.get(x, ())), *candidates]
        by = next((name for name in candidates if name != x and 1 < len(grid.axes[name]) <= MOST_GROUPS), None)
    if by and (by == x or not 1 < len(grid.axes[by]) <= MOST_GROUPS):
        raise LmpyError(f"by must be a factor other than x, with at most {MOST_GROUPS} levels.")
    groups, group_names = levels_along(grid, fit, by) if by else (np.zeros(frame.size, int), [""])

    continuous, y, handles = _is_continuous(grid, x), frame.response.matrix[:, 0], []
    plotted = [x, by] if by else [x]
    if continuous:
        column = as_numbers(frame.column(frame.columns.values[x]))
        x_values = as_vector(column)
    else:
        x_values, names = levels_along(grid, fit, x)
    coefficients: Coefficients = fit.solution
    if isinstance(fit.solution, AbsorbedSolution):
        ends = grid.with_values(x, np.array([np.nanmin(x_values), np.nanmax(x_values)])) if continuous else grid
        coefficients = _with_average_effect(fit, fit.solution, ends, plotted)
        if isinstance(covariance, Sandwich):
            if interval:
                warn(
                    "The absorbed effects have no robust or clustered standard errors, so there is no band. "
                    "plot_terms() has one. Pass interval=None to draw only the lines."
                )
            covariance, interval = classical(fit), None
    if interval == "prediction":
        new_weights = band_weights(fit, grid, plotted, None if continuous else x_values, groups, weights)

    figure, (ax,) = drawing.panels(1, ax)
    if not continuous:
        drawing.name_ticks(ax.xaxis, names)
        # The groups that occur at each level of x stand side by side.
        occurs = np.isin(np.arange(len(group_names) * len(names)), _places(grid, plotted)[1]).reshape(-1, len(names))
        places, sharing = occurs.cumsum(axis=0) - 1, occurs.sum(axis=0)
        width = 0.6 / sharing.max()
    for group in range(len(group_names)):
        rows, colour = (groups == group) & np.isfinite(x_values), f"C{group}"
        if continuous and rows.any():
            at = np.linspace(x_values[rows].min(), x_values[rows].max(), 100)
            grid = grid.with_values(x, at)
        size = len(grid.axes[x])
        line = slice(group * size, (group + 1) * size)
        matrix, offset = _plotted_rows(grid, plotted)
        means = Estimates.of(coefficients, covariance, matrix[line], offset[line])
        if interval == "prediction":  # A new observation of weight w has the variance σ²/w.
            w = weights_on_grid(new_weights, grid, plotted)[line]
            means = means.with_noise(fit.sigma / np.sqrt(np.where(w > 0, w, np.nan)))
        lower, upper = means.interval(level) if interval else (means.value, means.value)
        if continuous:
            drawing.scatter(ax, drawing.coordinates(ax.xaxis, x_values[rows], column), y[rows], colour)
            along = drawing.coordinates(ax.xaxis, at, column)
            handles.append(drawing.curve(ax, along, means.value, lower, upper, colour))
        else:
            dodge = width * (places[group] - (sharing - 1) / 2)
            drawing.scatter(ax, drawing.jittered(x_values[rows], width / 4) + dodge[x_values[rows]], y[rows], colour)
            handles.append(drawing.error_bars(ax, np.arange(size) + dodge, means.value, lower, upper, colour))
    if by:
        drawing.legend(ax, handles, group_names, by)
    absorbed = ", ".join(factor.name for factor in fit.design.absorbed)
    drawing.name_axes(ax, x, fit.design.responses[0], absorbed and f"At the average effect of {absorbed}")
    return figure
