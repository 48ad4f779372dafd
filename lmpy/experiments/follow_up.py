"""Functions of a fit. Each is a thin door to the module that does the work."""

import pandas as pd

from lmpy.common.errors import LmpyError
from lmpy.common.options import AnovaType, Level, Names, checked
from lmpy.experiments import effect_size, tukey
from lmpy.experiments.across_strata import strata_estimator
from lmpy.experiments.model import StrataModel
from lmpy.experiments.tukey import TukeyHSD
from lmpy.linear_model import LinearModel


def _linear_model(fit: object, function: str) -> LinearModel:
    if not isinstance(fit, LinearModel):
        raise LmpyError(f"{function} takes a fit from lm, aov or biglm, not {type(fit).__name__}.")
    return fit


@checked
def effect_sizes(fit: LinearModel | StrataModel, type: AnovaType = 1) -> pd.DataFrame:
    """The share of the variation that each term explains, as R's effectsize package defines it.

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
        return effect_size.effect_sizes_in_strata(fit._strata, type)
    return effect_size.effect_sizes(_linear_model(fit, "effect_sizes")._fit, type)


@checked
def tukey_hsd(fit: LinearModel | StrataModel, which: Names | None = None, level: Level = 0.95) -> TukeyHSD:
    """Compare every pair of a term's levels, with intervals and p-values that allow for the number of pairs.

    It equals R's `TukeyHSD` in one-way and balanced designs. It always compares marginal means, so unlike R's, its
    answer does not depend on the order of the terms. It uses the fit's own covariance, or the pooled
    errors of its strata, which assume sphericity.

    Parameters
    ----------
    fit : a fit from `lm`, `aov` or `biglm`
    which : str or list of str, optional
        The terms, such as "a" or "a:b". By default, all that are made of factors alone.
    level : float
        The confidence that all the intervals of a term hold at once.

    Returns
    -------
    TukeyHSD

    Examples
    --------
    >>> import lmpy
    >>> fit = lmpy.lm("breaks ~ wool + tension", lmpy.datasets.load("warpbreaks"))
    >>> lmpy.tukey_hsd(fit, "tension").table.round(3)
                          diff     lwr    upr  p adj
    term    comparison
    tension M-L        -10.000 -19.353 -0.647  0.034
            H-L        -14.722 -24.076 -5.369  0.001
            H-M         -4.722 -14.076  4.631  0.447
    """
    if isinstance(fit, StrataModel):
        fixed = fit._strata.fit.univariate("tukey_hsd()")
        return tukey.tukey_hsd(fixed, *strata_estimator(fit._strata), fit.call, which, level)
    model = _linear_model(fit, "tukey_hsd")
    return tukey.tukey_hsd(model._fit, model._fit.solution, model._covariance(), model.call, which, level)
