"""Three plain tables with broom's column names: a row for each coefficient, for each row, or for the model."""

import math
from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from lmpy.inference import likelihood
from lmpy.inference.covariance import Covariance, confint
from lmpy.inference.distributions import f_p_value
from lmpy.inference.fit import Fit
from lmpy.inference.influence import Influence
from lmpy.inference.predict import predict
from lmpy.inference.rows import fitted_and_residuals, model_frame, on_data_rows, positive
from lmpy.inference.summary import coefficients, goodness


def tidy(fit: Fit, cov: Covariance, conf_int: bool, level: float) -> pd.DataFrame:
    if fit.is_multivariate:
        each = [fit.response(j) for j in range(len(fit.design.responses))]
        tables = [tidy(one, Covariance(one.sigma), conf_int, level) for one in each]
        stacked = pd.concat(tables, keys=[one.design.responses[0] for one in each], names=["response", None])
        return stacked.reset_index("response").reset_index(drop=True)
    table = coefficients(fit, cov).set_axis(["estimate", "std.error", "statistic", "p.value"], axis=1)
    if conf_int:
        table[["conf.low", "conf.high"]] = confint(fit, cov, level).to_numpy()
    return table.rename_axis("term").reset_index()


def glance(fit: Fit) -> pd.DataFrame:
    r_squared, adjusted, f = goodness(fit.univariate("glance()"), Covariance(fit.sigma))
    row = {
        "r.squared": r_squared,
        "adj.r.squared": adjusted,
        "sigma": fit.sigma,
        "statistic": f.value if f else np.nan,
        "p.value": float(f_p_value(*f)) if f else np.nan,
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
    predicted = predict(fit.univariate("augment()"), newdata, None, 0.95, False, None)
    if not isinstance(newdata, pd.DataFrame):
        plain = isinstance(newdata, Mapping | np.ndarray | list)
        newdata = pd.DataFrame(newdata if plain else nw.from_native(newdata).to_dict(as_series=False))
    return newdata.assign(**{".fitted": predicted.to_numpy()})
