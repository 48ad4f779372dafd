"""Plain tables with the column names of R's broom: a row for each coefficient, each observation, or the model."""

import math
from functools import partial

import numpy as np
import pandas as pd

from lmpy.common.blas import Array, norms
from lmpy.covariance.covariance import Covariance, classical
from lmpy.data.table import to_pandas
from lmpy.design.newdata import new_response
from lmpy.fit import likelihood
from lmpy.fit.fit import Fit
from lmpy.inference.distributions import f_p_value
from lmpy.inference.estimates import coefficient_estimates
from lmpy.inference.prediction import Request, predict
from lmpy.inference.summary import overall_test, r_squared, within_r_squared
from lmpy.linalg.absorb.solution import AbsorbedSolution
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
    if fit.is_multivariate:
        return _glance_at_each(fit, covariance)
    (plain, adjusted), f = r_squared(fit), overall_test(fit, covariance)
    row = {
        "r.squared": plain,
        "adj.r.squared": adjusted,
        **({"within.r.squared": within_r_squared(fit)} if fit.design.absorbed else {}),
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


def _r_squared_of_each(fit: Fit) -> dict[str, Array | float]:
    solution, residual, first = fit.solution, fit.residual_lengths, int(fit.solution.intercept)
    explained, df = norms(solution.effects[first:]), fit.df_residual or np.nan
    total = np.hypot(explained, residual)
    if isinstance(solution, AbsorbedSolution):
        left = np.minimum(residual / solution.total_lengths, 1.0) ** 2
        within = (explained / total) ** 2
        return {"r.squared": 1 - left, "adj.r.squared": 1 - left * (fit.nobs - 1) / df, "within.r.squared": within}
    if solution.rank <= first:
        return {"r.squared": 0.0, "adj.r.squared": 0.0}
    return {
        "r.squared": (explained / total) ** 2,
        "adj.r.squared": 1 - (residual / total) ** 2 * (fit.nobs - first) / df,
    }


def _glance_at_each(fit: Fit, covariance: Covariance) -> pd.DataFrame:
    """A row for each response, by the formulas of `r_squared`, `overall_test` and `likelihood` on arrays."""
    solution, n, residual, first = fit.solution, fit.nobs, fit.residual_lengths, int(fit.solution.intercept)
    tested, parameters = solution.rank - first, fit.parameters + 1
    with np.errstate(all="ignore"):
        f = covariance.quadratic_forms(*solution.overall) / tested if tested else np.nan
        loglik = (fit.totals.log_weights - n * (math.log(2 * math.pi / n) + 1 + 2 * np.log(residual))) / 2
        columns = {
            "response": fit.design.response_names,
            **_r_squared_of_each(fit),
            "sigma": fit.sigmas,
            "statistic": f,
            "p.value": f_p_value(f, tested, covariance.df) if tested else np.nan,
            "df": tested or np.nan,
            "logLik": loglik,
            "AIC": 2 * parameters - 2 * loglik,
            "BIC": math.log(n) * parameters - 2 * loglik,
            "deviance": residual**2,
            "df.residual": fit.df_residual,
            "nobs": n,
        }
    return pd.DataFrame(columns)


def augment_new(fit: Fit, newdata: NewData) -> pd.DataFrame:
    """New rows with their predictions ŷ, and with y − ŷ if they include the response."""
    predicted = predict(fit.univariate("augment()"), partial(classical, fit), newdata, Request()).to_numpy()
    table = to_pandas(newdata, fit.design.templates).assign(**{".fitted": predicted})
    response = new_response(fit.design, newdata)
    return table if response is None else table.assign(**{".resid": response - predicted})
