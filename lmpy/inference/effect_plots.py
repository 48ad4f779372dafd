"""Plots of what a fit says: its lines through the data, its coefficients, and each term's part."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from lmpy.design.grid import ReferenceGrid
from lmpy.errors import LmpyError, did_you_mean, warn
from lmpy.formula.syntax import label, names_in
from lmpy.formula.values import Factor, Numbers, Value, as_numbers, as_vector
from lmpy.inference.band_weights import band_weights
from lmpy.inference.coefficients import confint
from lmpy.inference.covariance import Covariance
from lmpy.inference.estimates import Estimates
from lmpy.inference.fit import Fit
from lmpy.inference.predict import Interval
from lmpy.inference.rows import fitted_and_residuals
from lmpy.linalg.blas import Array, matmul
from lmpy.linalg.matrix import LazyMatrix
from lmpy.report import plots

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_GROUPS = 20


def jittered(codes: Array, width: float) -> Array:
    return codes + np.random.default_rng(0).uniform(-width, width, len(codes))


def _is_continuous(grid: ReferenceGrid, name: str) -> bool:
    value = grid.axes[name]
    return isinstance(value, Numbers) and value.width == 1 and (len(value) == 1 or grid.is_binned(name))


def levels_along(grid: ReferenceGrid, fit: Fit, name: str) -> tuple[Array, list[str]]:
    """Each fitted row's place along a discrete axis of the grid, or -1, and the names of the places."""
    frame, axis = fit.frame(), grid.shown(name, grid.axes[name])
    names = [axis.levels[code] for code in axis.codes]
    return grid.shown(name, frame.column(frame.columns.values[name])).with_levels(names).codes, names


def fitted_lines(
    fit: Fit,
    covariance: Covariance,
    x: str | None,
    by: str | None,
    interval: Interval | None,
    level: float,
    ax: Any,
    weights: float | str | None = None,
) -> "Figure":
    """The data and a line for each group. `weights` are those of the observations that a prediction band is for."""
    if weights is not None and interval != "prediction":
        raise LmpyError('weights are those of new observations, so they need interval="prediction".')
    frame = fit.univariate("plot_fit()").frame("plot_fit()")
    assert frame.response is not None
    grid = ReferenceGrid.of(fit.design, fit.typical, None)
    by = by and grid.axis(by)
    candidates = sorted((name for name in grid.axes if name != by), key=lambda name: not _is_continuous(grid, name))
    if x is None and not candidates:
        raise LmpyError("The model has no predictor to plot against.")
    x = grid.axis(x) if x else candidates[0]
    by = by or next((name for name in candidates if name != x and 1 < len(grid.axes[name]) <= MOST_GROUPS), None)
    if by and (by == x or not 1 < len(grid.axes[by]) <= MOST_GROUPS):
        raise LmpyError(f"by must be a factor other than x, with at most {MOST_GROUPS} levels.")
    groups, group_names = levels_along(grid, fit, by) if by else (np.zeros(frame.size, int), [""])

    continuous, y, handles = _is_continuous(grid, x), frame.response.matrix[:, 0], []
    kept = [x, by] if by else [x]
    if continuous:
        column = as_numbers(frame.column(frame.columns.values[x]))
        across = as_vector(column)
    else:
        across, names = levels_along(grid, fit, x)
    weights_on_grid = None
    if interval == "prediction":
        weights_on_grid = band_weights(fit, grid, kept, None if continuous else across, groups, weights)

    figure, (ax,) = plots.panels(1, ax)
    if not continuous:
        plots.name_ticks(ax.xaxis, names)
    for group in range(len(group_names)):
        rows, colour = (groups == group) & np.isfinite(across), f"C{group}"
        if continuous and rows.any():
            at = np.linspace(across[rows].min(), across[rows].max(), 100)
            grid.axes[x] = replace(column, values=at, exact=None)
        centre, lower, upper = _band(fit, covariance, grid, kept, group, interval, level, weights_on_grid)
        if continuous:
            plots.cloud(ax, plots.places(ax.xaxis, across[rows], column), y[rows], colour)
            handles.append(plots.curve(ax, plots.places(ax.xaxis, at, column), centre, lower, upper, colour))
        else:
            width = 0.6 / len(group_names)
            dodge = width * (group - (len(group_names) - 1) / 2)
            plots.cloud(ax, jittered(across[rows], width / 4) + dodge, y[rows], colour)
            handles.append(plots.whiskers(ax, np.arange(len(centre)) + dodge, centre, lower, upper, colour))
    if by:
        plots.legend(ax, handles, group_names, by)
    plots.name_axes(ax, x, fit.design.responses[0])
    return figure


