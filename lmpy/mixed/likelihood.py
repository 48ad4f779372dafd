"""The profiled criterion of a mixed model, as a function of its relative covariances.

Each level of term k has effects with covariance σ²Σₖ, where Σₖ = ΛₖΛₖ'. The weighted rows then have the covariance σ²V,
with V = I + ZΣZ'. For given Σ, β and σ are those of generalised least squares.

V is never formed. Terms that share their levels make one grouping. The largest grouping is whitened away level by
level, which leaves penalised least squares for the effects of the rest. Every derivative then follows from the scores
Z'V⁻¹x of a few columns x, and from each level's block of Z'V⁻¹Z. Neither needs Σ⁻¹, so both hold on the boundary.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from lmpy.common.blas import EPSILON, Array, invert_triangle, matmul, triangulate
from lmpy.mixed.cross_products import Largest, Rest
from lmpy.mixed.elimination import Elimination
from lmpy.mixed.terms import Block

# If a column keeps less than this share of its sum of squares, cross-products have lost digits that rows would keep.
LEAST_SHARE = 1e-5


class Likelihood:
    """The cross-products of [Z, Q, e], from which the criterion follows for any Σ.

    `qe` has orthonormal columns Q for √w·X, and then the weighted least-squares residuals e over their length.

    Attributes
    ----------
    terms : for each block, the number of its grouping and the slice of that grouping's columns that it has.
    parameters : for each entry of a Σ's lower triangle, its grouping, and its row and column there.
    """

    def __init__(self, blocks: Sequence[Block], qe: Array, root_weights: Array, reml: bool) -> None:
        self.blocks = blocks
        self.qe = qe
        self.reml = reml
        self.df = int(np.count_nonzero(root_weights)) - reml * (qe.shape[1] - 1)
        merged, self.terms = _merged(blocks)
        groupings = [each._replace(columns=root_weights[:, None] * each.columns) for each in merged]
        self.shapes = [(each.columns.shape[1], each.levels) for each in groupings]
        self.parameters = [
            (k, i, j) for k, own in self.terms for i in range(own.start, own.stop) for j in range(own.start, i + 1)
        ]
        self.largest = Largest(groupings[0], qe)
        self.rest = Rest(groupings, self.largest) if len(groupings) > 1 else None

    @cached_property
    def cost(self) -> float:
        """A rough count of the seconds that a criterion and its derivatives take, which is the same on any machine."""
        width, levels = self.shapes[0]
        seconds = 2e-4 + 6e-9 * levels * width**2 * (self.qe.shape[1] + len(self.parameters))
        for k, stacks in enumerate(self.rest.pattern.places if self.rest else []):
            for places in stacks:
                seconds += 2e-4 if k else 3e-5
                seconds += places.size * (1e-8 + 4e-11 * places.shape[1]) + 5e-7 * len(places)
        return seconds

    def at(self, factors: Sequence[Array]) -> "Evaluation":
        """Return the criterion and its derivatives, given each term's square Λ. It may be singular."""
        return Evaluation(self, factors)


def _merged(blocks: Sequence[Block]) -> tuple[list[Block], list[tuple[int, slice]]]:
    """Return the groupings, with most levels first, and the place of each block among their columns."""
    groupings: list[Block] = []
    terms = {}
    for number, block in sorted(enumerate(blocks), key=lambda pair: -pair[1].levels):
        for k, other in enumerate(groupings):
            if other.levels == block.levels and np.array_equal(other.codes, block.codes):
                groupings[k] = other._replace(columns=np.hstack([other.columns, block.columns]))
                break
        else:
            k = len(groupings)
            groupings.append(block._replace(codes=block.codes.astype(np.intp, copy=False)))
        width = groupings[k].columns.shape[1]
        terms[number] = (k, slice(width - block.columns.shape[1], width))
    return groupings, [terms[number] for number in range(len(blocks))]


class Solved(NamedTuple):
    """The penalised regression of some columns x on Z.

    Attributes
    ----------
    between : the whitened residuals between the largest grouping's levels, as columns × q × levels.
    effects, spherical : the later groupings' effects b, and Λ⁻¹b, as effects × columns.
    scores : Z'V⁻¹x for each later grouping, as columns × q × levels.
    """

    between: Array
    effects: Array
    spherical: Array
    scores: list[Array]


