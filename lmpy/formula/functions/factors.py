"""Functions that make factors and text, and that put levels in order."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from lmpy.columns.labels import trimmed
from lmpy.columns.values import PLAIN_NUMBERS, Factor, Value, as_factor, as_labels, from_labels, parse_number
from lmpy.common.blas import Array
from lmpy.common.errors import DataError, did_you_mean, first_few
from lmpy.common.limits import MAX_SEQUENCE
from lmpy.formula.functions.registry import flag, recycled, register, scalar, texts, word
from lmpy.formula.learned import Context
from lmpy.formula.syntax import quote


def relabelled(factor: Factor, labels: Value) -> Factor:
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
    result = as_factor(x)
    return replace(result.without_unused(), text=False) if result.text else result


@register("droplevels")
def drop_levels(context: Context, x: Value) -> Factor:
    return factor(context, x)


def _rearranged(sources: list[Factor], codes: Array, levels: list[str]) -> Factor:
    declared = all(source.order == "declared" for source in sources)
    return replace(from_labels(codes, levels, "declared" if declared else "observed"), derived=True)


@register("addNA")
def add_na(x: Value) -> Factor:
    source = as_categories(x).sorted()
    codes = np.where(source.missing(), len(source.levels), source.codes)
    return replace(_rearranged([source], codes, [*source.levels, "NA"]), ordered=source.ordered)


def place_of(choice: Value, levels: Sequence[str], option: str) -> int:
    """The index of the level that `ref` or `base` names, either by its label or by its position from 1."""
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
    """A missing value stays missing, where R would write "NA"."""
    factors, separator = [as_factor(value) for value in recycled(*values)], word(sep, "sep")
    known = ~np.any([factor.missing() for factor in factors], axis=0)
    cells, places = np.unique([factor.codes[known] for factor in factors], axis=1, return_inverse=True)
    codes = np.full(len(known), -1)
    codes[known] = places.ravel()
    labels = (separator.join(factor.levels[code] for factor, code in zip(factors, cell)) for cell in cells.T)
    return from_labels(codes, labels, "dictionary", text=True)


register("paste0")(partial(paste, sep=""))
