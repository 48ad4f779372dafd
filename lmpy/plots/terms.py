"""`plot_terms`: each main effect's contribution to the fit, with its partial residuals.

A term with the columns Xⱼ contributes (Xⱼ − mean(Xⱼ))·βⱼ, uncentred if nothing spans the intercept. Its partial
residuals are that contribution plus the residuals. If they bend away from the line, the term has the wrong shape.
The effects of absorbed factors are in neither. Terms in the same numeric column, such as x and I(x^2), are added up,
since one cannot change without the other.
"""

import textwrap
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lmpy.common.blas import Array
from lmpy.common.errors import LmpyError, did_you_mean, warn
from lmpy.common.options import Names
from lmpy.covariance.covariance import Covariance
from lmpy.data.values import Factor, Numbers, Value, as_vector
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.fit.residuals import fitted_and_residuals
from lmpy.formula.evaluate import Scope
from lmpy.formula.learned import Stage
from lmpy.formula.syntax import label, names_in
from lmpy.inference.contributions import Contribution
from lmpy.inference.estimates import Estimates
from lmpy.plots import drawing
from lmpy.plots.captions import covariance_caption
from lmpy.plots.drawing import LIGHT_POINTS


class Effect(NamedTuple):
    """What a panel shows: the sum of some `terms`, by their numbers, against the column `name`."""

    name: str
    axis: Value
    terms: list[int]


def _term_axis(fit: LeastSquaresFit, text: str) -> tuple[str, Value] | None:
    """Return a main effect's x axis, as a name and values: its levels, its one data column, or its one column of X."""
    frame = fit.frame("plot_terms()")
    design = fit.design
    node = design.terms.variables[text]
    value = frame.variables[text]
    if text in design.factors:
        return label(node), Factor(design.encode(frame.variables, [text])[text], design.factors[text].levels)
    sources = {name: frame.columns.values[name] for name in names_in(node) if name in design.templates}
    for name, column in sources.items():
        if len(sources) == 1 and isinstance(column, Numbers) and column.width == 1:
            return name, frame.column(column)
    return (label(node), value) if isinstance(value, Numbers) and value.width == 1 else None


def _effects(fit: LeastSquaresFit) -> dict[str, Effect]:
    """Return the panel of each main effect that can be plotted. Those in the same numeric column share one."""
    effects = {}
    curves: dict[str, Effect] = {}
    for number, term in enumerate(fit.design.terms.terms):
        if len(term) == 1 and (axis := _term_axis(fit, term[0])):
            effect = Effect(*axis, [])
            effects[term[0]] = effect if isinstance(effect.axis, Factor) else curves.setdefault(effect.name, effect)
            effects[term[0]].terms.append(number)
    return effects


def plot_terms(
    fit: LeastSquaresFit,
    covariance: Covariance,
    chosen: Names | None,
    level: float,
    ax: Any,
    with_residuals: bool = True,
) -> "drawing.Figure":
    """Draw a panel for each `chosen` main effect or column, or by default for all that can be plotted."""
    all_terms = fit.univariate("plot_terms()").design.terms.terms
    effects = _effects(fit)
    names = list(effects) if chosen is None else [chosen] if isinstance(chosen, str) else list(chosen)
    effects = {effect.name: effect for effect in effects.values()} | effects
    for name in names:
        if name not in effects and name in fit.design.terms.absorbed_labels:
            raise LmpyError(f"{name} is absorbed, so it has no panel. fit.fixef() has its effects.")
        if name not in effects:
            raise LmpyError(f"{name!r} is not a main effect in one variable.{did_you_mean(name, effects)}")
    if not names:
        raise LmpyError("The model has no main effect to plot. plot_fit() shows interactions.")
    shown = list({effects[name].terms[0]: effects[name] for name in names}.values())
    variables = {all_terms[number][0] for effect in shown for number in effect.terms}
    if any(len(term) > 1 and not variables.isdisjoint(term) for term in all_terms):
        warn("A main effect under an interaction depends on the contrasts. plot_fit() shows the whole model.")
    figure, axes = drawing.panels(len(shown), ax)
    residuals = fitted_and_residuals(fit, "plot_terms()")[1][:, 0] if with_residuals else None
    for effect, panel in zip(shown, axes):
        _panel(fit, covariance, effect, residuals, level, panel)
    drawing.common_y_limits([panel for panel in axes if panel.has_data()])
    return figure


