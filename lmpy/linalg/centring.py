"""Choosing what to subtract from columns that lie far from zero, such as years and timestamps.

Such a column is nearly a multiple of the intercept, and a solver loses digits on it. There are two remedies. A
*shift* is subtracted from a column of [X, Y], and the intercept makes up for it. An *origin* is subtracted from a
variable before it is multiplied into an interaction, as `origin.py` explains. `Solution` undoes both.

>>> import numpy as np
>>> from lmpy.linalg.centring import choose_shift
>>> from lmpy.linalg.matrix import LazyMatrix
>>> year, dose = np.array([[2019.0], [2020.0], [2021.0]]), np.array([[0.0], [1.0], [5.0]])
>>> choose_shift(LazyMatrix([(), (year,), (dose,)], rows=3)).tolist()
[0.0, 2020.0, 0.0]
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lmpy.common.blas import Array
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.origin import Origin, Origins, derivatives, layout_of
from lmpy.linalg.products import Coded, Names, Product, RowSelection
from lmpy.linalg.triangle import Triangle

# A variable in a product is measured from its middle once that is this many times its range from zero.
FAR = 8


def centre(matrix: LazyMatrix, intercept: bool, origins: Origins | None = None) -> tuple[Array, Origins]:
    """Centre [X, Y] in place, and return the shift and the origins. Origins are chosen unless some are given."""
    origins = origins or choose_origins(matrix, intercept)
    if origins:
        matrix.set_terms(measured_from(origins, matrix.terms, matrix.names))
    shift = choose_shift(matrix) if intercept else np.zeros(matrix.columns)
    matrix.shift = shift if np.count_nonzero(shift) else None
    return shift, origins


def centre_like(matrix: LazyMatrix, like: Triangle) -> tuple[Array, Origins]:
    """Centre X in place as it was for an earlier triangle, and return the shift and the origins."""
    if like.origins:
        matrix.set_terms(measured_from(like.origins, matrix.terms, matrix.names))
    shift = np.zeros(matrix.columns)
    shift[: like.predictors] = like.x_shift
    matrix.shift = shift if np.count_nonzero(shift) else None
    return shift, like.origins


def _sample(matrix: LazyMatrix) -> RowSelection:
    """Choose about a hundred of the rows that have any weight."""
    if matrix.sqrt_weights is None:
        return slice(None, None, 1 + matrix.rows // 128)
    used = np.flatnonzero(matrix.sqrt_weights)
    return used[:: 1 + len(used) // 128]


def choose_shift(matrix: LazyMatrix) -> Array:
    """Return the middle of each column whose values are within a factor of two of it, and zero for the others.

    Those are the columns that lose digits in a solve, and by Sterbenz's lemma subtracting their middle is exact.
    """
    values = matrix.fill(matrix.expanded, _sample(matrix))
    shift = np.zeros(matrix.columns)
    if len(values):
        low, high = np.minimum.reduce(values), np.maximum.reduce(values)
        half_range = 0.5 * high - 0.5 * low
        middle = low + half_range
        shift[matrix.expanded_columns] = middle * (2 * half_range <= abs(middle))
    # Not the intercept, which absorbs the other shifts; nor factors, whose zeros are worth keeping.
    for product, start, width in matrix.expanded:
        if Coded in map(type, product):
            shift[start : start + width] = 0.0
    shift[0] = 0.0
    return shift


def _far_middles(values: Array) -> dict[int, float]:
    """Return the middle of each column that lies far from zero."""
    middles = {}
    for j in range(values.shape[1] if len(values) else 0):
        first, last = values.item(0, j), values.item(-1, j)
        if FAR * abs(first - last) < abs(first):  # Two values are enough to rule out most columns.
            low, high = float(values[:, j].min()), float(values[:, j].max())
            if FAR * (high - low) < min(abs(low), abs(high)):
                middles[j] = 0.5 * low + 0.5 * high
    return middles


def choose_origins(matrix: LazyMatrix, intercept: bool) -> Origins:
    """Return the middle of each variable that lies far from zero, if the model does not depend on its origin.

    A variable that is in no interaction needs no origin beside an intercept, because a shift is quicker.
    """
    origins: dict[tuple[str, int], Origin] = {}
    variables: dict[str, Array | Coded] = {}
    for names, product in zip(matrix.names, matrix.terms):
        if len(names) > intercept:
            variables.update(zip(names, product))
    sample = _sample(matrix) if variables else slice(0)
    for name, part in variables.items():
        far = {} if isinstance(part, Coded) else _far_middles(part[sample])
        found = derivatives(layout_of(matrix.terms, matrix.names), name) if far else []
        if found:
            origins |= {(name, column): Origin(middle, found[column]) for column, middle in far.items()}
    return origins


def measured_from(origins: Origins, products: Sequence[Product], names: Names) -> list[Product]:
    """Return the products with each variable less its origin. Any after the named ones are left as they are."""
    parts: dict[str, Any] = {name: part for term, product in zip(names, products) for name, part in zip(term, product)}
    moved = {name: parts[name].astype(float) for name in {name for name, _ in origins}}
    for (name, column), origin in origins.items():
        x = LazyMatrix(products[: len(names)], len(moved[name])) if origin.on_dummies else None
        moved[name][:, column] -= origin.value * (1.0 if x is None else x.times(origin.derivative.margins)[:, 0])
    named = [[moved.get(name, part) for name, part in zip(term, product)] for term, product in zip(names, products)]
    return [*named, *products[len(names) :]]
