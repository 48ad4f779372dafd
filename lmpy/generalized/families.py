"""Families. Each says how the variance of a response depends on its mean: it is φ·V(μ) / w.

Here φ is the dispersion and w the prior weight. A family's methods are for rows of weight 1. They take the linear
predictor η and not μ, which may have rounded to 0 or 1. A row that is fitted exactly may have an infinite η.

>>> family = family_named("poisson", None)
>>> weight, score = family.working(np.array([3.0]), np.array([0.0]))
>>> family.link.name, weight.tolist(), score.tolist()
('log', [1.0], [2.0])
"""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, TypeAlias

import numpy as np
from scipy import special

from lmpy.common.blas import Array, dot
from lmpy.common.errors import LmpyError
from lmpy.common.options import choose
from lmpy.generalized.links import LINKS, TAILS, Link, Tails
from lmpy.generalized.links import LinkName as LinkName

FamilyName: TypeAlias = Literal[
    "binomial", "poisson", "quasibinomial", "quasipoisson", "gaussian", "Gamma", "inverse.gaussian", "negative.binomial"
]


@dataclass(frozen=True)
class Family:
    """The distribution of the response about its mean, with the link that was chosen for it.

    Attributes
    ----------
    links : the names of those that it takes, with its default first.
    support : what a response is.
    has_dispersion : whether φ is estimated. If not, it is 1.
    has_likelihood : false for a quasi family, which has only a mean and a variance.
    theta, theta_error : the shape of a negative binomial, which each fit estimates, and its standard error.
    """

    links: ClassVar[tuple[str, ...]]
    support: ClassVar[Literal["proportion", "count", "positive", "real"]]

    name: str
    link: Link
    has_dispersion: bool
    has_likelihood: bool = True
    theta: float | None = None
    theta_error: float = math.nan

    def variance(self, mu: Array) -> Array:
        """Return V(μ)."""
        raise NotImplementedError

    def variance_slope(self, mu: Array) -> Array:
        """Return dV/dμ."""
        raise NotImplementedError

    def unit_deviance(self, y: Array, eta: Array) -> Array:
        """Return twice the log-likelihood that each row loses by having its mean at μ and not at y, for φ = 1."""
        raise NotImplementedError

    def _saturated(self, y: Array, weights: Array, trials: Array | None) -> float:
        """Return the part of the log-likelihood that depends on neither the means nor φ."""
        raise NotImplementedError

    def totals(self, y: Array, weights: Array, trials: Array | None = None) -> Array:
        """Return the sums that `log_likelihood` needs, from rows of positive weight. Those of chunks add up.

        A binomial row has as many trials as its weight, unless `trials` says otherwise.
        """
        return np.array([len(y), weights.sum(), self._saturated(y, weights, trials) if self.has_likelihood else np.nan])

    def log_likelihood(self, totals: Array, deviance: float) -> float:
        """Return the log-likelihood of a fit with this deviance, which is NaN for a quasi family."""
        return float(totals[2] - deviance / 2)

    @property
    def is_canonical(self) -> bool:
        """Whether the observed information is the expected, so that scoring is Newton's method."""
        return self.link.name == self.links[0] and self.theta in (None, math.inf)

    @property
    def eta_range(self) -> tuple[float, float]:
        """The limits between which η gives a mean that the family allows."""
        return (-math.inf if self.link.name == "log" else 0, math.inf)

    def start(self, y: Array, weights: Array) -> Array:
        """Return a first guess at η, for a mean halfway from each response to the mean of all."""
        return self.link.of((y + (np.average(y, weights=weights) or 1)) / 2)

    def working(self, y: Array, eta: Array) -> tuple[Array, Array]:
        """Return the working weight (dμ/dη)² / V, and the score (y − μ)·(dμ/dη) / V."""
        mu = self.link.inverse(eta)
        slope = self.link.slope(eta)
        ratio = _divide(slope, self.variance(mu))
        return slope * ratio, (y - mu) * ratio

    def observed_weight(self, y: Array, eta: Array) -> Array:
        """Return minus the slope of the score in η. The working weight is its expectation, but it can be negative."""
        weight, score = self.working(y, eta)
        mu = self.link.inverse(eta)
        ratio = _divide(self.link.slope(eta), self.variance(mu))
        return weight - score * (self.link.bend(eta) - ratio * self.variance_slope(mu))

    def residual(self, y: Array, eta: Array) -> Array:
        """Return y − μ."""
        return y - self.link.inverse(eta)

    def pearson(self, y: Array, eta: Array) -> Array:
        """Return the Pearson residual (y − μ) / √V."""
        mu = self.link.inverse(eta)
        return _divide(y - mu, np.sqrt(self.variance(mu)))


