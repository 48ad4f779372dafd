"""The derivative of an expression with respect to one column, by the chain rule.

Arithmetic and the elementary functions have their textbook rules. Any other call, such as a spline or a user's own
function, is differentiated numerically in its own argument, so that the rest of the expression costs it no digits.

>>> from lmpy.data.values import number
>>> from lmpy.formula.learned import Learned, Stage
>>> from lmpy.formula.parser import parse
>>> scope = Scope({"x": number([1, 4])}, 2, {}, Learned(), Stage.NEW)
>>> derivative(parse("x^2 + log(x)"), scope, "x", spread=3.0).ravel().tolist()
[3.0, 8.25]
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from lmpy.common.blas import EPSILON, Array
from lmpy.common.errors import DataError
from lmpy.data.values import PLAIN_NUMBERS, Numbers, Value, as_numbers
from lmpy.formula.evaluate import Scope
from lmpy.formula.syntax import Call, Chain, Node, label, name_node, walk

FUNCTION_RULES: dict[str, Callable[[Array], Array]] = {
    **dict.fromkeys(["(", "I", "offset", "+"], np.ones_like),
    "-": lambda u: -np.ones_like(u),
    "log": np.reciprocal,
    "log2": lambda u: 1 / (u * math.log(2)),
    "log10": lambda u: 1 / (u * math.log(10)),
    "log1p": lambda u: 1 / (1 + u),
    "sqrt": lambda u: 0.5 / np.sqrt(u),
    "exp": np.exp,
    "sin": np.cos,
    "cos": lambda u: -np.sin(u),
}
# The partial derivatives of each operator, in its left operand and in its right.
OPERATOR_RULES: dict[str, tuple[Callable[[Array, Array], Array | float], ...]] = {
    "+": (lambda u, v: 1.0, lambda u, v: 1.0),
    "-": (lambda u, v: 1.0, lambda u, v: -1.0),
    "*": (lambda u, v: v, lambda u, v: u),
    "/": (lambda u, v: 1 / v, lambda u, v: -u / v / v),
    "^": (lambda u, v: np.where(v == 0, 0.0, v * u ** (v - 1)), lambda u, v: u**v * np.log(u)),
    "%%": (lambda u, v: 1.0, lambda u, v: -(u // v)),
}
EXTRAPOLATIONS = 5


class Operand(NamedTuple):
    """An expression's value, and its derivative as a matrix, or None if it does not change."""

    value: Value | None
    slope: Array | None


def derivative(node: Node, scope: Scope, variable: str, spread: float) -> Array | None:
    """Return d node / d variable, with a row for each of the scope's, or None if it is zero everywhere.

    `variable` is a column's name or the text of an expression, and `spread` is the range of its fitted values. At a
    corner, as of abs(x) at 0, this is the slope to the right. A condition such as x > 0 keeps the value that it has.
    """
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A trial step may leave a function's domain.
        return _differentiate(node, scope, variable, spread).slope


def _differentiate(node: Node, scope: Scope, variable: str, spread: float) -> Operand:
    """Apply the chain rule: add up, over the operands, the partial derivative in each times its slope."""
    value, varies = scope.evaluate(node)
    if not varies or not isinstance(value, Numbers) or all(label(part) != variable for part in walk(node)):
        return Operand(value, None)
    if label(node) == variable:
        return Operand(value, np.ones((scope.size, 1)))
    if value.kind == "logical":
        return Operand(value, None)
    if isinstance(node, Chain) and len(node.children) > 2:  # a + b - c is (a + b) - c.
        left = replace(node, text=f"({node.text})", children=node.children[:-1], operators=node.operators[:-1])
        node = replace(node, children=(left, node.children[-1]), operators=node.operators[-1:])
    operands = [_differentiate(child, scope, variable, spread) for child in node.children]
    parts = []
    for place, (_, slope) in enumerate(operands):
        if slope is None:
            continue
        exact = _by_rule(node, operands, place, scope)
        if exact is not None:
            parts.append(exact * slope)
            continue
        for j in range(slope.shape[1]):
            widths = np.abs(slope[:, j]) * spread
            parts.append(_numerically(node, scope, place, j, np.where(widths > 0, widths, 1.0)) * slope[:, [j]])
    return Operand(value, np.broadcast_to(reduce(np.add, parts), value.matrix.shape) if parts else None)


