"""How much each row affects the fit, computed without refitting and without the n × n hat matrix.

With X = QR, a row's leverage h is the squared norm of its row of Q. Leaving the row out would turn its residual e
into e / (1 − h), and the other measures follow from that. In a model with only a mean, h = 1/n. Here the last
row has e = 6 − 3, and without it the mean is 2, so its residual would be 4:

>>> from lmpy import lm
>>> influence = Influence(lm("y ~ 1", {"y": [1.0, 2, 3, 6]})._fit, "an example")
>>> influence.leverage.round(2).tolist(), influence.left_out_residuals[-1].round(2).tolist()
([0.25, 0.25, 0.25, 0.25], [4.0])
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from lmpy.common.blas import Array, matmul, norms
from lmpy.common.errors import count, warn
from lmpy.data.labels import labels
from lmpy.fit.components import model_frame
from lmpy.fit.fit import Fit
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.fit.leverage import CANCELLED, leverages, regress_indicators
from lmpy.fit.residuals import fitted_and_residuals, on_data_rows, positive, solver_matrix, weighted_residuals
from lmpy.inference.coefficients import refuse_diverging
from lmpy.inference.contributions import Contribution


def ratio(numerator: Array, denominator: Array | float) -> Array:
    """Return the quotient, with NaN for a division by zero, as in R's influence measures."""
    with np.errstate(divide="ignore", invalid="ignore"):
        quotient = numerator / denominator
    return np.where(np.isinf(quotient), np.nan, quotient)


@dataclass
class Influence:
    """The influence measures, each with a value for every fitted row. `purpose` names the caller in errors."""

    fit: LeastSquaresFit
    purpose: str

    @cached_property
    def _leverages(self) -> tuple[Array, Array]:
        """The leverage h of each row, and 1 − h."""
        return leverages(self.fit, self.purpose)

    @property
    def leverage(self) -> Array:
        """h = w·x(XᵀWX)⁻¹xᵀ for the row x of weight w: the diagonal of the hat matrix."""
        return self._leverages[0]

    @property
    def one_minus_leverage(self) -> Array:
        """1 − h, computed so that it keeps its digits when h is near 1."""
        return self._leverages[1]

    @property
    def _high_leverage_rows(self) -> Array:
        """The rows whose leverage is nearly 1, but not 1."""
        return np.flatnonzero((self.one_minus_leverage > 0) & (self.one_minus_leverage < CANCELLED))

    @cached_property
    def residuals(self) -> Array:
        """The weighted residuals √w·e, with a column for each response."""
        residuals = weighted_residuals(self.fit, self.purpose)
        # Where h is near 1, y − ŷ is mostly rounding error. e = (I − H)e gives it from the other rows.
        for rows, _, columns in regress_indicators(self.fit, self._high_leverage_rows):
            residuals[rows] = matmul(columns.T, residuals)
        return residuals

    @property
    def left_out_residuals(self) -> Array:
        """e / (1 − h): each row's residual from the fit without it."""
        return ratio(self.residuals, self.one_minus_leverage[:, None])

    @cached_property
    def standardized(self) -> Array:
        """e / (σ√(1 − h)): each residual over its own standard error."""
        sigma = self.fit.univariate(self.purpose).sigma
        return ratio(self.residuals[:, 0], sigma * np.sqrt(self.one_minus_leverage))

    @cached_property
    def sigma_ratio(self) -> Array:
        """The ratio of σ without each row to σ: √((df − r²) / (df − 1)) for the standardized residual r."""
        df = self.fit.df_residual
        remaining = df - np.nan_to_num(self.standardized) ** 2
        if df < 2:
            return np.full(len(remaining), np.nan)
        # Where one row has nearly all the RSS, df − r² loses its digits. Use the residuals of the fit without it.
        for rows, _, columns in regress_indicators(self.fit, np.flatnonzero(remaining < CANCELLED * df)):
            without = self.residuals - columns * self.left_out_residuals[rows, 0]
            remaining[rows] = (norms(without) / self.fit.sigma) ** 2
        return np.sqrt(remaining / (df - 1))

    @property
    def studentized(self) -> Array:
        """The studentized residual t = e / (σ₍ᵢ₎√(1 − h)), where σ₍ᵢ₎ is from the fit without the row."""
        return ratio(self.standardized, self.sigma_ratio)

    @property
    def cooks_distance(self) -> Array:
        """Cook's distance, r²h / ((1 − h)·rank), for the standardized residual r."""
        return ratio(self.standardized**2 * self.leverage, self.one_minus_leverage * self.fit.parameters)

    @property
    def dffits(self) -> Array:
        """The scaled change in each row's fit when it is left out: t√(h / (1 − h)), for the studentized t."""
        return self.studentized * np.sqrt(ratio(self.leverage, self.one_minus_leverage))

    @property
    def covratio(self) -> Array:
        """The determinant of the covariance without each row, over that with it: (σ₍ᵢ₎ / σ)^(2·rank) / (1 − h)."""
        with np.errstate(over="ignore"):
            return ratio(self.sigma_ratio ** (2 * self.fit.parameters), self.one_minus_leverage)

    @property
    def press(self) -> Array:
        """The sum of the squared left-out residuals, Σ w·(e / (1 − h))², for each response."""
        alone = int(np.sum(self.one_minus_leverage == 0))
        if alone:
            warn(f"PRESS is NaN, because the other rows cannot predict {count(alone, 'row')} of leverage 1.")
        return np.sum(self.left_out_residuals**2, axis=0)

    def series(self, measure: Callable[["Influence"], Array], fill: float = np.nan) -> pd.Series:
        """Return a measure labelled by the data's rows. As in R, rows of zero weight are left out."""
        values, index = on_data_rows(self.fit, measure(self), positive(self.fit.frame()), fill)
        return pd.Series(values, index.copy(deep=True))

    def dfbeta(self) -> pd.DataFrame:
        """Return the change in the coefficients on leaving out each row: β − β₍ᵢ₎ = (X'X)⁻¹x'·e / (1 − h)."""
        units = np.ones(self.fit.univariate(self.purpose).solution.rank)
        return self._coefficient_changes(self.left_out_residuals[:, 0], units)

    def dfbetas(self) -> pd.DataFrame:
        """Return `dfbeta` over each coefficient's standard error, with σ from the fit without the row."""
        scale = ratio(self.studentized, np.sqrt(self.one_minus_leverage))
        return self._coefficient_changes(scale, norms(self.fit.solution.covariance_factor, axis=1))

    def _coefficient_changes(self, scale: Array, units: Array) -> pd.DataFrame:
        """Return (X'X)⁻¹x' times each row's `scale`, over each coefficient's `units`; or as in R, 0 where h = 1."""
        fit = self.fit
        factor = self.fit.solution.covariance_factor
        scale = np.where(self.one_minus_leverage == 0, 0.0, scale)
        directions = factor.T / units
        values = np.empty((len(scale), len(factor)))
        for rows, q in fit.solution.factors(solver_matrix(fit, self.purpose, weighted=True)):
            values[rows] = matmul(q, directions) * scale[rows, None]
        for chosen, coef, _ in regress_indicators(fit, self._high_leverage_rows):
            values[chosen] = coef.T / units * scale[chosen, None]
        values[:, ~fit.determined[fit.solution.kept]] = np.nan
        values, index = on_data_rows(fit, values, positive(fit.frame()), fill=0.0)
        table = pd.DataFrame(values, index.copy(deep=True), fit.names[fit.solution.kept], copy=False)
        return table.iloc[:, fit.shown_order(fit.solution.kept)]


