"""The plot of each term's part of the fit, with its partial residuals: that part plus the residuals."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lmpy.columns.values import Factor, Numbers, Value, as_vector
from lmpy.errors import LmpyError, did_you_mean, warn
from lmpy.fit.fit import Fit
from lmpy.fit.residuals import fitted_and_residuals
from lmpy.formula.syntax import label, names_in
from lmpy.inference.covariance import Covariance
from lmpy.inference.estimates import Estimates
from lmpy.linalg.blas import Array, matmul
from lmpy.linalg.matrix import LazyMatrix
from lmpy.plots import drawing
from lmpy.plots.drawing import jittered

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _term_axis(fit: Fit, text: str) -> tuple[str, Value] | None:
    """What to plot a main effect against: its levels, the one column behind it, or its own one column."""
    frame, design = fit.frame("plot_terms()"), fit.design
    node, value = design.terms.variables[text], frame.variables[text]
    if text in design.factors:
        return label(node), Factor(design.encode(frame.variables, [text])[text], design.factors[text].levels)
    sources = {name: frame.columns.values[name] for name in names_in(node) if name in design.templates}
    for name, column in sources.items():
        if len(sources) == 1 and isinstance(column, Numbers) and column.width == 1:
            return name, frame.column(column)
    return (label(node), value) if isinstance(value, Numbers) and value.width == 1 else None


def plot_terms(fit: Fit, covariance: Covariance, chosen: str | Sequence[str] | None, level: float, ax: Any) -> "Figure":
    all_terms = fit.univariate("plot_terms()").design.terms.terms
    axes_of = {term[0]: axis for term in all_terms if len(term) == 1 and (axis := _term_axis(fit, term[0]))}
    names = list(axes_of) if chosen is None else [chosen] if isinstance(chosen, str) else list(chosen)
    for name in (name for name in names if name not in axes_of):
        raise LmpyError(f"{name!r} is not a main effect in one variable.{did_you_mean(name, axes_of)}")
    if not names:
        raise LmpyError("The model has no main effect to plot. plot_fit() shows interactions.")
    if any(len(term) > 1 and not set(names).isdisjoint(term) for term in all_terms):
        warn("A main effect under an interaction depends on the contrasts. plot_fit() shows the whole model.")
    figure, axes = drawing.panels(len(names), ax)
    residuals = fitted_and_residuals(fit, "plot_terms()")[1][:, 0]
    for name, each in zip(names, axes):
        _term_panel(fit, covariance, all_terms.index((name,)), *axes_of[name], residuals, level, each)
    return figure


def _term_panel(
    fit: Fit, covariance: Covariance, term: int, name: str, axis: Value, residuals: Array, level: float, ax: Any
) -> None:
    frame, design, solution = fit.frame(), fit.design, fit.solution
    columns = design.columns_of(term)
    x = LazyMatrix([design.product(term, design.encode(frame.variables, design.terms.terms[term]))], frame.size)
    mean = np.zeros(len(columns))
    for rows in x.slices() if fit.intercept else ():
        mean += x.transpose_times(rows, np.ones((rows.stop - rows.start, 1)))[:, 0] / frame.size
    coef = solution.padded(solution.coef)[columns]
    part = x.times(coef)[:, 0] - mean @ coef[:, 0]

    # The line and its band need only a few rows: one for each level, or some spread along the axis.
    across = axis.codes if isinstance(axis, Factor) else as_vector(axis)
    known = np.flatnonzero(np.isfinite(across))
    spots = across[known] if isinstance(axis, Factor) else drawing.bins(across[known], 200)
    shown = known[np.unique(spots, return_index=True)[1]]
    factor = matmul(x.dense(shown) - mean, solution.padded(solution.covariance_factor)[columns])
    limits = Estimates.from_factor(part[shown, None], factor, covariance).interval(level)
    across = drawing.places(ax.xaxis, across, axis)
    line = across[shown], part[shown], *limits
    if isinstance(axis, Factor):
        drawing.cloud(ax, jittered(across, 0.15), part + residuals)
        drawing.whiskers(ax, *line)
        drawing.name_ticks(ax.xaxis, axis.levels)
    else:
        drawing.cloud(ax, across, part + residuals)
        drawing.curve(ax, *line)
    drawing.zero_line(ax)
    drawing.name_axes(ax, name, f"Partial for {design.terms.labels[term]}")
