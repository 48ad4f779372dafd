"""`LinearModel`, which adds to `Model` what is true of least squares alone."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal, cast, overload

import pandas as pd

from lmpy.common.options import AnovaType, Count, FilePath, Level, Names, Panel, Test, checked
from lmpy.covariance.covariance import Covariance
from lmpy.diagnostics import collinearity, influence
from lmpy.diagnostics.influence import Influence, ResidualType, residuals
from lmpy.fit import components
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.fit.residuals import fitted_and_residuals, on_data_rows
from lmpy.inference import broom, dummy, prediction
from lmpy.inference.anova_table import AnovaTable
from lmpy.inference.contributions import predict_terms
from lmpy.inference.summary import Summaries, Summary, absorbed_levels, absorbed_lines, summarise, warn_if_perfect
from lmpy.model import Model
from lmpy.plots import added_variables, drawing, panels
from lmpy.plots import terms as partial_residuals
from lmpy.report.fits import fit_report
from lmpy.report.layout import Part
from lmpy.storage.fits import save_fit
from lmpy.typing import AxesLike, ClusterOption, NewData, VcovOption
from lmpy.variance import by_term
from lmpy.variance.wald import wald_anova


@checked
class LinearModel(Model):
    """A fitted linear model, from `lm` or `lm_fit`.

    With several responses, a Series below is a DataFrame with a column for each, and `sigma` and `deviance`
    are Series. The annotations are for one response.

    The methods that take `vcov` and `cluster` all take them as `Model.vcov` does.

    Examples
    --------
    >>> from lmpy import datasets, lm
    >>> whiteside = datasets.load("whiteside")
    >>> fit = lm("Gas ~ Insul * Temp", whiteside)
    >>> fit.coef["Temp"].round(4).item(), fit.rank, fit.df_residual
    (-0.3932, 4, 52)
    """

    _fit: LeastSquaresFit
    _assumption = "assumes a fit by least squares, as from lm"
    _is_aov: ClassVar[bool] = False

    def _report(self, digits: int | None) -> list[Part]:
        absorbed = absorbed_lines(absorbed_levels(self._fit))
        return [*fit_report(self.call, self.coef, digits), *absorbed, *[""] * len(absorbed)]

    def save(self, path: FilePath) -> None:
        """Write the fit to a JSON file, for `lmpy.load` in this release or any later one.

        The file holds no code and no table of rows, but its labels and sums are not anonymous. If saving fails, any
        old file stays whole. A fit that cannot predict new rows is refused.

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
    def resid(self) -> "pd.Series[float]":
        """The residuals, as a Series with the data's index."""
        return self._fit.by_response(*on_data_rows(self._fit, fitted_and_residuals(self._fit, "resid")[1]))

    @property
    def fitted(self) -> "pd.Series[float]":
        """The fitted values, with any offset, as a Series with the data's index."""
        return self._fit.by_response(*on_data_rows(self._fit, fitted_and_residuals(self._fit, "fitted")[0]))

    @property
    def sigma(self) -> float:
        """The residual standard error, √(deviance / df_residual)."""
        return self._fit.per_response(self._fit.sigmas)

    @property
    def effects(self) -> "pd.Series[float]":
        """Q'y, for X = QR. Each square is a part of y's sum of squares: one for each coefficient, then the rest."""
        return components.effects(self._fit)

    @property
    def qr(self) -> components.QR:
        """The triangular factor `r`, the `pivot` and the `rank`."""
        return components.qr(self._fit)

    @overload
    def residuals(self, type: Literal["partial"]) -> pd.DataFrame: ...
    @overload
    def residuals(self, type: Literal["working", "response", "deviance", "pearson"] = ...) -> "pd.Series[float]": ...
    def residuals(self, type: ResidualType = "working") -> "pd.Series[float] | pd.DataFrame":
        """Return the residuals, of one of R's types.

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

    # Inference.

    def summary(self, vcov: VcovOption = None, *, cluster: ClusterOption = None, correlation: bool = False) -> Summary:
        """Return the coefficient table, R² and F test, as a `Summary`; or `Summaries` for several responses.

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
        """Return the analysis of variance.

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
        covariance = self._covariance(vcov, cluster)
        if not covariance.is_robust:
            return by_term.anova(self._fit, type, test)
        warn_if_perfect(self._fit)
        return wald_anova(self._fit, type, test, covariance)

    def fixef(self) -> "dict[str, pd.Series[float]]":
        """Return the effects of each factor after the bar, as a Series with the levels for its index.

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

    def _predict_terms(self, newdata: NewData, request: prediction.PredictionOptions) -> pd.DataFrame:
        return predict_terms(self._fit, partial(self._covariance_for, request.interval), newdata, request)

    # Diagnostics. As in R, rows of zero weight are left out.

    def hatvalues(self) -> "pd.Series[float]":
        """Return each row's leverage. They add up to the rank.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.hatvalues().sum().round(6).item()
        4.0
        """
        return Influence(self._fit, "hatvalues()").series(lambda rows: rows.leverage, fill=0.0)

    def rstandard(self) -> "pd.Series[float]":
        """Return each residual over its standard error.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.rstandard().min().round(2).item()
        -3.24
        """
        return Influence(self._fit, "rstandard()").series(lambda rows: rows.standardized)

    def rstudent(self) -> "pd.Series[float]":
        """Return each residual over its standard error, with σ estimated without the row itself.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.rstudent().min().round(2).item()
        -3.6
        """
        return Influence(self._fit, "rstudent()").series(lambda rows: rows.studentized)

    def cooks_distance(self) -> "pd.Series[float]":
        """Return how far leaving each row out would move all the fitted values.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> int(fit.cooks_distance().idxmax())
        54
        """
        return Influence(self._fit, "cooks_distance()").series(lambda rows: rows.cooks_distance)

    def dffits(self) -> "pd.Series[float]":
        """Return how far each row moves its own fitted value, in standard errors.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> int(fit.dffits().abs().idxmax())
        54
        """
        return Influence(self._fit, "dffits()").series(lambda rows: rows.dffits)

    def dfbeta(self) -> pd.DataFrame:
        """Return how far each row moves each coefficient: its value with the row, less its value without.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> int(fit.dfbeta()["InsulAfter:Temp"].abs().idxmax())
        54
        """
        return Influence(self._fit, "dfbeta()").dfbeta()

    def dfbetas(self) -> pd.DataFrame:
        """Return how far each row moves each coefficient, in standard errors.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.dfbetas().shape
        (56, 4)
        """
        return Influence(self._fit, "dfbetas()").dfbetas()

    def covratio(self) -> "pd.Series[float]":
        """Return the determinant of the coefficients' classical covariance without each row, over that with it.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> int(fit.covratio().idxmin())
        54
        """
        return Influence(self._fit, "covratio()").series(lambda rows: rows.covratio)

    @property
    def press(self) -> float:
        """The weighted sum of squared errors in predicting each row from the others, Σ w·(e / (1 − h))²."""
        return self._fit.per_response(Influence(self._fit, "press").press)

    def vif(self) -> pd.DataFrame:
        """Return each term's variance inflation: `GVIF`, `Df` and `GVIF^(1/(2*Df))`.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> mtcars = datasets.load("mtcars")
        >>> lm("mpg ~ wt + factor(cyl)", mtcars).vif()["GVIF"].round(2).tolist()
        [2.58, 2.58]
        """
        return collinearity.vif(self._fit)

    def kappa(self, exact: bool = True) -> float:
        """Return the condition number of √w·X, or LAPACK's quick estimate of it. It is infinite if X is singular.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> round(lm("y ~ x", datasets.load("steel_torrie")).kappa(), 6)
        9.359386
        """
        fit = self._fit.without_absorbed("kappa()", "it depends on their dummies, which are never made")
        return collinearity.kappa(fit.solution, exact)

    # Tables, with broom's names.

    def _statistics(self, covariance: Covariance) -> dict[str, Any]:
        """Return the statistics of the whole model under broom's names, with R² and the overall F test."""
        return broom.least_squares_statistics(self._fit, covariance)

    def glance(self) -> pd.DataFrame:
        """Return one row for the model, or for each of several responses.

        Examples
        --------
        >>> from lmpy import datasets, lm
        >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
        >>> fit.glance()["r.squared"].round(4).item()
        0.9277
        """
        return broom.glance(self._fit, self._covariance())

    def augment(self, newdata: NewData = None) -> pd.DataFrame:
        """Return the model frame with each row's fit and influence; or `newdata` with `.fitted`.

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
        """Draw R's diagnostic panels, with the `labelled` most extreme rows named in each.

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

    def plot_terms(
        self, terms: Names | None = None, *, residuals: bool = True, level: Level = 0.95, ax: AxesLike = None
    ) -> "drawing.Figure":
        """Draw each main effect's centred contribution, with its band and the partial residuals.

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
        """Draw the response against each coefficient's column, with the other columns regressed out of both.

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
