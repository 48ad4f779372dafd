"""How much each row matters, without refitting and without the n × n hat matrix.

Row i's leverage h is the squared length of row i of Q. Leaving that row out would turn its residual e into
e / (1 − h), and everything here follows from that.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lmpy.inference.covariance import FULL_LEVERAGE, q_blocks
from lmpy.inference.fit import Fit
from lmpy.inference.predict import unscaled_errors
from lmpy.inference.rows import on_data_rows, positive, shifted_x, weighted_residuals
from lmpy.linalg.blas import Array, matmul, norms


def _ratio(top: Array, bottom: Array | float) -> Array:
    """With NaN for a division by zero, as R has it."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = top / bottom
    return np.where(np.isinf(ratio), np.nan, ratio)


@dataclass
class Influence:
    """Arrays with a value for each fitted row. `purpose` names what was asked for, in an error."""

    fit: Fit
    purpose: str

    @cached_property
    def leverage(self) -> Array:
        leverage = unscaled_errors(self.fit, shifted_x(self.fit, self.purpose, weighted=True)) ** 2
        return np.where(leverage > FULL_LEVERAGE, 1.0, leverage)

    @cached_property
    def standardized(self) -> Array:
        """Each residual over its own standard error."""
        residuals = weighted_residuals(self.fit.univariate(self.purpose), self.purpose)[:, 0]
        return _ratio(residuals, self.fit.sigma * np.sqrt(1 - self.leverage))

    @cached_property
    def sigma_ratio(self) -> Array:
        """σ without each row, over σ."""
        df = self.fit.df_residual
        remaining = np.maximum(df - np.nan_to_num(self.standardized) ** 2, 0.0)
        return np.sqrt(_ratio(remaining, max(df - 1, 0)))

    @property
    def studentized(self) -> Array:
        return _ratio(self.standardized, self.sigma_ratio)

    @property
    def cooks_distance(self) -> Array:
        return _ratio(self.standardized**2 * self.leverage, (1 - self.leverage) * self.fit.solution.rank)

    @property
    def dffits(self) -> Array:
        return self.studentized * np.sqrt(_ratio(self.leverage, 1 - self.leverage))

    def series(self, values: Array, fill: float = np.nan) -> pd.Series:
        """As in R, a row of zero weight is left out."""
        return pd.Series(*on_data_rows(self.fit, values, positive(self.fit.frame()), fill))

    def dfbetas(self) -> pd.DataFrame:
        fit, root = self.fit, self.fit.solution.root
        pull = np.where(self.leverage == 1, 0.0, _ratio(self.studentized, np.sqrt(1 - self.leverage)))
        directions = (root / norms(root, axis=1)[:, None]).T
        values = np.empty((len(pull), len(root)))
        for rows, q in q_blocks(fit, self.purpose):
            values[rows] = matmul(q, directions) * pull[rows, None]
        values, index = on_data_rows(fit, values, positive(fit.frame()), fill=0.0)
        return pd.DataFrame(values, index, fit.names[fit.solution.kept], copy=False)
