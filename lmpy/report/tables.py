"""R's rules for the digits in a table of coefficients or an analysis of variance."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from lmpy.common.blas import EPSILON, Array
from lmpy.common.numerals import format_number, format_numbers, round_decimal, zap_small
from lmpy.report.layout import Aside, Grid, Part, widest

LEGEND = "Signif. codes:  0 ‘***’ 0.001 ‘**’ 0.01 ‘*’ 0.05 ‘.’ 0.1 ‘ ’ 1"


def stars(p: float) -> str:
    """Return R's significance code for a p-value."""
    return next((mark for cut, mark in ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, ".")) if p <= cut), "")


def format_p_values(values: Sequence[float] | Array, digits: int) -> list[str]:
    """Return p-values as text: fixed down to 0.0001 (0.001 for one digit), then scientific, and <2e-16 below ε."""
    texts = ["NA"] * len(values)
    known = [i for i, p in enumerate(values) if p >= EPSILON]
    fixed = {i for i in known if math.floor(math.log10(values[i])) >= (-4 if digits > 1 else -3)}
    for group in (sorted(fixed), [i for i in known if i not in fixed]):
        for i, text in zip(group, format_numbers([values[i] for i in group], digits)):
            texts[i] = text

    figures = max(1, digits - 2)
    width = widest(texts[i] for i in known)
    if known and figures > 1 and figures + 6 > width:
        figures = max(1, width - 7)
    tight = figures == 1 and width <= 6
    bound = ("<" if tight else "< ") + format_number(EPSILON, figures)
    return [bound if p < EPSILON else text for p, text in zip(values, texts)]


def _test_digits(digits: int) -> int:
    """Return the decimals of a test statistic, which are also the significant digits of its p-value."""
    return max(1, min(5, digits - 1))


def _format(values: Array, absent: Array, digits: int, decimals: int | None = None) -> list[str]:
    """Return a column as text in one format, after rounding it to any `decimals`."""
    rounded = values if decimals is None else [round_decimal(value, decimals) for value in values]
    return format_numbers(rounded, digits, "NaN" if np.any(np.isnan(values) & ~absent) else "NA")


def _restore_small_values(values: list[Array], cells: list[list[str]], digits: int) -> None:
    """Rewrite, in place, each cell that rounding turned into zero, so that it shows its significant digits."""
    lost = [
        (j, i)
        for j, column in enumerate(values)
        for i, value in enumerate(column)
        if math.isfinite(value) and value != 0 and float(cells[j][i]) == 0
    ]
    for (j, i), text in zip(lost, format_numbers([values[j][i] for j, i in lost], max(1, digits - 1))):
        cells[j][i] = text


def _with_p_values(table: pd.DataFrame, cells: list[list[str]], absent: Array, na: str, p_digits: int) -> list[Part]:
    """Add any column of p-values, with stars if one is below 0.1, and mark the cells that are `absent`."""
    header = list(table.columns)
    left = []
    marks: list[list[str]] = []
    if len(cells) < len(header):
        p = table.iloc[:, -1].to_numpy(float)
        cells.append(["NaN" if math.isnan(value) else text for value, text in zip(p, format_p_values(p, p_digits))])
        if np.any(p < 0.1):
            marks = [list(map(stars, p))]
            left = [len(header)]
            header = [*header, ""]
    cells = [[na if is_absent else text for text, is_absent in zip(*pair)] for pair in zip(cells, absent.T)]
    grid = Grid(header, list(map(str, table.index)), cells + marks, left=left)
    return [grid, Aside(["---"]), LEGEND] if marks else [grid]


def coefficient_table(table: pd.DataFrame, absent: Array, digits: int) -> list[Part]:
    """Lay out coefficients. The columns before the test share their decimals, enough for the least to show `digits`."""
    *values, statistics, _ = table.to_numpy(float).T
    sizes = np.abs(np.concatenate(values))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    decimals = max(1, digits - 1 - (math.floor(math.log10(sizes.min())) if len(sizes) else 0))
    texts = _format(np.concatenate(values), absent[:, :-2].ravel("F"), digits, decimals)
    texts = [text.strip() if text.endswith("NaN") else text for text in texts]  # R does not pad these.
    cells = [texts[j * len(table) : (j + 1) * len(table)] for j in range(len(values))]
    cells.append(_format(statistics, absent[:, -2], digits, _test_digits(digits)))
    _restore_small_values(values, cells, digits)
    return _with_p_values(table, cells, absent, "NA", _test_digits(digits))


def anova_table(table: pd.DataFrame, absent: Array, digits: int | None = None) -> list[Part]:
    """Lay out tests. Each column is rounded relative to its largest value, but F or χ² has fixed decimals."""
    digits = digits or 5
    values = []
    cells = []
    for name, is_absent in zip(table.columns, absent.T):
        column = table[name].to_numpy(float)
        if name in ("F", "F value", "Chisq"):
            values.append(column[:0])
            cells.append(_format(column, is_absent, digits, _test_digits(digits)))
        elif not name.startswith("Pr("):
            values.append(np.array(zap_small(column, digits)))
            cells.append(_format(values[-1], is_absent, digits))
    _restore_small_values(values, cells, digits)
    return _with_p_values(table, cells, absent, "", _test_digits(digits))
