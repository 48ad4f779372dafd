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
from lmpy.fit.least_squares import LeastSquaresFit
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
from lmpy.selection.single_terms import additions, deletions, extract_aic


def _aic(fit: LeastSquaresFit, k: float) -> float:
    """n·log(RSS/n) + k·rank."""
    return extract_aic(fit.nobs, fit.residual_lengths[0], fit.parameters, k)


def step(
    fit: LeastSquaresFit,
    scope: Scope | None,
    lower: Scope | None,
    direction: str | None,
    k: float,
    read_variables: VariableReader,
) -> tuple[LeastSquaresFit, pd.DataFrame]:
    """The chosen fit, and a table of the steps. `scope` is the largest model and `lower` the smallest."""
    terms = fit.univariate("step()").design.terms
    direction = direction or ("backward" if scope is None else "both")
    upper = terms if scope is None or direction == "backward" else upper_model(fit, scope)
    protected = set() if lower is None else term_keys(scope_terms(fit, lower))
    protected -= {frozenset(node.text for node in term) for term in terms.absorbed}  # They always stay.
    if not protected <= term_keys(terms):
        raise LmpyError("lower has terms that the model lacks. Add them to the model first.")
    only_a_dot = isinstance(scope, str) and scope.split("~")[-1].strip() == "." and direction != "backward"
    if not addable(terms, upper) and (direction == "forward" or not terms.terms or only_a_dot):
        warn(
            "The search has no term to add. Give the largest model as the scope, as in "
            "step('~ . + x + z', direction='forward'). A dot there is the fit's own terms, and not the table's columns."
        )
    models = Candidates.of(fit, upper, read_variables)
    fit = models.starting_fit()
    if not fit.df_residual or _aic(fit, k) == -math.inf:
        raise DataError("The fit is perfect, so its AIC is minus infinity. Start from a smaller model.")
    path = [("", fit)]
    while move := _best_move(models, fit, upper, protected, direction, k):
        name, candidate = move[0], models.fit(move[1])
        visited = any(term_keys(move[1]) == term_keys(f.design.terms) for _, f in path)
        if visited or _aic(candidate, k) >= _aic(fit, k) + 1e-7:
            break
        fit = candidate
        path.append((name, fit))

    df, rss = np.array([f.df_residual for _, f in path]), np.array([f.rss for _, f in path])
    columns = {
        "Step": [name for name, _ in path],
        "Df": np.diff(df, prepend=np.nan),
        "Deviance": np.abs(np.diff(rss, prepend=np.nan)),
        "Resid. Df": df,
        "Resid. Dev": rss,
        "AIC": [_aic(f, k) for _, f in path],
    }
    solver = models.start.solver
    return fit if fit.solver == solver else models.fit(fit.design.terms, solver), pd.DataFrame(columns)


def _best_move(
    models: Candidates, fit: LeastSquaresFit, upper: Terms, protected: set[frozenset[str]], direction: str, k: float
) -> tuple[str, Terms] | None:
    """The best change, as a label such as "- disp" and the terms after it, or None if none lowers AIC."""
    terms = fit.design.terms
    best, move = _aic(fit, k), None
    drops = [i for i in droppable(terms) if frozenset(terms.terms[i]) not in protected and direction != "forward"]
    if drops:
        table = deletions(fit, drops, k).iloc[1:]
        aliased = np.flatnonzero(table["Df"] == 0)  # A wholly aliased term goes first.
        choice = int(aliased[-1] if len(aliased) else table["AIC"].argmin())
        if len(aliased) or table["AIC"].iloc[choice] < best:
            rest = [term for i, term in enumerate(terms.terms) if i != drops[choice]]
            best = table["AIC"].iloc[choice]
            move = f"- {table.index[choice]}", expand(terms.simplified(rest))
        if len(aliased):
            return move
    if direction != "backward" and (adds := addable(terms, upper)):
        table = additions(models, fit, upper, adds, k).iloc[1:]
        scores = table["AIC"].where(table["Df"] > 0, np.inf)
        choice = int(scores.argmin())
        if scores.iloc[choice] < best:
            move = f"+ {table.index[choice]}", with_added(terms, upper, [adds[choice]])
    return move
