"""Finding, from the rows, the axes that one cluster or one row determines, and the clusters with large shares.

No share of an estimate exceeds the sum of the cluster's leverages, and those add up to the rank. So in most designs
no cluster needs a second look. `support.py` says what the findings mean.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from lmpy.common.blas import Array, matmul, norms, triangulate, upper_cross_product
from lmpy.covariance.cr2 import MAX_CLUSTER_CELLS, MAX_CROSSING_LEVELS, cluster_axes
from lmpy.covariance.singletons import lies_within
from lmpy.covariance.support import NEGLIGIBLE, Shares, Support, few_clusters
from lmpy.data.values import Factor
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.fit.leverage import regress_indicators
from lmpy.fit.residuals import positive, solver_matrix
from lmpy.linalg.absorb.solve import absorbed_least_squares
from lmpy.linalg.matrix import LazyMatrix

# Nearer than this to 1, a cluster's leverage along an axis leaves its residuals nothing to show.
ALONE = 1 - 1e-10

# A cluster whose leverages add up to less than this adds next to nothing to Σ s².
SLIGHT = 0.01


def _span(axes: Sequence[Array]) -> Array | None:
    """Return orthonormal rows that span the given rows, or None if there are none."""
    if not sum(map(len, axes)):
        return None
    stacked = np.vstack(axes)
    q, r, _ = scipy.linalg.qr(stacked.T / norms(stacked, axis=1), mode="economic", pivoting=True)
    return np.asarray(q.T[np.abs(r.diagonal()) > NEGLIGIBLE])


def row_support(fit: LeastSquaresFit, residuals: Array) -> Support:
    """Find the rows that the fit passes through whatever their response. Only one with no residual can be such."""
    rounding = 1e-10 * fit.solution.response_lengths[0] / (fit.sigma or 1.0)
    suspects = np.flatnonzero(~(np.abs(residuals) > NEGLIGIBLE + rounding) & positive(fit.frame()))
    if not len(suspects) or not fit.solution.rank:
        return Support()
    blocks = fit.solution.factors(solver_matrix(fit, "", True, suspects))
    leverage = np.concatenate([norms(q, axis=1) ** 2 for _, q in blocks])
    # Absorbed factors have the rest of a row's leverage. Where they have it all, no coefficient needs the row.
    suspects = suspects[leverage > (1e-3 if fit.design.absorbed else 0.99)]
    z = solver_matrix(fit, "", weighted=True)
    axes = [
        fit.solution.factor_rows(z, rows)[norms(columns) <= fit.solution.indicator_rounding_error(z, rows)]
        for rows, _, columns in regress_indicators(fit, suspects)
    ]
    return Support(_span(axes))


def whole_clusters(
    fit: LeastSquaresFit, groups: Array, rows: Array | None = None
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield Q in blocks of whole clusters: the rows, their rows of Q, and the place where each cluster starts."""
    rows = np.arange(len(groups)) if rows is None else rows
    # numpy sorts narrow integers much faster.
    rows = rows[np.argsort(groups[rows].astype(np.min_scalar_type(groups.max())), kind="stable")]
    bounds = np.flatnonzero(np.diff(groups[rows], prepend=-1, append=-1))
    first = 0
    unfinished: list[Array] = []
    for block, q in fit.solution.factors(solver_matrix(fit, "A clustered covariance", True, rows)):
        last = int(np.searchsorted(bounds, block.stop, "right")) - 1
        if last > first:
            start, stop = bounds[first], bounds[last]
            finished = q[: stop - block.start]
            q = q[stop - block.start :]
            yield rows[start:stop], np.concatenate([*unfinished, finished]), bounds[first:last] - start
            first = last
            unfinished = []
        unfinished.append(q)


def _gram(q: Array) -> Array:
    """Return the upper triangle of qᵀq or of q·qᵀ, whichever is smaller. Their eigenvalues are the same."""
    return upper_cross_product(q if len(q) >= q.shape[1] else q.T)


def _axes(q: Array, gram: Array) -> tuple[Array, Array]:
    """Return a cluster's leverages d² that are not zero, in rising order, and the rows of D·Vᵀ for Qg = U·D·Vᵀ."""
    leverages, vectors, _ = lapack.dsyevd(gram)
    vectors = vectors[:, leverages > 1e-12].T
    leverages = leverages[leverages > 1e-12]
    return leverages, np.sqrt(leverages)[:, None] * vectors if len(q) >= q.shape[1] else matmul(vectors, q)


def _lone_axes(axes: Array, leverages: Array, rank: int) -> Array:
    """Return the axes of leverage 1 among those of `cluster_axes`, but for any of the absorbed factors alone."""
    lone = axes[leverages > ALONE][:, :rank]
    return np.asarray(lone[norms(lone, axis=1) > NEGLIGIBLE])


class Suspect(NamedTuple):
    """A cluster that may alone determine an axis, which it does only if its leverage along it is above `least`."""

    number: int
    root: Array
    least: float


