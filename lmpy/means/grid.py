"""The reference grid: every combination of the factors' levels, with the covariates at their means.

The whole grid is never built. Its axes are independent, so the average of a product is the product of the averages:
for the means of a, the columns of a:b are the coding of each level of a, times the average coding of b. Only
variables that use the same column, as in x:log(x), have to be multiplied before they are averaged.

For Gas ~ Insul * Temp, the grid has Insul = Before and After, with Temp at its mean. These are its rows of X:

>>> from lmpy import datasets, lm
>>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))._fit
>>> ReferenceGrid.of(fit.design, fit.typical, None).marginal_rows(["Insul"])[0].round(3).tolist()
[[1.0, 0.0, 4.875, 0.0], [1.0, 1.0, 4.875, 4.875]]
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from lmpy.columns.convert import to_value
from lmpy.columns.values import PLAIN_NUMBERS, Factor, Numbers, Value, as_factor, as_vector
from lmpy.design.design import Design
from lmpy.design.newdata import conform
from lmpy.design.typical import Typical, source_columns
from lmpy.errors import DataError, LmpyError, did_you_mean, first_few
from lmpy.formula.evaluate import Scope
from lmpy.formula.learned import Stage
from lmpy.formula.syntax import Node, names_in
from lmpy.limits import MAX_GRID_VALUES, MAX_SEQUENCE
from lmpy.linalg.blas import Array


def _require_finite(value: Value) -> Value:
    if value.missing().any() or (isinstance(value, Numbers) and np.isinf(value.values).any()):
        raise DataError("A variable is missing or infinite on the reference grid. Choose its value with at=.")
    return value


def _check_size(rows: int, columns: int) -> None:
    if rows * columns > MAX_GRID_VALUES:
        raise DataError(
            f"The reference grid needs {rows:,} rows of {columns:,} columns, and the limit is {MAX_GRID_VALUES:,} "
            "values. Ask for the means of fewer columns, or choose some of their values with at=."
        )


@dataclass
class ReferenceGrid:
    """An axis for each column of the data that the predictors use, holding that column's values in the grid."""

    design: Design
    axes: dict[str, Value]
    offset: float

    @classmethod
    def of(cls, design: Design, summaries: Mapping[str, Typical], at: Mapping[str, object] | None) -> "ReferenceGrid":
        """The grid of each factor's levels and each covariate's mean, except where `at` gives other values."""
        axes = {name: summaries[name].values(design.templates[name]) for name in source_columns(design)}
        grid = cls(design, axes, 0.0)
        if "(offset)" in summaries:
            grid.offset = summaries["(offset)"].total.item() / summaries["(offset)"].count
        for key, given in (at or {}).items():
            name = grid.axis(key)
            template = design.templates[name]
            value = to_value(list(given) if isinstance(given, list | tuple | np.ndarray | pd.Series) else [given])
            axes[name] = conform(name, value, template)
            if not len(value) or axes[name].missing().any():
                raise DataError(f"at[{key!r}] must have some values, and none missing.")
        return grid

    def axis(self, key: str) -> str:
        """The name of the axis for `key`, which is a column or a factor made from one, such as factor(cyl)."""
        sources = set(names_in(self.design.terms.variables[key])) if key in self.design.factors else {key}
        found = [name for name in self.axes if name in sources]
        if len(found) != 1:
            hint = did_you_mean(str(key), self.axes) or f" Its columns are {first_few(self.axes, 12) or 'none'}."
            raise LmpyError(f"The model's predictors use no column named {key!r}.{hint}")
        return found[0]

    def _size(self, names: Sequence[str]) -> int:
        """The number of combinations of these axes."""
        size = math.prod(len(self.axes[name]) for name in names)
        if not 0 < size <= MAX_SEQUENCE:
            raise DataError(
                f"{', '.join(names)} have too many combinations for a grid: the limit is {MAX_SEQUENCE:,}. "
                "Choose some with at=."
            )
        return size

    def _cells(self, names: Sequence[str]) -> dict[str, Array]:
        """Every combination of these axes, the first varying fastest, as positions along each."""
        rest, cells = np.arange(self._size(names)), {}
        for name in names:
            rest, cells[name] = np.divmod(rest, len(self.axes[name]))
        return cells

    def _positions(self, names: Sequence[str], among: Sequence[str]) -> Array:
        """For each combination of the axes `among`, its position among the combinations of their subset `names`."""
        cells, positions = self._cells(among), np.zeros(self._size(among), int)
        for name in reversed(names):
            positions = positions * len(self.axes[name]) + cells[name]
        return positions

    def _axes_in(self, *nodes: Node) -> list[str]:
        """The axes that these expressions use."""
        used = {name for node in nodes for name in names_in(node)}
        return [name for name in self.axes if name in used]

    def scope(self, names: Sequence[str]) -> Scope:
        """The columns for every combination of these axes, ready for evaluating an expression."""
        columns = {name: self.axes[name].take(along) for name, along in self._cells(names).items()}
        return Scope(columns, self._size(names), self.design.specification.env, self.design.learned, Stage.NEW)

    def _averaging(self, kept: Sequence[str], among: Sequence[str]) -> sparse.csc_array:
        """The matrix that averages rows for the combinations of `among` into those of `kept`."""
        positions, size = self._positions(kept, among), self._size(kept)
        weights = np.full(len(positions), size / len(positions))
        return sparse.csc_array((weights, (positions, np.arange(len(positions)))), (size, len(positions)))

    def _variable_means(self, term: int, text: str, kept: Sequence[str]) -> Array:
        """A variable's columns in a term, averaged over those of its axes that are not `kept`.

        They are NaN for a level that no fitted row had, such as an empty cell of interaction().
        """
        design, node = self.design, self.design.terms.variables[text]
        used, width = self._axes_in(node), len(design.suffixes[term][design.terms.terms[term].index(text)])
        _check_size(self._size(kept if text in design.factors else used), width)
        value, averaging = _require_finite(self.scope(used).variable(node)), self._averaging(kept, used)
        if text not in design.factors:
            return averaging @ design.encode({text: value}, [text])[text]

        levels, unseen = design.factors[text].levels, np.zeros(len(value))
        if isinstance(value, Factor) and len(set(names_in(node))) > 1:
            value = as_factor(value).with_levels(levels)
            value, unseen = replace(value, codes=np.maximum(value.codes, 0)), 1.0 * value.missing()
        codes = design.encode({text: value}, [text])[text]
        indicators = sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)), (len(codes), len(levels)))
        means = (averaging @ indicators) @ design.codings[term][text].matrix(levels)
        means = means.toarray() if sparse.issparse(means) else means
        means[averaging @ unseen > 0] = np.nan
        return means

    def _term_means(self, term: int, kept: Sequence[str]) -> Array:
        """A term's columns, averaged for each combination of the `kept` axes, all of which it uses."""
        used = {text: self._axes_in(self.design.terms.variables[text]) for text in self.design.terms.terms[term]}
        shared = [name for name in self.axes if name not in kept and sum(name in each for each in used.values()) > 1]
        axes, width = [*kept, *shared], self.design.widths[term]
        _check_size(self._size(axes), width)
        parts = []
        for text, names in used.items():
            own = [name for name in axes if name in names]
            parts.append((self._variable_means(term, text, own), self._positions(own, axes)))

        rows = np.ones((self._size(axes), 1))
        for means, positions in parts:  # As in X, the first variable varies fastest.
            rows = (means[positions][:, :, None] * rows[:, None, :]).reshape(len(rows), -1)
        return self._averaging(kept, axes) @ rows if shared else rows

    def marginal_rows(self, kept: Sequence[str]) -> tuple[Array, Array]:
        """For each combination of the `kept` axes, the average row of X and the average offset."""
        for name in (name for name, value in self.axes.items() if value.missing().any()):
            raise DataError(f"The fit has no typical value of {name!r}. Give it with at=.")
        design, terms, size = self.design, self.design.terms, self._size(kept)
        _check_size(size, len(design.assign))
        rows, offset = np.ones((size, len(design.assign))), np.full(size, self.offset)
        for i, term in enumerate(terms.terms):
            used = self._axes_in(*(terms.variables[text] for text in term))
            own = [name for name in kept if name in used]
            rows[:, design.columns_of(i)] = self._term_means(i, own)[self._positions(own, kept)]
        for node in terms.offsets:
            used = self._axes_in(node)
            own = [name for name in kept if name in used]
            values = as_vector(_require_finite(self.scope(used).variable(node)))
            offset += (self._averaging(own, used) @ values)[self._positions(own, kept)]
        return rows, offset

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
        for name, along in self._cells(kept).items():
            value = self.axes[name].take(along)
            if isinstance(value, Numbers) and value.kind in PLAIN_NUMBERS and not self.is_binned(name):
                columns[name] = as_vector(value)
            else:
                factor = self.shown(name, value)
                columns[name] = np.array(factor.levels, object)[factor.codes]
        return pd.DataFrame(columns)
