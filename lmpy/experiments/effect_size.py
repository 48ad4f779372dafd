"""Effect sizes: each term's sum of squares as a share of some total. The measures differ in the total.

| measure        | the total is                                                     |
|----------------|------------------------------------------------------------------|
| η²             | every sum of squares in the table                                |
| partial η²     | the term's, and that of the residuals that it is tested against  |
| generalized η² | the term's, and that of the residuals of every stratum           |

Partial ω² estimates the share in the population, and so takes away the df·MSE that a term would get by chance.
Tension has SS = 2034 on 2 df, beside a residual SS of 6748 on 50 df. So its partial η² is 2034 / (2034 + 6748):

>>> from lmpy import datasets, lm
>>> fit = lm("breaks ~ wool + tension", datasets.load("warpbreaks"))._fit
>>> effect_sizes(fit, 1).loc["tension"].round(3).tolist()
[0.22, 0.232, 0.195, 0.232]
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from lmpy.common.blas import Array, norms
from lmpy.common.errors import warn
from lmpy.data.labels import labels
from lmpy.design.data_summary import source_columns
from lmpy.design.recode import absorbed_columns
from lmpy.experiments.strata import INTERCEPT, WITHIN, Strata, Stratum
from lmpy.experiments.subjects import Subjects
from lmpy.experiments.tables import of_type
from lmpy.fit.fit import Solver
from lmpy.fit.least_squares import LeastSquaresFit, fit_frame
from lmpy.variance.by_term import term_effects, type_number


def _sums_of_squares(effects: dict[str, Array], unit: float) -> tuple[Array, Array]:
    """Each term's SS, in a unit that keeps it from overflowing, and its df. A term with no df has NaN."""
    lengths = np.array([norms(each)[0] if len(each) else np.nan for each in effects.values()])
    return (lengths / unit) ** 2, np.array([len(each) for each in effects.values()])


def _without_factor(fit: LeastSquaresFit, place: int) -> LeastSquaresFit:
    """The fit without one of its absorbed factors."""
    design, frame = fit.design, fit.frame()
    others = [j for j in range(len(design.absorbed)) if j != place]
    nodes, factors = tuple(design.terms.absorbed[j] for j in others), tuple(design.absorbed[j] for j in others)
    codes = tuple(frame.absorbed_codes[j] for j in others)
    design = replace(design.with_terms(replace(design.terms, absorbed=nodes, intercept=not nodes)), absorbed=factors)
    return fit_frame(design, replace(frame, absorbed_codes=codes), Solver(tol=fit.solver.tol))


def _absorbed_share(fit: LeastSquaresFit, kind: int | str, unit: float) -> float:
    """The sum of the SS that the absorbed factors would have in the table, over unit²."""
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


def effect_sizes(fit: LeastSquaresFit, kind: int | str) -> pd.DataFrame:
    """With one stratum, partial ω² = (SS − df·MSE) / (SS + (n − df)·MSE)."""
    effects = term_effects(fit.univariate("effect_sizes()"), kind)
    effects.pop(INTERCEPT, None)
    unit = norms(np.vstack([*effects.values(), fit.solution.residual_factor]))[0]
    with np.errstate(all="ignore"):
        ss, df = _sums_of_squares(effects, unit)
        rss, mse = (fit.residual_lengths[0] / unit) ** 2, (fit.sigmas[0] / unit) ** 2
        partial = ss / (ss + rss) if fit.df_residual else ss * np.nan
        omega = (ss - df * mse) / (ss + (fit.nobs - df) * mse)
        eta = ss / (1 + _absorbed_share(fit, kind, unit))
    return _table(dict(zip(effects, zip(eta, partial, omega, partial))))


def effect_sizes_in_strata(strata: Strata, kind: int | str) -> pd.DataFrame:
    """Each term is measured in the last stratum that has it.

    Partial ω² = (SS − df·MSE) / (SS + RSS + SSₛ + MSₛ), where s is the residual of the first stratum, such as that
    of the subjects. For a term in that stratum, RSS is SSₛ, and is counted once.
    """
    fit = strata.fit.univariate("effect_sizes()")
    tested = _without_trials(of_type(strata, kind))
    parts = [part for each in tested for part in (*each.effects.values(), each.residual_lengths)]
    unit = norms(np.vstack(parts))[0]
    rows = dict.fromkeys(fit.design.terms.labels if type_number(kind) > 1 else (), (np.nan,) * 4)
    with np.errstate(all="ignore"):
        rss = np.array([(each.residual_lengths[0] / unit) ** 2 for each in tested])
        mse = rss / [each.residual_df or np.nan for each in tested]
        for k, each in enumerate(tested):
            ss, df = _sums_of_squares(each.effects, unit)
            partial = ss / (ss + (rss[k] if each.residual_df else np.nan))
            omega = (ss - df * mse[k]) / (ss + (rss[k] if k else 0.0) + rss[0] + mse[0])
            for term, *sizes in zip(each.effects, ss, partial, omega, ss / (ss + rss.sum())):
                rows.pop(term, None)
                rows[term] = tuple(sizes)
    return _table(rows)


def _without_trials(strata: Strata) -> list[Stratum]:
    """Leave out a last stratum that is only the spread of trials, so that the sizes are those of the cells' means."""
    *others, last = (each for each in strata.strata if each.name != INTERCEPT)
    if not others or last.name != WITHIN or last.effects:
        return [*others, last]
    cells = len(Subjects.of(strata).filled_cells()[1])
    return others if last.dimension == strata.fit.nobs - cells else [*others, last]


def _table(rows: Mapping[str, tuple[float, ...]]) -> pd.DataFrame:
    columns = ["eta2", "partial_eta2", "partial_omega2", "generalized_eta2"]
    return pd.DataFrame(np.maximum(np.reshape(list(rows.values()), (-1, 4)), 0.0), labels(list(rows)), columns)
