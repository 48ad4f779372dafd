"""Weighted least squares at many points at once, with Gaussian weights about each.

At a point u the weights are kᵢ = exp(−|vᵢ − u|²/2), in coordinates scaled by the bandwidth, and X'KX is
Σ kᵢ·xᵢxᵢ'. For a block of points that is one matrix product: the kernel times the products of X's columns.

Cross-products lose digits where the columns are locally alike, as 1, x and x² are under a narrow kernel. So
nearby points are taken together, in a basis that is orthonormal for their neighbourhood. A point for which
even that is not enough is solved by Gram-Schmidt on its own weighted rows, with `lm`'s rule for the rank.

A local line reproduces y = 1 + 2x exactly. Its prediction at x = 1.5 is the combination (1, 1.5) of the coefficients:

>>> import numpy as np
>>> from lmpy.local.kernel import Smoother
>>> x, ones = np.arange(5.0), np.ones(5)
>>> smoother = Smoother(x[None], np.array([ones, x, 1 + 2 * x]), ones, predictors=2, intercept=True, tol=1e-7)
>>> smoother.at(np.array([[1.5]]), np.array([[1.0, 1.5]]), with_variance=False).estimates.round(9).item()
4.0
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lmpy.common.blas import Array
from lmpy.linalg.rank import needed_length

BLOCK_POINTS = 128
BLOCK_WIDTH = 20.0  # In bandwidths. One basis does not suit points that are further apart.
CELLS = 1_000_000
MOST_THREADS = 8

# OpenBLAS starts its own threads on a product of more multiplications than this, and they would fight ours.
SINGLE_THREADED = 250_000

# The squared distance at which a weight underflows.
UNDERFLOW = 1400.0

# How much a point's cross-products may magnify rounding error, which leaves ten digits.
TRUSTED_GROWTH = 1e6


class LocalEstimates(NamedTuple):
    """For each point, and each combination l of the coefficients that was asked for there.

    Attributes
    ----------
    estimates : l·β for each response; NaN where the neighbours do not determine it.
    influence : l'(X'KWX)⁻¹l. For a fitted row's own prediction, times its weight, this is its hat value.
    variance : that of the estimate, over σ²; zero unless it was asked for.
    """

    estimates: Array
    influence: Array
    variance: Array


def blocks_of(points: Array, indices: Array) -> Iterator[Array]:
    """Halve the points across their widest spread, until each part is small and compact."""
    spread = np.ptp(points[indices], axis=0)
    if len(indices) <= 8 or (len(indices) <= BLOCK_POINTS and spread.max() <= BLOCK_WIDTH):
        yield indices
        return
    ordered = indices[np.argsort(points[indices, spread.argmax()])]
    yield from blocks_of(points, ordered[: len(ordered) // 2])
    yield from blocks_of(points, ordered[len(ordered) // 2 :])


def _runs(columns: Array, length: int) -> Array:
    """Cut the rows into a stack of runs of one length, with zeros to fill the last."""
    padded = np.zeros((len(columns), -(-columns.shape[1] // length) * length))
    padded[:, : columns.shape[1]] = columns
    return padded.reshape(len(columns), -1, length).transpose(1, 0, 2)


def _triangle(columns: Array) -> Array:
    """Return the R of these columns, from the triangles of runs of rows too short for OpenBLAS to thread."""
    runs = _runs(columns, max(2 * len(columns), 4096 // len(columns))).transpose(0, 2, 1)
    return np.asarray(np.linalg.qr(np.concatenate(np.linalg.qr(runs, mode="r")), mode="r"))


@dataclass
class Smoother:
    """The rows of positive weight: their scaled coordinates, [X, Y] with X of full rank, and prior weights.

    The coordinates and the columns are transposed, since every operation runs along the rows.
    """

    coordinates: Array
    columns: Array
    weights: Array
    predictors: int
    intercept: bool
    tol: float

    def at(
        self, points: Array, combinations: Array, with_variance: bool, advance: Callable[[int], object] = int
    ) -> LocalEstimates:
        """Estimate l·β at each point, where β = (X'KWX)⁻¹X'KWy.

        `combinations` holds the rows l: either a stack with one row of X for each point, or one matrix for all points.
        """
        p = self.predictors
        is_prediction = combinations.ndim == 3
        combinations = np.broadcast_to(combinations, (len(points), *combinations.shape[-2:]))
        shape = combinations.shape[:2]
        result = LocalEstimates(np.full((*shape, len(self.columns) - p), np.nan), np.zeros(shape), np.zeros(shape))

        def solve(block: Array) -> int:
            """Fill in one block's results, by cross-products where they can be trusted, and count its points."""
            near, distances = self._near(points[block])
            trusted, found = self._by_cross_products(points[block], combinations[block], near, distances, with_variance)
            for whole, part in zip(result, found):
                whole[block[trusted]] = part[trusted]
            rest = block[~trusted]
            step = max(1, CELLS // max(1, len(near) * len(self.columns)))
            for start in range(0, len(rest) if len(near) else 0, step):
                batch = rest[start : start + step]
                found = self._by_gram_schmidt(points[batch], combinations[batch], near, is_prediction)
                for whole, part in zip(result, found):
                    whole[batch] = part
            return len(block)

        # Most of the time goes on the exponential, which numpy does on one core.
        with ThreadPoolExecutor(min(MOST_THREADS, os.cpu_count() or 1)) as pool:
            for done in pool.map(solve, blocks_of(points, np.arange(len(points))) if len(points) else ()):
                advance(done)
        return result

    def _near(self, points: Array) -> tuple[Array, Array]:
        """Return the rows within reach of the box around some points, and their squared distances from it."""
        distances = np.zeros(len(self.weights))
        for along, low, high in zip(self.coordinates, points.min(axis=0), points.max(axis=0)):
            distances += np.minimum(np.abs(along - np.clip(along, low, high)), UNDERFLOW) ** 2
        near = np.flatnonzero(distances < UNDERFLOW)
        return near, distances[near]

    def _origin(self, nearest: Array) -> Array:
        """Return the row to measure the columns from, or zeros if there is no intercept to absorb the change."""
        origin = self.columns[:, nearest].T * self.intercept
        origin[..., 0] = 0.0
        return origin

    def _needed(self, r: Array, origin: Array, j: int | slice) -> Array:
        """Return the length that column j must add not to be aliased, given the R of the rows less `origin`."""
        if not self.intercept:
            return needed_length(np.hypot.reduce(r[..., j], axis=1), None, self.tol)
        about_mean = np.hypot.reduce(r[:, 1:, j], axis=1, initial=0.0)
        mean = r[:, 0, j] + (r[:, 0, 0] * origin[:, j].T).T
        return needed_length(np.hypot(about_mean, mean), about_mean, self.tol)

    def _by_cross_products(
        self, points: Array, combinations: Array, near: Array, distances: Array, with_variance: bool
    ) -> tuple[Array, LocalEstimates | tuple[()]]:
        """Solve at each point from X'KW[X, Y]. Return which points can be trusted, and the results."""
        p = self.predictors
        none_trusted = np.zeros(len(points), bool)
        if len(near) < p or np.ptp(points, axis=0).max() > BLOCK_WIDTH:
            return none_trusted, ()
        origin = self._origin(near[distances.argmin()])
        basis = self.columns.take(near, axis=1) - origin[:, None]
        envelope = self.weights[near] * np.exp(-distances / 2)  # No point in the box weighs a row more.
        r = _triangle(basis[:p] * np.sqrt(envelope))
        if np.any(np.abs(r.diagonal()) <= 100 * self._needed(r[None], origin[None], slice(p))):
            return none_trusted, ()
        to_basis = np.linalg.inv(r)
        basis[:p] = np.einsum("jk,ji->ki", to_basis, basis[:p])
        # The rows' leverages in the neighbourhood add up to p, so the others are below rounding error.
        relevant = np.flatnonzero(envelope * np.einsum("ji,ji->i", basis[:p], basis[:p]) > 1e-19)
        gram, squared = self._moments(points, near[relevant], basis.take(relevant, axis=1), with_variance)

        sizes, axes = np.linalg.eigh(gram[:, :, :p], UPLO="U")
        trusted = sizes[:, 0] > 1 / TRUSTED_GROWTH
        sizes[~trusted] = 1.0
        in_basis = (combinations - combinations[:, :, :1] * origin[:p]) @ to_basis
        solved = (in_basis @ axes / sizes[:, None]) @ axes.transpose(0, 2, 1)
        estimates = solved @ gram[:, :, p:] + combinations[:, :, :1] * origin[p:]
        influence = np.sum(solved * in_basis, axis=2)
        if combinations.shape[1] == 1:  # Where a row nearly fixes its own fit, 1 − h needs every digit.
            trusted &= np.abs(influence[:, 0] * self.weights[near[distances.argmin()]] - 1) > 1e-3
        return trusted, LocalEstimates(estimates, influence, np.sum(solved @ squared[:, :, :p] * solved, axis=2))

    def _moments(self, points: Array, rows: Array, basis: Array, with_squares: bool) -> tuple[Array, Array]:
        """Return X'KW[X, Y] for each point, and X'K²W[X, Y], from which a variance follows."""
        p = self.predictors
        left, right = np.triu_indices(p, m=len(basis))
        # −|v − u|²/2 is itself a matrix product. About the block's middle, little cancels in it.
        middle = points.mean(axis=0)
        u = points - middle
        v = self.coordinates.take(rows, axis=1) - middle[:, None]
        u = np.column_stack([u, -0.5 * np.sum(u * u, axis=1), np.ones(len(u))])
        v = np.vstack([v, np.ones(len(rows)), -0.5 * np.sum(v * v, axis=0)])

        # The rows go in stacks of short runs, so that one call of matmul is many small products.
        run = max(32, SINGLE_THREADED // (len(points) * max(len(left), len(v))))
        v, weighted, plain = (_runs(array, run) for array in (v, basis * self.weights[rows], basis))
        sums = np.zeros((2, len(left), len(points)))
        step = max(1, CELLS // 8 // (run * max(len(points), len(left))))
        for start in range(0, len(v), step):
            stack = slice(start, start + step)
            kernel = v[stack].transpose(0, 2, 1) @ u.T
            np.exp(kernel, out=kernel)
            products = weighted[stack].take(left, axis=1) * plain[stack].take(right, axis=1)
            sums[0] += (products @ kernel).sum(axis=0)
            if with_squares:
                sums[1] += (products @ np.square(kernel, out=kernel)).sum(axis=0)
        sums = sums.transpose(0, 2, 1)
        moments = np.zeros((2, len(points), p, len(basis)))
        moments[:, :, left, right] = sums
        moments[:, :, right[right < p], left[right < p]] = sums[:, :, right < p]
        return moments[0], moments[1]

    def _by_gram_schmidt(self, points: Array, combinations: Array, near: Array, is_prediction: bool) -> LocalEstimates:
        """Solve by a QR for each point. The combinations go through the same steps, as rows of no weight."""
        p = self.predictors
        distances = sum((along[near] - at[:, None]) ** 2 for along, at in zip(self.coordinates, points.T))
        nearest = np.min(distances, axis=1, keepdims=True)
        kernel = np.where(distances < UNDERFLOW, np.exp((nearest - distances) / 2), 0.0)
        origin = self._origin(near[np.argmin(distances, axis=1)])
        q = (self.columns[:, near] - origin[:, :, None]) * np.sqrt(kernel * self.weights[near])[:, None]
        carried = combinations - combinations[:, :, :1] * origin[:, None, :p]
        r = np.zeros((len(points), p, p))
        known = np.broadcast_to(nearest < UNDERFLOW, combinations.shape[:2]).copy()
        for j in range(p):
            for _ in range(2):  # The second round removes what rounding left of the first.
                along = q[:, :j] @ q[:, j, :, None]
                q[:, j] -= (along.transpose(0, 2, 1) @ q[:, :j])[:, 0]
                r[:, :j, j] += along[:, :, 0]
            unit = np.abs(q[:, j]).max(axis=1, keepdims=True) + np.finfo(float).tiny
            r[:, j, j] = length = unit[:, 0] * np.linalg.norm(q[:, j] / unit, axis=1)
            needed = self._needed(r, origin, j)
            aliased = length <= needed
            r[:, :j, j] *= ~aliased[:, None] | (np.abs(r[:, :j, j]) > needed[:, None])  # No part of its alias.
            parts = carried[:, :, :j] * r[:, None, :j, j]
            miss = carried[:, :, j] - parts.sum(axis=2)
            allowed = 1e-9 * (np.abs(carried[:, :, j]) + np.abs(parts).sum(axis=2))
            if is_prediction:  # A fitted row may miss by as much as the rank decision ignored.
                allowed += 4 * length[:, None] / np.sqrt(self.weights[near].min())
            known &= ~aliased[:, None] | (np.abs(miss) <= allowed)
            divisor = np.where(aliased, np.inf, length)[:, None]
            q[:, j] /= divisor
            carried[:, :, j] = miss / divisor

        estimates = carried @ (q[:, :p] @ q[:, p:].transpose(0, 2, 1)) + combinations[:, :, :1] * origin[:, None, p:]
        estimates[~known] = np.nan
        with np.errstate(over="ignore"):
            variance = np.sum((carried @ q[:, :p]) ** 2 * kernel[:, None], axis=2)
            influence = np.sum(carried**2, axis=2) * np.exp(np.minimum(nearest, UNDERFLOW) / 2)
        return LocalEstimates(estimates, influence, variance)
