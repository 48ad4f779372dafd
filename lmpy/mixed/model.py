"""`lmer`, and `MixedModel`, which adds to `Model` what is true of a mixed model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NoReturn, Self, Unpack, overload

import pandas as pd

from lmpy.common.errors import LmpyError, first_few
from lmpy.common.options import AnovaType, Change, Count, FilePath, Formula, Level, NaAction, Test, checked
from lmpy.covariance.covariance import Covariance
from lmpy.data.table import to_pandas
from lmpy.design.model_data import read_formula
from lmpy.design.newdata import new_response
from lmpy.diagnostics.influence import ResidualType, beside_model_frame
from lmpy.fit import refit
from lmpy.fit.fit import Fit, Solver
from lmpy.fit.residuals import linear_predictor, solver_matrix
from lmpy.formula.update import updated
from lmpy.inference.anova_table import AnovaTable
from lmpy.inference.prediction import PredictionOptions, as_result
from lmpy.mixed import hypotheses, plots, prediction, summary
from lmpy.mixed.fit import MixedFit, fit_mixed
from lmpy.mixed.plots import MixedPanel
from lmpy.mixed.storage import save_mixed
from lmpy.mixed.summary import MixedSummary
from lmpy.mixed.terms import fixed_part
from lmpy.model import Model, PredictionType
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


@checked
class MixedModel(Model):
    """A fitted linear mixed model, from `lmer`. Its coefficients are the fixed effects.

    Every test and interval has Satterthwaite's degrees of freedom. The random terms give the covariance, so `vcov=` and
    `cluster=` are refused. So are `drop1`, `add1` and `step`.

    Examples
    --------
    >>> from lmpy import datasets, lmer
    >>> fit = lmer("Reaction ~ Days + (Days | Subject)", datasets.load("sleepstudy"))
    >>> fit.confint("Days").round(1)
          2.5 %  97.5 %
    Days    7.2    13.7
    """

    _fit: MixedFit
    _assumption = "is for a fit with random terms, as from lmer"
    _fit_plot = plots.MixedFitPlot

    def _report(self, digits: int | None) -> list[Part]:
        return summary.fit_report(self._fit, self.coef, digits)

    @cached_property
    def _default_covariance(self) -> Covariance:
        return replace(self._fit.covariance, notes=summary.covariance_notes(self._fit))

    def _covariance(self, vcov: VcovOption = None, cluster: ClusterOption = None) -> Covariance:
        _refuse_robust(vcov, cluster)
        return self._default_covariance

    def _check_selection(self, purpose: str) -> NoReturn:
        raise LmpyError(
            f"{purpose} is not available for a mixed model, because REML likelihoods do not compare fixed effects, "
            "and a random term's test is on a boundary. Test terms with anova(), or compare fits with lmpy.anova(a, b)."
        )

    def save(self, path: FilePath) -> None:
        """Write the fit to a JSON file, for `lmpy.load` in this release or any later one.

        The file holds no code and no table of rows, but it has each level's label and predicted effects. If saving
        fails, any old file stays whole.

        Parameters
        ----------
        path : str or Path

        Examples
        --------
        >>> import tempfile
        >>> import lmpy
        >>> fit = lmpy.lmer("Reaction ~ Days + (1 | Subject)", lmpy.datasets.load("sleepstudy"))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     fit.save(f"{folder}/sleep.json")
        ...     lmpy.load(f"{folder}/sleep.json").variances().equals(fit.variances())
        True
        """
        save_mixed(Path(path), self._fit)

    # R's components.

    @property
    def call(self) -> str:
        """The call that would give this fit."""
        return summary.lmer_call(self._fit)

    @property
    def reml(self) -> bool:
        """Whether the fit is by REML. If so, `loglik`, `aic` and `bic` compare only fits with the same fixed terms."""
        return self._fit.reml

    @property
    def sigma(self) -> float:
        """The standard deviation of the errors that the random effects leave, for a row of weight 1."""
        return self._fit.sigma

    @property
    def deviance(self) -> float:
        """−2·loglik, which for a fit by REML is the REML criterion."""
        return -2 * self.loglik

    @property
    def df_residual(self) -> int:
        """The rows less the fixed effects, variances and covariances, as in lme4. No test uses it."""
        return summary.df_residual(self._fit)

    @property
    def is_singular(self) -> bool:
        """Whether the fit is on the boundary: a variance is zero, or some random effects are perfectly correlated."""
        return self._fit.is_singular

    @property
    def fitted(self) -> "pd.Series[float]":
        """The fitted values, with each level's predicted effects and any offset."""
        return as_result(self._fit, None, prediction.fitted_values(self._fit, "fitted"))

    @property
    def resid(self) -> "pd.Series[float]":
        """The response less the fitted values."""
        return as_result(self._fit, None, prediction.residuals(self._fit, "resid"))

    def residuals(self, type: ResidualType = "response") -> "pd.Series[float]":
        """Return the response less the fitted values. "pearson" and "deviance" multiply that by √weight.

        Examples
        --------
        >>> from lmpy import datasets, lmer
        >>> lmer("Reaction ~ Days + (Days | Subject)", datasets.load("sleepstudy")).residuals().iloc[0].round(1).item()
        -4.1
        """
        if type == "partial":
            raise LmpyError("A mixed model has no partial residuals. To see a term's effect, use plot_fit().")
        is_weighted = type in ("pearson", "deviance")
        scale = self._fit.frame("residuals()").root_weights[:, None] if is_weighted else 1.0
        return as_result(self._fit, None, scale * prediction.residuals(self._fit, "residuals()"))

    def variances(self) -> pd.DataFrame:
        """Return the variances and covariances of the random effects, and last the residual variance.

        Returns
        -------
        DataFrame
            `grp` names the term. A variance has its effect in `var1`, and a covariance has the other in `var2`. The
            value is in `vcov`, and `sdcor` has it as a standard deviation or a correlation.

        Examples
        --------
        >>> from lmpy import datasets, lmer
        >>> fit = lmer("Reaction ~ Days + (Days | Subject)", datasets.load("sleepstudy"))
        >>> fit.variances().fillna("").round(2)
                grp         var1  var2    vcov  sdcor
        0   Subject  (Intercept)        612.09  24.74
        1   Subject         Days         35.07   5.92
        2   Subject  (Intercept)  Days    9.60   0.07
        3  Residual                     654.94  25.59
        """
        return summary.variances(self._fit)

    def ranef(self) -> dict[str, pd.DataFrame]:
        """Return the predicted random effects: how far each level is from the fixed effects, shrunk towards zero.

        Returns
        -------
        dict of DataFrame
            One for each grouping, with a row for each level and a column for each effect.

        Examples
        --------
        >>> from lmpy import datasets, lmer
        >>> fit = lmer("Reaction ~ Days + (Days | Subject)", datasets.load("sleepstudy"))
        >>> fit.ranef()["Subject"].iloc[0].round(1).to_dict()
        {'(Intercept)': 2.3, 'Days': 9.2}
        """
        return summary.ranef(self._fit)

    # Inference.

    def summary(
        self, vcov: VcovOption = None, *, cluster: ClusterOption = None, correlation: bool = False
    ) -> MixedSummary:
        """Return the variances, and the t test of each fixed effect.

        Parameters
        ----------
        vcov, cluster : optional
            A robust covariance is refused.
        correlation : bool
            Whether to add the correlations of the fixed effects' estimates.

        Examples
        --------
        >>> from lmpy import datasets, lmer
        >>> fit = lmer("Reaction ~ Days + (Days | Subject)", datasets.load("sleepstudy"))
        >>> fit.summary().coefficients.loc["Days"].round(2).to_dict()
        {'Estimate': 10.47, 'Std. Error': 1.55, 'df': 17.0, 't value': 6.77, 'Pr(>|t|)': 0.0}
        """
        return summary.summarise(self._fit, self._covariance(vcov, cluster), correlation)

    @overload  # type: ignore[override]
    def predict(self, newdata: NewData = None, *, random: bool = ...) -> "pd.Series[float]": ...
    @overload
    def predict(
        self,
        newdata: NewData = None,
        interval: Interval | None = None,
        level: Level = 0.95,
        se_fit: bool = False,
        *,
        random: bool = ...,
    ) -> pd.DataFrame: ...
    def predict(
        self,
        newdata: NewData = None,
        interval: Interval | None = None,
        level: Level = 0.95,
        se_fit: bool = False,
        *,
        random: bool = True,
        type: PredictionType | None = None,
    ) -> "pd.Series[float] | pd.DataFrame":
        """Predict each row, on the scale of the formula's left side. A row with a missing value gets NaN.

        Parameters
        ----------
        newdata : table, optional
            By default, the fitted rows.
        interval : {"confidence"}, optional
            For the population's mean, so it needs `random=False`. Each row has its own Satterthwaite df.
        level : float
        se_fit : bool
            Whether to give the standard error of that mean.
        random : bool
            Whether to add each level's predicted effects. A level that was not fitted adds zero for its own term,
            with a warning. False gives the population's mean, and needs no grouping columns.
        type : optional
            It is refused: there is one scale, and no predictions by term.

        Examples
        --------
        >>> from lmpy import datasets, lmer
        >>> fit = lmer("Y ~ N + (1 | B/V)", datasets.load("oats"))
        >>> fit.predict({"N": ["0.0cwt"], "B": ["I"], "V": ["Victory"]}).round(1).tolist()
        [114.9]
        >>> fit.predict({"N": ["0.0cwt"]}, "confidence", random=False).columns.tolist()
        ['fit', 'lwr', 'upr']
        """
        if type is not None:
            raise LmpyError(
                "A mixed model predicts only on the scale of the formula's left side, and not by term. "
                "Leave out type=. For means in the original units, use emmeans()."
            )
        request = PredictionOptions(interval, level, se_fit)
        return prediction.predict(self._fit, partial(self._covariance_for, interval), newdata, request, random)

    def anova(self, type: AnovaType = 3, *, vcov: VcovOption = None, cluster: ClusterOption = None) -> AnovaTable:
        """Return the F test of each fixed term, with Satterthwaite's denominator df.

        Parameters
        ----------
        type : {2, 3}
            Test each term after all that do not contain it; or after all the others, with effects that sum to zero
            whatever the fit's contrasts.
        vcov, cluster : optional
            A robust covariance is refused.

        Examples
        --------
        >>> from lmpy import datasets, lmer
        >>> fit = lmer("Reaction ~ Days + (1 | Subject)", datasets.load("sleepstudy"))
        >>> fit.anova().table.loc["Days", ["DenDF", "F value"]].round(1).tolist()
        [161.0, 169.4]
        """
        return hypotheses.by_term(self._fit, type, self._covariance(vcov, cluster))

    def _compares_with(self, other: Model) -> bool:
        return super()._compares_with(other) or other._fit.deviance_is_rss

    def _compare(
        self, models: Sequence[Model], test: Test | None, vcov: VcovOption, cluster: ClusterOption
    ) -> AnovaTable:
        if test is not None:
            raise LmpyError("Mixed models are compared by their likelihoods. Leave out test=.")
        _refuse_robust(vcov, cluster)
        if any(model._covariance(vcov).is_robust for model in models):
            raise LmpyError('A likelihood-ratio test cannot use a robust covariance. Pass vcov="iid" to do without it.')
        given = [model._fit.univariate("A comparison with a mixed model") for model in models]
        for fit in given:
            fit.frame("A comparison of mixed models")
        # A fit by least squares is the one by maximum likelihood of a model with no random terms.
        mixed = {i: hypotheses.by_likelihood(fit) for i, fit in enumerate(given) if isinstance(fit, MixedFit)}
        fits: list[Fit] = [mixed.get(i, fit) for i, fit in enumerate(given)]
        blocks = [mixed[i].blocks or [] if i in mixed else [] for i in range(len(fits))]
        return hypotheses.by_model(fits, blocks, refitted=any(new is not old for new, old in zip(fits, given)))

    def update(
        self,
        formula: Change = ". ~ .",
        data: TableLike | None = None,
        *,
        reml: bool | None = None,
        **options: Unpack[ModelOptions],
    ) -> Self:
        """Fit again with a changed formula or options, keeping all the rest.

        Parameters
        ----------
        formula, data
            As in `Model.update`. A random term is added or subtracted whole, as it was written.
        reml : bool, optional
        **options
            Any other of `lmer`'s.

        Examples
        --------
        >>> from lmpy import datasets, lmer
        >>> fit = lmer("Reaction ~ Days + (Days | Subject)", datasets.load("sleepstudy"))
        >>> fit.update(". ~ . - (Days | Subject) + (1 | Subject)", reml=False).call
        'lmer(formula = Reaction ~ Days + (1 | Subject), REML = FALSE)'
        """
        _refuse_robust(options.pop("vcov", None), options.pop("cluster", None))
        if others := options.keys() & {"method", "tol", "singular_ok"}:
            raise LmpyError(f"lmer has no option {first_few(sorted(others))}. Leave it out.")
        old = self._fit
        terms = updated(replace(old.design.terms, random=old.written), formula, allow_strata=True)
        fit = replace(old, written=terms.random, reml=old.reml if reml is None else reml)
        return type(self)(*refit.update(fit, self._snapshot, fixed_part(terms), data, options))

    # Tables, with broom's names.

    def _statistics(self, covariance: Covariance) -> dict[str, Any]:
        return summary.statistics(self._fit) | summary.table_rows(self._fit)

    @property
    def _foot(self) -> tuple[str, ...]:
        # Not the likelihood, since readers would compare those of REML fits with different fixed effects.
        return ("nobs", "sigma", *summary.table_rows(self._fit))

    @property
    def _table_notes(self) -> tuple[str, ...]:
        caution = ", whose likelihood does not compare fixed effects" if self.reml else ""
        return (summary.method_name(self.reml) + caution,)

    def glance(self) -> pd.DataFrame:
        """Return one row for the model, with σ and its likelihood.

        Examples
        --------
        >>> from lmpy import datasets, lmer
        >>> lmer("Reaction ~ Days + (Days | Subject)", datasets.load("sleepstudy")).glance().round(1)
           nobs  sigma  logLik     AIC     BIC  REMLcrit  df.residual
        0   180   25.6  -871.8  1755.6  1774.8    1743.6          174
        """
        return pd.DataFrame(summary.statistics(self._fit))

    def augment(self, newdata: NewData = None) -> pd.DataFrame:
        """Return the model frame, or `newdata`, with each row's predictions and any residual.

        `.fitted` has the random effects, and `.fixed` is the prediction without them. `.resid` is y less `.fitted`.

        Examples
        --------
        >>> from lmpy import datasets, lmer
        >>> lmer("Reaction ~ Days + (Days | Subject)", datasets.load("sleepstudy")).augment().iloc[:1, 3:].round(1)
           .fitted  .resid  .fixed
        0    253.7    -4.1   251.4
        """
        fit = self._fit
        if newdata is None:
            columns = {
                ".fitted": prediction.fitted_values(fit, "augment()"),
                ".resid": prediction.residuals(fit, "augment()"),
                ".fixed": linear_predictor(fit, solver_matrix(fit, "augment()", weighted=False)),
            }
            return beside_model_frame(fit, {name: column[:, 0] for name, column in columns.items()})
        table = to_pandas(newdata, fit.design.templates).assign(**{".fitted": self.predict(newdata).to_numpy()})
        if (response := new_response(fit.design, newdata)) is not None:
            table[".resid"] = response - table[".fitted"]
        return table.assign(**{".fixed": self.predict(newdata, random=False).to_numpy()})

    def plot(
        self, which: MixedPanel | Sequence[MixedPanel] = (1, 2, "random"), *, ax: AxesLike = None, labelled: Count = 3
    ) -> "drawing.Figure":
        """Draw the residuals, with the `labelled` most extreme rows named, and the random effects.

        `which` picks from: 1, scaled residuals against fitted; 2, normal Q-Q; 3, scale-location; "random", a panel for
        each random effect, with the levels in order of size. Their 95% intervals take the fixed effects and the
        variances as known, as lme4's do. Of more than 100 levels, 100 are shown, at even steps of rank.

        Examples
        --------
        >>> from lmpy import datasets, lmer
        >>> lmer("Y ~ N + (1 | B/V)", datasets.load("oats")).plot().axes[-1].get_title()
        'Random effects: B'
        """
        return plots.diagnostics(self._fit, which, labelled, ax)


