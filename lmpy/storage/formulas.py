"""A formula in a file: its terms in the order that they were fitted, and what its functions learned."""

from collections.abc import Iterable
from typing import Any, get_args

import numpy as np

from lmpy.common.errors import FormulaError, LmpyError
from lmpy.common.limits import MAX_DEGREE
from lmpy.formula.learned import Key, Learned, Reason
from lmpy.formula.parser import parse
from lmpy.formula.statistics import Constant, Knots, Levels, Moments, Recurrence, Statistic
from lmpy.formula.syntax import Call, Node, walk
from lmpy.formula.terms import Terms, expand
from lmpy.storage.fields import Field, Record, write_number, write_vector
from lmpy.storage.values import ORDERS, read_value, write_value


def read_expression(field: Field) -> Node:
    try:
        return parse(field.text())
    except FormulaError as error:
        raise LmpyError(f"{field.place} must be an expression. {error}") from None


def write_terms(terms: Terms) -> Record:
    """Expressions are as they were typed, since the printed formula rounds its numbers."""
    assert terms.response is not None
    place = {text: i for i, text in enumerate(terms.predictors)}
    return {
        "text": terms.text,
        "response": terms.response.span.typed,
        "variables": [node.span.typed for node in terms.predictors.values()],
        "terms": [[place[text] for text in term] for term in terms.terms],
        "intercept": bool(terms.intercept),
        "offsets": [node.span.typed for node in terms.offsets],
        "absorbed": [[node.span.typed for node in term] for term in terms.absorbed],
    }


def _outline(terms: Terms) -> tuple[object, ...]:
    """What two spellings of one model share."""
    parts = (sorted(map(sorted, terms.terms)), [node.text for node in terms.offsets], terms.absorbed_labels)
    return terms.response and terms.response.text, terms.intercept, terms.error, sorted(terms.variables), *parts


def read_terms(field: Field) -> Terms:
    nodes = [read_expression(each) for each in field["variables"].items()]
    variables = {node.text: node for node in nodes}
    field["variables"].require(len(variables) == len(nodes), "a list with no variable repeated")
    terms = Terms(
        field["text"].text(),
        read_expression(field["response"]),
        variables,
        tuple(tuple(nodes[i].text for i in term.indices(len(nodes))) for term in field["terms"].items()),
        tuple(map(read_expression, field["offsets"].items())),
        field["intercept"].flag(),
        absorbed=tuple(tuple(map(read_expression, term.items())) for term in field["absorbed"].items()),
    )
    field.require(_outline(terms) == _outline(expand(terms.text)), "the terms of its own text")
    return terms


def _write_moments(moments: Moments) -> Record:
    return {
        "count": int(moments.count),
        "missing": int(moments.missing),
        "sum": write_number(moments.total),
        "mean": write_number(moments.mean),
        "spread": write_number(moments.spread),
        "min": write_number(moments.low),
        "max": write_number(moments.high),
    }


def _read_moments(field: Field) -> Moments:
    numbers = (field[key].number(finite=False) for key in ("sum", "mean", "spread", "min", "max"))
    moments = Moments(field["count"].integer(), field["missing"].integer(), *numbers)
    # The range is at most √2 spreads. The rest is room for rounding.
    is_too_wide = moments.high - moments.low > 4 * moments.spread + 1e-6 * abs(moments.mean) + 1e-150
    field.require(not is_too_wide, "moments whose range agrees with their spread")
    return moments


def _write_recurrence(recurrence: Recurrence) -> Record:
    return {
        "count": write_number(recurrence.count),
        "origin": write_number(recurrence.origin),
        "unit": write_number(recurrence.unit),
        "alpha": write_vector(recurrence.alpha),
        "beta": write_vector(recurrence.beta),
    }


def _read_recurrence(field: Field) -> Recurrence:
    beta, count, unit = field["beta"].vector(), field["count"].number(), field["unit"].number()
    field.require(0 < len(beta) <= MAX_DEGREE and min(count, unit, *beta) > 0, "a recurrence with positive lengths")
    return Recurrence(len(beta), count, field["origin"].number(), unit, field["alpha"].vector(len(beta) + 1), beta)


def _write_statistic(kind: str, statistic: Any) -> Any:
    if kind == "moments":
        return list(map(_write_moments, statistic)) if isinstance(statistic, tuple) else _write_moments(statistic)
    if kind == "recurrences":
        return list(map(_write_recurrence, statistic))
    if kind == "knots":
        return write_vector(statistic.inner)
    if kind == "constant":
        return write_value(statistic.value)
    labels, ordered, text = list(statistic.labels), bool(statistic.ordered), bool(statistic.text)
    return {"levels": labels, "order": statistic.order, "ordered": ordered, "text": text}


def _read_statistic(kind: str, field: Field, node: Node) -> Statistic:
    if kind == "moments" and not (isinstance(node, Call) and node.function.rpartition("::")[2] == "scale"):
        return _read_moments(field)
    if kind in ("moments", "recurrences"):
        field.require(columns := field.items(), "a list with an entry for each column")
        return tuple(map(_read_moments, columns)) if kind == "moments" else tuple(map(_read_recurrence, columns))
    if kind == "knots":
        field.require(np.all(np.diff(knots := field.vector()) >= 0), "in increasing order")
        return Knots(knots)
    if kind == "constant":
        return Constant(read_value(field))
    return Levels(
        field["levels"].levels(), field["order"].choice(ORDERS), field["ordered"].flag(), field["text"].flag()
    )


def write_learned(learned: Learned) -> Record:
    return {
        "statistics": [
            {"call": call, "type": kind, "value": _write_statistic(kind, statistic)}
            for (call, kind), statistic in learned.statistics.items()
        ],
        "fitted_rows_only": [{"call": call, "reason": reason} for call, reason in learned.fitted_only.items()],
    }


def read_learned(field: Field, expressions: Iterable[Node]) -> Learned:
    """Each call is parsed again, so that it is found even if a later release spells it differently."""
    parts = {node.text for each in expressions for node in walk(each)}

    def call(entry: Field) -> Node:
        node = read_expression(entry["call"])
        entry["call"].require(node.text in parts, "a part of the formula or of an option")
        return node

    statistics: dict[Key, Statistic] = {}
    for entry in field["statistics"].items():
        node, kind = call(entry), entry["type"].choice(["moments", "recurrences", "knots", "levels", "constant"])
        statistics[node.text, kind] = _read_statistic(kind, entry["value"], node)
    only = {call(each).text: each["reason"].choice(get_args(Reason)) for each in field["fitted_rows_only"].items()}
    return Learned(statistics, fitted_only=only)
