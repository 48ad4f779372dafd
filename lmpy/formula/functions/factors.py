"""Functions that make factors and text.

First come factor() and those that rearrange or combine levels. Then C() and the contr.* matrices choose a factor's
contrasts inside a formula. Last, cut() turns numbers into a factor of intervals such as (0,10].
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise, product

import numpy as np
import scipy.linalg
from scipy import sparse

from lmpy.common.blas import Array
from lmpy.common.errors import DataError, LmpyError, did_you_mean, first_few, warn
from lmpy.common.limits import MAX_BASIS, MAX_COLUMNS, MAX_SEQUENCE
from lmpy.common.numerals import format_general
from lmpy.data.contrasts import NAMES, Contrast, named_contrast
from lmpy.data.labels import trimmed
from lmpy.data.values import (
    PLAIN_NUMBERS,
    Factor,
    Numbers,
    Value,
    as_factor,
    as_labels,
    as_numbers,
    as_vector,
    from_labels,
    parse_number,
)
from lmpy.formula.functions.operators import on_one_scale
from lmpy.formula.functions.registry import flag, recycled, register, scalar, texts, whole, word
from lmpy.formula.learned import Context
from lmpy.formula.statistics import Moments
from lmpy.formula.syntax import quote


def relabelled(factor: Factor, labels: Value) -> Factor:
    """Give a factor's levels new labels. A single label is numbered for each level, as in R."""
    names = texts(labels)
    if len(names) == 1 and len(factor.levels) > 1:
        names = [f"{names[0]}{i}" for i in range(1, len(factor.levels) + 1)]
    if len(names) != len(factor.levels):
        raise DataError(
            f"There are {len(names)} labels, for the {len(factor.levels)} levels {first_few(factor.levels)}."
        )
    return from_labels(factor.codes, names, "declared", ordered=factor.ordered)


@register("factor")
def factor(
    context: Context,
    x: Value,
    levels: Value | None = None,
    labels: Value | None = None,
    exclude: Value | None = None,
    ordered: Value | None = None,
) -> Factor:
    """Return x as a factor, with any given levels, labels and order."""
    if exclude is None and "exclude" in getattr(context.node, "keywords", ()):  # exclude = NULL keeps NA.
        return add_na(factor(replace(context, node=context.node.children[0]), x, levels, labels, None, ordered))
    result = replace(as_factor(x), text=False, contrast=None)
    if levels is not None:
        wanted = as_labels(levels)
        if len(set(texts(wanted))) < len(texts(wanted)):
            raise DataError("A level is given twice.")
        result = replace(result.with_levels(texts(wanted)), order="declared", derived=False)
    elif isinstance(x, Factor):
        # A chunk keeps the declared levels that it lacks, since another chunk may have them.
        declared = x.order == "declared"
        result = replace(
            result if declared and not context.sees_all else result.without_unused(), derived=declared or x.derived
        )
    if exclude is not None:
        excluded = set(texts(as_labels(exclude)))
        result = result.with_levels([level for level in result.levels if level not in excluded])
    if ordered is not None:
        result = replace(result, ordered=flag(ordered, "ordered"))
    if labels is not None:
        result = relabelled(result if levels is not None else context.with_fitted_levels(result), labels)
    return result


@register("ordered", "as.ordered")
def ordered(context: Context, x: Value, levels: Value | None = None, labels: Value | None = None) -> Factor:
    return replace(factor(context, x, levels, labels), ordered=True)


@register("as.factor")
def as_categories(x: Value) -> Factor:
    """Return x as a factor. One that is a factor already keeps its unused levels and its contrasts."""
    result = as_factor(x)
    return replace(result.without_unused(), text=False) if result.text else result


@register("droplevels")
def drop_levels(context: Context, x: Value) -> Factor:
    return factor(context, x)


def _rearranged(sources: list[Factor], codes: Array, levels: list[str]) -> Factor:
    """Return a factor made from the levels of others. Its order is declared only if all of theirs are."""
    declared = all(source.order == "declared" for source in sources)
    return replace(from_labels(codes, levels, "declared" if declared else "observed"), derived=True)


@register("addNA")
def add_na(x: Value) -> Factor:
    """Return x as a factor in which the missing values are a last level, "NA"."""
    source = as_categories(x).sorted()
    codes = np.where(source.missing(), len(source.levels), source.codes)
    return replace(_rearranged([source], codes, [*source.levels, "NA"]), ordered=source.ordered)


