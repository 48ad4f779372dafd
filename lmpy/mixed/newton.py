"""Newton's method on covariance matrices, which may have no negative eigenvalue.

A step is taken on the principal axes of each Σ = U·D·U', where the only bounds are that the variances D are not
negative. With G for the gradient in Σ, the criterion is least where GΣ = 0 and G has no negative eigenvalue. So the
axes without variance are chosen to be G's own, and one is held at zero only while its slope is upward.

The columns must be scaled so that a typical level has Z'Z = I. Its own estimate of an effect then has the variance
D + 1, and that is the scale on which a step is large or small.
"""

from collections.abc import Sequence
from functools import cache, cached_property
from itertools import accumulate

import numpy as np

from lmpy.common.blas import Array
from lmpy.mixed.likelihood import Likelihood

TOLERANCE = 1e-8  # The relative size of a step that is not worth taking.
MOST_STEPS = 100
LARGEST_VARIANCE = 1e15  # Beside this, the residual variance is rounding error.

_lower_triangle = cache(np.tril_indices)


class Axes:
    """One term's Σ = U·D·U', with the largest variance first. Its parameters are the lower triangle of U'ΣU.

    Attributes
    ----------
    directions, variances : U, and the diagonal of D.
    rows, columns : each parameter's place. Two axes without variance have no covariance, so that is left out.
    scales : the unit of each parameter.
    jacobian : the change in Σ's own lower triangle for a unit of each.
    bending : what the criterion's curvature gains, because a covariance s with an axis brings a variance s²/D.
    """

    def __init__(self, factor: Array, gradient: Array) -> None:
        width = len(factor)
        i, j = _lower_triangle(width)
        half = np.zeros((width, width))
        half[i, j] = gradient / 2
        slope = half + half.T
        u, roots, _ = np.linalg.svd(factor)
        rank = min(np.count_nonzero(factor.any(axis=0)), np.count_nonzero(roots))
        roots[rank:] = 0
        if rank < width - 1:
            u[:, rank:] = u[:, rank:] @ np.linalg.eigh(u[:, rank:].T @ slope @ u[:, rank:])[1]
        is_parameter = (j < rank) | (i == j)
        self.directions = u
        self.variances = d = roots**2
        self.rows = rows = i[is_parameter]
        self.columns = columns = j[is_parameter]
        self.is_variance = rows == columns
        self.scales = np.sqrt((d[rows] + 1) * (d[columns] + 1))
        left, right = u[:, rows], u[:, columns]
        self.jacobian = (left[i] * right[j] + right[i] * left[j]) * (self.scales / (1 + self.is_variance))
        slopes = np.abs((slope @ u * u).sum(axis=0))
        self.bending = 2 * slopes[rows] * self.scales**2 / np.where(self.is_variance, np.inf, d[columns])

    def moved(self, step: Array) -> Array:
        """Return a factor of Σ after a step. It is U·L·√D for a unit triangle L, so a variance of zero stays exact."""
        change = np.zeros_like(self.directions)
        change[self.rows, self.columns] = step * self.scales
        variances = self.variances + change.diagonal()
        variances[variances < 1e-10 * np.minimum(self.variances + 0.01, 1e5)] = 0
        triangle = change / np.maximum(np.maximum(variances, self.variances), 1e-100)
        np.fill_diagonal(triangle, 1)
        return self.directions @ triangle * np.sqrt(variances)


