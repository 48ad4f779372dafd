"""Functions that work on each row by itself: maths, missing values, choices and conversions."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

import numpy as np
import pandas as pd
from scipy import special

from lmpy.common.blas import Array, all_finite
from lmpy.common.errors import DataError, first_few, warn
from lmpy.common.numerals import round_decimal, signif
from lmpy.data.convert import to_value
from lmpy.data.values import (
    Factor,
    Numbers,
    Value,
    as_factor,
    as_numbers,
    as_vector,
    concatenate,
    logical,
    parse_number,
)
from lmpy.formula.functions.calendar import on_calendar
from lmpy.formula.functions.operators import aligned, on_one_scale, parse_times
from lmpy.formula.functions.registry import flag, recycled, register, scalar, whole, word
from lmpy.formula.learned import Context
from lmpy.formula.syntax import Call, Node

# R's name for each, and numpy's. A formula may use either, as in asin(x) or np.arcsin(x).
SAME_NAME = ("abs", "sign", "sqrt", "exp", "expm1", "log2", "log10", "log1p", "floor", "trunc")
TRIGONOMETRIC = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
IN_NUMPY = {name: name for name in SAME_NAME + TRIGONOMETRIC} | {f"a{name}": f"arc{name}" for name in TRIGONOMETRIC}
UNARY: dict[str, Callable[[Array], Array]] = {
    **{alias: getattr(np, name) for in_r, name in IN_NUMPY.items() for alias in (in_r, f"np.{name}")},
    **{f"np.{name}": getattr(np, name) for name in ("absolute", "cbrt", "ceil", "log", "square")},
    "ceiling": np.ceil,
    "math.sqrt": np.sqrt,
    "math.exp": np.exp,
    "gamma": special.gamma,
    "lgamma": special.gammaln,
    "factorial": lambda x: special.gamma(x + 1),
    "plogis": special.expit,
    "qlogis": special.logit,
    "pnorm": special.ndtr,
    "qnorm": special.ndtri,
}


def _mapped(operation: Callable[[Array], Array], context: Context, x: Value) -> Numbers:
    """Apply an operation to each number, and warn if it turns any into NaN."""
    x = as_numbers(x)
    result = operation(x.values)
    if not all_finite(result) and np.any(np.isnan(result) > np.isnan(x.values)):
        warn(f"{context.node.text} is undefined for some values, which count as missing.")
    keeps_kind = operation is np.abs and x.kind in ("duration", "float32")
    return Numbers(result, x.kind if keeps_kind else "number", x.names)


for _name, _operation in UNARY.items():
    register(_name)(partial(_mapped, _operation))


@register("log", "math.log")
def log(context: Context, x: Value, base: Value | None = None) -> Numbers:
    if base is None:
        return _mapped(np.log, context, x)
    radix = scalar(base, "base")
    exact = {2.0: np.log2, 10.0: np.log10}
    return _mapped(exact.get(radix) or (lambda values: np.log(values) / np.log(radix)), context, x)


@register("atan2", "np.arctan2", columns=2)
def atan2(y: Value, x: Value) -> Numbers:
    rise, run, names = aligned(y, x)
    return Numbers(np.arctan2(rise, run), names=names)


@register("round", "np.round")
def rounded(context: Context, x: Value, digits: Value | int = 0) -> Numbers:
    places = whole(digits, "digits", -308, 308)
    to_places = np.vectorize(lambda value: round_decimal(value, places), otypes=[float])
    return _mapped(to_places if places else np.rint, context, x)


@register("signif")
def significant(context: Context, x: Value, digits: Value | int = 6) -> Numbers:
    return _mapped(partial(signif, figures=whole(digits, "digits", 1, 22)), context, x)


@register("I", "(", "offset")
def identity(x: Value) -> Value:
    return x


@register("is.na", "np.isnan")
def is_na(x: Value) -> Numbers:
    return logical(x.missing() if isinstance(x, Factor) else np.isnan(x.values))


@register("complete.cases")
def complete_cases(*values: Value) -> Numbers:
    return logical(~np.any([value.missing() for value in recycled(*values)], axis=0))


@register("is.finite", "np.isfinite")
def is_finite(x: Value) -> Numbers:
    return logical(np.isfinite(as_numbers(x).values))


@register("ifelse", "np.where", columns=3)
def if_else(test: Value, yes: Value, no: Value) -> Value:
    test, yes, no = recycled(test, yes, no)
    condition = as_vector(test)
    rows = np.arange(len(test))
    both = concatenate([as_plain(yes), as_plain(no)])
    chosen = both.take(np.where(condition != 0, rows, rows + len(rows)))
    if isinstance(chosen, Factor):
        return replace(chosen, codes=np.where(np.isnan(condition), -1, chosen.codes))
    return replace(chosen, values=np.where(np.isnan(condition), np.nan, chosen.values))


@register("as.vector")
def as_plain(x: Value) -> Value:
    """Return a factor as text, and numbers as a plain vector."""
    return as_character(x) if isinstance(x, Factor) else replace(x, values=as_vector(x))


def _parallel(keep_na: np.ufunc, skip_na: np.ufunc, *values: Value, na_rm: Value | bool = False) -> Numbers:
    """Return the least or the greatest of the arguments in each row, as pmin() and pmax() do."""
    operation = skip_na if flag(na_rm, "na.rm") else keep_na

    def pair(x: Numbers, y: Numbers) -> Numbers:
        left, right, names = aligned(*on_one_scale(x, y)) if "period" in (x.kind, y.kind) else aligned(x, y)
        if x.kind == y.kind != "logical":
            return Numbers(operation(left, right), x.kind, names, x.zone)
        return Numbers(operation(left, right), names=names)

    return reduce(pair, map(as_numbers, values))


register("pmin", "np.minimum")(partial(_parallel, np.minimum, np.fmin))
register("pmax", "np.maximum")(partial(_parallel, np.maximum, np.fmax))


@register("rowSums")
def row_sums(x: Value, na_rm: Value | bool = False) -> Numbers:
    return Numbers((np.nansum if flag(na_rm, "na.rm") else np.sum)(as_numbers(x).matrix, axis=1))


@register("rowMeans")
def row_means(x: Value, na_rm: Value | bool = False) -> Numbers:
    return Numbers(row_sums(x, na_rm).values / (~np.isnan(as_numbers(x).matrix)).sum(axis=1))


def _asks_for_positions(argument: Node) -> bool:
    """Say whether the argument is as in as.numeric(factor(x)), which is R's way to number x's values."""
    makers = ("factor", "as.factor", "ordered", "as.ordered")
    return isinstance(argument, Call) and argument.function in makers and "labels" not in argument.keywords


@register("as.numeric", "as.double")
def as_numeric(context: Context, x: Value) -> Numbers:
    """Read text, or categories whose labels are all numbers, as numbers. Others give their levels' positions."""
    if isinstance(x, Numbers):
        kind = "float32" if x.kind == "float32" else "number"
        return Numbers(x.values[:, 0] if x.values.shape[1:] == (1,) else x.values, kind, x.names)
    if not x.text:
        numbered = context.with_fitted_levels(x)
        labels = np.array([parse_number(level) for level in numbered.levels])
        if np.isnan(labels).any() or _asks_for_positions(context.node.children[0]):
            labels = np.arange(1.0, len(labels) + 1)
        return Numbers(numbered.spread(labels, np.nan))
    numbers = [parse_number(level) for level in x.levels]
    odd = [level for level, value in zip(x.levels, numbers) if np.isnan(value) and level.strip() not in ("", "NA")]
    if odd:
        warn(f"{context.node.text} cannot read {first_few(odd)} as numbers, so they count as missing.")
    return Numbers(x.spread(numbers, np.nan))


