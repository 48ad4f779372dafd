"""The summary and the print-out of an `aov` fit, with a table for each stratum. A fit without Error() has one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lmpy.common.blas import EPSILON, Array, matmul, norms, triangulate
from lmpy.common.errors import warn
from lmpy.common.numerals import format_number, format_numbers, zap_small
from lmpy.data.labels import labels
from lmpy.experiments.balance import warn_if_sequential
from lmpy.experiments.strata import INTERCEPT, Strata, Stratum, unstratified
from lmpy.fit.least_squares import LeastSquaresFit
from lmpy.inference.summary import warn_if_perfect
from lmpy.linalg.rank import needed_length, set_aside_aliased
from lmpy.report.fits import brief, more_responses, responses_shown
from lmpy.report.layout import Aside, Grid, Part, Strip, Title, wrap_code
from lmpy.report.printable import Result
from lmpy.report.tables import anova_table
from lmpy.variance.by_response import f_columns, long_table
from lmpy.variance.by_term import not_containing, type_3_coding, type_number

DIGITS = 7


@dataclass
class FTables:
    """A stratum's table for each response. They are `tested` if they have residuals."""

    responses: Sequence[str]
    tables: Sequence[pd.DataFrame]
    tested: bool
    intercept: bool

    def report(self, digits: int | None) -> list[Part]:
        """Lay out each response's table as R prints it."""
        parts: list[Part] = []
        for response, table in zip(self.responses, self.tables):
            table = table if self.tested else table.iloc[:, :3]
            if self.intercept:  # R leaves room for the intercept's row, though it does not show it.
                table = table.rename(lambda label: label.ljust(len("(Intercept)")))
            if len(self.tables) == 1:
                return anova_table(table, table.isna().to_numpy(), digits or 4)
            parts += [Title(f" Response {response} :"), *anova_table(table, table.isna().to_numpy(), digits), ""]
        return parts


@dataclass(repr=False, eq=False)
class AovSummary(Result):
    """The F tests of an `aov` fit, printed as R prints them.

    Attributes
    ----------
    table : DataFrame
        `Df`, `Sum Sq`, `Mean Sq`, `F value` and `Pr(>F)`, with a row for each term and then the residuals. With
        `Error()` it is indexed by stratum and term. Several responses add a level before the term.

    Examples
    --------
    >>> from lmpy import aov, datasets
    >>> aov("Gas ~ Insul * Temp", datasets.load("whiteside")).summary().table["Df"].to_dict()
    {'Insul': 1, 'Temp': 1, 'Insul:Temp': 1, 'Residuals': 52}
    """

    table: pd.DataFrame
    _parts: Sequence[Part | FTables] = ()

    def _report(self, digits: int | None) -> list[Part]:
        parts: list[Part] = []
        for part in self._parts:
            parts += part.report(digits) if isinstance(part, FTables) else [part]
        return parts


def _sources(stratum: Stratum) -> tuple[list[str], Array, Array]:
    """Return the names of the terms and any residual, their df, and their √SS for each response."""
    rows = [(term, len(effects), norms(effects)) for term, effects in stratum.effects.items() if term != INTERCEPT]
    if stratum.residual_df:
        rows.append(("Residuals", stratum.residual_df, stratum.residual_lengths))
    lengths = np.reshape([row[2] for row in rows], (len(rows), len(stratum.residual_lengths)))
    return [row[0] for row in rows], np.array([row[1] for row in rows], int), lengths


def _summarise(fit: LeastSquaresFit, stratum: Stratum) -> tuple[pd.DataFrame, list[Part | FTables]]:
    """Return the F tests against the stratum's own residual, and their print-out."""
    sources, df, lengths = _sources(stratum)
    names = [name or str(j) for j, name in enumerate(fit.design.responses, 1)]
    table = long_table(f_columns(df, lengths, stratum.residual_df), names, sources)
    rows = len(sources)
    shown = [
        table.iloc[j * rows : (j + 1) * rows].set_axis(labels(sources)) for j in range(responses_shown(len(names)))
    ]
    tests = FTables(names, shown, stratum.residual_df > 0, INTERCEPT in stratum.effects)
    return table if fit.is_multivariate else shown[0], [tests, *more_responses(len(names))]


def _shown(strata: Strata) -> list[Stratum]:
    """Return the strata that have a table, which are all but the intercept's."""
    return [each for each in strata.strata if each.name != INTERCEPT]


def summarise_fit(fit: LeastSquaresFit) -> AovSummary:
    """Test each term of a fit without strata, after those before it."""
    warn_if_perfect(fit)
    table, parts = _summarise(fit, unstratified(fit))
    return AovSummary(table, [*parts, *_dropped_note(fit.totals.dropped)])


def of_type(strata: Strata, kind: int | str) -> Strata:
    """Return the strata with each term's effects of this type. The types are those of `by_term.py`, in each stratum."""
    number = type_number(kind)
    if number == 1:
        warn_if_sequential(strata)
        return strata
    fit = strata.fit.univariate(f"type={number} with Error()")
    design, change = type_3_coding(fit) if number == 3 else (fit.design, None)
    xs = [each.triangle[:, :-1] for each in strata.strata]
    xs = xs if change is None else [matmul(x, change.matrix) for x in xs]
    sizes = np.array([norms(x) for x in xs])
    about_mean = norms(sizes[1:]) if design.terms.intercept else None
    needed = needed_length(norms(sizes), about_mean, max(fit.solver.tol, 1e-12))

    result = [replace(each, effects={}) for each in strata.strata]
    for term, name in enumerate(design.terms.labels):
        first = not_containing(design, term) if number == 2 else np.flatnonzero(design.assign != term + 1)
        order = np.append(first, design.columns_of(term))
        for stratum, x in zip(result, xs):
            r = triangulate(np.column_stack([x[:, order], stratum.triangle[:, -1]]))
            pivoted = set_aside_aliased(r, needed[order], stratum.dimension)
            if len(effects := pivoted.r[pivoted.kept >= len(first), -1:]):
                stratum.effects[name] = effects
    return replace(strata, strata=result)