class Grouping:
    """One way of clustering, which is examined as its rows of Q go by, so that most designs need no other pass.

    Attributes
    ----------
    lone : the axes that one cluster alone determines.
    leading : D·Vᵀ for each cluster whose share can be large enough to make the count few.
    totals : the sum of each cluster's leverages.
    roots : D·Vᵀ for the clusters that have so many rows that it is better kept than made again.
    suspects : the clusters that may alone determine an axis, which factors that cross the clusters have blurred.
    """

    def __init__(self, fit: LeastSquaresFit, groups: Array) -> None:
        self.fit = fit
        self.groups = groups
        self.weights = fit.frame().weights
        self.sizes = np.bincount(groups, self.weights)
        self.clusters = int(np.count_nonzero(self.sizes))
        self.limit = 1 / few_clusters(self.clusters)
        self.totals = np.zeros(len(self.sizes))
        self.lone: list[Array] = []
        self.leading: list[Array] = []
        self.roots: dict[int, Array] = {}
        self.suspects: list[Suspect] = []
        # A cluster with most of the weight hands most of its leverage to the others, through absorbed factors.
        blurred = 1 - self.sizes / self.sizes.sum()
        self.floors = np.minimum(self.limit, 0.25 * blurred if fit.design.absorbed else np.full(len(blurred), 0.99))

    @cached_property
    def _crossing(self) -> list[tuple[Array, Array]]:
        """The absorbed factors that are not nested in the clusters: their codes, and the weight of each level."""
        used = slice(None) if self.weights is None else self.weights > 0
        factors = (codes for codes in self.fit.absorbed_codes if not lies_within(codes[used], self.groups[used]))
        return [(codes, np.bincount(codes, self.weights)) for codes in factors]

    def _least_leverage(self, rows: Array) -> float:
        """Return about the least leverage that a cluster can have along an axis which it alone determines.

        A factor that crosses the clusters spreads that axis over the others, as far as they share its levels.
        """
        least = 1.0
        for codes, sizes in self._crossing:
            inside = np.bincount(codes[rows], None if self.weights is None else self.weights[rows], len(sizes))
            others = 1 - inside[inside > 0] / sizes[inside > 0]
            least *= others[others > 1e-12].min(initial=1.0)
        return least

    def examine(self, rows: Array, q: Array, starts: Array) -> None:
        """Examine a block from `whole_clusters`."""
        numbers = self.groups[rows[starts]]
        totals = np.add.reduceat(np.einsum("ij,ij->i", q, q), starts)
        if totals.max() > ALONE:  # The usual lone axis is the cluster's own dummy, which a sum finds at once.
            sums = np.add.reduceat(q if self.weights is None else q * np.sqrt(self.weights[rows, None]), starts)
            has_dummy = (norms(sums, axis=1) ** 2 > ALONE * self.sizes[numbers]) & (totals - 1 <= self.floors[numbers])
            self.lone.append(sums[has_dummy])
            totals -= has_dummy
        self.totals[numbers] = totals
        bounds = np.append(starts, len(q))
        has_many_rows = np.diff(bounds) > 1000 + 100 * q.shape[1]
        for j in np.flatnonzero(has_many_rows & (totals > SLIGHT)).tolist():
            block = q[bounds[j] : bounds[j + 1]]
            self.roots[numbers[j]] = _axes(block, _gram(block))[1]
        for j in np.flatnonzero(totals > self.floors[numbers]).tolist():
            cluster = slice(bounds[j], bounds[j + 1])
            gram = _gram(q[cluster])
            # The sum of the squares of the whole matrix bounds the squared leverage along every axis.
            if 2 * np.vdot(gram.T, gram.T) - np.vdot(gram.diagonal(), gram.diagonal()) > self.floors[numbers[j]] ** 2:
                self._note(numbers[j], rows[cluster], *_axes(q[cluster], gram))

    def _note(self, number: int, rows: Array, leverages: Array, root: Array) -> None:
        """Record whether a cluster with these leverages has a lone axis, a large share, or perhaps a blurred one."""
        self.lone.append(root[leverages > ALONE])
        rest = leverages[leverages <= ALONE].max(initial=0.0)
        if rest > self.limit:
            self.leading.append(root)
        if rest > self.floors[number] and self._crossing:
            least = max(self.floors[number], 0.6 * self._least_leverage(rows))
            if rest > least:
                self.suspects.append(Suspect(number, root[leverages <= ALONE], least))

    def take_axes(self, batches: Iterable[tuple[Array, Array, Array]]) -> None:
        """Take every cluster's axes and leverages from HC2 or HC3, in place of examining its rows."""
        rank = self.fit.solution.rank
        for axes, leverages, _ in batches:
            self.lone.append(_lone_axes(axes, leverages, rank))
            leads = np.any((leverages > self.limit) & (leverages <= ALONE), axis=1)
            self.leading += list(np.sqrt(leverages[leads, :, None]) * axes[leads, :, :rank])
        self.totals[:] = np.inf

    def _confined_axes(self, number: int) -> Array | None:
        """Return the axes of the columns of X that are zero outside a cluster, as a law in only one state is."""
        design = self.fit.design
        frame = self.fit.frame()
        x = LazyMatrix(design.products(design.encode(frame.variables)), frame.size)
        is_confined = np.ones(x.columns, bool)
        for rows in x.slices(x.columns):
            is_confined &= ~np.any((x.dense(rows) != 0) & (self.groups[rows, None] != number), axis=0)
        kept = self.fit.solution.kept
        return _span([self.fit.solution.r[:, kept[is_confined[kept]]].T])

    def _blurred_axes(self, suspect: Suspect) -> Array:
        """Return a suspect's lone axes. They take a refit, unless its own columns of X explain its leverage."""
        axes = self._confined_axes(suspect.number)
        if axes is not None:
            rest = suspect.root - matmul(matmul(suspect.root, axes.T), axes)
            if np.linalg.norm(rest, 2) ** 2 <= suspect.least:
                return axes
        return self._lost_without(suspect.number)

    def _lost_without(self, number: int) -> Array:
        """Return the axes that the absorbed factors determine once a cluster is left out."""
        frame = self.fit.frame()
        solution = self.fit.solution
        q = solution.q_times(solver_matrix(self.fit, "", weighted=False), np.eye(solution.rank))
        problem = LazyMatrix([(q,), (np.zeros((len(q), 1)),)], len(q), frame.root_weights * (self.groups != number))
        sizes = [factor.size for factor in self.fit.design.absorbed]
        r = absorbed_least_squares(problem, 1, frame.absorbed_codes, sizes, "qr", 1e-7).r
        left, axes = scipy.linalg.eigh(matmul(r.T, r))
        return np.asarray(axes.T[left < 1 - ALONE])

    def lone_axes(self) -> list[Array]:
        """Return the lone axes. Suspects are tried in turn, unless a column for each crossing level costs less."""
        if not self.suspects:
            return self.lone
        rank = self.fit.solution.rank
        rows = len(self.groups)
        levels = sum(len(sizes) for _, sizes in self._crossing)
        width = rank + levels + 1
        if levels > min(MAX_CROSSING_LEVELS, 5 * (len(self.suspects) - 1)) or rows * width > MAX_CLUSTER_CELLS:
            return [*self.lone, *map(self._blurred_axes, self.suspects)]
        return [_lone_axes(*batch, rank) for batch, _ in cluster_axes(self.fit, self.groups, np.zeros(rows))]

    def shares(self, lone: Array | None) -> Shares | None:
        """Return what gives the clusters' shares, or None if no estimate can have few clusters."""
        # An estimate that has a test has no part along the lone axes.
        leading = self.leading if lone is None else [root - matmul(matmul(root, lone.T), lone) for root in self.leading]
        leading = [root for root in leading if np.vdot(root, root) > self.limit]
        if not leading:
            return None
        roots = list(self.roots.values())
        needs_root = self.totals > SLIGHT
        needs_root[list(self.roots)] = False
        if needs_root.any():
            for _, q, starts in whole_clusters(self.fit, self.groups, np.flatnonzero(needs_root[self.groups])):
                roots += [_axes(cluster, _gram(cluster))[1] for cluster in np.split(q, starts[1:])]
        roots = [root for root in roots if len(root)]
        starts = np.cumsum([0, *map(len, roots[:-1])])
        return Shares(np.vstack(roots), starts, triangulate(np.vstack(leading)), self.clusters)


