"""The unit of the slope of a time, which the name of its coefficient does not show.

>>> import pandas as pd
>>> from lmpy import lm
>>> from lmpy.design.time_units import slope_units
>>> sales = {"period": pd.period_range("2024-01", periods=4, freq="M"), "y": [3, 5, 4, 8]}
>>> slope_units(lm("y ~ period", sales)._fit.design)
['Slopes are per month of period.']
"""

from lmpy.data.times import time_unit
from lmpy.data.values import Numbers
from lmpy.design.design import Design
from lmpy.formula.syntax import Call, Chain, Name, Node

KEEP_THE_UNIT = frozenset({"I", "(", "as.numeric", "as.double", "as.integer", "pmin", "pmax"})
SET_THE_UNIT = {"as.Date": "day", "as.POSIXct": "second"}


def slope_units(design: Design) -> list[str]:
    """A sentence for each unit of time that some predictor is measured in."""
    by_unit: dict[str, list[str]] = {}
    for text, node in design.terms.predictors.items():
        if text not in design.factors and (unit := _unit(node, design)):
            by_unit.setdefault(unit, []).append(text)
    return [
        f"Slopes are per {unit} of {', '.join(texts)}." + (" A day is 86,400 seconds." if unit == "second" else "")
        for unit, texts in by_unit.items()
    ]


def _unit(node: Node, design: Design) -> str | None:
    """That of a time, or of a time that is only shifted or capped, such as I(t - min(t))."""
    if isinstance(node, Name):
        column = design.templates.get(node.name)
        return time_unit(column.kind, column.zone) if isinstance(column, Numbers) else None
    if isinstance(node, Call) and node.function in SET_THE_UNIT:
        return SET_THE_UNIT[node.function]
    is_sum = isinstance(node, Chain) and set(node.operators) <= {"+", "-"}
    if not (is_sum or (isinstance(node, Call) and node.function in KEEP_THE_UNIT)):
        return None
    units = [unit for child in node.children if (unit := _unit(child, design))]
    return "day" if "day" in units else next(iter(units), None)  # A date plus a duration is a date.
