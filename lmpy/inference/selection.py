"""Adding and dropping terms.

Marginality is respected: a term is not dropped while an interaction contains it, nor added before its margins.
All the models compared are fitted to one set of rows.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lmpy.design.design import Design
from lmpy.design.frame import ModelFrame
from lmpy.design.recode import change_of_coding
from lmpy.design.typical import carried_over
from lmpy.errors import DataError, LmpyError, choose, did_you_mean, warn
from lmpy.formula.terms import Terms, expand, updated
from lmpy.inference.anova import AnovaTable, classical_notes, effects_after
from lmpy.inference.distributions import f_p_value
from lmpy.inference.fit import Fit, Solver, fit_frame, fit_triangle, labels, rows_not_kept
from lmpy.inference.likelihood import log_mean_square
from lmpy.limits import MAX_COLUMNS
from lmpy.linalg.blas import Array, norms
from lmpy.report.layout import Title, wrap_code

Term = tuple[str, ...]
Scope = str | Sequence[str]

# Narrow candidates share a pass over the rows, up to this many columns at a time.
SHARED_COLUMNS = 100

# Gives the design and model frame for a larger formula, on those of the fit's rows where it is complete.
Widen = Callable[[Terms], tuple[Design, ModelFrame]]


@dataclass
class Pool:
    """Every variable that a search may use, from which any model in them can be fitted."""

    design: Design
    frame: ModelFrame | None
    start: Fit

    @classmethod
    def of(cls, fit: Fit, upper: Terms, widen: Widen) -> "Pool":
        if upper.predictors.keys() <= fit.design.variables.keys():
            return cls(fit.design, fit.frame() if fit.has_rows else None, fit)
        # Only the variables are read. Their interactions may have too many columns for any one model.
        design, frame = widen(replace(upper, terms=tuple((text,) for text in upper.predictors)))
        if frame.size < fit.tally.rows:
            warn(f"The models are compared on the {frame.size:,} of {fit.tally.rows:,} rows that are complete for all.")
        return cls(design, frame, fit)

    def starting_fit(self) -> Fit:
        """The model that the search starts from, on the rows that every model can use."""
        fewer_rows = self.frame is not None and self.frame.size < self.start.tally.rows
        return self.fit(self.start.design.terms) if fewer_rows else self.start

    def fit(self, terms: Terms, solver: Solver | None = None) -> Fit:
        design = self.design.with_terms(terms)
        solver = solver or Solver(tol=self.start.solver.tol)  # A candidate may be aliased, whatever was asked.
        if self.frame is not None:
            return fit_frame(design, self.frame, solver)
        change = change_of_coding(self.start.design, design)
        if change is None:
            raise rows_not_kept("A term that the fit does not span")
        tally = replace(self.start.tally, typical=carried_over(self.start.typical, self.start.design, design))
        triangle = self.start.solution.triangle.recoded(change, terms.intercept)
        return fit_triangle(design, triangle, solver, tally)


def _keys(terms: Terms) -> set[frozenset[str]]:
    return set(map(frozenset, terms.terms))


def _scope_terms(fit: Fit, scope: Scope) -> Terms:
    text = scope if isinstance(scope, str) else " + ".join(scope) or "1"
    return updated(fit.design.terms, text if "~" in text else f"~ {text}")


def _with(terms: Terms, upper: Terms, added: Sequence[Term]) -> Terms:
    return updated(terms, " + ".join(["~ .", *map(upper.spell, added)]))


def droppable(terms: Terms) -> list[int]:
    sets = list(map(frozenset, terms.terms))
    interactions = [term for term in sets if len(term) > 1]
    return [i for i, term in enumerate(sets) if not any(term < other for other in interactions)]


def addable(terms: Terms, upper: Terms) -> list[Term]:
    absent = _keys(upper) - _keys(terms)
    return [t for t in upper.terms if frozenset(t) in absent and not any(other < frozenset(t) for other in absent)]


def _aic(fit: Fit, length: float, rank: int, k: float) -> float:
    """R's `extractAIC`, which leaves out the constants of the likelihood."""
    return fit.tally.rows * log_mean_square(length, fit.tally.rows) + k * rank


