"""The entry points for data in memory."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lmpy.columns.convert import to_value
from lmpy.columns.table import Table
from lmpy.design.bare import BareDesign, as_matrix, bare_problem, column_of_ones
from lmpy.design.clusters import cluster_options
from lmpy.design.learning import design_and_frame
from lmpy.design.snapshot import Snapshot
from lmpy.design.specification import read, specify, terms_for, with_arrays
from lmpy.diagnostics import collinearity
from lmpy.errors import DataError, LmpyError
from lmpy.fit import components
from lmpy.fit.fit import Solver
from lmpy.fit.fitting import fit_frame
from lmpy.inference.anova_table import AnovaTable
from lmpy.inference.side_by_side import ModelTable, side_by_side
from lmpy.inference.summary import Summary
from lmpy.linalg.blas import Array
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.solve import solve, to_triangle
from lmpy.linear_model import LinearModel
from lmpy.options import Digits, Formula, Label, Method, Tolerance, checked
from lmpy.typing import AnovaType, CovarianceKind, Test
from lmpy.variance.by_model import compare


@checked
def lm(
    formula: Formula,
    data: Any,
    *,
    subset: Any = None,
    weights: Any = None,
    offset: Any = None,
    contrasts: Any = None,
    na_action: str = "omit",
    method: Method = "auto",
    singular_ok: bool = True,
    tol: Tolerance = 1e-7,
    env: Mapping[str, Any] | None = None,
    vcov: CovarianceKind | None = None,
    cluster: Any = None,
) -> LinearModel:
    """Fit a linear model by least squares, as R's `lm` does.

    Parameters
    ----------
    formula : str
        In R's language, such as "y ~ a * b + log(x)". It is never run as Python.
    data : DataFrame, Table or dict
        A table of pandas, polars or Arrow, or a mapping of columns. A 2-D array in a mapping is a matrix.
    subset, weights, offset : str or array-like, optional
        An R expression in the columns, such as 'Insul == "Before"', or a value for each row.
    contrasts : str, pair or dict, optional
        "treatment", "sum", "poly", "helmert" or "SAS", for every unordered factor; a pair, for the unordered
        and the ordered; or a name or a matrix for each of some factors.
    na_action : {"omit", "exclude", "fail"}
        Drop the rows with a missing value; drop them but keep their place in the results; or refuse them.
    method : {"auto", "qr", "cholesky", "svd", "inverse"}
    singular_ok : bool
        Whether a column that the earlier ones determine gets NaN, or is an error.
    tol : float
        The share of a column's length that must be new for it to count.
    env : dict, optional
        Constants, and functions of your own, for the formula to name.
    vcov, cluster : optional
        The covariance that the fit's tests and intervals use by default, as in `LinearModel.vcov`. A row with
        no cluster label is dropped.

    Returns
    -------
    LinearModel

    Examples
    --------
    >>> lm("Gas ~ Temp", whiteside, subset='Insul == "Before"').coef.round(5).to_dict()
    {'(Intercept)': 6.85383, 'Temp': -0.39324}
    """
    solver = Solver(method, tol, singular_ok)
    row_options = {"subset": subset, "weights": weights, "offset": offset} | cluster_options(cluster)
    terms, table = terms_for(formula, data)
    specification = specify(terms, table, row_options, contrasts, na_action, env, vcov)
    columns = read(specification, table, row_options).copied()
    design, frame = design_and_frame(specification, columns, table.names)
    return LinearModel(fit_frame(design, frame, solver), Snapshot(data, env, columns))


@checked
def model_matrix(
    formula: Formula,
    data: Any,
    *,
    subset: Any = None,
    contrasts: Any = None,
    na_action: str = "omit",
    env: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """The columns that `lm` would fit. The formula needs no response, and the options are `lm`'s.

    Examples
    --------
    >>> model_matrix("~ Insul * Temp", whiteside).tail(2)
        (Intercept)  InsulAfter  Temp  InsulAfter:Temp
    54          1.0         1.0   8.8              8.8
    55          1.0         1.0   9.7              9.7
    """
    terms, table = terms_for(formula, data)
    specification = specify(terms, table, {"subset": subset}, contrasts, na_action, env)
    columns = read(specification, table, {"subset": subset})
    return components.model_matrix(*design_and_frame(specification, columns, table.names))


class ReorderedModel(LinearModel):
    """A fit from `lm_fit` whose column of ones is not the first. Its results are in the order of the columns of X."""

    def _order(self, columns: Array | slice = slice(None)) -> Array:
        """What sorts these columns of the design by their places in X."""
        assert isinstance(self._fit.design, BareDesign)
        return np.argsort(np.array(self._fit.design.places)[columns], kind="stable")

    def _stacked_order(self) -> Array:
        """The same for the coefficients of every response, one response after another."""
        order = self._order()
        return np.concatenate([order + j * len(order) for j in range(len(self._fit.design.responses))])

    @property
    def coef(self) -> Any:
        return super().coef.iloc[self._order()]

    @property
    def assign(self) -> Array:
        return super().assign[self._order()]

    @property
    def qr(self) -> components.QR:
        qr = super().qr
        return qr._replace(pivot=np.argsort(self._order())[qr.pivot])

    def model_matrix(self) -> pd.DataFrame:
        return super().model_matrix().iloc[:, self._order()]

    def vcov(self, *args: Any, **options: Any) -> pd.DataFrame:
        order = self._stacked_order()
        return super().vcov(*args, **options).iloc[order, order]

    def confint(self, *args: Any, **options: Any) -> pd.DataFrame:
        table = super().confint(*args, **options)
        return table.iloc[self._stacked_order()] if table.index.equals(self._fit.stacked_names) else table

    def tidy(self, *args: Any, **options: Any) -> pd.DataFrame:
        return super().tidy(*args, **options).iloc[self._stacked_order()].reset_index(drop=True)

    def summary(self, *args: Any, **options: Any) -> Any:
        result, order = super().summary(*args, **options), self._order()
        for each in [result] if isinstance(result, Summary) else result.values():
            each.coefficients, each.df = each.coefficients.iloc[order], each.df.iloc[order]
            each._determined = each._determined[order]
        return result

    def dfbetas(self) -> pd.DataFrame:
        return super().dfbetas().iloc[:, self._order(self._fit.solution.kept)]

    def alias(self) -> pd.DataFrame:
        return super().alias().iloc[:, self._order(self._fit.solution.kept)]

    def linear_hypothesis(self, hypothesis: Any, *args: Any, **options: Any) -> AnovaTable:
        order, matrix = self._order(), np.atleast_2d(hypothesis)
        labels = hypothesis.index if isinstance(hypothesis, pd.Series) else getattr(hypothesis, "columns", None)
        by_position = isinstance(labels, pd.RangeIndex) or not isinstance(hypothesis, pd.Series | pd.DataFrame)
        if by_position and matrix.shape[1] == len(order) and not isinstance(next(matrix.flat, ""), str | Mapping):
            hypothesis = matrix[:, np.argsort(order)]
        return super().linear_hypothesis(hypothesis, *args, **options)

    def update(self, *args: Any, **options: Any) -> "ReorderedModel":
        refitted = super().update(*args, **options)
        return ReorderedModel(refitted._fit, refitted._snapshot)


@checked
def lm_fit(
    X: Any,
    y: Any,
    weights: Any = None,
    method: Method = "auto",
    *,
    singular_ok: bool = True,
    tol: Tolerance = 1e-7,
    vcov: CovarianceKind | None = None,
    cluster: Any = None,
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
    >>> X = np.column_stack([np.ones(6), np.arange(1, 7)])
    >>> lm_fit(X, [4.5, 5.5, 6.5, 8, 10, 12], method="cholesky").coef.round(6).to_dict()
    {'x1': 2.5, 'x2': 1.5}
    """
    solver = Solver(method, tol, singular_ok)
    terms, columns, matrix_columns = bare_problem(X, y)
    row_options = {"weights": weights} | cluster_options(cluster)
    specification = specify(terms, Table(columns.values), row_options, None, "fail", None, vcov)
    design, frame = design_and_frame(specification, with_arrays(columns, row_options).copied(), ())
    bare = BareDesign.of(design, matrix_columns)
    model = LinearModel if bare.places == sorted(bare.places) else ReorderedModel
    return model(fit_frame(bare, frame, solver), Snapshot(fitted=frame.columns))


