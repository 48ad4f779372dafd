"""Multivariate analysis of variance: tests for several responses at once.

With p responses, a term's sum of squares becomes a p × p matrix H, and the residual sum of squares a matrix E.
Each test is a function of the eigenvalues λ of E⁻¹H, with an approximate F distribution. In the formulas below,
q is the term's degrees of freedom, v is the residual degrees of freedom, and s = min(p, q).

With one response, λ = H/E and every test is the usual F = (H/q) / (E/v). For H = 6, q = 2, E = 10 and v = 20:

>>> [round(test(np.array([0.6]), 2, 20)[1], 6) for test in TESTS.values()]
[6.0, 6.0, 6.0, 6.0]
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
import scipy.linalg

from lmpy.common.blas import Array, matmul, norms, solve_triangle
from lmpy.common.errors import DataError
from lmpy.common.options import choose
from lmpy.data.labels import labels
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.fit.residuals import refuse_too_many_responses, residual_factor
from lmpy.inference.distributions import f_p_value

# The statistic, its F, and the two degrees of freedom.
Test = tuple[float, float, float, float]


def pillai(eigenvalues: Array, df: int, df_residual: int) -> Test:
    """Return Pillai's trace V = Σ λ/(1 + λ). F = (df₂/df₁)·V/(s − V), on df₁ = pq and df₂ = s(v − p + s)."""
    responses = len(eigenvalues)
    s = min(len(eigenvalues), df)
    trace = float(np.sum(eigenvalues / (1 + eigenvalues)))
    df1 = responses * df
    df2 = s * (df_residual - responses + s)
    return trace, df2 / df1 * trace / float(np.sum(1 / (1 + np.sort(eigenvalues)[-s:]))), df1, df2


def wilks(eigenvalues: Array, df: int, df_residual: int) -> Test:
    """Return Wilks' Λ = Π 1/(1 + λ), with Rao's F = (df₂/df₁)·(Λ^(−1/t) − 1).

    t = √((p²q² − 4) / (p² + q² − 5)), df₁ = pq and df₂ = t(v − (p − q + 1)/2) − (pq − 2)/2.
    """
    responses = len(eigenvalues)
    df1 = len(eigenvalues) * df
    log_ratio = float(np.log1p(eigenvalues).sum())
    power = math.sqrt((df1**2 - 4) / (responses**2 + df**2 - 5)) if responses**2 + df**2 > 5 else 1.0
    df2 = power * (df_residual - (responses - df + 1) / 2) - (df1 - 2) / 2
    return math.exp(-log_ratio), math.expm1(log_ratio / power) * df2 / df1, df1, df2


def hotelling_lawley(eigenvalues: Array, df: int, df_residual: int) -> Test:
    """Return the Hotelling–Lawley trace U = Σ λ. F = (df₂/df₁)·U/s, on df₁ = pq and df₂ = s(v − p − 1) + 2."""
    responses = len(eigenvalues)
    s = min(len(eigenvalues), df)
    df1 = responses * df
    df2 = s * (df_residual - responses - 1) + 2
    return float(eigenvalues.sum()), float(eigenvalues.sum()) * df2 / (s * df1), df1, df2


def roy(eigenvalues: Array, df: int, df_residual: int) -> Test:
    """Return Roy's max λ. Its F = (df₂/df₁)·max λ is an upper bound, on df₁ = max(p, q) and df₂ = v − df₁ + q."""
    df1 = max(len(eigenvalues), df)
    df2 = df_residual - df1 + df
    return float(eigenvalues.max()), float(eigenvalues.max()) * df2 / df1, df1, df2


TESTS = {"Pillai": pillai, "Wilks": wilks, "Hotelling-Lawley": hotelling_lawley, "Roy": roy}


def _error_factor(fit: LeastSquaresFit) -> Array:
    """Return R with E = RᵀR, after refusing an E that is too large or has no inverse."""
    instead = 'For a test of each response, pass test="F".'
    refuse_too_many_responses(fit, "MANOVA", instead)
    if fit.df_residual < len(fit.design.responses):
        raise DataError(
            f"With {len(fit.design.responses):,} responses and {fit.df_residual:,} residual degrees of freedom, the "
            f"residuals of some response are a combination of the others'. Fit fewer responses. {instead}"
        )
    residual = residual_factor(fit)
    if np.any(residual.diagonal() <= 1e-7 * norms(residual)):
        raise DataError("The residuals of some response are a combination of the others'. Leave that response out.")
    return residual


def _whitened(residual: Array, rows: Array) -> Array:
    """Return R⁻ᵀHR⁻¹ for H = rowsᵀ·rows and E = RᵀR. It is symmetric, and has the eigenvalues of E⁻¹H."""
    whitened = solve_triangle(residual, rows.T, transpose=True)
    return matmul(whitened, whitened.T)


def _tests(fit: LeastSquaresFit, hypotheses: list[tuple[Array, int] | None], test: str) -> dict[str, Array]:
    """Return the table's test columns. Each hypothesis is a whitened H and its df, or None for a row with no test."""
    statistic = TESTS[choose("test", test, TESTS)]
    rows = [
        statistic(np.maximum(scipy.linalg.eigvalsh(hypothesis[0]), 0.0), hypothesis[1], fit.df_residual)
        if hypothesis and hypothesis[1]
        else (math.nan,) * 4
        for hypothesis in hypotheses
    ]
    value, f, df1, df2 = np.array(rows, float).T
    return {test: value, "approx F": f, "num Df": df1, "den Df": df2, "Pr(>F)": f_p_value(f, df1, df2)}


def by_term(fit: LeastSquaresFit, effects: dict[str, Array], test: str) -> pd.DataFrame:
    """Test each term, with H the cross-product of the term's effects."""
    error = _error_factor(fit)
    tests = _tests(fit, [*((_whitened(error, term), len(term)) for term in effects.values()), None], test)
    df = np.array([*map(len, effects.values()), fit.df_residual])
    return pd.DataFrame({"Df": df} | tests, labels([*effects, "Residuals"]))


def by_model(fits: Sequence[LeastSquaresFit], largest: LeastSquaresFit, test: str, untestable: Array) -> pd.DataFrame:
    """Test each fit against the one before, with H = E₀ − E₁. The generalised variance is det(E)^(1/p) / v."""
    df = np.array([fit.df_residual for fit in fits])
    error = _error_factor(largest)
    residuals = [error if fit is largest else residual_factor(fit) for fit in fits]
    errors = [_whitened(error, residual) for residual in residuals]
    steps = [(np.sign(m - n) * (a - b), int(abs(m - n))) for (a, m), (b, n) in pairwise(zip(errors, df))]
    hypotheses = [None if skip else step for step, skip in zip([None, *steps], untestable)]
    variance = np.exp([2 * np.log(residual.diagonal()).mean() for residual in residuals]) / df
    columns = {"Res.Df": df, "Df": np.diff(df, prepend=np.nan), "Gen.var.": variance}
    return pd.DataFrame(columns | _tests(largest, hypotheses, test))