def summarise_strata(strata: Strata, kind: int | str = 1) -> AovSummary:
    """Test the terms in each stratum, with sums of squares of this type."""
    strata = of_type(strata, kind)
    _warn_if_exact(strata)
    number = type_number(kind)
    tables: dict[str, pd.DataFrame] = {}
    parts: list[Part | FTables] = [] if number == 1 else [Title(f"Anova Table (Type {'I' * number} tests)")]
    for stratum in _shown(strata):
        tables[stratum.name], printed = _summarise(strata.fit, stratum)
        parts += ["", Title(f"Error: {stratum.name}"), *printed]
    levels = ["stratum", "response", "term"] if strata.fit.is_multivariate else ["stratum", "term"]
    table = pd.concat(list(tables.values()), keys=list(tables))
    return AovSummary(table.set_axis(pd.MultiIndex.from_tuples(list(table.index), names=levels)), parts)


def _warn_if_exact(strata: Strata) -> None:
    """Warn of a stratum with only rounding error, as when ranks add up to the same for every subject."""
    size = norms(np.vstack([stratum.triangle[:, strata.fit.solution.predictors :] for stratum in strata.strata]))
    for stratum in _shown(strata):
        if stratum.effects and stratum.residual_df and np.any(stratum.residual_lengths <= 50 * EPSILON * size):
            warn(
                f"The fit is essentially perfect in the stratum {stratum.name}, "
                "so its tests reflect only rounding error."
            )


# The print-out of the fit itself.


def _describe(fit: LeastSquaresFit, stratum: Stratum, digits: int) -> list[Part]:
    """Lay out one stratum's sums of squares, its residual standard error and its notes."""
    names, df, lengths = _sources(stratum)
    lengths = lengths[:, : responses_shown(lengths.shape[1])]
    parts = _sums_of_squares(names, df, lengths**2, fit.design.response_names[: lengths.shape[1]], digits)
    if stratum.residual_df:
        parts.append(_standard_errors(lengths[-1] / np.sqrt(stratum.residual_df), digits))
    if stratum.effects.keys() - {INTERCEPT}:
        r = np.abs(stratum.r[:, stratum.kept])
        is_orthogonal = np.triu(r, 1).sum() <= np.sqrt(EPSILON) * np.trace(r)
        parts += _effect_notes(len(r), stratum.columns, is_orthogonal)
    return [*parts, *more_responses(len(fit.design.responses))]


def describe_fit(fit: LeastSquaresFit, call: str, digits: int | None = None) -> list[Part]:
    """Return what `print` shows of a fit without strata."""
    heading = Aside([Title("Call:"), "   " + wrap_code(brief(call), 70), ""])
    terms = _describe(fit, unstratified(fit), digits or DIGITS)
    return [heading, *terms, *_dropped_note(fit.totals.dropped)]


def describe_strata(strata: Strata, call: str, digits: int | None = None) -> list[Part]:
    """Return what `print` shows of a fit with strata."""
    fit = strata.fit
    digits = digits or DIGITS
    parts: list[Part] = [Aside(["", Title("Call:"), wrap_code(brief(call), 70)])]
    if strata.terms.intercept:
        top = strata.strata[0].triangle[0]
        shown = fit.design.response_names[: responses_shown(len(fit.design.responses))]
        parts += _grand_means(top[fit.solution.predictors :][: len(shown)] / top[0], shown, digits)
    for number, stratum in enumerate(_shown(strata), 1):
        parts += ["", Title(f"Stratum {number}: {stratum.name}"), "", *_describe(fit, stratum, digits)]
    return parts


def _grand_means(means: Array, responses: Sequence[str], digits: int) -> list[Part]:
    texts = format_numbers(means, digits)
    return ["", f"Grand Mean: {texts[0]}"] if len(texts) == 1 else ["", Title("Grand Means:"), Strip(responses, texts)]


def _sums_of_squares(sources: Sequence[str], df: Array, ss: Array, responses: Sequence[str], digits: int) -> list[Part]:
    """Lay out a column for each source of variation, which is a row of `ss`."""
    if list(sources) == ["Residuals"]:  # R then gives each response its own digits.
        cells = [[format_number(value, digits)] for value in ss[0]]
    else:
        cells = [format_numbers(row, digits) for row in np.reshape(zap_small(ss.ravel(), digits), ss.shape).T]
    columns = list(zip(*cells, map(str, df)))
    rows = [*(responses if len(responses) > 1 else ["Sum of Squares"]), "Deg. of Freedom"]
    return [Aside([Title("Terms:")]), Grid(sources, rows, columns), ""]


def _standard_errors(sigmas: Array, digits: int) -> str:
    texts = [format_number(sigma, digits) for sigma in sigmas]
    return f"Residual standard error{'s' * (len(texts) > 1)}: {' '.join(texts)}"


def _effect_notes(rank: int, columns: int, is_orthogonal: bool) -> list[str]:
    """Return R's lines on whether the effects are estimable and balanced."""
    aliased = [f"{columns - rank} out of {columns} effects not estimable"] if rank < columns else []
    return [*aliased, f"Estimated effects {'are balanced' if is_orthogonal else 'may be unbalanced'}"]


def _dropped_note(dropped: int) -> list[str]:
    return [f"{dropped} observation{'s' * (dropped > 1)} deleted due to missingness"] if dropped else []
