"""The weights of the new observations that a plot's prediction band is for.

An observation of weight w has the variance σ²/w, so the band needs a weight at each point. The first of these that
applies is used:

1. The weights that the user gives to `plot_fit`.
2. The fit's own expression, such as weights="1 / x", if it uses only plotted columns.
3. The fit's own weights, if they are constant within each plotted group.
4. A weight of 1, with a warning if the fit is weighted.
"""

import math
from contextlib import suppress
from numbers import Real

import numpy as np

from lmpy.columns.values import as_vector
from lmpy.errors import LmpyError, first_few, warn
from lmpy.fit.fit import Fit
from lmpy.formula.parser import parse
from lmpy.formula.syntax import Node, names_in
from lmpy.linalg.blas import Array
from lmpy.means.grid import ReferenceGrid


def weights_on_grid(weights: Node | Array, grid: ReferenceGrid, plotted: list[str]) -> Array:
    """The result of `band_weights` at each combination of the `plotted` axes, with x varying fastest."""
    if isinstance(weights, np.ndarray):
        return np.broadcast_to(weights, [len(grid.axes[name]) for name in reversed(plotted)]).ravel()
    values = as_vector(grid.scope(plotted).variable(weights))
    if np.any(values < 0):
        raise LmpyError(f"The weights {weights.text} are negative along the band. A weight must be zero or more.")
    return values


def band_weights(
    fit: Fit, grid: ReferenceGrid, plotted: list[str], levels: Array | None, groups: Array, given: float | str | None
) -> Node | Array:
    """The weights of a band: an expression in the `plotted` columns, or an array that broadcasts to groups × x.

    `groups` has each fitted row's group, and `levels` its position along x, if x is discrete.
    """
    frame = fit.frame()

    def other_columns(node: Node) -> list[str]:
        return [name for name in names_in(node) if name in frame.columns.values and name not in plotted]

    if isinstance(given, str):
        node = parse(given)
        if others := other_columns(node):
            raise LmpyError(
                f"The weights of a band can use only {first_few(plotted)}, which it plots, not {first_few(others)}."
            )
        return node
    if given is not None:
        if isinstance(given, bool) or not isinstance(given, Real) or not 0 < float(given) < math.inf:
            raise LmpyError(f"weights must be a positive number, or an expression in {first_few(plotted)} as text.")
        return np.array(float(given))
    if frame.weights is None:
        return np.array(1.0)

    own = fit.design.specification.row_options["weights"]
    if not fit.design.specification.is_array("weights") and not other_columns(own):
        with suppress(LmpyError):  # Such as rank(x), which has no value for a new row.
            weights_on_grid(own, grid, plotted)
            return own

    used = (frame.weights > 0) & (groups >= 0) & (True if levels is None else levels >= 0)
    cells = groups[used], (0 if levels is None else levels[used])
    shape = len(grid.axes[plotted[1]]) if plotted[1:] else 1, 1 if levels is None else len(grid.axes[plotted[0]])
    by_cell = np.full(shape, np.nan)
    by_cell[cells] = frame.weights[used]
    if np.allclose(by_cell[cells], frame.weights[used], rtol=1e-12, atol=0):
        return by_cell if plotted[1:] else by_cell[0]

    warn("The fit is weighted, and this prediction band is for a weight of 1. Pass weights= for others.")
    return np.array(1.0)
