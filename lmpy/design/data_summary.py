"""What marginal means need to know of the fitted rows: each column's mean or levels, and the size of each cell.

It is plain data that adds up over chunks, so a fit can keep it in place of its rows.

>>> from lmpy import datasets, lm
>>> summary = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))._fit.data_summary
>>> summary.columns["Temp"].mean.round(3).tolist(), summary.columns["Insul"].levels, summary.counts.weights.tolist()
([4.875], ('Before', 'After'), [26.0, 30.0])
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from decimal import Decimal

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.limits import MAX_CELL_VALUES, MAX_COLUMNS
from lmpy.data.values import Factor, Numbers, Value, as_factor, as_vector
from lmpy.design.cells import CellCounts, Cells, first_rows
from lmpy.design.design import Design, factor_of
from lmpy.design.frame import ModelFrame
from lmpy.formula.functions.calendar import CALENDAR
from lmpy.formula.syntax import Call, names_in, walk


@dataclass(frozen=True)
class ColumnSummary:
    """One column of the data, over the fitted rows.

    Attributes
    ----------
    levels : a name for each value that the model tells apart, or None for a continuous column.
    most_levels : with more than this, the column is continuous. It is 0 if a file withheld its labels.
    numbers : for a numeric column, a value that has each level. It is a Decimal if a float would round it.
    total, count : the sum and the number of its values. A matrix has a sum for each column.
    low, high : the least and the greatest of a sample of its values, which give its scale.
    """

    levels: tuple[str, ...] | None
    most_levels: int
    numbers: tuple[float | Decimal, ...] = ()
    total: tuple[float, ...] = ()
    count: int = 0
    low: float = math.inf
    high: float = -math.inf

    @property
    def mean(self) -> Array:
        return np.array(self.total) / (self.count or math.nan)

    def merge(self, other: "ColumnSummary") -> "ColumnSummary":
        """Return the summary of both sets of rows. A column with too many levels in all becomes continuous."""
        total = tuple(a + b for a, b in zip(self.total, other.total))
        count = self.count + other.count
        low, high = min(self.low, other.low), max(self.high, other.high)
        continuous = ColumnSummary(None, other.most_levels and self.most_levels, (), total, count, low, high)
        if self.levels is None or other.levels is None:
            return continuous
        levels = tuple(dict.fromkeys(self.levels + other.levels))
        if len(levels) > self.most_levels:
            return continuous
        numbers = dict(zip(other.levels, other.numbers)) | dict(zip(self.levels, self.numbers))
        return replace(continuous, levels=levels, numbers=tuple(numbers[level] for level in levels if numbers))

    def values(self, template: Value) -> Value:
        """Return the levels in order, or else the mean, as a column like the one fitted."""
        if isinstance(template, Factor):
            known = dict.fromkeys(self.levels or ())
            levels = tuple(dict.fromkeys([*(level for level in template.levels if level in known), *known]))
            return replace(replace(template, levels=levels).sorted(), codes=np.arange(len(levels)))
        if self.levels is None:
            return replace(template, values=self.mean.reshape(1, *template.values.shape[1:]))
        return template.with_values(sorted(self.numbers))


@dataclass(frozen=True)
class DataSummary:
    """The columns behind the predictors, and the seasons that the formula makes of them.

    Attributes
    ----------
    counts : of the cells of the columns that have levels, or None if there were too many to keep.
    offset : the sum of the option offset=.
    rows : the number of fitted rows.
    """

    columns: dict[str, ColumnSummary] = field(default_factory=dict)
    counts: CellCounts | None = None
    offset: float = 0.0
    rows: int = 0

    @classmethod
    def of(cls, design: Design, frame: ModelFrame) -> "DataSummary":
        """Summarise the rows of a model frame."""
        columns = {}
        levels = {}
        codes = {}
        for name, users in source_columns(design).items():
            columns[name], factor = _summarise(design, frame, name, users)
            if factor is not None:
                levels[name] = factor.levels
                codes[name] = factor.codes
        for text in seasons(design):
            season = factor_of(frame.variables[text]).without_unused()
            columns[text] = ColumnSummary(season.levels, MAX_COLUMNS)
            levels[text] = season.levels
            codes[text] = season.codes
        counts = CellCounts.of(levels, Cells(codes, frame.size), frame.weights)
        offset = frame.variables.get("(offset)")
        return cls(columns, counts, 0.0 if offset is None else float(as_vector(offset).sum()), frame.size)

    def bounded(self) -> "DataSummary":
        """Drop the counts if there are too many, so that the size does not grow with the rows."""
        too_many = self.counts and self.counts.cells.size * len(self.counts.levels) > MAX_CELL_VALUES
        return replace(self, counts=None) if too_many else self

    def without_levels(self, names: Collection[str]) -> "DataSummary":
        """Return the summary with the labels of the named columns withheld."""
        withheld = {
            name: ColumnSummary(None, 0) for name in self.columns if name in names and self.columns[name].levels
        }
        if not withheld:
            return self
        if counts := self.counts:
            levels = {name: labels for name, labels in counts.levels.items() if name not in names}
            counts = CellCounts.of(levels, counts.cells.only(levels), counts.weights)
        return replace(self, columns=self.columns | withheld, counts=counts)

    def merge(self, other: "DataSummary") -> "DataSummary":
        """Return the summary of both sets of rows."""
        if not (self.rows and other.rows):
            return self if self.rows else other
        columns = {name: column.merge(other.columns[name]) for name, column in self.columns.items()}
        names = [name for name, column in columns.items() if column.levels is not None]
        counts = None
        if self.counts and other.counts and all(name in self.counts.levels for name in names):
            counts = self.counts.merge(other.counts, names)
        return DataSummary(columns, counts, self.offset + other.offset, self.rows + other.rows).bounded()

    def carried_over(self, old: Design, new: Design) -> "DataSummary":
        """Adapt the summary to a smaller model, without the rows. A number in a new part may then need `at`."""
        before = source_columns(old)
        columns = {text: self.columns[text] for text in seasons(new)}
        for name, users in source_columns(new).items():
            columns[name] = known = self.columns[name]
            if isinstance(new.templates[name], Factor) or users == before[name]:
                continue
            old_factors = [text for text in before[name] if text in old.factors]
            new_factors = [text for text in users if text in old.factors]
            if not new_factors:  # It is only a number: at its mean, unless it has just two values.
                few = known.levels is not None and len(known.levels) <= 2
                columns[name] = replace(known, most_levels=2, levels=known.levels if few else None)
            elif new_factors != old_factors or new_factors == users:  # The levels that were kept are other ones.
                columns[name] = replace(known, total=(math.nan,) * len(known.total), levels=None)
        return replace(self, columns=columns)


def source_columns(design: Design) -> dict[str, list[str]]:
    """Return each column of the data that the right side uses, with the variables that use it."""
    users: dict[str, list[str]] = {}
    for node in (*design.terms.predictors.values(), *design.terms.offsets):
        for name in dict.fromkeys(names_in(node)):
            if name in design.templates:
                users.setdefault(name, []).append(node.text)
    return users


def seasons(design: Design) -> dict[str, str]:
    """Return the factors made from one column's calendar, such as month(t) or factor(year(t)), with that column."""
    found = {}
    for text in design.factors:
        node = design.terms.variables[text]
        columns = design.templates.keys() & names_in(node)
        uses_calendar = any(isinstance(part, Call) and part.function in CALENDAR for part in walk(node))
        if uses_calendar and len(columns) == 1 and text not in design.terms.groupings:
            found[text] = columns.pop()
    return found


