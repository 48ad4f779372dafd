"""Seasons as factors of their own in the reference grid.

The grid has an axis for each column. In y ~ t + month(t) that would hold t at its mean, and so every mean would be
for the one month that the mean falls in. Here month(t) is made a column, so it is compared or averaged over as any
factor is, while t stays at its mean.

>>> import pandas as pd
>>> from lmpy import lm
>>> from lmpy.means.grid import ReferenceGrid
>>> from lmpy.means.seasons import seasons_apart
>>> data = {"t": pd.period_range("2020Q1", periods=8, freq="Q"), "y": [1, 4, 3, 2, 3, 7, 4, 4]}
>>> grid = ReferenceGrid.of(seasons_apart(lm("y ~ t + quarter(t)", data)._fit))
>>> {name: len(values) for name, values in grid.axes.items()}
{'t': 1, 'quarter(t)': 4}
"""

from collections.abc import Collection
from dataclasses import replace

from lmpy.data.values import Factor
from lmpy.design.data_summary import seasons
from lmpy.design.learning import NO_CODES
from lmpy.fit.fit import Fit
from lmpy.formula.syntax import Name


def seasons_apart(fit: Fit, named: Collection[str] = ()) -> Fit:
    """The same fit without its rows, as if each season had been a column of the data.

    `named` has what the user asked about. Naming a time, and none of its seasons, asks for the means on those very
    dates, so its seasons still follow it.
    """
    design, found = fit.design, seasons(fit.design)
    followed = set(named) - {column for text, column in found.items() if text in named}
    apart = [text for text, column in found.items() if column not in followed]
    if not apart:
        return fit
    variables = design.terms.variables
    as_columns = {text: Name(text, variables[text].span, (), text) for text in apart}
    templates = design.templates | {text: Factor(NO_CODES, design.factors[text].levels) for text in apart}
    new = replace(design, templates=templates).with_terms(replace(design.terms, variables=variables | as_columns))
    return replace(fit, design=new, rows=replace(fit.totals, data_summary=fit.data_summary.carried_over(design, new)))
