"""Fitting the candidate models of a search, all to one set of rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from lmpy.common.errors import warn
from lmpy.design.design import Design
from lmpy.design.frame import ModelFrame
from lmpy.design.recode import change_of_coding
from lmpy.fit.fit import Fit, Solver, rows_not_kept
from lmpy.fit.fitting import fit_frame, fit_triangle
from lmpy.fit.merged import refit_merged
from lmpy.formula.terms import Terms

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
        if design.absorbed:
            return refit_merged(self.start, design, solver)
        change = change_of_coding(self.start.design, design)
        if change is None:
            raise rows_not_kept("A term that the fit does not span")
        totals = replace(
            self.start.totals, data_summary=self.start.data_summary.carried_over(self.start.design, design)
        )
        triangle = self.start.solution.triangle.recoded(change, terms.intercept)
        return fit_triangle(design, triangle, solver, totals)
