"""Tests in mixed models: an F test of each fixed term, and likelihood-ratio tests between models.

>>> from lmpy import anova, datasets, lmer
>>> sleep = datasets.load("sleepstudy")
>>> fit = lmer("Reaction ~ Days + (Days | Subject)", sleep)
>>> fit.anova().table[["NumDF", "DenDF", "F value"]].round(2)
      NumDF  DenDF  F value
Days      1   17.0    45.85
>>> anova(lmer("Reaction ~ Days + (1 | Subject)", sleep), fit).table["Chisq"].round(2).tolist()
[nan, 42.14]
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from lmpy.common.blas import Array, norms
from lmpy.common.errors import LmpyError, warn
from lmpy.covariance.covariance import Covariance
from lmpy.data.labels import labels
from lmpy.fit.fit import Fit
from lmpy.inference.anova_table import AnovaTable
from lmpy.inference.distributions import f_p_value
from lmpy.mixed.fit import MixedFit, fit_mixed
from lmpy.mixed.summary import boundary_notes
from lmpy.mixed.terms import Block
from lmpy.report.layout import Title, wrap_code
from lmpy.variance.by_model import check_same_rows
from lmpy.variance.by_term import type_number
from lmpy.variance.nesting import TOLERANCE, is_nested, row_order
from lmpy.variance.wald import term_tests

# The terms of one fit.


def by_term(fit: MixedFit, kind: int | str, covariance: Covariance) -> AnovaTable:
    """Return the Wald F test of each fixed term. As in lmerTest, its mean square is F·σ².

    Each F is the one that `lm` would give for the whitened rows. For type 2 that is car's, and not lmerTest's.
    """
    number = type_number(kind)
    if number == 1:
        raise LmpyError("A mixed model has no sum of squares to split in sequence. Use anova(type=2) or anova(type=3).")
    tests = term_tests(fit, number, covariance)
    tests.pop("(Intercept)", None)
    rows = [(test.f[0], test.df, test.denominator_df) for test in tests.values()]
    f, numerator, denominator = np.reshape(rows, (-1, 3)).T
    columns = {
        "Sum Sq": f * numerator * fit.sigma**2,
        "Mean Sq": f * fit.sigma**2,
        "NumDF": numerator.astype(int),
        "DenDF": denominator,
        "F value": f,
        "Pr(>F)": f_p_value(f, numerator, denominator),
    }
    title = Title(f"Type {'I' * number} Analysis of Variance Table with Satterthwaite's method")
    return AnovaTable(pd.DataFrame(columns, labels(list(tests))), [title], boundary_notes(fit))


# Several fits.

REFIT_NOTE = "Refitted by maximum likelihood, since REML likelihoods do not compare fixed effects."
VARIANCE_NOTE = "A test of a variance is conservative, because zero is on the boundary of its range."


def by_likelihood(fit: MixedFit) -> MixedFit:
    """Return the same model, fitted by maximum likelihood."""
    frame = fit.frame("anova()")
    return fit_mixed(fit.design, frame, fit.written, False, fit.solver) if fit.reml else fit


def _changes(blocks: Sequence[Block], root_weights: Array, vector: Array) -> Array:
    """Return D·vector, with a column for the change D in the rows' covariance that each variance parameter makes."""
    changes = [np.empty((len(vector), 0))]
    for codes, levels, columns in blocks:
        z = np.linalg.qr(root_weights[:, None] * columns)[0].T  # The same covariances, free of units and origins.
        totals = [np.bincount(codes, column * vector, levels)[codes] for column in z]
        changes += [z[i] * totals[j] + z[j] * totals[i] for i, j in zip(*np.tril_indices(len(z)))]
    return np.column_stack(changes)


def _random_part_is_nested(small: Sequence[Block], large: Sequence[Block], root_weights: Array) -> bool:
    """Return whether the `large` terms can give the rows every covariance that the `small` ones can.

    One matrix is a combination of some others if its products with random vectors are the same combination of theirs.
    """
    vectors = np.random.default_rng(0).normal(size=(3, len(root_weights)))
    wanted, given = (np.vstack([_changes(blocks, root_weights, v) for v in vectors]) for blocks in (small, large))
    basis = np.linalg.qr(given)[0]
    return bool(np.all(norms(wanted - basis @ (basis.T @ wanted)) <= TOLERANCE * norms(wanted)))


def _why_untestable(small: Fit, large: Fit, small_blocks: Sequence[Block], large_blocks: Sequence[Block]) -> str | None:
    """Return what keeps one model from being nested in another, or None if it is nested."""
    order = row_order(small, large)
    if order is None:
        return "their rows cannot be matched"
    if not is_nested(small, large):
        return "the larger lacks some of its fixed effects"
    reordered = [block._replace(codes=block.codes[order], columns=block.columns[order]) for block in small_blocks]
    if not _random_part_is_nested(reordered, large_blocks, large.frame().root_weights):
        return "the larger lacks some of its random effects"
    return None


def by_model(fits: Sequence[Fit], blocks: Sequence[Sequence[Block]], refitted: bool) -> AnovaTable:
    """Test each fit by maximum likelihood against the next smaller one. `blocks` are each fit's random terms."""
    check_same_rows(fits)
    order = sorted(range(len(fits)), key=lambda i: fits[i].parameters + fits[i].variance_parameters)
    ordered = [fits[i] for i in order]
    parameters = np.array([fit.parameters + fit.variance_parameters for fit in ordered])
    loglik = np.array([fit.logliks[0] for fit in ordered])
    df = np.diff(parameters, prepend=np.nan)
    chi_squared = np.maximum(2 * np.diff(loglik, prepend=np.nan), 0.0)

    notes = []
    for row, (i, j) in enumerate(pairwise(order), 1):
        if reason := _why_untestable(fits[i], fits[j], blocks[i], blocks[j]):
            chi_squared[row] = np.nan
            notes.append(f"Model {i + 1} is not nested in model {j + 1}, as {reason}, so a test is left out.")
            warn(f"{notes[-1]} Add the smaller model's terms to the larger, or compare the models by AIC.")
        elif fits[i].variance_parameters < fits[j].variance_parameters:
            notes.append(VARIANCE_NOTE)
    columns = {
        "npar": parameters,
        "AIC": -2 * loglik + 2 * parameters,
        "BIC": -2 * loglik + math.log(fits[0].nobs) * parameters,
        "logLik": loglik,
        "-2*log(L)": -2 * loglik,
        "Chisq": chi_squared,
        "Df": df,
        "Pr(>Chisq)": f_p_value(chi_squared / np.where(df > 0, df, np.nan), df, math.inf),
    }
    heading = [Title("Likelihood-ratio tests"), *[REFIT_NOTE] * refitted, ""]
    heading += [f"Model {i + 1}: {wrap_code(fits[i].design.terms.text)}" for i in order]
    return AnovaTable(pd.DataFrame(columns, labels([str(i + 1) for i in order])), heading, list(dict.fromkeys(notes)))
