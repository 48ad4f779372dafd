"""Plots of estimates with their intervals: means, their comparisons, coefficients, and the power of Box and Cox."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import LmpyError
from lmpy.common.options import Names
from lmpy.covariance.covariance import Covariance
from lmpy.fit.fit import Fit
from lmpy.inference.coefficients import confint
from lmpy.means.contrasts import groups_of, level_text
from lmpy.means.marginal import listed
from lmpy.means.printout import estimate_name, limit_names
from lmpy.plots import drawing
from lmpy.plots.drawing import MOST_COLOURS, colours
from lmpy.report.rows import chosen_rows, shared_rows
from lmpy.typing import AxesLike

RATIO_NAMES: dict[tuple[str | None, str], str] = {
    ("logit", "proportion"): "Odds ratio",
    ("log", "proportion"): "Risk ratio",
    ("log", "count"): "Rate ratio",
}


def _values(table: pd.DataFrame) -> Array:
    """Return three rows: the estimates, and the two ends of their intervals."""
    values = table[[estimate_name(table), *limit_names(table)]].to_numpy().T
    if np.isnan(values[0]).all():
        raise LmpyError("None of these can be estimated, so there is nothing to plot.")
    return values


def _shown(level: object) -> str:
    return level_text(float(f"{level:.6g}") if isinstance(level, float) else level)


def plot_comparisons(table: pd.DataFrame, by: Sequence[str], ax: AxesLike) -> "drawing.Figure":
    """Draw a row for each contrast, with a line at no difference."""
    name = estimate_name(table)
    names = table.loc[:, :name].drop(columns=[name, *by]).agg(": ".join, axis=1).tolist()
    if by:
        groups = (", ".join(f"{n} = {_shown(v)}" for n, v in zip(by, row)) for row in table[list(by)].to_numpy())
        names = [f"{group}:  {name}" for group, name in zip(groups, names)]
    values, lower, upper = _values(table)
    label = f"{name.replace('.', ' ').capitalize()} and confidence interval"
    return drawing.labelled_intervals(names, values, lower, upper, label, ax, null=float(name.endswith("ratio")))


def plot_means(table: pd.DataFrame, columns: Sequence[str], label: str, level: float, ax: AxesLike) -> "drawing.Figure":
    """Draw the means along the first of `columns`, with a line for each combination of the others."""
    along, *others = columns
    values, lower, upper = _values(table)
    lines = groups_of(table, others)
    if len(lines) > MOST_COLOURS:
        raise LmpyError(
            f"The plot would have {len(lines):,} lines, and the limit is {MOST_COLOURS}. Choose some with at=."
        )
    figure, (axes,) = drawing.panels(1, ax)
    if table[along].dtype.kind == "f" and table[along].nunique() > 1:
        x = table[along].to_numpy()
    else:
        x, names = pd.factorize(table[along])
        drawing.name_ticks(axes.xaxis, list(map(_shown, names)))
    # The lines are set a little apart, so that their intervals do not hide each other. Letters need more room.
    share = min(0.16, 0.8 / len(lines)) if ".group" in table else min(0.06, 0.5 / len(lines))
    dodge = min(np.diff(np.unique(x)), default=1) * share
    x = x.astype(float)
    handles = []
    letters = []
    for i, (rows, colour) in enumerate(zip(lines, colours(len(lines)))):
        rows = rows[np.argsort(x[rows])]
        x[rows] += dodge * (i - (len(lines) - 1) / 2)
        if others:
            drawing.curve(axes, x[rows], values[rows], colour=colour)
        handles.append(drawing.error_bars(axes, x[rows], values[rows], lower[rows], upper[rows], colour))
        if ".group" in table:
            tops = np.where(np.isfinite(upper), upper, values)[rows]
            letters += drawing.write_above(axes, x[rows], tops, table[".group"].iloc[rows].tolist(), colour)
    if others:
        firsts = table[others].to_numpy()[[rows[0] for rows in lines]]
        drawing.legend(axes, handles, [", ".join(map(_shown, row)) for row in firsts], ", ".join(others))
    drawing.name_axes(axes, along, f"{label}, with {100 * level:g}% interval")
    if letters:
        drawing.keep_apart(figure, letters)
    return figure


def plot_tukey(terms: Sequence[tuple[str, pd.DataFrame]], response: str, title: str, ax: AxesLike) -> "drawing.Figure":
    """Draw each term's differences with their intervals, in a panel of its own."""
    height = min(12.0, max(2.4, 1.2 + 0.2 * max(len(rows) for _, rows in terms)))
    figure, axes = drawing.panels(len(terms), ax, (4.6, height))
    for panel, (term, rows) in zip(axes, terms):
        values, lower, upper = rows[["diff", "lwr", "upr"]].to_numpy().T
        drawing.labelled_intervals(list(rows.index), values, lower, upper, "", panel)
        drawing.name_axes(panel, f"Difference in {response}", term, title)
    return figure


def plot_coefficients(
    fit: Fit,
    covariance: Covariance,
    level: float,
    intercept: bool,
    ax: Any,
    exponentiate: bool = False,
    keep: Names | None = None,
    drop: Names | None = None,
) -> "drawing.Figure":
    """Draw a point for each coefficient, on a line for its interval. One that diverges has only its name."""
    drawn = fit.univariate("plot_coef()").determined | fit.diverging
    if fit.solution.intercept and not intercept and keep is None and drawn.sum() > 1:
        drawn[0] = False
    rows = shared_rows([fit.design])[0]
    places = {row.name: place for place, row in enumerate(rows)}
    if intercept and keep is not None and fit.solution.intercept:
        keep = [fit.design.names[0], *listed(keep)]
    chosen = np.array([places[row.name] for row in chosen_rows(rows, keep, drop)], int)
    shown = chosen[drawn[fit.design.order][chosen]]
    if not len(shown):
        raise LmpyError(
            "The model has no coefficient to plot" + ("." if len(chosen) == len(rows) else " among those chosen.")
        )
    lower, upper = confint(fit, covariance, level, None).to_numpy()[shown].T
    names = list(fit.shown_names[shown])
    values = fit.coef[fit.design.order][shown, 0]
    names = [f"{name} (no finite estimate)" if not np.isfinite(value) else name for name, value in zip(names, values)]
    values = np.where(np.isinf(values), np.nan, values)
    interval = f"and {100 * level:g}% interval"
    if not exponentiate:
        return drawing.labelled_intervals(names, values, lower, upper, f"Estimate {interval}", ax)
    ratio = RATIO_NAMES.get((fit.scale_name, fit.support), "exp(Estimate)")
    values, lower, upper = np.exp([values, lower, upper])
    return drawing.labelled_intervals(names, values, lower, upper, f"{ratio} {interval}", ax, null=1.0, log=True)


def profile_likelihood(
    profile: "pd.Series[float]", best: float, interval: tuple[float, float], level: float, height: float, ax: AxesLike
) -> "drawing.Figure":
    """Draw a profile log-likelihood, a line at its peak, and a band where it is above `height`."""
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
