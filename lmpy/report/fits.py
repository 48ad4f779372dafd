"""The lines and tables in the print-outs of a fit, its summary, its dummy coefficients and a local regression."""

import math
from collections.abc import Mapping, Sequence

import pandas as pd

from lmpy.errors import count
from lmpy.linalg.blas import Array
from lmpy.numerals import format_general, format_number, format_numbers, zap_small
from lmpy.report.layout import Aside, Grid, Part, Strip, Title, wrap_code
from lmpy.report.tables import format_p_values

DIGITS = 4

# Up to the first number of responses, a print-out shows them all, as R does. Past it, it shows the second number.
ALL_SHOWN, FEW_SHOWN = 12, 5


def responses_shown(responses: int) -> int:
    return responses if responses <= ALL_SHOWN else FEW_SHOWN


def more_responses(responses: int) -> list[str]:
    """The line that says how many responses a print-out leaves out, if any."""
    hidden = responses - responses_shown(responses)
    return [f"... and {hidden:,} more responses"] if hidden else []


def brief(formula: str) -> str:
    """A formula or a call, without most of a cbind() of many responses."""
    left, tilde, right = formula.partition(" ~ ")
    names = left.split(", ")
    is_long = len(names) > ALL_SHOWN and "cbind(" in names[0]
    return f"{', '.join(names[:FEW_SHOWN])}, ...){tilde}{right}" if is_long else formula


def call_block(call: str) -> Part:
    return Aside(["", Title("Call:"), wrap_code(brief(call)), ""])


def fit_report(call: str, coef: pd.Series | pd.DataFrame, digits: int | None) -> list[Part]:
    """What `print(fit)` shows: the call and the coefficients."""
    if not len(coef):
        return [call_block(call), "No coefficients", ""]
    more = more_responses(coef.shape[1]) if isinstance(coef, pd.DataFrame) else []
    coef = _first_responses(coef)
    names, columns = list(coef.index), _formatted(coef, digits or DIGITS)
    body: Part = Strip(names, columns[0], gap=2)
    if isinstance(coef, pd.DataFrame):
        body = Grid(list(coef.columns), names, columns, gap=2, left=range(len(columns)))
    return [call_block(call), Aside([Title("Coefficients:")]), body, *more, ""]


def residual_block(residuals: pd.Series, quartiles: Array, rank: int, df: int, weighted: bool) -> Part:
    """The residuals' quartiles, or every residual if there are at most 5 degrees of freedom."""
    body: Part
    if df > 5:
        body = Strip(["Min", "1Q", "Median", "3Q", "Max"], format_numbers(zap_small(quartiles, DIGITS + 1), DIGITS))
    elif df > 0:
        body = Strip(list(map(str, residuals.index)), format_numbers(residuals, DIGITS))
    else:
        body = f"ALL {rank} residuals are 0: no residual degrees of freedom!"
    return Aside([Title("Weighted Residuals:" if weighted else "Residuals:"), body, ""])


def significant(value: float) -> str:
    """The value to four significant digits."""
    return format_number(float(f"{value:.{DIGITS - 1}e}"), 7, "NaN")


def _statistic(value: float) -> str:
    return format_general(value, DIGITS).rjust(DIGITS + 1)


def dropped_note(dropped: int) -> list[Part]:
    return [f"  ({dropped} observation{'s' * (dropped > 1)} deleted due to missingness)"] if dropped else []


def sigma_line(sigma: float, df: float) -> str:
    return f"Residual standard error: {significant(sigma)} on {format_number(df)} degrees of freedom"


def df_block(df: pd.Series) -> list[Part]:
    return [Strip(list(df.index), format_numbers(df.round(2))), ""]


def r_squared_line(r_squared: float, adjusted: float) -> str:
    return f"Multiple R-squared:  {_statistic(r_squared)},\tAdjusted R-squared:  {_statistic(adjusted)} "


