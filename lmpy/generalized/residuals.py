"""The residuals of a generalised fit, and the influence of each row.

The leverage h is that of the last weighted step. The other measures are those of least squares, with the deviance or
the Pearson residual in place of √w·e. So they give the first step of a refit without the row, and not its end.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.diagnostics.influence import ResidualType, beside_model_frame, partial_residuals, ratio
from lmpy.fit.leverage import leverages
from lmpy.fit.residuals import on_data_rows, positive
from lmpy.generalized.fit import GeneralizedFit


@dataclass
class Residuals:
    """The residuals and influence measures, each with a value for every fitted row. `purpose` names the caller."""

    fit: GeneralizedFit
    purpose: str

    @property
    def _eta(self) -> Array:
        return self.fit.eta(self.purpose)

    @property
    def _y(self) -> Array:
        response = self.fit.frame(self.purpose).response
        assert response is not None
        return response.values

    @property
    def fitted(self) -> Array:
        """The mean μ."""
        return self.fit.family.link.inverse(self._eta)

    @property
    def response(self) -> Array:
        """y − μ."""
        return self.fit.family.residual(self._y, self._eta)

    @property
    def working(self) -> Array:
        """(y − μ) / (dμ/dη), which is on the scale of the link. It is NaN where η is infinite."""
        with np.errstate(all="ignore"):
            return self.response / self.fit.family.link.slope(self._eta)

    @property
    def pearson(self) -> Array:
        """(y − μ)·√(w / V(μ))."""
        with np.errstate(all="ignore"):
            return self._weighted(self.fit.family.pearson(self._y, self._eta))

    @cached_property
    def deviance(self) -> Array:
        """The square root of the row's part of the deviance, with the sign of y − μ."""
        with np.errstate(all="ignore"):
            return self._weighted(np.sign(self.response) * np.sqrt(self.fit.family.unit_deviance(self._y, self._eta)))

    def _weighted(self, residuals: Array) -> Array:
        """Return √w × the residuals. A row of no weight has 0, even if its mean is out of the family's range."""
        frame = self.fit.frame()
        return np.where(positive(frame), frame.root_weights * residuals, 0.0)

    @cached_property
    def _leverages(self) -> tuple[Array, Array]:
        """The leverage h of each row, and 1 − h."""
        return leverages(self.fit.weighted_step(self.purpose), self.purpose)

    @property
    def leverage(self) -> Array:
        """h = W·x(XᵀWX)⁻¹xᵀ, for the working weights W."""
        return self._leverages[0]

    @property
    def standardized(self) -> Array:
        """The deviance residual over √(φ·(1 − h))."""
        return ratio(self.deviance, self.fit.sigma * np.sqrt(self._leverages[1]))

    @property
    def cooks_distance(self) -> Array:
        """(r / (1 − h))²·h / (φ·rank), for the Pearson residual r."""
        left_out = ratio(self.pearson, self._leverages[1])
        return ratio(left_out**2 * self.leverage, self.fit.dispersion * self.fit.parameters)

    @property
    def sigma_without(self) -> Array:
        """√(deviance / its df), without the row."""
        remaining = self.fit.deviances[0] - np.nan_to_num(ratio(self.deviance**2, self._leverages[1]))
        return np.sqrt(ratio(np.where(remaining < 0, np.nan, remaining), max(self.fit.df_residual - 1, 0)))

    def series(self, values: Array, shown: Array | None = None, fill: float = np.nan) -> pd.Series:
        """Return the values of the `shown` rows, or of all, under the data's labels."""
        values, index = on_data_rows(self.fit, values, shown, fill)
        return pd.Series(values, index.copy(deep=True))

    def influence(self, values: Array, fill: float = np.nan) -> pd.Series:
        """Return a measure of influence under the data's labels. As in R, rows of zero weight are left out."""
        return self.series(values, positive(self.fit.frame()), fill)

    def of_type(self, type: ResidualType) -> pd.Series | pd.DataFrame:
        """Return the residuals of one of R's types."""
        if type == "partial":
            return partial_residuals(self.fit, self.working[:, None])
        return self.series(getattr(self, type))

    def augment(self) -> pd.DataFrame:
        """Return the model frame with the mean, the deviance residual and the influence of each row."""
        columns = {
            ".fitted": self.fitted,
            ".resid": self.deviance,
            ".hat": self.leverage,
            ".sigma": self.sigma_without,
            ".cooksd": self.cooks_distance,
            ".std.resid": self.standardized,
        }
        return beside_model_frame(self.fit, columns)
