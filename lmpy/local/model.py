"""`LocalModel`, the result of `local_lm`: its statistics, predictions, coefficients and plots."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NoReturn

import numpy as np
import pandas as pd

from lmpy.common.blas import Array, norms
from lmpy.common.errors import LmpyError, NoSuchAttribute, count, warn
from lmpy.common.options import FilePath, Level, checked
from lmpy.data.labels import labels
from lmpy.design.frame import refuse_infinite
from lmpy.design.newdata import NewRows, read_new
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.fit.residuals import on_data_rows, predict_encoded
from lmpy.formula.syntax import Node
from lmpy.inference import prediction
from lmpy.inference.estimates import Estimates
from lmpy.linear_model import LinearModel
from lmpy.local.kernel import LocalEstimates
from lmpy.local.smoother import FitStatistics, LocalProblem, as_coordinates
from lmpy.model import Regression
from lmpy.report.fits import DIGITS, kernel_block, smoother_lines
from lmpy.report.layout import Part
from lmpy.typing import AxesLike, NewData

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_MAPPED = 30_000  # Each row on a map needs a fit of its own.


@checked
@dataclass(repr=False, eq=False)
class LocalModel(Regression):
    """A local regression, from `local_lm`. Each result is worked out when it is first asked for.

    `predict` gives each row the value of the fit centred on it. Its standard errors are those of a weighted sum of
    the responses, and leave out the smoother's bias.

    Examples
    --------
    >>> import lmpy
    >>> mcycle = lmpy.datasets.load("mcycle")
    >>> smooth = lmpy.local_lm("accel ~ times", mcycle, bandwidth=1.5)
    >>> round(smooth.edf, 1), round(smooth.score)
    (16.4, 561)
    """

    _problem: LocalProblem
    _nodes: list[Node]
    _by: list[str]
    _cholesky: Array
    _scored: Array
    _chosen: bool

    def __post_init__(self) -> None:
        self._fit: LeastSquaresFit = self._problem.fit

    if not TYPE_CHECKING:  # A type checker would take any name for an attribute.

        def __getattr__(self, name: str) -> object:
            if name.startswith("_") or hasattr(LocalModel, name) or not hasattr(LinearModel, name):
                return object.__getattribute__(self, name)
            raise NoSuchAttribute(
                f"A local regression has no {name}, because it is another fit at each point. "
                "Use coef_at(), predict(), plot() or summary(), or fit the model with lm()."
            )

    def save(self, path: FilePath) -> NoReturn:
        """Refuse to save the fit, since it needs its rows and a file holds none.

        Examples
        --------
        >>> import lmpy
        >>> smooth = lmpy.local_lm("accel ~ times", lmpy.datasets.load("mcycle"), bandwidth=1.5)
        >>> smooth.save("smooth.json")  # doctest: +ELLIPSIS
        Traceback (most recent call last):
        lmpy.common.errors.LmpyError: ... cannot be saved, ...
        """
        raise LmpyError(
            "A local regression cannot be saved, because each prediction is a new fit to the rows, and a file holds "
            "none. Keep the data and the bandwidth, or fit a spline such as lm('y ~ ns(x, 8)') and save that."
        )

    @cached_property
    def _on_rows(self) -> LocalEstimates:
        """The local fits at all the fitted rows."""
        return self._problem.at_rows(self._cholesky, slice(None), with_variance=True)

    @cached_property
    def _statistics(self) -> FitStatistics:
        """The statistics of the fit, from the rows that are scored."""
        rows = self._scored
        if len(rows) < self.nobs:
            return self._problem.statistics(rows, self._problem.at_rows(self._cholesky, rows, with_variance=True))
        return self._problem.statistics(rows, LocalEstimates(*(part[rows] for part in self._on_rows)))

    @property
    def by(self) -> list[str]:
        """The kernel's coordinates."""
        return list(self._by)

    @property
    def bandwidth(self) -> pd.DataFrame:
        """The kernel's covariance matrix H."""
        return pd.DataFrame(self._cholesky @ self._cholesky.T, labels(self.by), labels(self.by))

    @property
    def score(self) -> float:
        """The mean squared leave-one-out error, Σ w·(e / (1 − h))² / Σ w. NaN if some row cannot be left out."""
        return self._fit.per_response(self._statistics.rmse**2)

    @property
    def edf(self) -> float:
        """The effective degrees of freedom: tr(S), the sum of the hat values."""
        return self._statistics.edf

    @property
    def df_residual(self) -> float:
        """The residual degrees of freedom: n − 2·tr(S) + tr(S'S), for the smoother matrix S."""
        return self._statistics.df_residual

    @property
    def sigma(self) -> float:
        """The residual standard error, √(Σ w·e² / df_residual)."""
        return self._fit.per_response(self._statistics.sigma)

    @property
    def fitted(self) -> "pd.Series[float]":
        """Each row's prediction from the fit centred on it."""
        return self.predict()

    @property
    def resid(self) -> "pd.Series[float]":
        """The response less `fitted`."""
        residuals = self._problem.data[:, self._fit.solution.rank :] - self._on_rows.estimates[:, 0]
        _warn_of_undetermined(residuals)
        return self._fit.by_response(*on_data_rows(self._fit, residuals))

    def summary(self) -> "LocalModel":
        """Return the fit itself, which prints as its summary.

        Examples
        --------
        >>> import lmpy
        >>> mcycle = lmpy.datasets.load("mcycle")
        >>> print(lmpy.local_lm("accel ~ times", mcycle, bandwidth=1.5).summary())
        Local regression: accel ~ times
        ...
        """
        return self

    def _report(self, digits: int | None) -> list[Part]:
        found = self._statistics
        fit = self._fit
        digits = digits or DIGITS
        scores = dict(zip(fit.design.responses, zip(found.rmse**2, found.guarded_rmse**2, found.sigma)))
        sampled = found.rows if found.rows < self.nobs else None
        sd = norms(self._cholesky, axis=1)  # The kernel's covariance is LLᵀ.
        unit = self._cholesky / sd[:, None]
        correlations = unit @ unit.T if np.tril(self._cholesky, -1).any() else None
        dropped = fit.totals.dropped
        lines = smoother_lines(self.nobs, dropped, self.edf, self.df_residual, scores, found.isolated, sampled, digits)
        return [*kernel_block(self.formula, self.by, sd, correlations, self._chosen, digits), *lines]

    def _locate(self, new: NewRows) -> Array:
        """Return the coordinates of new rows."""
        values = [new.scope.variable(node) for node in self._nodes]
        for value, node in zip(values, self._nodes):
            refuse_infinite(value, node.text)
        return as_coordinates(values, self._nodes)

    def _predict_new(self, new: NewRows, with_variance: bool) -> tuple[Array, Array]:
        """Return the predictions for new rows, without any offset, and their variances over σ²."""
        points = self._locate(new)
        size = new.columns.size
        complete = ~new.missing & ~np.isnan(points).any(axis=1)
        usable = complete & predict_encoded(self._fit, new.encoded, size)[2]
        x = self._problem.x(new.encoded, size)
        local = self._problem.smooth(self._cholesky, points[usable], x[usable], with_variance)
        values = np.full((size, local.estimates.shape[2]), np.nan)
        variance = np.full(size, np.nan)
        values[usable] = local.estimates[:, 0]
        variance[usable] = local.variance[:, 0]
        _warn_of_undetermined(values[complete])
        return values, variance

    def _predict(self, newdata: NewData, request: prediction.PredictionOptions) -> object:
        fit = self._fit
        with_errors = request.needs_errors(fit)
        new = request.read(fit, newdata, self._nodes)
        if new is None:
            values = self._on_rows.estimates[:, 0]
            variance = self._on_rows.variance[:, 0]
            _warn_of_undetermined(values)
        else:
            values, variance = self._predict_new(new, with_errors)
        offset = (fit.frame() if new is None else new).offset
        values = values + (0.0 if offset is None else offset[:, None])
        if not with_errors:
            return prediction.as_result(fit, new, values)
        errors = np.where(np.isnan(values[:, 0]), np.nan, self.sigma * np.sqrt(variance))
        means = Estimates(values[:, 0], errors, np.full(len(errors), self.df_residual))
        return prediction.with_errors(fit, new, means, self.sigma, request)

    def coef_at(self, newdata: NewData = None) -> pd.DataFrame:
        """Return the local coefficients, with a row for each point. `newdata` needs only the coordinates.

        Examples
        --------
        >>> import lmpy
        >>> mcycle = lmpy.datasets.load("mcycle")
        >>> lmpy.local_lm("accel ~ times", mcycle, bandwidth=1.5).coef_at({"times": [20]}).round(1)
           (Intercept)  times
        0         76.9   -9.2
        """
        fit = self._fit
        solution = self._fit.solution
        new = None if newdata is None else read_new(fit.design.without_predictors(), newdata, self._nodes)
        points = self._problem.coordinates if new is None else self._locate(new)
        known = np.flatnonzero(~np.isnan(points).any(axis=1))
        found = self._problem.smooth(self._cholesky, points[known], None, with_variance=False).estimates
        _warn_of_undetermined(found.sum(axis=1))
        coef = np.full((len(points), found.shape[2], solution.predictors), np.nan)
        coef[np.ix_(known, np.arange(found.shape[2]), solution.kept)] = found.transpose(0, 2, 1)
        values = coef.reshape(len(points), len(fit.stacked_names))
        return prediction.as_result(fit, new, values, list(fit.stacked_names))

    def plot(self, *, level: Level = 0.95, ax: AxesLike = None) -> "Figure":
        """Draw the data with the curve and its band, or for two coordinates, maps of the fit and residuals.

        It needs matplotlib, draws on `ax` if given one for each panel, and returns the figure.

        Examples
        --------
        >>> import lmpy
        >>> mcycle = lmpy.datasets.load("mcycle")
        >>> lmpy.local_lm("accel ~ times", mcycle, bandwidth=1.5).plot().axes[0].get_ylabel()
        'accel'
        """
        from lmpy.plots.local import plot_curves, plot_maps

        self._fit.univariate("plot()")
        if len(self.by) > 2:
            raise LmpyError(f"plot() draws one or two coordinates, not {len(self.by)}. Plot predict() yourself.")
        if len(self.by) == 1:
            return plot_curves(self._fit, self._nodes[0], self.predict, level, ax)
        problem = self._problem
        rows = problem.sample(MOST_MAPPED, seed=0)
        estimates = problem.at_rows(self._cholesky, rows, with_variance=False).estimates[:, 0, 0]
        offset = self._fit.frame().offset
        fitted = estimates if offset is None else estimates + offset[rows]
        coordinates = dict(zip(self.by, problem.coordinates[rows].T))
        return plot_maps(self._fit, coordinates, fitted, problem.data[rows, -1] - estimates, ax)


def _warn_of_undetermined(values: Array) -> None:
    """Warn of the points whose values are NaN because their neighbours do not determine the fit."""
    if points := int(np.isnan(values).any(axis=1).sum()):
        where = count(points, "point")
        warn(f"The neighbours of {where} do not determine the fit there, so it is NaN. Widen the bandwidth.")
