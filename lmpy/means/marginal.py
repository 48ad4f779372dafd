"""Estimated marginal means.

The model predicts at every combination of its factors' levels, with its covariates at their means: the
reference grid. A marginal mean averages that grid with equal weights, so it does not depend on how many rows
each cell happened to have. The average is taken over the rows of X, which makes each mean one combination l·β
of the coefficients.
"""

import re
from collections.abc import Mapping

from lmpy.errors import LmpyError
from lmpy.fit.fit import Fit
from lmpy.formula.parser import parse
from lmpy.formula.syntax import Name, names_in
from lmpy.inference.covariance import Covariance
from lmpy.inference.estimates import Estimates
from lmpy.means.grid import ReferenceGrid
from lmpy.means.results import MarginalMeans
from lmpy.means.scale import scale_name
from lmpy.options import Names


def _listed(names: Names | None) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else list(names)


def _from_formula(text: str, by: list[str]) -> tuple[list[str], list[str]]:
    """R's "~ a * b | c", as the columns to compare and those to group by."""
    if not re.search(r"[~|*:+]", text):
        return [text], by
    left, _, right = text.rpartition("~")
    if left.strip():
        raise LmpyError(f"Write emmeans('~{right}'), and then .pairs() for the comparisons.")
    compared, _, grouping = right.partition("|")
    return names_in(parse(compared)), by + (names_in(parse(grouping)) if grouping else [])


def emmeans(
    fit: Fit, specs: Names, by: Names | None, at: Mapping[str, object] | None, level: float, covariance: Covariance
) -> MarginalMeans:
    """The means Lβ for each combination of `specs` and `by`. Each row of L is an average of the grid's rows of X."""
    grid = ReferenceGrid.of(fit.univariate("emmeans()").design, fit.typical, at)
    if isinstance(specs, str) and specs not in grid.axes and specs not in fit.design.factors:
        specs, by = _from_formula(specs, _listed(by))
    groups = list(dict.fromkeys(map(grid.axis, _listed(by))))
    compared = [name for name in dict.fromkeys(map(grid.axis, _listed(specs))) if name not in groups]
    if not compared:
        raise LmpyError("Name a column to take the means of, other than those in by=.")
    kept = compared + groups

    averaged = [name for name, value in grid.axes.items() if name not in kept and len(value) > 1]
    notes = [f"Results are averaged over the levels of: {', '.join(averaged)} "] if averaged else []
    response = fit.design.terms.response
    if response is not None and not isinstance(response, Name):
        notes.append(f"Results are given on the {scale_name(response)} (not the response) scale. ")
    notes += covariance.notes
    estimates, levels = Estimates.of(fit.solution, covariance, *grid.marginal_rows(kept)), grid.labels(kept)
    return MarginalMeans.of(estimates, levels, groups, level, notes)
