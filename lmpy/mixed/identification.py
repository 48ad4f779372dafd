"""Refusing variances that the data cannot tell apart.

The rows' covariance is a sum of known patterns, each times one parameter: ZᵢZⱼ' + ZⱼZᵢ' for columns i and j of a random
term, and diag(1/w) for the residuals. The data tell of it only through what the fixed effects leave, so a pattern D is
seen as PDP, where P = I − QQ' projects out X. The parameters are identified if those matrices are linearly independent,
which is so if their Gram matrix has full rank. Its entries are

    tr(PAPB) = tr(AB) − 2·tr(Q'ABQ) + tr(Q'AQ·Q'BQ),

and each of these follows from sums within levels, so no matrix of rows by rows is formed.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement, pairwise

import numpy as np
import pandas as pd
import scipy.linalg

from lmpy.common.blas import Array, dot, matmul
from lmpy.common.errors import DataError
from lmpy.mixed.terms import Block, RandomTerm

# A column is aliased, as in lm, if less than this share of its length is new.
ALIASED = 1e-7
# Patterns of unit length are dependent if an eigenvalue is below this, or below the rounding of a sum over the rows.
DEPENDENT = 1e-12


def refuse_unidentified(terms: Sequence[RandomTerm], blocks: Sequence[Block], q: Array, weights: Array | None) -> None:
    """Refuse, by name, the terms whose variances are not identified. `q` has orthonormal columns for √w·X."""
    residual = None
    if weights is not None:
        # Weights go with the residuals alone, so that a few heavy rows cannot swamp the other patterns.
        rows = np.flatnonzero(weights)
        blocks = [Block(block.codes[rows], block.levels, block.columns[rows]) for block in blocks]
        residual = weights[rows].min() / weights[rows]
        q = np.linalg.qr(q[rows] * np.sqrt(residual)[:, None])[0]
    if q.shape[1] >= len(q):
        raise DataError("The fixed effects fit every row, so nothing is left to estimate a variance. Use fewer terms.")
    blocks = [block._replace(columns=_orthonormal(term, block.columns)) for term, block in zip(terms, blocks)]
    plain, projected = gram_matrices(blocks, q, residual)
    lengths = np.sqrt(plain.diagonal())
    scale = np.outer(lengths, lengths)
    sizes = [len(_symmetric_basis(block.columns.shape[1])) for block in blocks]
    owners = np.repeat(np.arange(len(blocks) + 1), [*sizes, 1])
    tolerance = max(DEPENDENT, len(q) * float(np.finfo(float).eps))
    if involved := _dependent(projected / scale, owners, tolerance):
        without_fixed = _dependent(plain / scale, owners, tolerance)
        raise _not_identified(terms, without_fixed or involved, is_due_to_fixed=not without_fixed)


def _orthonormal(term: RandomTerm, columns: Array) -> Array:
    """Return orthonormal columns with the span of a term's, which give the same model without units or origins."""
    columns = np.array(columns, order="F")
    if term.design.terms.intercept:
        columns[:, 1:] -= columns[:, 1:].mean(axis=0)
    columns /= np.maximum(columns.max(axis=0), -columns.min(axis=0)).clip(min=np.finfo(float).tiny)
    basis, triangle = scipy.linalg.qr(columns, mode="economic", overwrite_a=True, check_finite=False)
    for j, name in enumerate(term.design.names):
        if j >= len(triangle) or abs(triangle[j, j]) <= ALIASED * np.linalg.norm(triangle[:, j]):
            raise DataError(
                f"In {term.text}, the column {name} is zero or a combination of those before it, so its variance "
                "cannot be estimated. Leave it out of the term."
            )
    return np.asarray(basis)


def gram_matrices(blocks: Sequence[Block], q: Array, residual: Array | None) -> tuple[Array, Array]:
    """Return tr(AB) and tr(PAPB) for all the patterns. The last is the diagonal `residual`, or I if that is None."""
    q = np.ascontiguousarray(q)
    zq = [_sums(block, q) for block in blocks]
    qdq = [_over_levels(each, each).transpose(0, 2, 1, 3) for each in zq]
    bases = [_symmetric_basis(block.columns.shape[1]) for block in blocks]
    ends = np.cumsum([0, *map(len, bases)])
    places = [slice(start, end) for start, end in pairwise(ends)]
    traces = np.zeros((3, ends[-1] + 1, ends[-1] + 1))
    for a, b in combinations_with_replacement(range(len(blocks)), 2):
        of_columns = [
            *_traces(blocks[a], blocks[b], zq[a], zq[b]),
            np.tensordot(qdq[a], qdq[b], ([2, 3],) * 2),
        ]
        traces[:, places[a], places[b]] = [np.tensordot(np.tensordot(bases[a], t), bases[b].T) for t in of_columns]

    r = np.ones(len(q)) if residual is None else residual
    rq = q if residual is None else r[:, None] * q
    qrq = matmul(q.T, rq)
    for k, block in enumerate(blocks):
        zrq = zq[k] if residual is None else _sums(block, rq)
        zrz = matmul(block.columns.T, r[:, None] * block.columns)
        of_columns = [zrz, np.einsum("ipjp->ij", _over_levels(zrq, zq[k])), np.tensordot(qdq[k], qrq)]
        traces[:, places[k], -1] = [np.tensordot(bases[k], t) for t in of_columns]
    traces[:, -1, -1] = dot(r, r), dot(rq.ravel(), rq.ravel()), np.vdot(qrq, qrq)
    traces = np.triu(traces) + np.triu(traces, 1).transpose(0, 2, 1)
    return traces[0], traces[0] - 2 * traces[1] + traces[2]


