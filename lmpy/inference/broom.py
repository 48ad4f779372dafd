"""Plain tables with the column names of R's broom: a row for each coefficient, each observation, or the model."""

import math
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lmpy.covariance.covariance import Covariance, classical
from lmpy.data.table import to_pandas
from lmpy.design.newdata import new_response
from lmpy.fit.fit import Fit
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.inference.coefficients import check_exponentiate
from lmpy.inference.distributions import f_p_value
from lmpy.inference.estimates import coefficient_estimates
from lmpy.inference.hypothesis import check_overall_test, overall_df
from lmpy.inference.prediction import PredictionOptions, predict
from lmpy.typing import NewData


def tidy(fit: Fit, covariance: Covariance, conf_int: bool, level: float, exponentiate: bool = False) -> pd.DataFrame:
    """Return a row for each coefficient of each response, with its estimate and its test."""
    estimates = coefficient_estimates(fit, covariance)
    columns = {
        "estimate": estimates.value,
        "std.error": estimates.error,
        "statistic": estimates.t,
        "p.value": estimates.p_value,
    }
    if conf_int:
        columns["conf.low"], columns["conf.high"] = estimates.interval(level)
    if exponentiate:
        check_exponentiate(fit)
        with np.errstate(over="ignore"):
            columns |= {name: np.exp(columns[name]) for name in columns.keys() & {"estimate", "conf.low", "conf.high"}}
    names = {"response": np.repeat(fit.design.response_names, len(fit.names))} if fit.is_multivariate else {}
    names["term"] = np.tile(fit.shown_names, len(fit.design.responses))
    return pd.DataFrame(names | {name: column.ravel("F") for name, column in columns.items()})


def augment_new(fit: LeastSquaresFit, newdata: NewData) -> pd.DataFrame:
    """Return the new rows with their predictions ŷ, and with y − ŷ if they include the response."""
    predicted = predict(fit.univariate("augment()"), partial(classical, fit), newdata, PredictionOptions()).to_numpy()
    table = to_pandas(newdata, fit.design.templates).assign(**{".fitted": predicted})
    response = new_response(fit.design, newdata)
    return table if response is None else table.assign(**{".resid": response - predicted})


def statistics(fit: Fit) -> dict[str, Any]:
    """Return the statistics that a model of any kind has, each with a value for each response or one for all."""
    return {
        "logLik": fit.logliks,
        "AIC": fit.criterion(2),
        "BIC": fit.criterion(math.log(fit.nobs)),
        "deviance": fit.deviances,
        "df.residual": fit.df_residual,
        "nobs": fit.nobs,
    }


def least_squares_statistics(fit: LeastSquaresFit, covariance: Covariance) -> dict[str, Any]:
    """Return R², σ and the overall F test, followed by the statistics that any model has."""
    tested = fit.solution.rank - fit.solution.intercept
    with np.errstate(all="ignore"):
        f = covariance.quadratic_forms(*fit.solution.overall) / tested if tested else np.nan
    return {
        "r.squared": fit.r_squared,
        "adj.r.squared": fit.adj_r_squared,
        **({"within.r.squared": fit.within_r_squared} if fit.design.absorbed else {}),
        "sigma": fit.sigmas,
        "statistic": f,
        "p.value": f_p_value(f, tested, overall_df(fit, covariance)) if tested else np.nan,
        "df": tested or np.nan,
        **statistics(fit),
    }


def glance(fit: LeastSquaresFit, covariance: Covariance) -> pd.DataFrame:
    """Return a row of statistics for each response."""
    check_overall_test(fit, covariance, beside_coefficients=False)
    responses = {"response": fit.design.response_names} if fit.is_multivariate else {}
    return pd.DataFrame(responses | least_squares_statistics(fit, covariance))
