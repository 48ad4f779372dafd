"""`Model`, the fit as users meet it, with what is true of any kind. Each method is a short call into a folder."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeAlias, Unpack, overload

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lmpy.common.errors import LmpyError, NoSuchAttribute, warn
from lmpy.common.habits import advice, missing_attribute
from lmpy.common.options import Change, Level, Names, Penalty, Scope, Test, checked
from lmpy.covariance.choice import choose_covariance, names_own_covariance
from lmpy.covariance.clusters import cluster_labels
from lmpy.covariance.covariance import Covariance
from lmpy.covariance.saved import warn_of_cluster_df
from lmpy.design.snapshot import Snapshot
from lmpy.design.vcov import refuse_given_matrix
from lmpy.diagnostics import collinearity
from lmpy.fit import components, refit
from lmpy.fit.fit import Fit, warn_of_absorbing
from lmpy.formula.syntax import Call, Name, Node, label
from lmpy.formula.update import updated
from lmpy.inference import broom, coefficients, dummy, prediction
from lmpy.inference.anova_table import AnovaTable
from lmpy.inference.hypothesis import linear_hypothesis
from lmpy.inference.prediction import PredictionOptions
from lmpy.inference.summary import call_text
from lmpy.means.averaging import MeanWeights
from lmpy.means.marginal import MeanType, emmeans
from lmpy.means.results import MarginalMeans
from lmpy.means.trends import emtrends
from lmpy.plots import drawing, intervals
from lmpy.plots import fit as fitted_lines
from lmpy.plots.lines import FitPlot
from lmpy.report.printable import Printable
from lmpy.selection import single_terms, stepwise
from lmpy.typing import (
    AxesLike,
    ClusterOption,
    ColumnLike,
    Interval,
    ModelOptions,
    NewData,
    RowOption,
    TableLike,
    VcovOption,
)
from lmpy.variance.by_model import compare

PredictionType: TypeAlias = Literal["response", "terms"]


def _is_transformed(response: Node) -> bool:
    """Return whether a response is more than a column, or several columns side by side."""
    if isinstance(response, Call) and response.function in ("cbind", "I", "("):
        return any(map(_is_transformed, response.children))
    return not isinstance(response, Name)


@checked
class Regression(Printable):
    """A fit that has a formula and can predict, though like a local one it may have no one set of coefficients."""

    _fit: Fit

    @abstractmethod
    def _predict(self, newdata: NewData, request: PredictionOptions) -> Any: ...

    def _predict_terms(self, newdata: NewData, request: PredictionOptions) -> pd.DataFrame:
        raise LmpyError('type="terms" needs one set of coefficients for all the rows, as lm and biglm have.')

    @property
    def formula(self) -> str:
        """The formula as R writes it, with `.` spelt out."""
        return self._fit.design.terms.text

    @property
    def nobs(self) -> int:
        """The number of rows fitted, without those of zero weight."""
        return self._fit.nobs

    @overload
    def predict(self, newdata: NewData = None) -> "pd.Series[float]": ...
    @overload
    def predict(
        self,
        newdata: NewData = None,
        interval: Interval | None = None,
        level: Level = 0.95,
        se_fit: bool = False,
        weights: float | RowOption = None,
        *,
        type: PredictionType | None = None,
    ) -> pd.DataFrame: ...
    def predict(
        self,
        newdata: NewData = None,
        interval: Interval | None = None,
        level: Level = 0.95,
        se_fit: bool = False,
        weights: float | RowOption = None,
        *,
        type: PredictionType | None = None,
    ) -> "pd.Series[float] | pd.DataFrame":
        """Predict each row. A row with a missing value, or that is not estimable, gets NaN.

        They are on the scale of the formula's left side, as in R: a fit of `log(y)` predicts log(y). `np.exp` of
        `fit`, `lwr` and `upr` gives a median of y and its interval.

        Parameters
        ----------
        newdata : table or list of dicts, optional
            By default, the fitted rows.
        interval : {"confidence", "prediction"}, optional
            For the mean at each row, or for a new observation there.
        level : float
        se_fit : bool
            Whether to give the standard error of the mean.
        weights : float, str or array-like, optional
            Those of the new observations, for prediction intervals. By default, the fit's own expression is evaluated
            on the new rows. Where it cannot be, the weight is 1, with a warning.
        type : {"response", "terms"}, optional
            "response" gives the same as the default. Unlike in `emmeans` and `plot_fit`, it does not undo a
            transformation of the response, and it warns if there is one.
            "terms" splits each prediction into a column for each term, centred at its mean over the fitted rows.
            They add up to it with the result's `attrs["constant"]`, any offset, and any absorbed effects, centred too.

        Returns
        -------
        Series, or a DataFrame of `fit`, `lwr`, `upr` and `se_fit` as asked. For terms, each of those has a column
        for each term.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.predict({"Insul": ["After"], "Temp": [5]}, interval="prediction").round(2)
            fit   lwr   upr
        0  3.33  2.67  3.99
        >>> fit.predict({"Insul": ["After"], "Temp": [5]}, type="terms").round(2)
           Insul  Temp  Insul:Temp
        0  -0.99 -0.05         0.3
        """
        response = self._fit.design.terms.response
        if type == "response" and response and _is_transformed(response):
            warn(
                f'predict(type="response") gives {response.text}, as in R. It does not undo the transformation, as '
                "emmeans and plot_fit do. For the original units, apply the inverse to the predictions and their "
                f"limits, such as np.exp for log. For {response.text} without this warning, leave out type=."
            )
        elif type == "response" and isinstance(response, Name) and self._fit.scale_name:
            raise LmpyError(f"This model predicts on the {self._fit.scale_name} scale. Leave out type=.")
        predict = self._predict_terms if type == "terms" else self._predict
        return predict(newdata, PredictionOptions(interval, level, se_fit, weights))


@checked
class Model(Regression):
    """A fitted model with coefficients. It has what is true of any such model, and `LinearModel` is one kind.

    The methods that take `vcov` and `cluster` all take them as `Model.vcov` does.

    Examples
    --------
    >>> import lmpy
    >>> isinstance(lmpy.lm("Gas ~ Temp", lmpy.datasets.load("whiteside")), lmpy.Model)
    True
    """

    # Why other kinds of model lack what this kind adds, to follow "which".
    _assumption: ClassVar[str] = "is for another kind of model"
    _fit_plot: ClassVar[type[FitPlot]] = FitPlot

    def __init__(self, fit: Fit, snapshot: Snapshot, path: pd.DataFrame | None = None) -> None:
        self._fit = fit
        self._snapshot = snapshot
        self._path = path
        self._warn_of_fit()

    def _warn_of_fit(self) -> None:
        """Give any warnings that the fit deserves."""
        warn_of_absorbing(self._fit)

    if not TYPE_CHECKING:  # A type checker would take this to mean that any attribute exists.

        def __getattr__(self, name: str) -> object:
            if not name.startswith("_") and not hasattr(type(self), name) and not advice("attribute", name):
                for kind in Model.__subclasses__():
                    if hasattr(kind, name):
                        raise NoSuchAttribute(f"A {type(self).__name__} has no {name}, which {kind._assumption}.")
            return missing_attribute(self, name, "fit")

    # What each kind of model must supply. It may add options.

    @abstractmethod
    def summary(self) -> Printable:
        """Return the tests of the coefficients, with the statistics of the whole model.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> lm("Gas ~ Temp", datasets.load("whiteside")).summary().coefficients.shape
        (2, 4)
        """

    @abstractmethod
    def anova(self) -> AnovaTable:
        """Return a test of each term.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> lm("Gas ~ Temp", datasets.load("whiteside")).anova().table["Df"].tolist()
        [1, 54]
        """

    @abstractmethod
    def glance(self) -> pd.DataFrame:
        """Return the statistics of the whole model as a row of a table.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> lm("Gas ~ Temp", datasets.load("whiteside")).glance()["nobs"].item()
        56
        """

    def _compares_with(self, other: "Model") -> bool:
        """Return whether `_compare` can take the other model. By default it must be fitted in the same way."""
        return type(other._fit) is type(self._fit)

    def _check_selection(self, purpose: str) -> None:
        """Raise an error if this kind of model cannot have its terms chosen by AIC."""

    def _compare(
        self, models: Sequence["Model"], test: Test | None, vcov: VcovOption, cluster: ClusterOption
    ) -> AnovaTable:
        """Return the table of `lmpy.anova` for several models of this kind. By default it compares deviances."""
        return compare([model._fit for model in models], test, lambda i: models[i]._covariance(vcov, cluster))

    # The covariance of the coefficients.

    @cached_property
    def _default_covariance(self) -> Covariance:
        """The covariance that the model was fitted with."""
        return choose_covariance(self._fit, None, (), self._snapshot)

    def _covariance(self, vcov: VcovOption = None, cluster: ClusterOption = None) -> Covariance:
        """Return the covariance that these options ask for, which by default is the model's own."""
        if cluster is None and (vcov is None or names_own_covariance(self._fit, vcov)):
            return self._default_covariance
        clusters = () if cluster is None else cluster_labels(self._fit.frame("cluster="), self._snapshot, cluster)
        return choose_covariance(self._fit, vcov, clusters, self._snapshot)

    def _covariance_for(self, interval: Interval | None) -> Covariance:
        """Return the model's own covariance for predictions, with any warning that an interval calls for."""
        if interval:
            warn_of_cluster_df(self._default_covariance)
        return self._default_covariance

    def _statistics(self, covariance: Covariance) -> dict[str, Any]:
        """Return the statistics of the whole model, under broom's names. A kind of model may add its own."""
        return broom.statistics(self._fit)

    @property
    def _foot(self) -> tuple[str, ...]:
        """The statistics that `model_table` shows by default, if the model has them."""
        return ("nobs", "r.squared", "adj.r.squared", "within.r.squared", "sigma")

    @property
    def _table_notes(self) -> tuple[str, ...]:
        """What a reader of `model_table` must be told of this kind of model."""
        return ()

    # R's components.

    @property
    def coef(self) -> "pd.Series[float]":
        """The coefficients. One is NaN if it is aliased: if the earlier columns of X determine its own."""
        return self._fit.by_response(self._fit.coef[self._fit.design.order], self._fit.shown_names)

    @property
    def rank(self) -> int:
        """The number of coefficients that are not aliased, counting the effects of any absorbed factors."""
        return self._fit.parameters

    @property
    def df_residual(self) -> int:
        """The residual degrees of freedom, `nobs - rank`."""
        return self._fit.df_residual

    @property
    def deviance(self) -> float:
        """The deviance, which for least squares is the weighted residual sum of squares."""
        return self._fit.per_response(self._fit.deviances)

    @property
    def assign(self) -> NDArray[np.intp]:
        """For each coefficient, its term's place in `term_labels` from 1. The intercept's is 0."""
        return self._fit.design.assign[self._fit.design.order].copy()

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
        """The log-likelihood at its maximum."""
        return float(self._fit.univariate("The likelihood").logliks[0])

    @property
    def aic(self) -> float:
        """Akaike's criterion, −2·loglik + 2 × the number of parameters, among which σ counts."""
        return float(self._fit.univariate("The likelihood").criterion(2)[0])

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, −2·loglik + log(n) × the number of parameters."""
        return float(self._fit.univariate("The likelihood").criterion(math.log(self.nobs))[0])

    @property
    def path(self) -> pd.DataFrame | None:
        """The steps that led to a fit returned by `step`."""
        return None if self._path is None else self._path.copy()

    def model_frame(self) -> pd.DataFrame:
        """Return the variables on the fitted rows. A matrix gives a column for each of its own.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> whiteside = datasets.load("whiteside")
        >>> lm("log(Gas) ~ Insul", whiteside).model_frame().columns.tolist()
        ['log(Gas)', 'Insul']
        """
        return components.model_frame(self._fit)

    def model_matrix(self, newdata: NewData = None) -> pd.DataFrame:
        """Return X, with a column for each coefficient. Offsets and absorbed factors have no columns.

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
        new = PredictionOptions().read(self._fit, newdata)
        if new is not None:
            return components.new_model_matrix(self._fit.design, new)
        return components.model_matrix(self._fit.design, self._fit.frame("model_matrix()"))

    # Inference.

    def vcov(self, vcov: VcovOption = None, *, cluster: ClusterOption = None) -> pd.DataFrame:
        """Return the covariance matrix of the coefficients.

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
        """Return confidence intervals for the coefficients.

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

    def linear_hypothesis(
        self,
        hypothesis: str | ColumnLike,
        rhs: float | ColumnLike | None = None,
        *,
        vcov: VcovOption = None,
        cluster: ClusterOption = None,
    ) -> AnovaTable:
        """Return the Wald test of some linear restrictions on the coefficients: F, or χ² if the dispersion is known.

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
        """Return the coefficients for every level of each term, whatever the contrasts.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.dummy_coef()["Insul:Temp"].round(3).to_dict()
        {'Before': 0.0, 'After': 0.115}
        """
        coefficients.refuse_diverging(self._fit, "dummy_coef()")
        return dummy.dummy_coef(self._fit)

    def alias(self) -> pd.DataFrame:
        """Return a row for each aliased column, with the multiples of the earlier columns that make it up.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> whiteside = datasets.load("whiteside")
        >>> lm("Gas ~ Temp + I(1.8 * Temp + 32)", whiteside).alias()
                            (Intercept)  Temp
        I(1.8 * Temp + 32)         32.0   1.8
        """
        coefficients.refuse_diverging(self._fit, "alias()")
        return collinearity.alias(self._fit).iloc[:, self._fit.shown_order(self._fit.solution.kept)]

    def _predict(self, newdata: NewData, request: prediction.PredictionOptions) -> object:
        return prediction.predict(self._fit, partial(self._covariance_for, request.interval), newdata, request)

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
        """Return estimated marginal means: predictions averaged over the other factors' levels.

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
            "response" undoes a transformation of the response, such as log(y). For a `glm` it gives probabilities or
            rates, whose contrasts are odds or rate ratios. With a link, an offset is set to 0, so rates are per unit
            of exposure, unless `at` gives the exposure.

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
        """Return estimated marginal trends: the slope of each marginal mean in a numeric column.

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

    def tidy(
        self,
        conf_int: bool = False,
        level: Level = 0.95,
        *,
        exponentiate: bool = False,
        vcov: VcovOption = None,
        cluster: ClusterOption = None,
    ) -> pd.DataFrame:
        """Return a table with a row for each coefficient, under broom's names.

        Parameters
        ----------
        conf_int : bool
            Whether to add the limits estimate ± t × std.error, which agree with the p-values.
        level : float
        exponentiate : bool
            Whether to give exp() of the estimates and limits: odds ratios for the logit link, and ratios of rates or
            means for the log link or a response of `log(y)`. As in broom, `std.error` stays that of the coefficient.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.tidy().columns.tolist()
        ['term', 'estimate', 'std.error', 'statistic', 'p.value']
        """
        return broom.tidy(self._fit, self._covariance(vcov, cluster), conf_int, level, exponentiate)

    # Other models.

    def update(self, formula: Change = ". ~ .", data: TableLike | None = None, **options: Unpack[ModelOptions]) -> Self:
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
        return type(self)(*refit.update(self._fit, self._snapshot, terms, data, options))

    def drop1(
        self, scope: Scope | None = None, *, k: Penalty = 2, vcov: VcovOption = None, cluster: ClusterOption = None
    ) -> AnovaTable:
        """Return the test and AIC for dropping each term that no interaction contains, or each in `scope`.

        The test is F, or χ² if the dispersion is known. With a robust or clustered covariance, it is a Wald test.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.drop1().table.index.tolist()
        ['<none>', 'Insul:Temp']
        """
        self._check_selection("drop1()")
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
        """Return the test and AIC for adding each term of `scope` whose margins the model has.

        `scope` is a larger formula, such as "~ .^2", or a list of terms. `data` is as for `update`.
        The tests are as in `drop1`, with the dispersion or the robust covariance of the larger model.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> mtcars = datasets.load("mtcars")
        >>> lm("mpg ~ wt", mtcars).add1("~ . + hp + qsec").table["AIC"].round(1).tolist()
        [73.2, 63.8, 63.9]
        """
        self._check_selection("add1()")

        def covariance_of(fit: Fit) -> Covariance:
            model = self if fit is self._fit else type(self)(fit, self._snapshot)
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
    ) -> Self:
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
        self._check_selection("step()")
        refit.refuse_robust_without_rows(self._fit, "step()")
        refuse_given_matrix(self._fit.design.specification.vcov)
        widen = refit.widening(self._fit, self._snapshot, data)
        chosen, path = stepwise.step(self._fit, scope, lower, direction, k, widen)
        return type(self)(chosen, self._snapshot, path)

    # Plots. Each needs matplotlib, draws on `ax` if given one for each panel, and returns the figure.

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
        type: MeanType | None = None,
        ax: AxesLike = None,
    ) -> "drawing.Figure":
        """Draw the data against the column `x`, with the fitted line and its band for each level of `by`.

        By default those are the first numeric column and the first factor. Any other predictor is averaged
        over as in `emmeans`, and a caption says where it is held. For a mixed model the line is the population's, and
        faint lines show a fixed sample of the groups.

        Parameters
        ----------
        x : str, or a list of two
            A column, or a term of one column such as "log(wt)". Two numeric columns give a contour plot.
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
            the units of y. The line is then like a median of y, and not its mean. By default an `lm` is drawn on the
            scale that was fitted, and a `glm` on the response's, with counts per unit of exposure.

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
            self._fit, self._covariance(), x, by, interval, level, ax, weights, at, newdata, type, self._fit_plot
        )

    def plot_coef(
        self,
        level: Level = 0.95,
        *,
        keep: Names | None = None,
        drop: Names | None = None,
        intercept: bool = False,
        exponentiate: bool = False,
        vcov: VcovOption = None,
        cluster: ClusterOption = None,
        ax: AxesLike = None,
    ) -> "drawing.Figure":
        """Draw each coefficient with its confidence interval.

        `keep` names the coefficients or terms to draw, in its order, and `drop` those to leave out, as in
        `model_table`. `exponentiate=True` draws ratios, as `tidy` gives them, on a log axis with a line at 1.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> len(fit.plot_coef().axes[0].get_yticks())
        3
        """
        if exponentiate:
            coefficients.check_exponentiate(self._fit)
        covariance = self._covariance(vcov, cluster)
        return intervals.plot_coefficients(self._fit, covariance, level, intercept, ax, exponentiate, keep, drop)
