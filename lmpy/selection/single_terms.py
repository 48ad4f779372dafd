"""`drop1` and `add1`: the test and the AIC for dropping or adding each single term.

A term is tested by the change that it makes in the deviance, which for least squares is RSS.

>>> from lmpy import datasets, lm
>>> table = lm("mpg ~ wt + hp", datasets.load("mtcars")).drop1().table
>>> table["RSS"].round(1).to_dict()
{'<none>': 195.0, 'wt': 447.7, 'hp': 278.3}

So dropping hp has F = (278.3 − 195.0) / (195.0 / 29) = 12.4. Where the dispersion is known, the test is the
likelihood ratio's χ². With a robust covariance, it is a Wald test.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import DataError, LmpyError, did_you_mean
from lmpy.common.limits import MAX_COLUMNS
from lmpy.common.options import Scope
from lmpy.covariance.covariance import Covariance
from lmpy.covariance.given import GivenCovariance
from lmpy.data.labels import labels
from lmpy.fit.fit import Fit, Score
from lmpy.fit.least_squares import least_squares_score
from lmpy.fit.refit import AnyFit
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
from lmpy.variance.by_model import LIKELIHOOD_NOTE, deviances_compare, twice_loglik
from lmpy.variance.by_term import absorbed_notes
from lmpy.variance.nesting import restrictions
from lmpy.variance.wald import Restrictions, WaldTest, only_columns, wald_columns, wald_note, wald_test

# Narrow candidates share a pass over the rows, up to this many columns at a time.
SHARED_COLUMNS = 100


class Change(NamedTuple):
    """A term dropped or added: its name, the score of the model after that, and √|the change in deviance|."""

    name: str
    score: Score
    root_change: float


def drop1(fit: Fit, scope: Scope | None, k: float, covariance: Covariance) -> AnovaTable:
    """Test dropping each term of `scope`, or by default each term that no interaction contains."""
    terms = fit.univariate("drop1()").design.terms
    candidates = droppable(terms) if scope is None else _positions(terms, scope_terms(fit, scope))
    wald_tests = (_test_deletion(fit, term, covariance) for term in candidates)
    return _report(
        "Single term deletions", fit, deletions(fit, candidates), [fit] * len(candidates), k, covariance, wald_tests
    )


def add1(
    fit: Fit, scope: Scope, k: float, read_variables: VariableReader, covariance_of: Callable[[Fit], Covariance]
) -> AnovaTable:
    """Test adding each term of `scope` whose margins are in the model, with the covariance of the larger fit."""
    covariance = covariance_of(fit)
    if isinstance(covariance, GivenCovariance):
        raise LmpyError(
            "vcov is a matrix for this fit's coefficients, and does not hold for a larger fit. "
            'Give add1() another vcov=, such as "HC3", or "iid" for the classical tests.'
        )
    if covariance.is_robust:
        fit.frame('add1(), unless it has vcov="iid",')
    terms = fit.univariate("add1()").design.terms
    upper = upper_model(fit, scope)
    candidates = addable(terms, upper)
    if not candidates:
        raise LmpyError("The scope has no term to add. Write it as the larger model, as in '~ . + z'.")
    models = Candidates.of(fit, with_added(terms, upper, candidates), read_variables)
    start = models.starting_fit()
    changes = additions(models, start, upper, candidates)
    if start is not fit:
        covariance = covariance_of(start)
    larger = (models.fit(with_added(terms, upper, [term])) for term in candidates)
    wald_tests = (_test_addition(start, large, term, covariance_of(large)) for term, large in zip(candidates, larger))
    return _report("Single term additions", start, changes, larger, k, covariance, wald_tests)


# Dropping terms.


def _positions(terms: Terms, asked: Terms) -> list[int]:
    """Return the position in the model of each term that was asked for, and refuse one that the model lacks."""
    place = {frozenset(term): i for i, term in enumerate(terms.terms)}
    for term in asked.terms:
        if frozenset(term) in place:
            continue
        name = ":".join(term)
        if name in terms.absorbed_labels:
            raise LmpyError(f"{name} is absorbed. To test it, compare the fits with and without it in anova().")
        raise LmpyError(f"{name} is not a term of the model.{did_you_mean(name, terms.labels)}")
    return [place[frozenset(term)] for term in asked.terms]


def deletions(fit: Fit, candidates: Sequence[int]) -> list[Change]:
    """Return the change from dropping the columns of the term at each of these positions."""
    return [Change(fit.design.terms.labels[i], *fit.score_without([i + 1])) for i in candidates]


def _test_deletion(fit: Fit, term: int, covariance: Covariance) -> WaldTest:
    """Make the Wald test that the columns of the other terms are enough."""
    hypothesis = only_columns(fit, np.flatnonzero(fit.design.assign != term + 1))
    return wald_test(fit, fit.design.terms.labels[term], Restrictions.of(fit, hypothesis), covariance)


# Adding terms.


def additions(models: Candidates[AnyFit], fit: Fit, upper: Terms, candidates: Sequence[Term]) -> list[Change]:
    """Return the change from adding each of these terms.

    Each deviance comes from fitting the larger model. Finding RSS as the old RSS − SS would lose digits if it is small.
    """
    scores: dict[Term, Score] = {}
    for batch in _batches(models, fit, upper, candidates):
        scores |= _score_batch(models, fit.design.terms, upper, batch)
    before = fit.score
    changes = []
    for term in candidates:
        after = scores[term]
        if after.parameters <= before.parameters:  # The term is aliased.
            after = before
        elif after.root_deviance > before.root_deviance and after.misfit > before.misfit:  # That is rounding error.
            after = before._replace(parameters=after.parameters)
        changes.append(Change(":".join(term), after, after.root_gain_over(before)))
    return changes


def _batches(models: Candidates[AnyFit], fit: Fit, upper: Terms, candidates: Sequence[Term]) -> Iterator[list[Term]]:
    """Yield sets of candidates to fit together, so that memory follows the largest candidate and not their number."""
    terms = fit.design.terms
    design = models.design.with_terms(with_added(terms, upper, candidates))
    widths = dict(zip(map(frozenset, design.terms.terms), design.widths))
    widest = max(candidates, key=lambda term: widths[frozenset(term)])
    if (columns := sum(fit.design.widths) + widths[frozenset(widest)]) > MAX_COLUMNS:
        raise DataError(
            f"With {':'.join(widest)} the model would have {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Merge levels, or leave that term out of the scope."
        )
    present: set[frozenset[str]] = term_keys(terms) | ({frozenset()} if terms.intercept or terms.absorbed else set())

    def has_margins(term: Term) -> bool:
        """Return whether the model has the term's margins. If not, its coding depends on the rest of the batch."""
        return all(frozenset(term) - {text} in present for text in term if text in design.factors)

    can_share = fit.deviance_is_rss and all(map(has_margins, terms.terms))
    capacity = min(SHARED_COLUMNS, fit.df_residual) if can_share else 0
    batch: list[Term] = []
    used = 0
    for term in candidates:
        width = widths[frozenset(term)] if has_margins(term) else capacity + 1
        if batch and used + width > capacity:
            yield batch
            batch = []
            used = 0
        batch.append(term)
        used += width
    yield batch


