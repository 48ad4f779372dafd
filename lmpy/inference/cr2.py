"""Bell and McCaffrey's correction for few clusters, CR2, and its degrees of freedom.

A cluster's residuals are too small by the factor (I − Hg)^½, where Hg = Qg·Qgᵀ is its block of the hat matrix.
With the singular value decomposition Qg = U·D·Vᵀ, undoing that stretches the cluster's total score along each axis
in V by 1 / √(1 − d²). An axis with d = 1, such as the cluster's own dummy, has no residual and is left out.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from lmpy.fit.fit import Fit
from lmpy.fit.residuals import solver_matrix
from lmpy.inference.covariance import Sandwich
from lmpy.linalg.blas import Array, matmul, triangulate

# Nearer than this to 1, a cluster's leverage along an axis is 1 but for rounding.
FULL_LEVERAGE = 1 - 1e-12

BATCH_CELLS = 1_000_000


class ClusterAxes(NamedTuple):
    """For some clusters of one size: each one's Vᵀ, and its leverage d² along each axis."""

    axes: Array
    leverage: Array

    def stretch(self, power: float) -> Array:
        """1 / (1 − d²) to the power, and zero where d = 1."""
        return np.where(self.leverage > FULL_LEVERAGE, np.inf, 1 - self.leverage) ** -power


def cluster_axes(fit: Fit, groups: Array, residuals: Array) -> Iterator[tuple[ClusterAxes, Array]]:
    """The axes of every cluster, a batch at a time, with its total score Qgᵀeg along each."""
    solution, z = fit.solution, solver_matrix(fit, "A clustered covariance", weighted=True)
    sizes = np.bincount(groups)[groups]
    order, step = np.lexsort((groups, sizes)), max(1, BATCH_CELLS // (solution.rank + 1))
    for same_size in np.split(order, np.flatnonzero(np.diff(sizes[order])) + 1):
        size = sizes[same_size[0]]
        clusters = same_size.reshape(-1, size)
        for members in np.array_split(clusters, min(len(clusters), 1 + len(same_size) // step)):
            rows = members.ravel()
            blocks = (
                np.column_stack([solution.factor_rows(z, part), residuals[part]])
                for part in np.array_split(rows, 1 + len(rows) // step)
            )
            if len(members) > 1:
                joined = np.vstack(list(blocks)).reshape(len(members), size, -1)
            else:  # A large cluster's triangle stands for its rows.
                joined = triangulate(np.vstack([triangulate(block) for block in blocks]))[None]
            left, singular_values, axes = np.linalg.svd(joined[:, :, :-1], full_matrices=False)
            scores = singular_values * np.einsum("gik,gi->gk", left, joined[:, :, -1])
            kept = min(size, solution.rank)
            yield ClusterAxes(axes[:, :kept], singular_values[:, :kept] ** 2), scores[:, :kept]


@dataclass(frozen=True, kw_only=True)
class BellMcCaffrey(Sandwich):
    """CR2, with Satterthwaite's degrees of freedom for each estimate. `batches` has each Vᵀ, d² and stretch."""

    batches: tuple[tuple[Array, Array, Array], ...]
    df_varies: ClassVar[bool] = True

    def degrees_of_freedom(self, factor: Array) -> Array:
        return np.array([self._satterthwaite(row) if np.isfinite(row).all() else np.nan for row in factor])

    def _satterthwaite(self, row: Array) -> float:
        """tr(B)² / tr(B²), where B is the covariance of the clusters' scores if the errors are independent.

        Off its diagonal B is −P·Pᵀ, where P has a row V·D²·(1 − D²)^−½·Vᵀf for each cluster.
        """
        row = row / (np.abs(row).max(initial=0.0) or 1.0)
        variances, parts = [], []
        for axes, leverage, stretch in self.batches:
            along = axes @ row
            variances.append(np.sum(leverage * along**2, axis=1, where=stretch > 0))
            parts.append(np.einsum("gk,gkj->gj", leverage * stretch * along, axes))
        diagonal, p = np.concatenate(variances), np.vstack(parts)
        # PᵀP has the same sum of squares as P·Pᵀ and is smaller, but the long rows of P would cancel in it.
        p = p[np.argsort(-np.sum(p * p, axis=1))]
        long, short = p[: len(row)], p[len(row) :]
        off_diagonal = 2 * np.sum(np.triu(matmul(long, p.T), 1) ** 2)
        off_diagonal += np.sum(matmul(short.T, short) ** 2) - np.sum(np.sum(short * short, axis=1) ** 2)
        return float(diagonal.sum() ** 2 / (np.sum(diagonal**2) + off_diagonal)) if diagonal.any() else self.df
