"""Robust and clustered covariances for several responses at once.

The responses share everything in a sandwich but their residuals: the rows of Q, the leverages, the clusters, the
small-sample weights and the degrees of freedom. So `robust.py` works those out for the first response. A cluster's
total score for an estimate with covariance factor f is then Σ (q̃ᵢ·f)·eᵢ over its rows, where q̃ is a row of Q with
the inflation of HC2 or HC3 moved onto it from the residual. For all the responses together, that is one product.

>>> from lmpy import datasets, lm
>>> mtcars = datasets.load("mtcars")
>>> both, one = (lm(f"{y} ~ wt", mtcars).tidy(vcov="HC3") for y in ("cbind(mpg, qsec)", "qsec"))
>>> np.allclose(both["std.error"][2:], one["std.error"])
True
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from lmpy.common.blas import Array, matmul, norms, solve_triangle, triangulate
from lmpy.covariance.covariance import Covariance, Sandwich, robust_errors
from lmpy.covariance.cr2 import BATCH_CELLS, ClusterAxes, crossing_columns
from lmpy.covariance.robust import (
    INFLATION,
    PURPOSE,
    Clusters,
    clustered,
    crossings,
    heteroskedastic,
    row_deflation,
    score_noise,
)
from lmpy.covariance.serial import Windows, autocorrelated
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.fit.residuals import solver_matrix, weighted_residuals
from lmpy.linalg.projection import cross_codes
from lmpy.linalg.separate import batches


class ScoreSums(NamedTuple):
    """How one term of a sandwich's middle adds up scores: its weight, each row's q̃, and each row's cluster, from 0.

    For Newey-West each row is its own cluster, and `windows` is the sparse matrix that adds them up.
    """

    weight: float
    q: Array
    groups: Array
    windows: Any = None

    def totaller(self, factor: Array) -> Any:
        """Return the sparse matrix that takes residuals to total scores, with each cluster's estimates in turn."""
        along = matmul(self.q, factor.T)
        k = len(factor)
        places = self.groups[:, None] * k + np.arange(k)
        shape = (int(self.groups.max()) + 1) * k, len(along)
        totaller = sparse.csc_array((along.ravel(), places.ravel(), np.arange(len(along) + 1) * k), shape)
        return totaller if self.windows is None else sparse.kron(self.windows, sparse.identity(k), "csr") @ totaller

    def squares(self, factor: Array, residuals: Array) -> Array:
        """Return the sum of the squares of the total scores, for each estimate and each response."""
        if self.windows is None and self.groups.max() + 1 == len(self.q):  # Each row is its own cluster.
            return matmul(matmul(factor, self.q.T) ** 2, residuals**2)
        totaller = self.totaller(factor)
        sums = np.empty((len(factor), residuals.shape[1]))
        for batch in batches(residuals.shape[1], totaller.shape[0] // 16):
            totals = (totaller @ residuals[:, batch]).reshape(-1, *sums[:, batch].shape)
            sums[:, batch] = np.einsum("gkj,gkj->kj", totals, totals)
        return sums


@dataclass(frozen=True, kw_only=True)
class Sandwiches(Covariance):
    """A `Sandwich` for each response, with an entry of `sigma` and of `noise` for each.

    Attributes
    ----------
    kind, labels : the options that it was made from.
    first : the sandwich of the first response.
    sums : how each term of the middle adds up the scores.
    residuals : √w·e / σ, with a column for each response.
    """

    kind: str | Windows
    labels: Clusters
    first: Sandwich
    sums: tuple[ScoreSums, ...]
    residuals: Array
    noise: Array
    is_robust: ClassVar[bool] = True

    def of_response(self, fit: LeastSquaresFit, j: int) -> Sandwich:
        return sandwich(fit, self.kind, self.labels, self.df)

    def degrees_of_freedom(self, factor: Array) -> Array:
        return self.first.degrees_of_freedom(factor)

    def joint_df(self, factor: Array) -> float:
        return self.first.joint_df(factor)

    def standard_errors(self, factor: Array) -> Array:
        lengths = norms(factor, axis=1)[:, None]
        if not factor.size or not self.sums[0].q.size:
            return lengths * self.sigma
        units = factor / np.where(lengths > 0, lengths, 1.0)
        squares = np.array([term.weight * term.squares(units, self.residuals) for term in self.sums])
        lengths[self.support.rests_on_one(factor)] = np.nan
        return robust_errors(self.sigma, lengths, squares, self.noise)

    def matrix(self, factor: Array) -> Array:
        """Return Σ sg·sgᵀ, the covariance of the estimates of every response, one response after another."""
        k = len(factor)
        size = len(factor) * self.residuals.shape[1]
        if not size or not self.sums[0].q.size:
            return np.full((size, size), np.nan)
        total = np.zeros((size, size))
        step = k * max(BATCH_CELLS // size, 256)
        for term in self.sums:
            totaller = term.totaller(factor).tocsr()
            for start in range(0, totaller.shape[0], step):
                totals = (totaller[start : start + step] @ self.residuals) * self.sigma
                scores = totals.reshape(-1, k, size // k).transpose(0, 2, 1).reshape(-1, size)
                total += matmul(term.weight * scores.T, scores)
        return total

    def quadratic_forms(self, values: Array, factor: Array) -> Array:
        """Return v'(F·M·Fᵀ)⁻¹v for each response, by the steps of `Sandwich.quadratic_form` on stacked matrices."""
        k, responses = values.shape
        r = triangulate(factor.T)
        forms = np.full(responses, np.nan)
        if (self.clusters and k >= self.clusters) or not self.first.df or self.support.rests_on_one(factor).any():
            return forms
        with np.errstate(all="ignore"):
            z = (solve_triangle(r, values, transpose=True) / self.sigma).T[:, :, None]
        totallers = [term.totaller(solve_triangle(r, factor, transpose=True)) for term in self.sums]
        for batch in batches(responses, sum(totaller.shape[0] for totaller in totallers) // 16):
            residuals = self.residuals[:, batch]
            roots = []
            signs = []
            for term, totaller in zip(self.sums, totallers):
                totals = (totaller @ residuals).T.reshape(residuals.shape[1], -1, k)
                roots.append(abs(term.weight) ** 0.5 * np.linalg.qr(totals, "r"))
                signs += [np.sign(term.weight)] * roots[-1].shape[1]
            left, sizes, right = np.linalg.svd(np.nan_to_num(np.concatenate(roots, axis=1)), full_matrices=False)
            shares, axes = np.linalg.eigh((left.transpose(0, 2, 1) * signs) @ left)
            with np.errstate(all="ignore"):
                along = axes.transpose(0, 2, 1) @ (right @ z[batch] / sizes[:, :, None])
                is_testable = (sizes[:, -1] > self.noise[batch]) & (shares[:, 0] > 1e-10)
                forms[batch] = np.where(is_testable, np.sum(along[:, :, 0] ** 2 / shares, axis=1), np.nan)
        return forms


def sandwich(fit: LeastSquaresFit, kind: str | Windows, clusters: Clusters, df: float) -> Sandwich:
    """Return the robust covariance of a fit with one response. Its tests have these `df`, unless there are clusters."""
    if isinstance(kind, Windows):
        return autocorrelated(fit, kind, df)
    return clustered(fit, kind, clusters) if clusters else heteroskedastic(fit, kind, df)


def sandwiches(fit: LeastSquaresFit, kind: str | Windows, clusters: Clusters, df: float) -> Sandwiches:
    """Return the robust covariances of several responses. Their tests have these `df`, unless there are clusters."""
    first = sandwich(fit.response(0), kind, clusters, df)
    sigmas = fit.sigmas
    residuals = weighted_residuals(fit, PURPOSE)
    residuals /= np.where(sigmas == 0, 1.0, sigmas)
    return Sandwiches(
        sigmas,
        first.df,
        first.notes,
        first.clusters,
        support=first.support,
        why_no_matrix=first.why_no_matrix,
        kind=kind,
        labels=clusters,
        first=first,
        sums=_score_sums(fit, kind, clusters, [weight for weight, _ in first.parts]),
        residuals=residuals,
        noise=score_noise(fit),
    )


def _score_sums(
    fit: LeastSquaresFit, kind: str | Windows, clusters: Clusters, weights: list[float]
) -> tuple[ScoreSums, ...]:
    """Return how each term of the middle adds up the scores, given the terms' `weights`."""
    q = np.vstack([block for _, block in fit.solution.factors(solver_matrix(fit, PURPOSE, weighted=True))])
    rows = np.arange(len(q))
    if isinstance(kind, Windows):
        return (ScoreSums(weights[0], q, rows, kind.matrix(len(q))),)
    if clusters:
        groupings = (cross_codes([factor.codes for factor in ways], len(q)) for ways in crossings(clusters))
        return tuple(
            ScoreSums(weight, _inflated(fit, q, groups, INFLATION[kind]), groups)
            for weight, groups in zip(weights, groupings, strict=True)
        )
    if INFLATION[kind]:
        remainder = row_deflation(fit, kind)
        q /= np.where(remainder > 0, remainder, np.inf)[:, None]
    return (ScoreSums(weights[0], q, rows),)


def _inflated(fit: LeastSquaresFit, q: Array, groups: Array, power: float) -> Array:
    """Return (I − Hg)^−power·Qg for each cluster. With Qg = U·D·Vᵀ, that stretches D as `cr2.py` explains."""
    if not power or not q.size:
        return q
    rank = q.shape[1]
    q = np.hstack([q, crossing_columns(fit, groups)])
    sizes = np.bincount(groups)[groups]
    inflated = np.empty_like(q)
    order = np.lexsort((groups, sizes))
    for same_size in np.split(order, np.flatnonzero(np.diff(sizes[order])) + 1):
        members = same_size.reshape(-1, sizes[same_size[0]])
        left, singular_values, axes = np.linalg.svd(q[members], full_matrices=False)
        stretched = singular_values * ClusterAxes(axes, singular_values**2).stretch(power)
        inflated[members] = (left * stretched[:, None, :]) @ axes
    return inflated[:, :rank]
