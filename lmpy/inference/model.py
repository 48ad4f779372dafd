"""`Model`: what the fits of `lm`, `biglm` and `local_lm` have in common."""

from abc import abstractmethod
from typing import Any, overload

import pandas as pd

from lmpy.fit.fit import Fit
from lmpy.inference.prediction import Request
from lmpy.options import Level, checked
from lmpy.report.printable import Printable
from lmpy.typing import Interval, NewData, RowOption


@checked
class Model(Printable):
    """A fit that has a formula, and can predict."""

    _fit: Fit

    @abstractmethod
    def _predict(self, newdata: NewData, request: Request) -> Any: ...

    @property
    def formula(self) -> str:
        """The formula as R writes it, with `.` spelt out."""
        return self._fit.design.terms.text

    @property
    def nobs(self) -> int:
        """The number of rows fitted, without those of zero weight."""
        return self._fit.nobs

    @overload
    def predict(self, newdata: NewData = None) -> "pd.Series[float]": ...
    @overload
    def predict(
        self,
        newdata: NewData = None,
        interval: Interval | None = None,
        level: Level = 0.95,
        se_fit: bool = False,
        weights: float | RowOption = None,
    ) -> pd.DataFrame: ...
    def predict(
        self,
        newdata: NewData = None,
        interval: Interval | None = None,
        level: Level = 0.95,
        se_fit: bool = False,
        weights: float | RowOption = None,
    ) -> "pd.Series[float] | pd.DataFrame":
        """Predictions, one for each row. A row with a missing value, or that is not estimable, gets NaN.

        Parameters
        ----------
        newdata : table, optional
            By default, the fitted rows.
        interval : {"confidence", "prediction"}, optional
            For the mean at each row, or for a new observation there.
        level : float
        se_fit : bool
            Whether to give the standard error of the mean.
        weights : float, str or array-like, optional
            Those of the new observations, for prediction intervals.

        Returns
        -------
        Series, or a DataFrame of `fit`, `lwr`, `upr` and `se_fit` as asked.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.predict({"Insul": ["After"], "Temp": [5]}, interval="prediction").round(2)
            fit   lwr   upr
        0  3.33  2.67  3.99
        """
        return self._predict(newdata, Request(interval, level, se_fit, weights))
