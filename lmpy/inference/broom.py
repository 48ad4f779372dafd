"""Plain tables with the column names of R's broom: a row for each coefficient, or one for the model."""

import math

import numpy as np
import pandas as pd

from lmpy.fit import likelihood
from lmpy.fit.fit import Fit
from lmpy.inference.covariance import Covariance
from lmpy.inference.estimates import coefficient_estimates
from lmpy.inference.summary import overall_test, r_squared


def _responses(fit: Fit) -> list[str]:
    return [name or f"Y{j}" for j, name in enumerate(fit.design.responses, 1)]


def tidy(fit: Fit, covariance: Covariance, conf_int: bool, level: float) -> pd.DataFrame:
    each = coefficient_estimates(fit, covariance)
    columns = {"estimate": each.value, "std.error": each.error, "statistic": each.t, "p.value": each.p_value}
    if conf_int:
        columns["conf.low"], columns["conf.high"] = each.interval(level)
    names = {"response": np.repeat(_responses(fit), len(fit.names))} if fit.is_multivariate else {}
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