class Point:
    """The criterion at one value of every term's Σ, with its derivatives in the parameters of their `Axes`."""

    def __init__(self, likelihood: Likelihood, factors: Sequence[Array]) -> None:
        self.at = likelihood.at(factors)
        self.criterion = self.at.criterion

    @cached_property
    def axes(self) -> list[Axes]:
        """The principal axes of each term."""
        parts = _split(self.at.gradient, [len(each) * (len(each) + 1) // 2 for each in self.at.factors])
        return [Axes(factor, part) for factor, part in zip(self.at.factors, parts)]

    @cached_property
    def jacobian(self) -> Array:
        """The change in the likelihood's parameters for a unit of each of these."""
        whole = np.zeros((len(self.at.gradient), len(self.variances)))
        row = column = 0
        for each in self.axes:
            height, width = each.jacobian.shape
            whole[row : row + height, column : column + width] = each.jacobian
            row += height
            column += width
        return whole

    @cached_property
    def variances(self) -> Array:
        """For each parameter, the variance of its axis; or of the larger of the two, if it is a covariance."""
        return np.concatenate([each.variances[each.columns] for each in self.axes])

    @cached_property
    def is_variance(self) -> Array:
        """Whether each parameter is a variance."""
        return np.concatenate([each.is_variance for each in self.axes])

    @cached_property
    def gradient(self) -> Array:
        """The slope of the criterion in each parameter."""
        return self.at.gradient @ self.jacobian

    @property
    def rounding(self) -> float:
        """A generous size for the criterion's rounding error, which grows as the effects dwarf the residuals."""
        return 1e-14 * (abs(self.criterion) + 100 * self.at.likelihood.df + self.variances.max())

    def moved(self, step: Array) -> "Point":
        """Return the point after a step."""
        parts = _split(step, [len(each.rows) for each in self.axes])
        return Point(self.at.likelihood, [each.moved(part) for each, part in zip(self.axes, parts)])

    def average_information(self) -> Array:
        """Return the stand-in for the Hessian that needs no other evaluation."""
        return self.jacobian.T @ self.at.information @ self.jacobian + self._bending()

    def hessian(self, free: Array, central: bool) -> Array:
        """Return the observed Hessian in the `free` parameters, from differences of the gradient.

        Central differences have about eight figures, and need each free variance to be positive.
        """
        # Where rounding makes the gradient rough, a longer step loses less.
        sizes = np.full(len(free), max(3e-5, self.at.rounding ** (1 / 3)))
        if central:
            sizes *= self.variances / (self.variances + 1)
        changes = []
        for step, size in zip(np.diag(sizes)[free], sizes[free]):
            behind = self.moved(-step) if central else self
            changes.append((self.moved(step).at.gradient - behind.at.gradient) / (size * (1 + central)))
        hessian = np.reshape(changes, (-1, len(self.jacobian))) @ self.jacobian[:, free]
        return (hessian + hessian.T) / 2 + self._bending()[free][:, free]

    def _bending(self) -> Array:
        return np.diag(np.concatenate([each.bending for each in self.axes]))


def descend(point: Point, known: Sequence[Point] = ()) -> tuple[Point, bool]:
    """Go down to a local minimum, and say whether it was reached. A search that nears a `known` one ends there."""
    if not np.isfinite(point.criterion):
        return point, False
    observed = False
    last_size = np.inf
    for _ in range(MOST_STEPS):
        step = _newton_step(point, observed)
        size = np.abs(step).max()
        gain = -point.gradient @ step
        if size < TOLERANCE or (observed and gain < point.rounding and last_size / 2 < size < 1e-2):
            return point, True
        if gain < 1e-6 and size > 0.1 and point.variances.max() > 1e7:  # It levels off as σ goes to zero.
            return point, True
        lower = _line_search(point, step)
        if lower is None:
            return point, bool(gain < point.rounding)
        point = lower
        for minimum in known:
            if _is_near(point, minimum):
                return minimum, True
        if point.variances.max() > LARGEST_VARIANCE:
            break
        # The average information converges slowly with few levels. The Hessian costs an evaluation for each parameter.
        is_slow = bool(gain < 0.1 and size > last_size * len(step) / (len(step) + 6))
        last_size = np.inf if is_slow and not observed else size
        observed = observed or is_slow
    return point, False


def _newton_step(point: Point, observed: bool) -> Array:
    """Return the step to the least of the quadratic approximation, holding each variance that reaches zero there."""
    free = (point.variances > 0) | (point.gradient < 0)
    step = np.zeros(len(free))
    if not free.any():
        return step
    values, vectors = np.linalg.eigh(
        point.hessian(free, False) if observed else point.average_information()[free][:, free]
    )
    hessian = vectors * np.maximum(np.abs(values), 1e-12 * (1 + values[-1])) @ vectors.T  # So the step is downhill.
    bounds = np.where(point.is_variance, -point.variances, -np.inf)  # See `_line_search`.
    step[free] = _bounded_minimum(hessian, point.gradient[free], bounds[free])
    return step


def _bounded_minimum(hessian: Array, gradient: Array, bounds: Array) -> Array:
    """Go from zero towards the least of g'x + x'Hx/2, and on along each lower bound that is met."""
    x = np.zeros(len(gradient))
    free = np.arange(len(x))
    while len(free):
        move = -np.linalg.solve(hessian[free][:, free], (gradient + hessian @ x)[free])
        shares = (bounds - x)[free] / np.minimum(move, -1e-100)
        shares[move >= 0] = np.inf
        first = shares.argmin()
        x[free] += min(shares[first], 1) * move
        if shares[first] >= 1:
            break
        x[free[first]] = bounds[free[first]]
        free = np.delete(free, first)
    return x


def _line_search(point: Point, step: Array) -> Point | None:
    """Return the first point that is no higher, as the step is shortened.

    A variance falls as if the step were in the precision 1/(D + 1), in which the criterion is much nearer to a
    quadratic. So a step of x divides D + 1 by 1 − x, and a step of −D ends at zero.
    """
    falls = point.is_variance & (step < 0)
    for _ in range(25):
        trial = point.moved(step / (1 - falls * step))
        if trial.criterion <= point.criterion + point.rounding:
            return trial
        step = step / 3
    return None


def _is_near(point: Point, minimum: Point) -> bool:
    """Return whether a point is a little above a minimum, and differs from it by a small part of each Σ + I."""
    if point.criterion < minimum.criterion:
        return False
    for factor, axes in zip(point.at.factors, minimum.axes):
        turned = axes.directions.T @ factor
        if np.abs((turned @ turned.T - np.diag(axes.variances))[axes.rows, axes.columns] / axes.scales).max() > 0.1:
            return False
    return True


def _split(values: Array, lengths: list[int]) -> list[Array]:
    return [values[end - length : end] for end, length in zip(accumulate(lengths), lengths)]