@checked
def kappa(X: Any, exact: bool = True) -> float:
    """The condition number of a matrix: its largest singular value over its smallest.

    It is infinite where the columns are dependent, but for rounding.

    Parameters
    ----------
    X : array-like or LinearModel
    exact : bool
        If false, LAPACK's quick estimate, which is in the 1-norm.

    Examples
    --------
    >>> round(kappa(np.column_stack([np.ones(6), np.arange(1, 7)])), 6)
    9.359386
    """
    if isinstance(X, LinearModel):
        return X.kappa(exact)
    matrix = as_matrix(to_value(X)).matrix
    if not matrix.size or not np.isfinite(matrix).all():
        raise DataError("X must have some rows, and no missing or infinite value.")
    matrix = matrix.T if matrix.shape[1] > len(matrix) else matrix
    # The triangle is that of a least-squares problem, here with a response of zeros.
    problem = LazyMatrix([(matrix,), (np.zeros((len(matrix), 1)),)], len(matrix))
    triangle = to_triangle(problem, 1, column_of_ones(matrix[:, :1]) == 0, "qr")
    return collinearity.kappa(solve(triangle, "qr", 1e-14), exact)


def _models(fits: Sequence[Any], function: str) -> Sequence[LinearModel]:
    if not fits or not all(isinstance(fit, LinearModel) for fit in fits):
        raise LmpyError(f"{function} takes one or more fits from lm or biglm, each as an argument of its own.")
    return fits


