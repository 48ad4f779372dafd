"""The user's own functions, which a file cannot hold. It has their values at some points, to notice a change.

The points are made up. Numbers are spread over each column's range, with and without fractions, and are paired at
random. A point where the function fails is left out, so that a function may have a limited domain.
"""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from lmpy.common.blas import Array
from lmpy.common.errors import LmpyError, warn
from lmpy.data.values import PLAIN_NUMBERS, Factor, Numbers, Value, as_factor, strings
from lmpy.design.design import Design
from lmpy.fit.fit import Fit
from lmpy.fit.residuals import positive
from lmpy.formula.evaluate import Scope
from lmpy.formula.learned import Stage
from lmpy.formula.syntax import Call, Node, names_in
from lmpy.formula.user import same_values
from lmpy.storage.designs import EXPRESSION
from lmpy.storage.fields import (
    Field,
    Reading,
    by_name,
    record,
)
from lmpy.storage.files import Unreadable
from lmpy.storage.needed import evaluated, saved_expressions
from lmpy.storage.values import VALUE

# Close together near the ends, where a skewed column has most of its rows and a function is often capped.
FRACTIONS = np.array([0.0007, 0.0043, 0.019, 0.067, 0.173, 0.293, 0.419, 0.547, 0.661, 0.787, 0.911, 0.971, 0.997])
ANY_NUMBERS = np.array([-83.9, -2.71, -0.43, 0.013, 0.29, 0.83, 1.37, 2.19, 3.23, 4.41, 7.31, 41.3, 617.7, 9731.3])
ANY_LABELS = ("a", "Zz 09")
MOST_LEVELS = 200


def _calls(design: Design) -> Iterator[Call]:
    """Yield the calls of the user's functions that a loaded fit can evaluate, inner ones first."""
    learned = design.learned
    parts = {node.text: node for node in evaluated(saved_expressions(design), learned)}
    for node in reversed(parts.values()):
        if isinstance(node, Call) and callable(design.specification.env.get(node.function)):
            inside = {part.text for part in evaluated([node], learned)}
            if (node.text, "constant") not in learned.statistics and inside.isdisjoint(learned.fitted_only):
                yield node


def _candidates(fit: Fit, name: str, template: Value, modelled: Mapping[str, Value]) -> Value:
    """Return values of one column to try: its categories, or else numbers across its range."""
    summary = fit.data_summary.columns.get(name)
    low, high = (summary.low, summary.high) if summary else (np.inf, -np.inf)
    shared = modelled.get(name)
    if shared is None and fit.has_rows and name in fit.frame().columns.values:
        column = fit.frame().column(fit.frame().columns.values[name]).take(positive(fit.frame()))
        column = column.take(~column.missing())
        if isinstance(column, Numbers) and summary is None and len(column):
            low, high = column.values.min(), column.values.max()
        if isinstance(column, Factor) or column.width == 1:
            _, rows, sizes = np.unique(as_factor(column).codes, return_index=True, return_counts=True)
            if 0 < len(rows) <= min(len(column) / 3, MOST_LEVELS):  # Codes, of which a function may know no others.
                shared = column.take(rows[sizes > 1])
    if shared is not None and (isinstance(shared, Factor) or shared.width == 1):
        return shared.take(slice(MOST_LEVELS))
    if isinstance(template, Factor):
        return strings(ANY_LABELS)
    with np.errstate(invalid="ignore"):
        numbers = low * (1 - FRACTIONS) + high * FRACTIONS
    if not np.isfinite(numbers).all():
        numbers = ANY_NUMBERS
    if template.kind == "logical":
        return replace(template, values=np.array([0.0, 1.0]))
    has_fractions = template.kind in PLAIN_NUMBERS and template.kind != "integer"
    ends = [low, high] if low < high else []  # Of whole numbers, a function may know none between them.
    return replace(template, values=np.append(numbers if has_fractions else ends, np.round(numbers)))


def _points(fit: Fit, design: Design, call: Call, modelled: Mapping[str, Value]) -> tuple[dict[str, Value], int]:
    """Return made-up columns for a call, in which each candidate occurs, and their length."""
    names = [name for name in dict.fromkeys(names_in(call)) if name in design.templates]
    candidates = {name: _candidates(fit, name, design.templates[name], modelled) for name in names}
    size = max(map(len, candidates.values()), default=1)
    if len(names) > 1:
        size = max(size, 4 * len(FRACTIONS))
    rng = np.random.default_rng(0)
    columns: dict[str, Value] = {}
    for name, values in candidates.items():
        template = design.templates[name]
        if isinstance(values, Numbers) and isinstance(template, Numbers) and template.values.ndim == 2:
            columns[name] = replace(template, values=rng.choice(values.values.ravel(), (size, template.width)))
        else:
            columns[name] = _trimmed(values.take(rng.permutation(size) % len(values)))
    return columns, size


def _trimmed(value: Value) -> Value:
    """Return a value without the unused levels and the contrast that a factor may have."""
    return replace(value.without_unused(), contrast=None) if isinstance(value, Factor) else value


def _value(design: Design, call: Node, columns: Mapping[str, Value], rows: Array) -> Value | None:
    """Return the call's value at these of the points, or None if it fails there."""
    chosen = {name: column.take(rows) for name, column in columns.items()}
    scope = Scope(chosen, len(rows), design.specification.env, design.learned, Stage.NEW)
    try:
        with warnings.catch_warnings(action="ignore"):
            return scope.evaluate(call).value
    except LmpyError:
        return None


def _is_same(saved: Value | None, found: Value | None) -> bool:
    return saved is not None and found is not None and same_values(saved, found)


def function_values(fit: Fit, design: Design, modelled: Mapping[str, Value]) -> list[SimpleNamespace]:
    """Return each call of a user's function, with made-up points and its value at them."""
    records = []
    for call in _calls(design):
        columns, size = _points(fit, design, call, modelled)
        alone = (_value(design, call, columns, np.array([i])) for i in range(size))
        rows = np.flatnonzero([one is not None and not one.missing().all() for one in alone])
        value = _value(design, call, columns, rows) if len(rows) else None
        if value is None or not _is_same(value, _value(design, call, columns, rows)):
            warn(f"{call.text} has no fixed value at made-up points, so load() cannot tell if {call.function} changes.")
            continue
        points = {name: _trimmed(column.take(rows)) for name, column in columns.items()}
        records.append(SimpleNamespace(call=call, points=points, value=_trimmed(value)))
    return records


def _refuse_if_changed(r: Reading) -> None:
    """Refuse a function that no longer has the values in the file."""
    r.require("call", r.call.text in {call.text for call in _calls(r.design)}, "a call of a function of yours")
    sizes = {*map(len, r.points.values())} or {1}
    r.require("points", len(sizes) == 1, "columns of one length")
    if not _is_same(r.value, _value(r.design, r.call, r.points, np.arange(sizes.pop()))):
        raise Unreadable(
            f"was fitted with another {r.call.function}: {r.call.text} no longer gives the values "
            "that it gave then. Pass the function as it was, or fit again with this one."
        )


FUNCTION_VALUE = record(
    Field("call", EXPRESSION),
    Field("points", by_name(VALUE)),
    Field("value", VALUE),
    build=_refuse_if_changed,
)
