"""The negative binomial's θ, by greatest likelihood.

For a given θ the model is an ordinary generalised one, and for given means the best θ is the root of one equation.
The two steps take turns. Few turns are needed, since the estimates of θ and β are uncorrelated in large samples.

>>> y = np.array([0.0, 1, 2, 13])
>>> [round(value, 4) for value in best_theta(y, np.full(4, y.mean()), np.ones(4), 1)]
[0.5805, 0.495]
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from lmpy.common.blas import Array
from lmpy.common.errors import DataError
from lmpy.design.frame import ModelFrame
from lmpy.generalized.families import Family, log_ratio

if TYPE_CHECKING:
    from lmpy.generalized.fit import GeneralizedFit

NO_ESTIMATE = 'The counts give no estimate of theta. Fit "quasipoisson", or "poisson" with vcov="HC1".'


def fit_with_theta(
    frame: ModelFrame, family: Family, fit_at: Callable[[Family, Array | None], "GeneralizedFit"]
) -> "GeneralizedFit":
    """Estimate θ along with β. `fit_at` fits a family whose θ is fixed, from a guess at η if there is one."""
    assert frame.response is not None
    weights = frame.root_weights**2
    poisson = fit_at(replace(family, theta=math.inf, theta_error=math.nan), None)

    # The likelihood can peak both at a small θ and at infinity, so the climb starts far from the Poisson fit.
    theta = 1.0
    fit = fit_at(replace(family, theta=theta), None)
    for _ in range(500):
        eta = fit.eta("theta")
        used = (weights > 0) & np.isfinite(eta)
        before = theta
        theta, error = best_theta(frame.response.values[used], family.link.inverse(eta[used]), weights[used], before)
        if theta == before == math.inf:
            return poisson
        if theta < math.inf and abs(theta - before) < max(1e-10 * error, 1e-11 * theta):
            fit = replace(fit, family=replace(fit.family, theta_error=error))
            return fit if fit.misfit.loglik > poisson.misfit.loglik else poisson
        fit = poisson if theta == math.inf else fit_at(replace(family, theta=theta), eta)
    raise DataError(NO_ESTIMATE)


def best_theta(y: Array, mu: Array, weights: Array, start: float) -> tuple[float, float]:
    """Climb from `start` to the θ of greatest likelihood for these means, and return it with its standard error."""
    from scipy import optimize  # Slow to import.

    counts, codes = np.unique(y, return_inverse=True)
    frequencies = np.bincount(codes, weights)
    excess = y - mu

    @cache
    def score(log_theta: float) -> float:
        """Return the slope of the log-likelihood in θ, as two parts that keep their digits when θ is large."""
        theta = math.exp(log_theta)
        total = mu + theta
        from_means = weights @ (log_ratio(y + theta, total, excess) - excess / total)
        return float(frequencies @ _digamma_rest(counts, theta) + from_means)

    # Beyond this θ, no row's variance is a millionth more than Poisson's.
    ceiling = math.log(1e6 * mu.max(initial=1))
    here = min(math.log(start), ceiling)
    direction = 1 if score(here) >= 0 else -1
    while direction * score(here + direction) >= 0:
        here += direction
        if here > ceiling:
            return math.inf, math.nan
        if here < -100:
            raise DataError(NO_ESTIMATE)
    root = optimize.brentq(score, here, here + direction, xtol=1e-13)
    theta = math.exp(root)
    information = (score(root - 1e-4) - score(root + 1e-4)) / (2e-4 * theta)
    return theta, information**-0.5 if information > 0 else math.inf


def _digamma_rest(y: Array, theta: float) -> Array:
    """Return ψ(y + θ) − ψ(θ) − log(1 + y / θ). For a large θ these nearly cancel, so a series gives the rest."""
    if theta < 100:
        return special.digamma(y + theta) - special.digamma(theta) - np.log1p(y / theta)
    a = 1 / theta
    b = 1 / (y + theta)
    return y * a * b * (1 / 2 + (a + b) / 12) - (a**4 - b**4) / 120 + (a**6 - b**6) / 252
