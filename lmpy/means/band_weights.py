"""The weights of the new observations that a plot's prediction band is for.

A fit with weights="1 / x" says what weight a new observation has at each x, so a band along x can use it. So does
a fit whose weights are the same throughout each plotted group. Otherwise only the user knows.
"""

import math
from collections.abc import Callable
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


def band_weights(
    fit: Fit, grid: ReferenceGrid, plotted: list[str], levels: Array | None, groups: Array, given: float | str | None
) -> Callable[[], Array]:
    """A function that gives the weight at each combination of the `plotted` axes, as the grid then has them.

    `groups` has each fitted row's line, and `levels` its place along x, if x is discrete.
    """

    def constant(weight: float) -> Callable[[], Array]:
        return lambda: np.full(math.prod(len(grid.axes[name]) for name in plotted), weight)

    def evaluated(node: Node) -> Array:
        weights = as_vector(grid.scope(plotted).variable(node))
        if np.any(weights < 0):
            raise LmpyError(f"The weights {node.text} are negative along the band. A weight must be zero or more.")
        return weights

    frame = fit.frame()

    def other_columns(node: Node) -> list[str]:
        return [name for name in names_in(node) if name in frame.columns.values and name not in plotted]

    if isinstance(given, str):
        node = parse(given)
        if others := other_columns(node):
            raise LmpyError(
                f"The weights of a band can use only {first_few(plotted)}, which it plots, not {first_few(others)}."
            )
        return lambda: evaluated(node)
    if given is not None:
        if isinstance(given, bool) or not isinstance(given, Real) or not 0 < float(given) < math.inf:
            raise LmpyError(f"weights must be a positive number, or an expression in {first_few(plotted)} as text.")
        return constant(float(given))
    if frame.weights is None:
        return constant(1.0)

    own = fit.design.specification.row_options["weights"]
    if not fit.design.specification.is_array("weights") and not other_columns(own):
        with suppress(LmpyError):  # Such as rank(x), which has no value for a new row.
            evaluated(own)
            return lambda: evaluated(own)

    used = (frame.weights > 0) & (groups >= 0) & (True if levels is None else levels >= 0)
    cells = groups[used], (0 if levels is None else levels[used])
    shape = len(grid.axes[plotted[1]]) if plotted[1:] else 1, 1 if levels is None else len(grid.axes[plotted[0]])
    by_cell = np.full(shape, np.nan)
    by_cell[cells] = frame.weights[used]
    if np.allclose(by_cell[cells], frame.weights[used], rtol=1e-12, atol=0):
        return lambda: np.broadcast_to(by_cell, (shape[0], len(grid.axes[plotted[0]]))).ravel()

    warn("The fit is weighted, and this prediction band is for a weight of 1. Pass weights= for others.")
    return constant(1.0)
