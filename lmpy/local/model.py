"""The entry point for local regression."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lmpy.columns.labels import labels
from lmpy.design.frame import refuse_infinite
from lmpy.design.learning import design_and_frame
from lmpy.design.newdata import NewRows, read_new
from lmpy.design.specification import read, specify, terms_for
from lmpy.errors import DataError, LmpyError, count, warn
from lmpy.fit.fit import Solver
from lmpy.fit.fitting import fit_frame
from lmpy.fit.residuals import on_data_rows, predict_encoded
from lmpy.formula.parser import parse
from lmpy.formula.syntax import Node, label, spell_name
from lmpy.inference import prediction
from lmpy.inference.estimates import Estimates
from lmpy.linalg.blas import Array
from lmpy.local import figures
from lmpy.local.bandwidth import covariance_root, cross_validate
from lmpy.local.kernel import Local
from lmpy.local.smoother import Assessment, LocalProblem, as_coordinates, default_coordinates
from lmpy.options import Count, Formula, Label, Level, Size, Tolerance, checked
from lmpy.report.fits import kernel_block, smoother_lines
from lmpy.report.layout import Part
from lmpy.report.printable import Printable
from lmpy.typing import Interval

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@checked
class LocalModel(Printable):
    """A local regression, from `local_lm`. Each result is worked out when it is first asked for.

    Examples
    --------
    >>> smooth = lmpy.local_lm("accel ~ times", mcycle, bandwidth=1.5)
    >>> round(smooth.edf, 1), round(smooth.score)
    (16.4, 561)
    """

    def __init__(
        self, problem: LocalProblem, nodes: list[Node], by: list[str], root: Array, scored: Array, chosen: bool
    ) -> None:
        self._problem, self._nodes, self._root, self._scored, self._chosen = problem, nodes, root, scored, chosen
        self._fit, self._by = problem.fit, tuple(by)

    @cached_property
    def _on_rows(self) -> Local:
        return self._problem.at_rows(self._root, slice(None), with_variance=True)

    @cached_property
    def _assessment(self) -> Assessment:
        rows = self._scored
        if len(rows) < self.nobs:
            return self._problem.assess(rows, self._problem.at_rows(self._root, rows, with_variance=True))
        return self._problem.assess(rows, Local(*(part[rows] for part in self._on_rows)))

    @property
    def formula(self) -> str:
        """The formula as R writes it."""
        return self._fit.design.terms.text

    @property
    def by(self) -> list[str]:
        """The kernel's coordinates."""
        return list(self._by)

    @property
    def nobs(self) -> int:
        """The number of rows fitted, without those of zero weight."""
        return self._fit.nobs

    @property
    def bandwidth(self) -> pd.DataFrame:
        """The kernel's covariance matrix H."""
        return pd.DataFrame(self._root @ self._root.T, labels(self.by), labels(self.by))

    @property
    def score(self) -> Any:
        """The mean squared leave-one-out error, weighted as the rows are. NaN if some row cannot be left out."""
        return self._fit.per_response(self._assessment.root_score**2)

    @property
    def edf(self) -> float:
        """The effective degrees of freedom: the sum of the hat values."""
        return self._assessment.edf

    @property
    def df_residual(self) -> float:
        """n − 2·tr(S) + tr(S'S), for the smoother matrix S."""
        return self._assessment.df_residual

    @property
    def sigma(self) -> Any:
        """The residual standard error."""
        return self._fit.per_response(self._assessment.sigma)

    @property
    def fitted(self) -> Any:
        """Each row's prediction from the fit centred on it."""
        return self.predict()

    @property
    def resid(self) -> Any:
        """The response less `fitted`."""
        residuals = self._problem.data[:, self._fit.solution.rank :] - self._on_rows.estimates[:, 0]
        _warn_of_undetermined(residuals)
        return self._fit.by_response(*on_data_rows(self._fit, residuals))

    def summary(self) -> "LocalModel":
        """The fit itself, which prints as its summary.

        Examples
        --------
        >>> print(lmpy.local_lm("accel ~ times", mcycle, bandwidth=1.5).summary())
        Local regression: accel ~ times
        ...
        """
        return self

    def _report(self) -> list[Part]:
        found, fit = self._assessment, self._fit
        scores = dict(zip(fit.design.responses, zip(found.root_score**2, found.root_guarded**2, found.sigma)))
        sampled = found.rows if found.rows < self.nobs else None
        sd = np.hypot.reduce(np.abs(self._root), axis=1)  # The kernel's covariance is LLᵀ, and these are L's row norms.
        unit = self._root / sd[:, None]
        correlations = unit @ unit.T if np.tril(self._root, -1).any() else None
        return [
            *kernel_block(self.formula, self.by, sd, correlations, self._chosen),
            *smoother_lines(
                self.nobs, fit.totals.dropped, found.edf, found.df_residual, scores, found.isolated, sampled
            ),
        ]

    def _locate(self, new: NewRows) -> Array:
        values = [new.scope.variable(node) for node in self._nodes]
        for value, node in zip(values, self._nodes):
            refuse_infinite(value, node.text)
        return as_coordinates(values, self._nodes)

    def _predict_new(self, new: NewRows, with_variance: bool) -> tuple[Array, Array]:
        points, size = self._locate(new), new.columns.size
        complete = ~new.missing & ~np.isnan(points).any(axis=1)
        usable = complete & predict_encoded(self._fit, new.encoded, size)[2]
        local = self._problem.smooth(
            self._root, points[usable], self._problem.x(new.encoded, size)[usable], with_variance
        )
        values, variance = np.full((size, local.estimates.shape[2]), np.nan), np.full(size, np.nan)
        values[usable], variance[usable] = local.estimates[:, 0], local.variance[:, 0]
        _warn_of_undetermined(values[complete])
        return values, variance

    def predict(
        self,
        newdata: Any = None,
        interval: Interval | None = None,
        level: Level = 0.95,
        se_fit: bool = False,
        weights: Any = None,
    ) -> Any:
        """Predictions, each from the fit centred on its own row. The arguments and the result are as for `lm`.

        Standard errors are those of the smoother as a weighted sum of the responses. They leave out its bias.

        Examples
        --------
        >>> smooth = lmpy.local_lm("accel ~ times", mcycle, bandwidth=1.5)
        >>> smooth.predict({"times": [10, 20]}).round(1).tolist()
        [-3.1, -106.2]
        """
        fit, with_errors = self._fit, prediction.needs_errors(self._fit, interval, se_fit)
        new = (
            None
            if newdata is None
            else read_new(fit.design, newdata, [*self._nodes, *prediction.weight_nodes(weights)])
        )
        if new is None:
            values, variance = self._on_rows.estimates[:, 0], self._on_rows.variance[:, 0]
            _warn_of_undetermined(values)
        else:
            values, variance = self._predict_new(new, with_errors)
        offset = (fit.frame() if new is None else new).offset
        values = values + (0.0 if offset is None else offset[:, None])
        if not with_errors:
            return prediction.as_result(fit, new, values)
        errors = np.where(np.isnan(values[:, 0]), np.nan, self.sigma * np.sqrt(variance))
        means = Estimates(values[:, 0], errors, np.full(len(errors), self.df_residual))
        return prediction.with_errors(fit, new, means, self.sigma, interval, level, se_fit, weights)

    def coef_at(self, newdata: Any = None) -> pd.DataFrame:
        """The local coefficients, with a row for each point. `newdata` needs only the coordinates.

        Examples
        --------
        >>> lmpy.local_lm("accel ~ times", mcycle, bandwidth=1.5).coef_at({"times": [20]}).round(1)
           (Intercept)  times
        0         76.9   -9.2
        """
        fit, solution = self._fit, self._fit.solution
        new = None if newdata is None else read_new(fit.design.without_predictors(), newdata, self._nodes)
        points = self._problem.coordinates if new is None else self._locate(new)
        known = np.flatnonzero(~np.isnan(points).any(axis=1))
        found = self._problem.smooth(self._root, points[known], None, with_variance=False).estimates
        _warn_of_undetermined(found.sum(axis=1))
        coef = np.full((len(points), found.shape[2], solution.predictors), np.nan)
        coef[np.ix_(known, np.arange(found.shape[2]), solution.kept)] = found.transpose(0, 2, 1)
        values = coef.reshape(len(points), len(fit.stacked_names))
        return pd.DataFrame(
            *(on_data_rows(fit, values) if new is None else (values, new.index)), fit.stacked_names.view()
        )

    def plot(self, *, level: Level = 0.95, ax: Any = None) -> "Figure":
        """With one coordinate, the data with the curve and its band; with two, maps of the fit and residuals.

        It needs matplotlib, draws on `ax` if given one for each panel, and returns the figure.

        Examples
        --------
        >>> lmpy.local_lm("accel ~ times", mcycle, bandwidth=1.5).plot().axes[0].get_ylabel()
        'accel'
        """
        self._fit.univariate("plot()")
        if len(self.by) > 2:
            raise LmpyError(
                f"plot() draws one or two coordinates, and this fit has {len(self.by)}. Plot predict() yourself."
            )
        if len(self.by) == 2:
            return figures.maps(self._problem, self._root, self.by, ax)
        return figures.curves(self._problem, self._nodes[0], self.predict, level, ax)


