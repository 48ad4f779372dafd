"""`lm` and its kin, for data in memory. Each is one call for each stage: terms, design and rows, fit, model."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, Protocol, TypeVar, overload

import numpy as np
import pandas as pd

from lmpy.common.errors import DataError, LmpyError
from lmpy.common.options import AnovaType, Formula, Method, NaAction, Test, Tolerance, checked, whole_number
from lmpy.data.convert import to_value
from lmpy.data.table import Table
from lmpy.design.bare import as_matrix, bare_problem, column_of_ones
from lmpy.design.learning import design_and_frame
from lmpy.design.model_data import read_formula
from lmpy.design.snapshot import Snapshot
from lmpy.design.specification import read, specify, with_arrays
from lmpy.design.vcov import cluster_options, refuse_given_matrix
from lmpy.diagnostics import collinearity
from lmpy.fit import components
from lmpy.fit.fit import Solver
from lmpy.fit.least_squares import fit_frame
from lmpy.fit.refit import refuse_robust_without_rows
from lmpy.formula.terms import Terms, refuse_absorbed
from lmpy.inference.anova_table import AnovaTable
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.solve import solve, to_triangle
from lmpy.linear_model import LinearModel
from lmpy.model import Model
from lmpy.report.printable import Printable
from lmpy.selection.subsets import BestSubsets, subsets_table
from lmpy.typing import (
    ClusterOption,
    ColumnLike,
    ContrastsOption,
    Env,
    RowOption,
    TableLike,
    VcovOption,
)


@checked
def lm(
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
) -> LinearModel:
    """Fit a linear model by least squares.

    The formula names the response, then `~`, then the terms that explain it. An intercept is always there,
    unless you write `- 1`. A column of text or categories gets a coefficient for each level but the first.

    ==============  ==================================================================
    formula         fits
    ==============  ==================================================================
    y ~ x           a straight line
    y ~ x + g       both terms: a line for each level of g, all with the same slope
    y ~ x + x:g     x and its interaction with g, which lets the slope differ by level
    y ~ x * g       x + g + x:g: a separate line for each level
    y ~ x + I(x^2)  a parabola. Inside I() or another call, operators are arithmetic
    y ~ x | id      x and an absorbed effect for each level of id, however many
    log(y) ~ .      the log of y on every other column
    ==============  ==================================================================

    Parameters
    ----------
    formula : str
        As above, in R's formula language. It is never run as Python.
    data : DataFrame, Table or dict, optional
        A table of pandas, polars or Arrow, or a mapping of columns. A 2-D array in a mapping is a matrix.
        Without it, the names are your own variables, and `d$y` is the column y of your table d.
    subset : str or array-like, optional
        The rows to fit: a condition on the columns, such as 'Insul == "Before"', or True or False for each row.
    weights : str or array-like, optional
        How much each row counts, which is 1 over its variance: an expression such as "1/x", or a value for each row.
    offset : str or array-like, optional
        A part of the response that is known, and is taken from it before the fit.
    contrasts : str, pair or dict, optional
        How levels become columns: "treatment", "sum", "poly", "helmert" or "SAS", for every unordered factor; a
        pair, for the unordered and the ordered; or a dict with a name or a matrix for each of some factors.
    na_action : {"omit", "exclude", "fail"}
        Drop the rows with a missing value; drop them but keep their place in the results; or refuse them.
    method : {"auto", "qr", "cholesky", "svd", "inverse"}
        How to solve for the coefficients. "auto" is the quickest way that loses no digits.
    singular_ok : bool
        Whether a column that the earlier ones determine gets NaN, or is an error.
    tol : float
        A column counts as determined if less than this share of its length is left after the earlier ones.
    env : dict, optional
        Constants, and functions of your own, for the formula to name.
    vcov, cluster : optional
        Robust or clustered standard errors for all the fit's tests and intervals, as in `LinearModel.vcov`. A row
        with no cluster label is dropped.

    Returns
    -------
    LinearModel

    Examples
    --------
    >>> from lmpy import datasets, lm
    >>> whiteside = datasets.load("whiteside")
    >>> lm("Gas ~ Temp", whiteside).coef.round(2).to_dict()
    {'(Intercept)': 5.49, 'Temp': -0.29}
    >>> lm("Gas ~ Insul * Temp", whiteside).coef.round(2).to_dict()
    {'(Intercept)': 6.85, 'InsulAfter': -2.13, 'Temp': -0.39, 'InsulAfter:Temp': 0.12}
    >>> x, y = [1, 2, 3, 4], [3, 5, 6, 9]
    >>> lm("y ~ x").coef.round(2).to_dict()
    {'(Intercept)': 1.0, 'x': 1.9}
    """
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
    )
    fit = fit_frame(design, frame, Solver(method, tol, singular_ok))
    return LinearModel(fit, snapshot)


@checked
def model_matrix(
    formula: Formula,
    data: TableLike | None = None,
    *,
    subset: RowOption = None,
    contrasts: ContrastsOption = None,
    na_action: NaAction = "omit",
    env: Env = None,
) -> pd.DataFrame:
    """Return the columns that `lm` would fit. The formula needs no response, and the options are `lm`'s.

    Examples
    --------
    >>> from lmpy import datasets, model_matrix
    >>> whiteside = datasets.load("whiteside")
    >>> model_matrix("~ Insul * Temp", whiteside).tail(2)
        (Intercept)  InsulAfter  Temp  InsulAfter:Temp
    54          1.0         1.0   8.8              8.8
    55          1.0         1.0   9.7              9.7
    """
    terms, (_, table) = read_formula(formula, data)
    refuse_absorbed(terms, "Absorbed factors have no columns in a model matrix.")
    specification = specify(terms, table, {"subset": subset}, contrasts, na_action, env)
    columns = read(specification, table, {"subset": subset})
    return components.model_matrix(*design_and_frame(specification, columns, table.names))


@checked
def lm_fit(
    X: ColumnLike | TableLike,
    y: ColumnLike | TableLike,
    weights: RowOption = None,
    method: Method = "auto",
    *,
    singular_ok: bool = True,
    tol: Tolerance = 1e-7,
    vcov: VcovOption = None,
    cluster: ClusterOption = None,
) -> LinearModel:
    """Fit y on the columns of X as they are. Each is a term, but a column of ones is the intercept.

    Parameters
    ----------
    X : array-like
        Its columns are named x1, x2, ..., unless it is a table of pandas, polars or Arrow.
    y : array-like
        A vector, or a matrix with a column for each response.
    weights, method, singular_ok, tol, vcov, cluster
        As for `lm`. Nothing may be missing.

    Examples
    --------
    >>> import numpy as np
    >>> from lmpy import lm_fit
    >>> X = np.column_stack([np.ones(6), np.arange(1, 7)])
    >>> lm_fit(X, [4.5, 5.5, 6.5, 8, 10, 12], method="cholesky").coef.round(6).to_dict()
    {'x1': 2.5, 'x2': 1.5}
    """
    solver = Solver(method, tol, singular_ok)
    terms, columns, matrix_columns = bare_problem(X, y)
    row_options = {"weights": weights} | cluster_options(cluster)
    specification = specify(terms, Table(columns.values), row_options, None, "fail", None, vcov)
    specification.matrix_columns = matrix_columns
    design, frame = design_and_frame(specification, with_arrays(columns, row_options).copied(), ())
    return LinearModel(fit_frame(design, frame, solver), Snapshot.of(None, None, frame.columns))


@checked
def kappa(X: ColumnLike | TableLike | LinearModel, exact: bool = True) -> float:
    """Return the condition number of a matrix: its largest singular value over its smallest.

    It is infinite where the columns are dependent, but for rounding.

    Parameters
    ----------
    X : array-like or LinearModel
    exact : bool
        If false, LAPACK's quick estimate, which is in the 1-norm.

    Examples
    --------
    >>> import numpy as np
    >>> from lmpy import kappa
    >>> round(kappa(np.column_stack([np.ones(6), np.arange(1, 7)])), 6)
    9.359386
    """
    if isinstance(X, LinearModel):
        return X.kappa(exact)
    if isinstance(X, Model):
        raise LmpyError("kappa() takes a matrix or a fit by least squares. For this fit, pass its model_matrix().")
    matrix = as_matrix(to_value(X)).matrix
    if not matrix.size or not np.isfinite(matrix).all():
        raise DataError("X must have some rows, and no missing or infinite value.")
    matrix = matrix.T if matrix.shape[1] > len(matrix) else matrix
    # The triangle is that of a least-squares problem, here with a response of zeros.
    problem = LazyMatrix([(matrix,), (np.zeros((len(matrix), 1)),)], len(matrix))
    triangle = to_triangle(problem, 1, column_of_ones(matrix[:, :1]) == 0, "qr")
    return collinearity.kappa(solve(triangle, "qr", 1e-14), exact)


def _not_fits(function: str) -> LmpyError:
    """Return the error for giving a function something other than models."""
    return LmpyError(
        f"{function} takes one or more models with coefficients, each as an argument of its own. "
        "A local fit has none, and a fit with Error() has its tests in its own anova()."
    )


Tests = TypeVar("Tests", covariant=True)


class HasAnova(Protocol[Tests]):
    """A fit that can test its own terms, though like one with `Error()` it may not be a `Model`."""

    def anova(self) -> Tests: ...


@overload
def anova(
    *fits: Model,
    type: AnovaType | None = None,
    test: Test | None = None,
    vcov: VcovOption = None,
    cluster: ClusterOption = None,
) -> AnovaTable: ...
@overload
def anova(fit: HasAnova[Tests], /, *, type: AnovaType | None = None) -> Tests: ...
@checked
def anova(
    *fits: Model | HasAnova[object],
    type: AnovaType | None = None,
    test: Test | None = None,
    vcov: VcovOption = None,
    cluster: ClusterOption = None,
) -> object:
    """Compare nested models, each with the one before it. For one fit, return that fit's own `anova`.

    The fits must be of one kind, and of the same rows, response and weights. `type` is for one fit. If the larger of
    two fits has a robust or clustered covariance, or `vcov` or `cluster` gives it one, the test is a Wald test.

    Mixed models are refitted by maximum likelihood, put in order of size, and given likelihood-ratio tests. A fit from
    `lm` may be among them, as the model with no random terms.

    Examples
    --------
    >>> from lmpy import anova, datasets, lm
    >>> whiteside = datasets.load("whiteside")
    >>> fit = lm("Gas ~ Insul * Temp", whiteside)
    >>> print(anova(lm("Gas ~ Insul + Temp", whiteside), fit))
    Analysis of Variance Table
    <BLANKLINE>
    Model 1: Gas ~ Insul + Temp
    Model 2: Gas ~ Insul * Temp
      Res.Df    RSS Df Sum of Sq      F    Pr(>F)
    1     53 6.7704
    2     52 5.4252  1    1.3451 12.893 0.0007307 ***
    ...
    """
    if len(fits) == 1 and isinstance(fits[0], Printable) and hasattr(fits[0], "anova"):
        options = {"type": type, "test": test, "vcov": vcov, "cluster": cluster}
        given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
        return fits[0].anova(**given)
    models = [fit for fit in fits if isinstance(fit, Model)]
    if not fits or len(models) < len(fits):
        raise _not_fits("anova")
    if type not in (None, 1):
        raise LmpyError("type is for the terms of one fit, not for a comparison of fits.")
    return _able_to_compare(models)._compare(models, test, vcov, cluster)


def _able_to_compare(models: Sequence[Model]) -> Model:
    """Return the first of the models that can be compared with all the others."""
    for model in models:
        if all(map(model._compares_with, models)):
            return model
    kinds = " and ".join(dict.fromkeys(type(model).__name__ for model in models))
    raise LmpyError(f"anova compares fits of one kind, and these are {kinds}. Fit them all in the same way.")


@checked
def best_subsets(fit: LinearModel, max_size: Annotated[int, whole_number(1)] | None = None) -> BestSubsets[LinearModel]:
    """Find the model with the least RSS for each number of the fit's terms, by trying every subset.

    A factor enters whole, and an interaction only with the terms that it contains. The intercept, weights, offsets
    and absorbed factors are in every model. The rows are not needed.

    Parameters
    ----------
    fit : a fit from `lm`, `biglm` or `aov`
        The largest model, with one response.
    max_size : int, optional
        The most terms to try. More than 22 terms need it.

    Returns
    -------
    BestSubsets

    Examples
    --------
    >>> import lmpy
    >>> subsets = lmpy.best_subsets(lmpy.lm("mpg ~ .", lmpy.datasets.load("mtcars")), max_size=3)
    >>> subsets.table["RSS"].round(1).to_dict()
    {1: 278.3, 2: 191.2, 3: 169.3}
    """
    if not isinstance(fit, LinearModel):
        raise LmpyError(
            f"best_subsets() takes a fit from lm or biglm, not {type(fit).__name__}. It compares models by one "
            "residual sum of squares, which only least squares has. A fit with Error() has one in each stratum. "
            "For a fit from glm, use step()."
        )
    whole = fit._fit.univariate("best_subsets()")
    refuse_robust_without_rows(whole, "best_subsets()")
    refuse_given_matrix(whole.design.specification.vcov)
    return BestSubsets(subsets_table(whole, max_size), whole.design.terms, partial(_with_terms, fit))


def _with_terms(model: LinearModel, terms: Terms) -> LinearModel:
    """Fit some of a model's terms to the same rows, even if others are complete for those terms."""
    fit = model._fit
    smaller = fit.refit(fit.design.with_terms(terms), fit.frame() if fit.has_rows else None, fit.solver)
    return type(model)(smaller, model._snapshot)
