"""`AnovaTable`, the result of every table of F tests."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from lmpy.common.blas import Array
from lmpy.report.layout import Part
from lmpy.report.printable import Result
from lmpy.report.tables import anova_table


@dataclass(repr=False, eq=False)
class AnovaTable(Result):
    """A table of tests, printed as R prints an analysis of variance.

    Attributes
    ----------
    table : DataFrame
        With R's labels. A cell that R leaves blank is NaN. Each use gives a new copy.
    heading : tuple of str

    Examples
    --------
    >>> from lmpy import datasets, lm
    >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
    >>> fit.anova().table["Df"].tolist()
    [1, 1, 1, 52]
    """

    table: pd.DataFrame
    heading: Sequence[str] = ()
    _notes: Sequence[str] = ()
    _undefined: Array | None = None  # The NaN that R prints, as 0/0.

    def _report(self, digits: int | None) -> list[Part]:
        blank = self.table.isna().to_numpy()
        blank = blank if self._undefined is None else blank & ~self._undefined
        return [*self.heading, *anova_table(self.table, blank, digits), *self._notes]
