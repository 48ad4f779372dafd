"""The distribution of the Durbin–Watson statistic, which depends on X.

d = e'Ae / e'e, where A = D'D and D takes the differences of neighbouring rows. The residuals lie in the n − p
dimensions that X leaves. If A has the eigenvalues ν there, then for independent normal errors

    P(d < c) = P(Σ (ν − c)·z² < 0), with each z standard normal.

With two terms that is a ratio of normals, and P(3z₁² < z₂²) is 1/3:

>>> import numpy as np
>>> round(probability_negative(np.array([3.0, -1.0])), 12)
0.333333333333
"""

import math

import numpy as np
import scipy.linalg
from scipy import optimize, special

from lmpy.common.blas import Array, matmul


def probability_negative(weights: Array) -> float:
    """P(Σ λ·z² < 0) = −(1/π) ∫ Re[M(s) / s] dt over t > 0, for s = c + it and M(s) = Π (1 − 2sλ)^(−1/2).

    Any c < 0 at which M exists will do. At the one that makes M(c)/|c| least the integrand hardly cancels, so a
    tiny probability keeps its digits.
    """
    if weights.min() >= 0 or weights.max() <= 0:
        return float(weights.min() < 0)
    weights = weights / -weights.min()  # M then exists down to c = −1/2.

    def log_size(c: float) -> float:
        return float(-np.log1p(-2 * c * weights).sum() / 2 - math.log(-c))

    c = optimize.minimize_scalar(log_size, bounds=(-0.5, 0), method="bounded", options={"xatol": 1e-12}).x
    step = 0.1  # In log t the integrand is smooth and dies away at both ends, so a plain sum is exact to rounding.
    t = -c * np.exp(np.arange(-40, 40, step))
    s = c + 1j * t
    integrand = np.exp(-np.log(1 - 2 * np.outer(s, weights)).sum(axis=1) / 2) / s
    return min(1.0, float(-np.sum(integrand.real * t) * step / math.pi))


def exact_tails(d: float, q: Array) -> tuple[float, float]:
    """P(D ≤ d) and P(D ≥ d), where the columns of `q` are an orthonormal basis for X."""
    rest = scipy.linalg.qr(q)[0][:, q.shape[1] :] if q.size else np.eye(len(q))
    weights = scipy.linalg.svdvals(np.diff(rest, axis=0)) ** 2
    weights = np.pad(weights, (0, rest.shape[1] - len(weights))) - d
    if np.abs(weights).max() < 1e-12:  # This X allows no other d.
        return 1.0, 1.0
    return probability_negative(weights), probability_negative(-weights)


def normal_tails(d: float, q: Array) -> tuple[float, float]:
    """The same from a normal with d's mean Σν / m and variance 2(Σν² − (Σν)²/m) / (m(m + 2)), for m = n − p.

    The sums are the traces of MA and MAMA, for M = I − QQ'. They need only AQ, and no n × n matrix.
    """
    n, m = len(q), len(q) - q.shape[1]
    aq = -np.diff(np.diff(q, axis=0), axis=0, prepend=0, append=0)
    qaq = matmul(q.T, aq)
    total, squares = 2 * (n - 1) - np.trace(qaq), 6 * n - 8 - 2 * np.sum(aq**2) + np.sum(qaq**2)
    z = (d - total / m) / math.sqrt(2 * (squares - total**2 / m) / (m * (m + 2)))
    return float(special.ndtr(z)), float(special.ndtr(-z))
