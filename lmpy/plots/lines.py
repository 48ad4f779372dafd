"""The figure of `plot_fit`: each group's points, its line or bars, and the words around them."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from lmpy.common.blas import Array
from lmpy.common.errors import LmpyError, first_few, warn
from lmpy.covariance.covariance import Covariance
from lmpy.data.values import Numbers, as_vector
from lmpy.design.cells import Cells
from lmpy.fit.fit import Fit
from lmpy.formula.parser import parse
from lmpy.formula.syntax import Node, names_in
from lmpy.means.grid import ReferenceGrid
from lmpy.plots import drawing
from lmpy.plots import points as line_points
from lmpy.plots.captions import NOT_ESTIMABLE, band_caption, held_caption
from lmpy.plots.drawing import PALE, POINTS, colours
from lmpy.plots.groups import Groups, is_continuous, levels_along
from lmpy.plots.points import PlottedScale, Points, Rows, fitted_column
from lmpy.typing import Interval


@dataclass
class FitPlot:
    """What a plot of the fit is to show. `given` are the axes of the grid that the user chose values for.

    With a `term` such as log(x), the lines are those along x, but each point is placed at the term's value.
    """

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
    scale: PlottedScale
    term: Node | None = None

    def lines(self, new: Rows, series: Points | None, ax: Any) -> "drawing.Figure":
        """Draw the fit along a numeric x. New rows that the lines do not pass through are points with intervals."""
        x = self.x
        by = self.by
        column = fitted_column(self.fit, x)
        observed = as_vector(column)
        points = series or line_points.along_x(self.fit, self.grid, x, by, self._spans(observed, new), bool(self.term))
        band = self._band(points)
        notes = []
        apart = None
        if series is None and any(name != x and (name != by or is_continuous(self.grid, name)) for name in new):
            apart = line_points.at_rows(self.grid, new)
            bars = self._band(apart)
            notes.append("Diamonds: the new rows, at their own values.")
        if series and (followed := [name for name in series.cells.codes if name not in (x, by)]):
            notes.append(f"The line follows each row's {', '.join(followed)}.")

        figure, (axes,) = drawing.panels(1, ax)

        def place(at: Points) -> Array:
            return self._coordinates(axes, as_vector(at.grid.axes[x])[at.cells.codes[x]])

        spots = self._coordinates(axes, observed)
        along = place(points)
        handles = []
        for group, colour in enumerate(colours(len(self.groups.names))):
            self._scatter(axes, spots, group, colour)
            self._proportions(axes, spots, group, colour)
            line = np.flatnonzero(self._group_of(points) == group)
            line = line[np.argsort(along[line])]
            centre, lower, upper = band[:, line]
            handles.append(drawing.curve(axes, along[line], centre, lower, upper, colour))
        notes += self._faint_lines(axes, points, along, spots)
        if np.isinf(band[1:]).any():
            notes.append("The band is left out where it has no end.")
        if apart:
            centre, lower, upper = bars
            drawing.error_bars(axes, place(apart), centre, lower, upper, "black")
        if new and along.max() > np.nanmax(spots):
            drawing.divider(axes, np.nanmax(spots))
            notes.append("The data end at the dotted line.")
        self._finish(axes, spots, handles, points, band[0], "Band", notes)
        if self.term:
            axes.set_xlabel(self.term.text, parse_math=False)
        return figure

    def levels(self, ax: Any) -> "drawing.Figure":
        """Draw the fit along a discrete x, where the groups that occur at each level stand side by side."""
        observed, names = levels_along(self.grid, self.fit, self.x)
        points = Points(self.grid, self.grid.crossed([self.x, self.by] if self.by else [self.x]))
        band = self._band(points, observed).reshape(3, -1, len(names))
        occurs = np.isin(np.arange(points.cells.size), points.within_nesting()[1]).reshape(-1, len(names))
        places = occurs.cumsum(axis=0) - 1
        sharing = occurs.sum(axis=0)
        width = 0.6 / sharing.max()
        dodges = width * (places - (sharing - 1) / 2)
        centres = np.where(observed < 0, np.nan, observed + dodges[self.groups.codes, observed])
        spots = drawing.jittered(centres, width / 4)
        along = np.arange(len(names)) + dodges

        figure, (axes,) = drawing.panels(1, ax)
        drawing.name_ticks(axes.xaxis, names)
        opacity = 0.25 if len(spots) > 15 * occurs.sum() else 1.0  # A crowd of points would bury its mean's bar.
        handles = []
        for group, colour in enumerate(colours(len(self.groups.names))):
            self._scatter(axes, spots, group, colour, opacity)
            self._proportions(axes, centres, group, colour, len(names))
            centre, lower, upper = band[:, group]
            handles.append(drawing.error_bars(axes, along[group], centre, lower, upper, colour))
        notes = self._faint_lines(axes, points, along.ravel(), centres)
        self._finish(axes, spots, handles, points, band[0].ravel()[occurs.ravel()], "Bars", notes)
        return figure

    def _coordinates(self, ax: Any, values: Array) -> Array:
        """Return the places on the axis of these values of x."""
        if self.term is None:
            return drawing.coordinates(ax.xaxis, values, fitted_column(self.fit, self.x))
        cells = Cells({self.x: np.arange(len(values))}, len(values))
        shown = self.grid.with_values(self.x, values).scope_at(cells).variable(self.term)
        if not isinstance(shown, Numbers) or shown.width > 1:
            raise LmpyError(f"{self.term.text} is not one column of numbers, so it cannot be an axis. Use {self.x!r}.")
        steps = np.diff(as_vector(shown)[np.argsort(values)])
        rounding = 1e-9 * np.abs(steps[np.isfinite(steps)]).sum()
        if (steps > rounding).any() and (steps < -rounding).any():
            raise LmpyError(f"{self.term.text} both rises and falls, so the lines would double back. Use {self.x!r}.")
        return drawing.coordinates(ax.xaxis, as_vector(shown), shown)

    def _faint_lines(self, ax: Any, points: Points, along: Array, spots: Array) -> list[str]:
        """Draw any lines that a kind of model has beside the means, and return their caption.

        `along` is the place of each of the `points` on the x axis, and `spots` that of each fitted row.
        """
        return []

    def _spans(self, observed: Array, new: Rows) -> list[Array]:
        """Return the values of x that each group's line must reach: those of its rows, or of `at`, and the new."""
        x = self.x
        by = self.by
        groups = self.groups
        spans = []
        if x in self.given and len(self.grid.axes[x]) < 2:
            raise LmpyError(f"{x} is on the x axis, so at[{x!r}] must have the two ends of the lines.")
        if x in self.given and line_points.is_seasonal(self.fit, self.grid, x):
            raise LmpyError(f"A seasonal line passes through rows, so give its values of {x} as newdata, not in at.")
        for group in range(len(groups.names)):
            rows = np.isfinite(observed) & ((groups.codes == group) | groups.nearest)
            reached = observed[rows if rows.any() else np.isfinite(observed)]
            spans.append(as_vector(self.grid.axes[x]) if x in self.given else reached)
        if not new:
            return spans
        further = as_vector(new[x])
        if by is None or by not in new or is_continuous(self.grid, by):
            return [np.append(span, further) for span in spans]
        codes = self.grid.shown(by, new[by]).with_levels(groups.names).codes
        return [np.append(span, further[codes == group]) for group, span in enumerate(spans)]

    def _group_of(self, points: Points) -> Array:
        return points.cells.codes[self.by] if self.by else np.zeros(points.cells.size, int)

    def _band(self, points: Points, levels: Array | None = None) -> Array:
        """Return three rows: the mean at each point, and the two ends of its interval."""
        means = points.means(self.fit, self.covariance)
        if self.interval == "prediction":  # A new observation of weight w has the variance σ²/w.
            # Each fitted row is labelled like the points, by its level of x and its group.
            codes = {} if levels is None else {self.x: levels}
            if self.by in points.cells.codes and points.grid.axes[self.by] is self.grid.axes[self.by]:
                codes[self.by] = self.groups.codes
            weights = _band_weights(self.fit, points, codes, self.weights)
            means = means.with_noise(self.fit.sigma / np.sqrt(np.where(weights > 0, weights, np.nan)))
        return self.scale.band(means, self.level if self.interval else None)

    @cached_property
    def _chosen_rows(self) -> Array:
        """Whether each fitted row has a line, and levels that `at` keeps."""
        factors = [name for name in self.given if not is_continuous(self.grid, name)]
        return np.all([self.groups.codes >= 0, *(levels_along(self.grid, self.fit, n)[0] >= 0 for n in factors)], 0)

    def _scatter(self, ax: Any, spots: Array, group: int, colour: str, opacity: float = 1.0) -> None:
        rows = self._chosen_rows & (self.groups.codes == group)
        areas = None
        if (trials := self.scale.trials) is not None and np.ptp(trials):
            areas = np.clip(2 * trials[rows] / trials.mean(), 0.4, 16)
        drawing.scatter(
            ax, spots[rows], self._heights[rows], colour if self.by else POINTS, areas=areas, opacity=opacity
        )

    @cached_property
    def _heights(self) -> Array:
        """The height of each row's point. Zeros and ones are spread outwards, clear of each other and of the lines."""
        observed = self.scale.observed
        if not self.scale.is_binary:
            return observed
        strips = len(self.groups.names)  # One for each group, so that none covers another.
        depth = (self.groups.codes.clip(0) + np.random.default_rng(1).uniform(0, 0.85, len(observed))) / strips
        return observed + (2 * observed - 1) * depth * min(0.05 * strips, 0.12)

    def _proportions(self, ax: Any, spots: Array, group: int, colour: str, levels: int | None = None) -> None:
        """Draw the observed proportions of a binary response, in bins of x or at each of its `levels`."""
        rows = self._chosen_rows & (self.groups.codes == group) & np.isfinite(spots + self.scale.observed)
        if self.scale.trials is None or not self.scale.is_binary or not rows.any():
            return
        trials = self.scale.trials[rows]
        bins = drawing.equal_groups(spots[rows], levels or int(np.clip(math.sqrt(trials.sum()) / 1.5, 2, 12)))
        x, y = (np.bincount(bins, trials * v[rows]) / np.bincount(bins, trials) for v in (spots, self.scale.observed))
        drawing.rings(ax, x, y, colour if self.by else POINTS)

    def _finish(
        self, ax: Any, spots: Array, handles: list[Any], points: Points, means: Array, shape: str, notes: list[str]
    ) -> None:
        """Add the rows that `at` left out, and all the words."""
        if (others := ~self._chosen_rows & np.isfinite(spots)).any():
            drawing.scatter(ax, spots[others], self._heights[others], PALE, behind=True)
            notes.append("Pale points are at other levels.")
        if self.scale.is_binary:
            notes.append("Circles: observed proportions. The 0s and 1s are spread apart.")
        if self.scale.trials is not None and np.ptp(self.scale.trials):
            notes.append("Larger points have more trials.")
        if self.groups.nearest:
            notes.append(f"Points have the colour of the nearest {self.by}.")
        band = band_caption(shape, self.interval, self.level, self.fit.test_df, self.covariance)
        if np.isnan(means).all():
            drawing.explain(ax, NOT_ESTIMABLE)
            band = []
        elif np.isnan(means).any():
            notes.append("Means that the fit cannot estimate are left out.")
        drawing.name_axes(ax, self.x, self.scale.name)
        if self.by:
            drawing.legend(ax, handles, self.groups.names, self.by)
        held = held_caption(self.grid, points.cells.codes, self.given)
        drawing.caption(ax, [*band, *self.scale.caption(), *held, *notes])


