"""`plot_fit` with two numeric predictors: the contours of the fitted mean, under the data."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from lmpy.common.errors import LmpyError
from lmpy.covariance.covariance import classical
from lmpy.data.values import as_vector
from lmpy.fit.fit import Fit
from lmpy.means.captions import NOT_ESTIMABLE, held_caption
from lmpy.means.grid import ReferenceGrid
from lmpy.means.groups import is_continuous
from lmpy.means.line_points import fitted_column
from lmpy.means.plotted_means import Points
from lmpy.means.plotted_scale import PlottedScale
from lmpy.plots import drawing, labels, surfaces

STEPS = 60


def plot_surface(
    fit: Fit, grid: ReferenceGrid, names: Sequence[str], given: Collection[str], scale: PlottedScale, ax: Any
) -> "drawing.Figure":
    """The marginal means over the ranges of two columns, or over the ranges that the user has `given`."""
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
        labels.explain(ax, NOT_ESTIMABLE)
    else:
        across, up = (drawing.coordinates(axis, as_vector(grid.axes[name]), column) for axis, name, column in sides)
        surfaces.contours(ax, across, up, means, (x, y, scale.observed), scale.name)
        notes = [f"Contours: fitted {scale.name}. Points: the data, on the same scale.", *scale.caption()]
    drawing.name_axes(ax, names[0], names[1])
    labels.caption(ax, [*notes, *held_caption(grid, names, given)])
    return figure