def _table(fit: Fit, names: Sequence[str], lengths: Array, ranks: Array, extra: Array, k: float) -> pd.DataFrame:
    """From the √RSS and rank of the model after each change, and the root of the change's sum of squares."""
    length, rank = fit.residual_lengths[0], fit.solution.rank
    df, larger_df = np.abs(ranks - rank), fit.nobs - np.maximum(ranks, rank)
    with np.errstate(all="ignore"):
        f = (extra / np.minimum(lengths, length)) ** 2 * larger_df / df
        columns = {
            "Df": [np.nan, *df],
            "Sum of Sq": [np.nan, *extra**2],
            "RSS": np.append(length, lengths) ** 2,
            "AIC": [_aic(fit, *pair, k) for pair in zip([length, *lengths], [rank, *ranks])],
            "F value": [np.nan, *f],
            "Pr(>F)": [np.nan, *f_p_value(f, df, larger_df)],
        }
    return pd.DataFrame(columns, labels(["<none>", *names]))


def _deletions(fit: Fit, candidates: Sequence[int], k: float) -> pd.DataFrame:
    design = fit.design
    effects = [effects_after(fit, np.flatnonzero(design.assign != i + 1), design.columns_of(i)) for i in candidates]
    extra = np.array([norms(each)[0] for each in effects])
    ranks = fit.solution.rank - np.array([len(each) for each in effects], float)
    names = [design.terms.labels[i] for i in candidates]
    return _table(fit, names, np.hypot(fit.residual_lengths[0], extra), ranks, extra, k)


def _additions(pool: Pool, fit: Fit, upper: Terms, candidates: Sequence[Term], k: float) -> pd.DataFrame:
    """Each RSS is that of the larger model itself. Subtracting from the smaller's would cancel where it is small."""
    results: dict[Term, tuple[float, int]] = {}
    for batch in _batches(pool, fit, upper, candidates):
        results |= _added(pool, fit.design.terms, upper, batch)
    lengths, ranks = np.array([results[term] for term in candidates]).T
    length = fit.residual_lengths[0]
    lengths = np.where(ranks > fit.solution.rank, np.minimum(lengths, length), length)
    extra = np.sqrt(length - lengths) * np.sqrt(length + lengths)
    return _table(fit, [":".join(term) for term in candidates], lengths, np.maximum(ranks, fit.solution.rank), extra, k)


def _batches(pool: Pool, fit: Fit, upper: Terms, candidates: Sequence[Term]) -> Iterator[list[Term]]:
    """Sets of candidates to fit together, so that memory follows the largest candidate and not their number."""
    terms, design = fit.design.terms, pool.design.with_terms(_with(fit.design.terms, upper, candidates))
    widths = dict(zip(map(frozenset, design.terms.terms), design.widths))
    widest = max(candidates, key=lambda term: widths[frozenset(term)])
    if (columns := sum(fit.design.widths) + widths[frozenset(widest)]) > MAX_COLUMNS:
        raise DataError(
            f"With {':'.join(widest)} the model would have {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Merge levels, or leave that term out of the scope."
        )
    present: set[frozenset[str]] = _keys(terms) | ({frozenset()} if terms.intercept else set())

    def has_margins(term: Term) -> bool:
        """If not, the coding of its factors depends on which other terms are there."""
        return all(frozenset(term) - {text} in present for text in term if text in design.factors)

    room = min(SHARED_COLUMNS, fit.df_residual) if all(map(has_margins, terms.terms)) else 0
    batch: list[Term] = []
    used = 0
    for term in candidates:
        width = widths[frozenset(term)] if has_margins(term) else room + 1
        if batch and used + width > room:
            yield batch
            batch, used = [], 0
        batch.append(term)
        used += width
    yield batch


def _added(pool: Pool, terms: Terms, upper: Terms, batch: list[Term]) -> dict[Term, tuple[float, int]]:
    """The √RSS and rank of the model with each of these terms alone added."""
    if len(batch) == 1:
        fit = pool.fit(_with(terms, upper, batch))
        return {batch[0]: (fit.residual_lengths[0], fit.solution.rank)}
    with suppress(DataError):  # Candidates may be nearly dependent on one another, and yet each is fine alone.
        wide = pool.fit(_with(terms, upper, batch))
        place = {frozenset(term): i + 1 for i, term in enumerate(wide.design.terms.terms)}
        assign, solution = wide.design.assign, wide.solution
        in_model = np.isin(assign, [0, *(place[key] for key in _keys(terms))])
        # A column that is set aside loses what little it had of its own, which it may need without the others.
        if np.all(solution.pivoted.leftover <= 1e-13 * norms(solution.pivoted.rows[:, : solution.predictors])):
            fits = (solution.sequence(np.flatnonzero(in_model | (assign == place[frozenset(t)]))) for t in batch)
            return {
                term: (math.hypot(wide.residual_lengths[0], each.residual[0, 0]), len(each.kept))
                for term, each in zip(batch, fits)
            }
    return {term: _added(pool, terms, upper, [term])[term] for term in batch}


