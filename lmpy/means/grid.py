"""The reference grid: every combination of the factors' levels, with the covariates at their means.

It is kept as one axis for each column. A nested factor is not crossed with those that it is nested in: it has only
the combinations that the data have.

>>> from lmpy import lm
>>> data = {"school": list("AAAABB"), "teacher": list("ppqqrr"), "y": [1, 2, 4, 3, 7, 9]}
>>> ReferenceGrid.of(lm("y ~ school / teacher", data)._fit).labels(["teacher", "school"]).to_numpy().tolist()
[['p', 'A'], ['q', 'A'], ['r', 'B']]

A season has an axis of its own. In y ~ t + month(t), holding t at its mean would put every mean in the one month
that the mean falls in. So month(t) is made a column, which is compared or averaged over as any factor is, while t
stays at its mean.

>>> data = {"t": pd.period_range("2020Q1", periods=8, freq="Q"), "y": [1, 4, 3, 2, 3, 7, 4, 4]}
>>> grid = ReferenceGrid.of(seasons_apart(lm("y ~ t + quarter(t)", data)._fit))
>>> {name: len(values) for name, values in grid.axes.items()}
{'t': 1, 'quarter(t)': 4}
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import DataError, LmpyError, did_you_mean, first_few
from lmpy.common.limits import MAX_CELL_VALUES, MAX_SEQUENCE
from lmpy.data.convert import to_value
from lmpy.data.values import PLAIN_NUMBERS, Factor, Numbers, Value, as_factor, as_numbers, as_vector
from lmpy.design.cells import Cells
from lmpy.design.data_summary import DataSummary, seasons, source_columns
from lmpy.design.design import Design
from lmpy.design.learning import NO_CODES
from lmpy.design.newdata import conform
from lmpy.design.recode import absorbed_columns
from lmpy.fit.fit import Fit
from lmpy.formula.evaluate import Scope
from lmpy.formula.learned import Stage
from lmpy.formula.syntax import Name, Node, names_in
from lmpy.means.averaging import MeanWeights, Shares
from lmpy.means.nested import find_nesting


@dataclass
class ReferenceGrid:
    """An axis for each column of the data that the predictors use, holding that column's values in the grid."""

    design: Design
    summary: DataSummary
    axes: dict[str, Value]

    @classmethod
    def of(cls, fit: Fit, at: Mapping[str, object] | None = None) -> "ReferenceGrid":
        """Return the grid of each factor's levels and each covariate's mean, except where `at` gives other values."""
        design = fit.design
        summary = fit.data_summary
        if withheld := [name for name in source_columns(design) if not summary.columns[name].most_levels]:
            raise DataError(
                f"This needs the labels of {first_few(withheld)}, which the file left out because they identify rows. "
                "Use the fit that has its rows, or make that term a column of the data and fit again."
            )
        axes = {name: summary.columns[name].values(design.templates[name]) for name in source_columns(design)}
        grid = cls(design, summary, axes)
        for key, given in (at or {}).items():
            name = grid.axis(key)
            template = design.templates[name]
            value = to_value(
                list(given) if isinstance(given, list | tuple | np.ndarray | pd.Series | pd.Index) else [given]
            )
            axes[name] = conform(name, value, template)
            if not len(value) or axes[name].missing().any():
                raise DataError(f"at[{key!r}] must have some values, and none missing.")
        return grid

    def with_values(self, name: str, values: Array) -> "ReferenceGrid":
        """Return the grid with other numbers along one axis."""
        return replace(self, axes=self.axes | {name: as_numbers(self.axes[name]).with_values(values)})

    def axis(self, key: str) -> str:
        """Return the name of the axis for `key`, which is a column or a factor made from one, such as factor(cyl)."""
        sources = set(names_in(self.design.terms.variables[key])) if key in self.design.factors else {key}
        found = [name for name in self.axes if name in sources]
        if not found and (key in absorbed_columns(self.design) or key in self.design.terms.absorbed_labels):
            raise LmpyError(
                f"{key} is absorbed, so its levels are only averaged over. To compare them, write it before the | "
                "with factor(). fit.fixef() has their effects."
            )
        if len(found) != 1:
            hint = did_you_mean(str(key), self.axes) or f" Its columns are {first_few(self.axes, 12) or 'none'}."
            if any(key in names_in(node) for node in self.design.terms.carried):
                hint = " It is in the formula, but only a fixed term has means or lines." + hint
            raise LmpyError(f"The model's predictors use no column named {key!r}.{hint}")
        return found[0]

    def axes_in(self, *nodes: Node) -> list[str]:
        """Return the axes that these expressions use."""
        return list(dict.fromkeys(name for node in nodes for name in names_in(node) if name in self.axes))

    def crossed(self, names: Sequence[str]) -> Cells:
        """Return every combination of these axes, the first varying fastest."""
        size = math.prod(len(self.axes[name]) for name in names)
        _check_combinations(names, size)
        rest = np.arange(size)
        codes = {}
        for name in names:
            rest, codes[name] = np.divmod(rest, len(self.axes[name]))
        return Cells(codes, size)

    def cells(self, names: Sequence[str]) -> Cells:
        """Return the combinations of these axes that nesting allows. `names` must have those that any is nested in."""
        nested = [name for name in self.nesting if name in names]
        if not nested:
            return self.crossed(names)
        linked = {axis for name in nested for axis in (name, *self.nesting[name])}
        cells = Cells({}, 1)
        free = self.crossed([name for name in names if name not in linked])
        for others in (*map(self._occurring, nested), free):
            left, right = np.split(cells.stacked(others).groups(), [cells.size])
            matches = np.bincount(right, minlength=len(left) + len(right))[left]
            _check_combinations(names, int(matches.sum()) or 1)
            cells = cells.join(others)[0]
        return cells.only(names).take(np.lexsort([cells.codes[name] for name in names]))

    def scope_at(self, cells: Cells) -> Scope:
        """Return the columns at these cells, ready for evaluating an expression."""
        columns = {name: self.axes[name].take(along) for name, along in cells.codes.items()}
        return Scope(columns, cells.size, self.design.specification.env, self.design.learned, Stage.NEW)

    def scope(self, names: Sequence[str]) -> Scope:
        """Return the columns at every combination of these axes, ready for evaluating an expression."""
        return self.scope_at(self.crossed(names))

    @cached_property
    def users(self) -> dict[str, list[str]]:
        """The variables that use each axis."""
        return source_columns(self.design)

    @cached_property
    def _counted_levels(self) -> dict[str, list[str]]:
        """The summary's names for the values of each axis whose values are all levels that the summary has."""
        named = {}
        for name, axis in self.axes.items():
            column = self.summary.columns[name]
            if column.levels is None:
                continue
            if isinstance(axis, Factor):
                named[name] = [axis.levels[code] for code in axis.codes]
                continue
            if len(axis) == 1 and not any(text in self.design.factors for text in self.users[name]):
                continue  # A number that is held at one value is a covariate.
            both = axis.with_values([*column.numbers, *axis.to_list()])
            keys = self.shown(name, both).codes.tolist() if self.is_binned(name) else both.to_list()
            levels = dict(zip(keys, column.levels))
            wanted = keys[len(column.levels) :]
            if all(key in levels for key in wanted):
                named[name] = [levels[key] for key in wanted]
        return named

    @property
    def omits_levels(self) -> bool:
        """Whether `at` left out some levels, and with them the rows that the counts would include."""
        columns = self.summary.columns
        return any(sorted(kept) != sorted(columns[name].levels or ()) for name, kept in self._counted_levels.items())

    def _counted(self, names: Iterable[str]) -> tuple[Cells, Array]:
        """Return the cells of these axes that have fitted rows, with their weights.

        A cell may be listed more than once.
        """
        counts = self.summary.counts
        assert counts is not None
        levels = {name: list(dict.fromkeys(self._counted_levels[name])) for name in names}
        cells = Cells({name: counts.codes_in(name, texts) for name, texts in levels.items()}, counts.cells.size)
        rows = np.flatnonzero(reduce(np.logical_and, (codes >= 0 for codes in cells.codes.values())))
        cells = cells.take(rows)
        weights = counts.weights[rows]
        for name in levels:
            chosen = self._counted_levels[name]
            if len(chosen) > len(levels[name]):  # `at` has a level more than once.
                rows, along = cells.matches(Cells({name: np.array([*map(levels[name].index, chosen)])}, len(chosen)))
                cells = Cells(cells.take(rows).codes | {name: along}, len(rows))
                weights = weights[rows]
        if not cells.size:
            raise DataError("No fitted row has the combination of levels that at= chooses. Choose others.")
        return cells, weights

    def _occurring(self, name: str) -> Cells:
        """Return the combinations that the data have, of an axis with any that it is nested in."""
        names = [*self.nesting.get(name, ()), name]
        inner = [other for other, outer in self.nesting.items() if name in outer]  # `at` may leave a level none.
        return self._counted([*names, *inner])[0].only(names).distinct()[0]

    @cached_property
    def nesting(self) -> dict[str, list[str]]:
        """Each nested axis, with those that it is nested in. None are known if the cells were too many to count."""
        counts = self.summary.counts
        factors = [name for name in self._counted_levels if len(self.summary.columns[name].levels or ()) > 1]
        return find_nesting(self.design, factors, counts.cells) if counts else {}

    def shares(self, kept: Sequence[str], weights: MeanWeights) -> list[Shares]:
        """Return the tables of weights that average the other axes, for each combination of those `kept`."""
        nested = {name: outer for name, outer in self.nesting.items() if name not in kept}
        outer = [name for name in self.axes if any(name in parents for parents in nested.values())]
        outermost = [name for name in outer if name not in kept and name not in nested]
        if weights == "equal":
            tables = ((name, self.nesting.get(name, []), self._occurring(name)) for name in (*outermost, *nested))
            return [Shares.of(cells, np.ones(cells.size), given, [name]) for name, given, cells in tables]
        over = [name for name in self._counted_levels if name not in kept]
        if all(len(self.axes[name]) == 1 for name in over):
            return []
        if self.summary.counts is None:
            raise DataError(
                f"weights={weights!r} needs the number of rows in each combination of the factors' levels. A fit "
                f"without its rows keeps those only while combinations × factors is at most {MAX_CELL_VALUES:,}. "
                "Use weights='equal', or fit with lm."
            )
        if weights == "cells":
            stages = [([name for name in kept if name in self._counted_levels], over)]
        else:  # As in emmeans, all else is first averaged within the factors that have others nested in them.
            given = [name for name in outer if name not in nested]
            stages = [([], outermost), (given, [name for name in over if name not in outermost])]
        return [Shares.of(*self._counted(self._counted_levels), given, over) for given, over in stages if over]

    def is_binned(self, name: str) -> bool:
        """Return whether the formula uses this column only through cut()."""
        return all(text.startswith("cut(") for text in self.users[name])

    def shown(self, name: str, values: Value) -> Factor:
        """Return a column's values as labels. A binned column is labelled by its intervals."""
        if self.is_binned(name):
            scope = Scope({name: values}, len(values), self.design.specification.env, self.design.learned, Stage.NEW)
            values = scope.variable(self.design.terms.variables[self.users[name][0]])
        return as_factor(values)

    def labels(self, kept: Sequence[str]) -> pd.DataFrame:
        """Return a column for each kept axis: numbers as they are, and anything else as text."""
        columns = {}
        for name, along in self.cells(kept).codes.items():
            value = self.axes[name].take(along)
            is_number = isinstance(value, Numbers) and value.kind in PLAIN_NUMBERS and value.exact is None
            if is_number and not self.is_binned(name):
                columns[name] = as_vector(value)
            else:
                factor = self.shown(name, value)
                columns[name] = np.array(factor.levels, object)[factor.codes]
        return pd.DataFrame(columns or {"1": np.array(["overall"], object)})

    def names(self, kept: Sequence[str]) -> list[str]:
        """Return each combination of the kept axes in words, for a warning."""
        rows = self.labels(kept).to_dict("records")
        return [", ".join(f"{name} = {value}" for name, value in row.items()) for row in rows]


