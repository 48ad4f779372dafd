"""The summary of a fit: its coefficient table, R² and overall F test.

The summaries of a fit with several responses.
"""

import math
from collections.abc import Iterator, Mapping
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
from lmpy.report import fits, tables
from lmpy.report.fits import more_responses, responses_shown
from lmpy.report.layout import Aside, Part, Title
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
        return str(self._notes[0]) if self._notes else None

    @property
    def absorbed(self) -> dict[str, int]:
        return dict(self._absorbed)

    @property
    def f_p_value(self) -> float:
        return math.nan if self.fstatistic is None else self.fstatistic.p_value

    def _report(self, digits: int | None) -> list[Part]:
        digits = digits or fits.DIGITS
        parts = [fits.call_block(self.call)]
        quartiles = self._quartiles if self.residuals is None else quantiles(self.residuals.to_numpy(), QUARTILES)
        if quartiles is not None:
            parts.append(
                fits.residual_block(self.residuals, quartiles, self._rank, self.df_residual, self._weighted, digits)
            )
        parts += [
            *self._coefficient_block(digits),
            "",
            *self._slope_units,
            *absorbed_lines(self.absorbed),
            *self._notes,
        ]
        parts.append(fits.sigma_line(self.sigma, self.df_residual, digits))
        if not self._df_is_exact:
            parts.append("  (the degrees of freedom are a lower bound: some absorbed levels may repeat others)")
        parts += fits.dropped_note(self.dropped) if len(self.coefficients) or self._absorbed else []
        if self.fstatistic is not None or self._absorbed:
            parts.append(fits.r_squared_line(self.r_squared, self.adj_r_squared, digits))
        if self.fstatistic is not None:
            if self.within_r_squared is not None:
                parts.append(f"Within R-squared:  {fits.significant(self.within_r_squared, digits)}")
            test = fits.f_line(self.fstatistic, self.f_p_value, digits)
            test = f"F-statistic: none, since {self._untestable}" if self._untestable else test
            parts.append(test.replace(":", " (terms not absorbed):", 1) if self._absorbed else test)
        if self.correlation is not None:
            parts += fits.correlation_block(self.correlation.loc[self._determined, self._determined])
        return [*parts, ""]

    def _coefficient_block(self, digits: int) -> list[Part]:
        if not len(self.coefficients):
            return ["No Coefficients"]
        unknown = int(np.sum(~self._determined))
        absent = np.repeat(~self._determined[:, None], 4, axis=1)
        title: Part = Aside([Title("Coefficients:")])
        if self._minimum_norm:
            absent[:, 0] = False
            title = Title(f"Coefficients: ({unknown} not estimable; shown is the minimum-norm solution)")
        elif unknown:
            title = Title(f"Coefficients: ({unknown} not defined because of singularities)")
        return [title, *tables.coefficient_table(self.coefficients, absent, digits)]


def absorbed_levels(fit: Fit) -> dict[str, int]:
    """How many levels of each absorbed factor were fitted, without those whose rows have no weight."""
    return {factor.name: levels for factor, levels in zip(fit.design.absorbed, fit.solution.absorbed_levels)}


def absorbed_lines(levels: dict[str, int]) -> list[Part]:
    factors = ", ".join(f"{name} ({count(size, 'level')})" for name, size in levels.items())
    return [f"Absorbed: {factors}"] if levels else []


def overall_test(fit: Fit, covariance: Covariance) -> FStatistic | None:
    """That every coefficient but the intercept and any absorbed effects is zero."""
    solution, first = fit.solution, int(fit.solution.intercept)
    if solution.rank <= first:
        return None
    return Estimates.wald_test(*solution.overall, covariance)


def warn_if_perfect(fit: LeastSquaresFit) -> None:
    if fit.df_residual and fit.solution.rank and fit.is_perfect:
        warn("The fit is essentially perfect, so its tests reflect only rounding error.")


def correlation_table(estimates: Estimates, covariance: Covariance, names: pd.Index) -> pd.DataFrame:
    """Cov(a, b) / (SE(a)·SE(b)) for each two coefficients, and NaN where either has no standard error."""
    assert estimates.factor is not None
    known = np.flatnonzero(estimates.error > 0)
    values = np.full((len(names), len(names)), np.nan)
    if len(known):
        # Dividing first keeps very small or very large units from underflowing or overflowing.
        values[np.ix_(known, known)] = covariance.matrix(estimates.factor[known] / estimates.error[known, None])
        values[known, known] = 1.0
    return pd.DataFrame(values, names, names)


def has_uneven_weights(fit: Fit) -> bool:
    if not fit.has_rows:
        return fit.residual_summary.weighted
    return (weights := fit.frame().weights) is not None and bool(np.ptp(weights))


