"""An F test of each term for each of several responses, as if each had been fitted alone.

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
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.inference.anova_table import AnovaTable
from lmpy.inference.distributions import f_p_value
from lmpy.report.fits import more_responses, responses_shown
from lmpy.report.layout import Part, Title


@dataclass(repr=False, eq=False)
class ResponseTests(AnovaTable):
    """An `AnovaTable` whose `table` is indexed by response first. It prints the tables of a few responses."""

    _rows: int = field(kw_only=True)  # For each response.

    def _report(self, digits: int | None) -> list[Part]:
        table, rows = self.table, self._rows
        responses = len(table) // rows
        parts: list[Part] = list(self.heading)
        for start in range(0, responses_shown(responses) * rows, rows):
            own = table.iloc[start : start + rows]
            one = AnovaTable(own.droplevel(0), [Title(f"Response: {own.index[0][0]}")], (), self._undefined)
            parts += [*one._report(digits), ""]
        return [*parts, *more_responses(responses), *self._notes]


def f_columns(df: Array, root_ss: Array, df_residual: int) -> dict[str, Array]:
    """F = (SS / df) / (RSS / residual df), given √SS with a row for each term, and last for any residual."""
    df, f = df[:, None], np.full(root_ss.shape, np.nan)
    with np.errstate(all="ignore"):
        root_ms = root_ss / np.sqrt(df)
        if df_residual:
            f[:-1] = (root_ms[:-1] / root_ms[-1]) ** 2  # Squaring last avoids overflow.
        squares = {"Df": df, "Sum Sq": root_ss**2, "Mean Sq": root_ms**2}
    return squares | {"F value": f, "Pr(>F)": f_p_value(f, df, df_residual)}


def long_table(
    columns: Mapping[str, Array], responses: Sequence[str], rows: Sequence[str], level: str = "term"
) -> pd.DataFrame:
    """Each response's `rows` in turn, from arrays with a column for each response or one for them all."""
    shape = len(rows), len(responses)
    index = pd.MultiIndex.from_product([labels(responses), labels(rows)], names=["response", level])
    return pd.DataFrame({name: np.broadcast_to(each, shape).ravel("F") for name, each in columns.items()}, index)


def compare_each(fits: Sequence[LeastSquaresFit], largest: LeastSquaresFit, untestable: Array) -> dict[str, Array]:
    """Each fit against the one before, for each response: F = (ΔRSS / Δdf) / σ², with σ from the largest fit."""
    df, rss = np.array([[fit.df_residual] for fit in fits]), np.array([fit.residual_lengths**2 for fit in fits])
    extra_df, extra_ss = (0.0 - np.diff(each, axis=0, prepend=np.nan) for each in (df, rss))
    with np.errstate(all="ignore"):
        f = extra_ss / extra_df / largest.sigmas**2
        f[(extra_df == 0) | (f < 0) | untestable[:, None]] = np.nan
    p = f_p_value(f, np.abs(extra_df), largest.df_residual)
    return {"Res.Df": df, "RSS": rss, "Df": extra_df, "Sum of Sq": extra_ss, "F": f, "Pr(>F)": p}
