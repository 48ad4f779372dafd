"""Three plain tables with broom's column names: a row for each coefficient, for each row, or for the model."""

import math
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lmpy.design.newdata import new_response
from lmpy.design.table import to_pandas
from lmpy.inference import likelihood
from lmpy.inference.covariance import Covariance, classical
from lmpy.inference.estimates import coefficient_estimates
from lmpy.inference.fit import Fit
from lmpy.inference.influence import Influence
from lmpy.inference.predict import predict
from lmpy.inference.rows import fitted_and_residuals, model_frame, on_data_rows, positive
from lmpy.inference.summary import overall_test, r_squared


def _responses(fit: Fit) -> list[str]:
    return [name or f"Y{j}" for j, name in enumerate(fit.design.responses, 1)]


def tidy(fit: Fit, covariance: Covariance, conf_int: bool, level: float) -> pd.DataFrame:
    each = coefficient_estimates(fit, covariance)
    columns = {"estimate": each.value, "std.error": each.error, "statistic": each.t, "p.value": each.p_value}
    if conf_int:
        columns["conf.low"], columns["conf.high"] = each.interval(level)
    names = {"response": np.repeat(_responses(fit), len(fit.names))} if fit.is_multivariate else {}
    names["term"] = np.tile(fit.names, len(fit.design.responses))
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
    fitted, residuals = fitted_and_residuals(fit.univariate("augment()"), "augment()")
    influence, used = Influence(fit, "augment()"), positive(fit.frame())
    table = model_frame(fit).reset_index(drop=True)
    table[".fitted"], table[".resid"], table[".hat"] = fitted[:, 0], residuals[:, 0], influence.leverage
    table[".sigma"] = np.where(used, fit.sigma * influence.sigma_ratio, fit.sigma)
    table[".cooksd"], table[".std.resid"] = influence.cooks_distance, influence.standardized
    places, index = on_data_rows(fit, np.arange(len(table)), fill=-1)
    return table.reindex(places.astype(int)).set_axis(index)


def augment_new(fit: Fit, newdata: Any) -> pd.DataFrame:
    predicted = predict(fit.univariate("augment()"), partial(classical, fit), newdata).to_numpy()
    table, response = (
        to_pandas(newdata, fit.design.templates).assign(**{".fitted": predicted}),
        new_response(fit.design, newdata),
    )
    return table if response is None else table.assign(**{".resid": response - predicted})
