"""Comparing nested fits to the same rows: `anova(fit0, fit1, ...)`.

>>> from lmpy import anova, datasets, lm
>>> houses = datasets.load("whiteside")
>>> table = anova(lm("Gas ~ Insul + Temp", houses), lm("Gas ~ Insul * Temp", houses)).table
>>> table["RSS"].round(3).tolist()
[6.77, 5.425]

So the interaction has F = ((6.770 − 5.425) / 1) / (5.425 / 52) = 12.9. Another kind of fit has deviances in place of
RSS, and a χ² test if its dispersion is known.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations, pairwise

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import DataError, LmpyError, warn
from lmpy.covariance.covariance import Covariance
from lmpy.data.labels import labels
from lmpy.fit.fit import Fit, Score
from lmpy.inference.anova_table import AnovaTable
from lmpy.inference.distributions import f_p_value
from lmpy.report.fits import brief
from lmpy.report.layout import Title, wrap_code
from lmpy.variance import multivariate
from lmpy.variance.by_response import table_of_tests
from lmpy.variance.by_term import TITLE, bound_notes, refuse_test
from lmpy.variance.nesting import is_nested, restrictions
from lmpy.variance.wald import no_test, refuse_multivariate, wald_columns, wald_note, wald_test

LIKELIHOOD_NOTE = "Each model has its own estimate of theta, so the tests compare likelihoods and not deviances."


def deviances_compare(fit: Fit) -> bool:
    """Return whether the deviances of two such fits are on one scale.

    They are not if the likelihood has a parameter that is no dispersion, such as the negative binomial's θ.
    """
    return math.isfinite(fit.test_df) or not fit.variance_parameters


def twice_loglik(fit: Fit, scores: Sequence[Score]) -> Array:
    """Return 2·loglik for each of the scores of some refits."""
    return 2 * fit.logliks[0] + fit.score.misfit - np.array([score.misfit for score in scores])


def _same_labels(a: pd.Index, b: pd.Index) -> bool:
    """Return whether two fits' rows have the same labels, in any order."""
    return a.equals(b) or bool(a.isin(b).all())


def check_same_rows(fits: Sequence[Fit]) -> None:
    """Raise an error unless all the fits have the same rows, responses and weights."""
    for (i, a), (j, b) in combinations(enumerate(fits, 1), 2):
        both = f"Models {i} and {j}"
        other_labels = a.has_rows and b.has_rows and not _same_labels(a.frame().index, b.frame().index)
        if a.totals.rows != b.totals.rows or other_labels:
            raise DataError(
                f"{both} were fitted to different rows ({a.totals.rows:,} and {b.totals.rows:,} of them). "
                "Drop the rows with missing values first, and give both the same subset."
            )
        if a.totals.checksum != b.totals.checksum:
            misfits = "sums of squares" if a.deviance_is_rss else "likelihoods"
            raise DataError(f"{both} have different responses or weights, so their {misfits} do not compare.")


def _difference_in_df_is_exact(a: Fit, b: Fit) -> bool:
    """Return whether the df between two fits are exact. They are if both absorb the same factors, even as bounds."""
    same_factors = set(a.design.terms.absorbed_labels) == set(b.design.terms.absorbed_labels)
    return same_factors or (a.df_is_exact and b.df_is_exact)


def _pairs(fits: Sequence[Fit]) -> list[list[int]]:
    """Return the positions of each two neighbours, with the smaller model first."""
    return [sorted(pair, key=lambda i: -fits[i].df_residual) for pair in pairwise(range(len(fits)))]


def _untestable(fits: Sequence[Fit], largest: Fit) -> tuple[Array, list[str]]:
    """Return which rows of a comparison have no test, and notes that say why.

    A test needs one of its two fits to be nested in the other, and both in the largest, which gives the variance.
    """
    largest_index = next(i for i, fit in enumerate(fits) if fit is largest)
    reasons = {}

    @cache
    def nested(i: int, j: int) -> bool:
        answer = fits[i] is fits[j] or is_nested(fits[i], fits[j])
        if answer is None:
            reasons[i, j] = f"Model {i + 1} cannot be shown to be nested in model {j + 1} without matching rows"
        elif not answer:
            reasons[i, j] = f"Model {i + 1} is not nested in model {j + 1}"
        elif not _difference_in_df_is_exact(fits[i], fits[j]):
            reasons[i, j] = f"The df between models {i + 1} and {j + 1} are not exact with so many absorbed levels"
        return (i, j) not in reasons

    untestable = np.array(
        [False, *(not (nested(small, large) and nested(large, largest_index)) for small, large in _pairs(fits))]
    )
    test = "a test" if math.isinf(largest.test_df) else "an F test"
    notes = [f"{reason}, so {test} is left out." for reason in reasons.values()]
    if notes:
        advice = "Add the smaller model's terms to the larger, or compare the models by AIC."
        warn(" ".join([*notes, advice] if any("nested" in note for note in notes) else notes))
    return untestable, notes


def _robust_covariances(fits: Sequence[Fit], covariance_of: Callable[[int], Covariance]) -> dict[int, Covariance]:
    """Return the covariance of the larger fit of each pair, by its position, or none if the tests are classical."""
    covariances = {large: covariance_of(large) for _, large in _pairs(fits)}
    if all(covariance.is_robust for covariance in covariances.values()):
        return covariances
    if any(covariance_of(i).is_robust for i in range(len(fits))):
        raise LmpyError(
            "Some of these fits have a robust or clustered covariance, but a larger one, which gives a test, does not. "
            'Pass that vcov= or cluster= to anova(), or vcov="iid" for the classical tests.'
        )
    return {}


