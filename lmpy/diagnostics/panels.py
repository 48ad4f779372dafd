"""R's six diagnostic panels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from lmpy.diagnostics.influence import Influence
from lmpy.diagnostics.lowess import lowess
from lmpy.errors import LmpyError
from lmpy.fit.fit import Fit
from lmpy.fit.residuals import fitted_and_residuals, positive, weighted_residuals
from lmpy.linalg.blas import Array
from lmpy.plots import drawing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SMOOTHED_ROWS = 20_000  # With more rows, the smoother is fitted to a random sample of this many.


@dataclass
class Panels:
    """Each method draws one, for the rows that have any weight."""

    fit: Fit
    labelled: int

    def __post_init__(self) -> None:
        self.used = positive(self.fit.frame("plot()"))
        self.influence = Influence(self.fit, "plot()")

    @cached_property
    def fitted(self) -> Array:
        return fitted_and_residuals(self.fit, "plot()")[0][self.used, 0]

    @cached_property
    def standardized(self) -> Array:
        return self.influence.standardized[self.used]

    @cached_property
    def cooks(self) -> Array:
        return self.influence.cooks_distance[self.used]

    def scatter(self, ax: Any, x: Array, y: Array, extremity: Array, smooth: bool = True) -> None:
        """The points, their smoother, and the names of the most extreme."""
        shown = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
        drawing.cloud(ax, x, y)
        if smooth and len(shown) > 2:
            rows = shown
            if len(shown) > SMOOTHED_ROWS:
                rows = np.random.default_rng(0).choice(shown, SMOOTHED_ROWS, replace=False)
            drawing.curve(ax, *lowess(x[rows], y[rows]))
        count = min(self.labelled, len(shown))
        top = shown[np.argpartition(-np.abs(extremity[shown]), count - 1)[:count]] if count > 0 else shown[:0]
        names = self.fit.frame().index[np.flatnonzero(self.used)[top]]
        drawing.name_points(ax, x[top], y[top], list(map(str, names)))

    def residuals(self, ax: Any) -> None:
        residuals = weighted_residuals(self.fit, "plot()")[self.used, 0]
        self.scatter(ax, self.fitted, residuals, residuals)
        drawing.zero_line(ax)
        kind = "Weighted residuals" if self.fit.is_weighted else "Residuals"
        drawing.name_axes(ax, "Fitted values", kind, "Residuals vs Fitted")

    def quantiles(self, ax: Any) -> None:
        residuals = self.standardized
        n = int(np.isfinite(residuals).sum())
        offset, expected = 3 / 8 if n <= 10 else 0.5, np.full(len(residuals), np.nan)
        expected[np.argsort(residuals)[:n]] = special.ndtri((np.arange(1, n + 1) - offset) / (n + 1 - 2 * offset))
        self.scatter(ax, expected, residuals, residuals, smooth=False)
        if n:  # The line through the quartiles.
            low, high = np.nanquantile(residuals, [0.25, 0.75])
            ends = np.array(ax.get_xlim())
            drawing.guide(ax, ends, (low + high) / 2 + ends * (high - low) / (2 * special.ndtri(0.75)))
        drawing.name_axes(ax, "Theoretical Quantiles", "Standardized residuals", "Q-Q Residuals")

    def scale_location(self, ax: Any) -> None:
        self.scatter(ax, self.fitted, np.sqrt(np.abs(self.standardized)), self.standardized)
        ax.set_ylim(bottom=0)
        drawing.name_axes(ax, "Fitted values", "√|Standardized residuals|", "Scale-Location")

    def cooks_by_row(self, ax: Any) -> None:
        places = np.flatnonzero(self.used) + 1.0
        tallest = np.argsort(-np.nan_to_num(self.cooks))[:2000]
        ax.vlines(places[tallest], 0, self.cooks[tallest], color=drawing.POINTS, linewidth=0.8)
        self.scatter(ax, places, self.cooks, self.cooks, smooth=False)
        ax.set_ylim(bottom=0)
        drawing.name_axes(ax, "Obs. number", "Cook's distance", "Cook's distance")

    def leverage(self, ax: Any) -> None:
        leverage = self.influence.leverage[self.used]
        constant = np.ptp(leverage) < 1e-10 * leverage.mean()  # As in a balanced design.
        self.scatter(ax, self.fitted if constant else leverage, self.standardized, self.cooks)
        drawing.zero_line(ax)
        if constant:
            drawing.name_axes(ax, "Fitted values", "Standardized residuals", "Constant Leverage")
            return
        ax.set_xlim(left=0)
        ax.set_ylim(ax.get_ylim())
        h = np.linspace(0, min(ax.get_xlim()[1], 1), 200)[1:]
        for distance in (0.5, 1):
            for sign in (1, -1):
                drawing.guide(
                    ax, h, sign * np.sqrt(distance * self.fit.solution.rank * (1 - h) / h), f"Cook's {distance}"
                )
        drawing.name_axes(ax, "Leverage", "Standardized residuals", "Residuals vs Leverage")

    def cooks_by_leverage(self, ax: Any) -> None:
        leverage, rest = self.influence.leverage[self.used], self.influence.one_minus_leverage[self.used]
        self.scatter(ax, leverage / np.where(rest > 0, rest, np.nan), self.cooks, self.cooks)
        ax.set(xlim=(0, ax.get_xlim()[1]), ylim=(0, ax.get_ylim()[1]))
        odds = np.linspace(0, ax.get_xlim()[1], 200)
        for residual in (1, 2, 3):  # The size of the standardized residual is constant along each.
            drawing.guide(ax, odds, odds * residual**2 / self.fit.solution.rank, str(residual))
        drawing.name_axes(ax, "Leverage h / (1 − h)", "Cook's distance", "Cook's dist vs Leverage")


PANELS = {
    1: Panels.residuals,
    2: Panels.quantiles,
    3: Panels.scale_location,
    4: Panels.cooks_by_row,
    5: Panels.leverage,
    6: Panels.cooks_by_leverage,
}


def diagnostics(fit: Fit, which: int | Sequence[int], labelled: int, ax: Any) -> "Figure":
    numbers = np.atleast_1d(which).tolist()
    if not numbers or not set(numbers) <= set(PANELS):
        raise LmpyError(f"which must be numbers from 1 to 6, not {which!r}.")
    panels = Panels(fit.univariate("plot()"), labelled)
    figure, axes = drawing.panels(len(numbers), ax)
    for number, each in zip(numbers, axes):
        PANELS[number](panels, each)
    return figure
