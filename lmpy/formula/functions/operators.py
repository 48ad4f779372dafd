"""Arithmetic, comparison and logic, with R's rules for NA."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import DataError, first_few, warn
from lmpy.common.limits import MAX_BASIS, MAX_CONSTANTS
from lmpy.data.labels import dictionary_order, folded, without_utc_offset
from lmpy.data.values import TIMES, Factor, Numbers, Value, as_factor, as_labels, as_numbers, describe, logical
from lmpy.formula.functions.calendar import SEASONS
from lmpy.formula.functions.registry import common_length, register, texts, word
from lmpy.formula.learned import Context, Stage
from lmpy.formula.syntax import Call


def aligned(x: Value, y: Value) -> tuple[Array, Array, tuple[str, ...] | None]:
    """Return two operands in shapes that numpy combines as R would, and the names of the result's columns."""
    x, y = as_numbers(x), as_numbers(y)
    common_length(x, y)
    if x.values.ndim == y.values.ndim == 1:
        return x.values, y.values, None
    widths = {x.width, y.width}
    if len(widths - {1}) > 1:
        raise DataError("The matrices have different numbers of columns.")
    return x.matrix, y.matrix, (x if x.width == max(widths) else y).names


def _check_same_clock(x: Numbers, y: Numbers) -> None:
    """Refuse to combine times that are counted in different ways."""
    if x.kind in TIMES and y.kind in TIMES and describe(x) != describe(y):
        raise DataError(f"This mixes {describe(x)} with {describe(y)}. Convert one to the other's kind.")
    if {x.kind, y.kind} == {"period", "duration"}:
        raise DataError("This mixes periods with durations. Add a number of periods, or write as.Date() around them.")


def _power(x: Array, y: Array) -> Array:
    # On some processors np.power misses even the exact powers of whole numbers, and np.float_power does not.
    return x * x if y.size == 1 and y.item() == 2 else np.float_power(x, y)


def _arithmetic(symbol: str, operation: Callable[[Array, Array], Array], x: Value, y: Value) -> Numbers:
    """Apply an arithmetic operator, and work out the kind of its result: a date plus a number is a date."""
    x, y = as_numbers(x), as_numbers(y)
    _check_same_clock(x, y)
    if symbol == "+" and y.kind in TIMES:
        x, y = y, x
    if x.kind == "date" and y.kind == "duration":
        y = Numbers(y.values / 86400)
    left, right, names = aligned(x, y)
    result = Numbers(operation(left, right), names=names)
    if symbol in "+-" and x.kind in TIMES and y.kind not in TIMES:
        return replace(result, kind=x.kind, zone=x.zone)
    if symbol in "+-" and x.kind == y.kind in ("datetime", "duration"):
        return replace(result, kind="duration")
    if symbol in "*/" and "float32" in (x.kind, y.kind) and 1 in (len(x), len(y)):  # A change of units.
        return replace(result, kind="float32")
    if symbol not in "/^" and {x.kind, y.kind} <= {"integer", "logical"} and not np.isinf(result.values).any():
        result.kind = "integer"
    return result


_add = partial(_arithmetic, "+", np.add)
_subtract = partial(_arithmetic, "-", np.subtract)
register("*", columns=2)(partial(_arithmetic, "*", np.multiply))
register("/", columns=2)(partial(_arithmetic, "/", np.divide))
register("^", "np.power", columns=2)(partial(_arithmetic, "^", _power))
register("%%", columns=2)(partial(_arithmetic, "%%", np.mod))
register("%/%", columns=2)(partial(_arithmetic, "%/%", np.floor_divide))
ZERO = Numbers(np.zeros(1), "integer")


@register("+", columns=2)
def plus(x: Value, y: Value = ZERO) -> Numbers:
    return _add(x, y)


@register("-", columns=2)
def minus(x: Value, y: Value | None = None) -> Numbers:
    if y is None and isinstance(x, Numbers) and x.kind in ("duration", "float32"):
        return x.with_values(-x.values)
    return _subtract(ZERO, x) if y is None else _subtract(x, y)


@register("%*%")
def matrix_product(x: Value, y: Value) -> Numbers:
    x, y = as_numbers(x), as_numbers(y)
    if x.width != len(y):
        raise DataError(f"A matrix of {x.width} columns cannot multiply one of {len(y)} rows.")
    if y.width > max(x.width, MAX_BASIS) or (y.width > x.width and len(x) * y.width > MAX_CONSTANTS):
        raise DataError(
            f"This would make a matrix of {len(x):,} by {y.width:,}. Compute it first, and pass it as data."
        )
    return Numbers(x.matrix @ y.matrix, names=y.names)