def _summarise(design: Design, frame: ModelFrame, name: str, users: list[str]) -> tuple[ColumnSummary, Factor | None]:
    """Return a column's summary, and each row's level if it has levels. `users` are the variables that use it."""
    column = frame.column(frame.columns.values[name])
    if isinstance(column, Factor):
        factor = column.without_unused()
        few = len(factor.levels) <= MAX_COLUMNS
        return ColumnSummary(factor.levels if few else None, MAX_COLUMNS), factor if few else None

    # As in emmeans, a column with two values is an indicator, and one inside factor() has its own levels.
    most = max((len(design.factors[text].levels) for text in users if text in design.factors), default=2)
    factors = [value for text in users if isinstance(value := frame.variables[text], Factor)]
    if column.values.ndim > 1:
        return _continuous(column, most), None
    if len(factors) < len(users):
        return _with_few_values(_continuous(column, most), column.values)
    if any(set(names_in(design.terms.variables[text])) & design.templates.keys() != {name} for text in users):
        factors = [as_factor(column)]  # As in interaction(k, g).
    return _with_combined_levels(_continuous(column, MAX_COLUMNS), column, factors)


def _continuous(column: Numbers, most_levels: int) -> ColumnSummary:
    """Summarise a column of numbers by its sum and its range, with no levels."""
    values = column.matrix
    total = column.matrix.sum(axis=0)
    if np.isnan(total).any():  # As under is.na(x).
        values = values[~column.missing()]
        total = values.sum(axis=0)
    sample = values[:: 1 + len(values) // 1000]
    low, high = float(sample.min(initial=math.inf)), float(sample.max(initial=-math.inf))
    return ColumnSummary(None, most_levels, (), tuple(total.tolist()), len(values), low, high)


def _with_few_values(summary: ColumnSummary, x: Array) -> tuple[ColumnSummary, Factor | None]:
    """Give a column's summary a level for each value, unless there are too many. Also return each row's level."""
    start = x[: 8 * summary.most_levels]
    if len(set(start[~np.isnan(start)].tolist())) > summary.most_levels:
        return summary, None
    is_high = x == summary.high
    if summary.low < summary.high and (is_high | (x == summary.low)).all():  # Quicker, for an indicator.
        codes = is_high.view(np.int8)
        values = np.array([summary.low, summary.high])
    else:
        codes, values = pd.factorize(x)
    if len(values) > summary.most_levels:
        return summary, None
    numbers = tuple((values + 0.0).tolist())  # -0.0 and 0.0 must have one name.
    levels = tuple(map(repr, numbers))
    return replace(summary, levels=levels, numbers=numbers), Factor(codes, levels)


def _with_combined_levels(
    summary: ColumnSummary, column: Numbers, factors: list[Factor]
) -> tuple[ColumnSummary, Factor | None]:
    """Give a summary a level for each combination of the factors that the formula makes of its column."""
    known = np.flatnonzero(~column.missing())
    codes = np.full(len(column), -1)
    codes[known] = Cells({str(j): factor.codes[known] for j, factor in enumerate(factors)}, len(known)).groups()
    first = first_rows(codes)
    if len(first) > summary.most_levels:
        return summary, None
    levels = tuple(repr([factor.levels[factor.codes[i]] for factor in factors]) for i in first)
    return replace(summary, levels=levels, numbers=tuple(column.take(first).to_list())), Factor(codes, levels)