def _wald_tests(
    fits: Sequence[Fit], covariances: dict[int, Covariance], untestable: Array
) -> tuple[dict[str, Array], list[str]]:
    """Return the columns of the Wald test of each fit against the one before, and the notes on them."""
    tests = [no_test(fit) for fit in fits]
    for row, (small, large) in enumerate(_pairs(fits), 1):
        if untestable[row] or fits[small].parameters >= fits[large].parameters:
            continue
        tested = restrictions(fits[small], fits[large])
        if tested is None:
            raise LmpyError(
                f"Model {large + 1} absorbs effects that model {small + 1} lacks, and absorbed effects have no robust "
                'or clustered test. Write that factor before the | with factor(), or pass vcov="iid".'
            )
        tests[row] = wald_test(fits[large], f"Model {row + 1}", tested, covariances[large])
    named = dict.fromkeys(note for covariance in covariances.values() for note in covariance.notes)
    notes = [wald_note(fits[0]), *named, *(note for test in tests for note in test.notes)]
    return wald_columns(fits[0], tests, min(covariances.values(), key=lambda covariance: covariance.df)), notes


def _falls(values: Array) -> Array:
    """Return how far each row is below the one before it. The first is NaN."""
    return 0.0 - np.diff(values, axis=0, prepend=np.nan)


def _deviance_tests(fits: Sequence[Fit], largest: Fit, untestable: Array) -> dict[str, Array]:
    """Return the columns of the classical test of each fit against the one before.

    If the dispersion φ is known, χ² is the change in −2·loglik. If not, F = (Δdeviance / Δdf) / φ of the largest fit.
    """
    df = _falls(np.array([[fit.df_residual] for fit in fits]))
    is_known = math.isinf(largest.test_df)
    with np.errstate(all="ignore"):
        if is_known:
            f = _falls(np.array([-2 * fit.logliks for fit in fits])) / df
        else:
            f = _falls(np.array([fit.deviances for fit in fits])) / df / largest.sigmas**2
        f[(f < 0) & (f > -1e-9)] = 0.0  # A term with no effect can seem, by rounding, to make the fit worse.
        f[(df == 0) | (f < 0) | untestable[:, None]] = np.nan
    p_values = f_p_value(f, np.abs(df), largest.test_df)
    return {"Pr(>Chi)": p_values} if is_known else {"F": f, "Pr(>F)": p_values}


def _deviance_columns(fits: Sequence[Fit]) -> dict[str, Array]:
    """Return each fit's residual df and deviance, and their falls from the fit before, under R's names."""
    df = np.array([[fit.df_residual] for fit in fits])
    deviances = np.array([fit.deviances for fit in fits])
    if fits[0].deviance_is_rss:
        return {"Res.Df": df, "RSS": deviances, "Df": _falls(df), "Sum of Sq": _falls(deviances)}
    if not deviances_compare(fits[0]):
        twice = np.array([2 * fit.logliks for fit in fits])
        return {"Resid. Df": df, "2 x log-lik.": twice, "Df": _falls(df), "LR stat.": _falls(-twice)}
    return {"Resid. Df": df, "Resid. Dev": deviances, "Df": _falls(df), "Deviance": _falls(deviances)}


def _heading(fits: Sequence[Fit]) -> list[str]:
    """Return the title, and a line with the formula of each fit."""
    title = TITLE if fits[0].deviance_is_rss else Title("Analysis of Deviance Table")
    width = len(str(len(fits)))
    formulas = [wrap_code(brief(fit.design.terms.text)) for fit in fits]
    return [title, "", *(f"Model {i:>{width}}: {formula}" for i, formula in enumerate(formulas, 1))]


def compare(fits: Sequence[Fit], test: str | None, covariance_of: Callable[[int], Covariance]) -> AnovaTable:
    """Test each fit against the one before, by the change in deviance.

    `covariance_of` gives the covariance of the fit at a position. A robust one makes each test a Wald test.
    """
    check_same_rows(fits)
    rows = [str(i) for i in range(1, len(fits) + 1)]
    largest = min(fits, key=lambda fit: fit.df_residual)
    if not largest.is_multivariate:
        refuse_test(test)
    covariances = _robust_covariances(fits, covariance_of)
    if covariances:
        refuse_multivariate(largest, test)
    untestable, notes = _untestable(fits, largest)
    notes += bound_notes(*fits)

    if largest.is_multivariate and test != "F":
        steps = [fit.weighted_step("MANOVA") for fit in fits]
        table = multivariate.by_model(steps, largest.weighted_step("MANOVA"), test or "Pillai", untestable)
        return AnovaTable(table.set_axis(labels(rows)), _heading(fits), notes)
    if covariances:
        tests, wald_notes = _wald_tests(fits, covariances, untestable)
        notes += wald_notes
    else:
        tests = _deviance_tests(fits, largest, untestable)
        notes += [] if deviances_compare(largest) else [LIKELIHOOD_NOTE]
    return table_of_tests(largest, _deviance_columns(fits) | tests, rows, _heading(fits), notes, level="model")
