"""Effect sizes: each term's sum of squares as a share of some total. The measures differ in the total.

| measure        | the total is                                                     |
|----------------|------------------------------------------------------------------|
| η²             | every sum of squares in the table                                |
| partial η²     | the term's, and that of the residuals that it is tested against  |
| generalized η² | the term's, and that of the residuals of every stratum           |

Partial ω² estimates the share in the population, and so takes away the df·MSE that a term would get by chance.
Tension has SS = 2034 on 2 df, beside a residual SS of 6748 on 50 df. So its partial η² is 2034 / (2034 + 6748):

>>> from lmpy import datasets, lm
>>> fit = lm("breaks ~ wool + tension", datasets.load("warpbreaks"))
>>> effect_sizes(fit).loc["tension"].round(3).tolist()
[0.22, 0.232, 0.195, 0.232]
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from lmpy.common.blas import Array, norms
from lmpy.common.errors import warn
from lmpy.common.options import AnovaType, checked
from lmpy.data.labels import labels
from lmpy.design.data_summary import source_columns
from lmpy.design.recode import absorbed_columns
from lmpy.experiments.model import StrataModel, least_squares_model
from lmpy.experiments.strata import INTERCEPT, WITHIN, Strata, Stratum
from lmpy.experiments.subjects import Subjects
from lmpy.experiments.tables import of_type
from lmpy.fit.fit import Solver
from lmpy.fit.least_squares import LeastSquaresFit, fit_frame
from lmpy.linear_model import LinearModel
from lmpy.variance.by_term import term_effects, type_number


@checked
def effect_sizes(fit: LinearModel | StrataModel, type: AnovaType = 1) -> pd.DataFrame:
    """Return the share of the variation that each term explains, as R's effectsize package defines it.

    Parameters
    ----------
    fit : a fit from `lm`, `aov` or `biglm`
    type : {1, 2, 3}
        The sums of squares, as in `LinearModel.anova`. In an unbalanced design those of types 2 and 3 do not add
        up to the total about the mean.

    Returns
    -------
    DataFrame
        A row for each term, from the last stratum that has it. A stratum that is only the spread of the trials in each
        cell is left out. With SS for the term's sum of squares, the columns are:

        - `eta2`: SS over the sum of those of all the terms and residuals, and of any absorbed factors.
        - `partial_eta2`: SS / (SS + that of the residuals that it is tested against).
        - `partial_omega2`: an estimate of the share in the population, which is less biased and never below 0.
        - `generalized_eta2`: SS / (SS + those of the residuals of every stratum), which can be compared between
          designs. It takes every factor to be manipulated, not merely observed.

    Examples
    --------
    >>> import lmpy
    >>> fit = lmpy.lm("breaks ~ wool * tension", lmpy.datasets.load("warpbreaks"))
    >>> lmpy.effect_sizes(fit).round(3)
                   eta2  partial_eta2  partial_omega2  generalized_eta2
    wool          0.049         0.073           0.049             0.073
    tension       0.220         0.261           0.217             0.261
    wool:tension  0.109         0.149           0.106             0.149
    """
    if isinstance(fit, StrataModel):
        return _in_strata(fit._strata, type)
    reason = "Its measures are shares of sums of squares, which only least squares has."
    return _in_one_stratum(least_squares_model(fit, "effect_sizes", reason)._fit, type)


def _sums_of_squares(effects: dict[str, Array], unit: float) -> tuple[Array, Array]:
    """Return each term's SS, in a unit that keeps it from overflowing, and its df. A term with no df has NaN."""
    lengths = np.array([norms(rows)[0] if len(rows) else np.nan for rows in effects.values()])
    return (lengths / unit) ** 2, np.array([len(rows) for rows in effects.values()])


def _without_factor(fit: LeastSquaresFit, place: int) -> LeastSquaresFit:
    """Fit again without one of its absorbed factors."""
    design = fit.design
    frame = fit.frame()
    others = [j for j in range(len(design.absorbed)) if j != place]
    nodes = tuple(design.terms.absorbed[j] for j in others)
    factors = tuple(design.absorbed[j] for j in others)
    codes = tuple(frame.absorbed_codes[j] for j in others)
    design = replace(design.with_terms(replace(design.terms, absorbed=nodes, intercept=not nodes)), absorbed=factors)
    return fit_frame(design, replace(frame, absorbed_codes=codes), Solver(tol=fit.solver.tol))


