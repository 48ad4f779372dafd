"""`LinearModel`, the fit as users meet it. Each method is a thin door to a function in one of the folders."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, Unpack, cast, overload

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lmpy.common.habits import missing_attribute
from lmpy.common.options import AnovaType, Change, Count, FilePath, Level, Names, Panel, Penalty, Scope, Test, checked
from lmpy.covariance.choice import choose_covariance, names_own_covariance
from lmpy.covariance.clusters import cluster_labels
from lmpy.covariance.covariance import Covariance
from lmpy.covariance.saved import warn_of_cluster_df
from lmpy.design.snapshot import Snapshot
from lmpy.design.vcov import refuse_given_matrix
from lmpy.diagnostics import collinearity, influence
from lmpy.diagnostics.influence import Influence, ResidualType, residuals
from lmpy.fit import components, likelihood, refit
from lmpy.fit.fit import Fit
from lmpy.fit.fitting import warn_of_absorbing
from lmpy.fit.residuals import fitted_and_residuals, on_data_rows
from lmpy.formula.syntax import label
from lmpy.formula.update import updated
from lmpy.inference import broom, coefficients, dummy, prediction
from lmpy.inference.anova_table import AnovaTable
from lmpy.inference.contributions import predict_terms
from lmpy.inference.hypothesis import linear_hypothesis
from lmpy.inference.summary import Summaries, Summary, absorbed_levels, absorbed_lines, call_text, summarise
from lmpy.means.averaging import MeanWeights
from lmpy.means.marginal import MeanType, emmeans
from lmpy.means.results import MarginalMeans
from lmpy.means.trends import emtrends
from lmpy.model import Model
from lmpy.plots import added_variables, drawing, intervals, panels
from lmpy.plots import fit as fitted_lines
from lmpy.plots import terms as partial_residuals
from lmpy.report.fits import fit_report
from lmpy.report.layout import Part
from lmpy.selection import single_terms, stepwise
from lmpy.storage.fits import save_fit
from lmpy.typing import AxesLike, ClusterOption, ColumnLike, Interval, ModelOptions, NewData, TableLike, VcovOption
from lmpy.variance.wald import wald_anova


@checked
class LinearModel(Model):
    """A fitted linear model, from `lm` or `lm_fit`.

    With several responses, a Series below is a DataFrame with a column for each, and `sigma` and `deviance`
    are Series. The annotations are for one response.

    The methods that take `vcov` and `cluster` all take them as `LinearModel.vcov` does.

    Examples
    --------
    >>> from lmpy import datasets, lm
    >>> whiteside = datasets.load("whiteside")
    >>> fit = lm("Gas ~ Insul * Temp", whiteside)
    >>> fit.coef["Temp"].round(4).item(), fit.rank, fit.df_residual
    (-0.3932, 4, 52)
    """

    _is_aov: ClassVar[bool] = False

    def __init__(self, fit: Fit, snapshot: Snapshot, path: pd.DataFrame | None = None) -> None:
        self._fit, self._snapshot, self._path = fit, snapshot, path
        warn_of_absorbing(fit)

    if not TYPE_CHECKING:  # A type checker would take this to mean that any attribute exists.

        def __getattr__(self, name: str) -> object:
            return missing_attribute(self, name, "fit")

    def _report(self, digits: int | None) -> list[Part]:
        absorbed = absorbed_lines(absorbed_levels(self._fit))
        return [*fit_report(self.call, self.coef, digits), *absorbed, *[""] * len(absorbed)]

    @cached_property
    def _default_covariance(self) -> Covariance:
        return choose_covariance(self._fit, None, (), self._snapshot)

    def _covariance(self, vcov: VcovOption = None, cluster: ClusterOption = None) -> Covariance:
        if cluster is None and (vcov is None or names_own_covariance(self._fit, vcov)):
            return self._default_covariance
        clusters = () if cluster is None else cluster_labels(self._fit.frame("cluster="), self._snapshot, cluster)
        return choose_covariance(self._fit, vcov, clusters, self._snapshot)

    def _covariance_for(self, interval: Interval | None) -> Covariance:
        if interval:
            warn_of_cluster_df(self._default_covariance)
        return self._default_covariance

    def save(self, path: FilePath) -> None:
        """Write the fit to a JSON file, for `lmpy.load` in this release or any later one.

        The file holds no rows and no code. If saving fails, any old file stays whole. A fit that cannot predict
        new rows is refused.

        Parameters
        ----------
        path : str or Path

        Examples
        --------
        >>> import tempfile
        >>> import lmpy
        >>> fit = lmpy.lm("Gas ~ Insul * Temp", lmpy.datasets.load("whiteside"))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     fit.save(f"{folder}/gas.json")
        ...     lmpy.load(f"{folder}/gas.json").coef.equals(fit.coef)
        True
        """
        save_fit(Path(path), self._fit, self._default_covariance, self._is_aov)

    # R's components.

    @property
    def coef(self) -> "pd.Series[float]":
        """The coefficients. One is NaN if it is aliased: if the earlier columns of X determine its own."""
        return self._fit.by_response(self._fit.coef[self._fit.design.order], self._fit.shown_names)

    @property
    def resid(self) -> "pd.Series[float]":
        """The residuals, as a Series with the data's index."""
        return self._fit.by_response(*on_data_rows(self._fit, fitted_and_residuals(self._fit, "resid")[1]))

    @property
    def fitted(self) -> "pd.Series[float]":
        """The fitted values, with any offset, as a Series with the data's index."""
        return self._fit.by_response(*on_data_rows(self._fit, fitted_and_residuals(self._fit, "fitted")[0]))

    @property
    def rank(self) -> int:
        """The number of coefficients that are not aliased, counting the effects of any absorbed factors."""
        return self._fit.parameters

    @property
    def df_residual(self) -> int:
        """The residual degrees of freedom, `nobs - rank`."""
        return self._fit.df_residual

    @property
    def sigma(self) -> float:
        """The residual standard error, √(deviance / df_residual)."""
        return self._fit.per_response(self._fit.sigmas)

    @property
    def deviance(self) -> float:
        """The weighted residual sum of squares."""
        return self._fit.per_response(self._fit.residual_lengths**2)

    @property
    def effects(self) -> "pd.Series[float]":
        """Q'y, for X = QR. Each square is a part of y's sum of squares: one for each coefficient, then the rest."""
        return components.effects(self._fit)

    @property
    def assign(self) -> NDArray[np.intp]:
        """For each coefficient, its term's place in `term_labels` from 1. The intercept's is 0."""
        return self._fit.design.assign[self._fit.design.order].copy()

    @property
    def qr(self) -> components.QR:
        """The triangular factor `r`, the `pivot` and the `rank`."""
        return components.qr(self._fit)

    @property
    def xlevels(self) -> dict[str, list[str]]:
        """The levels of each factor."""
        design = self._fit.design
        factors = {text: list(factor.levels) for text, factor in design.factors.items() if not factor.logical}
        return {label(design.terms.variables[text]): levels for text, levels in factors.items()}

    @property
    def term_labels(self) -> list[str]:
        """The terms, in the order that they are fitted."""
        return list(self._fit.design.terms.labels)

    @property
    def call(self) -> str:
        """The call that heads the print-outs."""
        return call_text(self._fit)

    @property
    def loglik(self) -> float:
        """The log-likelihood at its maximum, −n/2·(log(2π·RSS/n) + 1) + Σ log(w)/2."""
        return likelihood.loglik(self._fit)

    @property
    def aic(self) -> float:
        """Akaike's criterion, −2·loglik + 2·(rank + 1). The 1 is for σ."""
        return likelihood.criterion(self._fit, 2)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, −2·loglik + log(n)·(rank + 1)."""
        return likelihood.criterion(self._fit, math.log(self.nobs))

    @property
    def path(self) -> pd.DataFrame | None:
        """The steps that led to a fit returned by `step`."""
        return None if self._path is None else self._path.copy()

    @overload
    def residuals(self, type: Literal["partial"]) -> pd.DataFrame: ...
    @overload
    def residuals(self, type: Literal["working", "response", "deviance", "pearson"] = ...) -> "pd.Series[float]": ...
    def residuals(self, type: ResidualType = "working") -> "pd.Series[float] | pd.DataFrame":
        """The residuals, of one of R's types.

        Parameters
        ----------
        type : {"working", "response", "deviance", "pearson", "partial"}
            The first two are `resid`, and the next two are that times √weight. "partial" is a DataFrame with a
            column for each term: `resid` plus the term's part of `predict(type="terms")`.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.residuals("partial").columns.tolist()
        ['Insul', 'Temp', 'Insul:Temp']
        """
        return residuals(self._fit, type)

    def model_frame(self) -> pd.DataFrame:
        """The variables on the fitted rows. A matrix gives a column for each of its own.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> whiteside = datasets.load("whiteside")
        >>> lm("log(Gas) ~ Insul", whiteside).model_frame().columns.tolist()
        ['log(Gas)', 'Insul']
        """
        return components.model_frame(self._fit)

    def model_matrix(self, newdata: NewData = None) -> pd.DataFrame:
        """X, with a column for each coefficient. Offsets and absorbed factors have no columns.

        Parameters
        ----------
        newdata : table, optional
            Rows to code with the fit's own levels, contrasts and bases; by default, the fitted rows. The result has
            their index. A row that lacks any value that `predict` needs is all NaN.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.model_matrix().shape
        (56, 4)
        >>> fit.model_matrix({"Insul": ["After"], "Temp": [5]})
           (Intercept)  InsulAfter  Temp  InsulAfter:Temp
        0          1.0         1.0   5.0              5.0
        """
        if (new := prediction.Request().read(self._fit, newdata)) is not None:
            return components.new_model_matrix(self._fit.design, new)
        return components.model_matrix(self._fit.design, self._fit.frame("model_matrix()"))

    # Inference.

    def vcov(self, vcov: VcovOption = None, *, cluster: ClusterOption = None) -> pd.DataFrame:
        """The covariance matrix of the coefficients.

        Parameters
        ----------
        vcov : {"iid", "HC0", "HC1", "HC2", "HC3", "HC4"}, newey_west(...) or matrix, optional
            The classical covariance, or a sandwich estimator that is robust to unequal variances. By default it is
            the one given to `lm`; or else "iid" without clusters, and "HC1" with them. Clustered "HC2" is CR2.
            `newey_west` allows for correlation over time. A matrix of your own is matched by its labels, if any.
        cluster : str, list of str, or array-like, optional
            The name of a column, several names for several ways, or a label for each row of the data.
            By default, the clusters given to `lm`, unless `vcov` is "iid", `newey_west` or a matrix.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.vcov("HC3").loc["Temp", "Temp"].round(6).item()
        0.000313
        """
        return coefficients.vcov(self._fit, self._covariance(vcov, cluster))

    def confint(
        self,
        parm: Names | Level | None = None,
        level: Level | None = None,
        *,
        vcov: VcovOption = None,
        cluster: ClusterOption = None,
    ) -> pd.DataFrame:
        """Confidence intervals for the coefficients.

        Parameters
        ----------
        parm : str or list of str, optional
            The coefficients to show. A number here is the level, as in `confint(0.9)`.
        level : float, default 0.95

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.confint().loc["Temp"].round(3).to_dict()
        {'2.5 %': -0.438, '97.5 %': -0.348}
        """
        return coefficients.confint(self._fit, self._covariance(vcov, cluster), level, parm)

    def summary(self, vcov: VcovOption = None, *, cluster: ClusterOption = None, correlation: bool = False) -> Summary:
        """The coefficient table, R² and F test, as a `Summary`; or `Summaries` for several responses.

        Parameters
        ----------
        vcov, cluster : optional
            As in the method `vcov`.
        correlation : bool
            Whether to add the correlations of the estimates, under that covariance.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.summary().coefficients["t value"].round(1).tolist()
        [50.4, -11.8, -17.5, 3.6]
        """
        summaries = Summaries if self._fit.is_multivariate else summarise
        return cast(Summary, summaries(self._fit, self._covariance(vcov, cluster), correlation))

    def anova(
        self, type: AnovaType = 1, *, test: Test | None = None, vcov: VcovOption = None, cluster: ClusterOption = None
    ) -> AnovaTable:
        """The analysis of variance.

        Parameters
        ----------
        type : {1, 2, 3}
            Test each term after those before it; after all that do not contain it; or after all the others,
            with effects that sum to zero whatever the fit's contrasts.
        test : {"Pillai", "Wilks", "Hotelling-Lawley", "Roy", "F"}, optional
            For several responses. Pillai's by default. "F" tests each response by itself, in one long table.
        vcov, cluster : optional
            As in the method `vcov`. With any covariance but the classical one, types 2 and 3 are Wald tests, and
            type 1 is refused.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.anova(type=2).table["F value"].round(1).tolist()
        [318.5, 439.9, 12.9, nan]
        """
        return wald_anova(self._fit, type, test, self._covariance(vcov, cluster))

    def linear_hypothesis(
        self,
        hypothesis: str | ColumnLike,
        rhs: float | ColumnLike | None = None,
        *,
        vcov: VcovOption = None,
        cluster: ClusterOption = None,
    ) -> AnovaTable:
        """The F test of some linear restrictions on the coefficients.

        Parameters
        ----------
        hypothesis : str, list of str, or array-like
            Equations in the coefficients' names, or a matrix L with a row for each restriction.
        rhs : array-like, optional
            With a matrix, the c of Lβ = c. Zero by default.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.linear_hypothesis("InsulAfter:Temp = 0").table["F"].round(2).tolist()
        [nan, 12.89]
        """
        return linear_hypothesis(self._fit, hypothesis, rhs, self._covariance(vcov, cluster))

    def dummy_coef(self) -> dummy.DummyCoef:
        """The coefficients for every level of each term, whatever the contrasts.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.dummy_coef()["Insul:Temp"].round(3).to_dict()
        {'Before': 0.0, 'After': 0.115}
        """
        return dummy.dummy_coef(self._fit)

    def fixef(self) -> "dict[str, pd.Series[float]]":
        """The effects of each factor after the bar, as a Series with the levels for its index.

        A prediction is the sum of its levels' effects and its other terms. The first factor has the intercept in it,
        and each later one has 0 for its first level. Where the levels fall into sets that no rows connect, more are
        set to 0, and effects can be compared only within a set. A level whose rows have no weight is NaN.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("mpg ~ wt | cyl", datasets.load("mtcars"))
        >>> fit.fixef()["cyl"].round(2).to_dict()
        {4: 33.99, 6: 29.74, 8: 27.92}
        """
        return dummy.fixef(self._fit)

    def _predict(self, newdata: NewData, request: prediction.Request) -> object:
        return prediction.predict(self._fit, partial(self._covariance_for, request.interval), newdata, request)

    def _predict_terms(self, newdata: NewData, request: prediction.Request) -> pd.DataFrame:
        return predict_terms(self._fit, partial(self._covariance_for, request.interval), newdata, request)

    def emmeans(
        self,
        specs: Names,
        by: Names | None = None,
        at: Mapping[str, object] | None = None,
        level: Level = 0.95,
        *,
        weights: MeanWeights = "equal",
        type: MeanType = "link",
        vcov: VcovOption = None,
        cluster: ClusterOption = None,
    ) -> MarginalMeans:
        """Estimated marginal means: predictions averaged over the other factors' levels.

        Parameters
        ----------
        specs : str or list of str
            The columns to take the means of; or as in R, "~ a * b | by". "~ 1" gives the overall mean.
        by : str or list of str, optional
            Columns within whose levels the means are listed and compared.
        at : dict, optional
            A value or values for a column, in place of its mean or all its levels.
        weights : {"equal", "proportional", "cells"}
            Of the levels averaged over: equal; as common as they are in all the data; or as common as they are among
            each mean's own rows. In a weighted fit, a row counts as much as its weight.
        type : {"link", "response"}
            "response" undoes a transformation of the response, such as log(y).

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.emmeans("Insul", at={"Temp": 0}).table["emmean"].round(3).tolist()
        [6.854, 4.724]
        """
        covariance = self._covariance(vcov, cluster)
        return emmeans(self._fit, self._fit.solution, covariance, specs, by, at, level, weights, type)

    def emtrends(
        self,
        specs: Names,
        var: str,
        by: Names | None = None,
        at: Mapping[str, object] | None = None,
        level: Level = 0.95,
        *,
        weights: MeanWeights = "equal",
        vcov: VcovOption = None,
        cluster: ClusterOption = None,
    ) -> MarginalMeans:
        """Estimated marginal trends: the slope of each marginal mean in a numeric column.

        Parameters
        ----------
        specs, by, at, weights
            As for `emmeans`. Where the fit is curved, the slope is at the mean of `var` unless `at` gives values.
        var : str
            The column, or a function of it that the formula uses, such as "log(x)". The slope is per day of a date,
            and per second of a datetime or a duration.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.emtrends("Insul", var="Temp").table["Temp.trend"].round(3).tolist()
        [-0.393, -0.278]
        """
        covariance = self._covariance(vcov, cluster)
        return emtrends(self._fit, self._fit.solution, covariance, specs, var, by, at, level, weights)

    # Diagnostics. As in R, rows of zero weight are left out.

    def hatvalues(self) -> "pd.Series[float]":
        """Each row's leverage. They add up to the rank.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.hatvalues().sum().round(6).item()
        4.0
        """
        return Influence(self._fit, "hatvalues()").series(lambda each: each.leverage, fill=0.0)

    def rstandard(self) -> "pd.Series[float]":
        """Each residual over its standard error.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.rstandard().min().round(2).item()
        -3.24
        """
        return Influence(self._fit, "rstandard()").series(lambda each: each.standardized)

    def rstudent(self) -> "pd.Series[float]":
        """As `rstandard`, with σ estimated without the row itself.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.rstudent().min().round(2).item()
        -3.6
        """
        return Influence(self._fit, "rstudent()").series(lambda each: each.studentized)

    def cooks_distance(self) -> "pd.Series[float]":
        """How far leaving each row out would move all the fitted values.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> int(fit.cooks_distance().idxmax())
        54
        """
        return Influence(self._fit, "cooks_distance()").series(lambda each: each.cooks_distance)

    def dffits(self) -> "pd.Series[float]":
        """How far each row moves its own fitted value, in standard errors.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> int(fit.dffits().abs().idxmax())
        54
        """
        return Influence(self._fit, "dffits()").series(lambda each: each.dffits)

    def dfbeta(self) -> pd.DataFrame:
        """How far each row moves each coefficient: its value with the row, less its value without.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> int(fit.dfbeta()["InsulAfter:Temp"].abs().idxmax())
        54
        """
        return Influence(self._fit, "dfbeta()").dfbeta()

    def dfbetas(self) -> pd.DataFrame:
        """How far each row moves each coefficient, in standard errors.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.dfbetas().shape
        (56, 4)
        """
        return Influence(self._fit, "dfbetas()").dfbetas()

    def covratio(self) -> "pd.Series[float]":
        """The determinant of the coefficients' classical covariance without each row, over that with it.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> int(fit.covratio().idxmin())
        54
        """
        return Influence(self._fit, "covratio()").series(lambda each: each.covratio)

    @property
    def press(self) -> float:
        """The weighted sum of squared errors in predicting each row from the others, Σ w·(e / (1 − h))²."""
        return self._fit.per_response(Influence(self._fit, "press").press)

    def vif(self) -> pd.DataFrame:
        """Each term's variance inflation: `GVIF`, `Df` and `GVIF^(1/(2*Df))`.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> mtcars = datasets.load("mtcars")
        >>> lm("mpg ~ wt + factor(cyl)", mtcars).vif()["GVIF"].round(2).tolist()
        [2.58, 2.58]
        """
        return collinearity.vif(self._fit)

    def alias(self) -> pd.DataFrame:
        """A row for each aliased column, with the multiples of the earlier columns that make it up.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> whiteside = datasets.load("whiteside")
        >>> lm("Gas ~ Temp + I(1.8 * Temp + 32)", whiteside).alias()
                            (Intercept)  Temp
        I(1.8 * Temp + 32)         32.0   1.8
        """
        return collinearity.alias(self._fit).iloc[:, self._fit.shown_order(self._fit.solution.kept)]

    def kappa(self, exact: bool = True) -> float:
        """The condition number of √w·X, or LAPACK's quick estimate of it. It is infinite if X is singular.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> round(lm("y ~ x", datasets.load("steel_torrie")).kappa(), 6)
        9.359386
        """
        fit = self._fit.without_absorbed("kappa()", "it depends on their dummies, which are never made")
        return collinearity.kappa(fit.solution, exact)

    # Other models.

    def update(
        self, formula: Change = ". ~ .", data: TableLike | None = None, **options: Unpack[ModelOptions]
    ) -> "LinearModel":
        """Fit again with a changed formula or options, keeping all the rest.

        Parameters
        ----------
        formula : str
            On each side, `.` stands for what was there. So it does after a bar, and without one the absorbed
            factors stay.
        data : table, optional
            Other rows; or the same table, for a column that was added to it after the fit.
        **options
            Any of `lm`'s.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.update(". ~ . - Insul:Temp").formula
        'Gas ~ Insul + Temp'
        """
        terms = updated(self._fit.design.terms, formula)
        return LinearModel(*refit.update(self._fit, self._snapshot, terms, data, options))

    def drop1(
        self, scope: Scope | None = None, *, k: Penalty = 2, vcov: VcovOption = None, cluster: ClusterOption = None
    ) -> AnovaTable:
        """The F test and AIC for dropping each term that no interaction contains, or each in `scope`.

        With a robust or clustered covariance, F is a Wald test.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.drop1().table.index.tolist()
        ['<none>', 'Insul:Temp']
        """
        return single_terms.drop1(self._fit, scope, k, self._covariance(vcov, cluster))

    def add1(
        self,
        scope: Scope,
        data: TableLike | None = None,
        *,
        k: Penalty = 2,
        vcov: VcovOption = None,
        cluster: ClusterOption = None,
    ) -> AnovaTable:
        """The F test and AIC for adding each term of `scope` whose margins the model has.

        `scope` is a larger formula, such as "~ .^2", or a list of terms. `data` is as for `update`.
        With a robust or clustered covariance, F is a Wald test in the larger model.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> mtcars = datasets.load("mtcars")
        >>> lm("mpg ~ wt", mtcars).add1("~ . + hp + qsec").table["AIC"].round(1).tolist()
        [73.2, 63.8, 63.9]
        """

        def covariance_of(fit: Fit) -> Covariance:
            model = self if fit is self._fit else LinearModel(fit, self._snapshot)
            return model._covariance(vcov, cluster)

        return single_terms.add1(self._fit, scope, k, refit.widening(self._fit, self._snapshot, data), covariance_of)

    def step(
        self,
        scope: Scope | None = None,
        data: TableLike | None = None,
        *,
        lower: Scope | None = None,
        direction: Literal["both", "backward", "forward"] | None = None,
        k: Penalty = 2,
    ) -> "LinearModel":
        """Choose a model by AIC, one term at a time. The result's `path` is the table of the steps.

        Parameters
        ----------
        scope, lower : str or list of str, optional
            The largest model to consider, and the terms that must stay.
        data : table, optional
            As for `update`.
        direction : {"both", "backward", "forward"}, optional
            By default "backward", or "both" with a scope.
        k : float
            The penalty for each coefficient: log(n) gives BIC.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> mtcars = datasets.load("mtcars")
        >>> lm("mpg ~ .", mtcars).step().formula
        'mpg ~ wt + qsec + am'
        """
        refit.refuse_robust_without_rows(self._fit, "step()")
        refuse_given_matrix(self._fit.design.specification.vcov)
        widen = refit.widening(self._fit, self._snapshot, data)
        chosen, path = stepwise.step(self._fit, scope, lower, direction, k, widen)
        return type(self)(chosen, self._snapshot, path)

    # Tables, with broom's names.

    def tidy(
        self, conf_int: bool = False, level: Level = 0.95, *, vcov: VcovOption = None, cluster: ClusterOption = None
    ) -> pd.DataFrame:
        """A row for each coefficient.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.tidy().columns.tolist()
        ['term', 'estimate', 'std.error', 'statistic', 'p.value']
        """
        return broom.tidy(self._fit, self._covariance(vcov, cluster), conf_int, level)

    def glance(self) -> pd.DataFrame:
        """One row for the model, or for each of several responses.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.glance()["r.squared"].round(4).item()
        0.9277
        """
        return broom.glance(self._fit, self._covariance())

    def augment(self, newdata: NewData = None) -> pd.DataFrame:
        """The model frame with each row's fit and influence; or `newdata` with `.fitted`.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.augment().columns.tolist()[3:]
        ['.fitted', '.resid', '.hat', '.sigma', '.cooksd', '.std.resid']
        """
        return influence.augment(self._fit) if newdata is None else broom.augment_new(self._fit, newdata)

    # Plots. Each needs matplotlib, draws on `ax` if given one for each panel, and returns the figure.

    def plot(
        self, which: Panel | Sequence[Panel] = (1, 2, 3, 5), *, ax: AxesLike = None, labelled: Count = 3
    ) -> "drawing.Figure":
        """R's diagnostic panels, with the `labelled` most extreme rows named in each.

        `which` picks from: 1, residuals against fitted; 2, normal Q-Q; 3, scale-location; 4, Cook's distance;
        5, residuals against leverage; 6, Cook's distance against leverage.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> len(fit.plot().axes)
        4
        """
        return panels.diagnostics(self._fit, which, labelled, ax)

    def plot_fit(
        self,
        x: Names | None = None,
        by: str | None = None,
        *,
        at: Mapping[str, object] | None = None,
        newdata: NewData = None,
        interval: Interval | None = "confidence",
        level: Level = 0.95,
        weights: float | str | None = None,
        type: MeanType = "link",
        ax: AxesLike = None,
    ) -> "drawing.Figure":
        """The data against the column `x`, with the fitted line and its band for each level of `by`.

        By default those are the first numeric column and the first factor. Any other predictor is averaged
        over as in `emmeans`, and a caption says where it is held.

        Parameters
        ----------
        x : str, or a list of two
            Two numeric columns give a contour plot.
        by : str
            A factor, or a number, which is drawn near its 10%, 50% and 90% points.
        at : dict
            Values to hold other predictors at. For `by` they choose the lines, and for `x` the range.
        newdata : table
            Rows that the lines run on to. If `x` is a time or has a regular step, the line follows each row's own
            values of the columns in `newdata`, so a seasonal fit is one line.
        weights : float or str
            Those of the new observations that a prediction band is for.
        type : {"link", "response"}
            "response" undoes a transformation of the response, as in `emmeans`, so a fit of `log(y)` is drawn in
            the units of y. The line is then like a median of y, and not its mean.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.plot_fit().axes[0].get_xlabel()
        'Temp'
        >>> fit.plot_fit(at={"Insul": "After"}).axes[0].get_title()[:54]
        'Band: 95% confidence interval. Held at Insul = After. '
        >>> fit.update("log(Gas) ~ .").plot_fit(type="response").axes[0].get_ylabel()
        'Gas'
        """
        return fitted_lines.plot_fit(
            self._fit, self._covariance(), x, by, interval, level, ax, weights, at, newdata, type
        )

    def plot_coef(
        self,
        level: Level = 0.95,
        *,
        intercept: bool = False,
        vcov: VcovOption = None,
        cluster: ClusterOption = None,
        ax: AxesLike = None,
    ) -> "drawing.Figure":
        """Each coefficient with its confidence interval.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> len(fit.plot_coef().axes[0].get_yticks())
        3
        """
        return intervals.plot_coefficients(self._fit, self._covariance(vcov, cluster), level, intercept, ax)

    def plot_terms(
        self, terms: Names | None = None, *, residuals: bool = True, level: Level = 0.95, ax: AxesLike = None
    ) -> "drawing.Figure":
        """Each main effect's centred contribution, with its band and the partial residuals.

        Terms in one numeric column, such as `x` and `I(x^2)`, are one curve. `residuals=False` hides the points.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> mtcars = datasets.load("mtcars")
        >>> len(lm("mpg ~ log(wt) + factor(cyl)", mtcars).plot_terms().axes)
        2
        """
        return partial_residuals.plot_terms(self._fit, self._covariance_for("confidence"), terms, level, ax, residuals)

    def plot_added_variables(
        self, terms: Names | None = None, *, labelled: Count = 2, ax: AxesLike = None
    ) -> "drawing.Figure":
        """For each coefficient, the response against its column, with the other columns regressed out of both.

        Parameters
        ----------
        terms : str or list of str, optional
            Terms or coefficients. By default, every coefficient but the intercept and those that are aliased.
        labelled : int
            How many rows to name for their large residuals, and how many for lying far along the x axis.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("mpg ~ wt + hp", datasets.load("mtcars"))
        >>> fit.plot_added_variables().axes[0].get_xlabel()
        'wt | others'
        """
        return added_variables.plot_added_variables(self._fit, terms, labelled, ax)
