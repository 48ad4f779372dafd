"""The scale on which each number is judged.

lmpy's number agrees with R's if |lmpy − R| ≤ tolerance · (|R| + unit). The unit is 0 unless the number can be small
through cancellation, as a coefficient or a residual can. Then it is what a reader would measure that one number
against, such as its own standard error. A function that gives units takes the fit and R's numbers.
"""

import numpy as np

import lmpy


def tolerance(fit):
    """On these scales R's own error grows with the condition number of the columns, each scaled to length 1."""
    if not isinstance(fit, lmpy.LinearModel):  # Designs with strata are well conditioned.
        return 1e-8
    r = fit.qr.r[:, : fit.rank]
    return 1e-8 + (1e-13 * np.linalg.cond(r / np.hypot.reduce(r)) if fit.rank else 0)


def sigma(fit, _=None):
    """The residual standard error, or for an exact fit enough to cover the rounding error of the response."""
    if not isinstance(fit, lmpy.LinearModel):  # With strata, the last one has the finest errors.
        return np.sqrt(fit.summary().table["Mean Sq"].iloc[-1])
    return np.fmax(np.asarray(fit.sigma), 1e-5 * np.nanmax(np.abs(fit.fitted.to_numpy()), axis=0))


def standard_errors(fit, _=None):
    r = fit.qr.r[:, : fit.rank]
    unscaled = np.full(len(fit.coef), np.nan)
    if fit.rank:
        lengths = np.hypot.reduce(r)
        unscaled[fit.qr.pivot[: fit.rank]] = np.hypot.reduce(np.linalg.inv(r / lengths), axis=1, initial=0) / lengths
    return np.multiply.outer(unscaled, sigma(fit))


def changes_in_coefficients(fit, _):
    return standard_errors(fit)[fit.coef.notna().to_numpy()] / fit.nobs


def robust_errors(fit, want):
    """The classical errors. Dividing by 1 − h also magnifies R's rounding error in a leverage near 1."""
    return standard_errors(fit)[fit.coef.notna().to_numpy()] + 1e-4 * want / (1 - fit.hatvalues().max())


def covariances(_, want):
    errors = np.sqrt(np.diag(want))
    return np.outer(errors, errors)


def determinants(fit, want):
    """car's GVIF is a ratio of determinants of the coefficients' correlation matrix.

    Rounding that matrix moves its determinant by a relative ε times its condition number, which is about the square
    of the condition number that `tolerance` allows for.
    """
    covariance = np.asarray(fit.vcov())[1:, 1:]
    condition = np.linalg.cond(covariance / covariances(fit, covariance))
    return want * np.finfo(float).eps * condition / tolerance(fit)


def multivariate_t(fit, want):
    """lmpy documents these p-values to 0.0005. A small one is held to 0.2%, as far as R's 1 − P has digits."""
    return (np.minimum(5e-4, 2e-3 * want) + 1e-14) / tolerance(fit)


def statistic_and_tail(_, want):
    """A test's statistic, df and p-value. A tail magnifies the error of its statistic."""
    return np.r_[1, np.zeros(len(want) - 2), 1e3 * want[-1]] if len(want) > 1 else 0


def outliers(_, want):
    return want * [0, 1e3, 1e3]


def best_power(fit, want):
    """The first number is the top of a smooth curve, which shows in only half the digits of the curve's height.

    The fourth and fifth are likelihood ratios. Each is the square of a z, so a small one is held more tightly.
    """
    units = np.r_[1 / np.sqrt(tolerance(fit)) / 10, np.ones(len(want) - 1)]
    units[3:5] = np.clip(np.sqrt(np.abs(want[3:5])), 0.01, 1)
    return units


def interval_width(_, want):
    return np.ptp(want, axis=1, keepdims=True)


def one(*_):
    """For what is already standardized, such as a t statistic."""
    return 1.0


def share_of_a_row(fit, _):
    return 1 / fit.nobs


def rounding_in_column(_, want):
    """A spline or a rotated column is zero only to the last few digits of its other values."""
    return 1e-5 * np.abs(want).max(axis=0)


def rounding_in_term(fit, want):
    """Likewise a level's effect is zero only to the last few digits of the other effects in its term."""
    terms = np.split(want, np.cumsum([len(term) for term in fit.dummy_coef().values()])[:-1])
    rounding = np.concatenate([np.full(len(term), 1e-5 * np.fmax.reduce(np.abs(term))) for term in terms])
    return rounding + np.nanmin(standard_errors(fit))


def by_column_name(fit, want):
    """The units of a table of R's, whose names say what its numbers are."""
    units = np.zeros(want.shape)
    errors = want.filter(["std.error", "SE"]).to_numpy()
    for j, name in enumerate(want):
        if name == "Estimate":
            units[:, j] = standard_errors(fit)[fit.coef.notna().to_numpy()]
        elif name.endswith(("estimate", "emmean", ".trend", ".CL", "conf.low", "conf.high")):
            units[:, j] = errors[:, 0]
        elif name in ("F", "F value", "approx F", "t value", "t.ratio", "statistic", "AIC"):
            units[:, j] = 1
        elif name in ("Sum Sq", "Sum of Sq", "Mean Sq", "RSS"):
            units[:, j] = np.min(sigma(fit)) ** 2
    return units
