"""Random generalised models, the questions put to any such model, and what is asked where R fails."""

import random
import re
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

import lmpy

from . import compare
from .case import Case, Question, unless

BINOMIAL_LINKS = ["logit", "probit", "cloglog", "cauchit", "log", "identity"]
COUNT_LINKS = ["log", "sqrt", "identity"]
LINKS = {
    "binomial": BINOMIAL_LINKS,
    "quasibinomial": BINOMIAL_LINKS,
    "poisson": COUNT_LINKS,
    "quasipoisson": COUNT_LINKS,
    "negative.binomial": COUNT_LINKS,
    "gaussian": ["identity", "log", "inverse"],
    "Gamma": ["inverse", "log", "identity"],
    "inverse.gaussian": ["1/mu^2", "inverse", "log", "identity"],
}
PAIRS = [(family, link) for family, links in LINKS.items() for link in links]

# For each link, its inverse and a range of the linear predictor in which the means are valid.
PROBABILITIES = {
    "logit": (special.expit, -2, 2),
    "probit": (special.ndtr, -1.2, 1.2),
    "cloglog": (lambda eta: -np.expm1(-np.exp(eta)), -2, 0.6),
    "cauchit": (lambda eta: 0.5 + np.arctan(eta) / np.pi, -1.5, 1.5),
    "log": (np.exp, -2, -0.8),
    "identity": (lambda eta: eta, 0.3, 0.7),
}
MEANS = {
    "log": (np.exp, 1, 3),
    "sqrt": (np.square, 2, 5),
    "identity": (lambda eta: eta, 6, 20),
    "inverse": (np.reciprocal, 0.06, 0.2),
    "1/mu^2": (lambda eta: eta**-0.5, 0.01, 0.04),
}
TERMS = [
    *["x1", "x2", "k", "a", "b", "c", "l", "log(x2)", "poly(x1, 2)", "ns(x1, 2)", "factor(k)"],
    *["a * x1", "c * l", "c / x1", "x1 * k", "x1 + I(2 * x1)"],
]
SHOWN = 8  # The rows whose residuals and predictions are compared.


class GeneralizedCase(Case):
    def r_call(self):
        options = dict(self.options)
        family = options.pop("family")
        link = f'link = "{options.pop("link")}"' if "link" in options else ""
        if family == "negative.binomial":
            # glm.nb's own rule can stop θ at eight digits, so it takes every one of its turns.
            options |= {"method": '"converged"', "control": "list(epsilon = -1, maxit = 24, trace = 0)"}
            options |= {"link": link.split('"')[1]} if link else {}
            return Case(self.formula, self.data, options, function="converged_nb").r_call()
        options |= {"family": f"{family}({link})", "method": "converged"}
        return Case(self.formula, self.data, options, function="glm").r_call()


def glm_case(formula, data, family, *, skip=None, **options):
    """A model with the usual questions. `skip` maps a pattern in a question's code to the reason not to ask it."""
    asked = questions(family)
    for pattern, reason in (skip or {}).items():
        asked = [replace(q, skip=reason) if re.search(pattern, q.code) else q for q in asked]
    return GeneralizedCase(formula, data, {"family": family, **options}, asked, function="glm")


def _rounded(values):
    return np.array([float(f"{value:.5g}") for value in values])


def _binomial_response(rng, mu, family):
    """The left side of the formula, and its columns."""
    form = rng.choice(["y", "y > 0", "outcome", "cbind(y, n - y)", "y/n"], p=[0.15, 0.15, 0.15, 0.3, 0.25])
    trials = rng.integers(1, 25, len(mu)) if "/n" in form or "cbind" in form else np.ones(len(mu), int)
    if family == "quasibinomial":
        mu = rng.beta(10 * mu, 10 * (1 - mu))
    y = rng.binomial(trials, mu)
    columns = {"y": y, "n": trials}
    if form == "outcome":
        columns = {"outcome": pd.Categorical.from_codes(y, ["well", "ill"])}
    return str(form), columns


def _response(rng, mu, family):
    match family:
        case "poisson":
            return rng.poisson(mu)
        case "quasipoisson":
            return rng.poisson(mu * rng.gamma(10, 0.1, len(mu))) / rng.choice([1, 1, 2])
        case "negative.binomial":
            theta = rng.uniform(1.5, 5)
            return rng.negative_binomial(theta, theta / (theta + mu))
        case "gaussian":
            return _rounded(rng.normal(mu, rng.uniform(0.1, 1)))
        case "Gamma":
            shape = rng.uniform(4, 30)
            return _rounded(rng.gamma(shape, mu / shape))
    return _rounded(rng.wald(mu, rng.uniform(100, 500)))


