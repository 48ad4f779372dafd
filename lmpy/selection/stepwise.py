"""Stepwise search: make the one change of a term that lowers AIC most, until none does."""

import math

import numpy as np
import pandas as pd

from lmpy.errors import DataError, LmpyError, choose, warn
from lmpy.fit.fit import Fit
from lmpy.formula.terms import Terms, expand
from lmpy.selection.candidates import Candidates, Widen
from lmpy.selection.scope import Scope, addable, droppable, scope_terms, term_keys, upper_model, with_added
from lmpy.selection.single_terms import additions, deletions, extract_aic


def step(
    fit: Fit, scope: Scope | None, lower: Scope | None, direction: str | None, k: float, widen: Widen
) -> tuple[Fit, pd.DataFrame]:
    """Make the one change that lowers AIC most, until none does."""
    terms = fit.univariate("step()").design.terms
    direction = choose(
        "direction", direction or ("backward" if scope is None else "both"), ("both", "backward", "forward")
    )
    upper = terms if scope is None or direction == "backward" else upper_model(fit, scope)
    protected = set() if lower is None else term_keys(scope_terms(fit, lower))
    if not protected <= term_keys(terms):
        raise LmpyError("lower has terms that the model lacks. Add them to the model first.")
    if direction == "forward" and not addable(terms, upper):
        warn(
            "A forward search has no term to add, so the model is unchanged. "
            "Give the largest model as the scope, as in step('~ . + x + z', direction='forward')."
        )
    models = Candidates.of(fit, upper, widen)
    fit = models.starting_fit()

    def score(model: Fit) -> float:
        return extract_aic(model, model.residual_lengths[0], model.solution.rank, k)

    if not fit.df_residual or score(fit) == -math.inf:
        raise DataError("The fit is perfect, so its AIC is minus infinity. Start from a smaller model.")
    path = [("", fit)]
    while move := _best_move(models, fit, upper, protected, direction, k):
        candidate = models.fit(move[1])
        if score(candidate) >= score(fit) + 1e-7 or any(
            term_keys(move[1]) == term_keys(f.design.terms) for _, f in path
        ):
            break
        fit = candidate
        path.append((move[0], fit))

    df, rss = np.array([f.df_residual for _, f in path]), np.array([f.rss for _, f in path])
    columns = {
        "Step": [name for name, _ in path],
        "Df": np.diff(df, prepend=np.nan),
        "Deviance": np.abs(np.diff(rss, prepend=np.nan)),
        "Resid. Df": df,
        "Resid. Dev": rss,
        "AIC": [score(f) for _, f in path],
    }
    solver = models.start.solver
    return fit if fit.solver == solver else models.fit(fit.design.terms, solver), pd.DataFrame(columns)


def _best_move(
    models: Candidates, fit: Fit, upper: Terms, protected: set[frozenset[str]], direction: str, k: float
) -> tuple[str, Terms] | None:
    terms = fit.design.terms
    best, move = extract_aic(fit, fit.residual_lengths[0], fit.solution.rank, k), None
    drops = [i for i in droppable(terms) if frozenset(terms.terms[i]) not in protected and direction != "forward"]
    if drops:
        table = deletions(fit, drops, k).iloc[1:]
        idle = np.flatnonzero(table["Df"] == 0)  # A wholly aliased term goes first.
        choice = int(idle[-1] if len(idle) else table["AIC"].argmin())
        if len(idle) or table["AIC"].iloc[choice] < best:
            rest = [term for i, term in enumerate(terms.terms) if i != drops[choice]]
            best = table["AIC"].iloc[choice]
            move = f"- {table.index[choice]}", expand(terms.simplified(rest))
        if len(idle):
            return move
    if direction != "backward" and (adds := addable(terms, upper)):
        table = additions(models, fit, upper, adds, k).iloc[1:]
        scores = table["AIC"].where(table["Df"] > 0, np.inf)
        choice = int(scores.argmin())
        if scores.iloc[choice] < best:
            move = f"+ {table.index[choice]}", with_added(terms, upper, [adds[choice]])
    return move
