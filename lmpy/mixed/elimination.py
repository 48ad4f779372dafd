"""A sparse Cholesky factor for the groupings after the largest: their equations are (G + Σ⁻¹)b = Z'y.

The groupings are eliminated in turn, from most levels to fewest. Two levels of one are in the same cluster if levels
that were eliminated earlier link them. A cluster's front is the dense matrix of its own effects and its border, which
is the later effects that its rows touch. With classes in schools in regions, each school is a cluster, and its border
is its region. With pupils crossed with teachers, all the teachers are one cluster. Fronts of one shape are stacked,
and factored at once.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from lmpy.common.blas import Array, matmul
from lmpy.common.errors import LmpyError
from lmpy.common.limits import MAX_CROSSED_EFFECTS, MAX_CROSSED_PAIRS
from lmpy.mixed.terms import Block

# Up to this many effects, one dense matrix is quicker than finding the clusters.
FEW_EFFECTS = 48

# A matrix product does about this many multiplications in the time of adding one number into a sparse matrix.
DENSE_ADVANTAGE = 250


class Fronts(NamedTuple):
    """Clusters of one shape, with a row for each: its `levels`, and the numbers of the effects in its `border`."""

    levels: Array
    border: Array


class Pattern:
    """The fronts of every grouping, and the place in one flat array of each entry of G that they fill.

    The largest grouping is no part of G, but its borders are. The other groupings' effects are numbered by grouping,
    then level, then column.

    Attributes
    ----------
    starts, effects : the first effect of each later grouping, and the effects that each row has.
    fronts : for each grouping, its stacks of fronts.
    places : for each of those stacks, where its square matrices are, with their own effects before the border.
    """

    def __init__(self, groupings: Sequence[Block]) -> None:
        self.widths = [each.columns.shape[1] for each in groupings]
        self.starts = np.cumsum([0] + [each.levels * each.columns.shape[1] for each in groupings[1:]])
        self.size = int(self.starts[-1])
        self.effects = np.hstack([self.effects_of(k, each.codes[:, None]) for k, each in enumerate(groupings) if k])
        self.fronts = self._find_fronts(groupings)
        members = [[self._members(k, each) for each in stacks] for k, stacks in enumerate(self.fronts)]
        keys = [[each[:, :, None] * self.size + each[:, None, :] for each in stacks] for stacks in members]
        filled = [each.ravel() for stacks in keys[1:] for each in stacks]
        is_dense = 2 * sum(map(len, filled)) > self.size**2
        self._keys = None if is_dense else np.unique(np.concatenate(filled))
        self.length = self.size**2 if self._keys is None else len(self._keys)
        self.places = [[self.place(each) for each in stacks] for stacks in keys]
        self.diagonal = self.place(np.arange(self.size) * (self.size + 1))

    def effects_of(self, k: int, levels: Array) -> Array:
        """Return the numbers of the effects of each row of levels of grouping k."""
        width = self.widths[k]
        return (self.starts[k - 1] + width * levels[:, :, None] + np.arange(width)).reshape(len(levels), -1)

    def place(self, keys: Array) -> Array:
        """Return where the entries are, each given as row × size + column."""
        return keys if self._keys is None else np.searchsorted(self._keys, keys)

    def multiplier(self, values: Array) -> Callable[[Array], Array]:
        """Return the function that multiplies columns by the matrix that a flat array stands for."""
        if self._keys is None:
            return partial(matmul, values.reshape(self.size, self.size))
        return sparse.csr_array((values, np.divmod(self._keys, self.size)), shape=(self.size, self.size)).dot

    def _find_fronts(self, groupings: Sequence[Block]) -> list[list[Fronts]]:
        """Return each grouping's stacks. Once one front with all the effects left is cheaper, the rest have that."""
        found: list[list[Fronts]] = []
        cluster_of_row = groupings[0].codes
        for k, grouping in enumerate(groupings if self.size > FEW_EFFECTS else []):
            clusters = _linked(grouping, cluster_of_row) if k else np.arange(grouping.levels)
            cluster_of_row = clusters[grouping.codes]
            stacks = _stacks(clusters, cluster_of_row, self.effects[:, sum(self.widths[1 : k + 1]) :], self.size)
            counts = np.array([len(each.levels) for each in stacks])
            sizes = np.array([self._members(k, each).shape[1] for each in stacks])
            if self._is_dense(k, grouping.levels, counts @ sizes**2):
                break
            _refuse_too_many(counts, sizes)
            found.append(stacks)
        for k in range(len(found), len(groupings)):
            found.append([Fronts(np.arange(groupings[k].levels)[None], np.arange(self.starts[k], self.size)[None])])
        return found

    def _members(self, k: int, fronts: Fronts) -> Array:
        return np.hstack([self.effects_of(k, fronts.levels), fronts.border]) if k else fronts.border

    def _is_dense(self, k: int, levels: int, entries: int) -> bool:
        """Return whether one front would take less time than grouping k's own, or less memory where that is short."""
        left = self.size - int(self.starts[max(k - 1, 0)])
        if left > MAX_CROSSED_EFFECTS:
            return False
        if k:
            return entries > left**2
        if entries > MAX_CROSSED_PAIRS:
            return levels * self.widths[0] * left < entries
        return entries > left**2 * max(1, levels / DENSE_ADVANTAGE)


