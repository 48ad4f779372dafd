"""The rows of X, or their slopes, averaged over the reference grid.

The whole grid is never built. Each term is averaged over its own axes alone. Where those are independent, the average
of a product is the product of the averages: for the means of a, the columns of a:b are the coding of each level of a,
times the average coding of b. Variables are multiplied first only if they use the same column, as in x:log(x), or if
nesting or the counts link their weights.

For Gas ~ Insul * Temp, the grid has Insul = Before and After, with Temp at its mean. These are its rows of X:

>>> from lmpy import datasets, lm
>>> grid = ReferenceGrid.of(lm("Gas ~ Insul * Temp", datasets.load("whiteside"))._fit)
>>> marginal_rows(grid, ["Insul"])[0].round(3).tolist()
[[1.0, 0.0, 4.875, 0.0], [1.0, 1.0, 4.875, 4.875]]
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lmpy.common.blas import Array
from lmpy.common.errors import DataError
from lmpy.common.limits import MAX_GRID_VALUES
from lmpy.data.contrasts import Contrast
from lmpy.data.values import Factor, Numbers, Value, as_factor, as_numbers
from lmpy.design.cells import Cells
from lmpy.formula.derivative import derivative
from lmpy.formula.syntax import Node, names_in
from lmpy.linalg.matrix import BLOCK_CELLS
from lmpy.means.averaging import MeanWeights, Shares, needed_for, spread
from lmpy.means.grid import ReferenceGrid


class Slope(NamedTuple):
    """What a trend is the slope in: a column or a function of it, that column, and the range of its values."""

    variable: str
    column: str
    spread: float


class Part(NamedTuple):
    """A variable in a term, with its number of columns and its coding if it is a factor, or else its slope."""

    node: Node
    width: int
    coding: Contrast | None = None
    slope: Slope | None = None


def marginal_rows(
    grid: ReferenceGrid,
    kept: Sequence[str],
    weights: MeanWeights = "equal",
    slope: Slope | None = None,
    cells: Cells | None = None,
) -> tuple[Array, Array]:
    """Return the average row of X and the average offset, for each of the grid's combinations of the `kept` axes.

    With `slope`, they are the averages of the derivatives, by the product rule (uv)′ = u′v + uv′. With `cells`,
    they are for only those combinations.
    """
    for name, value in grid.axes.items():
        if value.missing().any():
            raise DataError(f"The fit has no typical value of {name!r}. Give it with at=.")
    design = grid.design
    cells = grid.cells(kept) if cells is None else cells
    tables = grid.shares(kept, weights)
    check_size(cells.size, len(design.assign))

    def average(parts: list[Part]) -> Array | float:
        if slope is None:
            return _term_means(grid, parts, cells, tables)
        changing = [i for i, part in enumerate(parts) if not part.coding and slope.column in names_in(part.node)]
        products = ([*parts[:i], parts[i]._replace(slope=slope), *parts[i + 1 :]] for i in changing)
        return sum(_term_means(grid, product, cells, tables) for product in products)

    rows = np.full((cells.size, len(design.assign)), 0.0 if slope else 1.0)
    offset = np.full((cells.size, 1), 0.0 if slope else grid.summary.offset / grid.summary.rows)
    for i, term in enumerate(design.terms.terms):
        variables = zip(term, design.suffixes[i])
        parts = [
            Part(design.terms.variables[text], len(names), design.codings[i].get(text)) for text, names in variables
        ]
        rows[:, design.columns_of(i)] = average(parts)
    for node in design.terms.offsets:
        offset += average([Part(node, 1)])
    for table in tables:
        if table.given and set(table.given) <= set(kept):  # A cell that has no shares has nothing to average.
            with_shares = cells.matches(table.cells.only(table.given).distinct()[0])[0]
            rows[np.setdiff1d(np.arange(cells.size), with_shares)] = np.nan
    return rows, offset[:, 0]


def _term_means(grid: ReferenceGrid, parts: list[Part], cells: Cells, tables: Sequence[Shares]) -> Array:
    """Return a term's columns, averaged for each of the `cells`. They are NaN where there is nothing to average."""
    used = [grid.axes_in(part.node) for part in parts]
    axes = [name for names in used for name in names]
    tables = needed_for(tables, axes)
    given = [name for table in tables for name in table.given]
    fixed = [name for name in cells.codes if name in axes or name in given]
    placed = {*fixed, *(name for table in tables for name in table.over)}
    shared = [
        name for name in dict.fromkeys(axes + given) if name not in placed and (name in given or axes.count(name) > 1)
    ]

    start, positions = cells.only(fixed).distinct()
    if shared:
        crossed = grid.crossed(shared)
        tables = [Shares([], shared, crossed, np.full(crossed.size, 1 / crossed.size)), *tables]
    points, owners, weights = spread(start, tables)
    points, places = points.only(name for name in points.codes if name in axes).distinct()
    averaging = sparse.csc_array((weights, (owners, places)), (start.size, points.size)) if tables else None

    variables = []
    for part, names in zip(parts, used):
        distinct, places = points.only(name for name in names if name in points.codes).distinct()
        variables.append((_variable_means(grid, part, distinct), places))
    width = int(np.prod([part.width for part in parts]))
    means = np.zeros((start.size, width))
    step = max(1, 16 * BLOCK_CELLS // max(1, width))
    for first in range(0, points.size, step):
        block = slice(first, first + step)
        rows = _products([values[places[block]] for values, places in variables])
        if averaging is None:  # Each point is one of the cells.
            means[block] = rows
        else:
            means += averaging[:, block] @ rows
    means[np.bincount(owners, weights, start.size) < 1 - 1e-9] = np.nan
    return means[positions]


def _products(variables: Sequence[Any]) -> Array:
    """Return every product of one column from each variable. As in X, the first variable varies fastest."""
    rows = np.ones((1, 1))
    for variable in variables:
        columns = variable.toarray() if sparse.issparse(variable) else variable
        rows = (columns[:, :, None] * rows[:, None, :]).reshape(len(columns), -1)
    return rows


def _variable_means(grid: ReferenceGrid, part: Part, cells: Cells) -> Any:
    """Return a variable's columns at each of the `cells`, averaged equally over any other axes that it uses.

    A large factor's are sparse. They are NaN for a level that no fitted row had, as in an empty cell of interaction().
    """
    design = grid.design
    node = part.node
    text = node.text
    others = grid.crossed([name for name in grid.axes_in(node) if name not in cells.codes])
    check_size(cells.size * others.size, 1 if part.coding else part.width)
    points, owners, _ = cells.join(others)
    scope = grid.scope_at(points)
    shares = np.full(points.size, 1 / others.size)
    value = _require_finite(scope.variable(node))
    if not part.coding:
        if part.slope:
            slopes = derivative(node, scope, part.slope.variable, part.slope.spread)
            if slopes is not None and not np.isfinite(slopes).all():
                raise DataError(f"{text} has no finite slope at this point. Choose another with at=.")
            value = Numbers(np.zeros((points.size, part.width)) if slopes is None else slopes)
        columns = as_numbers(value)
        if columns.width != part.width:
            raise DataError(f"{text} was fitted with a width of {part.width}, but here it has {columns.width}.")
        return columns.matrix.reshape(cells.size, others.size, part.width).mean(axis=1)

    levels = design.factors[text].levels
    unseen = np.zeros(points.size, bool)
    if isinstance(value, Factor) and len(set(names_in(node))) > 1:
        value = as_factor(value).with_levels(levels)
        unseen = value.missing()
        value = replace(value, codes=np.maximum(value.codes, 0))
    codes = design.encode({text: value}, [text])[text]
    indicators = sparse.csr_array((np.where(unseen, np.nan, shares), (owners, codes)), (cells.size, len(levels)))
    means = indicators @ part.coding.matrix(levels)
    if unseen.any() or cells.size * part.width <= BLOCK_CELLS:
        check_size(cells.size, part.width)
        means = means.toarray() if sparse.issparse(means) else means
        means[owners[unseen]] = np.nan
    return means


def _require_finite(value: Value) -> Value:
    if value.missing().any() or (isinstance(value, Numbers) and np.isinf(value.values).any()):
        raise DataError("A variable is missing or infinite on the reference grid. Choose its value with at=.")
    return value


def check_size(rows: int, columns: int) -> None:
    if rows * columns > MAX_GRID_VALUES:
        raise DataError(
            f"The reference grid needs {rows:,} rows of {columns:,} columns, and the limit is {MAX_GRID_VALUES:,} "
            "values. Ask for the means of fewer columns, or choose some of their values with at=."
        )
