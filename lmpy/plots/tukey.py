"""The plot of Tukey's intervals."""

from collections.abc import Sequence

import pandas as pd

from lmpy.plots import drawing
from lmpy.typing import AxesLike


def plot_tukey(terms: Sequence[tuple[str, pd.DataFrame]], response: str, title: str, ax: AxesLike) -> "drawing.Figure":
    """Draw each term's differences with their intervals, in a panel of its own."""
    height = min(12.0, max(2.4, 1.2 + 0.2 * max(len(rows) for _, rows in terms)))
    figure, axes = drawing.panels(len(terms), ax, (4.6, height))
    for panel, (term, rows) in zip(axes, terms):
        values, lower, upper = rows[["diff", "lwr", "upr"]].to_numpy().T
        drawing.labelled_intervals(list(rows.index), values, lower, upper, "", panel)
        drawing.name_axes(panel, f"Difference in {response}", term, title)
    return figure
