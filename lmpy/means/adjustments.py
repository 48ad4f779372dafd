"""P-values and intervals that allow for the number of contrasts in a family.

For m contrasts that can be tested, each with its own t, df and unadjusted p:

    bonferroni    m·p, with intervals at the level 1 − (1 − level)/m
    holm          the i-th smallest p times m − i + 1, raised if need be to keep the order
    fdr           the i-th smallest p times m/i, lowered if need be to keep the order (Benjamini and Hochberg)
    sidak         1 − (1 − p)^m, with intervals at the level level^(1/m)
    tukey         P(Q > √2·|t|), for the studentized range Q of k means, which have m = k(k − 1)/2 pairs
    scheffe       P(F > t²/r), for F on r and df degrees of freedom, where the contrasts span r dimensions
    dunnett, mvt  P(max |T| > |t|), for a multivariate t with the correlations of the contrasts

Holm's method and the false discovery rate have no intervals, so they take Bonferroni's.

The compact letter display: two means share a letter exactly when their difference is not significant.

Of three means in order, only the first and the last differ:

>>> letters_of(np.array([[True, True, False], [True, True, True], [False, True, True]]))
['a', 'ab', 'b']
"""

import math
from collections.abc import Sequence
from string import ascii_letters
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import scipy.linalg
from scipy import special

from lmpy.common.blas import Array
from lmpy.common.errors import LmpyError
from lmpy.common.numerals import format_number
from lmpy.inference.distributions import LargestT, f_p_value, for_each_df, range_p_value, range_quantile, t_multiplier
from lmpy.inference.estimates import Estimates
from lmpy.means.contrasts import Contrasts

Adjustment: TypeAlias = Literal["tukey", "dunnett", "mvt", "sidak", "scheffe", "holm", "bonferroni", "fdr", "none"]

MOST_CORRELATED = 500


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
    t = np.abs(estimates.t)
    df = estimates.df
    tested = np.flatnonzero(~np.isnan(estimates.value))
    tests = len(tested)
    # As in R's emmeans, Tukey's k is the number of means that would have as many pairs as can be estimated.
    size = (1 + math.sqrt(1 + 8 * tests)) / 2 if adjust == "tukey" else tests
    if adjust == "none" or tests <= 1 or np.isnan(p).all():
        multiplier = t_multiplier(level, df)
    elif adjust == "tukey":
        for each in np.unique(df[df > 0]):
            p[df == each] = range_p_value(math.sqrt(2) * t[df == each], size, each)
        multiplier = for_each_df(lambda each: range_quantile(level, size, each), df) / math.sqrt(2)
    elif adjust == "scheffe":
        size = _rank(means.combine(contrasts.weights()[tested]))
        p = f_p_value(t**2 / size, size, df)
        multiplier = np.sqrt(size * special.fdtri(size, df, level))
    elif adjust in ("dunnett", "mvt"):
        if tests > MOST_CORRELATED:
            raise LmpyError(
                f"The multivariate t takes at most {MOST_CORRELATED} contrasts in a family, not {tests:,}. "
                "Use adjust='sidak', which is a little more cautious."
            )
        tested = np.flatnonzero(~np.isnan(p))
        largest = LargestT(means.combine(contrasts.weights()[tested]).correlation())
        p[tested] = [largest.p_value(t[i], df[i]) for i in tested]
        multiplier = for_each_df(lambda each: largest.quantile(level, each), df)
    elif adjust == "sidak":
        p = -np.expm1(special.xlog1py(tests, -p))
        multiplier = t_multiplier(level ** (1 / tests), df)
    else:
        p = _multiplied(p, tests, adjust)
        multiplier = t_multiplier(1 - (1 - level) / tests, df)
    return Family(estimates, p, estimates.within(multiplier), size)


def _multiplied(p: Array, tests: int, adjust: Adjustment) -> Array:
    """Bonferroni's p-values, or those of the two methods that multiply each p by a number that its rank sets."""
    order = np.argsort(p)[: np.sum(~np.isnan(p))]
    rank = np.arange(1, len(order) + 1)
    result = p * tests
    if adjust == "holm":
        result[order] = np.maximum.accumulate(p[order] * (tests - rank + 1))
    elif adjust == "fdr":
        result[order] = np.minimum.accumulate((result[order] / rank)[::-1])[::-1]
    return np.minimum(result, 1.0)


def _rank(contrasts: Estimates) -> int:
    """The number of dimensions that these span. It can be less than that of their weights, as in an additive model."""
    sizes = scipy.linalg.svdvals(contrasts.unit_factor())
    return int(np.sum(sizes > 1e-9 * sizes[0]))


def adjustment_notes(adjust: Adjustment, families: Sequence[Family]) -> tuple[list[str], list[str]]:
    """The line that names the adjustment of the intervals, and that of the p-values. Single tests have neither."""
    if adjust == "none" or all(len(each.p_value) == 1 or (adjust, each.size) == ("scheffe", 1) for each in families):
        return [], []
    varying = len({family.size for family in families}) > 1
    size = format_number(families[0].size)
    if adjust == "tukey":
        family = "varying family sizes" if varying else f"comparing a family of {size} estimates"
        limits = tests = f"tukey method for {family}"
    elif adjust == "scheffe":
        limits = tests = f"scheffe method with {'varying rank' if varying else f'rank {size}'}"
    else:
        number = "varying numbers of" if varying else size
        method = "bonferroni" if adjust in ("holm", "fdr") else adjust
        limits = f"{method} method for {number} estimates"
        tests = f"{adjust} method for {number} tests"
    return [f"Conf-level adjustment: {limits} "], [f"P value adjustment: {tests} "]


def letters_of(alike: Array) -> list[str]:
    """Each mean's letters, given whether each two are alike. A mean that is not alike to itself gets none.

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
    """a to z, A to Z, and then a1, b1 and so on."""
    turn, place = divmod(number, len(ascii_letters))
    return f"{ascii_letters[place]}{turn or ''}"
