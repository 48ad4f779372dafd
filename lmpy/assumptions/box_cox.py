"""Box and Cox's choice of a power for the response.

The model is fitted to y⁽λ⁾ = (y^λ − 1) / λ, which is log y at λ = 0. The log-likelihood of y is that of this fit plus
the log of the Jacobian, (λ − 1)·Σ log y. Dividing y⁽λ⁾ by g^(λ − 1), for the geometric mean g, takes the Jacobian
into the RSS:

    ℓ(λ) = −n/2·(log(2π·RSS(λ) / n) + 1) + ½·Σ log w

X is the same for every λ, so each RSS is a projection and needs no refit.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from lmpy.assumptions.auxiliary import Residuals, covariance_notes
from lmpy.assumptions.results import hypothesis_test, statistic_line
from lmpy.common.blas import Array, all_finite, norms
from lmpy.common.errors import DataError, count
from lmpy.common.numerals import format_number
from lmpy.common.options import checked
from lmpy.data.values import TIMES
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.report.layout import Part
from lmpy.report.printable import Result
from lmpy.typing import AxesLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The powers that the search starts from.
SEARCHED = np.arange(-20, 21) / 2


@checked
@dataclass(repr=False, eq=False)
class BoxCox(Result):
    """The likelihood of each power λ of the response.

    Attributes
    ----------
    best : float
        The λ of greatest likelihood.
    interval : tuple of float
        The powers that a likelihood-ratio test would not reject. An end is NaN if it is beyond ±10.
    level : float
    profile : Series
        The log-likelihood, indexed by λ. It runs from −2 to 2, and further if the interval does.
    tests : DataFrame
        `LRT` and `p_value` for λ = 0, the log, and for λ = 1, no transformation.

    Examples
    --------
    >>> import lmpy
    >>> power = lmpy.boxcox(lmpy.lm("breaks ~ wool * tension", lmpy.datasets.load("warpbreaks")))
    >>> power.tests["LRT"].round(3).to_dict()
    {0: 0.015, 1: 14.552}
    """

    best: float
    interval: tuple[float, float]
    level: float
    profile: "pd.Series[float]"
    tests: pd.DataFrame
    _threshold: float
    _formula: str
    _notes: tuple[str, ...]

    def _report(self, digits: int | None) -> list[Part]:
        digits = digits or 4
        low, high = (format_number(end, digits) for end in self.interval)
        lines = [f"lambda = {format_number(self.best, digits)}, {100 * self.level:g}% interval {low} to {high}"]
        if math.isnan(sum(self.interval)):
            lines.append("An end that is NA lies beyond the powers that were searched.")
        for power, (ratio, p) in zip(self.tests.index, self.tests.to_numpy()):
            name = "none" if power else "log"
            lines.append(f"lambda = {power} ({name}): {statistic_line('LRT', ratio, [1], p, digits + 2)}")
        return hypothesis_test("Box-Cox transformation", self._formula, [*lines, *self._notes])

    def plot(self, *, ax: AxesLike = None) -> "Figure":
        """Draw the profile log-likelihood, with the best power and its interval.

        Examples
        --------
        >>> import lmpy
        >>> power = lmpy.boxcox(lmpy.lm("breaks ~ wool * tension", lmpy.datasets.load("warpbreaks")))
        >>> power.plot().axes[0].get_xlabel()
        'λ'
        """
        from lmpy.plots.intervals import profile_likelihood

        return profile_likelihood(self.profile, self.best, self.interval, self.level, self._threshold, ax)


def _positive_response(residuals: Residuals) -> Array:
    """Return the response on the used rows, after refusing one that has no powers."""
    response = residuals.fit.frame().response
    name = residuals.fit.design.responses[0]
    assert response is not None
    if response.kind in TIMES:
        raise DataError(
            f"boxcox() needs a response with a true zero, and {name} is a date. Use the time since a start."
        )
    y = response.matrix[residuals.used]
    rows = int(np.sum(y <= 0))
    if rows:
        raise DataError(
            f"boxcox() needs a positive response, and {name} is zero or less in {count(rows, 'row')}. "
            "Add a constant to it in the formula, as in I(y + 1) ~ x."
        )
    return y


def _log_likelihood(residuals: Residuals, has_constant: bool) -> Callable[[float], float]:
    """Return the function ℓ(λ). With u = y / g, y⁽λ⁾ / g^λ = u⁽λ⁾ − (1/g)⁽λ⁾, and a constant takes up the last part."""
    fit = residuals.fit
    y = _positive_response(residuals)
    n = fit.nobs
    g = math.exp(np.log(y).mean())
    offset = fit.frame().offset
    u = y / g
    constant = np.log(residuals.roots[residuals.used]).sum() - n * (math.log(2 * math.pi / n) + 1) / 2 - n * math.log(g)
    log_u = np.log(u).sum()  # Zero, but for the rounding of g.

    @cache
    def at(power: float) -> float:
        with np.errstate(all="ignore"):
            z = special.boxcox(u, power) - (0.0 if has_constant else special.boxcox(1 / g, power))
            if offset is not None:
                z -= offset[residuals.used, None] * np.float64(g) ** -power
            if not all_finite(z):
                return -math.inf
            z = residuals.weighted(z)
            length = max(norms(residuals.unexplained(z))[0], 1e-16 * norms(z)[0])  # Any less is rounding error.
            return float(constant + (power - 1) * log_u - n * np.log(length))

    return at


def _climb(at: Callable[[float], float], start: float, reach: float) -> float:
    """Return the power of greatest likelihood within `reach` of `start`."""
    from scipy import optimize  # Slow to import.

    found = optimize.minimize_scalar(
        lambda step: -at(start + step), bounds=(-reach, reach), method="bounded", options={"xatol": 1e-8 * reach}
    )
    return float(max(start + found.x, start, key=at))


def _best_power(at: Callable[[float], float]) -> float:
    """Return the power of greatest likelihood, by climbing from the best of those `SEARCHED`."""
    peak = int(np.argmax([at(power) for power in SEARCHED]))
    if peak in (0, len(SEARCHED) - 1):
        raise DataError(
            f"The likelihood is still rising at a power of {SEARCHED[peak]:g}, so there is no useful best one. "
            "Powers do little to a response that is far from zero beside its spread: subtract a baseline from it."
        )
    # A search finds its step to eight digits. A close fit has a narrower peak than that, so a second search follows.
    return _climb(at, _climb(at, float(SEARCHED[peak]), 0.5), 1e-7)


def _end(excess: Callable[[float], float], best: float, powers: Array) -> float:
    """Return where `excess` first falls to zero, on going out from `best` through these powers."""
    from scipy import optimize  # Slow to import.

    outside = next((power for power in powers if excess(power) < 0), None)
    return math.nan if outside is None else float(optimize.brentq(excess, best, outside, xtol=1e-15, maxiter=500))


def _profile(at: Callable[[float], float], best: float, low: float, high: float) -> "pd.Series[float]":
    """Return ℓ at each tenth from −2 to 2, and further if the interval from `low` to `high` goes further."""
    first, last = np.nan_to_num(low, nan=SEARCHED[0]), np.nan_to_num(high, nan=SEARCHED[-1])
    tenths = np.arange(min(-20, math.floor(10 * first) - 5), max(20, math.ceil(10 * last) + 5) + 1) / 10
    tenths = tenths[np.abs(tenths) <= SEARCHED[-1]]
    powers = np.unique([*tenths, best, *np.linspace(first, last, 11)])  # An interval may be narrower than a tenth.
    return pd.Series([at(power) for power in powers], pd.Index(powers, name="lambda"), name="loglik")


def box_cox(fit: LeastSquaresFit, level: float) -> BoxCox:
    """Return the λ that maximises ℓ, and the interval in which 2(ℓ(best) − ℓ(λ)) is below χ²₁'s quantile."""
    residuals = Residuals.of(fit, "boxcox()")
    residuals.require_df(2, "boxcox()")
    has_constant = residuals.spans_constant()
    at = _log_likelihood(residuals, has_constant)
    if len(np.unique(_positive_response(residuals))) < 3:
        raise DataError("boxcox() needs a response with three values or more, since with two a power only rescales it.")
    best = _best_power(at)
    threshold = at(best) - float(special.chdtri(1, 1 - level)) / 2
    sides = SEARCHED[best > SEARCHED][::-1], SEARCHED[best < SEARCHED]
    low, high = (_end(lambda x: at(x) - threshold, best, side) for side in sides)

    profile = _profile(at, best, low, high)
    ratios = np.array([2 * (at(best) - at(power)) for power in (0.0, 1.0)])
    tests = pd.DataFrame({"LRT": ratios, "p_value": special.chdtrc(1, ratios)}, pd.Index([0, 1], name="lambda"))
    notes = covariance_notes(fit)
    if fit.frame().offset is not None or not has_constant:
        cause = "With an offset" if has_constant else "Without an intercept"
        notes += (f"{cause}, this is for (y^lambda - 1) / lambda itself, and not for y^lambda.",)
    return BoxCox(best, (low, high), level, profile, tests, threshold, fit.design.terms.text, notes)