def _check_combinations(names: Sequence[str], size: int) -> None:
    if not 0 < size <= MAX_SEQUENCE:
        raise DataError(
            f"{', '.join(names)} have too many combinations for a grid: the limit is {MAX_SEQUENCE:,}. "
            "Choose some with at=."
        )


def value_names(values: Value, digits: int = 6) -> list[str]:
    """Return each value as short text."""
    if isinstance(values, Numbers) and values.kind in PLAIN_NUMBERS:
        return [f"{value:.{max(digits, len(f'{abs(value):.0f}'))}g}" for value in values.values]
    factor = as_factor(values)
    return [factor.levels[code] for code in factor.codes]


def held_values(grid: ReferenceGrid, shown: Collection[str], given: Collection[str]) -> list[str]:
    """Write "x = 3.2" for each axis that has one value and is not `shown`. Those `given` get more digits."""
    held = []
    for name, axis in grid.axes.items():
        if name in shown or len(axis) > 1:
            continue
        if isinstance(axis, Numbers) and axis.width > 1:
            held.append(f"{name} = its means")
        else:
            held.append(f"{name} = {value_names(axis, 6 if name in given else 4)[0]}")
    if "offset" in grid.design.specification.row_options:
        held.append("offset = its mean")
    return held


def seasons_apart(fit: Fit, named: Collection[str] = ()) -> Fit:
    """Return the fit without its rows, as if each season had been a column of the data.

    `named` has what the user asked about. Naming a time, and none of its seasons, asks for the means on those very
    dates, so its seasons still follow it.
    """
    design = fit.design
    found = seasons(design)
    followed = set(named) - {column for text, column in found.items() if text in named}
    apart = [text for text, column in found.items() if column not in followed]
    if not apart:
        return fit
    variables = design.terms.variables
    as_columns = {text: Name(text, variables[text].span, (), text) for text in apart}
    templates = design.templates | {text: Factor(NO_CODES, design.factors[text].levels) for text in apart}
    new = replace(design, templates=templates).with_terms(replace(design.terms, variables=variables | as_columns))
    return replace(fit, design=new, rows=replace(fit.totals, data_summary=fit.data_summary.carried_over(design, new)))