def _weights_at(weights: Node, points: Points) -> Array:
    """Evaluate an expression for weights at the points of a band."""
    values = as_vector(points.grid.scope_at(points.cells).variable(weights))
    if np.any(values < 0):
        raise LmpyError(f"The weights {weights.text} are negative along the band. A weight must be zero or more.")
    return values


def _band_weights(fit: Fit, points: Points, groups: dict[str, Array], given: float | str | None) -> Array:
    """Return the weight of a new observation at each of the `points`, or one weight for all.

    `groups` has each fitted row's place on the discrete axes. The first of these that applies is used:

    1. The weights that the user has `given`.
    2. The fit's own expression, such as weights="1 / x", if it uses only plotted columns.
    3. The fit's own weights, if they are constant within each plotted group.
    4. A weight of 1, with a warning if the fit is weighted.
    """
    frame = fit.frame()
    plotted = list(points.cells.codes)

    def other_columns(node: Node) -> list[str]:
        return [name for name in names_in(node) if name in frame.columns.values and name not in plotted]

    if isinstance(given, str):
        node = parse(given)
        if others := other_columns(node):
            raise LmpyError(
                f"The weights of a band can use only {first_few(plotted)}, which it plots, not {first_few(others)}."
            )
        return _weights_at(node, points)
    if given is not None:
        if isinstance(given, bool) or not isinstance(given, Real) or not 0 < float(given) < math.inf:
            raise LmpyError(f"weights must be a positive number, or an expression in {first_few(plotted)} as text.")
        return np.array(float(given))
    if frame.weights is None:
        return np.array(1.0)

    expression = fit.design.specification.row_options["weights"]
    if not fit.design.specification.is_array("weights") and not other_columns(expression):
        with suppress(LmpyError):  # Such as rank(x), which has no value for a new row.
            return _weights_at(expression, points)

    used = np.flatnonzero(np.all([frame.weights > 0, *(codes >= 0 for codes in groups.values())], axis=0))
    rows = Cells(groups, frame.size).take(used)
    of_rows, of_points = np.split(rows.stacked(points.cells.only(groups)).groups(), [rows.size])
    by_group = np.full(rows.size + points.cells.size, np.nan)
    by_group[of_rows] = frame.weights[used]
    if np.allclose(by_group[of_rows], frame.weights[used], rtol=1e-12, atol=0):
        return by_group[of_points]

    warn("The fit is weighted, and this prediction band is for a weight of 1. Pass weights= for others.")
    return np.array(1.0)
