"""Finding the relative covariances that make the criterion least."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lmpy.common.blas import Array
from lmpy.mixed.likelihood import Evaluation, Likelihood
from lmpy.mixed.terms import Block


class Optimum(NamedTuple):
    """The least criterion.

    Attributes
    ----------
    at : the evaluation there. Its blocks may have other columns than the terms' own, which are better conditioned.
    bases : for each term, the square matrix B that made those columns, as `columns @ B`. Its effects are B·b.
    is_singular : whether some Σ is on the boundary.
    """

    at: Evaluation
    bases: list[Array]
    is_singular: bool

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
    from scipy.optimize import minimize

    likelihood = Likelihood(blocks, qe, root_weights, reml)
    widths = [block.columns.shape[1] for block in blocks]

    def at(theta: Array) -> Evaluation:
        factors = [np.zeros((q, q)) for q in widths]
        for factor, part in zip(factors, np.split(theta, np.cumsum([q * (q + 1) // 2 for q in widths]))):
            factor[np.tril_indices(len(factor))] = part
        return likelihood.at(factors)

    start = np.concatenate([np.eye(q)[np.tril_indices(q)] for q in widths])
    return Optimum(at(minimize(lambda theta: at(theta).criterion, start).x), [np.eye(q) for q in widths], False)