def f_line(f: tuple[float, int, int], p: float) -> str:
    shown = "NA" if math.isnan(p) else format_p_values([p], DIGITS)[0]
    return f"F-statistic: {_statistic(f[0])} on {f[1]} and {f[2]} DF,  p-value: {shown}"


def kernel_block(formula: str, by: Sequence[str], sd: Array, correlations: Array | None, chosen: bool) -> list[Part]:
    """The standard deviations of a local regression's kernel, and its correlations if it has any."""
    header, columns = ["Std. Dev."], [format_numbers(sd, DIGITS)]
    if correlations is not None:
        header += [f"Corr. {name}" for name in by]
        columns += [format_numbers(column, 3) for column in correlations]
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
) -> list[Part]:
    """`scores` has each response's leave-one-out error, the same guarded against the `isolated` rows, and σ."""
    parts = [f"Number of observations: {rows}", *dropped_note(dropped)]
    parts.append(f"Effective degrees of freedom: {significant(edf)}")
    for response, (score, guarded, sigma) in list(scores.items())[: responses_shown(len(scores))]:
        parts += [f"Response {response} :"] if len(scores) > 1 else []
        parts += [sigma_line(sigma, round(df_residual, 1)), f"Leave-one-out mean squared error: {significant(score)}"]
        if isolated:
            parts.append(f"  ({significant(guarded)} if the global fit predicts {count(isolated, 'isolated row')})")
    parts += more_responses(len(scores))
    return parts + ([f"  (estimated from a sample of {sampled} rows)"] if sampled else [])


def _first_responses(values: pd.Series | pd.DataFrame) -> pd.Series | pd.DataFrame:
    return values.iloc[:, : responses_shown(values.shape[1])] if isinstance(values, pd.DataFrame) else values


def _more_in(terms: Mapping[str, pd.Series | pd.DataFrame]) -> list[str]:
    first = next(iter(terms.values()), None)
    return more_responses(first.shape[1]) if isinstance(first, pd.DataFrame) else []


def _formatted(values: pd.Series | pd.DataFrame, digits: int) -> list[list[str]]:
    """The values as text in one format, with a list for each response."""
    texts = format_numbers(values.to_numpy().ravel("F"), digits)
    return [texts[start : start + len(values)] for start in range(0, len(texts), len(values))]


def dummy_report(terms: Mapping[str, pd.Series | pd.DataFrame]) -> list[Part]:
    """Each term's levels on one row, over its coefficients on the next."""
    labels, rows = [], []
    for term, values in zip(terms, map(_first_responses, terms.values())):
        lines = _formatted(values, 7)
        header = [list(values.index)] if len(values) > 1 else []
        if isinstance(values, pd.DataFrame):
            lines = [[response, *line] for response, line in zip(values.columns, lines)]
            header = [["", *line] for line in header]
        rows += header + lines
        labels += [f"{term}:   "] + [""] * (len(header + lines) - 1)
    width = max(map(len, rows), default=0)
    columns = [[row[j] if j < len(row) else "" for row in rows] for j in range(width)]
    return [Title("Full coefficients are "), Grid([""] * width, labels, columns), *_more_in(terms)]


def dummy_markup(terms: Mapping[str, pd.Series | pd.DataFrame]) -> list[Part]:
    """A row for each level, which suits a page better than R's long rows."""
    labels, header = [], ["Coefficient"]
    rows: list[tuple[str, ...]] = []
    for term, values in zip(terms, map(_first_responses, terms.values())):
        header = list(values.columns) if isinstance(values, pd.DataFrame) else header
        levels = list(values.index) if len(values) > 1 else [""]
        rows += zip(levels, *_formatted(values, DIGITS))
        labels += [term] + [""] * (len(values) - 1)
    return [Title("Full coefficients"), Grid(["Level", *header], labels, list(zip(*rows)), left=[0]), *_more_in(terms)]
