"""The lines and tables in the print-outs of a fit, its summary, its dummy coefficients and a local regression."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from lmpy.common.blas import Array
from lmpy.common.errors import count
from lmpy.common.numerals import format_general, format_number, format_numbers, round_decimal, zap_small
from lmpy.report.layout import Aside, Grid, Part, Strip, Title, widest, wrap_code
from lmpy.report.tables import coefficient_table, format_p_values

DIGITS = 4

# Up to the first number of responses, a print-out shows them all, as R does. Past it, it shows the second number.
ALL_SHOWN = 12
FEW_SHOWN = 5


def responses_shown(responses: int) -> int:
    """Return how many of so many responses a print-out shows."""
    return responses if responses <= ALL_SHOWN else FEW_SHOWN


def more_responses(responses: int) -> list[str]:
    """Return the line that says how many responses a print-out leaves out, if any."""
    hidden = responses - responses_shown(responses)
    return [f"... and {hidden:,} more responses"] if hidden else []


def brief(formula: str) -> str:
    """Return a formula or a call without most of a cbind() of many responses."""
    left, tilde, right = formula.partition(" ~ ")
    names = left.split(", ")
    is_long = len(names) > ALL_SHOWN and "cbind(" in names[0]
    return f"{', '.join(names[:FEW_SHOWN])}, ...){tilde}{right}" if is_long else formula


def call_block(call: str) -> Part:
    """Return the lines that show the call at the head of a print-out."""
    return Aside(["", Title("Call:"), wrap_code(brief(call)), ""])


def fit_report(call: str, coef: pd.Series | pd.DataFrame, digits: int | None = None) -> list[Part]:
    """Return what `print(fit)` shows: the call and the coefficients."""
    return [call_block(call), *estimates_block(coef, digits)]


def estimates_block(coef: pd.Series | pd.DataFrame, digits: int | None) -> list[Part]:
    """Return the coefficients under their names."""
    if not len(coef):
        return ["No coefficients", ""]
    more = more_responses(coef.shape[1]) if isinstance(coef, pd.DataFrame) else []
    coef = _first_responses(coef)
    names = list(coef.index)
    columns = _formatted(coef, digits or DIGITS)
    body: Part = Strip(names, columns[0], gap=2)
    if isinstance(coef, pd.DataFrame):
        body = Grid(list(coef.columns), names, columns, gap=2, left=range(len(columns)))
    return [Aside([Title("Coefficients:")]), body, *more, ""]


def residual_block(
    residuals: pd.Series | None, quartiles: Array, rank: int, df: int, weighted: bool, digits: int
) -> Part:
    """Return the block of the residuals' quartiles, or of every residual if there are at most 5 df."""
    body: Part
    if df > 5:
        body = Strip(["Min", "1Q", "Median", "3Q", "Max"], format_numbers(zap_small(quartiles, digits + 1), digits))
    elif df > 0:
        assert residuals is not None
        body = Strip(list(map(str, residuals.index)), format_numbers(residuals, digits))
    else:
        body = f"ALL {rank} residuals are 0: no residual degrees of freedom!"
    return Aside([Title("Weighted Residuals:" if weighted else "Residuals:"), body, ""])


def coefficient_block(table: pd.DataFrame, determined: Array, is_minimum_norm: bool, digits: int) -> list[Part]:
    """Return the table of coefficients, under a title that counts those that are not `determined`."""
    if not len(table):
        return ["No Coefficients"]
    unknown = int(np.sum(~determined))
    absent = np.repeat(~determined[:, None], 4, axis=1)
    title: Part = Aside([Title("Coefficients:")])
    if is_minimum_norm:
        absent[:, 0] = False
        title = Title(f"Coefficients: ({unknown} not estimable; shown is the minimum-norm solution)")
    elif unknown:
        title = Title(f"Coefficients: ({unknown} not defined because of singularities)")
    return [title, *coefficient_table(table, absent, digits)]


def significant(value: float, digits: int) -> str:
    """Return the value to so many significant digits, without cutting short its whole part."""
    return format_number(float(f"{value:.{digits - 1}e}"), max(7, digits), "NaN")


def _statistic(value: float, digits: int) -> str:
    return format_general(value, digits).rjust(digits + 1)


def dropped_note(dropped: int) -> list[Part]:
    """Return the line that counts the rows dropped for missing values, if any."""
    return [f"  ({dropped} observation{'s' * (dropped > 1)} deleted due to missingness)"] if dropped else []


def sigma_line(sigma: float, df: float, digits: int) -> str:
    shown = format_number(float(significant(sigma, digits)), 7, "NaN")  # R shows no more than 7 digits here.
    return f"Residual standard error: {shown} on {format_number(df)} degrees of freedom"


def df_block(df: pd.Series) -> list[Part]:
    """Return the lines that give each coefficient its own df."""
    return [Strip(list(df.index), format_numbers(df.round(2))), ""]


def r_squared_line(r_squared: float, adjusted: float, digits: int) -> str:
    return (
        f"Multiple R-squared:  {_statistic(r_squared, digits)},\tAdjusted R-squared:  {_statistic(adjusted, digits)} "
    )


