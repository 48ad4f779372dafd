"""Fitting: from a design and its rows, or their triangle, to a `Fit`.

Fits with absorbed factors whose rows were not kept: from their merged chunks, or from another such fit.
"""

from dataclasses import replace

import numpy as np

from lmpy.common.errors import DataError, FormulaError, first_few, warn
from lmpy.design.absorbed import warn_of_instruments
from lmpy.design.design import Design
from lmpy.design.frame import ModelFrame
from lmpy.design.recode import change_of_coding, variable_names
from lmpy.fit.fit import Fit, Solver, rows_not_kept
from lmpy.fit.totals import RowTotals
from lmpy.formula.terms import refuse_absorbed
from lmpy.linalg.absorb.merge import MergedSolution, Part
from lmpy.linalg.absorb.solve import absorbed_least_squares
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.solution import Solution
from lmpy.linalg.solve import least_squares, solve
from lmpy.linalg.triangle import Recoding, Triangle


def problem(design: Design, frame: ModelFrame) -> LazyMatrix:
    """√w·[X, y − offset]."""
    if frame.response is None:
        raise FormulaError(
            f"The formula has no response. Write it to the left of the ~, as in 'y {design.terms.text}'."
        )
    products = [*design.products(design.encode(frame.variables)), (frame.target,)]
    root_weights = None if frame.weights is None else np.sqrt(frame.weights)
    return LazyMatrix(products, frame.size, root_weights, names=variable_names(design))


def fit_frame(design: Design, frame: ModelFrame, solver: Solver) -> Fit:
    """Find the β that makes Σ w·(y − offset − x·β)² least, together with the effects of any absorbed factors."""
    matrix, responses = problem(design, frame), len(design.responses)
    solution: Solution
    if design.absorbed:
        sizes = [factor.size for factor in design.absorbed]
        solution = absorbed_least_squares(matrix, responses, frame.absorbed_codes, sizes, solver.method, solver.tol)
    else:
        solution = least_squares(matrix, responses, design.terms.intercept, solver.method, solver.tol)
    return checked_fit(design, solution, solver, frame)


def fit_triangle(design: Design, triangle: Triangle, solver: Solver, rows: ModelFrame | RowTotals) -> Fit:
    """The same from the rows' triangle alone."""
    refuse_absorbed(design.terms, "Absorbing these factors needs the rows, which were not kept.")
    solution = solve(triangle, solver.method, solver.tol, names=variable_names(design))
    return checked_fit(design, solution, solver, rows)


def checked_fit(design: Design, solution: Solution, solver: Solver, rows: ModelFrame | RowTotals) -> Fit:
    if solution.rank < solution.predictors and not solver.singular_ok:
        aliased = first_few(design.names[j] for j in solution.aliased)
        earlier = "absorbed factors and the earlier columns" if design.absorbed else "earlier columns"
        raise DataError(
            f"The fit is singular: the {earlier} determine {aliased}. "
            "Remove them, or pass singular_ok=True to give them NaN."
        )
    return Fit(design, solution, solver, rows)


def warn_of_absorbing(fit: Fit) -> None:
    """Warn if the bar may have been meant for instruments, or if the absorbed factors leave coefficients unknown."""
    design = fit.design
    if not design.absorbed:
        return
    warn_of_instruments(design.terms, design.absorbed, design.variables.keys() - design.factors.keys())
    dependent, aliased = fit.dependence()
    if len(dependent):
        warn(
            f"The data do not determine the coefficients of {first_few(fit.names[dependent], 30)}. With the absorbed "
            f"factors, those columns make up {first_few(fit.names[aliased])}, so their values and tests depend on "
            "which column is set aside. Choose that yourself: leave out a term, merge levels, or write an "
            "interaction with * in place of : to keep its baseline."
        )


def change_beside_ones(old: Design, new: Design) -> Recoding | None:
    """M in [1, X_new] = [1, X_old]·M. Absorbed factors span the ones, and another baseline level needs them."""
    return change_of_coding(*(each.with_terms(replace(each.terms, intercept=True)) for each in (old, new)))


def fit_part(design: Design, part: Part, solver: Solver, totals: RowTotals) -> Fit:
    return checked_fit(design, part.solve(solver.method, solver.tol), solver, totals)


def refit_merged(fit: Fit, design: Design, solver: Solver) -> Fit:
    """Fit other terms that this fit spans, beside the same absorbed factors."""
    if design.terms.absorbed_labels != fit.design.terms.absorbed_labels:
        raise rows_not_kept("A change of the absorbed factors")
    assert isinstance(fit.solution, MergedSolution)
    change = change_beside_ones(fit.design, design)
    if change is None:
        raise rows_not_kept("A term that the fit does not span")
    totals = replace(fit.totals, data_summary=fit.data_summary.carried_over(fit.design, design))
    return fit_part(design, fit.solution.part.recoded(change), solver, totals)
