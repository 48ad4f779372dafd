"""Comparing nested fits to the same rows: `anova(fit0, fit1, ...)`.

>>> from lmpy import anova, datasets, lm
>>> houses = datasets.load("whiteside")
>>> table = anova(lm("Gas ~ Insul + Temp", houses), lm("Gas ~ Insul * Temp", houses)).table
>>> table["RSS"].round(3).tolist()
[6.77, 5.425]

So the interaction has F = ((6.770 − 5.425) / 1) / (5.425 / 52) = 12.9.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations, pairwise

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import DataError, LmpyError, warn
from lmpy.covariance.covariance import Covariance
from lmpy.data.labels import labels
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.inference.anova_table import AnovaTable
from lmpy.report.fits import brief
from lmpy.report.layout import wrap_code
from lmpy.variance import multivariate
from lmpy.variance.by_response import ResponseTests, compare_each, long_table
from lmpy.variance.by_term import TITLE, bound_notes, refuse_test
from lmpy.variance.nesting import is_nested, restrictions
from lmpy.variance.wald import WALD_NOTE, refuse_multivariate, wald_test


def _same_labels(a: pd.Index, b: pd.Index) -> bool:
    return a.equals(b) or bool(a.isin(b).all())


def check_same_rows(fits: Sequence[LeastSquaresFit]) -> None:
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
            raise DataError(f"{both} have different responses or weights, so their sums of squares do not compare.")


def _difference_in_df_is_exact(a: LeastSquaresFit, b: LeastSquaresFit) -> bool:
    """Where the df are only bounds, their difference is still exact if the same factors are absorbed."""
    same_factors = set(a.design.terms.absorbed_labels) == set(b.design.terms.absorbed_labels)
    return same_factors or (a.df_is_exact and b.df_is_exact)


def _pairs(fits: Sequence[LeastSquaresFit]) -> list[list[int]]:
    """Return the positions of each two neighbours, with the smaller model first."""
    return [sorted(pair, key=lambda i: -fits[i].df_residual) for pair in pairwise(range(len(fits)))]


def _untestable(fits: Sequence[LeastSquaresFit], largest: LeastSquaresFit) -> tuple[Array, list[str]]:
    """Which rows of a comparison have no F test, and why.

    A test needs one of its two fits to be nested in the other, and both in the largest, which gives the variance.
    """
    largest_index, reasons = next(i for i, fit in enumerate(fits) if fit is largest), {}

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
    notes = [f"{reason}, so an F test is left out." for reason in reasons.values()]
    if notes:
        advice = "Add the smaller model's terms to the larger, or compare the models by AIC."
        warn(" ".join([*notes, advice] if any("nested" in note for note in notes) else notes))
    return untestable, notes


def _robust_covariances(
    fits: Sequence[LeastSquaresFit], covariance_of: Callable[[int], Covariance]
) -> dict[int, Covariance]:
    """Return the covariance of the larger fit of each pair, by its position, or none if the tests are classical."""
    covariances = {large: covariance_of(large) for _, large in _pairs(fits)}
    if all(each.is_robust for each in covariances.values()):
        return covariances
    if any(covariance_of(i).is_robust for i in range(len(fits))):
        raise LmpyError(
            "Some of these fits have a robust or clustered covariance, but a larger one, which gives a test, does not. "
            'Pass that vcov= or cluster= to anova(), or vcov="iid" for the classical tests.'
        )
    return {}


def _wald_tests(
    fits: Sequence[LeastSquaresFit], covariances: dict[int, Covariance], untestable: Array
) -> tuple[Array, Array, list[str]]:
    """Return F and its p-value for each fit against the one before and for each response, and the notes on them."""
    f, p = np.full((2, len(fits), len(fits[0].design.responses)), np.nan)
    notes = [WALD_NOTE, *dict.fromkeys(note for each in covariances.values() for note in each.notes)]
    for row, (small, large) in enumerate(_pairs(fits), 1):
        if untestable[row] or fits[small].parameters >= fits[large].parameters:
            continue
        if (tested := restrictions(fits[small], fits[large])) is None:
            raise LmpyError(
                f"Model {large + 1} absorbs effects that model {small + 1} lacks, and absorbed effects have no robust "
                'or clustered test. Write that factor before the | with factor(), or pass vcov="iid".'
            )
        f[row], p[row], _, reasons = wald_test(fits[large], f"Model {row + 1}", tested, covariances[large])
        notes += reasons
    return f, p, notes


def compare(
    fits: Sequence[LeastSquaresFit], test: str | None, covariance_of: Callable[[int], Covariance]
) -> AnovaTable:
    """Test each fit against the one before: F = (ΔRSS / Δdf) / σ², with σ from the largest fit.

    `covariance_of` gives the covariance of the fit at a position. A robust one makes F a Wald test.
    """
    check_same_rows(fits)
    width = len(str(len(fits)))
    heading = [
        TITLE,
        "",
        *(f"Model {i:>{width}}: {wrap_code(brief(f.design.terms.text))}" for i, f in enumerate(fits, 1)),
    ]
    index = labels([str(i) for i in range(1, len(fits) + 1)])
    largest = min(fits, key=lambda fit: fit.df_residual)
    if not largest.is_multivariate:
        refuse_test(test)
    covariances = _robust_covariances(fits, covariance_of)
    if covariances:
        refuse_multivariate(largest, test)
    untestable, notes = _untestable(fits, largest)
    notes += bound_notes(*fits)
    if largest.is_multivariate and test != "F":
        table = multivariate.by_model(fits, largest, test or "Pillai", untestable)
        return AnovaTable(table.set_axis(index), heading, notes)

    columns = compare_each(fits, largest, untestable)
    if covariances:
        columns["F"], columns["Pr(>F)"], wald_notes = _wald_tests(fits, covariances, untestable)
        notes += wald_notes
    if largest.is_multivariate:
        table = long_table(columns, largest.design.response_names, list(index), "model")
        return ResponseTests(table, [*heading, ""], notes, _rows=len(fits))
    return AnovaTable(pd.DataFrame({name: column[:, 0] for name, column in columns.items()}, index), heading, notes)
