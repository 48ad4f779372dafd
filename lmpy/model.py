"""The entry points for data in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lmpy.design.bare import bare_problem
from lmpy.design.design import design_and_frame
from lmpy.design.origin import Origin
from lmpy.design.specification import read, specify, terms_for, with_arrays
from lmpy.design.table import Table
from lmpy.errors import LmpyError
from lmpy.formula.convert import to_value
from lmpy.formula.values import as_numbers
from lmpy.inference import rows
from lmpy.inference.anova import AnovaTable, compare
from lmpy.inference.fit import Solver, fit_frame
from lmpy.inference.side_by_side import ModelTable, side_by_side
from lmpy.linear_model import LinearModel


def lm(
    formula: str,
    data: Any,
    *,
    subset: Any = None,
    weights: Any = None,
    offset: Any = None,
    contrasts: Any = None,
    na_action: str = "omit",
    method: str = "auto",
    singular_ok: bool = True,
    tol: float = 1e-7,
    env: Mapping[str, Any] | None = None,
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

    Returns
    -------
    LinearModel

    Examples
    --------
    >>> lm("Gas ~ Temp", whiteside, subset='Insul == "Before"').coef.round(5).to_dict()
    {'(Intercept)': 6.85383, 'Temp': -0.39324}
    """
    solver = Solver(method, tol, singular_ok)
    row_options = {"subset": subset, "weights": weights, "offset": offset}
    terms, table = terms_for(formula, data)
    specification = specify(terms, table, row_options, contrasts, na_action, env)
    columns = read(specification, table, row_options).copied()
    design, frame = design_and_frame(specification, columns, table.names)
    return LinearModel(fit_frame(design, frame, solver), Origin(data, env))


def model_matrix(
    formula: str,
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
    return rows.model_matrix(*design_and_frame(specification, columns, table.names))


def lm_fit(
    X: Any, y: Any, weights: Any = None, method: str = "auto", *, singular_ok: bool = True, tol: float = 1e-7
) -> LinearModel:
    """Fit y on the columns of X as they are. Each is a term, but a first one of ones is the intercept.

    Parameters
    ----------
    X : array-like
        Its columns are named x1, x2, ..., unless it is a DataFrame.
    y : array-like
        A vector, or a matrix with a column for each response.
    weights, method, singular_ok, tol
        As for `lm`. Nothing may be missing.

    Examples
    --------
    >>> X = np.column_stack([np.ones(6), np.arange(1, 7)])
    >>> lm_fit(X, [4.5, 5.5, 6.5, 8, 10, 12], method="cholesky").coef.round(6).to_dict()
    {'x1': 2.5, 'x2': 1.5}
    """
    solver = Solver(method, tol, singular_ok)
    terms, columns, names = bare_problem(X, y)
    specification = specify(terms, Table(columns.values), {"weights": weights}, None, "fail", None)
    design, frame = design_and_frame(specification, with_arrays(columns, {"weights": weights}).copied(), ())
    responses = tuple(name or f"y{j}" for j, name in enumerate(design.responses, 1))
    return LinearModel(fit_frame(replace(design, renamed=names, responses=responses), frame, solver), Origin())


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
    matrix = as_numbers(to_value(X)).matrix
    matrix = matrix.T if matrix.shape[1] > len(matrix) else matrix
    return lm_fit(matrix, np.zeros(len(matrix)), method="qr", tol=1e-14).kappa(exact)


def _models(fits: Sequence[Any], function: str) -> Sequence[LinearModel]:
    if not fits or not all(isinstance(fit, LinearModel) for fit in fits):
        raise LmpyError(f"{function} takes one or more fits from lm or biglm, each as an argument of its own.")
    return fits


def anova(*fits: LinearModel, type: int | str = 1, test: str | None = None) -> AnovaTable:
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


def model_table(
    *fits: LinearModel,
    names: Sequence[str] | None = None,
    digits: int = 3,
    stars: bool = True,
    vcov: str | Sequence[str | None] | None = None,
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
    return side_by_side(columns, digits, stars)
