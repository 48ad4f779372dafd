"""Confidence limits from the profile likelihood.

Hold one coefficient at b, as an offset, and fit the others again. The limits are the two b at which the deviance has
risen by φ·c², where c is the normal quantile if the dispersion φ is known and that of t if it is estimated. So they
enclose the values that the likelihood-ratio test would accept, and need not be symmetric:

>>> import lmpy
>>> lmpy.glm("am ~ wt", lmpy.datasets.load("mtcars"), "binomial").confint("wt").round(2)
    2.5 %  97.5 %
wt   -7.7   -1.83
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy import linalg

from lmpy.common.blas import Array, norms
from lmpy.common.errors import DataError, LmpyError, RowsNotKept, first_few, warn
from lmpy.common.options import Names
from lmpy.covariance.covariance import Covariance
from lmpy.data.values import Numbers
from lmpy.design.design import Covariate
from lmpy.fit.fit import Solver
from lmpy.fit.least_squares import fit_working, problem
from lmpy.fit.residuals import solver_matrix
from lmpy.formula.update import updated
from lmpy.generalized.fit import GeneralizedFit
from lmpy.inference import coefficients

IntervalMethod: TypeAlias = Literal["profile", "wald"]

# The square root of the likelihood-ratio statistic, as a function of the value at which a coefficient is held.
Profile: TypeAlias = Callable[[float], float]


def confint(
    fit: GeneralizedFit,
    covariance: Covariance,
    level: float | None,
    chosen: Names | float | None,
    method: IntervalMethod | None,
) -> pd.DataFrame:
    """Return the limits of the chosen coefficients, or of all."""
    from scipy import stats  # Slow to import.

    table = coefficients.confint(fit, covariance, level, chosen)
    if method == "wald" or (method is None and (covariance.is_robust or fit.design.absorbed)):
        return table
    if covariance.is_robust:
        raise LmpyError(
            'Profile limits trust the family\'s variance, so they cannot be robust. Pass method="wald" or vcov="iid".'
        )
    if not fit.has_rows:
        raise RowsNotKept(
            "Profile limits need the rows, but the rows were not kept. For the estimate ± a multiple of its standard "
            'error, which is nearly the same in a large sample, use confint(method="wald").'
        )
    level = chosen if isinstance(chosen, float | np.floating) else level or 0.95
    cutoff = float(stats.t.isf((1 - level) / 2, fit.test_df))
    columns = np.arange(fit.solution.predictors)[fit.design.order]
    if not table.index.equals(fit.shown_names):
        columns = np.array([fit.design.names.index(name) for name in table.index], int)
    if not fit.sigma > 0:
        return table  # An exact fit has no likelihood to profile.
    limits_of = _separated_limits if fit.limit else _limits
    table.iloc[:, :] = np.array([limits_of(fit, j, cutoff) for j in columns]).reshape(-1, 2)
    if len(lost := table.index[table.isna().any(axis=1) & ~np.isnan(fit.coef[columns, 0])]):
        warn(
            f"A limit of {first_few(lost)} is NaN, because the model cannot be fitted with the coefficient held so "
            'far out. The link may allow no such means. Try another link, or method="wald".'
        )
    return table


def _limits(fit: GeneralizedFit, j: int, cutoff: float) -> list[float]:
    """Return the limits of coefficient j. They are found in the orthonormal basis Q, so units and origins are moot."""
    solution = fit.solution
    if j not in solution.kept:
        return [math.nan, math.nan]
    q = np.vstack([block for _, block in solution.factors(solver_matrix(fit, "confint()", weighted=False))])
    # Adding Q·u to η adds f·u to the coefficient, so the u at right angles to f leave it as it is.
    f = solution.padded(solution.covariance_factor)[j]
    length = float(norms(f[:, None])[0])
    unit = f / length
    profile = _profile(fit, q @ linalg.null_space(unit[None]), fit.eta("confint()"), fit.sigma * (q @ unit))
    errors = [_crossing(profile, cutoff, 0.0, side * cutoff) for side in (-1, 1)]
    return [fit.coef[j, 0] + error * fit.sigma * length for error in errors]


def _separated_limits(fit: GeneralizedFit, j: int, cutoff: float) -> list[float]:
    """Return the limits of coefficient j under separation. The columns stay as they are, with their exact zeros."""
    frame = fit.frame()
    weights = frame.root_weights**2
    unseparated = fit_working(fit.design, frame, np.zeros(frame.size), weights / weights.mean(), fit.solver).solution
    estimate = fit.coef[j, 0]
    if j not in unseparated.kept:
        return [math.nan, math.nan]
    if math.isnan(estimate):
        return [-math.inf, math.inf]  # Every value fits equally well.
    x = problem(fit.design, replace(frame, weights=None)).dense(slice(0, frame.size))
    offset = np.zeros(frame.size) if frame.offset is None else frame.offset
    profile = _profile(fit, x[:, unseparated.kept[unseparated.kept != j]], offset, x[:, j])
    step = float(np.linalg.norm(unseparated.padded(unseparated.covariance_factor)[j]))
    if math.isfinite(estimate):
        return [_crossing(profile, cutoff, estimate, side * step) for side in (-1, 1)]
    step = math.copysign(step, estimate)
    is_zero_inside = profile(0.0) < cutoff
    limit = _crossing(profile, cutoff, 0.0, -step if is_zero_inside else step)
    return [limit, estimate] if estimate > 0 else [estimate, limit]


def _profile(fit: GeneralizedFit, others: Array, offset: Array, held: Array) -> Profile:
    """Return the profile of b in η = offset + b·held + others·γ, with any absorbed factors."""
    terms = replace(updated(fit.design.terms, ". ~ others" if others.size else ". ~ 1"), intercept=False)
    suffixes = tuple(map(str, range(others.shape[1])))
    design = replace(
        fit.design,
        specification=replace(fit.design.specification, terms=terms),
        variables={text: Covariate(suffixes) for text in terms.predictors},
    )
    # A row of no weight may have no η, and must still be a number.
    frame = replace(fit.frame(), variables=fit.frame().variables | {"others": Numbers(np.nan_to_num(others))})

    @cache
    def profile(b: float) -> float:
        moved = np.nan_to_num(offset + b * held, posinf=0.0, neginf=0.0)
        refit = fit.refit(design, replace(frame, offset=moved), Solver(tol=fit.solver.tol))
        rise = refit.misfit.deviance - fit.misfit.deviance
        if fit.family.theta is not None:  # Deviances under two thetas do not compare.
            rise = 2 * (fit.misfit.loglik - refit.misfit.loglik)
        return math.sqrt(max(rise, 0.0)) / fit.sigma

    return profile


def _crossing(profile: Profile, cutoff: float, start: float, step: float) -> float:
    """Walk from `start` until the profile crosses the cut-off, and solve for that point. It is NaN if the fits fail."""
    from scipy import optimize  # Slow to import.

    failures = 0
    for _ in range(50):
        try:
            if (profile(start) < cutoff) != (profile(start + step) < cutoff):
                return float(optimize.brentq(lambda b: profile(b) - cutoff, start, start + step, xtol=1e-9 * abs(step)))
        except DataError:
            failures += 1
            step /= 2
            if failures > 12:
                return math.nan
        else:
            start += step
            step *= 1 if failures else 2
    return math.nan if failures else math.copysign(math.inf, step)
