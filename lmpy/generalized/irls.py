"""Iteratively reweighted least squares.

Near a guess η, the link makes the response z = η + (y − μ) / (dμ/dη), whose variance is φ / W for the working weight
W = w·(dμ/dη)² / V(μ). A least-squares fit of z with those weights is the next guess.
"""

import numpy as np

from lmpy.common.blas import Array
from lmpy.common.errors import DataError
from lmpy.design.design import Design
from lmpy.design.frame import ModelFrame
from lmpy.fit.fit import Solver
from lmpy.fit.least_squares import LeastSquaresFit, fit_working
from lmpy.fit.residuals import fitted_and_residuals
from lmpy.generalized.families import Family


def irls(design: Design, frame: ModelFrame, family: Family, solver: Solver) -> tuple[LeastSquaresFit, Array, int]:
    """Return the last step, the linear predictor η of each row, and the number of steps."""
    assert frame.response is not None
    y = frame.response.values
    weights = frame.root_weights**2
    link = family.link
    eta = link.of((y + np.average(y, weights=weights)) / 2)
    for steps in range(1, 101):
        mu = link.inverse(eta)
        slope = link.slope(eta)
        step = fit_working(design, frame, eta + (y - mu) / slope, weights * slope**2 / family.variance(mu), solver)
        before = eta
        eta = fitted_and_residuals(step, "")[0][:, 0]
        if np.abs(eta - before).max() <= 1e-11 * np.abs(eta).max():
            return step, eta, steps
    raise DataError("The fit did not converge.")
