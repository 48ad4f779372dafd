"""How a plot of the fit tells its rows apart: along a numeric axis, by levels, or by a few values of a number."""

from dataclasses import dataclass

import numpy as np

from lmpy.common.blas import Array
from lmpy.common.errors import LmpyError
from lmpy.data.values import TIMES, Numbers, as_vector
from lmpy.design.newdata import LABELLING
from lmpy.fit.fit import Fit
from lmpy.means.grid import ReferenceGrid, value_names
from lmpy.plots.drawing import MOST_COLOURS
from lmpy.plots.points import fitted_column

MOST_GROUPS = 20  # A factor with more levels has a line for each only if that is asked for.


def is_continuous(grid: ReferenceGrid, name: str) -> bool:
    """Return whether a column is plotted on a numeric axis, rather than as separate levels."""
    value = grid.axes[name]
    if not isinstance(value, Numbers) or value.width > 1:
        return False
    levels = len(grid.summary.columns[name].levels or ())
    if value.kind in TIMES and levels > 2:  # Those of month(t) do not make t itself a factor.
        return not all(text.partition("(")[0] in LABELLING for text in grid.users[name])
    return levels <= 1 or grid.is_binned(name)


def levels_along(grid: ReferenceGrid, fit: Fit, name: str) -> tuple[Array, list[str]]:
    """Return each fitted row's position on a discrete axis of the grid (-1 if it has none), and the axis's labels."""
    axis = grid.shown(name, grid.axes[name])
    names = [axis.levels[code] for code in axis.codes]
    return grid.shown(name, fitted_column(fit, name)).with_levels(names).codes, names


def with_few_values(grid: ReferenceGrid, fit: Fit, name: str) -> ReferenceGrid:
    """Return the grid with a number at its own values, or if it has over five, near its 10%, 50% and 90% points."""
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
        """Assign each fitted row to one of the grid's values of `by`. With no `by`, there is one group."""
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