def _refuse_robust(vcov: VcovOption, cluster: ClusterOption) -> None:
    """Raise an error if the options ask for any covariance but the model's own."""
    if cluster is not None or not (vcov is None or (isinstance(vcov, str) and vcov == "iid")):
        raise LmpyError(
            "A mixed model has no robust or clustered covariance, because its random terms already say how the rows "
            "are correlated. Leave out vcov= and cluster=, or call lmpy.lm with cluster=."
        )


@checked
def lmer(
    formula: Formula,
    data: TableLike | None = None,
    *,
    reml: bool = True,
    subset: RowOption = None,
    weights: RowOption = None,
    offset: RowOption = None,
    contrasts: ContrastsOption = None,
    na_action: NaAction = "omit",
    env: Env = None,
) -> MixedModel:
    """Fit a linear mixed model, for rows that come in groups, such as repeated measures or pupils in schools.

    Beside the fixed effects, which are as in `lm`, each level of a grouping has random effects. Those are drawn from a
    normal distribution whose variances are estimated.

    ===============  ================================================
    random term      gives each level of g
    ===============  ================================================
    ``(1 | g)``      an intercept
    ``(x | g)``      an intercept and a slope, which are correlated
    ``(x || g)``     an intercept and a slope, which are independent
    ``(0 + x | g)``  a slope alone
    ``(1 | g/h)``    an intercept, and one for each h within it
    ``(1 | g:h)``    an intercept only for each h within it
    ===============  ================================================

    Parameters
    ----------
    formula : str
        As for `lm`, with one or more random terms. A grouping column of any type is a factor.
    data : DataFrame, Table or dict, optional
        As for `lm`.
    reml : bool
        Whether to maximise the restricted likelihood, which allows for the fixed effects having been estimated.
        False gives maximum likelihood, whose variances are too small where groups are few.
    weights : str or array-like, optional
        Each divides its row's residual variance. A row of zero weight is left out.
    subset, offset, contrasts, na_action, env
        As for `lm`.

    Returns
    -------
    MixedModel

    Examples
    --------
    >>> from lmpy import datasets, lmer
    >>> print(lmer("Reaction ~ Days + (Days | Subject)", datasets.load("sleepstudy")))
    Linear mixed model fit by REML
    Formula: Reaction ~ Days + (Days | Subject)
    REML criterion at convergence: 1743.628
    Random effects:
     Groups   Name        Std.Dev. Corr
     Subject  (Intercept) 24.740
              Days         5.922   0.07
     Residual             25.592
    Number of obs: 180, groups:  Subject, 18
    Fixed Effects:
    (Intercept)         Days
         251.41        10.47
    """
    terms, model_data = read_formula(formula, data)
    design, frame, snapshot = model_data.prepare(
        fixed_part(terms),
        subset=subset,
        weights=weights,
        offset=offset,
        contrasts=contrasts,
        na_action=na_action,
        env=env,
        function="lmer",
    )
    return MixedModel(fit_mixed(design, frame, terms.random, reml, Solver()), snapshot)
