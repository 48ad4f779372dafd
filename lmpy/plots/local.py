"""Plots of a local regression: curves along one coordinate, or maps over two."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import LmpyError
from lmpy.data.values import Numbers, as_vector
from lmpy.fit.fit import Fit
from lmpy.formula.syntax import Node, names_in
from lmpy.means.grid import ReferenceGrid
from lmpy.plots import drawing, surfaces
from lmpy.plots.captions import held_caption
from lmpy.plots.drawing import POINTS, colours
from lmpy.plots.groups import MOST_GROUPS, levels_along

TOO_FEW = "No local fit can be estimated, because too few rows are near. Use a wider bandwidth."


def plot_maps(fit: Fit, coordinates: Mapping[str, Array], fitted: Array, residuals: Array, ax: Any) -> "drawing.Figure":
    """Draw the fitted values and the residuals of some rows over their two named coordinates."""
    frame = fit.frame()
    columns = frame.columns.values | frame.variables
    x, y = coordinates
    maps = {f"Fitted {fit.design.responses[0]}": fitted, "Residuals": residuals}
    figure, axes = drawing.panels(2, ax, (5.4, 4.0))
    for panel, (title, values) in zip(axes, maps.items()):
        across = drawing.coordinates(panel.xaxis, coordinates[x], columns.get(x))
        up = drawing.coordinates(panel.yaxis, coordinates[y], columns.get(y))
        if np.isfinite(values).any():
            surfaces.colour_map(panel, across, up, values, diverging=title == "Residuals")
        else:
            drawing.explain(panel, TOO_FEW)
        drawing.name_axes(panel, x, y, title)
    return figure


def _source_column(fit: Fit, node: Node) -> tuple[str, Numbers]:
    """Return the name and the values of the one numeric column that a coordinate is made from."""
    frame = fit.frame()
    columns = frame.columns.values
    sources = {name: frame.column(columns[name]) for name in names_in(node) if name in columns}
    (name, column), *others = sources.items()
    if others or not isinstance(column, Numbers) or "offset" in fit.design.specification.row_options:
        raise LmpyError("plot() needs a coordinate made from one numeric column, and any offset in the formula.")
    return name, column


def plot_curves(fit: Fit, node: Node, predict: Callable[..., pd.DataFrame], level: float, ax: Any) -> "drawing.Figure":
    """Draw the data along one coordinate, with a curve for each level of the first factor.

    Any other predictor is held at its mean, or at its first level.
    """
    frame = fit.frame()
    assert frame.response is not None
    x, column = _source_column(fit, node)
    grid = ReferenceGrid.of(fit)
    by = next((name for name, axis in grid.axes.items() if name != x and 1 < len(axis) <= MOST_GROUPS), None)
    groups, names = levels_along(grid, fit, by) if by else (np.zeros(frame.size, int), [""])

    figure, (ax,) = drawing.panels(1, ax)
    across = as_vector(column)
    handles = []
    for group, colour in enumerate(colours(len(names))):
        rows = groups == group
        at = np.linspace(across[rows].min(), across[rows].max(), 200)
        new = {name: axis.take(np.full(len(at), group if name == by else 0)) for name, axis in grid.axes.items()}
        band = predict(new | {x: Numbers(at, column.kind, zone=column.zone)}, "confidence", level)
        spots, along = (drawing.coordinates(ax.xaxis, values, column) for values in (across[rows], at))
        drawing.scatter(ax, spots, frame.response.matrix[rows, 0], colour if by else POINTS)
        centre, lower, upper = band[["fit", "lwr", "upr"]].to_numpy().T
        handles.append(drawing.smoother(ax, along, centre, lower, upper, colour))
    if by:
        drawing.legend(ax, handles, names, by)
    drawing.name_axes(ax, x, fit.design.responses[0])
    if not any(np.isfinite(line.get_ydata()).any() for line in handles):
        drawing.explain(ax, TOO_FEW)
    firsts = {name: axis.take(slice(1)) for name, axis in grid.axes.items() if name not in (x, by)}
    held = held_caption(replace(grid, axes=firsts), ())
    drawing.caption(ax, [f"Band: {100 * level:g}% confidence interval.", *held])
    return figure