def _by_rule(node: Node, operands: list[Operand], place: int, scope: Scope) -> Array | float | None:
    """Return the partial derivative in one operand, or None if there is no rule for it."""
    numbers = [value for value, _ in operands if isinstance(value, Numbers)]
    if len(numbers) < len(operands):
        return None
    mixed_units = {operand.kind for operand in numbers} == {"date", "duration"}  # Days and seconds.
    if isinstance(node, Chain) and node.operators[0] in OPERATOR_RULES and not mixed_units:
        return OPERATOR_RULES[node.operators[0]][place](numbers[0].matrix, numbers[1].matrix)
    if isinstance(node, Call) and len(numbers) == 1 and node.function not in scope.env:
        rule = FUNCTION_RULES.get(node.function.removeprefix("np."))
        return rule(numbers[0].matrix) if rule else None
    return None


def _numerically(node: Node, scope: Scope, place: int, column: int, widths: Array) -> Array:
    """Estimate the partial derivative in one column of one operand, whose values range over about `widths`."""
    operand = as_numbers(scope.evaluate(node.children[place]).value)
    u = operand.matrix[:, column]
    moved = np.vstack([u, u + _steps(u, widths)])

    # One evaluation serves every step, on a copy of the rows for each.
    rows = np.tile(np.arange(scope.size), len(moved))
    trial = operand.take(rows)
    trial = replace(trial, exact=None, kind="number" if trial.kind in PLAIN_NUMBERS else trial.kind)
    trial.matrix[:, column] = moved.ravel()
    stand_in = name_node("(operand)")
    columns = {name: value.take(rows) for name, value in scope.columns.items()} | {stand_in.name: trial}
    call = replace(node, children=(*node.children[:place], stand_in, *node.children[place + 1 :]))
    values = as_numbers(replace(scope, columns=columns, size=len(rows)).variable(call)).matrix
    slope, settled = _limit(values.reshape(len(moved), scope.size, -1), (moved[1:] - u)[:, :, None], widths[:, None])
    if not settled:
        raise DataError(
            f"{node.text} has no slope at this point, where it jumps or is undefined. Choose another with at=."
        )
    return slope


def _steps(u: Array, widths: Array) -> Array:
    """Return a row of steps for each power of two, from far below the range of u to beyond its size.

    Powers of two add to u without rounding.
    """
    least = np.maximum(widths * 2.0**-40, np.abs(u) * 4 * EPSILON)
    count = int(np.log2(np.maximum(widths, np.abs(u)) / least).max()) + EXTRAPOLATIONS + 2
    return 2.0 ** (np.ceil(np.log2(least)) + np.arange(count)[:, None])


def _limit(values: Array, steps: Array, widths: Array) -> tuple[Array, bool]:
    """Return the limit of (f(u + h) − f(u))/h as h → 0, and whether there is one.

    `values` has f(u), then f at each step. Richardson's extrapolation removes the terms in h, h², and so on. A longer
    step has less rounding error, so it is preferred for as long as it agrees with the shorter ones. One that crosses
    a knot does not.
    """
    slopes = (values[1:] - values[0]) / steps
    rounding = 16 * EPSILON * (np.abs(values[1:]) + np.abs(values[0]) + np.abs(slopes) * widths) / steps
    for order in range(1, EXTRAPOLATIONS + 1):
        slopes = slopes[:-1] + (slopes[:-1] - slopes[1:]) / (2**order - 1)
    changes = np.abs(np.diff(slopes, axis=0))
    # The columns of a basis share their knots and their rounding, so each row takes one step for them all.
    errors = (changes + rounding[: len(changes)]).max(axis=2, keepdims=True)
    best = slopes[0]
    least = errors[0]
    for slope, error in zip(slopes[1:], errors[1:]):
        better = (error < least) & (np.abs(slope - best).max(axis=1, keepdims=True) <= 4 * least)
        best = np.where(better, slope, best)
        least = np.where(better, error, least)
    jumps = np.abs(values[1] - values[0]) > 0.9 * np.abs(values[3] - values[0]) + 1e-6 * np.abs(values[3])
    return best, bool(np.isfinite(best).all() and not jumps.any())
