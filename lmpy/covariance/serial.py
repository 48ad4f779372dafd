"""Newey and West's covariance, for errors that are correlated over time.

The middle of the sandwich is M = Σᵢ Σⱼ k(i, j)·sᵢsⱼᵀ over the rows' scores s. Bartlett's weight for two rows that are
d periods apart is k = 1 − d / (lag + 1), and it is 0 beyond the lag or between units.

Slide a window of lag + 1 periods along the time axis. Two rows share lag + 1 − d of its positions, so M is also the
sum of the squares of the windows' total scores, over lag + 1. With a lag of 1 and rows at the times 1, 2 and 4, the
windows hold s₁, s₁ + s₂, s₂, s₄ and s₄. Half the sum of their squares is s₁² + s₂² + s₄² + s₁s₂, as it should be.
"""

from copy import deepcopy
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from lmpy.common.blas import Array
from lmpy.common.errors import DataError, count
from lmpy.common.options import Rule, checked, whole_number
from lmpy.covariance.clusters import named_column
from lmpy.covariance.concentration import row_support
from lmpy.covariance.covariance import Sandwich
from lmpy.covariance.periods import count_periods
from lmpy.covariance.robust import PURPOSE, row_scores, score_noise, unit_residuals
from lmpy.covariance.time_order import require_time_order
from lmpy.data.table import row_vector
from lmpy.data.values import Value, as_factor
from lmpy.design.frame import ModelFrame
from lmpy.design.snapshot import Snapshot
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.fit.residuals import positive
from lmpy.linalg.matrix import BLOCK_CELLS
from lmpy.linalg.reduce import triangulate_blocks
from lmpy.typing import ColumnLike, NeweyWest

_COLUMN = Rule(
    lambda x: x is None or (hasattr(x, "__len__") and not isinstance(x, dict | set) and getattr(x, "ndim", 1) == 1),
    "a column's name, or a value for each row",
)


@checked
def newey_west(
    lag: Annotated[int, whole_number(0, 10**9)],
    time: Annotated[str | ColumnLike | None, _COLUMN] = None,
    unit: Annotated[str | ColumnLike | None, _COLUMN] = None,
) -> NeweyWest:
    """A choice for `vcov=` that allows for unequal variances, and for errors that are correlated over time.

    The product of two rows that are d periods apart has the weight 1 − d / (lag + 1). There is no prewhitening
    and no small-sample factor, as in `NeweyWest(fit, lag, prewhite = FALSE)` from R's sandwich package.

    Parameters
    ----------
    lag : int
        The most periods apart that two errors can be and still be correlated.
    time : str or array-like, optional
        The column of times, so that the rows may be in any order and have gaps. For dates, the period is their
        step on the calendar, such as a month or a business day. Whole numbers, such as years, count periods
        themselves. By default it is the time of the fit's own `newey_west`, if any. Otherwise each row of the table
        is one period, and it is an error if the table's dates, or a predictor such as the year, are out of order.
    unit : str or array-like, optional
        For a panel, the column that says which series each row is in. Different units are independent.

    Examples
    --------
    >>> from lmpy import datasets, lm, newey_west
    >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
    >>> fit.vcov(newey_west(2)).shape
    (4, 4)
    """
    return NeweyWest(int(lag), deepcopy(time), deepcopy(unit))


class Windows(NamedTuple):
    """The different windows. Each holds the rows `order[start:stop]`, and its `scale`² is its weight in M."""

    order: Array
    starts: Array
    stops: Array
    scales: Array
    note: str

    def matrix(self, rows: int) -> Any:
        """Return the sparse matrix that takes the scores of the rows to the scaled totals of the windows."""
        sizes = self.stops - self.starts
        ends = np.cumsum(sizes)
        members = self.order[np.arange(ends[-1]) + np.repeat(self.stops - ends, sizes)]
        return sparse.csr_array((np.repeat(self.scales, sizes), members, np.append(0, ends)), (len(sizes), rows))


def _column(frame: ModelFrame, snapshot: Snapshot, given: Any, option: str) -> tuple[str, Value]:
    """Return the name of the time or the unit, and its values on all the table's rows."""
    if isinstance(given, str):
        name = given
        value = named_column(frame, snapshot, given, f"Pass the values themselves as {option}=.")
    else:
        name = str(getattr(given, "name", None) or f"the given {option}")
        value = row_vector(frame.columns, given, option)
    missing = int(frame.column(value).missing().sum())
    if missing:
        raise DataError(f"The {option} is missing in {count(missing, 'fitted row')}. Fit without those rows.")
    return name, value


