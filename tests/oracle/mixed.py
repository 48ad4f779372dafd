"""Random mixed models, the questions put to any such model, and what is asked where lme4 stops short."""

import random
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

import lmpy

from . import compare
from .case import Case, Question, ask_r, numbers, unless

# g and h are crossed, and s is nested in g.
RANDOM_TERMS = [
    *["(1 | g)", "(x | g)", "(x || g)", "(0 + x | g)", "(1 | g/s)", "(1 | g) + (1 | h)", "(1 | g:s)", "(c | g)"],
    *["(x | g) + (1 | h)", "(x | g) + (1 | g:s)", "(1 | g) + (1 | h) + (1 | g:h)", "(x + z || g)", "(0 + c | g)"],
    *["(1 | g/s) + (1 | h)", "(x + z | g)", "(1 | g) + (0 + x | h)", "(x | g/s)"],
]
FIXED_TERMS = ["x", "x + z", "a", "b", "a + x", "b * x", "a * b", "b + c + z", "poly(x, 2) + a", "0 + a + x", "1"]
SHOWN = 8  # The rows whose predictions are compared.

# Two log-likelihoods this close are equal. lme4 searches without derivatives, which leaves half the digits of a
# parameter open, and lmerTest's df come from differences of differences.
SAME_LIKELIHOOD = 1e-8
TOLERANCE = 1e-4
DF_TOLERANCE = 1e-3
LIKELIHOOD = "c(logLik(fit))"


@dataclass
class MixedCase(Case):
    """`start` is R's code for the parameters from which lme4 searches, in place of its own."""

    function: str = "lmer"
    start: str | None = None

    def r_call(self):
        options = dict(self.options)
        options |= {"REML": str(options.pop("reml", True)).upper(), "control": "tightly()"}
        if "weights" in options:  # lme4 takes the logarithm of a zero weight.
            options["subset"] = "w > 0"
        if self.start:
            options["start"] = self.start
        return Case(self.formula, self.data, options, function="lmerTest::lmer").r_call()


def lmer_case(formula, data, **options):
    return MixedCase(formula, data, options, questions(formula))


def _rounded(values):
    return np.array([float(f"{value:.5g}") for value in values])


