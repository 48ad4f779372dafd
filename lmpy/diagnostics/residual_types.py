"""`fit.residuals(type)`: R's kinds of residual. Most of the names come from generalised linear models."""

from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from lmpy.data.labels import labels
from lmpy.fit.contributions import Contribution
from lmpy.fit.fit import Fit
from lmpy.fit.residuals import fitted_and_residuals, on_data_rows, weighted_residuals

ResidualType: TypeAlias = Literal["working", "response", "deviance", "pearson", "partial"]


def residuals(fit: Fit, type: ResidualType) -> Any:
    """e = y − ŷ; or √w·e for "pearson" and "deviance"; or e + (xⱼ − x̄ⱼ)·βⱼ for each term j, for "partial"."""
    if type in ("pearson", "deviance"):
        return fit.by_response(*on_data_rows(fit, weighted_residuals(fit, "residuals()")))
    plain = fitted_and_residuals(fit, "residuals()")[1]
    if type != "partial":
        return fit.by_response(*on_data_rows(fit, plain))
    names = labels(fit.univariate('residuals("partial")').design.terms.labels)
    encoded, partial = fit.design.encode(fit.frame().variables), np.repeat(plain, len(names), axis=1)
    for term in range(len(names)):
        partial[:, term] += Contribution(fit, [term]).values(encoded, len(plain))
    partial, index = on_data_rows(fit, partial)
    return pd.DataFrame(partial, index.copy(deep=True), names)
