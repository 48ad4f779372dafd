"""Every `aov` call in the examples of R's stats and MASS packages, under the names of the pages that make it."""

from pathlib import Path

import pandas as pd

from lmpy import datasets

from .case import Case, Question
from .experiments import tables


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
