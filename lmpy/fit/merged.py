"""Fits with absorbed factors whose rows were not kept: from their merged chunks, or from another such fit."""

from dataclasses import replace

from lmpy.design.design import Design
from lmpy.design.recode import change_of_coding
from lmpy.fit.fit import Fit, Solver, rows_not_kept
from lmpy.fit.fitting import checked_fit
from lmpy.fit.totals import RowTotals
from lmpy.linalg.absorb.merge import MergedSolution, Part
from lmpy.linalg.triangle import Recoding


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