def _layout(rng, choose):
    """Groups of three subgroups, with b applied to whole groups. Most designs then lose some of their rows."""
    groups, size = choose.choice([6, 8, 12, 18]), choose.choice([9, 12])
    g, place = np.divmod(np.arange(groups * size), size)
    data = pd.DataFrame(
        {
            "g": pd.Categorical.from_codes(g, [f"g{level:02}" for level in range(groups)]),
            "s": pd.Categorical.from_codes(place * 3 // size, ["i", "j", "k"]),
            "h": (place + g) % 5 + 1,
            "a": pd.Categorical.from_codes(place % 3, ["u", "s", "v"]),
            "b": pd.Categorical.from_codes(g % 2, ["p", "q"]),
            "c": pd.Categorical.from_codes(place % 2, ["no", "yes"]),
            "x": (place % 4 - 1.5) / 1.5 if choose.random() < 0.3 else rng.normal(size=len(g)),
            "z": rng.normal(size=len(g)),
        }
    )
    kept = rng.random(len(data)) > choose.choice([0, 0.1, 0.3, rng.uniform(0, 0.7, groups)[g]])
    return data[kept].sample(frac=1, random_state=rng).reset_index(drop=True)


def _response(rng, choose, data, random_terms):
    """Each variance may be zero, small or large, and a slope may follow its intercept exactly."""

    def effects(*names):
        codes = data.groupby(list(names), observed=True).ngroup().to_numpy()
        return rng.normal(size=codes.max() + 1)[codes] * choose.choices([0, 0.2, 1, 3, 20], [2, 3, 6, 3, 1])[0]

    intercepts = effects("g")
    y = data["x"] + data["a"].cat.codes / 2 + intercepts + rng.normal(size=len(data)) / np.sqrt(data.get("w", 1))
    if "x" in random_terms:
        y += data["x"] * (effects("g") / 2 + intercepts * choose.choice([0, 0, 0.5, -0.5]))
    for mark, column, names in [
        ("z", data["z"], "g"),
        ("c", data["c"].cat.codes, "g"),
        ("s", 1, "gs"),
        ("h", 1, "h"),
        ("g:h", 1, "gh"),
    ]:
        if mark in random_terms:
            y += column * effects(*names)
    return y


def case(seed):
    """Consecutive seeds go through every kind of random term."""
    rng = np.random.default_rng(seed)
    choose = random.Random(seed)
    random_terms = RANDOM_TERMS[seed % len(RANDOM_TERMS)]
    terms = [choose.choice(FIXED_TERMS), random_terms]
    options = {"reml": choose.random() < 0.6}
    data = _layout(rng, choose)
    if choose.random() < 0.3:
        data["w"] = rng.uniform(0.2, 3, len(data)).round(2)
        options["weights"] = "w"

    # The units are mild, since lme4's search and lmerTest's differences depend on them.
    unit = 10.0 ** choose.randint(-2, 2)
    data["y"] = _rounded((_response(rng, choose, data, random_terms) + choose.choice([0, 50])) * unit)
    data["x"] = _rounded((data["x"] + choose.choice([0, 0, 2])) * choose.choice([0.3, 1, 1, 5]))
    data["z"] = _rounded(data["z"])

    lost = rng.integers(SHOWN, len(data), 2)
    if "w" in data and choose.random() < 0.3:
        data.loc[lost, "w"] = 0
    elif choose.random() < 0.15:
        data.loc[lost, "y"] = np.nan
        options["na_action"] = choose.choice(["omit", "exclude"])
    if choose.random() < 0.15:
        data["o"] = _rounded(rng.normal(size=len(data)) * unit / 2)
        terms.append("offset(o)")
    if choose.random() < 0.25:
        options["contrasts"] = choose.choice(["sum", "helmert", "SAS"])
    return lmer_case(f"y ~ {' + '.join(terms)}", data, **options)


def _coefficients(fit, columns):
    return fit.summary().coefficients.loc[fit.coef.notna(), columns]


def _variance_labels(fit, _):
    names = fit.variances()[["grp", "var1", "var2"]]
    return [" ".join(name if isinstance(name, str) else "NA" for name in row) for row in names.to_numpy()]


def _variance_units(fit, want):
    """A covariance is measured against its two standard deviations, and a variance near zero against the residual."""
    table = fit.variances().assign(vcov=want)
    own = table[table["var2"].isna()].set_index(["grp", "var1"])["vcov"]
    sizes = [0 if pd.isna(b) else np.sqrt(own[g, a] * own[g, b]) for g, a, b in table[["grp", "var1", "var2"]].values]
    return np.array(sizes) + 0.1 * want[-1]


def _denominator_df(fit, _):
    return fit.anova().table["DenDF"].to_numpy()


def _sigma(fit, _):
    return fit.sigma


def _one(*_):
    return 1


def questions(formula):
    """What is asked of every mixed model. A number's unit is the reader's, as in scales.py."""
    asked = [
        Question(LIKELIHOOD, lambda fit, _: [fit.loglik], tolerance=SAME_LIKELIHOOD),
        Question("c(AIC(fit), BIC(fit), nobs(fit))", lambda fit, _: [fit.aic, fit.bic, fit.nobs], tolerance=1e-8),
        Question(
            "coef(summary(fit))[, 1:2, drop = FALSE]",
            lambda fit, _: _coefficients(fit, ["Estimate", "Std. Error"]),
            scale=lambda _, want: want[:, 1:] * [1, 0],
        ),
        Question(
            "unname(coef(summary(fit))[, 'df'])",
            lambda fit, _: _coefficients(fit, "df").to_numpy(),
            tolerance=DF_TOLERANCE,
        ),
        Question("with(variances(fit), paste(grp, var1, var2))", _variance_labels),
        Question("variances(fit)$vcov", lambda fit, _: fit.variances()["vcov"].to_numpy(), scale=_variance_units),
        Question(f"head(fitted(fit), {SHOWN})", lambda fit, _: fit.fitted[:SHOWN], scale=_sigma),
        Question(f"predict(fit, head(data, {SHOWN}))", lambda fit, data: fit.predict(data[:SHOWN]), scale=_sigma),
        Question(
            f"predict(fit, head(data, {SHOWN}), re.form = NA)",
            lambda fit, data: fit.predict(data[:SHOWN], random=False),
            scale=_sigma,
        ),
    ]
    if not formula.startswith("y ~ 1 +"):
        several = {"lmerTest's df for a term of several columns depend on its coding": re.search(r"\ba\b", formula)}
        asked += [
            Question("type_2_f(fit)", lambda fit, _: fit.anova(type=2).table["F value"].to_numpy(), scale=_one),
            Question("anova(fit)$F", lambda fit, _: fit.anova().table["F value"].to_numpy(), scale=_one),
            *unless(several, Question("anova(fit)$DenDF", _denominator_df, tolerance=DF_TOLERANCE)),
        ]
    return [replace(question, tolerance=question.tolerance or TOLERANCE) for question in asked]


def _started_at(case, fit):
    """The same model, for lme4 to search from lmpy's variances."""
    table = fit.variances()[:-1]
    sizes = table[table["var2"].isna()].groupby("grp", sort=False).size()
    variances = ", ".join(map(repr, fit.variances()["vcov"].tolist()))
    return replace(case, start=f"theta_of(c({variances}), c({', '.join(map(str, sizes))}))")


def _fit(case):
    with warnings.catch_warnings(action="ignore", category=lmpy.LmpyWarning), suppress(lmpy.LmpyError):
        return case.fit()


def _lead(fit, answers):
    """How far lmpy's log-likelihood is above lme4's, or 0 if either has none."""
    return fit.loglik - numbers(answers[LIKELIHOOD])[0] if fit and LIKELIHOOD in answers else 0


def restarts(cases, answers):
    """By their places, the models in which lme4 stops below lmpy, set to start from lmpy's answer."""
    fits = enumerate(map(_fit, cases))
    return {i: _started_at(cases[i], fit) for i, fit in fits if _lead(fit, answers[i]) > SAME_LIKELIHOOD}


def ask_lme4(cases):
    """R's answers. A likelihood above lme4's is not taken on trust: lme4 must reach it by starting from there."""
    answers = ask_r(cases)
    if again := restarts(cases, answers):
        for place, second in zip(again, ask_r(again.values()), strict=True):
            answers[place] = second | {"restarted": {}}
    return answers


def _is_on_a_ridge(fit):
    """Whether a term of three columns has a correlation that is nearly ±1. lmerTest's steps are then too long."""
    pairs = fit.variances().dropna(subset="var2")
    gaps = 1 - pairs.loc[pairs["grp"].duplicated(keep=False), "sdcor"].abs()
    return gaps.between(1e-9, 1e-4).any()


def disagreements(case, answers, tally):
    """Where lmpy differs from R. Where the likelihoods differ, that is all there is to say."""
    tally.restarted += "restarted" in answers
    fit = _fit(case)
    if abs(lead := _lead(fit, answers)) > SAME_LIKELIHOOD:
        return [f"{LIKELIHOOD}: lmpy's is {abs(lead):.3g} {'above' if lead > 0 else 'below'} R's"]
    if fit and _is_on_a_ridge(fit):
        ridge = {"lmerTest's df depend on the order of the columns where a correlation is nearly ±1": True}
        asked = [unless(ridge, q)[0] if q.tolerance == DF_TOLERANCE else q for q in case.questions]
        case = replace(case, questions=asked)
    return compare.disagreements(case, answers, tally)
