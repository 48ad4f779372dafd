"""The warnings that a fitted generalised model may deserve: overdispersion, and the bias from small absorbed levels.

Pearson's statistic alone cannot show overdispersion among small counts, where one event in a row that expected 0.001
adds 1,000 to it. So a second measure must agree. For a count with the error e and the variance V, it compares e² with
V + e·dV/dμ, which has the same expectation and cancels the effect of a single event. Each row is divided by 1 + V, so
that large counts add a χ² term each and small ones add little.
"""

import math

import numpy as np

from lmpy.common.blas import Array
from lmpy.common.errors import warn
from lmpy.fit.residuals import positive
from lmpy.generalized.families import Family
from lmpy.generalized.fit import GeneralizedFit
from lmpy.generalized.response import trials_of

# Below this ratio of variances, standard errors are too small by less than a fifth.
LARGE_DISPERSION = 1.5
# With this many trials for each level, a logit's slopes are too large by about an eighth.
FEW_TRIALS = 10


def dispersion_sums(family: Family, y: Array, eta: Array, weights: Array, trials: Array | None) -> Array:
    """Return the sums over rows from which overdispersion is judged. Those of chunks add up."""
    used = (weights > 0) & np.isfinite(eta)
    y, eta, weights = y[used], eta[used], weights[used]
    # A weight is the trials or the exposure of a proportion or a rate. Beside a count, it is the copies of the row.
    if trials is not None:
        size = trials[used]
    elif family.support == "count" and np.array_equal(y, np.round(y)):
        size = np.ones_like(y)
    else:
        size = weights
    copies = np.maximum(weights / size, 1)

    mu = family.link.inverse(eta)
    error = size * (y - mu)
    variance = size * family.variance(mu)
    share = copies / (1 + variance)
    return np.array(
        [
            np.count_nonzero((y != 0) & (y != 1)),
            len(y),
            copies.sum(),
            copies @ size,
            share @ error**2,
            share @ (variance + error * family.variance_slope(mu)),
            share @ variance,
            share @ (variance**2 / (1 + variance)),
        ]
    )


def warn_of_overdispersion(fit: GeneralizedFit, sums: Array | None = None) -> None:
    """Warn if counts vary far more than the family allows. This is only for a fit whose errors are classical.

    A fit that has no rows gives its `dispersion_sums`.
    """
    family = fit.family
    df = fit.misfit.pearson_df
    if family.has_dispersion or family.theta is not None or not fit.misfit.pearson > LARGE_DISPERSION * df > 0:
        return
    if sums is None:
        frame = fit.frame()
        assert frame.response is not None
        eta = fit.eta("The check for overdispersion")
        sums = dispersion_sums(family, frame.response.values, eta, frame.root_weights**2, trials_of(fit.design, frame))
    not_binary, rows, copies, trials, observed, expected, total, squares = sums
    free = 1 - (rows - df) / copies  # The share of the variation that the coefficients leave.
    if family.support == "proportion" and trials > rows - df:
        free /= 1 - (rows - df) / trials  # A fitted μ·(1 − μ) is itself too small, as a sample's variance is.
    excess = observed - free * expected
    # Laurent and Massart's bound on a weighted sum of χ² terms.
    chance = 2 * math.sqrt(5 * free * squares) + 10
    if not_binary and excess > max(chance, (LARGE_DISPERSION - 1) * free * total):
        third = 'the family "negative.binomial"' if family.support == "count" else "cluster= if rows come in groups"
        warn(
            f"The counts are overdispersed: Pearson's statistic is {fit.misfit.pearson / df:,.1f} times its degrees of "
            f"freedom, where {family.name!r} expects 1. So the standard errors and p-values are too small. "
            f'Use the family "quasi{family.name}", robust errors with vcov="HC1", or {third}.'
        )


def warn_of_bias(fit: GeneralizedFit) -> None:
    """Warn if a binomial fit has few rows for each absorbed level, so that the levels' errors spill into the slopes."""
    family = fit.family
    if family.support != "proportion" or not fit.design.absorbed or np.isfinite(family.eta_range).any():
        return
    frame = fit.frame()
    assert frame.response is not None
    used = positive(frame) & np.isfinite(fit.eta("The check for bias"))
    if not (used.any() and fit.design.names):
        return
    y = frame.response.values[used]
    trials = trials_of(fit.design, frame)
    if trials is not None:
        total = trials[used].sum()
    elif ((y == 0) | (y == 1)).all():
        total = len(y)
    else:
        total = (frame.root_weights[used] ** 2).sum() / fit.dispersion
    levels = [np.count_nonzero(np.bincount(codes[used])) for codes in frame.absorbed_codes]
    each = total / (sum(levels) - len(levels) + 1)
    if each <= FEW_TRIALS:
        name = fit.design.absorbed[int(np.argmax(levels))].name
        warn(
            f"There are only about {each:.2g} observations for each absorbed level, so the coefficients are biased "
            f"away from zero: with 2 a logit's are doubled, and more levels of {name} do not help. "
            "Absorb a coarser factor, or fit a linear probability model with lm."
        )