def _absorbed_share(fit: LeastSquaresFit, kind: int | str, unit: float) -> float:
    """Return the sum of the SS that the absorbed factors would have in the table, over unit²."""
    if not fit.design.absorbed:
        return 0.0
    if type_number(kind) == 1:
        return float((fit.solution.null_lengths[0] / unit) ** 2 - 1)
    if not fit.has_rows or set(absorbed_columns(fit.design)) & source_columns(fit.design).keys():
        warn(
            "eta2 is NaN: it needs the absorbed factors' own sums of squares, and those of types 2 and 3 are known "
            "only from the rows, for factors that are in no other term. Use type=1, or the partial measures."
        )
        return math.nan
    lengths = np.array([_without_factor(fit, place).residual_lengths[0] for place in range(len(fit.design.absorbed))])
    return float(np.sum((lengths / unit) ** 2 - (fit.residual_lengths[0] / unit) ** 2))


def _in_one_stratum(fit: LeastSquaresFit, kind: int | str) -> pd.DataFrame:
    """Measure each term of a fit without strata, where partial ω² = (SS − df·MSE) / (SS + (n − df)·MSE)."""
    effects = term_effects(fit.univariate("effect_sizes()"), kind)
    effects.pop(INTERCEPT, None)
    unit = norms(np.vstack([*effects.values(), fit.solution.residual_factor]))[0]
    with np.errstate(all="ignore"):
        ss, df = _sums_of_squares(effects, unit)
        rss = (fit.residual_lengths[0] / unit) ** 2
        mse = (fit.sigmas[0] / unit) ** 2
        partial = ss / (ss + rss) if fit.df_residual else ss * np.nan
        omega = (ss - df * mse) / (ss + (fit.nobs - df) * mse)
        eta = ss / (1 + _absorbed_share(fit, kind, unit))
    return _table(dict(zip(effects, zip(eta, partial, omega, partial))))


def _in_strata(strata: Strata, kind: int | str) -> pd.DataFrame:
    """Measure each term in the last stratum that has it.

    Partial ω² = (SS − df·MSE) / (SS + RSS + SSₛ + MSₛ), where s is the residual of the first stratum, such as that
    of the subjects. For a term in that stratum, RSS is SSₛ, and is counted once.
    """
    fit = strata.fit.univariate("effect_sizes()")
    tested = _without_trials(of_type(strata, kind))
    parts = [part for stratum in tested for part in (*stratum.effects.values(), stratum.residual_lengths)]
    unit = norms(np.vstack(parts))[0]
    rows = dict.fromkeys(fit.design.terms.labels if type_number(kind) > 1 else (), (np.nan,) * 4)
    with np.errstate(all="ignore"):
        rss = np.array([(stratum.residual_lengths[0] / unit) ** 2 for stratum in tested])
        mse = rss / [stratum.residual_df or np.nan for stratum in tested]
        for k, stratum in enumerate(tested):
            ss, df = _sums_of_squares(stratum.effects, unit)
            partial = ss / (ss + (rss[k] if stratum.residual_df else np.nan))
            omega = (ss - df * mse[k]) / (ss + (rss[k] if k else 0.0) + rss[0] + mse[0])
            for term, *sizes in zip(stratum.effects, ss, partial, omega, ss / (ss + rss.sum())):
                rows.pop(term, None)
                rows[term] = tuple(sizes)
    return _table(rows)


def _without_trials(strata: Strata) -> list[Stratum]:
    """Leave out a last stratum that is only the spread of trials, so that the sizes are those of the cells' means."""
    *others, last = (stratum for stratum in strata.strata if stratum.name != INTERCEPT)
    if not others or last.name != WITHIN or last.effects:
        return [*others, last]
    cells = len(Subjects.of(strata).filled_cells()[1])
    return others if last.dimension == strata.fit.nobs - cells else [*others, last]


def _table(rows: Mapping[str, tuple[float, ...]]) -> pd.DataFrame:
    """Return the table of each term's four measures, of which none is below zero."""
    columns = ["eta2", "partial_eta2", "partial_omega2", "generalized_eta2"]
    return pd.DataFrame(np.maximum(np.reshape(list(rows.values()), (-1, 4)), 0.0), labels(list(rows)), columns)
