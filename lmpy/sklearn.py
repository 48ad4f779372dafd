"""A formula as a scikit-learn regressor or transformer. Importing lmpy does not import this module, or scikit-learn.

The regressor puts y beside the columns of X, writes its name before the ~, and calls `lm`. scikit-learn pairs
rows by position and needs a number for each, so a row that `lm` would drop, or predict as NaN, is an error here.
"""

from collections.abc import Collection
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lmpy.common.errors import DataError, FormulaError, count, first_few
from lmpy.common.options import Formula, Method, Tolerance, is_number
from lmpy.data.table import Columns, Table
from lmpy.data.values import Numbers
from lmpy.design.learning import design_and_frame
from lmpy.design.newdata import read_new
from lmpy.design.specification import ARRAY_OPTIONS, read, specify
from lmpy.formula.syntax import Name, names_in, spell_name
from lmpy.formula.terms import expand, refuse_absorbed, sides
from lmpy.linalg.matrix import LazyMatrix
from lmpy.regression import lm
from lmpy.typing import ArrowTable, ColumnLike, ContrastsOption, Env

try:
    from sklearn.base import BaseEstimator, MultiOutputMixin, OneToOneFeatureMixin, RegressorMixin, TransformerMixin
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "lmpy.sklearn needs scikit-learn 1.6 or later. Install the extra lmpy[sklearn], "
        'or run: pip install "scikit-learn>=1.6"'
    ) from error

__all__ = ["FormulaRegressor", "FormulaTransformer"]

Rows = pd.DataFrame | ArrowTable | ColumnLike


class FormulaRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Least squares on the terms of a formula, as a scikit-learn estimator.

    Each `fit` learns its own levels, means and knots, so nothing leaks from the rows that a fold holds out.

    Parameters
    ----------
    formula : str
        A formula with nothing before its `~`, since the response is `fit`'s y. A dot stands for every column of X.
        The columns of an array are named x0, x1, ...
    contrasts, method, singular_ok, tol, env
        As for `lmpy.lm`. They are checked by `fit`.

    Attributes
    ----------
    model_ : LinearModel
        The fit, with its coefficients, tests and intervals.
    n_features_in_ : int
        The number of columns in X, whether or not the formula uses them.
    feature_names_in_ : ndarray of str
        Their names, if X was a table that named them with text.

    Examples
    --------
    >>> from lmpy import datasets
    >>> from lmpy.sklearn import FormulaRegressor
    >>> whiteside = datasets.load("whiteside")
    >>> regressor = FormulaRegressor("~ Insul * Temp").fit(whiteside[["Insul", "Temp"]], whiteside["Gas"])
    >>> regressor.model_.coef.round(2).to_dict()
    {'(Intercept)': 6.85, 'InsulAfter': -2.13, 'Temp': -0.39, 'InsulAfter:Temp': 0.12}
    """

    def __init__(
        self,
        formula: Formula = "~ .",
        *,
        contrasts: ContrastsOption = None,
        method: Method = "auto",
        singular_ok: bool = True,
        tol: Tolerance = 1e-7,
        env: Env = None,
    ) -> None:
        self.formula = formula
        self.contrasts = contrasts
        self.method = method
        self.singular_ok = singular_ok
        self.tol = tol
        self.env = env

    def fit(self, X: Rows, y: Rows, sample_weight: ColumnLike | float | None = None) -> Self:
        """Fit y on the formula's terms.

        Parameters
        ----------
        X : DataFrame, Table or 2-D array
            A table of pandas, polars or Arrow, or an array. No term may be missing in any row.
        y : array-like
            A vector, or a matrix with a column for each response.
        sample_weight : array-like or float, optional
            `lm`'s weights: the fit makes Σ w·(y − ŷ)² least.

        Examples
        --------
        >>> from lmpy.sklearn import FormulaRegressor
        >>> FormulaRegressor("~ x0").fit([[1], [2], [3], [4]], [3, 5, 6, 9]).model_.coef.round(2).to_dict()
        {'(Intercept)': 1.0, 'x0': 1.9}
        """
        self.__dict__.pop("model_", None)  # If this fit fails, the last one must not answer for the new columns.
        mentioned = _names_in_formula(self.formula)
        data = _named_columns(self, X, y=y, reset=True)
        table = Table(data)
        terms = expand(self.formula, tuple(dict.fromkeys(table.names)))
        used = table.read(terms.names)
        values = _numbers(y, "y", used.size)
        # A call such as is.na(x) may take gaps. lm refuses any that it leaves.
        _refuse_missing(table.read(node.name for node in terms.nodes if isinstance(node, Name)))

        responses = _responses(y, values, used, {*table.names, *table.levels, *mentioned, *ARRAY_OPTIONS})
        left = ", ".join(map(spell_name, responses))
        if len(responses) > 1:
            left = f"cbind({left})"
        if isinstance(data, pd.DataFrame):
            data = pd.concat([data, pd.DataFrame(responses, data.index)], axis=1)
        else:
            data |= responses
        if is_number(sample_weight):
            sample_weight = np.full(used.size, sample_weight)

        self.model_ = lm(
            f"{left} {self.formula.strip()}",
            data,
            weights=None if sample_weight is None else _numbers(sample_weight, "sample_weight", used.size),
            contrasts=self.contrasts,
            na_action="fail",
            method=self.method,
            singular_ok=self.singular_ok,
            tol=self.tol,
            env=self.env,
        )
        self._response_shape = values.shape[1:]
        return self

    def predict(self, X: Rows) -> NDArray[np.float64]:
        """Predict every row of X, with a column for each response if y was 2-D.

        X must have the columns that it had in `fit`. A row that cannot be predicted is an error.

        Examples
        --------
        >>> from lmpy.sklearn import FormulaRegressor
        >>> FormulaRegressor("~ x0").fit([[1], [2], [3], [4]], [3, 5, 6, 9]).predict([[5], [6]])
        array([10.5, 12.4])
        """
        check_is_fitted(self, "model_")
        data = _named_columns(self, X, reset=False)
        values = np.array(self.model_.predict(data), float)
        unknown = np.unique(np.nonzero(np.isnan(values))[0])
        if len(unknown):
            _refuse_missing(Table(data).read(expand(self.model_.formula).names).take(unknown))
            raise DataError(
                f"The fit cannot predict {count(len(unknown), 'row')} of X: {first_few(unknown.tolist())}. "
                "Either a term is NaN there, as the log of a negative number is, or the fitted rows had no such "
                "absorbed level or combination of values. Simplify the formula, or fit with rows like those."
            )
        return values.reshape(len(values), *self._response_shape)


class FormulaTransformer(TransformerMixin, BaseEstimator):
    """The columns of a formula, without the intercept, for any other scikit-learn estimator.

    `fit` learns the levels, means and knots, and `transform` reuses them. A factor has no column for its first level,
    as in `lm`. With `0 +` in the formula, the first factor has them all.

    Parameters
    ----------
    formula : str
        A formula with nothing before its `~`. A dot stands for every column of X. The columns of an array are named
        x0, x1, ...
    contrasts, env
        As for `lmpy.lm`. They are checked by `fit`.

    Attributes
    ----------
    n_features_in_, feature_names_in_
        As for `FormulaRegressor`.

    Examples
    --------
    >>> from lmpy import datasets
    >>> from lmpy.sklearn import FormulaTransformer
    >>> columns = FormulaTransformer("~ Insul * Temp").set_output(transform="pandas")
    >>> columns.fit_transform(datasets.load("whiteside")).tail(1)
        InsulAfter  Temp  InsulAfter:Temp
    55         1.0   9.7              9.7
    """

    def __init__(self, formula: Formula = "~ .", *, contrasts: ContrastsOption = None, env: Env = None) -> None:
        self.formula = formula
        self.contrasts = contrasts
        self.env = env

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_design")

    def fit(self, X: Rows, y: object = None) -> Self:
        """Learn the formula's levels, means and knots from X, in which no term may be missing. y is not used.

        Examples
        --------
        >>> from lmpy.sklearn import FormulaTransformer
        >>> FormulaTransformer("~ x0 * x1").fit([[1, 2], [3, 4]]).n_features_in_
        2
        """
        self.__dict__.pop("_design", None)  # If this fit fails, the last one must not answer for the new columns.
        _names_in_formula(self.formula)
        table = Table(_named_columns(self, X, reset=True))
        terms = expand(self.formula, tuple(dict.fromkeys(table.names)))
        refuse_absorbed(terms, "Absorbed factors have no columns to pass on.")
        if terms.offsets:
            raise terms.offsets[0].span.error("An offset has no column. Subtract it from y, or make it a term.")
        _refuse_missing(table.read(node.name for node in terms.nodes if isinstance(node, Name)))
        specification = specify(terms, table, {}, self.contrasts, "fail", self.env)
        self._design, _ = design_and_frame(specification, read(specification, table, {}), table.names)
        return self

    def transform(self, X: Rows) -> NDArray[np.float64]:
        """Return the columns for every row of X. A missing value, or a level that `fit` did not see, is an error.

        Examples
        --------
        >>> from lmpy.sklearn import FormulaTransformer
        >>> FormulaTransformer("~ I(x0 - mean(x0))").fit([[1], [3]]).transform([[10]])
        array([[8.]])
        """
        check_is_fitted(self)
        design = self._design
        new = read_new(design, _named_columns(self, X, reset=False))
        unknown = np.flatnonzero(new.missing)
        if len(unknown):
            _refuse_missing(new.columns.take(unknown))
            raise DataError(
                f"A term is NaN, as the log of a negative number is, in {count(len(unknown), 'row')} of X: "
                f"{first_few(unknown.tolist())}. Drop those rows, or change the formula."
            )
        matrix = LazyMatrix(design.products(new.encoded), new.columns.size).dense(slice(None))
        return np.array(matrix[:, design.assign > 0], float)

    def get_feature_names_out(self, input_features: ColumnLike | None = None) -> NDArray[np.object_]:
        """Return the names that `lm` gives the columns. Any `input_features` must agree with the columns of X.

        Examples
        --------
        >>> from lmpy.sklearn import FormulaTransformer
        >>> FormulaTransformer("~ x0 * x1").fit([[1, 2], [3, 4]]).get_feature_names_out().tolist()
        ['x0', 'x1', 'x0:x1']
        """
        check_is_fitted(self)
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)  # For scikit-learn's check of them.
        return np.array(self._design.names, object)[self._design.assign > 0]


def _named_columns(estimator: Any, X: Any, **checks: Any) -> pd.DataFrame | dict[str, Any]:
    """Return X under the names that the formula knows. A table's columns keep their types."""
    frame: Any = X if isinstance(X, pd.DataFrame) else nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame) or type(X) is dict:
        raise DataError(
            f"X must be a table in memory or a 2-D array, not {type(X).__name__}. "
            "Load a lazy table with .collect() or .compute(), and put a dict in pd.DataFrame()."
        )
    if not isinstance(frame, pd.DataFrame | nw.DataFrame):
        # Beside text in a list, numpy would make text of the numbers too.
        kind = object if isinstance(X, list | tuple) else None
        X = frame = check_array(_unmasked(X), dtype=kind, ensure_all_finite=False, estimator=estimator, input_name="X")
    validate_data(estimator, X, skip_check_array=True, **checks)
    names = list(getattr(estimator, "feature_names_in_", [f"x{j}" for j in range(estimator.n_features_in_)]))
    if isinstance(frame, pd.DataFrame):
        return frame.set_axis(names, axis=1)
    if isinstance(frame, nw.DataFrame):
        return {name: column.to_native() for name, column in zip(names, frame.iter_columns())}
    return dict(zip(names, frame.T))


