"""Drawing one panel of an added-variable plot."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lmpy.common.blas import Array
from lmpy.plots import drawing


def added_variable_panel(
    ax: Any, x: Array, y: Array, slope: float, names: Mapping[int, str], column: str, response: str
) -> None:
    """The points, a line through the origin, and the `names` of some points, by their places."""
    ends, named = np.array([x.min(), x.max()]), np.array(list(names), int)
    drawing.scatter(ax, x, y)
    drawing.curve(ax, ends, slope * ends)
    drawing.zero_line(ax)
    drawing.name_points(ax, x[named], y[named], list(names.values()))
    drawing.name_axes(ax, f"{column} | others", f"{response} | others", f"Slope {slope:.4g}".replace(" -", " −"))
