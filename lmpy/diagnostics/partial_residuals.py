"""`plot_terms`: each main effect's contribution to the fit, with its partial residuals.

A term with the columns Xⱼ contributes (Xⱼ − mean(Xⱼ))·βⱼ, uncentred if nothing spans the intercept. Its partial
residuals are that contribution plus the residuals. If they bend away from the line, the term has the wrong shape.
The effects of absorbed factors are in neither.
"""

from typing import Any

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
from lmpy.options import Names
from lmpy.plots import drawing


def _term_axis(fit: Fit, text: str) -> tuple[str, Value] | None:
    """A main effect's x axis, as a name and values: its levels, its one data column, or its one column of X."""
    frame, design = fit.frame("plot_terms()"), fit.design
    node, value = design.terms.variables[text], frame.variables[text]
    if text in design.factors:
        return label(node), Factor(design.encode(frame.variables, [text])[text], design.factors[text].levels)
    sources = {name: frame.columns.values[name] for name in names_in(node) if name in design.templates}
    for name, column in sources.items():
        if len(sources) == 1 and isinstance(column, Numbers) and column.width == 1:
            return name, frame.column(column)
    return (label(node), value) if isinstance(value, Numbers) and value.width == 1 else None


def plot_terms(fit: Fit, covariance: Covariance, chosen: Names | None, level: float, ax: Any) -> "drawing.Figure":
    """A panel for each `chosen` main effect, or by default for all that can be plotted."""
    all_terms = fit.univariate("plot_terms()").design.terms.terms
    axes_of = {term[0]: axis for term in all_terms if len(term) == 1 and (axis := _term_axis(fit, term[0]))}
    names = list(axes_of) if chosen is None else [chosen] if isinstance(chosen, str) else list(chosen)
    for name in (name for name in names if name not in axes_of):
        if name in fit.design.terms.absorbed_labels:
            raise LmpyError(f"{name} is absorbed, so it has no panel. fit.fixef() has its effects.")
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
    """Draw Lβⱼ with its confidence band, and the points Lβⱼ + e, for L = Xⱼ − mean(Xⱼ)."""
    frame, design, solution = fit.frame(), fit.design, fit.solution
    columns = design.columns_of(term)
    x = LazyMatrix([design.product(term, design.encode(frame.variables, design.terms.terms[term]))], frame.size)
    mean = np.zeros(len(columns))
    for rows in x.slices() if solution.intercept or design.absorbed else ():
        mean += x.transpose_times(rows, np.ones((rows.stop - rows.start, 1)))[:, 0] / frame.size
    coef = solution.padded(solution.coef)[columns]
    contribution = x.times(coef)[:, 0] - mean @ coef[:, 0]

    # The line and its band need only a few rows: one for each level, or some spread along the axis.
    x_values = axis.codes if isinstance(axis, Factor) else as_vector(axis)
    known = np.flatnonzero(np.isfinite(x_values))
    bins = x_values[known] if isinstance(axis, Factor) else drawing.bins(x_values[known], 200)
    shown = known[np.unique(bins, return_index=True)[1]]
    factor = matmul(x.dense(shown) - mean, solution.padded(solution.covariance_factor)[columns])
    limits = Estimates.from_factor(contribution[shown, None], factor, covariance).interval(level)
    x_values = drawing.coordinates(ax.xaxis, x_values, axis)
    line = x_values[shown], contribution[shown], *limits
    if isinstance(axis, Factor):
        drawing.scatter(ax, drawing.jittered(x_values, 0.15), contribution + residuals)
        drawing.error_bars(ax, *line)
        drawing.name_ticks(ax.xaxis, axis.levels)
    else:
        drawing.scatter(ax, x_values, contribution + residuals)
        drawing.curve(ax, *line)
    drawing.zero_line(ax)
    drawing.name_axes(ax, name, f"Partial for {design.terms.labels[term]}")
