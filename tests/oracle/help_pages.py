"""Every `aov`, `glm` and `glm.nb` call in the examples of R's stats and MASS, under the names of its pages."""

import json
from pathlib import Path

import pandas as pd

from lmpy import datasets

from .case import Case, Question, table_from_json
from .experiments import tables
from .generalized import glm_case


def _load(name, factors, ordered=False):
    data = pd.read_csv(Path(__file__).parents[1] / f"data/help_pages/{name}.csv")
    return data.astype({factor: pd.CategoricalDtype(ordered=ordered) for factor in factors.split()})


def _aov(formula, data, **options):
    return Case(formula, data, options, tables(strata="Error(" in formula), function="aov")


def cases():
    npk, confounded = _load("npk", "block N P K"), _load("confounded", "Block A B C")
    oats, quine = _load("oats", "B V N"), _load("quine", "Eth Sex Age Lrn")
    immer, warpbreaks = _load("immer", "Loc Var"), datasets.load("warpbreaks")
    oats["Nf"] = oats["N"].cat.as_ordered()
    lettuce = _load("lettuce", "P N", ordered=True).eval("y = total / 12")
    two_years = [
        Question("do.call(rbind, lapply(summary(fit), aov_table))", lambda fit, _: fit.summary().table, labelled=False),
        *tables(strata=False)[1:],
    ]
    return [
        # stats: alias, aov, dummy.coef, model.tables, predict.lm, proj. MASS: npk.
        _aov("yield ~ block + N * P * K", npk),
        _aov("yield ~ block + N * P * K", npk, contrasts="helmert"),
        _aov("yield ~ block + N * P * K", npk, contrasts="sum"),
        _aov("yield ~ N * P * K + Error(block)", npk, contrasts="helmert"),
        # stats: aov. The page fits this again through terms(keep.order = TRUE), which is not a formula.
        _aov("yield ~ block + N * P + K", npk, contrasts="helmert"),
        # stats: eff.aovlist, se.contrast. MASS: npk.
        _aov("Yield ~ A * B * C + Error(Block)", confounded, contrasts="helmert"),
        _aov("Yield ~ A + B * C + Error(Block)", confounded, contrasts="helmert"),
        _aov("yield ~ block + N + K", npk),
        _aov("yield ~ block + N + K", npk, contrasts="helmert"),
        _aov("yield ~ N + K + Error(block/(N + K))", npk, contrasts="helmert"),
        _aov("score ~ A * B", _load("scores", "A B"), contrasts="helmert"),
        # stats: summary.aov, TukeyHSD, C.
        _aov("y ~ N * P", lettuce, weights="rep(12, 9)"),
        _aov("breaks ~ wool + tension", warpbreaks),
        _aov("breaks ~ wool + C(tension, poly, 1) + tension", warpbreaks),
        # MASS: addterm, dropterm, stepAIC.
        _aov("log(Days + 2.5) ~ .^4", quine),
        _aov("log(Days + 2.5) ~ .^4 - Eth:Sex:Age:Lrn", quine),
        _aov("log(Days + 2.5) ~ 1", quine),
        # MASS: immer, oats.
        Case("cbind(Y1, Y2) ~ Loc + Var", immer, {}, two_years, function="aov"),
        _aov("(Y1 + Y2)/2 ~ Var + Loc", immer),
        _aov("Y ~ Nf * V + Error(B/V)", oats),
        _aov("Y ~ N + V + Error(B/V)", oats),
    ]


