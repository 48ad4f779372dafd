"""Tables of the coefficients: their tests, their covariance matrix, their intervals and their units."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from lmpy.common.blas import matmul
from lmpy.common.errors import DataError, LmpyError, did_you_mean, warn
from lmpy.common.limits import MAX_COLUMNS
from lmpy.common.options import Names, refuse_alpha
from lmpy.covariance.covariance import Covariance
from lmpy.data.times import time_unit
from lmpy.data.values import Numbers
from lmpy.design.design import Design
from lmpy.fit.fit import Fit
from lmpy.fit.residuals import refuse_too_many_responses, residual_factor
from lmpy.formula.syntax import Call, Chain, Name, Node
from lmpy.inference.distributions import t_or_z
from lmpy.inference.estimates import Estimates, coefficient_estimates, coefficient_factor


def coefficient_table(estimates: Estimates, names: pd.Index) -> pd.DataFrame:
    """Return each estimate with its standard error and its t test, which is a z test if the df are infinite."""
    letter = t_or_z(estimates.df if estimates.covariance is None else estimates.covariance.df)
    columns = {
        "Estimate": estimates.value,
        "Std. Error": estimates.error,
        f"{letter} value": estimates.t,
        f"Pr(>|{letter}|)": estimates.p_value,
    }
    return pd.DataFrame(columns, names)


def vcov(fit: Fit, covariance: Covariance) -> pd.DataFrame:
    """Return R⁻¹·M·R⁻ᵀ. With several responses it is classically Σ ⊗ (X'X)⁻¹, for the covariance Σ of the errors."""
    if covariance.why_no_matrix:
        raise DataError(covariance.why_no_matrix)
    factor = coefficient_factor(fit)
    if fit.is_multivariate:
        instead = "The standard errors are in tidy(). For the matrix, fit fewer responses."
        refuse_too_many_responses(fit, "vcov()", instead)
        if (size := len(factor) * len(fit.design.responses)) > MAX_COLUMNS:
            raise DataError(f"vcov() would have {size:,} columns, and the limit is {MAX_COLUMNS:,}. {instead}")
    with np.errstate(over="ignore", invalid="ignore"):
        if fit.is_multivariate and not covariance.is_robust:
            residual = residual_factor(fit.weighted_step("vcov()"))
            values = np.kron(matmul(residual.T, residual) / (fit.df_residual or np.nan), matmul(factor, factor.T))
        else:
            values = covariance.of_coefficients().matrix(factor)
    names = fit.stacked_names
    return pd.DataFrame(values, names, names.view(), copy=False)


def confint(fit: Fit, covariance: Covariance, level: float | None, chosen: Names | float | None) -> pd.DataFrame:
    """Return the limits β ± t × its standard error, for the chosen coefficients or for all."""
    if not isinstance(chosen, str | Iterable | None):  # As in confint(0.9).
        if level is not None:
            raise LmpyError("The level is given twice. The first argument names coefficients, as in confint('x').")
        level = refuse_alpha(chosen)
        chosen = None
    level = level or 0.95
    limits = [limit.ravel("F") for limit in coefficient_estimates(fit, covariance).interval(level)]
    table = pd.DataFrame(np.column_stack(limits), fit.stacked_names, _percents(level))
    if chosen is None:
        return table
    names = [chosen] if isinstance(chosen, str) else list(chosen)
    for name in names:
        if name not in table.index:
            raise LmpyError(f"There is no coefficient named {name!r}.{did_you_mean(name, table.index)}")
    return table.loc[names]


def _percents(level: float) -> list[str]:
    """Return the labels of an interval's limits, both with the decimals that either needs for three digits."""
    tails = 50 * (1 - level), 50 * (1 + level)
    decimals = max(len(f"{float(f'{tail:.3g}'):.12f}".rstrip("0").partition(".")[2]) for tail in tails)
    return [f"{tail:.{decimals}f} %" for tail in tails]


def diverges(fit: Fit) -> bool:
    """Return whether some coefficient has no finite estimate, though its column repeats no other."""
    return int(np.sum(~np.isfinite(fit.coef[:, 0]))) > len(fit.aliased)


def refuse_diverging(fit: Fit, purpose: str) -> None:
    """Raise an error if some coefficient has no finite estimate."""
    if diverges(fit):
        raise DataError(
            f"{purpose} needs finite coefficients, and this fit has separation. Merge rare levels, or leave out the "
            "term that separates."
        )


def check_exponentiate(fit: Fit) -> None:
    """Raise an error unless exp(β) is a ratio: of means, of odds or of hazards. A probit model gets a warning."""
    scale = fit.scale_name
    if scale == "probit":
        warn("exp() of a probit coefficient is not an odds ratio. For those, fit with the logit link.")
    elif scale not in ("log", "logit", "cloglog"):
        own = f"on the {scale} scale" if scale else "in the units of the response"
        raise LmpyError(
            f"exponentiate=True gives ratios for coefficients on the log, logit or cloglog scale, and these are {own}."
        )


KEEP_THE_UNIT = frozenset({"I", "(", "as.numeric", "as.double", "as.integer", "pmin", "pmax"})
SET_THE_UNIT = {"as.Date": "day", "as.POSIXct": "second"}


def slope_units(design: Design) -> list[str]:
    """Return a sentence for each unit of time that a predictor is in, which its coefficient's name does not show.

    >>> import pandas as pd
    >>> from lmpy import lm
    >>> from lmpy.inference.coefficients import slope_units
    >>> sales = {"period": pd.period_range("2024-01", periods=4, freq="M"), "y": [3, 5, 4, 8]}
    >>> slope_units(lm("y ~ period", sales)._fit.design)
    ['Slopes are per month of period.']
    """
    by_unit: dict[str, list[str]] = {}
    for text, node in design.terms.predictors.items():
        unit = None if text in design.factors else _unit(node, design)
        if unit:
            by_unit.setdefault(unit, []).append(text)
    return [
        f"Slopes are per {unit} of {', '.join(texts)}." + (" A day is 86,400 seconds." if unit == "second" else "")
        for unit, texts in by_unit.items()
    ]


def _unit(node: Node, design: Design) -> str | None:
    """Return the unit of a time, or of one that is only shifted or capped, such as I(t - min(t)); or else None."""
    if isinstance(node, Name):
        column = design.templates.get(node.name)
        return time_unit(column.kind, column.zone) if isinstance(column, Numbers) else None
    if isinstance(node, Call) and node.function in SET_THE_UNIT:
        return SET_THE_UNIT[node.function]
    is_sum = isinstance(node, Chain) and set(node.operators) <= {"+", "-"}
    if not (is_sum or (isinstance(node, Call) and node.function in KEEP_THE_UNIT)):
        return None
    units = [unit for child in node.children if (unit := _unit(child, design))]
    return "day" if "day" in units else next(iter(units), None)  # A date plus a duration is a date.
