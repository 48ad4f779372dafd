"""The public tests of a fit's assumptions. Each checks its arguments and calls the chapter that does the work."""

from collections.abc import Sequence
from typing import Annotated, TypeAlias

from lmpy.assumptions import box_cox, equal_variance, linearity, normality, serial_correlation
from lmpy.assumptions.box_cox import BoxCox
from lmpy.assumptions.equal_variance import Center
from lmpy.assumptions.results import HypothesisTest, LeveneTest, OutlierTest
from lmpy.assumptions.serial_correlation import Alternative, Distribution
from lmpy.common.errors import LmpyError
from lmpy.common.options import Level, Rule, Size, checked, is_number, whole_number
from lmpy.experiments.model import StrataModel
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.linear_model import LinearModel
from lmpy.model import Model
from lmpy.typing import RowOption

Power: TypeAlias = Annotated[int, whole_number(2, 10)]
Cutoff: TypeAlias = Annotated[float, Rule(lambda x: is_number(x) and 0 < x <= 1, "a probability, such as 0.05")]


def _fit_of(fit: object, function: str) -> LeastSquaresFit:
    """Return the least-squares fit inside a model, or say why `function` cannot check it."""
    if isinstance(fit, StrataModel):
        raise LmpyError(
            f"{function}() needs one set of residuals, and a fit with Error() has one for each stratum. To check the "
            "last, fit with lm and write the other strata as ordinary terms, as in "
            "'y ~ factor(subject) + treatment'."
        )
    if not isinstance(fit, LinearModel):
        why = " It assumes least squares, with errors that add to the mean." if isinstance(fit, Model) else ""
        raise LmpyError(f"{function}() takes a fit from lm or aov, not {type(fit).__name__}.{why}")
    return fit._fit


@checked
def bptest(fit: LinearModel, *, studentize: bool = True) -> HypothesisTest:
    """Test whether the errors' variance depends on the predictors, by the Breusch–Pagan test.

    It regresses w·e² on a constant and the model's columns. The statistic is n·R², which is χ² if the variance is
    constant. For a weighted fit, it asks whether the weights have made it so.

    Parameters
    ----------
    fit : a fit from `lm` or `aov`
    studentize : bool
        Koenker's form, which does not need normal errors. False gives the original test, which does.

    Returns
    -------
    HypothesisTest

    Examples
    --------
    >>> import lmpy
    >>> fit = lmpy.lm("breaks ~ wool * tension", lmpy.datasets.load("warpbreaks"))
    >>> test = lmpy.bptest(fit)
    >>> round(test.statistic, 3), round(test.p_value, 4)
    (21.574, 0.0006)
    """
    return equal_variance.breusch_pagan(_fit_of(fit, "bptest"), studentize)


@checked
def levene_test(fit: LinearModel, *, center: Center = "median") -> LeveneTest:
    """Test whether the variance is the same in every cell of a model of factors alone, by Levene's test.

    It is the one-way F test of |y − the centre of its cell|. The cells are all the combinations of the factors,
    whether or not the model has their interactions.

    Parameters
    ----------
    fit : a fit from `lm` or `aov`
    center : {"median", "mean"}
        The median gives Brown and Forsythe's test, which holds its level better for skewed errors.

    Returns
    -------
    LeveneTest

    Examples
    --------
    >>> import lmpy
    >>> fit = lmpy.lm("breaks ~ wool * tension", lmpy.datasets.load("warpbreaks"))
    >>> test = lmpy.levene_test(fit)
    >>> round(test.statistic, 3), round(test.p_value, 4)
    (2.891, 0.0232)
    """
    return equal_variance.levene(_fit_of(fit, "levene_test"), center)


@checked
def dwtest(
    fit: LinearModel, *, order_by: RowOption = None, alternative: Alternative = "greater", exact: bool | None = None
) -> HypothesisTest:
    """Test whether each error is correlated with the one before, by the Durbin–Watson test.

    The statistic, Σ (eₜ − eₜ₋₁)² / Σ eₜ², is about 2(1 − ρ) for a correlation ρ. The test is not valid if a predictor
    is a lag of the response: use `bgtest` there.

    Parameters
    ----------
    fit : a fit from `lm` or `aov`
    order_by : str or array-like, optional
        The time of each row, as a column's name or a value for each row of the data. No two may be equal.
        By default it is the time of the fit's own `newey_west`, if any. Otherwise the rows are taken in the table's
        order, and it is an error if its dates, or a predictor such as the year, are out of order.
    alternative : {"greater", "two.sided", "less"}
        Whether to look for a positive correlation, either kind or a negative one.
    exact : bool, optional
        Whether the p-value is exact for normal errors, which is possible up to 2,000 rows, or is a normal
        approximation. By default, as in R, it is exact for fewer than 100.

    Returns
    -------
    HypothesisTest

    Examples
    --------
    >>> import lmpy
    >>> fit = lmpy.lm("breaks ~ wool * tension", lmpy.datasets.load("warpbreaks"))
    >>> test = lmpy.dwtest(fit)
    >>> round(test.statistic, 3), round(test.p_value, 4)
    (2.238, 0.575)
    """
    return serial_correlation.durbin_watson(_fit_of(fit, "dwtest"), fit._snapshot, order_by, alternative, exact)