def residual_quartiles(fit: LeastSquaresFit) -> Array | None:
    """Of √w·e, with a column for each response; or None where a summary would list every residual."""
    if not fit.has_rows:
        return fit.residual_summary.quartiles
    if 0 < fit.df_residual <= 5:
        return None
    return np.column_stack([quantiles(column, QUARTILES) for column in weighted_residuals(fit, "").T])


def _untested_lines(estimates: Estimates, covariance: Covariance, names: pd.Index) -> list[Part]:
    """Return the lines that say which coefficients rest on one cluster or row."""
    assert estimates.factor is not None
    support, dummies = covariance.support, list(covariance.support.dummies)
    untested = support.rests_on_one(estimates.factor)
    lines: list[Part] = []
    if untested[dummies].any():
        lines.append("No tests of the clusters' own dummies, or an intercept beside them: each rests on one cluster")
    untested[dummies] = False
    if untested.any():
        lines.append(f"No test of what rests on one {support.unit}: {first_few(names[untested])}")
    return lines


def summarise(fit: LeastSquaresFit, covariance: Covariance, correlation: bool = False) -> Summary:
    warn_if_perfect(fit)
    residuals = pd.Series(weighted_residuals(fit, "")[:, 0], fit.frame().index) if fit.has_rows else None
    covariance, quartiles = covariance.of_coefficients(), fit.residual_summary.quartiles
    estimates, test = coefficient_estimates(fit, covariance), overall_test(fit, covariance)
    df = pd.Series(estimates.df, fit.shown_names)
    untestable = test and covariance.is_robust and math.isnan(test.value)
    return Summary(
        call_text(fit),
        coefficient_table(estimates, fit.shown_names),
        fit.sigma,
        float(fit.r_squared[0]),
        float(fit.adj_r_squared[0]),
        test,
        fit.df_residual,
        fit.totals.dropped,
        residuals,
        df,
        _notes=[
            *covariance.notes,
            *_untested_lines(estimates, covariance, fit.shown_names),
            *(fits.df_block(df) if covariance.df_varies else ()),
        ],
        within_r_squared=float(fit.within_r_squared[0]) if fit.design.absorbed else None,
        correlation=correlation_table(estimates, covariance, fit.shown_names) if correlation else None,
        _absorbed=tuple(absorbed_levels(fit).items()),
        _df_is_exact=fit.df_is_exact,
        _slope_units=slope_units(fit.design),
        _rank=fit.parameters,
        _determined=fit.determined[fit.design.order],
        _minimum_norm=fit.is_minimum_norm,
        _weighted=has_uneven_weights(fit),
        _quartiles=None if quartiles is None else quartiles[:, 0],
        _untestable=covariance.why_untestable(test.numdf) if test and untestable else None,
    )


def call_text(fit: Fit, function: str | None = None) -> str:
    """The call as R would show it. A table has no name in Python, so `data` is left out."""
    specification, solver, terms = fit.design.specification, fit.solver, fit.design.terms
    formula = terms.text
    if terms.response and not fit.is_multivariate and fit.design.responses[0] != label(terms.response):
        formula = spell_name(fit.design.responses[0]) + formula.removeprefix(terms.response.text)
    arguments = [f"formula = {formula}"] if not specification.matrix_columns else ["X", "y"]
    options = specification.row_options
    given = {key: "<array>" if specification.is_array(key) else node.text for key, node in options.items()}
    given = {key: text for key, text in given.items() if key not in ("time", "unit")}  # These show in vcov.
    ways = [given.pop(way) for way in specification.ways]
    arguments += [f"{option} = {text}" for option, text in given.items()]
    if vcov := specification.vcov:
        arguments.append(f'vcov = "{vcov}"' if isinstance(vcov, str) else f"vcov = {vcov}")
    arguments += [f"cluster = ~{' + '.join(ways)}"] if ways else []
    if specification.na_action == "exclude":
        arguments.append("na.action = na.exclude")
    if contrasts := specification.contrasts.text:
        arguments.append(f"contrasts = {contrasts}")
    if solver.method != "auto":
        arguments.append(f'method = "{solver.method}"')
    function = "lm_fit" if specification.matrix_columns else function or specification.function
    return f"{function}({', '.join(arguments)})"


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
        self._fit, self._covariance, self._correlation = fit, covariance, correlation
        self._made: dict[str, Summary] = {}
        self._places: dict[str, int] = {}
        for j, name in enumerate(fit.design.response_names):
            while name in self._places:
                name = f"{name}.{j + 1}"
            self._places[name] = j

    def __getitem__(self, name: str) -> Summary:
        if name not in self._made:
            j = self._places[name]
            one = self._fit.response(j)
            self._made[name] = summarise(one, self._covariance.of_response(one, j), self._correlation)
        return self._made[name]

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def _report(self, digits: int | None) -> list[Part]:
        shown = list(self)[: responses_shown(len(self))]
        parts = [part for name in shown for part in (Title(f"Response {name} :"), *self[name]._report(digits), "")]
        return [*parts, *more_responses(len(self))]
