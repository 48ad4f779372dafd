"""Finding the relative covariances that make the criterion least."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lmpy.common.blas import Array, invert_triangle, matmul, triangulate
from lmpy.common.errors import LmpyError
from lmpy.mixed.likelihood import Evaluation, Likelihood
from lmpy.mixed.newton import Axes, Point, descend
from lmpy.mixed.terms import Block


class Optimum(NamedTuple):
    """The least criterion.

    Attributes
    ----------
    point : where it is. Its blocks may have other columns than the terms' own, which are better conditioned.
    bases : for each term, the square matrix B that made those columns, as `columns @ B`. Its effects are B·b.
    """

    point: Point
    bases: list[Array]

    @property
    def at(self) -> Evaluation:
        """The evaluation there."""
        return self.point.at

    @property
    def is_singular(self) -> bool:
        """Whether some Σ has no variance in some direction, or the residuals have none.

        Σ is relative to σ², so the second shows as a vast Σ, whose size no longer matters to the criterion.
        """
        if self.point.variances.max() > 1e6:
            smaller = self.at.likelihood.at([factor / 2 for factor in self.at.factors])
            if smaller.criterion < self.at.criterion + 1e-3:
                return True
        return not self.point.variances.all()

    @property
    def covariances(self) -> list[Array]:
        """Each term's Σ, for its own columns."""
        return [(basis @ factor) @ (basis @ factor).T for basis, factor in zip(self.bases, self.at.factors)]

    @property
    def modes(self) -> list[Array]:
        """Each term's `Evaluation.modes`, for its own columns."""
        return [modes @ basis.T for basis, modes in zip(self.bases, self.at.modes)]


def find_optimum(blocks: Sequence[Block], qe: Array, root_weights: Array, reml: bool) -> Optimum:
    """Return the least criterion of the model that `Likelihood` describes."""
    bases = [_whitening(block, root_weights) for block in blocks]
    rows = np.count_nonzero(root_weights)
    # At this start, each effect adds as much to the variance of a typical row as the residual does.
    start = [np.eye(len(basis)) * np.sqrt(rows / block.levels) for block, basis in zip(blocks, bases)]
    first = None
    for turns_left in (2, 1, 0):
        whitened = [block._replace(columns=matmul(block.columns, basis)) for block, basis in zip(blocks, bases)]
        likelihood = Likelihood(whitened, qe, root_weights, reml)
        best, converged = _search(Point(likelihood, first or _by_moments(likelihood) or start), start)
        if not turns_left or not any(map(_is_lopsided, best.axes)):
            break
        # On its own axes, a small variance keeps its digits beside a large one.
        bases = [basis @ axes.directions for basis, axes in zip(bases, best.axes)]
        first = [np.diag(np.sqrt(axes.variances)) for axes in best.axes]
    if not converged:
        raise _not_converged(best)
    if best.at.rounding > 3e-5:
        raise LmpyError(
            "The residuals are so small beside the random effects of several factors that rounding error would spoil "
            "the tests. Check that the response is not computed from the factors, or make one of them a fixed effect."
        )
    return Optimum(best, bases)


def _search(first: Point, start: list[Array]) -> tuple[Point, bool]:
    """Return the lowest point that descent finds, from `first` and from other starts, and whether it is a minimum."""
    best, converged = descend(first)
    likelihood = first.at.likelihood
    if converged and (_is_large(likelihood) or _is_balanced(best)):
        return best, True
    minima = [best] if converged else []
    for factors in _other_starts(start, best.at.factors):
        end, is_minimum = descend(Point(likelihood, factors), minima)
        if is_minimum and end not in minima:
            minima.append(end)
        # Where two ends are level, a search that converged is preferred to one that did not.
        if end.criterion - 1e-5 * is_minimum < best.criterion - 1e-5 * converged:
            best = end
            converged = is_minimum
    return best, converged


def _whitening(block: Block, root_weights: Array) -> Array:
    """Return the basis in which the average level has Z'WZ = I, whatever the units and origins of Z and the weights."""
    r = triangulate(root_weights[:, None] * block.columns)
    return invert_triangle(r * np.sign(r.diagonal())[:, None]) * np.sqrt(block.levels)


def _by_moments(likelihood: Likelihood) -> list[Array] | None:
    """Return a single term's start from the mean squares between and within levels, as if they were balanced."""
    largest = likelihood.largest
    width, _, levels = largest.r.shape
    within = largest.gram[-1, -1] / max(likelihood.df - width * (levels - likelihood.reml), 1)
    if len(likelihood.blocks) > 1 or within < 1e-12 / likelihood.df:
        return None
    totals = np.einsum("ial,il->al", largest.r, largest.between[-1])
    ratios, directions = np.linalg.eigh(totals @ totals.T / (levels - likelihood.reml) / within)
    return [directions * np.sqrt(np.maximum(ratios - 1, 0.5))]


def _is_lopsided(axes: Axes) -> bool:
    """Return whether a large variance costs a small one its digits, because they share the same columns."""
    shared = axes.directions**2 @ axes.variances
    return bool(np.any(axes.directions.T**2 @ shared > 1e3 * (axes.variances + 1)))


def _is_large(likelihood: Likelihood) -> bool:
    """Return whether the model is too large to search more than once. A second peak is likeliest with few levels."""
    if min(block.levels for block in likelihood.blocks) < 30 and likelihood.cost < 0.01:
        return False
    effects = sorted(block.levels * block.columns.shape[1] for block in likelihood.blocks)
    return effects[-1] > 2000 or sum(effects[:-1]) > 200


def _is_balanced(point: Point) -> bool:
    """Return whether there is one term, whose levels are all alike and leave β as least squares has it.

    The levels' own estimates are then a sample from one normal distribution, whose likelihood has one peak.
    """
    at = point.at
    if (
        len(at.factors) > 1
        or not point.variances.all()
        or np.any(np.abs(at.triangle[:-1, -1]) > 1e-8 * at.triangle[-1, -1])
    ):
        return False
    r = at.likelihood.largest.r
    return bool(np.ptp(np.einsum("ial,ibl->abl", r, r), axis=2).max() < 1e-8)


def _other_starts(start: list[Array], found: Sequence[Array]) -> Iterator[list[Array]]:
    """Yield starts far inside the boundary, at its corner, and on each term's faces with the rest as `found`."""
    yield [10 * factor for factor in start]
    yield [0 * factor for factor in start]
    for k, factor in enumerate(start):
        if len(start) > 1:
            yield [*found[:k], 0 * factor, *found[k + 1 :]]
            yield [3 * each * (j == k) for j, each in enumerate(start)]
        if len(factor) > 1:
            for axis in np.linalg.svd(found[k])[0].T:
                yield [*found[:k], np.outer(axis, 3 * factor[0]), *found[k + 1 :]]


def _not_converged(last: Point) -> LmpyError:
    if last.variances.max() > 1e7:
        return LmpyError(
            "The fit did not converge, because the residual variance goes to zero: the random effects can fit every "
            "row. If the response is constant within each group, analyse one row for each. Otherwise, leave out a "
            "random slope or term."
        )
    return LmpyError(
        "The fit did not converge: the data say too little about the variances. Leave out a random slope or term, "
        "or leave out correlations by writing || for |."
    )
