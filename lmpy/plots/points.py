"""The marginal means that `plot_fit` draws: the points that its lines pass through, and the scale that shows them.

The predictors that are not plotted are averaged over the grid, and so are absorbed factors. A nested factor has
means only within the levels that it occurs in.

Most lines are smooth, and evenly spaced points do. A seasonal line is not: in sales ~ date + month, the month changes
with the date. So it passes through the rows themselves, first those that were fitted and then the new ones.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from lmpy.common.blas import Array
from lmpy.common.errors import DataError, LmpyError, first_few
from lmpy.covariance.covariance import Covariance
from lmpy.data.table import Table, to_pandas
from lmpy.data.values import TIMES, Factor, Numbers, Value, as_factor, as_numbers, as_vector
from lmpy.design.cells import Cells
from lmpy.design.newdata import conform
from lmpy.design.recode import absorbed_columns
from lmpy.fit.fit import Fit
from lmpy.fit.residuals import positive
from lmpy.fit.scale import Scale
from lmpy.inference.estimates import Estimates
from lmpy.means.absorbed import means_for_plot
from lmpy.means.grid import ReferenceGrid
from lmpy.means.marginal import MeanType
from lmpy.means.marginal_rows import marginal_rows
from lmpy.typing import NewData


@dataclass
class Points:
    """Where means are wanted: some `cells` of the grid, which name the plotted axes."""

    grid: ReferenceGrid
    cells: Cells

    def within_nesting(self) -> tuple[Cells, Array]:
        """Return each point within every level that it occurs in, and which point each of those is."""
        nesting = self.grid.nesting
        linked = (axis for name in self.cells.codes if name in nesting for axis in (name, *nesting[name]))
        return self.cells.join(self.grid.cells(list(dict.fromkeys(linked))))[:2]

    def rows(self) -> tuple[Array, Array]:
        """Return the average row of X and offset at each point, or NaN where nesting rules it out.

        A level that occurs within several levels of a factor that is not plotted, as in a/b, is averaged over those.
        """
        cells, owners = self.within_nesting()
        size = self.cells.size
        rows, offset = marginal_rows(self.grid, list(cells.codes), cells=cells)
        counts = np.bincount(owners, minlength=size)
        averaging = sparse.csr_array((1 / counts[owners], (owners, np.arange(len(rows)))), (size, len(rows)))
        return np.where(counts[:, None] > 0, averaging @ rows, np.nan), averaging @ offset

    def means(self, fit: Fit, covariance: Covariance) -> Estimates:
        """Estimate the mean Lβ + offset at each point, where L is `rows`."""
        return means_for_plot(fit, self.grid, covariance, self.rows())


Rows = Mapping[str, Value]


def fitted_column(fit: Fit, name: str) -> Value:
    """Return the fitted rows of an axis of the grid, which is a column of the data or a season such as month(t)."""
    frame = fit.frame()
    return frame.column(frame.columns.values[name]) if name in frame.columns.values else frame.variables[name]


def is_series(column: Value) -> bool:
    """Return whether these are times, or numbers at a regular step, such as years. A few may be skipped."""
    values = as_vector(column)
    steps = np.diff(np.unique(values[np.isfinite(values)]))
    return as_numbers(column).kind in TIMES or (len(steps) > 1 and bool(np.median(steps) < 1.2 * steps.min()))


def is_seasonal(fit: Fit, grid: ReferenceGrid, x: str) -> bool:
    """Return whether a factor such as month(x) changes along a series. Its line is known only at the times of rows."""
    in_factor = any(text in grid.design.factors for text in grid.users[x])
    return in_factor and not grid.is_binned(x) and is_series(fitted_column(fit, x))


def read_rows(grid: ReferenceGrid, newdata: NewData, x: str, held: Collection[str]) -> Rows:
    """Return the predictors that `newdata` has, less those that are `held`."""
    design = grid.design
    table = Table(to_pandas(newdata, design.templates))
    if x in held:
        raise LmpyError(f"Both newdata and at[{x!r}] say how far the lines go. Pass one of them.")
    if x not in table:
        raise DataError(f"newdata needs the column {x!r}, which is on the x axis.")
    if absorbed := [name for name in absorbed_columns(design) if name in table and name not in grid.axes]:
        raise LmpyError(
            f"The lines are at the average effect of {first_few(absorbed)}, which the fit absorbed. "
            "Leave that out of newdata, or write it before the | with factor()."
        )
    if "offset" in design.specification.row_options:
        raise LmpyError("To draw new rows, write the offset in the formula, as offset(name).")
    columns = table.read([name for name in grid.axes if name in table and name not in held])
    rows = {name: conform(name, value, design.templates[name]) for name, value in columns.values.items()}
    for name, value in rows.items():
        if not len(value) or value.missing().any() or (isinstance(value, Numbers) and np.isinf(value.values).any()):
            raise DataError(f"newdata[{name!r}] must have some values, and none missing or infinite.")
        if isinstance(value, Factor) and (levels := grid.summary.columns[name].levels):
            value.conformed(levels, name)  # This refuses a level that the fit did not see.
    return rows


def at_rows(grid: ReferenceGrid, *tables: Rows) -> Points:
    """Return a point for each complete row of these tables, which have the same columns."""
    codes = {}
    for name in tables[0]:
        axis = grid.axes[name]
        parts = [table[name] for table in tables]
        if isinstance(axis, Factor):
            known = [axis.levels[code] for code in axis.codes]
            codes[name] = np.concatenate([as_factor(part).with_levels(known).codes for part in parts])
        else:
            values = np.concatenate([as_numbers(part).values for part in parts])
            known_rows = ~Numbers(values).missing()
            codes[name] = np.full(len(values), -1)
            distinct, places = np.unique(values[known_rows], return_inverse=True, axis=0 if values.ndim > 1 else None)
            grid = grid.with_values(name, distinct)
            codes[name][known_rows] = places.ravel()
    complete = np.all([places >= 0 for places in codes.values()], axis=0)
    return Points(grid, Cells(codes, len(complete)).take(np.flatnonzero(complete)))


def through_rows(fit: Fit, grid: ReferenceGrid, new: Rows) -> Points:
    """Return the distinct rows, fitted and `new`, of the columns that `new` has."""
    points = at_rows(grid, {name: fitted_column(fit, name) for name in new}, new)
    return replace(points, cells=points.cells.distinct()[0])


def are_lines(points: Points, x: str, by: str | None) -> bool:
    """Return whether each group has only one point at each x, so that they can be joined."""
    places = points.cells.only(name for name in points.cells.codes if name in (x, by))
    return places.distinct()[0].size == places.size


def along_x(
    fit: Fit, grid: ReferenceGrid, x: str, by: str | None, spans: Sequence[Array], uneven: bool = False
) -> Points:
    """Return points for each group, from the least to the greatest of its values in `spans`.

    An `uneven` axis, such as log(x), stretches some of the range, so it also gets quantiles and points in equal ratios.
    """
    column = fitted_column(fit, x)
    observed = np.unique(as_vector(column))
    observed = observed[np.isfinite(observed)]
    seasonal = is_seasonal(fit, grid, x)
    # A cycle such as sin(t) needs more points than a curve does.
    size = int(np.clip(4 * len(observed), 100, 4000)) if is_series(column) else 100
    lines = []
    for span in spans:
        if seasonal:
            lines.append(np.union1d(observed[(observed >= span.min()) & (observed <= span.max())], span))
        elif as_numbers(column).kind == "period":
            lines.append(np.unique(np.linspace(span.min(), span.max(), size).round()))
        elif uneven:
            ratios = np.geomspace(span.min(), span.max(), size) if span.min() > 0 else np.empty(0)
            steps = np.linspace(0, 1, size)
            lines.append(np.unique([*np.linspace(span.min(), span.max(), size), *np.quantile(span, steps), *ratios]))
        else:
            lines.append(np.linspace(span.min(), span.max(), size))
    values, places = np.unique(np.concatenate(lines), return_inverse=True)
    groups = {by: np.repeat(np.arange(len(lines)), [len(line) for line in lines])} if by else {}
    return Points(grid.with_values(x, values), Cells({x: places} | groups, len(places)))


@dataclass(frozen=True)
class PlottedScale:
    """The `name` and `observed` values of the response as drawn, and the transformation that is `undone` for it.

    If the values are proportions, they have `trials`.
    """

    name: str
    observed: Array
    undone: Scale | None = None
    trials: Array | None = None

    @classmethod
    def of(cls, fit: Fit, type: MeanType | None, per_unit: bool = False) -> "PlottedScale":
        """Choose the scale of X·β, or with type="response" that of y itself. By default, only a link is undone.

        `per_unit` divides the response by its exposure, which is exp(offset).
        """
        frame = fit.frame()
        name = fit.mean_in_words
        observed = as_vector(frame.response)
        scale = fit.scale if type == "response" else fit.link
        if scale and scale.column:
            return cls(scale.column, as_vector(fitted_column(fit, scale.column)), scale)
        if per_unit and frame.offset is not None:
            name = f"{name} per unit of exposure"
            observed = observed / np.exp(frame.offset)
        if fit.link and type == "link":  # Only the mean is transformed, so the data have no place.
            return cls(f"{fit.link.name}({name})", np.full(frame.size, np.nan))
        if fit.support != "proportion" or per_unit:
            return cls(name, observed, scale)
        return cls(name, np.where(positive(frame), observed, np.nan), scale, frame.root_weights**2)

    @cached_property
    def is_binary(self) -> bool:
        """Whether these are proportions that are all 0 or 1, whose points would hide each other."""
        return self.trials is not None and bool(np.isin(self.observed[self.trials > 0], (0, 1)).all())

    def band(self, means: Estimates, level: float | None = None) -> Array:
        """Return three rows: each mean and the two ends of its interval, on the scale that is drawn."""
        value = means.value
        limits = (means.value, means.value) if level is None else means.interval(level)
        if self.undone:
            value, _, limits = self.undone.undo(means.value, means.error, limits)
        return np.array([value, *limits])

    def caption(self) -> list[str]:
        """Return a warning if a curved transformation of the data is undone, which keeps a median but not a mean."""
        if self.undone is None or self.undone.column is None or self.undone.is_linear:
            return []
        return [f"The fit is back-transformed from the {self.undone.name} scale, so it is like a median, not a mean."]
