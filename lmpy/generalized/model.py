"""`glm`, and `GeneralizedLinearModel`, which adds to `Model` what is true of a family and a link."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self, Unpack, cast, overload

import pandas as pd

from lmpy.common.errors import LmpyError
from lmpy.common.options import (
    AnovaType,
    Change,
    Count,
    FilePath,
    Formula,
    Level,
    NaAction,
    Names,
    Panel,
    Test,
    Tolerance,
    checked,
)
from lmpy.covariance.covariance import Covariance
from lmpy.data.table import to_pandas
from lmpy.design.model_data import read_formula
from lmpy.diagnostics import collinearity
from lmpy.diagnostics.influence import ResidualType
from lmpy.fit import refit
from lmpy.fit.fit import Solver
from lmpy.formula.update import updated
from lmpy.generalized import checks, deviance, plots, profile, summary
from lmpy.generalized.families import FamilyName, LinkName, family_named
from lmpy.generalized.fit import GeneralizedFit, fit_generalized, warn_of_separation
from lmpy.generalized.prediction import predict
from lmpy.generalized.profile import IntervalMethod
from lmpy.generalized.residuals import Residuals
from lmpy.generalized.response import read_response
from lmpy.generalized.storage import save_generalized
from lmpy.generalized.summary import GeneralizedSummary
from lmpy.inference import dummy
from lmpy.inference.anova_table import AnovaTable
from lmpy.inference.coefficients import refuse_diverging
from lmpy.inference.prediction import PredictionOptions
from lmpy.model import Model
from lmpy.plots import drawing
from lmpy.report.layout import Part
from lmpy.typing import (
    AxesLike,
    ClusterOption,
    ContrastsOption,
    Env,
    Interval,
    ModelOptions,
    NewData,
    RowOption,
    TableLike,
    VcovOption,
)
from lmpy.variance.wald import wald_anova


@checked
class GeneralizedLinearModel(Model):
    """A fitted generalised linear model, from `glm`. Its coefficients are on the scale of the link.

    The methods that take `vcov` and `cluster` all take them as `Model.vcov` does.

    Examples
    --------
    >>> from lmpy import datasets, glm
    >>> fit = glm("am ~ wt", datasets.load("mtcars"), "binomial")
    >>> fit.family, fit.link, round(fit.null_deviance - fit.deviance, 2)
    ('binomial', 'logit', 24.05)
    """

    _fit: GeneralizedFit
    _assumption = "is for a fit with a family, as from glm"

    def _warn_of_fit(self) -> None:
        fit = self._fit
        if fit.diverging.any():
            warn_of_separation(fit)
        else:
            super()._warn_of_fit()
        if fit.has_rows:
            checks.warn_of_bias(fit)
            if not fit.design.specification.is_robust:
                checks.warn_of_overdispersion(fit)

    def _report(self, digits: int | None) -> list[Part]:
        return summary.fit_report(self._fit, self.coef, digits)

    def save(self, path: FilePath) -> None:
        """Write the fit to a JSON file, for `lmpy.load` in this release or any later one.

        The file holds no code and no table of rows, but its labels and sums are not anonymous. Under separation it
        can reveal the predictors of rows that are fitted exactly. If saving fails, any old file stays whole.

        Parameters
        ----------
        path : str or Path

        Examples
        --------
        >>> import tempfile
        >>> import lmpy
        >>> fit = lmpy.glm("am ~ wt", lmpy.datasets.load("mtcars"), "binomial")
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     fit.save(f"{folder}/am.json")
        ...     lmpy.load(f"{folder}/am.json").coef.equals(fit.coef)
        True
        """
        save_generalized(Path(path), self._fit, self._default_covariance)

    # R's components.

    @property
    def call(self) -> str:
        """The call that heads the print-outs."""
        return summary.glm_call(self._fit)

    @property
    def family(self) -> str:
        """The name of the family."""
        return self._fit.family.name

    @property
    def link(self) -> str:
        """The name of the link."""
        return self._fit.family.link.name

    @property
    def null_deviance(self) -> float:
        """The deviance of the model with only the offset and any intercept."""
        return self._fit.null_deviance

    @property
    def dispersion(self) -> float:
        """φ, which is 1 for the binomial, Poisson and negative binomial, and else Pearson's statistic over its df."""
        return self._fit.dispersion

    @property
    def theta(self) -> float | None:
        """The θ in the negative binomial's variance μ + μ²/θ, or None for another family."""
        return self._fit.family.theta

    @property
    def fitted(self) -> "pd.Series[float]":
        """The fitted means, such as probabilities or counts, as a Series with the data's index."""
        rows = Residuals(self._fit, "fitted")
        return rows.series(rows.fitted)

    @property
    def resid(self) -> "pd.Series[float]":
        """The deviance residuals, whose squares add up to the deviance, as a Series with the data's index."""
        rows = Residuals(self._fit, "resid")
        return rows.series(rows.deviance)

    @overload
    def residuals(self, type: Literal["partial"]) -> pd.DataFrame: ...
    @overload
    def residuals(self, type: Literal["working", "response", "deviance", "pearson"] = ...) -> "pd.Series[float]": ...
    def residuals(self, type: ResidualType = "deviance") -> "pd.Series[float] | pd.DataFrame":
        """Return the residuals, of one of R's types.

        Parameters
        ----------
        type : {"deviance", "pearson", "response", "working", "partial"}
            "response" is y − μ, and "pearson" is that over the family's standard deviation at φ = 1. "working" is
            on the scale of the link. "partial" is a DataFrame of that plus each term's centred contribution.

        Examples
        --------
        >>> from lmpy import datasets, glm
        >>> fit = glm("am ~ wt", datasets.load("mtcars"), "binomial")
        >>> fit.residuals("response").iloc[0].round(4).item()
        0.1828
        """
        return Residuals(self._fit, "residuals()").of_type(type)

    # Inference.

    def summary(
        self, vcov: VcovOption = None, *, cluster: ClusterOption = None, correlation: bool = False
    ) -> GeneralizedSummary:
        """Return the Wald test of each coefficient, with the dispersion, the deviances and AIC.

        Parameters
        ----------
        vcov, cluster : optional
            As in the method `vcov`.
        correlation : bool
            Whether to add the correlations of the estimates, under that covariance.

        Examples
        --------
        >>> from lmpy import datasets, glm
        >>> fit = glm("am ~ wt", datasets.load("mtcars"), "binomial")
        >>> fit.summary().coefficients["z value"].round(2).tolist()
        [2.67, -2.8]
        """
        return summary.summarise(self._fit, self._covariance(vcov, cluster), correlation)

    def confint(
        self,
        parm: Names | Level | None = None,
        level: Level | None = None,
        *,
        method: IntervalMethod | None = None,
        vcov: VcovOption = None,
        cluster: ClusterOption = None,
    ) -> pd.DataFrame:
        """Return confidence intervals for the coefficients, on the link's scale.

        Parameters
        ----------
        parm : str or list of str, optional
            The coefficients to show. A number here is the level, as in `confint(0.9)`.
        level : float, default 0.95
        method : {"profile", "wald"}, optional
            "profile" gives the values that the likelihood-ratio test accepts. It refits the model several times for
            each limit, so it needs the rows. "wald" gives the estimate ± a multiple of its standard error, and is
            the default under a robust covariance or with absorbed factors.

        Examples
        --------
        >>> from lmpy import datasets, glm
        >>> glm("am ~ wt", datasets.load("mtcars"), "binomial").confint("wt", method="wald").round(2)
            2.5 %  97.5 %
        wt  -6.84   -1.21
        """
        return profile.confint(self._fit, self._covariance(vcov, cluster), level, parm, method)

    @overload  # type: ignore[override]
    def predict(self, newdata: NewData = None, *, type: Literal["response", "link"] = ...) -> "pd.Series[float]": ...
    @overload
    def predict(
        self,
        newdata: NewData = None,
        interval: Interval | None = None,
        level: Level = 0.95,
        se_fit: bool = False,
        *,
        type: Literal["response", "link"] = ...,
    ) -> pd.DataFrame: ...
    def predict(
        self,
        newdata: NewData = None,
        interval: Interval | None = None,
        level: Level = 0.95,
        se_fit: bool = False,
        *,
        type: Literal["response", "link", "terms"] = "response",
    ) -> "pd.Series[float] | pd.DataFrame":
        """Predict the mean of each row, such as a probability or a count. R's default is the link's scale instead.

        A row with a missing value, or that is not estimable, gets NaN. Under separation a prediction is its limit, such
        as 0 or 1, with no standard error; or NaN if the limit is open.

        Parameters
        ----------
        newdata : table, optional
            By default, the fitted rows. It needs the columns of any offset.
        interval : {"confidence"}, optional
            The limits are made on the link's scale and carried over. A prediction interval is refused.
        level : float
        se_fit : bool
            Whether to give the standard error, on the scale of the predictions.
        type : {"response", "link"}
            "link" gives the linear predictor, such as the log odds.

        Returns
        -------
        Series, or a DataFrame of `fit`, `lwr`, `upr` and `se_fit` as asked.

        Examples
        --------
        >>> from lmpy import datasets, glm
        >>> glm("am ~ wt", datasets.load("mtcars"), "binomial").predict({"wt": [4]}, interval="confidence").round(3)
             fit    lwr    upr
        0  0.017  0.001  0.213
        """
        if type == "terms":
            raise LmpyError('A generalised model has no predictions by term. Use type="link", or emmeans().')
        return predict(self._fit, self._covariance, newdata, PredictionOptions(interval, level, se_fit), type)

    def anova(
        self, type: AnovaType = 1, *, test: Test | None = None, vcov: VcovOption = None, cluster: ClusterOption = None
    ) -> AnovaTable:
        """Return the analysis of deviance. The tests are χ² where the dispersion is known, and F where it is estimated.

        Each refit of a negative binomial model estimates θ again, and its tests compare the log-likelihoods.

        Parameters
        ----------
        type : {1, 2, 3}
            Test each term after those before it; after all that do not contain it; or after all the others,
            with effects that sum to zero whatever the fit's contrasts.
        test : "F", optional
            The family decides the test, so this changes nothing.
        vcov, cluster : optional
            As in the method `vcov`. With any covariance but the classical one, types 2 and 3 are Wald tests, and
            type 1 is refused.

        Examples
        --------
        >>> from lmpy import datasets, glm
        >>> fit = glm("am ~ wt + hp", datasets.load("mtcars"), "binomial")
        >>> fit.anova(type=2).table["LR Chisq"].round(2).tolist()
        [31.17, 9.12]
        """
        deviance.refuse_other_test(self._fit, test)
        covariance = self._covariance(vcov, cluster)
        if covariance.is_robust:
            return wald_anova(self._fit, type, None, covariance)
        return deviance.anova(self._fit, type)

    def _compare(
        self, models: Sequence[Model], test: Test | None, vcov: VcovOption, cluster: ClusterOption
    ) -> AnovaTable:
        deviance.refuse_other_families([cast(GeneralizedFit, model._fit) for model in models])
        deviance.refuse_other_test(self._fit, test)
        return super()._compare(models, None, vcov, cluster)

    def update(
        self,
        formula: Change = ". ~ .",
        data: TableLike | None = None,
        *,
        family: FamilyName | None = None,
        link: LinkName | None = None,
        **options: Unpack[ModelOptions],
    ) -> Self:
        """Fit again with a changed formula, family or options, keeping all the rest.

        Parameters
        ----------
        formula, data
            As in `Model.update`.
        family, link : str, optional
            A new family keeps a link that you chose, if it takes that link. Otherwise it has its default.
        **options
            Any other of `glm`'s.

        Examples
        --------
        >>> from lmpy import datasets, glm
        >>> fit = glm("am ~ wt + hp", datasets.load("mtcars"), "binomial")
        >>> fit.update(". ~ . - hp", link="probit").call
        'glm(formula = am ~ wt, family = binomial(link = "probit"))'
        """
        if "method" in options:
            raise LmpyError("method= is for lm. A generalised model is always fitted by reweighted least squares.")
        fit = _with_family(self._fit, family, link)
        return type(self)(*refit.update(fit, self._snapshot, updated(fit.design.terms, formula), data, options))

    def fixef(self) -> "dict[str, pd.Series[float]]":
        """Return the effects of each factor after the bar, on the link's scale, as in `LinearModel.fixef`.

        A level with only zeros, or only ones, has no finite effect and is NaN.

        Examples
        --------
        >>> from lmpy import datasets, glm
        >>> glm("carb ~ 1 | cyl", datasets.load("mtcars"), "poisson").fixef()["cyl"].round(2).to_dict()
        {4: 0.44, 6: 1.23, 8: 1.25}
        """
        refuse_diverging(self._fit, "fixef()")
        return dummy.fixef(self._fit)

    # Diagnostics. As in R, rows of zero weight are left out.

    def hatvalues(self) -> "pd.Series[float]":
        """Return each row's leverage in the last weighted step.

        Examples
        --------
        >>> from lmpy import datasets, glm
        >>> glm("am ~ wt", datasets.load("mtcars"), "binomial").hatvalues().sum().round(6).item()
        2.0
        """
        rows = Residuals(self._fit, "hatvalues()")
        return rows.influence(rows.leverage, fill=0.0)

    def rstandard(self) -> "pd.Series[float]":
        """Return each deviance residual over √(dispersion × (1 − leverage)).

        Examples
        --------
        >>> from lmpy import datasets, glm
        >>> glm("am ~ wt + hp", datasets.load("mtcars"), "binomial").rstandard().iloc[0].round(3).item()
        0.649
        """
        rows = Residuals(self._fit, "rstandard()")
        return rows.influence(rows.standardized)

    def cooks_distance(self) -> "pd.Series[float]":
        """Return how far leaving each row out would move the coefficients, in the first step of a refit.

        Examples
        --------
        >>> from lmpy import datasets, glm
        >>> glm("am ~ wt + hp", datasets.load("mtcars"), "binomial").cooks_distance().iloc[1].round(3).item()
        0.203
        """
        rows = Residuals(self._fit, "cooks_distance()")
        return rows.influence(rows.cooks_distance)

    def vif(self) -> pd.DataFrame:
        """Return each term's variance inflation under the working weights: `GVIF`, `Df` and `GVIF^(1/(2*Df))`.

        Examples
        --------
        >>> from lmpy import datasets, glm
        >>> glm("am ~ wt + hp", datasets.load("mtcars"), "binomial").vif()["GVIF"].round(2).tolist()
        [2.44, 2.44]
        """
        return collinearity.vif(self._fit)

    # Tables, with broom's names.

    def _statistics(self, covariance: Covariance) -> dict[str, Any]:
        return summary.statistics(self._fit)

    @property
    def _foot(self) -> tuple[str, ...]:
        return ("nobs", "logLik", "AIC") if self._fit.family.has_likelihood else ("nobs",)

    @property
    def _table_notes(self) -> tuple[str, ...]:
        event = [f"Event: {self._fit.event}"] if self._fit.event else []
        return (f"Family: {self.family}, with the {self.link} link", *event, *self._fit.notes)

    def glance(self) -> pd.DataFrame:
        """Return one row for the model, with its deviances and likelihood.

        Examples
        --------
        >>> from lmpy import datasets, glm
        >>> glm("am ~ wt", datasets.load("mtcars"), "binomial").glance().round(1)
           null.deviance  df.null  logLik   AIC   BIC  deviance  df.residual  nobs
        0           43.2       31    -9.6  23.2  26.1      19.2           30    32
        """
        return pd.DataFrame(summary.statistics(self._fit))

    def augment(self, newdata: NewData = None) -> pd.DataFrame:
        """Return the model frame with each row's fit and influence; or `newdata` with `.fitted`.

        `.fitted` is the mean, as in `fitted` and `predict`, where broom gives the link. `.resid` is `resid`.

        Examples
        --------
        >>> from lmpy import datasets, glm
        >>> glm("am ~ wt", datasets.load("mtcars"), "binomial").augment().columns.tolist()[2:]
        ['.fitted', '.resid', '.hat', '.sigma', '.cooksd', '.std.resid']
        """
        if newdata is None:
            return Residuals(self._fit, "augment()").augment()
        predicted = self.predict(newdata).to_numpy()
        return to_pandas(newdata, self._fit.design.templates).assign(**{".fitted": predicted})

    def plot(
        self, which: Panel | Sequence[Panel] = (1, 2, 3, 5), *, ax: AxesLike = None, labelled: Count = 3
    ) -> "drawing.Figure":
        """Draw R's diagnostic panels, with the `labelled` most extreme rows named.

        `which` picks from: 1, Pearson residuals against the linear predictor; 2, half-normal Q-Q of the deviance
        residuals; 3, scale-location; 4, Cook's distance; 5, residuals against leverage; 6, Cook's distance against
        leverage. Single residuals of a response that is only 0 and 1 show little, so its first three panels bin the
        rows by fitted probability: the mean residuals, their Q-Q plot, and observed against fitted proportions.

        Examples
        --------
        >>> from lmpy import datasets, glm
        >>> glm("am ~ wt", datasets.load("mtcars"), "binomial").plot().axes[0].get_title()
        'Binned residuals'
        """
        return plots.diagnostics(self._fit, which, labelled, ax)