def place_of(choice: Value, levels: Sequence[str], option: str) -> int:
    """Return the index of the level that `ref` or `base` names, either by its label or by its position from 1."""
    if isinstance(choice, Factor) or choice.kind not in PLAIN_NUMBERS:
        name = word(choice, option)
        name = name if name in levels else trimmed(name)
        if name not in levels:
            raise DataError(f"{name!r} is not one of the levels {first_few(levels, 10)}.{did_you_mean(name, levels)}")
        return levels.index(name)
    amount = scalar(choice, option)
    labelled = [place for place, level in enumerate(levels) if parse_number(level) == amount]
    if amount % 1 or not 1 <= amount <= len(levels):
        if len(labelled) != 1:
            raise DataError(
                f"{option} must be one of the levels {first_few(levels, 10)}, or a position from 1 to {len(levels):,}, "
                f"not {amount:g}."
            )
        return labelled[0]
    position = int(amount) - 1
    if labelled and position not in labelled:
        by_label, by_position = (quote(levels[place], '"') for place in (labelled[0], position))
        raise DataError(
            f"{option} = {amount:g} could be the level {by_label}, or the one in that position, which is "
            f"{by_position}. Write {option} = {by_label} or {option} = {by_position}."
        )
    return position


@register("relevel")
def relevel(context: Context, x: Value, ref: Value) -> Factor:
    """Move the level `ref` to the front, which makes it the baseline."""
    source = as_categories(x).sorted()
    if source.ordered:
        raise DataError("An ordered factor has no reference level. Write relevel(factor(x, ordered = FALSE), ...).")
    # On other rows the order does not matter, because levels are matched to the fit's by label.
    first = [source.levels[place_of(ref, source.levels, "ref")]] if context.sees_levels(source) else []
    levels = first + [level for level in source.levels if level not in first]
    return _rearranged([source], source.with_levels(levels).codes, levels)


@register("interaction")
def interaction(
    *factors: Value, drop: Value | bool = False, sep: Value | str = ".", lex_order: Value | bool = False
) -> Factor:
    """Return a factor with a level for each combination of the factors' levels."""
    sources = [as_categories(value) for value in recycled(*factors)]
    if math.prod(len(source.levels) for source in sources) > MAX_SEQUENCE:
        raise DataError(f"This has more than {MAX_SEQUENCE:,} combinations of levels. Make it a column first.")
    sources = [source.sorted() for source in sources]
    direction = 1 if flag(lex_order, "lex.order") else -1  # By default the first factor varies fastest.
    codes = np.zeros(len(sources[0]), int)
    for source in sources[::direction]:
        codes = codes * len(source.levels) + source.codes
    codes[np.any([source.missing() for source in sources], axis=0)] = -1
    separator = word(sep, "sep")
    labels = [separator.join(cell[::direction]) for cell in product(*(s.levels for s in sources[::direction]))]
    if len(set(labels)) < len(labels):
        raise DataError(f"Two combinations of levels have the same name. Use a sep other than {separator!r}.")
    result = _rearranged(sources, codes, labels)
    return replace(result.without_unused(), order="observed") if flag(drop, "drop") else result


@register("paste")
def paste(*values: Value, sep: Value | str = " ") -> Factor:
    """Join each row's values as text. A missing value stays missing, where R would write "NA"."""
    factors = [as_factor(value) for value in recycled(*values)]
    separator = word(sep, "sep")
    known = ~np.any([factor.missing() for factor in factors], axis=0)
    cells, places = np.unique([factor.codes[known] for factor in factors], axis=1, return_inverse=True)
    codes = np.full(len(known), -1)
    codes[known] = places.ravel()
    labels = (separator.join(factor.levels[code] for factor, code in zip(factors, cell)) for cell in cells.T)
    return from_labels(codes, labels, "dictionary", text=True)


register("paste0")(partial(paste, sep=""))


