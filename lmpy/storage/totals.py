"""What stands in for the rows in a file: their counts, the means and cells of their columns, and their residuals."""

from collections.abc import Collection
from dataclasses import replace
from decimal import Decimal
from types import SimpleNamespace
from typing import Any

from lmpy.common.limits import MAX_JOINT_RESPONSES
from lmpy.data.values import Numbers
from lmpy.design.cells import CellCounts, Cells
from lmpy.design.data_summary import ColumnSummary, DataSummary, seasons, source_columns
from lmpy.fit.fit import Fit
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.fit.residuals import residual_factor
from lmpy.fit.totals import RowTotals
from lmpy.inference.summary import has_uneven_weights, residual_quartiles
from lmpy.storage.designs import m
from lmpy.storage.fields import (
    ANY_NUMBER,
    EXACT_NUMBER,
    FLAG,
    LEVELS,
    LONG_INTEGER,
    NUMBER,
    Field,
    Reading,
    by_name,
    integer,
    lengths,
    list_of,
    matrix,
    optional,
    positions,
    record,
    vector,
)


def _width(r: Reading) -> int:
    """Return the number of numeric columns in the data's column that is being read. A factor has none."""
    template = r.design.templates.get(r.name)
    return template.width if isinstance(template, Numbers) else 0


def _exact_numbers(column: ColumnSummary) -> list[Decimal | None] | None:
    """Return the levels' values that a float would round, with None for the others; or None if there are none."""
    exact = [x if isinstance(x, Decimal) else None for x in column.numbers]
    return exact if any(x is not None for x in exact) else None


def _column(r: Reading) -> ColumnSummary:
    r.require("levels", r.levels != () or not r.count, "some levels, for a column with values")
    numbers = r.level_values.tolist()
    for i, exact in enumerate(r.exact_level_values or ()):
        if exact is not None:
            numbers[i] = Decimal(exact)
    return ColumnSummary(r.levels, r.most_levels, tuple(numbers), tuple(r.sum.tolist()), r.count, r.low, r.high)


LEVEL_VALUES = vector(lambda r: len(r.levels) if _width(r) and r.levels is not None else None, finite=False)
EXACT_LEVEL_VALUES = list_of(optional(EXACT_NUMBER), lambda r: len(r.level_values))
COLUMN = record(
    Field("levels", optional(LEVELS)),
    Field("most_levels", integer()),
    Field("level_values", LEVEL_VALUES, "numbers"),
    Field("exact_level_values", optional(EXACT_LEVEL_VALUES), _exact_numbers, since=2),
    Field("sum", vector(_width, finite=False), "total"),
    Field("count", integer()),
    Field("low", ANY_NUMBER),
    Field("high", ANY_NUMBER),
    build=_column,
)


def _cell_columns(counts: CellCounts) -> dict[str, SimpleNamespace]:
    codes = counts.cells.codes
    return {name: SimpleNamespace(levels=levels, codes=codes[name]) for name, levels in counts.levels.items()}


def _cells(r: Reading) -> CellCounts:
    has_all = all(name in r.by for name, column in r.columns.items() if column.levels)
    r.require("by", has_all, "every column that has levels")
    levels = {name: column.levels for name, column in r.by.items()}
    codes = {name: column.codes for name, column in r.by.items()}
    return CellCounts(levels, Cells(codes, len(r.weights)), r.weights)


CELL_COLUMN = record(
    Field("levels", LEVELS),
    Field("codes", positions(lambda r: len(r.levels), lambda r: len(r.weights), low=-1)),
)
CELLS = record(
    Field("by", by_name(CELL_COLUMN), _cell_columns),
    Field("weights", lengths().where(lambda weights, r: weights.any(), "positive")),
    build=_cells,
)


def totals_of(fit: Fit, hidden: Collection[str]) -> RowTotals:
    """Return the totals that are written, which do not list the levels of the `hidden` columns."""
    return replace(fit.totals, data_summary=fit.data_summary.without_levels(hidden).bounded())


def _totals(r: Reading) -> RowTotals:
    r.require("columns", r.columns.keys() == {*source_columns(r.design), *seasons(r.design)}, "those of the formula")
    summary = DataSummary(r.columns, r.cells, r.sum_offset, r.fitted)
    return RowTotals(r.fitted, r.dropped, r.sum_log_weights, r.checksum, summary)


TOTALS = record(
    Field("fitted", integer(lambda r: r.solution.nobs), "rows"),
    Field("dropped", integer()),
    Field("sum_log_weights", NUMBER, "log_weights"),
    Field("sum_offset", NUMBER, "data_summary.offset"),
    Field("checksum", LONG_INTEGER.where(lambda x, r: 0 <= x < 2**64, "a whole number of 64 bits")),
    Field("columns", by_name(COLUMN), "data_summary.columns"),
    Field("cells", optional(CELLS), "data_summary.counts"),
    build=_totals,
)


# The residuals of least squares.


def _residual_triangle(fit: LeastSquaresFit) -> Any:
    """Return the triangle of the residuals' cross-products, where the solution has only their lengths."""
    is_lost = not fit.solution.has_residual_factor and len(fit.design.responses) <= MAX_JOINT_RESPONSES
    return residual_factor(fit) if is_lost and fit.has_rows else fit.residual_summary.triangle


RESIDUALS = record(
    Field("quartiles", optional(matrix(5, m)), residual_quartiles),
    Field("weighted", FLAG, has_uneven_weights),
    Field("triangle", optional(matrix(m, m)), _residual_triangle),
)
