"""The normal likelihood at its maximum, and the criteria built on it, with R's constants."""

import math

from lmpy.fit.fit import Fit


def log_mean_square(length: float, rows: int) -> float:
    """log(RSS / n), from √RSS."""
    return 2 * math.log(length) - math.log(rows) if length > 0 else -math.inf


def loglik(fit: Fit) -> float:
    """−n/2·(log(2π·RSS/n) + 1) + Σ log(w)/2."""
    n, length = fit.nobs, fit.univariate("The likelihood").residual_lengths[0]
    return (fit.totals.log_weights - n * (math.log(2 * math.pi) + 1 + log_mean_square(length, n))) / 2


def criterion(fit: Fit, penalty: float) -> float:
    """−2·loglik + penalty·(p + 1), where σ is the extra parameter. AIC has the penalty 2, and BIC log(n)."""
    return -2 * loglik(fit) + penalty * (fit.parameters + 1)