def _completed(given: Numbers, columns: int) -> Contrast:
    """Return a matrix as contrasts. If it has too few, add columns orthogonal to them and to the intercept."""
    matrix = given.matrix
    width = given.width
    if not np.isfinite(matrix).all() or not 2 <= len(matrix) <= MAX_BASIS:
        raise DataError("A contrast matrix must have a row of finite numbers for each level.")
    if width >= min(columns, len(matrix) - 1):
        return Contrast("custom", custom=matrix, columns=given.names)
    with_intercept = np.column_stack([np.ones(len(matrix)), matrix])
    if np.linalg.matrix_rank(with_intercept) <= width:
        raise DataError("The contrasts are not independent of one another and of the intercept.")
    rest = scipy.linalg.qr(with_intercept)[0][:, width + 1 :]
    names = given.names and given.names + ("",) * rest.shape[1]
    return Contrast("custom", custom=np.hstack([matrix, rest]), columns=names)


@register("C")
def with_contrast(
    context: Context,
    object: Value,
    contr: Value | None = None,
    how_many: Value | None = None,
    base: Value | None = None,
) -> Factor:
    """Return a factor that carries its own contrasts, given by name or as a matrix."""
    factor = as_categories(object)
    keep = None if how_many is None else whole(how_many, "how.many", 1, MAX_COLUMNS)
    if contr is None and base is None and keep is None:
        return factor
    if isinstance(contr, Numbers):
        contrast = _completed(contr, keep or MAX_COLUMNS)
    else:
        default = "poly" if factor.ordered and base is None else "treatment"
        try:
            contrast = named_contrast(default if contr is None else word(contr, "contr"))
        except LmpyError as error:
            raise DataError(str(error)) from None
    if base is not None:
        if contrast.name != "treatment":
            raise DataError("Only treatment contrasts have a base.")
        if context.sees_levels(factor):
            contrast = replace(contrast, base=place_of(base, factor.sorted_levels, "base"))
    return replace(factor, contrast=replace(contrast, keep=keep))


def _contrast_matrix(name: str, n: Value, base: Value | None = None) -> Numbers:
    """Return the named contrasts as a matrix, for a number of levels or for their labels."""
    levels = tuple(texts(n) if len(n) > 1 else map(str, range(1, whole(n, "n", 2, MAX_BASIS) + 1)))
    if not 2 <= len(levels) <= MAX_BASIS or (base is not None and name != "treatment"):
        raise DataError(f"contr.{name}() takes 2 to {MAX_BASIS:,} levels. Only contr.treatment() has a base.")
    contrast = Contrast(name, base=0 if base is None else place_of(base, levels, "base"))
    values = contrast.matrix(levels)
    names = None if name in ("sum", "helmert") else tuple(contrast.suffixes(levels))
    return Numbers(values.toarray() if sparse.issparse(values) else values, names=names)


for _name in NAMES:
    register(f"contr.{_name}", columns=0)(partial(_contrast_matrix, _name))


def _equal_breaks(context: Context, values: Array, intervals: int) -> Array:
    """Cut the range into equal intervals, with the outer two a thousandth wider so that the ends are inside."""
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


def _interval_codes(values: Array, bounds: Array, right: bool, include_lowest: bool) -> Array:
    """Return the interval that each value lies in, counted from 0, or -1 if it lies in none."""
    codes = np.searchsorted(bounds, values, "left" if right else "right") - 1
    if include_lowest:
        codes[values == bounds[0]] = 0
        codes[values == bounds[-1]] = len(bounds) - 2
    codes[codes == len(bounds) - 1] = -1
    return codes


def _interval_names(edges: Array, digits: int, right: bool, include_lowest: bool) -> list[str]:
    """Name each interval as R does, such as (0,10]."""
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
    """Return the interval that each value lies in. `breaks` is either the intervals' ends or their number."""
    values = as_vector(x)
    edges = np.sort(as_numbers(breaks).values, axis=None)
    if len(edges) == 1:
        edges = bounds = _equal_breaks(context, values, whole(breaks, "The number of intervals", 2, MAX_COLUMNS))
    else:
        scaled, limits = on_one_scale(as_numbers(x), replace(as_numbers(breaks), values=edges))
        values = as_vector(scaled)
        bounds = limits.values
    if not 2 <= len(edges) <= MAX_COLUMNS or not np.all(edges[1:] > edges[:-1]):
        raise DataError(f"The breaks must be 2 to {MAX_COLUMNS:,} different numbers.")
    closed_right = flag(right, "right")
    closed_end = flag(include_lowest, "include.lowest")
    codes = _interval_codes(values, bounds, closed_right, closed_end)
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
