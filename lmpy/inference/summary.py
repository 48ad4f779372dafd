"""The summary of a fit: its coefficient table, R² and overall F test."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from lmpy.errors import warn
from lmpy.formula.syntax import label, spell_name
from lmpy.inference.covariance import Covariance, coefficient_roots
from lmpy.inference.distributions import f_p_value, t_p_value
from lmpy.inference.fit import Fit
from lmpy.inference.rows import weighted_residuals
from lmpy.linalg.blas import norms
from lmpy.report import fits
from lmpy.report.layout import Aside, Part, Title
from lmpy.report.printable import Printable, PrintableMapping
from lmpy.report.tables import coefficient_table


class FStatistic(NamedTuple):
    """The test of every coefficient but the intercept, with R's names for its parts."""

    value: float
    numdf: int
    dendf: int


@dataclass(repr=False, eq=False)
class Summary(Printable):
    """What R's `summary` reports of a fit.

    Attributes
    ----------
    coefficients : DataFrame
        `Estimate`, `Std. Error`, `t value` and `Pr(>|t|)`. An aliased coefficient has a row of NaN.
    sigma, r_squared, adj_r_squared : float
    fstatistic : (value, numdf, dendf), or None where there is only an intercept
    f_p_value : float
    df_residual, dropped : int
    residuals : Series, or None where the rows were not kept
        Scaled by the square roots of the weights.
    covariance : str or None
        Which robust covariance was used, if any.

    Examples
    --------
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
    residuals: pd.Series | None
    covariance: str | None
    _fit: Fit = field(kw_only=True)

    @property
    def f_p_value(self) -> float:
        return math.nan if self.fstatistic is None else float(f_p_value(*self.fstatistic))

    def _report(self) -> list[Part]:
        parts = [fits.call_block(self.call)]
        if self.residuals is not None:
            weights = self._fit.frame().weights
            weighted = weights is not None and bool(np.ptp(weights))
            parts.append(fits.residual_block(self.residuals, self._fit.solution.rank, self.df_residual, weighted))
        parts += self._coefficient_block()
        parts += ["", *([self.covariance] if self.covariance else [])]
        parts.append(fits.sigma_line(self.sigma, self.df_residual))
        parts += fits.dropped_note(self.dropped) if len(self.coefficients) else []
        if self.fstatistic is not None:
            parts += fits.r_squared_lines(self.r_squared, self.adj_r_squared, self.fstatistic, self.f_p_value)
        return [*parts, ""]

    def _coefficient_block(self) -> list[Part]:
        fit, table = self._fit, self.coefficients
        if not len(table):
            return ["No Coefficients"]
        unknown = int(np.sum(~fit.determined))
        absent = np.repeat(~fit.determined[:, None], 4, axis=1)
        title: Part = Aside([Title("Coefficients:")])
        if fit.is_minimum_norm:
            absent[:, 0] = False
            title = Title(f"Coefficients: ({unknown} not estimable; shown is the minimum-norm solution)")
        elif unknown:
            title = Title(f"Coefficients: ({unknown} not defined because of singularities)")
        return [title, *coefficient_table(table, absent)]


class Summaries(PrintableMapping[Summary]):
    """A `Summary` for each of several responses, by name.

    Examples
    --------
    >>> summaries = lm("cbind(mpg, qsec) ~ wt", mtcars).summary()
    >>> round(summaries["mpg"].r_squared, 4)
    0.7528
    """

    def _report(self) -> list[Part]:
        return [part for name, each in self.items() for part in (Title(f"Response {name} :"), *each._report(), "")]


def coefficients(fit: Fit, cov: Covariance) -> pd.DataFrame:
    estimate, error = fit.coef[:, 0], cov.standard_errors(coefficient_roots(fit))
    with np.errstate(divide="ignore", invalid="ignore"):
        t = estimate / error
    columns = {"Estimate": estimate, "Std. Error": error, "t value": t, "Pr(>|t|)": t_p_value(t, fit.df_residual)}
    return pd.DataFrame(columns, fit.names.view())


def goodness(fit: Fit, cov: Covariance) -> tuple[float, float, FStatistic | None]:
    """R², adjusted R² and F. They are about the mean where there is an intercept, and about zero where not."""
    solution, first, df = fit.solution, int(fit.intercept), fit.df_residual
    if solution.rank <= first:
        return 0.0, 0.0, None
    explained, residual = norms(solution.effects[first:])[0], fit.residual_lengths[0]
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        total = np.hypot(explained, residual)
        adjusted = 1 - (residual / total) ** 2 * (fit.nobs - first) / (df or math.nan)
        f = (explained / fit.sigmas[0]) ** 2 / (solution.rank - first)
        if cov.middle is not None:
            f = cov.wald(solution.coef[first:], solution.root[first:])
        return float((explained / total) ** 2), float(adjusted), FStatistic(float(f), solution.rank - first, df)


def warn_if_perfect(fit: Fit) -> None:
    if fit.df_residual and fit.solution.rank and np.any(fit.residual_lengths <= 1e-15 * norms(fit.solution.effects)):
        warn("The fit is essentially perfect, so its tests reflect only rounding error.")


def summarise(fit: Fit, cov: Covariance) -> Summary:
    warn_if_perfect(fit)
    residuals = pd.Series(weighted_residuals(fit, "")[:, 0], fit.frame().index) if fit.has_rows else None
    r_squared, adjusted, f = goodness(fit, cov)
    call, table, dropped = call_text(fit), coefficients(fit, cov), fit.tally.dropped
    return Summary(
        call, table, fit.sigma, r_squared, adjusted, f, fit.df_residual, dropped, residuals, cov.note, _fit=fit
    )


def call_text(fit: Fit) -> str:
    """The call as R would show it. A table has no name in Python, so `data` is left out."""
    specification, solver, terms = fit.design.specification, fit.solver, fit.design.terms
    formula = terms.text
    if terms.response and not fit.is_multivariate and fit.design.responses[0] != label(terms.response):
        formula = spell_name(fit.design.responses[0]) + formula.removeprefix(terms.response.text)
    arguments = [f"formula = {formula}"] if fit.design.renamed is None else ["X", "y"]
    for option, node in specification.row_options.items():
        arguments.append(f"{option} = {'<array>' if specification.is_array(option) else node.text}")
    if specification.na_action == "exclude":
        arguments.append("na.action = na.exclude")
    if contrasts := specification.contrasts.text:
        arguments.append(f"contrasts = {contrasts}")
    if solver.method != "auto":
        arguments.append(f'method = "{solver.method}"')
    function = "lm_fit" if fit.design.renamed is not None else "lm" if fit.has_rows else "biglm"
    return f"{function}({', '.join(arguments)})"


def summarise_each(fit: Fit) -> Summaries:
    summaries: dict[str, Summary] = {}
    for j in range(len(fit.design.responses)):
        one = fit.response(j)
        name = one.design.responses[0]
        summaries[f"{name}.{j + 1}" if name in summaries else name] = summarise(one, Covariance(one.sigma))
    return Summaries(summaries)
