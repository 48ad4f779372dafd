"""Estimated marginal trends: the slope of each marginal mean in one numeric column.

A mean is l·β plus an offset, so its slope is (dl/dx)·β plus the offset's slope. In Gas ~ Insul * Temp, dl/dTemp is
(0, 0, 1, 0) before insulation and (0, 0, 1, 1) after it.
"""

from collections.abc import Mapping

import numpy as np

from lmpy.common.errors import FormulaError, LmpyError
from lmpy.common.options import Names
from lmpy.covariance.covariance import Covariance
from lmpy.data.times import time_unit
from lmpy.data.values import TIMES, Factor, Numbers, as_numbers, as_vector
from lmpy.fit.fit import Fit
from lmpy.formula.parser import parse
from lmpy.formula.syntax import Call, Name, Node, label, name_node, names_in, walk
from lmpy.inference.estimates import Estimates
from lmpy.linalg.solution import Solution
from lmpy.means.absorbed import coefficients_of, shared_axes
from lmpy.means.averaging import MeanWeights
from lmpy.means.grid import ReferenceGrid
from lmpy.means.marginal import averaging_notes, chosen_axes, grid_for, response_label, scale_notes
from lmpy.means.marginal_rows import Slope, marginal_rows
from lmpy.means.results import MarginalMeans


def emtrends(
    fit: Fit,
    solution: Solution,
    covariance: Covariance,
    specs: Names,
    var: str,
    by: Names | None = None,
    at: Mapping[str, object] | None = None,
    level: float = 0.95,
    weights: MeanWeights = "equal",
) -> MarginalMeans:
    """Estimate the slopes (dL/d var)·β for each combination of `specs` and `by`, where Lβ are the marginal means."""
    grid = grid_for(fit.univariate("emtrends()"), specs, by, at)
    node, column = slope_variable(grid, var)
    if column in shared_axes(grid):
        raise LmpyError(f"{column} is absorbed, so each of its values has an effect of its own, and it has no slope.")
    compared, groups = chosen_axes(grid, specs, by)
    kept = compared + groups
    slope = Slope(label(node), column, _spread(grid, node, column))
    rows = marginal_rows(grid, kept, weights, slope)
    estimates = Estimates.of(coefficients_of(fit, solution), covariance, *rows, grid.names(kept))

    notes = [*averaging_notes(grid, kept, weights, column), *scale_notes(fit), *covariance.notes]
    along = as_numbers(grid.scope([column]).variable(node))
    if unit := time_unit(along.kind, along.zone):
        notes.append(f"Slopes are per {unit} of {slope.variable}. ")
    name = f"{slope.variable}.trend"
    words = f"Slope of {response_label(fit)} in {slope.variable}"
    return MarginalMeans.of(estimates, grid.labels(kept), groups, level, notes, name, label=words)


def slope_variable(grid: ReferenceGrid, var: str) -> tuple[Node, str]:
    """Return the column, or the expression such as log(x), that `var` names; and the one column that it uses."""
    terms = grid.design.terms
    try:
        node = name_node(var) if var in grid.axes else parse(var)
    except FormulaError:
        node = name_node(var)
    variables = [*terms.predictors.values(), *terms.offsets]
    if isinstance(node, Name) or all(part.text != node.text for variable in variables for part in walk(variable)):
        node = name_node(grid.axis(node.name if isinstance(node, Name) else var))
    columns = grid.axes_in(node)
    value = grid.scope(columns).variable(node)
    numeric = [
        part for part in variables if part.text not in grid.design.factors and set(columns) & set(names_in(part))
    ]
    if isinstance(value, Factor) or not numeric:
        raise LmpyError(f"The model treats {var} as a factor, so it has no slope. Compare its levels with emmeans().")
    if len(columns) != 1 or value.width != 1:
        raise LmpyError(f"var must be one numeric column, or a function of one such as log(x), and {var} is not.")
    if others := [part.text for part in numeric if _uses_outside(part, columns[0], node)]:
        raise LmpyError(f"{others[0]} cannot stay fixed while {var} changes. Use var={columns[0]!r}.")
    if steps := [part.text for variable in numeric for part in walk(variable) if _jumps(grid, part, node, value)]:
        raise LmpyError(f"{steps[0]} changes in steps, so it has no slope in {var}. Use var={steps[0]!r}.")
    return node, columns[0]


def _jumps(grid: ReferenceGrid, call: Node, node: Node, time: Numbers) -> bool:
    """Return whether a call sees only whole units of the time `node`, as year(t) does, so that its derivative is 0."""
    if time.kind not in TIMES or not isinstance(call, Call) or call.text == node.text:
        return False
    rounds = call.function == "year" or (call.function == "as.Date" and time.kind != "date")
    rounds |= time.kind == "period" and call.function in ("as.POSIXct", *grid.design.specification.env)
    return rounds and any(label(child) == label(node) for child in call.children)


def _uses_outside(node: Node, column: str, inner: Node) -> bool:
    """Return whether an expression uses a column other than through `inner`."""
    if label(node) == label(inner):
        return False
    return label(node) == column or any(_uses_outside(child, column, inner) for child in node.children)


def _spread(grid: ReferenceGrid, node: Node, column: str) -> float:
    """Return about how far the variable ranges over the fitted rows, which sets a numerical derivative's steps."""
    summary = grid.summary.columns[column]
    ends = grid.with_values(column, np.array([summary.low, summary.high]))
    spread = float(np.ptp(as_vector(ends.scope([column]).variable(node))))
    return spread if 0 < spread < np.inf else 1.0
