"""P-values and intervals that allow for the number of contrasts in a family.

For m contrasts that can be tested, each with its own t, df and unadjusted p:

    bonferroni    m·p, with intervals at the level 1 − (1 − level)/m
    holm          the i-th smallest p times m − i + 1, raised if need be to keep the order
    fdr           the i-th smallest p times m/i, lowered if need be to keep the order (Benjamini and Hochberg)
    sidak         1 − (1 − p)^m, with intervals at the level level^(1/m)
    tukey         P(Q > √2·|t|), for the studentized range Q of k means, which have m = k(k − 1)/2 pairs
    scheffe       P(F > t²/r), for F on r and df degrees of freedom, where the contrasts span r dimensions
    dunnett, mvt  P(max |T| > |t|), for a multivariate t with the correlations of the contrasts

Holm's method and the false discovery rate have no intervals, so they take Bonferroni's. With infinite df, each t is
a normal z, and r·F is a χ².

The adjusted tests of all pairs can be shown as letters: two means share one exactly when their difference is not
significant. Of these three means in order, only the first and the last differ:

>>> letters_of(np.array([[True, True, False], [True, True, True], [False, True, True]]))
['a', 'ab', 'b']
"""

import math
from collections.abc import Sequence
from functools import partial
from string import ascii_letters
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import scipy.linalg
from numpy.polynomial import Chebyshev
from scipy import special

from lmpy.common.blas import Array
from lmpy.common.errors import LmpyError
from lmpy.common.numerals import format_number
from lmpy.inference.distributions import LargestT, f_p_value, for_each_df, range_p_value, range_quantile, t_multiplier
from lmpy.inference.estimates import Estimates
from lmpy.means.contrasts import Contrasts

Adjustment: TypeAlias = Literal["tukey", "dunnett", "mvt", "sidak", "scheffe", "holm", "bonferroni", "fdr", "none"]

MOST_CORRELATED = 500
MOST_QUANTILES = 30


class Family(NamedTuple):
    """The contrasts of one group, adjusted. `size` is what the method counts: tests, means or dimensions."""

    estimates: Estimates
    p_value: Array
    limits: tuple[Array, Array]
    size: float


def adjusted(means: Estimates, contrasts: Contrasts, adjust: Adjustment, level: float) -> Family:
    """Estimate the contrasts of these means, and adjust them as one family."""
    estimates = contrasts.estimate(means)
    p = estimates.p_value
    df = estimates.df
    tested = np.flatnonzero(~np.isnan(estimates.value))
    tests = len(tested)
    # As in R's emmeans, Tukey's k is the number of means that would have as many pairs as can be estimated.
    size = (1 + math.sqrt(1 + 8 * tests)) / 2 if adjust == "tukey" else tests
    if adjust == "none" or tests <= 1 or np.isnan(p).all():
        multiplier = t_multiplier(level, df)
    elif adjust == "tukey":
        p, multiplier = _tukey(estimates, size, level)
    elif adjust == "scheffe":
        size = rank = _rank(means.combine(contrasts.weights()[tested]))
        p, multiplier = _scheffe(estimates, rank, level)
    elif adjust in ("dunnett", "mvt"):
        _check_correlated(tests)
        p, multiplier = _multivariate_t(estimates, means.combine(contrasts.weights()[~np.isnan(p)]), level)
    elif adjust == "sidak":
        p = -np.expm1(special.xlog1py(tests, -p))
        multiplier = t_multiplier(level ** (1 / tests), df)
    else:
        p = _multiplied(p, tests, adjust)
        multiplier = t_multiplier(1 - (1 - level) / tests, df)
    return Family(estimates, p, estimates.within(multiplier), size)


def _tukey(pairs: Estimates, means: float, level: float) -> tuple[Array, Array]:
    """Return the p-values and the intervals' multipliers from the studentized range of this many means."""
    p = pairs.p_value
    q = math.sqrt(2) * np.abs(pairs.t)
    for df in np.unique(pairs.df[pairs.df > 0]):
        p[pairs.df == df] = range_p_value(q[pairs.df == df], means, df)
    return p, _range_quantiles(level, means, pairs.df) / math.sqrt(2)


def _range_quantiles(level: float, means: float, df: Array) -> Array:
    """Return the studentized range's quantile on each df. It is slow but smooth, so among many it is interpolated."""
    quantile = partial(range_quantile, level, means)
    logs = np.log(np.where(df > 0, df, np.nan))
    distinct = np.unique(logs[~np.isnan(logs)])
    if len(distinct) <= MOST_QUANTILES or np.isinf(distinct[-1]):
        return for_each_df(quantile, df)
    ends = (distinct[0], distinct[-1] + 0.01)  # The df may differ only by rounding.
    curve = Chebyshev.interpolate(lambda x: np.log(for_each_df(quantile, np.exp(x))), MOST_QUANTILES - 1, ends)
    return np.exp(curve(logs))


