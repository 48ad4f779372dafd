"""Values over two coordinates, shown by colour."""

import math
from typing import Any

import numpy as np

from lmpy.common.blas import Array
from lmpy.plots.colours import GUIDE

MOST_SHOWN = 2000


def contours(ax: Any, x: Array, y: Array, heights: Array, data: tuple[Array, Array, Array], name: str) -> None:
    """Filled contours of `heights`, which has a row for each y, under points (x, y, value) in the same colours."""
    from matplotlib.ticker import MaxNLocator

    low, high = np.nanmin(heights), np.nanmax(heights)
    if high - low <= 1e-10 * abs(high):  # A flat surface would show only its rounding errors.
        low, high = min(low, data[2].min()), max(high, data[2].max())
    levels = MaxNLocator(12).tick_values(low, high)
    filled = ax.contourf(x, y, heights, levels, cmap="viridis")
    ax.contour(filled, colors="white", linewidths=0.4)
    across, up, values = (each[:: math.ceil(len(each) / MOST_SHOWN)] for each in data)
    style = {"s": 26 if len(values) <= 500 else 8, "edgecolors": "white", "linewidths": 0.6}
    ax.scatter(across, up, c=values, cmap="viridis", norm=filled.norm, zorder=3, **style)
    ax.use_sticky_edges = False
    ax.margins(0.02)
    ax.figure.colorbar(filled, ax=ax).set_label(name, parse_math=False)


def colour_map(ax: Any, x: Array, y: Array, values: Array, diverging: bool) -> None:
    """Values over two coordinates: as points where they are few, and otherwise as the means of small cells."""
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