def _band(
    fit: Fit,
    covariance: Covariance,
    grid: ReferenceGrid,
    kept: list[str],
    group: int,
    interval: Interval | None,
    level: float,
    weights: Callable[[], Array] | None,
) -> tuple[Array, Array, Array]:
    rows, offset = grid.marginal_rows(kept)
    size = len(grid.axes[kept[0]])
    part = slice(group * size, (group + 1) * size)
    means = Estimates.of(fit.solution, covariance, rows[part], offset[part])
    if interval is None:
        return means.value, means.value, means.value
    if weights is not None:  # A new observation of weight w has the variance σ²/w.
        new = weights()[part]
        means = means.with_noise(fit.sigma / np.sqrt(np.where(new > 0, new, np.nan)))
    return means.value, *means.interval(level)


def coefficients(fit: Fit, cov: Covariance, level: float, intercept: bool, ax: Any) -> "Figure":
    shown = fit.univariate("plot_coef()").determined.copy()
    if fit.intercept and not intercept and shown.sum() > 1:
        shown[0] = False
    if not shown.any():
        raise LmpyError("The model has no coefficient to plot.")
    limits, places = confint(fit, cov, level).to_numpy()[shown], np.arange(shown.sum())
    figure, (ax,) = plots.panels(1, ax, (4.6, min(1.0 + 0.2 * len(places), 10)))
    ax.hlines(places, *limits.T, color=plots.POINTS)
    ax.plot(fit.coef[shown, 0], places, "o", color=plots.LINE, markersize=6 if len(places) <= 60 else 2)
    plots.zero_line(ax, vertical=True)
    plots.name_ticks(ax.yaxis, list(fit.names[shown]))
    ax.invert_yaxis()
    plots.name_axes(ax, f"Estimate and {100 * level:g}% interval", "")
    return figure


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


def terms(fit: Fit, covariance: Covariance, chosen: str | Sequence[str] | None, level: float, ax: Any) -> "Figure":
    all_terms = fit.univariate("plot_terms()").design.terms.terms
    axes_of = {term[0]: axis for term in all_terms if len(term) == 1 and (axis := _term_axis(fit, term[0]))}
    names = list(axes_of) if chosen is None else [chosen] if isinstance(chosen, str) else list(chosen)
    for name in (name for name in names if name not in axes_of):
        raise LmpyError(f"{name!r} is not a main effect in one variable.{did_you_mean(name, axes_of)}")
    if not names:
        raise LmpyError("The model has no main effect to plot. plot_fit() shows interactions.")
    if any(len(term) > 1 and not set(names).isdisjoint(term) for term in all_terms):
        warn("A main effect under an interaction depends on the contrasts. plot_fit() shows the whole model.")
    figure, axes = plots.panels(len(names), ax)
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
    spots = across[known] if isinstance(axis, Factor) else plots.bins(across[known], 200)
    shown = known[np.unique(spots, return_index=True)[1]]
    factor = matmul(x.dense(shown) - mean, solution.padded(solution.root)[columns])
    limits = Estimates.from_factor(part[shown, None], factor, covariance).interval(level)
    across = plots.places(ax.xaxis, across, axis)
    line = across[shown], part[shown], *limits
    if isinstance(axis, Factor):
        plots.cloud(ax, jittered(across, 0.15), part + residuals)
        plots.whiskers(ax, *line)
        plots.name_ticks(ax.xaxis, axis.levels)
    else:
        plots.cloud(ax, across, part + residuals)
        plots.curve(ax, *line)
    plots.zero_line(ax)
    plots.name_axes(ax, name, f"Partial for {design.terms.labels[term]}")
