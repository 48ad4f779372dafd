"""Plain tables with the column names of R's broom: a row for each coefficient, each observation, or the model."""

import math
from functools import partial

import numpy as np
import pandas as pd

from lmpy.covariance.covariance import Covariance, classical
from lmpy.data.table import to_pandas
from lmpy.design.newdata import new_response
from lmpy.fit.fit import Fit
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.inference.distributions import f_p_value
from lmpy.inference.estimates import coefficient_estimates
from lmpy.inference.prediction import PredictionOptions, predict
from lmpy.typing import NewData


def tidy(fit: Fit, covariance: Covariance, conf_int: bool, level: float) -> pd.DataFrame:
    each = coefficient_estimates(fit, covariance)
    columns = {"estimate": each.value, "std.error": each.error, "statistic": each.t, "p.value": each.p_value}
    if conf_int:
        columns["conf.low"], columns["conf.high"] = each.interval(level)
    names = {"response": np.repeat(fit.design.response_names, len(fit.names))} if fit.is_multivariate else {}
    names["term"] = np.tile(fit.shown_names, len(fit.design.responses))
    return pd.DataFrame(names | {name: column.ravel("F") for name, column in columns.items()})


def augment_new(fit: Fit, newdata: NewData) -> pd.DataFrame:
    """New rows with their predictions ŷ, and with y − ŷ if they include the response."""
    predicted = predict(fit.univariate("augment()"), partial(classical, fit), newdata, PredictionOptions()).to_numpy()
    table = to_pandas(newdata, fit.design.templates).assign(**{".fitted": predicted})
    response = new_response(fit.design, newdata)
    return table if response is None else table.assign(**{".resid": response - predicted})


def glance(fit: LeastSquaresFit, covariance: Covariance) -> pd.DataFrame:
    """Return a row of statistics for each response: R², the overall F test and the likelihood."""
    tested = fit.solution.rank - fit.solution.intercept
    with np.errstate(all="ignore"):
        f = covariance.quadratic_forms(*fit.solution.overall) / tested if tested else np.nan
    columns = {
        **({"response": fit.design.response_names} if fit.is_multivariate else {}),
        "r.squared": fit.r_squared,
        "adj.r.squared": fit.adj_r_squared,
        **({"within.r.squared": fit.within_r_squared} if fit.design.absorbed else {}),
        "sigma": fit.sigmas,
        "statistic": f,
        "p.value": f_p_value(f, tested, covariance.df) if tested else np.nan,
        "df": tested or np.nan,
        "logLik": fit.logliks,
        "AIC": fit.criterion(2),
        "BIC": fit.criterion(math.log(fit.nobs)),
        "deviance": fit.deviances,
        "df.residual": fit.df_residual,
        "nobs": fit.nobs,
    }
    return pd.DataFrame(columns)
