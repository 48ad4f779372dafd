"""Sphericity: whether a term's contrasts within subjects have equal variances and no correlation, as its F assumes.

Each subject's residuals in a stratum are q orthonormal contrasts of its cells. Their covariance, on n degrees of
freedom, has the eigenvalues λ, which are all equal under sphericity.

| statistic                | formula                            |
|--------------------------|------------------------------------|
| Mauchly's W              | Π λ / mean(λ)^q                    |
| Greenhouse–Geisser's ε   | (Σ λ)² / (q·Σ λ²)                  |
| Huynh–Feldt's ε          | ((n + 1)·q·ε − 2) / (q·(n − q·ε))  |

The last is Lecoutre's form, which allows for groups of subjects. A corrected test multiplies both df of F by ε, or by
1 if that is less.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.linalg
from scipy import special

from lmpy.columns.labels import labels
from lmpy.columns.values import Value
from lmpy.design.design import factor_of
from lmpy.errors import DataError, LmpyError, count, first_few
from lmpy.fit.fitting import problem
from lmpy.inference.distributions import f_p_value
from lmpy.inference.singletons import lies_within
from lmpy.linalg.blas import Array, matmul, norms, solve_triangle
from lmpy.numerals import format_numbers
from lmpy.report.layout import Grid, Part, Title
from lmpy.report.printable import Result
from lmpy.report.tables import format_p_values
from lmpy.variance.strata import INTERCEPT, WITHIN, Strata, Stratum, grouped, positive_rows

COLUMNS = ["Mauchly W", "p-value", "GG eps", "Pr(>F[GG])", "HF eps", "Pr(>F[HF])"]


@dataclass(repr=False, eq=False)
class Sphericity(Result):
    """Mauchly's tests, and the F tests corrected for a lack of sphericity.

    Attributes
    ----------
    table : DataFrame
        A row for each within-subject term: `Mauchly W` and its `p-value`, then `GG eps` and `Pr(>F[GG])` for
        Greenhouse and Geisser's correction, and `HF eps` and `Pr(>F[HF])` for Huynh and Feldt's. A factor of two
        levels is always spherical, so it has no `p-value`. With too few subjects there is no W either.

    Examples
    --------
    >>> import lmpy
    >>> fit = lmpy.aov("uptake ~ Type * Treatment * factor(conc) + Error(Plant)", lmpy.datasets.load("co2"))
    >>> fit.sphericity().table.loc["factor(conc)", ["GG eps", "HF eps"]].round(3).tolist()
    [0.489, 0.804]
    """

    table: pd.DataFrame

    def _report(self, digits: int | None) -> list[Part]:
        table, digits = self.table, digits or 4
        cells = [
            format_p_values(column, digits) if j % 2 else format_numbers(column, digits)
            for j, column in enumerate(table.to_numpy().T)
        ]
        parts: list[Part] = [Title("Mauchly tests of sphericity, and corrected F tests"), ""]
        parts.append(Grid(COLUMNS, list(table.index), cells))
        parts.append("GG: Greenhouse-Geisser. HF: Huynh-Feldt, whose eps counts as 1 where it is more.")
        if table["Mauchly W"].isna().any():
            parts.append("Mauchly's test needs as many residual df between subjects as there are contrasts.")
        return parts


def sphericity(strata: Strata) -> Sphericity:
    """The tests and corrections for the terms of each stratum within subjects."""
    fit, rows = strata.fit.univariate("sphericity()"), positive_rows(strata.fit)
    errors = [each for each in strata.strata if each.name != INTERCEPT]
    values = {text: fit.frame().variables[text] for text in fit.design.factors} | strata.variables
    values = {text: value.take(rows) for text, value in values.items()}
    last = _subject_stratum(errors, values, fit.nobs)
    subject, within = errors[last], errors[last + 1 :]
    subjects = _codes(values, subject.variables, fit.nobs)

    named = [text for each in within for text in each.variables]
    named += list(fit.design.factors) if within and within[-1].name == WITHIN and within[-1].effects else []
    repeated = [text for text in dict.fromkeys(named) if not lies_within(subjects, factor_of(values[text]).codes)]
    if not repeated or not any(each.effects for each in within):
        raise LmpyError(
            f"sphericity() needs a term with a factor that varies within each {subject.name}, and this fit has none. "
            "Write it as in y ~ time + Error(subject/time), with factor(time) for numbers."
        )
    cells = _codes(values, repeated, fit.nobs)
    _require_complete(values, subject, subjects, repeated, cells)
    weights = fit.frame().weights
    if weights is not None and not lies_within(subjects, weights[rows]):
        raise DataError(f"sphericity() needs weights that are constant within each {subject.name}.")

    z = problem(fit.design, fit.frame())
    table: dict[str, list[float]] = {}
    size, width = subjects.max() + 1, cells.max() + 1
    for stratum, contrasts in zip(within, _contrasts(within, values, repeated, cells)):
        if not stratum.effects:
            continue
        if stratum.dimension != size * contrasts.shape[1]:
            raise DataError(
                f"The stratum {stratum.name} is not a set of contrasts within each {subject.name}. For sphericity(), "
                f"write Error({subject.name}/({' * '.join(repeated)})), or average the rows of each cell."
            )
        coef = np.zeros((z.columns, 1))
        coef[stratum.kept], coef[-1] = -solve_triangle(stratum.r[:, stratum.kept], stratum.r[:, -1:]), 1.0
        residuals = np.concatenate([matmul(z.dense(block), coef)[:, 0] for block in z.slices(z.columns)])[rows]
        totals = np.bincount(subjects * width + cells, residuals).reshape(size, width)
        table |= _corrected_tests(stratum, matmul(totals, contrasts))
    return Sphericity(pd.DataFrame(list(table.values()), labels(list(table)), COLUMNS))


def _codes(values: dict[str, Value], variables: Sequence[str], rows: int) -> Array:
    """The number of each row's combination of these variables, among those that occur."""
    return grouped([factor_of(values[text]) for text in variables], rows).codes.astype(np.intp)


