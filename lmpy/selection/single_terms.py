"""`drop1` and `add1`: the F test and the AIC for dropping or adding each single term.

Sums of squares are carried as their square roots, the norms of the residuals, which do not overflow.

>>> from lmpy import datasets, lm
>>> table = lm("mpg ~ wt + hp", datasets.load("mtcars")).drop1().table
>>> table["RSS"].round(1).to_dict()
{'<none>': 195.0, 'wt': 447.7, 'hp': 278.3}

So dropping hp has F = (278.3 − 195.0) / (195.0 / 29) = 12.4. With a robust covariance, F is a Wald test.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from lmpy.common.blas import Array, norms
from lmpy.common.errors import DataError, LmpyError, did_you_mean
from lmpy.common.limits import MAX_COLUMNS
from lmpy.common.options import Scope
from lmpy.covariance.covariance import Covariance
from lmpy.covariance.given import GivenCovariance
from lmpy.data.labels import labels
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.formula.terms import Terms
from lmpy.inference.anova_table import AnovaTable
from lmpy.inference.distributions import f_p_value
from lmpy.report.layout import Title, wrap_code
from lmpy.selection.candidates import (
    Candidates,
    Term,
    VariableReader,
    addable,
    droppable,
    scope_terms,
    term_keys,
    upper_model,
    with_added,
)
from lmpy.variance.by_term import absorbed_notes
from lmpy.variance.nesting import restrictions
from lmpy.variance.wald import WALD_NOTE, Restrictions, WaldTest, only_columns, wald_test

# Narrow candidates share a pass over the rows, up to this many columns at a time.
SHARED_COLUMNS = 100


def extract_aic(rows: int, norm: float, rank: int, k: float) -> float:
    """n·log(RSS/n) + k·rank, for norm = √RSS. This is R's `extractAIC`: AIC without the terms common to all models.

    Unlike R's, its n leaves out the rows of zero weight, which would make every term look more useful than it is.
    """
    return rows * log_mean_square(norm, rows) + k * rank


def _table(
    fit: LeastSquaresFit, names: Sequence[str], new_norms: Array, ranks: Array, root_ss: Array, k: float
) -> pd.DataFrame:
    """A row for the fit and for each change, with F = (SS / Δrank) / (RSS / df) of the larger of the two models.

    `new_norms` and `ranks` are the √RSS and rank after each change, and `root_ss` is √SS = √|ΔRSS|.
    """
    norm, rank = fit.residual_lengths[0], fit.parameters
    df, larger_df = np.abs(ranks - rank), fit.nobs - np.maximum(ranks, rank)
    with np.errstate(all="ignore"):
        f = (root_ss / np.minimum(new_norms, norm)) ** 2 * larger_df / df
        columns = {
            "Df": [np.nan, *df],
            "Sum of Sq": [np.nan, *root_ss**2],
            "RSS": np.append(norm, new_norms) ** 2,
            "AIC": [extract_aic(fit.nobs, *pair, k) for pair in zip([norm, *new_norms], [rank, *ranks])],
            "F value": [np.nan, *f],
            "Pr(>F)": [np.nan, *f_p_value(f, df, larger_df)],
        }
    return pd.DataFrame(columns, labels(["<none>", *names]))


def deletions(fit: LeastSquaresFit, candidates: Sequence[int], k: float) -> pd.DataFrame:
    """The table for dropping each of these terms. SS is the sum of its squared effects after all other terms."""
    design = fit.design
    others = (np.flatnonzero(design.assign != i + 1) for i in candidates)
    effects = [fit.solution.effects_after(first, design.columns_of(i)) for first, i in zip(others, candidates)]
    root_ss = np.array([norms(each)[0] for each in effects])
    ranks = fit.parameters - np.array([len(each) for each in effects], float)
    names = [design.terms.labels[i] for i in candidates]
    return _table(fit, names, np.hypot(fit.residual_lengths[0], root_ss), ranks, root_ss, k)


def additions(
    models: Candidates, fit: LeastSquaresFit, upper: Terms, candidates: Sequence[Term], k: float
) -> pd.DataFrame:
    """The table for adding each of these terms, with SS = RSS before − RSS after.

    Each RSS comes from fitting the larger model. Finding it as RSS before − SS would lose digits when it is small.
    """
    results: dict[Term, tuple[float, int]] = {}
    for batch in _batches(models, fit, upper, candidates):
        results |= _fit_batch(models, fit.design.terms, upper, batch)
    new_norms, ranks = np.array([results[term] for term in candidates]).T
    norm = fit.residual_lengths[0]
    new_norms = np.where(ranks > fit.parameters, np.minimum(new_norms, norm), norm)
    root_ss = np.sqrt(norm - new_norms) * np.sqrt(norm + new_norms)
    return _table(
        fit, [":".join(term) for term in candidates], new_norms, np.maximum(ranks, fit.parameters), root_ss, k
    )


def _batches(
    models: Candidates, fit: LeastSquaresFit, upper: Terms, candidates: Sequence[Term]
) -> Iterator[list[Term]]:
    """Sets of candidates to fit together, so that memory follows the largest candidate and not their number."""
    terms, design = fit.design.terms, models.design.with_terms(with_added(fit.design.terms, upper, candidates))
    widths = dict(zip(map(frozenset, design.terms.terms), design.widths))
    widest = max(candidates, key=lambda term: widths[frozenset(term)])
    if (columns := sum(fit.design.widths) + widths[frozenset(widest)]) > MAX_COLUMNS:
        raise DataError(
            f"With {':'.join(widest)} the model would have {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Merge levels, or leave that term out of the scope."
        )
    present: set[frozenset[str]] = term_keys(terms) | ({frozenset()} if terms.intercept or terms.absorbed else set())

    def has_margins(term: Term) -> bool:
        """Whether the model has the term's margins. If not, its coding depends on the other terms in the batch."""
        return all(frozenset(term) - {text} in present for text in term if text in design.factors)

    capacity = min(SHARED_COLUMNS, fit.df_residual) if all(map(has_margins, terms.terms)) else 0
    batch: list[Term] = []
    used = 0
    for term in candidates:
        width = widths[frozenset(term)] if has_margins(term) else capacity + 1
        if batch and used + width > capacity:
            yield batch
            batch, used = [], 0
        batch.append(term)
        used += width
    yield batch