@register("as.integer")
def as_integer(context: Context, x: Value) -> Numbers:
    values = np.trunc(as_numeric(context, x).values)
    return Numbers(np.where(np.isinf(values), np.nan, values), "integer")


@register("as.logical")
def as_logical(x: Value) -> Numbers:
    if isinstance(x, Numbers):
        return logical(x.values != 0, np.isnan(x.values))
    truth = dict.fromkeys(["T", "TRUE", "True", "true"], 1.0) | dict.fromkeys(["F", "FALSE", "False", "false"], 0.0)
    return Numbers(x.spread([truth.get(level, np.nan) for level in x.levels], np.nan), "logical")


@register("as.character")
def as_character(x: Value) -> Factor:
    factor = as_factor(x)
    return Factor(factor.codes, factor.levels, "dictionary", text=True)


@register("as.Date")
def as_date(context: Context, x: Value) -> Numbers:
    """Return dates, from year-month-day text, from other times, or from a count of days since 1970."""
    if isinstance(x, Factor):
        return parse_times(x, Numbers(np.empty(0), "date"))
    if x.zone is not None:  # The date on the column's own clock, or the first day of a period.
        return as_date(context, to_value(on_calendar(x)))
    if x.kind in ("number", "integer") and np.any(x.values > 30_000):  # After 2052, but 1982 in a spreadsheet.
        days = context.node.children[0].text
        warn(
            f"{context.node.text} counts days from 1970, which puts these far in the future. For a spreadsheet's "
            f'dates, write I(as.Date("1899-12-30") + {days}). '
            f'If it is right, write I(as.Date("1970-01-01") + {days}).'
        )
    if x.kind == "datetime":  # Floor division alone would turn an infinite time into a missing one.
        return Numbers(np.where(np.isinf(x.values), x.values, x.values // 86400), "date")
    return Numbers(x.values, "date")


@register("as.POSIXct")
def as_datetime(x: Value, tz: Value | None = None) -> Numbers:
    """Return datetimes, from year-month-day text, from other times, or from a count of seconds since 1970."""
    like = Numbers(np.empty(0), "datetime", zone=None if tz is None else word(tz, "tz"))
    try:
        pd.Timestamp(0, tz=like.zone)
    except (LookupError, ValueError, OSError):
        raise DataError(f"There is no time zone named {like.zone!r}.") from None
    if isinstance(x, Numbers) and x.kind == "period":
        return parse_times(as_factor(to_value(on_calendar(x))), like)
    if isinstance(x, Numbers):
        return replace(like, values=x.values * (86400 if x.kind == "date" else 1), zone=like.zone or x.zone)
    return parse_times(x, like)
