"""The summary of a least-squares fit: its coefficient table, R² and overall F test.

`summarise` gathers the numbers, and `Summary._report` prints them in R's order. The functions at the end take a fit
of any kind, and give the parts that every summary has.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import count, first_few, warn
from lmpy.covariance.covariance import Covariance
from lmpy.fit.fit import Fit
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.fit.residuals import weighted_residuals
from lmpy.formula.functions.summaries import QUARTILES, quantiles
from lmpy.formula.syntax import label, spell_name
from lmpy.inference.coefficients import coefficient_table, slope_units
from lmpy.inference.estimates import Estimates, FStatistic, coefficient_estimates
from lmpy.inference.hypothesis import check_overall_test, overall_test
from lmpy.report import fits
from lmpy.report.layout import Part, Title
from lmpy.report.printable import Printable, Result


@dataclass(repr=False, eq=False)
class Summary(Result):
    """What R's `summary` reports of a fit.

    Attributes
    ----------
    coefficients : DataFrame
        `Estimate`, `Std. Error`, `t value` and `Pr(>|t|)`. An aliased coefficient has a row of NaN.
    df : Series
        The degrees of freedom of each coefficient's t test.
    sigma, r_squared, adj_r_squared : float
    fstatistic : (value, numdf, dendf), or None where there is only an intercept
    f_p_value : float
    df_residual, dropped : int
    residuals : Series, or None where the rows were not kept
        Scaled by the square roots of the weights.
    covariance : str or None
        Which robust covariance was used, if any.
    absorbed : dict
        The number of levels of each absorbed factor. With any, `fstatistic` tests the other terms.
    within_r_squared : float or None
        The share that the other terms explain of what the absorbed factors leave.
    correlation : DataFrame or None
        With `correlation=True`, the correlations of the estimates under the covariance that was used. An aliased
        coefficient has a row and a column of NaN.

    Examples
    --------
    >>> from lmpy import datasets, lm
    >>> fit = lm("Gas ~ Insul * Temp", datasets.load("whiteside"))
    >>> summary = fit.summary()
    >>> round(summary.r_squared, 4), summary.fstatistic.dendf
    (0.9277, 52)
    """

    call: str
    coefficients: pd.DataFrame
    sigma: float
    r_squared: float
    adj_r_squared: float
    fstatistic: FStatistic | None
    df_residual: int
    dropped: int
    residuals: "pd.Series[float] | None"
    df: "pd.Series[float]"
    _: KW_ONLY
    within_r_squared: float | None
    correlation: pd.DataFrame | None
    _absorbed: tuple[tuple[str, int], ...]
    _df_is_exact: bool
    _notes: list[Part]
    _slope_units: list[str]
    _rank: int
    _determined: Array
    _minimum_norm: bool
    _weighted: bool
    _quartiles: Array | None  # Of the residuals of a loaded fit.
    _untestable: str | None  # Why there is no F test.

    @property
    def covariance(self) -> str | None:
        """The line that names the robust, clustered or given covariance, or None for the classical one."""
        return str(self._notes[0]) if self._notes else None

    @property
    def absorbed(self) -> dict[str, int]:
        """The number of levels of each absorbed factor, by its name. It is empty if none is absorbed."""
        return dict(self._absorbed)

    @property
    def f_p_value(self) -> float:
        """The p-value of the overall F test, or NaN if there is no such test."""
        return math.nan if self.fstatistic is None else self.fstatistic.p_value

    def _report(self, digits: int | None) -> list[Part]:
        digits = digits or fits.DIGITS
        return [
            fits.call_block(self.call),
            *self._residual_block(digits),
            *fits.coefficient_block(self.coefficients, self._determined, self._minimum_norm, digits),
            "",
            *self._slope_units,
            *absorbed_lines(self.absorbed),
            *self._notes,
            *self._sigma_lines(digits),
            *self._r_squared_lines(digits),
            *self._f_line(digits),
            *self._correlation_block(),
            "",
        ]

    def _residual_block(self, digits: int) -> list[Part]:
        residuals = self.residuals
        quartiles = self._quartiles if residuals is None else quantiles(residuals.to_numpy(), QUARTILES)
        if quartiles is None:
            return []
        return [fits.residual_block(residuals, quartiles, self._rank, self.df_residual, self._weighted, digits)]

    def _sigma_lines(self, digits: int) -> list[Part]:
        lines: list[Part] = [fits.sigma_line(self.sigma, self.df_residual, digits)]
        if not self._df_is_exact:
            lines.append("  (the degrees of freedom are a lower bound: some absorbed levels may repeat others)")
        if len(self._determined) or self._absorbed:  # R says nothing of dropped rows for an empty model.
            lines += fits.dropped_note(self.dropped)
        return lines

    def _r_squared_lines(self, digits: int) -> list[Part]:
        if self.fstatistic is None and not self._absorbed:
            return []
        lines: list[Part] = [fits.r_squared_line(self.r_squared, self.adj_r_squared, digits)]
        if self.fstatistic is not None and self.within_r_squared is not None:
            lines.append(f"Within R-squared:  {fits.significant(self.within_r_squared, digits)}")
        return lines

    def _f_line(self, digits: int) -> list[Part]:
        if self.fstatistic is None:
            return []
        scope = " (terms not absorbed)" if self._absorbed else ""
        if self._untestable:
            return [f"F-statistic{scope}: none, since {self._untestable}"]
        return [fits.f_line(self.fstatistic, self.f_p_value, digits, scope)]

    def _correlation_block(self) -> list[Part]:
        if self.correlation is None:
            return []
        return fits.correlation_block(self.correlation.loc[self._determined, self._determined])


def summarise(fit: LeastSquaresFit, covariance: Covariance, correlation: bool = False) -> Summary:
    """Return the summary of a fit with one response."""
    warn_if_perfect(fit)
    names = fit.shown_names
    estimates = coefficient_estimates(fit, covariance)
    f_test = overall_test(fit, covariance)
    check_overall_test(fit, covariance, beside_coefficients=True)
    saved_quartiles = fit.residual_summary.quartiles
    return Summary(
        call=call_text(fit),
        coefficients=coefficient_table(estimates, names),
        sigma=fit.sigma,
        r_squared=float(fit.r_squared[0]),
        adj_r_squared=float(fit.adj_r_squared[0]),
        fstatistic=f_test,
        df_residual=fit.df_residual,
        dropped=fit.totals.dropped,
        residuals=pd.Series(weighted_residuals(fit, "")[:, 0], fit.frame().index) if fit.has_rows else None,
        df=pd.Series(estimates.df, fit.shown_names),
        within_r_squared=float(fit.within_r_squared[0]) if fit.design.absorbed else None,
        correlation=correlation_table(estimates, covariance, fit.shown_names) if correlation else None,
        _absorbed=tuple(absorbed_levels(fit).items()),
        _df_is_exact=fit.df_is_exact,
        _notes=covariance_notes(estimates, covariance, names),
        _slope_units=slope_units(fit.design),
        _rank=fit.parameters,
        _determined=fit.determined[fit.design.order],
        _minimum_norm=fit.is_minimum_norm,
        _weighted=has_uneven_weights(fit),
        _quartiles=None if saved_quartiles is None else saved_quartiles[:, 0],
        _untestable=_why_untestable(f_test, covariance),
    )


def warn_if_perfect(fit: LeastSquaresFit) -> None:
    """Warn if the residuals are only rounding error."""
    if fit.df_residual and fit.solution.rank and fit.is_perfect:
        warn("The fit is essentially perfect, so its tests reflect only rounding error.")


def _why_untestable(test: FStatistic | None, covariance: Covariance) -> str | None:
    """Return the reason that a robust covariance gives no overall test, or None if it gives one."""
    if test is not None and covariance.is_robust and math.isnan(test.value):
        return covariance.why_untestable(test.numdf)
    return None


def has_uneven_weights(fit: Fit) -> bool:
    """Return whether the user's weights differ among the rows, so that a summary calls its residuals weighted."""
    if not fit.has_rows:
        return fit.residual_summary.weighted
    weights = fit.frame().weights
    return weights is not None and bool(np.ptp(weights))


