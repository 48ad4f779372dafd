"""Links and families, each a record of small functions.

A link g ties the mean μ to the linear predictor, g(μ) = η = X·β + offset. A family says how the variance of a
response depends on its mean: it is φ·V(μ) / w, for the dispersion φ and the prior weight w.

>>> family = family_named("poisson", None)
>>> family.link.name, family.variance(np.array([4.0])).tolist(), family.link.inverse(np.array([0.0])).tolist()
('log', [4.0], [1.0])
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from scipy import special

from lmpy.common.blas import Array
from lmpy.common.options import choose
from lmpy.fit.scale import Step

FamilyName: TypeAlias = Literal[
    "binomial", "poisson", "quasibinomial", "quasipoisson", "gaussian", "Gamma", "inverse.gaussian", "negative.binomial"
]
LinkName: TypeAlias = Literal["logit", "probit", "cauchit", "cloglog", "log", "identity", "sqrt", "inverse", "1/mu^2"]


class Link(NamedTuple):
    """A link: η from μ, μ from η, the slope dμ/dη, and the same transformation as the `steps` of a `Scale`."""

    name: str
    of: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    steps: tuple[Step, ...]

    def __reduce__(self) -> tuple[Callable[[str], "Link"], tuple[str]]:
        return _link_named, (self.name,)


LINKS = {
    link.name: link
    for link in [
        Link("logit", special.logit, special.expit, lambda x: special.expit(x) * special.expit(-x), (Step("qlogis"),)),
        Link(
            "probit",
            special.ndtri,
            special.ndtr,
            lambda x: np.exp(-x * x / 2) / math.sqrt(2 * math.pi),
            (Step("qnorm"),),
        ),
        Link(
            "cauchit",
            lambda mu: np.tan(math.pi * (mu - 0.5)),
            lambda x: np.arctan2(1, -x) / math.pi,
            lambda x: 1 / (math.pi * (1 + x * x)),
            (Step("qcauchy"),),
        ),
        Link(
            "cloglog",
            lambda mu: np.log(-np.log1p(-mu)),
            lambda x: -np.expm1(-np.exp(x)),
            lambda x: np.exp(x - np.exp(x)),
            (Step("cloglog"),),
        ),
        Link("log", np.log, np.exp, np.exp, (Step("log"),)),
        Link("identity", np.copy, np.copy, np.ones_like, ()),
        Link("sqrt", np.sqrt, np.square, lambda x: 2 * x, (Step("power", 0.5),)),
        Link("inverse", np.reciprocal, np.reciprocal, lambda x: -1 / (x * x), (Step("power", -1),)),
        Link("1/mu^2", lambda mu: mu**-2, lambda x: x**-0.5, lambda x: -0.5 * x**-1.5, (Step("power", -2),)),
    ]
}


def _link_named(name: str) -> Link:
    return LINKS[name]


@dataclass(frozen=True)
class Family:
    """The distribution of the response about its mean, with the link that was chosen for it.

    Attributes
    ----------
    links : the names of those that it takes, with its default first.
    support : what a response is: a "proportion", a "count", "positive" or "real".
    has_dispersion : whether φ is estimated. If not, it is 1.
    variance : V(μ).
    deviance : that of a response y of weight 1 about μ.
    loglik : the log-likelihood of all the rows, from y, μ and the prior weights. A quasi family has none.
    """

    name: str
    links: tuple[str, ...]
    support: Literal["proportion", "count", "positive", "real"]
    has_dispersion: bool
    variance: Callable[[Array], Array]
    deviance: Callable[[Array, Array], Array]
    loglik: Callable[[Array, Array, Array], float] | None
    link: Link = LINKS["identity"]

    def __reduce__(self) -> tuple[Callable[[str, str], "Family"], tuple[str, str]]:
        return family_named, (self.name, self.link.name)


def _binomial_deviance(y: Array, mu: Array) -> Array:
    return 2 * (special.rel_entr(y, mu) + special.rel_entr(1 - y, 1 - mu))


def _binomial_loglik(y: Array, mu: Array, trials: Array) -> float:
    successes = y * trials
    failures = trials - successes
    ways = special.gammaln(trials + 1) - special.gammaln(successes + 1) - special.gammaln(failures + 1)
    return float(np.sum(ways + special.xlogy(successes, mu) + special.xlog1py(failures, -mu)))


def _poisson_loglik(y: Array, mu: Array, weights: Array) -> float:
    return float(weights @ (special.xlogy(y, mu) - mu - special.gammaln(y + 1)))


def _gaussian_loglik(y: Array, mu: Array, weights: Array) -> float:
    n = len(y)
    return float(np.log(weights).sum() - n * (np.log(2 * math.pi * (weights @ (y - mu) ** 2) / n) + 1)) / 2


def _gamma_deviance(y: Array, mu: Array) -> Array:
    return 2 * ((y - mu) / mu - np.log(y / mu))


def _gamma_loglik(y: Array, mu: Array, weights: Array) -> float:
    shape = weights.sum() / (weights @ _gamma_deviance(y, mu))
    return float(weights @ (shape * np.log(shape * y / mu) - shape * y / mu - np.log(y) - special.gammaln(shape)))


def _inverse_gaussian_deviance(y: Array, mu: Array) -> Array:
    return (y - mu) ** 2 / (y * mu * mu)


def _inverse_gaussian_loglik(y: Array, mu: Array, weights: Array) -> float:
    dispersion = weights @ _inverse_gaussian_deviance(y, mu) / weights.sum()
    return float(-(weights.sum() * (np.log(2 * math.pi * dispersion) + 1) + 3 * weights @ np.log(y)) / 2)


BINOMIAL = Family(
    "binomial",
    ("logit", "probit", "cauchit", "log", "cloglog"),
    "proportion",
    False,
    lambda mu: mu * (1 - mu),
    _binomial_deviance,
    _binomial_loglik,
)
POISSON = Family(
    "poisson",
    ("log", "identity", "sqrt"),
    "count",
    False,
    np.copy,
    lambda y, mu: 2 * special.kl_div(y, mu),
    _poisson_loglik,
)
FAMILIES = {
    family.name: family
    for family in [
        BINOMIAL,
        POISSON,
        replace(BINOMIAL, name="quasibinomial", has_dispersion=True, loglik=None),
        replace(POISSON, name="quasipoisson", has_dispersion=True, loglik=None),
        Family(
            "gaussian",
            ("identity", "log", "inverse"),
            "real",
            True,
            np.ones_like,
            lambda y, mu: (y - mu) ** 2,
            _gaussian_loglik,
        ),
        Family("Gamma", ("inverse", "identity", "log"), "positive", True, np.square, _gamma_deviance, _gamma_loglik),
        Family(
            "inverse.gaussian",
            ("1/mu^2", "inverse", "identity", "log"),
            "positive",
            True,
            lambda mu: mu**3,
            _inverse_gaussian_deviance,
            _inverse_gaussian_loglik,
        ),
    ]
}


def family_named(name: str, link: str | None) -> Family:
    """Return a family with this link, or with its default."""
    family = FAMILIES[name]
    return replace(family, link=LINKS[choose(f"The link of {name!r}", link or family.links[0], family.links)])
