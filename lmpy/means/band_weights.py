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

from lmpy.common.blas import Array
from lmpy.common.errors import LmpyError, first_few, warn
from lmpy.data.values import as_vector
from lmpy.design.cells import Cells
from lmpy.fit.fit import Fit
from lmpy.formula.parser import parse
from lmpy.formula.syntax import Node, names_in
from lmpy.means.plotted_means import Points


def _evaluate(weights: Node, points: Points) -> Array:
    values = as_vector(points.grid.scope_at(points.cells).variable(weights))
    if np.any(values < 0):
        raise LmpyError(f"The weights {weights.text} are negative along the band. A weight must be zero or more.")
    return values


def band_weights(fit: Fit, points: Points, groups: dict[str, Array], given: float | str | None) -> Array:
    """The weight at each of the `points`, or one for all. `groups` has each fitted row's place on the discrete axes."""
    frame, plotted = fit.frame(), list(points.cells.codes)

    def other_columns(node: Node) -> list[str]:
        return [name for name in names_in(node) if name in frame.columns.values and name not in plotted]

    if isinstance(given, str):
        node = parse(given)
        if others := other_columns(node):
            raise LmpyError(
                f"The weights of a band can use only {first_few(plotted)}, which it plots, not {first_few(others)}."
            )
        return _evaluate(node, points)
    if given is not None:
        if isinstance(given, bool) or not isinstance(given, Real) or not 0 < float(given) < math.inf:
            raise LmpyError(f"weights must be a positive number, or an expression in {first_few(plotted)} as text.")
        return np.array(float(given))
    if frame.weights is None:
        return np.array(1.0)

    own = fit.design.specification.row_options["weights"]
    if not fit.design.specification.is_array("weights") and not other_columns(own):
        with suppress(LmpyError):  # Such as rank(x), which has no value for a new row.
            return _evaluate(own, points)

    used = np.flatnonzero(np.all([frame.weights > 0, *(codes >= 0 for codes in groups.values())], axis=0))
    rows = Cells(groups, frame.size).take(used)
    of_rows, of_points = np.split(rows.stacked(points.cells.only(groups)).groups(), [rows.size])
    by_group = np.full(rows.size + points.cells.size, np.nan)
    by_group[of_rows] = frame.weights[used]
    if np.allclose(by_group[of_rows], frame.weights[used], rtol=1e-12, atol=0):
        return by_group[of_points]

    warn("The fit is weighted, and this prediction band is for a weight of 1. Pass weights= for others.")
    return np.array(1.0)