def _scheffe(contrasts: Estimates, rank: int, level: float) -> tuple[Array, Array]:
    """Return the p-values and the intervals' multipliers that hold for every contrast in `rank` dimensions."""

    def quantile(df: float) -> float:
        return float(special.chdtri(rank, 1 - level) if math.isinf(df) else rank * special.fdtri(rank, df, level))

    return f_p_value(contrasts.t**2 / rank, rank, contrasts.df), np.sqrt(for_each_df(quantile, contrasts.df))


def _check_correlated(tests: int) -> None:
    if tests > MOST_CORRELATED:
        raise LmpyError(
            f"The multivariate t takes at most {MOST_CORRELATED} contrasts in a family, not {tests:,}. "
            "Use adjust='sidak', which is a little more cautious."
        )


def _multivariate_t(contrasts: Estimates, tested: Estimates, level: float) -> tuple[Array, Array]:
    """Return the p-values and the intervals' multipliers from the largest |t| of the `tested` contrasts."""
    largest = LargestT(tested.correlation())
    p = contrasts.p_value
    known = ~np.isnan(p)
    p[known] = [largest.p_value(t, df) for t, df in zip(np.abs(contrasts.t[known]), contrasts.df[known])]
    return p, for_each_df(lambda df: largest.quantile(level, df), contrasts.df)


def _multiplied(p: Array, tests: int, adjust: Adjustment) -> Array:
    """Return Bonferroni's p-values, or those of Holm or the false discovery rate, whose multipliers go by rank."""
    order = np.argsort(p)[: np.sum(~np.isnan(p))]
    rank = np.arange(1, len(order) + 1)
    result = p * tests
    if adjust == "holm":
        result[order] = np.maximum.accumulate(p[order] * (tests - rank + 1))
    elif adjust == "fdr":
        result[order] = np.minimum.accumulate((result[order] / rank)[::-1])[::-1]
    return np.minimum(result, 1.0)


def _rank(contrasts: Estimates) -> int:
    """Return the number of dimensions that the contrasts span. In an additive model, their weights may span more."""
    sizes = scipy.linalg.svdvals(contrasts.unit_factor())
    return int(np.sum(sizes > 1e-9 * sizes[0]))


def adjustment_notes(adjust: Adjustment, families: Sequence[Family]) -> tuple[list[str], list[str]]:
    """Return the lines that name the adjustments of the intervals and of the p-values. Single tests have neither."""
    single = all(len(family.p_value) == 1 or (adjust == "scheffe" and family.size == 1) for family in families)
    if adjust == "none" or single:
        return [], []
    varying = len({family.size for family in families}) > 1
    size = format_number(families[0].size)
    if adjust == "tukey":
        sizes = "varying family sizes" if varying else f"comparing a family of {size} estimates"
        limits = tests = f"tukey method for {sizes}"
    elif adjust == "scheffe":
        limits = tests = f"scheffe method with {'varying rank' if varying else f'rank {size}'}"
    else:
        number = "varying numbers of" if varying else size
        method = "bonferroni" if adjust in ("holm", "fdr") else adjust
        limits = f"{method} method for {number} estimates"
        tests = f"{adjust} method for {number} tests"
    return [f"Conf-level adjustment: {limits} "], [f"P value adjustment: {tests} "]


def letters_of(alike: Array) -> list[str]:
    """Return each mean's letters, given whether each two are alike. A mean that is not alike to itself gets none.

    Each letter starts from a pair that is alike and shares no letter yet, and takes in every further mean that is
    alike to all who have it.
    """
    waiting = alike.copy()
    groups = []
    for i in range(len(alike)):
        while waiting[i].any():
            j = np.flatnonzero(waiting[i])[-1]
            members = alike[i] & alike[j]
            for k in np.flatnonzero(members):
                if members[k]:
                    members &= alike[k]
            waiting[np.ix_(members, members)] = False
            groups.append(members)
    groups.sort(key=lambda members: np.flatnonzero(members).tolist())
    return ["".join(_letter(n) for n, members in enumerate(groups) if members[i]) for i in range(len(alike))]


def _letter(number: int) -> str:
    """Return the letter with this number, counting a to z, A to Z, and then a1, b1 and so on."""
    turn, place = divmod(number, len(ascii_letters))
    return f"{ascii_letters[place]}{turn or ''}"
