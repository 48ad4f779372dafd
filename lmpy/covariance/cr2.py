"""Bell and McCaffrey's correction for few clusters, CR2, and its degrees of freedom.

A cluster's residuals are too small by the factor (I − Hg)^½, where Hg = Qg·Qgᵀ is its block of the hat matrix.
With the singular value decomposition Qg = U·D·Vᵀ, undoing that stretches the cluster's total score along each axis
in V by 1 / √(1 − d²). An axis with d = 1, such as the cluster's own dummy, has no residual and is left out.

Absorbed factors are part of the hat matrix too. One that is nested in the clusters adds only axes with d = 1, so it can
be ignored. What the others add to it becomes further columns of Q.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from lmpy.common.blas import Array, matmul, triangulate
from lmpy.common.errors import DataError, first_few
from lmpy.covariance.covariance import Sandwich
from lmpy.covariance.singletons import lies_within
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.fit.residuals import positive, solver_matrix
from lmpy.linalg.absorb.solve import absorbed_least_squares
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.products import Coded

# Nearer than this to 1, a cluster's leverage along an axis is 1 but for rounding.
FULL_LEVERAGE = 1 - 1e-12

BATCH_CELLS = 1_000_000

# CR2 keeps an axis of every cluster for each column, or for each row if those are fewer: 2 GB of them.
MAX_CLUSTER_CELLS = 250_000_000

# The levels of the absorbed factors that are not nested in the clusters. Each takes a column.
MAX_CROSSING_LEVELS = 2_000


class ClusterAxes(NamedTuple):
    """The axes Vᵀ of some clusters of one size, and each cluster's leverage d² along each axis."""

    axes: Array
    leverage: Array

    def stretch(self, power: float) -> Array:
        """Return 1 / (1 − d²) to the power, and zero where d = 1."""
        return np.where(self.leverage > FULL_LEVERAGE, np.inf, 1 - self.leverage) ** -power


def crossing_columns(fit: LeastSquaresFit, groups: Array) -> Array:
    """Return orthonormal columns for what the absorbed factors that cross the clusters add to the nested ones."""
    frame = fit.frame()
    used = positive(frame)
    factors = list(zip(fit.design.absorbed, frame.absorbed_codes))
    nested = {factor: codes for factor, codes in factors if lies_within(codes[used], groups[used])}
    crossing = {factor: codes for factor, codes in factors if factor not in nested}
    if not crossing:
        return np.empty((frame.size, 0))
    levels = sum(factor.size for factor in crossing)
    if levels > MAX_CROSSING_LEVELS or levels * frame.size > MAX_CLUSTER_CELLS:
        names = first_few(factor.name for factor in crossing)
        raise DataError(
            "Clustered HC2 and HC3 need a column for each level of the absorbed factors that are not nested in the "
            f"clusters. The {levels:,} levels of {names} are too many. Use 'HC1'."
        )
    roots = frame.root_weights
    dummies = [(Coded(codes, sparse.csr_array(sparse.identity(factor.size))),) for factor, codes in crossing.items()]
    # With no nested factor, the constant takes its place, and is one more column.
    codes = list(nested.values()) or [np.zeros(frame.size, int)]
    sizes = [factor.size for factor in nested] or [1]
    problem = LazyMatrix([*dummies, (np.zeros((frame.size, 1)),)], frame.size, roots)
    solution = absorbed_least_squares(problem, 1, codes, sizes, "qr", 1e-7)
    q = solution.q_times(solution.within(solution.matrix(dummies, frame.size, roots), codes), np.eye(solution.rank))
    return q if nested else np.column_stack([q, roots / np.linalg.norm(roots)])


def cluster_axes(fit: LeastSquaresFit, groups: Array, residuals: Array) -> Iterator[tuple[ClusterAxes, Array]]:
    """Yield the axes of every cluster, a batch at a time, with its total score Qgᵀeg along each."""
    solution = fit.solution
    z = solver_matrix(fit, "A clustered covariance", weighted=True)
    crossing = crossing_columns(fit, groups)
    width = solution.rank + crossing.shape[1]
    sizes = np.bincount(groups)[groups]
    if np.minimum(np.bincount(groups), width).sum() * width > MAX_CLUSTER_CELLS:
        raise DataError("Clustered HC2 and HC3 are too large for this many clusters and columns. Use 'HC1'.")
    order = np.lexsort((groups, sizes))
    step = max(1, BATCH_CELLS // (width + 1))
    for same_size in np.split(order, np.flatnonzero(np.diff(sizes[order])) + 1):
        size = sizes[same_size[0]]
        clusters = same_size.reshape(-1, size)
        for members in np.array_split(clusters, min(len(clusters), 1 + len(same_size) // step)):
            rows = members.ravel()
            blocks = (
                np.column_stack([solution.factor_rows(z, part), crossing[part], residuals[part]])
                for part in np.array_split(rows, 1 + len(rows) // step)
            )
            if len(members) > 1:
                joined = np.vstack(list(blocks)).reshape(len(members), size, -1)
            else:  # A large cluster's triangle stands for its rows.
                joined = triangulate(np.vstack([triangulate(block) for block in blocks]))[None]
            left, singular_values, axes = np.linalg.svd(joined[:, :, :-1], full_matrices=False)
            scores = singular_values * np.einsum("gik,gi->gk", left, joined[:, :, -1])
            kept = min(size, width)
            yield ClusterAxes(axes[:, :kept], singular_values[:, :kept] ** 2), scores[:, :kept]


@dataclass(frozen=True, kw_only=True)
class BellMcCaffrey(Sandwich):
    """CR2, with Satterthwaite's degrees of freedom for each estimate. `batches` has each Vᵀ, d² and stretch."""

    batches: tuple[tuple[Array, Array, Array], ...]
    df_varies: ClassVar[bool] = True

    def degrees_of_freedom(self, factor: Array) -> Array:
        return np.array([self._satterthwaite(row) if np.isfinite(row).all() else np.nan for row in factor])

    def _satterthwaite(self, row: Array) -> float:
        """Return the df tr(B)² / tr(B²), where B is the covariance of the clusters' scores if errors are independent.

        Off its diagonal B is −P·Pᵀ, where P has a row V·D²·(1 − D²)^−½·Vᵀf for each cluster.
        """
        row = row / (np.abs(row).max(initial=0.0) or 1.0)
        variances = []
        parts = []
        for axes, leverage, stretch in self.batches:
            along = axes[:, :, : len(row)] @ row
            variances.append(np.sum(leverage * along**2, axis=1, where=stretch > 0))
            parts.append(np.einsum("gk,gkj->gj", leverage * stretch * along, axes))
        diagonal = np.concatenate(variances)
        p = np.vstack(parts)
        # PᵀP has the same sum of squares as P·Pᵀ and is smaller, but the long rows of P would cancel in it.
        p = p[np.argsort(-np.sum(p * p, axis=1))]
        long, short = p[: p.shape[1]], p[p.shape[1] :]
        off_diagonal = 2 * np.sum(np.triu(matmul(long, p.T), 1) ** 2)
        off_diagonal += np.sum(matmul(short.T, short) ** 2) - np.sum(np.sum(short * short, axis=1) ** 2)
        return float(diagonal.sum() ** 2 / (np.sum(diagonal**2) + off_diagonal)) if diagonal.any() else self.df
