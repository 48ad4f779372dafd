"""The order in which a test of serial correlation takes the rows, and what it must say about that order."""

import json

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import DataError, count
from lmpy.covariance.clusters import named_column
from lmpy.covariance.time_order import require_time_order
from lmpy.data.convert import to_value
from lmpy.data.table import row_vector
from lmpy.data.values import Factor, Numbers, Value, as_factor, describe
from lmpy.design.frame import ModelFrame
from lmpy.design.snapshot import Snapshot
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.formula.syntax import spell_name
from lmpy.typing import NeweyWest, RowOption


def row_order(
    fit: LeastSquaresFit, used: Array, snapshot: Snapshot, order_by: RowOption, reversible: bool
) -> tuple[Array, tuple[str, ...]]:
    """Return the permutation that sorts the `used` rows by time, and a note if the series has gaps.

    A `reversible` test is the same with the rows read backwards.
    """
    frame = fit.frame()
    vcov = fit.design.specification.vcov
    places = (np.arange(frame.size) if frame.kept is None else frame.kept)[used]
    if order_by is None and isinstance(vcov, NeweyWest):
        order_by = vcov.time
        units = _units(fit, snapshot)
        if units is not None and np.ptp(units.codes[used]):
            mend = _one_series(fit, units, used, spell_name(vcov.unit) if isinstance(vcov.unit, str) else None)
            raise DataError(f"The test is for one series, and the unit of the fit's newey_west has several. {mend}")
    if order_by is None:
        require_time_order(fit.design.terms, frame, snapshot, places, "order_by", reversible)
        order = np.arange(len(places))
        times = np.arange(frame.columns.size, dtype=float)
    else:
        times = _ranks(_read(frame, snapshot, order_by))
        _refuse_unordered(fit, used, times[places], order_by if isinstance(order_by, str) else "The time")
        order = np.argsort(times[places])
    left_out = times if frame.chosen is None else times[frame.chosen]
    left_out = left_out[~np.isin(left_out, times[places])]
    gaps = int(np.sum((times[places].min() < left_out) & (left_out < times[places].max())))
    if gaps:
        return order, (f"The series lacks {count(gaps, 'row')}. Rows on either side of a gap count as neighbours.",)
    return order, ()


def _read(frame: ModelFrame, snapshot: Snapshot, order_by: RowOption) -> Value:
    """Return the values that `order_by` gives or names, one for each row of the data."""
    if isinstance(order_by, str):
        return named_column(frame, snapshot, order_by, "Pass the times themselves as order_by=.")
    if isinstance(order_by, pd.Series) and frame.kept is not None and order_by.index.equals(frame.index):
        places = np.full(frame.columns.size, -1)  # Such as the fitted values, which lack the dropped rows.
        places[frame.kept] = np.arange(frame.size)
        return Numbers(np.append(_ranks(to_value(order_by)), np.nan)[places])
    return row_vector(frame.columns, order_by, "order_by")


def _ranks(value: Value) -> Array:
    """Return numbers in the order of the values, with NaN where one is missing."""
    if isinstance(value, Factor):
        if value.text or not (value.ordered or value.order in ("declared", "numeric")):
            raise DataError("order_by is text, whose order is not that of time. Convert it to dates or numbers.")
        codes = value.codes
    elif value.width == 1:
        codes = pd.factorize(np.ravel(value.values if value.exact is None else value.exact), sort=True)[0]
    else:
        raise DataError(f"order_by must be one column, not {describe(value)}.")
    return np.where(value.missing(), np.nan, codes)


def _units(fit: LeastSquaresFit, snapshot: Snapshot) -> Factor | None:
    """Return each fitted row's series, if the fit's own covariance names them."""
    frame = fit.frame()
    vcov = fit.design.specification.vcov
    if not isinstance(vcov, NeweyWest) or vcov.unit is None:
        return None
    return as_factor(frame.column(_read(frame, snapshot, vcov.unit)))


def _refuse_unordered(fit: LeastSquaresFit, used: Array, times: Array, name: str) -> None:
    """Refuse times that are missing or that repeat, and say how to test each series by itself."""
    missing = int(np.isnan(times).sum())
    if missing:
        raise DataError(f"{name} is missing in {count(missing, 'fitted row')}. Fit without those rows.")
    repeats = len(times) - len(np.unique(times))
    if not repeats:
        return
    mend = "If some column, say store, tells several series apart, test each: fit.update(subset='store == \"A\"')."
    for text, value in fit.frame().variables.items():
        if text not in fit.design.terms.predictors or not isinstance(value, Factor):
            continue
        units = as_factor(value)
        if pd.MultiIndex.from_arrays([units.codes[used], times]).is_unique:
            mend = _one_series(fit, units, used, text)
            break
    raise DataError(
        f"{name} repeats an earlier value in {count(repeats, 'row')}, so it does not say which row follows which. "
        f"{mend} To take the rows as they stand, pass order_by=range(len(data))."
    )


def _one_series(fit: LeastSquaresFit, units: Factor, used: Array, name: str | None) -> str:
    """Return advice on fitting the first series alone. A factor with one level there must leave the formula."""
    terms = fit.design.terms
    variables = fit.frame().variables
    first = units.codes[used][0]
    rows = used & (units.codes == first)
    factors = {text: value for text in terms.predictors if isinstance(value := variables[text], Factor)}
    constant = {text for text, factor in factors.items() if not np.ptp(factor.codes[rows])}
    left = [":".join(text for text in term if text not in constant) for term in terms.terms]
    right = [*dict.fromkeys(filter(None, left)), *(node.text for node in terms.offsets)]
    if not (terms.intercept or "" in left):
        right.insert(0, "0")
    formula = f"{'. ~ ' + (' + '.join(right) or '1')!r}, " if constant else ""
    level = units.levels[first] if units.order == "numeric" else json.dumps(units.levels[first], ensure_ascii=False)
    subset = repr(f"{name} == {level}") if name else f"unit == {level}"
    within = "" if fit.frame().chosen is None else ", adding the fit's own subset with &"
    return f"Test each series by itself, as in fit.update({formula}subset={subset}){within}."
