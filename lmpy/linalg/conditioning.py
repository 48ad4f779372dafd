"""The condition number: how much a solve can magnify a relative change in its data."""

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from lmpy.linalg.blas import Array


def condition_number(r: Array, exact: bool = True) -> float:
    """κ = σ_max / σ_min, the ratio of the extreme singular values of the matrix whose triangle is `r`.

    With `exact=False` it is LAPACK's estimate in the 1-norm, for p² operations in place of p³.
    """
    if not r.diagonal().all():
        return np.inf
    if not exact:
        # A triangle is its own LU factorisation, with L = I.
        reciprocal = lapack.dgecon(r, np.abs(r).sum(axis=0).max())[0]
        return 1 / reciprocal if reciprocal else np.inf
    # The largest singular value of R⁻¹ keeps its digits where the smallest of R would not.
    inverse = lapack.dtrtri(r)[0]
    if not np.isfinite(inverse).all():
        return np.inf
    return float(scipy.linalg.svdvals(r)[0]) * float(scipy.linalg.svdvals(inverse)[0])
