"""Estimated marginal means.

The model predicts at every combination of its factors' levels, with its covariates at their means: the
reference grid. A marginal mean averages that grid with equal weights unless others are asked for, so it does not
depend on how many rows each cell happened to have. The average is taken over the rows of X, which makes each mean
one combination l·β of the coefficients.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Literal, TypeAlias

from lmpy.common.errors import LmpyError
from lmpy.common.options import Names
from lmpy.covariance.covariance import Covariance
from lmpy.design.data_summary import seasons, source_columns
from lmpy.design.newdata import offset_nodes
from lmpy.fit.fit import Fit
from lmpy.formula.parser import parse
from lmpy.formula.syntax import Name, Node
from lmpy.linalg.solution import Solution
from lmpy.means.absorbed import means_of
from lmpy.means.averaging import MeanWeights
from lmpy.means.grid import ReferenceGrid, held_values, seasons_apart
from lmpy.means.marginal_rows import marginal_rows
from lmpy.means.nested import nesting_note
from lmpy.means.results import MarginalMeans

MeanType: TypeAlias = Literal["link", "response"]


def listed(names: Names | None) -> list[str]:
    """Return one name, several or none as a list."""
    return [] if names is None else [names] if isinstance(names, str) else list(names)


def _names(node: Node, whole: Collection[str]) -> list[str]:
    """Return the columns in an expression. A call that is among `whole`, such as month(t), counts as one."""
    if isinstance(node, Name):
        return [node.name]
    return [node.text] if node.text in whole else [name for child in node.children for name in _names(child, whole)]


def _from_formula(text: str, by: list[str], whole: Collection[str]) -> tuple[list[str], list[str]]:
    """Read R's "~ a * b | c" as the columns to compare and those to group by."""
    if not re.search(r"[~|*:+]", text):
        return [text], by
    left, _, right = text.rpartition("~")
    if left.strip():
        raise LmpyError(f"Write emmeans('~{right}'), and then .pairs() for the comparisons.")
    compared, _, grouping = right.partition("|")
    return _names(parse(compared), whole), by + (_names(parse(grouping), whole) if grouping else [])


def grid_for(fit: Fit, specs: Names, by: Names | None, at: Mapping[str, object] | None) -> ReferenceGrid:
    """Return the reference grid, with an axis for each season unless the request is about the dates themselves."""
    design = fit.design
    named = listed(specs)
    if (found := seasons(design)) and isinstance(specs, str) and specs not in (*design.templates, *design.factors):
        named = [name for names in _from_formula(specs, [], found) for name in names]
    return ReferenceGrid.of(seasons_apart(fit, [*named, *listed(by), *(at or ())]), at)


def chosen_axes(grid: ReferenceGrid, specs: Names, by: Names | None) -> tuple[list[str], list[str]]:
    """Return the axes to compare and those to group by. A nested axis brings those that it is nested in."""
    overall = isinstance(specs, str) and specs not in grid.axes and re.fullmatch(r"\s*~?\s*1\s*", specs)
    if overall:
        specs = []
    elif isinstance(specs, str) and specs not in grid.axes and specs not in grid.design.factors:
        specs, by = _from_formula(specs, listed(by), grid.axes)
    groups = list(dict.fromkeys(map(grid.axis, listed(by))))
    compared = [name for name in dict.fromkeys(map(grid.axis, listed(specs))) if name not in groups]
    if not compared and (groups or not overall):
        raise LmpyError("Name a column to take the means of, other than those in by=.")
    for names in (groups, compared):
        outer = dict.fromkeys(parent for name in names for parent in grid.nesting.get(name, ()))
        names += [name for name in outer if name not in compared + groups]
    return compared, groups


