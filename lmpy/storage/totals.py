"""What stands in for the rows in a file: their counts, the means and cells of their columns, and their residuals."""

from collections.abc import Collection
from decimal import Decimal

from lmpy.common.limits import MAX_JOINT_RESPONSES
from lmpy.data.values import Factor, Numbers
from lmpy.design.cells import CellCounts, Cells
from lmpy.design.data_summary import ColumnSummary, DataSummary, seasons, source_columns
from lmpy.design.design import Design
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.fit.residuals import residual_factor
from lmpy.fit.totals import ResidualSummary, RowTotals
from lmpy.inference.summary import has_uneven_weights, residual_quartiles
from lmpy.storage.fields import Field, Record, unless_none, write_matrix, write_number, write_vector


def _write_column(name: str, column: ColumnSummary) -> Record:
    exact = [str(x) if isinstance(x, Decimal) else None for x in column.numbers]
    return {
        "name": name,
        "levels": unless_none(list, column.levels),
        "most_levels": int(column.most_levels),
        "level_values": write_vector([float(x) for x in column.numbers]),
        "exact_level_values": exact if any(exact) else None,
        "sum": write_vector(column.total),
        "count": int(column.count),
        "low": write_number(column.low),
        "high": write_number(column.high),
    }


def _read_column(field: Field, template: Factor | Numbers | None) -> ColumnSummary:
    levels, width = field["levels"].optional(Field.levels), template.width if isinstance(template, Numbers) else 0
    field["levels"].require(levels != () or not field["count"].integer(), "some levels, for a column with values")
    numbers = field["level_values"].vector(len(levels) if width and levels is not None else None, finite=False)
    values = numbers.tolist()
    for i, exact in enumerate(field.since(2, "exact_level_values").optional(Field.items, len(values)) or ()):
        if exact.value is not None:
            values[i] = Decimal(exact.exact_number())
    return ColumnSummary(
        levels,
        field["most_levels"].integer(),
        tuple(values),
        tuple(field["sum"].vector(width, finite=False).tolist()),
        field["count"].integer(),
        field["low"].number(finite=False),
        field["high"].number(finite=False),
    )


def _write_cells(counts: CellCounts) -> Record:
    codes = counts.cells.codes
    by = [{"name": name, "levels": list(own), "codes": codes[name].tolist()} for name, own in counts.levels.items()]
    return {"by": by, "weights": write_vector(counts.weights)}


def _read_cells(field: Field, columns: dict[str, ColumnSummary]) -> CellCounts:
    weights, by = field["weights"].lengths(), field["by"].named()
    field["weights"].require(weights.any(), "positive")
    field["by"].require(all(name in by for name in columns if columns[name].levels), "every column that has levels")
    levels = {name: each["levels"].levels() for name, each in by.items()}
    codes = {name: each["codes"].indices(len(levels[name]), len(weights), low=-1) for name, each in by.items()}
    return CellCounts(levels, Cells(codes, len(weights)), weights)


def write_totals(fit: LeastSquaresFit, hidden: Collection[str]) -> Record:
    totals, summary = fit.totals, fit.data_summary.without_levels(hidden).bounded()
    return {
        "fitted": int(totals.rows),
        "dropped": int(totals.dropped),
        "sum_log_weights": write_number(totals.log_weights),
        "sum_offset": write_number(summary.offset),
        "checksum": str(totals.checksum),
        "columns": [_write_column(*each) for each in summary.columns.items()],
        "cells": unless_none(_write_cells, summary.counts),
    }


def read_totals(field: Field, design: Design, nobs: int) -> RowTotals:
    entries, rows, checksum = field["columns"].named(), field["fitted"].integer(nobs), field["checksum"].long_integer()
    field["checksum"].require(0 <= checksum < 2**64, "a whole number of 64 bits")
    field["columns"].require(entries.keys() == {*source_columns(design), *seasons(design)}, "those of the formula")
    columns = {name: _read_column(each, design.templates.get(name)) for name, each in entries.items()}
    summary = DataSummary(columns, field["cells"].optional(_read_cells, columns), field["sum_offset"].number(), rows)
    return RowTotals(rows, field["dropped"].integer(), field["sum_log_weights"].number(), checksum, summary)


def write_residuals(fit: LeastSquaresFit) -> Record:
    is_lost = not fit.solution.has_residual_factor and len(fit.design.responses) <= MAX_JOINT_RESPONSES
    triangle = residual_factor(fit) if is_lost and fit.has_rows else fit.residual_summary.triangle
    return {
        "quartiles": unless_none(write_matrix, residual_quartiles(fit)),
        "weighted": has_uneven_weights(fit),
        "triangle": unless_none(write_matrix, triangle),
    }


def read_residuals(field: Field, responses: int, df: int) -> ResidualSummary:
    quartiles = field["quartiles"].optional(Field.matrix, 5, responses)
    field["quartiles"].require(quartiles is None or not 0 < df <= 5, "null for so small a fit")
    triangle = field["triangle"].optional(Field.matrix, responses, responses)
    return ResidualSummary(quartiles, field["weighted"].flag(), triangle)