def residual_quartiles(fit: LeastSquaresFit) -> Array | None:
    """Return the quartiles of √w·e for each response, or None where a summary would list every residual."""
    if not fit.has_rows:
        return fit.residual_summary.quartiles
    if 0 < fit.df_residual <= 5:
        return None
    return np.column_stack([quantiles(column, QUARTILES) for column in weighted_residuals(fit, "").T])


class Summaries(Printable, Mapping[str, Summary]):
    """A `Summary` for each of several responses, by name. Each is made when it is first asked for.

    Examples
    --------
    >>> from lmpy import datasets, lm
    >>> mtcars = datasets.load("mtcars")
    >>> summaries = lm("cbind(mpg, qsec) ~ wt", mtcars).summary()
    >>> round(summaries["mpg"].r_squared, 4)
    0.7528
    """

    def __init__(self, fit: LeastSquaresFit, covariance: Covariance, correlation: bool = False) -> None:
        self._fit = fit
        self._covariance = covariance
        self._correlation = correlation
        self._made: dict[str, Summary] = {}
        self._places: dict[str, int] = {}
        for j, name in enumerate(fit.design.response_names):
            while name in self._places:
                name = f"{name}.{j + 1}"
            self._places[name] = j

    def __getitem__(self, name: str) -> Summary:
        if name not in self._made:
            j = self._places[name]
            fit = self._fit.response(j)
            self._made[name] = summarise(fit, self._covariance.of_response(fit, j), self._correlation)
        return self._made[name]

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def _report(self, digits: int | None) -> list[Part]:
        shown = list(self)[: fits.responses_shown(len(self))]
        parts = [part for name in shown for part in (Title(f"Response {name} :"), *self[name]._report(digits), "")]
        return [*parts, *fits.more_responses(len(self))]


