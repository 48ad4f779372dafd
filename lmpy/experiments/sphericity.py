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
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.linalg
from scipy import special

from lmpy.common.blas import Array, matmul, norms, solve_triangle
from lmpy.common.errors import DataError, LmpyError, count, first_few
from lmpy.common.numerals import format_numbers
from lmpy.data.labels import labels
from lmpy.experiments.strata import Strata, Stratum, positive_rows
from lmpy.experiments.subjects import Subjects
from lmpy.experiments.tables import of_type
from lmpy.fit.least_squares import problem
from lmpy.inference.distributions import f_p_value
from lmpy.report.layout import Grid, Part, Title
from lmpy.report.printable import Result
from lmpy.report.tables import format_p_values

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
        table = self.table
        digits = digits or 4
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


def sphericity(strata: Strata, kind: int | str) -> Sphericity:
    """Test and correct the terms of each stratum within subjects, with sums of squares of this type."""
    fit = strata.fit.univariate("sphericity()")
    subjects = Subjects.of(of_type(strata, kind))
    _require_complete(subjects)
    z = problem(fit.design, fit.frame())
    table: dict[str, list[float]] = {}
    for stratum, contrasts in zip(subjects.within, subjects.contrasts()):
        if not stratum.effects:
            continue
        _require_own_stratum(subjects, stratum, contrasts.shape[1])
        coef = np.zeros((z.columns, 1))
        coef[stratum.kept] = -solve_triangle(stratum.r[:, stratum.kept], stratum.r[:, -1:])
        coef[-1] = 1.0
        residuals = np.concatenate([matmul(z.dense(block), coef)[:, 0] for block in z.slices(z.columns)])
        totals = np.bincount(subjects.codes * subjects.width + subjects.cells, residuals[positive_rows(fit)])
        table |= _corrected_tests(stratum, matmul(totals.reshape(subjects.size, subjects.width), contrasts))
    return Sphericity(pd.DataFrame(list(table.values()), labels(list(table)), COLUMNS))


def _require_complete(subjects: Subjects) -> None:
    """Refuse the fit unless every subject has every cell, equally often and with one weight."""
    name = subjects.stratum.name
    if not subjects.factors or not any(each.effects for each in subjects.within):
        raise LmpyError(
            f"sphericity() needs a term with a factor that varies within each {name}, and this fit has none. "
            "Write it as in y ~ time + Error(subject/time), with factor(time) for numbers."
        )
    owners, counts = subjects.filled_cells()
    if names := subjects.names(np.bincount(owners, counts == np.bincount(counts).argmax()) < subjects.width):
        raise DataError(
            f"sphericity() needs each {name} to have every level of {':'.join(subjects.factors)}, equally often. "
            f"That fails for {count(len(names), 'subject')}: {first_few(names)}. Fit without the incomplete "
            "subjects, or average the rows of each cell."
        )
    if not subjects.have_one_weight:
        raise DataError(f"sphericity() needs weights that are constant within each {name}.")


def _require_own_stratum(subjects: Subjects, stratum: Stratum, contrasts: int) -> None:
    """Refuse a stratum that pools the contrasts of several terms, which would each get the ε of the others."""
    design = subjects.strata.fit.design
    columns = subjects.varying_columns(stratum.variables or subjects.factors)
    terms = [term for label, term in zip(design.terms.labels, design.terms.terms) if label in stratum.effects]
    is_pooled = any(subjects.varying_columns(term) != columns for term in terms if set(term) <= design.factors.keys())
    if is_pooled or stratum.dimension != subjects.size * contrasts:
        raise DataError(
            f"The stratum {stratum.name} is not one term's contrasts within each {subjects.stratum.name}. "
            f"For sphericity(), write {subjects.error_term(subjects.factors)}."
        )


def _corrected_tests(stratum: Stratum, residuals: Array) -> dict[str, list[float]]:
    """Return a row for each term of the stratum, given the residuals of each subject's contrasts."""
    q = residuals.shape[1]
    length = stratum.residual_lengths[0]
    if not stratum.residual_df or not length:
        return {term: [math.nan] * len(COLUMNS) for term in stratum.effects}
    n = stratum.residual_df / q
    roots = scipy.linalg.svdvals(residuals)
    shares = (roots / np.hypot.reduce(roots)) ** 2
    gg = 1 / (q * np.sum(shares**2))
    with np.errstate(all="ignore"):
        hf = _huynh_feldt(gg, q, n)
        log_w = np.sum(np.log(q * shares)) if n >= q else math.nan
    rows = {}
    for term, effects in stratum.effects.items():
        df = np.array([len(effects), stratum.residual_df])
        f = (norms(effects)[0] / length) ** 2 * df[1] / df[0]
        p_gg, p_hf = (float(f_p_value(f, *(np.minimum(epsilon, 1.0) * df))) for epsilon in (gg, hf))
        rows[term] = [math.exp(log_w), _mauchly_p_value(log_w, q, n), gg, p_gg, hf, p_hf]
    return rows


def _huynh_feldt(gg: float, q: int, n: float) -> float:
    """Return Huynh and Feldt's ε, given Greenhouse and Geisser's."""
    if q == 1:
        return 1.0
    return ((n + 1) * q * gg - 2) / (q * max(n - q * gg, 0.0)) if n > 1 else math.nan


def _mauchly_p_value(log_w: float, q: int, n: float) -> float:
    """Return the p-value of Mauchly's W.

    −n·ρ·log(W) is nearly χ² on q(q + 1)/2 − 1 df. Box's series adds ω times the change that 4 more df make.
    """
    if q == 1 or math.isnan(log_w):
        return math.nan
    rho = 1 - (2 * q * q + q + 2) / (6 * q * n)
    omega = (q + 2) * (q - 1) * (q - 2) * (2 * q**3 + 6 * q * q + 3 * q + 2) / (288 * (n * q * rho) ** 2)
    df = q * (q + 1) / 2 - 1
    statistic = max(-n * rho * log_w, 0.0)
    first = special.chdtrc(df, statistic)
    second = special.chdtrc(df + 4, statistic)
    return float(min(first + omega * (second - first), 1.0))
