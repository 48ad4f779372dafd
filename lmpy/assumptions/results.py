"""The results of the tests of a fit's assumptions, which print as in R's stats, lmtest and car packages."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lmpy.common.numerals import format_number, format_numbers, signif
from lmpy.report.layout import Aside, Grid, Part, Title
from lmpy.report.printable import Result
from lmpy.report.tables import anova_table, format_p_values

# The most rows that the print-out of an outlier test lists.
MOST_OUTLIERS = 10


@dataclass(repr=False, eq=False)
class HypothesisTest(Result):
    """A test of one of a fit's assumptions, printed as R prints it.

    Attributes
    ----------
    method : str
        The name of the test.
    statistic, p_value : float
    df : tuple of int
        The degrees of freedom: one for χ², two for F, and otherwise none.

    Examples
    --------
    >>> import lmpy
    >>> test = lmpy.bptest(lmpy.lm("breaks ~ wool * tension", lmpy.datasets.load("warpbreaks")))
    >>> round(test.statistic, 3), test.df, round(test.p_value, 5)
    (21.574, (5,), 0.00063)
    """

    method: str
    statistic: float
    df: tuple[int, ...]
    p_value: float
    _symbol: str
    _formula: str
    _notes: tuple[str, ...] = ()

    def _report(self, digits: int | None) -> list[Part]:
        line = statistic_line(self._symbol, self.statistic, self.df, self.p_value, digits)
        return hypothesis_test(self.method, self._formula, [line, *self._notes])


class LeveneTest(HypothesisTest):
    """Levene's test, which has the attributes of a `HypothesisTest` and prints as an analysis of variance.

    Examples
    --------
    >>> import lmpy
    >>> lmpy.levene_test(lmpy.lm("breaks ~ wool * tension", lmpy.datasets.load("warpbreaks"))).df
    (5, 48)
    """

    def _report(self, digits: int | None) -> list[Part]:
        columns = {"Df": self.df, "F value": [self.statistic, np.nan], "Pr(>F)": [self.p_value, np.nan]}
        table = pd.DataFrame(columns, ["group", ""])
        return [Title(self.method), *anova_table(table, table.isna().to_numpy(), digits or 5)]


@dataclass(repr=False, eq=False)
class OutlierTest(Result):
    """The rows whose studentized residuals are too large to be chance.

    Attributes
    ----------
    table : DataFrame
        `rstudent`, `unadjusted p-value` and `Bonferroni p` for each outlier, the most extreme first. If there is
        none, it has the most extreme row.
    statistic, p_value : float
        The studentized residual and the Bonferroni p-value of the most extreme row.
    outliers : Index
        The labels of the rows whose Bonferroni p-value is below the cutoff, which may be none.

    Examples
    --------
    >>> import lmpy
    >>> test = lmpy.outlier_test(lmpy.lm("breaks ~ wool * tension", lmpy.datasets.load("warpbreaks")))
    >>> round(test.statistic, 4), round(test.p_value, 4), len(test.outliers)
    (2.6122, 0.6502, 0)
    """

    table: pd.DataFrame
    statistic: float
    p_value: float
    _cutoff: float
    _notes: tuple[str, ...] = ()

    @property
    def outliers(self) -> pd.Index:
        """The labels of the rows whose Bonferroni p-value is below the cutoff."""
        return self.table.index[self.table["Bonferroni p"] < self._cutoff]

    def _report(self, digits: int | None) -> list[Part]:
        return [*_outlier_parts(self.table, self.p_value < self._cutoff, self._cutoff, digits), *self._notes]


def statistic_line(symbol: str, statistic: float, df: Sequence[int], p: float, digits: int | None) -> str:
    """Return a test's line. As in R, the statistic has two digits fewer than `digits`, and p three fewer."""
    digits = digits or 7
    names = ["df"] if len(df) == 1 else ["df1", "df2"]
    (p_text,) = format_p_values([p], max(1, digits - 3))
    pieces = [f"{symbol} = {format_number(statistic, max(1, digits - 2))}"]
    pieces += [f"{name} = {value}" for name, value in zip(names, df)]
    return ", ".join([*pieces, f"p-value {p_text}" if p_text[0] == "<" else f"p-value = {p_text}"])


def hypothesis_test(method: str, formula: str, lines: Sequence[str]) -> list[Part]:
    """Return the print-out of a test: its name, the formula, and then these lines."""
    return [Title(f"\t{method}"), Aside([""]), f"data:  {formula}", *lines]


def _outlier_parts(table: pd.DataFrame, found: bool, cutoff: float, digits: int | None) -> list[Part]:
    """Return the print-out of the outliers that were `found`, or else of the most extreme row."""
    shown = table[:MOST_OUTLIERS]
    t, *p_values = shown.to_numpy().T
    cells = [format_numbers(t, digits or 7), *(format_numbers(signif(p, digits or 5), digits or 7) for p in p_values)]
    grid = Grid(list(table.columns), list(map(str, shown.index)), cells)
    if not found:
        return [f"No Studentized residuals with Bonferroni p < {cutoff:g}", "Largest |rstudent|:", grid]
    return [grid, f"and {len(table) - len(shown):,} more in .table"] if len(shown) < len(table) else [grid]
