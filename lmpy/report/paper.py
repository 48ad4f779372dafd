"""A regression table for a paper: each estimate over its standard error, and a column for each fit."""

import math
from collections.abc import Sequence

import pandas as pd

from lmpy.report.layout import Grid, Part
from lmpy.report.tables import stars


def _number(value: float, digits: int) -> str:
    """The value with fixed decimals, or in scientific notation if it is very small or very large."""
    fits = value == 0 or 10.0**-digits <= abs(value) < 1e9
    return f"{value:.{digits}f}" if fits else f"{value:.{max(1, digits - 1)}e}"


def paper_table(
    estimates: pd.DataFrame,
    errors: pd.DataFrame,
    p_values: pd.DataFrame | None,
    absorbed: pd.DataFrame,
    statistics: pd.DataFrame,
    responses: Sequence[str],
    notes: Sequence[str],
    digits: int,
) -> list[Part]:
    """The tables have a column for each fit. `statistics` starts with the number of rows. No p-values, no stars."""
    labels = ["Response", *(label for term in estimates.index for label in (term, ""))]
    labels += [*(f"{factor} fixed effects" for factor in absorbed.index), *statistics.index]
    room = 1 if p_values is None else 3  # What follows a number is padded, so that the decimals line up.
    columns = []
    for name, response in zip(estimates.columns, responses):
        cells = [response + " " * room]
        for term in estimates.index:
            estimate, error = estimates[name][term], errors[name][term]
            mark = "" if p_values is None else stars(p_values[name][term]).strip(".")
            cells.append("" if math.isnan(estimate) else _number(estimate, digits) + mark.ljust(room))
            cells.append("" if math.isnan(error) else f"({_number(error, digits)}" + ")".ljust(room))
        rows, *others = statistics[name]
        texts = ["Yes" if is_absorbed else "No" for is_absorbed in absorbed[name]] + [f"{rows:.0f}"]
        texts += ["" if math.isnan(x) and len(absorbed) else _number(x, digits) for x in others]
        columns.append(cells + [text + " " * room for text in texts])
    legend = "" if p_values is None else " *** p < 0.001, ** p < 0.01, * p < 0.05"
    header = [name + " " * room for name in estimates.columns]
    return [Grid(header, labels, columns, gap=2, centred=True), f"Standard errors in parentheses.{legend}", *notes]
