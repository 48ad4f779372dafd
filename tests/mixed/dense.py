"""A mixed model's criterion and its derivatives, from their definitions with a dense V, to check the real ones."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from lmpy.common.blas import Array
from lmpy.mixed.terms import Block


class Likelihood:
    """The cross-products of [Z, Q, e], from which the criterion follows for any Σ.

    `qe` has orthonormal columns Q for √w·X, and then the weighted least-squares residuals e over their length.
    """

    def __init__(self, blocks: Sequence[Block], qe: Array, root_weights: Array, reml: bool) -> None:
        self.blocks = blocks
        self.qe = qe
        self.reml = reml
        self.df = int(np.count_nonzero(root_weights)) - reml * (qe.shape[1] - 1)
        self.z = [np.eye(b.levels)[b.codes][:, :, None] * (root_weights[:, None] * b.columns)[:, None] for b in blocks]

    def at(self, factors: Sequence[Array]) -> "Evaluation":
        """Return the criterion and its derivatives, given each term's square Λ. It may be singular."""
        return Evaluation(self, factors)


class Evaluation:
    """The criterion at one Σ. Its derivatives are in each Σ's lower triangle, as `np.tril_indices` lists it.

    Attributes
    ----------
    triangle : T with T'T = [Q, e]'V⁻¹[Q, e].
    criterion : −2 × the profiled log-likelihood, less what does not depend on Σ: log|V| + df·log(T₍ₑₑ₎²), and for
        REML log|Q'V⁻¹Q| too.
    """

    def __init__(self, likelihood: Likelihood, factors: Sequence[Array]) -> None:
        self.likelihood = likelihood
        self.factors = factors
        qe = likelihood.qe
        scaled = np.hstack([(z @ factor).reshape(len(qe), -1) for z, factor in zip(likelihood.z, factors)])
        v = np.eye(len(qe)) + scaled @ scaled.T
        self._inverse = np.linalg.inv(v)
        self.triangle = np.linalg.cholesky(qe.T @ self._inverse @ qe).T
        logs = 2 * np.log(self.triangle.diagonal())
        self.criterion = float(np.linalg.slogdet(v)[1] + likelihood.df * logs[-1] + likelihood.reml * logs[:-1].sum())
        whitened = self._inverse @ qe @ np.linalg.inv(self.triangle)
        self._residuals = whitened[:, -1]
        self._projection = self._inverse - whitened[:, :-1] @ whitened[:, :-1].T

    @cached_property
    def _changes(self) -> list[Array]:
        halves = [
            (z[:, :, i] @ z[:, :, j].T, i == j) for z in self.likelihood.z for i, j in zip(*np.tril_indices(z.shape[2]))
        ]
        return [half if is_diagonal else half + half.T for half, is_diagonal in halves]

    @cached_property
    def gradient(self) -> Array:
        """The slope of the criterion in each parameter."""
        inverse = self._projection if self.likelihood.reml else self._inverse
        r = self._residuals
        return np.array([np.sum(inverse * d) - self.likelihood.df * r @ d @ r for d in self._changes])

    @cached_property
    def information(self) -> Array:
        """The average information: a cheap stand-in for the criterion's Hessian, which has no negative eigenvalue."""
        moved = np.column_stack([d @ self._residuals for d in self._changes])
        along = self._residuals @ moved
        return self.likelihood.df * (moved.T @ self._projection @ moved - np.outer(along, along))

    @cached_property
    def slopes(self) -> Array:
        """The slope of [Q, e]'V⁻¹[Q, e] in each parameter, stacked."""
        solved = self._inverse @ self.likelihood.qe
        return np.array([-solved.T @ d @ solved for d in self._changes])

    @cached_property
    def modes(self) -> list[Array]:
        """Each term's predicted effects, as levels × columns, in units of the length that e was divided by."""
        r = self._residuals * self.triangle[-1, -1]
        return [np.tensordot(r, z, 1) @ f @ f.T for z, f in zip(self.likelihood.z, self.factors)]

    def conditional_variances(self) -> list[Array]:
        """Return the covariance over σ² of each level's effects, given the data and β."""
        variances = []
        for z, factor in zip(self.likelihood.z, self.factors):
            sigma = factor @ factor.T
            variances.append(sigma - np.einsum("nla,nlb->lab", z @ sigma, np.tensordot(self._inverse, z @ sigma, 1)))
        return variances