def _units_and_periods(fit: LeastSquaresFit, snapshot: Snapshot, choice: NeweyWest) -> tuple[Array, Array, str]:
    """Return each fitted row's unit and period, and how they were counted, in words."""
    frame = fit.frame()
    size = frame.columns.size
    within = ""
    units = np.zeros(size, int)
    fitted = slice(None) if frame.kept is None else frame.kept
    if choice.unit is not None:
        name, labels = _column(frame, snapshot, choice.unit, "unit")
        units = as_factor(labels).codes
        within = f", within {name} ({count(len(np.unique(units[fitted])), 'unit')})"
    if choice.time is None:
        if choice.lag:
            rows = np.sort(np.arange(size)[fitted][positive(frame)])
            named_units = None if choice.unit is None else units
            require_time_order(fit.design.terms, frame, snapshot, rows, "time", True, named_units)
        periods = pd.Series(units).groupby(units).cumcount().to_numpy()
        steps = "in the order of the rows"
    else:
        name, time = _column(frame, snapshot, choice.time, "time")
        # A row that was dropped for some other missing value still shows what the step is.
        known = np.arange(size) if frame.chosen is None else frame.chosen
        known = known[~time.missing()[known]]
        periods = np.zeros(size, np.int64)
        periods[known], step = count_periods(time.take(known), name)
        steps = f"in steps of {step} of {name}"
    return units[fitted], periods[fitted], steps + within


def _repeated_time(frame: ModelFrame, snapshot: Snapshot, choice: NeweyWest, row: int) -> DataError:
    """Return the error for a fitted row that shares its period with another."""
    if choice.time is None:
        return DataError("Newey-West needs one row for each time, but the subset repeats a row.")
    shared = []
    for option, given in choice.columns.items():
        name, value = _column(frame, snapshot, given, option)
        labels = as_factor(frame.column(value).take(np.array([row])))
        shared.append(f"{name} is {labels.levels[labels.codes[0]]}")
    mend = "For a panel, name the column that tells its series apart as unit=."
    mend = mend if choice.unit is None else "Each unit can have only one row for each time."
    return DataError(f"Newey-West needs one row for each time, but {' and '.join(shared)} in more than one. {mend}")


def time_windows(fit: LeastSquaresFit, snapshot: Snapshot, choice: NeweyWest) -> Windows:
    """Put the rows in order of unit and time, and find where each enters and leaves the window."""
    frame = fit.frame(PURPOSE)
    width = choice.lag + 1
    default = fit.design.specification.vcov
    if choice.time is None and isinstance(default, NeweyWest):
        choice = NeweyWest(choice.lag, default.time, default.unit if choice.unit is None else choice.unit)
    units, periods, counted = _units_and_periods(fit, snapshot, choice)
    order = np.lexsort((periods, units))
    order = order[positive(frame)[order]]
    # All gaps beyond the lag are alike, and a change of unit is one of them.
    gaps = np.where(np.diff(units[order]), width, np.minimum(np.diff(periods[order]), width))
    if not gaps.all():
        raise _repeated_time(frame, snapshot, choice, order[gaps.argmin()])
    if choice.lag and np.all(gaps == width):
        raise DataError(
            f"No two rows are within a lag of {choice.lag}, counted {counted}, so Newey-West would allow for no "
            "correlation. Use a longer lag, or give time= a column that numbers the periods 1, 2, 3 and so on."
        )
    enters = np.append(0, np.cumsum(gaps))
    changes = np.union1d(enters, enters + width)
    starts = np.searchsorted(enters + width, changes[:-1], "right")
    stops = np.searchsorted(enters, changes[:-1], "right")
    note = f"Standard errors: Newey-West, lag {choice.lag}, {counted}"
    return Windows(order, starts, stops, np.sqrt(np.diff(changes) / width), note)


def autocorrelated(fit: LeastSquaresFit, windows: Windows, df: float) -> Sandwich:
    """Estimate M = Σ t·tᵀ / (lag + 1) from the windows' total scores t, each a difference of running totals."""
    order, starts, stops, scales, note = windows
    rank = fit.solution.rank
    residuals = unit_residuals(fit)
    running = np.zeros((len(order) + 1, rank))
    for rows, scores in row_scores(fit, residuals, order):
        running[1:][rows] = scores
    np.cumsum(running, axis=0, out=running)
    step = max(1, BLOCK_CELLS // max(1, rank))
    blocks = (slice(first, first + step) for first in range(0, len(scales), step))
    totals = ((running[stops[block]] - running[starts[block]]) * scales[block, None] for block in blocks)
    parts = ((1.0, triangulate_blocks(totals, rank)),)
    return Sandwich(fit.sigma, df, (note,), parts=parts, noise=score_noise(fit)[0], support=row_support(fit, residuals))