def _with_family(fit: GeneralizedFit, name: FamilyName | None, link: str | None) -> GeneralizedFit:
    """Return a copy of a fit whose refits have another family or link. Its own numbers are still the old ones."""
    old = fit.family
    if name is None and link is None:
        return fit
    name = name or cast(FamilyName, old.name)
    if link is None and old.link.name != old.links[0] and old.link.name in family_named(name, None).links:
        link = old.link.name
    family = family_named(name, link)
    specification = replace(fit.design.specification, read_response=partial(read_response, family))
    return replace(fit, family=family, design=replace(fit.design, specification=specification))


@checked
def glm(
    formula: Formula,
    data: TableLike | None = None,
    family: FamilyName | None = None,
    *,
    link: LinkName | None = None,
    subset: RowOption = None,
    weights: RowOption = None,
    offset: RowOption = None,
    contrasts: ContrastsOption = None,
    na_action: NaAction = "omit",
    singular_ok: bool = True,
    tol: Tolerance = 1e-7,
    env: Env = None,
    vcov: VcovOption = None,
    cluster: ClusterOption = None,
) -> GeneralizedLinearModel:
    """Fit a generalised linear model, such as a logistic or a Poisson regression, by maximum likelihood.

    The link of the response's mean is linear in the terms, and the family says how the response varies about it.

    =================  ====================================  ======================================
    family             for                                   links, with the default first
    =================  ====================================  ======================================
    binomial           a yes or no, or successes in trials   logit, probit, cauchit, log, cloglog
    quasibinomial      proportions, with any dispersion      the same
    poisson            counts whose variance is their mean   log, identity, sqrt
    quasipoisson       counts, with any dispersion           the same
    negative.binomial  counts with the variance μ + μ²/θ     the same
    gaussian           numbers with a constant variance      identity, log, inverse
    Gamma              amounts with a variance of φ·μ²       inverse, identity, log
    inverse.gaussian   amounts with a variance of φ·μ³       1/mu^2, inverse, identity, log
    =================  ====================================  ======================================

    Parameters
    ----------
    formula : str
        As for `lm`. A binomial response is 0 and 1; True and False; a factor of two levels, whose second is the
        event; `cbind(successes, failures)`; or a proportion, with its trials as `weights`.
    data : DataFrame, Table or dict, optional
        As for `lm`.
    family : str
        One of those above. It is required.
    link : str, optional
    weights : str or array-like, optional
        The prior weights, each of which divides its row's variance.
    offset : str or array-like, optional
        A known part of the linear predictor, such as "log(years)" for the exposure of a count.
    subset, contrasts, na_action, singular_ok, tol, env, vcov, cluster
        As for `lm`.

    Returns
    -------
    GeneralizedLinearModel

    Examples
    --------
    >>> from lmpy import datasets, glm
    >>> fit = glm("am ~ wt", datasets.load("mtcars"), "binomial")
    >>> fit.coef.round(2).to_dict()
    {'(Intercept)': 12.04, 'wt': -4.02}
    >>> counts = glm("breaks ~ tension", datasets.load("warpbreaks"), "quasipoisson")
    >>> counts.tidy(exponentiate=True)["estimate"].round(2).tolist()
    [36.39, 0.73, 0.6]
    """
    chosen = family_named(family, link)
    terms, model_data = read_formula(formula, data)
    design, frame, snapshot = model_data.prepare(
        terms,
        subset=subset,
        weights=weights,
        offset=offset,
        contrasts=contrasts,
        na_action=na_action,
        env=env,
        vcov=vcov,
        cluster=cluster,
        function="glm",
        read_response=partial(read_response, chosen),
    )
    return GeneralizedLinearModel(fit_generalized(design, frame, chosen, Solver("auto", tol, singular_ok)), snapshot)
