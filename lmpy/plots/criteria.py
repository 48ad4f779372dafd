"""The criteria of the best subsets, against their number of terms."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from lmpy.plots import drawing


def plot_criteria(table: pd.DataFrame, best_sizes: Mapping[str, int | None], ax: Any) -> "drawing.Figure":
    """Draw a panel for each criterion in `best_sizes`, with a ring at the size that it prefers."""
    figure, axes = drawing.panels(len(best_sizes), ax, (4.2, 3.0))
    sizes = table.index.to_numpy()
    for panel, (name, best) in zip(axes, best_sizes.items()):
        values = table[name].to_numpy()
        panel.plot(sizes, values, color=drawing.POINTS, marker=".", zorder=1.5)
        panel.locator_params(axis="x", integer=True, min_n_ticks=1)
        drawing.name_axes(panel, "Number of terms", "Adjusted R²" if name == "adj_r_squared" else name)
        if best is None:
            drawing.explain(panel, "The larger models fit perfectly.")
        else:
            drawing.rings(panel, sizes[sizes == best], values[sizes == best], drawing.LINE)
    return figure
