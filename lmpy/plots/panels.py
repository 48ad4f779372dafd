"""`fit.plot()`: R's six diagnostic panels. This module computes what they show, and `plots.drawing` draws it.

In the formulas, e is a residual, r a standardized residual, h a leverage and D a Cook's distance.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from lmpy.common.blas import Array
from lmpy.common.errors import LmpyError
from lmpy.diagnostics.influence import Influence
from lmpy.fit.fit import Fit
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.fit.residuals import fitted_and_residuals, positive, weighted_residuals
from lmpy.plots import drawing
from lmpy.plots.lowess import lowess

SMOOTHED_ROWS = 20_000  # With more rows, the smoother is fitted to a random sample of this many.

TITLES = {
    1: "Residuals vs Fitted",
    2: "Q-Q Residuals",
    3: "Scale-Location",
    4: "Cook's distance",
    5: "Residuals vs Leverage",
    6: "Cook's dist vs Leverage",
}


class Panels:
    """A method for each panel. Rows of zero weight are left out, and the `labelled` most extreme are named."""

    fitted_name = "Fitted values"
    standardized_name = "Standardized residuals"

    def __init__(self, fit: LeastSquaresFit, labelled: int) -> None:
        self.fit: Fit = fit
        self.labelled = labelled
        self.used = positive(fit.frame("plot()"))
        self.influence = Influence(fit, "Each panel of plot() but the first")

    @cached_property
    def fitted(self) -> Array:
        """The fitted values ŷ = Xβ + offset."""
        return fitted_and_residuals(self.influence.fit, "plot()")[0][self.used, 0]

    @cached_property
    def standardized(self) -> Array:
        """The standardized residuals r = e / (σ√(1 − h))."""
        return self.influence.standardized[self.used]

    @cached_property
    def cooks(self) -> Array:
        """Cook's distances D = r²h / ((1 − h)·rank)."""
        return self.influence.cooks_distance[self.used]

    def why_empty(self) -> str:
        """Say why the panels of standardized residuals have nothing to show."""
        cause = "every residual is zero" if self.fit.df_residual else "the fit has no residual degrees of freedom"
        return f"There are no standardized residuals or Cook's distances, because {cause}."

    def scatter(self, ax: Any, x: Array, y: Array, extremity: Array, smooth: bool = True) -> None:
        """Draw the points and their lowess curve, and name those with the largest |extremity|."""
        shown = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
        drawing.scatter(ax, x, y)
        if smooth and len(shown) > 2:
            rows = shown
            if len(shown) > SMOOTHED_ROWS:
                rows = np.random.default_rng(0).choice(shown, SMOOTHED_ROWS, replace=False)
            drawing.smoother(ax, *lowess(x[rows], y[rows]))
        count = min(self.labelled, len(shown))
        top = shown[np.argpartition(-np.abs(extremity[shown]), count - 1)[:count]] if count > 0 else shown[:0]
        names = self.fit.frame().index[np.flatnonzero(self.used)[top]]
        drawing.name_points(ax, x[top], y[top], list(map(str, names)))

    def residuals(self, ax: Any) -> None:
        """Draw √w·e against ŷ. A curve suggests that the mean is not linear in the terms."""
        residuals = weighted_residuals(self.influence.fit, "plot()")[self.used, 0]
        self.scatter(ax, self.fitted, residuals, residuals)
        drawing.zero_line(ax)
        kind = "Weighted residuals" if self.fit.is_weighted else "Residuals"
        drawing.name_axes(ax, self.fitted_name, kind, TITLES[1])

    @staticmethod
    def ranks(values: Array) -> Array:
        """Return (i − a) / (n + 1 − 2a) for the i-th smallest value, with a = 3/8 up to n = 10, then 1/2."""
        n = int(np.isfinite(values).sum())
        offset = 3 / 8 if n <= 10 else 0.5
        ranks = np.full(len(values), np.nan)
        ranks[np.argsort(values)[:n]] = (np.arange(1, n + 1) - offset) / (n + 1 - 2 * offset)
        return ranks

    def quantiles(self, ax: Any) -> None:
        """Draw r against the quantiles of the normal distribution."""
        residuals = self.standardized
        self.scatter(ax, special.ndtri(self.ranks(residuals)), residuals, residuals, smooth=False)
        if np.isfinite(residuals).any():  # The line through the quartiles.
            low, high = np.nanquantile(residuals, [0.25, 0.75])
            ends = drawing.x_limits(ax)
            drawing.reference_line(ax, ends, (low + high) / 2 + ends * (high - low) / (2 * special.ndtri(0.75)))
        drawing.name_axes(ax, "Theoretical Quantiles", self.standardized_name, TITLES[2])

    def scale_location(self, ax: Any) -> None:
        """Draw √|r| against ŷ. A trend suggests that the variance is not constant."""
        self.scatter(ax, self.fitted, np.sqrt(np.abs(self.standardized)), self.standardized)
        drawing.y_from_zero(ax)
        drawing.name_axes(ax, self.fitted_name, f"√|{self.standardized_name}|", TITLES[3])

    def cooks_by_row(self, ax: Any) -> None:
        """Draw D against the row's number."""
        places = np.flatnonzero(self.used) + 1.0
        drawing.stems(ax, places, self.cooks)
        self.scatter(ax, places, self.cooks, self.cooks, smooth=False)
        drawing.y_from_zero(ax)
        drawing.name_axes(ax, "Obs. number", "Cook's distance", TITLES[4])

    def leverage(self, ax: Any) -> None:
        """Draw r against h, with the contours r = ±√(D·rank·(1 − h) / h) for D = 0.5 and 1."""
        leverage = self.influence.leverage[self.used]
        constant = np.ptp(leverage) < 1e-10 * leverage.mean()  # As in a balanced design.
        self.scatter(ax, self.fitted if constant else leverage, self.standardized, self.cooks)
        drawing.zero_line(ax)
        if constant:
            drawing.name_axes(ax, self.fitted_name, self.standardized_name, "Constant Leverage")
            return
        drawing.x_from_zero(ax)
        h = np.linspace(0, min(drawing.x_limits(ax)[1], 1), 200)[1:]
        contours = {distance: np.sqrt(distance * self.fit.parameters * (1 - h) / h) for distance in (0.5, 1)}
        # The contours all meet at h = 1, so they are named where a line of text still fits between them.
        apart = contours[1] - contours[0.5] > drawing.line_height(ax)
        for distance, contour in contours.items():
            for sign in (1, -1):
                drawing.reference_line(ax, h, sign * contour)
                drawing.name_line(ax, h[apart], sign * contour[apart], f"Cook's {distance}", to_right=distance == 1)
        drawing.name_axes(ax, "Leverage", self.standardized_name, TITLES[5])

    def cooks_by_leverage(self, ax: Any) -> None:
        """Draw D against h / (1 − h), with the lines of slope r² / rank for |r| = 1, 2 and 3."""
        leverage = self.influence.leverage[self.used]
        complement = self.influence.one_minus_leverage[self.used]
        self.scatter(ax, leverage / np.where(complement > 0, complement, np.nan), self.cooks, self.cooks)
        drawing.x_from_zero(ax)
        drawing.y_from_zero(ax)
        odds = np.linspace(0, drawing.x_limits(ax)[1], 200)
        for residual in (1, 2, 3):  # The size of the standardized residual is constant along each.
            distances = odds * residual**2 / self.fit.parameters
            drawing.reference_line(ax, odds, distances)
            drawing.name_line(ax, odds, distances, str(residual))
        drawing.name_axes(ax, "Leverage h / (1 − h)", "Cook's distance", TITLES[6])

    def draw(self, which: int | Sequence[int], ax: Any) -> "drawing.Figure":
        """Draw the panels numbered in `which`."""
        numbers = np.atleast_1d(which).tolist()
        if not numbers:
            raise LmpyError(f"which must be numbers from 1 to 6, not {which!r}.")
        if set(numbers) != {1}:  # If the leverages are refused, leave no empty figure.
            _ = self.standardized
        methods = {
            1: self.residuals,
            2: self.quantiles,
            3: self.scale_location,
            4: self.cooks_by_row,
            5: self.leverage,
            6: self.cooks_by_leverage,
        }
        figure, axes = drawing.panels(len(numbers), ax)
        for number, panel in zip(numbers, axes):
            if number == 1 or np.nan_to_num(self.standardized).any():
                methods[number](panel)
            else:
                drawing.explain(panel, self.why_empty())
                drawing.name_axes(panel, "", "", TITLES[number])
        return figure


def diagnostics(fit: LeastSquaresFit, which: int | Sequence[int], labelled: int, ax: Any) -> "drawing.Figure":
    """Draw the panels numbered in `which`."""
    return Panels(fit.univariate("plot()"), labelled).draw(which, ax)
