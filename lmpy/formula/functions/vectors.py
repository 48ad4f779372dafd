"""Making vectors and matrices, and picking from them."""

import math

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import DataError, first_few
from lmpy.common.limits import MAX_SEQUENCE
from lmpy.data.values import Factor, Numbers, Value, as_numbers, as_vector, number
from lmpy.formula.functions.registry import flag, recycled, register, scalar, texts, whole
from lmpy.formula.learned import Context
from lmpy.formula.syntax import Call, Name


def _steps(start: float, end: float, step: float) -> Array:
    """Count from `start` in steps as far as `end`, with a little allowed for rounding."""
    count = (end - start) / step if step else math.nan
    if not 0 <= count < MAX_SEQUENCE:
        raise DataError(f"A sequence must reach its end, in at most {MAX_SEQUENCE:,} steps.")
    values = start + step * np.arange(int(count + 1e-10) + 1)
    return np.minimum(values, end) if step > 0 else np.maximum(values, end)


@register(":", columns=2)
def colon(context: Context, start: Value, end: Value) -> Numbers:
    if context.varies:
        raise DataError("Inside a call, a:b is the range from a to b. Write a * b, or interaction(a, b).")
    first, last = scalar(start, "The start of a range"), scalar(end, "The end of a range")
    return Numbers(_steps(first, last, 1.0 if last >= first else -1.0), "integer" if first % 1 == 0 else "number")


@register("seq", columns=0)
def sequence(
    from_: Value | float = 1.0, to: Value | None = None, by: Value | None = None, length_out: Value | None = None
) -> Numbers:
    start = scalar(from_, "from")
    if length_out is not None:
        count = whole(length_out, "length.out", 1, MAX_SEQUENCE)
        if to is None:
            return Numbers(start + np.arange(count) * (1.0 if by is None else scalar(by, "by")))
        if by is not None:
            raise DataError("Give only two of to, by and length.out.")
        return Numbers(np.linspace(start, scalar(to, "to"), count))
    start, end = (1.0, start) if to is None else (start, scalar(to, "to"))
    return Numbers(_steps(start, end, math.copysign(1.0, end - start) if by is None else scalar(by, "by")))


@register("rep", columns=0)
def repeat(x: Value, times: Value | int = 1, *, each: Value | int = 1) -> Value:
    counts = whole(each, "each", 0, MAX_SEQUENCE), whole(times, "times", 0, MAX_SEQUENCE)
    if len(x) * math.prod(counts) > MAX_SEQUENCE:
        raise DataError(f"rep() makes at most {MAX_SEQUENCE:,} values. Put them in the data.")
    return x.take(np.tile(np.repeat(np.arange(len(x)), counts[0]), counts[1]))


@register("rev", columns=0)
def reverse(x: Value) -> Value:
    return x.take(slice(None, None, -1))


@register("sort", columns=0)
def sort(x: Value, decreasing: Value | bool = False) -> Value:
    x = x.take(np.flatnonzero(~x.missing()))
    ordered = x.take(np.argsort(x.sorted().codes if isinstance(x, Factor) else as_vector(x)))
    return reverse(ordered) if flag(decreasing, "decreasing") else ordered


@register("diff", columns=0)
def difference(x: Value) -> Numbers:
    return Numbers(np.diff(as_vector(x)))


@register("rank", whole_column=True)
def rank(x: Value) -> Numbers:
    """Rank the values, with ties at their average rank. A missing value stays missing, where R would rank it last."""
    return Numbers(pd.Series(as_vector(x)).rank().to_numpy(copy=True))


@register("cumsum", whole_column=True)
def running_total(x: Value) -> Numbers:
    return Numbers(np.cumsum(as_vector(x)))


@register("seq_along", whole_column=True)
def places(x: Value) -> Numbers:
    return Numbers(np.arange(1.0, len(x) + 1), "integer")


