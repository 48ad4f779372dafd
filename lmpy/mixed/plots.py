"""The plots of a mixed model: its residuals, each level's predicted effects, and the lines of a few levels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy import special

from lmpy.common.blas import Array
from lmpy.common.errors import LmpyError
from lmpy.design.data_summary import DataSummary, source_columns
from lmpy.fit.residuals import positive
from lmpy.means.contrasts import level_text
from lmpy.means.grid import ReferenceGrid
from lmpy.means.marginal_rows import marginal_rows
from lmpy.mixed.fit import MixedFit
from lmpy.mixed.prediction import fitted_values, scaled_residuals
from lmpy.mixed.terms import RandomTerm
from lmpy.plots import drawing
from lmpy.plots.groups import is_continuous
from lmpy.plots.lines import FitPlot
from lmpy.plots.panels import TITLES, Panels
from lmpy.plots.points import Points

MixedPanel: TypeAlias = Literal[1, 2, 3, "random"]

MOST_NAMED = 30  # More levels than this have no room for their names.
MOST_INTERVALS = 100
MOST_FAINT_LINES = 24


class MixedPanels(Panels):
    """The panels that need no leverages, and one for each random effect."""

    fit: MixedFit
    standardized_name = "Scaled residuals"

    def __init__(self, fit: MixedFit, labelled: int) -> None:
        self.fit = fit
        self.labelled = labelled
        self.used = positive(fit.frame("plot()"))

    @cached_property
    def fitted(self) -> Array:
        """The fitted values X·β + Z·b + offset."""
        return fitted_values(self.fit, "plot()")[self.used, 0]

    @cached_property
    def standardized(self) -> Array:
        """The scaled residuals √w·e/σ."""
        return scaled_residuals(self.fit, "plot()")

    def residuals(self, ax: Any) -> None:
        """Draw the scaled residuals against the fitted values."""
        self.scatter(ax, self.fitted, self.standardized, self.standardized)
        drawing.zero_line(ax)
        drawing.name_axes(ax, self.fitted_name, self.standardized_name, TITLES[1])

    @cached_property
    def errors(self) -> list[Array]:
        """The standard deviation of each of the `modes`, given the data and the estimates."""
        optimum = self.fit.optimum
        assert optimum is not None
        pairs = zip(optimum.bases, optimum.at.conditional_variances())
        return [self.fit.sigma * np.sqrt(np.einsum("ij,ljk,ik->li", b, each, b).clip(0)) for b, each in pairs]

    def effects(self, k: int, column: int, ax: Any) -> None:
        """Draw one effect of term k for each level, in order of size, with its 95% interval."""
        group = self.fit.random[k].group
        name = self.fit.random[k].design.names[column]
        title = f"Random effects: {group.name}"
        if not self.fit.covariances[k][column, column]:
            drawing.explain(ax, "The variance is estimated as zero, so every level's effect is zero.")
            drawing.name_axes(ax, name, "", title)
            return
        values = self.fit.modes[k][:, column]
        ranks = np.linspace(0, group.size - 1, min(group.size, MOST_INTERVALS)).round().astype(int)
        shown = np.argsort(-values, kind="stable")[ranks]
        margins = special.ndtri(0.975) * self.errors[k][shown, column]
        names = list(map(level_text, self.fit.random[k].labels[shown]))
        values = values[shown]
        drawing.labelled_intervals(
            names, values, values - margins, values + margins, "", ax, fine=group.size > MOST_NAMED
        )
        side = ""
        if group.size > MOST_NAMED:
            ax.set(yticks=[], ylim=(1.02 * len(shown), -0.03 * len(shown)))
            some = f"{len(shown)} of " if len(shown) < group.size else ""
            side = f"{some}{group.size:,} levels, by rank"
        ax.tick_params(axis="y", labelsize="small" if group.size <= 20 else "x-small")
        drawing.name_axes(ax, f"{name} and 95% interval", side, title)


def diagnostics(fit: MixedFit, which: MixedPanel | Sequence[MixedPanel], labelled: int, ax: Any) -> "drawing.Figure":
    """Draw the panels in `which`, where "random" stands for one for each random effect."""
    panels = MixedPanels(fit, labelled)
    effects = [partial(panels.effects, k, j) for k, modes in enumerate(fit.modes) for j in range(modes.shape[1])]
    methods: dict[MixedPanel, list[Any]] = {
        1: [panels.residuals],
        2: [panels.quantiles],
        3: [panels.scale_location],
        "random": effects,
    }
    chosen = [method for key in ([which] if isinstance(which, int | str) else which) for method in methods[key]]
    if not chosen:
        raise LmpyError(f'which must have some of 1, 2, 3 and "random", not {which!r}.')
    figure, axes = drawing.panels(len(chosen), ax)
    for method, panel in zip(chosen, axes):
        method(panel)
    return figure


class MixedFitPlot(FitPlot):
    """The population's lines, over faint ones for a sample of the levels of one grouping."""

    fit: MixedFit

    def _faint_lines(self, ax: Any, points: Points, along: Array, spots: Array) -> list[str]:
        usable = np.flatnonzero(self._chosen_rows & positive(self.fit.frame()) & np.isfinite(spots))
        spots = spots[usable]
        lines = self.groups.codes[usable]
        codes = [block.codes[usable] for block in self.fit.blocks or ()]
        k = self._sampled_term(codes, lines, spots)
        if k is None:
            return ["The fit is the population's."]
        # A level's line has the effects of every term that it lies within, as a class has its school's.
        around = [
            (term, levels, modes)
            for term, levels, modes in zip(self.fit.random, codes, self.fit.modes)
            if not _varies_within(levels, codes[k])
        ]
        # Such a column may change along x, as a week does with a visit, so holding it would hide the levels' slopes.
        if unshown := [
            name for term, *_ in around for name in source_columns(term.design) if name not in self.grid.axes
        ]:
            return [f"The fit is the population's. No level is drawn: {unshown[0]} has only a random slope."]
        parts = [(levels, self._columns_at(term, points), modes) for term, levels, modes in around]
        if any(np.isnan(z).all() for _, z, _ in parts):
            return ["The fit is the population's. The random effects have no values along the line."]
        means = points.means(self.fit, self.covariance)
        group = self.fit.random[k].group
        shuffled = np.random.default_rng(0).permutation(group.order)
        each = max(2, MOST_FAINT_LINES // len(self.groups.names))
        drawn = set()
        for line, colour in enumerate(drawing.colours(len(self.groups.names))):
            path = np.flatnonzero(self._group_of(points) == line)
            path = path[np.argsort(along[path])]
            for level in shuffled[np.isin(shuffled, codes[k][lines == line])][:each]:
                rows = np.flatnonzero((codes[k] == level) & (lines == line))
                effect = sum(z @ modes[levels[rows[0]]] for levels, z, modes in parts)
                y = self.scale.band(replace(means, value=means.value + effect))[0]
                x = np.unique(along[path].clip(spots[rows].min(), spots[rows].max()))  # Only as far as its rows go.
                drawing.faint_line(ax, x, np.interp(x, along[path], y[path], np.nan, np.nan), colour)
                drawn.add(level)
        some = "all" if len(drawn) == group.size else f"{len(drawn)} of"
        return [f"Bold: the population. Faint: {some} {group.size:,} levels of {group.name}."]

    def _sampled_term(self, codes: Sequence[Array], lines: Array, spots: Array) -> int | None:
        """Choose a term whose levels have several values of x along a line, and if possible one with a slope in x."""
        count = len(self.groups.names)
        terms = [k for k, levels in enumerate(codes) if _varies_within(spots, levels * count + lines)]
        return max(terms, key=lambda k: self.x in source_columns(self.fit.random[k].design), default=None)

    def _columns_at(self, term: RandomTerm, points: Points) -> Array:
        """Return a term's columns at the points. What is not plotted is held or averaged as for the fixed effects."""
        summary = replace(DataSummary.of(term.design, self.fit.frame()), counts=None)
        axes = {name: summary.columns[name].values(term.design.templates[name]) for name in source_columns(term.design)}
        own = ReferenceGrid(term.design, summary, axes)
        shared = axes.keys() & points.grid.axes.keys()
        # In x + (factor(x) | g), the term has no value between the levels of x.
        between = {name for name in shared if is_continuous(points.grid, name) and not is_continuous(own, name)}
        if between & points.cells.codes.keys():
            return np.full((points.cells.size, len(term.design.names)), np.nan)
        grid = replace(own, axes=axes | {name: points.grid.axes[name] for name in shared - between})
        cells = points.cells.only(name for name in points.cells.codes if name in axes)
        return marginal_rows(grid, list(cells.codes), cells=cells)[0]


def _varies_within(values: Array, codes: Array) -> bool:
    """Return whether any level has more than one value."""
    one_each = np.empty(codes.max(initial=0) + 1, values.dtype)
    one_each[codes] = values
    return bool(np.any(one_each[codes] != values))
