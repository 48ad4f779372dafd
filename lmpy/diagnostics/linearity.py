"""Ramsey's RESET: whether powers of the fitted values show a curve that the model has missed."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from lmpy.diagnostics.auxiliary import Residuals, covariance_notes, f_ratio
from lmpy.diagnostics.results import HypothesisTest
from lmpy.errors import DataError, LmpyError
from lmpy.fit.fit import Fit
from lmpy.fit.residuals import solver_matrix
from lmpy.linalg.blas import Array


def _powers(residuals: Residuals, powers: Array) -> Array:
    """Columns that add to X what these powers of f = X·β do.

    Far from zero, f² and f³ are nearly in line with f. So powers from 2 up are written in z, which is f centred and
    scaled: beside f, the columns f·z and f·z² span the same space, and so do z² and z³ if there is an intercept.
    """
    fit = residuals.fit
    fitted, _ = fit.solution.fitted_and_residuals(solver_matrix(fit, "resettest()", False), fit.frame().target)
    f = fitted[residuals.used]
    if np.ptp(f) <= 1e-14 * max(np.abs(f).max(), fit.sigma / residuals.roots.max()):
        raise DataError("resettest() needs fitted values that vary, and these are all the same. Add a predictor.")
    z, f = (f - f.mean()) / np.ptp(f), f / np.abs(f).max()
    if powers[-1] != len(powers) + 1:
        return f**powers
    return z**powers if residuals.spans_constant() else f * z ** (powers - 1)


def reset(fit: Fit, power: int | Sequence[int]) -> HypothesisTest:
    """The F test for adding powers of X·β to the model."""
    residuals, powers = Residuals.of(fit, "resettest()"), np.unique(power)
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
