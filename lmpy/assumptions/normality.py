"""Tests of whether the errors are normal: in the shape of them all, and in the size of the most extreme."""

import numpy as np
import pandas as pd
from scipy import special

from lmpy.assumptions.auxiliary import Residuals, covariance_notes
from lmpy.assumptions.results import HypothesisTest, OutlierTest
from lmpy.common.errors import DataError, count
from lmpy.diagnostics.influence import Influence
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.fit.leverage import leverages

# Royston's approximation to the distribution of W is for no more rows than this.
MOST_SHAPIRO = 5000


def shapiro_wilk(fit: LeastSquaresFit) -> HypothesisTest:
    """Test W = (Σ a·e₍ᵢ₎)² / Σ (e − ē)², for the sorted weighted residuals and a from normal order statistics."""
    from scipy import stats  # It is slow to import.

    residuals = Residuals.of(fit, "shapiro_test()")
    residuals.require_df(2, "shapiro_test()")
    # A row that is fitted exactly says nothing of its error, and many of them would make a spike at zero.
    e = residuals.values[leverages(fit, "shapiro_test()")[1][residuals.used] > 0]
    if not 3 <= len(e) <= MOST_SHAPIRO:
        raise DataError(
            f"shapiro_test() is for 3 to {MOST_SHAPIRO:,} residuals, and the fit has {len(e):,}. "
            "Look at their Q-Q plot with fit.plot(2)."
        )
    if np.ptp(e) < 1e-10:
        raise DataError("shapiro_test() needs residuals that differ, and these are all the same. Add an intercept.")
    w, p = stats.shapiro(e)
    exact = fit.nobs - len(e)
    notes = (f"This leaves out {count(exact, 'row')} with leverage 1.",) if exact else ()
    formula = f"residuals of {fit.design.terms.text}"
    return HypothesisTest("Shapiro-Wilk normality test", float(w), (), float(p), "W", formula, notes)


def bonferroni_outliers(fit: LeastSquaresFit, cutoff: float) -> OutlierTest:
    """Test each studentized residual as t on n − p − 1 df, and multiply its p-value by the number tested."""
    residuals = Residuals.of(fit, "outlier_test()")
    residuals.require_df(2, "outlier_test()")
    influence = Influence(fit, "outlier_test()")
    tested = np.flatnonzero(residuals.used & (influence.one_minus_leverage > 0))
    with np.errstate(divide="ignore"):  # If the other rows fit perfectly, this one is infinitely far out.
        t = influence.standardized[tested] / influence.sigma_ratio[tested]
    p = 2 * special.stdtr(fit.df_residual - 1, -np.abs(t))
    adjusted = np.minimum(len(t) * p, 1.0)
    rows = np.argsort(-np.abs(t), kind="stable")[: max(1, int(np.sum(adjusted < cutoff)))]
    columns = {"rstudent": t[rows], "unadjusted p-value": p[rows], "Bonferroni p": adjusted[rows]}
    table = pd.DataFrame(columns, fit.frame().index[tested[rows]])
    return OutlierTest(table, float(t[rows[0]]), float(adjusted[rows[0]]), cutoff, covariance_notes(fit))
