"""What a mixed model reports: its variances and effects as tables, its print-out, and its summary.

The lines are lmerTest's, and any of lmpy's own follow its last.
"""

import math
from dataclasses import KW_ONLY, dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.numerals import format_number, format_numbers, round_decimal, zap_small
from lmpy.covariance.covariance import Covariance
from lmpy.data.labels import labels
from lmpy.inference import broom
from lmpy.inference.coefficients import coefficient_table, slope_units
from lmpy.inference.estimates import coefficient_estimates
from lmpy.inference.summary import call_text, correlation_table
from lmpy.mixed.fit import MixedFit
from lmpy.mixed.prediction import scaled_residuals
from lmpy.report import fits, tables
from lmpy.report.layout import Aside, Grid, Part, Strip, Title, wrap_code
from lmpy.report.printable import Result

BOUNDARY_NOTES = (
    "Boundary (singular) fit: a variance is zero, or some random effects are",
    "perfectly correlated. The tests take that as known, so their df can be far",
    "larger than the number of groups allows, and their p-values too small.",
)


def boundary_notes(fit: MixedFit) -> list[str]:
    """Return the lines that say what a fit on the boundary does to the tests, if this is one."""
    return list(BOUNDARY_NOTES) if fit.is_singular else []


def covariance_notes(fit: MixedFit) -> tuple[str, ...]:
    """Return the notes that go with any other table of tests or intervals."""
    boundary = ["NOTE: Boundary (singular) fit, so the df may be too large"] if fit.is_singular else []
    return ("Degrees-of-freedom method: satterthwaite", *boundary)


class Component(NamedTuple):
    """A variance component: the covariance matrix of one random term's effects, or of the errors, with their names."""

    name: str
    columns: list[str | None]
    covariance: Array

    @property
    def sd(self) -> Array:
        """The standard deviation of each effect."""
        return np.sqrt(self.covariance.diagonal())

    @property
    def correlation(self) -> Array:
        """The correlations of the effects, which are NaN for one that does not vary."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.clip(self.covariance / np.outer(self.sd, self.sd), -1.0, 1.0)


def components(fit: MixedFit) -> list[Component]:
    """Return the covariance of each random term, and last that of the errors."""
    terms = [Component(term.name, list(term.design.names), matrix) for term, matrix in zip(fit.random, fit.covariances)]
    return [*terms, Component("Residual", [None], np.array([[fit.sigma**2]]))]


def variances(fit: MixedFit) -> pd.DataFrame:
    """Return a row for each variance, with each term's covariances after its variances."""
    rows: list[tuple[str, str | None, str | None, float, float]] = []
    for component in components(fit):
        name, columns, covariance = component
        rows += [(name, column, None, covariance[i, i], component.sd[i]) for i, column in enumerate(columns)]
        pairs = combinations(range(len(columns)), 2)
        rows += [(name, columns[i], columns[j], covariance[i, j], component.correlation[i, j]) for i, j in pairs]
    table = pd.DataFrame(rows, columns=["grp", "var1", "var2", "vcov", "sdcor"])
    return table.where(table.notna())  # NaN in place of None, in every version of pandas.


def ranef(fit: MixedFit) -> dict[str, pd.DataFrame]:
    """Return each grouping's predicted effects, with a row for each level and the columns of all its terms."""
    by_group: dict[str, list[pd.DataFrame]] = {}
    for term, modes in zip(fit.random, fit.modes):
        table = pd.DataFrame(modes, term.labels, labels(term.design.names)).iloc[term.group.order]
        by_group.setdefault(term.group.name, []).append(table)
    return {name: pd.concat(parts, axis=1) for name, parts in by_group.items()}


def group_levels(fit: MixedFit) -> dict[str, int]:
    """Return the number of levels of each grouping."""
    return {term.group.name: term.group.size for term in fit.random}


def df_residual(fit: MixedFit) -> int:
    """Return the rows less all the parameters, as lme4 counts them. No test uses it."""
    return fit.df_residual - fit.variance_parameters


def statistics(fit: MixedFit) -> dict[str, Any]:
    """Return the statistics of the whole model, under broom.mixed's names."""
    common = broom.statistics(fit)
    return {
        "nobs": fit.nobs,
        "sigma": fit.sigmas,
        **{name: common[name] for name in ("logLik", "AIC", "BIC")},
        "REMLcrit" if fit.reml else "deviance": fit.deviances,
        "df.residual": df_residual(fit),
    }


