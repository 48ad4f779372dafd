"""Local regression as a linear smoother: its coordinates, its bandwidth, and its leave-one-out error.

Each fitted value is a weighted sum of the responses, in which the row's own has the share h. Leaving the row
out turns its residual e into e / (1 − h), just as in `lm`, so cross-validation needs no refitting.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmpy.design.typical import source_columns
from lmpy.errors import DataError, LmpyError, some
from lmpy.formula.syntax import Node, name_node
from lmpy.formula.values import Numbers, Value, describe
from lmpy.inference.fit import Fit
from lmpy.inference.influence import Influence
from lmpy.inference.rows import positive
from lmpy.linalg.blas import Array, norms
from lmpy.linalg.kernel import Local, Smoother
from lmpy.linalg.matrix import LazyMatrix
from lmpy.report.progress import progress_bar


def default_coordinates(fit: Fit) -> list[Node]:
    """The numeric columns behind the formula's numeric variables: x, for log(x) + I(x^2)."""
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
    for value, node in zip(values, nodes):
        if not isinstance(value, Numbers):
            raise DataError(f"A coordinate must be numbers, but {node.text} is {describe(value)}. Leave it out of by=.")
    return np.hstack([value.matrix for value in values if isinstance(value, Numbers)])


def covariance_root(bandwidth: Any, names: Sequence[str]) -> Array:
    """The L of H = LL', from H or from standard deviations."""
    size = len(names)
    expected = f"'cv', a standard deviation for each of {some(names)}, or their {size} × {size} covariance matrix"
    if isinstance(bandwidth, dict | pd.Series | pd.DataFrame) and not isinstance(
        getattr(bandwidth, "index", 0), pd.RangeIndex
    ):
        if set(bandwidth.keys()) != set(names):
            raise LmpyError(f"The bandwidth is labelled {some(bandwidth.keys())}, but it must be {expected}.")
        bandwidth = pd.Series(bandwidth) if isinstance(bandwidth, dict) else bandwidth
        bandwidth = bandwidth.loc[list(names)][list(names)]
    try:
        given = np.array(bandwidth, float)
    except (TypeError, ValueError):
        raise LmpyError(f"The bandwidth must be {expected}, not {bandwidth!r:.60}.") from None
    if given.shape not in ((), (size,), (size, size)):
        raise LmpyError(f"The bandwidth has the shape {given.shape}, but it must be {expected}.")
    spreads = given.diagonal() if given.ndim == 2 else np.broadcast_to(given, size)
    if given.ndim < 2 and np.all((spreads > 0) & np.isfinite(spreads)):
        return np.diag(spreads)
    if given.ndim == 2 and np.isfinite(given).all() and np.all(spreads > 0):
        correlation = given / np.outer(np.sqrt(spreads), np.sqrt(spreads))
        if np.allclose(correlation, correlation.T, rtol=0, atol=1e-10) and np.linalg.eigvalsh(correlation)[0] > 1e-14:
            return np.sqrt(spreads)[:, None] * np.linalg.cholesky(correlation)
    raise LmpyError("The bandwidth must be finite and positive: as a matrix, symmetric and positive definite.")


class Assessment(NamedTuple):
    """From the fits at `rows` of the data's rows.

    Attributes
    ----------
    root_score : the root of the mean squared leave-one-out error, for each response.
    edf : the trace of the smoother matrix S.
    df_residual : n − 2·tr(S) + tr(S'S), which makes σ² unbiased.
    """

    rows: int
    root_score: Array
    edf: float
    df_residual: float
    sigma: Array


