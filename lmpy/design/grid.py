"""The reference grid: every combination of the factors' levels, with the covariates at typical values.

Rows of X are averaged over it a term at a time, so the whole grid is never built.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.design.design import Design
from lmpy.design.newdata import conform
from lmpy.design.typical import Typical, source_columns
from lmpy.errors import DataError, LmpyError, did_you_mean, some
from lmpy.formula.convert import to_value
from lmpy.formula.evaluate import Scope
from lmpy.formula.memory import Rows
from lmpy.formula.syntax import Node, names_in
from lmpy.formula.values import Factor, Numbers, Value, as_factor, as_vector
from lmpy.limits import MAX_SEQUENCE
from lmpy.linalg.blas import Array
from lmpy.linalg.matrix import LazyMatrix


def _known(value: Value) -> Value:
    if value.missing().any() or (isinstance(value, Numbers) and np.isinf(value.values).any()):
        raise DataError("A variable is missing or infinite on the reference grid. Choose its value with at=.")
    return value


def _term_rows(design: Design, term: int, values: dict[str, Value]) -> Array:
    """A term's columns, with NaN for a level that no fitted row had, such as an empty cell of interaction()."""
    unseen = np.zeros(len(next(iter(values.values()))), bool)
    for text, value in values.items():
        if isinstance(_known(value), Factor) and len(set(names_in(design.terms.variables[text]))) > 1:
            fitted = as_factor(value).with_levels(design.factors[text].levels)
            unseen |= fitted.missing()
            values[text] = replace(fitted, codes=np.maximum(fitted.codes, 0))
    rows = LazyMatrix([design.product(term, design.encode(values, values))], len(unseen)).dense()
    return np.where(unseen[:, None], np.nan, rows)


@dataclass
class ReferenceGrid:
    """The values that each column of the data takes in the grid."""

    design: Design
    axes: dict[str, Value]
    offset: float

    @classmethod
    def of(cls, design: Design, typical: Mapping[str, Typical], at: Mapping[str, Any] | None) -> "ReferenceGrid":
        axes = {name: typical[name].values(design.templates[name]) for name in source_columns(design)}
        grid = cls(design, axes, 0.0)
        if "(offset)" in typical:
            grid.offset = typical["(offset)"].total.item() / typical["(offset)"].count
        for key, given in (at or {}).items():
            name = grid.axis(key)
            template = design.templates[name]
            value = to_value(list(given) if isinstance(given, list | tuple | np.ndarray | pd.Series) else [given])
            axes[name] = conform(name, value, template)
            if not len(value) or axes[name].missing().any():
                raise DataError(f"at[{key!r}] must have some values, and none missing.")
        return grid

    def axis(self, key: str) -> str:
        """A column's name, given as itself or as a factor made from it, such as factor(cyl)."""
        sources = set(names_in(self.design.terms.variables[key])) if key in self.design.factors else {key}
        found = [name for name in self.axes if name in sources]
        if len(found) != 1:
            hint = did_you_mean(str(key), self.axes) or f" Its columns are {some(self.axes, 12) or 'none'}."
            raise LmpyError(f"The model's predictors use no column named {key!r}.{hint}")
        return found[0]

    def _cells(self, names: Sequence[str]) -> dict[str, Array]:
        """Every combination of these axes, the first varying fastest, as positions along each."""
        shape = [len(self.axes[name]) for name in names]
        if not 0 < math.prod(shape) <= MAX_SEQUENCE:
            raise DataError(f"{', '.join(names)} have too many combinations for a grid. Choose some with at=.")
        return {name: along.ravel("F") for name, along in zip(names, np.indices(shape))}

    def scope(self, names: Sequence[str]) -> Scope:
        cells = self._cells(names)
        columns = {name: self.axes[name].take(along) for name, along in cells.items()}
        size = math.prod(len(self.axes[name]) for name in names)
        return Scope(columns, size, self.design.specification.env, self.design.memory, Rows.NEW)

    def _averaged(self, nodes: Sequence[Node], kept: Sequence[str], block: Callable[..., Array]) -> Array:
        """Evaluate `block` on the axes that `nodes` use, and average over those that are not `kept`."""
        used = {name for node in nodes for name in names_in(node)}
        own = [name for name in kept if name in used]
        scope = self.scope(own + [name for name in self.axes if name in used and name not in own])
        values = block(scope)
        cells = self._cells(kept)
        shape = [len(self.axes[name]) for name in own]
        means = values.reshape(-1, math.prod(shape), values.shape[1]).mean(axis=0)
        size = math.prod(len(self.axes[name]) for name in kept)
        return means[np.ravel_multi_index([cells[name] for name in own], shape, order="F") if own else [0] * size]

    def marginal_rows(self, kept: Sequence[str]) -> tuple[Array, Array]:
        """For each combination of the `kept` axes, the average row of X and the average offset."""
        for name in (name for name, value in self.axes.items() if value.missing().any()):
            raise DataError(f"The fit has no typical value of {name!r}. Give it with at=.")
        design, terms = self.design, self.design.terms
        ones = self._averaged([], kept, lambda scope: np.ones((1, 1)))
        blocks = [ones if terms.intercept else ones[:, :0]]
        for i, term in enumerate(terms.terms):

            def block(scope: Scope, i: int = i, term: tuple[str, ...] = term) -> Array:
                return _term_rows(design, i, {text: scope.variable(terms.variables[text]) for text in term})

            blocks.append(self._averaged([terms.variables[text] for text in term], kept, block))
        offset = self.offset * ones
        for node in terms.offsets:
            offset = offset + self._averaged([node], kept, lambda s, n=node: as_vector(_known(s.variable(n)))[:, None])
        return np.hstack(blocks), offset[:, 0]

    def is_binned(self, name: str) -> bool:
        return all(text.startswith("cut(") for text in source_columns(self.design)[name])

    def shown(self, name: str, values: Value) -> Factor:
        """Values of a column as a reader knows them. A bin is known by its name, not by a value in it."""
        if self.is_binned(name):
            scope = Scope({name: values}, len(values), self.design.specification.env, self.design.memory, Rows.NEW)
            values = scope.variable(self.design.terms.variables[source_columns(self.design)[name][0]])
        return as_factor(values)

    def labels(self, kept: Sequence[str]) -> pd.DataFrame:
        """A column for each kept axis: numbers as they are, and anything else as text."""
        columns = {}
        for name, along in self._cells(kept).items():
            value = self.axes[name].take(along)
            if isinstance(value, Numbers) and value.kind in ("number", "integer") and not self.is_binned(name):
                columns[name] = as_vector(value)
            else:
                factor = self.shown(name, value)
                columns[name] = np.array(factor.levels, object)[factor.codes]
        return pd.DataFrame(columns)