def _report(fit: Fit, title: str, table: pd.DataFrame) -> AnovaTable:
    return AnovaTable(table, [Title(title), "", "Model:", wrap_code(fit.design.terms.text)], classical_notes(fit))


def drop1(fit: Fit, scope: Scope | None, k: float) -> AnovaTable:
    terms = fit.univariate("drop1()").design.terms
    candidates = droppable(terms)
    if scope is not None:
        place = {frozenset(term): i for i, term in enumerate(terms.terms)}
        asked = _scope_terms(fit, scope).terms
        for name in (":".join(term) for term in asked if frozenset(term) not in place):
            raise LmpyError(f"{name} is not a term of the model.{did_you_mean(name, terms.labels)}")
        candidates = [place[frozenset(term)] for term in asked]
    return _report(fit, "Single term deletions", _deletions(fit, candidates, k))


def _upper(fit: Fit, scope: Scope) -> Terms:
    """The scope, and the fit's own terms and offsets."""
    asked = _scope_terms(fit, scope)
    return _with(fit.design.terms, asked, asked.terms)


def add1(fit: Fit, scope: Scope, k: float, widen: Widen) -> AnovaTable:
    terms, upper = fit.univariate("add1()").design.terms, _upper(fit, scope)
    candidates = addable(terms, upper)
    if not candidates:
        raise LmpyError("The scope has no term to add. Write it as the larger model, as in '~ . + z'.")
    pool = Pool.of(fit, _with(terms, upper, candidates), widen)
    return _report(fit, "Single term additions", _additions(pool, pool.starting_fit(), upper, candidates, k))


def step(
    fit: Fit, scope: Scope | None, lower: Scope | None, direction: str | None, k: float, widen: Widen
) -> tuple[Fit, pd.DataFrame]:
    """Make the one change that lowers AIC most, until none does."""
    terms = fit.univariate("step()").design.terms
    direction = choose(
        "direction", direction or ("backward" if scope is None else "both"), ("both", "backward", "forward")
    )
    upper = terms if scope is None or direction == "backward" else _upper(fit, scope)
    protected = set() if lower is None else _keys(_scope_terms(fit, lower))
    if not protected <= _keys(terms):
        raise LmpyError("lower has terms that the model lacks. Add them to the model first.")
    if direction == "forward" and not addable(terms, upper):
        warn(
            "A forward search has no term to add, so the model is unchanged. "
            "Give the largest model as the scope, as in step('~ . + x + z', direction='forward')."
        )
    pool = Pool.of(fit, upper, widen)
    fit = pool.starting_fit()

    def score(model: Fit) -> float:
        return _aic(model, model.residual_lengths[0], model.solution.rank, k)

    if not fit.df_residual or score(fit) == -math.inf:
        raise DataError("The fit is perfect, so its AIC is minus infinity. Start from a smaller model.")
    path = [("", fit)]
    while move := _best_move(pool, fit, upper, protected, direction, k):
        candidate = pool.fit(move[1])
        if score(candidate) >= score(fit) + 1e-7 or any(_keys(move[1]) == _keys(f.design.terms) for _, f in path):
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
    solver = pool.start.solver
    return fit if fit.solver == solver else pool.fit(fit.design.terms, solver), pd.DataFrame(columns)


def _best_move(
    pool: Pool, fit: Fit, upper: Terms, protected: set[frozenset[str]], direction: str, k: float
) -> tuple[str, Terms] | None:
    terms = fit.design.terms
    best, move = _aic(fit, fit.residual_lengths[0], fit.solution.rank, k), None
    drops = [i for i in droppable(terms) if frozenset(terms.terms[i]) not in protected and direction != "forward"]
    if drops:
        table = _deletions(fit, drops, k).iloc[1:]
        idle = np.flatnonzero(table["Df"] == 0)  # A wholly aliased term goes first.
        choice = int(idle[-1] if len(idle) else table["AIC"].argmin())
        if len(idle) or table["AIC"].iloc[choice] < best:
            rest = [term for i, term in enumerate(terms.terms) if i != drops[choice]]
            best = table["AIC"].iloc[choice]
            move = f"- {table.index[choice]}", expand(terms.simplified(rest))
        if len(idle):
            return move
    if direction != "backward" and (adds := addable(terms, upper)):
        table = _additions(pool, fit, upper, adds, k).iloc[1:]
        scores = table["AIC"].where(table["Df"] > 0, np.inf)
        choice = int(scores.argmin())
        if scores.iloc[choice] < best:
            move = f"+ {table.index[choice]}", _with(terms, upper, [adds[choice]])
    return move
