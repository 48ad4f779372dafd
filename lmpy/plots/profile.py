"""The drawing of a profile log-likelihood."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lmpy.plots import drawing
from lmpy.typing import AxesLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def profile_likelihood(
    profile: "pd.Series[float]", best: float, interval: tuple[float, float], level: float, height: float, ax: AxesLike
) -> "Figure":
    """The curve, a line at its peak, and a band over the interval in which it is above `height`."""
    figure, (axes,) = drawing.panels(1, ax)
    powers = profile.index.to_numpy()
    drawing.curve(axes, powers, profile.to_numpy())
    low, high = np.where(np.isnan(interval), powers[[0, -1]], interval)
    axes.axvspan(low, high, color=drawing.GUIDE, alpha=0.2, linewidth=0)
    axes.axvline(best, color=drawing.POINTS, linewidth=0.9)
    axes.axhline(height, color=drawing.GUIDE, linestyle="--", linewidth=0.9, zorder=1)
    start = f"below {low:.3g}" if np.isnan(interval[0]) else f"{low:.3g}"
    end = f"above {high:.3g}" if np.isnan(interval[1]) else f"{high:.3g}"
    title = f"Best λ = {best:.3g}\n{100 * level:g}% interval: {start} to {end}"
    drawing.name_axes(axes, "λ", "Log-likelihood", title)
    return figure