def _parse_period(text: str, frequency: str) -> int:
    """Return the number of the period that the text names, such as "2024Q1", or that it lies within."""
    advice = f'Write one period as pandas prints it, such as "{pd.Period("2024-03-01", frequency)}", not {text!r}.'
    try:
        period = pd.Period(text, frequency)
        if str(period) == text:
            return period.ordinal
        span = pd.Period(text)
    except ValueError:
        raise DataError(advice) from None
    # Only with the year first is the order of the day and the month certain.
    if not re.match(r"\d{4}", text) or span.asfreq(frequency, "start") != span.asfreq(frequency, "end"):
        raise DataError(advice)
    return span.asfreq(frequency).ordinal


def parse_times(text: Factor, like: Numbers) -> Numbers:
    """Read "2024-03-01" or "2024-03-01 12:30" as the kind of time that `like` is."""
    if like.kind == "period":
        counts = [_parse_period(level, like.zone) for level in text.levels]
        return Numbers(text.spread(counts, np.nan), like.kind, zone=like.zone)
    try:
        times = pd.to_datetime(list(map(without_utc_offset, text.levels)), format="ISO8601")
        seconds = [(time if time.tz else time.tz_localize(like.zone)).timestamp() for time in times]
    except ValueError:
        raise DataError(f"Write times as year-month-day, not as {first_few(text.levels)}.") from None
    values = text.spread(seconds, np.nan)
    return Numbers(values // 86400 if like.kind == "date" else values, like.kind, zone=like.zone)


SECONDS_IN = {"secs": 1, "mins": 60, "hours": 3600, "days": 86400, "weeks": 604800}


@register("difftime", columns=2)
def difftime(time1: Value, time2: Value, *, units: Value) -> Numbers:
    """Return time1 − time2. The units must be given, where R would choose them from the smallest difference."""
    unit = word(units, "units")
    seconds = [length for name, length in SECONDS_IN.items() if name.startswith(unit)]
    if len(seconds) != 1:
        raise DataError(f"units must be one of {first_few(SECONDS_IN)}, not {unit!r}.")
    times = [time for time in (time1, time2) if isinstance(time, Numbers) and time.kind in TIMES]
    like = times[0] if times else Numbers(np.empty(0), "datetime")
    if like.kind == "period":
        raise DataError("Subtract periods to count those between them, or write as.Date() around them.")
    end, start = (parse_times(time, like) if isinstance(time, Factor) else time for time in (time1, time2))
    if any(time.kind not in TIMES and not time.missing().all() for time in (end, start)):
        raise DataError("This needs two dates or datetimes. Convert them with pd.to_datetime.")
    return Numbers(_subtract(end, start).values * (86400 if like.kind == "date" else 1) / seconds[0])


def on_one_scale(x: Numbers, y: Numbers) -> tuple[Numbers, Numbers]:
    """Make two sets of numbers ready to compare. In single precision 0.2 is a little more than the double 0.2."""
    _check_same_clock(x, y)
    for duration, other in ((x, y), (y, x)):
        if duration.kind == "duration" != other.kind and np.any(np.isfinite(other.values) & (other.values != 0)):
            raise DataError(
                "This compares a duration with a number that has no unit. Write difftime(end, start, "
                'units = "days") for the time between two datetimes, or as.numeric() around a duration for its seconds.'
            )
    if (x.kind == "period") != (y.kind == "period") and not (x.missing().all() or y.missing().all()):
        raise DataError('This compares periods with numbers. Write a period in quotes, as in "2024-03", or use year().')
    if "float32" in (x.kind, y.kind):
        x, y = (Numbers(side.values.astype(np.float32).astype(float)) for side in (x, y))
    return x, y


def _warn_of_near_misses(context: Context, column: Factor, wanted: Factor) -> None:
    """Warn where g == "North" would miss rows that have "north"."""
    keys = set(map(folded, wanted.levels))
    near = [label for label in column.levels if folded(label) in keys and label not in wanted.levels]
    if near:
        warn(
            f"{context.node.text} does not match {first_few(near)}, which is almost the same. If it means the same, "
            "spell them alike in the data. If not, write factor() around the column."
        )


def _check_season_names(context: Context, x: Value, y: Value) -> None:
    """Refuse month(t) == 12 or month(t) == "December", which would be false in every row."""
    for node, season, other in zip(context.node.children, (x, y), (y, x)):
        names = SEASONS.get(node.function) if isinstance(node, Call) else None
        if not (names and isinstance(season, Factor) and season.levels == names):
            continue
        unknown = [name for name in texts(as_labels(other)) if name not in names]
        if unknown:
            raise DataError(
                f"{node.text} is never {first_few(unknown)}: its levels are {first_few(names, 12)}. "
                f"as.numeric({node.text}) numbers them from 1."
            )


def _exact_ranks(x: Numbers, y: Numbers) -> tuple[Numbers, Numbers]:
    """Replace two sets of long identifiers by their ranks, since as floats some that differ would be equal."""
    if x.exact is None or y.exact is None or describe(x) != describe(y):
        return x, y
    ranks = pd.factorize(np.append(x.exact_values(), y.exact_values()), sort=True)[0]
    ranks = np.where(np.append(x.missing(), y.missing()), np.nan, ranks)
    return Numbers(ranks[: len(x)]), Numbers(ranks[len(x) :])


def _comparable(context: Context, x: Value, y: Value) -> tuple[Value, Value]:
    """Prepare two operands to compare. Text beside a time is read as a time; other text is trimmed, as columns are."""
    if isinstance(x, Numbers) and isinstance(y, Numbers):
        return _exact_ranks(*on_one_scale(x, y))
    _check_season_names(context, x, y)
    if isinstance(x, Factor) and isinstance(y, Factor):
        x, y = as_labels(x), as_labels(y)
        column, wanted = (x, y) if context.from_data[0] else (y, x)
        if column.text and sum(context.from_data) == 1 and context.stage is not Stage.NEW:
            _warn_of_near_misses(context, column, wanted)
    elif isinstance(x, Numbers) and x.kind in TIMES and isinstance(y, Factor):
        y = parse_times(y, x)
    elif isinstance(y, Numbers) and y.kind in TIMES and isinstance(x, Factor):
        x = parse_times(x, y)
    return x, y


def _identities(x: Factor, y: Factor) -> tuple[Array, Array]:
    """Return numbers for two factors' rows that are equal where the labels are."""
    if x.order == "numeric" and y.order != "numeric":
        return _identities(y, x)[::-1]
    return x.spread(np.arange(len(x.levels)), np.nan), y.spread(y.places_in(x.levels), np.nan)


def _ranks(context: Context, x: Value, y: Value) -> tuple[Array, Array]:
    """Number two operands in the order of an ordered factor's levels, or for plain text in dictionary order."""
    if x.missing().all() or y.missing().all():  # A chunk of nothing but NA has no kind.
        return np.full(len(x), np.nan), np.full(len(y), np.nan)
    ordered = next((side for side in (x, y) if isinstance(side, Factor) and side.ordered), None)
    if ordered is not None:
        levels = context.with_fitted_levels(ordered).levels
    elif isinstance(x, Factor) and isinstance(y, Factor) and x.text and y.text:
        levels = tuple(sorted({*x.levels, *y.levels}, key=dictionary_order))
    else:
        raise DataError("Categories have no order unless they are ordered(), and text is not a number.")
    places = np.arange(len(levels))
    left, right = (as_factor(side).conformed(levels, "This").spread(places, np.nan) for side in (x, y))
    return left, right


def _comparison(operation: np.ufunc, context: Context, x: Value, y: Value) -> Numbers:
    """Compare numbers, times or labels. The result is NA where either side is."""
    x, y = _comparable(context, x, y)
    if isinstance(x, Numbers) and isinstance(y, Numbers):
        left, right, _ = aligned(x, y)
    else:
        common_length(x, y)
        by_order = operation not in (np.equal, np.not_equal)
        left, right = _ranks(context, x, y) if by_order else _identities(as_factor(x), as_factor(y))
    return logical(operation(left, right), np.isnan(left) | np.isnan(right))


register("==", columns=2)(partial(_comparison, np.equal))
register("!=", columns=2)(partial(_comparison, np.not_equal))
register("<", columns=2)(partial(_comparison, np.less))
register(">", columns=2)(partial(_comparison, np.greater))
register("<=", columns=2)(partial(_comparison, np.less_equal))
register(">=", columns=2)(partial(_comparison, np.greater_equal))


@register("%in%")
def is_in(context: Context, x: Value, table: Value) -> Numbers:
    """Test whether each value is in the table. The result is never NA: a missing value is there only if NA is."""
    x, table = _comparable(context, x, table)
    if isinstance(x, Numbers) and isinstance(table, Numbers):
        found = np.isin(x.matrix[:, 0], table.values)
    else:
        factor = as_factor(x)
        found = np.isin(*_identities(factor, as_factor(table))) if texts(table) else np.zeros(len(x), bool)
    return logical(found | (x.missing() & table.missing().any()))


@register("!")
def negation(x: Value) -> Numbers:
    values = as_numbers(x).values
    return logical(values == 0, np.isnan(values))


@register("&", columns=2)
def conjunction(x: Value, y: Value) -> Numbers:
    """Return x & y. FALSE & NA is FALSE, whichever value the NA stands for."""
    left, right, _ = aligned(x, y)
    false = (left == 0) | (right == 0)
    return logical(~false, ~false & (np.isnan(left) | np.isnan(right)))


@register("|", columns=2)
def disjunction(x: Value, y: Value) -> Numbers:
    return negation(conjunction(negation(x), negation(y)))


@register("xor", columns=2)
def exclusive_or(x: Value, y: Value) -> Numbers:
    return conjunction(disjunction(x, y), negation(conjunction(x, y)))


@register("&&", "||", columns=2)
def _scalar_logic(x: Value, y: Value) -> Numbers:
    raise DataError("&& and || are for single values. For columns, write & and |.")