def table_rows(fit: MixedFit) -> dict[str, float]:
    """Return the rows that the random terms add to the foot of `model_table`, by their labels."""
    rows: dict[str, float] = {f"Levels of {name}": levels for name, levels in group_levels(fit).items()}
    for term, component in zip(fit.random, components(fit)):
        columns = component.columns
        rows |= {f"SD of {column} by {term.group.name}": sd for column, sd in zip(columns, component.sd)}
        for i, j in combinations(range(len(columns)), 2):
            rows[f"Corr. of {columns[i]} and {columns[j]} by {term.group.name}"] = component.correlation[i, j]
    return rows


def method_name(reml: bool) -> str:
    """Return the words that say how the model was fitted."""
    return f"Linear mixed model fit by {'REML' if reml else 'maximum likelihood'}"


def lmer_call(fit: MixedFit) -> str:
    """Return the call as R would show it."""
    return call_text(fit, "lmer", [] if fit.reml else ["REML = FALSE"])


def _option_lines(fit: MixedFit) -> list[str]:
    """Return the lines that give the formula, and any weights, offset and subset."""
    specification = fit.design.specification
    given = {
        option.title(): "<array>" if specification.is_array(option) else specification.row_options[option].text
        for option in ("weights", "offset", "subset")
        if option in specification.row_options
    }
    return [f"Formula: {wrap_code(fit.design.terms.text)}", *(f"{name:>7}: {text}" for name, text in given.items())]


def _criteria(fit: MixedFit, decimals: int) -> Part:
    """Return the REML criterion; or for maximum likelihood, the information criteria."""
    deviance = fit.deviances[0]
    if fit.reml:
        return f"REML criterion at convergence: {format_number(round_decimal(deviance, decimals), 7)}"
    values = fit.criterion(2)[0], fit.criterion(math.log(fit.nobs))[0], fit.loglik, deviance
    texts = format_numbers([round_decimal(value, decimals) for value in values])
    return Strip(["AIC", "BIC", "logLik", "-2*log(L)", "df.resid"], [*texts, str(df_residual(fit))])


def _correlation_cells(component: Component, width: int) -> list[list[str]]:
    """Return a row of `width` cells for each effect, with its correlations with the effects before it."""
    size = len(component.columns)
    texts = [["NaN" if math.isnan(r) else f"{r:z.2f}" for r in component.correlation[i, :i]] for i in range(size)]
    longest = max((len(text) for row in texts for text in row), default=0)
    return [[text.rjust(longest) for text in row] + [""] * (width - len(row)) for row in texts]


def _random_block(terms: list[Component], digits: int, with_variances: bool) -> list[Part]:
    """Return the table of the random effects' standard deviations and correlations."""
    sd = np.concatenate([term.sd for term in terms])
    columns = {
        "Groups": [name for term in terms for name in [term.name, *[""] * (len(term.columns) - 1)]],
        "Name": [column or "" for term in terms for column in term.columns],
        **({"Variance": format_numbers(sd**2, digits)} if with_variances else {}),
        "Std.Dev.": format_numbers(sd, digits),
    }
    width = max(len(term.columns) for term in terms) - 1
    correlations = zip(*(row for term in terms for row in _correlation_cells(term, width)))
    header = [*columns, *["Corr", *[""] * width][:width]]
    grid = Grid(header, [""] * len(sd), [*columns.values(), *correlations], left=range(len(header)))
    return [Title("Random effects:"), grid]


def _size_lines(rows: int, groups: dict[str, int], dropped: int) -> list[Part]:
    """Return the lines that count the rows and each grouping's levels."""
    levels = "; ".join(f"{name}, {size}" for name, size in groups.items())
    return [f"Number of obs: {rows}, groups:  {levels}", *fits.dropped_note(dropped)]


def fit_report(fit: MixedFit, coef: pd.Series, digits: int | None) -> list[Part]:
    """Return what `print(fit)` shows: the criterion, the standard deviations and the fixed effects."""
    digits = digits or fits.DIGITS
    fixed = [Title("Fixed Effects:"), Strip(list(coef.index), format_numbers(coef, digits), gap=2)]
    return [
        Aside([Title(method_name(fit.reml)), *_option_lines(fit)]),
        _criteria(fit, 4),
        *_random_block(components(fit), digits, with_variances=False),
        *_size_lines(fit.nobs, group_levels(fit), fit.totals.dropped),
        *(fixed if len(coef) else ["No fixed effect coefficients"]),
        *boundary_notes(fit),
    ]


