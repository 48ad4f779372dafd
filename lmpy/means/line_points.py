"""The points that the lines of `plot_fit` pass through, along a numeric x.

Most lines are smooth, and evenly spaced points do. A seasonal line is not: in sales ~ date + month, the month changes
with the date. So it passes through the rows themselves, first those that were fitted and then the new ones.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from lmpy.columns.table import Table, to_pandas
from lmpy.columns.values import TIMES, Factor, Numbers, Value, as_numbers, as_vector
from lmpy.design.cells import Cells
from lmpy.design.margins import absorbed_columns
from lmpy.design.newdata import conform
from lmpy.errors import DataError, LmpyError, first_few
from lmpy.fit.fit import Fit
from lmpy.linalg.blas import Array
from lmpy.means.grid import ReferenceGrid
from lmpy.means.plotted_means import Points
from lmpy.typing import NewData

Rows = Mapping[str, Value]


def fitted_column(fit: Fit, name: str) -> Value:
    return fit.frame().column(fit.frame().columns.values[name])


def is_series(column: Value) -> bool:
    """Whether these are times, or numbers at a regular step, such as years. A few may be skipped."""
    values = as_vector(column)
    steps = np.diff(np.unique(values[np.isfinite(values)]))
    return as_numbers(column).kind in TIMES or (len(steps) > 1 and bool(np.median(steps) < 1.2 * steps.min()))


def read_rows(grid: ReferenceGrid, newdata: NewData, x: str, held: Collection[str]) -> Rows:
    """The predictors that `newdata` has, less those that are `held`."""
    design = grid.design
    table = Table(to_pandas(newdata, design.templates))
    if x not in table:
        raise DataError(f"newdata needs the column {x!r}, which is on the x axis.")
    if absorbed := [name for name in absorbed_columns(design) if name in table and name not in grid.axes]:
        raise LmpyError(
            f"The lines are at the average effect of {first_few(absorbed)}, which the fit absorbed. "
            "Leave that out of newdata, or write it before the | with factor()."
        )
    if "offset" in design.specification.row_options:
        raise LmpyError("To draw new rows, write the offset in the formula, as offset(name).")
    columns = table.read([name for name in grid.axes if name in table and (name == x or name not in held)])
    rows = {name: conform(name, value, design.templates[name]) for name, value in columns.values.items()}
    for name, value in rows.items():
        if not len(value) or value.missing().any() or (isinstance(value, Numbers) and np.isinf(value.values).any()):
            raise DataError(f"newdata[{name!r}] must have some values, and none missing or infinite.")
    return rows


def at_rows(grid: ReferenceGrid, *tables: Rows) -> Points:
    """A point for each complete row of these tables, which have the same columns."""
    codes = {}
    for name in tables[0]:
        axis, parts = grid.axes[name], [table[name] for table in tables]
        if isinstance(axis, Factor):
            known = [axis.levels[code] for code in axis.codes]
            for part in parts[1:] or parts:
                assert isinstance(part, Factor)
                part.conformed(axis.levels, name)  # This refuses a level that the fit did not see.
            codes[name] = np.concatenate([part.with_levels(known).codes for part in parts if isinstance(part, Factor)])
        else:
            values = np.concatenate([as_numbers(part).values for part in parts])
            known_rows, codes[name] = ~Numbers(values).missing(), np.full(len(values), -1)
            distinct, places = np.unique(values[known_rows], return_inverse=True, axis=0 if values.ndim > 1 else None)
            grid, codes[name][known_rows] = grid.with_values(name, distinct), places.ravel()
    complete = np.all([each >= 0 for each in codes.values()], axis=0)
    return Points(grid, Cells(codes, len(complete)).take(np.flatnonzero(complete)))


def through_rows(fit: Fit, grid: ReferenceGrid, new: Rows) -> Points:
    """The distinct rows, fitted and `new`, of the columns that `new` has."""
    points = at_rows(grid, {name: fitted_column(fit, name) for name in new}, new)
    return replace(points, cells=points.cells.distinct()[0])


def are_lines(points: Points, x: str, by: str | None) -> bool:
    """Whether each group has only one point at each x, so that they can be joined."""
    return points.cells.only(name for name in points.cells.codes if name in (x, by)).distinct()[0].size == (
        points.cells.size
    )


def along_x(fit: Fit, grid: ReferenceGrid, x: str, by: str | None, spans: Sequence[Array]) -> Points:
    """Points for each group, from the least to the greatest of its values in `spans`."""
    column, design = fitted_column(fit, x), fit.design
    own, series = np.unique(as_vector(column)), is_series(column)
    # A season such as month(date) is seen only at the times of the rows. A cycle such as sin(t) needs many points.
    seasonal = series and not grid.is_binned(x) and any(text in design.factors for text in grid.users[x])
    size = int(np.clip(4 * len(own), 100, 4000)) if series else 100
    lines = []
    for span in spans:
        if not len(span):
            lines.append(span)
        elif seasonal:
            lines.append(np.union1d(own[(own >= span.min()) & (own <= span.max())], span))
        else:
            lines.append(np.linspace(span.min(), span.max(), size))
    values, places = np.unique(np.concatenate(lines), return_inverse=True)
    groups = {by: np.repeat(np.arange(len(lines)), [len(line) for line in lines])} if by else {}
    return Points(grid.with_values(x, values), Cells({x: places} | groups, len(places)))
