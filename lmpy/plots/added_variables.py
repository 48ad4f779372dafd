"""Added-variable plots: the simple regression that lies behind each coefficient of a multiple one.

Regress the column xⱼ and the response on all the other columns. The line through the two sets of residuals has
the slope βⱼ and leaves the residuals e of the whole fit, so a row that sways βⱼ stands out.

No refit is needed. With C = (X'WX)⁻¹, what the others leave of xⱼ is u = X·Cⱼ / Cⱼⱼ, and of the response βⱼ·u + e.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lmpy.common.blas import Array, norms
from lmpy.common.errors import LmpyError, did_you_mean
from lmpy.common.options import Names
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.fit.residuals import fitted_and_residuals, positive, solver_matrix
from lmpy.plots import drawing

PURPOSE = "plot_added_variables()"
MOST_PANELS = 30


def _chosen_columns(fit: LeastSquaresFit, chosen: Names | None) -> list[int]:
    """Return the columns of X with these names or in these terms; by default all but the intercept."""
    design = fit.design
    known = {name: [j] for j, name in enumerate(design.names)}
    if not design.specification.matrix_columns:
        known |= {name: design.columns_of(term).tolist() for term, name in enumerate(design.terms.labels)}
    if chosen is None:
        return np.flatnonzero((design.assign > 0) & fit.determined).tolist()
    columns = []
    for name in [chosen] if isinstance(chosen, str) else chosen:
        if name in design.terms.absorbed_labels:
            raise LmpyError(f"{name} is absorbed, so it has no panel. fit.fixef() has its effects.")
        if name not in known:
            raise LmpyError(f"{name!r} is not a term or a coefficient of the model.{did_you_mean(name, known)}")
        if not fit.determined[known[name]].any():
            raise LmpyError(f"{name} is aliased: the other columns leave nothing of it to plot. See fit.alias().")
        columns += [j for j in known[name] if fit.determined[j]]
    return columns


def _unexplained(fit: LeastSquaresFit, columns: list[int]) -> Array:
    """Return what the other columns leave of each column j, which is u = X·Cⱼ / Cⱼⱼ."""
    solution = fit.solution
    factor = solution.padded(solution.covariance_factor)[columns]
    lengths = norms(factor, axis=1)
    return solution.q_times(solver_matrix(fit, PURPOSE, weighted=False), factor.T / lengths) / lengths


def _largest(values: Array, count: int) -> Array:
    """Return the positions of the `count` values that are furthest from zero."""
    return np.argsort(-np.abs(values), kind="stable")[:count]


def plot_added_variables(fit: LeastSquaresFit, chosen: Names | None, labelled: int, ax: Any) -> "drawing.Figure":
    """Draw a panel for each coefficient, naming the rows with the largest residuals and those furthest along it."""
    frame = fit.univariate(PURPOSE).frame(PURPOSE)
    columns = _chosen_columns(fit, chosen)
    if not columns:
        raise LmpyError("There is no coefficient to plot, other than an intercept.")
    if chosen is None and len(columns) > MOST_PANELS:
        raise LmpyError(f"The fit has {len(columns)} coefficients to plot, which is too many. Choose some with terms=.")
    used = positive(frame)
    residuals = fitted_and_residuals(fit, PURPOSE)[1][used, 0]
    index = frame.index[used]
    outliers = _largest(residuals if frame.weights is None else residuals * np.sqrt(frame.weights[used]), labelled)
    response = fit.design.responses[0] + ("" if frame.offset is None else " − offset")
    figure, axes = drawing.panels(len(columns), ax)
    for j, x, panel in zip(columns, _unexplained(fit, columns)[used].T, axes):
        slope = float(fit.coef[j, 0])
        named = np.union1d(outliers, _largest(x, labelled))
        names = dict(zip(named.tolist(), map(str, index[named])))
        _panel(panel, x, slope * x + residuals, slope, names, fit.design.names[j], response)
    return figure


def _panel(ax: Any, x: Array, y: Array, slope: float, names: Mapping[int, str], column: str, response: str) -> None:
    """Draw the points, a line through the origin, and the `names` of some points, which are given by position."""
    ends = np.array([x.min(), x.max()])
    named = np.array(list(names), int)
    drawing.scatter(ax, x, y)
    drawing.curve(ax, ends, slope * ends)
    drawing.zero_line(ax)
    drawing.name_points(ax, x[named], y[named], list(names.values()))
    drawing.name_axes(ax, f"{column} | others", f"{response} | others", f"Slope {slope:.4g}".replace(" -", " −"))
