"""`plot_fit`: the data against one predictor, with the fitted line and its band for each group.

Each line is a series of marginal means, so the predictors that are not plotted are averaged over the reference grid.
With new rows, the line of a series instead takes each row's own values of the columns that the new rows have.
This module chooses the axes and the groups. `points.py` finds the means, and `lines.py` or
`surfaces.py` draws them.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from lmpy.common.errors import LmpyError, first_few, warn
from lmpy.common.options import Names
from lmpy.covariance.covariance import Covariance, classical
from lmpy.data.values import Numbers, as_vector
from lmpy.design.data_summary import seasons
from lmpy.fit.fit import Fit
from lmpy.formula.parser import parse
from lmpy.formula.syntax import Node, names_in, walk
from lmpy.means.grid import ReferenceGrid, seasons_apart
from lmpy.means.marginal import MeanType, listed, per_unit_of_exposure
from lmpy.plots import drawing
from lmpy.plots import points as line_points
from lmpy.plots.groups import MOST_GROUPS, Groups, is_continuous, with_few_values
from lmpy.plots.lines import FitPlot
from lmpy.plots.points import PlottedScale, Points, Rows, fitted_column
from lmpy.plots.surfaces import plot_surface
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
    type: MeanType | None = None,
    kind: Callable[..., FitPlot] = FitPlot,
) -> "drawing.Figure":
    """Draw the data and a line for each group. `weights` are those of the observations in a prediction band."""
    _check_interval(fit, interval, weights)
    fit.univariate("plot_fit()").frame("plot_fit()")
    x, term = _column_and_term(fit, x)
    grid, across, per_unit = _grid_and_x(fit, x, by, at, has_new_rows=newdata is not None)
    scale = PlottedScale.of(fit, type, per_unit)
    given = [grid.axis(key) for key in at or ()]
    by = grid.axis(by) if by else None
    if len(across) > 1:
        if by or newdata is not None or interval == "prediction":
            raise LmpyError("A contour plot has no by, newdata or prediction band. For those, give one column as x.")
        return plot_surface(fit, grid, across, given, scale, ax)

    x = across[0]
    if by:
        grid = _with_groups(fit, grid, x, by, given)
    if newdata is not None and not is_continuous(grid, x):
        raise LmpyError(f"newdata needs numbers or times on the x axis, and {x} has levels. Choose those with at=.")
    new = {} if newdata is None else line_points.read_rows(grid, newdata, x, set(given) - {by})
    series, by = _series(fit, grid, x, by, given, new)
    covariance, interval = _possible_band(fit, covariance, interval)
    plot = kind(fit, covariance, grid, given, x, by, Groups.of(grid, fit, by), interval, level, weights, scale, term)
    return plot.lines(new, series, ax) if is_continuous(grid, x) else plot.levels(ax)


def _check_interval(fit: Fit, interval: Interval | None, weights: float | str | None) -> None:
    if weights is not None and interval != "prediction":
        raise LmpyError('weights are those of new observations, so they need interval="prediction".')
    if interval == "prediction" and not fit.deviance_is_rss:
        raise LmpyError('A prediction band needs independent normal errors. Use interval="confidence".')


def _column_and_term(fit: Fit, x: Names | None) -> tuple[Names | None, Node | None]:
    """Return ("wt", log(wt)) if x is a numeric term such as "log(wt)", or part of one. Any other x has no term."""
    design = fit.design
    parts = {part.text: part for node in design.terms.predictors.values() for part in walk(node)}
    names = listed(x)
    for name in names:
        if name in design.templates or name in design.factors or "(" not in name:
            continue
        term = parts.get(parse(name).text)
        if term is None or term.text in design.factors:
            continue
        columns = list(dict.fromkeys(column for column in names_in(term) if column in design.templates))
        if len(names) > 1:
            raise LmpyError(f"The axes of a contour plot are columns. In place of {name}, give {first_few(columns)}.")
        if len(columns) != 1:
            raise LmpyError(f"A term on the x axis must use one column, and {name} does not. Use plot_terms().")
        return columns[0], term
    return x, None


def _grid_and_x(
    fit: Fit, x: Names | None, by: str | None, at: Mapping[str, object] | None, has_new_rows: bool
) -> tuple[ReferenceGrid, list[str], bool]:
    """Return the reference grid, the one or two of its axes to plot against, and whether it is per unit of exposure.

    A season such as month(t) is a factor of its own, unless t is plotted or new rows may give it.
    """
    times = seasons(fit.design).values()
    chosen = listed(x)
    named = [*chosen, by or "", *(at or ()), *(times if has_new_rows else ())]

    def grid_with(names: list[str]) -> tuple[ReferenceGrid, list[str]]:
        grid = ReferenceGrid.of(seasons_apart(fit, names), at)
        # Only under a log link can the data be put on the same footing, by dividing them by their exposure.
        return per_unit_of_exposure(grid, names) if fit.link and fit.scale_name == "log" else (grid, [])

    grid, exposure = grid_with(named)
    across = [grid.axis(name) for name in chosen] or [_default_x(grid, by, at or ())]
    if any(name in times and name not in named for name in across):  # The default is a time, so its seasons follow it.
        grid, exposure = grid_with([*named, *across])
    return grid, across, bool(exposure)


def _default_x(grid: ReferenceGrid, by: str | None, at: Collection[str]) -> str:
    """Return the first numeric column, or else the first factor. One that `at` does not hold is preferred."""
    given = [grid.axis(key) for key in at]
    names = [name for name in grid.axes if not by or name != grid.axis(by)]
    if not names:
        raise LmpyError("The model has no predictor to plot against.")

    def drawbacks(name: str) -> tuple[bool, bool, bool]:
        return name in given and len(grid.axes[name]) == 1, not is_continuous(grid, name), name in given

    return min(names, key=drawbacks)


def _with_groups(fit: Fit, grid: ReferenceGrid, x: str, by: str, given: Collection[str]) -> ReferenceGrid:
    """Return the grid with a value of `by` for each line. A number gets a few, unless the user has `given` some."""
    if by == x:
        raise LmpyError(f"by must be a column other than x, and both are {x!r}.")
    axis = grid.axes[by]
    if isinstance(axis, Numbers) and axis.width > 1:
        raise LmpyError(f"by must be one column, and {by} is a matrix.")
    if by not in given and is_continuous(grid, by) and not grid.is_binned(by):
        return with_few_values(grid, fit, by)
    return grid


def _possible_band(fit: Fit, covariance: Covariance, interval: Interval | None) -> tuple[Covariance, Interval | None]:
    """Return the covariance and the interval to draw. Absorbed effects with robust errors allow only the lines."""
    if not (fit.design.absorbed and covariance.is_robust):
        return covariance, interval
    if interval:
        warn(
            "The absorbed effects have no robust or clustered standard errors, so there is no band. "
            "plot_terms() has one. Pass interval=None to draw only the lines."
        )
    return classical(fit), None


def _series(
    fit: Fit, grid: ReferenceGrid, x: str, by: str | None, given: Collection[str], new: Rows
) -> tuple[Points | None, str | None]:
    """Return the rows to join, if the fitted and `new` ones are a series in each group; and the grouping column."""
    # The factors that x is nested in come first, since they group its levels.
    names = [*reversed(grid.nesting.get(x, ())), *grid.axes]
    factors = [name for name in names if name != x and 1 < len(grid.axes[name]) <= MOST_GROUPS]
    factors = [name for name in factors if name in given or grid.is_binned(name) or not is_continuous(grid, name)]
    if new and line_points.is_series(fitted_column(fit, x)):
        # A factor that the new rows lack has a line for each level. One that they have may be a season.
        choices = [by] if by else [*(name for name in factors if name not in new), None, *factors]
        for choice in choices:
            columns = {name: value for name, value in new.items() if name != choice or not is_continuous(grid, name)}
            if columns.keys() <= {x, choice}:
                return None, choice
            points = line_points.through_rows(fit, grid, columns)
            if line_points.are_lines(points, x, choice):
                return _in_each_group(points, grid, choice), choice
    return None, by or next(iter(factors), None)


def _in_each_group(points: Points, grid: ReferenceGrid, by: str | None) -> Points:
    """Return the points, with the axis `by` as in `grid`. They are repeated for each group if they do not name one."""
    if by is None:
        return points
    if by not in points.cells.codes:
        return Points(points.grid, points.cells.join(grid.crossed([by]))[0])
    axis = points.grid.axes[by]
    if isinstance(axis, Numbers) and not np.array_equal(axis.values, as_vector(grid.axes[by])):
        raise LmpyError(f"newdata has values of {by} that have no line. Leave that column out, or give them in at=.")
    return points