def augment(fit: LeastSquaresFit) -> pd.DataFrame:
    """Return the model frame with ŷ, y − ŷ, leverage, σ without the row, Cook's distance and standardized e."""
    fitted, residuals = fitted_and_residuals(fit.univariate("augment()"), "augment()")
    influence = Influence(fit, "augment()")
    used = positive(fit.frame())
    columns = {
        ".fitted": fitted[:, 0],
        ".resid": residuals[:, 0],
        ".hat": influence.leverage,
        ".sigma": np.where(used, fit.sigma * influence.sigma_ratio, fit.sigma),
        ".cooksd": influence.cooks_distance,
        ".std.resid": influence.standardized,
    }
    return beside_model_frame(fit, columns)


def beside_model_frame(fit: Fit, columns: dict[str, Array]) -> pd.DataFrame:
    """Return the model frame with more columns, on the data's rows."""
    table = model_frame(fit).reset_index(drop=True).assign(**columns)
    places, index = on_data_rows(fit, np.arange(len(table)), fill=-1)
    return table.reindex(places.astype(int)).set_axis(index)


# R's kinds of residual. Most of the names come from generalised linear models.
ResidualType: TypeAlias = Literal["working", "response", "deviance", "pearson", "partial"]


def residuals(fit: LeastSquaresFit, type: ResidualType) -> Any:
    """Return e = y − ŷ; √w·e for "pearson" and "deviance"; or e + (xⱼ − x̄ⱼ)·βⱼ for each term j, for "partial"."""
    if type in ("pearson", "deviance"):
        return fit.by_response(*on_data_rows(fit, weighted_residuals(fit, "residuals()")))
    plain = fitted_and_residuals(fit, "residuals()")[1]
    if type != "partial":
        return fit.by_response(*on_data_rows(fit, plain))
    return partial_residuals(fit.univariate('residuals("partial")'), plain)


def partial_residuals(fit: Fit, plain: Array) -> pd.DataFrame:
    """Return a column of residuals plus each term's centred contribution, with a column for each term."""
    refuse_diverging(fit, 'residuals("partial")')
    names = labels(fit.design.terms.labels)
    encoded = fit.design.encode(fit.frame().variables)
    partial = np.repeat(plain, len(names), axis=1)
    for term in range(len(names)):
        partial[:, term] += Contribution(fit, [term]).values(encoded, len(plain))
    partial, index = on_data_rows(fit, partial)
    return pd.DataFrame(partial, index.copy(deep=True), names)