@register("cbind", named_dots=True)
def bind_columns(context: Context, *values: Value) -> Numbers:
    """Join columns into a matrix. Each is named by its keyword, or by the variable that it is, or not at all."""
    assert isinstance(context.node, Call)
    parts = [as_numbers(value) for value in recycled(*values)]
    names: list[str] = []
    for part, keyword, node in zip(parts, context.node.keywords, context.node.children):
        if part.values.ndim == 2:
            names += part.names or [""] * part.values.shape[1]
        else:
            names.append(keyword or (node.name if isinstance(node, Name) else ""))
    return Numbers(np.concatenate([part.matrix.T for part in parts]).T, names=tuple(names) if any(names) else None)


@register("matrix", columns=0)
def matrix(data: Value, nrow: Value | None = None, ncol: Value | None = None, byrow: Value | bool = False) -> Numbers:
    values = as_numbers(data).values.ravel("F")
    rows = -1 if nrow is None else whole(nrow, "nrow", 1, MAX_SEQUENCE)
    columns = (1 if nrow is None else -1) if ncol is None else whole(ncol, "ncol", 1, MAX_SEQUENCE)
    try:
        return Numbers(values.reshape((rows, columns), order="C" if flag(byrow, "byrow") else "F"))
    except ValueError:
        raise DataError(f"{len(values)} values do not fill a matrix of that shape.") from None


def positions(index: Value, size: int) -> Array:
    """Turn R's index (a mask, places from 1, or negative places to omit) into positions from 0, with -1 for NA."""
    values = as_vector(index)
    if as_numbers(index).kind == "logical":
        if len(values) not in (1, size):
            raise DataError(f"The condition has {len(values):,} values, for {size:,} elements.")
        values = np.broadcast_to(values, size)
        return np.where(np.isnan(values), -1, np.arange(size))[values != 0]
    values = np.trunc(values)
    if np.any(values < 0):
        if not np.all(values <= 0):
            raise DataError("An index cannot mix negative and positive places.")
        return np.flatnonzero(~np.isin(np.arange(1, size + 1), -values))
    if np.any((values > size) | (values == 0)):
        raise DataError(f"An index must be from 1 to {size:,}: places count from 1, as in R.")
    return np.nan_to_num(values).astype(int) - 1


@register("[")
def pick(x: Value | None, *indices: Value | None) -> Value:
    """Return x[i] or X[i, j]. An index that is left out picks everything."""
    if x is None or len(indices) not in (1, 2):
        raise DataError("Write x[i] for a vector, and X[, j] for a matrix.")
    is_matrix = isinstance(x, Numbers) and x.values.ndim == 2
    if isinstance(x, Numbers) and is_matrix and len(indices) == 1 and x.values.shape[1] == 1:
        x = Numbers(x.values[:, 0])
    elif is_matrix != (len(indices) == 2):
        raise DataError("Write x[i] for a vector, and X[, j] for a matrix.")

    if isinstance(x, Numbers) and len(indices) == 2 and indices[1] is not None:
        x = _pick_columns(x, indices[1])
    if indices[0] is None:
        return x
    rows = positions(indices[0], len(x))
    if not len(x):
        return x
    picked = x.take(rows)
    if isinstance(picked, Factor):
        picked.codes[rows < 0] = -1
    else:
        picked.values[rows < 0] = np.nan
    return picked


def _pick_columns(x: Numbers, index: Value) -> Numbers:
    """Pick a matrix's columns by name or by place. A single column becomes a vector."""
    if isinstance(index, Factor):
        unknown = [name for name in texts(index) if name not in (x.names or ())]
        if unknown:
            raise DataError(f"The matrix has no column named {first_few(unknown)}.")
        index = number([(x.names or ()).index(name) + 1 for name in texts(index)])
    columns = positions(index, x.values.shape[1])
    if np.any(columns < 0) or not len(columns):
        raise DataError("The index must pick some columns, and have no NA.")
    if len(columns) == 1:
        return Numbers(x.values[:, columns[0]])
    return Numbers(x.values[:, columns], names=x.names and tuple(x.names[j] for j in columns))
