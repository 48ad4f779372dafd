"""The results of the tests of a fit's assumptions."""

from dataclasses import dataclass

import pandas as pd

from lmpy.report import checks
from lmpy.report.layout import Part
from lmpy.report.printable import Result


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
        line = checks.statistic_line(self._symbol, self.statistic, self.df, self.p_value, digits)
        return checks.hypothesis_test(self.method, self._formula, [line, *self._notes])


class LeveneTest(HypothesisTest):
    """Levene's test, which has the attributes of a `HypothesisTest` and prints as an analysis of variance.

    Examples
    --------
    >>> import lmpy
    >>> lmpy.levene_test(lmpy.lm("breaks ~ wool * tension", lmpy.datasets.load("warpbreaks"))).df
    (5, 48)
    """

    def _report(self, digits: int | None) -> list[Part]:
        return checks.levene(self.method, self.statistic, self.df, self.p_value, digits)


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
        return [*checks.outliers(self.table, self.p_value < self._cutoff, self._cutoff, digits), *self._notes]
