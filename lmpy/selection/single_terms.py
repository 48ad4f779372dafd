"""Adding and dropping terms.

Marginality is respected: a term is not dropped while an interaction contains it, nor added before its margins.
All the models compared are fitted to one set of rows.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from lmpy.columns.labels import labels
from lmpy.errors import DataError, LmpyError, did_you_mean
from lmpy.fit.fit import Fit
from lmpy.fit.likelihood import log_mean_square
from lmpy.formula.terms import Terms
from lmpy.inference.anova_table import AnovaTable
from lmpy.inference.distributions import f_p_value
from lmpy.limits import MAX_COLUMNS
from lmpy.linalg.blas import Array, norms
from lmpy.report.layout import Title, wrap_code
from lmpy.selection.candidates import Candidates, Widen
from lmpy.selection.scope import Scope, Term, addable, droppable, scope_terms, term_keys, upper_model, with_added
from lmpy.variance.by_term import classical_notes

# Narrow candidates share a pass over the rows, up to this many columns at a time.
SHARED_COLUMNS = 100


def extract_aic(fit: Fit, length: float, rank: int, k: float) -> float:
    """R's `extractAIC`, which leaves out the constants of the likelihood."""
    return fit.totals.rows * log_mean_square(length, fit.totals.rows) + k * rank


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
            "AIC": [extract_aic(fit, *pair, k) for pair in zip([length, *lengths], [rank, *ranks])],
            "F value": [np.nan, *f],
            "Pr(>F)": [np.nan, *f_p_value(f, df, larger_df)],
        }
    return pd.DataFrame(columns, labels(["<none>", *names]))


def deletions(fit: Fit, candidates: Sequence[int], k: float) -> pd.DataFrame:
    design = fit.design
    effects = [
        fit.solution.effects_after(np.flatnonzero(design.assign != i + 1), design.columns_of(i)) for i in candidates
    ]
    extra = np.array([norms(each)[0] for each in effects])
    ranks = fit.solution.rank - np.array([len(each) for each in effects], float)
    names = [design.terms.labels[i] for i in candidates]
    return _table(fit, names, np.hypot(fit.residual_lengths[0], extra), ranks, extra, k)


def additions(models: Candidates, fit: Fit, upper: Terms, candidates: Sequence[Term], k: float) -> pd.DataFrame:
    """Each RSS is that of the larger model itself. Subtracting from the smaller's would cancel where it is small."""
    results: dict[Term, tuple[float, int]] = {}
    for batch in _batches(models, fit, upper, candidates):
        results |= _added(models, fit.design.terms, upper, batch)
    lengths, ranks = np.array([results[term] for term in candidates]).T
    length = fit.residual_lengths[0]
    lengths = np.where(ranks > fit.solution.rank, np.minimum(lengths, length), length)
    extra = np.sqrt(length - lengths) * np.sqrt(length + lengths)
    return _table(fit, [":".join(term) for term in candidates], lengths, np.maximum(ranks, fit.solution.rank), extra, k)


def _batches(models: Candidates, fit: Fit, upper: Terms, candidates: Sequence[Term]) -> Iterator[list[Term]]:
    """Sets of candidates to fit together, so that memory follows the largest candidate and not their number."""
    terms, design = fit.design.terms, models.design.with_terms(with_added(fit.design.terms, upper, candidates))
    widths = dict(zip(map(frozenset, design.terms.terms), design.widths))
    widest = max(candidates, key=lambda term: widths[frozenset(term)])
    if (columns := sum(fit.design.widths) + widths[frozenset(widest)]) > MAX_COLUMNS:
        raise DataError(
            f"With {':'.join(widest)} the model would have {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Merge levels, or leave that term out of the scope."
        )
    present: set[frozenset[str]] = term_keys(terms) | ({frozenset()} if terms.intercept else set())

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


def _added(models: Candidates, terms: Terms, upper: Terms, batch: list[Term]) -> dict[Term, tuple[float, int]]:
    """The √RSS and rank of the model with each of these terms alone added."""
    if len(batch) == 1:
        fit = models.fit(with_added(terms, upper, batch))
        return {batch[0]: (fit.residual_lengths[0], fit.solution.rank)}
    with suppress(DataError):  # Candidates may be nearly dependent on one another, and yet each is fine alone.
        wide = models.fit(with_added(terms, upper, batch))
        place = {frozenset(term): i + 1 for i, term in enumerate(wide.design.terms.terms)}
        assign, solution = wide.design.assign, wide.solution
        in_model = np.isin(assign, [0, *(place[key] for key in term_keys(terms))])
        # A column that is set aside loses what little it had of its own, which it may need without the others.
        if solution.has_exact_aliases:
            return {t: solution.submodel(np.flatnonzero(in_model | (assign == place[frozenset(t)]))) for t in batch}
    return {term: _added(models, terms, upper, [term])[term] for term in batch}


def _report(fit: Fit, title: str, table: pd.DataFrame) -> AnovaTable:
    return AnovaTable(table, [Title(title), "", "Model:", wrap_code(fit.design.terms.text)], classical_notes(fit))


def drop1(fit: Fit, scope: Scope | None, k: float) -> AnovaTable:
    terms = fit.univariate("drop1()").design.terms
    candidates = droppable(terms)
    if scope is not None:
        place = {frozenset(term): i for i, term in enumerate(terms.terms)}
        asked = scope_terms(fit, scope).terms
        for name in (":".join(term) for term in asked if frozenset(term) not in place):
            raise LmpyError(f"{name} is not a term of the model.{did_you_mean(name, terms.labels)}")
        candidates = [place[frozenset(term)] for term in asked]
    return _report(fit, "Single term deletions", deletions(fit, candidates, k))


def add1(fit: Fit, scope: Scope, k: float, widen: Widen) -> AnovaTable:
    terms, upper = fit.univariate("add1()").design.terms, upper_model(fit, scope)
    candidates = addable(terms, upper)
    if not candidates:
        raise LmpyError("The scope has no term to add. Write it as the larger model, as in '~ . + z'.")
    models = Candidates.of(fit, with_added(terms, upper, candidates), widen)
    return _report(fit, "Single term additions", additions(models, models.starting_fit(), upper, candidates, k))
