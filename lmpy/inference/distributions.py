"""Tail probabilities and quantiles of t, F and the studentized range."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from lmpy.common.blas import Array

# Past this many values, the log of a tail is interpolated between as many integrals, which keeps eight digits.
MOST_INTEGRALS = 2000


def t_p_value(t: Array, df: Array) -> Array:
    """P(|T| > |t|)."""
    return 2 * special.stdtr(np.where(df > 0, df, np.nan), -np.abs(t))


def f_p_value(f: Any, df1: Any, df2: Any) -> Any:
    """P(F > f), for numbers or arrays."""
    return np.where((np.asarray(df1) > 0) & (np.asarray(df2) > 0), special.fdtrc(df1, df2, f), np.nan)


def for_each_df(quantile: Callable[[float], float], df: Array | float) -> Array:
    """A quantile is slow, and most estimates share their degrees of freedom."""
    distinct, places = np.unique(df, return_inverse=True)
    return np.array([quantile(each) if each > 0 else np.nan for each in distinct])[places].reshape(np.shape(df))


def t_multiplier(level: float, df: Array | float) -> Array:
    """The standard errors on each side of an estimate that make an interval of this level."""
    return for_each_df(lambda each: -special.stdtrit(each, (1 - level) / 2), df)


def spread_distribution(df: float) -> tuple[Array, Array]:
    """Values of s = √(χ²/df), evenly spaced in log s, and their probabilities, for an integral over s."""
    step = min(0.1, 0.4 / math.sqrt(2 * df))
    reach = 9 / math.sqrt(2 * df)
    log_s = np.arange(-reach - 36 / df, min(reach, 2.5), step)
    density = np.exp(df * (log_s - np.expm1(2 * log_s) / 2))
    return np.exp(log_s), density / density.sum()


def range_p_value(q: Array, means: float, df: float) -> Array:
    """The chance that the range of `means` normal values exceeds q times an estimate s of their spread.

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
    """The q whose `range_p_value` is 1 − level."""
    from scipy.optimize import brentq  # Slow to import.

    # Comparing one pair is a bound on one side, and Bonferroni's on the other.
    pairs = means * (means - 1) / 2
    low, high = (math.sqrt(2) * t_multiplier(each, df) for each in (level, 1 - (1 - level) / pairs))
    return float(brentq(lambda q: range_p_value(np.array([q]), means, df)[0] - (1 - level), 0.9 * low, 1.1 * high))
