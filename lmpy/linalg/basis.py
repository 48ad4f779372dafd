"""A well-conditioned basis that spans the columns of X in their order.

The rows are reduced as Z, whose variables are measured from their middles, and X = Z·U. Rank and sequential sums
of squares go by the order of X. Where each margin comes before its term, U is triangular, so the first columns
of Z span the first of X and Z will do. In `0 + t + g` it will not, because t − c needs the columns of g.

Gaussian elimination, U = M·V with V triangular, takes the large parts out exactly. Z·M is then as well
conditioned as Z, and has the order of X. For Z = [t − 1000, 1] and X = [t, 1], V takes the 1000:

>>> import numpy as np
>>> from lmpy.linalg.basis import ordered_basis
>>> u = np.array([[1.0, 0.0], [1000.0, 1.0]])
>>> basis = ordered_basis(u, lengths=np.ones(2))
>>> np.allclose(basis.transform @ basis.to_x, u), np.abs(basis.transform).max().item()
(True, 1.0)
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from lmpy.common.blas import Array


class Basis(NamedTuple):
    """X = Z·`transform`·`to_x`, where `to_x` is upper triangular. A `transform` of None is the identity."""

    transform: Array | None
    to_x: Array


def ordered_basis(u: Array, lengths: Array) -> Basis:
    """For the columns Z·u, given the length of each column of Z."""
    if u.shape[0] == u.shape[1] and not np.tril(u, -1).any():
        return Basis(None, u)
    if not u.size:
        return Basis(u, np.zeros((0, 0)))
    # Pivots are chosen by what they add to a column, so an empty column of Z is the last resort.
    exponents = np.frexp(lengths)[1]
    scale = np.ldexp(1.0, np.where(lengths > 0, exponents, exponents.min() - 100))[:, None]
    lower, upper = scipy.linalg.lu(u * scale, permute_l=True)
    unit = np.copysign(scale[np.abs(lower).argmax(axis=0), 0], upper.diagonal())
    return Basis(lower / scale * unit, upper / unit[:, None])