def case(seed):
    """Consecutive seeds go through every family and link."""
    rng = np.random.default_rng(seed)
    choose = random.Random(seed)
    family, link = PAIRS[seed % len(PAIRS)]
    is_binomial = family in ("binomial", "quasibinomial")
    size = choose.choice([60, 90, 140] if is_binomial else [25, 40, 70])

    def factor(levels, ordered=False):
        return pd.Categorical(rng.permutation(np.resize(levels, size)), levels, ordered)

    x1 = rng.uniform(-1, 1, size)
    data = pd.DataFrame(
        {
            "x1": _rounded((x1 + choose.choice([0, 0, 10])) * 10.0 ** choose.randint(-6, 6)),
            "x2": _rounded(rng.uniform(0.5, 3, size) * 10.0 ** choose.randint(-3, 3)),
            "k": rng.permutation(np.resize([1, 2, 3, 4], size)),
            "a": factor(["u", "s", "v"]),
            "b": factor(["lo", "mid", "hi"], ordered=True),
            "c": factor(["p", "q"]),
            "l": rng.permutation(np.resize([True, False], size)),
        }
    )
    terms = choose.sample(TERMS, choose.choice([1, 2, 2, 3]))
    options = {"link": link}

    inverse, low, high = (PROBABILITIES if is_binomial else MEANS)[link]
    signal = np.column_stack([x1, data["a"].cat.codes - 1, data["k"] / 1.5 - 5 / 3]) @ rng.uniform(-1, 1, 3) / 3
    eta = (low + high) / 2 + (high - low) / 2 * signal
    if choose.random() < 0.3:
        data["o"] = _rounded(rng.uniform(-0.1, 0.1, size) * (high - low))
        eta += data["o"].to_numpy()
        if family == "negative.binomial" or choose.random() < 0.5:  # glm.nb has no offset=.
            terms.append("offset(o)")
        else:
            options["offset"] = "o"

    if is_binomial:
        response, columns = _binomial_response(rng, inverse(eta), family)
    else:
        response, columns = "y", {"y": _response(rng, inverse(eta), family)}
    data = data.assign(**columns)

    weights = choose.choices([None, "whole", "fractional", "zero"], [6, 1, 2, 1])[0]
    if weights:
        data["w"] = rng.uniform(0.2, 3, size).round(2) if weights == "fractional" else rng.integers(1, 4, size)
        options["weights"] = "w"
    if weights == "zero":
        data.loc[rng.choice(size, 3), "w"] = 0
    if response == "y/n":
        options["weights"] = "n"
    if weights != "zero" and choose.random() < 0.2:
        name = next(iter(columns))
        data[name] = data[name].mask(data.index.isin(rng.choice(12, 2)))
        options["na_action"] = choose.choice(["omit", "exclude"])
    if weights != "zero" and choose.random() < 0.1:
        options["subset"] = "-(20:22)"
    if choose.random() < 0.25:
        options["contrasts"] = choose.choice(["sum", "helmert", "SAS"])
    if choose.random() < 0.1:
        terms = ["0", "c", *terms]

    skip = {}
    if family == "binomial" and weights == "fractional" and response in ("y", "y > 0", "outcome"):
        skip["AIC"] = "R rounds the weights in a binomial likelihood"
    return glm_case(f"{response} ~ {' + '.join(terms)}", data, family, skip=skip, **options)


def _errors(fit):
    return fit.summary().coefficients["Std. Error"].dropna().to_numpy()


def _one(*_):
    return 1


def _largest(_, want):
    return np.nanmax(np.abs(want), axis=0)


def _deviances(fit, _):
    return fit.null_deviance if np.isfinite(fit.null_deviance) else fit.deviance


def _mean_deviance(fit, _):
    return fit.null_deviance / fit.nobs


def _prediction(fit, data):
    return fit.predict(data[:SHOWN], type="link", se_fit=True).to_numpy()


def _against_smaller(fit, _):
    return lmpy.anova(fit.update(f". ~ . - {fit.term_labels[-1]}"), fit).table.iloc[1:, -1:].set_axis(["Pr()"], axis=1)


