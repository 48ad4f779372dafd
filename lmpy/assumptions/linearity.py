"""Ramsey's RESET: whether powers of the fitted values show a curve that the model has missed."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from lmpy.assumptions.auxiliary import Residuals, covariance_notes, f_ratio
from lmpy.assumptions.results import HypothesisTest
from lmpy.common.blas import Array
from lmpy.common.errors import DataError, LmpyError
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.fit.residuals import solver_matrix


def _powers(residuals: Residuals, powers: Array) -> Array:
    """Return columns that add to X what these powers of f = X·β do.

    With an intercept they are powers of z, which is f centred and scaled, so that the origin of y does not matter.
    Without one they are powers of f. Far from zero those are nearly in line with f, so a run of them such as f², f³
    is written as f·z, f·z², which add the same.
    """
    fit = residuals.fit
    fitted, _ = fit.solution.fitted_and_residuals(solver_matrix(fit, "resettest()", False), fit.frame().target)
    f = fitted[residuals.used]
    if np.ptp(f) <= 1e-14 * max(np.abs(f).max(), fit.sigma / residuals.roots.max()):
        raise DataError("resettest() needs fitted values that vary, and these are all the same. Add a predictor.")
    z = (f - f.mean()) / np.ptp(f)
    f = f / np.abs(f).max()
    if residuals.spans_constant():
        return z**powers
    return f * z ** (powers - 1) if powers[-1] == len(powers) + 1 else f**powers


def reset(fit: LeastSquaresFit, power: int | Sequence[int]) -> HypothesisTest:
    """Return the F test for adding powers of X·β to the model."""
    residuals = Residuals.of(fit, "resettest()")
    powers = np.unique(power)
    if not len(powers):
        raise LmpyError("power needs at least one power, such as 2 or [2, 3].")
    residuals.require_df(len(powers) + 1, "resettest()")
    explained, left, rank = residuals.regress_on(residuals.weighted(_powers(residuals, powers)))
    if not rank:
        raise DataError(
            "resettest() has nothing to test, because the model can already fit these powers of its fitted values, "
            "as one with a mean for every group can. It is for numeric predictors, or factors without interactions."
        )
    df = rank, fit.df_residual - rank
    f = f_ratio(explained, left, *df)
    p = float(special.fdtrc(*df, f))
    return HypothesisTest("RESET test", f, df, p, "RESET", fit.design.terms.text, covariance_notes(fit))
