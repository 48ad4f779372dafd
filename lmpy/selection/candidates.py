"""The candidates of a search: which terms may be dropped or added, and fitting those models to one set of rows.

The principle of marginality applies: a term is not dropped while an interaction contains it, and an interaction is
not added before the terms that it contains. From y ~ a + b + c + a:b, only c and a:b may be dropped. With the
scope ~ a * b * c, the terms a:c and b:c may be added, but not yet a:b:c.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic

from lmpy.common.errors import LmpyError, warn
from lmpy.common.options import Scope
from lmpy.design.design import Design
from lmpy.design.frame import ModelFrame
from lmpy.fit.fit import Fit, Solver
from lmpy.fit.refit import AnyFit
from lmpy.formula.terms import Terms
from lmpy.formula.update import updated

Term = tuple[str, ...]


def term_keys(terms: Terms) -> set[frozenset[str]]:
    """Return each term as the set of its variables, so that a:b equals b:a."""
    return set(map(frozenset, terms.terms))


def scope_terms(fit: Fit, scope: Scope) -> Terms:
    """Return the terms of a scope, given as a formula or a list of terms. A dot stands for the fit's terms."""
    text = scope if isinstance(scope, str) else " + ".join(scope) or "1"
    terms = updated(fit.design.terms, text if "~" in text else f"~ {text}")
    if set(terms.absorbed_labels) != set(fit.design.terms.absorbed_labels):
        raise LmpyError(
            "A scope cannot change the absorbed factors. Change them with update(), and compare the fits in anova()."
        )
    return terms


def with_added(terms: Terms, upper: Terms, added: Sequence[Term]) -> Terms:
    """Return the model `terms` plus some terms of the model `upper`."""
    return updated(terms, " + ".join(["~ .", *map(upper.spell, added)]))


def droppable(terms: Terms) -> list[int]:
    """Return the positions of the terms that no interaction contains."""
    sets = list(map(frozenset, terms.terms))
    interactions = [term for term in sets if len(term) > 1]
    return [i for i, term in enumerate(sets) if not any(term < other for other in interactions)]


def addable(terms: Terms, upper: Terms) -> list[Term]:
    """Return the terms of `upper` that the model lacks, and that contain no other term that it lacks."""
    absent = term_keys(upper) - term_keys(terms)
    return [t for t in upper.terms if frozenset(t) in absent and not any(other < frozenset(t) for other in absent)]


def upper_model(fit: Fit, scope: Scope) -> Terms:
    """Return the largest model of a search: the fit's terms and offsets, plus the scope."""
    asked = scope_terms(fit, scope)
    return with_added(fit.design.terms, asked, asked.terms)


# Reads the variables of a larger formula: its design, and its model frame on the fit's rows that are complete for it.
VariableReader = Callable[[Terms], tuple[Design, ModelFrame]]


@dataclass
class Candidates(Generic[AnyFit]):
    """The variables that a search may use, and the fit that it starts from. `frame` is None if no rows were kept."""

    design: Design
    frame: ModelFrame | None
    start: AnyFit

    @classmethod
    def of(cls, fit: AnyFit, upper: Terms, read_variables: VariableReader) -> "Candidates[AnyFit]":
        """Return the candidates up to the model `upper`. The data is read again only if `upper` has new variables."""
        if upper.predictors.keys() <= fit.design.variables.keys():
            return cls(fit.design, fit.frame() if fit.has_rows else None, fit)
        # Only the variables are read. Their interactions may have too many columns for any one model.
        design, frame = read_variables(replace(upper, terms=tuple((text,) for text in upper.predictors)))
        if frame.size < fit.totals.rows:
            warn(
                f"The models are compared on the {frame.size:,} of {fit.totals.rows:,} rows that are complete for all."
            )
        return cls(design, frame, fit)

    def starting_fit(self) -> AnyFit:
        """Return the model that the search starts from, on the rows that every model can use."""
        fewer_rows = self.frame is not None and self.frame.size < self.start.totals.rows
        return self.fit(self.start.design.terms) if fewer_rows else self.start

    def fit(self, terms: Terms, solver: Solver | None = None) -> AnyFit:
        """Fit these terms: to the rows if they were kept, and otherwise from what the starting fit knows of them."""
        design = self.design.with_terms(terms)
        solver = solver or Solver(tol=self.start.solver.tol)  # A candidate may be aliased, whatever was asked.
        return self.start.refit(design, self.frame, solver)