def questions(family):
    """What is asked of every generalised model. A number's unit is the reader's, as in scales.py."""
    is_negative_binomial = family == "negative.binomial"
    is_known = is_negative_binomial or family in ("binomial", "poisson")
    test = "Chisq" if is_known else "F"
    kept = "(kept <- without_zero_weights(fit))"
    asked = [
        Question("is.na(coef(fit)) + 0", lambda fit, _: fit.coef.isna().astype(float)),
        Question(
            "coef(summary(fit))",
            lambda fit, _: fit.summary().coefficients[fit.coef.notna()],
            scale=lambda fit, _: _errors(fit)[:, None] * [1, 0, 0, 0] + [0, 0, 1, 0],
        ),
        Question(
            "c(deviance(fit), fit$null.deviance)",
            lambda fit, _: [fit.deviance, fit.null_deviance],
            scale=_mean_deviance,
        ),
        Question(
            "c(summary(fit)$dispersion, nobs(fit), fit$df.residual)",
            lambda fit, _: [fit.dispersion, fit.nobs, fit.df_residual],
        ),
        Question(f"c(logLik{kept}, AIC(kept))", lambda fit, _: [fit.loglik, fit.aic], scale=_one),
        Question(f"head(fitted(fit), {SHOWN})", lambda fit, _: fit.fitted[:SHOWN]),
        Question(
            f"with(predict(fit, head(data, {SHOWN}), se.fit = TRUE), cbind(fit, se.fit))",
            _prediction,
            scale=lambda _, want: want[:, 1:],
        ),
        Question(f"predict(fit, head(data, {SHOWN}), type = 'response')", lambda fit, data: fit.predict(data[:SHOWN])),
        # A deviance residual is a square root, so near zero it has half the digits of its square.
        Question(
            f"head(signed_square(resid(fit)), {SHOWN})",
            lambda fit, _: (fit.resid * fit.resid.abs())[:SHOWN],
            scale=_mean_deviance,
        ),
        *(
            Question(
                f"head(resid(fit, '{kind}'), {SHOWN})",
                lambda fit, _, kind=kind: fit.residuals(kind)[:SHOWN],
                scale=_largest,
            )
            for kind in ("pearson", "response", "working")
        ),
        Question(
            f"head(na.omit(cbind(hatvalues{kept}, rstandard(kept), cooks.distance(kept))), {SHOWN})",
            lambda fit, _: (
                pd.concat([fit.hatvalues(), fit.rstandard(), fit.cooks_distance()], axis=1).dropna()[:SHOWN].to_numpy()
            ),
            scale=_largest,
        ),
        Question(
            f"unname(sqrt(diag(sandwich{kept})))",
            lambda fit, _: np.sqrt(np.diag(fit.vcov("HC0")))[fit.coef.notna()],
            scale=lambda fit, _: _errors(fit),
        ),
        Question(
            f"against_smaller(fit, '{test}')",
            _against_smaller,
            scale=_one,
            labelled=False,
        ),
    ]
    if is_negative_binomial:  # MASS's tables of terms hold theta fixed, and lmpy's estimate it again.
        return [*asked, Question("fit$theta", lambda fit, _: fit.theta)]
    columns = ["Df", "Deviance", "AIC", "LRT", "Pr(>Chi)"] if is_known else ["Df", "Deviance"]
    return [
        *asked,
        Question(f"converged_anova(fit, '{test}')", lambda fit, _: fit.anova(), scale=_deviances),
        Question(
            f"converged_drop1(fit, test = 'Chisq')[c({str(columns)[1:-1]})]",
            lambda fit, _: fit.drop1().table[columns],
            scale=_deviances,
        ),
    ]


def disagreements(case, answers, tally):
    """Where lmpy differs from R. Where R stops short of the maximum, lmpy's deviance must be no greater than R's."""
    error = answers.get("fit", {}).get("error", "")
    reason = next((reason for pattern, reason in compare.R_LIMITS.items() if pattern in error), None)
    if any("null.deviance" in code and "NaN" in answer.get("numbers", "") for code, answer in answers.items()):
        undefined = {"R's null deviance is NaN where it is infinite, as at means of zero": True}
        asked = [unless(undefined, q)[0] if re.search("null.deviance|anova", q.code) else q for q in case.questions]
        case = replace(case, questions=asked)
    if not reason:
        return compare.disagreements(case, answers, tally)
    with warnings.catch_warnings(action="ignore", category=lmpy.LmpyWarning):
        try:
            fit = case.fit()
        except lmpy.LmpyError:
            tally.skipped_models[f"{reason}, and lmpy refuses"] += 1
            return []
    tally.skipped_models[reason] += 1
    reached = re.search(r" at (\d\S*)$", error)
    if reached and case.options["family"] != "negative.binomial" and fit.deviance > float(reached[1]) * (1 + 1e-8):
        return [f"the deviance is {fit.deviance}, and R reaches {reached[1]}"]
    return []
