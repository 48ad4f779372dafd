"""What a generalised fit prints, and its summary. The lines are R's, and any of lmpy's own follow R's last."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.numerals import format_number, format_numbers
from lmpy.covariance.covariance import Covariance
from lmpy.generalized.fit import GeneralizedFit
from lmpy.inference import broom
from lmpy.inference.coefficients import coefficient_table, slope_units
from lmpy.inference.estimates import coefficient_estimates
from lmpy.inference.summary import absorbed_levels, absorbed_lines, call_text, correlation_table, covariance_notes
from lmpy.report import fits
from lmpy.report.layout import Aside, Part, wrap_code
from lmpy.report.printable import Result
from lmpy.variance.by_term import bound_notes


@dataclass(repr=False, eq=False)
class GeneralizedSummary(Result):
    """What R's `summary` reports of a generalised linear model.

    Attributes
    ----------
    coefficients : DataFrame
        `Estimate`, `Std. Error`, `z value` and `Pr(>|z|)`; or `t value` and `Pr(>|t|)` where the dispersion is
        estimated or there are clusters. An aliased coefficient has a row of NaN.
    df : Series
        The degrees of freedom of each coefficient's test, which are infinite for a z test.
    family, link : str
    dispersion, deviance, null_deviance, loglik, aic : float
    df_residual, df_null, dropped, iterations : int
    theta, theta_error : float or None
        The negative binomial's θ, and its standard error.
    covariance : str or None
        Which robust covariance was used, if any.
    correlation : DataFrame or None
        With `correlation=True`, the correlations of the estimates.

    Examples
    --------
    >>> from lmpy import datasets, glm
    >>> summary = glm("breaks ~ wool + tension", datasets.load("warpbreaks"), "quasipoisson").summary()
    >>> round(summary.dispersion, 3), summary.df_null
    (4.262, 53)
    """

    call: str
    coefficients: pd.DataFrame
    _: KW_ONLY
    df: "pd.Series[float]"
    family: str
    link: str
    dispersion: float
    deviance: float
    null_deviance: float
    loglik: float
    aic: float
    df_residual: int
    df_null: int
    dropped: int
    iterations: int
    theta: float | None
    theta_error: float | None
    covariance: str | None
    correlation: pd.DataFrame | None
    _not_aliased: Array
    _notes: list[Part]

    def _report(self, digits: int | None) -> list[Part]:
        digits = digits or fits.DIGITS
        family = self.family if self.theta is None else f"Negative Binomial({format_number(round(self.theta, 4))})"
        return [
            fits.call_block(self.call),
            *fits.coefficient_block(self.coefficients, self._not_aliased, False, digits),
            "",
            f"(Dispersion parameter for {family} family taken to be {format_number(self.dispersion, 7, 'NaN')})",
            "",
            *self._deviance_lines(max(5, digits + 1)),
            *fits.dropped_note(self.dropped),
            f"AIC: {format_number(self.aic, max(4, digits + 1))}",
            "",
            Aside([f"Number of Fisher Scoring iterations: {self.iterations}"]),
            *self._correlation_block(),
            "",
            *self._theta_lines(),
            *self._notes,
            *[""] * bool(self._notes),
        ]

    def _deviance_lines(self, digits: int) -> list[Part]:
        deviances = format_numbers([self.null_deviance, self.deviance], digits)
        width = max(map(len, deviances))
        return [
            f"{name:>8} deviance: {deviance:>{width}}  on {df:>{len(str(self.df_null))}}  degrees of freedom"
            for name, deviance, df in zip(("Null", "Residual"), deviances, (self.df_null, self.df_residual))
        ]

    def _correlation_block(self) -> list[Part]:
        if self.correlation is None:
            return []
        return fits.correlation_block(self.correlation.loc[self._not_aliased, self._not_aliased])

    def _theta_lines(self) -> list[Part]:
        if self.theta is None or self.theta_error is None:
            return []
        # As in MASS, the decimals give the standard error three digits.
        decimals = max(2 - math.floor(math.log10(self.theta_error)), 0) if 0 < self.theta_error < math.inf else 0
        theta, error = (
            f"{x:.{decimals}f}" if math.isfinite(x) else format_number(x) for x in (self.theta, self.theta_error)
        )
        likelihood = f"{round(2 * self.loglik, 3):.{max(decimals, 3)}f}"
        return [
            "",
            f"{'Theta':>19}:  {theta} ",
            f"{'Std. Err.':>19}:  {error} ",
            "",
            f" 2 x log-likelihood:  {likelihood} ",
        ]


def summarise(fit: GeneralizedFit, covariance: Covariance, correlation: bool) -> GeneralizedSummary:
    """Return the summary of a fit under this covariance."""
    names = fit.shown_names
    estimates = coefficient_estimates(fit, covariance)
    robust = covariance_notes(estimates, covariance, names)
    return GeneralizedSummary(
        glm_call(fit),
        coefficient_table(estimates, names),
        df=pd.Series(estimates.df, fit.shown_names),
        family=fit.family.name,
        link=fit.family.link.name,
        dispersion=fit.dispersion,
        deviance=fit.misfit.deviance,
        null_deviance=fit.null_deviance,
        loglik=fit.misfit.loglik,
        aic=float(fit.criterion(2)[0]),
        df_residual=fit.df_residual,
        df_null=df_null(fit),
        dropped=fit.totals.dropped,
        iterations=fit.misfit.iterations,
        theta=fit.family.theta,
        theta_error=None if fit.family.theta is None else fit.family.theta_error,
        covariance=str(robust[0]) if robust else None,
        correlation=correlation_table(estimates, covariance, fit.shown_names) if correlation else None,
        _not_aliased=~np.isin(np.arange(len(names)), fit.aliased)[fit.design.order],
        _notes=[*_own_lines(fit), *slope_units(fit.design), *robust],
    )


def fit_report(fit: GeneralizedFit, coef: pd.Series, digits: int | None) -> list[Part]:
    """Return what `print(fit)` shows: the call, the coefficients and the deviances."""
    values = fit.null_deviance, fit.misfit.deviance, float(fit.criterion(2)[0])
    null, deviance, aic = ("NA" if math.isnan(x) else fits.significant(x, digits or fits.DIGITS) for x in values)
    notes = _own_lines(fit)
    return [
        Aside(["", f"Call:  {wrap_code(glm_call(fit))}", ""]),
        *fits.estimates_block(coef, digits),
        f"Degrees of Freedom: {df_null(fit)} Total (i.e. Null);  {fit.df_residual} Residual",
        *fits.dropped_note(fit.totals.dropped),
        f"Null Deviance:\t    {null} ",
        f"Residual Deviance: {deviance} \tAIC: {aic}",
        *([] if fit.family.theta is None else [f"Theta: {fits.significant(fit.family.theta, digits or fits.DIGITS)}"]),
        *notes,
    ]


def _own_lines(fit: GeneralizedFit) -> list[Part]:
    """Return the lines that R lacks: on the event, any absorbed factors, and separation."""
    event = [f"Event: {fit.event}"] if fit.event else []
    return [*event, *absorbed_lines(absorbed_levels(fit)), *bound_notes(fit), *fit.notes]


def glm_call(fit: GeneralizedFit) -> str:
    """Return the call as R would show it, with the link if it is not the family's default."""
    family = fit.family
    link = "" if family.link.name == family.links[0] else f'(link = "{family.link.name}")'
    return call_text(fit, arguments=[f"family = {family.name}{link}"])


def df_null(fit: GeneralizedFit) -> int:
    """Return the residual degrees of freedom of the model with only the offset and any intercept."""
    return fit.nobs - bool(fit.design.terms.intercept or fit.design.absorbed)


def statistics(fit: GeneralizedFit) -> dict[str, Any]:
    """Return the statistics of the whole model, under broom's names."""
    return {"null.deviance": fit.null_deviance, "df.null": df_null(fit), **broom.statistics(fit)}
