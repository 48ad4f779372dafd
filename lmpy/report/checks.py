"""The print-outs of the checks of a fit, as R's stats, lmtest and car packages write them."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from lmpy.common.numerals import format_number, format_numbers, signif
from lmpy.report.layout import Aside, Grid, Part, Title
from lmpy.report.tables import anova_table, format_p_values

MOST_OUTLIERS = 10


def statistic_line(symbol: str, statistic: float, df: Sequence[int], p: float, digits: int | None) -> str:
    """As in R, the statistic has two digits fewer than `digits`, and the p-value three fewer."""
    digits = digits or 7
    names = ["df"] if len(df) == 1 else ["df1", "df2"]
    (p_text,) = format_p_values([p], max(1, digits - 3))
    pieces = [f"{symbol} = {format_number(statistic, max(1, digits - 2))}"]
    pieces += [f"{name} = {value}" for name, value in zip(names, df)]
    return ", ".join([*pieces, f"p-value {p_text}" if p_text[0] == "<" else f"p-value = {p_text}"])


def hypothesis_test(method: str, formula: str, lines: Sequence[str]) -> list[Part]:
    return [Title(f"\t{method}"), Aside([""]), f"data:  {formula}", *lines]


def levene(method: str, f: float, df: Sequence[int], p: float, digits: int | None) -> list[Part]:
    table = pd.DataFrame({"Df": df, "F value": [f, np.nan], "Pr(>F)": [p, np.nan]}, ["group", ""])
    return [Title(method), *anova_table(table, table.isna().to_numpy(), digits or 5)]


def outliers(table: pd.DataFrame, found: bool, cutoff: float, digits: int | None) -> list[Part]:
    shown = table[:MOST_OUTLIERS]
    t, *p_values = shown.to_numpy().T
    cells = [format_numbers(t, digits or 7), *(format_numbers(signif(p, digits or 5), digits or 7) for p in p_values)]
    grid = Grid(list(table.columns), list(map(str, shown.index)), cells)
    if not found:
        return [f"No Studentized residuals with Bonferroni p < {cutoff:g}", "Largest |rstudent|:", grid]
    return [grid, f"and {len(table) - len(shown):,} more in .table"] if len(shown) < len(table) else [grid]


def box_cox(best: float, interval: Sequence[float], level: float, tests: pd.DataFrame, digits: int | None) -> list[str]:
    digits = digits or 4
    low, high = (format_number(end, digits) for end in interval)
    lines = [f"lambda = {format_number(best, digits)}, {100 * level:g}% interval {low} to {high}"]
    if math.isnan(sum(interval)):
        lines.append("An end that is NA lies beyond the powers that were searched.")
    for power, (ratio, p) in zip(tests.index, tests.to_numpy()):
        name = "none" if power else "log"
        lines.append(f"lambda = {power} ({name}): {statistic_line('LRT', ratio, [1], p, digits + 2)}")
    return lines