def _along_axis(fit: LeastSquaresFit, effect: Effect, encoded: dict[str, Array]) -> tuple[Array, dict[str, Array]]:
    """Return where the line is drawn, at each level or in small steps, and the `encoded` variables there."""
    design = fit.design
    name, axis, _ = effect
    x = axis.codes if isinstance(axis, Factor) else as_vector(axis)
    known = np.flatnonzero(np.isfinite(x))
    bins = x[known] if isinstance(axis, Factor) else drawing.bins(x[known], 1000)
    rows = known[np.unique(bins, return_index=True)[1]]
    if isinstance(axis, Numbers):
        even = np.linspace(x[known].min(), x[known].max(), 200)
        steps = np.union1d(x[rows], even.round() if axis.kind in ("date", "period") else even)
        column = replace(axis, values=steps, kind="number" if axis.kind == "integer" else axis.kind, exact=None)
        if name not in design.templates:  # The axis is the term itself, such as I(a * b).
            return steps, dict.fromkeys(encoded, column.matrix)
        scope = Scope({name: column}, len(steps), design.specification.env, design.learned, Stage.NEW)
        with suppress(LmpyError):  # A term such as rank(x) has values only at the fitted rows.
            values = {text: scope.variable(design.terms.variables[text]) for text in encoded}
            between = design.encode(values, encoded)
            if all(np.isfinite(columns).all() for columns in between.values()):
                return steps, between
    return x[rows], {text: columns[rows] for text, columns in encoded.items()}


def _panel(
    fit: LeastSquaresFit, covariance: Covariance, effect: Effect, residuals: Array | None, level: float, ax: Any
) -> None:
    """Draw Lβⱼ with its confidence band, and the points Lβⱼ + e, for L = Xⱼ − mean(Xⱼ)."""
    frame = fit.frame()
    design = fit.design
    name, axis, terms = effect
    contribution = Contribution(fit, terms)
    title = " + ".join(design.terms.labels[term] for term in terms)
    drawing.name_axes(ax, name, textwrap.fill(f"Partial for {title}", 40))
    if not fit.determined[contribution.columns].any() and not np.nan_to_num(fit.coef[contribution.columns]).any():
        drawing.explain(ax, f"{title} is aliased with other terms, so it has no effect of its own.")
        return
    encoded = design.encode(frame.variables, [design.terms.terms[term][0] for term in terms])
    along, rows = _along_axis(fit, effect, encoded)
    line = contribution.values(rows, len(along))
    factor = np.vstack([block.copy() for _, block in contribution.factors(rows, len(along))])
    limits = Estimates.from_factor(line[:, None], factor, covariance).interval(level)
    if residuals is not None:
        partial = contribution.values(encoded, frame.size) + residuals
        if isinstance(axis, Factor):
            drawing.scatter(ax, drawing.jittered(axis.codes, 0.15), partial, LIGHT_POINTS)
        else:
            drawing.scatter(ax, drawing.coordinates(ax.xaxis, as_vector(axis), axis), partial)
    if isinstance(axis, Factor):
        drawing.error_bars(ax, along, line, *limits)
        drawing.crossbars(ax, along, line)
        drawing.name_ticks(ax.xaxis, axis.levels)
    else:
        drawing.curve(ax, drawing.coordinates(ax.xaxis, along, axis), line, *limits)
    drawing.zero_line(ax)
    drawing.caption(ax, covariance_caption(covariance))
