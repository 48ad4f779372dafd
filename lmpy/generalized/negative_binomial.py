"""The negative binomial's θ, by greatest likelihood.

For a given θ the model is an ordinary generalised one, and for given means the best θ is the root of one equation.
The two steps take turns. Few turns are needed, since the estimates of θ and β are uncorrelated in large samples.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import optimize, special

from lmpy.common.blas import Array
from lmpy.common.errors import DataError
from lmpy.design.frame import ModelFrame
from lmpy.generalized.families import Family

if TYPE_CHECKING:
    from lmpy.generalized.fit import GeneralizedFit


def fit_with_theta(
    frame: ModelFrame, family: Family, fit_at: Callable[[Family, Array | None], "GeneralizedFit"]
) -> "GeneralizedFit":
    """Estimate θ along with β. `fit_at` fits a family whose θ is fixed, from a guess at η if there is one."""
    assert frame.response is not None
    weights = frame.root_weights**2
    fit = fit_at(replace(family, theta=math.inf, theta_error=math.nan), None)
    for _ in range(200):
        eta = fit.eta("theta")
        used = (weights > 0) & np.isfinite(eta)
        before = fit.family.theta
        theta, error = best_theta(frame.response.values[used], family.link.inverse(eta[used]), weights[used])
        if theta == before or abs(theta - before) < 1e-10 * error:
            return fit
        fit = fit_at(replace(family, theta=theta, theta_error=error), eta)
    raise DataError('The estimate of theta did not converge. Fit "quasipoisson", or "poisson" with vcov="HC1".')


def best_theta(y: Array, mu: Array, weights: Array) -> tuple[float, float]:
    """Return the θ of greatest likelihood for these means, and its standard error."""
    if weights @ ((y - mu) ** 2 - y) <= 0:
        return math.inf, math.nan

    def score(log_theta: float) -> float:
        t = math.exp(log_theta)
        return float(weights @ (special.digamma(y + t) - special.digamma(t) - np.log1p(mu / t) + (mu - y) / (mu + t)))

    t = math.exp(optimize.brentq(score, -20, 14, xtol=1e-13))
    second = special.polygamma(1, y + t) - special.polygamma(1, t) + 1 / t - 2 / (mu + t) + (y + t) / (mu + t) ** 2
    return t, float(-weights @ second) ** -0.5
