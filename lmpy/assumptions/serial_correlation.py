"""Tests of whether each row's error is correlated with those of the rows before it.

The Durbin–Watson statistic is d = e'Ae / e'e, where A = D'D and D takes the differences of neighbouring rows. Its
distribution depends on X, because the residuals lie in the n − p dimensions that X leaves. If A has the eigenvalues
ν there, then for independent normal errors

    P(d < c) = P(Σ (ν − c)·z² < 0), with each z standard normal.

With two terms that is a ratio of normals, and P(3z₁² < z₂²) is 1/3:

>>> import numpy as np
>>> round(probability_negative(np.array([3.0, -1.0])), 12)
0.333333333333
"""

import math
from typing import Literal, TypeAlias

import numpy as np
import scipy.linalg
from scipy import special

from lmpy.assumptions.auxiliary import Residuals, f_ratio
from lmpy.assumptions.results import HypothesisTest
from lmpy.assumptions.row_order import row_order
from lmpy.common.blas import Array, matmul
from lmpy.common.errors import DataError, LmpyError
from lmpy.design.snapshot import Snapshot
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.typing import RowOption

Alternative: TypeAlias = Literal["greater", "two.sided", "less"]
Distribution: TypeAlias = Literal["Chisq", "F"]

# R's p-value is exact for fewer rows than this.
EXACT_BY_DEFAULT = 100

# An exact p-value takes an n × n matrix, which this keeps small.
MOST_EXACT = 2000


def _series(fit: LeastSquaresFit, purpose: str) -> Residuals:
    """Return the residuals as one series, after refusing a fit with absorbed factors."""
    residuals = Residuals.of(fit, purpose)
    fit.without_absorbed(purpose, "it is for one series, and taking out group means itself correlates the residuals")
    return residuals


def durbin_watson(
    fit: LeastSquaresFit, snapshot: Snapshot, order_by: RowOption, alternative: Alternative, exact: bool | None
) -> HypothesisTest:
    """Test d = Σ (eₜ − eₜ₋₁)² / Σ eₜ², for the weighted residuals e."""
    residuals = _series(fit, "dwtest()")
    residuals.require_df(2, "dwtest()")
    if exact and fit.nobs > MOST_EXACT:
        raise LmpyError(
            f"The exact p-value is for at most {MOST_EXACT:,} rows. Leave exact out: with {fit.nobs:,} rows, "
            "the normal approximation is close."
        )
    order, notes = row_order(fit, residuals.used, snapshot, order_by, reversible=True)
    e = residuals.values[order]
    solution = fit.solution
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


def breusch_godfrey(
    fit: LeastSquaresFit, snapshot: Snapshot, lags: int, order_by: RowOption, kind: Distribution
) -> HypothesisTest:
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
        statistic = f_ratio(explained, left, *df)
        p = special.fdtrc(*df, statistic)
    else:
        df = (rank,)
        statistic = fit.nobs * explained
        p = special.chdtrc(rank, statistic)
    method = f"Breusch-Godfrey test for serial correlation of order up to {lags}"
    return HypothesisTest(method, statistic, df, float(p), "LM test", fit.design.terms.text, notes)


# The distribution of the Durbin–Watson statistic.


def probability_negative(weights: Array) -> float:
    """Return P(Σ λ·z² < 0) = −(1/π) ∫ Re[M(s) / s] dt over t > 0, for s = c + it and M(s) = Π (1 − 2sλ)^(−1/2).

    Any c < 0 at which M exists will do. At the one that makes M(c)/|c| least the integrand hardly cancels, so a
    tiny probability keeps its digits.
    """
    from scipy import optimize  # Slow to import.

    if weights.min() >= 0 or weights.max() <= 0:
        return float(weights.min() < 0)
    weights = weights / -weights.min()  # M then exists down to c = −1/2.

    def log_size(c: float) -> float:
        return float(-np.log1p(-2 * c * weights).sum() / 2 - math.log(-c))

    c = optimize.minimize_scalar(log_size, bounds=(-0.5, 0), method="bounded", options={"xatol": 1e-12}).x
    step = 0.1  # In log t the integrand is smooth and dies away at both ends, so a plain sum is exact to rounding.
    t = -c * np.exp(np.arange(-40, 40, step))
    s = c + 1j * t
    integrand = np.exp(-np.log(1 - 2 * np.outer(s, weights)).sum(axis=1) / 2) / s
    return min(1.0, float(-np.sum(integrand.real * t) * step / math.pi))


def exact_tails(d: float, q: Array) -> tuple[float, float]:
    """Return P(D ≤ d) and P(D ≥ d), where the columns of `q` are an orthonormal basis for X."""
    rest = scipy.linalg.qr(q)[0][:, q.shape[1] :] if q.size else np.eye(len(q))
    weights = scipy.linalg.svdvals(np.diff(rest, axis=0)) ** 2
    weights = np.pad(weights, (0, rest.shape[1] - len(weights))) - d
    if np.abs(weights).max() < 1e-12:  # This X allows no other d.
        return 1.0, 1.0
    return probability_negative(weights), probability_negative(-weights)


def normal_tails(d: float, q: Array) -> tuple[float, float]:
    """Return P(D ≤ d) and P(D ≥ d) from a normal of mean Σν / m and variance 2(Σν² − (Σν)²/m) / (m(m + 2)).

    Here m = n − p. The sums are the traces of MA and MAMA, for M = I − QQ'. They need only AQ, and no n × n matrix.
    """
    n = len(q)
    m = len(q) - q.shape[1]
    aq = -np.diff(np.diff(q, axis=0), axis=0, prepend=0, append=0)
    qaq = matmul(q.T, aq)
    total = 2 * (n - 1) - np.trace(qaq)
    squares = 6 * n - 8 - 2 * np.sum(aq**2) + np.sum(qaq**2)
    z = (d - total / m) / math.sqrt(2 * (squares - total**2 / m) / (m * (m + 2)))
    return float(special.ndtr(z)), float(special.ndtr(-z))
