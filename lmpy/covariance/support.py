"""Which estimates too few clusters support. Without clusters, each row is one.

An estimate with covariance factor f is a weighted sum of the responses, with weights Qf = X(X'X)⁻¹l. Cluster g has
the share s = |Qg·f|² / |f|² of their squared length, and 1 / Σ s² counts the clusters that inform the estimate.

Along an axis where a cluster's leverage is 1, such as the effect of a law in the only state that has it, the fit
passes through that cluster. No residual shows that error, so an estimate with any part along the axis has no test.
`concentration.py` finds these axes from the rows.

>>> support = Support(lone=np.array([[0.0, 1.0]]))
>>> support.rests_on_one(np.array([[3.0, 0.0], [1.0, 1.0]])).tolist()
[False, True]
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lmpy.common.blas import Array, matmul, norms
from lmpy.common.errors import first_few, warn
from lmpy.linalg.matrix import BLOCK_CELLS

# A smaller part of an estimate along an axis is rounding error.
NEGLIGIBLE = 1e-6


def few_clusters(clusters: int) -> float:
    """Return the number, out of so many clusters, below which those that inform an estimate are few."""
    return min(5.0, clusters / 4)


class Shares(NamedTuple):
    """The clusters of one grouping that can have more than a slight share of an estimate.

    Attributes
    ----------
    roots, starts : a square root of each one's QgᵀQg, stacked; and the row where each begins.
    leading : a square root of the sum of those whose share can be large enough to make the count few.
    clusters : the number of all the clusters.
    """

    roots: Array
    starts: Array
    leading: Array
    clusters: int

    def are_few(self, units: Array) -> Array:
        """Return whether 1 / Σ s² is few, for each covariance factor of length 1."""
        limit = 1 / few_clusters(self.clusters)
        few = norms(matmul(self.leading, units.T)) ** 2 > limit  # Σ s² is at most the largest s.
        suspects = np.flatnonzero(few)
        for rows in np.array_split(suspects, 1 + len(suspects) * len(self.roots) // (16 * BLOCK_CELLS)):
            shares = np.add.reduceat(matmul(self.roots, units[rows].T) ** 2, self.starts)
            slight = (1 - shares.sum(axis=0)) ** 2 / max(self.clusters - len(shares), 1)  # Taken to be equal.
            few[rows] = np.sum(shares**2, axis=0) + slight > limit * (1 + 1e-9)
        return few


@dataclass(frozen=True)
class Support:
    """What a robust covariance knows of the clusters behind each estimate. By default there are always enough.

    Attributes
    ----------
    lone : orthonormal rows for the axes along which one cluster alone determines the fit, if there are any.
    unit : "cluster" or "row".
    shares : for each grouping in which an estimate can have few clusters, unless CR2 allows for that.
    dummies : the places, as shown, of the clusters' own dummies and of the intercept beside them.
    few : the places of the coefficients that few clusters inform. A loaded fit has these in place of `shares`.
    """

    lone: Array | None = None
    unit: str = "row"
    shares: tuple[Shares, ...] = ()
    dummies: tuple[int, ...] = ()
    few: tuple[int, ...] = ()

    @property
    def can_be_few(self) -> bool:
        """Whether few of the clusters may inform some estimate."""
        return bool(self.shares or self.few)

    def rests_on_one(self, factor: Array) -> Array:
        """Return whether each estimate cannot be made without one particular cluster."""
        if self.lone is None:
            return np.zeros(len(factor), bool)
        return norms(matmul(self.lone, factor.T)) > NEGLIGIBLE * norms(factor, axis=1)

    def rests_on_few(self, factor: Array) -> Array:
        """Return whether each estimate has a test that few of the clusters inform."""
        few = np.zeros(len(factor), bool)
        if self.shares:
            lengths = norms(factor, axis=1)
            tested = (lengths > 0) & ~self.rests_on_one(factor)
            for shares in self.shares:
                few[tested] |= shares.are_few(factor[tested] / lengths[tested, None])
        return few

    def few_coefficients(self, factor: Array) -> Array:
        """Return whether few clusters inform each coefficient, given the covariance factor of them all."""
        few = self.rests_on_few(factor)
        few[list(self.few)] = True
        return few

    def check(self, factor: Array, names: Sequence[str] | None = None) -> None:
        """Warn of the estimates that rest on one cluster, and of those that rest on few."""
        self.warn_of(self.rests_on_one(factor), self.rests_on_few(factor), names)

    def check_coefficients(self, factor: Array, names: Sequence[str]) -> None:
        """Warn of the coefficients that rest on one cluster or few, but not of the clusters' own dummies."""
        one = self.rests_on_one(factor)
        one[list(self.dummies)] = False
        self.warn_of(one, self.few_coefficients(factor), names)

    def warn_of(self, one: Array, few: Array, names: Sequence[str] | None) -> None:
        """Warn of the estimates that are marked as resting on `one` cluster, and of those marked as on `few`."""

        def named(chosen: Array) -> str:
            if names is None:
                return "some of these estimates"
            return first_few(dict.fromkeys(names[j] for j in np.flatnonzero(chosen).tolist()))

        if one.any():
            warn(
                f"There is no robust standard error, test or interval for {named(one)}. An estimate that cannot be "
                f"made without one particular {self.unit} has none, since no residual shows that {self.unit}'s error."
            )
        if few.any():
            warn_of_few(named(few))


def warn_of_few(what: str) -> None:
    """Warn that few of the clusters inform an estimate or a test."""
    warn(
        f"Few of the clusters inform {what}, so the p-values are too small and the intervals too narrow. "
        'Use vcov="HC2" (CR2), which allows for that.'
    )