def _refuse_too_many(counts: Array, sizes: Array) -> None:
    """Refuse these numbers of fronts of these sizes, if they would take too much memory. Small ones never do."""
    pairs = counts @ (sizes**2 * (sizes > FEW_EFFECTS))
    if sizes.max() > MAX_CROSSED_EFFECTS:
        cause = f"{sizes.max():,} crossed random effects, and the limit is {MAX_CROSSED_EFFECTS:,}"
    elif pairs > MAX_CROSSED_PAIRS:
        cause = f"{pairs:,} pairs of crossed random effects, and the limit is {MAX_CROSSED_PAIRS:,}"
    else:
        return
    raise LmpyError(
        f"Apart from the factor with most levels, the model has {cause}. If one factor is nested in another, write "
        "(1 | a/b). Otherwise merge rare levels, drop a random slope, or absorb the factors, as in "
        "lm('y ~ x | a + b')."
    )


def _linked(grouping: Block, cluster_of_row: Array) -> Array:
    """Return a cluster for each level, which is the same for levels that share one of the rows' earlier clusters."""
    from scipy.sparse.csgraph import connected_components

    # It is enough to link every row's level to one level of the row's cluster.
    one_level = np.zeros(cluster_of_row.max() + 1, dtype=np.intp)
    one_level[cluster_of_row] = grouping.codes
    others = one_level[cluster_of_row]
    differ = others != grouping.codes
    links = sparse.coo_matrix(
        (np.ones(np.count_nonzero(differ)), (grouping.codes[differ], others[differ])), shape=(grouping.levels,) * 2
    )
    return connected_components(links, directed=False)[1].astype(np.intp)


def _stacks(clusters: Array, cluster_of_row: Array, later: Array, size: int) -> list[Fronts]:
    """Return the fronts of the levels' `clusters`, given each row's `later` effects."""
    counts = np.bincount(clusters)
    touched = sparse.csr_array(
        (np.ones(later.size, dtype=bool), (np.repeat(cluster_of_row, later.shape[1]), later.ravel())),
        shape=(len(counts), size),
    )
    touched.sum_duplicates()  # scipy 1.13.0 does not do this by itself.
    borders = np.diff(touched.indptr)
    levels = np.argsort(clusters, kind="stable")
    firsts = np.cumsum(counts) - counts
    shapes = counts * (size + 1) + borders
    stacks = []
    for shape in np.unique(shapes):
        alike = np.flatnonzero(shapes == shape)[:, None]
        count, border = divmod(shape, size + 1)
        effects = touched.indices[touched.indptr[alike] + np.arange(border)].astype(np.int64)
        stacks.append(Fronts(levels[firsts[alike] + np.arange(count)], effects))
    return stacks


