"""What the checks of a fit share: its weighted residuals, and auxiliary regressions on its own columns.

Many tests ask whether some added columns explain the residuals. That needs no refit: take from each added column
what X explains of it, and regress the residuals on what is left. A line through x = −1, 0, 1 leaves this of x²:

>>> import numpy as np
>>> from lmpy import lm
>>> residuals = Residuals.of(lm("y ~ x", {"x": [-1.0, 0, 1], "y": [2.0, 1, 4]})._fit, "an example")
>>> residuals.unexplained(np.array([[3.0], [0], [3]])).round(6).ravel().tolist()
[1.0, -2.0, 1.0]
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from lmpy.common.blas import Array, matmul, norms
from lmpy.common.errors import DataError
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.fit.residuals import positive, solver_matrix, weighted_residuals
from lmpy.linalg.matrix import LazyMatrix

# As in `lm`, a column adds nothing if the others leave less than this part of it.
ALIASED = 1e-7


@dataclass
class Residuals:
    """The residuals of a fit that can be checked. A row of zero weight is no observation, and is left out.

    Attributes
    ----------
    used : which rows of the model frame have any weight.
    values : √w·e / σ on those rows. No test depends on σ, and dividing by it keeps the squares from overflowing.
    roots : √w on every row of the frame.
    matrix : the solver's form of √w·X.
    """

    fit: LeastSquaresFit
    used: Array
    values: Array
    roots: Array
    matrix: LazyMatrix

    @classmethod
    def of(cls, fit: LeastSquaresFit, purpose: str) -> "Residuals":
        """Return the residuals of a fit, after refusing `purpose` if they cannot be checked."""
        frame = fit.univariate(purpose).frame(purpose)
        if not fit.df_residual:
            raise DataError(f"{purpose} needs residuals, but the fit has a coefficient for every row. Use fewer terms.")
        if fit.is_perfect:
            raise DataError(f"{purpose} has nothing to check: the fit is perfect, so its residuals are rounding error.")
        used = positive(frame)
        roots = frame.root_weights
        values = weighted_residuals(fit, purpose)[used, 0] / fit.sigma
        return cls(fit, used, values, roots, solver_matrix(fit, purpose, weighted=True))

    def require_df(self, least: int, purpose: str) -> None:
        """Refuse `purpose` if the fit has fewer than `least` residual degrees of freedom."""
        df = self.fit.df_residual
        if df < least:
            raise DataError(
                f"{purpose} needs at least {least} residual degrees of freedom, and the fit has {df}. "
                "Use more rows or fewer terms."
            )

    def weighted(self, columns: Array) -> Array:
        """Return √w times some columns, which have the used rows alone."""
        return columns * self.roots[self.used, None]

    def unexplained(self, columns: Array) -> Array:
        """Return (I − H)c for each column c: its residuals from √w·X and any absorbed factors."""
        padded = np.zeros((len(self.used), columns.shape[1]))
        padded[self.used] = columns
        return self.fit.solution.unexplained(self.matrix, padded)[self.used]

    def spans_constant(self) -> bool:
        """Return whether the model has an intercept, or columns that add up to one, as in y ~ 0 + a."""
        constant = self.roots[self.used, None]
        return self.fit.solution.intercept or bool(norms(self.unexplained(constant)) < 1e-12 * norms(constant))

    def regress_on(self, columns: Array) -> tuple[float, float, int]:
        """Add columns to √w·X, and return the shares of the RSS that they explain and leave, and the rank they add."""
        lengths = norms(columns)
        left = self.unexplained(columns / np.where(lengths > 0, lengths, 1.0))
        q, r, _ = scipy.linalg.qr(left, mode="economic", pivoting=True)
        rank = int(np.sum(np.abs(np.diag(r)) > ALIASED))
        unit = self.values[:, None] / norms(self.values[:, None])
        effects = matmul(q.T, unit)
        effects[rank:] = 0.0
        return float(np.sum(effects**2)), float(np.sum((unit - matmul(q, effects)) ** 2)), rank


def f_ratio(explained: float, left: float, df1: int, df2: int) -> float:
    """Return F = (explained / df1) / (left / df2)."""
    return explained / df1 / (left / df2) if left else np.inf


def covariance_notes(fit: LeastSquaresFit) -> tuple[str, ...]:
    """Return a note that a test is the classical one, if the fit's own covariance is robust."""
    is_robust = fit.design.specification.is_robust
    return ("This is the classical test. It does not use the fit's robust covariance.",) if is_robust else ()
