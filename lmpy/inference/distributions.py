"""Tail probabilities and quantiles of t, F, the studentized range and the multivariate t.

Each divides a normal statistic by an estimate s of its spread, which has some degrees of freedom. If they are
infinite, the spread is known: then t is a z, and F is a χ² over its own degrees of freedom.

>>> round(float(t_multiplier(0.95, 10)), 2), round(float(t_multiplier(0.95, math.inf)), 2)
(2.23, 1.96)
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
from scipy import special

from lmpy.common.blas import Array, matmul, norms

# Past this many values, the log of a tail is interpolated between as many integrals, which keeps eight digits.
MOST_INTEGRALS = 2000


def t_p_value(t: Array, df: Array) -> Array:
    """Return P(|T| > |t|)."""
    return 2 * special.stdtr(np.where(df > 0, df, np.nan), -np.abs(t))


def f_p_value(f: Any, df1: Any, df2: Any) -> Any:
    """Return P(F > f), for numbers or arrays. If df2 is infinite, that is P(χ² > df1·f)."""
    with np.errstate(invalid="ignore"):  # A test on no df can have an infinite F.
        tail = np.where(np.isinf(df2), special.chdtrc(df1, np.multiply(df1, f)), special.fdtrc(df1, df2, f))
    return np.where((np.asarray(df1) > 0) & (np.asarray(df2) > 0), tail, np.nan)


def t_or_z(df: Array | float) -> str:
    """Return the letter for an estimate over its standard error: "z" if all the known df are infinite, or else "t"."""
    return "z" if np.isinf(df).any() and not np.isfinite(df).any() else "t"


def f_columns(f: Any, df1: Any, df2: Any, name: str = "F") -> dict[str, Any]:
    """Return a table's columns for F tests and their p-values. If df2 is infinite, they are those of χ² = df1·F."""
    p_value = f_p_value(f, df1, df2)
    if t_or_z(df2) == "z":
        return {"Chisq": np.multiply(df1, f), "Pr(>Chisq)": p_value}
    return {name: f, "Pr(>F)": p_value}


def for_each_df(quantile: Callable[[float], float], df: Array | float) -> Array:
    """Apply `quantile` once to each distinct df, since it is slow and most estimates share their df."""
    distinct, places = np.unique(df, return_inverse=True)
    return np.array([quantile(value) if value > 0 else np.nan for value in distinct])[places].reshape(np.shape(df))


def t_multiplier(level: float, df: Array | float) -> Array:
    """Return the number of standard errors on each side of an estimate that make an interval of this level."""
    return for_each_df(lambda value: -special.stdtrit(value, (1 - level) / 2), df)


def spread_distribution(df: float) -> tuple[Array, Array]:
    """Return values of s = √(χ²/df), evenly spaced in log s, and their probabilities, for an integral over s."""
    if math.isinf(df):
        return np.ones(1), np.ones(1)
    step = min(0.1, 0.4 / math.sqrt(2 * df))
    reach = 9 / math.sqrt(2 * df)
    log_s = np.arange(-reach - 36 / df, min(reach, 2.5), step)
    density = np.exp(df * (log_s - np.expm1(2 * log_s) / 2))
    return np.exp(log_s), density / density.sum()


def range_p_value(q: Array, means: float, df: float) -> Array:
    """Return the chance that the range of `means` normal values exceeds q times an estimate s of their spread.

    It is an integral over s, and over the largest value z, of the chance that another lies below z − qs.
    Both integrands are smooth and die away, so plain sums converge fast. scipy's adaptive version takes
    long enough for each q that the pairs of a few dozen levels would take minutes.
    """
    s, density = spread_distribution(df)
    z = np.arange(-8.0, 12.0, 0.2)
    below = special.ndtr(z)
    largest = np.exp(-z * z / 2) * below ** (means - 1)
    largest /= largest.sum()

    def tail(value: float) -> float:
        outside = np.minimum(special.ndtr(z - value * s[:, None]) / below, 1.0)
        with np.errstate(divide="ignore"):
            return float(density @ -np.expm1((means - 1) * np.log1p(-outside)) @ largest)

    if len(q) <= MOST_INTEGRALS:
        return np.minimum([tail(value) for value in q], 1.0)
    from scipy.interpolate import CubicSpline  # Slow to import.

    knots = np.linspace(0, np.log1p(np.max(q, where=np.isfinite(q), initial=1.0)), MOST_INTEGRALS)
    logs = np.log(np.maximum([tail(value) for value in np.expm1(knots)], np.finfo(float).tiny))
    return np.minimum(np.exp(CubicSpline(knots, logs)(np.minimum(np.log1p(q), knots[-1]))), 1.0)


def range_quantile(level: float, means: float, df: float) -> float:
    """Return the q whose `range_p_value` is 1 − level."""
    from scipy.optimize import brentq  # Slow to import.

    # Comparing one pair is a bound on one side, and Bonferroni's on the other.
    pairs = means * (means - 1) / 2
    low, high = (math.sqrt(2) * t_multiplier(bound, df) for bound in (level, 1 - (1 - level) / pairs))
    return float(brentq(lambda q: range_p_value(np.array([q]), means, df)[0] - (1 - level), 0.9 * low, 1.1 * high))


# With correlations near 1 the tail bends sharply at small values, which need points of their own.
NEAR_ZERO = (0, 0.002, 0.005, 0.01, 0.02, 0.035)


