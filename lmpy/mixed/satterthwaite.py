"""Satterthwaite's degrees of freedom, which allow for the variances of a mixed model being estimates.

An estimated variance v is treated as a multiple of χ² on 2 / Var(log v) df. That variance comes from the slopes of
log v and the observed Hessian of the criterion, by the delta method. A variance at the boundary counts as known.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar, Self

import numpy as np

from lmpy.common.blas import Array, invert_triangle, matmul, norms
from lmpy.covariance.covariance import Covariance
from lmpy.mixed.newton import Point
from lmpy.mixed.optimum import Optimum


@dataclass(frozen=True, kw_only=True)
class Satterthwaite(Covariance):
    """The covariance of a mixed model's fixed effects. Its `df` are those that σ² would have if Σ were known.

    Attributes
    ----------
    find_slopes : what gives the `slopes`. It is not called until some df are needed.
    """

    find_slopes: Callable[[], Array]
    df_varies: ClassVar[bool] = True

    @classmethod
    def at(cls, optimum: Optimum, sigma: float) -> Self:
        """Return the covariance of a model that has just been fitted."""
        return cls(sigma, optimum.at.likelihood.df, find_slopes=partial(_slopes, optimum.point))

    @classmethod
    def from_slopes(cls, sigma: float, df: float, slopes: Array) -> Self:
        """Return the covariance that had these attributes, which hold no rows."""
        return cls(sigma, df, find_slopes=slopes.copy)

    @cached_property
    def slopes(self) -> Array:
        """The stacked slopes Sₖ of the middle M over σ², in parameters for which the criterion's Hessian is I."""
        return self.find_slopes()

    def degrees_of_freedom(self, factor: Array) -> Array:
        lengths = norms(factor, axis=1)
        units = factor / np.where(lengths > 0, lengths, 1.0)[:, None]
        squares = (np.sum(matmul(units, slope) * units, axis=1) ** 2 for slope in self.slopes)
        return 1 / sum(squares, np.full(len(factor), 1 / self.df))

    def joint_df(self, factor: Array) -> float:
        """Return the df of the F that has the mean of the average t² of independent estimates, as lmerTest does.

        lmerTest's estimates depend on how the hypothesis is written, and so on units and baselines. These are the
        eigenvectors of ΣSₖ², which do not. In a balanced design each lies in one stratum.
        """
        if not len(factor) or not np.isfinite(factor).all():
            return np.nan
        basis = np.linalg.qr(factor.T)[0]
        slopes = basis.T @ self.slopes @ basis
        weights = np.linspace(1, 1.001, len(slopes))  # These keep apart two strata that have the same df.
        directions = np.linalg.eigh(np.tensordot(weights, slopes @ slopes, 1))[1]
        each = self.degrees_of_freedom((basis @ directions).T)
        if each.min() <= 2:  # Then t² has no mean.
            return float(each.min())
        return float(2 + 1 / np.mean(1 / (each - 2)))


def _slopes(optimum: Point) -> Array:
    """Return `Satterthwaite.slopes`. As Σ changes, σ² follows it, so what is left of σ²'s error is independent."""
    free = optimum.variances > 0
    curvatures, directions = np.linalg.eigh(optimum.hessian(free, central=True))
    is_curved = curvatures > 1e-10
    changes = optimum.jacobian[:, free] @ directions[:, is_curved] / np.sqrt(curvatures[is_curved])
    inverse = invert_triangle(optimum.at.triangle)
    # The last corner is the slope of log σ², and the rest is that of the fixed effects' precision, relative to itself.
    relative = inverse.T @ np.tensordot(changes.T, optimum.at.slopes, 1) @ inverse
    return relative[:, -1:, -1:] * np.eye(len(inverse) - 1) - relative[:, :-1, :-1]
