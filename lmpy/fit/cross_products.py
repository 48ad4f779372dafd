"""The cross-products of the residuals of several responses, which are formed only for what needs them."""

from lmpy.common.blas import Array, triangulate
from lmpy.common.errors import DataError
from lmpy.common.limits import MAX_JOINT_RESPONSES
from lmpy.fit.fit import Fit
from lmpy.fit.residuals import weighted_residuals


def refuse_too_many_responses(fit: Fit, purpose: str, instead: str) -> None:
    if (responses := len(fit.design.responses)) > MAX_JOINT_RESPONSES:
        raise DataError(
            f"{purpose} needs the cross-products of the responses, and the limit for those is "
            f"{MAX_JOINT_RESPONSES:,} responses. This fit has {responses:,}. {instead}"
        )


def residual_factor(fit: Fit) -> Array:
    """The triangle T with T'T = E'E, for the weighted residuals E. If the solution lacks it, it comes from the rows."""
    if fit.solution.has_residual_factor:
        return fit.solution.residual_factor
    if fit.residual_summary.triangle is not None:
        return fit.residual_summary.triangle
    return triangulate(weighted_residuals(fit, "The cross-products of the responses"))
