"""Families and links: R's likelihoods, and derivatives and tails by identities."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lmpy
from lmpy.generalized.families import FAMILIES, family_named

pytestmark = pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")

table = pd.DataFrame(
    {
        "x": range(8),
        "s": [1, 3, 4, 7, 9, 9, 0, 5],
        "f": [9, 7, 6, 3, 1, 1, 4, 2],
        "w": [1, 2, 3, 1, 2, 3, 1, 2],
        "y": [1.5, 2.1, 1.9, 3.5, 3.1, 5.2, 4.4, 7.5],
    }
)
cars = lmpy.datasets.load("mtcars")


@pytest.mark.parametrize(
    ("response", "family", "link", "expected"),
    [
        ("cbind(s, f)", "binomial", "logit", [0.462360700211, 29.8273488285, -31.002352876]),
        ("cbind(s, f)", "binomial", "probit", [0.267201213745, 30.6785538765, -31.4279554]),
        ("cbind(s, f)", "binomial", "cauchit", [0.603303287858, 24.7302486331, -28.4538027783]),
        ("cbind(s, f)", "binomial", "cloglog", [0.24247194024, 33.520854132, -32.8491055277]),
        ("cbind(s, f)", "binomial", "log", [0.110615938882, 37.6299183068, -34.9036376151]),
        ("cbind(s, f)", "binomial", "identity", [0.081957077101, 33.5420301334, -32.8596935284]),
        ("f", "poisson", "log", [-0.293008364118, 9.55212441216, -26.8390369434]),
        ("f", "poisson", "identity", [-0.751432141745, 14.0636865297, -29.0948180022]),
        ("f", "poisson", "sqrt", [-0.239622401342, 11.6977054501, -27.9118274624]),
        ("f", "quasipoisson", "log", [-0.293008364118, 9.55212441216, math.nan]),
        ("y", "gaussian", "identity", [0.838218390805, 7.63433908046, -9.02603452132]),
        ("y", "gaussian", "log", [0.234372681361, 4.69806951143, -7.08401576777]),
        ("y", "gaussian", "inverse", [-0.0534662480748, 6.00387752801, -8.06503110006]),
        ("y", "Gamma", "identity", [0.665763252755, 0.616849111872, -15.1894765207]),
        ("y", "Gamma", "log", [0.228714894739, 0.350999070802, -10.9385182139]),
        ("y", "Gamma", "inverse", [-0.0613643124806, 0.474982408273, -13.2175558096]),
        ("y", "inverse.gaussian", "1/mu^2", [-0.0320433499553, 0.268411681079, -17.7912339968]),
        ("y", "inverse.gaussian", "log", [0.222547197627, 0.118784645014, -11.6771606658]),
    ],
)
def test_weighted_fits_are_rs(response, family, link, expected):
    fit = lmpy.glm(f"{response} ~ x", table, family, link=link, weights="w")
    assert [fit.coef["x"], fit.deviance, fit.loglik] == pytest.approx(expected, rel=1e-6, nan_ok=True)


def test_the_weights_of_a_proportion_are_its_trials():
    assert lmpy.glm("s / (s + f) ~ x", table, "binomial", weights="(s + f) * w").loglik == pytest.approx(-24.9151914789)


def test_weights_are_not_rounded_in_the_likelihood():
    assert lmpy.glm("am ~ wt", cars, "binomial", weights=np.full(32, 0.4)).loglik == pytest.approx(
        0.4 * -9.5880, abs=1e-4
    )


def test_fractional_counts_have_a_likelihood():
    fit = lmpy.glm("y ~ x", table, "poisson")
    assert fit.loglik == pytest.approx(
        sum(y * math.log(mu) - mu - math.lgamma(y + 1) for y, mu in zip(table.y, fit.fitted))
    )


def test_large_counts_keep_their_likelihood():
    y = np.array([1e13 - 2e6, 1e13 + 2e6])
    assert lmpy.glm("y ~ 1", {"y": y}, "poisson").loglik == pytest.approx(stats.norm(1e13, 1e13**0.5).logpdf(y).sum())


EVERY = [family_named(name, link) for name, family in FAMILIES.items() for link in family.links]
EVERY = [replace(family, theta=2.5) if family.theta else family for family in EVERY]


@pytest.mark.parametrize("family", EVERY, ids=lambda family: f"{family.name}-{family.link.name}")
def test_the_score_and_weights_are_derivatives_of_the_deviance(family):
    y = np.array([0.1 if family.support == "positive" else 0, 0.3, 1, 0.8])
    mu = np.array([0.2, 0.5, 0.7, 0.9])
    eta = family.link.of(mu)
    h = 1e-6
    weight, score = family.working(y, eta)
    assert score == pytest.approx((family.unit_deviance(y, eta - h) - family.unit_deviance(y, eta + h)) / (4 * h))
    slope = (family.working(y, eta - h)[1] - family.working(y, eta + h)[1]) / (2 * h)
    assert family.observed_weight(y, eta) == pytest.approx(slope, abs=1e-7)
    assert family.observed_weight(mu, eta) == pytest.approx(weight)
    assert family.pearson(y, eta) == pytest.approx((y - mu) / np.sqrt(family.variance(mu)))
    assert family.residual(y, eta) == pytest.approx(y - mu)
    assert pickle.loads(pickle.dumps(family)).link is family.link


@pytest.mark.parametrize(
    ("link", "eta", "law"),
    [
        ("logit", 300, stats.logistic),
        ("logit", -300, stats.logistic),
        ("probit", 25, stats.norm),
        ("probit", -25, stats.norm),
        ("cauchit", 1e60, stats.cauchy),
        ("cloglog", 5.5, stats.gumbel_l),
        ("cloglog", -300, stats.gumbel_l),
    ],
)
def test_both_tails_keep_their_digits(link, eta, law):
    family = family_named("binomial", link)
    # Older versions of scipy round this tail of the Cauchy distribution to zero.
    rare = math.atan(1 / eta) / math.pi if link == "cauchit" else min(law.cdf(eta), law.sf(eta))
    y = np.array([eta > 0, eta < 0], float)  # The likely outcome, and the other.
    at = np.full(2, float(eta))
    exactly = {"rel": 1e-10, "abs": 0}
    assert family.unit_deviance(y, at) == pytest.approx([2 * rare, -2 * math.log(rare)], **exactly)
    assert abs(family.pearson(y, at)) == pytest.approx([rare**0.5, rare**-0.5], **exactly)
    assert abs(family.residual(y, at)) == pytest.approx([rare, 1], **exactly)
    weight, score = family.working(y, at)
    assert weight[0] == pytest.approx(law.pdf(eta) / rare * law.pdf(eta), **exactly)
    assert abs(score) == pytest.approx([law.pdf(eta), law.pdf(eta) / rare], **exactly)


@pytest.mark.parametrize("family", [f for f in EVERY if f.support in ("proportion", "count")])
@pytest.mark.filterwarnings("error")
def test_a_row_that_is_fitted_exactly_adds_nothing(family):
    eta = np.array([-np.inf, np.inf] if family.support == "proportion" else [-np.inf])
    eta = eta[np.isinf(family.eta_range)[: len(eta)]]
    y = (eta > 0).astype(float)
    for values in [family.unit_deviance(y, eta), *family.working(y, eta), family.pearson(y, eta)]:
        assert values == pytest.approx(0 * y, abs=1e-70)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: lmpy.glm("am ~ wt", cars), '"binomial" for a yes or no'),
        (lambda: lmpy.lm("am ~ wt", cars, family="binomial"), "lmpy.glm"),
        (lambda: lmpy.glm("am ~ wt", cars, "logit"), 'Write "binomial"'),
        (lambda: lmpy.glm("mpg ~ wt", cars, "gamma"), "Did you mean 'Gamma'"),
        (lambda: lmpy.glm("carb ~ wt", cars, "NegativeBinomial"), 'Write "negative.binomial"'),
        (lambda: lmpy.glm("am ~ wt", cars, "binomial(link = 'probit')"), 'link="probit"'),
        (lambda: lmpy.glm("am ~ wt", cars, object()), "only its name"),
        (lambda: lmpy.glm("carb ~ wt", cars, "poisson", link="logit"), "'log', 'identity', 'sqrt'"),
        (lambda: lmpy.glm("carb ~ wt", cars, "poisson", exposure="hp"), "offset="),
    ],
)
def test_other_spellings_get_advice(call, words):
    with pytest.raises(lmpy.LmpyError, match=words):
        call()
