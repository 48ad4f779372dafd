"""Links. A link g ties the mean μ to the linear predictor: g(μ) = η = X·β + offset.

A probability within 1e-16 of 1 rounds to 1, so a link for probabilities also gives 1 − μ straight from η.

>>> LINKS["logit"].inverse(np.array([300.0])).tolist(), f"{TAILS['logit'](np.array([300.0])).log_failure[0]:g}"
([1.0], '-300')
"""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from scipy import special

from lmpy.common.blas import Array
from lmpy.fit.scale import INVERSES, Step

LinkName: TypeAlias = Literal["logit", "probit", "cauchit", "cloglog", "log", "identity", "sqrt", "inverse", "1/mu^2"]


class Link(NamedTuple):
    """A link, as a record of small functions.

    Attributes
    ----------
    of : η from μ.
    inverse : μ from η.
    slope : dμ/dη, from η.
    bend : the second derivative of μ over the first, from η.
    steps : the same transformation, as a `Scale` holds it.
    """

    name: str
    of: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    bend: Callable[[Array], Array]
    steps: tuple[Step, ...]

    def __reduce__(self) -> tuple[Callable[[str], "Link"], tuple[str]]:
        return _link_named, (self.name,)


def _exp(x: Array) -> Array:
    """Return exp(x), held short of overflow so that 0 times it is 0."""
    return np.exp(np.minimum(x, 300))


def _quantile(name: str, function: str, of: Callable[[Array], Array], bend: Callable[[Array], Array]) -> Link:
    """Return the link that is a distribution's quantile function."""
    return Link(name, of, INVERSES[function].value, INVERSES[function].slope, bend, (Step(function),))


LINKS = {
    link.name: link
    for link in [
        _quantile("logit", "qlogis", special.logit, lambda x: -np.tanh(x / 2)),
        _quantile("probit", "qnorm", special.ndtri, np.negative),
        _quantile("cauchit", "qcauchy", lambda mu: np.tan(math.pi * (mu - 0.5)), lambda x: -2 * x / (1 + x * x)),
        Link(
            "cloglog",
            lambda mu: np.log(-np.log1p(-mu)),
            lambda x: -np.expm1(-_exp(x)),
            lambda x: _exp(x) * np.exp(-_exp(x)),
            lambda x: 1 - _exp(x),
            (Step("cloglog"),),
        ),
        Link("log", np.log, np.exp, np.exp, np.ones_like, (Step("log"),)),
        Link("identity", np.copy, np.copy, np.ones_like, np.zeros_like, ()),
        Link("sqrt", np.sqrt, np.square, lambda x: 2 * x, lambda x: 1 / x, (Step("power", 0.5),)),
        Link(
            "inverse",
            lambda mu: 1 / mu,
            lambda x: 1 / x,
            lambda x: -1 / (x * x),
            lambda x: -2 / x,
            (Step("power", -1),),
        ),
        Link(
            "1/mu^2",
            lambda mu: mu**-2.0,
            lambda x: x**-0.5,
            lambda x: -0.5 * x**-1.5,
            lambda x: -1.5 / x,
            (Step("power", -2),),
        ),
    ]
}


def _link_named(name: str) -> Link:
    return LINKS[name]


class Tails(NamedTuple):
    """The logs of the probabilities μ and 1 − μ, with the rate at which the first rises and the second falls in η."""

    log_success: Array
    log_failure: Array
    rise: Array
    fall: Array


def _logit_tails(eta: Array) -> Tails:
    return Tails(special.log_expit(eta), special.log_expit(-eta), special.expit(-eta), special.expit(eta))


def _probit_tails(eta: Array) -> Tails:
    rise, fall = (math.sqrt(2 / math.pi) / special.erfcx(x / math.sqrt(2)) for x in (-eta, eta))  # Mills's ratios.
    return Tails(special.log_ndtr(eta), special.log_ndtr(-eta), rise, fall)


def _cauchit_tails(eta: Array) -> Tails:
    link = LINKS["cauchit"]
    success, failure = link.inverse(eta), link.inverse(-eta)
    slope = link.slope(eta)
    return Tails(-np.log1p(failure / success), -np.log1p(success / failure), slope / success, slope / failure)


def _log_one_minus_exp(x: Array) -> Array:
    """Return log(1 − exp(x)) for x ≤ 0, with its digits at both ends."""
    return np.where(x > -1, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


def _cloglog_tails(eta: Array) -> Tails:
    hazard = _exp(eta)
    return Tails(np.where(eta < -40, eta, _log_one_minus_exp(-hazard)), -hazard, 1 / special.exprel(hazard), hazard)


TAILS: dict[str, Callable[[Array], Tails]] = {
    "logit": _logit_tails,
    "probit": _probit_tails,
    "cauchit": _cauchit_tails,
    "cloglog": _cloglog_tails,
    "log": lambda eta: Tails(eta, _log_one_minus_exp(eta), np.ones_like(eta), 1 / np.expm1(np.abs(eta))),
    "identity": lambda eta: Tails(np.log(eta), np.log1p(-eta), 1 / eta, 1 / (1 - eta)),
}
