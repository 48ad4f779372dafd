"""The reference grid: every combination of the factors' levels, with the covariates at their means.

It is kept as one axis for each column. A nested factor is not crossed with those that it is nested in: it has only
the combinations that the data have.

>>> from lmpy import lm
>>> data = {"school": list("AAAABB"), "teacher": list("ppqqrr"), "y": [1, 2, 4, 3, 7, 9]}
>>> ReferenceGrid.of(lm("y ~ school / teacher", data)._fit).labels(["teacher", "school"]).to_numpy().tolist()
[['p', 'A'], ['q', 'A'], ['r', 'B']]
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from lmpy.columns.convert import to_value
from lmpy.columns.values import PLAIN_NUMBERS, Factor, Numbers, Value, as_factor, as_numbers, as_vector
from lmpy.design.cells import Cells
from lmpy.design.data_summary import DataSummary, source_columns
from lmpy.design.design import Design
from lmpy.design.newdata import conform
from lmpy.errors import DataError, LmpyError, did_you_mean, first_few
from lmpy.fit.fit import Fit
from lmpy.formula.evaluate import Scope
from lmpy.formula.learned import Stage
from lmpy.formula.syntax import Node, names_in
from lmpy.limits import MAX_CELL_VALUES, MAX_SEQUENCE
from lmpy.linalg.blas import Array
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
        """The grid of each factor's levels and each covariate's mean, except where `at` gives other values."""
        design, summary = fit.design, fit.data_summary
        axes = {name: summary.columns[name].values(design.templates[name]) for name in source_columns(design)}
        grid = cls(design, summary, axes)
        for key, given in (at or {}).items():
            name = grid.axis(key)
            template = design.templates[name]
            value = to_value(list(given) if isinstance(given, list | tuple | np.ndarray | pd.Series) else [given])
            axes[name] = conform(name, value, template)
            if not len(value) or axes[name].missing().any():
                raise DataError(f"at[{key!r}] must have some values, and none missing.")
        return grid

    def with_values(self, name: str, values: Array) -> "ReferenceGrid":
        """The grid with other numbers along one axis."""
        return replace(self, axes=self.axes | {name: replace(as_numbers(self.axes[name]), values=values, exact=None)})

    def axis(self, key: str) -> str:
        """The name of the axis for `key`, which is a column or a factor made from one, such as factor(cyl)."""
        sources = set(names_in(self.design.terms.variables[key])) if key in self.design.factors else {key}
        found = [name for name in self.axes if name in sources]
        if len(found) != 1:
            hint = did_you_mean(str(key), self.axes) or f" Its columns are {first_few(self.axes, 12) or 'none'}."
            raise LmpyError(f"The model's predictors use no column named {key!r}.{hint}")
        return found[0]

    def axes_in(self, *nodes: Node) -> list[str]:
        """The axes that these expressions use."""
        return list(dict.fromkeys(name for node in nodes for name in names_in(node) if name in self.axes))

    def crossed(self, names: Sequence[str]) -> Cells:
        """Every combination of these axes, the first varying fastest."""
        size = math.prod(len(self.axes[name]) for name in names)
        _check_combinations(names, size)
        rest, codes = np.arange(size), {}
        for name in names:
            rest, codes[name] = np.divmod(rest, len(self.axes[name]))
        return Cells(codes, size)

    def cells(self, names: Sequence[str]) -> Cells:
        """The same, less those that nesting rules out. With a nested axis, `names` has those that it is nested in."""
        nested = [name for name in self.nesting if name in names]
        if not nested:
            return self.crossed(names)
        linked = {each for name in nested for each in (name, *self.nesting[name])}
        cells, free = Cells({}, 1), self.crossed([name for name in names if name not in linked])
        for others in (*map(self._occurring, nested), free):
            own, theirs = np.split(cells.stacked(others).groups(), [cells.size])
            _check_combinations(names, int(np.bincount(theirs, minlength=len(own) + len(theirs))[own].sum()) or 1)
            cells = cells.join(others)[0]
        if not cells.size:
            raise DataError(f"No fitted row has these levels of {', '.join(names)}, which are nested. Change at=.")
        return cells.only(names).take(np.lexsort([cells.codes[name] for name in names]))

    def scope_at(self, cells: Cells) -> Scope:
        """The columns at these cells, ready for evaluating an expression."""
        columns = {name: self.axes[name].take(along) for name, along in cells.codes.items()}
        return Scope(columns, cells.size, self.design.specification.env, self.design.learned, Stage.NEW)

    def scope(self, names: Sequence[str]) -> Scope:
        """The same, at every combination of these axes."""
        return self.scope_at(self.crossed(names))

    @cached_property
    def _counted_levels(self) -> dict[str, list[str]]:
        """For each axis whose values are all levels that the summary has, its names for them."""
        named = {}
        for name, axis in self.axes.items():
            column = self.summary.columns[name]
            if column.levels is None:
                continue
            if isinstance(axis, Factor):
                named[name] = [axis.levels[code] for code in axis.codes]
                continue
            both = replace(axis, values=np.append(column.numbers, axis.values), exact=None)
            keys = (self.shown(name, both).codes if self.is_binned(name) else both.values).tolist()
            levels, wanted = dict(zip(keys, column.levels)), keys[len(column.levels) :]
            if all(key in levels for key in wanted):
                named[name] = [levels[key] for key in wanted]
        return named

    def _counted(self, names: Sequence[str]) -> tuple[Cells, Array]:
        """The cells of these axes that have fitted rows, with their weights. A cell may be listed more than once."""
        counts = self.summary.counts
        assert counts is not None
        cells, weights = counts.cells, counts.weights
        for name, levels in self._counted_levels.items():
            # `at` may leave levels out, or give one twice.
            place = {level: i for i, level in enumerate(counts.levels[name])}
            along = np.array([place.get(level, len(place)) for level in levels])
            if len(set(levels)) < len(levels):
                left, right = cells.only([name]).matches(Cells({name: along}, len(along)))
            else:
                positions = np.full(len(place) + 2, -1)
                positions[along] = np.arange(len(along))
                right = positions[cells.codes[name]]
                left = np.flatnonzero(right >= 0)
                right = right[left]
            if len(left) != cells.size or len(set(levels)) < len(levels):
                cells, weights = cells.take(left), weights[left]
            cells = Cells(cells.codes | {name: right.astype(np.int32)}, cells.size)
        return cells.only(names), weights

    def _occurring(self, name: str) -> Cells:
        """The combinations of a nested axis with those that it is nested in."""
        return self._counted([*self.nesting[name], name])[0].distinct()[0]

    @cached_property
    def nesting(self) -> dict[str, list[str]]:
        """Each nested axis, with those that it is nested in. None are known if the cells were too many to count."""
        counts = self.summary.counts
        factors = [name for name in self._counted_levels if len(self.summary.columns[name].levels or ()) > 1]
        return find_nesting(self.design, factors, counts.cells) if counts else {}

    def shares(self, kept: Sequence[str], weights: MeanWeights) -> list[Shares]:
        """The tables of the weights with which the other axes are averaged, for each combination of those `kept`."""
        nested = {name: outer for name, outer in self.nesting.items() if name not in kept}
        if weights == "equal":
            tables = ((name, outer, self._occurring(name)) for name, outer in nested.items())
            return [Shares.of(cells, np.ones(cells.size), outer, [name]) for name, outer, cells in tables]
        over = [name for name in self._counted_levels if name not in kept]
        if all(len(self.axes[name]) == 1 for name in over):
            return []
        if self.summary.counts is None:
            raise DataError(
                f"weights={weights!r} needs the number of rows in each combination of the factors' levels. A fit "
                f"without its rows keeps those only while combinations × factors is at most {MAX_CELL_VALUES:,}. "
                "Use weights='equal', or fit with lm."
            )
        given = [name for name in kept if name in self._counted_levels]
        if weights == "proportional":
            given = [name for name in given if any(name in outer for outer in nested.values())]
        return [Shares.of(*self._counted([*given, *over]), given, over)]

    def is_binned(self, name: str) -> bool:
        """Whether the formula uses this column only through cut()."""
        return all(text.startswith("cut(") for text in source_columns(self.design)[name])

    def shown(self, name: str, values: Value) -> Factor:
        """A column's values as labels. A binned column is labelled by its intervals."""
        if self.is_binned(name):
            scope = Scope({name: values}, len(values), self.design.specification.env, self.design.learned, Stage.NEW)
            values = scope.variable(self.design.terms.variables[source_columns(self.design)[name][0]])
        return as_factor(values)

    def labels(self, kept: Sequence[str]) -> pd.DataFrame:
        """A column for each kept axis: numbers as they are, and anything else as text."""
        columns = {}
        for name, along in self.cells(kept).codes.items():
            value = self.axes[name].take(along)
            if isinstance(value, Numbers) and value.kind in PLAIN_NUMBERS and not self.is_binned(name):
                columns[name] = as_vector(value)
            else:
                factor = self.shown(name, value)
                columns[name] = np.array(factor.levels, object)[factor.codes]
        return pd.DataFrame(columns or {"1": ["overall"]})


def _check_combinations(names: Sequence[str], size: int) -> None:
    if not 0 < size <= MAX_SEQUENCE:
        raise DataError(
            f"{', '.join(names)} have too many combinations for a grid: the limit is {MAX_SEQUENCE:,}. "
            "Choose some with at=."
        )
