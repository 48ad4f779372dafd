"""Stepwise search: add or drop the one term that lowers AIC most, and repeat until none lowers it.

>>> from lmpy import datasets, lm
>>> lm("mpg ~ wt + hp + disp", datasets.load("mtcars")).step().formula
'mpg ~ wt + hp'
"""

import math

import numpy as np
import pandas as pd

from lmpy.common.errors import DataError, LmpyError, warn
from lmpy.common.options import Scope
from lmpy.fit.fit import Fit
from lmpy.fit.refit import AnyFit
from lmpy.formula.terms import Terms, expand
from lmpy.selection.candidates import (
    Candidates,
    VariableReader,
    addable,
    droppable,
    scope_terms,
    term_keys,
    upper_model,
    with_added,
)
from lmpy.selection.single_terms import additions, deletions


def step(
    fit: AnyFit,
    scope: Scope | None,
    lower: Scope | None,
    direction: str | None,
    k: float,
    read_variables: VariableReader,
) -> tuple[AnyFit, pd.DataFrame]:
    """Return the chosen fit, and a table of the steps. `scope` is the largest model and `lower` the smallest."""
    terms = fit.univariate("step()").design.terms
    direction = direction or ("backward" if scope is None else "both")
    upper = terms if scope is None or direction == "backward" else upper_model(fit, scope)
    protected = _protected(fit, lower)
    _warn_if_nothing_to_add(terms, upper, scope, direction)
    models = Candidates.of(fit, upper, read_variables)
    fit = models.starting_fit()
    _refuse_without_aic(fit)

    path: list[tuple[str, Fit]] = [("", fit)]
    while move := _best_move(models, fit, upper, protected, direction, k):
        name, terms = move
        candidate = models.fit(terms)
        visited = any(term_keys(terms) == term_keys(earlier.design.terms) for _, earlier in path)
        if visited or candidate.score.aic(k) >= fit.score.aic(k) + 1e-7:
            break
        fit = candidate
        path.append((name, fit))

    if fit.solver != models.start.solver:  # The candidates were fitted with the default options.
        fit = models.fit(fit.design.terms, models.start.solver)
    return fit, _path_table(path, k)


def _best_move(
    models: Candidates[AnyFit], fit: Fit, upper: Terms, protected: set[frozenset[str]], direction: str, k: float
) -> tuple[str, Terms] | None:
    """Return the best change, as a label such as "- disp" and the terms after it, or None if none lowers AIC."""
    terms = fit.design.terms
    best = fit.score.aic(k)
    move = None
    drops = [i for i in droppable(terms) if frozenset(terms.terms[i]) not in protected and direction != "forward"]
    dropped = list(zip(drops, deletions(fit, drops)))
    for i, change in reversed(dropped):
        if change.score.parameters == fit.parameters:  # A wholly aliased term goes first.
            return f"- {change.name}", _without(terms, i)
    if dropped:
        i, change = min(dropped, key=lambda pair: pair[1].score.aic(k))
        if change.score.aic(k) < best:
            best = change.score.aic(k)
            move = f"- {change.name}", _without(terms, i)
    if direction != "backward" and (adds := addable(terms, upper)):
        added = zip(adds, additions(models, fit, upper, adds))
        better = [(t, c) for t, c in added if c.score.parameters > fit.parameters and c.score.aic(k) < best]
        if better:
            term, change = min(better, key=lambda pair: pair[1].score.aic(k))
            move = f"+ {change.name}", with_added(terms, upper, [term])
    return move


def _without(terms: Terms, position: int) -> Terms:
    """Return the model that lacks the term at this position."""
    return expand(terms.simplified([term for i, term in enumerate(terms.terms) if i != position]))


def _protected(fit: Fit, lower: Scope | None) -> set[frozenset[str]]:
    """Return the terms that must stay, and refuse any that the model lacks."""
    terms = fit.design.terms
    protected = set() if lower is None else term_keys(scope_terms(fit, lower))
    protected -= {frozenset(node.text for node in term) for term in terms.absorbed}  # They always stay.
    if not protected <= term_keys(terms):
        raise LmpyError("lower has terms that the model lacks. Add them to the model first.")
    return protected


def _warn_if_nothing_to_add(terms: Terms, upper: Terms, scope: Scope | None, direction: str) -> None:
    """Warn if the search seems meant to add terms, but its scope has none that the model lacks."""
    only_a_dot = isinstance(scope, str) and scope.split("~")[-1].strip() == "." and direction != "backward"
    if not addable(terms, upper) and (direction == "forward" or not terms.terms or only_a_dot):
        warn(
            "The search has no term to add. Give the largest model as the scope, as in "
            "step('~ . + x + z', direction='forward'). A dot there is the fit's own terms, and not the table's columns."
        )


def _refuse_without_aic(fit: Fit) -> None:
    """Raise an error unless the fit has a finite AIC to start from."""
    misfit = fit.score.misfit
    if not fit.test_df or misfit == -math.inf:
        raise DataError("The fit is perfect, so its AIC is minus infinity. Start from a smaller model.")
    if math.isnan(misfit):
        raise LmpyError("The fit has no likelihood, and so no AIC to search by. Test its terms with drop1().")


def _path_table(path: list[tuple[str, Fit]], k: float) -> pd.DataFrame:
    """Return a row for each step, given its label and the fit after it."""
    df = np.array([fit.df_residual for _, fit in path])
    deviances = np.array([fit.deviances[0] for _, fit in path])
    columns = {
        "Step": [name for name, _ in path],
        "Df": np.diff(df, prepend=np.nan),
        "Deviance": np.abs(np.diff(deviances, prepend=np.nan)),
        "Resid. Df": df,
        "Resid. Dev": deviances,
        "AIC": [fit.score.aic(k) for _, fit in path],
    }
    return pd.DataFrame(columns)