def _fit_batch(models: Candidates, terms: Terms, upper: Terms, batch: list[Term]) -> dict[Term, tuple[float, int]]:
    """The √RSS and rank of the model with each of these terms alone added."""
    if len(batch) == 1:
        fit = models.fit(with_added(terms, upper, batch))
        return {batch[0]: (fit.residual_lengths[0], fit.parameters)}
    with suppress(DataError):  # Candidates may be nearly dependent on one another, and yet each is fine alone.
        wide = models.fit(with_added(terms, upper, batch))
        place = {frozenset(term): i + 1 for i, term in enumerate(wide.design.terms.terms)}
        assign, solution = wide.design.assign, wide.solution
        in_model = np.isin(assign, [0, *(place[key] for key in term_keys(terms))])
        # Share the fit only if its aliased columns are exactly so: a nearly aliased one may count when added alone.
        if solution.has_exact_aliases:
            fits = {t: solution.submodel(np.flatnonzero(in_model | (assign == place[frozenset(t)]))) for t in batch}
            return {term: (norm, rank + wide.parameters - solution.rank) for term, (norm, rank) in fits.items()}
    return {term: _fit_batch(models, terms, upper, [term])[term] for term in batch}


def _report(
    fit: LeastSquaresFit, title: str, table: pd.DataFrame, covariance: Covariance, wald_tests: Iterator[WaldTest]
) -> AnovaTable:
    """The table under its heading. With a robust covariance, the `wald_tests` are made, and replace its F tests."""
    notes = absorbed_notes(fit)
    if covariance.is_robust:
        tests = list(wald_tests)
        table["F value"] = [np.nan, *(test.f[0] for test in tests)]
        table["Pr(>F)"] = [np.nan, *(test.p_value[0] for test in tests)]
        notes += [WALD_NOTE, *covariance.notes, *(note for test in tests for note in test.notes)]
    return AnovaTable(table, [Title(title), "", "Model:", wrap_code(fit.design.terms.text)], notes)


def _test_deletion(fit: LeastSquaresFit, term: int, covariance: Covariance) -> WaldTest:
    hypothesis = only_columns(fit, np.flatnonzero(fit.design.assign != term + 1))
    return wald_test(fit, fit.design.terms.labels[term], Restrictions.of(fit, hypothesis), covariance)


def _test_addition(small: LeastSquaresFit, large: LeastSquaresFit, term: Term, covariance: Covariance) -> WaldTest:
    tested = restrictions(small, large) if large.parameters > small.parameters else None
    return wald_test(large, ":".join(term), tested or Restrictions(np.empty((0, 1)), np.empty((0, 0))), covariance)


def drop1(fit: LeastSquaresFit, scope: Scope | None, k: float, covariance: Covariance) -> AnovaTable:
    """Test dropping each term of `scope`, or by default each term that no interaction contains."""
    terms = fit.univariate("drop1()").design.terms
    candidates = droppable(terms)
    if scope is not None:
        place = {frozenset(term): i for i, term in enumerate(terms.terms)}
        asked = scope_terms(fit, scope).terms
        for name in (":".join(term) for term in asked if frozenset(term) not in place):
            if name in terms.absorbed_labels:
                raise LmpyError(f"{name} is absorbed. To test it, compare the fits with and without it in anova().")
            raise LmpyError(f"{name} is not a term of the model.{did_you_mean(name, terms.labels)}")
        candidates = [place[frozenset(term)] for term in asked]
    tests = (_test_deletion(fit, term, covariance) for term in candidates)
    return _report(fit, "Single term deletions", deletions(fit, candidates, k), covariance, tests)


def add1(
    fit: LeastSquaresFit,
    scope: Scope,
    k: float,
    read_variables: VariableReader,
    covariance_of: Callable[[LeastSquaresFit], Covariance],
) -> AnovaTable:
    """Test adding each term of `scope` whose margins are in the model, with the covariance of the larger fit."""
    if isinstance(covariance := covariance_of(fit), GivenCovariance):
        raise LmpyError(
            "vcov is a matrix for this fit's coefficients, and does not hold for a larger fit. "
            'Give add1() another vcov=, such as "HC3", or "iid" for the classical tests.'
        )
    if covariance.is_robust:
        fit.frame('add1(), unless it has vcov="iid",')
    terms, upper = fit.univariate("add1()").design.terms, upper_model(fit, scope)
    candidates = addable(terms, upper)
    if not candidates:
        raise LmpyError("The scope has no term to add. Write it as the larger model, as in '~ . + z'.")
    models = Candidates.of(fit, with_added(terms, upper, candidates), read_variables)
    start = models.starting_fit()
    larger = (models.fit(with_added(terms, upper, [term])) for term in candidates)
    tests = (_test_addition(start, large, term, covariance_of(large)) for term, large in zip(candidates, larger))
    table = additions(models, start, upper, candidates, k)
    return _report(fit, "Single term additions", table, covariance if start is fit else covariance_of(start), tests)


def log_mean_square(length: float, rows: int) -> float:
    """log(RSS / n), from √RSS."""
    return 2 * math.log(length) - math.log(rows) if length > 0 else -math.inf