# The parts that the summary of any kind of fit has. `report/fits.py` prints the call, coefficients and dropped rows.


def call_text(fit: Fit, function: str | None = None, arguments: Sequence[str] = ()) -> str:
    """Return the call as R would show it, with any `arguments` after the formula. A table has no name to show."""
    specification = fit.design.specification
    if specification.matrix_columns:
        return f"lm_fit({', '.join(['X', 'y', *_option_texts(fit)])})"
    terms = fit.design.terms
    formula = terms.text
    if terms.response and not fit.is_multivariate and fit.design.responses[0] != label(terms.response):
        formula = spell_name(fit.design.responses[0]) + formula.removeprefix(terms.response.text)
    return (
        f"{function or specification.function}({', '.join([f'formula = {formula}', *arguments, *_option_texts(fit)])})"
    )


def _option_texts(fit: Fit) -> list[str]:
    """Return each option that the fit was given, as an argument of its call."""
    specification = fit.design.specification
    given = {
        option: "<array>" if specification.is_array(option) else node.text
        for option, node in specification.row_options.items()
        if option not in ("time", "unit")  # These show in vcov.
    }
    ways = [given.pop(way) for way in specification.ways]
    arguments = [f"{option} = {text}" for option, text in given.items()]
    if vcov := specification.vcov:
        arguments.append(f'vcov = "{vcov}"' if isinstance(vcov, str) else f"vcov = {vcov}")
    if ways:
        arguments.append(f"cluster = ~{' + '.join(ways)}")
    if specification.na_action == "exclude":
        arguments.append("na.action = na.exclude")
    if contrasts := specification.contrasts.text:
        arguments.append(f"contrasts = {contrasts}")
    if fit.solver.method != "auto":
        arguments.append(f'method = "{fit.solver.method}"')
    return arguments


def absorbed_levels(fit: Fit) -> dict[str, int]:
    """Return how many levels of each absorbed factor were fitted, without those whose rows have no weight."""
    return {factor.name: levels for factor, levels in zip(fit.design.absorbed, fit.absorbed_levels)}


def absorbed_lines(levels: dict[str, int]) -> list[Part]:
    """Return the line that names the absorbed factors, if there are any."""
    factors = ", ".join(f"{name} ({count(size, 'level')})" for name, size in levels.items())
    return [f"Absorbed: {factors}"] if levels else []


def covariance_notes(estimates: Estimates, covariance: Covariance, names: pd.Index) -> list[Part]:
    """Return the lines that name the covariance, the coefficients that it cannot test, and any df of their own."""
    assert estimates.factor is not None
    covariance = covariance.of_coefficients()
    lines: list[Part] = list(covariance.notes)
    untested = covariance.support.rests_on_one(estimates.factor)
    dummies = list(covariance.support.dummies)
    if untested[dummies].any():
        lines.append("No tests of the clusters' own dummies, or an intercept beside them: each rests on one cluster")
    untested[dummies] = False
    if untested.any():
        lines.append(f"No test of what rests on one {covariance.support.unit}: {first_few(names[untested])}")
    if covariance.df_varies:
        lines += fits.df_block(pd.Series(estimates.df, names))
    return lines


def correlation_table(estimates: Estimates, covariance: Covariance, names: pd.Index) -> pd.DataFrame:
    """Return Cov(a, b) / (SE(a)·SE(b)) for each two coefficients, and NaN where either has no standard error."""
    assert estimates.factor is not None
    known = np.flatnonzero(estimates.error > 0)
    values = np.full((len(names), len(names)), np.nan)
    if len(known):
        # Dividing first keeps very small or very large units from underflowing or overflowing.
        values[np.ix_(known, known)] = covariance.matrix(estimates.factor[known] / estimates.error[known, None])
        values[known, known] = 1.0
    return pd.DataFrame(values, names, names)
