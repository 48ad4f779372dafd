"""Centring [X, Y] before absorbing. The factors span the intercept, so what is allowed beside one is allowed here.

>>> import numpy as np
>>> from lmpy.linalg.absorb.centring import centred
>>> from lmpy.linalg.matrix import LazyMatrix
>>> z, origins = centred(LazyMatrix([(np.array([[2019.0], [2020.0], [2021.0]]),)], rows=3))
>>> z.dense().ravel().tolist()
[-1.0, 0.0, 1.0]
"""

import numpy as np

from lmpy.common.blas import Array
from lmpy.linalg.centring import FAR, choose_origins, choose_shift, measured_from
from lmpy.linalg.matrix import LazyMatrix
from lmpy.linalg.origin import Origins
from lmpy.linalg.products import Coded, RowSelection


def centred(matrix: LazyMatrix) -> tuple[LazyMatrix, Origins]:
    """The unweighted [Z, Y], centred as beside an intercept; and the origins, for X with that intercept first."""
    full = LazyMatrix([(), *matrix.terms], matrix.rows, matrix.sqrt_weights, names=[(), *matrix.names])
    origins = choose_origins(full, True)
    # A margin that comes after its term would need a change of basis.
    if any(
        np.flatnonzero(m).max(initial=0) > j for _, d, _ in origins.values() for j, m in zip(d.columns, d.margins.T)
    ):
        origins = {}
    if origins:
        full.set_terms(measured_from(origins, full.terms, full.names))
    return LazyMatrix(full.terms[1:], matrix.rows, shift=choose_shift(full)[1:]), origins


def relative_ranges(z: LazyMatrix, used: RowSelection) -> Array:
    """For each column of a product with a variable far from zero, that variable's range over its size; otherwise 1.

    In `g:t | g` the factor takes g times the timestamp's origin, so only the range is a fair measure of g:t.
    """
    variation = np.ones(z.columns)
    for product, start, width in z.expanded + z.tabulated:
        for part in product if len(product) > 1 else ():
            if not isinstance(part, Coded):
                low, high = part[used].min(axis=0), part[used].max(axis=0)
                if np.all(FAR * (high - low) < np.abs(low)):
                    variation[start : start + width] *= np.max((high - low) / np.abs(low))
    return variation