class LargestT:
    """The distribution of max |T|, for a multivariate t with this correlation matrix, which may be singular.

    Each T = Z/s, for correlated normal Z and one estimate s of their spread. So P(max |T| > t) is the average over s
    of P(max |Z| > t·s). That normal tail is found once, at a few dozen points, and then serves every t and every df.

    Dunnett's table has 2.57 for two treatments and a control of equal sizes, with 10 df:

    >>> import numpy as np
    >>> from lmpy.inference.distributions import LargestT
    >>> round(LargestT(np.array([[1, 0.5], [0.5, 1]])).quantile(0.95, 10), 2)
    2.57
    """

    def __init__(self, correlation: Array) -> None:
        from scipy.interpolate import CubicSpline  # Slow to import.

        self.tests = len(correlation)
        loadings = _loadings(correlation)
        if loadings is None:
            points = np.r_[NEAR_ZERO, 0.05, 0.12, 0.25:5:0.25, 5:8, 8:21:4]
            tails = _sampled_tails(correlation, points)
        else:
            points = np.r_[NEAR_ZERO, 0.05:6:0.05, 6:20.1:0.5]
            tails = _integrated_tails(loadings, points)
        # The tail is between 1 and `tests` times that of one |Z|, and this ratio is smooth.
        self._log_ratio = CubicSpline(points, np.log(tails / (2 * special.ndtr(-points))))

    def p_value(self, t: float, df: float) -> float:
        """Return P(max |T| > |t|)."""
        s, density = spread_distribution(df)
        z = abs(t) * s
        single = special.ndtr(-z)
        ratio = np.clip(np.exp(self._log_ratio(np.minimum(z, self._log_ratio.x[-1]))), 1, self.tests)
        # As a multiple of the exact tail of one t, it stays right where the sum over s has too few points.
        total = density @ single
        multiple = (density @ (ratio * single)) / total if total > 0 else ratio[0]
        return float(min(multiple * 2 * special.stdtr(df, -abs(t)), 1.0))

    def quantile(self, level: float, df: float) -> float:
        """Return the t whose `p_value` is 1 − level. It lies between that of one test and Bonferroni's."""
        from scipy.optimize import brentq  # Slow to import.

        low, high = (t_multiplier(bound, df) for bound in (level, 1 - (1 - level) / self.tests))
        return float(brentq(lambda t: self.p_value(t, df) - (1 - level), 0.9 * low, 1.1 * high))


def _loadings(correlation: Array) -> Array | None:
    """Return the λ for which each correlation is λᵢλⱼ, if any, as when means are compared with one control."""
    with np.errstate(all="ignore"):
        if len(correlation) <= 2:
            loadings = np.full(len(correlation), abs(np.triu(correlation, 1).sum()) ** 0.5)
            return loadings if loadings[0] < 0.9999 else None
        first = np.sqrt(correlation[0, 1] * correlation[0, 2] / correlation[1, 2])
        loadings = np.r_[first, correlation[0, 1:] / first]
        misfit = np.triu(correlation - np.outer(loadings, loadings), 1)
    # Nearer to 1, the integrand is too steep for the steps of the sum.
    return loadings if np.abs(misfit).max() < 1e-9 and np.abs(loadings).max() < 0.99 else None


def _integrated_tails(loadings: Array, points: Array) -> Array:
    """Return P(max |Z| > c) for Zᵢ = λᵢU + √(1 − λᵢ²)·Eᵢ. Given U they are independent, which leaves one integral."""
    spread = np.sqrt(1 - loadings**2)[:, None]
    u = np.arange(-28, 28, spread.min() / 4)
    density = np.exp(-u * u / 2)
    centre = np.outer(loadings, u)

    def tail(c: float) -> float:
        outside = np.minimum(special.ndtr((centre - c) / spread) + special.ndtr((-centre - c) / spread), 1.0)
        with np.errstate(divide="ignore"):
            return float(density @ -np.expm1(np.log1p(-outside).sum(axis=0)) / density.sum())

    return np.array([tail(c) for c in points])


def _sampled_tails(correlation: Array, points: Array) -> Array:
    """Return P(max |Z| > c) for any correlations, as an average over a fixed, evenly spread (Sobol) sample of Z.

    Where the event is common, Z is a direction times a length, and the length is integrated exactly, as a χ².
    Where it is rare, each draw has one Zᵢ forced past c. Then P = m·P(|Zᵢ| > c)·mean(1 / the number past c) for
    m statistics, whose relative error stays small however far out c is.
    """
    from scipy.stats import qmc  # Slow to import.

    variances, axes = scipy.linalg.eigh(correlation)
    root = (axes * np.sqrt(np.abs(variances)))[:, variances > 1e-10][:, ::-1]
    tests, rank = root.shape
    sample = qmc.Sobol(rank + 1, seed=0).random_base2(min(16, 21 - math.ceil(math.log2(tests)))) + 2.0**-31
    normal = special.ndtri(sample[:, 1:])
    z = matmul(root, normal.T)
    reach = np.abs(z).max(axis=0) / norms(normal, axis=1)

    # One coordinate chooses both the statistic to force, and how far past c it goes.
    chosen, depth = np.divmod(sample[:, 0] * tests, 1)
    forced = chosen.astype(int), np.arange(len(sample))
    slopes = correlation[:, forced[0]]
    rest = z - slopes * z[forced]

    def tail(c: float) -> float:
        single = special.ndtr(-c)
        if 2 * tests * single > 1:
            return float(special.chdtrc(rank, (c / reach) ** 2).mean())
        past = np.abs(rest - slopes * special.ndtri((1 - depth) * single)) > c
        past[forced] = True
        return float(2 * tests * single * np.mean(1 / past.sum(axis=0)))

    return np.array([tail(c) for c in points])