def f_line(test: tuple[float, int, float], p: float, digits: int, scope: str = "") -> str:
    """Return the line of the overall test, which is a χ² if the denominator's df are infinite."""
    f, df1, df2 = test
    shown = "NA" if math.isnan(p) else format_p_values([p], digits)[0]
    if math.isinf(df2):
        return f"Chi-squared{scope}: {_statistic(f * df1, digits)} on {df1} DF,  p-value: {shown}"
    return f"F-statistic{scope}: {_statistic(f, digits)} on {df1} and {round(df2, 2):.15g} DF,  p-value: {shown}"


def correlation_block(correlation: pd.DataFrame) -> list[Part]:
    """Return the correlations below the diagonal. R gives them two decimals, whatever the digits."""
    names = list(correlation.index)
    if len(names) < 2:
        return []
    texts = [
        ["NaN" if math.isnan(r) else f"{round_decimal(r, 2) + 0.0:.2f}" for r in row] for row in correlation.values
    ]
    width = max(map(widest, texts))
    columns = [[""] * j + [text.rjust(width) for text in row[j + 1 :]] for j, row in enumerate(texts[:-1])]
    return ["", Title("Correlation of Coefficients:"), Grid(names[:-1], names[1:], columns, left=range(len(columns)))]


def kernel_block(
    formula: str, by: Sequence[str], sd: Array, correlations: Array | None, chosen: bool, digits: int
) -> list[Part]:
    """Return the standard deviations of a local regression's kernel, and its correlations if it has any."""
    header = ["Std. Dev."]
    columns = [format_numbers(sd, digits)]
    if correlations is not None:
        header += [f"Corr. {name}" for name in by]
        columns += [format_numbers(column, max(1, digits - 1)) for column in correlations]
    kernel = f"Gaussian kernel{', chosen by cross-validation' if chosen else ''}:"
    return [Title(f"Local regression: {wrap_code(formula)}"), "", kernel, Grid(header, by, columns), ""]


def smoother_lines(
    rows: int,
    dropped: int,
    edf: float,
    df_residual: float,
    scores: Mapping[str, tuple[float, float, float]],
    isolated: int,
    sampled: int | None,
    digits: int,
) -> list[Part]:
    """Return the lines that give a local regression's rows, df and errors.

    `scores` has each response's leave-one-out error, that error guarded against the `isolated` rows, and σ.
    """
    parts = [f"Number of observations: {rows}", *dropped_note(dropped)]
    parts.append(f"Effective degrees of freedom: {significant(edf, digits)}")
    for response, (score, guarded, sigma) in list(scores.items())[: responses_shown(len(scores))]:
        parts += [f"Response {response} :"] if len(scores) > 1 else []
        parts.append(sigma_line(sigma, round(df_residual, 1), digits))
        parts.append(f"Leave-one-out mean squared error: {significant(score, digits)}")
        if isolated:
            shown = significant(guarded, digits)
            parts.append(f"  ({shown} if the global fit predicts {count(isolated, 'isolated row')})")
    parts += more_responses(len(scores))
    return parts + ([f"  (estimated from a sample of {sampled} rows)"] if sampled else [])


def _first_responses(values: pd.Series | pd.DataFrame) -> pd.Series | pd.DataFrame:
    """Return the columns of the responses that a print-out shows."""
    return values.iloc[:, : responses_shown(values.shape[1])] if isinstance(values, pd.DataFrame) else values


def _more_in(terms: Mapping[str, pd.Series | pd.DataFrame]) -> list[str]:
    """Return the line that says how many responses the dummy coefficients' print-out leaves out, if any."""
    first = next(iter(terms.values()), None)
    return more_responses(first.shape[1]) if isinstance(first, pd.DataFrame) else []


def _formatted(values: pd.Series | pd.DataFrame, digits: int) -> list[list[str]]:
    """Return the values as text in one format, with a list for each response."""
    texts = format_numbers(values.to_numpy().ravel("F"), digits)
    return [texts[start : start + len(values)] for start in range(0, len(texts), len(values))]


def dummy_report(terms: Mapping[str, pd.Series | pd.DataFrame], digits: int | None = None) -> list[Part]:
    """Return R's layout of dummy coefficients: each term's levels on one row, over its coefficients on the next."""
    labels = []
    rows = []
    for term, values in zip(terms, map(_first_responses, terms.values())):
        lines = _formatted(values, digits or 7)
        header = [list(values.index)] if len(values) > 1 else []
        if isinstance(values, pd.DataFrame):
            lines = [[response, *line] for response, line in zip(values.columns, lines)]
            header = [["", *line] for line in header]
        rows += header + lines
        labels += [f"{term}:   "] + [""] * (len(header + lines) - 1)
    width = max(map(len, rows), default=0)
    columns = [[row[j] if j < len(row) else "" for row in rows] for j in range(width)]
    return [Title("Full coefficients are "), Grid([""] * width, labels, columns), *_more_in(terms)]


def dummy_markup(terms: Mapping[str, pd.Series | pd.DataFrame], digits: int | None = None) -> list[Part]:
    """Return dummy coefficients with a row for each level, which suits a page better than R's long rows."""
    labels = []
    header = ["Coefficient"]
    rows: list[tuple[str, ...]] = []
    for term, values in zip(terms, map(_first_responses, terms.values())):
        header = list(values.columns) if isinstance(values, pd.DataFrame) else header
        levels = list(values.index) if len(values) > 1 else [""]
        rows += zip(levels, *_formatted(values, digits or DIGITS))
        labels += [term] + [""] * (len(values) - 1)
    return [Title("Full coefficients"), Grid(["Level", *header], labels, list(zip(*rows)), left=[0]), *_more_in(terms)]