def _names_in_formula(formula: str) -> Collection[str]:
    """Return the names that a one-sided formula mentions, and refuse any other formula."""
    if not isinstance(formula, str) or "~" not in formula:
        raise FormulaError(f"formula must be text that starts with ~, such as '~ a + x', not {formula!r:.60}.")
    response, right = sides(formula)
    if response:
        raise response.span.error(
            f"The response is fit's y, which is also what scikit-learn scores against. Write '~ {right.text:.80}', and "
            f"pass {response.text} as y. To fit on one scale and score on another, use TransformedTargetRegressor."
        )
    return names_in(right)


def _response_names(y: Any, values: NDArray[np.float64]) -> list[str]:
    """Return y's own names where it has them, and otherwise y, or y0, y1, ..."""
    if values.ndim == 1:
        given = [getattr(y, "name", None)]
        defaults = ["y"]
    else:
        defaults = [f"y{j}" for j in range(values.shape[1])]
        given = list(getattr(y, "column_names" if hasattr(type(y), "column_names") else "columns", defaults))
    return [name if isinstance(name, str) and name.strip(".") else default for name, default in zip(given, defaults)]


def _responses(y: Any, values: NDArray[np.float64], used: Columns, taken: set[str]) -> dict[str, NDArray[np.float64]]:
    """Return the columns of y, each under a name that is not `taken`."""
    responses = {}
    for name, column in zip(_response_names(y, values), values.reshape(used.size, -1).T):
        namesake = used.values.get(name)
        if isinstance(namesake, Numbers) and np.array_equal(namesake.values, column):
            raise DataError(
                f"The column {name!r} of X is y itself, and the formula would predict it from itself. "
                "Drop it from X, or leave it out of the formula."
            )
        while name in taken or name in responses:
            name += "_"
        responses[name] = column
    return responses


def _unmasked(given: Any) -> Any:
    """Put NaN in place of any masked values, since scikit-learn would read what is under the mask."""
    if np.ma.isMaskedArray(given) and given.mask.any():
        return np.where(np.ma.getmaskarray(given), np.nan, given.data)
    return given


def _numbers(given: Any, name: str, rows: int) -> NDArray[np.float64]:
    """Return y or the weights as an array of floats, after checking that it has a row for each of X's."""
    if np.asarray(given).dtype.kind in "mMSU":
        raise DataError(f"{name} holds text or times. Give a number for each row of X.")
    values = check_array(_unmasked(given), dtype=float, ensure_2d=False, input_name=name)
    if len(values) != rows:
        raise DataError(f"{name} has {count(len(values), 'row')}, but X has {rows:,}. Give one for each row of X.")
    return values


def _refuse_missing(columns: Columns) -> None:
    """Refuse the first of these columns of X that has a missing value."""
    for name, value in columns.values.items():
        if rows := int(value.missing().sum()):
            raise DataError(
                f"The column {name!r} of X is missing (NaN) in {count(rows, 'row')}. "
                "Drop those rows from X and y, or fill them in with an imputer in a Pipeline."
            )
