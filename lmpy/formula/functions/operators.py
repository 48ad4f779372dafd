"""Arithmetic, comparison and logic, with R's rules for NA."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from lmpy.errors import DataError, some
from lmpy.formula.collation import dictionary_order
from lmpy.formula.functions.registry import common_length, register, texts
from lmpy.formula.memory import Site
from lmpy.formula.values import TIMES, Factor, Numbers, Value, as_factor, as_numbers, describe, logical
from lmpy.limits import MAX_BASIS, MAX_CONSTANTS
from lmpy.linalg.blas import Array

Operation = Callable[[Array, Array], Array]


def aligned(x: Value, y: Value) -> tuple[Array, Array, tuple[str, ...] | None]:
    """Two operands in shapes that numpy combines as R would, and the names of the result's columns."""
    x, y = as_numbers(x), as_numbers(y)
    common_length(x, y)
    if x.values.ndim == y.values.ndim == 1:
        return x.values, y.values, None
    widths = {x.width, y.width}
    if len(widths - {1}) > 1:
        raise DataError("The matrices have different numbers of columns.")
    return x.matrix, y.matrix, (x if x.width == max(widths) else y).names


def _check_same_clock(x: Numbers, y: Numbers) -> None:
    if x.kind in TIMES and y.kind in TIMES and describe(x) != describe(y):
        raise DataError(f"This mixes {describe(x)} with {describe(y)}. Convert one to the other's kind.")


def _power(x: Array, y: Array) -> Array:
    # On some processors np.power misses even the exact powers of whole numbers, and np.float_power does not.
    return x * x if y.size == 1 and y.item() == 2 else np.float_power(x, y)


def _arithmetic(symbol: str, operation: Operation) -> Callable[[Value, Value], Numbers]:
    def run(x: Value, y: Value) -> Numbers:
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
        if symbol not in "/^" and {x.kind, y.kind} <= {"integer", "logical"} and not np.isinf(result.values).any():
            result.kind = "integer"
        return result

    return run


_add, _subtract = _arithmetic("+", np.add), _arithmetic("-", np.subtract)
register("*", columns=2)(_arithmetic("*", np.multiply))
register("/", columns=2)(_arithmetic("/", np.divide))
register("^", "np.power", columns=2)(_arithmetic("^", _power))
register("%%", columns=2)(_arithmetic("%%", np.mod))
register("%/%", columns=2)(_arithmetic("%/%", np.floor_divide))
ZERO = Numbers(np.zeros(1), "integer")


@register("+", columns=2)
def plus(x: Value, y: Value = ZERO) -> Numbers:
    return _add(x, y)


@register("-", columns=2)
def minus(x: Value, y: Value | None = None) -> Numbers:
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


def parse_times(text: Factor, like: Numbers) -> Numbers:
    """Read "2024-03-01" or "2024-03-01 12:30" as the kind of time that `like` is."""
    try:
        times = pd.to_datetime(list(text.levels), format="ISO8601")
        seconds = [(time if time.tz else time.tz_localize(like.zone)).timestamp() for time in times]
    except ValueError:
        raise DataError(f"Write times as year-month-day, not as {some(text.levels)}.") from None
    values = text.spread(seconds, np.nan)
    return Numbers(values // 86400 if like.kind == "date" else values, like.kind, zone=like.zone)


def _comparable(x: Value, y: Value) -> tuple[Value, Value]:
    """Text beside a time is a time."""
    if isinstance(x, Numbers) and isinstance(y, Numbers):
        _check_same_clock(x, y)
    elif isinstance(x, Numbers) and x.kind in TIMES and isinstance(y, Factor):
        y = parse_times(y, x)
    elif isinstance(y, Numbers) and y.kind in TIMES and isinstance(x, Factor):
        x = parse_times(x, y)
    return x, y


def _identities(x: Factor, y: Factor) -> tuple[Array, Array]:
    """Numbers that are equal where the labels are."""
    if x.order == "numeric" and y.order != "numeric":
        return _identities(y, x)[::-1]
    return x.spread(np.arange(len(x.levels)), np.nan), y.spread(y.places_in(x.levels), np.nan)


def _ranks(site: Site, x: Value, y: Value) -> tuple[Array, Array]:
    """Numbers in the order of an ordered factor's levels, or for plain text in dictionary order."""
    if x.missing().all() or y.missing().all():  # A chunk of nothing but NA has no kind.
        return np.full(len(x), np.nan), np.full(len(y), np.nan)
    ordered = next((f for f in (x, y) if isinstance(f, Factor) and f.ordered), None)
    if ordered is not None:
        levels = site.numbered(ordered).levels
    elif isinstance(x, Factor) and isinstance(y, Factor) and x.text and y.text:
        levels = tuple(sorted({*x.levels, *y.levels}, key=dictionary_order))
    else:
        raise DataError("Categories have no order unless they are ordered(), and text is not a number.")
    left, right = (as_factor(f).conformed(levels, "This").spread(np.arange(len(levels)), np.nan) for f in (x, y))
    return left, right


def _comparison(operation: Operation, by_order: bool) -> Callable[[Site, Value, Value], Numbers]:
    def run(site: Site, x: Value, y: Value) -> Numbers:
        x, y = _comparable(x, y)
        if isinstance(x, Numbers) and isinstance(y, Numbers):
            left, right, _ = aligned(x, y)
        else:
            common_length(x, y)
            left, right = _ranks(site, x, y) if by_order else _identities(as_factor(x), as_factor(y))
        return logical(operation(left, right), np.isnan(left) | np.isnan(right))

    return run


register("==", columns=2)(_comparison(np.equal, False))
register("!=", columns=2)(_comparison(np.not_equal, False))
register("<", columns=2)(_comparison(np.less, True))
register(">", columns=2)(_comparison(np.greater, True))
register("<=", columns=2)(_comparison(np.less_equal, True))
register(">=", columns=2)(_comparison(np.greater_equal, True))


@register("%in%")
def is_in(x: Value, table: Value) -> Numbers:
    """Never NA: a missing value is in the table only if NA is."""
    x, table = _comparable(x, table)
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
    """FALSE & NA is FALSE, since it would be whatever the NA was."""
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