class Binomial(Family):
    """A proportion of successes, whose prior weight includes its trials."""

    links = ("logit", "probit", "cauchit", "log", "cloglog", "identity")
    support = "proportion"

    def variance(self, mu: Array) -> Array:
        return mu * (1 - mu)

    def variance_slope(self, mu: Array) -> Array:
        return 1 - 2 * mu

    @property
    def eta_range(self) -> tuple[float, float]:
        return {"log": (-math.inf, 0), "identity": (0, 1)}.get(self.link.name, (-math.inf, math.inf))

    def start(self, y: Array, weights: Array) -> Array:
        return self.link.of((y + np.clip(np.average(y, weights=weights), 1e-9, 1 - 1e-9)) / 2)

    def _tails(self, eta: Array) -> Tails:
        with np.errstate(divide="ignore", over="ignore"):
            return TAILS[self.link.name](_finite(eta))

    def unit_deviance(self, y: Array, eta: Array) -> Array:
        if self.is_canonical:  # The commonest model is worth a short cut.
            eta = _finite(eta)
            loss = np.log1p(np.exp(-np.abs(eta))) + eta * ((eta > 0) - y)
        else:
            tails = self._tails(eta)
            loss = -_times(y, tails.log_success) - _times(1 - y, tails.log_failure)
        if (mixed := (y > 0) & (y < 1)).any():
            loss[mixed] = np.maximum(loss[mixed] - special.entr(y[mixed]) - special.entr(1 - y[mixed]), 0)
        return 2 * loss

    def working(self, y: Array, eta: Array) -> tuple[Array, Array]:
        if self.is_canonical:
            odds = np.exp(-np.abs(eta))
            likelier = 1 / (1 + odds)
            rarer = odds * likelier
            return likelier * rarer, (y - ~np.signbit(eta)) + np.copysign(rarer, eta)
        tails = self._tails(eta)
        return tails.rise * tails.fall, _times(y, tails.rise) - _times(1 - y, tails.fall)

    def observed_weight(self, y: Array, eta: Array) -> Array:
        _, _, rise, fall = self._tails(eta)
        bend = self.link.bend(_finite(eta))
        return _times(y, rise * (rise - bend)) + _times(1 - y, fall * (fall + bend))

    def residual(self, y: Array, eta: Array) -> Array:
        tails = self._tails(eta)
        return y * np.exp(tails.log_failure) - (1 - y) * np.exp(tails.log_success)

    def pearson(self, y: Array, eta: Array) -> Array:
        if not self.is_canonical:
            tails = self._tails(eta)
            eta = tails.log_success - tails.log_failure
        root_odds = np.exp(np.clip(eta, -1400, 1400) / 2)
        return y / root_odds - (1 - y) * root_odds

    def _saturated(self, y: Array, weights: Array, trials: Array | None) -> float:
        mixed = (y > 0) & (y < 1)
        n = (weights if trials is None else trials)[mixed]
        share = y[mixed]
        return float((weights[mixed] / n) @ (_stirling(n) - _stirling(n * share) - _stirling(n * (1 - share))))