class Evaluation:
    """The criterion at one Σ. Its derivatives are in each Σ's lower triangle, as `np.tril_indices` lists it.

    Attributes
    ----------
    triangle : T with T'T = [Q, e]'V⁻¹[Q, e].
    criterion : −2 × the profiled log-likelihood, less what does not depend on Σ: log|V| + df·log(T₍ₑₑ₎²), and for
        REML log|Q'V⁻¹Q| too. It is infinite, with no derivatives, if Σ is so large that rounding leaves no factor.
    """

    def __init__(self, likelihood: Likelihood, factors: Sequence[Array]) -> None:
        self.likelihood = likelihood
        self.factors = factors
        self._factors = [np.zeros((width, width)) for width, _ in likelihood.shapes]
        for (k, own), factor in zip(likelihood.terms, factors):
            self._factors[k][own, own] = factor
        largest = likelihood.largest
        rest = likelihood.rest
        self._whitener = _whitener(self._factors[0].T @ largest.r)
        log_det = -2 * np.log(self._whitener.diagonal()).sum()
        if rest:
            try:
                self._elimination = Elimination(
                    rest.pattern, rest.gram(self._whitener), self._factors[1:], rest.negligible
                )
            except np.linalg.LinAlgError:
                self.criterion = np.inf
                return
            log_det += self._elimination.log_det
        self._solved = self._solve(_times(self._whitener, largest.between), rest.with_qe if rest else 0)
        self.triangle = self._triangle()
        logs = 2 * np.log(np.diag(self.triangle))
        self.criterion = float(log_det + likelihood.df * logs[-1] + likelihood.reml * logs[:-1].sum())

    @property
    def rounding(self) -> float:
        """The relative rounding error of the gradient, which grows if several groupings have vast variances."""
        return EPSILON * max(1.0, self._elimination.cancellation if self.likelihood.rest else 1.0)

    def _solve(self, between: Array, within: Array | float) -> Solved:
        """Regress columns x on Z, given the whitened U'x, and their cross-products with Z₂ within the levels."""
        rest = self.likelihood.rest
        if not rest:
            return Solved(between, np.empty((0, len(between))), np.empty((0, len(between))), [])
        weighted = _times(self._whitener.swapaxes(0, 1), between).reshape(len(between), -1)
        effects, spherical, scores = self._elimination.solve(within + rest.between.T @ weighted.T)
        left = between - self._whitened(effects)
        starts = rest.pattern.starts
        by_grouping = [
            scores[start:stop].reshape(levels, width, -1).T
            for start, stop, (width, levels) in zip(starts, starts[1:], self.likelihood.shapes[1:])
        ]
        return Solved(left, effects, spherical, by_grouping)

    def _whitened(self, effects: Array) -> Array:
        """Return the whitened U'Z₂b for each column b of the later groupings' effects."""
        rest = self.likelihood.rest
        assert rest
        between = np.ascontiguousarray((rest.between @ effects).T)
        return _times(self._whitener, between.reshape(-1, *self.likelihood.shapes[0]))

    def _triangle(self) -> Array:
        """Return the triangle of the penalised residuals of [Q, e]."""
        largest = self.likelihood.largest
        rest = self.likelihood.rest
        between, effects, spherical, _ = self._solved
        between = between.reshape(len(between), -1)
        gram = largest.gram + matmul(between, between.T)
        squares = gram.diagonal()
        if rest:
            explained = matmul(effects.T, rest.times_within(effects) / 2 - rest.with_qe)
            gram = gram + explained + explained.T + matmul(spherical.T, spherical)
        t, failed = lapack.dpotrf(gram)
        if not failed and (t.diagonal() ** 2 > LEAST_SHARE * np.maximum(squares, gram.diagonal())).all():
            return t
        within = rest.residuals(effects) if rest else largest.triangle
        return triangulate(np.vstack([within, between.T, spherical]))

    @cached_property
    def _whitened_r(self) -> Array:
        """The transpose of each level's whitened R."""
        return _times(self._whitener, self.likelihood.largest.r.swapaxes(0, 1))

    @cached_property
    def _scores(self) -> list[Array]:
        """Z'V⁻¹[Q, e]T⁻¹ for each grouping. The last column has the scores of the residuals."""
        inverse = invert_triangle(self.triangle)
        scores = [_times(self._whitened_r, self._solved.between), *self._solved.scores]
        return [matmul(s.reshape(len(s), -1).T, inverse).T.reshape(s.shape) for s in scores]

    @cached_property
    def _explained(self) -> Array:
        """What the later groupings take from the largest one's blocks of Z'V⁻¹Z."""
        rest = self.likelihood.rest
        assert rest
        weighted = _times(self._whitener.swapaxes(0, 1), self._whitened_r)
        return _times(weighted, _times(rest.spread(self._elimination.inverse.values), weighted))

    @cached_property
    def _informations(self) -> list[Array]:
        """Each level's block of Z'V⁻¹Z, for each grouping."""
        own = _times(self._whitened_r, self._whitened_r)
        return [own - self._explained, *self._elimination.inverse.informations] if self.likelihood.rest else [own]

    def _by_parameter(self, slopes: Sequence[Array]) -> Array:
        """Return the slopes in the parameters, from those in each entry of each grouping's Σ."""
        return np.array([slopes[k][i, j] + (i != j) * slopes[k][j, i] for k, i, j in self.likelihood.parameters])

    @cached_property
    def _moved(self) -> list[Array]:
        """For each parameter, the effects m for which Zm is the slope of V times the residuals."""
        likelihood = self.likelihood
        moved = [np.zeros((len(likelihood.parameters), *shape)) for shape in likelihood.shapes]
        for number, (k, i, j) in enumerate(likelihood.parameters):
            moved[k][number, i] = self._scores[k][-1, j]
            moved[k][number, j] = self._scores[k][-1, i]
        return moved

    @cached_property
    def gradient(self) -> Array:
        """The slope of the criterion in each parameter."""
        weights = np.full(len(self.triangle), float(self.likelihood.reml))
        weights[-1] = self.likelihood.df
        return self._by_parameter(
            [
                blocks.sum(axis=2) - np.einsum("k,kab->ab", weights, np.einsum("kal,kbl->kab", s, s))
                for blocks, s in zip(self._informations, self._scores)
            ]
        )

    @cached_property
    def information(self) -> Array:
        """The average information: a cheap stand-in for the criterion's Hessian, which has no negative eigenvalue."""
        rest = self.likelihood.rest
        moved = self._moved
        between = _times(self._whitened_r.swapaxes(0, 1), moved[0])
        solved = [between]
        if rest:
            later = np.vstack([each.T.reshape(-1, len(each)) for each in moved[1:]])
            left, _, _, scores = self._solve(between + self._whitened(later), rest.times_within(later))
            solved = [left, *scores]
        products = _inner([between, *moved[1:]], solved)
        along = _inner(moved, self._scores)
        return self.likelihood.df * ((products + products.T) / 2 - along @ along.T)

    @cached_property
    def slopes(self) -> Array:
        """The slope of [Q, e]'V⁻¹[Q, e] in each parameter, stacked."""
        products = [s.swapaxes(0, 1)[:, None] @ s.transpose(1, 2, 0) for s in self._scores]
        t = self.triangle
        return -t.T @ self._by_parameter(products) @ t

    @cached_property
    def modes(self) -> list[Array]:
        """Each term's predicted effects, as levels × columns, in units of the length that e was divided by."""
        terms = zip(self.likelihood.terms, self.factors)
        return [self.triangle[-1, -1] * self._scores[k][-1, own].T @ factor @ factor.T for (k, own), factor in terms]

    def conditional_variances(self) -> list[Array]:
        """Return the covariance over σ² of each level's effects, given the data and β, as levels × q × q."""
        factor = self._factors[0]
        root = _whitener((factor.T @ self.likelihood.largest.r).swapaxes(0, 1))
        blocks = [np.einsum("ai,cil,bj,cjl->abl", factor, root, factor, root, optimize=True)]
        if self.likelihood.rest:
            sigma = factor @ factor.T
            blocks[0] += np.einsum("ai,ijl,jb->abl", sigma, self._explained, sigma, optimize=True)
            blocks += self._elimination.inverse.covariances
        # An effect with no variance has none here either, though the elimination gave it a trace.
        varies = [np.any(each, axis=1) for each in self.factors]
        terms = zip(self.likelihood.terms, varies)
        return [blocks[k][own, own].transpose(2, 0, 1) * np.outer(v, v) for (k, own), v in terms]


def _times(matrices: Array, vectors: Array) -> Array:
    """Return each level's matrix times each of its vectors, which are columns × q × levels."""
    return np.einsum("abl,kbl->kal", matrices, vectors, out=np.empty(vectors.shape))


def _inner(left: Sequence[Array], right: Sequence[Array]) -> Array:
    """Return the inner products of two sets of columns, which have a part in each grouping."""
    return np.asarray(sum(matmul(a.reshape(len(a), -1), b.reshape(len(b), -1).T) for a, b in zip(left, right)))


def _whitener(s: Array) -> Array:
    """Return L⁻¹ for each level, where LL' = I + SS'. S is overwritten.

    This is Householder's QR of [I, S]', since forming the sum could round the I away.
    """
    inverse = np.zeros(s.shape)
    for i, row in enumerate(s):
        products = np.einsum("kbl,bl->kl", s[i:], row)
        pivot = np.sqrt(1 + products[0])
        inverse[i, i] = 1
        inverse[i, : i + 1] /= pivot
        if i + 1 < len(s):
            column = products[1:, None] / pivot
            inverse[i + 1 :, : i + 1] -= column * inverse[i, : i + 1]
            s[i + 1 :] -= column / (pivot + 1) * row
    return inverse