@checked
def bgtest(
    fit: LinearModel, order: Size = 1, *, order_by: RowOption = None, type: Distribution = "Chisq"
) -> HypothesisTest:
    """Test whether each error is correlated with any of the `order` before it, by the Breusch–Godfrey test.

    It regresses the residuals on the model's columns and their own lags, with zeros before the first row.

    Parameters
    ----------
    fit : a fit from `lm` or `aov`
    order : int
        The number of lags, such as 12 for monthly data.
    order_by : str or array-like, optional
        The time of each row, as a column's name or a value for each row of the data. No two may be equal.
        By default it is the time of the fit's own `newey_west`, if any. Otherwise the rows are taken in the table's
        order, and it is an error if its dates, or a predictor such as the year, are out of order.
    type : {"Chisq", "F"}
        The statistic: n·R², or the F test of the lags.

    Returns
    -------
    HypothesisTest

    Examples
    --------
    >>> import lmpy
    >>> fit = lmpy.lm("breaks ~ wool * tension", lmpy.datasets.load("warpbreaks"))
    >>> test = lmpy.bgtest(fit, order=2)
    >>> round(test.statistic, 3), round(test.p_value, 4)
    (1.467, 0.4803)
    """
    return serial_correlation.breusch_godfrey(_fit_of(fit, "bgtest"), fit._snapshot, order, order_by, type)


@checked
def resettest(fit: LinearModel, power: Power | Sequence[Power] = (2, 3)) -> HypothesisTest:
    """Test for a curve or an interaction that the model has missed, by Ramsey's RESET.

    It is the F test for adding powers of the fitted values, less any offset, to the model.

    Parameters
    ----------
    fit : a fit from `lm` or `aov`
    power : int or list of int
        The powers to add. As in R, 3 means the cube alone, and the values are centred if there is an intercept.

    Returns
    -------
    HypothesisTest

    Examples
    --------
    >>> import lmpy
    >>> fit = lmpy.lm("mpg ~ wt + hp", lmpy.datasets.load("mtcars"))
    >>> test = lmpy.resettest(fit)
    >>> round(test.statistic, 3), round(test.p_value, 4)
    (7.238, 0.003)
    """
    return linearity.reset(_fit_of(fit, "resettest"), power)


@checked
def shapiro_test(fit: LinearModel) -> HypothesisTest:
    """Test whether the residuals √w·e are normal, by the Shapiro–Wilk test, for up to 5,000 of them.

    W is close to the squared correlation in their normal Q-Q plot, so a small W is evidence against normality.

    Parameters
    ----------
    fit : a fit from `lm` or `aov`

    Returns
    -------
    HypothesisTest

    Examples
    --------
    >>> import lmpy
    >>> fit = lmpy.lm("breaks ~ wool * tension", lmpy.datasets.load("warpbreaks"))
    >>> test = lmpy.shapiro_test(fit)
    >>> round(test.statistic, 3), round(test.p_value, 4)
    (0.987, 0.8162)
    """
    return normality.shapiro_wilk(_fit_of(fit, "shapiro_test"))


@checked
def outlier_test(fit: LinearModel, *, cutoff: Cutoff = 0.05) -> OutlierTest:
    """Test each row's studentized residual, allowing for the number of rows by Bonferroni's rule.

    A studentized residual is t on n − p − 1 degrees of freedom. Its two-sided p-value is multiplied by n.

    Parameters
    ----------
    fit : a fit from `lm` or `aov`
    cutoff : float
        A row is an outlier if its Bonferroni p-value is below this.

    Returns
    -------
    OutlierTest

    Examples
    --------
    >>> import lmpy
    >>> fit = lmpy.lm("breaks ~ wool * tension", lmpy.datasets.load("warpbreaks"))
    >>> test = lmpy.outlier_test(fit)
    >>> round(test.statistic, 3), round(test.p_value, 4)
    (2.612, 0.6502)
    """
    return normality.bonferroni_outliers(_fit_of(fit, "outlier_test"), cutoff)


@checked
def boxcox(fit: LinearModel, *, level: Level = 0.95) -> BoxCox:
    """Find the power of a positive response that best suits the model, by Box and Cox's likelihood.

    The response becomes (y^λ − 1) / λ, or log y at λ = 0. Choose a round power in the interval, and fit again.

    Parameters
    ----------
    fit : a fit from `lm` or `aov`
    level : float
        The confidence of the interval.

    Returns
    -------
    BoxCox

    Examples
    --------
    >>> import lmpy
    >>> fit = lmpy.lm("breaks ~ wool * tension", lmpy.datasets.load("warpbreaks"))
    >>> round(lmpy.boxcox(fit).best, 3)
    -0.033
    """
    return box_cox.box_cox(_fit_of(fit, "boxcox"), level)
