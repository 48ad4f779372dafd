"""`plot_fit`: the data against one predictor, with the fitted line and its band for each group.

Each line is a series of marginal means, so the predictors that are not plotted are averaged over the reference grid.
With new rows, the line of a series instead takes each row's own values of the columns that the new rows have.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmpy.columns.values import Numbers, as_vector
from lmpy.errors import LmpyError, warn
from lmpy.fit.fit import Fit
from lmpy.inference.covariance import Covariance, Sandwich, classical
from lmpy.linalg.blas import Array
from lmpy.means import line_points
from lmpy.means.band_weights import band_weights
from lmpy.means.captions import NOT_ESTIMABLE, band_caption, held_caption
from lmpy.means.fitted_surface import plot_surface
from lmpy.means.grid import ReferenceGrid
from lmpy.means.groups import MOST_GROUPS, Groups, is_continuous, levels_along, with_few_values
from lmpy.means.line_points import Rows, fitted_column
from lmpy.means.plotted_means import Points
from lmpy.options import Names
from lmpy.plots import drawing, labels
from lmpy.plots.colours import PALE, POINTS, colours
from lmpy.typing import Interval, NewData


def plot_fit(
    fit: Fit,
    covariance: Covariance,
    x: Names | None,
    by: str | None,
    interval: Interval | None,
    level: float,
    ax: Any,
    weights: float | str | None = None,
    at: Mapping[str, object] | None = None,
    newdata: NewData = None,
) -> "drawing.Figure":
    """The data and a line for each group. `weights` are those of the observations that a prediction band is for."""
    if weights is not None and interval != "prediction":
        raise LmpyError('weights are those of new observations, so they need interval="prediction".')
    fit.univariate("plot_fit()").frame("plot_fit()")
    grid = ReferenceGrid.of(fit, at)
    given, by = [grid.axis(key) for key in at or ()], grid.axis(by) if by else None
    across = [grid.axis(name) for name in ([] if x is None else [x] if isinstance(x, str) else x)]
    if len(across) > 1:
        if by or newdata is not None or interval == "prediction":
            raise LmpyError("A contour plot has no by, newdata or prediction band. For those, give one column as x.")
        return plot_surface(fit, grid, across, given, ax)
    x = across[0] if across else _default_x(grid, by, given)
    if by == x:
        raise LmpyError(f"by must be a column other than x, and both are {x!r}.")
    if by and isinstance(axis := grid.axes[by], Numbers) and axis.width > 1:
        raise LmpyError(f"by must be one column, and {by} is a matrix.")
    if by and by not in given and is_continuous(grid, by) and not grid.is_binned(by):
        grid = with_few_values(grid, fit, by)

    if newdata is not None and not is_continuous(grid, x):
        raise LmpyError(f"newdata needs numbers or times on the x axis, and {x} has levels. Choose those with at=.")
    new = {} if newdata is None else line_points.read_rows(grid, newdata, x, set(given) - {by})
    series, by = _series(fit, grid, x, by, new)
    if fit.design.absorbed and isinstance(covariance, Sandwich):
        if interval:
            warn(
                "The absorbed effects have no robust or clustered standard errors, so there is no band. "
                "plot_terms() has one. Pass interval=None to draw only the lines."
            )
        covariance, interval = classical(fit), None
    plot = FitPlot(fit, covariance, grid, given, x, by, Groups.of(grid, fit, by), interval, level, weights)
    return plot.lines(new, series, ax) if is_continuous(grid, x) else plot.levels(ax)


def _default_x(grid: ReferenceGrid, by: str | None, given: Collection[str]) -> str:
    """The first numeric column, or else the first factor. One that `at` does not hold is preferred."""
    if not (names := [name for name in grid.axes if name != by]):
        raise LmpyError("The model has no predictor to plot against.")
    return min(
        names,
        key=lambda name: (name in given and len(grid.axes[name]) == 1, not is_continuous(grid, name), name in given),
    )


def _series(fit: Fit, grid: ReferenceGrid, x: str, by: str | None, new: Rows) -> tuple[Points | None, str | None]:
    """The rows to join, if the fitted and `new` ones are a series in each group; and the column that groups them."""
    # The factors that x is nested in come first, since they group its levels.
    names = [*reversed(grid.nesting.get(x, ())), *grid.axes]
    factors = [name for name in names if name != x and 1 < len(grid.axes[name]) <= MOST_GROUPS]
    if new and line_points.is_series(fitted_column(fit, x)):
        # A factor that the new rows lack has a line for each level. One that they have may be a season.
        choices = [by] if by else [*(name for name in factors if name not in new), None, *factors]
        for choice in choices:
            own = {name: value for name, value in new.items() if name != choice or not is_continuous(grid, name)}
            if own.keys() <= {x, choice}:
                return None, choice
            points = line_points.through_rows(fit, grid, own)
            if line_points.are_lines(points, x, choice):
                return _in_each_group(points, grid, choice), choice
    return None, by or next(iter(factors), None)


def _in_each_group(points: Points, grid: ReferenceGrid, by: str | None) -> Points:
    """The points, with the axis `by` as in `grid`. They are repeated for each group if they do not name one."""
    if by is None:
        return points
    if by not in points.cells.codes:
        return Points(points.grid, points.cells.join(grid.crossed([by]))[0])
    axis = points.grid.axes[by]
    if isinstance(axis, Numbers) and not np.array_equal(axis.values, as_vector(grid.axes[by])):
        raise LmpyError(f"newdata has values of {by} that have no line. Leave that column out, or give them in at=.")
    return points


@dataclass
class FitPlot:
    """What a plot of the fit is to show. `given` are the axes of the grid that the user chose values for."""

    fit: Fit
    covariance: Covariance
    grid: ReferenceGrid
    given: list[str]
    x: str
    by: str | None
    groups: Groups
    interval: Interval | None
    level: float
    weights: float | str | None

    def lines(self, new: Rows, series: Points | None, ax: Any) -> "drawing.Figure":
        """Along a numeric x. New rows that the lines do not pass through are drawn as points with intervals."""
        x, by, column = self.x, self.by, fitted_column(self.fit, self.x)
        observed = as_vector(column)
        points = series or line_points.along_x(self.fit, self.grid, x, by, self._spans(observed, new))
        band, notes = self._band(points), []
        apart = None
        if series is None and any(name != x and (name != by or is_continuous(self.grid, name)) for name in new):
            apart = line_points.at_rows(self.grid, new)
            bars = self._band(apart)
            notes.append("Diamonds: the new rows, at their own values.")
        if series and (own := [name for name in series.cells.codes if name not in (x, by)]):
            notes.append(f"The line follows each row's {', '.join(own)}.")

        figure, (axes,) = drawing.panels(1, ax)

        def place(at: Points) -> Array:
            return drawing.coordinates(axes.xaxis, as_vector(at.grid.axes[x])[at.cells.codes[x]], column)

        spots, along, handles = drawing.coordinates(axes.xaxis, observed, column), place(points), []
        for group, colour in enumerate(colours(len(self.groups.names))):
            self._scatter(axes, spots, group, colour)
            line = np.flatnonzero(self._group_of(points) == group)
            line = line[np.argsort(along[line])]
            centre, lower, upper = band[:, line]
            handles.append(drawing.curve(axes, along[line], centre, lower, upper, colour))
        if apart:
            centre, lower, upper = bars
            drawing.error_bars(axes, place(apart), centre, lower, upper, "black")
        if new and along.max() > np.nanmax(spots):
            drawing.divider(axes, np.nanmax(spots))
            notes.append("The data end at the dotted line.")
        self._finish(axes, spots, handles, points, band[0], "Band", notes)
        return figure

    def levels(self, ax: Any) -> "drawing.Figure":
        """Along a discrete x, where the groups that occur at each level stand side by side."""
        observed, names = levels_along(self.grid, self.fit, self.x)
        points = Points(self.grid, self.grid.crossed([self.x, self.by] if self.by else [self.x]))
        band = self._band(points, observed).reshape(3, -1, len(names))
        occurs = np.isin(np.arange(points.cells.size), points.within_nesting()[1]).reshape(-1, len(names))
        places, sharing = occurs.cumsum(axis=0) - 1, occurs.sum(axis=0)
        width = 0.6 / sharing.max()
        dodges = width * (places - (sharing - 1) / 2)
        spots = drawing.jittered(observed, width / 4) + dodges[self.groups.codes, observed]
        spots[observed < 0] = np.nan

        figure, (axes,) = drawing.panels(1, ax)
        drawing.name_ticks(axes.xaxis, names)
        handles = []
        for group, colour in enumerate(colours(len(self.groups.names))):
            self._scatter(axes, spots, group, colour)
            centre, lower, upper = band[:, group]
            along = np.arange(len(names)) + dodges[group]
            handles.append(drawing.error_bars(axes, along, centre, lower, upper, colour))
        self._finish(axes, spots, handles, points, band[0].ravel()[occurs.ravel()], "Bars", [])
        return figure

    def _spans(self, observed: Array, new: Rows) -> list[Array]:
        """For each group, the values of x that its line must reach: those of its rows, or of `at`, and the new."""
        x, by, groups, spans = self.x, self.by, self.groups, []
        if x in self.given and len(self.grid.axes[x]) < 2:
            raise LmpyError(f"{x} is on the x axis, so at[{x!r}] must have the two ends of the lines.")
        for group in range(len(groups.names)):
            rows = np.isfinite(observed) & ((groups.codes == group) | groups.nearest)
            own = observed[rows if rows.any() else np.isfinite(observed)]
            spans.append(as_vector(self.grid.axes[x]) if x in self.given else own)
        if not new:
            return spans
        further = as_vector(new[x])
        if by not in new or is_continuous(self.grid, by):
            return [np.append(span, further) for span in spans]
        codes = self.grid.shown(by, new[by]).conformed(groups.names, by).codes
        return [np.append(span, further[codes == group]) for group, span in enumerate(spans)]

    def _group_of(self, points: Points) -> Array:
        return points.cells.codes[self.by] if self.by else np.zeros(points.cells.size, int)

    def _band(self, points: Points, levels: Array | None = None) -> Array:
        """Three rows: the mean at each point, and the two ends of its interval."""
        means = points.means(self.fit, self.covariance)
        if self.interval == "prediction":  # A new observation of weight w has the variance σ²/w.
            # Each fitted row is labelled like the points, by its level of x and its group.
            codes = {} if levels is None else {self.x: levels}
            if self.by in points.cells.codes and points.grid.axes[self.by] is self.grid.axes[self.by]:
                codes[self.by] = self.groups.codes
            w = band_weights(self.fit, points, codes, self.weights)
            means = means.with_noise(self.fit.sigma / np.sqrt(np.where(w > 0, w, np.nan)))
        return np.array([means.value, *(means.interval(self.level) if self.interval else (means.value, means.value))])

    def _chosen_rows(self) -> Array:
        """Which fitted rows have a line, and levels that `at` keeps."""
        factors = [name for name in self.given if not is_continuous(self.grid, name)]
        return np.all([self.groups.codes >= 0, *(levels_along(self.grid, self.fit, n)[0] >= 0 for n in factors)], 0)

    def _scatter(self, ax: Any, spots: Array, group: int, colour: str) -> None:
        rows = self._chosen_rows() & (self.groups.codes == group)
        drawing.scatter(ax, spots[rows], self._response()[rows], colour if self.by else POINTS)

    def _response(self) -> Array:
        return as_vector(self.fit.frame().response)

    def _finish(
        self, ax: Any, spots: Array, handles: list[Any], points: Points, means: Array, shape: str, notes: list[str]
    ) -> None:
        """Add the rows that `at` left out, and all the words."""
        if (others := ~self._chosen_rows() & np.isfinite(spots)).any():
            drawing.scatter(ax, spots[others], self._response()[others], PALE, behind=True)
            notes.append("Pale points are at other levels.")
        if self.groups.nearest:
            notes.append(f"Points have the colour of the nearest {self.by}.")
        band = band_caption(shape, self.interval, self.level, self.fit.df_residual)
        if np.isnan(means).all():
            labels.explain(ax, NOT_ESTIMABLE)
            band = []
        elif np.isnan(means).any():
            notes.append("Means that the fit cannot estimate are left out.")
        drawing.name_axes(ax, self.x, self.fit.design.responses[0])
        if self.by:
            labels.legend(ax, handles, self.groups.names, self.by)
        labels.caption(ax, [*band, *held_caption(self.grid, points.cells.codes, self.given), *notes])
