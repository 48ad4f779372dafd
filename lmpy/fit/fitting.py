"""Fitting: from a design and its rows, or their triangle, to a `Fit`."""

import numpy as np

from lmpy.design.design import Design
from lmpy.design.frame import ModelFrame
from lmpy.design.recode import variable_names
from lmpy.errors import DataError, FormulaError, first_few
from lmpy.fit.fit import Fit, Solver
from lmpy.fit.totals import RowTotals
from lmpy.formula.terms import refuse_absorbed
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.solution import Solution
from lmpy.linalg.solve import least_squares, solve
from lmpy.linalg.triangle import Triangle


def problem(design: Design, frame: ModelFrame) -> LazyMatrix:
    """√w·[X, y − offset]."""
    if frame.response is None:
        raise FormulaError(
            f"The formula has no response. Write it to the left of the ~, as in 'y {design.terms.text}'."
        )
    refuse_absorbed(design.terms, "Factors cannot be absorbed here.")
    products = [*design.products(design.encode(frame.variables)), (frame.target,)]
    root_weights = None if frame.weights is None else np.sqrt(frame.weights)
    return LazyMatrix(products, frame.size, root_weights, names=variable_names(design))


def fit_frame(design: Design, frame: ModelFrame, solver: Solver) -> Fit:
    """Find the β that makes Σ w·(y − offset − x·β)² least."""
    matrix, responses = problem(design, frame), len(design.responses)
    solution = least_squares(matrix, responses, design.terms.intercept, solver.method, solver.tol)
    return _checked_fit(design, solution, solver, frame)


def fit_triangle(design: Design, triangle: Triangle, solver: Solver, rows: ModelFrame | RowTotals) -> Fit:
    """The same from the rows' triangle alone."""
    solution = solve(triangle, solver.method, solver.tol, names=variable_names(design))
    return _checked_fit(design, solution, solver, rows)


def _checked_fit(design: Design, solution: Solution, solver: Solver, rows: ModelFrame | RowTotals) -> Fit:
    if solution.rank < solution.predictors and not solver.singular_ok:
        aliased = first_few(design.names[j] for j in solution.aliased)
        raise DataError(
            f"The fit is singular: the earlier columns determine {aliased}. "
            "Remove them, or pass singular_ok=True to give them NaN."
        )
    return Fit(design, solution, solver, rows)