class Pivot:
    """The elimination of one stack of fronts from the flat array `values`, which it updates.

    Each level's effects are turned to the principal `axes` of Σ, where Σ⁻¹ is the diagonal `precisions`. A Cholesky
    factor does not mind how large a diagonal is, so a variance of zero can be taken as one too small to matter.
    """

    def __init__(self, values: Array, places: Array, own: Array, border: Array, axes: Array, precisions: Array) -> None:
        self.places = places
        self.own = own
        self.border = border
        self.axes = axes
        size = own.shape[1]
        self.precisions = np.tile(precisions, size // len(axes))
        self.gram = _both_turned(axes.T, values[places[:, :size, :size]])
        penalised = self.gram.copy()
        np.einsum("cii->ci", penalised)[:] += self.precisions
        self.whitener = _inverse_cholesky(penalised)
        self.reciprocals = np.einsum("cii->ci", self.whitener) ** 2
        self.coupling = product(self.whitener, _turned(axes.T, values[places[:, :size, size:]]))
        np.subtract.at(
            values, places[:, size:, size:].ravel(), product(self.coupling.swapaxes(1, 2), self.coupling).ravel()
        )

    def invert(self, inverse: Array) -> tuple[Array, Array]:
        """Fill in these fronts of (G + Σ⁻¹)⁻¹, from their borders. Return each level's block of it and of Z'V⁻¹Z."""
        size = self.own.shape[1]
        width = len(self.axes)
        covariance = _gram_of_triangles(self.whitener)
        precisions = self.precisions[:width]
        information = level_blocks(self.gram, covariance, width) * precisions
        if self.border.size:
            slopes = product(self.whitener.swapaxes(1, 2), self.coupling)
            across = -product(slopes, inverse[self.places[:, size:, size:]])
            covariance -= product(across, slopes.swapaxes(1, 2))
            information += level_blocks(across, slopes, width) * np.outer(precisions, precisions)
            inverse[self.places[:, :size, size:]] = across = _turned(self.axes, across)
            inverse[self.places[:, size:, :size]] = across.swapaxes(1, 2)
        covariance = _both_turned(self.axes, covariance)
        inverse[self.places[:, :size, :size]] = covariance
        by_level = covariance.reshape(len(covariance), -1, width, size // width, width)
        return np.einsum("clalb->clab", by_level), self.axes @ information @ self.axes.T


class Inverse(NamedTuple):
    """The flat `values` of (G + Σ⁻¹)⁻¹, and each grouping's blocks of it and of Z'V⁻¹Z, as q × q × levels."""

    values: Array
    covariances: list[Array]
    informations: list[Array]


class Elimination:
    """The factor of G + Σ⁻¹, given G's flat `values`, which it overwrites, and the Λ of each later grouping.

    Attributes
    ----------
    log_det : log|I + Λ'GΛ|.
    cancellation : the largest ratio of a diagonal entry of G to its pivot, by which rounding errors grow.
    """

    def __init__(self, pattern: Pattern, values: Array, factors: Sequence[Array], negligible: Sequence[float]) -> None:
        self.pattern = pattern
        diagonal = values[pattern.diagonal]
        self.pivots: list[list[Pivot]] = []
        for k, (factor, least) in enumerate(zip(factors, negligible), start=1):
            axes, sds, _ = np.linalg.svd(factor) if len(factor) > 1 else (np.ones((1, 1)), factor[0], None)
            precisions = 1 / np.maximum(sds**2, least)
            self.pivots.append(
                [
                    Pivot(values, places, pattern.effects_of(k, fronts.levels), fronts.border, axes, precisions)
                    for fronts, places in zip(pattern.fronts[k], pattern.places[k])
                ]
            )
        self._in_order = [pivot for stacks in self.pivots for pivot in stacks]
        self.log_det = sum(-np.log(pivot.reciprocals * pivot.precisions).sum() for pivot in self._in_order)
        self.cancellation = max(np.max(diagonal[pivot.own] * pivot.reciprocals) for pivot in self._in_order)

    def solve(self, right: Array) -> tuple[Array, Array, Array]:
        """Return the effects b that solve for each column of `right`, which is overwritten; then Λ⁻¹b and Σ⁻¹b."""
        for pivot in self._in_order:
            right[pivot.own] = whitened = product(pivot.whitener, _turned(pivot.axes.T, right[pivot.own]))
            np.subtract.at(right, pivot.border, product(pivot.coupling.swapaxes(1, 2), whitened))
        effects, spherical, scores = np.empty((3, *right.shape))
        for pivot in reversed(self._in_order):
            left = right[pivot.own] - product(pivot.coupling, effects[pivot.border])
            turned = product(pivot.whitener.swapaxes(1, 2), left)
            effects[pivot.own] = _turned(pivot.axes, turned)
            spherical[pivot.own] = np.sqrt(pivot.precisions)[:, None] * turned
            scores[pivot.own] = _turned(pivot.axes, pivot.precisions[:, None] * turned)
        return effects, spherical, scores

    @cached_property
    def inverse(self) -> Inverse:
        """The entries of the inverse that lie in the fronts, by Takahashi's recurrence from the last to the first."""
        pattern = self.pattern
        inverse = Inverse(np.zeros(pattern.length), [], [])
        for k in range(len(self.pivots), 0, -1):
            width = pattern.widths[k]
            blocks = np.empty((2, (pattern.starts[k] - pattern.starts[k - 1]) // width, width, width))
            for fronts, pivot in zip(pattern.fronts[k], self.pivots[k - 1]):
                blocks[:, fronts.levels] = pivot.invert(inverse.values)
            inverse.covariances.insert(0, blocks[0].transpose(1, 2, 0))
            inverse.informations.insert(0, blocks[1].transpose(1, 2, 0))
        return inverse


def product(left: Array, right: Array) -> Array:
    """Return left @ right for two stacks of matrices. A lone matrix may be large, so it goes to `matmul`."""
    if len(left) == 1:
        return matmul(right[0].T, left[0].T).T[None]
    return np.einsum("cik,ckj->cij", left, right) if left.shape[2] == 1 else left @ right


def level_blocks(left: Array, right: Array, width: int) -> Array:
    """Return the diagonal blocks of each left·right' in a stack, whose rows come in levels of this width."""
    shape = (len(left), left.shape[1] // width, width, left.shape[2])
    return np.einsum("clai,clbi->clab", left.reshape(shape), right.reshape(shape))


def _turned(axes: Array, stack: Array) -> Array:
    """Return the stack with each level's rows multiplied by `axes`."""
    if len(axes) == 1 or not stack.size:
        return stack
    return (axes @ stack.reshape(-1, len(axes), stack.shape[2])).reshape(stack.shape)


def _both_turned(axes: Array, stack: Array) -> Array:
    """Return a stack of symmetric matrices with each level's rows and columns multiplied by `axes`."""
    return stack if len(axes) == 1 else _turned(axes, _turned(axes, stack).swapaxes(1, 2))


def _inverse_cholesky(stack: Array) -> Array:
    """Return L⁻¹ for each symmetric matrix LL' in a stack, which may be overwritten."""
    if len(stack) > stack.shape[1]:
        # The upper triangle is inverted, since it needs no exchange of rows.
        return np.linalg.inv(np.linalg.cholesky(stack).swapaxes(1, 2)).swapaxes(1, 2)
    for each in stack:
        upper, failed = lapack.dpotrf(each.T, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("The matrix is not positive definite.")
        each.T[:] = lapack.dtrtri(upper, overwrite_c=True)[0]
    return stack


def _gram_of_triangles(stack: Array) -> Array:
    """Return L'L for each lower triangle L in a stack."""
    if stack.shape[1] < 200:
        return product(stack.swapaxes(1, 2), stack)
    halves = np.array([lapack.dlauum(each.T)[0].T for each in stack])
    np.einsum("cii->ci", halves)[:] /= 2
    return halves + halves.swapaxes(1, 2)