def _warn_of_undetermined(values: Array) -> None:
    if points := int(np.isnan(values).any(axis=1).sum()):
        where = count(points, "point")
        warn(f"The neighbours of {where} do not determine the fit there, so it is NaN. Widen the bandwidth.")


@checked
def local_lm(
    formula: Formula,
    data: Any,
    by: Label | Sequence[Label] | None = None,
    bandwidth: Any = "cv",
    *,
    subset: Any = None,
    weights: Any = None,
    offset: Any = None,
    contrasts: Any = None,
    na_action: str = "omit",
    tol: Tolerance = 1e-7,
    env: Mapping[str, Any] | None = None,
    sample: Size | None = 2000,
    seed: Count = 0,
    progress: bool = True,
) -> LocalModel:
    """Fit `lm` afresh at every point, with Gaussian weights on the rows near it.

    Parameters
    ----------
    formula, data, subset, weights, offset, contrasts, na_action, tol, env
        As for `lm`.
    by : str or list of str, optional
        The kernel's coordinates, as columns or expressions. By default, the formula's numeric columns.
    bandwidth : "cv", float or array-like
        The kernel's covariance matrix; a standard deviation for each coordinate, or one for all; or "cv", for the
        standard deviations that minimise the leave-one-out error.
    sample, seed : int
        Cross-validation scores this many rows, drawn with this seed; with None, it scores all. The fit's score,
        `edf` and `sigma` come from up to ten times as many.
    progress : bool
        Whether a long run shows a bar, on a terminal or in a notebook.

    Returns
    -------
    LocalModel

    Examples
    --------
    >>> smooth = local_lm("accel ~ times", mcycle)
    >>> round(smooth.bandwidth.iloc[0, 0].item() ** 0.5, 1)
    1.5
    """
    if isinstance(by, float | np.ndarray):
        raise LmpyError("by names the kernel's coordinates. Pass its width as bandwidth=.")
    terms, table = terms_for(formula, data)
    named = [] if by is None else [str(by)] if isinstance(by, str | int) else list(map(str, by))
    # As options, the coordinates are evaluated with the variables, and a row that lacks one is dropped.
    coordinates = {f"by {name}": spell_name(name) if name in table else name for name in named}
    row_options = {"subset": subset, "weights": weights, "offset": offset} | coordinates
    specification = specify(terms, table, row_options, contrasts, na_action, env)
    design, frame = design_and_frame(specification, read(specification, table, row_options).copied(), table.names)
    fit = fit_frame(design, frame, Solver(tol=tol))
    if not fit.solution.rank:
        raise LmpyError("The formula has no coefficient to fit locally.")

    if coordinates:
        nodes = list(map(parse, coordinates.values()))
        values = [frame.variables[f"({key})"] for key in coordinates]
    else:
        nodes = default_coordinates(fit)
        values = [frame.column(frame.columns.values[label(node)]) for node in nodes]
    problem = LocalProblem(fit, as_coordinates(values, nodes), progress)
    if not np.isfinite(problem.coordinates).all():
        raise DataError("Some fitted rows have a missing or infinite coordinate. Name the coordinates with by=.")
    widths = [getattr(value, "width", 1) for value in values]
    names = [
        label(node) + (str(j + 1) if width > 1 else "") for node, width in zip(nodes, widths) for j in range(width)
    ]

    chosen = isinstance(bandwidth, str) and bandwidth == "cv"
    root = covariance_root(cross_validate(problem, problem.sample(sample, seed)) if chosen else bandwidth, names)
    return LocalModel(problem, nodes, names, root, problem.sample(sample and 10 * sample, seed), chosen)
