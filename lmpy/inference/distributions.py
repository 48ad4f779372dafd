"""Tail probabilities and quantiles of t, F and the studentized range."""

import math
from typing import Any

import numpy as np
from scipy import special

from lmpy.errors import LmpyError
from lmpy.linalg.blas import Array


def t_p_value(t: Array, df: float) -> Array:
    return 2 * special.stdtr(df or math.nan, -np.abs(t))


def f_p_value(f: Any, df1: Any, df2: Any) -> Any:
    return np.where((np.asarray(df1) > 0) & (np.asarray(df2) > 0), special.fdtrc(df1, df2, f), np.nan)


def check_level(level: float) -> float:
    if not isinstance(level, int | float | np.floating) or not 0 < level < 1:
        raise LmpyError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
    return float(level)


def t_multiplier(level: float, df: float) -> float:
    """The standard errors on each side of an estimate that make an interval of this level."""
    return -float(special.stdtrit(df or math.nan, (1 - check_level(level)) / 2))


def range_p_value(q: Array, means: float, df: float) -> Array:
    """The chance that the range of `means` normal values exceeds q times an estimate s of their spread.

    It is an integral over s, and over the largest value z, of the chance that another lies below z − qs.
    Both integrands are smooth and die away, so plain sums converge fast. scipy's adaptive version takes
    long enough for each q that the pairs of a few dozen levels would take minutes.
    """
    step = min(0.1, 0.4 / math.sqrt(2 * df))
    reach = 9 / math.sqrt(2 * df)
    log_s = np.arange(-reach - 36 / df, min(reach, 2.5), step)
    density = np.exp(df * (log_s - np.expm1(2 * log_s) / 2))
    s, density = np.exp(log_s), density / density.sum()

    z = np.arange(-8.0, 12.0, 0.2)
    below = special.ndtr(z)
    largest = np.exp(-z * z / 2) * below ** (means - 1)
    largest /= largest.sum()

    def tail(value: float) -> float:
        outside = np.minimum(special.ndtr(z - value * s[:, None]) / below, 1.0)
        with np.errstate(divide="ignore"):
            return float(density @ -np.expm1((means - 1) * np.log1p(-outside)) @ largest)

    return np.minimum([tail(value) for value in q], 1.0)


def range_quantile(level: float, means: float, df: float) -> float:
    from scipy.optimize import brentq  # Slow to import.

    # Comparing one pair is a bound on one side, and Bonferroni's on the other.
    pairs = means * (means - 1) / 2
    low, high = (math.sqrt(2) * t_multiplier(each, df) for each in (level, 1 - (1 - level) / pairs))
    return float(brentq(lambda q: range_p_value(np.array([q]), means, df)[0] - (1 - level), 0.9 * low, 1.1 * high))