def _over_levels(a: Array, b: Array) -> Array:
    """Return the sum, over the levels on the first axis, of the outer products of a and b."""
    return matmul(a.reshape(len(a), -1).T, b.reshape(len(b), -1)).reshape(*a.shape[1:], *b.shape[1:])


def _symmetric_basis(size: int) -> Array:
    """Return a symmetric matrix of zeros and ones for each parameter of a covariance matrix."""
    rows, columns = np.tril_indices(size)
    basis = np.zeros((len(rows), size, size))
    basis[np.arange(len(rows)), rows, columns] = 1
    return np.asarray(np.maximum(basis, basis.transpose(0, 2, 1)))


def _sums(block: Block, matrix: Array) -> Array:
    """Return Z'·matrix, as levels × the block's columns × the matrix's columns."""
    from scipy.sparse import csc_array

    starts = np.arange(len(matrix) + 1)
    shape = block.levels, len(matrix)
    return np.stack([csc_array((column, block.codes, starts), shape) @ matrix for column in block.columns.T], axis=1)


def _traces(z: Block, u: Block, zq: Array, uq: Array) -> tuple[Array, Array]:
    """Return tr(AB) and tr(Q'ABQ) for A = ZᵢZⱼ' and B = UₖUₗ', by i, j, k and l, from sums in pairs of levels."""
    outer = np.zeros(z.levels, np.intp)
    outer[z.codes] = u.codes
    if np.array_equal(outer[z.codes], u.codes):  # Where z is nested in u, the pairs are its own levels.
        cells = z
        uq = uq[outer]
    else:
        codes, pairs = pd.factorize(z.codes.astype(np.int64) * u.levels + u.codes)
        cells = Block(codes, len(pairs), z.columns)
        zq = zq[pairs // u.levels]
        uq = uq[pairs % u.levels]
    zu = _sums(cells, np.ascontiguousarray(u.columns))
    zqqu = np.einsum("cip,clp->cil", zq, uq)
    plain, through_q = (_over_levels(sums, zu).transpose(0, 2, 3, 1) for sums in (zu, zqqu))
    return plain, through_q


def _dependent(gram: Array, owners: Array, tolerance: float) -> list[int]:
    """Return the owners of the patterns that take part in a linear dependence."""
    values, vectors = np.linalg.eigh(gram)
    shares = np.linalg.norm(vectors[:, values < tolerance], axis=1)
    return sorted(set(owners[shares > 1e-4].tolist()))


def _not_identified(terms: Sequence[RandomTerm], involved: list[int], is_due_to_fixed: bool) -> DataError:
    """Return the error that names the `involved` terms. The number after the last term stands for the residuals."""
    named = [terms[k] for k in involved if k < len(terms)]
    texts = " and ".join(term.text for term in named)
    groups = " and ".join(dict.fromkeys(term.group.name for term in named))
    if is_due_to_fixed:
        return DataError(
            f"The variances of {texts or 'the residuals'} cannot be estimated, because the fixed effects already "
            f"account for the differences {f'between the levels of {groups}' if named else 'between the rows'}. "
            "Leave out the random term, or the fixed terms that overlap it."
        )
    if len(named) < len(involved):
        return DataError(
            f"The variances of {texts} cannot be told apart from the residual variance, because {groups} has too few "
            "rows in each level. With one row in each, leave the term out, since the residuals stand for it. "
            "Otherwise give each level fewer effects, or drop their correlations with ||."
        )
    if len(named) > 1:
        return DataError(
            f"The variances of {texts} cannot be told apart, because they give the same rows the same effect. "
            "Leave one out. Note that (x | g) has an intercept, and (0 + x | g) has none."
        )
    return DataError(
        f"The variances and correlations of {texts} cannot be told apart, because its variables do not vary enough "
        f"within the levels of {groups}. Leave out of the term any that is constant in each level."
    )
