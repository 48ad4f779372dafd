"""The kernel's bandwidth: read from the user, or chosen by cross-validation."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmpy.common.blas import Array, norms
from lmpy.common.errors import DataError, LmpyError, first_few
from lmpy.common.progress import progress_bar
from lmpy.local.smoother import LocalProblem

# The search is in powers of two times each coordinate's standard deviation. At this one a coordinate hardly counts.
WIDE = 4

# How much the other rows' error may grow for the sake of the isolated ones.
TOLERATED_GROWTH = 1.2


def _in_order(bandwidth: Any, names: Sequence[str], expected: str) -> Any:
    """Put a dict, Series or DataFrame in the order of the coordinates, by its labels."""
    given = pd.Series(bandwidth) if isinstance(bandwidth, dict) else bandwidth
    if not isinstance(given, pd.Series | pd.DataFrame):
        return given
    axes = [given.index, given.columns] if isinstance(given, pd.DataFrame) else [given.index]
    labelled = [axis for axis in axes if not isinstance(axis, pd.RangeIndex)]
    for axis in labelled:
        if sorted(map(str, axis)) != sorted(names):
            raise LmpyError(f"The bandwidth is labelled {first_few(axis)}, but it must be {expected}.")
    if not labelled or len(set(given.shape)) > 1:
        return given
    axes = (labelled * 2)[: given.ndim]
    return given.to_numpy()[np.ix_(*([list(map(str, axis)).index(name) for name in names] for axis in axes))]


def _as_array(bandwidth: Any, names: Sequence[str]) -> Array:
    """Read a bandwidth as one number, a number for each coordinate, or a square matrix."""
    size = len(names)
    expected = f"'cv', a standard deviation for each of {first_few(names)}, or their {size} × {size} covariance matrix"
    ordered = _in_order(bandwidth, names, expected)
    try:
        given = np.asarray(ordered)
    except ValueError:  # Its rows have different lengths.
        given = np.array(None)
    if given.dtype.kind not in "fiu":
        raise LmpyError(
            f"The bandwidth must be {expected}, not {bandwidth!r:.60}. "
            "Give plain numbers: days for dates, and seconds for datetimes."
        )
    if given.shape not in ((), (size,), (size, size)):
        raise LmpyError(f"The bandwidth has the shape {given.shape}, but it must be {expected}.")
    return given.astype(float)


def bandwidth_cholesky(bandwidth: Any, names: Sequence[str]) -> Array:
    """Return the lower triangle L of the kernel's covariance matrix H = LL', given H or standard deviations."""
    given = _as_array(bandwidth, names)
    spreads = given.diagonal() if given.ndim == 2 else np.broadcast_to(given, len(names))
    if given.ndim < 2 and np.all((spreads > 0) & np.isfinite(spreads)):
        return np.diag(spreads)
    if given.ndim == 2 and np.isfinite(given).all() and np.all(spreads > 0):
        correlation = given / np.outer(np.sqrt(spreads), np.sqrt(spreads))
        if np.allclose(correlation, correlation.T, rtol=0, atol=1e-10) and np.linalg.eigvalsh(correlation)[0] > 1e-14:
            return np.sqrt(spreads)[:, None] * np.linalg.cholesky(correlation)
    raise LmpyError("The bandwidth must be finite and positive: as a matrix, symmetric and positive definite.")


class Trial(NamedTuple):
    """The logs of `rmse` and `guarded_rmse` at one bandwidth, and whether the fit has started to interpolate."""

    exact: float
    guarded: float
    too_narrow: bool


def _logged(scores: Array) -> float:
    """Return the mean log of the responses' scores, or infinity if any is NaN."""
    score = float(np.log(np.maximum(scores, np.finfo(float).tiny)).mean())
    return math.inf if math.isnan(score) else score


def _scale(coordinate: Array) -> tuple[float, int]:
    """Return a coordinate's standard deviation, and the power below which a kernel reaches no neighbour."""
    gaps = np.diff(np.unique(coordinate))
    if not len(gaps):
        return 1.0, WIDE
    spread = float(norms((coordinate - coordinate.mean())[:, None])[0]) / math.sqrt(len(coordinate))
    return spread, min(0, math.floor(math.log2(np.median(gaps) / spread)) - 2)


def cross_validate(problem: LocalProblem, rows: Array) -> Array:
    """Return the kernel's standard deviations that give the least leave-one-out error at these rows.

    One row far from the rest can be predicted only by a kernel too wide for all the others. So there is also a guarded
    score, in which the global fit predicts such rows. The exact score's choice is taken only if it makes the guarded
    score little worse.
    """
    spreads, narrowest = map(np.array, zip(*map(_scale, problem.coordinates[problem.weights > 0].T)))
    trials: dict[tuple[float, ...], Trial] = {}

    with progress_bar("Cross-validating", "bandwidths", problem.progress) as bar:

        def trial(powers: Array) -> Trial:
            key = tuple(powers)
            if key not in trials:
                bar.update()
                local = problem.at_rows(np.diag(spreads * 2.0**powers), rows, with_variance=False, quiet=True)
                found = problem.statistics(rows, local)
                trials[key] = Trial(_logged(found.rmse), _logged(found.guarded_rmse), found.edf > problem.fit.nobs / 2)
            return trials[key]

        best = _search(trial, lambda scores: scores.guarded, narrowest)
        if trial(best).exact != trial(best).guarded:
            exact = _search(trial, lambda scores: scores.exact, narrowest)
            tolerated = trial(best).guarded + math.log(TOLERATED_GROWTH)
            if trial(exact).exact < math.inf and trial(exact).guarded < tolerated:
                best = exact
        if trial(best).guarded == math.inf:
            raise DataError("There are too few rows to leave one out. Give the bandwidth yourself.")
    return spreads * 2.0**best


def _search(trial: Callable[[Array], Trial], score: Callable[[Trial], float], narrowest: Array) -> Array:
    """Return the powers of two, one for each coordinate, at which the score is least.

    The score has plateaus and several dips, so this scans along lines before it refines the best point.
    """
    from scipy.optimize import minimize  # Slow to import.

    def objective(powers: Array) -> float:
        return score(trial(powers))

    def scan(start: Array, moving: Array) -> Array:
        """Narrow the `moving` coordinates together from wide, and return the best point on the way."""
        points = [start]
        for power in range(WIDE, narrowest[moving].min() - 1, -1):
            points.append(np.where(moving, np.maximum(power, narrowest), start))
            if trial(points[-1]).too_narrow:
                break
        return min(points, key=objective)

    wide = np.full(len(narrowest), float(WIDE))
    alone = np.eye(len(narrowest), dtype=bool)
    best = min((scan(wide, moving) for moving in (np.ones(len(wide), bool), *alone)), key=objective)
    for moving in alone:
        best = scan(best, moving)
    if objective(best) == math.inf:
        return best
    simplex = np.vstack([best, best - 0.5 * alone])
    options = {"initial_simplex": simplex, "xatol": 0.02, "fatol": 1e-6, "maxfev": 40 + 30 * len(best)}
    bounds = [(low - 1, WIDE + 4) for low in narrowest]
    return np.asarray(minimize(objective, best, method="Nelder-Mead", bounds=bounds, options=options).x)
