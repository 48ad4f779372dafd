"""Tests for several responses at once.

A term's sum of squares becomes a matrix H, and the residuals' a matrix E. Each test is a summary of the
eigenvalues of E⁻¹H, with an F distribution that approximates its own.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
import scipy.linalg

from lmpy.columns.labels import labels
from lmpy.errors import DataError, choose
from lmpy.fit.fit import Fit
from lmpy.inference.distributions import f_p_value
from lmpy.linalg.blas import Array, matmul, norms, solve_triangle

# The statistic, its F, and the two degrees of freedom.
Test = tuple[float, float, float, float]


def pillai(roots: Array, df: int, df_residual: int) -> Test:
    responses, s = len(roots), min(len(roots), df)
    trace = float(np.sum(roots / (1 + roots)))
    df1, df2 = responses * df, s * (df_residual - responses + s)
    return trace, df2 / df1 * trace / float(np.sum(1 / (1 + np.sort(roots)[-s:]))), df1, df2


def wilks(roots: Array, df: int, df_residual: int) -> Test:
    responses, df1 = len(roots), len(roots) * df
    log_ratio = float(np.log1p(roots).sum())
    power = math.sqrt((df1**2 - 4) / (responses**2 + df**2 - 5)) if responses**2 + df**2 > 5 else 1.0
    df2 = power * (df_residual - (responses - df + 1) / 2) - (df1 - 2) / 2
    return math.exp(-log_ratio), math.expm1(log_ratio / power) * df2 / df1, df1, df2


def hotelling_lawley(roots: Array, df: int, df_residual: int) -> Test:
    responses, s = len(roots), min(len(roots), df)
    df1, df2 = responses * df, s * (df_residual - responses - 1) + 2
    return float(roots.sum()), float(roots.sum()) * df2 / (s * df1), df1, df2


def roy(roots: Array, df: int, df_residual: int) -> Test:
    df1 = max(len(roots), df)
    df2 = df_residual - df1 + df
    return float(roots.max()), float(roots.max()) * df2 / df1, df1, df2


TESTS: dict[str, Callable[[Array, int, int], Test]] = {
    "Pillai": pillai,
    "Wilks": wilks,
    "Hotelling-Lawley": hotelling_lawley,
    "Roy": roy,
}


def _whitened(fit: Fit, rows: Array) -> Array:
    """The cross-product of `rows`, in coordinates where that of the fit's residuals is the identity."""
    residual = fit.solution.residual_factor
    if fit.df_residual < len(residual) or np.any(residual.diagonal() <= 1e-7 * norms(residual)):
        raise DataError("The residuals of some response are a combination of the others'. Leave that response out.")
    whitened = solve_triangle(residual, rows.T, transpose=True)
    return matmul(whitened, whitened.T)


def _tests(fit: Fit, hypotheses: list[tuple[Array, int] | None], test: str) -> dict[str, Array]:
    statistic = TESTS[choose("test", test, TESTS)]
    rows = [
        statistic(np.maximum(scipy.linalg.eigvalsh(each[0]), 0.0), each[1], fit.df_residual)
        if each and each[1]
        else (math.nan,) * 4
        for each in hypotheses
    ]
    value, f, df1, df2 = np.array(rows, float).T
    return {test: value, "approx F": f, "num Df": df1, "den Df": df2, "Pr(>F)": f_p_value(f, df1, df2)}


def by_term(fit: Fit, effects: dict[str, Array], test: str) -> pd.DataFrame:
    tests = _tests(fit, [*((_whitened(fit, each), len(each)) for each in effects.values()), None], test)
    df = np.array([*map(len, effects.values()), fit.df_residual])
    return pd.DataFrame({"Df": df} | tests, labels([*effects, "Residuals"]))


def by_model(fits: Sequence[Fit], largest: Fit, test: str, untestable: Array) -> pd.DataFrame:
    df = np.array([fit.df_residual for fit in fits])
    residuals = [fit.solution.residual_factor for fit in fits]
    errors = [_whitened(largest, residual) for residual in residuals]
    steps = [(np.sign(m - n) * (a - b), abs(m - n)) for (a, m), (b, n) in pairwise(zip(errors, df))]
    hypotheses = [None if skip else step for step, skip in zip([None, *steps], untestable)]
    variance = np.exp([2 * np.log(residual.diagonal()).mean() for residual in residuals]) / df
    columns = {"Res.Df": df, "Df": np.diff(df, prepend=np.nan), "Gen.var.": variance}
    return pd.DataFrame(columns | _tests(largest, hypotheses, test))
