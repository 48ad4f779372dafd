"""Local regression as a linear smoother: its coordinates, its fits, and its leave-one-out error.

Each fitted value is a weighted sum of the responses, in which the row's own has the share h. Leaving the row
out turns its residual e into e / (1 − h), just as in `lm`, so cross-validation needs no refitting.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lmpy.common.blas import Array, norms
from lmpy.common.errors import DataError, LmpyError
from lmpy.common.progress import progress_bar
from lmpy.data.values import Numbers, Value, describe
from lmpy.design.data_summary import source_columns
from lmpy.diagnostics.influence import Influence
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.fit.residuals import positive
from lmpy.formula.syntax import Node, name_node
from lmpy.local.kernel import LocalEstimates, Smoother

# A row with a larger hat value is isolated: without it, the fit there is a wild extrapolation.
ISOLATED = 0.99

# Nearer than this to 1, a hat value is 1 but for rounding.
FULL_LEVERAGE = 1 - 1e-10


def default_coordinates(fit: LeastSquaresFit) -> list[Node]:
    """Return the numeric columns behind the formula's numeric variables: x, for log(x) + I(x^2)."""
    design = fit.design
    names = [
        name
        for name, users in source_columns(design).items()
        if isinstance(template := design.templates[name], Numbers)
        and template.kind != "logical"
        and any(text in design.variables and text not in design.factors for text in users)
    ]
    if not names:
        raise LmpyError("The formula has no numeric variable to measure distance in. Name the coordinates with by=.")
    return list(map(name_node, names))


def as_coordinates(values: Sequence[Value], nodes: Sequence[Node]) -> Array:
    """Join the coordinates' values into one matrix, after refusing any that are not numbers."""
    for value, node in zip(values, nodes):
        if not isinstance(value, Numbers):
            raise DataError(f"A coordinate must be numbers, but {node.text} is {describe(value)}. Leave it out of by=.")
    return np.hstack([value.matrix for value in values if isinstance(value, Numbers)])


class FitStatistics(NamedTuple):
    """How well the smoother fits, estimated from its fits at a number of the data's `rows`.

    Attributes
    ----------
    rmse : the square root of the mean squared leave-one-out error, for each response.
    guarded_rmse : as `rmse`, but an `isolated` row counts with the global fit's error in place of its own.
    edf : the trace of the smoother matrix S.
    df_residual : n − 2·tr(S) + tr(S'S), which makes σ² unbiased.
    sigma : √(RSS / df_residual), for each response.
    """

    rows: int
    rmse: Array
    guarded_rmse: Array
    isolated: int
    edf: float
    df_residual: float
    sigma: Array


@dataclass
class LocalProblem:
    """A global fit, which supplies the design and the rows, and the coordinates of those rows."""

    fit: LeastSquaresFit
    coordinates: Array
    progress: bool

    def x(self, encoded: dict[str, Array], size: int) -> Array:
        """Return rows of X as the global fit centred them, so that a variable far from zero costs no digits."""
        solution = self.fit.solution
        return solution.matrix(self.fit.design.products(encoded), size).dense()[:, solution.kept]

    @cached_property
    def data(self) -> Array:
        """The matrix [X, y − offset] of the fitted rows."""
        frame = self.fit.frame()
        return np.hstack([self.x(self.fit.design.encode(frame.variables), frame.size), frame.target])

    @cached_property
    def weights(self) -> Array:
        """The user's weights, or ones if there are none."""
        frame = self.fit.frame()
        return np.ones(frame.size) if frame.weights is None else frame.weights

    def smooth(
        self, cholesky: Array, points: Array, rows: Array | None, with_variance: bool, quiet: bool = False
    ) -> LocalEstimates:
        """Predict these `rows` of X, each at its point; or with None, estimate the coefficients at each point.

        `cholesky` is the L of the kernel's covariance matrix H = LL'.
        """
        fit = self.fit
        used = positive(self.fit.frame())
        middle = self.coordinates[used].mean(axis=0)
        scaling = np.linalg.inv(cholesky).T
        coordinates = np.einsum("ij,jk->ki", self.coordinates[used] - middle, scaling, order="C")
        columns = self.data.T.compress(used, axis=1)
        smoother = Smoother(
            coordinates, columns, self.weights[used], fit.solution.rank, fit.solution.intercept, fit.solver.tol
        )
        combinations = fit.solution.for_x(np.eye(fit.solution.rank)) if rows is None else rows[:, None, :]
        with progress_bar("Smoothing", "points", self.progress and not quiet, len(points)) as bar:
            return smoother.at((points - middle) @ scaling, combinations, with_variance, bar.update)

    def at_rows(self, cholesky: Array, rows: Array | slice, with_variance: bool, quiet: bool = False) -> LocalEstimates:
        """Predict these fitted rows, each from the fit centred on it."""
        x = self.data[rows, : self.fit.solution.rank]
        return self.smooth(cholesky, self.coordinates[rows], x, with_variance, quiet)

    def sample(self, size: int | None, seed: int) -> Array:
        """Draw this many of the rows of positive weight, in order. With None, return them all."""
        rows = np.flatnonzero(self.weights > 0)
        if size is None or size >= len(rows):
            return rows
        return np.sort(np.random.default_rng(seed).choice(rows, size, replace=False))

    @cached_property
    def _global_errors(self) -> Array:
        """The global fit's leave-one-out errors.

        They are NaN where it passes through a row, such as a level's only one, which no bandwidth can predict.
        """
        return Influence(self.fit, "").left_out_residuals

    def statistics(self, rows: Array, local: LocalEstimates) -> FitStatistics:
        """Return the leave-one-out error and the other statistics, given `at_rows` for these rows.

        That error is √(Σ w·(e / (1 − h))² / Σ w).
        """
        weights = self.weights[rows]
        n = self.fit.nobs
        residuals = (self.data[rows, self.fit.solution.rank :] - local.estimates[:, 0]) * np.sqrt(weights)[:, None]
        hat = weights * local.influence[:, 0]
        fallback = self._global_errors[rows]
        scored = ~np.isnan(fallback[:, 0])
        isolated = ~(hat < ISOLATED) | np.isnan(residuals[:, 0])
        with np.errstate(divide="ignore", invalid="ignore"):
            left_out = residuals / np.where(hat < FULL_LEVERAGE, 1 - hat, np.nan)[:, None]
            guarded = np.where(isolated[:, None], fallback, left_out)
            exact, guarded = (norms(errors[scored]) / np.sqrt(weights[scored].sum()) for errors in (left_out, guarded))
            share = max(0.0, float(np.mean(1 - 2 * hat + weights * local.variance[:, 0])))
            sigma = norms(residuals) / np.sqrt(share * len(rows) if share > 1e-12 else np.nan)
        return FitStatistics(
            len(rows), exact, guarded, int(np.sum(isolated & scored)), n * float(hat.mean()), n * share, sigma
        )