def _subject_stratum(errors: list[Stratum], values: dict[str, Value], rows: int) -> int:
    """The first, unless it only groups the subjects, as in Error(school/pupil/time)."""
    last = 0
    for inner in errors[1:]:
        outer = errors[last].variables
        added = [text for text in inner.variables if text not in outer]
        if not added or not lies_within(_codes(values, added, rows), _codes(values, outer, rows)):
            break
        last += 1
    return last


def _require_complete(
    values: dict[str, Value], subject: Stratum, subjects: Array, repeated: list[str], cells: Array
) -> None:
    """Every subject must have every cell, and equally often."""
    width = cells.max() + 1
    pairs, counts = np.unique(subjects * width + cells, return_counts=True)
    incomplete = np.flatnonzero(np.bincount(pairs // width, counts == np.bincount(counts).argmax()) < width)
    if len(incomplete):
        first_rows = np.unique(subjects, return_index=True)[1][incomplete]
        factors = [factor_of(values[text]) for text in subject.variables]
        names = (":".join(each.levels[each.codes[row]] for each in factors) for row in first_rows)
        raise DataError(
            f"sphericity() needs each {subject.name} to have every level of {':'.join(repeated)}, equally often. "
            f"That fails for {count(len(incomplete), 'subject')}: {first_few(names)}. Fit without the incomplete "
            "subjects, or average the rows of each cell."
        )


def _contrasts(within: list[Stratum], values: dict[str, Value], repeated: list[str], cells: Array) -> Iterator[Array]:
    """For each stratum, the orthonormal contrasts of the cells that its term adds to those before it."""
    one_each = np.unique(cells, return_index=True)[1]
    width = len(one_each)
    left = scipy.linalg.null_space(np.ones((1, width)))
    for stratum in within:
        columns = np.eye(width)
        if stratum.name != WITHIN:
            term = grouped([values[text].take(one_each) for text in stratum.variables if text in repeated], width)
            columns = 1.0 * (term.codes[:, None] == np.arange(term.groups))
            if term.values is not None:
                columns = (columns[:, :, None] * term.values[:, None, :]).reshape(width, -1)
        found = 0
        if left.size:
            axes, sizes, _ = scipy.linalg.svd(matmul(left.T, columns / np.maximum(norms(columns), 1e-300)))
            left, found = matmul(left, axes), int(np.sum(sizes > 1e-10))
        yield left[:, :found]
        left = left[:, found:]


def _corrected_tests(stratum: Stratum, residuals: Array) -> dict[str, list[float]]:
    """A row for each term of the stratum, given the residuals of each subject's contrasts."""
    q, length = residuals.shape[1], stratum.residual_lengths[0]
    if not stratum.residual_df or not length:
        return {term: [math.nan] * len(COLUMNS) for term in stratum.effects}
    n, roots = stratum.residual_df / q, scipy.linalg.svdvals(residuals)
    shares = (roots / np.hypot.reduce(roots)) ** 2
    gg = 1 / (q * np.sum(shares**2))
    with np.errstate(all="ignore"):
        hf = 1.0 if q == 1 else ((n + 1) * q * gg - 2) / (q * max(n - q * gg, 0.0)) if n > 1 else math.nan
        log_w = np.sum(np.log(q * shares)) if n >= q else math.nan
    rows = {}
    for term, effects in stratum.effects.items():
        df = np.array([len(effects), stratum.residual_df])
        f = (norms(effects)[0] / length) ** 2 * df[1] / df[0]
        p_gg, p_hf = (float(f_p_value(f, *(np.minimum(epsilon, 1.0) * df))) for epsilon in (gg, hf))
        rows[term] = [math.exp(log_w), _mauchly_p_value(log_w, q, n), gg, p_gg, hf, p_hf]
    return rows


def _mauchly_p_value(log_w: float, q: int, n: float) -> float:
    """−n·ρ·log(W) is nearly χ² on q(q + 1)/2 − 1 df. Box's series adds ω times the change that 4 more df make."""
    if q == 1 or math.isnan(log_w):
        return math.nan
    rho = 1 - (2 * q * q + q + 2) / (6 * q * n)
    omega = (q + 2) * (q - 1) * (q - 2) * (2 * q**3 + 6 * q * q + 3 * q + 2) / (288 * (n * q * rho) ** 2)
    df, statistic = q * (q + 1) / 2 - 1, max(-n * rho * log_w, 0.0)
    first, second = special.chdtrc(df, statistic), special.chdtrc(df + 4, statistic)
    return float(min(first + omega * (second - first), 1.0))
