"""Finding the relative covariances that make the criterion least."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lmpy.common.blas import Array, invert_triangle, matmul, triangulate
from lmpy.common.errors import LmpyError
from lmpy.mixed.likelihood import Evaluation, Likelihood
from lmpy.mixed.newton import Point, descend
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
        """Whether some Σ is on the boundary, with no variance in some direction."""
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
    whitened = [block._replace(columns=matmul(block.columns, basis)) for block, basis in zip(blocks, bases)]
    likelihood = Likelihood(whitened, qe, root_weights, reml)
    rows = np.count_nonzero(root_weights)
    # At the start, each effect adds as much to the variance of a typical row as the residual does.
    start = [np.eye(len(basis)) * np.sqrt(rows / block.levels) for block, basis in zip(blocks, bases)]
    best, converged = descend(Point(likelihood, start))
    minima = [best] if converged else []
    for factors in _other_starts(start, best.at.factors) if _is_cheap(blocks) else ():
        end, is_minimum = descend(Point(likelihood, factors), minima)
        if is_minimum and end not in minima:
            minima.append(end)
        if end.criterion < best.criterion + (is_minimum - converged - 0.1) * 1e-7:
            best, converged = end, is_minimum
    if not converged:
        raise _not_converged(best)
    return Optimum(best, bases)


def _whitening(block: Block, root_weights: Array) -> Array:
    """Return the basis in which the average level has Z'WZ = I, whatever the units and origins of Z and the weights."""
    triangle = triangulate(root_weights[:, None] * block.columns)
    return invert_triangle(triangle * np.sign(triangle.diagonal())[:, None]) * np.sqrt(block.levels)


def _is_cheap(blocks: Sequence[Block]) -> bool:
    """Return whether the model is small enough to search more than once. Large ones seldom have a second peak."""
    effects = sorted(block.levels * block.columns.shape[1] for block in blocks)
    return effects[-1] <= 2000 and sum(effects[:-1]) <= 200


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
