"""cut(), which turns numbers into a factor of intervals such as (0,10]."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from lmpy.columns.values import Factor, Numbers, Value, as_numbers, as_vector
from lmpy.common.blas import Array
from lmpy.common.errors import DataError, warn
from lmpy.common.limits import MAX_COLUMNS
from lmpy.common.numerals import format_general
from lmpy.formula.functions.factors import relabelled
from lmpy.formula.functions.operators import on_one_scale
from lmpy.formula.functions.registry import flag, register, whole
from lmpy.formula.learned import Context
from lmpy.formula.statistics import Moments


def _equal_breaks(context: Context, values: Array, intervals: int) -> Array:
    """Equal intervals over the range, with the outer two a thousandth wider so that the ends are inside."""
    moments = context.learn(
        "moments", lambda: Moments.of(values), "range", "Give the breaks, as in cut(x, c(0, 10, 20))."
    )
    low, high = moments.low, moments.high
    if not math.isfinite(high - low):
        raise DataError("Equal intervals need a finite range. Give the breaks themselves.")
    margin = ((high - low) or abs(low) or 1.0) / 1000
    if low == high:
        return np.linspace(low - margin, high + margin, intervals + 1)
    return np.concatenate([[low - margin], np.linspace(low, high, intervals + 1)[1:-1], [high + margin]])


def _interval_names(edges: Array, digits: int, right: bool, include_lowest: bool) -> list[str]:
    for figures in range(digits, 18):  # More digits, until the ends differ.
        ends = [format_general(edge, figures) for edge in edges]
        if len(set(ends)) == len(ends):
            break
    if ends[0] == "-Inf" and ends[-1] == "Inf":
        ends[-1] = " Inf"  # R pads the infinities to one width.
    names = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(ends)]
    if include_lowest and right:
        names[0] = "[" + names[0][1:]
    elif include_lowest:
        names[-1] = names[-1][:-1] + "]"
    return names


@register("cut")
def cut(
    context: Context,
    x: Value,
    breaks: Value,
    labels: Value | None = None,
    include_lowest: Value | bool = False,
    right: Value | bool = True,
    dig_lab: Value | int = 3,
    ordered_result: Value | bool = False,
) -> Value:
    values, edges = as_vector(x), np.sort(as_numbers(breaks).values, axis=None)
    if len(edges) == 1:
        edges = bounds = _equal_breaks(context, values, whole(breaks, "The number of intervals", 2, MAX_COLUMNS))
    else:
        scaled, limits = on_one_scale(as_numbers(x), replace(as_numbers(breaks), values=edges))
        values, bounds = as_vector(scaled), limits.values
    if not 2 <= len(edges) <= MAX_COLUMNS or not np.all(edges[1:] > edges[:-1]):
        raise DataError(f"The breaks must be 2 to {MAX_COLUMNS:,} different numbers.")
    closed_right, closed_end = flag(right, "right"), flag(include_lowest, "include.lowest")
    codes = np.searchsorted(bounds, values, "left" if closed_right else "right") - 1
    if closed_end:
        codes[values == bounds[0]], codes[values == bounds[-1]] = 0, len(edges) - 2
    codes[codes == len(edges) - 1] = -1
    if np.any((codes < 0) & ~np.isnan(values)):
        warn(
            f"{context.node.text} has no bin for some values, which count as missing. To take them in, give breaks "
            "that go beyond them, as in c(-Inf, 0, 10, Inf)."
        )

    if isinstance(labels, Numbers) and labels.kind == "logical" and labels.values.tolist() == [0]:
        return Numbers(np.where(codes < 0, np.nan, codes + 1), "integer")
    names = _interval_names(edges, whole(dig_lab, "dig.lab", 1, 17), closed_right, closed_end)
    result = Factor(codes, tuple(names), ordered=flag(ordered_result, "ordered_result"))
    return result if labels is None else relabelled(result, labels)