class Poisson(Family):
    """A count whose variance is its mean."""

    links = ("log", "identity", "sqrt")
    support = "count"

    def variance(self, mu: Array) -> Array:
        return mu.copy()

    def variance_slope(self, mu: Array) -> Array:
        return np.ones_like(mu)

    def working(self, y: Array, eta: Array) -> tuple[Array, Array]:
        if self.is_canonical:
            mu = np.exp(eta)
            return mu, y - mu
        return super().working(y, eta)

    def unit_deviance(self, y: Array, eta: Array) -> Array:
        mu = self.link.inverse(eta)
        excess = y - mu
        with np.errstate(divide="ignore", invalid="ignore"):  # The floor gives 0·log 0 its limit, 0.
            return 2 * np.maximum(y * np.log1p(np.fmax(excess / mu, 1e-16 - 1)) - excess, 0)

    def _saturated(self, y: Array, weights: Array, trials: Array | None) -> float:
        return -dot(weights, _stirling(y))


class NegativeBinomial(Poisson):
    """A count whose variance is μ + μ² / θ. With an infinite θ it is Poisson."""

    theta: float

    def variance(self, mu: Array) -> Array:
        return mu * (1 + mu / self.theta)

    def variance_slope(self, mu: Array) -> Array:
        return 1 + 2 * mu / self.theta

    def unit_deviance(self, y: Array, eta: Array) -> Array:
        theta = self.theta
        if theta == math.inf:
            return super().unit_deviance(y, eta)
        mu = self.link.inverse(eta)
        with np.errstate(divide="ignore", invalid="ignore"):
            counts = _times(y, log_ratio(y * (mu + theta), mu * (y + theta), theta * (y - mu)))
            return 2 * np.maximum(counts - theta * log_ratio(y + theta, mu + theta, y - mu), 0)

    def _saturated(self, y: Array, weights: Array, trials: Array | None) -> float:
        poisson = super()._saturated(y, weights, trials)
        theta = self.theta
        if theta == math.inf:
            return poisson
        return poisson + float(weights @ (_stirling(y + theta) - _stirling(np.array([theta])) - np.log1p(y / theta)))


class Gaussian(Family):
    """A measurement whose variance is the same everywhere."""

    links = ("identity", "log", "inverse")
    support = "real"

    def variance(self, mu: Array) -> Array:
        return np.ones_like(mu)

    def variance_slope(self, mu: Array) -> Array:
        return np.zeros_like(mu)

    @property
    def eta_range(self) -> tuple[float, float]:
        return -math.inf, math.inf

    def start(self, y: Array, weights: Array) -> Array:
        if self.is_canonical:
            return y.copy()
        sign = -1 if self.link.name == "inverse" and weights @ y < 0 else 1
        return sign * super().start(np.maximum(sign * y, 0), weights)

    def unit_deviance(self, y: Array, eta: Array) -> Array:
        return self.residual(y, eta) ** 2

    def _saturated(self, y: Array, weights: Array, trials: Array | None) -> float:
        return float(np.log(weights).sum()) / 2

    def log_likelihood(self, totals: Array, deviance: float) -> float:
        return float(totals[2] + _normal_loglik(totals[0], deviance))


class Gamma(Family):
    """A positive measurement whose standard deviation is in proportion to its mean."""

    links = ("inverse", "identity", "log")
    support = "positive"

    def variance(self, mu: Array) -> Array:
        return mu * mu

    def variance_slope(self, mu: Array) -> Array:
        return 2 * mu

    def unit_deviance(self, y: Array, eta: Array) -> Array:
        mu = self.link.inverse(eta)
        return 2 * np.maximum((y - mu) / mu - log_ratio(y, mu, y - mu), 0)

    def _saturated(self, y: Array, weights: Array, trials: Array | None) -> float:
        return -float(weights @ np.log(y))

    def log_likelihood(self, totals: Array, deviance: float) -> float:
        if deviance == 0:
            return math.inf
        _, weight, saturated = totals
        shape = weight / deviance  # As in R, this is near the shape of greatest likelihood, and not at it.
        return float(saturated + weight * (np.log(shape) - _stirling(np.array([shape]))[0] - 0.5))