def glm_cases():
    """All but the calls of `quasi()` and of `negative.binomial(2)`, which are families that lmpy does not have."""
    stored = json.loads((Path(__file__).parents[1] / "data/help_pages/glm_tables.json").read_text())
    data = {name: table_from_json(table) for name, table in stored.items()}
    successive = [[-2 / 3, -1 / 3], [1 / 3, -1 / 3], [1 / 3, 2 / 3]]  # MASS's contr.sdif(3).
    housing = "Freq ~ Infl * Type * Cont + Sat"
    budworm = "cbind(numdead, 20 - numdead)"
    nested = "Days ~ Sex/(Age + Eth * Lrn)"
    exact = {"hatvalues|sandwich": "a row has a leverage of 1"}

    def glm(table, formula, family, **options):
        return glm_case(formula, data[table], family, **options)

    return [
        # stats: confint, family, glm, glm.control, plot.profile, sigma.
        glm("dobson", "counts ~ outcome + treatment", "poisson"),
        glm("dobson", "counts ~ outcome + treatment", "quasipoisson"),
        glm("dobson", "counts ~ outcome * treatment", "poisson", skip=exact | {"resid\\(": "the fit is exact"}),
        glm("random_counts", "y ~ x", "poisson"),
        glm("anorexia", "Postwt ~ Prewt + Treat + offset(Prewt)", "gaussian"),
        # stats: glm. MASS: gamma.shape.
        glm("clotting", "lot1 ~ log(u)", "Gamma"),
        glm("clotting", "lot2 ~ log(u)", "Gamma"),
        glm("clotting", "lot2 ~ log(u) + log(u^2)", "Gamma"),
        # stats: expand.model.frame, influence.measures, simulate, termplot, C, which writes C(tobgp, , 1).
        glm("gaps", "y ~ x", "gaussian", subset="1:4"),
        glm("doses", "cbind(yi, mi - yi) ~ xi", "binomial"),
        glm("pairs", "cbind(yes, no) ~ x", "binomial"),
        glm("outcomes", "yb2 ~ x2", "binomial"),
        glm("wave", "y ~ ns(x, 6) + z", "gaussian"),
        glm("esoph", "cbind(ncases, ncontrols) ~ agegp + C(tobgp, how.many = 1) + C(alcgp, how.many = 1)", "binomial"),
        # stats: predict.glm, profile.glm, sigma. MASS: dose.p.
        glm("budworm", f"{budworm} ~ sex * ldose", "binomial"),
        glm("budworm", f"{budworm} ~ sex + ldose - 1", "binomial"),
        glm("budworm", f"{budworm} ~ sex + ldose - 1", "binomial", link="probit"),
        # MASS: Insurance, addterm, dropterm, housing.
        glm("insurance", "Claims ~ District + Group + Age + offset(log(Holders))", "poisson"),
        glm("housing", housing, "poisson"),
        glm("housing", f"{housing} * (Infl + Type + Cont)", "poisson"),
        # MASS: bacteria, birthwt, stepAIC, eagles, epil, loglm, menarche.
        *(
            glm("bacteria", f"y ~ {terms}", "binomial", contrasts={"trt": successive})
            for terms in ("trt * week", "trt + week", "trt + I(week > 2)")
        ),
        glm("bwt", "low ~ .", "binomial"),
        glm("eagles", "cbind(y, n - y) ~ P * A + V", "binomial"),
        glm("epil", "y ~ lbase * trt + lage + V4", "poisson"),
        glm("epil3", "y ~ pred + factor(subject) + offset(log(time))", "poisson", contrasts={"pred": successive}),
        glm("quine", "Days ~ .^2", "poisson"),
        glm("menarche", "cbind(Menarche, Total - Menarche) ~ Age", "binomial", link="probit"),
        # MASS: glm.nb, glm.convert. The page needs starting values for the identity link.
        glm("quine", nested, "negative.binomial"),
        glm("quine", f"{nested} + Sex:Age:Lrn", "negative.binomial", skip=exact),
        glm("lags", "y ~ lag1 + lag2 + lag3", "poisson", link="identity"),
        glm("lags", "y ~ lag1 + lag2 + lag3", "negative.binomial", link="identity"),
        # MASS: anova.negbin, summary.negbin, stepAIC, rnegbin, theta.md.
        glm("quine", "Days ~ Eth * Age * Lrn * Sex", "negative.binomial", skip=exact),
        glm("quine", "Days ~ Eth * Age * Lrn * Sex - Eth:Age:Lrn:Sex", "negative.binomial", skip=exact),
        glm("quine", "Days ~ .^4", "negative.binomial", skip=exact),
        glm("quine", "Days ~ .", "negative.binomial"),
        glm("quine", "Days ~ .^2", "negative.binomial"),
        glm("yeast", "numbers ~ 1", "negative.binomial", weights="fr", skip={"smaller": "there is no term to drop"}),
    ]
