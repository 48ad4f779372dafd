"""Marginal means and their comparisons, laid out as R's emmeans lays them out."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from lmpy.common.numerals import format_number, format_numbers, round_decimal, signif, zap_small
from lmpy.inference.distributions import t_or_z
from lmpy.report.layout import Grid, Part, Title, pad, widest

# With infinite degrees of freedom a t is a z, and its interval is the asymptotic one.
ASYMPTOTIC_HEADINGS = {"lower.CL": "asymp.LCL", "upper.CL": "asymp.UCL", "t.ratio": "z.ratio"}


def headed_by_df(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with the asymptotic headings if all of its estimates have infinite degrees of freedom."""
    return table.rename(columns=ASYMPTOTIC_HEADINGS) if t_or_z(table["df"].to_numpy()) == "z" else table


def limit_names(table: pd.DataFrame) -> list[str]:
    """Return the headings of the two ends of the intervals, which stand after the degrees of freedom."""
    place = list(table).index("df")
    return list(table.columns[place + 1 : place + 3])


def estimate_name(table: pd.DataFrame) -> str:
    """Return the heading of the estimates, such as "emmean" or "ratio". They stand before their standard errors."""
    return str(table.columns[list(table).index("SE") - 1])


def _digits(estimate: pd.Series, error: pd.Series) -> int:
    """Return the significant digits, from 3 to 7, that show each estimate to the precision of its standard error."""
    with np.errstate(all="ignore"):
        needed = np.round(1.51 - np.log10(4 * error / (estimate.abs() + 2 * error)))
    needed = needed[np.isfinite(needed)]
    return int(np.clip(needed.max(), 3, 7)) if len(needed) else 7


def _column(name: str, values: pd.Series, digits: int, is_estimate: bool) -> list[str]:
    """Write a numeric column as text, by emmeans' rule for the column of that name."""
    if name == "df":
        return format_numbers([round_decimal(df, 2) for df in values], digits)
    numbers = zap_small(values, 7)
    if name == "p.value":
        return ["NA" if math.isnan(p) else "<0.0001" if p < 1e-4 else f"{round_decimal(p, 4):.4f}" for p in numbers]
    if name in ("t.ratio", "z.ratio"):
        return ["NA" if math.isnan(t) else f"{round_decimal(t, 3) + 0.0:.3f}" for t in numbers]
    texts = format_numbers(numbers, digits)
    return ["nonEst" if text.endswith("NA") else text for text in texts] if is_estimate else texts


def means_report(table: pd.DataFrame, by: Sequence[str], notes: Sequence[str], digits: int | None) -> list[Part]:
    """Lay out a table for each `by` group, all with the same digits. By default those follow the standard errors."""
    estimate = estimate_name(table)
    if digits is None:
        digits = _digits(table[estimate], table["SE"])
        table = table.assign(SE=signif(zap_small(table["SE"], 7), 3))
    shown = [name for name in table.columns if name not in by]
    is_text = {name: table[name].dtype.kind != "f" for name in table.columns}
    cells = {
        name: list(table[name]) if is_text[name] else _column(name, table[name], digits, name == estimate)
        for name in shown
    }
    widths = {name: widest(column) for name, column in cells.items()}
    groups = table.groupby(list(by), sort=False).ngroup() if by else pd.Series(0, table.index)

    parts: list[Part] = []
    for group in groups.unique():
        rows = np.flatnonzero(groups == group)
        if by:
            values = (table[name].iloc[rows[0]] for name in by)
            pairs = (f"{n} = {v if is_text[n] else format_number(v, digits)}" for n, v in zip(by, values))
            parts.append(Title(", ".join(pairs) + ":"))
        columns = [[pad(cells[n][i], widths[n], is_text[n]) for i in rows] for n in shown]
        # emmeans pads a heading by characters, which are fewer than the columns that wide ones take.
        header = [pad(n.ljust(max(map(len, c))), widths[n]) if is_text[n] else n for n, c in zip(shown, columns)]
        parts += [Grid(header, [""] * len(rows), columns, left=[j for j, n in enumerate(shown) if is_text[n]]), ""]
    return [*parts, *notes]