@dataclass(repr=False, eq=False)
class MixedSummary(Result):
    """What lmerTest's `summary` reports of a linear mixed model.

    Attributes
    ----------
    coefficients : DataFrame
        `Estimate`, `Std. Error`, Satterthwaite's `df`, `t value` and `Pr(>|t|)`. An aliased one has a row of NaN.
    variances : DataFrame
        As from `MixedModel.variances`.
    groups : Series
        The number of levels of each grouping.
    sigma, loglik, aic, bic : float
    nobs, dropped : int
    reml, is_singular : bool
    correlation : DataFrame or None
        With `correlation=True`, the correlations of the fixed effects' estimates.

    Examples
    --------
    >>> from lmpy import datasets, lmer
    >>> summary = lmer("Reaction ~ Days + (1 | Subject)", datasets.load("sleepstudy")).summary()
    >>> summary.groups.to_dict(), round(summary.sigma, 2)
    ({'Subject': 18}, 30.99)
    """

    call: str
    coefficients: pd.DataFrame
    _: KW_ONLY
    variances: pd.DataFrame
    groups: "pd.Series[int]"
    sigma: float
    loglik: float
    aic: float
    bic: float
    nobs: int
    dropped: int
    reml: bool
    is_singular: bool
    correlation: pd.DataFrame | None
    _heading: list[Part]
    _components: list[Component]
    _quartiles: Array | None
    _aliased: Array
    _notes: list[str]

    def _report(self, digits: int | None) -> list[Part]:
        digits = digits or fits.DIGITS
        kept = ~self._aliased
        return [
            *self._heading,
            *self._residual_block(digits),
            *_random_block(self._components, digits, with_variances=True),
            *_size_lines(self.nobs, dict(zip(self.groups.index, self.groups)), self.dropped),
            *self._fixed_block(digits),
            *([] if self.correlation is None else fits.correlation_block(self.correlation.loc[kept, kept])),
            *[""] * bool(self._notes),
            *self._notes,
        ]

    def _residual_block(self, digits: int) -> list[Part]:
        if self._quartiles is None:
            return []
        values = format_numbers(zap_small(self._quartiles, digits + 1), digits)
        return [Aside([Title("Scaled residuals: "), Strip(["Min", "1Q", "Median", "3Q", "Max"], values), ""])]

    def _fixed_block(self, digits: int) -> list[Part]:
        table = self.coefficients
        if not len(table):
            return []
        aliased = self._aliased
        title = "Fixed effects:" + f" ({aliased.sum()} not defined because of singularities)" * bool(aliased.any())
        absent = np.repeat(aliased[:, None], table.shape[1], axis=1)
        return ["", Title(title), *tables.coefficient_table(table, absent, digits)]


def scaled_quartiles(fit: MixedFit) -> Array | None:
    """Return the quartiles of the scaled residuals, which a loaded fit has saved."""
    if fit.has_rows:
        return np.quantile(scaled_residuals(fit, "summary()"), [0, 0.25, 0.5, 0.75, 1])
    saved = fit.residual_summary.quartiles
    return None if saved is None else saved[:, 0] / fit.sigma


def summarise(fit: MixedFit, covariance: Covariance, correlation: bool) -> MixedSummary:
    """Return the summary of a mixed model."""
    names = fit.shown_names
    estimates = coefficient_estimates(fit, covariance)
    coefficients = coefficient_table(estimates, names)
    coefficients.insert(2, "df", estimates.df)
    title = Title(f"{method_name(fit.reml)}. t-tests use Satterthwaite's method")
    return MixedSummary(
        lmer_call(fit),
        coefficients,
        variances=variances(fit),
        groups=pd.Series(group_levels(fit)),
        sigma=fit.sigma,
        loglik=fit.loglik,
        aic=float(fit.criterion(2)[0]),
        bic=float(fit.criterion(math.log(fit.nobs))[0]),
        nobs=fit.nobs,
        dropped=fit.totals.dropped,
        reml=fit.reml,
        is_singular=fit.is_singular,
        correlation=correlation_table(estimates, covariance, fit.shown_names) if correlation else None,
        _heading=[Aside([title, *_option_lines(fit), ""]), _criteria(fit, 1), ""],
        _components=components(fit),
        _quartiles=scaled_quartiles(fit),
        _aliased=~fit.determined[fit.design.order],
        _notes=[*slope_units(fit.design), *boundary_notes(fit)],
    )
