"""Predictions of the mean μ. They are made on the link's scale, and carried over with their errors and limits."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from lmpy.common.blas import Array
from lmpy.covariance.covariance import Covariance
from lmpy.fit.residuals import solver_matrix
from lmpy.generalized.families import Link
from lmpy.generalized.fit import GeneralizedFit
from lmpy.inference.prediction import PredictionOptions, as_result, predict_new, requested_columns, row_estimates
from lmpy.typing import NewData


def predict(
    fit: GeneralizedFit,
    covariance: Callable[[], Covariance],
    newdata: NewData,
    request: PredictionOptions,
    scale: Literal["response", "link"],
) -> Any:
    """Return μ or η for each row. A robust `covariance` takes a pass over the rows, so it is made only if needed."""
    needs_errors = request.needs_errors(fit)
    new = request.read(fit, newdata)
    if new is None:
        eta = fit.eta("predict() without newdata")[:, None]
        z = solver_matrix(fit, "predict() without newdata", weighted=False)
        codes = fit.absorbed_codes
    else:
        eta, z, codes = predict_new(fit, new)
    columns = {"fit": eta}
    if needs_errors:
        columns = requested_columns(fit, new, [row_estimates(fit, covariance(), z, eta, codes)], fit.sigma, request)
    if scale == "response":
        columns = _carried_over(fit.family.link, columns)
    return as_result(fit, new, np.hstack(list(columns.values())), list(columns) if needs_errors else None)


@np.errstate(all="ignore")
def _carried_over(link: Link, columns: dict[str, Array]) -> dict[str, Array]:
    """Return the columns on the response's scale. The standard error is that of the delta method."""
    eta = columns["fit"]
    result = {"fit": link.inverse(eta)}
    if "lwr" in columns:
        ends = [columns["lwr"], columns["upr"]]
        if link.name in ("sqrt", "inverse", "1/mu^2"):  # These turn back or jump at 0, so a limit stops there.
            ends = [np.where(end * eta < 0, np.copysign(0.0, eta), end) for end in ends]
        ends = [link.inverse(end) for end in ends]
        result["lwr"] = np.minimum(*ends)
        result["upr"] = np.maximum(*ends)
    if "se_fit" in columns:
        result["se_fit"] = columns["se_fit"] * np.abs(link.slope(eta))
    return result
