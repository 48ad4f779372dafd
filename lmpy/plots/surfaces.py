"""Values over two coordinates, shown by colour: the contours of `plot_fit`, and the maps of a local regression."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from lmpy.common.blas import Array
from lmpy.common.errors import LmpyError
from lmpy.covariance.covariance import classical
from lmpy.data.values import as_vector
from lmpy.fit.fit import Fit
from lmpy.means.grid import ReferenceGrid
from lmpy.plots import drawing
from lmpy.plots.captions import NOT_ESTIMABLE, held_caption
from lmpy.plots.drawing import GUIDE
from lmpy.plots.groups import is_continuous
from lmpy.plots.points import PlottedScale, Points, fitted_column

STEPS = 60  # Along each side of a surface.
MOST_SHOWN = 2000  # More points than this would hide each other's colours.


def plot_surface(
    fit: Fit, grid: ReferenceGrid, names: Sequence[str], given: Collection[str], scale: PlottedScale, ax: Any
) -> "drawing.Figure":
    """Draw the marginal means over the ranges of two columns, or over the ranges that the user has `given`."""
    if len(names) != 2 or names[0] == names[1]:
        raise LmpyError("x must be one column, or two different ones for a contour plot.")
    columns = [fitted_column(fit, name) for name in names]
    for name, column in zip(names, columns):
        if not is_continuous(grid, name):
            raise LmpyError(f"A contour plot needs two numeric columns, and {name} has levels. Pass it as by=.")
        span = as_vector(grid.axes[name] if name in given else column)
        if not np.nanmin(span) < np.nanmax(span):
            raise LmpyError(f"{name} is on an axis, but has only one value. Give the two ends of its range in at=.")
        grid = grid.with_values(name, np.linspace(np.nanmin(span), np.nanmax(span), STEPS))
    means = scale.band(Points(grid, grid.crossed(names)).means(fit, classical(fit)))[0].reshape(STEPS, STEPS)

    figure, (ax,) = drawing.panels(1, ax)
    sides = list(zip((ax.xaxis, ax.yaxis), names, columns))
    x, y = (drawing.coordinates(axis, as_vector(column), column) for axis, _, column in sides)
    notes = []
    if np.isfinite(means).mean() < 0.1:  # As when the columns are collinear, and only a diagonal is estimable.
        drawing.scatter(ax, x, y)
        drawing.explain(ax, NOT_ESTIMABLE)
    else:
        across, up = (drawing.coordinates(axis, as_vector(grid.axes[name]), column) for axis, name, column in sides)
        contours(ax, across, up, means, (x, y, scale.observed), scale.name)
        notes = [f"Contours: fitted {scale.name}. Points: the data, on the same scale.", *scale.caption()]
    drawing.name_axes(ax, names[0], names[1])
    drawing.caption(ax, [*notes, *held_caption(grid, names, given)])
    return figure


def contours(ax: Any, x: Array, y: Array, heights: Array, data: tuple[Array, Array, Array], name: str) -> None:
    """Fill the contours of `heights`, which has a row for each y, under points (x, y, value) in the same colours."""
    from matplotlib.ticker import MaxNLocator

    low, high = np.nanmin(heights), np.nanmax(heights)
    if high - low <= 1e-10 * abs(high):  # A flat surface would show only its rounding errors.
        low, high = min(low, data[2].min()), max(high, data[2].max())
    levels = MaxNLocator(12).tick_values(low, high)
    filled = ax.contourf(x, y, heights, levels, cmap="viridis")
    ax.contour(filled, colors="white", linewidths=0.4)
    across, up, values = (column[:: math.ceil(len(column) / MOST_SHOWN)] for column in data)
    style = {"s": 26 if len(values) <= 500 else 8, "edgecolors": "white", "linewidths": 0.6}
    ax.scatter(across, up, c=values, cmap="viridis", norm=filled.norm, zorder=3, **style)
    ax.use_sticky_edges = False
    ax.margins(0.02)
    ax.figure.colorbar(filled, ax=ax).set_label(name, parse_math=False)


def colour_map(ax: Any, x: Array, y: Array, values: Array, diverging: bool) -> None:
    """Draw values over two coordinates: as points where they are few, and otherwise as the means of small cells."""
    limit = np.nanquantile(np.abs(values), 0.99) or 1.0
    style = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit} if diverging else {"cmap": "viridis"}
    known = np.isfinite(values)
    x, y, values = x[known], y[known], values[known]
    if len(x) <= MOST_SHOWN:
        drawn = ax.scatter(x, y, c=values, s=22, edgecolors=GUIDE, linewidths=0.3, **style)
    else:
        shape = [min(len(np.unique(along)), 120, int(math.sqrt(len(x) / 3))) for along in (x, y)]
        counts, *edges = np.histogram2d(x, y, shape)
        means = np.histogram2d(x, y, shape, weights=values)[0] / np.where(counts > 0, counts, np.nan)
        drawn = ax.pcolormesh(*edges, means.T, rasterized=True, **style)
    ax.figure.colorbar(drawn, ax=ax)
