"""Functions of a fit. Each is a thin door to the module that does the work."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, TypeAlias, cast

import numpy as np
import pandas as pd

from lmpy.common.errors import LmpyError
from lmpy.common.options import AnovaType, Digits, Label, Level, Names, Rule, checked, is_number, list_of
from lmpy.experiments import StrataModel
from lmpy.inference.side_by_side import ModelTable, StatisticNames, side_by_side
from lmpy.linear_model import LinearModel
from lmpy.means import tukey
from lmpy.means.across_strata import strata_estimator
from lmpy.means.tukey import TukeyHSD
from lmpy.regression import linear_models
from lmpy.typing import ClusterOption, VcovOption
from lmpy.variance import effect_size

_P_VALUES = list_of(Rule(lambda p: is_number(p) and 0 < p < 1, "a p-value"))
StarLevels: TypeAlias = Annotated[
    Sequence[float],
    Rule(lambda x: _P_VALUES.accepts(x) and len(set(x)) == len(x), "different p-values, such as [0.1, 0.05, 0.01]"),
]
# LaTeX has no way to escape a character in the key of a \label.
LatexLabel: TypeAlias = Annotated[
    str,
    Rule(
        lambda x: isinstance(x, str) and bool(re.fullmatch(r"[\w:./+ -]+", x)),
        "made of letters, digits, spaces and :._-+/, such as 'tab:wages'",
    ),
]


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


def _by_heading(
    fits: Sequence[LinearModel | Mapping[str, LinearModel]], names: Sequence[str] | None
) -> dict[str, LinearModel]:
    if len(fits) == 1 and isinstance(by_name := fits[0], Mapping):
        if names is not None:
            raise LmpyError("The keys of a dict of fits are its headings. Leave out names=.")
        fits, names = list(by_name.values()), list(by_name)
    models = linear_models(cast(Sequence[LinearModel], fits), "model_table")
    headings = [f"({i})" for i, _ in enumerate(models, 1)] if names is None else list(map(str, names))
    if not len(set(headings)) == len(headings) == len(models):
        raise LmpyError(f"names must be {len(models)} different headings, one for each fit.")
    return dict(zip(headings, models))


def _for_each_fit(vcov: VcovOption | Sequence[VcovOption], fits: int) -> list[VcovOption]:
    if isinstance(vcov, list | tuple | range) or getattr(vcov, "ndim", None) == 1:
        kinds = list(cast(Sequence[VcovOption], vcov))
        if len(kinds) != fits:
            raise LmpyError(f"A list for vcov must have an entry for each fit: {fits}, not {len(kinds)}.")
        return kinds
    if fits > 1 and hasattr(vcov, "shape"):
        raise LmpyError("A matrix is the covariance of one fit. Give vcov a list, with an entry for each fit.")
    return [cast(VcovOption, vcov)] * fits


@checked
def model_table(
    *fits: LinearModel | Mapping[str, LinearModel],
    names: Sequence[Label] | None = None,
    keep: Names | None = None,
    drop: Names | None = None,
    labels: Mapping[str, str] | None = None,
    statistics: StatisticNames | None = None,
    stars: bool | StarLevels = True,
    conf_int: bool = False,
    level: Level | None = None,
    digits: Digits = 3,
    caption: str | None = None,
    label: LatexLabel | None = None,
    vcov: VcovOption | Sequence[VcovOption] = None,
    cluster: ClusterOption = None,
) -> ModelTable:
    r"""Several fits side by side, to print or to export with `to_markdown`, `to_latex` or `to_html`.

    Parameters
    ----------
    *fits : fits from `lm`, `aov` or `biglm`
        Or one dict of them, whose keys are the headings.
    names : list of str, optional
        The heading of each column.
    keep, drop : str or list of str, optional
        The coefficients to show, in this order, and those to leave out. A term's name stands for all its coefficients.
    labels : dict, optional
        The text to show for a coefficient, a term, a variable, a response or an absorbed factor.
    statistics : str or list of str, optional
        The rows at the foot, named as the columns of `LinearModel.glance`. By default "nobs", "r.squared",
        "adj.r.squared" and "sigma", with "within.r.squared" if a fit absorbs factors.
    stars : bool or list of float
        An estimate gets a star for each of these that its p-value is below. True is [0.05, 0.01, 0.001].
    conf_int : bool
        Whether to show confidence intervals in place of standard errors.
    level : float, optional
        The confidence of those intervals, by default 0.95.
    digits : int
        Decimals.
    caption : str, optional
    label : str, optional
        The key for LaTeX's ``\ref``. It needs a caption.
    vcov, cluster
        As for `LinearModel.vcov`. `vcov` may be a list, with an entry for each fit.

    Returns
    -------
    ModelTable

    Examples
    --------
    >>> from lmpy import datasets, lm, model_table
    >>> whiteside = datasets.load("whiteside")
    >>> fits = {"Pooled": lm("Gas ~ Temp", whiteside), "By period": lm("Gas ~ Insul * Temp", whiteside)}
    >>> model_table(fits, keep="Temp", labels={"Temp": "Temperature"}, statistics="nobs").cells
                     Pooled  By period
    Response            Gas        Gas
    Temperature   -0.290***  -0.393***
                    (0.042)    (0.022)
    Observations         56         56
    """
    models = _by_heading(fits, names)
    kinds = _for_each_fit(vcov, len(models))
    if level is not None and not conf_int:
        raise LmpyError("level is the confidence of intervals. Add conf_int=True, or set the stars' levels in stars=.")
    if label and not caption:
        raise LmpyError("LaTeX numbers only a table that has a caption, so label= needs caption=. Rows take labels=.")
    if isinstance(stars, bool | np.bool_):
        stars = (0.05, 0.01, 0.001) if stars else ()
    return side_by_side(
        {name: (fit._fit, fit._covariance(kind, cluster)) for (name, fit), kind in zip(models.items(), kinds)},
        keep=keep,
        drop=drop,
        labels=labels or {},
        statistics=statistics,
        stars=stars,
        conf_int=conf_int,
        level=level or 0.95,
        digits=digits,
        caption=caption,
        label=label,
    )
