"""`Model`: what the fits of `lm`, `biglm` and `local_lm` have in common."""

from abc import abstractmethod
from typing import Any, Literal, TypeAlias, overload

import pandas as pd

from lmpy.common.errors import LmpyError, warn
from lmpy.common.options import Level, checked
from lmpy.fit.fit import Fit
from lmpy.formula.syntax import Call, Name, Node
from lmpy.inference.prediction import Request
from lmpy.report.printable import Printable
from lmpy.typing import Interval, NewData, RowOption

PredictionType: TypeAlias = Literal["response", "terms"]


def _is_transformed(response: Node) -> bool:
    """Whether a response is more than a column, or several columns side by side."""
    if isinstance(response, Call) and response.function in ("cbind", "I", "("):
        return any(map(_is_transformed, response.children))
    return not isinstance(response, Name)


@checked
class Model(Printable):
    """A fit that has a formula, and can predict."""

    _fit: Fit

    @abstractmethod
    def _predict(self, newdata: NewData, request: Request) -> Any: ...

    def _predict_terms(self, newdata: NewData, request: Request) -> pd.DataFrame:
        raise LmpyError('type="terms" needs one set of coefficients for all the rows, as lm and biglm have.')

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
        *,
        type: PredictionType | None = None,
    ) -> pd.DataFrame: ...
    def predict(
        self,
        newdata: NewData = None,
        interval: Interval | None = None,
        level: Level = 0.95,
        se_fit: bool = False,
        weights: float | RowOption = None,
        *,
        type: PredictionType | None = None,
    ) -> "pd.Series[float] | pd.DataFrame":
        """Predictions, one for each row. A row with a missing value, or that is not estimable, gets NaN.

        They are on the scale of the formula's left side, as in R: a fit of `log(y)` predicts log(y). `np.exp` of
        `fit`, `lwr` and `upr` gives a median of y and its interval.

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
            Those of the new observations, for prediction intervals. By default, the fit's own expression is evaluated
            on the new rows. Where it cannot be, the weight is 1, with a warning.
        type : {"response", "terms"}, optional
            "response" gives the same as the default. Unlike in `emmeans` and `plot_fit`, it does not undo a
            transformation of the response, and it warns if there is one.
            "terms" splits each prediction into a column for each term, centred at its mean over the fitted rows.
            They add up to it with the result's `attrs["constant"]`, any offset, and any absorbed effects, centred too.

        Returns
        -------
        Series, or a DataFrame of `fit`, `lwr`, `upr` and `se_fit` as asked. For terms, each of those has a column
        for each term.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.predict({"Insul": ["After"], "Temp": [5]}, interval="prediction").round(2)
            fit   lwr   upr
        0  3.33  2.67  3.99
        >>> fit.predict({"Insul": ["After"], "Temp": [5]}, type="terms").round(2)
           Insul  Temp  Insul:Temp
        0  -0.99 -0.05         0.3
        """
        if type == "response" and (response := self._fit.design.terms.response) and _is_transformed(response):
            warn(
                f'predict(type="response") gives {response.text}, as in R. It does not undo the transformation, as '
                "emmeans and plot_fit do. For the original units, apply the inverse to the predictions and their "
                f"limits, such as np.exp for log. For {response.text} without this warning, leave out type=."
            )
        predict = self._predict_terms if type == "terms" else self._predict
        return predict(newdata, Request(interval, level, se_fit, weights))