def averaging_notes(
    grid: ReferenceGrid, kept: Sequence[str], weights: MeanWeights, slope_in: str | None = None
) -> list[str]:
    """Say what was averaged over or held, and why that may mislead. `slope_in` is the column of a trend."""
    averaged = [name for name, value in grid.axes.items() if name not in kept and len(value) > 1]
    absorbed = [factor.name for factor in grid.design.absorbed if factor.name not in grid.axes]
    averaged = absorbed + averaged
    notes = [f"Results are averaged over the levels of: {', '.join(averaged)} "] if averaged else []
    if averaged and weights != "equal":
        notes.append(f"Weights used: {weights} ")
    if held := held_values(grid, kept, given=grid.axes):
        notes.append(f"Held at: {', '.join(held)} ")
    if grid.nesting:
        notes.append(nesting_note(grid.nesting))
    if grid.summary.counts is None and (averaged or kept[1:]):
        notes.append("NOTE: The fit has too many cells to look for nesting, so all its factors are taken as crossed")

    # A term such as a:b in a/b is the main effect of the nested factor, and no interaction.
    terms = grid.design.terms
    shown = {*kept, *([slope_in] if slope_in else [])}
    within = [{name, *outer} for name, outer in grid.nesting.items()]
    for term in terms.terms:  # One variable of several columns, as in interaction(a, b), counts too.
        used = set(grid.axes_in(*(terms.variables[text] for text in term)))
        if kept and shown < used and not any(used <= nest for nest in within):
            return [*notes, "NOTE: Results may be misleading due to involvement in interactions"]
    return notes


def per_unit_of_exposure(grid: ReferenceGrid, named: Collection[str]) -> tuple[ReferenceGrid, list[str]]:
    """Return the grid with any offset at 0, and a line that says so. It stays if the user `named` its exposure."""
    design = grid.design
    options = {name: node for name, node in design.specification.row_options.items() if name != "offset"}
    specification = replace(design.specification, terms=replace(design.terms, offsets=()), row_options=options)
    without = replace(design, specification=specification)
    columns = source_columns(without)
    if not offset_nodes(design) or any(name in grid.axes and name not in columns for name in named):
        return grid, []
    axes = {name: axis for name, axis in grid.axes.items() if name in columns}
    note = "Results are per unit of exposure: the offset is set to 0. "
    return ReferenceGrid(without, replace(grid.summary, offset=0.0), axes), [note]


def scale_notes(fit: Fit) -> list[str]:
    """Return the line that says that the response is transformed, if it is."""
    return [f"Results are given on the {fit.scale_name} (not the response) scale. "] if fit.scale_name else []


def response_label(fit: Fit, type: MeanType = "link", per_unit: bool = False) -> str:
    """Return what the means are of, for the axis of a plot."""
    if type == "response" and fit.scale and fit.scale.column:
        return fit.scale.column
    name = fit.mean_in_words + (" per unit of exposure" if per_unit else "")
    return f"{fit.link.name}({name})" if fit.link and type == "link" else name


def emmeans(
    fit: Fit,
    solution: Solution,
    covariance: Covariance,
    specs: Names,
    by: Names | None = None,
    at: Mapping[str, object] | None = None,
    level: float = 0.95,
    weights: MeanWeights = "equal",
    type: MeanType = "link",
) -> MarginalMeans:
    """Estimate the means Lβ for each combination of `specs` and `by`. Each row of L averages the grid's rows of X.

    `fit` gives the grid. β comes from `solution`, which with `covariance` need not be the fit's own.
    """
    grid = grid_for(fit.univariate("emmeans()"), specs, by, at)
    compared, groups = chosen_axes(grid, specs, by)
    kept = compared + groups
    exposure: list[str] = []
    if fit.link:
        grid, exposure = per_unit_of_exposure(grid, [*kept, *(at or ())])
    scale = fit.scale if type == "response" else None
    estimates, reason = means_of(fit, grid, solution, covariance, kept, weights, marginal_rows(grid, kept, weights))
    notes = [*averaging_notes(grid, kept, weights), *exposure, *(scale_notes(fit) if type == "link" else ())]
    notes += [*covariance.notes, *reason]
    name = fit.mean_name if scale else "emmean"
    label = response_label(fit, type, per_unit=bool(exposure))
    return MarginalMeans.of(estimates, grid.labels(kept), groups, level, notes, name, scale, label)
