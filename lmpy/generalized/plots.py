"""The diagnostic panels of a generalised fit. They are R's, except where the response is only 0 and 1.

The residuals of such a response lie on two curves, whether or not the model is right. So its rows are put in bins
of similar fitted probability, whose mean residuals are nearly normal if it is.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from lmpy.common.blas import Array
from lmpy.data.values import as_vector
from lmpy.diagnostics.influence import ratio
from lmpy.fit.residuals import positive
from lmpy.generalized.fit import GeneralizedFit
from lmpy.generalized.residuals import Residuals
from lmpy.plots import drawing
from lmpy.plots.panels import TITLES, Panels


class GeneralizedPanels(Panels):
    """R's panels for a `glm`. Rows that separation fits exactly have no linear predictor to be drawn at."""

    fitted_name = "Linear predictor"
    standardized_name = "Std. Pearson residuals"

    def __init__(self, fit: GeneralizedFit, labelled: int) -> None:
        super().__init__(fit.weighted_step("plot()"), labelled)
        self.fit = fit
        self.measures = Residuals(fit, "plot()")
        self.used = positive(fit.frame())

    @cached_property
    def fitted(self) -> Array:
        """The linear predictor η."""
        return self.measures.fit.eta("plot()")[self.used]

    @cached_property
    def standardized(self) -> Array:
        """The Pearson residuals over √(φ·(1 − h))."""
        return ratio(self.measures.pearson, self.fit.sigma * np.sqrt(self.influence.one_minus_leverage))[self.used]

    @cached_property
    def cooks(self) -> Array:
        return self.measures.cooks_distance[self.used]

    def residuals(self, ax: Any) -> None:
        """Draw the Pearson residuals against η."""
        residuals = self.measures.pearson[self.used]
        self.scatter(ax, self.fitted, residuals, residuals)
        drawing.zero_line(ax)
        drawing.name_axes(ax, self.fitted_name, "Pearson residuals", TITLES[1])

    def quantiles(self, ax: Any) -> None:
        """Draw the sizes of the standardized deviance residuals against the quantiles of the half-normal."""
        sizes = np.abs(self.measures.standardized[self.used])
        expected = special.ndtri((1 + self.ranks(sizes)) / 2)
        self.scatter(ax, expected, sizes, sizes, smooth=False)
        drawing.reference_line(ax, drawing.x_limits(ax), drawing.x_limits(ax))
        drawing.name_axes(ax, "Theoretical Quantiles", "|Std. deviance residuals|", TITLES[2])


class Bins(NamedTuple):
    """For each bin of rows, the mean fitted probability, the observed proportion, and its standard error."""

    fitted: Array
    observed: Array
    error: Array


class BinaryPanels(GeneralizedPanels):
    """The panels for a response that is only 0 and 1. Its first three show bins of rows."""

    @cached_property
    def bins(self) -> Bins:
        """About √n bins of equal counts. Weights are trials, so a bin's error is √(φ·Σ w·μ(1 − μ)) / Σ w."""
        frame = self.fit.frame()
        trials = frame.root_weights[self.used] ** 2
        mu = self.measures.fitted[self.used]
        y = as_vector(frame.response)[self.used]
        bins = drawing.equal_groups(mu.round(12), min(math.isqrt(len(mu)), 100))
        totals = np.bincount(bins, trials)
        fitted, observed, variance = (np.bincount(bins, trials * v) / totals for v in (mu, y, mu * (1 - mu)))
        return Bins(fitted, observed, self.fit.sigma * np.sqrt(variance / totals))

    def residuals(self, ax: Any) -> None:
        """Draw each bin's mean residual, between lines that about 95% of them should lie within."""
        fitted, observed, error = self.bins
        drawing.guide_band(ax, fitted, -2 * error, 2 * error)
        drawing.scatter(ax, fitted, observed - fitted)
        drawing.zero_line(ax)
        drawing.name_axes(ax, "Fitted probability", "Mean residual (grey: ±2 SE)", "Binned residuals")

    def quantiles(self, ax: Any) -> None:
        """Draw each bin's mean residual over its error, against the quantiles of the normal."""
        fitted, observed, error = self.bins
        residuals = ((observed - fitted) / np.where(error > 0, error, np.nan)).round(9)  # An exact fit leaves noise.
        drawing.scatter(ax, special.ndtri(self.ranks(residuals)), residuals)
        drawing.reference_line(ax, drawing.x_limits(ax), drawing.x_limits(ax))
        drawing.name_axes(ax, "Theoretical Quantiles", "Std. binned residuals", "Q-Q Binned residuals")

    def scale_location(self, ax: Any) -> None:
        """Draw observed against fitted proportions, since the variance of a 0 or 1 can only follow its mean."""
        fitted, observed, _ = self.bins
        drawing.scatter(ax, fitted, observed)
        drawing.reference_line(ax, np.array([0, 1]), np.array([0, 1]))
        drawing.name_axes(ax, "Fitted probability", "Observed proportion", "Observed vs Fitted")

    def scatter(self, ax: Any, x: Array, y: Array, extremity: Array, smooth: bool = True) -> None:
        """Draw single rows with no lowess curve, which would take the rarer outcome for outliers."""
        super().scatter(ax, x, y, extremity, smooth=False)


def diagnostics(fit: GeneralizedFit, which: int | Sequence[int], labelled: int, ax: Any) -> "drawing.Figure":
    """Draw the panels numbered in `which`."""
    is_binary = fit.support == "proportion" and np.isin(as_vector(fit.frame("plot()").response), (0, 1)).all()
    return (BinaryPanels if is_binary else GeneralizedPanels)(fit, labelled).draw(which, ax)