def _score_batch(models: Candidates[AnyFit], terms: Terms, upper: Terms, batch: list[Term]) -> dict[Term, Score]:
    """Return the score of the model with each of these terms alone added."""
    if len(batch) > 1:
        with suppress(DataError):  # Candidates may be nearly dependent on one another, and yet each is fine alone.
            wide = models.fit(with_added(terms, upper, batch))
            if wide.solution.has_exact_aliases:  # A column that is only nearly aliased may count when added alone.
                return _scores_from_triangle(wide, terms, batch)
    return {term: models.fit(with_added(terms, upper, [term])).score for term in batch}


def _scores_from_triangle(wide: Fit, terms: Terms, batch: list[Term]) -> dict[Term, Score]:
    """Return the score of `terms` with each term of the batch added, from a least-squares fit that has them all."""
    number = {frozenset(term): i for i, term in enumerate(wide.design.terms.terms, 1)}
    assign = wide.design.assign
    in_model = np.isin(assign, [0, *(number[key] for key in term_keys(terms))])
    scores = {}
    for term in batch:
        root_rss, rank = wide.solution.submodel(np.flatnonzero(in_model | (assign == number[frozenset(term)])))
        scores[term] = least_squares_score(wide.nobs, rank + wide.solution.absorbed_rank, root_rss)
    return scores