@checked
def anova(*fits: LinearModel, type: AnovaType = 1, test: Test | None = None) -> AnovaTable:
    """Compare nested models, each with the one before it. For one fit it is `LinearModel.anova`.

    The fits must be of the same rows, response and weights.

    Examples
    --------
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
    if len(_models(fits, "anova")) == 1:
        return fits[0].anova(type, test=test)
    if type != 1:
        raise LmpyError("type is for the terms of one fit, not for a comparison of fits.")
    return compare([fit._fit for fit in fits], test)


@checked
def model_table(
    *fits: LinearModel,
    names: Sequence[Label] | None = None,
    digits: Digits = 3,
    stars: bool = True,
    vcov: CovarianceKind | Sequence[CovarianceKind | None] | None = None,
    cluster: Any = None,
) -> ModelTable:
    """Several fits side by side, to print or to export with `to_markdown`, `to_latex` or `to_html`.

    Parameters
    ----------
    names : list of str, optional
        The heading of each column.
    digits : int
        Decimals.
    stars : bool
    vcov, cluster
        As for `LinearModel.vcov`. `vcov` may be a list, with an entry for each fit.

    Examples
    --------
    >>> table = model_table(lm("Gas ~ Temp", whiteside), fit, names=["Pooled", "By period"])
    >>> table.estimates.loc["Temp"].round(3).to_dict()
    {'Pooled': -0.29, 'By period': -0.393}
    """
    headings = (
        [f"({i})" for i in range(1, len(_models(fits, "model_table")) + 1)] if names is None else list(map(str, names))
    )
    kinds = [vcov] * len(fits) if vcov is None or isinstance(vcov, str) else vcov
    if not len(set(headings)) == len(headings) == len(kinds) == len(fits):
        raise LmpyError(f"names must be {len(fits)} different headings, and a list for vcov must have as many entries.")
    columns = {name: (fit._fit, fit._covariance(kind, cluster)) for name, fit, kind in zip(headings, fits, kinds)}
    table = side_by_side(columns, digits, stars)
    if isinstance(fits[0], ReorderedModel):  # The rows start with those of the first fit.
        first = fits[0]._order()
        order = [*first, *range(len(first), len(table.estimates))]
        parts = (table.estimates, table.std_errors, table.p_values)
        table.estimates, table.std_errors, table.p_values = (part.iloc[order] for part in parts)
    return table
