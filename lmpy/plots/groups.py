"""How a plot of the fit tells its rows apart: along a numeric axis, by levels, or by a few values of a number.

The weights of the new observations that a plot's prediction band is for.

An observation of weight w has the variance σ²/w, so the band needs a weight at each point. The first of these that
applies is used:

1. The weights that the user gives to `plot_fit`.
2. The fit's own expression, such as weights="1 / x", if it uses only plotted columns.
3. The fit's own weights, if they are constant within each plotted group.
4. A weight of 1, with a warning if the fit is weighted.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real

import numpy as np

from lmpy.common.blas import Array
from lmpy.common.errors import LmpyError, first_few, warn
from lmpy.data.values import TIMES, Numbers, as_vector
from lmpy.design.cells import Cells
from lmpy.design.newdata import LABELLING
from lmpy.fit.fit import Fit
from lmpy.formula.parser import parse
from lmpy.formula.syntax import Node, names_in
from lmpy.means.grid import ReferenceGrid, value_names
from lmpy.plots.drawing import MOST_COLOURS
from lmpy.plots.points import Points, fitted_column

MOST_GROUPS = 20  # A factor with more levels has a line for each only if that is asked for.


def is_continuous(grid: ReferenceGrid, name: str) -> bool:
    """Whether a column is plotted on a numeric axis, rather than as separate levels."""
    value = grid.axes[name]
    if not isinstance(value, Numbers) or value.width > 1:
        return False
    levels = len(grid.summary.columns[name].levels or ())
    if value.kind in TIMES and levels > 2:  # Those of month(t) do not make t itself a factor.
        return not all(text.partition("(")[0] in LABELLING for text in grid.users[name])
    return levels <= 1 or grid.is_binned(name)


def levels_along(grid: ReferenceGrid, fit: Fit, name: str) -> tuple[Array, list[str]]:
    """Each fitted row's position on a discrete axis of the grid (-1 if it has none), and the axis's labels."""
    axis = grid.shown(name, grid.axes[name])
    names = [axis.levels[code] for code in axis.codes]
    return grid.shown(name, fitted_column(fit, name)).with_levels(names).codes, names


def with_few_values(grid: ReferenceGrid, fit: Fit, name: str) -> ReferenceGrid:
    """The grid with a number at its own values if it has up to five, or else near its 10%, 50% and 90% points."""
    column = fitted_column(fit, name)
    values = as_vector(column)[~column.missing()]
    if len(few := np.unique(values)) > 5:
        few = np.quantile(values, [0.1, 0.5, 0.9], method="nearest")
        few = few if few[0] < few[2] else np.array([values.min(), few[1], values.max()])
        if isinstance(column, Numbers) and column.kind == "number":  # Round them, but stay within the data.
            decimals = 2 - int(np.floor(np.log10(few[2] - few[0])))
            few = np.clip(few.round(decimals), values.min(), values.max())
    return grid.with_values(name, np.unique(few))


@dataclass
class Groups:
    """The name of each line, and each fitted row's line, or -1. A row is on the `nearest` line of a number."""

    names: list[str]
    codes: Array
    nearest: bool = False

    @classmethod
    def of(cls, grid: ReferenceGrid, fit: Fit, by: str | None) -> "Groups":
        if by is None:
            return cls([""], np.zeros(fit.frame().size, int))
        axis = grid.axes[by]
        if len(axis) > MOST_COLOURS:
            raise LmpyError(
                f"{by} would have {len(axis):,} lines, and the limit is {MOST_COLOURS}. Choose some with at=."
            )
        if is_continuous(grid, by) and not grid.is_binned(by):
            distances = np.abs(as_vector(fitted_column(fit, by))[:, None] - as_vector(axis))
            least = distances.min(axis=1)
            return cls(value_names(axis), np.where(np.isnan(least), -1, distances.argmin(axis=1)), bool(least.any()))
        codes, names = levels_along(grid, fit, by)
        return cls(names, codes)


def _evaluate(weights: Node, points: Points) -> Array:
    values = as_vector(points.grid.scope_at(points.cells).variable(weights))
    if np.any(values < 0):
        raise LmpyError(f"The weights {weights.text} are negative along the band. A weight must be zero or more.")
    return values


def band_weights(fit: Fit, points: Points, groups: dict[str, Array], given: float | str | None) -> Array:
    """The weight at each of the `points`, or one for all. `groups` has each fitted row's place on the discrete axes."""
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
        return _evaluate(node, points)
    if given is not None:
        if isinstance(given, bool) or not isinstance(given, Real) or not 0 < float(given) < math.inf:
            raise LmpyError(f"weights must be a positive number, or an expression in {first_few(plotted)} as text.")
        return np.array(float(given))
    if frame.weights is None:
        return np.array(1.0)

    own = fit.design.specification.row_options["weights"]
    if not fit.design.specification.is_array("weights") and not other_columns(own):
        with suppress(LmpyError):  # Such as rank(x), which has no value for a new row.
            return _evaluate(own, points)

    used = np.flatnonzero(np.all([frame.weights > 0, *(codes >= 0 for codes in groups.values())], axis=0))
    rows = Cells(groups, frame.size).take(used)
    of_rows, of_points = np.split(rows.stacked(points.cells.only(groups)).groups(), [rows.size])
    by_group = np.full(rows.size + points.cells.size, np.nan)
    by_group[of_rows] = frame.weights[used]
    if np.allclose(by_group[of_rows], frame.weights[used], rtol=1e-12, atol=0):
        return by_group[of_points]

    warn("The fit is weighted, and this prediction band is for a weight of 1. Pass weights= for others.")
    return np.array(1.0)