def _test_addition(small: Fit, large: Fit, term: Term, covariance: Covariance) -> WaldTest:
    """Make the Wald test, in the larger fit, of what the term adds to the smaller."""
    tested = restrictions(small, large) if large.parameters > small.parameters else None
    return wald_test(large, ":".join(term), tested or Restrictions(np.empty((0, 1)), np.empty((0, 0))), covariance)


# The table.


def _deviance_tests(fit: Fit, changes: Sequence[Change], larger: Iterable[Fit]) -> dict[str, Array]:
    """Return the statistic and the p-value of each change.

    If the dispersion is known, χ² is the change in −2·loglik. If not, F = (Δdeviance / Δp) / φ, with the dispersion
    φ of the `larger` of the two models. R takes deviance / df for φ, which is far too small for sparse counts.
    """
    before = fit.score
    parameters, root_deviance, misfit = np.array([change.score for change in changes], float).reshape(-1, 3).T
    df = np.abs(parameters - before.parameters)
    with np.errstate(all="ignore"):
        if math.isinf(fit.test_df):
            chi_squared = np.where(df > 0, np.abs(misfit - before.misfit), 0.0)
            return {"LRT": chi_squared, "Pr(>Chi)": f_p_value(chi_squared / df, df, math.inf)}
        if fit.deviance_is_rss:  # The scores give φ, with no need of the larger fits.
            larger_df = fit.test_df - np.maximum(parameters - before.parameters, 0)
            sigma = np.minimum(root_deviance, before.root_deviance) / np.sqrt(larger_df)
        else:
            sigma, larger_df = np.reshape([(large.sigma, large.test_df) for large in larger], (-1, 2)).T
        f = (np.array([change.root_change for change in changes]) / sigma) ** 2 / df
    f[df == 0] = np.nan
    return {"F value": f, "Pr(>F)": f_p_value(f, df, larger_df)}


def _report(
    title: str,
    fit: Fit,
    changes: Sequence[Change],
    larger: Iterable[Fit],
    k: float,
    covariance: Covariance,
    wald_tests: Iterator[WaldTest],
) -> AnovaTable:
    """Return the table, with a row for the fit and for each change. Only a robust covariance makes the `wald_tests`."""
    scores = [fit.score, *(change.score for change in changes)]
    columns: dict[str, Array] = {}
    columns["Df"] = np.array([np.nan, *(abs(score.parameters - fit.parameters) for score in scores[1:])])
    with np.errstate(over="ignore"):
        deviances = np.square([score.root_deviance for score in scores])
        if fit.deviance_is_rss:
            columns["Sum of Sq"] = np.square([np.nan, *(change.root_change for change in changes)])
    if deviances_compare(fit):
        columns["RSS" if fit.deviance_is_rss else "Deviance"] = deviances
    else:
        columns["2 x log-lik."] = twice_loglik(fit, scores)
    if not math.isnan(fit.score.misfit):  # A quasi family has no likelihood.
        columns["AIC"] = np.array([score.aic(k) for score in scores])

    notes = absorbed_notes(fit)
    if covariance.is_robust:
        made = list(wald_tests)
        tests = {name: column[:, 0] for name, column in wald_columns(fit, made, covariance, "F value").items()}
        notes += [wald_note(fit), *covariance.notes, *(note for test in made for note in test.notes)]
    else:
        tests = _deviance_tests(fit, changes, larger)
        notes += [] if deviances_compare(fit) else [LIKELIHOOD_NOTE]
    columns |= {name: np.append(np.nan, column) for name, column in tests.items()}
    table = pd.DataFrame(columns, labels(["<none>", *(change.name for change in changes)]))
    return AnovaTable(table, [Title(title), "", "Model:", wrap_code(fit.design.terms.text)], notes)
