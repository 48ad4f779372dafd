"""Fitting the candidate models of a search, all to one set of rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from lmpy.design.design import Design
from lmpy.design.frame import ModelFrame
from lmpy.design.margins import change_within
from lmpy.design.recode import change_of_coding
from lmpy.errors import warn
from lmpy.fit.fit import Fit, Solver, rows_not_kept
from lmpy.fit.fitting import checked_fit, fit_frame, fit_triangle
from lmpy.formula.terms import Terms
from lmpy.linalg.absorb.derived import recoded_solution
from lmpy.linalg.absorb.solution import AbsorbedSolution

# Reads the variables of a larger formula: its design, and its model frame on the fit's rows that are complete for it.
VariableReader = Callable[[Terms], tuple[Design, ModelFrame]]


@dataclass
class Candidates:
    """The variables that a search may use, and the fit that it starts from. `frame` is None if no rows were kept."""

    design: Design
    frame: ModelFrame | None
    start: Fit

    @classmethod
    def of(cls, fit: Fit, upper: Terms, read_variables: VariableReader) -> "Candidates":
        """The candidates up to the model `upper`. The data is read again only if `upper` has new variables."""
        if upper.predictors.keys() <= fit.design.variables.keys():
            return cls(fit.design, fit.frame() if fit.has_rows else None, fit)
        # Only the variables are read. Their interactions may have too many columns for any one model.
        design, frame = read_variables(replace(upper, terms=tuple((text,) for text in upper.predictors)))
        if frame.size < fit.totals.rows:
            warn(
                f"The models are compared on the {frame.size:,} of {fit.totals.rows:,} rows that are complete for all."
            )
        return cls(design, frame, fit)

    def starting_fit(self) -> Fit:
        """The model that the search starts from, on the rows that every model can use."""
        fewer_rows = self.frame is not None and self.frame.size < self.start.totals.rows
        return self.fit(self.start.design.terms) if fewer_rows else self.start

    def fit(self, terms: Terms, solver: Solver | None = None) -> Fit:
        """Fit these terms: to the rows if they were kept, and otherwise from the starting fit's triangular factor."""
        design = self.design.with_terms(terms)
        solver = solver or Solver(tol=self.start.solver.tol)  # A candidate may be aliased, whatever was asked.
        if self.frame is not None:
            return fit_frame(design, self.frame, solver)
        old, solution = self.start.design, self.start.solution
        totals = replace(self.start.totals, data_summary=self.start.data_summary.carried_over(old, design))
        if isinstance(solution, AbsorbedSolution):
            if (matrix := change_within(old, design)) is not None:
                return checked_fit(
                    design, recoded_solution(solution, matrix, solver.method, solver.tol), solver, totals
                )
        elif (change := change_of_coding(old, design)) is not None:
            return fit_triangle(design, solution.triangle.recoded(change, terms.intercept), solver, totals)
        raise rows_not_kept("A term that the fit does not span")
