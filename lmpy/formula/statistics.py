"""The statistics that a formula can learn from a column: `Statistic` lists them all.

They hold only numbers, text and arrays. Those with a `merge` can be computed for each chunk of a column and then
combined, which gives what the whole column would have given:

>>> import numpy as np
>>> from lmpy.formula.statistics import Moments
>>> both = Moments.of(np.array([1.0, 3.0])).merge(Moments.of(np.array([5.0])))
>>> both.mean, round(both.sd, 12)
(3.0, 2.0)
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from lmpy.common.blas import Array, matmul, norms
from lmpy.data.values import Factor, Value, as_factor, concatenate


@dataclass(frozen=True)
class Moments:
    """The count, sum, mean and range of the values that are not missing, and `spread` = √Σ(x − mean)²."""

    count: int
    missing: int
    total: float
    mean: float
    spread: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Array) -> "Moments":
        """Summarise some values, with a second pass that corrects the mean for rounding."""
        x = values[~np.isnan(values)]
        if not len(x):
            return cls(0, values.size, 0.0, math.nan, 0.0, math.inf, -math.inf)
        total = float(x.sum())
        mean = total / len(x)
        if math.isfinite(mean):
            mean += float((x - mean).mean())
        spread = float(norms((x - mean)[:, None])[0])
        return cls(len(x), values.size - len(x), total, mean, spread, float(x.min()), float(x.max()))

    @property
    def sd(self) -> float:
        """The standard deviation, √(Σ(x − mean)² / (n − 1))."""
        return self.spread / math.sqrt(self.count - 1) if self.count > 1 else math.nan

    def merge(self, other: "Moments") -> "Moments":
        """Combine the moments of two sets of values.

        The sums of squares add, with a term for the gap between the means: S = S₁ + S₂ + (m₂ − m₁)²·n₁n₂ / n.
        """
        count = self.count + other.count
        mean = self.mean if self.count else other.mean
        between = 0.0
        if self.count and other.count:
            gap = other.mean - self.mean
            mean += gap * other.count / count
            between = gap * math.sqrt(self.count * other.count / count)
        spread = math.hypot(self.spread, other.spread, between)
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Moments(count, self.missing + other.missing, self.total + other.total, mean, spread, low, high)


@dataclass(frozen=True)
class Recurrence:
    """The polynomials that are orthonormal over a set of values, up to `degree`.

    With u = (x − origin) / unit, they satisfy β[k]·p[k+1] = (u − α[k])·p[k] − β[k−1]·p[k−1]. Those
    coefficients also define a Gauss quadrature: degree + 1 weighted points that have the same moments as all
    the values, so a merge can use them in place of the values. With few distinct values, α and β are shorter.
    """

    degree: int
    count: float
    origin: float
    unit: float
    alpha: Array
    beta: Array

    @classmethod
    def of(cls, x: Array, degree: int, weights: Array | None = None, origin: float = 0.0) -> "Recurrence":
        """Find the recurrence for the values origin + x, by making each polynomial orthogonal to those before it."""
        if not len(x):
            return cls(degree, 0.0, 0.0, 1.0, np.empty(0), np.empty(0))
        weights = np.ones(len(x)) if weights is None else weights
        count = float(weights.sum())
        middle = origin + float(np.average(x, weights=weights))
        u = x - (middle - origin)
        unit = float(np.abs(u).max()) or 1.0
        u /= unit

        basis = np.empty((len(x), degree + 1), order="F")
        basis[:, 0] = np.sqrt(weights / count)
        alpha = []
        beta = []
        for k in range(degree + 1):
            column = (u * basis[:, k])[:, None]
            alpha.append(float(np.sum(column[:, 0] * basis[:, k])))
            if k == degree:
                break
            for _ in range(2):
                column -= matmul(basis[:, : k + 1], matmul(basis[:, : k + 1].T, column))
            length = float(norms(column)[0])
            if length < 1e-10:
                break
            beta.append(length)
            basis[:, k + 1] = column[:, 0] / length
        return cls(degree, count, middle, unit, np.array(alpha), np.array(beta))

    def _quadrature(self, origin: float) -> tuple[Array, Array]:
        """Return the points, measured from `origin`, and the weights that stand for all the values."""
        jacobi = np.diag(self.alpha) + np.diag(self.beta, -1)
        points, vectors = scipy.linalg.eigh(jacobi)
        return points * self.unit + (self.origin - origin), self.count * vectors[0] ** 2

    def merge(self, other: "Recurrence") -> "Recurrence":
        """Return the recurrence for both sets of values together."""
        if not (self.count and other.count):
            return self if self.count else other
        points, weights = np.hstack([self._quadrature(self.origin), other._quadrature(self.origin)])
        return Recurrence.of(points, self.degree, weights, self.origin)


@dataclass(frozen=True)
class Levels:
    """A factor's levels, for functions that depend on their positions. The fields are those of `Factor`."""

    labels: tuple[str, ...]
    order: str
    ordered: bool
    text: bool

    @classmethod
    def of(cls, factor: Factor) -> "Levels":
        return cls(factor.levels, factor.order, factor.ordered, factor.text)

    def as_factor(self) -> Factor:
        """Return a factor that has these levels and no rows."""
        return Factor(np.empty(0, int), self.labels, self.order, self.ordered, self.text)

    def merge(self, other: "Levels") -> "Levels":
        """Return the levels of both factors together."""
        return Levels.of(as_factor(concatenate([self.as_factor(), other.as_factor()])))


@dataclass(frozen=True)
class Knots:
    """The inner knots of a spline, placed at quantiles."""

    inner: Array


@dataclass(frozen=True)
class Constant:
    """The result of a call such as mean(x) or x[1], which is the same for every row."""

    value: Value


# scale() and poly() learn one statistic for each column of a matrix.
Statistic = Moments | Levels | Knots | Constant | tuple[Moments, ...] | tuple[Recurrence, ...]
