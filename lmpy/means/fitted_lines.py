"""The plot of a fit's lines through its data."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from lmpy.columns.values import Numbers, as_numbers, as_vector
from lmpy.errors import LmpyError
from lmpy.fit.fit import Fit
from lmpy.inference.covariance import Covariance
from lmpy.inference.estimates import Estimates
from lmpy.linalg.blas import Array
from lmpy.means.band_weights import band_weights
from lmpy.means.grid import ReferenceGrid
from lmpy.plots import drawing
from lmpy.plots.drawing import jittered
from lmpy.typing import Interval

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_GROUPS = 20


def _is_continuous(grid: ReferenceGrid, name: str) -> bool:
    value = grid.axes[name]
    return isinstance(value, Numbers) and value.width == 1 and (len(value) == 1 or grid.is_binned(name))


def levels_along(grid: ReferenceGrid, fit: Fit, name: str) -> tuple[Array, list[str]]:
    """Each fitted row's place along a discrete axis of the grid, or -1, and the names of the places."""
    frame, axis = fit.frame(), grid.shown(name, grid.axes[name])
    names = [axis.levels[code] for code in axis.codes]
    return grid.shown(name, frame.column(frame.columns.values[name])).with_levels(names).codes, names


def plot_fit(
    fit: Fit,
    covariance: Covariance,
    x: str | None,
    by: str | None,
    interval: Interval | None,
    level: float,
    ax: Any,
    weights: float | str | None = None,
) -> "Figure":
    """The data and a line for each group. `weights` are those of the observations that a prediction band is for."""
    if weights is not None and interval != "prediction":
        raise LmpyError('weights are those of new observations, so they need interval="prediction".')
    frame = fit.univariate("plot_fit()").frame("plot_fit()")
    assert frame.response is not None
    grid = ReferenceGrid.of(fit.design, fit.typical, None)
    by = by and grid.axis(by)
    candidates = sorted((name for name in grid.axes if name != by), key=lambda name: not _is_continuous(grid, name))
    if x is None and not candidates:
        raise LmpyError("The model has no predictor to plot against.")
    x = grid.axis(x) if x else candidates[0]
    by = by or next((name for name in candidates if name != x and 1 < len(grid.axes[name]) <= MOST_GROUPS), None)
    if by and (by == x or not 1 < len(grid.axes[by]) <= MOST_GROUPS):
        raise LmpyError(f"by must be a factor other than x, with at most {MOST_GROUPS} levels.")
    groups, group_names = levels_along(grid, fit, by) if by else (np.zeros(frame.size, int), [""])

    continuous, y, handles = _is_continuous(grid, x), frame.response.matrix[:, 0], []
    kept = [x, by] if by else [x]
    if continuous:
        column = as_numbers(frame.column(frame.columns.values[x]))
        across = as_vector(column)
    else:
        across, names = levels_along(grid, fit, x)
    weights_on_grid = None
    if interval == "prediction":
        weights_on_grid = band_weights(fit, grid, kept, None if continuous else across, groups, weights)

    figure, (ax,) = drawing.panels(1, ax)
    if not continuous:
        drawing.name_ticks(ax.xaxis, names)
    for group in range(len(group_names)):
        rows, colour = (groups == group) & np.isfinite(across), f"C{group}"
        if continuous and rows.any():
            at = np.linspace(across[rows].min(), across[rows].max(), 100)
            grid.axes[x] = replace(column, values=at, exact=None)
        centre, lower, upper = _band(fit, covariance, grid, kept, group, interval, level, weights_on_grid)
        if continuous:
            drawing.cloud(ax, drawing.places(ax.xaxis, across[rows], column), y[rows], colour)
            handles.append(drawing.curve(ax, drawing.places(ax.xaxis, at, column), centre, lower, upper, colour))
        else:
            width = 0.6 / len(group_names)
            dodge = width * (group - (len(group_names) - 1) / 2)
            drawing.cloud(ax, jittered(across[rows], width / 4) + dodge, y[rows], colour)
            handles.append(drawing.whiskers(ax, np.arange(len(centre)) + dodge, centre, lower, upper, colour))
    if by:
        drawing.legend(ax, handles, group_names, by)
    drawing.name_axes(ax, x, fit.design.responses[0])
    return figure


def _band(
    fit: Fit,
    covariance: Covariance,
    grid: ReferenceGrid,
    kept: list[str],
    group: int,
    interval: Interval | None,
    level: float,
    weights: Callable[[], Array] | None,
) -> tuple[Array, Array, Array]:
    rows, offset = grid.marginal_rows(kept)
    size = len(grid.axes[kept[0]])
    part = slice(group * size, (group + 1) * size)
    means = Estimates.of(fit.solution, covariance, rows[part], offset[part])
    if interval is None:
        return means.value, means.value, means.value
    if weights is not None:  # A new observation of weight w has the variance σ²/w.
        new = weights()[part]
        means = means.with_noise(fit.sigma / np.sqrt(np.where(new > 0, new, np.nan)))
    return means.value, *means.interval(level)
