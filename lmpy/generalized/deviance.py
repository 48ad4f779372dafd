"""The analysis of deviance: each term is tested by fitting the model with and without its columns.

The types are those of `variance/by_term.py`. Where the dispersion φ is known, the statistic is the likelihood ratio's
χ². Where it is estimated, F = (Δdeviance / Δdf) / φ, with the φ of the whole model.

>>> from lmpy import datasets, glm
>>> fit = glm("am ~ wt + hp", datasets.load("mtcars"), "binomial")
>>> fit.anova().table["Deviance"].round(2).tolist(), fit.anova(type=2).table["LR Chisq"].round(2).tolist()
([nan, 24.05, 9.12], [31.17, 9.12])
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import LmpyError
from lmpy.data.labels import labels
from lmpy.fit.fit import Score, Solver
from lmpy.generalized.fit import GeneralizedFit
from lmpy.inference.anova_table import AnovaTable
from lmpy.inference.distributions import f_p_value
from lmpy.report.layout import Title, wrap_code
from lmpy.variance.by_model import LIKELIHOOD_NOTE, deviances_compare, twice_loglik
from lmpy.variance.by_term import absorbed_notes, type_3_change, type_number


def anova(fit: GeneralizedFit, kind: int | str) -> AnovaTable:
    """Return the table of this type: R's for type 1, and car's for types 2 and 3."""
    number = type_number(kind)
    response = f"Response: {wrap_code(fit.design.responses[0])}"
    notes = [*absorbed_notes(fit), *([] if deviances_compare(fit) else [LIKELIHOOD_NOTE])]
    if number == 1:
        model = f"Model: {fit.family.name}, link: {fit.family.link.name}"
        order = "Terms added sequentially (first to last)"
        heading = [Title("Analysis of Deviance Table"), "", model, "", response, "", order, "", ""]
        return AnovaTable(_sequential(fit), heading, notes)
    heading = [Title(f"Analysis of Deviance Table (Type {'I' * number} tests)"), "", response]
    if math.isfinite(fit.test_df):
        heading += ["Error estimate based on Pearson residuals ", ""]
    return AnovaTable(_marginal(fit, _type_2_pairs(fit) if number == 2 else _type_3_pairs(fit)), heading, notes)


def _scorer(fit: GeneralizedFit) -> Callable[[frozenset[int]], Score]:
    """Return a function that scores the model without some terms, numbered from 1, and fits each model once."""
    return cache(lambda terms: fit.score_without(terms)[0] if terms else fit.score)


def _type_2_pairs(fit: GeneralizedFit) -> list[tuple[Score, Score]]:
    """Return the scores without and with each term, in the model that lacks the terms that contain it."""
    without = _scorer(fit)
    terms = dict(enumerate(map(set, fit.design.terms.terms), 1))
    containing = {i: frozenset(j for j in terms if terms[i] < terms[j]) for i in terms}
    return [(without(containing[i] | {i}), without(containing[i])) for i in terms]


def _type_3_pairs(fit: GeneralizedFit) -> list[tuple[Score, Score]]:
    """Return the scores without and with each term, in the whole model with effects that sum to zero."""
    design, _ = type_3_change(fit)
    if design.factors:
        fit = fit.refit(design, fit.frame() if fit.has_rows else None, Solver(tol=fit.solver.tol))
    return [(fit.score_without([i])[0], fit.score) for i, _ in enumerate(design.widths, 1)]


def _tests(fit: GeneralizedFit, pairs: Sequence[tuple[Score, Score]]) -> tuple[Array, Array, Array, Array]:
    """Return the df, the fall in deviance or in −2·loglik, F and its p-value, for each smaller and larger model."""
    df = np.array([large.parameters - small.parameters for small, large in pairs], float)
    if deviances_compare(fit):
        fall = np.array([large.root_gain_over(small) ** 2 for small, large in pairs])
    else:
        fall = np.array([max(small.misfit - large.misfit, 0.0) for small, large in pairs])
    fall[df == 0] = 0.0
    with np.errstate(all="ignore"):
        f = fall / df / fit.dispersion
    return df, fall, f, f_p_value(f, df, fit.test_df)


def _sequential(fit: GeneralizedFit) -> pd.DataFrame:
    """Return a row for the model with no terms, and one for each term as it is added."""
    without = _scorer(fit)
    end = len(fit.design.widths) + 1
    if fit.design.absorbed or not deviances_compare(fit):
        null = without(frozenset(range(1, end)))
    else:  # With no intercept, the null model may have no valid mean, and so cannot be fitted.
        null = Score(int(fit.design.terms.intercept), math.sqrt(fit.null_deviance), math.nan)
    scores = [null, *(without(frozenset(range(first, end))) for first in range(2, end + 1))]
    df, fall, f, p_value = (np.append(np.nan, column) for column in _tests(fit, list(pairwise(scores))))
    df_residual = np.array([fit.nobs - score.parameters for score in scores])
    if deviances_compare(fit):
        deviances = np.square([score.root_deviance for score in scores])
        columns = {"Df": df, "Deviance": fall, "Resid. Df": df_residual, "Resid. Dev": deviances}
    else:
        columns = {"Df": df, "LR stat.": fall, "Resid. Df": df_residual, "2 x log-lik.": twice_loglik(fit, scores)}
    columns |= {"Pr(>Chi)": p_value} if math.isinf(fit.test_df) else {"F": f, "Pr(>F)": p_value}
    return pd.DataFrame(columns, labels(["NULL", *fit.design.terms.labels]))


def _marginal(fit: GeneralizedFit, pairs: Sequence[tuple[Score, Score]]) -> pd.DataFrame:
    """Return a row for each term. An F test also has a row for Pearson's statistic, which gives φ."""
    df, fall, f, p_value = _tests(fit, pairs)
    names = fit.design.terms.labels
    if math.isinf(fit.test_df):
        return pd.DataFrame({"LR Chisq": fall, "Df": df, "Pr(>Chisq)": p_value}, labels(names))
    columns = {
        "Sum Sq": np.append(fall, fit.misfit.pearson),
        "Df": np.append(df, fit.test_df),
        "F value": np.append(f, np.nan),
        "Pr(>F)": np.append(p_value, np.nan),
    }
    return pd.DataFrame(columns, labels([*names, "Residuals"]))


def refuse_other_families(fits: Sequence[GeneralizedFit]) -> None:
    """Raise an error unless the fits have one family and link, without which a change in deviance is no test."""
    families = dict.fromkeys(f"{fit.family.name} with the {fit.family.link.name} link" for fit in fits)
    if len(families) > 1:
        raise LmpyError(
            f"anova compares fits of one family and link, and these are {' and '.join(families)}. "
            "Fits of the same rows that have likelihoods can be compared by their aic."
        )


def refuse_other_test(fit: GeneralizedFit, test: str | None) -> None:
    """Raise an error if a test is asked for that the family does not have."""
    if test not in (None, "F" if fit.family.has_dispersion else None):
        own = "F" if fit.family.has_dispersion else "chi-squared"
        raise LmpyError(f"The test of the {fit.family.name} family is {own}. Leave out test=.")