class InverseGaussian(Family):
    """A positive measurement whose variance is in proportion to the cube of its mean."""

    links = ("1/mu^2", "inverse", "identity", "log")
    support = "positive"

    def variance(self, mu: Array) -> Array:
        return mu * mu * mu

    def variance_slope(self, mu: Array) -> Array:
        return 3 * mu * mu

    def unit_deviance(self, y: Array, eta: Array) -> Array:
        mu = self.link.inverse(eta)
        return ((y - mu) / mu) ** 2 / y

    def _saturated(self, y: Array, weights: Array, trials: Array | None) -> float:
        return -1.5 * float(weights @ np.log(y))

    def log_likelihood(self, totals: Array, deviance: float) -> float:
        return float(totals[2] + _normal_loglik(totals[1], deviance))


FAMILIES = {
    family.name: family
    for family in [
        Binomial("binomial", LINKS["logit"], has_dispersion=False),
        Poisson("poisson", LINKS["log"], has_dispersion=False),
        Binomial("quasibinomial", LINKS["logit"], has_dispersion=True, has_likelihood=False),
        Poisson("quasipoisson", LINKS["log"], has_dispersion=True, has_likelihood=False),
        Gaussian("gaussian", LINKS["identity"], has_dispersion=True),
        Gamma("Gamma", LINKS["inverse"], has_dispersion=True),
        InverseGaussian("inverse.gaussian", LINKS["1/mu^2"], has_dispersion=True),
        NegativeBinomial("negative.binomial", LINKS["log"], has_dispersion=False, theta=math.inf),
    ]
}


def family_named(name: str | None, link: str | None) -> Family:
    """Return a family with this link, or with its default."""
    if name is None:
        raise LmpyError(
            'The family must be given: "binomial" for a yes or no, "poisson" or "negative.binomial" for a count, '
            'or "Gamma" for a positive amount.'
        )
    family = FAMILIES[choose("family", name, FAMILIES)]
    return replace(family, link=LINKS[choose(f"The link of {name!r}", link or family.links[0], family.links)])


def _finite(eta: Array) -> Array:
    """Return η with a very large number for infinity, so that 0 times it is 0."""
    return np.clip(eta, -1e150, 1e150)


def _times(a: Array, b: Array) -> Array:
    """Return a·b, which is 0 where a is, even if b is infinite."""
    return a * np.where(a == 0, 0, b)


def _divide(a: Array, b: Array) -> Array:
    """Return a / b, which is 0 where a is, even if b is too."""
    return a / np.where(a == 0, 1, b)


def log_ratio(a: Array, b: Array, difference: Array) -> Array:
    """Return log(a / b), with its digits even where the `difference` a − b is small."""
    return np.copysign(np.log1p(np.abs(difference) / np.minimum(a, b)), difference)


def _stirling(x: Array) -> Array:
    """Return log(x!) − (x·log x − x). For a large x these nearly cancel, so Stirling's series gives the rest."""
    rest = special.gammaln(x + 1) - x * (np.log(np.maximum(x, 1e-300)) - 1)
    large = x > 100
    inverse = 1 / x[large]
    square = inverse * inverse
    rest[large] = np.log(2 * math.pi / inverse) / 2 + inverse * (1 / 12 - square * (1 / 360 - square / 1260))
    return rest


def _normal_loglik(n: float, deviance: float) -> float:
    """Return the log-likelihood of n normal errors with this sum of squares, at the variance that suits them best."""
    return -n * (math.log(2 * math.pi * deviance / n) + 1) / 2 if deviance else math.inf