@dataclass
class LocalProblem:
    """A global fit, which supplies the design and the rows, and the coordinates of those rows."""

    fit: Fit
    coordinates: Array
    progress: bool

    def x(self, encoded: dict[str, Array], size: int) -> Array:
        return LazyMatrix(self.fit.design.products(encoded), size).dense()[:, self.fit.solution.kept]

    @cached_property
    def data(self) -> Array:
        """[X, y − offset]."""
        frame = self.fit.frame()
        assert frame.response is not None
        y = frame.response.matrix - (0.0 if frame.offset is None else frame.offset[:, None])
        return np.hstack([self.x(self.fit.design.encode(frame.variables), frame.size), y])

    @cached_property
    def weights(self) -> Array:
        frame = self.fit.frame()
        return np.ones(frame.size) if frame.weights is None else frame.weights

    def smooth(self, root: Array, points: Array, rows: Array | None, with_variance: bool, quiet: bool = False) -> Local:
        fit, used = self.fit, positive(self.fit.frame())
        middle, scaling = self.coordinates.mean(axis=0), np.linalg.inv(root).T
        coordinates = np.einsum("ij,jk->ki", self.coordinates[used] - middle, scaling, order="C")
        columns = self.data.T.compress(used, axis=1)
        smoother = Smoother(coordinates, columns, self.weights[used], fit.solution.rank, fit.intercept, fit.solver.tol)
        with progress_bar("Smoothing", "points", self.progress and not quiet, len(points)) as bar:
            return smoother.at((points - middle) @ scaling, rows, with_variance, bar.update)

    def at_rows(self, root: Array, rows: Array | slice, with_variance: bool, quiet: bool = False) -> Local:
        return self.smooth(
            root, self.coordinates[rows], self.data[rows, : self.fit.solution.rank], with_variance, quiet
        )

    def sample(self, size: int | None, seed: int) -> Array:
        rows = np.flatnonzero(self.weights > 0)
        if size is None or size >= len(rows):
            return rows
        return np.sort(np.random.default_rng(seed).choice(rows, size, replace=False))

    @cached_property
    def _predictable(self) -> Array:
        """No bandwidth can predict a row that even the global fit passes through, such as a level's only one."""
        return Influence(self.fit, "").leverage < 1

    def assess(self, rows: Array, local: Local) -> Assessment:
        weights, n = self.weights[rows], self.fit.nobs
        residuals = (self.data[rows, self.fit.solution.rank :] - local.estimates[:, 0]) * np.sqrt(weights)[:, None]
        hat = weights * local.influence[:, 0]
        scored = self._predictable[rows]
        with np.errstate(divide="ignore", invalid="ignore"):
            left_out = residuals[scored] / np.where(hat[scored] < 1 - 1e-10, 1 - hat[scored], np.nan)[:, None]
            root_score = norms(left_out) / np.sqrt(weights[scored].sum())
            share = max(0.0, float(np.mean(1 - 2 * hat + weights * local.variance[:, 0])))
            sigma = norms(residuals) / np.sqrt(share * len(rows) if share > 1e-12 else np.nan)
        return Assessment(len(rows), root_score, n * float(hat.mean()), n * share, sigma)


def cross_validate(problem: LocalProblem, rows: Array) -> Array:
    """The standard deviations with the least leave-one-out error at these rows."""
    from scipy.optimize import minimize  # Slow to import.

    centred = problem.coordinates - problem.coordinates.mean(axis=0)
    spreads = norms(centred) / math.sqrt(len(centred))
    spreads[np.ptp(problem.coordinates, axis=0) == 0] = 1.0
    with progress_bar("Cross-validating", "bandwidths", problem.progress) as bar:

        def assessed(powers: Array) -> tuple[float, float]:
            bar.update()
            found = problem.assess(rows, problem.at_rows(np.diag(spreads * 2.0**powers), rows, False, quiet=True))
            score = float(np.log(np.maximum(found.root_score, np.finfo(float).tiny)).mean())
            return (math.inf if math.isnan(score) else score), found.edf

        start = _scan(assessed, len(spreads), problem.fit.nobs)
        simplex = np.vstack([start, start - 0.5 * np.eye(len(start))])
        options = {"initial_simplex": simplex, "xatol": 0.02, "fatol": 1e-6, "maxfev": 40 + 30 * len(start)}
        bounds = [(NARROWEST - 1, WIDEST + 4)] * len(start)
        best = minimize(lambda powers: assessed(powers)[0], start, method="Nelder-Mead", bounds=bounds, options=options)
    return spreads * 2.0**best.x


# In powers of two times each coordinate's standard deviation.
WIDEST, NARROWEST = 4, -14


def _scan(assessed: Callable[[Array], tuple[float, float]], size: int, rows: int) -> Array:
    """The score can have several dips, so halve the bandwidth all the way down before refining the best."""
    scores: dict[int, float] = {}
    previous_edf = 0.0
    for power in range(WIDEST, NARROWEST - 1, -1):
        scores[power], edf = assessed(np.full(size, float(power)))
        # Stop where the fit starts to interpolate, or where tied coordinates leave nothing to change.
        if power < -1 and (scores[power] == math.inf or edf > rows / 2 or edf < 1.001 * previous_edf):
            break
        previous_edf = edf
    if min(scores.values()) == math.inf:
        raise DataError("There are too few rows to leave one out. Give the bandwidth yourself.")
    return np.full(size, float(min(scores, key=scores.__getitem__)))
