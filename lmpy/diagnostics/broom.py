"""Plain tables with the column names of R's broom: a row for each coefficient, each observation, or the model."""

import math
from functools import partial

import numpy as np
import pandas as pd

from lmpy.columns.table import to_pandas
from lmpy.design.newdata import new_response
from lmpy.diagnostics.influence import Influence
from lmpy.fit import likelihood
from lmpy.fit.components import model_frame
from lmpy.fit.fit import Fit
from lmpy.fit.residuals import fitted_and_residuals, on_data_rows, positive
from lmpy.inference.covariance import Covariance, classical
from lmpy.inference.estimates import coefficient_estimates
from lmpy.inference.prediction import Request, predict
from lmpy.inference.summary import overall_test, r_squared
from lmpy.typing import NewData


def tidy(fit: Fit, covariance: Covariance, conf_int: bool, level: float) -> pd.DataFrame:
    each = coefficient_estimates(fit, covariance)
    columns = {"estimate": each.value, "std.error": each.error, "statistic": each.t, "p.value": each.p_value}
    if conf_int:
        columns["conf.low"], columns["conf.high"] = each.interval(level)
    names = {"response": np.repeat(fit.design.response_names, len(fit.names))} if fit.is_multivariate else {}
    names["term"] = np.tile(fit.shown_names, len(fit.design.responses))
    return pd.DataFrame(names | {name: column.ravel("F") for name, column in columns.items()})


def glance(fit: Fit, covariance: Covariance) -> pd.DataFrame:
    (plain, adjusted), f = r_squared(fit.univariate("glance()")), overall_test(fit, covariance)
    row = {
        "r.squared": plain,
        "adj.r.squared": adjusted,
        "sigma": fit.sigma,
        "statistic": f.value if f else np.nan,
        "p.value": f.p_value if f else np.nan,
        "df": f.numdf if f else np.nan,
        "logLik": likelihood.loglik(fit),
        "AIC": likelihood.criterion(fit, 2),
        "BIC": likelihood.criterion(fit, math.log(fit.nobs)),
        "deviance": fit.rss,
        "df.residual": fit.df_residual,
        "nobs": fit.nobs,
    }
    return pd.DataFrame([row])


def augment(fit: Fit) -> pd.DataFrame:
    """The model frame with ŷ, y − ŷ, leverage, σ without the row, Cook's distance and the standardized residual."""
    fitted, residuals = fitted_and_residuals(fit.univariate("augment()"), "augment()")
    influence, used = Influence(fit, "augment()"), positive(fit.frame())
    table = model_frame(fit).reset_index(drop=True)
    table[".fitted"], table[".resid"], table[".hat"] = fitted[:, 0], residuals[:, 0], influence.leverage
    table[".sigma"] = np.where(used, fit.sigma * influence.sigma_ratio, fit.sigma)
    table[".cooksd"], table[".std.resid"] = influence.cooks_distance, influence.standardized
    places, index = on_data_rows(fit, np.arange(len(table)), fill=-1)
    return table.reindex(places.astype(int)).set_axis(index)


def augment_new(fit: Fit, newdata: NewData) -> pd.DataFrame:
    """New rows with their predictions ŷ, and with y − ŷ if they include the response."""
    predicted = predict(fit.univariate("augment()"), partial(classical, fit), newdata, Request()).to_numpy()
    table = to_pandas(newdata, fit.design.templates).assign(**{".fitted": predicted})
    response = new_response(fit.design, newdata)
    return table if response is None else table.assign(**{".resid": response - predicted})
