"""The typical values of each column behind the predictors, from which marginal means make their grid."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.columns.values import Factor, Numbers, Value, as_factor
from lmpy.design.design import Design
from lmpy.design.frame import ModelFrame
from lmpy.formula.syntax import names_in
from lmpy.limits import MAX_COLUMNS
from lmpy.linalg.blas import Array


@dataclass(frozen=True)
class Typical:
    """A column's mean over the fitted rows, and the values at which the model tells its rows apart.

    `points` is None for a continuous column. It is keyed by what makes a value distinct: itself, or for a
    number that the formula turns into a factor, its level.
    """

    total: Array
    count: int
    points: dict[Any, Any] | None
    most: int

    def merge(self, other: "Typical") -> "Typical":
        points = None if self.points is None or other.points is None else other.points | self.points
        points = points if points is not None and len(points) <= self.most else None
        return Typical(self.total + other.total, self.count + other.count, points, self.most)

    def values(self, template: Value) -> Value:
        """The points in order, or else the mean, as a column like the one fitted."""
        if isinstance(template, Factor):
            points = self.points or {}
            levels = tuple(level for level in template.levels if level in points) or tuple(points)
            ordered = replace(template, levels=levels).sorted()
            return replace(ordered, codes=np.arange(len(levels)))
        if self.points is None:
            return replace(template, values=(self.total / self.count).reshape(1, *template.values.shape[1:]))
        return replace(template, values=np.sort(np.array(list(self.points.values()), float)))


def source_columns(design: Design) -> dict[str, list[str]]:
    """Each column of the data that the right side uses, with the variables that use it."""
    users: dict[str, list[str]] = {}
    for node in (*design.terms.predictors.values(), *design.terms.offsets):
        for name in dict.fromkeys(names_in(node)):
            if name in design.templates:
                users.setdefault(name, []).append(node.text)
    return users


def typical_values(design: Design, frame: ModelFrame) -> dict[str, Typical]:
    typical = {}
    for name, users in source_columns(design).items():
        factors = [value for text in users if isinstance(value := frame.variables[text], Factor)]
        levels = max((len(design.factors[text].levels) for text in users if text in design.factors), default=2)
        column = frame.column(frame.columns.values[name])
        if len(factors) < len(users):
            factors = []
        elif any(set(names_in(design.terms.variables[text])) & design.templates.keys() != {name} for text in users):
            factors = [as_factor(column)] if getattr(column, "width", 1) == 1 else []  # As in interaction(k, g).
        typical[name] = _typical(column, factors, levels)
    if "(offset)" in frame.variables:
        typical["(offset)"] = replace(_typical(frame.variables["(offset)"], [], 2), points=None)
    return typical


def carried_over(typical: dict[str, Typical], old: Design, new: Design) -> dict[str, Typical]:
    """For a smaller model, without the rows. A number that now plays another part may have to be given by `at`."""
    before, result = source_columns(old), dict(typical)
    for name, users in source_columns(new).items():
        if isinstance(old.templates[name], Factor) or users == before[name]:
            continue
        known = typical[name]
        old_factors, new_factors = ([text for text in texts if text in old.factors] for texts in (before[name], users))
        if not new_factors:  # It is now only a number: at its mean, unless it has just two values.
            result[name] = replace(known, points=known.points if len(known.points or ()) <= 2 else None, most=2)
        elif new_factors != old_factors or new_factors == users:  # The points were kept for other levels.
            result[name] = replace(known, total=known.total * np.nan, points=None)
    return result


def _typical(column: Value, factors: list[Factor], most: int) -> Typical:
    """`factors` are what the formula makes of a column that it uses in no other way."""
    if isinstance(column, Factor):
        levels = column.without_unused().levels
        return Typical(np.zeros(1), 0, {x: x for x in levels} if len(levels) <= MAX_COLUMNS else None, MAX_COLUMNS)
    assert isinstance(column, Numbers)
    values, total = column.matrix, column.matrix.sum(axis=0)
    if np.isnan(total).any():  # As under is.na(x).
        known = ~column.missing()
        values, factors = values[known], [factor.take(known) for factor in factors]
        total = values.sum(axis=0)

    x, points = values[:, 0], None
    # As in emmeans, a column with two values is an indicator, and one inside factor() has its own levels.
    if column.values.ndim == 1 and factors:
        most = MAX_COLUMNS
        first = pd.DataFrame(dict(enumerate(factor.codes for factor in factors))).drop_duplicates().index
        points = {tuple(factor.levels[factor.codes[i]] for factor in factors): x[i] for i in first}
    elif column.values.ndim == 1 and len(set(x[: 8 * most].tolist())) <= most:
        points = {value: value for value in pd.unique(x)[: most + 1].tolist()}
    return Typical(total, len(values), points if points is not None and len(points) <= most else None, most)
