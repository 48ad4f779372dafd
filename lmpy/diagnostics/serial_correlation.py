"""Tests of whether each row's error is correlated with those of the rows before it."""

from typing import Literal, TypeAlias

import numpy as np
from scipy import special

from lmpy.common.errors import DataError, LmpyError
from lmpy.design.snapshot import Snapshot
from lmpy.diagnostics.auxiliary import Residuals, f_ratio
from lmpy.diagnostics.durbin_watson import exact_tails, normal_tails
from lmpy.diagnostics.results import HypothesisTest
from lmpy.diagnostics.row_order import row_order
from lmpy.fit.fit import Fit
from lmpy.typing import RowOption

Alternative: TypeAlias = Literal["greater", "two.sided", "less"]
Distribution: TypeAlias = Literal["Chisq", "F"]

# R's p-value is exact for fewer rows than the first. It takes an n × n matrix, which the second keeps small.
EXACT_BY_DEFAULT, MOST_EXACT = 100, 2000


def _series(fit: Fit, purpose: str) -> Residuals:
    residuals = Residuals.of(fit, purpose)
    fit.without_absorbed(purpose, "it is for one series, and taking out group means itself correlates the residuals")
    return residuals


def durbin_watson(
    fit: Fit, snapshot: Snapshot, order_by: RowOption, alternative: Alternative, exact: bool | None
) -> HypothesisTest:
    """d = Σ (eₜ − eₜ₋₁)² / Σ eₜ², for the weighted residuals e."""
    residuals = _series(fit, "dwtest()")
    residuals.require_df(2, "dwtest()")
    if exact and fit.nobs > MOST_EXACT:
        raise LmpyError(
            f"The exact p-value is for at most {MOST_EXACT:,} rows. Leave exact out: with {fit.nobs:,} rows, "
            "the normal approximation is close."
        )
    order, notes = row_order(fit, residuals.used, snapshot, order_by, reversible=True)
    e, solution = residuals.values[order], fit.solution
    d = float(np.sum(np.diff(e) ** 2) / np.sum(e**2))
    q = solution.q_times(residuals.matrix, np.eye(solution.rank))[np.flatnonzero(residuals.used)[order]]
    is_exact = fit.nobs < EXACT_BY_DEFAULT if exact is None else exact
    low, high = exact_tails(d, q) if is_exact else normal_tails(d, q)
    p, claim = {
        "greater": (low, "greater than"),  # A positive correlation makes neighbours alike, and so d small.
        "less": (high, "less than"),
        "two.sided": (min(1.0, 2 * min(low, high)), "not"),
    }[alternative]
    notes = (f"alternative hypothesis: true autocorrelation is {claim} 0", *notes)
    return HypothesisTest("Durbin-Watson test", d, (), p, "DW", fit.design.terms.text, notes)


def breusch_godfrey(fit: Fit, snapshot: Snapshot, lags: int, order_by: RowOption, kind: Distribution) -> HypothesisTest:
    """Regress eₜ on X and eₜ₋₁, …, eₜ₋ₖ, with zeros before the first row. The statistic is n·R², or the lags' F."""
    residuals = _series(fit, "bgtest()")
    residuals.require_df(lags + 1, f"bgtest() of order {lags}")
    order, notes = row_order(fit, residuals.used, snapshot, order_by, reversible=False)
    lagged = np.zeros((fit.nobs, lags))
    for lag in range(1, lags + 1):
        lagged[order[lag:], lag - 1] = residuals.values[order[:-lag]]
    explained, left, rank = residuals.regress_on(lagged)
    if not rank:
        raise DataError("bgtest() has nothing to test, because the predictors determine the lagged residuals.")
    df: tuple[int, ...]
    if kind == "F":
        df = rank, fit.df_residual - rank
        p = special.fdtrc(*df, statistic := f_ratio(explained, left, *df))
    else:
        df = (rank,)
        p = special.chdtrc(rank, statistic := fit.nobs * explained)
    method = f"Breusch-Godfrey test for serial correlation of order up to {lags}"
    return HypothesisTest(method, statistic, df, float(p), "LM test", fit.design.terms.text, notes)
