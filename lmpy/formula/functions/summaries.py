"""Functions that summarise a column. Their value is learned in the fit, and stays the same for new rows."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from lmpy.common.blas import Array
from lmpy.common.errors import DataError
from lmpy.data.values import (
    TIMES,
    Factor,
    Numbers,
    Value,
    as_factor,
    as_numbers,
    as_vector,
    concatenate,
    number,
    strings,
)
from lmpy.formula.functions.registry import flag, register, scalar, whole
from lmpy.formula.learned import Context
from lmpy.formula.statistics import Moments

AS_CONSTANT = "Work it out beforehand, and write the number in its place."
QUARTILES = np.linspace(0, 1, 5)

# R's nine kinds of quantile, in its order.
QUANTILE_TYPES = (
    *("inverted_cdf", "averaged_inverted_cdf", "closest_observation", "interpolated_inverted_cdf"),
    *("hazen", "weibull", "linear", "median_unbiased", "normal_unbiased"),
)


def _like(x: Value, values: float | list[float] | Array) -> Numbers:
    """Return a summary in the units of x: the mean of dates is a date, and that of durations a duration."""
    if isinstance(x, Numbers) and x.kind in (*TIMES, "duration"):
        return Numbers(number(values).values, x.kind, zone=x.zone)
    return number(values)


def _moments(context: Context, x: Value, na_rm: Value | bool) -> Moments:
    """Learn the moments of x. As in R, they are NA if any value is missing, unless `na_rm`."""
    moments = context.learn("moments", lambda: Moments.of(as_numbers(x).values), "summary", AS_CONSTANT)
    if moments.missing and not flag(na_rm, "na.rm"):
        return Moments(moments.count, moments.missing, *[math.nan] * 5)
    return moments


def _from_moments(fields: list[str], context: Context, *values: Value, na_rm: Value | bool = False) -> Numbers:
    """Return these fields of the moments of all the arguments together, for sum(), min(), max() and range()."""
    if len(values) > 1 and not context.sees_all:
        raise DataError(f"With chunks, this takes one argument. {AS_CONSTANT}")
    numbers = [as_numbers(value) for value in values]
    moments = _moments(context, Numbers(np.concatenate([x.values.ravel() for x in numbers])), na_rm)
    result = [getattr(moments, field) for field in fields]
    return number(result) if fields == ["total"] else _like(numbers[0], result)


register("sum", "np.sum", summary=True)(partial(_from_moments, ["total"]))
register("min", "np.min", summary=True)(partial(_from_moments, ["low"]))
register("max", "np.max", summary=True)(partial(_from_moments, ["high"]))
register("range", summary=True)(partial(_from_moments, ["low", "high"]))


@register("mean", "np.mean", summary=True)
def mean(context: Context, x: Value, trim: Value | float = 0.0, na_rm: Value | bool = False) -> Numbers:
    """Return Σx / n, without the fraction `trim` of the values at each end."""
    fraction = min(scalar(trim, "trim"), 0.5)
    if fraction <= 0:
        return _like(x, _moments(context, x, na_rm).mean)

    def trimmed(values: Array) -> float:
        cut = min(int(len(values) * fraction), (len(values) - 1) // 2)
        return float(np.sort(values)[cut : len(values) - cut].mean())

    return _like(x, _by_order(context, x, na_rm, trimmed))


@register("sd", summary=True)
def sd(context: Context, x: Value, na_rm: Value | bool = False) -> Numbers:
    """Return the standard deviation, √(Σ(x − mean)² / (n − 1))."""
    return number(_moments(context, x, na_rm).sd)


@register("var", summary=True)
def var(context: Context, x: Value, *, na_rm: Value | bool = False) -> Numbers:
    """Return the variance, Σ(x − mean)² / (n − 1)."""
    return Numbers(sd(context, x, na_rm).values ** 2)


@register("length", "len", summary=True)
def length(context: Context, x: Value) -> Numbers:
    moments = _moments(context, number(x.codes) if isinstance(x, Factor) else x, True)
    return number(moments.count + moments.missing, "integer")


def _by_order(context: Context, x: Value, na_rm: Value | bool, statistic: Callable[[Array], float | Array]) -> Array:
    """Compute a statistic that needs the values sorted, and so needs all of them at once."""
    context.require_all_rows("quantiles", AS_CONSTANT)
    values = as_numbers(x).values
    present = values[~np.isnan(values)]
    if not len(present) or (len(present) < values.size and not flag(na_rm, "na.rm")):
        return np.full(1, np.nan)
    return np.asarray(statistic(present))


@register("median", "np.median", summary=True)
def median(context: Context, x: Value, na_rm: Value | bool = False) -> Numbers:
    return _like(x, _by_order(context, x, na_rm, np.median))


def quantiles(values: Array, probabilities: Array) -> Array:
    """Return R's default quantiles: the sorted values, interpolated at position 1 + (n − 1)·p.

    The arithmetic rounds as R's does, so that a value on a break of cut() falls on the same side.
    """
    ordered = np.sort(values)
    place = 1 + (len(values) - 1) * probabilities
    below, above = ordered[np.floor(place).astype(int) - 1], ordered[np.ceil(place).astype(int) - 1]
    fraction = place - np.floor(place)
    return np.where(below == above, below, (1 - fraction) * below + fraction * above)


@register("quantile", "np.quantile", summary=True)
def quantile(
    context: Context,
    x: Value,
    probs: Value | None = None,
    na_rm: Value | bool = False,
    names: Value | bool = True,
    type: Value | int = 7,
) -> Numbers:
    levels = QUARTILES if probs is None else as_numbers(probs).values
    if not np.all((levels >= 0) & (levels <= 1)):
        raise DataError("probs must be between 0 and 1.")
    if x.missing().any() and not flag(na_rm, "na.rm"):
        raise DataError("There are missing values. Add na.rm = TRUE.")
    method = QUANTILE_TYPES[whole(type, "type", 1, 9) - 1]

    def statistic(values: Array) -> Array:
        return quantiles(values, levels) if method == "linear" else np.quantile(values, levels, method=method)  # type: ignore[call-overload]

    return _like(x, _by_order(context, x, True, statistic))


@register("IQR", summary=True)
def interquartile_range(context: Context, x: Value, na_rm: Value | bool = False) -> Numbers:
    """Return the upper quartile less the lower."""
    return number(np.diff(quantile(context, x, number([0.25, 0.75]), na_rm).values))


@register("mad", summary=True)
def mad(context: Context, x: Value, *, constant: Value | float = 1.4826, na_rm: Value | bool = False) -> Numbers:
    """Return constant · median|x − median(x)|. The default constant makes it estimate the sd of normal data."""
    deviation = _by_order(context, x, na_rm, lambda values: np.median(np.abs(values - np.median(values))))
    return number(scalar(constant, "constant") * deviation)


@register("levels", summary=True)
def levels(context: Context, x: Value) -> Factor:
    return strings(context.with_fitted_levels(as_factor(x)).levels)


@register("nlevels", summary=True)
def nlevels(context: Context, x: Value) -> Numbers:
    return number(len(levels(context, x)), "integer")


@register("unique", summary=True)
def unique(context: Context, x: Value) -> Value:
    context.require_all_rows("distinct values", "Write them out with c().")
    return x.take(np.sort(np.unique(as_factor(x).codes, return_index=True)[1]))


@register("which", summary=True)
def which(context: Context, x: Value) -> Numbers:
    context.require_all_rows("row numbers", "Use the condition itself.")
    return number(np.flatnonzero(as_vector(x) == 1) + 1, "integer")


@register("c", summary=True, named_dots=True)
def combine(context: Context, *values: Value) -> Value:
    context.require_all_rows("joined columns", "Compute the result as a column.")
    vectors = [v if isinstance(v, Factor) or v.values.ndim == 1 else number(v.values.ravel("F")) for v in values]
    return concatenate(vectors)