def _cluster_dummies(fit: LeastSquaresFit, groupings: Sequence[Array]) -> tuple[int, ...]:
    """Return the places, as shown, of the columns of a factor that is nested in the clusters, and of the intercept."""
    design = fit.design
    frame = fit.frame()
    used = positive(frame)
    is_dummy = np.zeros(fit.solution.predictors, bool)
    for j, (first, *others) in enumerate(design.terms.terms):
        factor = frame.variables[first]
        if not others and isinstance(factor, Factor):
            is_dummy[design.columns_of(j)] = any(lies_within(factor.codes[used], groups[used]) for groups in groupings)
    is_dummy[0] |= fit.solution.intercept and is_dummy.any()
    return tuple(np.flatnonzero(is_dummy[design.order]).tolist())


def cluster_support(fit: LeastSquaresFit, groupings: Sequence[Grouping], is_corrected: bool) -> Support:
    """Gather what each way of clustering found. Where CR2 corrects for few clusters, they are not counted."""
    lone = _span([axes for grouping in groupings for axes in grouping.lone_axes()])
    shares = () if is_corrected else tuple(filter(None, (grouping.shares(lone) for grouping in groupings)))
    dummies = () if lone is None else _cluster_dummies(fit, [grouping.groups for grouping in groupings])
    return Support(lone, "cluster", shares, dummies)
