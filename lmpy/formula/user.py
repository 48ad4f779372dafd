"""Calling a function that the user passed in `env`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import DataError
from lmpy.data.convert import to_value
from lmpy.data.times import time_index
from lmpy.data.values import Factor, Numbers, Value
from lmpy.formula.functions.calendar import refuse_beyond_calendar


def _labels(factor: Factor) -> Array:
    """Return each row's label, or None where it is missing."""
    return factor.spread(np.array(factor.levels, object), None)


def _to_python(value: Value | None, varies: bool) -> Any:
    """Convert an argument: a column to a fresh array, times to a pandas index, and a constant to a scalar."""
    if value is None:
        return None
    array = _labels(value) if isinstance(value, Factor) else value.to_pandas()
    if isinstance(value, Numbers) and value.kind == "date":
        array = time_index(value.values, value.kind, value.zone)
    if isinstance(value, Numbers) and isinstance(array, pd.Index):
        refuse_beyond_calendar(value, array)
    if varies or len(value) != 1:
        return array
    scalar = array[0] if isinstance(array, pd.Index) else np.asarray(array).tolist()[0]
    return int(scalar) if isinstance(scalar, float) and scalar.is_integer() else scalar


def same_values(a: Value, b: Value) -> bool:
    """Say whether two results of a function agree, but for rounding."""
    if isinstance(a, Factor) and isinstance(b, Factor):
        return _labels(a).tolist() == _labels(b).tolist()
    if isinstance(a, Numbers) and isinstance(b, Numbers) and a.matrix.shape == b.matrix.shape:
        sizes = np.abs(a.matrix[np.isfinite(a.matrix)])
        noise = 1e-13 * np.median(sizes) if sizes.size else 0.0  # A value that has cancelled has few digits left.
        return np.allclose(a.matrix, b.matrix, rtol=1e-9, atol=noise, equal_nan=True)
    return bool(a.missing().all() and b.missing().all())


@dataclass
class UserCall:
    """A user's function and its arguments, each paired with whether it depends on the data."""

    function: Callable[..., Any]
    keywords: Sequence[str | None]
    arguments: Sequence[tuple[Value | None, bool]]

    def on(self, rows: slice | Array, stretch: Array | None = None) -> Value:
        """Call the function on these rows, with their numbers multiplied by `stretch` if that is given."""

        def argument(value: Value | None, varies: bool) -> Any:
            if varies and value is not None:
                value = value.take(rows)
                if stretch is not None and isinstance(value, Numbers):
                    value = value.with_values((value.values.T * stretch).T)
            return _to_python(value, varies)

        values = [argument(value, varies) for value, varies in self.arguments]
        positional = [value for keyword, value in zip(self.keywords, values) if keyword is None]
        named = {keyword: value for keyword, value in zip(self.keywords, values) if keyword}
        try:
            result = to_value(self.function(*positional, **named))
        except Exception as error:
            is_index = isinstance(error, AttributeError) and error.name == "dt"
            hint = ". It gets times as a pandas index, so write t.day in place of t.dt.day." if is_index else ""
            raise DataError(f"Your function failed with {type(error).__name__}: {error}{hint}") from error
        return result.take(np.arange(len(result)))

    def is_by_row(self, whole: Value, size: int) -> bool:
        """Say whether the function gives a row the same value alone as it does in the whole column.

        A function that centres, ranks or accumulates would silently give wrong values for new rows.
        The first, last, smallest and largest rows are the most likely to reveal it.
        """
        if len(whole) != size or not size:
            return len(whole) == size
        probes = {0, size - 1}
        has_constant_column = False
        for value, varies in self.arguments:
            if varies and isinstance(value, Numbers):
                filled = np.nan_to_num(value.matrix[:, 0])
                probes |= {int(filled.argmin()), int(filled.argmax())}
                has_constant_column |= bool(filled.min() == filled.max())
        try:
            if not all(same_values(self.on(slice(i, i + 1)), whole.take(slice(i, i + 1))) for i in probes):
                return False
        except DataError:
            return False
        if not has_constant_column:
            return True
        try:  # A constant column reveals nothing, so try its first row among different values.
            return same_values(self.on(np.zeros(3, int), np.array([1, 0.5, 2])).take(slice(1)), whole.take(slice(1)))
        except DataError:  # The made-up values were outside its domain.
            return True
