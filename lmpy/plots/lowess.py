"""The smoother that the diagnostic plots draw: Cleveland's (1979) robust locally weighted regression.

At a point x₀, fit a line to the nearest two thirds of the data, with more weight on the nearer rows, and take its
height at x₀. Then do it all again three times, with less weight on the rows that lie far from the last curve.
So one wild value does not bend the curve:

>>> x = np.arange(20.0)
>>> y = np.where(x == 10, 100, x + (-1) ** x / 10)
>>> float(lowess(x, y)[1][10].round(1))
10.0
"""

import numpy as np

from lmpy.common.blas import Array

SPAN = 2 / 3
ROBUST_REFITS = 3


def lowess(x: Array, y: Array) -> tuple[Array, Array]:
    """Return points on the curve of R's `lowess(x, y)`, which is straight between them.

    Row i has weight (1 − |dᵢ/h|³)³ · (1 − (eᵢ/6m)²)², where dᵢ = xᵢ − x₀, h is the distance to the farthest neighbour,
    eᵢ is the residual from the last curve, and m is the median of |e|.
    """
    order = np.argsort(x, kind="stable")
    x, y = x[order], y[order]
    neighbours = min(max(int(SPAN * len(x) + 1e-7), 2), len(x))
    rows = _spaced_rows(x)
    robustness = np.ones(len(x))
    for _ in range(1 + ROBUST_REFITS):
        heights = np.array([_local_line(x, y, row, neighbours, robustness) for row in rows])
        residuals = np.abs(y - np.interp(x, x[rows], heights))
        limit = 6 * float(np.median(residuals))
        if limit <= 1e-7 * residuals.mean():  # Most rows are on the curve, so there is no scale for outliers.
            break
        robustness = _taper(residuals, limit, power=2)
    return x[rows], heights


def _spaced_rows(x: Array) -> list[int]:
    """Return the rows of sorted x to fit at: each is the farthest within 1% of the range, or else the next value."""
    step = 0.01 * (x[-1] - x[0])
    rows = [0]
    while x[rows[-1]] < x[-1]:
        next_value, beyond_step = np.searchsorted(x, [x[rows[-1]], x[rows[-1]] + step], side="right")
        rows.append(int(max(next_value, beyond_step - 1)))
    return rows


def _local_line(x: Array, y: Array, row: int, neighbours: int, robustness: Array) -> float:
    """Return the height at x[row] of the weighted least squares line through its neighbours."""
    offsets = x - x[row]
    distances = np.abs(offsets)
    radius = np.partition(distances, neighbours - 1)[neighbours - 1]
    weights = robustness * (_taper(distances, radius, power=3) if radius else distances == 0)
    if not weights.any():
        return float(y[row])
    weights /= weights.sum()
    centre = weights @ offsets
    centred = offsets - centre
    variance = weights @ centred**2
    has_spread = np.sqrt(variance) > 0.001 * (x[-1] - x[0])
    slope = (weights * centred) @ y / variance if has_spread else 0.0
    return float(weights @ y - slope * centre)


def _taper(distances: Array, limit: float, power: int) -> Array:
    """Return the bisquare or tricube (1 − uᵖ)ᵖ of u = distance / limit. As in R, u near 0 or 1 is rounded to it."""
    u = distances / limit
    return np.where(u <= 0.001, 1.0, (1 - np.where(u <= 0.999, u, 1.0) ** power) ** power)
