"""`aov`, for designed experiments, and the fits that it returns."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, NoReturn, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lmpy.common.errors import LmpyError
from lmpy.common.options import AnovaType, Change, FilePath, Formula, Level, Method, NaAction, Names, Tolerance, checked
from lmpy.design.model_data import read_formula
from lmpy.design.snapshot import Snapshot
from lmpy.experiments.balance import warn_of_layout
from lmpy.experiments.sphericity import Sphericity, sphericity
from lmpy.experiments.strata import Strata, stratify
from lmpy.experiments.tables import AovSummary, describe_fit, describe_strata, summarise_fit, summarise_strata
from lmpy.experiments.within_subjects import follow_up_estimator
from lmpy.fit import refit
from lmpy.fit.fit import Solver
from lmpy.fit.least_squares import LeastSquaresFit, fit_frame
from lmpy.formula.terms import Terms, refuse_absorbed
from lmpy.formula.update import updated
from lmpy.inference.summary import call_text
from lmpy.linear_model import LinearModel
from lmpy.means.averaging import MeanWeights
from lmpy.means.marginal import MeanType, emmeans
from lmpy.means.results import MarginalMeans
from lmpy.means.trends import emtrends
from lmpy.model import Model
from lmpy.report.layout import Part
from lmpy.report.printable import Printable
from lmpy.typing import ClusterOption, ContrastsOption, Env, ModelOptions, NewData, RowOption, TableLike, VcovOption
from lmpy.variance.wald import refuse_sequential

# What to use in place of each attribute of LinearModel that needs a single residual. The rest get ROW_BY_ROW.
INSTEAD = {
    "The tests and residuals are in summary().table.": "deviance df_residual effects glance rank sigma tidy",
    "For estimates with the right standard errors, use emmeans() and its contrasts, or emtrends().": (
        "coef confint dummy_coef fixef linear_hypothesis plot_coef plot_fit plot_terms predict vcov"
    ),
    "Test the terms with summary(), and change them with update(). To compare likelihoods, use lmer.": (
        "add1 aic bic drop1 loglik path step"
    ),
}
ROW_BY_ROW = "For residuals and diagnostics, fit lm with the terms of Error() as ordinary factors."


class NotWithStrata(LmpyError, AttributeError):
    """A request for what only a fit without strata has. As an `AttributeError`, it makes `hasattr` false."""


@checked
class AovModel(LinearModel):
    """A fit from `aov` without `Error()`: a `LinearModel` whose print-out and summary are by term.

    Examples
    --------
    >>> from lmpy import aov, datasets
    >>> fit = aov("Gas ~ Insul * Temp", datasets.load("whiteside"))
    >>> fit.call, fit.df_residual
    ('aov(formula = Gas ~ Insul * Temp)', 52)
    """

    _is_aov = True

    def _report(self, digits: int | None) -> list[Part]:
        return describe_fit(self._fit, self.call, digits)

    @property
    def call(self) -> str:
        """The call that heads the print-out."""
        return call_text(self._fit, "aov")

    def summary(self, vcov: VcovOption = None, *, cluster: ClusterOption = None) -> AovSummary:  # type: ignore[override]
        """Return the classical F test of each term, after those before it. `tidy` tests the coefficients.

        Examples
        --------
        >>> from lmpy import aov, datasets
        >>> fit = aov("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.summary().table["F value"].round(1).tolist()
        [214.2, 439.9, 12.9, nan]
        """
        refuse_sequential(self._covariance(vcov, cluster))
        return summarise_fit(self._fit)

    def update(  # type: ignore[override]
        self, formula: Change = ". ~ .", data: TableLike | None = None, **options: Unpack[ModelOptions]
    ) -> "AovModel | StrataModel":
        """Fit again, as `LinearModel.update` does. The formula may gain an `Error()`.

        Examples
        --------
        >>> from lmpy import aov, datasets
        >>> aov("Gas ~ Insul * Temp", datasets.load("whiteside")).update(". ~ . - Insul:Temp").call
        'aov(formula = Gas ~ Insul + Temp)'
        """
        terms = updated(self._fit.design.terms, formula, allow_strata=True)
        return _model(terms, *refit.update(self._fit, self._snapshot, terms.fixed, data, options))


@checked
class StrataModel(Printable):
    """A fit from `aov` with `Error()`, which has a residual in each stratum.

    It has no single set of coefficients or residuals. Asking for those raises an error that says what to use.

    Examples
    --------
    >>> from lmpy import aov
    >>> scores = {"y": [1, 2, 4, 7, 2, 5], "subject": list("aabbcc"), "time": ["early", "late"] * 3}
    >>> fit = aov("y ~ time + Error(subject)", scores)
    >>> fit.term_labels, fit.nobs
    (['time'], 6)
    """

    def __init__(self, strata: Strata, snapshot: Snapshot) -> None:
        self._strata = strata
        self._snapshot = snapshot

    def _report(self, digits: int | None) -> list[Part]:
        return describe_strata(self._strata, self.call, digits)

    if not TYPE_CHECKING:  # A type checker would take this to mean that any attribute exists.

        def __getattr__(self, name: str) -> object:
            if name.startswith("_") or not hasattr(LinearModel, name):
                raise AttributeError(f"'StrataModel' object has no attribute {name!r}", name=name, obj=self)
            advice = next((text for text, names in INSTEAD.items() if name in names.split()), ROW_BY_ROW)
            raise NotWithStrata(f"A fit with Error() has no {name}, because each stratum is a fit of its own. {advice}")

    @property
    def _fixed(self) -> AovModel:
        """The fit without its strata, for what does not depend on them."""
        return AovModel(self._strata.fit, self._snapshot)

    @property
    def formula(self) -> str:
        """The formula as R writes it, with `.` spelt out."""
        return self._fixed.formula

    @property
    def call(self) -> str:
        """The call that heads the print-out."""
        return self._fixed.call

    @property
    def nobs(self) -> int:
        """The number of rows fitted, without those of zero weight."""
        return self._fixed.nobs

    @property
    def term_labels(self) -> list[str]:
        """The terms outside `Error()`, in the order that they are fitted."""
        return self._fixed.term_labels

    @property
    def xlevels(self) -> dict[str, list[str]]:
        """The levels of each factor in the terms outside `Error()`."""
        return self._fixed.xlevels

    @property
    def assign(self) -> NDArray[np.intp]:
        """For each column of `model_matrix()`, its term's place in `term_labels` from 1. The intercept's is 0."""
        return self._fixed.assign

    def model_frame(self) -> pd.DataFrame:
        """Return the variables on the fitted rows, with those of `Error()`.

        Examples
        --------
        >>> from lmpy import aov
        >>> scores = {"y": [1, 2, 4, 7, 2, 5], "subject": list("aabbcc"), "time": ["early", "late"] * 3}
        >>> aov("y ~ time + Error(subject)", scores).model_frame().columns.tolist()
        ['y', 'time', 'subject']
        """
        fit = self._strata.fit
        design = fit.design.with_terms(self._strata.terms.fixed)
        return AovModel(replace(fit, design=design), self._snapshot).model_frame()

    def model_matrix(self, newdata: NewData = None) -> pd.DataFrame:
        """Return X for the terms outside `Error()`, on the fitted rows or on those of `newdata`.

        Examples
        --------
        >>> from lmpy import aov
        >>> scores = {"y": [1, 2, 4, 7, 2, 5], "subject": list("aabbcc"), "time": ["early", "late"] * 3}
        >>> aov("y ~ time + Error(subject)", scores).model_matrix().columns.tolist()
        ['(Intercept)', 'timelate']
        """
        return self._fixed.model_matrix(newdata)

    def summary(self) -> AovSummary:
        """Test each term after those before it, in each stratum, against that stratum's residual.

        Examples
        --------
        >>> from lmpy import aov
        >>> scores = {"y": [1, 2, 4, 7, 2, 5], "subject": list("aabbcc"), "time": ["early", "late"] * 3}
        >>> aov("y ~ time + Error(subject)", scores).summary().table["Df"].to_dict()
        {('subject', 'Residuals'): 2, ('Within', 'time'): 1, ('Within', 'Residuals'): 2}
        """
        return summarise_strata(self._strata)

    def anova(self, type: AnovaType = 1) -> AovSummary:
        """Return the table of `summary`, with sums of squares of type 1, 2 or 3, as in `LinearModel.anova`.

        The types differ where the groups are of unequal size, or there is a covariate.

        Examples
        --------
        >>> from lmpy import aov, datasets
        >>> fit = aov("uptake ~ Type * factor(conc) + Error(Plant/conc)", datasets.load("co2")[7:])
        >>> fit.anova(type=3).table["Df"].tolist()
        [1, 9, 6, 6, 54]
        """
        return summarise_strata(self._strata, type)

    def save(self, path: FilePath) -> NoReturn:
        """Refuse to save the fit, since its strata need the rows and a file holds none.

        Examples
        --------
        >>> import lmpy
        >>> scores = {"y": [1, 2, 4, 7, 2, 5], "subject": list("aabbcc"), "time": ["early", "late"] * 3}
        >>> lmpy.aov("y ~ time + Error(subject)", scores).save("scores.json")  # doctest: +ELLIPSIS
        Traceback (most recent call last):
        lmpy.common.errors.LmpyError: ... cannot be saved, ...
        """
        raise LmpyError(
            "A fit with Error() cannot be saved, because its strata are worked out from the rows, and a file holds "
            "none. Keep the data and fit again, or keep summary().table."
        )

    def sphericity(self, type: AnovaType = 1) -> Sphericity:
        """Return Mauchly's test of each within-subject term, and its F test with the usual two corrections.

        The F tests are those of `anova` with the same `type`.

        Examples
        --------
        >>> from lmpy import aov
        >>> scores = {"y": [1, 2, 6, 4, 7, 7, 2, 5, 9, 3, 3, 8], "subject": sorted("abcd" * 3), "time": list("xyz" * 4)}
        >>> aov("y ~ time + Error(subject/time)", scores).sphericity().table.index.tolist()
        ['time']
        """
        return sphericity(self._strata, type)

    def emmeans(
        self,
        specs: Names,
        by: Names | None = None,
        at: Mapping[str, object] | None = None,
        level: Level = 0.95,
        *,
        weights: MeanWeights = "equal",
        type: MeanType = "link",
        vcov: Literal["iid"] | None = None,
    ) -> MarginalMeans:
        """Estimate marginal means, as `LinearModel.emmeans` does.

        If every within factor is in `Error(subject/...)` and no subject has two rows in a cell, each mean and contrast
        has its own error, which does not assume sphericity. A subject that lacks a cell is then left out. Otherwise,
        or with `vcov="iid"`, the errors are pooled from the strata, with Satterthwaite's df. Where a factor falls
        in more than one stratum, pooled means are those of `lmer`, with a random intercept for each error term.

        Examples
        --------
        >>> from lmpy import aov
        >>> scores = {"y": [1, 2, 4, 7, 2, 5], "subject": list("aabbcc"), "time": ["early", "late"] * 3}
        >>> aov("y ~ time + Error(subject)", scores).emmeans("time").table["emmean"].round(3).tolist()
        [2.333, 4.667]
        """
        estimator = follow_up_estimator(self._strata, pooled=vcov == "iid")
        return emmeans(*estimator, specs, by, at, level, weights, type)

    def emtrends(
        self,
        specs: Names,
        var: str,
        by: Names | None = None,
        at: Mapping[str, object] | None = None,
        level: Level = 0.95,
        *,
        weights: MeanWeights = "equal",
        vcov: Literal["iid"] | None = None,
    ) -> MarginalMeans:
        """Estimate marginal slopes, as `LinearModel.emtrends` does, with errors and df as in `emmeans`.

        Examples
        --------
        >>> from lmpy import aov
        >>> scores = {"y": [1, 2, 4, 7, 2, 5], "subject": list("aabbcc"), "days": [0, 2] * 3}
        >>> aov("y ~ days + Error(subject)", scores).emtrends("~ 1", var="days").table["days.trend"].round(3).tolist()
        [1.167]
        """
        estimator = follow_up_estimator(self._strata, pooled=vcov == "iid")
        return emtrends(*estimator, specs, var, by, at, level, weights)

    def update(
        self, formula: Change = ". ~ .", data: TableLike | None = None, **options: Unpack[ModelOptions]
    ) -> "AovModel | StrataModel":
        """Fit again, as `LinearModel.update` does. `Error()` stays unless it is subtracted.

        Examples
        --------
        >>> from lmpy import aov
        >>> scores = {"y": [1, 2, 4, 7, 2, 5], "subject": list("aabbcc"), "time": ["early", "late"] * 3}
        >>> aov("y ~ time + Error(subject)", scores).update("log(.) ~ .").formula
        'log(y) ~ time + Error(subject)'
        """
        terms = updated(self._strata.terms, formula, allow_strata=True)
        return _model(terms, *refit.update(self._strata.fit, self._snapshot, terms.fixed, data, options))


def least_squares_model(fit: object, function: str, reason: str) -> LinearModel:
    """Return the model, after refusing anything but least squares. `reason` says why another kind will not do."""
    if isinstance(fit, LinearModel):
        return fit
    why = f" {reason}" if isinstance(fit, Model) else ""
    raise LmpyError(f"{function} takes a fit from lm, aov or biglm, not {type(fit).__name__}.{why}")


def _model(terms: Terms, fit: LeastSquaresFit, snapshot: Snapshot) -> AovModel | StrataModel:
    """Return the model of `terms`, from the fit of `terms.fixed`."""
    refuse_absorbed(terms, "aov has a row for every term, so it absorbs none. To absorb, use lm and its anova().")
    if not terms.error:
        return AovModel(fit, snapshot)
    if fit.design.specification.is_robust:
        raise LmpyError(
            "Error() and vcov= or cluster= are two ways to allow for related rows. Use Error() alone, or leave it out."
        )
    strata = stratify(fit, terms)
    warn_of_layout(strata)
    return StrataModel(strata, snapshot)


@checked
def aov(
    formula: Formula,
    data: TableLike | None = None,
    *,
    subset: RowOption = None,
    weights: RowOption = None,
    offset: RowOption = None,
    contrasts: ContrastsOption = None,
    na_action: NaAction = "omit",
    method: Method = "auto",
    singular_ok: bool = True,
    tol: Tolerance = 1e-7,
    env: Env = None,
    vcov: VcovOption = None,
    cluster: ClusterOption = None,
) -> AovModel | StrataModel:
    """Fit the analysis of variance of a designed experiment.

    `Error()` names the groups of rows that share a random error. Each term is then tested against the variation
    among the units that it was applied to.

    ======================================  ==========================================================
    formula                                 design
    ======================================  ==========================================================
    y ~ block + a * b                       randomised blocks, with one residual
    y ~ a * b + Error(block/a)              a split plot, with a on the whole plots
    y ~ a * b + Error(subject/(a * b))      repeated measures: each subject has every a and b
    y ~ group * time + Error(subject/time)  a mixed design: group is between subjects, and time within
    ======================================  ==========================================================

    A number that is only in `Error()`, such as a subject's id, is a factor.

    Parameters
    ----------
    formula : str
        As for `lm`, with at most one `Error()`.
    data, subset, weights, offset, contrasts, na_action, method, singular_ok, tol, env
        As for `lm`. With `Error()`, the strata are those of √w·(y − offset).
    vcov, cluster
        As for `lm`, and only without `Error()`.

    Returns
    -------
    AovModel or StrataModel
        The first, which is a `LinearModel`, if there is no `Error()`.

    Examples
    --------
    >>> from lmpy import aov
    >>> scores = {"y": [1, 2, 4, 7, 2, 5], "subject": [1, 1, 2, 2, 3, 3], "time": ["early", "late"] * 3}
    >>> aov("y ~ time + Error(subject)", scores).summary().table.loc["Within"].round(3)
               Df  Sum Sq  Mean Sq  F value  Pr(>F)
    term
    time        1   8.167    8.167    12.25   0.073
    Residuals   2   1.333    0.667      NaN     NaN
    """
    terms, model_data = read_formula(formula, data)
    design, frame, snapshot = model_data.prepare(
        terms.fixed,
        subset=subset,
        weights=weights,
        offset=offset,
        contrasts=contrasts,
        na_action=na_action,
        env=env,
        vcov=vcov,
        cluster=cluster,
    )
    return _model(terms, fit_frame(design, frame, Solver(method, tol, singular_ok)), snapshot)
