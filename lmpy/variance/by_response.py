"""Tables of tests, in which each response is tested as if it had been fitted alone. One response is one column.

>>> from lmpy import datasets, lm
>>> fit = lm("cbind(mpg, qsec) ~ wt + hp", datasets.load("mtcars"))
>>> fit.anova(test="F").table["F value"].xs("hp", level="term").round(1).to_dict()
{'mpg': 12.4, 'qsec': 51.8}
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.data.labels import labels
from lmpy.fit.fit import Fit
from lmpy.inference.anova_table import AnovaTable
from lmpy.inference.distributions import f_p_value
from lmpy.report.fits import more_responses, responses_shown
from lmpy.report.layout import Part, Title, wrap_code


@dataclass(repr=False, eq=False)
class ResponseTests(AnovaTable):
    """An `AnovaTable` whose `table` is indexed by response first. It prints the tables of a few responses."""

    _rows: int = field(kw_only=True)  # For each response.

    def _report(self, digits: int | None) -> list[Part]:
        table = self.table
        rows = self._rows
        responses = len(table) // rows
        parts: list[Part] = list(self.heading)
        for start in range(0, responses_shown(responses) * rows, rows):
            block = table.iloc[start : start + rows]
            one = AnovaTable(block.droplevel(0), [Title(f"Response: {block.index[0][0]}")], (), self._undefined)
            parts += [*one._report(digits), ""]
        return [*parts, *more_responses(responses), *self._notes]


def f_columns(df: Array, root_ss: Array, df_residual: int) -> dict[str, Array]:
    """Return the columns of the tests F = (SS / df) / σ², from a row of √SS for each term and then any residual."""
    df = df[:, None]
    f = np.full(root_ss.shape, np.nan)
    with np.errstate(all="ignore"):
        root_ms = root_ss / np.sqrt(df)
        if df_residual:
            f[:-1] = (root_ms[:-1] / root_ms[-1]) ** 2  # Squaring last avoids overflow.
        squares = {"Df": df, "Sum Sq": root_ss**2, "Mean Sq": root_ms**2}
    return squares | {"F value": f, "Pr(>F)": f_p_value(f, df, df_residual)}


def long_table(
    columns: Mapping[str, Array], responses: Sequence[str], rows: Sequence[str], level: str = "term"
) -> pd.DataFrame:
    """Return each response's `rows` in turn, from arrays with a column for each response or one for them all."""
    shape = len(rows), len(responses)
    index = pd.MultiIndex.from_product([labels(responses), labels(rows)], names=["response", level])
    return pd.DataFrame({name: np.broadcast_to(array, shape).ravel("F") for name, array in columns.items()}, index)


def table_of_tests(
    fit: Fit,
    columns: Mapping[str, Array],
    rows: Sequence[str],
    heading: Sequence[str],
    notes: Sequence[str],
    level: str = "term",
    undefined: Array | None = None,
) -> AnovaTable:
    """Return the table of these columns, which is a long one if the fit has several responses.

    `level` says what a row is, and `undefined` marks the cells in which a NaN is printed.
    """
    if fit.is_multivariate:
        table = long_table(columns, fit.design.response_names, rows, level)
        gap = [""] if heading[-1] else []
        return ResponseTests(table, [*heading, *gap], notes, undefined, _rows=len(rows))
    table = pd.DataFrame({name: column[:, 0] for name, column in columns.items()}, labels(rows))
    response = [f"Response: {wrap_code(fit.design.responses[0])}"] if level == "term" else []
    return AnovaTable(table, [*heading, *response], notes, undefined)
