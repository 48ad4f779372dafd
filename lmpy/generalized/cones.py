"""The cone of some rows a, which is all their sums with weights of zero or more.

By Farkas's lemma, a vector l is either in the cone, or there is a direction b with a·b ≥ 0 for every row and l·b < 0.
Non-negative least squares finds which, since its residual is such a −b. Rows should have a length of about 1.

>>> rows = np.array([[1.0, 0.0], [-1.0, 0.0], [1.0, 1.0]])
>>> can_be_positive(rows).tolist()
[False, False, True]
>>> forced_signs(np.eye(2), np.array([[1.0, 2.0], [-1.0, 0.0], [1.0, -1.0]])).tolist()
[1.0, -1.0, nan]
"""

import numpy as np
from scipy import linalg

from lmpy.common.blas import Array, norms
from lmpy.common.errors import DataError

# A part of a row that is less than this is rounding error.
NEGLIGIBLE = 1e-10


def keys_of(rows: Array) -> Array:
    """Return a number for each row, which only equal rows share."""
    return np.einsum("ij,j->i", np.ascontiguousarray(rows), np.random.default_rng(0).uniform(1, 2, rows.shape[1]))


def distinct(rows: Array) -> Array:
    """Return the rows without repeats."""
    return rows[np.unique(keys_of(rows), return_index=True)[1]]


def _unit_rows(rows: Array) -> Array:
    lengths = norms(rows, axis=1)
    return rows / np.where(lengths > 0, lengths, 1.0)[:, None]


def _nearest(rows: Array, target: Array) -> tuple[Array, Array]:
    """Return the residual of a unit `target` from the nearest point of the cone, and the rows that make that point.

    This is Lawson and Hanson's method. It chooses from a shortlist while it can, to save passes over all the rows.
    """
    q = np.eye(len(target))
    r = np.zeros((len(target), 0))
    chosen = shortlist = np.zeros(0, int)
    weights = np.zeros(0)
    for _ in range(100 * (len(target) + 10)):
        rest = q[:, len(chosen) :]
        residual = rest @ (target @ rest)
        length = np.linalg.norm(residual)
        if length < 1e-13:
            return residual, chosen
        gains = rows[shortlist] @ residual
        if gains.max(initial=0) <= NEGLIGIBLE * length:
            gains = rows @ residual
            shortlist = np.flatnonzero(gains > NEGLIGIBLE * length)
            if not len(shortlist):
                return residual, chosen
            if len(shortlist) > 500:
                shortlist = shortlist[np.argpartition(gains[shortlist], -500)[-500:]]
            shortlist = np.append(shortlist, chosen)
            gains = gains[shortlist]
        best = shortlist[gains.argmax()]
        q, r = linalg.qr_insert(q, r, rows[best], len(chosen), "col", check_finite=False)
        chosen = np.append(chosen, best)
        weights = np.append(weights, 0.0)
        while (free := linalg.solve_triangular(r[: len(chosen)], target @ q[:, : len(chosen)])).min() < 0:
            # Move towards the unconstrained weights until one is zero, and drop its row.
            shares = np.divide(weights, weights - free, out=np.full(len(free), np.inf), where=free < 0)
            first = int(shares.argmin())
            if chosen[first] == best and not weights[first]:  # Its gain was only rounding error.
                return residual, chosen[:-1]
            weights = np.delete(weights + shares[first] * (free - weights), first)
            chosen = np.delete(chosen, first)
            q, r = linalg.qr_delete(q, r, first, 1, "col", check_finite=False)
        weights = free
    raise DataError("The data are so near to separation that rounding error hides whether the estimates are finite.")


def can_be_positive(rows: Array) -> Array:
    """Return which rows have a·b > 0 for some direction b that has a·b ≥ 0 for all.

    The b nearest to the sum of the rows finds some, unless there are none. Those then constrain nothing, since any
    multiple of b can be added to the next direction.
    """
    _, first, which = np.unique(keys_of(rows), return_index=True, return_inverse=True)
    found = np.zeros(len(first), bool)
    while not found.all():
        left = rows[first[~found]]
        total = left.sum(axis=0)
        if not total.any():
            break
        direction = -_nearest(left, -total / np.linalg.norm(total))[0]
        is_positive = left @ direction > 10 * NEGLIGIBLE * np.linalg.norm(direction) + 1e-13
        if not is_positive.any():
            break
        found[~found] = is_positive
    return found[which]


def forced_signs(cone: Array, targets: Array) -> Array:
    """Return the sign that l·b has for every b with cone·b > 0, for each target l. It is NaN if both can occur."""
    keys, first, which = np.unique(keys_of(targets), return_index=True, return_inverse=True)
    units = _unit_rows(targets[first])
    signs = np.full(len(units), np.nan)
    known = keys_of(cone)
    signs[np.isin(keys, known)] = 1.0
    signs[np.isin(-keys, known)] = -1.0
    signs[~units.any(axis=1)] = 0.0
    cone = _unit_rows(cone)
    for sign in (1, -1):
        pending = np.flatnonzero(np.isnan(signs))
        while len(pending):  # The answer for one target settles the many that are like it.
            batch = sign * units[pending]
            residual, chosen = _nearest(cone, batch[0])
            length = np.linalg.norm(residual)
            if length > NEGLIGIBLE:
                settled = batch @ residual > 1e-5 * length  # Closer cases are decided one by one.
            else:
                weights = batch @ np.linalg.pinv(cone[chosen])
                settled = (weights >= 0).all(axis=1) & (norms(batch - weights @ cone[chosen], axis=1) <= NEGLIGIBLE)
                signs[pending[settled]] = signs[pending[0]] = sign
            pending = pending[1:][~settled[1:]]
    return signs[which]
